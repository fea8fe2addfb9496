"""Ops that return their input, and change only its gradient."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from symgrad.core.primitive import Primitive
from symgrad.core.variable import Variable


@dataclass(frozen=True)
class GradientMark(Primitive):
    is_view = True

    def compute(self, x: np.ndarray, *_: np.ndarray) -> np.ndarray:
        return x

    def expand(self, x: Variable, *_: Variable) -> Variable:
        return x


@dataclass(frozen=True)
class ZeroGrad(GradientMark):
    def grad(self, inputs: list[Variable], output_grads: list[Variable]) -> list[Any]:
        return [0]


@dataclass(frozen=True)
class DisconnectedGrad(GradientMark):
    differentiable_inputs = 0


def zero_grad(x: Any) -> Variable:
    """x, as far as values go. The gradient through it is zero."""
    return ZeroGrad()(x)


def disconnected_grad(x: Any) -> Variable:
    """x, as far as values go. For gradients, the result does not depend on x at all."""
    return DisconnectedGrad()(x)
