"""Activation functions."""

from __future__ import annotations

from typing import Any

from symgrad.core.conversion import as_tensor_variable
from symgrad.core.variable import Variable
from symgrad.ops import arithmetic
from symgrad.tensor import special


def relu(x: Any, alpha: Any = 0) -> Variable:
    """x where it is positive, and `alpha * x` elsewhere. At 0 the gradient is 0."""
    x = as_tensor_variable(x)
    if type(alpha) in (int, float) and alpha == 0:
        return arithmetic.relu(x)
    return arithmetic.where(x < 0, alpha * x, arithmetic.relu(x))


def softmax(x: Any, axis: Any = -1) -> Variable:
    """Softmax, by default over the last axis."""
    return special.softmax(x, axis)


def log_softmax(x: Any, axis: Any = -1) -> Variable:
    """The logarithm of softmax, by default over the last axis."""
    return special.log_softmax(x, axis)
