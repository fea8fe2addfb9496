"""Times each program in symgrad, NumPy, JAX and PyTorch. Words select programs by their text.

Each library has a process of its own. They take turns, and the fastest call counts.
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.agreement import find_difference
from benchmarks.process import child_environment
from benchmarks.report import format_seconds
from benchmarks.survey.libraries import BUILDERS
from benchmarks.survey.programs import PROGRAMS, Program

ROUNDS, SECONDS_A_ROUND = 3, 0.06
_current: list[Any] = []  # In a library's process, its function and the arguments.


def prepare(library: str, program: Program) -> list[np.ndarray] | None:
    _current[:] = function, arguments = BUILDERS[library](program), program.arguments().values()
    return function and [np.asarray(item) for item in function(*arguments)]


def fastest() -> float:
    (function, arguments), times = _current, [0.0]
    while sum(times) < SECONDS_A_ROUND or len(times) < 3:
        began = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - began)
    time.sleep(0.03)  # Or its threads would still be spinning in the next library's turn.
    return min(times[1:])


def row(program: Program, pools: dict[str, ProcessPoolExecutor]) -> float:
    results = {name: pool.submit(prepare, name, program).result() for name, pool in pools.items()}
    times = {name: np.inf for name in pools if results[name]}
    for name in [*times] * ROUNDS:
        times[name] = min(times[name], pools[name].submit(fastest).result())
    ratio = times["symgrad"] / min(seconds for name, seconds in times.items() if name != "symgrad")
    cells = [format_seconds(times[name]) if name in times else "" for name in pools]
    difference = find_difference(results["symgrad"], results["torch"])
    print(f"| `{program}` | {' | '.join(cells)} | {ratio:.2f} |", difference or "", flush=True)
    return ratio


def main() -> None:
    chosen = [x for x in PROGRAMS if any(word in str(x) for word in sys.argv[1:] or [""])]
    with ExitStack() as stack:
        cache = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(mock.patch.dict("os.environ", child_environment(cache), clear=True))
        context = multiprocessing.get_context("spawn")
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in BUILDERS}
        print(f"| Program | {' | '.join(pools)} | Ratio |\n|---|{'--:|' * (len(pools) + 1)}")
        ratios = [row(program, pools) for program in chosen]
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f},")
    print(f"and {sum(ratio > 1.5 for ratio in ratios)} of {len(ratios)} above 1.5")
