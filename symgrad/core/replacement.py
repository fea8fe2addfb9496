"""Copies of a graph with some variables replaced."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from symgrad.core import trees
from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.gc_pause import with_gc_paused
from symgrad.core.source_line import inheriting
from symgrad.core.traversal import ancestors
from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Constant, Variable, toposort

Pairs: TypeAlias = Mapping[Variable, Any] | Iterable[tuple[Variable, Any]]


def as_pairs(pairs: Pairs | None, subject: str) -> list[tuple[Variable, Any]]:
    if hasattr(pairs, "ndim"):
        raise TypeError(f"{subject} must be a dict or a list of pairs, not one array")
    items: Any = list(pairs.items() if isinstance(pairs, Mapping) else pairs or ())
    for item in items:
        if not (
            isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], Variable)
        ):
            raise TypeError(f"{subject} must map variables to expressions, but it holds {item!r}")
    return items


def standing_for(old: Variable, new: TensorLike, subject: str) -> Variable:
    """`new` as a variable, if it has the dtype and rank of `old` and can have its shape."""
    literal = type(new) is int or (type(new) is float and is_float(old.dtype))
    variable = as_tensor_variable(new, dtype=old.dtype if literal else None)
    is_data = isinstance(variable, Constant) and variable is not new
    if is_data and variable.dtype != old.dtype and np.can_cast(variable.dtype, old.dtype):
        variable = as_tensor_variable(new, dtype=old.dtype)
    if variable.dtype != old.dtype or variable.ndim != old.ndim:
        raise TypeError(f"{subject} for {old} must be {old.type}, but it is {variable.type}")
    if not old.type.admits(variable.type.shape):
        raise ValueError(
            f"{subject} for {old} must have shape {old.type.shape}, but has {variable.type.shape}"
        )
    return variable


def _changes_no_type(new: Variable, old: Variable) -> bool:
    """An integer scalar may be a length."""
    return new is old or (new.type == old.type and (old.ndim > 0 or is_float(old.dtype)))


def rebuilt(node: Apply, inputs: Sequence[Variable]) -> Apply:
    """The node on other inputs, with its output types worked out again where they may differ."""
    if all(map(_changes_no_type, inputs, node.inputs)):
        return node.with_inputs(inputs)
    if not hasattr(node.op, "shapes"):  # A user's make_node may take more than the node's inputs.
        return node.with_inputs(inputs)
    with inheriting(node.source):
        result = node.op.make_node(*inputs)
    for new, old in zip(result.outputs, node.outputs, strict=True):
        new.name, new.weak, new.recalled = old.name, old.weak, old.recalled
    return result


@with_gc_paused
def replaced(outputs: Sequence[Variable], replace: Mapping[Variable, Variable]) -> list[Variable]:
    """All replacements are made at once: the new expressions are not looked into."""
    copies = dict(replace)
    for node in toposort(outputs, replace):
        if any(variable in copies for variable in node.inputs):
            copy = rebuilt(node, [copies.get(variable, variable) for variable in node.inputs])
            for old, new in zip(node.outputs, copy.outputs, strict=True):
                copies.setdefault(old, new)
                # A derivative at another point is not the derivative of what was put there.
                if (origin := old.origin) and not origin.call.reading.is_derivative:
                    new.origin = origin._replace(
                        call=origin.call.changed(lambda x: copies.get(x, x))
                    )
    return [copies.get(output, output) for output in outputs]


def graph_replace(outputs: Any, replace: Pairs | None, strict: bool = True) -> Any:
    """`outputs`, in any containers, with the keys of `replace` swapped for its values.

    With `strict`, a key that is not in the graph is a ValueError.
    """
    variables, structure = trees.flatten(trees.listed(outputs))
    pairs = {
        old: standing_for(old, new, "the replacement") for old, new in as_pairs(replace, "replace")
    }
    if strict and (unused := pairs.keys() - set(ancestors(variables))):
        names = ", ".join(sorted(map(str, unused)))
        raise ValueError(f"cannot replace {names}: not in the graph (strict=False allows that)")
    results = replaced(variables, pairs)
    return trees.unflatten(structure, results)


def clone_replace(output: Any, replace: Pairs | None = None) -> Any:
    """`graph_replace`, ignoring keys that are not in the graph."""
    return graph_replace(output, replace, strict=False)
