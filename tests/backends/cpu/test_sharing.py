"""Kernels that differ only in buffers and numbers are compiled once, and give their own results."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad.backends.cpu.runtime import batches, linking
from symgrad.schedule import clustering, repeats
from tests.support.bounds.build import checked


def compiled_sources(f):
    steps = f._runner.current.compilation().steps
    return {step.shared_source for step in steps if hasattr(step, "source")}


def code_lines(f):
    return sum(source.count("\n") for source in compiled_sources(f))


@pytest.fixture
def small_is_large(monkeypatch):
    """So that a few layers are treated as a real model's are."""
    monkeypatch.setattr(repeats, "_SMALL_PROGRAM", 0)
    monkeypatch.setattr(repeats, "_SMALL_LOOP", 0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_that_differ_in_floats_compile_once(dtype):
    x, data = st.tensor(dtype=dtype, shape=(None,)), np.linspace(0.1, 3, 37, dtype=dtype)

    def formula(x, c, where):
        return where(x > c, x * c + 1e-30 * c, -c / x) - x / (c + 3)

    symgrad.function([x], formula(x, 0.77, st.where))
    loaded = len(linking._addresses)
    for c in (0.3, 1.7, 2.25, 1e-3, 12345.678):
        f = symgrad.function([x], formula(x, c, st.where))
        assert_array_equal(f(data), formula(data, c, np.where), strict=True)
        assert repr(np.dtype(dtype).type(c).item()) in f.source
    assert len(linking._addresses) == loaded


def test_numbers_that_make_an_operation_cheaper_are_compiled_in():
    x, k = st.dvector(), st.lvector()
    (source,) = compiled_sources(symgrad.function([x], x**1.5 / 8 + 0.3))
    assert "1.5" in source and "0.3" not in source
    assert "int64(7)" in "".join(compiled_sources(symgrad.function([k], k // 7)))


def recurrent(steps, math, weights, series):
    state = series[0]
    for step in range(steps):
        gate = math.tanh(state @ weights * (1 + step / 100) + series[step + 1])
        state = gate / math.sqrt((gate * gate).sum(1, keepdims=True) + 1) + 0.9 * state
    return (state * state).sum()


@pytest.mark.parametrize("shapes", [((12, 12), (None, 5, 12)), ((None, None), (None,) * 3)])
def test_more_layers_add_no_code(shapes):
    inputs = [st.tensor(dtype="float64", shape=shape) for shape in shapes]
    random = np.random.default_rng(0)
    weights, series, direction = (
        random.normal(size=n) / 9 for n in [(12, 12), (81, 5, 12), (12, 12)]
    )
    lines = []
    for steps in (40, 80):
        cost = recurrent(steps, st, *inputs)
        f = symgrad.function(inputs, [cost, symgrad.grad(cost, inputs[0])])
        value, slope = f(weights, series)
        moved = recurrent(steps, np, weights + 1e-30j * direction, series)
        assert_allclose(
            [value, (slope * direction).sum()], [moved.real, moved.imag * 1e30], rtol=1e-9
        )
        lines.append(code_lines(f))
    assert lines[1] < 1.3 * lines[0]


def test_blocks_of_different_lengths_share_kernels(small_is_large):
    lengths = range(101, 341, 8)
    inputs, data = (
        [st.dvector(shape=(n,)) for n in lengths],
        [np.linspace(0, 1, n) for n in lengths],
    )
    with checked():
        f = symgrad.function(inputs, [st.exp(x[3:] * x[:-3]) for x in inputs])
        for result, x in zip(f(*data), data, strict=True):
            assert_allclose(result, np.exp(x[3:] * x[:-3]), rtol=1e-14)
    assert len(compiled_sources(f)) == 1


def test_each_repetition_has_its_own_errors_and_scratch(small_is_large):
    x, indices = st.dmatrix(shape=(300, 300)), [st.lvector(shape=(300,)) for _ in range(4)]
    y = st.sort(x[indices[0]])
    y = st.sort(y[indices[1]].T)
    y = st.sort(y[indices[2]].T)
    y = st.sort(y[indices[3]].T)
    random = np.random.default_rng(1)
    expected = data = random.normal(size=(300, 300))
    orders = [random.permutation(300) for _ in indices]
    for at, order in enumerate(orders):
        expected = np.sort(expected[order].T if at else expected[order])
    with checked():
        f = symgrad.function([x, *indices], y)
        assert_array_equal(f(data, *orders), expected)
    for at in range(4):
        with pytest.raises(IndexError, match=re.escape(f"[indices[{at}]]")):
            f(data, *(order + 300 * (other == at) for other, order in enumerate(orders)))


def test_a_program_longer_than_a_window_keeps_its_order(small_is_large, monkeypatch):
    monkeypatch.setattr(clustering, "_WINDOW", 7)
    y = x = st.dmatrix()
    expected = data = np.arange(12.0).reshape(3, 4) / 9
    for _ in range(12):
        y, expected = (
            m.sin(z) * z.sum(1, keepdims=True) / 3 + z for m, z in [(st, y), (np, expected)]
        )
    assert_allclose(symgrad.function([x], y)(data), expected, rtol=1e-9)


def test_a_function_that_is_called_often_gives_the_same_bits():
    x, data = st.dvector(), np.array([-800, -1.5, 0, 1e-9, 0.3, 7, 1e9, np.inf, np.nan] * 3)
    one = symgrad.function([x], [st.sin(x), st.gammaln(x)])
    many = symgrad.function([x], [g(x + k) for k in range(14) for g in (st.sin, st.gammaln)])
    assert_array_equal(many(data), [y for k in range(14) for y in one(data + k)])


@pytest.mark.parametrize("length", [None, 3])
def test_the_source_of_nested_joins_grows_no_faster_than_their_number(length):
    sizes = []
    for links in (12, 36):
        chain = x = st.dvector(shape=(length,))
        for _ in range(links):
            chain = st.concatenate([chain, chain[-1:] * 0.5])
        f = symgrad.function([x], chain)
        assert_array_equal(f([1, 2, 4]), [1, 2, *4 * 0.5 ** np.arange(links + 1)])
        sizes.append(len(f.source))
    assert sizes[1] < min(3.5 * sizes[0], 36 * 1500)


def test_threads_make_the_same_code_as_one_does(monkeypatch):
    x = st.dmatrix()
    outputs = [st.exp(x).sum(0), st.tanh(x).max(1), st.sort(x), st.log(x.T)]
    pieces = [
        linking.Piece(text) for y in outputs for text in compiled_sources(symgrad.function([x], y))
    ]
    monkeypatch.setattr(batches, "_MOST_WAITING", 2)
    results = []
    for count in (1, 4):
        monkeypatch.setattr(batches, "thread_count", lambda count=count: count)
        results.append(dict(batches.compiled(pieces, ())))
    assert results[0] == results[1] and len(results[0]) == len(set(pieces))


def test_a_large_graph_waits_for_the_lengths_of_its_first_call():
    y, scale = (x := st.dmatrix()), st.dmatrix()
    expected, factors = (data := np.ones((3, 4))), np.array([[0.5], [1], [2]])
    for _ in range(200):
        y, expected = st.sin(y) * scale, np.sin(expected) * factors
    f = symgrad.function([x, scale], y)
    assert_allclose(f(data, factors), expected)
    assert len(f._runner.variants) == 1
    assert "sin(" in symgrad.function([x, scale], y).source


def test_tiles_of_different_sizes_share_their_memory():
    inputs = [st.dmatrix(shape=(3 + at, 5000 + at)) for at in range(6)]
    f = symgrad.function(inputs, [st.sort(st.exp(x))[:, 0] for x in inputs])
    data = [np.random.default_rng(0).normal(size=x.type.shape) for x in inputs]
    for result, x in zip(f(*data), data, strict=True):
        assert_allclose(result, np.exp(x.min(1)))
    assert len(f._runner.current.frames[0].held) < len(inputs)
