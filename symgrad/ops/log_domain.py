"""The scalar table: functions that only the stability rewrites put into a graph.

Each stays in range where the formula that it stands for does not, and so do its derivatives.
"""

from __future__ import annotations

import math

import numpy as np

from symgrad.core.variable import Variable
from symgrad.ir import expressions as ir
from symgrad.ir.expressions import Expression
from symgrad.ops.arithmetic import where
from symgrad.ops.elementwise import Elementwise
from symgrad.ops.special import erf, erfcx, erfcx_ratio, log_ndtr_slope
from symgrad.ops.transcendental import exp, sigmoid, softplus, tanh

_ROOT_TWO = math.sqrt(2)
_MODERATE = 8
# Below this, softplus(x) is exp(x) (1 - exp(x) / 2) to the last digit of a float64.
_SOFTPLUS_TAIL = -18


def _times(number: float, x: Expression) -> Expression:
    return ir.call("multiply", ir.literal(number, x.dtype), x)


def _is_below(x: Expression, bound: float) -> Expression:
    return ir.compare("less", x, ir.literal(bound, x.dtype))


def _finite_sign_formula(x: Expression) -> Expression:
    is_nonzero = ir.compare("not_equal", x, ir.literal(0, x.dtype))
    is_ordinary = ir.call("bitwise_and", is_nonzero, ir.call("isfinite", x, dtype="bool"))
    return ir.where(is_ordinary, ir.call("sign", x), x)


finite_sign = Elementwise(
    "finite_sign",
    lambda x: np.where((x != 0) & np.isfinite(x), np.sign(x), x),
    formula=_finite_sign_formula,
    doc="""The sign, except that zeros and infinities stay.

    A product of these is negative, zero, infinite or NaN exactly where the product of the numbers
    would be, had it not left the range of floats.""",
)
log_abs = Elementwise(
    "log_abs", lambda x: np.log(np.abs(x)), lambda g, out, x: g / x,
    formula=lambda x: ir.call("log", ir.call("absolute", x)),
    doc="log(abs(x)).",
)  # fmt: skip


def _exponent_shift(top: np.ndarray) -> np.ndarray:
    return np.where((np.abs(top) < _MODERATE) | ~np.isfinite(top), 0, np.rint(top))


def _exponent_shift_formula(top: Expression) -> Expression:
    size, zero = ir.call("absolute", top), ir.literal(0, top.dtype)
    whole = ir.where(_is_below(size, math.inf), ir.call("rint", top), zero)
    return ir.where(_is_below(size, _MODERATE), zero, whole)


exponent_shift = Elementwise(
    "exponent_shift",
    _exponent_shift,
    formula=_exponent_shift_formula,
    doc="""What to subtract from each exponent of a sum, given the logarithm of its greatest term.

    The sum does not depend on it, and as a step function it takes no gradient. Moderate and
    infinite exponents are not shifted, so they give the written formula's exact values.""",
)


def _weighted_exp(weight: np.ndarray, x: np.ndarray) -> np.ndarray:
    root = np.exp(0.5 * x)
    return np.where((weight == 0) & (x < np.inf), weight, weight * root * root)


def _weighted_exp_formula(weight: Expression, x: Expression) -> Expression:
    root = ir.call("exp", _times(0.5, x))
    is_zero = ir.compare("equal", weight, ir.literal(0, weight.dtype))
    product = ir.call("multiply", ir.call("multiply", weight, root), root)
    return ir.where(ir.call("bitwise_and", is_zero, _is_below(x, math.inf)), weight, product)


weighted_exp = Elementwise(
    "weighted_exp", _weighted_exp, lambda g, out, weight, x: (g * exp(x), g * out),
    arity=2, formula=_weighted_exp_formula,
    doc="weight * exp(x), in range whenever the product is. A weight of 0 hides any finite x.",
)  # fmt: skip


def _log_cosh(x: np.ndarray) -> np.ndarray:
    size, half = np.abs(x), np.sinh(0.5 * x)
    return np.where(size < 20, np.log1p(2 * half * half), size - math.log(2))


def _log_cosh_formula(x: Expression) -> Expression:
    size, half = ir.call("absolute", x), ir.call("sinh", _times(0.5, x))
    near = ir.call("log1p", ir.call("multiply", _times(2, half), half))
    far = ir.call("subtract", size, ir.literal(math.log(2), x.dtype))
    return ir.where(_is_below(size, 20), near, far)


log_cosh = Elementwise(
    "log_cosh", _log_cosh, lambda g, out, x: g * tanh(x),
    formula=_log_cosh_formula,
    doc="log(cosh(x)).",
)  # fmt: skip


def _log_softplus(x: np.ndarray) -> np.ndarray:
    return np.where(x < _SOFTPLUS_TAIL, x - 0.5 * np.exp(x), np.log(np.logaddexp(x, 0)))


def _log_softplus_formula(x: Expression) -> Expression:
    tail = ir.call("subtract", x, _times(0.5, ir.call("exp", x)))
    return ir.where(_is_below(x, _SOFTPLUS_TAIL), tail, ir.call("log", ir.call("softplus", x)))


log_softplus = Elementwise(
    "log_softplus",
    _log_softplus,
    lambda g, out, x: g * where(x < _SOFTPLUS_TAIL, 1 - 0.5 * exp(x), sigmoid(x) / softplus(x)),
    formula=_log_softplus_formula,
    doc="log(softplus(x)).",
)


# log(erfc(x)) and log(erfcx(x)) differ by x^2. Each is direct on the side of 0.5 where it is small.
def _log_erfc(x: np.ndarray) -> np.ndarray:
    return np.where(x < 0.5, np.log1p(-erf.function(x)), np.log(erfcx.function(x)) - x * x)


def _log_erfcx(x: np.ndarray) -> np.ndarray:
    return np.where(x < 0.5, np.log1p(-erf.function(x)) + x * x, np.log(erfcx.function(x)))


def _log_erfc_formula(x: Expression, is_scaled: bool = False) -> Expression:
    plain = ir.call("log1p", ir.call("negative", ir.call("erf", x)))
    scaled, square = ir.call("log", ir.call("erfcx", x)), ir.call("multiply", x, x)
    if is_scaled:
        return ir.where(_is_below(x, 0.5), ir.call("add", plain, square), scaled)
    return ir.where(_is_below(x, 0.5), plain, ir.call("subtract", scaled, square))


def _log_erfc_slope(x: Variable) -> Variable:
    return -_ROOT_TWO * log_ndtr_slope(-_ROOT_TWO * x)


log_erfc = Elementwise(
    "log_erfc", _log_erfc, lambda g, out, x: g * _log_erfc_slope(x),
    formula=_log_erfc_formula,
    doc="log(erfc(x)).",
)  # fmt: skip
log_erfcx = Elementwise(
    "log_erfcx",
    _log_erfcx,
    lambda g, out, x: g * where(x < 0, 2 * x + _log_erfc_slope(x), -2 * erfcx_ratio(1, x)),
    formula=lambda x: _log_erfc_formula(x, is_scaled=True),
    doc="log(erfcx(x)).",
)
