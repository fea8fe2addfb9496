"""`==` and `!=` on variables, and the truth values that are known before a function runs."""

from __future__ import annotations

from typing import Any

from symgrad.core.conversion import as_tensor_variable
from symgrad.core.critical_sections import deferred
from symgrad.core.types import TensorType, is_integer
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops.arithmetic import equal, not_equal
from symgrad.ops.elementwise import Elementwise

tidied, Facts = deferred("symgrad.pipeline", "tidied"), deferred("symgrad.rewrites.facts", "Facts")


def compared(x: Variable, other: Any, is_equal: bool) -> Any:
    """`x == other` or `x != other`. Beside anything but numbers, Python falls back on identity."""
    is_numeric = isinstance(other, Variable | int | float | list | tuple | range)
    if not is_numeric and not hasattr(other, "__array__"):
        return NotImplemented
    op, variables = equal if is_equal else not_equal, [x]
    if isinstance(other, Variable):
        variables.append(other)
    if not all(isinstance(item.type, TensorType) for item in variables):
        return NotImplemented
    if not isinstance(other, Variable):
        return op(x, other)
    result = _even_if_shapes_clash(op, x, other)
    settled = settled_truth(result) if x.weak and other.weak else None
    result.truth = (x is other) == is_equal if settled is None else settled
    return result


def _even_if_shapes_clash(op: Elementwise, x: Variable, y: Variable) -> Variable:
    """`x in [y]` must not raise, so the error waits for a call that computes the comparison."""
    try:
        return op(x, y)
    except ValueError:
        kind = TensorType("bool", [None] * max(x.ndim, y.ndim))
        return Apply(op, [x, y], [kind()]).outputs[0]


def settled_truth(x: Variable) -> bool | None:
    """Whether a computed scalar is nonzero, if declared lengths and numbers decide that."""
    if x.owner is None or x.ndim:
        return None
    node, facts = x.owner, Facts(trusting=True)
    if node.op in (equal, not_equal) and all(is_integer(item.dtype) for item in node.inputs):
        left, right = map(facts.integer, node.inputs)
        if left == right:
            return node.op is equal
    return None if (value := settled_value(x)) is None else bool(value)


def settled_value(x: Variable) -> float | None:
    """A computed scalar's value, if declared lengths and numbers decide it."""
    if x.owner is None or x.ndim:
        return None
    (value,) = tidied([x], [])
    return value.data.item() if isinstance(value, Constant) else None


def all_equal(left: Any, right: Any) -> Variable | bool:
    """Whether two shapes are equal: a Python bool, if that is known already."""
    if len(left) != len(right):
        return False
    undecided: Variable | bool = True
    for pair in zip(left, right, strict=True):
        if any(item is None for item in pair):
            return False
        same = equal(*map(as_tensor_variable, pair))
        if (truth := settled_truth(same)) is False:
            return False
        if truth is None:
            undecided = same if undecided is True else undecided & same
    return undecided
