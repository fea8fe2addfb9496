"""Each side runs in a process of its own, on an empty cache. It needs casadi and diffrax.

The first result counts from the start of building the graph, and so leaves out the first import.
"""

import argparse
import importlib
import json
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.process import child_environment
from benchmarks.report import format_seconds
from benchmarks.structure import derivatives, odes


class Result(NamedTuple):
    first: float
    call: float
    megabytes: float  # The rise of the process's peak, from building to the last call.
    values: list[list[float]]

    def error(self, exact: "Result") -> float:
        pairs = zip(self.values, exact.values, strict=True)
        return max(np.linalg.norm(np.subtract(x, y)) / np.linalg.norm(y) for x, y in pairs)


def work(module: str, function: str, *arguments: Any) -> Result:
    build = getattr(importlib.import_module(f"benchmarks.structure.{module}"), function)(*arguments)
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    values = (call := build())()
    first = time.perf_counter() - start
    count = max(1, int(0.02 / timeit.timeit(call, number=1)))
    seconds = min(timeit.repeat(call, number=count, repeat=15)) / count
    rise = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000
    # Libraries order a matrix's entries differently, so a long result is compared by its moments.
    shown = [np.ravel(x) if np.size(x) < 100 else [np.sum(x), np.linalg.norm(x)] for x in values]
    return Result(first, seconds, rise, [[*map(float, x)] for x in shown])


def measured(*request: Any) -> Result:
    command = [sys.executable, "-m", "benchmarks.structure", "--worker", json.dumps(request)]
    with tempfile.TemporaryDirectory() as cache:
        return Result(
            *json.loads(subprocess.check_output(command, env=child_environment(Path(cache))))
        )


def report(name: str, ours: Result, theirs: Result, note: str) -> None:
    pairs = (ours.call, theirs.call), (ours.first, theirs.first)
    cells = [f"{format_seconds(a)} | {format_seconds(b)} | {a / b:.2f}" for a, b in pairs]
    print(f"| {name} |", " | ".join(cells), f"| {note} |", flush=True)


def compare_ode(name: str) -> None:
    """Ours takes the loosest tolerance at which the loss and its gradient are no less accurate."""
    exact, theirs = (
        measured("odes", "with_symgrad", name, 1e-11),
        measured("odes", "with_diffrax", name, 1e-6),
    )
    for rtol in 10 ** np.arange(-4, -10, -0.5):
        if (ours := measured("odes", "with_symgrad", name, rtol)).error(exact) <= theirs.error(
            exact
        ):
            break
    report(name, ours, theirs, f"errors {ours.error(exact):.0e} and {theirs.error(exact):.0e}")


def compare(name: str) -> None:
    if name in odes.CASES:
        return compare_ode(name)
    if name == "laplace":
        large, small = (measured("models", "laplace_with_symgrad", n) for n in (100_000, 10_000))
        return report(name, large, small, f"{large.megabytes:.0f} MB and {small.megabytes:.0f} MB")
    if name == "logdet":
        ours, theirs = (measured("models", f"logdet_with_{x}") for x in ("symgrad", "scipy"))
    else:
        ours, theirs = (measured("derivatives", f"with_{x}", name) for x in ("symgrad", "casadi"))
    return report(name, ours, theirs, "agree" if ours.error(theirs) < 1e-9 else "DIFFER")


def main() -> None:
    names = [*derivatives.PROBLEMS, "logdet", *odes.CASES, "laplace"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.structure", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(names)}")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    if (options := parser.parse_args()).worker:
        return print(json.dumps(work(*json.loads(options.worker))))
    print(
        "| Case | Call | Other | Ratio | First result | Other | Ratio | |\n|---|"
        + "--:|" * 6
        + "---|"
    )
    for name in options.names or names:
        compare(name)
    return None


if __name__ == "__main__":
    main()
