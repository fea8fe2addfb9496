"""What the ops on stacks of matrices share."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from symgrad.core import sizes
from symgrad.core.evaluator import Evaluator
from symgrad.core.records import value_record
from symgrad.core.shapes import ActualShapes, Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.source_line import inheriting
from symgrad.core.types import TensorType
from symgrad.core.variable import Apply, Variable
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ops.arithmetic import equal, not_equal, where
from symgrad.ops.checks import Asserted, is_subject
from symgrad.ops.elementwise import cast
from symgrad.ops.labels import Labels, broadcasting, mapping
from symgrad.ops.operands import MATRICES, Operands
from symgrad.ops.primitive import Primitive, as_list
from symgrad.ops.ranges import positions
from symgrad.ops.reductions import total
from symgrad.ops.slicing import along, sliced
from symgrad.ops.views import SpecifyShape, length, move_axis, with_axes

_LAPACK_LIMIT = 2**31 - 1
SINGULAR = "the matrix is singular"


class MatrixOp(Primitive):
    """Its operands are floats of one dtype, whose last two axes are matrices.

    LAPACK works in Fortran's order, so matrices go to it and come back `swapped`.
    """

    operands: ClassVar[Operands] = (MATRICES,)
    # If the leading axes of its operands broadcast, how many axes of each follow them.
    core_ranks: ClassVar[tuple[int, ...] | None] = None

    # Whether a matrix that it cannot factorise gives NaN throughout, in place of an error.
    gives_nan: ClassVar[bool] = False

    def fit(self, shapes: Shapes, *counts: Size) -> None:
        for count in counts:
            template = "the matrix is too large: LAPACK would have to count to {} in 32 bits"
            shapes.require(sizes.at_most(count, _LAPACK_LIMIT), template, count)

    def square(self, shapes: Shapes, a: Variable) -> Shape:
        *batch, rows, columns = shape = shapes.of(a)
        template = "the last two axes must be square, but the shape is {}"
        shapes.require(sizes.equal(rows, columns), template, shape, error=np.linalg.LinAlgError)
        order = shapes.same(rows, columns, template, shape)
        self.fit(shapes, order)
        return (*batch, order, order)

    def solved(self, shapes: Shapes, a: Variable, b: Variable) -> Shape:
        """The shape of x, where a @ x is b."""
        left, right = self.square(shapes, a), shapes.of(b)
        order = shapes.same(left[-1], right[-2], "shapes {} and {} do not line up", left, right)
        self.fit(shapes, right[-1])
        return (*shapes.broadcast(left[:-2], right[:-2]), order, right[-1])

    def shapes(self, shapes: Shapes, a: Variable, *_: Variable) -> Shape | list[Shape]:
        return self.square(shapes, a)

    def axis_labels(self, node: Apply) -> Labels:
        if self.core_ranks is None:
            return mapping(node, count=len(node.inputs), core_rank=2)
        return broadcasting(node, self.core_ranks)


class Composite(MatrixOp):
    """Is replaced by its `parts` after the other rewrites, so equal factorisations then merge."""

    def parts(self, *inputs: Any, **_: Any) -> Any:
        raise NotImplementedError

    def perform(self, node: Apply, inputs: list[np.ndarray], output_storage: list[list]) -> None:
        ActualShapes(node.inputs, inputs).apply(self, node.inputs, node.source)
        with inheriting(node.source):
            operands = [TensorType(array.dtype.name, array.shape)() for array in inputs]
            results = Evaluator(operands, as_list(self.parts(*operands)))(inputs)
        for cell, result in zip(output_storage, results, strict=True):
            cell[0] = result


@value_record
class Pivots(MatrixOp):
    """The diagonal of a triangular factor, where no gradient is wanted."""

    subject: str = "pivots"
    is_view = True
    stored_name = "pivots"
    differentiable_inputs = 0

    def __str__(self) -> str:
        return self.subject

    def shapes(self, shapes: Shapes, a: Variable, *_: Variable) -> Shape:
        return self.square(shapes, a)[:-1]

    def compute(self, a: np.ndarray) -> np.ndarray:
        return a.diagonal(0, -2, -1)

    def accepts(self, a: Variable) -> bool:
        return is_subject(self.subject)

    def lower(self, emit: Emitter, a: Array) -> Array:
        indices = axes_of(emit.shape)
        return Array(emit.shape, a.at(*indices, indices[-1]))


def unless_singular(x: Variable, factor: Variable, subject: str) -> Variable:
    return unless_zero(x, Pivots(subject)(factor), subject)


def unless_zero(x: Variable, pivots: Variable, subject: str) -> Variable:
    return Asserted(subject, SINGULAR, np.linalg.LinAlgError)(x, not_equal(pivots, 0))


def nan_if_singular(x: Variable, factor: Variable) -> Variable:
    return x * as_factor(nan_if_any(equal(Pivots("diagonal")(factor), 0), x.dtype))


def nan_if_any(faults: Variable, dtype: str) -> Variable:
    """NaN or 1, along the last axis. Unlike `where`, a factor spoils derivatives too."""
    return where(total(faults, [faults.ndim - 1]), math.nan, cast(1, dtype))


def flip(x: Variable) -> Variable:
    return move_axis(x, -1, -2)


def as_column(x: Variable) -> Variable:
    return with_axes(x, [x.ndim])


def as_row(x: Variable) -> Variable:
    return with_axes(x, [x.ndim - 1])


def as_factor(x: Variable) -> Variable:
    """One number for each matrix, ready to broadcast against it."""
    return with_axes(x, [x.ndim, x.ndim + 1])


def split_columns(x: Variable, count: Variable) -> tuple[Variable, Variable]:
    """The first `count` columns, and the others."""
    first, rest = (sliced(x, along(x.ndim - 1, slice(*ends))) for ends in ([count], [count, None]))
    return SpecifyShape((x.ndim - 1,))(first, count), rest


def grid(x: Variable) -> tuple[Variable, Variable]:
    """The row and the column of each item."""
    return as_column(positions(length(x, -2))), positions(length(x, -1))


def identity_like(x: Variable) -> Variable:
    return cast(equal(*grid(x)), x.dtype)


def triangle(x: Variable, lower: bool, strict: bool = False) -> Variable:
    row, column = grid(x)[:: 1 if lower else -1]
    return where(row > column if strict else row >= column, x, 0)


def mirrored(x: Variable) -> Variable:
    """The symmetric matrix that has the lower triangle of x."""
    row, column = grid(x)
    return where(row >= column, x, flip(x))


def folded(g: Variable) -> Variable:
    """The adjoint of `mirrored`."""
    row, column = grid(g)
    return where(row > column, g + flip(g), where(equal(row, column), g, 0))


def with_rank(array: Array, rank: int) -> Array:
    shape = (1,) * (rank - array.rank) + array.shape
    return Array(shape, array.at(*axes_of(shape)[rank - array.rank :]))


def nan_unless_finite(
    function: Callable[[np.ndarray], np.ndarray | tuple[np.ndarray, ...]], a: np.ndarray
) -> list[np.ndarray]:
    """The function's results, with NaN for the matrices that LAPACK might never finish with."""
    is_finite = np.isfinite(a).all((-2, -1))
    results = function(np.where(is_finite[..., None, None], a, 0))
    return [
        np.where(np.expand_dims(is_finite, tuple(range(a.ndim - 2, item.ndim))), item, np.nan)
        for item in (results if isinstance(results, tuple) else [results])
    ]
