"""The child process: it holds one workload in one library, and measures it on request."""

import sys
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from benchmarks import probes
from benchmarks.libraries import LIBRARIES
from benchmarks.workloads import find_workloads

BATCH_SECONDS = 0.02


class Worker:
    """Each public method is a request. `start` comes first."""

    def start(self, library: str, workload: str, scale: float) -> float:
        """Return the seconds taken by graph building, compiling and the first call."""
        self.library = LIBRARIES[library]
        self.workload = (find_workloads() | find_workloads("benchmarks.models"))[workload](scale)
        self.build = self.library.load()
        self.batch_size = 1
        began = time.perf_counter()
        self.function = self.build(self.workload)
        if self.library.is_on_gpu:
            self.workload.arguments = list(map(self.library.module.upload, self.workload.arguments))
        self.function(*self.workload.arguments)
        return time.perf_counter() - began

    def results(self) -> list[np.ndarray]:
        """Call again. This is not the first call, so a step's loss shows its earlier update."""
        results = self.function(*self.workload.arguments)
        download = self.library.module.download if self.library.is_on_gpu else np.asarray
        return [download(item) for item in (results if isinstance(results, list) else [results])]

    def fastest_batch(self, seconds: float) -> float:
        """Run batches for about this long, and return the seconds per call of the fastest."""
        function, arguments = self.function, tuple(self.workload.arguments)
        deadline = time.perf_counter() + seconds
        timings: list[float] = []
        while not timings or time.perf_counter() < deadline:
            began = time.perf_counter()
            for _ in range(self.batch_size):
                function(*arguments)
            elapsed = time.perf_counter() - began
            if elapsed < BATCH_SECONDS:
                self.batch_size *= 2
            else:
                timings.append(elapsed / self.batch_size)
        return min(timings)

    def highest_resident_bytes(self) -> int:
        """Since the process began, so with the library, the data and the compiler."""
        return probes.resident_bytes("VmHWM")

    def peak_bytes(self) -> int | None:
        """The memory that a call needs beyond its arguments and held data, results included."""
        if self.library.is_on_gpu or not probes.CAN_READ_RESIDENT:
            return None
        # symgrad keeps its workspace between calls, so that would pass as free in a later one.
        function = self.function if self.library.is_peer else self.build(self.workload)
        return probes.resident_peak_bytes(lambda: function(*self.workload.arguments))


def serve(connection: Connection) -> None:
    worker = Worker()
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            reply: tuple[bool, Any] = True, getattr(worker, method)(*arguments)
        except Exception as error:
            summary = f"{type(error).__name__}: {error}".splitlines()[0]
            reply = False, f"{summary}\n{traceback.format_exc()}"
        connection.send(reply)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
