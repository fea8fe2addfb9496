"""Factorisations into orthogonal matrices: QR, eigenvectors and singular vectors.

These gradient rules treat each value and vector by itself, so one that is tied with another gives
NaN if the cost reads it. `autodiff/spectral` finds the costs that are smooth there all the same.
"""

from __future__ import annotations

import functools
from functools import partial

import numpy as np

from symgrad.core import sizes
from symgrad.core.nulls import is_disconnected
from symgrad.core.op import Terms
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ir.routines import LibraryCall
from symgrad.ops.arithmetic import add, equal, minimum, not_equal, where
from symgrad.ops.elementwise import cast
from symgrad.ops.linalg import panels
from symgrad.ops.linalg.matrices import (
    Composite,
    MatrixOp,
    as_column,
    as_factor,
    as_row,
    flip,
    folded,
    grid,
    mirrored,
    nan_unless_finite,
    split_columns,
    triangle,
)
from symgrad.ops.linalg.ties import (
    any_of,
    are_tied,
    extra_columns,
    gaps,
    has_tie,
    if_read,
    is_zero,
    nan_if_read,
)
from symgrad.ops.linalg.triangular import SolveTriangular
from symgrad.ops.operands import FLOATS, MATRICES, SAME_DTYPE
from symgrad.ops.primitive import always
from symgrad.ops.reductions import total
from symgrad.ops.slicing import Concatenate, along, sliced
from symgrad.ops.views import SpecifyShape, filled_like, length, sum_like
from symgrad.routines import blocked, orthogonal
from symgrad.routines._library import NO_CONVERGENCE


def _least(a: Variable) -> Variable:
    return minimum(length(a, -2), length(a, -1))


def _or_zeros(gradients: list[Variable], outputs: list[Variable]) -> list[Variable]:
    pairs = zip(gradients, outputs, strict=True)
    return [filled_like(0, output) if is_disconnected(g) else g for g, output in pairs]


@value_record
class QR(MatrixOp):
    complete: bool = False
    stored_name = "qr"

    def dtypes(self, a: Variable) -> list[str]:
        return [a.dtype] * 2

    def _sizes(self, rows: Size, columns: Size) -> tuple[Size, Size]:
        """The columns of q, and the workspace."""
        inner = rows if self.complete else sizes.minimum(rows, columns)
        return inner, orthogonal.qr_workspace(inner, columns)

    def shapes(self, shapes: Shapes, a: Variable, *_: Variable) -> list[Shape]:
        *batch, rows, columns = shapes.of(a)
        inner, workspace = self._sizes(rows, columns)
        self.fit(shapes, rows, workspace)
        return [(*batch, rows, inner), (*batch, inner, columns)]

    def compute(self, a: np.ndarray) -> list[np.ndarray]:
        return list(np.linalg.qr(a, "complete" if self.complete else "reduced"))

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        (a,), (q, r), (by_q, by_r) = inputs, outputs, _or_zeros(output_grads, outputs)
        least, by_r = _least(a), triangle(by_r, lower=False)
        if self.complete:
            # The extra columns rotate only to stay orthogonal to the others.
            (rest, by_rest), q = extra_columns(q, by_q, least), split_columns(q, least)[0]
            by_q = split_columns(by_q, least)[0] - rest @ (flip(by_rest) @ q)
            r, by_r = (flip(split_columns(flip(item), least)[0]) for item in (r, by_r))
        # The columns of a wide matrix past the square only meet q, and do not decide it.
        square, (by_square, by_rest) = split_columns(r, least)[0], split_columns(by_r, least)
        by_q = by_q + split_columns(a, least)[1] @ flip(by_rest)
        inner = mirrored(square @ flip(by_square) - flip(by_q) @ q)
        by_first = flip(SolveTriangular(False)(square, flip(by_q + q @ inner)))
        joined = Concatenate(a.ndim - 1)(by_first, q @ by_rest)
        return [SpecifyShape((a.ndim - 1,))(joined, length(a, -1))]

    def library_call(self, node: Apply) -> LibraryCall:
        return partial(orthogonal.qr_by_library, complete=self.complete)

    def lower(self, emit: Emitter, a: Array) -> list[Array]:
        batch, (rows, columns) = a.shape[:-2], a.shape[-2:]
        inner, workspace = emit.simplest(self._sizes(rows, columns))
        outputs = [(a.dtype, (inner, rows)), (a.dtype, (columns, inner))]
        if not batch and sizes.less(blocked.NARROWEST_QR, sizes.maximum(inner, columns)) != 0:
            results = panels.qr(emit, a.swapped(), inner)
        else:
            integers = [rows, columns, inner, workspace]
            results = emit.call(orthogonal.qr, batch, [a.swapped()], outputs, integers)
        return [result.swapped() for result in results]


