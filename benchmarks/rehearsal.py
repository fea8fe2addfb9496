"""What stands in for the GPU in a rehearsal. Run as a program, it stands in for the sanitizer."""

import argparse
import functools
import gc
import os
from types import SimpleNamespace

VARIABLE = "BENCHMARKS_REHEARSAL"  # In the environment, so that every child process rehearses.


def is_on() -> bool:
    return os.environ.get(VARIABLE) == "1"


@functools.cache
def install_device() -> None:
    """The tests' stand-in, with the calls of CuPy's that only the benchmark makes."""
    from symgrad.backends.cuda import devices
    from tests.support.cuda.memory import OnDevice
    from tests.support.cuda.stand_in import Interpreted

    def used_bytes() -> int:
        return sum(item.nbytes for item in gc.get_objects() if type(item) is OnDevice)

    device = Interpreted(threads=4)
    runtime = SimpleNamespace(
        deviceSynchronize=lambda: None,
        getDevice=lambda: 0,
        getDeviceProperties=lambda _: {"name": b"A rehearsal, with no GPU"},
    )
    device.xp.cuda = SimpleNamespace(runtime=runtime, set_allocator=lambda _: None)
    device.xp.get_default_memory_pool = lambda: SimpleNamespace(used_bytes=used_bytes)
    devices.current = lambda: device


def sanitize() -> None:
    """It only runs the command: the stand-in device looks for overruns and races itself."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--tool", choices=["memcheck", "racecheck"], required=True)
    parser.add_argument("--error-exitcode", type=int, required=True)
    parser.add_argument("--report-api-errors", choices=["all", "explicit", "no"])
    parser.add_argument("command", nargs=argparse.REMAINDER)
    command = parser.parse_args().command
    os.execv(command[0], command)


if __name__ == "__main__":
    sanitize()
