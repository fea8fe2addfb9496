"""Runs of items along a diagonal, and the gathers and scatters that follow one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from symgrad.core import sizes
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops.arithmetic import add, maximum, minimum, where
from symgrad.ops.checks import AtMost
from symgrad.ops.diagonals import Diagonal, Eye
from symgrad.ops.elementwise import applied, cast
from symgrad.ops.gathering import OUT_OF_BOUNDS, Gather, Scatter
from symgrad.ops.linalg.matrices import as_column
from symgrad.ops.ranges import Arange
from symgrad.ops.shape_only import shape_only
from symgrad.ops.slicing import UpdateSlice, along, sliced, split_key
from symgrad.ops.views import BroadcastTo, fill_value, length, lengths, with_axes
from symgrad.rewrites.engine import Replacement, Rules, keeps_shape
from symgrad.rewrites.facts import Facts

rules = Rules()
ZERO = Constant.of(np.int64(0))


class Span(NamedTuple):
    """`count` indices from `start` on, of an axis that has `total`."""

    total: Variable
    start: Variable
    count: Variable  # type: ignore[assignment]

    def is_whole(self, facts: Facts) -> bool:
        is_as_long = facts.integer(self.count) == facts.integer(self.total)
        return is_as_long and facts.integer(self.start) == 0

    def taken(self, x: Variable, axis: int, facts: Facts) -> Variable:
        if self.is_whole(facts):
            return x
        return sliced(x, along(axis % x.ndim, slice(self.start, self.start + self.count)))

    def placed(self, x: Variable, axis: int, facts: Facts) -> Variable:
        """The adjoint of `taken`: x among zeros."""
        if self.is_whole(facts):
            return x
        shape = lengths(x)
        shape[axis] = self.total
        layout, bounds = split_key(along(axis % x.ndim, slice(self.start, self.start + self.count)))
        return UpdateSlice(layout, False)(BroadcastTo()(np.zeros((), x.dtype), *shape), x, *bounds)


class Line(NamedTuple):
    """The operands of `Diagonal`, after its first."""

    rows: Variable
    columns: Variable
    row: Variable
    column: Variable
    count: Variable  # type: ignore[assignment]

    @classmethod
    def at(cls, offset: Variable, rows: Variable, columns: Variable, facts: Facts) -> Line:
        """All of one diagonal."""
        if facts.integer(offset) == 0:
            return cls(rows, columns, ZERO, ZERO, minimum(rows, columns))
        row, column = -minimum(maximum(offset, -rows), 0), maximum(minimum(offset, columns), 0)
        return cls(rows, columns, row, column, minimum(rows - row, columns - column))

    @property
    def down(self) -> Span:
        return Span(self.rows, self.row, self.count)

    @property
    def across(self) -> Span:
        return Span(self.columns, self.column, self.count)

    def read(self, x: Variable) -> Variable:
        return Diagonal()(with_axes(x, range(2 - x.ndim)), *self)

    def written(self, values: Variable, facts: Facts) -> Variable:
        """Matrices that hold the values on this line, and zeros elsewhere."""
        marked = Eye("bool")(self.rows, self.columns, self.column - self.row)
        by_row = as_column(self.down.placed(values, -1, facts))
        return where(marked, by_row, np.zeros((), values.dtype))


def _is_like_a_range(x: Variable) -> bool:
    terms = node.inputs if (node := applied(x, add)) else [x]
    return x.ndim == 1 and (isinstance(x, Constant) or any(applied(y, Arange) for y in terms))


def indexes_matrices(node: Apply) -> bool:
    """Whether two vectors, which may be ranges, index the last two axes."""
    assert isinstance(node.op, Gather | Scatter)
    indices = node.inputs[1 if isinstance(node.op, Gather) else 2 :]
    is_last = len(indices) == 2 and node.op.axis == node.inputs[0].ndim - 2
    return is_last and all(map(_is_like_a_range, indices))


def _first_of(indices: Variable, facts: Facts) -> Variable | None:
    """The first, if they are consecutive and none counts from the end."""
    if isinstance(indices, Constant):
        first = int(indices.data[0]) if indices.data.size else -1
        is_run = 0 <= first < sizes.LIMIT and (np.diff(indices.data.astype("int64")) == 1).all()
        return Constant.of(np.int64(first)) if is_run else None
    steps, shift = indices, None
    if indices.dtype == "int64" and (terms := facts.operands(indices, add)):
        shift, steps = sorted(terms, key=lambda x: x.ndim)
    bounds = facts.operands(steps, Arange)
    if not bounds or facts.integer(bounds[2]) != 1 or (shift is not None and shift.ndim):
        return None
    start = cast(bounds[0], "int64") + (ZERO if shift is None else cast(shift, "int64"))
    return start if sizes.never_negative(facts.integer(start)) else None


def _line_of(node: Apply, matrices: Variable, facts: Facts) -> Line | None:
    """The line that the node's indices follow. Its count comes after the checks on them."""
    i, j = node.inputs[-2:]
    if not indexes_matrices(node) or facts.shape(i) != facts.shape(j):
        return None
    if (row := _first_of(i, facts)) is None or (column := _first_of(j, facts)) is None:
        return None
    count = length(i, 0)
    for axis, start in ((matrices.ndim - 2, row), (matrices.ndim - 1, column)):
        total, check = length(matrices, axis), AtMost(str(node.op), OUT_OF_BOUNDS, IndexError)
        count = check(count, count, maximum(total - start, 0), maximum(start, total), axis, total)
    return Line(length(matrices, -2), length(matrices, -1), row, column, count)


@rules.rule(Gather)
@keeps_shape
def gather_of_a_diagonal(node: Apply, facts: Facts) -> Replacement:
    line = _line_of(node, node.inputs[0], facts)
    return line and line.read(node.inputs[0])


@rules.rule(Scatter)
@keeps_shape
def scatter_to_a_diagonal(node: Apply, facts: Facts) -> Replacement:
    """diag(x) -> where(eye(n), x[:, None], 0), which fuses with what reads it."""
    base, values = node.inputs[:2]
    if fill_value(base) != 0 or not (line := _line_of(node, checked := shape_only(node), facts)):
        return None
    values = BroadcastTo()(cast(values, base.dtype), *lengths(checked)[:-2], line.count)
    return line.written(values, facts)
