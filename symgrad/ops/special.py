"""The scalar table: the special functions, with derivatives that do not cancel in the tails."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from symgrad.core.critical_sections import imported
from symgrad.core.nulls import grad_undefined
from symgrad.core.op import Terms
from symgrad.core.variable import Variable
from symgrad.dialect.maths import factorial, gaussian, odds
from symgrad.ir import expressions as ir
from symgrad.ir.expressions import Expression, Literal
from symgrad.ops.arithmetic import absolute, equal, log, masked_multiply, where
from symgrad.ops.elementwise import Elementwise, Kinds, Limits, Partials, common_dtype, floating
from symgrad.ops.transcendental import exp, expm1, log1p

# `symgrad.tensor.special` offers these.
__all__ = [
    "digamma", "erf", "erfc", "erfcx", "erfinv", "gamma", "gammaln", "log1mexp", "log_ndtr",
    "logit", "ndtr", "xlog1py", "xlogy",
]  # fmt: skip

_ROOT_HALF = math.sqrt(0.5)
_ERF_SLOPE = 2 / math.sqrt(math.pi)
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


def _scipy(name: str) -> Callable[..., np.ndarray]:
    """SciPy's function, which is slow to import."""

    def function(*arrays: np.ndarray) -> np.ndarray:
        special = getattr(imported("scipy.special"), name)
        wide = special(*(np.asarray(array, "float64") for array in arrays))
        return np.asarray(wide, arrays[-1].dtype)

    return function


def _scipy_loop(kinds: Kinds) -> tuple[str, ...]:
    """SciPy takes integers of any width as float64. In float32, gamma of an int8 would overflow."""
    is_whole = np.dtype(common_dtype(kinds)).kind != "f"
    return ("float64",) * (len(kinds) + 1) if is_whole else floating(kinds)


def _row(name: str, partials: Partials, **settings: Any) -> Elementwise:
    return Elementwise(name, _scipy(name), partials, **{"loop": _scipy_loop, **settings})


def _with_order(kinds: Kinds) -> tuple[str, ...]:
    """The order of a derivative has no say in the dtype."""
    return _scipy_loop(kinds[1:])[:1] * 3


