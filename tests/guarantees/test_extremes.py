"""Rules 7 and 9 at extreme magnitudes: rewritten and written graphs, both against mpmath.

To test a formula, add a line to a table. `extremes.GROUPS` says which numbers each letter takes.
"""

import numpy as np
import pytest

from tests.support.engines import built
from tests.support.extremes import graph_of, names_in, points_for, true_values, written_values

# These are finite and true wherever the true value is in range.
STABLE = """
    exp(a) / (exp(a) + exp(b))
    log(exp(a) / (exp(a) + exp(b)))
    exp(a) / (2 * exp(b) + exp(a))
    exp(a) / exp(b)
    log((exp(a) + exp(b)) / exp(c))
    a - log(exp(a) + exp(b))
    log(0.25 * exp(a) + 0.75 * exp(b))
    log(w * exp(a) + v * exp(b))
    log((stack([w, v, 1 + 0 * w]) * exp(stack([a, b, c]))).sum(0))
    log(exp(a) - exp(b))
    log(abs(exp(a) - exp(b)))
    log(exp(a) + exp(b) - 0.25 * exp(c))
    w / (2 + exp(x))
    exp(x) / (2 + exp(x))
    1 / (1 + g * exp(-x))
    (1 + exp(-x)) ** -g
    e ** x / (1 + e ** x)
    1 / (1 + 2 ** x)
    exp(x + 1) / (1 + exp(1 + x))
    exp(x - y) * sigmoid(y - x)
    log(g + exp(x))
    log(1 + w * exp(x))
    log(w * exp(x))
    log(1 + tanh(x))
    log1p(-tanh(x))
    log(1 - tanh(x) ** 2)
    log(cosh(x))
    log(sinh(x))
    log(sinh(x) * w)
    log(sinh(x) + 3 * cosh(y))
    log(softplus(x))
    log(log1p(exp(x)))
    log(exp(x) - 1)
    log(expm1(x) / g)
    log(sigmoid(x) - sigmoid(y))
    log(tanh(x) - tanh(y))
    log(w * sigmoid(x) + v * sigmoid(y))
    log(sigmoid(stack([x, y])).prod(0))
    log2(sigmoid(x))
    xlogy(w, sigmoid(x))
    xlog1py(w, -sigmoid(x))
    xlog1py(w, exp(x))
    1 - ndtr(z)
    1 - erf(z)
    0.5 + 0.5 * erf(z)
    log(1 - ndtr(z))
    log1p(-ndtr(z))
    log(1 + erf(z))
    log(erfc(z))
    log(0.5 * erfc(z))
    log(1 - 0.5 * (1 + erf(z)))
    log(erfcx(z))
    log(ndtr(z) - ndtr(u))
    log(0.5 * (erf(z) - erf(u)))
    log(erfc(z) - erfc(u))
    log(w * ndtr(z) + v * ndtr(u))
    log(exp(-z * z / 2) / sqrt(2 * pi * g * g))
    xlogy(w, ndtr(z) - ndtr(u))
    log(gamma(g))
    log(abs(gamma(g)))
    log(gamma(g) * gamma(h) / gamma(g + h))
    log(w ** 3 * exp(-x) / gamma(g))
    log(p ** g)
    log(p ** 2)
    log(sqrt(stack([p, q, p]).prod(0)))
    log(stack([p, q, q]).cumprod(0))[2]
"""
# So are these, but their derivatives are differences such as p - p^2, and are measured against p.
SHARES = """
    exp(a) / (exp(a) + exp(b) + exp(c))
    log(exp(a) / (exp(a) + exp(b) + exp(c)))
    (exp(a) + exp(b)) / (exp(a) + exp(b) + 3 * exp(c))
    exp(a) * (1 / (exp(a) + exp(b)))
    exp(c) * (exp(a) + exp(b)) ** -1
    exp(a) / exp(stack([a, b, c])).sum(0)
    exp(a) / exp(stack([a, b, c])).mean(0)
    w * exp(a) / (w * exp(a) + exp(b))
    log(exp(a) + exp(b) + exp(c)) - a
    exp(x) / (1 + exp(x)) ** 3
    (exp(x) - 1) / (exp(x) + 1)
    exp(x) * (1 + exp(x)) ** -2
    exp(x) * (1 / (1 + exp(x))) ** 2
    exp(x) / (p * exp(x) + q * exp(y))
    (exp(x) - exp(-x)) / (exp(x) + exp(-x))
"""
# These have no stable form, or only part of one. They must come to no harm.
OTHERS = """
    log(p * q)
    log(p * exp(x) * q)
    p / (exp(x) + exp(y))
    log(p * exp(x) + q * exp(y))
    log(sigmoid(x) + 1e-8)
    log(stack([w, v]).prod(0) + exp(x))
    x / expm1(x)
    ndtr(z) / ndtr(u)
"""
STABLE, SHARES, OTHERS = (
    [line.strip() for line in text.strip().splitlines()] for text in (STABLE, SHARES, OTHERS)
)
# exp(x) is off by |x| / 2 units in the last place once x has been rounded.
ULPS = {"float32": 128, "float64": 1024}
# The reference's differences cannot tell a smaller derivative from 0.
RESOLUTION = 1e-60


