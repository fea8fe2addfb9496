"""Sorting and selection with symbolic arguments, ties, errors and empty arrays."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import symgrad
import symgrad.tensor as st
from tests.support.modes import assert_undefined, in_both_modes
from tests.support.op_table.case import real, whole
from tests.support.op_table.rows.sorting import topk_and_argtopk


def tied(*shape):
    return np.array([np.nan, -np.inf, -0.0, 0.0, 1.5, np.inf])[whole(*shape, low=0, high=5)]


@functools.cache
def sorter(mode):
    x, g, axis = st.dtensor3("x"), st.dtensor3("g"), st.iscalar("axis")
    result = st.sort(x, axis)
    outputs = [result, st.argsort(x, axis), symgrad.Lop(result, x, g)]
    return symgrad.function([x, axis, g], outputs, mode)


@functools.cache
def selector(mode):
    x, k = st.dmatrix("x"), st.lscalar("k")
    values, places = st.topk_and_argtopk(x, k, idx_dtype="uint8")
    slope = symgrad.grad((values * (1 + st.arange(abs(k)))).sum() + places.sum(), x)
    return symgrad.function([x, k], [values, places, slope], mode)


@in_both_modes
@pytest.mark.parametrize("shape", [(3, 40, 5), (1, 1, 1), (2, 0, 3)])
def test_sorting_along_a_symbolic_axis(mode, shape):
    x, g = tied(*shape), real(*shape)
    for axis in range(-3, 3):
        result, order, slope = sorter(mode)(x, axis, g)
        assert_array_equal(order, np.argsort(x, axis, kind="stable"), strict=True)
        assert result.tobytes() == np.sort(x, axis, kind="stable").tobytes()
        assert_array_equal(np.take_along_axis(slope, order, axis), g)
    for axis in (-4, 3):
        with pytest.raises(np.exceptions.AxisError, match=f"axis {axis} is out of bounds"):
            sorter(mode)(x, axis, g)


@in_both_modes
def test_zeros_of_both_signs_keep_their_order(mode):
    x, data = st.dmatrix(), tied(3, 50)
    results = symgrad.function([x], [st.sort(x), st.sort(x, None)], mode)(data)
    for result, axis in zip(results, (-1, None), strict=True):
        assert result.tobytes() == np.sort(data, axis, kind="stable").tobytes()


@in_both_modes
@pytest.mark.parametrize("shape", [(4, 256), (3, 1), (0, 5)])
def test_topk_with_a_symbolic_count(mode, shape):
    for x in (tied(*shape), real(*shape)):
        for k in {sign * min(count, shape[1]) for count in (1, 7, 100, 256) for sign in (1, -1)}:
            values, places = topk_and_argtopk(x, k, idx_dtype="uint8")
            slope = np.zeros(shape)
            np.put_along_axis(slope, places, 1 + np.arange(abs(k)), 1)
            for pair in zip(selector(mode)(x, k), [values, places, slope], strict=True):
                assert_array_equal(*pair, strict=True)


@in_both_modes
def test_topk_refuses_at_the_call(mode):
    for length, k in [(5, 0), (5, 6), (5, -6), (5, -(2**63)), (5, 2**63 - 1), (0, 1)]:
        with pytest.raises(ValueError, match=r"(?s)topk: k is .*test_sorting.py"):
            selector(mode)(real(2, length), k)
    with pytest.raises(ValueError, match="uint8 cannot index an axis of length 257"):
        selector(mode)(real(2, 257), 1)


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda x: st.topk(x, 0), ValueError),
        (lambda x: st.topk(st.vector(), 0), ValueError),
        (lambda x: st.argtopk(x, -3, axis=0), ValueError),
        (lambda x: st.topk(x, 7, axis=None), ValueError),
        (lambda x: st.topk(x, 1, axis=2), np.exceptions.AxisError),
        (lambda x: st.topk(x, 1, axis=st.lscalar()), TypeError),
        (lambda x: st.topk(x, 1.0), TypeError),
        (lambda x: st.topk(x, [1]), TypeError),
        (lambda x: st.argtopk(x, 1, idx_dtype="float32"), TypeError),
        (lambda x: st.sort(x, 2), np.exceptions.AxisError),
        (lambda x: st.argsort(x, -3), np.exceptions.AxisError),
        (lambda x: st.sort(x[0, 0]), np.exceptions.AxisError),
        (lambda x: st.sort(x, st.dscalar()), TypeError),
        (lambda x: st.sort(x, kind="bogosort"), ValueError),
    ],
)
def test_errors_when_the_graph_is_built(build, error):
    with pytest.raises(error):
        build(st.matrix(shape=(2, 3)))


@pytest.mark.parametrize("name", ["sort", "argsort", "topk", "argtopk"])
def test_counts_and_axes_have_no_gradient(name):
    x, number = st.dmatrix("x"), st.lscalar("number")
    cost, op = (getattr(st, name)(x, number) ** 2.0).sum(), name.replace("argtopk", "topk")
    assert_undefined([x, number], cost, number, op)
    slope = symgrad.grad(cost, x)
    if name.startswith("arg"):
        result = symgrad.function([x, number], slope, on_unused_input="ignore")(real(2, 3), 1)
        assert_array_equal(result, np.zeros((2, 3)), strict=True)
    else:
        assert_undefined([x, number], (slope**2).sum(), number, r"\w+")


def test_a_sort_and_its_gradient_sort_once_in_native_code():
    sorter("FAST_RUN")(real(2, 3, 4), 0, real(2, 3, 4))
    selector("FAST_RUN")(real(2, 3), 1)
    for function in (sorter("FAST_RUN"), selector("FAST_RUN")):
        assert function.source.count("call(") == 1
        assert "Python" not in function.explain()
