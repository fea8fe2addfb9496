"""Bessel functions. `python -m tests.dialect.bessel_accuracy` searches more densely."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import symgrad
import symgrad.tensor as st
from symgrad import function, grad
from symgrad.core.errors import GradNotImplementedError

MODES = ["FAST_RUN", "FAST_COMPILE"]
v, x = st.dvector("v"), st.dvector("x")
# Each method, and each side of the borders between them.
POINTS = [(0.3, 1e-30), (2.5, 0.7), (39, 8), (40, 8), (1.2, 45), (300, 2), (2.5, 1e4), (-2.6, 1.5)]


def derivatives(y, wrt, count):
    found = [y]
    for _ in range(count):
        found.append(grad(found[-1].sum(), wrt))
    return found


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_orders_follow_scipy(dtype):
    names, place = "i0 i1 i0e i1e j0 j1".split(), st.vector(dtype=dtype)
    at = np.array([0, 1e-30, -0.5, 7, 19.9, -20, 21.5, 80, np.inf, -np.inf, np.nan], dtype)
    results = function([place], [getattr(st.special, name)(place) for name in names])(at)
    for name, result in zip(names, results, strict=True):
        assert result.dtype == dtype
        expected = getattr(special, name)(at.astype(float))
        assert_allclose(result, expected, rtol=1e-13 if dtype == "float64" else 2e-7, err_msg=name)


@pytest.mark.parametrize("mode", MODES)
def test_real_orders_follow_scipy(mode):
    names = "iv ive kv kve".split()
    f = function([v, x], [getattr(st.special, name)(v, x) for name in names], mode)
    orders = [0, 1, -1, 2, -3, 0.5, -0.5, -1.3, -2.3, 45.5, -45.5, np.nan]
    grid = np.meshgrid(orders, [0, 0.01, 3, -3, 50, 800, np.inf, -np.inf, np.nan])
    order, at = (item.ravel() for item in grid)
    is_pole = (at == 0) & (order < 0) & (order % 1 != 0)
    for name, result in zip(names, f(order, at), strict=True):
        expected = getattr(special, name)(order, at)
        if name == "iv":  # SciPy has +inf at every pole.
            expected[is_pole] = np.inf * special.gammasgn(order[is_pole] + 1)
        assert_allclose(result, expected, rtol=1e-12, err_msg=name)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("name", "exact"), [("iv", mp.besseli), ("kv", mp.besselk)])
def test_logarithms_and_their_gradients_stay_in_range(name, exact, mode):
    y = st.log(getattr(st.special, name)(v, x))
    results = function([v, x], [y, *grad(y.sum(), [v, x])], mode)(*np.transpose(POINTS))
    expected, step = [], mp.mpf(10) ** -10
    with mp.workdps(30):
        for a, b in POINTS:
            value, above, below = (exact(a + k * step, b) for k in (0, 1, -1))
            slope = a / mp.mpf(b) + (1 if name == "iv" else -1) * exact(a + mp.mpf(1), b) / value
            logarithm = mp.log(value) if value > 0 else np.nan
            expected.append([logarithm, mp.log(above / below) / (2 * step), slope])
    assert_allclose(np.transpose(results), np.array(expected, float), rtol=1e-12)


def test_the_slopes_of_scaled_logarithms_do_not_cancel():
    functions = st.special.i0e(x), st.special.ive(v, x), st.special.kve(v, x)
    f = function([v, x], [grad(st.log(y).sum(), x) for y in functions], "FAST_COMPILE")
    assert_allclose(f([2.5], [1e20]), -0.5e-20, rtol=1e-14)


@pytest.mark.parametrize("mode", MODES)
def test_the_logarithm_of_i0(mode):
    f = function([x], derivatives(st.log(st.special.i0(x)), x, 1), mode)
    value, slope = f([0, -1e-3, 3, -1e4])
    at = np.array([0, 3, 1e4])
    assert_allclose(value[[0, 2, 3]], np.log(special.i0e(at)) + at, rtol=1e-14)
    assert_allclose(slope, special.i1e([0, -1e-3, 3, -1e4]) / special.i0e([0, 1e-3, 3, 1e4]), 1e-14)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("i0(x)", [1, 0, 1 / 2, 0, 3 / 8]),
        ("j0(x)", [1, 0, -1 / 2, 0, 3 / 8]),
        ("iv(2, x)", [0, 0, 1 / 4, 0, 1 / 4]),
        ("log(i0(x))", [0, 0, 1 / 2, 0, -3 / 8]),
        ("log(1 + iv(2, x))", [0, 0, 1 / 4]),
        ("i1e(x)", [0, 1 / 2]),
    ],
)
def test_derivatives_at_zero(source, expected):
    y = eval(source, {**vars(st.special), "log": st.log, "x": x})
    results = function([x], derivatives(y, x, len(expected) - 1), "FAST_COMPILE")([0.0])
    assert_allclose(np.ravel(results), expected, atol=1e-15)


@pytest.mark.parametrize("name", ["iv", "kv"])
def test_a_third_derivative_by_the_order_is_not_implemented(name):
    second = derivatives(getattr(st.special, name)(v, x), v, 2)[-1]
    with pytest.raises(GradNotImplementedError, match="two derivatives by the order"):
        grad(second.sum(), v)
    f = symgrad.function([v, x], [second, grad(second.sum(), x)], "FAST_COMPILE")
    above, below = f([1.3], [2 + 1e-5])[0], f([1.3], [2 - 1e-5])[0]
    assert_allclose(f([1.3], [2])[1], (above - below) / 2e-5, rtol=1e-7)
