"""Scalar expressions of loop indices, and the buffers that they read."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from symgrad.core import sizes
from symgrad.core.casting import cast_array
from symgrad.core.sizes import Atom, Polynomial, Shape, Size
from symgrad.core.types import MAX_RANK

# Every loop nest, and every array's element, is written in these indices, outermost first.
AXES: tuple[Polynomial, ...] = tuple(sizes.symbol(f"i{axis}") for axis in range(2 * MAX_RANK))
AXIS_SYMBOLS = frozenset(axis.atom for axis in AXES)
_Item = TypeVar("_Item")  # An expression, a size, or nested tuples of them.


class Storage(Enum):
    GIVEN = "given"  # An argument, or what a Python op returned. It is never written.
    CONSTANT = "constant"
    TEMPORARY = "temporary"
    RESULT = "result"
    SCRATCH = "scratch"  # A routine's working memory. Each thread has its own.
    WINDOW = "window"  # One iteration's part of a buffer that a loop fills.
    GROWING = "growing"  # One that a loop fills, whose size is not known until it has ended.


@dataclass(eq=False)
class Buffer:
    """Contiguous items, in C order."""

    dtype: str
    shape: Shape
    storage: Storage = Storage.TEMPORARY
    data: np.ndarray | None = None
    base: Buffer | None = None  # A window starts `offset` items into it.
    offset: Size = 0

    @property
    def size(self) -> Size:
        return sizes.product(self.shape)

    @property
    def item_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize


class Expression(Atom):
    """Its first operand is its dtype. One of dtype int64 can also be an atom of an index."""

    __slots__ = ()

    @property
    def dtype(self) -> str:
        return self.operands[0]


class Literal(Expression):
    __slots__ = ()

    @property
    def value(self) -> Any:
        return np.frombuffer(self.operands[1], self.dtype)[0].item()


class Position(Expression):
    """A size, as a number to compute with."""

    __slots__ = ()

    @property
    def size(self) -> Size:
        return self.operands[1]

    def rebuilt(self, operands: tuple[Any, ...]) -> Expression:
        return position(operands[1])


class Call(Expression):
    """A function that every back end has: a NumPy ufunc by name, "where" or "cast"."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return self.operands[1]

    @property
    def arguments(self) -> tuple[Expression, ...]:
        return self.operands[2:]

    def rebuilt(self, operands: tuple[Any, ...]) -> Expression:
        dtype, name, *arguments = operands
        if name == "where":
            return where(*arguments)
        return cast(arguments[0], dtype) if name == "cast" else Call(*operands)


class Load(Expression):
    """An item of a buffer that is seen with the given shape.

    Where the condition `mask` is 0 nothing is read, and the value is 0.
    """

    __slots__ = ("_offset",)
    _offset: Size

    @property
    def buffer(self) -> Buffer:
        return self.operands[1]

    @property
    def shape(self) -> Shape:
        return self.operands[2]

    @property
    def indices(self) -> Shape:
        return self.operands[3]

    @property
    def mask(self) -> Size:
        return self.operands[4]

    @property
    def offset(self) -> Size:
        if not hasattr(self, "_offset"):
            self._offset = flat_index(self.indices, self.shape)
        return self._offset

    def rebuilt(self, operands: tuple[Any, ...]) -> Expression:
        return literal(0, self.dtype) if operands[4] == 0 else Load(*operands)


def flat_index(indices: Shape, shape: Shape) -> Size:
    offset: Size = 0
    for index, length in zip(indices, shape, strict=True):
        offset = offset * length + index
    return offset


def long_axes(items: Shape, shape: Shape) -> Shape:
    """The items for the axes whose length is not known to be 1."""
    return tuple(item for item, length in zip(items, shape, strict=True) if length != 1)


def load(buffer: Buffer, indices: Shape, shape: Shape | None = None, mask: Size = 1) -> Load:
    shape = buffer.shape if shape is None else shape
    return Load(buffer.dtype, buffer, long_axes(shape, shape), long_axes(indices, shape), mask)


def literal(value: ArrayLike, dtype: str) -> Literal:
    return Literal(dtype, cast_array(np.asarray(value), dtype).tobytes())


def position(size: Size) -> Expression:
    if isinstance(size, int):
        return literal(size, "int64")
    return size.atom if isinstance(size.atom, Expression) else Position("int64", size)


def as_index(value: Expression) -> Size:
    """An int64 that is known not to be negative, as a size."""
    if isinstance(value, Literal):
        return value.value
    return value.size if isinstance(value, Position) else sizes.from_atom(value)


def holds(condition: Size) -> Expression:
    return cast(position(condition), "bool")


def call(name: str, *arguments: Expression, dtype: str | None = None) -> Expression:
    """The arguments share a dtype, which is also the result's unless that is given."""
    return Call(dtype or arguments[0].dtype, name, *arguments)


def compare(name: str, left: Expression, right: Expression) -> Expression:
    return call(name, left, right, dtype="bool")


def cast(value: Expression, dtype: str) -> Expression:
    if value.dtype == dtype:
        return value
    if isinstance(value, Literal):
        return literal(np.asarray(value.value, value.dtype), dtype)
    return Call(dtype, "cast", value)


def where(condition: Expression, if_true: Expression, if_false: Expression) -> Expression:
    if isinstance(condition, Literal):
        return if_true if condition.value else if_false
    return Call(if_true.dtype, "where", condition, if_true, if_false)


def masked(value: Expression, condition: Size) -> Expression:
    """`value`, reading nothing where the condition is 0. There, its result means nothing."""
    if condition == 1:
        return value

    def mask(atom: Atom) -> Atom:
        if isinstance(atom, Load) and atom.indices:
            return atom.rebuilt((*atom.operands[:4], both(atom.mask, condition)))
        return atom

    return sizes.transform(value, mask, {})


def both(first: Size, second: Size) -> Size:
    """The product of two conditions, without repeated factors."""
    terms = sizes.terms_of(first * second)
    if len(terms) > 1:
        return first * second
    return sizes.from_terms({tuple(dict.fromkeys(key)): item for key, item in terms.items()})


def within(index: Size, start: Size, stop: Size) -> Size:
    return sizes.at_most(start, index) * sizes.less(index, stop)


def at(item: _Item, indices: Shape) -> _Item:
    """`item`, with `indices` in place of the first axes."""
    pairs = zip(AXES, indices, strict=False)
    changes = {axis.atom: index for axis, index in pairs if axis != index}
    return sizes.substitute(item, changes) if changes else item


def loads_in(item: object) -> list[Load]:
    return [atom for atom in sizes.all_atoms(item) if isinstance(atom, Load)]


def linear_part(size: Size, axis: Polynomial) -> tuple[Size, Size] | None:
    """(step, rest) if `size` is step * axis + rest, and neither depends on the axis."""
    symbol, step, rest = axis.atom, {}, {}
    if symbol not in sizes.symbols_in(size):
        return 0, size
    for monomial, coefficient in sizes.terms_of(size).items():
        uses = [atom for atom in monomial if symbol in atom.symbols]
        if not uses:
            rest[monomial] = coefficient
        elif uses == [symbol]:
            step[tuple(atom for atom in monomial if atom is not symbol)] = coefficient
        else:
            return None
    return sizes.from_terms(step), sizes.from_terms(rest)
