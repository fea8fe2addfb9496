"""The scalar table: exponentials, logarithms and trigonometry."""

from __future__ import annotations

import math

import numpy as np

from symgrad.core.op import Terms
from symgrad.core.variable import Variable
from symgrad.dialect.maths import exponential, hyperbolic, logarithmic, trigonometric
from symgrad.ir import expressions as ir
from symgrad.ops.arithmetic import hypot, not_equal, sqrt, where
from symgrad.ops.elementwise import Elementwise, Limits, from_ufunc

# `symgrad.tensor` offers these.
__all__ = [
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "cos", "cosh", "exp",
    "exp2", "expm1", "log1p", "log2", "log10", "logaddexp", "sigmoid", "sin", "sinh", "softplus",
    "tan", "tanh",
]  # fmt: skip

_EXPONENTIAL = Limits.FLAT | Limits.STEEP  # At -inf, and at inf.

exp = from_ufunc(np.exp, exponential.exp, lambda g, out, x: g * out, limits=_EXPONENTIAL)
exp2 = from_ufunc(
    np.exp2, exponential.exp2, lambda g, out, x: g * (math.log(2) * out), limits=_EXPONENTIAL
)
expm1 = from_ufunc(np.expm1, exponential.expm1, lambda g, out, x: g * exp(x), limits=_EXPONENTIAL)
log2 = from_ufunc(
    np.log2, logarithmic.log2, lambda g, out, x: g / (math.log(2) * x), limits=Limits.POLES
)
log10 = from_ufunc(
    np.log10, logarithmic.log10, lambda g, out, x: g / (math.log(10) * x), limits=Limits.POLES
)
log1p = from_ufunc(np.log1p, logarithmic.log1p, lambda g, out, x: g / (1 + x), limits=Limits.POLES)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


# 1 - sigmoid(x) would be 0 for x above 37. The two sigmoids share one exponential in a kernel.
sigmoid: Elementwise = Elementwise(
    "sigmoid", _sigmoid, lambda g, out, x: g * (out * sigmoid(-x)),
    kernel=exponential.sigmoid, limits=Limits.BOUNDED,
    doc="1 / (1 + exp(-x)), without overflow.",
)  # fmt: skip
softplus = Elementwise(
    "softplus", lambda x: np.logaddexp(x, 0), lambda g, out, x: g * sigmoid(x),
    kernel=exponential.softplus, limits=Limits.FLAT,
    doc="log(1 + exp(x)), without overflow.",
)  # fmt: skip

sigmoid_minus = Elementwise(
    "sigmoid_minus",
    lambda x, y: (1 - y) * _sigmoid(x) - y * _sigmoid(-x),
    lambda g, out, x, y: (g * (sigmoid(x) * sigmoid(-x)), -g),
    arity=2,
    formula=lambda x, y: ir.call(
        "subtract",
        ir.call("multiply", ir.call("subtract", ir.literal(1, y.dtype), y), ir.call("sigmoid", x)),
        ir.call("multiply", y, ir.call("sigmoid", ir.call("negative", x))),
    ),
    limits=Limits.BOUNDED,
    doc="sigmoid(x) - y, in a form that does not cancel where y is 1.",
)


def _logaddexp_partials(g: Variable, out: Variable, x: Variable, y: Variable) -> Terms:
    # Where both are -inf, so is the result, whichever of them moves.
    alive = not_equal(out, -np.inf)
    gap, g = where(alive, x - y, 0), where(alive, g, 0)
    return g * sigmoid(gap), g * sigmoid(-gap)


logaddexp = from_ufunc(
    np.logaddexp, exponential.logaddexp, _logaddexp_partials, selects=True, limits=Limits.FLAT
)

sin: Elementwise = from_ufunc(np.sin, trigonometric.sin, lambda g, out, x: g * cos(x))
cos: Elementwise = from_ufunc(np.cos, trigonometric.cos, lambda g, out, x: -g * sin(x))
tan = from_ufunc(np.tan, trigonometric.tan, lambda g, out, x: g * (1 + out**2))
arcsin = from_ufunc(np.arcsin, trigonometric.arcsin, lambda g, out, x: g / sqrt((1 - x) * (1 + x)))
arccos = from_ufunc(np.arccos, trigonometric.arccos, lambda g, out, x: -g / sqrt((1 - x) * (1 + x)))
arctan = from_ufunc(
    np.arctan, trigonometric.arctan, lambda g, out, x: g / (1 + x**2), limits=Limits.BOUNDED
)
arctan2 = from_ufunc(
    np.arctan2,
    trigonometric.arctan2,
    lambda g, out, y, x: (
        g * (x / hypot(y, x)) / hypot(y, x),
        -g * (y / hypot(y, x)) / hypot(y, x),
    ),
    limits=Limits.BOUNDED,
)
sinh: Elementwise = from_ufunc(
    np.sinh, hyperbolic.sinh, lambda g, out, x: g * cosh(x), limits=Limits.STEEP
)
cosh: Elementwise = from_ufunc(
    np.cosh, hyperbolic.cosh, lambda g, out, x: g * sinh(x), limits=Limits.STEEP
)
tanh = from_ufunc(
    np.tanh, hyperbolic.tanh, lambda g, out, x: g * (1 - out**2), limits=Limits.BOUNDED
)
arcsinh = from_ufunc(np.arcsinh, hyperbolic.arcsinh, lambda g, out, x: g / hypot(x, 1))
arccosh = from_ufunc(
    np.arccosh, hyperbolic.arccosh, lambda g, out, x: g / (sqrt(x - 1) * sqrt(x + 1))
)
arctanh = from_ufunc(
    np.arctanh, hyperbolic.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)), limits=Limits.POLES
)
