"""Maps a plain function over an axis of its arguments."""

from __future__ import annotations

from typing import Any

from symgrad.core import trees
from symgrad.core.conversion import as_tensor_variable
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable
from symgrad.func.compiling import Plain, compiling
from symgrad.graph import vectorize_graph
from symgrad.ops.checks import if_equal
from symgrad.ops.views import length, spread
from symgrad.tensor import moveaxis

_UNEQUAL = "the mapped axes have the lengths {} and {}"


def _axes(axes: Any, tree: Any, subject: str, model: str) -> list[int | None]:
    """One for each leaf of the tree. An axis serves all that the tree has in its place."""
    own, structure = trees.flatten(axes)
    parts = trees.matched(structure, tree, model, subject)
    return [axis for axis, part in zip(own, parts, strict=True) for _ in trees.flatten(part)[0]]


def _rows(leaf: Any, axis: int) -> Variable:
    x = as_tensor_variable(leaf)
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"vmap cannot map axis {axis} of {x.type}: give None in in_axes for it")
    return moveaxis(x, axis, 0)


def _placed(y: Variable, rows: Variable, axis: int | None, size: Variable) -> Variable:
    """`rows` is y for each row, or once if it is the same for all."""
    if axis is None and rows.ndim > y.ndim:
        raise ValueError("out_axes has None for a result that depends on a mapped argument")
    return rows if axis is None else moveaxis(spread(rows, rows.ndim > y.ndim, size), 0, axis)


def vmap(fn: Plain, in_axes: Any = 0, out_axes: Any = 0) -> Plain:
    """`fn` for each index along an axis of its arguments, with the results stacked.

    An entry of `in_axes` is that axis, or None for an argument that all share. Keyword arguments
    are mapped along their first axis.
    """

    def mapped(*arguments: Any, **keywords: Any) -> Any:
        leaves, structure = trees.flatten((arguments, keywords))
        axes = _axes((in_axes, 0), (arguments, keywords), "in_axes", "the arguments")
        batches: dict[Variable, Variable] = {}
        for place, (leaf, axis) in enumerate(zip(leaves, axes, strict=True)):
            if axis is not None and not isinstance(leaf, bool | str | None):
                rows = _rows(leaf, axis)
                leaves[place] = TensorType(rows.dtype, rows.type.shape[1:])()
                batches[leaves[place]] = rows
        if not batches:
            raise ValueError("vmap needs an argument to map over")
        first, *others = batches.values()
        for rows in others:
            first = if_equal(first, length(first, 0), length(rows, 0), "vmap", _UNEQUAL)
        batches[next(iter(batches))], size = first, length(first, 0)
        given, named = trees.unflatten(structure, leaves)
        results, layout = trees.flatten(result := fn(*given, **named))
        ys = [y if y is None else as_tensor_variable(y) for y in results]
        stacks = iter(vectorize_graph([y for y in ys if y is not None], batches))
        pairs = zip(ys, _axes(out_axes, result, "out_axes", "the result"), strict=True)
        return trees.unflatten(
            layout, (y if y is None else _placed(y, next(stacks), axis, size) for y, axis in pairs)
        )

    return compiling(mapped, fn)