@value_record
class Eigh(MatrixOp):
    """The eigenvalues of the matrix that the lower triangle gives, and perhaps its `vectors`."""

    vectors: bool = True
    stored_name = "eigh"
    checks_data = always

    def __str__(self) -> str:
        return "eigh" if self.vectors else "eigvalsh"

    def dtypes(self, a: Variable) -> list[str]:
        return [a.dtype] * (1 + self.vectors)

    def shapes(self, shapes: Shapes, a: Variable, *_: Variable) -> list[Shape]:
        shape = self.square(shapes, a)
        self.fit(shapes, orthogonal.eigh_workspace(shape[-1], self.vectors))
        return [shape[:-1], shape][: 1 + self.vectors]

    def compute(self, a: np.ndarray) -> list[np.ndarray]:
        return nan_unless_finite(np.linalg.eigh if self.vectors else np.linalg.eigvalsh, np.tril(a))

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        values, vectors = outputs if self.vectors else Eigh()(*inputs)
        is_tied = has_tie(values)
        by_values = nan_if_read(_or_zeros(output_grads, outputs)[0], is_tied)
        if not self.vectors or is_disconnected(output_grads[1]):
            vectors = if_read(vectors, as_row(is_tied), as_row(not_equal(by_values, 0)))
            return [folded(vectors * as_row(by_values) @ flip(vectors))]
        by_vectors = nan_if_read(output_grads[1], as_row(is_tied))
        is_read = not_equal(by_values, 0) | any_of(by_vectors, -2)
        values = if_read(values, is_tied, is_read)
        vectors = if_read(vectors, as_row(is_tied), as_row(is_read))
        rotation = Resolvent(symmetric=True)(inputs[0], values, vectors, by_vectors)
        return [folded((vectors * as_row(by_values) + rotation) @ flip(vectors))]

    def library_call(self, node: Apply) -> LibraryCall:
        return partial(orthogonal.eigh_by_library, vectors=self.vectors)

    def lower(self, emit: Emitter, a: Array) -> list[Array]:
        batch, order = emit.shape[:-1], emit.shape[-1]
        values, vectors = emit.call(
            orthogonal.eigh,
            batch,
            [a.swapped()],
            [(a.dtype, (order,)), (a.dtype, (order, order))],
            [order, int(self.vectors), orthogonal.eigh_workspace(order, self.vectors)],
            [emit.failure(np.linalg.LinAlgError, NO_CONVERGENCE)],
        )
        return [values, vectors.swapped()] if self.vectors else [values]


