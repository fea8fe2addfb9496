"""Large squares are made by blocks of rows, with the results that whole ones give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad.ir.expressions import Buffer
from symgrad.schedule import blocking, squares
from symgrad.tensor.special import logsumexp, softmax
from tests.support.bounds.build import checked


def causal(q, k, v):
    rows, columns = st.arange(q.shape[-2]), st.arange(k.shape[-2])
    return softmax(st.where(rows[:, None] >= columns, q @ k.mT / 3, -np.inf), -1) @ v


def by_hand(q, k, v):
    weights = st.exp(q @ k.mT - (q @ k.mT).max(-1, keepdims=True))
    return weights @ v / weights.sum(-1, keepdims=True)


def two_layers(q, k, v):
    first = softmax(q @ k.mT, -1) @ v
    return softmax(st.tanh(first) @ k.mT, -1) @ v + first


def around_a_branch(q, k, v):
    result = softmax(q @ k.mT, -1) @ v
    return result * symgrad.ifelse(result.sum() > 0, st.exp(result), result)


PROGRAMS = {
    "causal": causal,
    "by hand": by_hand,
    "two layers": two_layers,
    "around a branch": around_a_branch,
    "over the rows": lambda q, k, v: softmax(q @ k.mT, -2) @ v,
    "a loss": lambda q, k, v: logsumexp(q @ k.mT, -1)[..., None] * v.sum(),
}


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr(squares, "_LARGE", 500)
    monkeypatch.setattr(blocking, "_FEWEST_ROWS", 7)
    monkeypatch.setattr(blocking, "_BLOCK_ITEMS", 100)


def with_gradients(program, shapes, dtype="float64", mode=None):
    inputs = [st.tensor(dtype=dtype, shape=shape) for shape in shapes]
    result = program(*inputs)
    return symgrad.function(inputs, [result, *symgrad.grad((result**2).sum(), inputs)], mode)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("batch", [(), (2,)])
def test_blocks_give_what_numpy_does(name, batch, small_is_large):
    shapes = [(*batch, rows, 4) for rows in (38, 29, 29)]
    arrays = [np.random.default_rng(at).normal(size=shape) for at, shape in enumerate(shapes)]
    with checked():
        f = with_gradients(PROGRAMS[name], shapes)
        results = f(*arrays)
    assert "start of a loop" in f.explain()
    expected = with_gradients(PROGRAMS[name], shapes, mode="FAST_COMPILE")(*arrays)
    for result, value in zip(results, expected, strict=True):
        assert_allclose(result, value, rtol=1e-10, atol=1e-12 * abs(value).max())


def test_undeclared_sizes_choose_at_the_call(small_is_large):
    with checked():
        f = with_gradients(causal, [(None,) * 3] * 3)
        reference = with_gradients(causal, [(None,) * 3] * 3, mode="FAST_COMPILE")
        for rows, is_blocked in [(9, False), (41, True), (56, True), (3, False)]:
            arrays = np.random.default_rng(rows).normal(size=(3, 2, rows, 3))
            for result, value in zip(f(*arrays), reference(*arrays), strict=True):
                assert_allclose(result, value, rtol=1e-10, atol=1e-12)
            assert ("start of a loop" in f.explain()) == is_blocked
    assert len(f._runner.variants) == 2


def test_attention_keeps_no_square_in_its_value_or_its_gradient():
    f = with_gradients(two_layers, [(2, 1920, 16)] * 3, "float32")
    steps = f._runner.current.compilation().steps
    buffers = (x for step in steps for x in getattr(step, "arguments", ()) if isinstance(x, Buffer))
    assert max(x.size for x in buffers if isinstance(x.size, int)) < 1920**2 / 8
