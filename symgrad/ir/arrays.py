"""Arrays as expressions of their indices. A view is index arithmetic, and moves no data."""

from __future__ import annotations

import functools
import itertools

from symgrad.core import sizes
from symgrad.core.records import value_record
from symgrad.core.sizes import Shape, Size
from symgrad.ir import expressions as ir
from symgrad.ir.expressions import AXES, AXIS_SYMBOLS, Buffer, Expression, Load, long_axes


def axes_of(shape: Shape) -> Shape:
    """The index of each axis, which is 0 for an axis of length 1."""
    return tuple(0 if length == 1 else axis for axis, length in zip(AXES, shape, strict=False))


def stretched(index: Size, length: Size, target: Size) -> Size:
    """The index into an axis that is broadcast to length `target`."""
    return index if length == target else index * sizes.less(1, length)


def either(left: Size, right: Size) -> Size:
    """The length that two lengths broadcast to, given that they do."""
    if left in (1, right) or (isinstance(right, int) and right != 1):
        return right
    if right == 1 or isinstance(left, int):
        return left
    return sizes.maximum(left, right) * sizes.less(0, sizes.minimum(left, right))


def broadcast_shape(*shapes: Shape) -> Shape:
    columns = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return tuple(functools.reduce(either, column) for column in columns)[::-1]


@value_record
class Array:
    shape: Shape
    element: Expression

    @classmethod
    def of(cls, buffer: Buffer, shape: Shape | None = None) -> Array:
        """All of a buffer, perhaps in another shape."""
        shape = buffer.shape if shape is None else shape
        return cls(shape, ir.load(buffer, AXES[: len(shape)], shape))

    @property
    def dtype(self) -> str:
        return self.element.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    def at(self, *indices: Size) -> Expression:
        pairs = zip(indices, self.shape, strict=True)
        return ir.at(self.element, tuple(0 if length == 1 else index for index, length in pairs))

    def address(self, *indices: Size) -> Load:
        """An item of an array that is in memory, as a routine's argument."""
        item = self.at(*indices)
        assert isinstance(item, Load)
        return item

    def astype(self, dtype: str) -> Array:
        return Array(self.shape, ir.cast(self.element, dtype))

    def swapped(self, first: int = -2, second: int = -1) -> Array:
        """With two axes exchanged, by default those of its matrices."""
        order = list(range(self.rank))
        order[first], order[second] = order[second], order[first]
        shape = tuple(self.shape[axis] for axis in order)
        indices = axes_of(shape)
        return Array(shape, self.at(*(indices[axis] for axis in order)))

    def broadcast(self, shape: Shape, indices: Shape | None = None) -> Expression:
        """The element of this array when broadcast to `shape`, at `indices` or at the axes."""
        first = len(shape) - self.rank
        indices = AXES[first : len(shape)] if indices is None else indices[first:]
        return self.at(*map(stretched, indices, self.shape, shape[first:]))

    @property
    def buffer(self) -> Buffer | None:
        """The buffer whose items this is, all of them and in order."""
        item = self.element
        if (
            isinstance(item, Load)
            and item.mask == 1
            and item.shape == long_axes(self.shape, self.shape)
            and item.indices == long_axes(AXES[: self.rank], self.shape)
        ):
            return item.buffer
        return None

    def steps(self) -> Shape | None:
        """How many items apart neighbours are along each axis, if this is a strided view."""
        if not isinstance(self.element, Load) or self.element.mask != 1:
            return None
        parts = [ir.linear_part(self.element.offset, axis) for axis in AXES[: self.rank]]
        steps = tuple(part[0] for part in parts if part)
        plain = len(steps) == self.rank and not sizes.symbols_in(steps) & AXIS_SYMBOLS
        return steps if plain else None
