"""Rules 23 and 24: deep, wide and tangled graphs, and the limits on rank and nesting."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad import dprint, function, grad, ifelse, pp
from symgrad.graph import graph_replace
from tests.support.modes import in_both_modes, run


@pytest.fixture
def stored(tmp_path):
    """Through a pickle, and then through a file."""

    def twice(obj):
        symgrad.save(tmp_path / "graph.zip", pickle.loads(pickle.dumps(obj)))
        return symgrad.load(tmp_path / "graph.zip")

    return twice


def test_a_chain_fifty_thousand_deep(stored):
    value = start = st.dscalar("start")
    number, expected = 1.0, 1.0
    for _ in range(50_000):
        value, number, expected = st.sin(value), np.sin(number), expected * np.cos(number)
    assert pp(value).count("sin") == 50_000 and "sin [id 50000]" in dprint(value, file="str")
    other, watched = st.dscalar(), weakref.ref(start)
    start, value = stored([other, graph_replace(value, {start: other})])
    gc.collect()
    assert watched() is None
    f = function([start], [value, grad(value, start)])
    assert_allclose(f(1.0), [number, expected], rtol=1e-10)


def test_five_thousand_inputs(stored):
    inputs, numbers = [st.dscalar(f"x{at}") for at in range(5000)], np.linspace(0, 1, 5000)
    total = sum(inputs)
    slopes = grad(total * total / 2 + st.stack(inputs) @ numbers, inputs)
    assert dprint(slopes, file="str").count("\n") < 100_000
    assert_allclose(function(*stored([inputs, slopes]))(*numbers), numbers + numbers.sum())


def test_a_graph_with_two_to_the_hundred_paths(stored):
    value = x = st.dvector("x")
    number, expected = np.array([0.5, 2]), 1
    for _ in range(100):
        value = st.sin(value) + value / 2
        number, expected = np.sin(number) + number / 2, expected * (np.cos(number) + 0.5)
    slope = grad(value.sum(), x)
    assert len(pp(slope)) + len(dprint(slope, file="str")) < 200_000
    assert_allclose(run(*stored([[x], slope]), [0.5, 2]), expected, rtol=1e-10)


def test_the_factors_of_a_deep_graph_do_not_pile_up():
    """Their product, 2**-2000, is no float, and the gradient is 1."""
    value = x = st.dscalar()
    weight = st.dscalar()
    for _ in range(200):
        value = weight * (2.0**-10 * value)
    assert run([x, weight], grad(value, x), 1, 2.0**10) == 1


def test_the_collector_is_left_as_it_was():
    x = st.dscalar()
    rule = symgrad.custom_grad(lambda x: x, lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        grad(rule(x), x)
    assert gc.isenabled()
    gc.disable()
    try:
        grad(x * x, x)
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_the_limit_on_rank():
    x = st.tensor(dtype="float64", shape=[None] * 32)
    assert run([x], grad((x * x).sum(), x), np.full([1] * 32, 3.0)).item() == 6
    with pytest.raises(ValueError, match="at most 32 axes"):
        x[None]


def nested_loops(value, x, depth):
    if not depth:
        return value * x
    return symgrad.scan(lambda old: nested_loops(old, x, depth - 1), None, value, n_steps=1)[0][-1]


@in_both_modes
def test_the_limit_on_nested_loops(mode):
    x = st.dvector(shape=(2,))
    y = nested_loops(x, x, 16)
    assert_allclose(run([x], [y, grad(y.sum(), x)], [3, 4], mode=mode), [[9, 16], [6, 8]])
    with pytest.raises(ValueError, match="nested 16 deep at most"):
        nested_loops(x, x, 17)


def test_the_limit_on_nested_branches():
    value = x = st.dscalar()
    for place in range(256):
        value = ifelse(x > place, place * x, value)
    assert_allclose(run([x], [value, grad(value, x)], 2.5), [5, 2])
    value = ifelse(x > 256, x, value)
    for use in (lambda: grad(value, x), lambda: function([x], value)):
        with pytest.raises(ValueError, match="nested 256 deep at most"):
            use()


def test_branches_in_a_row_are_not_nested():
    value = x = st.dscalar()
    for _ in range(300):
        value = ifelse(value > 0, value - 1, value + 1)
    assert_allclose(run([x], [value, grad(value, x)], 0.5), [0.5, 1])
