"""Tall products fuse with their neighbours, with the results that short ones give."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from tests.support.bounds.build import checked


def network(shapes):
    X, W, V, b = inputs = [st.tensor(dtype="float64", shape=shape) for shape in shapes]
    cost = ((st.tanh(X @ W + b) @ V) ** 2).sum() / 2
    return symgrad.function(inputs, [cost, *symgrad.grad(cost, [W, V, b])])


def by_hand(X, W, V, b):
    hidden = np.tanh(X @ W + b)
    back = hidden @ V @ V.T * (1 - hidden**2)
    return ((hidden @ V) ** 2).sum() / 2, X.T @ back, hidden.T @ hidden @ V, back.sum(0)


def arguments(rows, inputs, hidden, outputs):
    shapes = (rows, inputs), (inputs, hidden), (hidden, outputs), (hidden,)
    return [np.random.default_rng(0).normal(size=shape) for shape in shapes]


RANKS = [(None, None)] * 3 + [(None,)]


def test_every_height_with_one_compilation():
    with checked():
        f = network(RANKS)
        for sizes in [(0, 3, 4, 2), (7, 3, 4, 2), (2000, 5, 3, 2), (9001, 17, 33, 10)]:
            data = arguments(*sizes)
            for result, expected in zip(f(*data), by_hand(*data), strict=True):
                assert_allclose(result, expected, rtol=1e-9)
    assert len(f._runner.variants) == 1


@pytest.mark.parametrize("is_declared", [False, True])
def test_no_activation_is_whole_in_memory(is_declared):
    data = arguments(100_000, 4, 50, 3)
    f = network([item.shape for item in data] if is_declared else RANKS)
    tracemalloc.start()
    results = f(*data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 50 * 8 / 2
    assert_allclose(results[1], by_hand(*data)[1], rtol=1e-9)


def test_a_float32_sum_over_the_rows_keeps_its_digits():
    X = st.fmatrix()
    rows = np.full((4_000_000, 2), 0.3, "float32")
    result = symgrad.function([X], X.T @ st.sqrt(X))(rows)
    assert_allclose(result, 4e6 * np.float64(rows[0, 0]) ** 1.5, rtol=1e-5)
