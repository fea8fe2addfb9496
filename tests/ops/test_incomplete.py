"""The incomplete gamma and beta functions and the t distribution: tails, ends and derivatives."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose
from scipy import special, stats

import symgrad.tensor as st
from symgrad import function, grad
from symgrad.gradient import GradNotImplementedError
from tests.support.tail_references import derivative

a, b, x = st.dvector("a"), st.dvector("b"), st.dvector("x")
# Each has a whole shape, at which its fraction ends but its derivatives do not.
POINTS = {
    "gammainc": [(3, 2), (200, 1e-3), (2.5, 80), (1e-9, 0.5), (1e5, 10)],
    "gammaincc": [(3, 7), (2.5, 1e3), (50, 1), (1e-9, 0.5), (4, 1e12), (1e6, 1.01e6)],
    "betainc": [(2, 3, 0.3), (500, 2, 1e-3), (2, 90, 0.9), (2.5, 1e-9, 0.9), (1e6, 1e6, 0.1)],
    "stdtr": [(4, -0.5), (300, -1e3), (30, 100), (3, -1e200), (1e6, -3), (1e6, -2e3)],
}


def inputs_of(name):
    return [a, b, x] if name.startswith("beta") else [a, x]


def expected(name, points, *positions):
    with mp.workdps(60):
        return [float(derivative(name, point, *positions)) for point in points]


@pytest.mark.parametrize("name", POINTS)
def test_logarithms_and_their_slopes_in_the_tails(name):
    inputs, points = inputs_of(name), POINTS[name]
    value = st.log(getattr(st.special, name)(*inputs))
    got = function(inputs, [value, *grad(value.sum(), inputs)])(*np.transpose(points))
    assert_allclose(got[0], expected(name, points), rtol=1e-12)
    for position, slope in enumerate(got[1:]):
        assert_allclose(slope, expected(name, points, position), rtol=1e-8)


@pytest.mark.parametrize("name", POINTS)
def test_hessians_of_the_logarithms(name):
    inputs, points = inputs_of(name), POINTS[name][:3]
    slopes = grad(st.log(getattr(st.special, name)(*inputs)).sum(), inputs)
    pairs = list(itertools.product(range(len(inputs)), repeat=2))
    outputs = [grad(slopes[i].sum(), inputs[j]) for i, j in pairs]
    got = function(inputs, outputs, "FAST_COMPILE")(*np.transpose(points))
    assert_allclose(got, [expected(name, points, *pair) for pair in pairs], rtol=1e-6)


def test_a_third_derivative_in_a_shape_is_not_implemented():
    curvature = grad(grad(st.special.gammainc(a, x).sum(), a).sum(), a)
    with pytest.raises(GradNotImplementedError, match="cannot be differentiated again"):
        grad(curvature.sum(), a)


@pytest.mark.parametrize("form", [lambda f: st.log(1 - f[::-1]), lambda f: st.log1p(-f)])
@pytest.mark.parametrize(
    ("name", "point", "other", "mirrored"),
    [
        ("gammainc", (2.5, 1e3), "gammaincc", (2.5, 1e3)),
        ("gammaincc", (200, 1e-3), "gammainc", (200, 1e-3)),
        ("betainc", (2, 900, 0.75), "betainc", (900, 2, 0.25)),
        ("stdtr", (300, 1e3), "stdtr", (300, -1e3)),
    ],
)
def test_the_logarithm_of_a_complement(form, name, point, other, mirrored):
    inputs = inputs_of(name)
    value = form(getattr(st.special, name)(*inputs))
    got = function(inputs, [value, grad(value.sum(), a)], "FAST_COMPILE")(*np.transpose([point]))
    position = 1 if name == "betainc" else 0
    assert_allclose(got, [expected(other, [mirrored]), expected(other, [mirrored], position)])


def test_the_logarithm_of_a_multiple():
    value, points = st.log(0.5 * st.special.betainc(a, b, x)), [(500, 0.5, 1e-3)]
    got = function([a, b, x], [value, grad(value.sum(), a)], "FAST_COMPILE")(*np.transpose(points))
    assert_allclose(got[0] + np.log(2), expected("betainc", points))
    assert_allclose(got[1], expected("betainc", points, 0))


@pytest.mark.parametrize("name", [*POINTS, "gammaincinv", "betaincinv"])
def test_ends_and_points_outside_the_domain_in_float32(name):
    inputs = [st.fvector() for _ in inputs_of(name)]
    shapes = [[-1, 0.01, 1, 30, 1e6, nan]] * (len(inputs) - 1)
    grid = np.float32(list(itertools.product(*shapes, [-inf, -1, 0, 0.3, 1, 2, inf, nan]))).T
    got = function(inputs, getattr(st.special, name)(*inputs))(*grid)
    assert got.dtype == "float32"
    assert_allclose(got, getattr(special, name)(*grid.astype(float)), rtol=2e-7, atol=1e-37)


def test_gradients_at_the_ends():
    def slopes(value, *point):
        f = function([a, x], grad(value.sum(), [a, x]), "FAST_COMPILE")
        return f(*np.broadcast_arrays(*map(np.atleast_1d, point)))

    shapes, zeros = [0.5, 1, 2], [0, 0, 0]
    assert_allclose(slopes(st.special.gammainc(a, x), shapes, 0), [zeros, [inf, 1, 0]])
    assert_allclose(slopes(st.special.betainc(3, a, x), shapes, 1), [zeros, [inf, 3, 0]])
    assert_allclose(slopes(st.special.stdtr(a, x), shapes, 0), [zeros, stats.t.pdf(0, shapes)])
    assert_allclose(slopes(st.log(st.special.gammainc(a, x * inf)), shapes, 2), [zeros, zeros])
    assert_allclose(slopes(st.special.gammaincinv(a, x), shapes, 0), [zeros, [0, 1, inf]])


def test_an_interval_that_starts_at_zero():
    low, high = (st.log(st.special.gammainc(a, x * end)) for end in (0, 2))
    slopes = grad((high + st.log1mexp(low - high)).sum(), [a, x])
    got = function([a, x], slopes, "FAST_COMPILE")([3], [0.75])
    by_shape, by_point = (expected("gammainc", [(3, 1.5)], position)[0] for position in (0, 1))
    assert_allclose(got, [[by_shape], [2 * by_point]])
