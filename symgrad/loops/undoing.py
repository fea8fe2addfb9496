"""Gives a backward loop the past of a carry from a log of what its writes overwrote.

The backward loop carries the last version, and takes back one step's writes at each iteration.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from symgrad.core import sizes
from symgrad.core.laziness import Path, paths_to
from symgrad.core.replacement import replaced
from symgrad.core.shapes import known_integer
from symgrad.core.sizes import Polynomial, Symbol
from symgrad.core.traversal import ancestors
from symgrad.core.variable import Constant, Variable, toposort
from symgrad.loops.scan import Scan
from symgrad.loops.versions import bases, is_small, is_write, versions
from symgrad.ops.arithmetic import minimum, where
from symgrad.ops.choice import IfElse, Truth
from symgrad.ops.elementwise import cast
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.slicing import WHOLE, Slice, UpdateSlice, key_of, sliced, split_key
from symgrad.ops.views import BroadcastTo, Length, length, lengths
from symgrad.rewrites import shapes
from symgrad.rewrites.engine import Rewriter
from symgrad.rewrites.facts import Facts

_MOST_SIDES = 16  # With many more, `paths_to` gives a path that is too wide.
Logged: TypeAlias = Callable[[Variable], Variable]  # Gives a variable's row of its history.


class _Entry(NamedTuple):
    """One write's part of the log, which has one shape at each step, even if it is not made."""

    op: UpdateSlice | Scatter
    is_made: Variable
    old: Variable
    indices: Sequence[Variable]

    def undone(self, state: Variable, logged: Logged) -> Variable:
        old, *indices = map(logged, (self.old, *self.indices))
        if isinstance(self.op, UpdateSlice) and _may_be_ragged(self.op):
            old = sliced(old, _corner(Slice(self.op.layout)(state, *indices)))
        before = self.op(state, old, *indices)
        if isinstance(self.is_made, Constant):
            return before
        return IfElse()(Truth()(logged(self.is_made)), before, state)


def _may_be_ragged(op: UpdateSlice) -> bool:
    """A slice is cut short at the ends of its axis, so the log pads it to the most it can hold."""
    return any(entry not in (None, WHOLE) for entry in op.layout)


def _corner(model: Variable) -> list[slice]:
    return [slice(count) for count in lengths(model)]


def _zeros(dtype: str, shape: Sequence[Variable] = ()) -> Variable:
    zero = Constant.of(np.zeros((), dtype))
    return BroadcastTo()(zero, *shape) if shape else zero


def _if_taken(path: Path, x: Variable, shape: Sequence[Variable]) -> Variable:
    """x if the choices are made, and otherwise zeros."""
    zeros = _zeros(x.dtype, shape)
    for condition, side in reversed(path):
        x = IfElse()(condition, *((x, zeros) if side else (zeros, x)))
    return x


class UndoLog:
    """The histories of the `recorded` variables make the log, which gives the `known` versions.

    There are none unless writes alone make the next carry, and their sizes have bounds.
    """

    def __init__(self, op: Scan, carry: Variable, updated: Variable) -> None:
        self._carry, self._facts = carry, Facts()
        self._lifted = Rewriter(shapes.rules, Facts(trusting=True))
        self._changing = {*op.carries, *op.items}
        self._versions = own = versions(carry, updated)
        # On these paths a version reaches the next carry. It may be read on others too.
        self._paths = paths_to([x.owner for x in own if x.owner], [updated])
        sides = Counter(base for x in own for base in bases(x) if base.owner)
        is_usable = (
            not is_small(sizes.product(self._facts.shape(carry)))
            and all(len(self._paths[x.owner]) == 1 for x in own if x.owner)
            and all(count <= _MOST_SIDES for count in sides.values())
        )
        entries = {x: self._entry(x) for x in own if is_write(x) and is_usable}
        self._entries = {x: e for x, e in entries.items() if e} if all(entries.values()) else {}
        self.recorded = [x for e in self._entries.values() for x in (e.is_made, e.old, *e.indices)]
        self.known: list[Variable] = []
        if self._entries:
            read_on = paths_to(op.nodes, op.inner_outputs)
            self.known = [x for x in own if not x.owner or read_on[x.owner] == self._paths[x.owner]]

    def undone(self, last: Variable, logged: Logged) -> dict[Variable, Variable]:
        """The known versions of one step, given its last."""
        found, state = {}, last
        for x in reversed(self._versions):
            found[x] = state
            if x in self._entries:
                state = self._entries[x].undone(state, logged)
        return {x: found[x] for x in self.known}

    def _entry(self, write: Variable) -> _Entry | None:
        node = write.owner
        assert node is not None
        (path,), (base,), indices = self._paths[node], bases(write), node.inputs[2:]
        if isinstance(op := node.op, UpdateSlice):
            key = [*key_of(op.layout, indices), *[slice(None)] * (base.ndim - len(op.layout))]
            shape = [self._widest(x, axis) for axis, x in enumerate(key) if isinstance(x, slice)]
            old, own_shapes = Slice(op.layout)(base, *indices), [shape, *([] for _ in indices)]
            if _may_be_ragged(op):
                layout, bounds = split_key(_corner(old))
                old = UpdateSlice(layout, adds=False)(_zeros(old.dtype, shape), old, *bounds)
        elif isinstance(op, Scatter):
            old, model = (Gather(op.axis)(x, *indices) for x in (base, self._carry))
            own_shapes = [self._lifted(lengths(x)) for x in (model, *indices)]
            if not all(self._is_steady(count) for shape in own_shapes for count in shape):
                return None
        else:
            return None
        old, *indices = (
            x if isinstance(x, Constant) else _if_taken(path, x, shape)
            for x, shape in zip([old, *indices], own_shapes, strict=True)
        )
        is_made = _if_taken(path, Constant.of(np.True_), ())
        return _Entry(replace(op, adds=False), is_made, old, indices)

    def _is_steady(self, count: Variable) -> bool:
        """Whether an integer is the same at every step, and computing it raises nothing."""
        readers = (x for x in toposort([count]) if not isinstance(x.op, Length))
        values = {count, *(x for node in readers for x in node.inputs)}
        return self._changing.isdisjoint(values) and self._facts.may_drop(count)

    def _widest(self, entry: slice, axis: int) -> Variable:
        """The most items in a slice of the carry, such as `k` in `t : t + k`."""
        total, facts = length(self._carry, axis), self._facts
        if entry.step is not None and (known_integer(entry.step) or 0) < 1:
            return total
        start, stop = (_zeros("int64") if x is None else x for x in (entry.start, entry.stop))
        width = facts.integer(stop) - facts.integer(start)
        # What cancels in the difference may as well be 0.
        zeros = {
            x: _zeros(x.dtype)
            for x in ancestors([start, stop])
            if isinstance(value := facts.values.get(x), Polynomial)
            and isinstance(value.atom, Symbol)
            and value.atom not in sizes.symbols_in(width)
        }
        (most,) = replaced([cast(stop, "int64") - cast(start, "int64")], zeros)
        if width == 0 or not self._is_steady(most):
            return total
        return where(most > 0, minimum(most, total), total)
