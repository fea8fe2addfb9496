"""The log-determinant and the solve of a sparse positive definite matrix, with their gradients.

They expand into numeric ops, and common subexpression elimination leaves one factorisation.
"""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from symgrad.core.evaluator import Evaluator
from symgrad.core.records import value_record
from symgrad.core.shapes import ActualShapes, Shapes
from symgrad.core.sizes import Shape
from symgrad.core.source_line import inheriting
from symgrad.core.types import TensorType, disconnected_type
from symgrad.core.variable import Apply, Constant, Variable, Variables
from symgrad.ops.arithmetic import isnan, log, where
from symgrad.ops.checks import Asserted
from symgrad.ops.elementwise import cast
from symgrad.ops.gathering import Scatter
from symgrad.ops.labels import Labels, broadcasting
from symgrad.ops.linalg.matrices import as_column, as_row
from symgrad.ops.operands import ARRAY, FLOATS, Operands
from symgrad.ops.primitive import Primitive
from symgrad.ops.slicing import Concatenate, picked
from symgrad.ops.sparse.analysis import analysis_of
from symgrad.ops.sparse.numeric import Factorise, SelectedInverse, Substitute
from symgrad.ops.views import BroadcastTo, broadcast_length, lengths, sum_like

_NOT_DEFINITE = "the matrix is not positive definite"


@value_record
class _OnDefinite(Primitive):
    """Takes the values of a lower triangle, other vectors, and the constant `entries`.

    Those are the values' rows and columns: first the diagonal's, and then the others. All vectors
    lie along the last axis, and the axes before it broadcast.
    """

    order: int
    gives_nan: bool = False
    operands: ClassVar[Operands] = FLOATS, ARRAY, ...
    vectors: ClassVar[int | None]  # How many it takes, if that is fixed.
    folds = False

    def accepts(self, *inputs: Variable) -> bool:
        *vectors, entries = inputs
        is_pairs = isinstance(entries, Constant) and entries.dtype == "int64" and entries.ndim == 2
        if not is_pairs or entries.type.shape[0] != 2 or self.vectors not in (None, len(vectors)):
            return False
        diagonal, below = np.split(entries.data, [self.order], axis=1)  # type: ignore[attr-defined]
        return (
            all(x.ndim > 0 and x.dtype == inputs[0].dtype for x in vectors)
            and 0 < self.order == diagonal.shape[1]
            and bool((diagonal == np.arange(self.order)).all())
            and bool(((below[1] >= 0) & (below[1] < below[0]) & (below[0] < self.order)).all())
        )

    def checks_data(self, node: Apply) -> bool:
        return not self.gives_nan

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [*[[True]] * (len(node.inputs) - 1), [False]]

    def axis_labels(self, node: Apply) -> Labels:
        return broadcasting(node, [1] * (len(node.inputs) - 1))

    def batch_shape(self, shapes: Shapes, *inputs: Variable, like_values: int) -> Shape:
        """The first so many vectors have a number for each entry, and the others for each row."""
        for at, x in enumerate(inputs[:-1]):
            wanted = shapes.of(inputs[-1])[1] if at < like_values else self.order
            shapes.same(shapes.of(x)[-1], wanted, "an operand has length {}, but must have {}")
        return shapes.broadcast(*(shapes.of(x)[:-1] for x in inputs[:-1]))

    def perform(self, node: Apply, inputs: list[np.ndarray], output_storage: list[list]) -> None:
        ActualShapes(node.inputs, inputs).apply(self, node.inputs, node.source)
        with inheriting(node.source):
            operands = [TensorType(x.dtype.name, x.shape)() for x in inputs[:-1]]
            result: Any = self.expand(*operands, node.inputs[-1])
        (output_storage[0][0],) = Evaluator(operands, [result])(inputs[:-1])

    def factor(self, values: Variable, directions: Variables, entries: Variable) -> Variable:
        """As a jet in the directions."""
        found, given = analysis_of(entries, self.order), [values, *directions]
        rank = max(x.ndim for x in given)
        batch = [broadcast_length(given, axis) for axis in range(-rank, -1)]
        parts = [BroadcastTo()(as_row(x), *batch, 1, lengths(x)[-1]) for x in given]
        stacked = cast(Concatenate(rank - 1)(*parts), "float64")
        zeros = BroadcastTo()(np.float64(0), *batch, 2 ** len(directions), found.size)
        firsts = np.array([0, *(2**at for at in range(len(directions)))])
        panels = Scatter(rank - 1, adds=False)(zeros, stacked, firsts[:, None], found.slots)
        return Factorise(found.tallest)(panels, found.table)

    def inverse_pivots(self, factor: Variable, entries: Variable) -> Variable:
        return picked(factor[..., 0, :], analysis_of(entries, self.order).slots[: self.order])

    def checked(
        self, x: Variable, values: Variable, factor: Variable, entries: Variable
    ) -> Variable:
        """Vectors from a factor. A pivot that is within rounding of 0 is of a singular matrix."""
        inverses, noise = self.inverse_pivots(factor, entries), 4.0 * max(self.order, 16)
        noise = max(noise * np.finfo("float64").eps, 4 * float(np.finfo(values.dtype).eps))
        is_clear = (inverses > 0) & (inverses * values[..., : self.order] < 1 / noise)
        is_definite = is_clear.all(-1)
        if not self.gives_nan:
            check = Asserted(str(self), _NOT_DEFINITE, np.linalg.LinAlgError)
            x = check(x, is_definite | isnan(values).any(-1))
        return cast(where(as_column(is_definite), x, math.nan), values.dtype)


