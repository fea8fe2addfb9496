"""Shows that costs grow in step with a graph's nodes, and a call's time with its data.

Each row runs in a new process, with an empty kernel cache.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import symgrad
import symgrad.tensor as st

NODES_PER_LAYER = 8  # In the cost and its gradient together.


def layers(count):
    value = x = st.dvector("x")
    for weight in np.linspace(0.5, 1.5, count):
        value = st.tanh(weight * value + x)
    return x, value.sum()


def peak_megabytes():
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def by_nodes(nodes):
    x, cost = layers(1)
    symgrad.function([x], cost)  # So that no row counts the imports.
    memory, times = peak_megabytes(), [time.perf_counter()]
    x, cost = layers(nodes // NODES_PER_LAYER)
    outputs = [cost, symgrad.grad(cost, x)]
    times.append(time.perf_counter())
    symgrad.function([x], outputs, "FAST_COMPILE")
    times.append(time.perf_counter())
    symgrad.function([x], outputs, "FAST_RUN")(np.ones(8))
    times.append(time.perf_counter())
    count = len({item.owner for item in symgrad.graph.ancestors(outputs)} - {None})
    seconds = " | ".join(f"{span:.2f}" for span in np.diff(times))
    return f"| {count:,} | {seconds} | {peak_megabytes() - memory:.0f} |"


def by_data():
    x, cost = layers(10)
    f, rows = symgrad.function([x], [cost, symgrad.grad(cost, x)]), []
    for length in (100_000, 200_000, 500_000, 1_000_000):
        data = np.linspace(-1, 1, length)
        seconds = min(timeit.repeat(lambda data=data: f(data), number=1, repeat=20))
        rows.append(f"| {length:,} | {1e3 * seconds:.2f} | {1e9 * seconds / length:.1f} |")
    return "\n".join(rows)


def in_new_process(measure, *arguments):
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, context) as pool:
        os.environ["SYMGRAD_CACHE_DIR"] = cache
        print(pool.submit(measure, *arguments).result(), flush=True)


if __name__ == "__main__":
    print("| Nodes | Build and `grad` (s) | Rewrite (s) | Compile (s) | Memory (MB) |")
    print("|--:|--:|--:|--:|--:|")
    for nodes in (1000, 3000, 10_000):
        in_new_process(by_nodes, nodes)
    print("\n| Items | Call (ms) | For each item (ns) |\n|--:|--:|--:|")
    in_new_process(by_data)
