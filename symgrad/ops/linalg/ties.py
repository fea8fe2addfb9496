"""Equal eigenvalues and singular values, whose vectors have no derivatives of their own."""

from __future__ import annotations

import numpy as np

from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.types import disconnected_type
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ops.arithmetic import absolute, maximum, not_equal, sqrt, where
from symgrad.ops.elementwise import cast
from symgrad.ops.gradient_control import disconnected_grad
from symgrad.ops.labels import Labels, broadcasting
from symgrad.ops.linalg.matrices import as_column, as_row, grid, split_columns
from symgrad.ops.operands import BOOLS, FLOATS
from symgrad.ops.primitive import Primitive
from symgrad.ops.reductions import Reduce, total
from symgrad.ops.slicing import along, sliced
from symgrad.ops.views import length, sum_like


def any_of(x: Variable, *axes: int) -> Variable:
    """Whether some item is nonzero, along negative axes."""
    flags = x if x.dtype == "bool" else not_equal(x, 0)
    return Reduce("add", tuple(sorted(x.ndim + axis for axis in axes)))(flags)


def end_of(x: Variable, last: bool) -> Variable:
    """The first or last item of each row, or 0 if it is empty. The axis is kept."""
    part = sliced(x, along(x.ndim - 1, slice(-1, None) if last else slice(1)))
    return total(part, [x.ndim - 1], keepdims=True)


def resolution(values: Variable) -> Variable:
    """How far rounding can move sorted values apart. It grows with the norm and with the order."""
    norm = maximum(*(absolute(end_of(values, last)) for last in (False, True)))
    order = cast(length(values, -1), values.dtype)
    return 8 * float(np.finfo(values.dtype).eps) * sqrt(order) * norm


def gaps(values: Variable) -> Variable:
    """values[i] - values[j], at [i, j]."""
    return as_column(values) - as_row(values)


def are_tied(differences: Variable, values: Variable) -> Variable:
    """Whether each of a matrix of differences between the values is 0 within rounding."""
    return absolute(differences) <= as_row(resolution(values))


def has_tie(values: Variable) -> Variable:
    """For each value, whether another is equal to it within rounding."""
    differences = gaps(values)
    return any_of(are_tied(differences, values) & not_equal(*grid(differences)), -1)


def is_zero(values: Variable) -> Variable:
    """Singular values that are 0 within rounding. Such a value is tied with its own negative."""
    return values <= resolution(values)


@value_record
class NanAtTies(Primitive):
    """Takes derivatives, and where they belong to a tie. There it gives NaN.

    A cotangent of 0 means that the cost does not read the item, so the op for cotangents
    `spares_zeros`. A tangent of 0 means no such thing. Each of the two is the other's adjoint.
    """

    spares_zeros: bool
    differentiable_inputs = 1
    stored_name = "nan_at_ties"
    operands = FLOATS, BOOLS
    passes_items = "kept"

    def shapes(self, shapes: Shapes, x: Variable, is_tied: Variable) -> Shape:
        return shapes.broadcast(shapes.of(x), shapes.of(is_tied))

    def compute(self, x: np.ndarray, is_tied: np.ndarray) -> np.ndarray:
        return np.where(is_tied & (x != 0) if self.spares_zeros else is_tied, np.nan, x)

    def expand(self, x: Variable, is_tied: Variable) -> Variable:
        return where(is_tied & not_equal(x, 0) if self.spares_zeros else is_tied, np.nan, x)

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        adjoint = NanAtTies(not self.spares_zeros)(output_grads[0], inputs[1])
        return [sum_like(adjoint, inputs[0]), disconnected_type()]

    def axis_labels(self, node: Apply) -> Labels:
        return broadcasting(node, (0, 0))


nan_if_read = NanAtTies(spares_zeros=True)


def if_read(x: Variable, is_tied: Variable, is_read: Variable) -> Variable:
    """x, held still at the tied items that the cost does not read, whose tangents are NaN."""
    return where(is_tied & ~is_read, disconnected_grad(x), x)


def extra_columns(
    basis: Variable, g: Variable, count: Variable, is_deficient: Variable | np.bool_ = np.False_
) -> tuple[Variable, Variable]:
    """The columns that complete a basis, and their gradient. Two or more are a free choice."""
    rest, by_rest = split_columns(basis, count)[1], split_columns(g, count)[1]
    is_tied = (length(rest, -1) > 1) | is_deficient
    return if_read(rest, is_tied, as_row(any_of(by_rest, -2))), nan_if_read(by_rest, is_tied)
