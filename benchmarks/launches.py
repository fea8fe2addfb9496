"""The host's cost of a launch and of a call, over a mock driver, beside `cuda.core.launch`."""

import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable

import symgrad
import symgrad.tensor as st
from symgrad.backends.cuda import compiler, devices
from tests.support.cuda import mock_driver, ptx


def seconds(call: Callable[[], object]) -> float:
    call()
    return min(timeit.repeat(call, number=200, repeat=100)) / 200


def measure() -> None:
    data, x = mock_driver.Driver().cupy.zeros(8, "float32"), st.fvector("x")
    chain, gpu = x, devices.Gpu()
    for _ in range(8):
        chain = chain / chain.sum()
    outputs = 2 * x + 1, x / x.sum(), chain
    simple, short, long = (symgrad.function([x], y, device="cuda") for y in outputs)
    (step,), core = ptx.launches(simple), gpu.core
    entry, code = compiler.cubin(step.source, step.dtypes, gpu.capability, gpu.threads)
    kernel, stream = core.ObjectCode.from_cubin(code).get_kernel(entry), gpu.stream()
    ready = stream, core.LaunchConfig(grid=1, block=gpu.threads), kernel, *[0] * len(step.dtypes)
    bare = seconds(lambda: core.launch(*ready))
    more = len(ptx.launches(long)) - len(ptx.launches(short))
    launch = (seconds(lambda: long(data)) - seconds(lambda: short(data))) / more
    print(f"cuda.core.launch: {bare * 1e6:.1f} µs")
    for name, cost in (
        ("a launch", launch),
        ("a call of 2 * x + 1", seconds(lambda: simple(data))),
    ):
        print(f"{name}: {cost * 1e6:.1f} µs, {cost / bare:.1f} times that")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", "from benchmarks.launches import measure; measure()"]
        sys.exit(
            subprocess.run(command, env=mock_driver.environment(folder), check=False).returncode
        )
