"""Logistic regression on a million rows, with one Dask worker and with two, each of one thread."""

import functools
import timeit

import dask.array
import numpy as np
from dask.distributed import Client, LocalCluster

import symgrad
import symgrad.tensor as st
from benchmarks import probes
from benchmarks.workloads.logistic import Logistic

ROWS, COLUMNS, CHUNKS, ROUNDS = 1_000_000, 100, 8, 5


def fitted(client, rows):
    random, span = dask.array.random.default_rng(0), rows // CHUNKS
    weights, bias, x, y = st.dvector(), st.dscalar(), st.dmatrix(), st.dvector()
    data = {
        x: random.normal(size=(rows, COLUMNS), chunks=(span, COLUMNS)),
        y: random.integers(2, size=rows, chunks=span).astype("float64"),
    }
    cost = Logistic(0).symbolic(symgrad, weights, bias, x, y)
    outputs = [cost, *symgrad.grad(cost, [weights, bias])]
    f = symgrad.distributed.function([weights, bias], outputs, data, client=client)
    return lambda: f(np.full(COLUMNS, 0.01), 0.1)


def held_bytes(dask_worker):
    return dask_worker.state.nbytes


def read_chunks(dask_worker):
    """No call can be quicker than this, and it shows how the machine's bandwidth scales."""
    for chunk in dask_worker.data.values():
        if isinstance(chunk, list):
            chunk[0].max()


def timings(workers):
    """Of a call, and of only reading. An idle second cluster would take time from two workers."""
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        fitted(client, 1000)()  # So that the imports and the compiler are not counted.
        before = client.run(probes.resident_bytes)
        calls = fitted(client, ROWS), functools.partial(client.run, read_chunks)
        times = [timeit.repeat(call, number=1, repeat=30) for call in calls]
        after, held = client.run(probes.resident_bytes), client.run(held_bytes)
    for worker in after:
        rise, chunks = (after[worker] - before[worker]) / 1e6, held[worker] / 1e6
        print(f"A worker of {workers} holds {chunks:.0f} MB, and grew by {rise:.0f} MB.")
    return times


def main():
    times = 1e3 * np.array([[timings(1), timings(2)] for _ in range(ROUNDS)])
    for place, name in enumerate(["A call", "Only reading"]):
        for kind, pick in [("fastest", np.min), ("median", np.median)]:
            alone, both = pick(times[:, :, place], (0, 2))
            print(f"{name}, {kind}: {alone:.1f} ms on one, {both:.1f} on two: {alone / both:.2f}x.")


if __name__ == "__main__":
    main()