def _log1mexp(x: np.ndarray) -> np.ndarray:
    return np.where(x < -math.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


# `absolute` makes the slope -inf at either zero.
log1mexp = Elementwise(
    "log1mexp", _log1mexp, lambda g, out, x: g * -(exp(x) / absolute(expm1(x))),
    kernel=odds.log1mexp, limits=Limits.FLAT,
    doc="log(1 - exp(x)) for x <= 0, without cancellation.",
)  # fmt: skip
logit = _row(
    "logit", lambda g, out, x: g / (x * (1 - x)),
    kernel=odds.logit, limits=Limits.POLES,
    doc="log(x / (1 - x)), the inverse of sigmoid.",
)  # fmt: skip

erf = _row(
    "erf", lambda g, out, x: g * (_ERF_SLOPE * exp(-(x * x))),
    kernel=gaussian.erf, limits=Limits.BOUNDED,
    doc="The error function.",
)  # fmt: skip
erfc = _row(
    "erfc", lambda g, out, x: g * (-_ERF_SLOPE * exp(-(x * x))),
    kernel=gaussian.erfc, limits=Limits.BOUNDED,
    doc="1 - erf(x), without cancellation.",
)  # fmt: skip
erfinv = _row(
    "erfinv", lambda g, out, x: g * (exp(out * out) / _ERF_SLOPE),
    kernel=gaussian.erfinv, limits=Limits.POLES,
    doc="The inverse of erf.",
)  # fmt: skip
ndtr = _row(
    "ndtr", lambda g, out, x: g * (_NORMAL_PEAK * exp(-0.5 * x * x)),
    kernel=gaussian.ndtr, limits=Limits.BOUNDED,
    doc="The cumulative distribution function of the standard normal distribution.",
)  # fmt: skip


def _erfcx_ratio(order: np.ndarray, x: np.ndarray) -> np.ndarray:
    """By r(n) = n / 2 / (x + r(n + 1)), in whichever direction is stable."""
    wide = x.astype("float64")
    upwards, downwards = 0.5 * _ERF_SLOPE / _scipy("erfcx")(wide) - wide, np.zeros_like(wide)
    for count in range(1, int(order.max(initial=1))):
        upwards = np.where(count < order, 0.5 * count / upwards - wide, upwards)
    for depth in reversed(range(100)):
        downwards = 0.5 * (order + depth) / (wide + downwards)
    return np.where(x > 2, downwards, upwards).astype(x.dtype)


def _ratio_slope(order: Variable | int, x: Variable) -> Variable:
    ratio = erfcx_ratio(order, x)
    return 2 * ratio * (ratio - erfcx_ratio(order + 1, x))


erfcx_ratio: Elementwise = Elementwise(
    "erfcx_ratio", _erfcx_ratio, lambda g, out, order, x: (0, g * _ratio_slope(order, x)),
    arity=2, loop=_with_order, kernel=gaussian.erfcx_ratio,
    doc="""-1/2 of the n-th derivative of erfcx over the one before, which tends to n / (2 x).

    Derivatives written with it keep their digits, where 2 x erfcx(x) - 2 / sqrt(pi) loses all.""",
)  # fmt: skip
erfcx = _row(
    "erfcx", lambda g, out, x: g * (-2 * erfcx_ratio(1, x) * out),
    kernel=gaussian.erfcx, limits=Limits.FLAT,
    doc="exp(x^2) erfc(x), without overflow for a large x.",
)  # fmt: skip


def _log_ndtr_slope(x: np.ndarray) -> np.ndarray:
    return (2 * _NORMAL_PEAK / _scipy("erfcx")(-_ROOT_HALF * x.astype("float64"))).astype(x.dtype)


def _log_ndtr_curvature(g: Variable, out: Variable, x: Variable) -> Variable:
    # The two sides are equal, but the derivatives of each cancel in the other's tail.
    mirrored = -_ROOT_HALF * x
    upper = masked_multiply(out, erfcx_ratio(1, mirrored)) / _ROOT_HALF
    return g * -where(x < 0, 1 + _ratio_slope(1, mirrored), upper)


log_ndtr_slope = Elementwise(
    "log_ndtr_slope", _log_ndtr_slope, _log_ndtr_curvature,
    kernel=gaussian.log_ndtr_slope, limits=Limits.FLAT,
    doc="The derivative of log_ndtr.",
)  # fmt: skip
log_ndtr = _row(
    "log_ndtr", lambda g, out, x: g * log_ndtr_slope(x),
    kernel=gaussian.log_ndtr, limits=Limits.FLAT,
    doc="log(ndtr(x)), accurate in both tails.",
)  # fmt: skip


def _polygamma_formula(order: Expression, x: Expression) -> Expression:
    if isinstance(order, Literal) and order.value in (0, 1):
        return ir.call("trigamma" if order.value else "digamma", x)
    return ir.call("polygamma", order, x)


def _polygamma_partials(g: Variable, out: Variable, order: Variable, x: Variable) -> Terms:
    reason = "n counts derivatives, so it cannot change by a small amount"
    return grad_undefined(polygamma, 0, order, reason), g * polygamma(order + 1, x)


polygamma: Elementwise = _row(
    "polygamma", _polygamma_partials,
    arity=2, loop=_with_order, formula=_polygamma_formula,
    doc="The n-th derivative of digamma.",
)  # fmt: skip
digamma = _row(
    "digamma",
    lambda g, out, x: g * polygamma(1, x),
    kernel=factorial.digamma,
    doc="""The derivative of gammaln.

    For x < 0 the error is a few units in the last place of the greatest of 1, the
    result and digamma(1 - x), so it is not small relative to a result that is near 0.""",
)
gammaln = _row(
    "gammaln", lambda g, out, x: g * digamma(x),
    kernel=factorial.gammaln, limits=Limits.STEEP,
    doc="""log |gamma(x)|, without overflow.

    For x < 0 the error is a few units in the last place of the greatest of 1, the
    result and gammaln(1 - x), so it is not small relative to a result that is near 0.""",
)  # fmt: skip
gamma = _row(
    "gamma", lambda g, out, x: g * (out * digamma(x)),
    kernel=factorial.gamma, limits=Limits.STEEP,
    doc="The gamma function, which is (x - 1)! for a whole x.",
)  # fmt: skip


def _weighted(name: str, logarithm: Elementwise, pole: int, limits: Limits) -> Elementwise:
    """x times a logarithm of y, and 0 where x is 0."""

    def partials(g: Variable, out: Variable, x: Variable, y: Variable) -> Terms:
        # Where only the convention gives a value, both derivatives are 0.
        safe = where(equal(x, 0) & (y <= pole), pole + 1, y)
        return g * logarithm(safe), g * (x / (safe - pole if pole else safe))

    def formula(x: Expression, y: Expression) -> Expression:
        zero = ir.literal(0, x.dtype)
        vanishes = ir.call("bitwise_and", ir.compare("equal", x, zero), ir.compare("equal", y, y))
        return ir.where(vanishes, zero, ir.call("multiply", x, ir.call(logarithm.name, y)))

    doc = f"x {logarithm}(y), and 0 where x is 0. Where also y <= {pole}, both derivatives are 0."
    return _row(name, partials, arity=2, formula=formula, limits=limits, doc=doc)


xlogy = _weighted("xlogy", log, 0, Limits.STEEP)
xlog1py = _weighted("xlog1py", log1p, -1, Limits.NONE)
