"""Matrix products. They stand in for BLAS, whose threads would compete with ours.

Whichever tile holds it, an item of the result is summed in the same order: term by term within a
slice of the inner axis, then slice by slice. So the split into parts cannot change its bits, and
long sums stay accurate.

A matrix is a tuple: its pointer, its step along the result, and its step along the inner axis.
"""

import operator
from itertools import product
from typing import Any

import numpy as np

from symgrad.backends.cpu.routines._lanes import greater, lesser, transpose
from symgrad.backends.dialect.machine import HAS_MASKS, VECTOR_BYTES, VECTOR_REGISTERS
from symgrad.backends.dialect.memory import Pointer, dtype_of, load, on_stack, store
from symgrad.backends.dialect.primitives import (
    across_lanes,
    branch,
    first_lanes,
    int64,
    multiply_add,
    repeat,
    where,
)
from symgrad.backends.dialect.source import numba_function
from symgrad.backends.dialect.value import Value, constant, splat

Matrix = tuple[Pointer, Value, Value]

# The sums of a tile, of _ROWS rows by _VECTORS vectors, take three quarters of the registers.
_ROWS, _VECTORS = 6, VECTOR_REGISTERS // 8
_SLICE = 256  # A tile's rows of `a` stay in the first cache,
_PANELS = 384 // VECTOR_BYTES // (1 if HAS_MASKS else 2)  # and these panels of `b` in the second.
_DOTS = 4


def _lanes(items: Pointer) -> int:
    return VECTOR_BYTES // np.dtype(items.dtype).itemsize


def _pieces(length: Any, piece: Any) -> Any:
    return (length + piece - 1) // piece


@numba_function
def matmul(
    a: Any, b: Any, out: Any, rows: int, columns: int, inner: int,
    a_row_step: int, a_inner_step: int, b_inner_step: int, b_column_step: int,
    part: int, parts: int,
) -> int:  # fmt: skip
    """Write share `part` of `parts` of a @ b to the contiguous `out`. Steps are in items."""
    room = on_stack(dtype_of(out), (_PANELS + 1) * _SLICE * _VECTORS * _lanes(out))
    left, right = (a, a_row_step, a_inner_step), (b, b_column_step, b_inner_step)
    # Vectors that lie along a thin result would be mostly empty, so they go along the inner axis.
    tall, wide = (columns <= _DOTS) & (a_inner_step == 1), (rows <= _DOTS) & (b_inner_step == 1)
    if (tall | wide) & (2 * inner > _lanes(out)):
        result = (out, columns, int64(1))
        if not tall:
            left, right, rows, columns, result = (
                right,
                left,
                columns,
                rows,
                (out, int64(1), columns),
            )
        return _by_dots(left, right, result, rows, columns, inner, part, parts, room)
    if columns == 1 and a_row_step == 1:
        left, right, rows, columns = right, left, columns, rows
    top, bottom, first, last = _share(rows, columns, _lanes(out), part, parts)
    if top >= bottom or first >= last:
        return 0
    left, right = _from(left, top, 0), _from(right, first, 0)
    out += top * columns + first
    return _by_tiles(left, right, out, columns, bottom - top, last - first, inner, room)


def _from(matrix: Matrix, outer: Any, inner: Any) -> Any:
    items, outer_step, inner_step = matrix
    return items + (outer * outer_step + inner * inner_step), outer_step, inner_step


