"""The shape and the shape checks of a node, without its work."""

from __future__ import annotations

import numpy as np

from symgrad.core.records import value_record
from symgrad.core.shapes import ActualShapes, Shapes
from symgrad.core.sizes import Shape
from symgrad.core.variable import Apply, Variable
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ops.labels import unlabelled
from symgrad.ops.operands import ARRAY
from symgrad.ops.primitive import Primitive, as_list


@value_record
class ShapeOnly(Primitive):
    """Zeros in the shape of the op's first result, or else of the operand at the index `like`.

    Only the values of scalar operands are read.
    """

    op: Primitive
    like: int | None = None
    stored_name = None
    operands = ARRAY, ...
    differentiable_inputs = 0
    axis_labels = unlabelled

    def __str__(self) -> str:
        return str(self.op)

    def dtypes(self, *inputs: Variable) -> str:
        return as_list(self.op.dtypes(*inputs))[0]

    def shapes(self, shapes: Shapes, *inputs: Variable) -> Shape:
        shape = as_list(self.op.shapes(shapes, *inputs))[0]
        return shape if self.like is None else shapes.of(inputs[self.like])

    def perform(self, node: Apply, inputs: list[np.ndarray], output_storage: list[list]) -> None:
        (shape,) = ActualShapes(node.inputs, inputs).apply(self, node.inputs, node.source)
        zero = np.zeros((), node.outputs[0].dtype)
        output_storage[0][0] = np.broadcast_to(zero, shape)  # type: ignore[arg-type]

    def lower(self, emit: Emitter, *_: Array) -> Array:
        return Array(emit.shape, ir.literal(0, emit.dtype))


def shape_only(node: Apply, like: int | None = None) -> Variable:
    assert isinstance(node.op, Primitive)
    return ShapeOnly(node.op, like)(*node.inputs)
