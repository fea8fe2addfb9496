"""Normal quantiles, Owen's T, entropies, `beta` and `multigammaln`."""

import itertools

import numpy as np
import pytest
from mpmath import mp
from numpy.testing import assert_allclose
from scipy import special

import symgrad
import symgrad.tensor as st
from tests.dialect.statistical_accuracy import EXACT, IN_KERNELS, compiled, worst_error

EDGES = [-np.inf, -1e5, -3, -2.5, -1, -0.5, -0.0, 0.0, 1e-30, 0.5, 1, 2, 3, np.inf, np.nan]
x, y = st.dvector("x"), st.dvector("y")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", IN_KERNELS)
def test_errors_are_bounded_and_edges_are_scipys(name, dtype):
    assert worst_error(name, dtype, 2) <= 4
    ufunc = getattr(special, name)
    operands = np.array([*itertools.product(EDGES, repeat=ufunc.nin)], dtype).T
    expected = ufunc(*operands.astype(float)).astype(dtype)
    assert_allclose(
        compiled(name, dtype, ufunc.nin)(*operands), expected, np.finfo(dtype).eps * 4e3
    )


def test_beta_has_scipys_signs_and_poles():
    a, b = np.array([*itertools.product([-3, -2.5, -1.25, -1, 0, 0.5, 1, 2, 3], repeat=2)]).T
    assert_allclose(special.beta(x, y).eval({x: a, y: b}), special.beta(a, b), 1e-14)
    assert np.isnan(st.special.beta([-3, 0, 1], np.nan).eval()).all()  # SciPy's poles hide it.


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_logarithm_of_beta_does_not_underflow(dtype):
    a = st.vector("a", dtype=dtype)
    cost = st.log(st.special.beta(a, 2 * a)).sum()
    got = symgrad.function([a], [cost, symgrad.grad(cost, a)], "FAST_COMPILE")([1e4])
    slope = special.digamma([1e4, 2e4, 3e4]) @ [1, 2, -3]
    assert_allclose(np.hstack(got), [special.betaln(1e4, 2e4), slope], np.finfo(dtype).eps * 50)


def test_the_derivatives_of_ndtri_exp_hold_in_the_tails():
    points, first = [-1e5, -50, -1, -1e-20], symgrad.grad(st.special.ndtri_exp(x).sum(), x)
    got = symgrad.function([x], [first, symgrad.grad(first.sum(), x)])(points)
    with mp.workdps(60):
        quantiles = [EXACT["ndtri_exp"](mp.mpf(point)) for point in points]
        ratios = [(z, mp.ncdf(z) / mp.npdf(z)) for z in quantiles]
        expected = [[float(r), float(r * (1 + z * r))] for z, r in ratios]
    assert_allclose(np.transpose(got), expected, 1e-12)


def test_multigammaln_takes_a_symbolic_dimension_and_checks_its_domain():
    function = symgrad.function([x], st.special.multigammaln(x, x.shape[0]), "FAST_COMPILE")
    assert_allclose(function([1.5, 2, 9]), special.multigammaln([1.5, 2, 9], 3), 1e-14)
    with pytest.raises(ValueError, match="a must exceed"):
        function([1, 2, 9])
    with pytest.raises(ValueError, match="one integer"):
        st.special.multigammaln(x, 2.5)
