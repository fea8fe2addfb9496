"""Triangular factors, and solving with them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from symgrad.core.critical_sections import imported
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ir.expressions import as_index
from symgrad.ir.routines import LibraryCall
from symgrad.ops.arithmetic import equal, where
from symgrad.ops.labels import Labels
from symgrad.ops.linalg import panels
from symgrad.ops.linalg.matrices import MatrixOp, flip, grid, triangle, with_rank
from symgrad.ops.operands import INDICES, MATRICES
from symgrad.ops.views import sum_like
from symgrad.routines import cholesky_slope, elimination, triangular
from symgrad.routines.elimination import INDEFINITE


def _by_columns(labels: Labels, index: int) -> Labels:
    """The operand at that index holds right-hand sides, each of which is worked on by itself."""
    inputs = [list(own) for own in labels.inputs]
    inputs[index][-1] = "column"
    return labels._replace(inputs=inputs, outputs=[[*labels.outputs[0], None, "column"]])


@value_record
class SolveTriangular(MatrixOp):
    """x, where a @ x is b. A zero on the diagonal gives infinities: callers check for that."""

    lower_triangle: bool
    unit_diagonal: bool = False
    core_ranks = (2, 2)
    stored_name = "solve_triangular"
    operands = MATRICES, MATRICES

    def shapes(self, shapes: Shapes, a: Variable, *others: Variable) -> Shape:
        return self.solved(shapes, a, *others)

    def compute(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        trsm = imported("scipy.linalg").get_blas_funcs("trsm", [a])
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (np.broadcast_to(item, batch + item.shape[-2:]) for item in (a, b))
        x = np.empty(b.shape, b.dtype)
        for at in np.ndindex(batch) if x.size else ():
            x[at] = trsm(1, a[at], b[at], lower=self.lower_triangle, diag=self.unit_diagonal)
        return x

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        (a, b), (x,), (g,) = inputs, outputs, output_grads
        by_b = replace(self, lower_triangle=not self.lower_triangle)(flip(a), g)
        by_a = triangle(-(by_b @ flip(x)), self.lower_triangle, self.unit_diagonal)
        return [sum_like(by_a, a), sum_like(by_b, b)]

    def axis_labels(self, node: Apply) -> Labels:
        return _by_columns(super().axis_labels(node), 1)

    def library_call(self, node: Apply) -> LibraryCall:
        return partial(triangular.solve_by_library, flags=(self.lower_triangle, self.unit_diagonal))

    def lower(self, emit: Emitter, a: Array, b: Array) -> Array:
        batch, (order, columns) = emit.shape[:-2], emit.shape[-2:]
        a, b = (with_rank(array, len(emit.shape)) for array in (a, b))
        is_flipped = a.buffer is None and a.swapped().buffer is not None
        flags = self.lower_triangle, is_flipped, self.unit_diagonal
        integers = [order, columns, *map(int, flags)]
        a, width = a.swapped() if is_flipped else a, triangular.strip_width(order)
        return emit.call_by_columns(triangular.solve, batch, a, b, width, integers)


def _lower_half(x: Variable) -> Variable:
    """The lower triangle, with half of the diagonal."""
    row, column = grid(x)
    return where(row > column, x, where(equal(row, column), 0.5 * x, 0))


@value_record
class CholeskySlope(MatrixOp):
    """Takes a lower triangular L, and g of its shape. Gives the symmetric s for which s @ L has
    the lower triangle of g. For the gradient g of L, that is twice the gradient of L @ L.mT."""

    stored_name = "cholesky_slope"
    operands = MATRICES, MATRICES

    def shapes(self, shapes: Shapes, a: Variable, *others: Variable) -> Shape:
        shape, given = self.square(shapes, a), shapes.of(others[0])
        for pair in zip(shape, given, strict=True):
            shapes.same(*pair, "shapes {} and {} differ", shape, given)
        return shape

    def accepts(self, factor: Variable, g: Variable) -> bool:
        return factor.ndim == g.ndim

    def compute(self, factor: np.ndarray, g: np.ndarray) -> np.ndarray:
        upper, solve = np.tril(factor).mT, SolveTriangular(lower_triangle=False).compute
        inner = upper @ np.tril(g)
        return solve(upper, solve(upper, np.tril(inner) + np.tril(inner, -1).mT).mT)

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        factor, (s,), (h,), solve = inputs[0], outputs, output_grads, SolveTriangular(True)
        by_g = triangle(factor @ _lower_half(solve(factor, flip(solve(factor, h + flip(h))))), True)
        return [triangle(-(s @ by_g), lower=True), by_g]

    def library_call(self, node: Apply) -> LibraryCall:
        return cholesky_slope.by_library

    def lower(self, emit: Emitter, factor: Array, g: Array) -> Array:
        return panels.cholesky_slope(emit, factor, g)


@value_record
class Cholesky(MatrixOp):
    """The lower factor, from the lower triangle."""

    stored_name = "cholesky"

    def checks_data(self, node: Apply) -> bool:
        return not self.gives_nan

    def compute(self, a: np.ndarray) -> np.ndarray:
        try:
            return np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            if not self.gives_nan:
                raise np.linalg.LinAlgError(INDEFINITE) from None
        return np.stack([*map(self.compute, a)]) if a.ndim > 2 else np.full_like(a, np.nan)

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        return [_lower_half(CholeskySlope()(outputs[0], output_grads[0]))]

    def library_call(self, node: Apply) -> LibraryCall:
        return partial(elimination.cholesky_by_library, gives_nan=self.gives_nan)

    def lower(self, emit: Emitter, a: Array) -> list[Array]:
        batch, order = emit.shape[:-2], emit.shape[-1]
        outputs = [(a.dtype, (order, order))]
        failure = None if self.gives_nan else emit.failure(np.linalg.LinAlgError, INDEFINITE)
        if panels.are_worth_it(batch, order):
            return [panels.cholesky(emit, a, failure)]
        if failure is None:
            return emit.call(elimination.cholesky_or_nan, batch, [a], outputs, [order])
        return emit.call(elimination.cholesky, batch, [a], outputs, [order], [failure])


class CholeskyOrNan(Cholesky):
    stored_name, printed_name, gives_nan = "cholesky_or_nan", "cholesky", True


@value_record
class LU(MatrixOp):
    """Both factors in one matrix, the row of a that each of their rows came from, the inverse of
    that permutation, and its sign. It appears only after gradients have been taken."""

    stored_name = None
    differentiable_inputs = 0

    def dtypes(self, a: Variable) -> list[str]:
        return [a.dtype, "int64", "int64", a.dtype]

    def shapes(self, shapes: Shapes, a: Variable, *_: Variable) -> list[Shape]:
        shape = self.square(shapes, a)
        return [shape, shape[:-1], shape[:-1], shape[:-2]]

    def compute(self, a: np.ndarray) -> list[np.ndarray]:
        getrf = imported("scipy.linalg").get_lapack_funcs("getrf", [a])
        factors, sign = a.copy(), np.ones(a.shape[:-2])
        sources = np.broadcast_to(np.arange(a.shape[-1]), a.shape[:-1]).copy()
        for at in np.ndindex(sign.shape) if a.size else ():
            factors[at], swaps, _ = getrf(a[at])
            for row, other in enumerate(swaps):
                if other != row:
                    sources[at][[row, other]], sign[at] = sources[at][[other, row]], -sign[at]
        return [factors, sources, sources.argsort(), sign]

    def lower(self, emit: Emitter, a: Array) -> list[Array]:
        batch, order = emit.shape[:-2], emit.shape[-1]
        permutation = "int64", (order,)
        outputs = [(a.dtype, (order, order)), permutation, permutation, (a.dtype, ())]
        if emit.has_library:
            wanted = [(a.dtype, emit.shape), ("int64", emit.shape[:-1])]
            factors, swaps = emit.call_library(elimination.lu_by_library, [a], wanted)
            routine = elimination.permutation_from_library
            return [factors, *emit.call(routine, batch, [swaps], outputs[1:], [order])]
        if panels.are_worth_it(batch, order):
            factors, *others = panels.lu(emit, a.swapped(), outputs)
        else:
            factors, *others = emit.call(elimination.lu, batch, [a.swapped()], outputs, [order])
        return [factors.swapped(), *others]


@value_record
class PermuteRows(MatrixOp):
    """The rows of b in an order that `LU` gave, and which is therefore in bounds."""

    core_ranks = (2, 1)
    stored_name = None
    operands = MATRICES, INDICES
    differentiable_inputs = 0

    def shapes(self, shapes: Shapes, b: Variable, *others: Variable) -> Shape:
        shape, order = shapes.of(b), shapes.of(others[0])
        rows = shapes.same(shape[-2], order[-1], "lengths {} and {} differ")
        return (*shapes.broadcast(shape[:-2], order[:-1]), rows, shape[-1])

    def compute(self, b: np.ndarray, order: np.ndarray) -> np.ndarray:
        b, order = np.broadcast_arrays(b, order[..., None])
        return np.take_along_axis(b, order, -2)

    def axis_labels(self, node: Apply) -> Labels:
        return _by_columns(super().axis_labels(node), 0)

    def lower(self, emit: Emitter, b: Array, order: Array) -> Array:
        shape, (*batch, _, column) = emit.shape, axes_of(emit.shape)
        row = as_index(order.broadcast(shape[:-1]))
        return emit.store(Array(shape, b.broadcast(shape, (*batch, row, column))))
