"""Factorisations into orthogonal matrices: QR, eigenvectors and singular vectors.

Where a basis is not unique, gradients suppose that the cost depends only on the space it spans.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from symgrad.core import sizes
from symgrad.core.nulls import is_disconnected
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Apply, Variable
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ops.arithmetic import equal, minimum, where
from symgrad.ops.linalg.matrices import (
    THREADS,
    Composite,
    MatrixOp,
    as_column,
    as_row,
    externals,
    flip,
    folded,
    mirrored,
    nan_unless_finite,
    triangle,
)
from symgrad.ops.linalg.triangular import SolveTriangular
from symgrad.ops.slicing import Concatenate, along, sliced
from symgrad.ops.views import SpecifyShape, filled_like, length, sum_like

_BLOCK = 64  # LAPACK is quickest with room for this many rows and columns.
NO_CONVERGENCE = "the iteration did not converge"


def _split(x: Variable, count: Variable) -> tuple[Variable, Variable]:
    """The first `count` columns, and the others."""
    first, rest = (sliced(x, along(x.ndim - 1, slice(*ends))) for ends in ([count], [count, None]))
    return SpecifyShape((x.ndim - 1,))(first, count), rest


def _least(a: Variable) -> Variable:
    return minimum(length(a, -2), length(a, -1))


def _thin(basis: Variable, g: Variable, count: Variable) -> tuple[Variable, Variable]:
    """The first columns, and their gradient. The others turn only to stay orthogonal to them."""
    (first, rest), (by_first, by_rest) = _split(basis, count), _split(g, count)
    return first, by_first - rest @ (flip(by_rest) @ first)


def _or_zeros(gradients: list[Variable], outputs: list[Variable]) -> list[Variable]:
    pairs = zip(gradients, outputs, strict=True)
    return [filled_like(0, output) if is_disconnected(g) else g for g, output in pairs]


def _over(x: Variable, divisor: Variable) -> Variable:
    """x / divisor, or 0 where that is 0."""
    return where(equal(divisor, 0), 0, x / where(equal(divisor, 0), 1, divisor))


@value_record
class QR(MatrixOp):
    complete: bool = False

    def dtypes(self, a: Variable) -> list[str]:
        return [a.dtype] * 2

    def _sizes(self, rows: Size, columns: Size) -> tuple[Size, Size]:
        """The columns of q, and the workspace."""
        inner = rows if self.complete else sizes.minimum(rows, columns)
        return inner, _BLOCK * (sizes.maximum(inner, columns) + 1)

    def shapes(self, shapes: Shapes, a: Variable, *_: Variable) -> list[Shape]:
        *batch, rows, columns = shapes.of(a)
        inner, room = self._sizes(rows, columns)
        self.fit(shapes, rows, room)
        return [(*batch, rows, inner), (*batch, inner, columns)]

    def compute(self, a: np.ndarray) -> list[np.ndarray]:
        return list(np.linalg.qr(a, "complete" if self.complete else "reduced"))

    def L_op(
        self, inputs: list[Variable], outputs: list[Variable], output_grads: list[Variable]
    ) -> list[Variable]:
        (a,), (q, r), (by_q, by_r) = inputs, outputs, _or_zeros(output_grads, outputs)
        least, by_r = _least(a), triangle(by_r, lower=False)
        if self.complete:
            q, by_q = _thin(q, by_q, least)
            r, by_r = (flip(_split(flip(item), least)[0]) for item in (r, by_r))
        # The columns of a wide matrix past the square only meet q, and do not decide it.
        square, (by_square, by_rest) = _split(r, least)[0], _split(by_r, least)
        by_q = by_q + _split(a, least)[1] @ flip(by_rest)
        inner = mirrored(square @ flip(by_square) - flip(by_q) @ q)
        by_first = flip(SolveTriangular(False)(square, flip(by_q + q @ inner)))
        joined = Concatenate(a.ndim - 1)(by_first, q @ by_rest)
        return [SpecifyShape((a.ndim - 1,))(joined, length(a, -1))]

    def lower(self, emit: Emitter, a: Array) -> list[Array]:
        batch, (rows, columns) = a.shape[:-2], a.shape[-2:]
        inner, room = emit.simplest(self._sizes(rows, columns))
        results = emit.routine(
            "orthogonal.qr",
            batch,
            [a.swapped()],
            [(a.dtype, (inner, rows)), (a.dtype, (columns, inner))],
            [rows, columns, inner, room, *externals("lapack", a.dtype, "geqrf", "orgqr"), THREADS],
            4096 + 2 * rows * inner * columns,
            [(a.dtype, count) for count in (rows * columns, inner, room)],
        )
        return [result.swapped() for result in results]


@value_record
class Eigh(MatrixOp):
    """The eigenvalues of the matrix that the lower triangle gives, and perhaps its `vectors`."""

    vectors: bool = True

    def __str__(self) -> str:
        return "eigh" if self.vectors else "eigvalsh"

    def dtypes(self, a: Variable) -> list[str]:
        return [a.dtype] * (1 + self.vectors)

    def _room(self, order: Size) -> Size:
        return 1 + (_BLOCK + 6) * order + 2 * order * order * int(self.vectors)

    def shapes(self, shapes: Shapes, a: Variable, *_: Variable) -> list[Shape]:
        shape = self.square(shapes, a)
        self.fit(shapes, self._room(shape[-1]))
        return [shape[:-1], shape][: 1 + self.vectors]

    def checks_data(self, node: Apply) -> bool:
        return True

    def compute(self, a: np.ndarray) -> list[np.ndarray]:
        return nan_unless_finite(np.linalg.eigh if self.vectors else np.linalg.eigvalsh, np.tril(a))

    def L_op(
        self, inputs: list[Variable], outputs: list[Variable], output_grads: list[Variable]
    ) -> list[Variable]:
        values, vectors = outputs if self.vectors else Eigh()(*inputs)
        moved = vectors * as_row(_or_zeros(output_grads, outputs)[0])
        if self.vectors and not is_disconnected(output_grads[1]):
            gaps = as_row(values) - as_column(values)
            moved = moved + vectors @ _over(flip(vectors) @ output_grads[1], gaps)
        return [folded(moved @ flip(vectors))]

    def lower(self, emit: Emitter, a: Array) -> list[Array]:
        batch, order, room = emit.shape[:-1], emit.shape[-1], self._room(emit.shape[-1])
        values, vectors = emit.routine(
            "orthogonal.eigh",
            batch,
            [a.swapped()],
            [(a.dtype, (order,)), (a.dtype, (order, order))],
            [order, int(self.vectors), room, *externals("lapack", a.dtype, "syevd"), THREADS],
            4096 + order * order * (512 + 4 * order),
            [(a.dtype, room), ("int32", 5 * order + 3)],
            [emit.failure(np.linalg.LinAlgError, NO_CONVERGENCE)],
        )
        return [values, vectors.swapped()][: 1 + self.vectors]


@value_record
class SVD(MatrixOp):
    """u, s and vh, or without `vectors`, s alone."""

    vectors: bool = True
    complete: bool = False

    def dtypes(self, a: Variable) -> list[str]:
        return [a.dtype] * (3 if self.vectors else 1)

    def _sizes(self, rows: Size, columns: Size) -> Shape:
        """The numbers of values, of left vectors and of right vectors, and the workspace."""
        least = sizes.minimum(rows, columns)
        room = 8 + 8 * least + sizes.maximum(rows, columns) + 3 * _BLOCK * least
        if not self.vectors:
            return least, 0, 0, room
        room += 4 * least * least
        return (least, rows, columns, room) if self.complete else (least, least, least, room)

    def shapes(self, shapes: Shapes, a: Variable, *_: Variable) -> list[Shape]:
        *batch, rows, columns = shapes.of(a)
        least, lefts, rights, room = self._sizes(rows, columns)
        self.fit(shapes, room)
        results = [(*batch, rows, lefts), (*batch, least), (*batch, rights, columns)]
        return results if self.vectors else results[1:2]

    def checks_data(self, node: Apply) -> bool:
        return True

    def compute(self, a: np.ndarray) -> list[np.ndarray]:
        svd = partial(np.linalg.svd, full_matrices=self.complete, compute_uv=self.vectors)
        return nan_unless_finite(svd, a)

    def L_op(
        self, inputs: list[Variable], outputs: list[Variable], output_grads: list[Variable]
    ) -> list[Variable]:
        (a,), given = inputs, _or_zeros(output_grads, outputs)
        if not self.vectors:
            u, _, vh = SVD()(a)
            return [u * as_row(given[0]) @ vh]
        (u, s, vh), (by_u, by_s, by_vh) = outputs, given
        v, by_v, least = flip(vh), flip(by_vh), _least(a)
        if self.complete:
            (u, by_u), (v, by_v) = _thin(u, by_u, least), _thin(v, by_v, least)
        result = u * as_row(by_s) @ flip(v)
        if not is_disconnected(output_grads[0]):
            result = result + _turned(u, s, by_u) @ flip(v)
        if not is_disconnected(output_grads[2]):
            result = result + u @ flip(_turned(v, s, by_v))
        return [result]

    def lower(self, emit: Emitter, a: Array) -> list[Array]:
        batch, (rows, columns) = a.shape[:-2], a.shape[-2:]
        least, lefts, rights, room = emit.simplest(self._sizes(rows, columns))
        u, s, vh = emit.routine(
            "orthogonal.svd",
            batch,
            [a.swapped()],
            [(a.dtype, shape) for shape in ((lefts, rows), (least,), (columns, rights))],
            [rows, columns, lefts, rights, room, *externals("lapack", a.dtype, "gesdd"), THREADS],
            8192 + rows * columns * (512 + 8 * least),
            [(a.dtype, rows * columns), (a.dtype, room), ("int32", 8 * least)],
            [emit.failure(np.linalg.LinAlgError, NO_CONVERGENCE)],
        )
        return [u.swapped(), s, vh.swapped()] if self.vectors else [s]


def _turned(basis: Variable, s: Variable, g: Variable) -> Variable:
    """What the gradient of one side's singular vectors adds, before it meets the other side's."""
    inner, row, column = flip(basis) @ g, as_row(s), as_column(s)
    within = basis @ _over((inner - flip(inner)) * _over(row, row + column), row - column)
    # Nothing lies outside a square basis but rounding, which a tiny singular value would magnify.
    is_tall = length(basis, -2) > length(basis, -1)
    return within + where(is_tall, _over(g - basis @ inner, row), 0)


def _through_pinv(a: Variable, x: Variable, g: Variable) -> Variable:
    """The gradient at constant rank (Golub and Pereyra, 1973), in the order that suits a tall a."""
    inner = x @ flip(g)
    left, right = flip(g) @ (x @ flip(x)), flip(x) @ inner
    return left - a @ (x @ left) + right - right @ (x @ a) - flip(inner @ x)


@value_record
class Pinv(Composite):
    """Takes a, and the share of its largest singular value up to which others count as 0."""

    differentiable_inputs = 1
    core_ranks = (2, 0)

    def shapes(self, shapes: Shapes, a: Variable, *others: Variable) -> Shape:
        *batch, rows, columns = shapes.of(a)
        return (*shapes.broadcast(tuple(batch), shapes.of(others[0])), columns, rows)

    def checks_data(self, node: Apply) -> bool:
        return True

    def L_op(
        self, inputs: list[Variable], outputs: list[Variable], output_grads: list[Variable]
    ) -> list[Any]:
        a, x, g = inputs[0], outputs[0], output_grads[0]
        rows, columns = a.type.shape[-2:]
        if rows and columns and rows < columns:
            return [sum_like(flip(_through_pinv(flip(a), flip(x), flip(g))), a), 0]
        return [sum_like(_through_pinv(a, x, g), a), 0]

    def parts(self, a: Variable, share: Variable) -> Variable:
        u, s, vh = SVD()(a)
        largest = sliced(s, along(s.ndim - 1, slice(1)))
        return flip(vh) * as_row(where(s <= as_column(share) * largest, 0, 1 / s)) @ flip(u)