@value_record
class SVD(MatrixOp):
    """u, s and vh, or without `vectors`, s alone."""

    vectors: bool = True
    complete: bool = False
    stored_name = "svd"
    checks_data = always

    def dtypes(self, a: Variable) -> list[str]:
        return [a.dtype] * (3 if self.vectors else 1)

    def _sizes(self, rows: Size, columns: Size) -> Shape:
        """The numbers of values, of left vectors and of right vectors, and the workspace."""
        least = sizes.minimum(rows, columns)
        workspace = orthogonal.svd_workspace(rows, columns, self.vectors)
        if not self.vectors:
            return least, 0, 0, workspace
        lefts, rights = (rows, columns) if self.complete else (least, least)
        return least, lefts, rights, workspace

    def shapes(self, shapes: Shapes, a: Variable, *_: Variable) -> list[Shape]:
        *batch, rows, columns = shapes.of(a)
        least, lefts, rights, workspace = self._sizes(rows, columns)
        self.fit(shapes, workspace)
        results = [(*batch, rows, lefts), (*batch, least), (*batch, rights, columns)]
        return results if self.vectors else results[1:2]

    def compute(self, a: np.ndarray) -> list[np.ndarray]:
        svd = partial(np.linalg.svd, full_matrices=self.complete, compute_uv=self.vectors)
        return nan_unless_finite(svd, a)

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        (a,), given = inputs, _or_zeros(output_grads, outputs)
        u, s, vh = outputs if self.vectors else SVD()(a)
        is_tied, is_null, least = has_tie(s), is_zero(s), length(s, -1)
        by_s = nan_if_read(given[1 if self.vectors else 0], is_tied | is_null)
        is_read, bases = not_equal(by_s, 0), [u, flip(vh)]
        # The vector of a zero is tied with all that lies outside the basis.
        ties = [as_row(is_tied | (is_null & (length(x, -2) > least))) for x in bases]
        reads_vectors = self.vectors and not all(map(is_disconnected, output_grads[::2]))
        by_bases, terms = [given[0], flip(given[2])] if reads_vectors else [], []
        if self.complete:
            if not is_disconnected(output_grads[0]):
                terms.append(_through_null_space(a, s, u, by_bases[0], transposed=False))
            if not is_disconnected(output_grads[2]):
                terms.append(_through_null_space(a, s, bases[1], by_bases[1], transposed=True))
            bases, by_bases = ([split_columns(x, least)[0] for x in xs] for xs in (bases, by_bases))
        by_bases = list(map(nan_if_read, by_bases, ties))
        for g in by_bases:
            is_read = is_read | any_of(g, -2)
        u, v = (if_read(x, tie, as_row(is_read)) for x, tie in zip(bases, ties, strict=True))
        if not reads_vectors:
            return [u * as_row(by_s) @ flip(v)]
        s = if_read(s, is_tied | is_null, is_read)
        left, right = Resolvent(symmetric=False)(a, s, u, v, *by_bases)
        return [sum(terms, (u * as_row(by_s) + left) @ flip(v) + u @ flip(right))]

    def library_call(self, node: Apply) -> LibraryCall:
        return partial(
            orthogonal.svd_by_library, full_matrices=self.complete, compute_uv=self.vectors
        )

    def lower(self, emit: Emitter, a: Array) -> list[Array]:
        batch, (rows, columns) = a.shape[:-2], a.shape[-2:]
        least, lefts, rights, workspace = emit.simplest(self._sizes(rows, columns))
        u, s, vh = emit.call(
            orthogonal.svd,
            batch,
            [a.swapped()],
            [(a.dtype, shape) for shape in ((lefts, rows), (least,), (columns, rights))],
            [rows, columns, lefts, rights, workspace],
            [emit.failure(np.linalg.LinAlgError, NO_CONVERGENCE)],
        )
        return [u.swapped(), s, vh.swapped()] if self.vectors else [s]


def _through_null_space(
    a: Variable, s: Variable, basis: Variable, g: Variable, transposed: bool
) -> Variable:
    """What the extra columns of U add, or if `transposed` of V. They stay orthogonal to a."""
    least = length(s, -1)
    rest, by_rest = extra_columns(basis, g, least, as_factor(any_of(is_zero(s), -1)))
    inverse = Pinv()(a, np.array(np.finfo(a.dtype).eps))
    term = -rest @ (flip(by_rest) @ (inverse if transposed else flip(inverse)))
    return flip(term) if transposed else term


def _over(x: Variable, divisor: Variable, is_left_out: Variable) -> Variable:
    """x / divisor, or 0 where that is left out. A NaN in x stays."""
    return x / where(is_left_out, np.inf, divisor)


