"""The dialect's special functions: bounded error, and SciPy's edge values."""

import numpy as np
import pytest
from mpmath import mp
from scipy import special

from tests.dialect.test_maths import FLOATS, assert_same, edges, evaluate
from tests.support.special_references import EXACT

# The greatest error allowed in units of the last place, and the intervals that are sampled.
BOUNDS = {
    "erf": (3, [(-1, 1), (-7, 7)]),
    "erfc": (4, [(-2, 2), (-7, 11), (0, 28)]),
    "erfcx": (4, [(-2, 2), (-9, 11), (-26, 100)]),
    "erfinv": (4, [(-1, 1), (0.99, 1)]),
    "ndtr": (4, [(-2, 2), (-15, 9), (-39, 0)]),
    "log_ndtr": (4, [(-2, 2), (-15, 15), (-39, 39)]),
    "log_ndtr_slope": (4, [(-2, 2), (-15, 15), (-39, 39)]),
    "gamma": (4, [(-7, 7), (-40, 36), (-185, 172)]),
    "gammaln": (4, [(0, 3), (3, 12), (-4, 0), (-40, 100)]),
    "digamma": (4, [(0, 2), (2, 8), (-4, 0), (-40, 100)]),
    "trigamma": (4, [(0, 2), (2, 8), (-4, 0), (-40, 100)]),
    "log1mexp": (4, [(-1, 0), (-20, 0), (-750, 0)]),
    "logit": (4, [(0, 1), (0.49, 0.51), (0, 2.0**-100), (0, 2.0**-118)]),
}
HARD = {"digamma": [-6.84517728315296, -3.7627169396505]}
SCIPY = {
    "log1mexp": lambda x: np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    "log_ndtr_slope": lambda x: np.where(
        x < -1e10, -x, np.sqrt(2 / np.pi) / special.erfcx(-x / np.sqrt(2))
    ),
    "trigamma": lambda x: special.polygamma(1, x),
}


def samples(name, dtype, count):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    signs, small = rng.choice([-1, 1], count), 2 ** rng.uniform(-limits.nmant - 4, 0, count)
    parts = [rng.uniform(*interval, count) for interval in BOUNDS[name][1]]
    parts += [signs * small, rng.integers(-8, 3, count) + signs * small, 1 - small]
    parts += [signs * 2 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 1, count)]
    x = np.concatenate(parts, dtype=dtype)
    if "gamma" in name:
        return x[((x > 0) | (x != np.rint(x))) & ((name != "gamma") | (abs(x) < 1e4))]
    low, high = {"erfinv": (-1, 1), "logit": (0, 1), "log1mexp": (-np.inf, 0)}.get(
        name, (-np.inf, np.inf)
    )
    return x[(x > low) & (x < high)]


def errors_in_ulps(name, *operands, least=0):
    """The last place is that of the result, or of `least` where that is greater."""
    got, dtype = evaluate(name, *operands), operands[0].dtype
    with mp.workdps(40), np.errstate(all="ignore"):
        exact = [EXACT[name](*map(mp.mpf, map(float, row))) for row in zip(*operands, strict=True)]
        rounded = np.array([float(value) for value in exact]).astype(dtype)
        size = np.minimum(np.maximum(abs(rounded), least), np.finfo(dtype).max / 1.5)
        rows = zip(got.tolist(), exact, np.spacing(size.astype(dtype)).tolist(), strict=True)
        errors = np.array([float(abs(ours - value) / place) for ours, value, place in rows])
    return np.where(np.isinf(got) & (got == rounded), 0, np.nan_to_num(errors, nan=np.inf))


def cancelled(name, x):
    """The size of the terms whose difference is the value at a negative x."""
    if name not in ("gammaln", "digamma"):
        return 0
    return np.where(x < 0, np.maximum(1, getattr(special, name)(1 + abs(x.astype(float)))), 0)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", BOUNDS)
