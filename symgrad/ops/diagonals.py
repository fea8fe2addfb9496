"""Matrices that are marked on or below a diagonal, and the items along one."""

from __future__ import annotations

from typing import ClassVar, SupportsInt

import numpy as np

from symgrad.core import sizes
from symgrad.core.nulls import grad_undefined
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes, clamped
from symgrad.core.sizes import Shape
from symgrad.core.types import DTYPES
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ops.arithmetic import where
from symgrad.ops.labels import Labels, broadcasting, mapping, unlabelled
from symgrad.ops.links import moved
from symgrad.ops.operands import ARRAY, INTEGER, SAME_DTYPE
from symgrad.ops.primitive import Primitive
from symgrad.ops.reductions import total
from symgrad.ops.views import lengths, sum_like

_WHOLE_SIZE = "a size is a whole number, so it cannot change by a small amount"
_WHOLE_OFFSET = "an offset picks a diagonal, so it cannot change by a small amount"


def _offsets(rows: SupportsInt, columns: SupportsInt) -> np.ndarray:
    """For each item of a matrix, how far above the main diagonal it is."""
    return np.arange(int(columns)) - np.arange(int(rows))[:, None]


def _marked(comparison: str, shape: Shape, offset: sizes.Size) -> ir.Expression:
    row, column = axes_of(shape)[-2:]
    return ir.compare(comparison, ir.position(column - row), ir.position(offset))


@value_record
class _Pattern(Primitive):
    """Takes the numbers of rows and columns, and an offset to compare each item's own with."""

    dtype: str
    comparison: ClassVar[str]
    is_view = True
    operands = INTEGER, INTEGER, INTEGER
    axis_labels = unlabelled

    def dtypes(self, *_: Variable) -> str:
        return self.dtype

    def shapes(self, shapes: Shapes, rows: Variable, columns: Variable, offset: Variable) -> Shape:
        shapes.value(offset)
        return shapes.lengths([rows, columns])

    def compute(self, rows: np.ndarray, columns: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return getattr(np, self.comparison)(_offsets(rows, columns), clamped(offset))

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        reasons = _WHOLE_SIZE, _WHOLE_SIZE, _WHOLE_OFFSET
        return [grad_undefined(self, at, x, reasons[at]) for at, x in enumerate(inputs)]

    def accepts(self, *_: Variable) -> bool:
        return self.dtype in DTYPES

    def lower(self, emit: Emitter, *_: Array) -> Array:
        marked = _marked(self.comparison, emit.shape, emit.value(2))
        return Array(emit.shape, ir.cast(marked, self.dtype))


@value_record
class Eye(_Pattern):
    comparison = "equal"
    stored_name = "eye"


@value_record
class Tri(_Pattern):
    comparison = "less_equal"
    stored_name = "tri"


@value_record
class FillDiagonalOffset(Primitive):
    """Matrices, each with a scalar of their dtype along one diagonal. The scalars broadcast."""

    selects = True
    stored_name = "fill_diagonal"
    links = moved
    operands = ARRAY, SAME_DTYPE, INTEGER
    passes_items = "moved"

    def shapes(self, shapes: Shapes, a: Variable, value: Variable, offset: Variable) -> Shape:
        shapes.value(offset)
        shapes.broadcast_to(shapes.of(value), shapes.of(a)[:-2])
        return shapes.of(a)

    def compute(self, a: np.ndarray, value: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return np.where(_offsets(*a.shape[-2:]) == clamped(offset), value[..., None, None], a)

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        (a, value, offset), (g,) = inputs, output_grads
        marked = where(Eye("bool")(*lengths(a)[-2:], offset), g, 0)
        return [
            self(g, np.zeros((), g.dtype), offset),
            sum_like(total(marked, [a.ndim - 2, a.ndim - 1]), value),
            grad_undefined(self, 2, offset, _WHOLE_OFFSET),
        ]

    def accepts(self, a: Variable, *_: Variable) -> bool:
        return a.ndim > 1

    def axis_labels(self, node: Apply) -> Labels:
        return broadcasting(node, (2, 0))._replace(has_base=True)

    def lower(self, emit: Emitter, a: Array, value: Array, _: Array) -> Array:
        marked = _marked("equal", a.shape, emit.value(2))
        element = ir.where(marked, value.broadcast(a.shape[:-2]), a.element)
        return emit.store(Array(a.shape, element))


@value_record
class Diagonal(Primitive):
    """Takes x, the numbers of rows and columns that its matrices are broadcast to, and a run along
    a diagonal: its first row, its first column and its count of items. The run is in bounds.

    It appears only after gradients have been taken.
    """

    is_view = True
    stored_name = None
    operands = ARRAY, INTEGER, ...
    differentiable_inputs = 0

    def shapes(self, shapes: Shapes, x: Variable, *integers: Variable) -> Shape:
        rows, columns, _, _, count = map(shapes.value, integers)
        shapes.broadcast_to(shapes.of(x)[-2:], (rows, columns))
        return (*shapes.of(x)[:-2], sizes.maximum(count, 0))

    def compute(self, x: np.ndarray, *integers: np.ndarray) -> np.ndarray:
        rows, columns, row, column, count = map(int, integers)
        whole = np.broadcast_to(x, (*x.shape[:-2], rows, columns))
        return whole[..., row:, column:].diagonal(0, -2, -1)[..., :count]

    def axis_labels(self, node: Apply) -> Labels:
        return mapping(node, count=1, core_rank=2)

    def lower(self, emit: Emitter, x: Array, *_: Array) -> Array:
        rows, columns, row, column = map(emit.value, range(1, 5))
        *batch, step = axes_of(emit.shape)
        indices = (*batch, row + step, column + step)
        return Array(emit.shape, x.broadcast((*x.shape[:-2], rows, columns), indices))
