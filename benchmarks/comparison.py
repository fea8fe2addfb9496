"""Measure one workload in several libraries, which take turns."""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.agreement import find_difference
from benchmarks.libraries import LIBRARIES
from benchmarks.process import LibraryError, WorkerProcess
from benchmarks.workloads import find_workloads

TURN_SECONDS = 0.15
# Thread pools spin for a while after their last task, on cores that the next library needs.
PAUSE_SECONDS = 0.15


@dataclass(frozen=True)
class Settings:
    libraries: list[str]
    scale: float
    rounds: int
    warm: bool
    memory: bool


@dataclass
class Measurement:
    call_seconds: float | None = None
    cold_seconds: float | None = None
    warm_seconds: float | None = None
    peak_bytes: int | None = None
    checked_against: str | None = None
    error: str | None = None


class Comparison:
    def __init__(self, workload: str, settings: Settings) -> None:
        self.workload = workload
        self.settings = settings
        self.measurements = {library: Measurement() for library in settings.libraries}
        self.absent = find_workloads()[workload].absent
        self.processes: dict[str, WorkerProcess] = {}

    def run(self) -> dict[str, Measurement]:
        with tempfile.TemporaryDirectory(prefix="benchmarks-") as caches:
            self.caches = Path(caches)
            try:
                self.take_turns(self.start_cold)
                self.check_agreement()
                self.progress("timing")
                for _ in range(self.settings.rounds):
                    self.take_turns(self.time_calls)
                # After timing, because it hands the allocator's pages back to the system.
                if self.settings.memory:
                    self.take_turns(self.measure_memory)
            finally:
                for process in self.processes.values():
                    process.close()
            if self.settings.warm:
                self.take_turns(self.start_warm)
        return self.measurements

    def working(self) -> list[str]:
        return [
            library
            for library, found in self.measurements.items()
            if found.error is None and {library, LIBRARIES[library].package}.isdisjoint(self.absent)
        ]

    def take_turns(self, action: Callable[[str], None]) -> None:
        for library in self.working():
            if len(self.processes) > 1:
                time.sleep(PAUSE_SECONDS)
            try:
                action(library)
            except LibraryError as error:
                self.measurements[library] = Measurement(error=str(error))
                self.progress(f"{library} failed: {error}")

    def start(self, process: WorkerProcess, library: str, label: str) -> float:
        seconds = process.request("start", library, self.workload, self.settings.scale)
        self.progress(f"{library}, {label} start in {seconds:.2f} s")
        return seconds

    def start_cold(self, library: str) -> None:
        process = self.processes[library] = WorkerProcess(self.caches / library)
        self.measurements[library].cold_seconds = self.start(process, library, "cold")

    def start_warm(self, library: str) -> None:
        with closing(WorkerProcess(self.caches / library)) as process:
            self.measurements[library].warm_seconds = self.start(process, library, "warm")

    def check_agreement(self) -> None:
        results = {}

        def fetch(library: str) -> None:
            results[library] = self.processes[library].request("results")

        self.take_turns(fetch)
        if len(results) < 2:
            return
        # Eager PyTorch rewrites nothing, so it is the best witness. Any other peer comes next.
        reference = min(
            results, key=lambda name: (LIBRARIES[name].compiles, not LIBRARIES[name].is_peer)
        )

        def check(library: str) -> None:
            if difference := find_difference(results[library], results[reference]):
                raise LibraryError(f"disagrees with {reference}: {difference}")
            self.measurements[library].checked_against = reference

        self.take_turns(check)

    def time_calls(self, library: str) -> None:
        seconds = self.processes[library].request("fastest_batch", TURN_SECONDS)
        measurement = self.measurements[library]
        measurement.call_seconds = min(seconds, measurement.call_seconds or seconds)

    def measure_memory(self, library: str) -> None:
        self.measurements[library].peak_bytes = self.processes[library].request("peak_bytes")

    def progress(self, message: str) -> None:
        print(f"{self.workload}: {message}", file=sys.stderr, flush=True)
