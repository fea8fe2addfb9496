"""Finds the updates that change only some rows of a large table, and computes only those rows.

Rows lie along any one axis, so they may be the columns of a matrix.
"""

from __future__ import annotations

import functools

import numpy as np

from symgrad.compile.slice_updates import Runs, by_slices, numbered, starts_of
from symgrad.core.shared import SharedVariable
from symgrad.core.source_line import inheriting
from symgrad.core.variable import Apply, Variable
from symgrad.ir.statements import accumulator_of
from symgrad.ops.arithmetic import add, isfinite, multiply, negative, subtract
from symgrad.ops.checks import AtMost
from symgrad.ops.choice import IfElse, Truth
from symgrad.ops.elementwise import Cast, cast
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.ranges import positions
from symgrad.ops.searching import SearchSorted
from symgrad.ops.slicing import WHOLE, Concatenate, UpdateSlice
from symgrad.ops.sorting import Sort
from symgrad.ops.views import fill_value, filled_like, length, shuffle
from symgrad.rewrites.facts import Facts

_SMALLEST_TABLE_BYTES = 2**18
_MOST_STEPS = 64
_ROWS_AN_INDEX = 4  # With more indices, sorting them costs more than working on every row.


def _axis_of(node: Apply) -> int | None:
    """The first axis that a write indexes, unless it does so by a slice."""
    if isinstance(node.op, UpdateSlice):
        entries = ((axis, entry) for axis, entry in enumerate(node.op.layout) if entry != WHOLE)
        return next((axis if entry is None else None for axis, entry in entries), None)
    return node.op.axis if isinstance(node.op, Scatter) else None


class _Elsewhere:
    """Works out what an array holds in the rows that no scatter reaches: the table's, or zeros.

    `scatters` reach the others. The answer holds only if the `factors` are finite.
    """

    def __init__(self, table: Variable) -> None:
        self.table, self.facts = table, Facts()
        self.leaves: dict[Variable, str] = {}
        self.scatters: list[Apply] = []
        self.factors: list[Variable] = []
        self.path: list[Apply] = []
        self._steps = 0

    def of(self, x: Variable) -> str | None:
        self._steps += 1
        if x is self.table:
            return self.leaves.setdefault(x, "table")
        if self._steps > _MOST_STEPS or self.facts.shape(x) != self.facts.shape(self.table):
            return None
        if self.facts.fill(x) == 0:
            return self.leaves.setdefault(x, "zeros")
        kind = self._of_node(x.owner) if x.owner else None
        if x.owner and kind:
            self.path.append(x.owner)
        return kind

    def _of_node(self, node: Apply) -> str | None:
        op, inputs = node.op, node.inputs
        if _axis_of(node) is not None:
            self.scatters.append(node)
            return self.of(inputs[0])
        if isinstance(op, AtMost):  # Such as the shape checks that a gradient makes.
            return self.of(inputs[0])
        if op in (add, subtract):
            kinds = [self.of(item) for item in inputs]
            if op is add and kinds[0] == "zeros":
                kinds.reverse()
            return kinds[0] if kinds[1] == "zeros" else None
        arrays = [item for item in inputs if item.ndim]
        if len(arrays) == 1 and (op in (multiply, negative) or isinstance(op, Cast)):
            self.factors += [item for item in inputs if not item.ndim]
            return "zeros" if self.of(arrays[0]) == "zeros" else None
        return None


def _on_rows(node: Apply, operands: list[Variable]) -> Variable:
    """The rows are in proportion to the indices, so a sum can afford to widen all of them."""
    if not isinstance(node.op, Scatter) or not node.op.adds:
        return node.op.make_node(*operands).outputs[0]
    rows, values, *indices = operands
    wide = accumulator_of("add", rows.dtype)
    start = filled_like(0, rows, wide) if fill_value(rows) == 0 else cast(rows, wide)
    return cast(node.op(start, cast(values, wide), *indices), rows.dtype)


def changes_of(table: SharedVariable, new: Variable) -> list[Runs] | None:
    """What to store in the table, in order, to give it the bits that the whole update would."""
    if getattr(table.storage, "nbytes", 0) < _SMALLEST_TABLE_BYTES:
        return None
    return by_slices(table, new) or _by_rows(table, new)


def _by_rows(table: SharedVariable, new: Variable) -> list[Runs] | None:
    found = _Elsewhere(table)
    if found.of(new) != "table" or len(axes := set(map(_axis_of, found.scatters))) != 1:
        return None
    axis = axes.pop() or 0
    with inheriting(found.scatters[0].source):
        every = positions(length(table, axis))
        picked = {x: Gather(axis)(numbered(table, axis), x.inputs[2]) for x in found.scatters}
        indices = {node: shuffle(x, range(axis, x.ndim)) for node, x in picked.items()}
        named = Concatenate(0)(*(item.flatten() for item in indices.values()))
        tests = [length(named, 0) * _ROWS_AN_INDEX < length(table, axis)]
        tests += map(isfinite, found.factors)
        are_few = Truth()(functools.reduce(multiply, tests))
        rows = IfElse()(are_few, Sort()(named, np.int64(0)), every)
        old = Gather(axis)(table, rows)
        short: dict[Variable, Variable] = {
            x: old if kind == "table" else filled_like(0, old, x.dtype)
            for x, kind in found.leaves.items()
        }
        for node in found.path:
            operands = [short.get(item, item) for item in node.inputs]
            if (index := indices.get(node)) is not None:
                slots = IfElse()(are_few, SearchSorted("left")(rows, index), index)
                operands[1:] = node.inputs[1], slots, *node.inputs[3:]
            with inheriting(node.source):
                short[node.outputs[0]] = _on_rows(node, operands)
        leading = [positions(length(table, at)) for at in range(axis)]
        return [Runs(starts_of(table, [*leading, rows]), short[new])]
