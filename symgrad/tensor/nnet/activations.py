"""Activation functions."""

from __future__ import annotations

import math

from symgrad.core.conversion import Axes, TensorLike, as_tensor_variable
from symgrad.core.origins import printed
from symgrad.core.variable import Variable
from symgrad.ops import arithmetic
from symgrad.ops.special import ndtr
from symgrad.ops.transcendental import expm1, sigmoid
from symgrad.tensor import special
from symgrad.tensor.reductions import as_float

# With these, mean 0 and variance 1 are a fixed point (Klambauer et al., 2017).
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
# Further out, gelu's gate is exactly 0 or 1, and its derivatives would be 0 times infinity.
_GATE_LIMIT = 40
_SIGMOID_LIMIT = 800  # Likewise for silu.


def relu(x: TensorLike, alpha: TensorLike = 0) -> Variable:
    """x where it is positive, and `alpha * x` elsewhere. At 0 the gradient is 0."""
    x = as_tensor_variable(x)
    if type(alpha) in (int, float) and alpha == 0:
        return arithmetic.relu(x)
    return arithmetic.where(x < 0, alpha * x, arithmetic.relu(x))


@printed()
def elu(x: TensorLike, alpha: TensorLike = 1) -> Variable:
    """x where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    x = as_float(x)
    return arithmetic.where(x > 0, x, alpha * expm1(x))


@printed()
def selu(x: TensorLike) -> Variable:
    """The scaled `elu` of self-normalising networks."""
    return _SELU_SCALE * elu(x, _SELU_ALPHA)


def _gate(x: Variable, approximate: bool) -> Variable:
    """(1 + tanh(z)) / 2 is sigmoid(2 z), which does not cancel."""
    return sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x**2)) if approximate else ndtr(x)


@printed(meaning=lambda x, approximate=False: x * _gate(x, approximate))
def gelu(x: TensorLike, approximate: bool = False) -> Variable:
    """x times the normal distribution function at x, or if `approximate`, its usual tanh form."""
    if approximate not in (False, True):
        raise TypeError(f"gelu's approximate must be True or False, not {approximate!r}")
    x = as_float(x)
    near = arithmetic.clip(x, -_GATE_LIMIT, _GATE_LIMIT)
    return arithmetic.where(x > 0, x, near) * _gate(near, approximate)


@printed(meaning=lambda x: x * sigmoid(x))
def silu(x: TensorLike) -> Variable:
    """`x * sigmoid(x)`, which is also called swish."""
    x = as_float(x)
    near = arithmetic.clip(x, -_SIGMOID_LIMIT, _SIGMOID_LIMIT)
    return arithmetic.where(x > 0, x, near) * sigmoid(near)


def softmax(x: TensorLike, axis: Axes | None = -1) -> Variable:
    """Softmax, by default over the last axis."""
    return special.softmax(x, axis)


def log_softmax(x: TensorLike, axis: Axes | None = -1) -> Variable:
    """The logarithm of softmax, by default over the last axis."""
    return special.log_softmax(x, axis)
