"""The lazy choice between two arrays."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from symgrad.core import sizes
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ops.arithmetic import where
from symgrad.ops.labels import Labels, trailing, unlabelled, words
from symgrad.ops.operands import ARRAY, INTEGER, SAME_DTYPE_AND_RANK, TRUTH
from symgrad.ops.primitive import BatchResult, Primitive
from symgrad.ops.views import lined_up, spread


@value_record
class Truth(Primitive):
    """A bool scalar that decides what runs. As a node of its own, it is read before either side."""

    differentiable_inputs = 0
    stored_name: ClassVar[str | None] = "truth"
    operands = (TRUTH,)
    axis_labels = unlabelled

    def shapes(self, shapes: Shapes, condition: Variable) -> Shape:
        shapes.value(condition)
        return ()

    def compute(self, condition: np.ndarray) -> np.ndarray:
        return condition

    def _integer_value(self, shapes: Shapes, condition: Variable) -> Size:
        return sizes.less(0, shapes.value(condition))

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        return inputs[0]

    def lower(self, emit: Emitter, _: Array) -> Array:
        return Array((), ir.holds(sizes.less(0, emit.value(0))))


@value_record
class HasSteps(Truth):
    """Whether a count is positive. It usually is, and code compiled for that has no branch."""

    stored_name = None
    operands = (INTEGER,)

    def dtypes(self, count: Variable) -> str:
        return "bool"

    def shapes(self, shapes: Shapes, condition: Variable) -> Shape:
        shapes.suppose(self._integer_value(shapes, condition), 1)
        return ()

    def compute(self, condition: np.ndarray) -> np.ndarray:
        return condition > 0

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        return inputs[0] > 0


@value_record
class ForwardIsCheaper(Truth):
    """Whether a Jacobian's count of outputs, less that of its inputs, is positive.

    The sides that it chooses between are equal: they are forward mode and reverse mode.
    """

    has_kinks: bool
    stored_name = "forward_is_cheaper"
    operands = (INTEGER,)

    def dtypes(self, surplus: Variable) -> str:
        return "bool"

    def compute(self, condition: np.ndarray) -> np.ndarray:
        return condition > 0

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        return inputs[0] > 0


@value_record
class IfElse(Primitive):
    """Takes a `Truth` and two arrays of one dtype and rank. The drivers see to the laziness."""

    is_lazy = True
    stored_name = "ifelse"
    operands = TRUTH, ARRAY, ARRAY
    printed_name = "ifelse"

    def dtypes(self, condition: Variable, chosen: Variable, other: Variable) -> str:
        return chosen.dtype

    def shapes(self, shapes: Shapes, condition: Variable, *sides: Variable) -> Shape:
        pairs = list(zip(*map(shapes.of, sides), strict=True))
        for pair in pairs:
            shapes.suppose(*pair)
        truth = shapes.value(condition)
        return tuple(sizes.choose(truth, *pair) for pair in pairs)

    def compute(self, condition: np.ndarray, chosen: np.ndarray, other: np.ndarray) -> np.ndarray:
        return chosen if condition else other

    def connection_pattern(self, node: object) -> list[list[bool]]:
        return [[False], [True], [True]]

    def accepts(self, condition: Variable, chosen: Variable, other: Variable) -> bool:
        return SAME_DTYPE_AND_RANK(other, chosen)

    def axis_labels(self, node: Apply) -> Labels:
        own = words(node.outputs[0])
        return Labels(trailing(own, node.inputs), [own])

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        sides = [spread(x, flag, size) for x, flag in zip(inputs[1:], flags[1:], strict=True)]
        if flags[0]:
            return where(lined_up(inputs[0], True, sides[0].ndim - 1), *sides)
        return self(inputs[0], *sides)