class SparseLogdet(_OnDefinite):
    stored_name, vectors = "sparse_logdet", 1

    def shapes(self, shapes: Shapes, *inputs: Variable) -> Shape:
        return self.batch_shape(shapes, *inputs, like_values=1)

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        slope = SparseLogdetSlope(self.order, self.gives_nan)(*inputs)
        return [as_column(output_grads[0]) * slope, disconnected_type()]

    def expand(self, values: Variable, entries: Variable) -> Variable:
        factor = self.factor(values, [], entries)
        total = -log(self.inverse_pivots(factor, entries)).sum(-1, keepdims=True)
        return self.checked(total, values, factor, entries)[..., 0]


class SparseLogdetSlope(_OnDefinite):
    """The gradient of the log-determinant, differentiated along each of the other vectors.

    A mixed derivative is symmetric in its directions, so its gradients are this op again.
    """

    stored_name, vectors = "sparse_logdet_slope", None

    def accepts(self, *inputs: Variable) -> bool:
        return len(inputs) < 16 and super().accepts(*inputs)  # A jet doubles with each direction.

    def shapes(self, shapes: Shapes, *inputs: Variable) -> Shape:
        batch = self.batch_shape(shapes, *inputs, like_values=len(inputs))
        return (*batch, shapes.of(inputs[-1])[1])

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        (values, *directions, entries), (g,) = inputs, output_grads
        terms = [sum_like(self(values, *directions, g, entries), values)]
        for at, direction in enumerate(directions):
            others = directions[:at] + directions[at + 1 :]
            terms.append(sum_like(self(values, *others, g, entries), direction))
        return [*terms, disconnected_type()]

    def expand(self, values: Variable, *others: Variable) -> Variable:
        *directions, entries = others
        found, factor = analysis_of(entries, self.order), self.factor(values, directions, entries)
        inverse = SelectedInverse(found.tallest)(factor, found.table)[..., -1, :]
        times_used = np.where(np.arange(found.slots.size) < self.order, 1.0, 2.0)
        return self.checked(picked(inverse, found.slots) * times_used, values, factor, entries)


class SparseSolve(_OnDefinite):
    stored_name, vectors = "sparse_solve", 2

    def shapes(self, shapes: Shapes, *inputs: Variable) -> Shape:
        return (*self.batch_shape(shapes, *inputs, like_values=1), self.order)

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        (values, b, entries), (x,) = inputs, outputs
        by_b, (rows, columns) = self(values, output_grads[0], entries), entries.data  # type: ignore[attr-defined]
        both = picked(by_b, rows) * picked(x, columns) + picked(by_b, columns) * picked(x, rows)
        by_values = both * np.where(rows == columns, -0.5, -1).astype(values.dtype)
        return [sum_like(by_values, values), sum_like(by_b, b), disconnected_type()]

    def expand(self, values: Variable, b: Variable, entries: Variable) -> Variable:
        found, factor = analysis_of(entries, self.order), self.factor(values, [], entries)
        x = Substitute()(factor[..., 0, :], picked(cast(b, "float64"), found.order), found.table)
        return self.checked(picked(x, found.places), values, factor, entries)
