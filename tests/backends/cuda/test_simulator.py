"""The real launch code, in a process of its own since Numba picks its simulator at import."""

import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np

import symgrad
import symgrad.tensor as st


def test_a_small_graph_under_the_simulator():
    subprocess.run(
        [sys.executable, "-m", "tests.backends.cuda.test_simulator"],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        check=True,
    )


def main():
    random = np.random.default_rng(0)
    table, words = random.normal(size=(6, 3)), st.lmatrix("words")
    results = []
    for options in ({"device": "cuda"}, {"mode": "FAST_COMPILE"}):
        w = symgrad.shared(table)
        states, _ = symgrad.scan(
            lambda row, h, w=w: st.tanh(row + h @ w[:3]), w[words], st.zeros((2, 3))
        )
        best, places = st.topk(st.special.log_softmax(states[-1] @ w.T, axis=1), 2)
        updates = {w: w + 0.1 * symgrad.grad(best.sum(), w)}
        step = symgrad.function([words], [best, places], updates=updates, **options)
        results.append([*step([[0, 5], [5, 5], [2, -1]]), *step([[1, 1]])])
        np.testing.assert_raises(IndexError, step, [[0, 6]])
        results[-1].append(w.get_value())
    for result, expected in zip(*results, strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-11, strict=True)


def check_that_threads_share_memory():
    """Each thread gives way while it allocates, which is when another could allocate too."""

    def slowly_empty(*arguments, empty=np.empty, **keywords):
        time.sleep(0.01)
        return empty(*arguments, **keywords)

    x, given = st.matrix("x"), np.arange(8.0).reshape(2, 4)
    sums = symgrad.function([x], x.sum(1), device="cuda")
    sums(-given)
    with mock.patch("numpy.empty", slowly_empty):
        np.testing.assert_array_equal(sums(given), given.sum(1))


if __name__ == "__main__":
    sys.setswitchinterval(1e-5)  # The simulator spins through a whole interval at each barrier.
    main()
    check_that_threads_share_memory()
