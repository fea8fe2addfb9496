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

ROWS, COLUMNS, CHUNKS, ROUNDS = 1_000_000, 100, 8, 10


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


def main():
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=1, **options) as small,
        LocalCluster(n_workers=2, **options) as large,
        Client(small) as one,
        Client(large) as two,
    ):
        calls = []
        for client in (one, two):
            fitted(client, 1000)()  # So that the imports and the compiler are not counted.
            before = client.run(probes.resident_bytes)
            calls.append(fitted(client, ROWS))
            for _ in range(20):
                calls[-1]()
            after, held = client.run(probes.resident_bytes), client.run(held_bytes)
            for worker in after:
                rise, chunks = (after[worker] - before[worker]) / 1e6, held[worker] / 1e6
                print(f"A worker of {len(after)} holds {chunks:.0f} MB, and grew by {rise:.0f} MB.")
        calls += [functools.partial(client.run, read_chunks) for client in (one, two)]
        times = [[min(timeit.repeat(f, number=1, repeat=5)) for f in calls] for _ in range(ROUNDS)]
        fastest = 1e3 * np.min(times, 0).reshape(2, 2)
        for name, (alone, both) in zip(["A call", "Only reading"], fastest, strict=True):
            print(f"{name}: {alone:.1f} ms on one worker, {both:.1f} on two: {alone / both:.2f}x.")


if __name__ == "__main__":
    main()
