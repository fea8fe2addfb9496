"""Describes new values for a part of a table as *runs*, which are items that lie side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symgrad.core.shapes import known_integer
from symgrad.core.shared import SharedVariable
from symgrad.core.source_line import inheriting
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops.elementwise import applied
from symgrad.ops.ranges import positions
from symgrad.ops.slicing import Slice, UpdateSlice, along, key_of, sliced
from symgrad.ops.views import length, with_axes

_LARGEST_SHARE = 1 / 4  # To write more of a table costs as much as to make it anew.


class Runs(NamedTuple):
    """The runs have one length. Of those that start at one item of the table, the first counts."""

    starts: Variable
    values: Variable


def numbered(table: Variable, axis: int) -> Variable:
    """The indices of an axis, along that axis, so that the error for a bad one names it."""
    return with_axes(positions(length(table, axis)), range(axis))


def starts_of(table: Variable, indices: Sequence[Variable]) -> Variable:
    """The first items of the blocks that vectors of indices for the leading axes pick, in order."""
    starts: Variable = Constant.of(np.zeros(1, "int64"))
    for axis in range(table.ndim):
        starts = starts * length(table, axis)
        if axis < len(indices):
            starts = (with_axes(starts, [1]) + indices[axis]).flatten()
    return starts


def _runs(table: Variable, op: UpdateSlice, node: Apply) -> Runs:
    base, values, *bounds = node.inputs
    key = key_of(op.layout, bounds)
    indices = [sliced(numbered(table, at), along(at, x)).flatten() for at, x in enumerate(key)]
    if key and isinstance(key[-1], slice) and key[-1].step is None:
        indices[-1] = sliced(indices[-1], [slice(1)])
    old = Slice(op.layout)(base if op.adds else table, *bounds)
    return Runs(starts_of(table, indices), UpdateSlice((), op.adds)(old, values))


def _is_large(table: SharedVariable, op: UpdateSlice, node: Apply) -> bool:
    """Whether a slice with constant bounds takes much of the table as it is now."""
    bounds, storage = list(map(known_integer, node.inputs[2:])), np.asarray(table.storage)
    if None in bounds:
        return False
    pairs = zip(key_of(op.layout, bounds), storage.shape, strict=False)
    shares = [
        (len(range(n)[x]) if isinstance(x, slice) and x.step != 0 else 1) / n for x, n in pairs
    ]
    return bool(np.prod(shares) > _LARGEST_SHARE)


def by_slices(table: SharedVariable, new: Variable) -> list[Runs] | None:
    """The runs to store one after another, if `new` is the table with slices of it written.

    Only the first write may add, since a later one would need the table as it is in between.
    """
    changes: list[Runs] = []
    while node := applied(new, UpdateSlice):
        op, new = node.op, node.inputs[0]
        assert isinstance(op, UpdateSlice)
        if (op.adds and new is not table) or _is_large(table, op, node):
            return None
        with inheriting(node.source):
            changes.append(_runs(table, op, node))
    return changes[::-1] if new is table else None
