"""Reading shapes, rearranging axes and joining arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from symgrad.core.conversion import Axes, IntegerLike, ShapeLike, TensorLike, as_tensor_variable
from symgrad.core.methods import trace
from symgrad.core.types import DTypeLike, is_integer
from symgrad.core.variable import Constant, Variable
from symgrad.ops.arguments import fixed_integer, integer_scalar, items_of, one_axis, some_axes
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.slicing import Concatenate
from symgrad.ops.views import (
    BroadcastTo,
    Reshape,
    SpecifyShape,
    length,
    lengths,
    shuffle,
    with_axes,
)
from symgrad.tensor.shape_vector import shape_vector

__all__ = [
    "broadcast_to", "concatenate", "expand_dims", "flatten", "moveaxis", "reshape", "shape",
    "shape_padleft", "shape_padright", "specify_shape", "squeeze", "stack", "swapaxes", "transpose",
]  # fmt: skip

# A shape in which None leaves a length open.
PartialShape: TypeAlias = ShapeLike | Sequence[IntegerLike | None]


def as_lengths(shape: ShapeLike, rank: int | None = None) -> list[Variable]:
    """A shape argument as integer scalars. `rank` is the length of a vector that declares none."""
    if isinstance(shape, Constant):
        shape = shape.data
    if isinstance(shape, Variable) and shape.ndim:
        if shape.ndim > 1 or not is_integer(shape.dtype):
            raise TypeError(f"a shape must be an integer vector, but {shape} is {shape.type}")
        if shape.type.shape[0] is None and rank is None:
            raise TypeError(
                f"the length of the shape vector {shape} is not declared, so the result's rank is "
                "unknown: declare it, or pass a tuple of scalars"
            )
        if shape.type.shape[0] is None:
            shape = SpecifyShape((0,))(shape, rank)
    items = [integer_scalar(item, "a length") for item in items_of(shape)]
    if rank is not None and len(items) != rank:
        raise ValueError(f"the shape must have {rank} lengths, but {shape} has {len(items)}")
    return items


def shape(x: TensorLike) -> Variable:
    """The lengths of x, as an int64 vector that joins, compares and unpacks as a tuple does.

    Its items are weak, like Python integers.
    """
    return shape_vector(lengths(as_tensor_variable(x)))


def size(x: TensorLike, axis: Axes | None = None) -> Variable:
    """The number of items, in all or along some axes, as a weak integer."""
    x = as_tensor_variable(x)
    factors = [length(x, index) for index in some_axes(axis, x.ndim)]
    return functools.reduce(operator.mul, factors or [length(with_axes(x, [0]), 0)])


def reshape(x: TensorLike, shape: ShapeLike, *, ndim: int | None = None) -> Variable:
    """x in a new shape, where one length may be -1. `ndim` is the length of a shape vector."""
    return Reshape()(x, *as_lengths(shape, ndim))


def flatten(x: TensorLike, ndim: int = 1) -> Variable:
    """x with its trailing axes merged, so that `ndim` are left."""
    x, ndim = as_tensor_variable(x), fixed_integer(ndim, "ndim")
    if not 1 <= ndim <= max(x.ndim, 1):
        raise ValueError(f"cannot flatten an array of {x.ndim} axes to {ndim}")
    if x.ndim == ndim:
        return x
    return Reshape()(x, *lengths(x)[: ndim - 1], size(x, range(ndim - 1, x.ndim)))


def transpose(x: TensorLike, axes: Axes | None = None) -> Variable:
    """x with its axes in the given order, by default reversed."""
    x = as_tensor_variable(x)
    order = range(x.ndim)[::-1] if axes is None else some_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"transpose needs all {x.ndim} axes of {x}, but got {axes}")
    return shuffle(x, order)


def swapaxes(x: TensorLike, axis1: int, axis2: int) -> Variable:
    """x with two axes exchanged."""
    x = as_tensor_variable(x)
    first, second = one_axis(axis1, x.ndim), one_axis(axis2, x.ndim)
    return shuffle(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


def moveaxis(x: TensorLike, source: Axes, destination: Axes) -> Variable:
    """x with some axes moved to new positions, and the others in their old order."""
    x = as_tensor_variable(x)
    sources, targets = some_axes(source, x.ndim), some_axes(destination, x.ndim)
    if len(sources) != len(targets):
        raise ValueError(f"source {source} and destination {destination} differ in length")
    moved = dict(zip(targets, sources, strict=True))
    others = (axis for axis in range(x.ndim) if axis not in sources)
    return shuffle(x, [moved[axis] if axis in moved else next(others) for axis in range(x.ndim)])


def dimshuffle(x: TensorLike, pattern: Iterable[int | str]) -> Variable:
    x, pattern = as_tensor_variable(x), list(pattern)
    if any(isinstance(item, str) and item != "x" for item in pattern):
        raise ValueError(f'a dimshuffle pattern holds axes and "x", not {pattern}')
    axes = iter(some_axes([item for item in pattern if not isinstance(item, str)], x.ndim))
    return shuffle(x, [item if isinstance(item, str) else next(axes) for item in pattern])


def squeeze(x: TensorLike, axis: Axes | None = None) -> Variable:
    """x without some axes of length 1: by default, those that are declared to have it.

    If there are none, and some length is undeclared, `axis` must be given.
    """
    x = as_tensor_variable(x)
    if axis is None and None in x.type.shape and (trace.get() or 1 not in x.type.shape):
        raise ValueError(
            f"squeeze cannot know which axes of {x}, which is {x.type}, have length 1: "
            "pass axis, as in squeeze(x, axis=-1), or declare the lengths"
        )
    dropped = some_axes(np.flatnonzero(x.broadcastable) if axis is None else axis, x.ndim)
    return shuffle(x, [index for index in range(x.ndim) if index not in dropped])


def expand_dims(x: TensorLike, axis: Axes) -> Variable:
    """x with new axes of length 1, at these positions of the result."""
    x, axes = as_tensor_variable(x), axis if isinstance(axis, list | tuple | range) else [axis]
    return with_axes(x, some_axes(axes, x.ndim + len(axes)))


def _count(n_ones: int) -> int:
    if (count := fixed_integer(n_ones, "n_ones")) < 0:
        raise ValueError(f"n_ones cannot be negative, but it is {count}")
    return count


def shape_padleft(x: TensorLike, n_ones: int = 1) -> Variable:
    """x with new leading axes of length 1."""
    return expand_dims(x, range(_count(n_ones)))


def shape_padright(x: TensorLike, n_ones: int = 1) -> Variable:
    """x with new trailing axes of length 1."""
    return expand_dims(x, range(-_count(n_ones), 0))


def broadcast_to(x: TensorLike, shape: ShapeLike) -> Variable:
    """x broadcast to a shape. The gradient with respect to the shape is undefined."""
    return BroadcastTo(explicit=True)(x, *as_lengths(shape))


def specify_shape(x: TensorLike, shape: PartialShape) -> Variable:
    """x, with its lengths checked and made known. None leaves a length open."""
    x = as_tensor_variable(x)
    items = shape if isinstance(shape, Sequence) else as_lengths(shape, x.ndim)
    if len(items) != x.ndim:
        raise ValueError(f"the shape must have {x.ndim} lengths, but {shape} has {len(items)}")
    given = {axis: item for axis, item in enumerate(items) if item is not None}
    return SpecifyShape(tuple(given))(x, *as_lengths(list(given.values()))) if given else x


def _parts(arrays: Iterable[TensorLike], dtype: DTypeLike) -> list[Variable]:
    items = list(arrays)
    if not items:
        raise ValueError("need at least one array to join")
    if dtype is not None:
        return [cast(item, dtype) for item in items]
    parts = [as_tensor_variable(item) for item in items]
    # A Python float must not be rounded to floatX on its way into a wider result.
    dtype = common_dtype([part.dtype for part in parts])
    return [cast(x, dtype) if type(x) is float else y for x, y in zip(items, parts, strict=True)]


def concatenate(
    arrays: Iterable[TensorLike], axis: int | None = 0, *, dtype: DTypeLike = None
) -> Variable:
    """Arrays joined along an axis that they have. With axis=None they are flattened first."""
    parts = _parts(arrays, dtype)
    if axis is None:
        return Concatenate(0)(*map(flatten, parts))
    if not parts[0].ndim:
        raise ValueError("scalars have no axis to concatenate along: use stack")
    return Concatenate(one_axis(axis, parts[0].ndim))(*parts)


def stack(arrays: Iterable[TensorLike], axis: int = 0, *, dtype: DTypeLike = None) -> Variable:
    """Arrays of one shape, joined along a new axis."""
    parts = _parts(arrays, dtype)
    if len({part.ndim for part in parts}) > 1:
        raise TypeError(f"cannot stack arrays of ranks {[part.ndim for part in parts]}")
    axis = one_axis(axis, parts[0].ndim + 1)
    return Concatenate(axis)(*(with_axes(part, [axis]) for part in parts))
