"""Start a worker process on a cache of its own, and send it requests."""

import os
import subprocess
import sys
import tempfile
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

REQUEST_TIMEOUT_SECONDS = 600
EXIT_TIMEOUT_SECONDS = 10


class LibraryError(Exception):
    """A library raised, crashed, hung or gave a wrong result. The first line says which."""


def child_environment(cache: Path) -> dict[str, str]:
    # These two would hold OpenBLAS to the kernels and block sizes of another processor.
    unwanted = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}
    return {name: value for name, value in os.environ.items() if name not in unwanted} | {
        "SYMGRAD_CACHE_DIR": str(cache / "symgrad"),
        "PYTENSOR_FLAGS": f"base_compiledir={cache / 'pytensor'}",
        "NUMBA_CACHE_DIR": str(cache / "numba"),
        "JAX_COMPILATION_CACHE_DIR": str(cache / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
        "JAX_PLATFORMS": "cpu",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # The libraries share a GPU's memory.
        "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor"),
        # Inductor keeps precompiled headers here, whatever its cache directory is.
        "TMPDIR": str(cache),
    }


class WorkerProcess:
    """A child that sleeps except while `request` waits for it, so two never work at once."""

    def __init__(self, cache: Path) -> None:
        cache.mkdir(exist_ok=True)
        self.connection, theirs = Pipe()
        descriptor, log = tempfile.mkstemp(suffix=".log", dir=cache)
        self.log = Path(log)
        with theirs, open(descriptor, "wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.worker", str(theirs.fileno())],
                cwd=Path(__file__).parent.parent,
                env=child_environment(cache),
                pass_fds=[theirs.fileno()],
                stdout=output,
                stderr=output,
            )

    def request(self, method: str, *arguments: Any) -> Any:
        try:
            self.connection.send((method, arguments))
            if not self.connection.poll(REQUEST_TIMEOUT_SECONDS):
                self.process.kill()
                raise LibraryError(f"no answer in {REQUEST_TIMEOUT_SECONDS} s")
            succeeded, reply = self.connection.recv()
        except (EOFError, ConnectionError):
            status, output = self.process.wait(), self.log.read_text(errors="replace")
            raise LibraryError(f"the process ended with status {status}\n{output}") from None
        if not succeeded:
            raise LibraryError(reply)
        return reply

    def close(self) -> None:
        self.connection.close()
        try:
            self.process.wait(EXIT_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
