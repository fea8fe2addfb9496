"""The wait for the first result on an empty cache, and then a call's time, beside a peer's.

`python -m benchmarks.waiting` runs the large models. It also takes models or workloads by name.
"""

import argparse
import statistics
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.machine import describe_machine
from benchmarks.process import WorkerProcess
from benchmarks.report import format_bytes, format_seconds
from benchmarks.workloads import find_workloads

OURS = {"symgrad": "declared", "symgrad-rank": "ranks only"}


class Run(NamedTuple):
    cold: float
    warm: float
    call: float
    memory: int
    results: list[np.ndarray]


def run(library: str, name: str, scale: float) -> Run:
    with tempfile.TemporaryDirectory() as cache:
        with closing(WorkerProcess(Path(cache))) as worker:
            cold = worker.request("start", library, name, scale)
            memory, results = worker.request("highest_resident_bytes"), worker.request("results")
            call = worker.request("fastest_batch", 1)
        with closing(WorkerProcess(Path(cache))) as worker:
            return Run(cold, worker.request("start", library, name, scale), call, memory, results)


def cells(measured: Run) -> list[str]:
    return [*map(format_seconds, measured[:3]), format_bytes(measured.memory)]


def difference(ours: Run, peer: Run) -> float:
    """Relative to each result's norm. In float32 a relu may flip, which moves a gradient by 1%."""
    pairs = zip(ours.results, peer.results, strict=True)
    return max(float(np.linalg.norm(x - y) / np.linalg.norm(y)) for x, y in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(find_workloads("benchmarks.models")))
    parser.add_argument("--scale", type=float, default=1, help="multiplies layers, steps or blocks")
    parser.add_argument("--peer", choices=["jax", "torch"], default="jax")
    options = parser.parse_args()
    print(describe_machine([*OURS, options.peer]))
    print(
        "| Model | Library | Cold | Warm | Call | Memory | Cold ratio | Call ratio | Difference |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    ratios: dict[str, list[float]] = {library: [] for library in OURS}
    for name in options.names:
        peer = run(options.peer, name, options.scale)
        print(f"| {name} | {options.peer} | {' | '.join(cells(peer))} | | | |", flush=True)
        for library, label in OURS.items():
            ours = run(library, name, options.scale)
            ratios[library].append(ours.cold / peer.cold)
            shares = f"{ratios[library][-1]:.2f} | {ours.call / peer.call:.2f}"
            figures = f"{' | '.join(cells(ours))} | {shares} | {difference(ours, peer):.0e}"
            print(f"| | symgrad, {label} | {figures} |", flush=True)
    for library, label in OURS.items():
        mean, worst = statistics.geometric_mean(ratios[library]), max(ratios[library])
        print(f"Cold ratio, {label}: geometric mean {mean:.2f}, worst {worst:.2f}")


if __name__ == "__main__":
    main()
