"""Rule 9 on arrays, at zeros and at infinite bounds, and what rule 7 asks of the same forms."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import symgrad.tensor as st
from symgrad import grad, simplify
from symgrad.core.evaluator import Evaluator
from symgrad.core.variable import toposort
from symgrad.tensor import exp, log, ndtr, sigmoid
from tests.support.engines import built, everywhere
from tests.support.modes import run, with_derivatives

x, y, w, m, s = *st.dvectors("x", "y", "w"), st.dmatrix("m"), st.dscalar("s")


@everywhere
def test_logarithms_of_numbers_that_are_out_of_range(engine):
    tenths = np.full(400, 0.1)
    cases = [
        (log(1 - ndtr(10 * s)), special.log_ndtr(-10)),
        (log(st.erfc(40 * s)), np.log(special.erfcx(40)) - 1600),
        (log(st.gamma(200 * s)), special.gammaln(200)),
        (log(st.cosh(800 * s)), 800 - np.log(2)),
        (log(st.softplus(-800 * s)), -800),
        (st.special.xlog1py(2, -sigmoid(40 * s)), 2 * special.log_expit(-40)),
        (st.special.xlogy(3, sigmoid(-800 * s)), -2400),
        (log(exp(-900 * s) - exp(-901 * s)), -900 + np.log1p(-np.exp(-1))),
        (log(x.prod()), 400 * np.log(0.1)),
        (log(x.cumprod())[-1], 400 * np.log(0.1)),
        (log(st.sqrt(st.linalg.det(1e-100 * st.diag(x[:4])))), -202 * np.log(10)),
    ]
    outputs, expected = zip(*cases, strict=True)
    assert_allclose(built(engine, [s, x], list(outputs))(1.0, tenths), expected, rtol=1e-13)


@everywhere
def test_a_share_of_equal_huge_exponents(engine):
    a, b = st.fvectors("a", "b")
    share, third = exp(a) / (exp(a) + exp(b)), exp(a) / (exp(b) + exp(a) + exp(b))
    f = built(engine, [a, b], [share, log(share), third, grad(log(third).sum(), a)])
    huge = np.float32([-1e9, 1e9, 3e38])
    assert_allclose(np.transpose(f(huge, huge)), [[0.5, -np.log(2), 1 / 3, 2 / 3]] * 3, rtol=1e-6)


@pytest.mark.parametrize(
    "total",
    [(w * exp(x)).sum(), (exp(x) * w).sum(), w @ exp(x), exp(x[None]) @ w, w @ exp(x[:, None])],
)
def test_a_zero_weight_has_its_derivative_and_hides_its_term(total):
    cost = log(total).sum()
    outputs = [cost, grad(cost, w), *with_derivatives(cost, x, 2, np.arange(4))[1:]]
    weights, shares = [0, 2, 0, 6], np.array([0, 0.25, 0, 0.75])
    value, by_w, by_x, curvature = run([w, x], outputs, weights, [-899, -900, 900, -900])
    assert_allclose(value, np.log(8) - 900, rtol=1e-15)
    assert_allclose(by_w, [np.e / 8, 1 / 8, np.inf, 1 / 8], rtol=1e-15)
    assert_allclose(by_x, shares, rtol=1e-15)
    assert_allclose(curvature, shares * (np.arange(4) - 2.5), rtol=1e-14)


def test_a_weighted_sum_of_nothing_is_0_and_lengths_are_still_checked():
    assert run([w, x], log((w * exp(x)).sum()), [], []) == -np.inf
    assert run([x], log(x.prod()), []) == 0
    for total, count in (((w * exp(x)).sum(), 2), (w @ exp(x), 1), (w * st.cosh(x), 2)):
        with pytest.raises(ValueError, match="3"):
            run([w, x], log(total), np.ones(count), np.ones(3))


@everywhere
def test_intervals_with_infinite_bounds(engine):
    low, high = np.array([2, -np.inf, -np.inf, 50]), np.array([np.inf, 0, np.inf, np.inf])
    z = np.array([1, 1, -np.inf, 49])  # Each is a tail, or everything.
    hazard, side = np.exp(stats.norm.logpdf(z) - stats.norm.logsf(z)), np.array([1, -1, 1, 1])
    expected = [stats.norm.logsf(z), side * hazard, -hazard * (hazard - np.nan_to_num(z))]
    outputs = with_derivatives(log(ndtr(high - x) - ndtr(low - x)), x)
    assert_allclose(built(engine, [x], outputs)(np.ones(4)), expected, rtol=1e-9)


def test_neighbouring_items_of_one_cdf_make_intervals():
    chances = [cdf[1:] - cdf[:-1] for cdf in (ndtr(x), sigmoid(20 * x))]
    normal, logistic = run([x], [log(item) for item in chances], [-np.inf, -50, 50, np.inf])
    assert_allclose(normal, special.log_ndtr([-50, 50, -50]), rtol=1e-15)
    assert_allclose(logistic, [-1000, 0, -1000], rtol=1e-15)


def test_a_zero_that_is_not_selected_adds_nothing():
    costs = [log(m.prod(1)[0]), log(m.prod(1))[0], log(m.flatten().cumprod())[1]]
    costs.append(log(st.where(np.array([True, False]), m.prod(1), 1)).sum())
    for slope in run([m], [grad(cost, m) for cost in costs], [[-2, -4], [0, 3]]):
        assert_allclose(slope, [[-0.5, -0.25], [0, 0]], rtol=1e-15)


def test_a_zero_factor_in_one_term_of_a_sum_has_its_derivative():
    slope = run([x, s], grad(log(x.prod() + exp(s)), x), [0, 2, -3], 0)
    assert_allclose(slope, [-6, 0, 0], rtol=1e-15)


KEPT = [
    "log(x * exp(y))",
    "log(x * exp(y) * w)",
    "log(exp(y) / x)",
    "log(w / (x * cosh(y)))",
    "log(gamma(x) * gamma(y))",
    "log(abs(gamma(x)))",
    "log(x ** 3 * y)",
    "log(x ** y)",
    "log(sqrt(x * sigmoid(y)))",
    "log(sinh(x))",
    "log(w / expm1(x))",
    "log(exp(x) - exp(y))",
    "log(w * (ndtr(x) - ndtr(y)))",
    "log(sigmoid(x) - sigmoid(y))",
    "log(w * exp(x) + y)",
    "log1p(w * exp(x))",
    "log(stack([x, y, w]).prod(0))",
    "log(stack([x, y, w]).cumprod(0))",
    "special.xlogy(w, x * sigmoid(y))",
    "special.xlog1py(w, -ndtr(y))",
    "w / (x + exp(y))",
    "(1 + exp(x)) ** y",
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_signs_zeros_and_nan_give_what_they_give_as_written(dtype):
    inputs = {name: st.vector(name, dtype) for name in "xyw"}
    outputs = [eval(formula, vars(st) | inputs) for formula in KEPT]
    grid = itertools.product([-2.5, -1, -0.0, 0, 0.5, 3, np.nan], repeat=3)
    arguments = list(np.array(list(grid), dtype).T)
    with np.errstate(all="ignore"):
        written = Evaluator(list(inputs.values()), outputs)(arguments)
    results, bound = run(list(inputs.values()), outputs, *arguments), 64 * np.finfo(dtype).eps
    for formula, result, expected in zip(KEPT, results, written, strict=True):
        assert_allclose(result, expected, bound, bound, err_msg=formula, strict=True)


def test_mixed_dtypes_and_broadcasts_are_kept():
    v, k = st.fvector("v"), st.lvector("k")
    outputs = [
        log((m * exp(v))[:, 1:].sum(1)),
        log((k[:, None] * st.cosh(v)).prod(1)),
        log(v**k * exp(-s) / st.gamma(k + 1)),
        log((s * sigmoid(v))[k]),
        log(exp(k) - exp(v)),
        exp(v) / (exp(m) + k).T,
        log(st.where(m > 0, exp(v), 2)),
        st.special.xlogy(k, sigmoid(v)),
    ]
    arguments = [
        np.float32([0.5, 2]),
        np.array([1, 0]),
        np.array([[1, 2], [-1, 3.0]]),
        np.array(2.0),
    ]
    with np.errstate(all="ignore"):
        written = Evaluator([v, k, m, s], outputs)(arguments)
    for result, expected in zip(run([v, k, m, s], outputs, *arguments), written, strict=True):
        assert_allclose(result, expected, rtol=1e-6, strict=True)


def test_ordinary_products_stay_whole():
    for value in (log(x * y / w), log(2 * np.pi * x**2), log(sigmoid(x) + 1e-8), log(st.sqrt(x))):
        assert len(toposort([simplify(value)])) == len(toposort([value]))


@pytest.mark.parametrize(
    "step", [lambda p: p * sigmoid(x) / y, lambda p: w * p + exp(x), lambda p: (p * y) ** 3]
)
def test_a_logarithm_at_each_link_of_a_chain_takes_linear_work(step):
    def nodes(count):
        links = itertools.accumulate(range(count), lambda p, _: step(p), initial=exp(y))
        return len(toposort(simplify([log(link) for link in links])))

    assert nodes(400) < 11 * nodes(40)
