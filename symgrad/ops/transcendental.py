"""The scalar table: exponentials, logarithms and trigonometry."""

from __future__ import annotations

import math

import numpy as np

from symgrad.core.variable import Variable
from symgrad.dialect.maths import exponential, hyperbolic, logarithmic, trigonometric
from symgrad.ir import expressions as ir
from symgrad.ops.arithmetic import hypot, not_equal, sqrt, where
from symgrad.ops.elementwise import Elementwise, Limits

# `symgrad.tensor` offers these.
__all__ = [
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "cos", "cosh", "exp",
    "exp2", "expm1", "log1p", "log2", "log10", "logaddexp", "sigmoid", "sin", "sinh", "softplus",
    "tan", "tanh",
]  # fmt: skip

exp = Elementwise(
    "exp",
    np.exp,
    lambda g, out, x: g * out,
    kernel=exponential.exp,
    limits=Limits.FLAT | Limits.STEEP,
)
exp2 = Elementwise(
    "exp2",
    np.exp2,
    lambda g, out, x: g * (math.log(2) * out),
    kernel=exponential.exp2,
    limits=Limits.FLAT | Limits.STEEP,
)
expm1 = Elementwise(
    "expm1",
    np.expm1,
    lambda g, out, x: g * exp(x),
    kernel=exponential.expm1,
    limits=Limits.FLAT | Limits.STEEP,
)
log2 = Elementwise(
    "log2",
    np.log2,
    lambda g, out, x: g / (math.log(2) * x),
    kernel=logarithmic.log2,
    limits=Limits.POLES,
)
log10 = Elementwise(
    "log10",
    np.log10,
    lambda g, out, x: g / (math.log(10) * x),
    kernel=logarithmic.log10,
    limits=Limits.POLES,
)
log1p = Elementwise(
    "log1p", np.log1p, lambda g, out, x: g / (1 + x), kernel=logarithmic.log1p, limits=Limits.POLES
)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


# 1 - sigmoid(x) would be 0 for x above 37. The two sigmoids share one exponential in a kernel.
sigmoid: Elementwise = Elementwise(
    "sigmoid",
    _sigmoid,
    lambda g, out, x: g * (out * sigmoid(-x)),
    kernel=exponential.sigmoid,
    limits=Limits.BOUNDED,
    doc="1 / (1 + exp(-x)), without overflow.",
)
softplus = Elementwise(
    "softplus",
    lambda x: np.logaddexp(x, 0),
    lambda g, out, x: g * sigmoid(x),
    kernel=exponential.softplus,
    limits=Limits.FLAT,
    doc="log(1 + exp(x)), without overflow.",
)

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


def _logaddexp_partials(
    g: Variable, out: Variable, x: Variable, y: Variable
) -> tuple[Variable, Variable]:
    # Where both are -inf, so is the result, whichever of them moves.
    alive = not_equal(out, -np.inf)
    gap, g = where(alive, x - y, 0), where(alive, g, 0)
    return g * sigmoid(gap), g * sigmoid(-gap)


logaddexp = Elementwise(
    "logaddexp",
    np.logaddexp,
    _logaddexp_partials,
    selects=True,
    kernel=exponential.logaddexp,
    limits=Limits.FLAT,
)

sin: Elementwise = Elementwise(
    "sin", np.sin, lambda g, out, x: g * cos(x), kernel=trigonometric.sin
)
cos: Elementwise = Elementwise(
    "cos", np.cos, lambda g, out, x: -g * sin(x), kernel=trigonometric.cos
)
tan = Elementwise("tan", np.tan, lambda g, out, x: g * (1 + out**2), kernel=trigonometric.tan)
arcsin = Elementwise(
    "arcsin", np.arcsin, lambda g, out, x: g / sqrt((1 - x) * (1 + x)), kernel=trigonometric.arcsin
)
arccos = Elementwise(
    "arccos", np.arccos, lambda g, out, x: -g / sqrt((1 - x) * (1 + x)), kernel=trigonometric.arccos
)
arctan = Elementwise(
    "arctan",
    np.arctan,
    lambda g, out, x: g / (1 + x**2),
    kernel=trigonometric.arctan,
    limits=Limits.BOUNDED,
)
arctan2 = Elementwise(
    "arctan2",
    np.arctan2,
    lambda g, out, y, x: (
        g * (x / hypot(y, x)) / hypot(y, x),
        -g * (y / hypot(y, x)) / hypot(y, x),
    ),
    kernel=trigonometric.arctan2,
    limits=Limits.BOUNDED,
)
sinh: Elementwise = Elementwise(
    "sinh", np.sinh, lambda g, out, x: g * cosh(x), kernel=hyperbolic.sinh, limits=Limits.STEEP
)
cosh: Elementwise = Elementwise(
    "cosh", np.cosh, lambda g, out, x: g * sinh(x), kernel=hyperbolic.cosh, limits=Limits.STEEP
)
tanh = Elementwise(
    "tanh",
    np.tanh,
    lambda g, out, x: g * (1 - out**2),
    kernel=hyperbolic.tanh,
    limits=Limits.BOUNDED,
)
arcsinh = Elementwise(
    "arcsinh", np.arcsinh, lambda g, out, x: g / hypot(x, 1), kernel=hyperbolic.arcsinh
)
arccosh = Elementwise(
    "arccosh",
    np.arccosh,
    lambda g, out, x: g / (sqrt(x - 1) * sqrt(x + 1)),
    kernel=hyperbolic.arccosh,
)
arctanh = Elementwise(
    "arctanh",
    np.arctanh,
    lambda g, out, x: g / ((1 - x) * (1 + x)),
    kernel=hyperbolic.arctanh,
    limits=Limits.POLES,
)
