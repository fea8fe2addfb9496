"""Traced helpers for tiny matrices that are worked on together, one in each lane of a vector."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from symgrad.dialect.machine import vector_bytes
from symgrad.dialect.memory import Pointer, dtype_of, load, on_stack, store
from symgrad.dialect.primitives import any_lane, branch, int64, repeat, where, with_lane
from symgrad.dialect.value import Integer, Value, constant
from symgrad.routines._lanes import lesser

Index: TypeAlias = Integer | tuple[Integer, Integer]

LARGEST_ORDER = 8
_UNROLLED_ORDERS = 2, 3, 4  # These stay in registers. The others run the same source as loops.
# Lanes are filled one by one, so wider vectors would only lengthen unrolled code. Loops wait on the
# stack at each step, and several registers' worth hides that.
_UNROLLED_BYTES, _LOOPED_BYTES = 32, 128


def each(start: Integer, stop: Integer, body: Callable[[Integer], object], way: int = 1) -> None:
    """A loop, which is unrolled if its bounds are known. With `way` -1 it runs backwards."""
    first = start if way == 1 else stop - 1
    if isinstance(count := stop - start, int):
        for step in range(count):
            body(first + way * step)
        return

    def iterate(step: Value) -> list[Value]:
        body(first + way * step)
        return []

    repeat(count, iterate, [])


class Cells:
    """A matrix of vectors on the stack. One index means an item of its first row."""

    def __init__(self, group: "Group") -> None:
        self.lanes = group.lanes
        self.side = group.order if isinstance(group.order, int) else LARGEST_ORDER
        self.items = on_stack(dtype_of(group.zero), self.side**2 * self.lanes)

    def _offset(self, index: Index) -> Integer:
        row, column = index if isinstance(index, tuple) else (0, index)
        return (row * self.side + column) * self.lanes

    def __getitem__(self, index: Index) -> Value:
        return load(self.items, self._offset(index), self.lanes)

    def __setitem__(self, index: Index, item: Value) -> None:
        store(self.items, self._offset(index), self.lanes, item)


class Group:
    """As many matrices as there are lanes. Lanes past the end repeat the last matrix."""

    def __init__(self, dtype: str, order: Integer, members: list[Value], failed: Pointer) -> None:
        self.order, self.members, self.lanes, self._failed = order, members, len(members), failed
        self.zero = constant(0, dtype, self.lanes)
        self._scales = on_stack(dtype_of(self.zero), self.lanes)  # NaN where it failed, or 1.
        store(self._scales, 0, self.lanes, self.zero + 1)

    def read(self, items: Pointer, size: Integer, offset: Integer) -> Value:
        """That item of each member, where a member has `size` items."""
        vector = self.zero
        for lane, member in enumerate(self.members):
            vector = with_lane(vector, lane, (items + member * size)[offset])
        return vector

    def write(self, items: Pointer, size: Integer, offset: Integer, vector: Value) -> None:
        vector = vector * load(self._scales, 0, self.lanes)
        for lane, member in enumerate(self.members):
            (items + member * size)[offset] = vector[lane]

    def everywhere(self, body: Callable[[Integer, Integer], object]) -> None:
        each(0, self.order, lambda row: each(0, self.order, partial(body, row)))

    def loaded(self, items: Pointer, is_flipped: Integer = 0) -> Cells:
        cells, order = Cells(self), self.order
        down, across = order + is_flipped * (1 - order), 1 + is_flipped * (order - 1)

        def fill(row: Integer, column: Integer) -> None:
            cells[row, column] = self.read(items, order * order, row * down + column * across)

        self.everywhere(fill)
        return cells

    def stored(self, items: Pointer, item: Callable[[Integer, Integer], Value]) -> None:
        n = self.order
        self.everywhere(lambda row, at: self.write(items, n * n, row * n + at, item(row, at)))

    def fail_if(self, mask: Value) -> None:
        """All that is written for those members from now on is NaN."""
        store(self._scales, 0, self.lanes, where(mask, math.nan, load(self._scales, 0, self.lanes)))
        self._failed[0] |= int64(any_lane(mask))


def in_groups(dtype: str, count: Integer, order: Integer, body: Callable[[Group], None]) -> int:
    """Runs the body on all `count` matrices. Returns 1 if it failed for any, and else 0."""
    (failed := on_stack(int64, 1))[0] = 0

    def run(order: Integer) -> None:
        width = min(vector_bytes(), _UNROLLED_BYTES) if isinstance(order, int) else _LOOPED_BYTES
        lanes = width // np.dtype(dtype).itemsize

        def group(number: Integer) -> None:
            members = [lesser(number * lanes + lane, count - 1) for lane in range(lanes)]
            body(Group(dtype, order, members, failed))

        each(0, (count + lanes - 1) // lanes, group)

    def choose(known: int, *others: int) -> None:
        otherwise = partial(choose, *others) if others else partial(run, order)
        branch(order == known, partial(run, known), otherwise)

    choose(*_UNROLLED_ORDERS)
    return failed[0]