@numba_function
def _share(rows: int, columns: int, lanes: int, part: int, parts: int) -> Any:
    """A part's rows and columns, in the grid that leaves the least work to the busiest part."""
    tiles, vectors = _pieces(rows, _ROWS), _pieces(columns, lanes)
    across, least = 1, 2**62
    for tried in range(1, parts + 1):
        # Fetching its operands costs a part about as much as one more tile each way.
        work = (_pieces(tiles, parts // tried) + 2) * (_pieces(vectors, tried) + 1)
        if parts % tried == 0 and work < least:
            across, least = tried, work
    down, row, column = parts // across, part // across, part % across
    return (
        tiles * row // down * _ROWS,
        lesser(tiles * (row + 1) // down * _ROWS, rows),
        vectors * column // across * lanes,
        lesser(vectors * (column + 1) // across * lanes, columns),
    )


@numba_function
def _by_tiles(
    a: Any, b: Any, out: Any, out_step: int, rows: int, columns: int, inner: int, room: Any
) -> int:
    width = _VECTORS * _lanes(out)
    # Copying `b` makes its rows consecutive and aligned, which pays only if many tiles read them.
    copy_b = (b[1] != 1) | (rows > 8 * _ROWS) | (~_reads_in_place(columns, out))
    copy_a = (a[1] == 1) & (a[2] > width) & (columns > 2 * width)
    a_room, band = room + _PANELS * _SLICE * width, width // _ROWS * _ROWS
    for start in range(0, greater(inner, 1), _SLICE):
        depth = lesser(inner - start, _SLICE)
        for first in range(0, columns, _PANELS * width):
            count = lesser(columns - first, _PANELS * width)
            panels, panel_step, b_step = _from(b, first, start)[0], 1, b[2]
            if copy_b:
                _pack(_from(b, first, start), room, count, depth)
                panels, panel_step, b_step = room, depth, width
            for row in range(0, rows, _ROWS):
                strip = _from(a, row, start)
                if copy_a:
                    if row % band == 0:
                        _pack(strip, a_room, lesser(rows - row, band), depth)
                    strip = _packed(a_room + row % band)
                for column in range(0, count, width):
                    corner = out + (row * out_step + first + column)
                    panel = (panels + column * panel_step, b_step)
                    shape = (rows - row, lesser(count - column, width), depth)
                    _any_tile(strip, panel, (corner, out_step), shape, start > 0)
    return 0


def _packed(items: Pointer) -> Any:
    return items, constant(1, "int64"), constant(_VECTORS * _lanes(items), "int64")


def _reads_in_place(columns: Value, out: Pointer) -> Any:
    return (columns % _lanes(out) == 0) | HAS_MASKS


@numba_function
def _pack(matrix: Any, room: Any, count: int, depth: int) -> int:
    """Copy to panels that are one tile wide and `depth` long, filling out vectors with zeros."""
    items, outer_step, inner_step = matrix
    lanes, width = _lanes(room), _VECTORS * _lanes(room)
    if outer_step == 1:
        for at in range(depth):
            for column in range(0, count, lanes):
                vector = load(items, at * inner_step + column, first_lanes(count - column, lanes))
                store(room, _place(column, width, depth) + at * width, lanes, vector)
        return 0
    for column in range(0, count, lanes):
        source, target = items + column * outer_step, room + _place(column, width, depth)
        done = depth & -lanes if inner_step == 1 else 0
        for at in range(0, done, lanes):
            _pack_square(source + at, outer_step, count - column, target + at * width)
        for at in range(done, depth):
            store(target, at * width, lanes, 0)
            for lane in range(lesser(count - column, lanes)):
                target[at * width + lane] = source[lane * outer_step + at * inner_step]
    return 0


def _place(column: Value, width: int, depth: Value) -> Any:
    return (column & -width) * depth + (column & (width - 1))


def _pack_square(source: Pointer, step: Value, count: Value, target: Pointer) -> None:
    lanes = _lanes(source)
    square = [load(source, lesser(lane, count - 1) * step, lanes) for lane in range(lanes)]
    for at, vector in enumerate(transpose(square)):
        store(target, at * _VECTORS * lanes, lanes, vector)


def _any_tile(a: Matrix, b: Any, out: Any, shape: Any, add: Value) -> None:
    rows, columns, _ = shape

    def at_most(vectors: int) -> None:
        if vectors == 1:
            return _tile(_ROWS, 1, a, b, out, shape, add)
        return branch(
            columns > (vectors - 1) * _lanes(a[0]),
            lambda: _tile(_ROWS, vectors, a, b, out, shape, add),
            lambda: at_most(vectors - 1),
        )

    at_most(_VECTORS)


def _tile(height: int, vectors: int, a: Matrix, b: Any, out: Any, shape: Any, add: Value) -> None:
    (panel, b_step), (corner, out_step), (rows, columns, depth) = b, out, shape
    lanes = _lanes(corner)
    offsets = range(0, vectors * lanes, lanes)
    lives = [*[lanes] * (vectors - 1), first_lanes(columns - offsets[-1], lanes)]
    # Rows past the edge repeat the last one, and so write the same values to the same place.
    numbers = [lesser(row, rows - 1) for row in range(height)]
    strips = [a[0] + row * a[1] for row in numbers]

    def step(at: Value, *sums: Value) -> list[Value]:
        row, place = panel + at * b_step, at * a[2]
        pairs = zip(offsets, lives, strict=True)
        rights = [load(row, offset, live if HAS_MASKS else lanes) for offset, live in pairs]
        lefts = [splat(strip[place], lanes) for strip in strips]
        return [
            multiply_add(*pair, total)
            for pair, total in zip(product(lefts, rights), sums, strict=True)
        ]

    sums = repeat(depth, step, [constant(0, corner.dtype, lanes)] * (height * vectors))
    places = [
        (row, *pair)
        for row in [corner + row * out_step for row in numbers]
        for pair in zip(offsets, lives, strict=True)
    ]

    def add_earlier(_: Value, *sums: Value) -> list[Value]:
        return [load(*place) + total for place, total in zip(places, sums, strict=True)]

    for place, total in zip(places, repeat(int64(add), add_earlier, sums), strict=True):
        store(*place, total)


@numba_function
def _by_dots(
    a: Any, b: Any, out: Any, rows: int, columns: int, inner: int, part: int, parts: int, room: Any
) -> int:
    """For a few columns, where the rows of `a` are consecutive. Each lane has its own slice."""
    items, row_step, column_step = out
    top, bottom, longest = rows * part // parts, rows * (part + 1) // parts, _SLICE * _lanes(room)
    for start in range(0, inner if top < bottom else 0, longest):
        depth, thin = lesser(inner - start, longest), _from(b, 0, start)
        if b[2] != 1:
            for column in range(columns):
                for at in range(depth):
                    room[column * depth + at] = _from(thin, column, at)[0][0]
            thin = (room, depth, b[2])
        for row in range(top, bottom, _DOTS):
            for column in range(columns):
                target = (items + (row * row_step + column * column_step), row_step)
                vector = _from(thin, column, 0)[0]
                _dots(_from(a, row, start), vector, target, bottom - row, depth, start > 0)
    return 0


def _dots(a: Matrix, vector: Pointer, out: Any, rows: Value, depth: Value, add: Value) -> None:
    lanes = _lanes(vector)
    numbers = [lesser(row, rows - 1) for row in range(_DOTS)]
    strips = [a[0] + row * a[1] for row in numbers]

    def step(at: Value, live: Any, *sums: Value) -> list[Value]:
        right = load(vector, at, live)
        pairs = zip(strips, sums, strict=True)
        return [multiply_add(load(strip, at, live), right, total) for strip, total in pairs]

    zeros = [constant(0, vector.dtype, lanes)] * _DOTS
    sums = repeat(depth // lanes, lambda turn, *sums: step(turn * lanes, lanes, *sums), zeros)
    sums = step(depth & -lanes, first_lanes(depth % lanes, lanes), *sums)
    places = [out[0] + row * out[1] for row in numbers]
    totals = [
        across_lanes(operator.add, total) + load(place, 0, add)
        for place, total in zip(places, sums, strict=True)
    ]
    for place, total in zip(places, totals, strict=True):
        place[0] = total
