"""Batches of tiny matrices, which the CPU takes several at a time, one in each lane."""

from __future__ import annotations

import numpy as np

from symgrad.core import sizes
from symgrad.core.records import value_record
from symgrad.core.shapes import Failure, Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Apply, Variable
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ir.expressions import Buffer, load
from symgrad.ir.routines import Routine
from symgrad.ir.statements import RoutineCall
from symgrad.ops.labels import Labels
from symgrad.ops.linalg.inverses import Cofactors, Det, Inv, InvOrNan, Slogdet, Solve, SolveOrNan
from symgrad.ops.linalg.matrices import SINGULAR, MatrixOp
from symgrad.ops.linalg.triangular import Cholesky, CholeskyOrNan, CholeskySlope, SolveTriangular
from symgrad.ops.operands import MATRICES
from symgrad.ops.primitive import Primitive
from symgrad.routines import tiny_matrices
from symgrad.routines.elimination import INDEFINITE

ROUTINES: dict[type[MatrixOp], Routine] = {
    Det: tiny_matrices.det,
    Slogdet: tiny_matrices.slogdet,
    Solve: tiny_matrices.solve,
    SolveOrNan: tiny_matrices.solve,
    InvOrNan: tiny_matrices.inverse,
    Inv: tiny_matrices.inverse,
    Cofactors: tiny_matrices.cofactors,
    SolveTriangular: tiny_matrices.solve_triangular,
    Cholesky: tiny_matrices.cholesky,
    CholeskyOrNan: tiny_matrices.cholesky,
    CholeskySlope: tiny_matrices.cholesky_slope,
}
_STRIP, _NARROW_STRIP, _MANY_COLUMNS = 64, 16, 64  # A strip is whole vectors of matrices.


@value_record
class InLanes(Primitive):
    """The op, for matrices whose order is at most `LARGEST_ORDER`. The caller sees to that."""

    op: MatrixOp
    stored_name = None
    operands = MATRICES, ...
    differentiable_inputs = 0

    def __str__(self) -> str:
        return str(self.op)

    def dtypes(self, *inputs: Variable) -> str | list[str]:
        return self.op.dtypes(*inputs)

    def shapes(self, shapes: Shapes, *inputs: Variable) -> Shape | list[Shape]:
        return self.op.shapes(shapes, *inputs)

    def checks_data(self, node: Apply) -> bool:
        return self.op.checks_data(node)

    def axis_labels(self, node: Apply) -> Labels:
        return self.op.axis_labels(node)

    def perform(self, node: Apply, inputs: list[np.ndarray], output_storage: list[list]) -> None:
        self.op.perform(node, inputs, output_storage)

    def lower(self, emit: Emitter, a: Array, *others: Array) -> list[Array]:
        op, routine = self.op, ROUTINES[type(self.op)]
        batch = emit.shape if isinstance(op, Det | Slogdet) else emit.shape[:-2]
        integers = [a.shape[-1]]
        if isinstance(op, Solve):
            routine = tiny_matrices.solve_transposed if op.transposed else routine
            integers += [emit.shape[-1]]
        elif isinstance(op, SolveTriangular):
            is_flipped = a.buffer is None and a.swapped().buffer is not None
            a = a.swapped() if is_flipped else a
            integers += [
                emit.shape[-1],
                *map(int, (op.lower_triangle, is_flipped, op.unit_diagonal)),
            ]
        message = INDEFINITE if isinstance(op, Cholesky) else SINGULAR
        failures = (
            [emit.failure(np.linalg.LinAlgError, message)] if self.checks_data(emit.node) else []
        )
        shapes = [(*batch, *x.shape[-2:]) for x in (a, *others)]
        inputs = [
            Array(shape, x.broadcast(shape)) for x, shape in zip((a, *others), shapes, strict=True)
        ]
        return _by_strips(emit, routine, batch, inputs, integers, failures)


def _by_strips(
    emit: Emitter,
    routine: Routine,
    batch: Shape,
    inputs: list[Array],
    integers: list[Size],
    failures: list[Failure],
) -> list[Array]:
    """Call the routine for each strip of the flattened batch, with its count of matrices."""
    results = [Array.of(Buffer(emit.dtype, emit.shape)) for _ in emit.node.outputs]
    total = sizes.product(batch)
    width = sizes.choose(sizes.less(inputs[-1].shape[-1], _MANY_COLUMNS), _STRIP, _NARROW_STRIP)
    extents = (sizes.ceiling_divide(total, width),)
    first, strips = axes_of(extents)[0] * width, []
    for x in (*map(emit.store, inputs), *results):
        assert x.buffer is not None
        strips.append(
            load(x.buffer, (first * sizes.product(x.shape[len(batch) :]),), (x.buffer.size,))
        )
    arguments = (*strips, sizes.minimum(total - first, width), *integers)
    work = routine.needs(emit.dtype, *integers).work * sizes.minimum(total, width)
    written = tuple(range(len(inputs), len(strips)))
    call = RoutineCall(extents, routine, arguments, written, work, (emit.node,), tuple(failures))
    emit.statements.append(call)
    return results