def test_error_is_bounded(name, dtype):
    x = np.append(samples(name, dtype, 40), np.array(HARD.get(name, []), dtype))
    errors = errors_in_ulps(name, x, least=cancelled(name, x))
    assert errors.max() <= BOUNDS[name][0], x[errors.argmax()]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", BOUNDS)
def test_edge_values_match_scipy(name, dtype):
    x = edges(dtype)
    if name == "trigamma":  # SciPy adds one term for each unit below 0.
        x = x[(x > -1e5) | ~np.isfinite(x) | (x == np.rint(x))]
    if name == "gammaln":  # At a subnormal, SciPy overflows on the way.
        x = x[(abs(x) > 1e-308) | (x == 0) | np.isnan(x)]
    with np.errstate(all="ignore"):
        expected = (SCIPY.get(name) or getattr(special, name))(x.astype(float)).astype(dtype)
    # Ordinary results are held to mpmath, since SciPy loses digits beside zeros and poles.
    is_ordinary = np.isfinite(expected) & (expected != 0) & np.isfinite(x)
    ordinary, odd = x[is_ordinary], x[~is_ordinary]
    assert_same(evaluate(name, odd), expected[~is_ordinary], [odd])
    errors = errors_in_ulps(name, ordinary, least=cancelled(name, ordinary))
    assert errors.max() <= BOUNDS[name][0], ordinary[errors.argmax()]


@pytest.mark.parametrize("dtype", FLOATS)
def test_round_answers_are_exact(dtype):
    for name, x, expected in [
        ("gamma", [1, 2, 3, 4, 5, 6], [1, 1, 2, 6, 24, 120]),
        ("gammaln", [1, 2], [0, 0]),
        ("erf", [-7, 0, 7], [-1, 0, 1]),
        ("erfc", [-7, 0], [2, 1]),
        ("erfcx", [0], [1]),
        ("ndtr", [0, 9], [0.5, 1]),
    ]:
        assert evaluate(name, np.array(x, dtype)).tolist() == expected, name


def polygamma_samples(dtype, count):
    rng = np.random.default_rng(0)
    parts = [rng.uniform(0, 3, count), rng.uniform(0, 70, count), 2 ** rng.uniform(-20, 45, count)]
    limits = np.finfo(dtype)
    parts += [2 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 1, count)]
    x = np.concatenate([*parts, rng.uniform(-30, 0, count)], dtype=dtype)
    return rng.choice([1, 2, 3, 4, 7, 20], len(x)).astype(dtype), x


def polygamma_errors(order, x):
    # An even order has a zero between any two poles, where their terms cancel.
    poles = special.factorial(order.astype(int)) * 2.0 ** (order + 1)
    return errors_in_ulps("polygamma", order, x, least=np.where(x < 0, poles, 0))


@pytest.mark.parametrize("dtype", FLOATS)
def test_error_of_polygamma_is_bounded(dtype):
    assert polygamma_errors(*polygamma_samples(dtype, 20)).max() <= 4


@pytest.mark.parametrize("dtype", FLOATS)
def test_edge_values_of_polygamma_match_scipy(dtype):
    values = [0, -0.0, -1, -2, np.inf, -np.inf, np.nan, 1e-30, 1e30, 1, -0.25]
    order, x = (grid.ravel().astype(dtype) for grid in np.meshgrid([0, 1, 2, 3], values))
    with np.errstate(all="ignore"):
        expected = special.polygamma(order.astype(int), x.astype(float)).astype(dtype)
    got = evaluate("polygamma", order, x)
    np.testing.assert_allclose(got, expected, rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("order", "bound"), [(1, 2e-14), (2, 2e-13), (3, 2e-12)])
def test_ratios_of_the_derivatives_of_erfcx(order, bound):
    x = np.concatenate([np.linspace(-8, 8, 65), [3.001, -1e4, 1e4, 1e7]])
    errors = errors_in_ulps("erfcx_ratio", np.full_like(x, order), x)
    assert errors.max() * np.finfo(float).eps <= bound
