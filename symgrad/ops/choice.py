"""The lazy choice between two arrays."""

from __future__ import annotations

import numpy as np

from symgrad.core import sizes
from symgrad.core.primitive import Primitive
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Variable
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter


@value_record
class Truth(Primitive):
    """A bool scalar that decides what runs. As a node of its own, it is read before either side."""

    differentiable_inputs = 0

    def shapes(self, shapes: Shapes, condition: Variable) -> Shape:
        shapes.value(condition)
        return ()

    def compute(self, condition: np.ndarray) -> np.ndarray:
        return condition

    def _integer_value(self, shapes: Shapes, condition: Variable) -> Size:
        return sizes.less(0, shapes.value(condition))

    def lower(self, emit: Emitter, _: Array) -> Array:
        return Array((), ir.holds(sizes.less(0, emit.value(0))))


@value_record
class HasSteps(Truth):
    """Whether a count is positive. It usually is, and code compiled for that has no branch."""

    def dtypes(self, count: Variable) -> str:
        return "bool"

    def shapes(self, shapes: Shapes, condition: Variable) -> Shape:
        shapes.suppose(self._integer_value(shapes, condition), 1)
        return ()

    def compute(self, condition: np.ndarray) -> np.ndarray:
        return condition > 0


@value_record
class IfElse(Primitive):
    """Takes a `Truth` and two arrays of one dtype and rank. The drivers see to the laziness."""

    is_lazy = True

    def __str__(self) -> str:
        return "ifelse"

    def dtypes(self, condition: Variable, chosen: Variable, other: Variable) -> str:
        return chosen.dtype

    def shapes(self, shapes: Shapes, condition: Variable, *sides: Variable) -> Shape:
        for pair in zip(*map(shapes.of, sides), strict=True):
            shapes.suppose(*pair)
        truth = shapes.value(condition)
        return tuple(
            sizes.choose(truth, *pair) for pair in zip(*map(shapes.of, sides), strict=True)
        )

    def compute(self, condition: np.ndarray, chosen: np.ndarray, other: np.ndarray) -> np.ndarray:
        return chosen if condition else other

    def connection_pattern(self, node: object) -> list[list[bool]]:
        return [[False], [True], [True]]
