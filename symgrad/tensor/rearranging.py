"""Repeating, rolling, flipping and splitting."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from symgrad.core.conversion import Axes, IntegerLike, ShapeLike, TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.sizes import LIMIT
from symgrad.core.types import is_float, is_several
from symgrad.core.variable import Constant, Variable
from symgrad.ops.arguments import fixed_integer, integer_scalar, items_of, one_axis, some_axes
from symgrad.ops.checks import AtMost, if_equal
from symgrad.ops.cumulative import Cumulative
from symgrad.ops.elementwise import cast
from symgrad.ops.gathering import Gather
from symgrad.ops.ranges import positions
from symgrad.ops.reductions import total
from symgrad.ops.searching import SearchSorted
from symgrad.ops.slicing import Concatenate, along, sliced
from symgrad.ops.views import (
    BroadcastTo,
    Reshape,
    SpecifyShape,
    broadcast_length,
    length,
    lengths,
    with_axes,
)
from symgrad.tensor.shapes import as_lengths, flatten, shape_padleft

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "flip", "repeat", "roll", "split",
    "tile",
]  # fmt: skip


def _with_rank(arrays: Sequence[TensorLike], new_axes: dict[int, list[int]]) -> Any:
    results = tuple(with_axes(x, new_axes.get(x.ndim, [])) for x in map(as_tensor_variable, arrays))
    return results[0] if len(results) == 1 else results


def atleast_1d(*arrays: TensorLike) -> Any:
    """Each array, with a scalar made a vector. Several give a tuple."""
    return _with_rank(arrays, {0: [0]})


def atleast_2d(*arrays: TensorLike) -> Any:
    """Each array, with leading axes added until it has two. Several give a tuple."""
    return _with_rank(arrays, {0: [0, 1], 1: [0]})


def atleast_3d(*arrays: TensorLike) -> Any:
    """Each array with three axes or more: (n,) becomes (1, n, 1), and (m, n) becomes (m, n, 1)."""
    return _with_rank(arrays, {0: [0, 1, 2], 1: [0, 2], 2: [2]})


def broadcast_arrays(*arrays: TensorLike) -> tuple[Variable, ...]:
    """The arrays, broadcast to their common shape."""
    items = [as_tensor_variable(item) for item in arrays]
    rank = max((x.ndim for x in items), default=0)
    shape = [broadcast_length(items, axis) for axis in range(-rank, 0)]
    return tuple(BroadcastTo()(x, *shape) for x in items)


def resized_axis(value: Variable, model: Variable, axis: int, count: IntegerLike) -> Variable:
    """`value` broadcast to the model's shape, but with `count` items along one axis."""
    return BroadcastTo()(value, *lengths(model)[:axis], count, *lengths(model)[axis + 1 :])


@printed()
def tile(x: TensorLike, reps: ShapeLike) -> Variable:
    """x laid end to end, as many times along each of the last axes as `reps` says."""
    x, counts = as_tensor_variable(x), [cast(item, "int64") for item in as_lengths(reps)]
    x = shape_padleft(x, max(len(counts) - x.ndim, 0))
    first = x.ndim - len(counts)
    kept, pairs = lengths(x)[:first], list(zip(counts, lengths(x)[first:], strict=True))
    spaced = with_axes(x, range(first, first + 2 * len(counts), 2))
    copies = BroadcastTo()(spaced, *kept, *itertools.chain(*pairs))
    return Reshape()(copies, *kept, *(count * size for count, size in pairs))


