"""NumPy's indexing, and updates through an index."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import Literal, TypeAlias, TypeGuard

import numpy as np

from symgrad.core.conversion import TensorLike, as_tensor_variable, constant
from symgrad.core.origins import printed
from symgrad.core.shapes import clamped
from symgrad.core.types import is_float
from symgrad.core.variable import Constant, Variable
from symgrad.ops.arguments import integer_scalar, one_axis
from symgrad.ops.arithmetic import clip, where
from symgrad.ops.checks import if_equal
from symgrad.ops.elementwise import cast
from symgrad.ops.gathering import Gather, Scatter, indices_along
from symgrad.ops.searching import nonzero_indices
from symgrad.ops.slicing import UpdateSlice, along, sliced, split_key
from symgrad.ops.views import DimShuffle, length, shuffle, with_axes
from symgrad.tensor.shape_vector import part_of_shape
from symgrad.tensor.shapes import flatten, shape_padright, squeeze

__all__ = ["inc_subtensor", "set_subtensor", "take", "take_along_axis"]

TakeMode: TypeAlias = Literal["raise", "wrap", "clip"]
# An item of a key as the user writes it, and then once its numbers and arrays are variables.
_KeyItem: TypeAlias = TensorLike | slice | EllipsisType | None
_Entry: TypeAlias = Variable | slice | EllipsisType | None
_WHOLE = slice(None)


def _index(item: TensorLike) -> Variable:
    if isinstance(item, list | tuple | range) and not len(item):
        return constant([], dtype="int64")
    index = as_tensor_variable(clamped(item) if type(item) is int else item)
    if is_float(index.dtype):
        raise IndexError(f"an index must hold integers or bools, but {index} is {index.type}")
    return index


def _bound(item: TensorLike | None) -> Variable | None:
    if item is None:
        return None
    return integer_scalar(clamped(item) if type(item) is int else item, "the bound of a slice")


def _entry(item: _KeyItem) -> _Entry:
    if isinstance(item, slice):
        return slice(_bound(item.start), _bound(item.stop), _bound(item.step))
    return item if item is None or item is Ellipsis else _index(item)


def _is_array(entry: _Entry) -> TypeGuard[Variable]:
    return isinstance(entry, Variable) and entry.ndim > 0


def _is_whole(entry: _Entry) -> bool:
    return isinstance(entry, slice) and entry.start is entry.stop is entry.step is None


def _is_mask(entry: _Entry) -> TypeGuard[Variable]:
    return isinstance(entry, Variable) and entry.dtype == "bool"


def _axes_used(entry: _Entry) -> int:
    return entry.ndim if _is_mask(entry) else int(entry is not None and entry is not Ellipsis)


def _adjacent(indices: list[int]) -> bool:
    return indices[-1] - indices[0] == len(indices) - 1


def _is_one_gather(entries: Sequence[_Entry]) -> bool:
    """Whether the key is index arrays and integers side by side, and otherwise whole axes."""
    used = [axis for axis, entry in enumerate(entries) if not _is_whole(entry)]
    are_indices = all(isinstance(entries[axis], Variable) for axis in used)
    return are_indices and any(map(_is_array, entries)) and _adjacent(used)


def _expanded(x: Variable, entries: list[_Entry]) -> list[_Entry]:
    """A key whose entries cover each axis of x, without an ellipsis."""
    ellipses = [index for index, entry in enumerate(entries) if entry is Ellipsis]
    used = sum(map(_axes_used, entries))
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis (...)")
    if used > x.ndim:
        raise IndexError(f"too many indices: {x} has {x.ndim} axes, but {used} were indexed")
    index = ellipses[0] if ellipses else len(entries)
    return [*entries[:index], *[_WHOLE] * (x.ndim - used), *entries[index + 1 :]]


def _fitting_masks(x: Variable, entries: list[_Entry]) -> tuple[Variable, list[int]]:
    """x once its masks have the right shapes, and the axes that scalar masks add to it."""
    axis = 0
    added: list[int] = []
    for entry in _expanded(x, entries):
        if _is_mask(entry):
            if not entry.ndim:
                added.append(axis + len(added))
            for own in range(entry.ndim):
                template = f"axis {axis + own} has length {{}}, but its boolean mask has {{}}"
                pair = length(x, axis + own), length(entry, own)
                x = if_equal(x, *pair, "indexing", template, IndexError)
        axis += _axes_used(entry)
    return x, added


def _without_masks(entries: list[_Entry]) -> list[_Entry]:
    result: list[_Entry] = []
    for entry in entries:
        if _is_mask(entry):
            result += nonzero_indices(entry if entry.ndim else with_axes(entry, [0]))
        else:
            result.append(entry)
    return result


class Selection:
    """A key as four steps, which an update takes backwards.

    They are: slice by `basic`, bring the array-indexed axes together by `grouping`, gather
    `arrays` from `axis` on, and put the axes where NumPy has them by `arrangement`.
    A mask stands for the indices of its true items, and a scalar one indexes an `added` axis.
    """

    def __init__(self, x: Variable, key: _KeyItem | tuple[_KeyItem, ...]) -> None:
        self.key = key
        given = [_entry(item) for item in (key if isinstance(key, tuple) else (key,))]
        self.mask = given[0] if len(given) == 1 and _is_mask(given[0]) else None
        self.whole, self.added = _fitting_masks(x, given)
        given = _without_masks(given)
        entries = _expanded(with_axes(x, self.added), given)
        indexing = [entry for entry in entries if isinstance(entry, Variable | slice)]
        # In x[i, 0], an update that took the column first would copy all of it.
        joins_integers = _is_one_gather(indexing)

        def is_array(entry: _Entry) -> TypeGuard[Variable]:
            return _is_array(entry) or (joins_integers and isinstance(entry, Variable))

        self.basic = [_WHOLE if is_array(entry) else entry for entry in indexing]
        while self.basic and _is_whole(self.basic[-1]):
            self.basic.pop()
        self.arrays = [entry for entry in entries if is_array(entry)]

        remaining = [entry for entry in entries if isinstance(entry, slice) or is_array(entry)]
        indexed = [axis for axis, entry in enumerate(remaining) if is_array(entry)]
        others = [axis for axis in range(len(remaining)) if axis not in indexed]
        self.axis = indexed[0] if indexed else 0
        self.grouping = [*others[: self.axis], *indexed, *others[self.axis :]]

        rank = max((array.ndim for array in self.arrays), default=0)
        picked = range(self.axis, self.axis + rank)
        plain = (axis for axis in range(len(others) + rank) if axis not in picked)
        self.arrangement: list[int | Literal["x"]] = [
            "x" if entry is None else next(plain)
            for entry in entries
            if not isinstance(entry, Variable)
        ]
        if self.arrays:
            # NumPy counts integers as arrays here, and an ellipsis separates even if it is empty.
            together = _adjacent(_advanced_positions(given))
            index = _advanced_positions(entries)[0] if together else 0
            self.arrangement[index:index] = picked

    def _part(self, x: Variable) -> Variable:
        return sliced(x, self.basic) if self.basic else x

    def read(self) -> Variable:
        x = with_axes(self.whole, self.added)
        result = self._part(x)
        if self.arrays:
            result = Gather(self.axis)(shuffle(result, self.grouping), *self.arrays)
        result = shuffle(result, self.arrangement)
        return sliced(x, ()) if result is x else result

    def write(self, y: Variable, adds: bool) -> Variable:
        x = self.whole
        if (
            self.mask is not None and not y.ndim
        ):  # This fuses, and needs no count of the true items.
            mask = shape_padright(self.mask, x.ndim - self.mask.ndim)
            return where(mask, x + y if adds else y, x)
        return squeeze(self._written(with_axes(x, self.added), y, adds), self.added)

    def _written(self, x: Variable, y: Variable, adds: bool) -> Variable:
        y = self._unarranged(y)
        if self.arrays:
            part = shuffle(self._part(x), self.grouping)
            part = Scatter(self.axis, adds)(part, y, *self.arrays)
            y, adds = shuffle(part, np.argsort(self.grouping).tolist()), False
            if not self.basic:
                return y
        layout, bounds = split_key(self.basic)
        return UpdateSlice(layout, adds)(x, y, *bounds)

    def _unarranged(self, y: Variable) -> Variable:
        rank = len(self.arrangement)
        if y.ndim > rank:  # As in NumPy, extra leading axes are dropped if their length is 1.
            y = shuffle(y, range(y.ndim - rank, y.ndim))
        if not y.ndim or self.arrangement == list(range(rank)):
            return y
        inverse = DimShuffle(tuple(self.arrangement)).inverse(rank - self.arrangement.count("x"))
        return shuffle(with_axes(y, range(rank - y.ndim)), inverse)


def _advanced_positions(entries: list[_Entry]) -> list[int]:
    return [index for index, entry in enumerate(entries) if isinstance(entry, Variable)]


def getitem(x: Variable, key: _KeyItem | tuple[_KeyItem, ...]) -> Variable:
    selection = Selection(x, key)
    result = selection.read()
    if x.ndim == 1 and not selection.arrays and "x" not in selection.arrangement:
        part = part_of_shape(x, selection.basic[0] if selection.basic else _WHOLE)
        result = result if part is None else part
    result.selection = selection
    return result


def new_values(y: TensorLike, dtype: str) -> Variable:
    """y in the dtype of the array that it is written to."""
    variable = as_tensor_variable(y)
    literal = isinstance(variable, Constant) and type(y) in (int, float, list, tuple)
    if (literal or variable.weak) and dtype != "bool":
        fits = is_float(dtype) or not is_float(variable.dtype)
    else:
        fits = np.can_cast(variable.dtype, dtype)
    if not fits:
        raise TypeError(
            f"cannot write {variable.dtype} values to an array of {dtype} without losing "
            "precision: cast one of them with astype"
        )
    return constant(y, dtype=dtype) if literal else cast(variable, dtype)


def _updated(part: Variable, y: TensorLike, adds: bool) -> Variable:
    if not isinstance(part, Variable) or part.selection is None:
        raise TypeError(f"the part to update must be written as x[index], but it is {part}")
    return part.selection.write(new_values(y, part.dtype), adds)


def set_subtensor(part: Variable, y: TensorLike) -> Variable:
    """For `part = x[i]`, x with that part replaced by y. Of repeated writes, the last stays."""
    return _updated(part, y, adds=False)


def inc_subtensor(part: Variable, y: TensorLike) -> Variable:
    """For `part = x[i]`, x with y added to that part, once for each time an index occurs."""
    return _updated(part, y, adds=True)


def take(
    x: TensorLike, indices: TensorLike, axis: int | None = None, mode: TakeMode = "raise"
) -> Variable:
    """The items of x at `indices` along an axis, or of x flattened.

    An index out of range is an error, or with mode "wrap" or "clip" is brought into range.
    """
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f'mode must be "raise", "wrap" or "clip", not {mode!r}')
    x = flatten(x) if axis is None else as_tensor_variable(x)
    axis, indices = one_axis(0 if axis is None else axis, x.ndim), _index(indices)
    if _is_mask(indices):  # NumPy takes bools for 0 and 1 here.
        indices = cast(indices, "int64")
    if mode != "raise":
        indices, total = cast(indices, "int64"), length(x, axis)
        indices = indices % total if mode == "wrap" else clip(indices, 0, total - 1)
    return getitem(x, along(axis, indices))


@printed()
def take_along_axis(x: TensorLike, indices: TensorLike, axis: int | None = -1) -> Variable:
    """From each line of x along an axis, the items at the matching line of `indices`."""
    x, indices = flatten(x) if axis is None else as_tensor_variable(x), _index(indices)
    if _is_mask(indices):
        raise IndexError(f"take_along_axis takes integers, but {indices} is {indices.type}")
    if indices.ndim != x.ndim:
        raise ValueError(f"the indices must have {x.ndim} axes as x has, not {indices.ndim}")
    axis = one_axis(0 if axis is None else axis, x.ndim)
    return getitem(x, tuple(indices_along(x, indices, axis)))
