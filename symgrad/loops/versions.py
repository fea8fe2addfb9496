"""The *versions* of a carry are what its writes of a few items make of it, one after another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from symgrad.core.laziness import is_lazy
from symgrad.core.sizes import Size
from symgrad.core.variable import Variable, toposort
from symgrad.loops.scan import Scan
from symgrad.ops.arithmetic import identity
from symgrad.ops.checks import AtMost
from symgrad.ops.gathering import Scatter
from symgrad.ops.slicing import UpdateSlice
from symgrad.ops.views import SpecifyShape

_FEW_ITEMS = 16


def is_small(size: Size | None) -> bool:
    """Whether a carry of that size is a vector or two, and so is best made anew at each step."""
    return isinstance(size, int) and size <= _FEW_ITEMS


def is_write(x: Variable) -> bool:
    """Whether the version x may differ from the one before it. The others only pass one on."""
    return x.owner is not None and isinstance(x.owner.op, UpdateSlice | Scatter | Scan)


def base_indices(x: Variable) -> list[int]:
    """The indices of the operands that x is a version of."""
    if (node := x.owner) is None:
        return []
    if isinstance(op := node.op, Scan):
        at = x.index - 1
        is_carry = 0 <= at < len(op.carries)
        return [x.index] if is_carry and versions(op.carries[at], op.updated[at]) else []
    if isinstance(op, UpdateSlice | Scatter | AtMost | SpecifyShape) or op is identity:
        return [0]
    return [1, 2] if is_lazy(node) else []


def bases(x: Variable) -> list[Variable]:
    return [x.owner.inputs[index] for index in base_indices(x)] if x.owner else []


def versions(first: Variable, last: Variable) -> list[Variable]:
    """Those from `first` to `last`, in order, or none unless writes alone make `last` of it."""
    found, pending = {first}, [last]
    for x in pending:
        if x not in found:
            if not (earlier := bases(x)):
                return []
            found.add(x)
            pending += earlier
    made = [y for node in toposort([last], {first}) for y in node.outputs if y in found]
    return [first, *made] if any(map(is_write, made)) else []


def uses_in(outputs: Sequence[Variable]) -> Counter[Variable]:
    return Counter([*outputs, *(x for node in toposort(outputs) for x in node.inputs)])


def only_adds(carry: Variable, total: Variable, uses: Counter[Variable]) -> bool:
    """Whether `total`, which is used once, is the carry with increments that nothing else reads."""
    own = [carry] if total is carry else versions(carry, total)
    is_read = sum(uses[x] for x in own) != 1 + sum(len(bases(x)) for x in own)
    writes = (x.owner.op for x in own if x.owner and is_write(x))
    return not is_read and all(getattr(op, "adds", False) for op in writes)
