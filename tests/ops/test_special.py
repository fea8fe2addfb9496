"""The special functions as users meet them: tails, conventions, dtypes and stable forms."""

import numpy as np
import pytest
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import symgrad.tensor as st
from symgrad import function, grad
from tests.support.modes import in_both_modes, with_derivatives
from tests.support.special_references import EXACT

x, y = st.dvector("x"), st.dvector("y")
TAILS = {
    "log_ndtr": [-1e4, -40, -4.3, -4.2, -1, 0, 3, 30],
    "erfcx": [-20, -1, 0, 2.9, 3.1, 30, 1e4],
    "log1mexp": [-700, -40, -1, -1e-20],
    "gammaln": [-2.3, 1e-10, 1, 1e10],
}


@pytest.mark.parametrize(
    "name",
    "erf erfc erfcx erfinv ndtr log_ndtr gamma gammaln digamma expit logit betaln xlogy".split(),
)
def test_scipy_dispatches_to_ours(name):
    ufunc, points = getattr(special, name), np.array([0.25, 0.75])
    others = [points + 1] * (ufunc.nin - 1)
    assert_allclose(ufunc(x, *others).eval({x: points}), ufunc(points, *others), 1e-14, strict=True)


@in_both_modes
@pytest.mark.parametrize("name", TAILS)
def test_three_derivatives_are_accurate_in_the_tails(name, mode):
    results = function([x], with_derivatives(getattr(st, name)(x), x, 3), mode=mode)(TAILS[name])
    with mp.workdps(60):
        exact = [[float(item) for item in mp.diffs(EXACT[name], at, 3)] for at in TAILS[name]]
    assert_allclose(np.transpose(results), exact, rtol=1e-11)


@in_both_modes
def test_float32_keeps_its_dtype_and_its_tails(mode):
    v = st.fvector("v")
    outputs = with_derivatives(st.log_ndtr(-v), v, 2)[1:] + with_derivatives(st.erfcx(v), v, 1)[1:]
    results = function([v], outputs, mode=mode)(np.float32([1e4]))
    expected = np.float32([[-1e4], [-1], [-1e-8 / np.sqrt(np.pi)]])
    assert_allclose(results, expected, rtol=1e-6, strict=True)


@in_both_modes
def test_slopes_beyond_the_range_of_exp(mode):
    outputs = with_derivatives(st.log_ndtr(x), x, 2)[1:]
    outputs += with_derivatives(st.log1mexp(y), y, 1)[1:]
    slope, curvature, other = function([x, y], outputs, mode=mode)(
        [-1e200, 1e4, np.inf], [-np.inf, -1e4, 0.0, -0.0]
    )
    assert_allclose(slope, [1e200, 0, 0], rtol=1e-15)
    assert_allclose(curvature, [-1, 0, 0], rtol=1e-15)
    assert_array_equal(other, [0, 0, -np.inf, -np.inf])


@in_both_modes
@pytest.mark.parametrize(("name", "pole"), [("xlogy", 0), ("xlog1py", -1)])
def test_a_zero_weight_hides_the_logarithm(name, pole, mode):
    output = getattr(st.special, name)(x, y)
    f = function([x, y], [output, *grad(output.sum(), [x, y])], mode=mode)
    a, b = (grid.ravel() for grid in np.meshgrid([0, 2, np.nan], [-2, -1, 0, 3, np.inf, np.nan]))
    assert_allclose(f(a, b)[0], getattr(special, name)(a, b), rtol=1e-15)
    _, by_x, by_y = f([0, 0], [pole, pole + 2])
    assert_allclose(by_x, [0, np.log(2)], rtol=1e-15)
    assert_array_equal(by_y, [0, 0])


@in_both_modes
def test_betaln_far_apart_and_at_poles(mode):
    output = st.special.betaln(x, y)
    f = function([x, y], [output, grad(output.sum(), x)], mode=mode)
    pairs = [(1e12, 0.5), (2, 1e15), (1e5, 1e5), (10, 10), (1e-9, 30), (1e6, -2.5), (-0.5, 3.2)]
    with mp.workdps(60):
        exact = [
            (float(mp.log(abs(mp.beta(a, b)))), float(mp.digamma(a) - mp.digamma(mp.mpf(a) + b)))
            for a, b in pairs
        ]
    assert_allclose(np.transpose(f(*np.transpose(pairs))), exact, rtol=1e-14)
    pairs = [(0, 1), (-1, 2), (-3, 2), (1, -1), (-1, -2), (-1, 0.5), (np.inf, 1), (np.nan, 1)]
    a, b = np.transpose(pairs)
    assert_allclose(f(a, b)[0], special.betaln(a, b), rtol=1e-14)


@in_both_modes
def test_the_order_of_polygamma_may_be_symbolic(mode):
    n, v, values = st.lscalar("n"), st.fvector("v"), np.float32([0.3, 2, 50])
    f = function([n, v], with_derivatives(st.polygamma(n, v), v, 1), mode=mode)
    for order in range(4):
        expected = special.polygamma([[order], [order + 1]], values.astype(float))
        assert_allclose(f(order, values), expected.astype("float32"), rtol=5e-7, strict=True)
    assert np.isnan(f(-2, values)[0]).all()
    assert f(1, values[:0])[0].shape == (0,)


@pytest.mark.parametrize("order", [1.5, x])
def test_the_order_of_polygamma_is_an_integer(order):
    with pytest.raises(TypeError, match="order of polygamma must be an integer"):
        st.polygamma(order, x)


@in_both_modes
def test_hand_written_logarithms_are_stable(mode):
    outputs = [st.log(1 - st.exp(x)), st.log1p(-st.exp(x)), st.log(st.ndtr(y)[::-1])]
    outputs.append(grad(outputs[2].sum(), y))
    first, second, third, slope = function([x, y], outputs, mode=mode)([-1e-20, -50, 1], [-1e4, 20])
    assert_allclose([first, second], [[np.log(1e-20), -np.exp(-50), np.nan]] * 2, rtol=1e-15)
    assert_allclose(third, special.log_ndtr([20, -1e4]), rtol=1e-13)
    assert_allclose(slope[0], 1e4 + 1e-4, rtol=1e-15)