@printed(no_slopes, when=lambda at: not isinstance(at.repeats, int))
def repeat(x: TensorLike, repeats: TensorLike, axis: int | None = None) -> Variable:
    """Each item along an axis, or of x flattened, several times over.

    `repeats` is one count for all items, or a vector with a count for each.
    """
    x, counts = flatten(x) if axis is None else atleast_1d(x), as_tensor_variable(repeats)
    axis = one_axis(0 if axis is None else axis, x.ndim)
    if counts.ndim > 1 or (is_float(counts.dtype) and counts.type.shape != (0,)):
        raise TypeError(f"repeats must be an integer or a vector of them, not {counts.type}")
    counts, shape = cast(counts, "int64"), lengths(x)
    if not counts.ndim:
        spaced = with_axes(x, [axis + 1])
        shape[axis] *= counts
        return Reshape()(resized_axis(spaced, spaced, axis + 1, counts), *shape)
    counts = BroadcastTo()(counts, shape[axis])
    negatives = total(cast(counts < 0, "int64"), [0])
    count = AtMost("repeat", "a count cannot be negative")(total(counts, [0]), negatives, 0)
    # The sum of the integers could wrap around to a plausible length.
    is_too_long = cast(total(cast(counts, "float64"), [0]) >= LIMIT, "int64")
    count = AtMost("repeat", "the counts add up to too long an array")(count, is_too_long, 0)
    return Gather(axis)(x, SearchSorted("right")(Cumulative("add")(counts), positions(count)))


def _items(value: TensorLike) -> list[TensorLike]:
    return items_of(value.data if isinstance(value, Constant) else value)


def _reduced_shift(shift: TensorLike, count: Variable) -> Variable:
    shift = integer_scalar(shift, "a shift")
    # No signed dtype holds every uint64, and a narrow one may not hold the count.
    return cast((shift if shift.dtype == "uint64" else cast(shift, "int64")) % count, "int64")


def _of_roll(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    back = tuple(-item for item in at.shift) if is_several(at.shift) else -at.shift
    return {"x": roll(g, back, at.axis)}


@printed(_of_roll)
def roll(x: TensorLike, shift: ShapeLike, axis: Axes | None = None) -> Variable:
    """x with its items moved up by `shift` along some axes, or flattened, and wrapping around."""
    x = as_tensor_variable(x)
    if axis is None:
        return Reshape()(roll(flatten(x), shift, 0), *lengths(x))
    shifts, axes = _items(shift), [one_axis(item, x.ndim) for item in _items(axis)]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"roll has {len(shifts)} shifts for {len(axes)} axes")
    for index in range(len(axes) if len(shifts) == 1 else len(shifts)):
        axis = axes[index % len(axes)]
        count = length(x, axis)
        cut = count - _reduced_shift(shifts[index % len(shifts)], count)
        parts = (sliced(x, along(axis, part)) for part in (slice(cut, None), slice(cut)))
        x = SpecifyShape((axis,))(Concatenate(axis)(*parts), count)
    return x


def _of_flip(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    return {"x": flip(g, at.axis)}


@printed(_of_flip)
def flip(x: TensorLike, axis: Axes | None = None) -> Variable:
    """x in reverse order along some axes, by default all."""
    x = as_tensor_variable(x)
    axes = some_axes(axis, x.ndim)
    return sliced(x, [slice(None, None, -1 if index in axes else None) for index in range(x.ndim)])


def split(x: TensorLike, splits_size: ShapeLike, n_splits: int, axis: int = 0) -> list[Variable]:
    """x cut along an axis into `n_splits` parts, whose lengths `splits_size` gives.

    The lengths must add up to the axis's. NumPy's `split` takes the indices of the cuts instead.
    """
    x = as_tensor_variable(x)
    axis, n_splits = one_axis(axis, x.ndim), fixed_integer(n_splits, "n_splits")
    counts = [cast(item, "int64") for item in as_lengths(splits_size, n_splits)]
    edges = list(itertools.accumulate(counts, initial=as_tensor_variable(0)))
    for count in counts:
        x = AtMost("split", "a length cannot be negative, but one is {}")(x, 0, count, count)
    template = "the lengths add up to {}, but the axis has length {}"
    x = if_equal(x, edges[-1], length(x, axis), "split", template)
    return [
        SpecifyShape((axis,))(sliced(x, along(axis, slice(*pair))), count)
        for pair, count in zip(itertools.pairwise(edges), counts, strict=True)
    ]