@value_record
class Resolvent(Composite):
    """Solves (w[i] - a) x = r for each column i, leaving out the vectors of w[i] and of its ties.

    It takes a, the values w, the vectors, and r. Unless a is `symmetric`, the matrix is
    [[0, a], [a.mT, 0]], and the vectors, r and x each come as two halves. The gradient for column
    i reads no other value or vector, so it holds to any order whatever ties the others have.
    """

    symmetric: bool
    stored_name = "resolvent"
    operands = MATRICES, SAME_DTYPE, MATRICES, MATRICES, ...
    checks_data = always

    @property
    def core_ranks(self) -> tuple[int, ...]:  # type: ignore[override]
        return (2, 1, 2, 2) if self.symmetric else (2, 1, 2, 2, 2, 2)

    def dtypes(self, a: Variable, *_: Variable) -> list[str]:
        return [a.dtype] * (1 if self.symmetric else 2)

    def shapes(self, shapes: Shapes, a: Variable, *others: Variable) -> list[Shape]:
        sides = [shapes.of(r) for r in others[len(others) // 2 + 1 :]]
        batch = shapes.broadcast(shapes.of(a)[:-2], *(shape[:-2] for shape in sides))
        return [(*batch, *shape[-2:]) for shape in sides]

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        """The derivative of a pseudo-inverse at constant rank, in which that of a vector stands."""
        (a, values, *others), given = inputs, _or_zeros(output_grads, outputs)
        bases, sides = others[: len(outputs)], others[len(outputs) :]
        solved = self.make_node(a, values, *bases, *given).outputs

        def dots(x: Variable, y: Variable) -> Variable:
            return total(product := x * y, [product.ndim - 2])

        by_bases = [
            -(y * as_row(dots(basis, r)) + x * as_row(dots(basis, g)))
            for basis, r, g, x, y in zip(bases, sides, given, outputs, solved, strict=True)
        ]
        by_values = -functools.reduce(add, map(dots, outputs, solved))
        if self.symmetric:
            by_a = folded(solved[0] @ flip(outputs[0]))
        else:
            # What was left out for a singular value of 0 does change at the second order.
            is_read = any_of(sides[0], -2) | any_of(sides[1], -2)
            is_lost = any_of(is_zero(SVD(vectors=False)(a)) & is_read, -1)
            by_a = solved[0] @ flip(outputs[1]) + outputs[0] @ flip(solved[1])
            by_a = by_a * cast(where(as_factor(is_lost), np.nan, 1), a.dtype)
        return list(map(sum_like, [by_a, by_values, *by_bases, *solved], inputs))

    def parts(self, a: Variable, *others: Variable) -> list[Variable]:
        if self.symmetric:
            values, vectors = Eigh()(a)
            gap = -gaps(values)
            return [vectors @ _over(flip(vectors) @ others[-1], gap, are_tied(gap, values))]
        u, s, vh = SVD()(a)
        bases, sides, gap, sums = (u, flip(vh)), others[-2:], -gaps(s), as_row(s) + as_column(s)
        left, right = inner = [flip(basis) @ r for basis, r in zip(bases, sides, strict=True)]
        even = _over(left + right, 2 * gap, are_tied(gap, s))
        odd = _over(left - right, 2 * sums, are_tied(sums, s) | equal(*grid(sums)))
        results = []
        for basis, r, known, x in zip(bases, sides, inner, (even + odd, even - odd), strict=True):
            # Nothing lies outside a square basis but rounding, which a tiny value would magnify.
            is_left_out = as_row(is_zero(s)) | equal(length(basis, -2), length(s, -1))
            results.append(basis @ x + _over(r - basis @ known, as_row(s), is_left_out))
        return results

    def accepts(self, a: Variable, values: Variable, *rest: Variable) -> bool:
        return values.ndim > 0 and len(rest) == (2 if self.symmetric else 4)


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
    stored_name = "pinv"
    operands = MATRICES, FLOATS
    checks_data = always

    def shapes(self, shapes: Shapes, a: Variable, *others: Variable) -> Shape:
        *batch, rows, columns = shapes.of(a)
        return (*shapes.broadcast(tuple(batch), shapes.of(others[0])), columns, rows)

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Terms:
        a, x, g = inputs[0], outputs[0], output_grads[0]
        rows, columns = a.type.shape[-2:]
        if rows and columns and rows < columns:
            return [sum_like(flip(_through_pinv(flip(a), flip(x), flip(g))), a), 0]
        return [sum_like(_through_pinv(a, x, g), a), 0]

    def parts(self, a: Variable, share: Variable) -> Variable:
        u, s, vh = SVD()(a)
        largest = sliced(s, along(s.ndim - 1, slice(1)))
        return flip(vh) * as_row(where(s <= as_column(share) * largest, 0, 1 / s)) @ flip(u)
