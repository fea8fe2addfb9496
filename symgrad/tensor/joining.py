"""NumPy's ways to join arrays and to cut them apart, and grids."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Literal

from symgrad.core.conversion import ShapeLike, TensorLike, as_tensor_variable
from symgrad.core.types import DTypeLike, is_several
from symgrad.core.variable import Variable
from symgrad.ops.arguments import as_arrays, fixed_integer, one_axis
from symgrad.ops.arithmetic import minimum
from symgrad.ops.slicing import along
from symgrad.ops.views import length, with_axes
from symgrad.tensor.rearranging import atleast_1d, atleast_2d, broadcast_arrays
from symgrad.tensor.shapes import concatenate, flatten, shape_padleft, transpose

__all__ = [
    "append", "array_split", "block", "column_stack", "hstack", "meshgrid", "ravel", "unstack",
    "vstack",
]  # fmt: skip


def parts_of(arrays: Iterable[TensorLike]) -> list[Variable]:
    if not (items := list(arrays)):
        raise ValueError("need at least one array to join")
    return as_arrays(*items)


def hstack(tup: Iterable[TensorLike], *, dtype: DTypeLike = None) -> Variable:
    """Arrays joined along their second axis, or scalars and vectors joined end to end."""
    parts = [atleast_1d(x) for x in parts_of(tup)]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


def vstack(tup: Iterable[TensorLike], *, dtype: DTypeLike = None) -> Variable:
    """Arrays joined along their first axis. A vector is one row."""
    return concatenate(map(atleast_2d, parts_of(tup)), dtype=dtype)


def column_stack(tup: Iterable[TensorLike]) -> Variable:
    """Arrays joined along their second axis. A vector is one column."""
    return concatenate([with_axes(x, range(x.ndim, 2)) for x in parts_of(tup)], 1)


def append(arr: TensorLike, values: TensorLike, axis: int | None = None) -> Variable:
    """`values` joined to the end of an axis. With axis=None both are flattened first."""
    return concatenate([arr, values], axis)


def _blocks(item: TensorLike, depth: int = 0) -> list[tuple[TensorLike, int]]:
    """The arrays in nested lists, each with its depth."""
    if isinstance(item, tuple):
        raise TypeError("block takes nested lists, not tuples")
    if not isinstance(item, list):
        return [(item, depth)]
    if not item:
        raise ValueError("a list of blocks cannot be empty")
    return [pair for part in item for pair in _blocks(part, depth + 1)]


def block(arrays: TensorLike) -> Variable:
    """Nested lists of arrays as one array. The innermost lists are joined along the last axis."""
    items, depths = zip(*_blocks(arrays), strict=True)
    if len(set(depths)) > 1:
        raise ValueError(f"all blocks must be nested equally deep, not {sorted(set(depths))}")
    parts = as_arrays(*items)
    rank = max(depths[0], *(x.ndim for x in parts))
    padded = (shape_padleft(x, rank - x.ndim) for x in parts)

    def joined(item: TensorLike, axis: int) -> Variable:
        if not isinstance(item, list):
            return next(padded)
        return concatenate([joined(part, axis + 1) for part in item], axis)

    return joined(arrays, -depths[0])


def array_split(ary: TensorLike, indices_or_sections: ShapeLike, axis: int = 0) -> list[Variable]:
    """An array cut at some indices, or into a fixed number of parts, the longer ones first."""
    x = as_tensor_variable(ary)
    axis = one_axis(axis, x.ndim)
    if is_several(indices_or_sections):
        cuts = list(indices_or_sections)
    elif (count := fixed_integer(indices_or_sections, "the number of parts")) > 0:
        least, spare = divmod(length(x, axis), count)
        cuts = [index * least + minimum(spare, index) for index in range(1, count)]
    else:
        raise ValueError(f"the number of parts must be positive, but it is {count}")
    return [x[along(axis, slice(*pair))] for pair in itertools.pairwise([None, *cuts, None])]


def unstack(x: TensorLike, *, axis: int = 0) -> tuple[Variable, ...]:
    """The slices along an axis, whose length must be declared."""
    x = as_tensor_variable(x)
    axis = one_axis(axis, x.ndim)
    if (count := x.type.shape[axis]) is None:
        raise TypeError(
            f"cannot unstack {x}, which is {x.type}: declare the length of axis {axis}, as "
            "specify_shape does"
        )
    return tuple(x[along(axis, as_tensor_variable(index))] for index in range(count))


def meshgrid(
    *xi: TensorLike, sparse: bool = False, indexing: Literal["xy", "ij"] = "xy"
) -> tuple[Variable, ...]:
    """Each vector, laid along its own axis of a grid. With "xy" the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f'indexing must be "xy" or "ij", not {indexing!r}')
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = tuple(
        with_axes(flatten(x), [axis for axis in axes if axis != own])
        for x, own in zip(xi, axes, strict=True)
    )
    return lines if sparse else broadcast_arrays(*lines)


def is_fortran(order: str | None) -> bool:
    """The orders "K" and "A" depend on a layout in memory, which a variable does not have."""
    if order not in ("C", "F", None):
        raise ValueError(f'the order of a variable\'s items is "C" or "F", not {order!r}')
    return order == "F"


def ravel(a: TensorLike, order: Literal["C", "F"] = "C") -> Variable:
    """The items as a vector. In C order the last index changes fastest, and in F the first."""
    return flatten(transpose(a) if is_fortran(order) else a)