def scales(formula, true):
    """What an error is measured against, as a sum is only as accurate as its greatest term."""
    sizes = np.abs(true)
    value, first, second = sizes[:1], sizes[1::2], sizes[2::2]
    is_logarithm = "log" in formula
    value += is_logarithm  # An operand's relative error is its logarithm's absolute error.
    first += value * (formula in SHARES) + RESOLUTION
    second += first + is_logarithm * first**2  # That of log(f) is f'' / f - (f' / f)^2.
    return sizes


def check(formula, dtype, results):
    true, written, info = true_values(formula), written_values(formula, dtype), np.finfo(dtype)
    results = np.array(results)
    assert results.dtype == dtype
    with np.errstate(all="ignore"):
        scale = scales(formula, true)
        error, written_error = np.abs(results - true), np.abs(written - true)
        is_true = error <= ULPS[dtype] * info.eps * scale + 4 * info.tiny
        is_near = written_error <= 0.01 * scale
        is_no_worse = is_near & (error <= 8 * written_error)
        if formula in OTHERS:
            is_no_worse |= ~is_near & (~np.isfinite(results) | (error <= 8 * written_error))
        exists = (scale < info.max / 4) & (scale[0] < info.max / 4)
    faults = exists & ~is_true & ~is_no_worse
    # Outside the domain a NaN stays one, and a value that is out of range is not made finite.
    faults[0] |= np.isnan(true[0]) & np.isnan(written[0]) & ~np.isnan(results[0])
    faults[0] |= ~(np.abs(true[0]) <= info.max) & ~np.isfinite(written[0]) & np.isfinite(results[0])
    names = names_in(formula)
    rows = ["value", *(f"{order}{name}" for name in names for order in ("d/d", "d2/d"))]
    assert not faults.any(), "\n".join(
        f"{rows[row]} at {names} = {points_for(formula)[:, column]}: {results[row, column]}, "
        f"but true {true[row, column]}, and as written {written[row, column]}"
        for row, column in np.argwhere(faults)
    )


@pytest.mark.parametrize("dtype", ULPS)
@pytest.mark.parametrize("formula", STABLE + SHARES + OTHERS)
def test_a_rewritten_formula_is_true_or_no_worse(formula, dtype):
    f = built("FAST_COMPILE", *graph_of(formula, dtype))
    check(formula, dtype, f(*points_for(formula).astype(dtype)))


@pytest.mark.parametrize("dtype", ULPS)
@pytest.mark.parametrize("engine", ["FAST_RUN", "cuda"])
def test_kernels_are_as_true(engine, dtype):
    """These reach every op that only the rewrites make."""
    formulas = [
        *("log(cosh(x))", "log(softplus(x))", "log(erfc(z))", "log(erfcx(z))"),
        *("log(1 + w * exp(x))", "log(p ** g)"),
    ]
    graphs = [graph_of(formula, dtype) for formula in formulas]
    f = built(
        engine, [x for inputs, _ in graphs for x in inputs], [y for _, ys in graphs for y in ys]
    )
    results = iter(f(*(row for formula in formulas for row in points_for(formula).astype(dtype))))
    for formula, (_, outputs) in zip(formulas, graphs, strict=True):
        check(formula, dtype, [next(results) for _ in outputs])
