"""Ranges of integers."""

from __future__ import annotations

import numpy as np

from symgrad.core import sizes
from symgrad.core.op import Terms
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Variable, Variables
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ir.expressions import AXES, position
from symgrad.ops.labels import unlabelled
from symgrad.ops.operands import INTEGER
from symgrad.ops.primitive import Primitive


@value_record
class Arange(Primitive):
    """The int64 numbers of `range(start, stop, step)`."""

    is_view = True
    stored_name = "arange"
    operands = INTEGER, INTEGER, INTEGER
    gives_distinct_items = True
    axis_labels = unlabelled

    def dtypes(self, *_: Variable) -> str:
        return "int64"

    def shapes(self, shapes: Shapes, *inputs: Variable) -> Shape:
        start, stop, step = map(shapes.value, inputs)
        shapes.require(1 - sizes.equal(step, 0), "the step cannot be 0")
        for bound in (start, stop):
            if not sizes.never_negative(bound):
                inside = sizes.less(sizes.maximum(bound, -bound), sizes.LIMIT)
                shapes.require(inside, "the start and stop must be less than 2**61 in size")
        return (range_length(start, stop, step),)

    def compute(self, start: np.ndarray, stop: np.ndarray, step: np.ndarray) -> np.ndarray:
        return np.arange(int(start), int(stop), int(step))

    def grad(self, inputs: Variables, output_grads: Variables) -> Terms:
        return [0, 0, 0]

    def lower(self, emit: Emitter, *_: Array) -> Array:
        index = 0 if emit.shape == (1,) else AXES[0]
        return Array(emit.shape, position(emit.value(0) + index * emit.value(2)))


def range_length(start: Size, stop: Size, step: Size) -> Size:
    return sizes.maximum(-sizes.floor_divide(start - stop, step), 0)


def positions(count: Variable) -> Variable:
    return Arange()(0, count, 1)
