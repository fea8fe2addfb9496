"""Ops that return their input, and change only its gradient."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.nulls import grad_undefined, gradient_dtype
from symgrad.core.op import Terms
from symgrad.core.records import value_record
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ops.arithmetic import clip
from symgrad.ops.elementwise import cast
from symgrad.ops.labels import Labels, broadcasting
from symgrad.ops.operands import ARRAY, FLOATS, Operands
from symgrad.ops.primitive import Primitive
from symgrad.ops.views import disconnected


@value_record
class GradientMark(Primitive):
    is_view = True
    operands: ClassVar[Operands] = (ARRAY,)
    passes_items = "kept"

    def compute(self, x: np.ndarray, *_: np.ndarray) -> np.ndarray:
        return x

    def expand(self, x: Variable, *_: Variable) -> Variable:
        return x

    def axis_labels(self, node: Apply) -> Labels:
        return broadcasting(node, [0] * len(node.inputs))._replace(has_base=True)


@value_record
class ZeroGrad(GradientMark):
    stored_name = "zero_grad"

    def grad(self, inputs: Variables, output_grads: Variables) -> Terms:
        return [0]


@value_record
class DisconnectedGrad(GradientMark):
    differentiable_inputs = 0
    stored_name = "disconnected_grad"


def zero_grad(x: TensorLike) -> Variable:
    """x, as far as values go. The gradient through it is zero."""
    return ZeroGrad()(x)


def disconnected_grad(x: TensorLike) -> Variable:
    """x, as far as values go. For gradients, the result does not depend on x at all."""
    return DisconnectedGrad()(x)


@value_record
class UndefinedGrad(GradientMark):
    stored_name = "undefined_grad"

    def grad(self, inputs: Variables, output_grads: Variables) -> Terms:
        return [grad_undefined(self, 0, inputs[0], "the program says so")]


@value_record
class _Reworked(GradientMark):
    """Takes x, and what its gradient is reworked with."""

    differentiable_inputs = 1

    def dtypes(self, x: Variable, *others: Variable) -> str:
        if any(item.ndim > x.ndim for item in others):
            raise TypeError(f"the other operands of {self} cannot have more axes than {x}")
        return x.dtype


@value_record
class GradClip(_Reworked):
    stored_name = "grad_clip"
    operands = ARRAY, FLOATS, FLOATS

    def grad(self, inputs: Variables, output_grads: Variables) -> Terms:
        return [clip(output_grads[0], *inputs[1:]), *disconnected(inputs[1:])]

    def R_op(self, inputs: Variables, eval_points: list[Variable | None]) -> list[Variable | None]:
        """Clipping is not linear, so it has no transpose. Tangents pass as they are."""
        return eval_points[:1]


@value_record
class GradScale(_Reworked):
    stored_name = "grad_scale"
    operands = ARRAY, FLOATS

    def grad(self, inputs: Variables, output_grads: Variables) -> Terms:
        return [inputs[1] * output_grads[0], *disconnected(inputs[1:])]


def undefined_grad(x: TensorLike) -> Variable:
    """x, as far as values go. Asking for a gradient through it is an error."""
    return UndefinedGrad()(x)


def _reworked(op: _Reworked, x: TensorLike, *numbers: TensorLike) -> Variable:
    x = as_tensor_variable(x)
    return op(x, *(cast(number, gradient_dtype(x)) for number in numbers))


def grad_clip(
    x: TensorLike,
    lower_bound: float | Variable | np.ndarray,
    upper_bound: float | Variable | np.ndarray,
) -> Variable:
    """x, as far as values go. Each item of the gradient through it is clipped to the bounds."""
    bounds = lower_bound, upper_bound
    if all(type(bound) in (int, float) for bound in bounds) and lower_bound > upper_bound:
        raise ValueError(f"the lower bound of grad_clip must not be above the upper: {bounds}")
    return _reworked(GradClip(), x, *bounds)


def grad_scale(x: TensorLike, multiplier: TensorLike) -> Variable:
    """x, as far as values go. Derivatives through it are multiplied."""
    return _reworked(GradScale(), x, multiplier)
