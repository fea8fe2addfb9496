"""The least time that each workload could take here: `python -m benchmarks.floors RESULTS.json`.

It is the bytes that must move over the bandwidth, or the operations over the peak, if that is more.
"""

import functools
import math
import os
import sys
import time
import timeit
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.report import format_seconds, read_results
from benchmarks.workload import Task, Workload
from benchmarks.workloads import find_workloads

FUNCTION, DIVISION = 30, 10  # What exp and its kin, and a division or a root, count for.

# At scale 1, with the gradient. A comparison, an addition and a multiplication count for 1.
OPERATIONS = {
    "radon": 20 * 919,
    "logistic": 10_000 * (4 * 100 + 3 * FUNCTION),
    "chain64": 10**6 * (3 * FUNCTION + 2 * DIVISION + 15),
    "chain32": 10**6 * (3 * FUNCTION + 2 * DIVISION + 15),
    "softmax_xent": 4096 * 1000 * (FUNCTION + 5),
    "layer_norm": 4096 * 512 * 20,
    "mlp_step": 128 * 256 * (4 * 784 + 6 * 10),
    "garch": 5000 * (FUNCTION + DIVISION + 16),
    "rnn": 200 * 16 * 64 * (4 * 32 + 6 * 64 + FUNCTION + DIVISION),
    "gmm": 10_000 * 25 * (6 * 10 * 10 + 5 * 10 + FUNCTION),
    "gp": 300**3 + 300**2 * (FUNCTION + 10),
    "rosenbrock_hvp": 10**5 * 15,
    "cnn_step": 64 * 9 * (4 * 16 * 26**2 + 6 * 16 * 32 * 11**2),
    "topk": 10**6,
    "sort": 2 * 10**6 * math.log2(1000),
    "kalman": 300 * 6000,
    "pairwise": 700**2 * (DIVISION + 30),
    "stencil": 600**2 * (2 * DIVISION + 35),
    "embedding": 1024 * 64 * 8,
    "transformer": 640 * 6 * (12 * 128**2 + 2 * 64 * 128),
    "hessian": 5000 * 2 * 40**2,
}


def bytes_moved(workload: Workload) -> int:
    """Each argument and held array is read once, and each result written once."""
    arguments, held, weights = (
        sum(array.nbytes for array in arrays)
        for arrays in (workload.arguments, workload.held.values(), workload.weights)
    )
    if workload.name == "embedding":  # Only the named rows.
        weights = sum(len(workload.arguments[0]) * table[0].nbytes for table in workload.weights)
    results = {Task.GRADIENT: arguments, Task.HESSIAN_VECTOR: arguments // 2}.get(workload.task, 0)
    return arguments + held + 2 * weights + results


def bandwidth(footprint: int) -> float:
    """Bytes a second, as all cores read or copy so many bytes, in whichever cache they fit."""
    cores = len(os.sched_getaffinity(0))
    arrays = [np.ones((2, max(footprint // 16 // cores, 2**14))) for _ in range(cores)]
    turns, best = 10**9 // (arrays[0].nbytes * cores), math.inf
    with ThreadPoolExecutor(cores) as pool:
        for move in [np.max, lambda array: np.copyto(*array)] * 5:
            began = time.perf_counter()
            list(pool.map(lambda array, move=move: [move(array) for _ in range(turns)], arrays))
            best = min(best, time.perf_counter() - began)
    return turns * cores * arrays[0].nbytes / best


@functools.cache
def peak(dtype: str) -> float:
    """Operations a second in a large product by NumPy's BLAS."""
    matrix = np.ones((1536, 1536), dtype)
    return 2 * 1536**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=200))


def main() -> None:
    results, workloads = read_results(sys.argv[1:]), find_workloads()
    print(f"Peak: {peak('float32') / 1e9:.0f} and {peak('float64') / 1e9:.0f} GFLOP/s.\n")
    print("| Workload | Bound by | Floor | symgrad over it |\n|---|---|--:|--:|")
    for name in filter(results.__contains__, OPERATIONS):
        workload = workloads[name]()
        moved = bytes_moved(workload)
        rate = bandwidth(moved)
        floor, bound = max(
            (moved / rate, f"{moved / 1e6:.2g} MB at {rate / 1e9:.0f} GB/s"),
            (
                OPERATIONS[name] / peak(workload.arguments[0].dtype.name),
                f"{OPERATIONS[name] / 1e6:.3g} million operations",
            ),
        )
        ratio = results[name]["symgrad"].call_seconds / floor
        print(f"| {name} | {bound} | {format_seconds(floor)} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    main()
