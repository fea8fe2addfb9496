"""Finds the code for which it matters that `a += b` makes a new variable, and changes no array."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from symgrad.core.errors import MissingInputError
from symgrad.core.replacement import replaced
from symgrad.core.source_line import SourceLine, current_line, is_inheriting, users_line
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops.elementwise import cast
from symgrad.ops.slicing import Slice
from symgrad.ops.views import BroadcastTo, DimShuffle, Length, Reshape

_VIEWS = Slice, DimShuffle, Reshape, BroadcastTo


def _base(x: Variable) -> Variable:
    """The array whose memory x would share in NumPy."""
    while x.owner and isinstance(x.owner.op, _VIEWS) and x.owner.inputs[0].ndim:
        x = x.owner.inputs[0]
    return x


def _may_overlap(first: Variable, second: Variable, base: Variable) -> bool:
    if first is second or first is base or second is base or None in base.type.shape:
        return True
    places = np.arange(np.prod(shape := np.array(base.type.shape)))
    numbered = Constant.of(places.reshape(shape).astype(base.dtype))  # Rounding only adds overlaps.
    try:
        left, right = (x.eval() for x in replaced([first, second], {base: numbered}))
    except MissingInputError:
        return True
    return bool(np.isin(left, right).any())


class Trace:
    """For each base, the views that have been changed in place, and where."""

    def __init__(self, outer: Trace | None) -> None:
        self.changed: Mapping[Variable, list[tuple[Variable, SourceLine]]]
        self.changed = outer.changed if outer else {}

    def assigned(self, old: Variable, new: Variable) -> Variable:
        """What an augmented assignment to `old` gives, which has its dtype as in NumPy."""
        if not np.can_cast(new.dtype, old.dtype, "same_kind") or new.ndim > old.ndim:
            raise TypeError(f"{old.type} cannot hold {new.type}: write a = a + b for a += b")
        changes = [*self.changed.get(base := _base(old), ()), (old, users_line())]
        self.changed = {**self.changed, base: changes}
        return cast(new, old.dtype)

    def note(self, node: Apply) -> None:
        """A view reads nothing, unless it is one item. Nor does a copy of an earlier node."""
        if not self.changed or isinstance(node.op, Length) or is_inheriting():
            return
        if node.source == current_line():
            is_view = isinstance(node.op, _VIEWS) and node.inputs[0].ndim
            picked = [y for y in node.outputs if not y.ndim]
            self.refuse_changed(picked if is_view else [x for x in node.inputs if x.ndim])

    def refuse_changed(self, variables: Iterable[Variable]) -> None:
        for x in variables:
            for old, line in self.changed.get(base := _base(x), ()):
                if _may_overlap(x, old, base):
                    raise TypeError(
                        "an array is used again after an operator such as += changed it under "
                        "another name, but a variable cannot be changed: write a = a + b, and use "
                        f"the new a\n  changed at {line}"
                    )
