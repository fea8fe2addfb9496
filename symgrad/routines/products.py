"""Matrix products. They stand in for BLAS, whose threads would compete with ours.

Whichever tile holds it, an item of the result is summed in the same order: term by term within a
slice of the inner axis, then slice by slice. So the split into parts cannot change its bits. A very
long float32 sum is also cut into strips of slices, whose totals are added in float64.
"""

import operator
from typing import Any

import numpy as np

from symgrad.core import sizes
from symgrad.dialect import primitives
from symgrad.dialect.machine import has_masks, vector_bytes
from symgrad.dialect.memory import Pointer, dtype_of, load, on_stack, store
from symgrad.dialect.primitives import first_lanes, float64, int64, multiply_add, repeat, where
from symgrad.dialect.source import numba_function, numba_subroutine
from symgrad.dialect.value import Integer, Value, constant
from symgrad.ir.routines import Needs, routine
from symgrad.routines._items import fill, lanes_of
from symgrad.routines._lanes import greater, lesser, transpose
from symgrad.routines._tiles import (
    SLICE,
    Matrix,
    Rows,
    any_tile,
    pieces,
    rows_from,
    tile_rows,
    tile_vectors,
)

# The scratch for copies of the operands, which some threads' stacks would not hold.
PACKING_BYTES = 384 * 1024
_DOTS = 4
_WIDE, _LINE_ITEMS = 512, 4096
_TINY = 48  # So few multiplications take less time than choosing a tile.
_BAND_BYTES = 192
_SLICES_A_STRIP = 256
_BLOCK_ROWS, _BLOCK_COLUMNS = 64, 96  # The part of a result whose float64 totals are on the stack.


def _panels() -> int:
    """A copy of this many tiles of `b` stays in the second cache."""
    count = 7 if has_masks() else 12
    assert (count * tile_vectors() * vector_bytes() + _BAND_BYTES) * SLICE <= PACKING_BYTES
    return count


def _band(items: Pointer) -> int:
    """How many rows of a transposed `a` are copied at once: whole tiles, vectors and lines."""
    return _BAND_BYTES // np.dtype(items.dtype).itemsize


@routine(lambda dtype, rows, columns, inner: Needs(rows * columns * sizes.maximum(inner, 1)))
def matmul(
    a: Pointer, b: Pointer, out: Pointer, rows: int, columns: int, inner: int,
    a_row_step: int, a_inner_step: int, b_inner_step: int, b_column_step: int,
    adds: int, part: int, parts: int, scratch: Pointer,
) -> int:  # fmt: skip
    """Write or add share `part` of `parts` of a @ b to the contiguous `out`. Steps are in items."""
    left, right = (a, a_row_step, a_inner_step), (b, b_column_step, b_inner_step)
    if (rows * columns * inner <= _TINY) & (rows * columns <= _TINY):
        for row in range(rows if part == 0 else 0):
            for column in range(columns):
                total = load(out, row * columns + column, adds > 0)
                for at in range(inner):
                    factor = _from(left, row, at)[0][0]
                    total = multiply_add(factor, _from(right, column, at)[0][0], total)
                out[row * columns + column] = total
        return 0
    if _is_float32(out) and inner > _SLICES_A_STRIP * _slice_of(right, rows, columns):
        return _by_strips(left, right, out, rows, columns, inner, adds > 0, part, parts, scratch)
    result = (out, columns)
    return by_slices(left, right, result, rows, columns, inner, adds > 0, part, parts, scratch)


def _is_float32(items: Pointer) -> Value:
    return constant(items.dtype == "float32", "bool")


def _slice_of(b: Matrix, rows: int, columns: int) -> int:
    """A large `b` that few tiles read comes faster from memory if few of its rows are under way."""
    return where((rows <= 2 * tile_rows()) & (b[1] == 1) & (columns > _WIDE), 32, SLICE)


@numba_subroutine
def _by_strips(
    a: Matrix, b: Matrix, out: Pointer, rows: int, columns: int, inner: int,
    adds: bool, part: int, parts: int, scratch: Pointer,
) -> int:  # fmt: skip
    """The parts take blocks of the result in rotation. The blocks depend on its shape alone."""
    block = on_stack(dtype_of(out), _BLOCK_ROWS * _BLOCK_COLUMNS)
    totals = on_stack(float64, _BLOCK_ROWS * _BLOCK_COLUMNS)
    widest = _BLOCK_COLUMNS * greater(_BLOCK_ROWS // greater(rows, 1), 1)
    across = pieces(columns, widest)
    for index in range(part, pieces(rows, _BLOCK_ROWS) * across, parts):
        top, first = index // across * _BLOCK_ROWS, index % across * widest
        height, width = lesser(rows - top, _BLOCK_ROWS), lesser(columns - first, widest)
        fill(totals, height * width, float64(0))
        strip = _SLICES_A_STRIP * _slice_of(b, height, width)
        for start in range(0, inner, strip):
            left, right = _from(a, top, start), _from(b, first, start)
            depth = lesser(inner - start, strip)
            result, zero = (block, width), int64(0)
            by_slices(left, right, result, height, width, depth, zero > 0, zero, int64(1), scratch)
            for at in range(height * width):
                totals[at] += float64(block[at])
        for row in range(height):
            for column in range(width):
                item = out + ((top + row) * columns + first + column)
                item[0] = dtype_of(out)(totals[row * width + column]) + load(item, 0, adds)
    return 0


@numba_subroutine
def by_slices(
    left: Matrix, right: Matrix, result: Rows, rows: int, columns: int, inner: int,
    adds: bool, part: int, parts: int, scratch: Pointer,
) -> int:  # fmt: skip
    """A product whose inner axis is short enough to be summed in its own dtype."""
    out, step = result
    # Vectors that lie along a thin result would be mostly empty, so they go along the inner axis.
    tall, wide = (columns <= _DOTS) & (left[2] == 1), (rows <= _DOTS) & (right[2] == 1)
    if (tall | wide) & (2 * inner > lanes_of(out)):
        thin = (out, where(tall, step, 1), where(tall, 1, step))
        if not tall:
            left, right, rows, columns = right, left, columns, rows
        return _by_dots(left, right, thin, rows, columns, inner, adds, part, parts, scratch)
    if (columns == 1) & (step == 1) & (left[1] == 1):  # One column lies in memory as one row does.
        left, right, rows, columns = right, left, columns, rows
    if (rows == 1) & (right[1] == 1) & (columns > _WIDE):
        return _by_lines(left, right, out, columns, inner, adds, part, parts, scratch)
    longest = _slice_of(right, rows, columns)
    top, bottom, first, last = 0, rows, 0, columns
    if parts > 1:
        top, bottom, first, last = _share(rows, columns, lanes_of(out), part, parts)
    if top >= bottom or first >= last:
        return 0
    left, right = _from(left, top, 0), _from(right, first, 0)
    result = (out + (top * step + first), step)
    return _by_tiles(left, right, result, bottom - top, last - first, inner, longest, adds, scratch)


def _from(matrix: Matrix, outer: int, inner: int) -> Matrix:
    items, outer_step, inner_step = matrix
    return items + (outer * outer_step + inner * inner_step), outer_step, inner_step


@numba_function
def _share(rows: int, columns: int, lanes: int, part: int, parts: int) -> tuple[int, int, int, int]:
    """A part's rows and columns, in the grid that leaves the least work to the busiest part."""
    tiles, vectors = pieces(rows, tile_rows()), pieces(columns, lanes)
    across, least = 1, 2**62
    for tried in range(1, parts + 1):
        # The additions stand for fetching and copying the operands, which each part repeats.
        work = (pieces(tiles, parts // tried) + 2) * (pieces(vectors, tried) + 1)
        if parts % tried == 0 and work < least:
            across, least = tried, work
    down, row, column = parts // across, part // across, part % across
    return (
        tiles * row // down * tile_rows(),
        lesser(tiles * (row + 1) // down * tile_rows(), rows),
        vectors * column // across * lanes,
        lesser(vectors * (column + 1) // across * lanes, columns),
    )


@numba_subroutine
def _by_tiles(
    a: Matrix, b: Matrix, result: Rows, rows: int, columns: int, inner: int,
    longest: int, adds: bool, scratch: Pointer,
) -> int:  # fmt: skip
    """Slices are at most `longest`. A panel is the part of `b` that one tile reads."""
    out, out_step = result
    width, band = tile_vectors() * lanes_of(out), _band(out)
    # An operand is copied if it must be, or if enough tiles read it to repay making it compact.
    copy_b = (b[1] != 1) | (rows > 64) | ((columns % lanes_of(out) != 0) & (not has_masks()))
    copy_a = (a[1] == 1) & (a[2] > band) & (columns > 2 * width)
    a_scratch = scratch + _panels() * width * SLICE
    for start in range(0, greater(inner, 1), longest):
        depth = lesser(inner - start, longest)
        for first in range(0, columns, _panels() * width):
            count = lesser(columns - first, _panels() * width)
            panels, panel_step, b_step = _from(b, first, start)[0], 1, b[2]
            if copy_b:
                _pack(_from(b, first, start), scratch, count, int64(width), depth)
                panels, panel_step, b_step = scratch, depth, width
            for row in range(0, rows, tile_rows()):
                a_rows = _from(a, row, start)
                if copy_a:
                    if row % band == 0:
                        _pack(a_rows, a_scratch, lesser(rows - row, band), int64(band), depth)
                    a_rows = (a_scratch + row % band, int64(1), int64(band))
                for column in range(0, count, width):
                    corner = out + (row * out_step + first + column)
                    panel = (panels + column * panel_step, b_step)
                    shape = (rows - row, lesser(count - column, width), depth)
                    any_tile(a_rows, panel, (corner, out_step), shape, adds | (start > 0))
    return 0


@numba_subroutine
def _pack(matrix: Matrix, scratch: Pointer, count: int, width: int, depth: int) -> int:
    """Copy to consecutive panels, each `depth` rows of `width` items."""
    (items, outer_step, inner_step), lanes = matrix, lanes_of(scratch)
    if outer_step == 1:
        for at in range(depth):
            source = items + at * inner_step
            for first in range(0, count, width):
                target = scratch + (first * depth + at * width - first)
                for column in range(first, lesser(first + width, count), lanes):
                    vector = load(source, column, first_lanes(count - column, lanes))
                    store(target, column, lanes, vector)
        return 0
    for column in range(0, count, lanes):
        source, live = items + column * outer_step, lesser(count - column, lanes)
        target = scratch + (column // width * width * depth + column % width)
        squares = depth & -lanes if inner_step == 1 else 0
        for at in range(0, squares, lanes):
            _transpose_square(source + at, outer_step, live, target + at * width, width)
        for at in range(squares, depth):
            store(target, at * width, lanes, 0)  # Junk might be subnormal, and slow.
            for lane in range(live):
                target[at * width + lane] = source[lane * outer_step + at * inner_step]
    return 0


def _transpose_square(source: Pointer, step: int, count: int, target: Pointer, width: int) -> None:
    lanes = lanes_of(source)
    square = [load(line, 0, lanes) for line in rows_from(source, step, count, lanes)]
    for at, vector in enumerate(transpose(square)):
        store(target, at * width, lanes, vector)


@numba_subroutine
def _by_lines(
    a: Matrix, b: Matrix, out: Pointer, columns: int, inner: int,
    adds: bool, part: int, parts: int, scratch: Pointer,
) -> int:  # fmt: skip
    """For one wide row. A few rows of `b` at a time are read straight along, which is quickest."""
    lanes, vectors = lanes_of(out), pieces(columns, lanes_of(out))
    last = lesser(vectors * (part + 1) // parts * lanes, columns)
    for first in range(vectors * part // parts * lanes, last, _LINE_ITEMS):
        count = lesser(last - first, _LINE_ITEMS)
        for start in range(0, greater(inner, 1), SLICE):
            fill(scratch, count + lanes, dtype_of(out)(0))
            stop = lesser(inner, start + SLICE)
            whole = stop - (stop - start) % _DOTS
            for at in range(start, whole, _DOTS):
                _add_lines(_DOTS, _from(a, 0, at), _from(b, first, at), scratch, count)
            for at in range(whole, stop):
                _add_lines(1, _from(a, 0, at), _from(b, first, at), scratch, count)
            for at in range(count):
                out[first + at] = scratch[at] + load(out, first + at, adds | (start > 0))
    return 0


def _add_lines(height: int, a: Matrix, b: Matrix, sums: Pointer, count: int) -> None:
    lanes, factors = lanes_of(sums), [a[0][row * a[2]] for row in range(height)]

    def step(vector: Value) -> list[Value]:
        at = vector * lanes
        total, live = load(sums, at, lanes), first_lanes(count - at, lanes)
        for row, factor in enumerate(factors):
            total = multiply_add(factor, load(b[0], at + row * b[2], live), total)
        store(sums, at, lanes, total)
        return []

    repeat(pieces(count, lanes), step, [])


@numba_subroutine
def _by_dots(
    a: Matrix, b: Matrix, out: Matrix, rows: int, columns: int, inner: int,
    adds: bool, part: int, parts: int, scratch: Pointer,
) -> int:  # fmt: skip
    """For a few columns, where the rows of `a` are consecutive. Each lane sums one slice."""
    items, row_step, column_step = out
    top, bottom = rows * part // parts, rows * (part + 1) // parts
    longest = SLICE * lanes_of(scratch)
    for start in range(0, inner if top < bottom else 0, longest):
        depth, thin = lesser(inner - start, longest), _from(b, 0, start)
        if b[2] != 1:
            for column in range(columns):
                for at in range(depth):
                    scratch[column * depth + at] = _from(thin, column, at)[0][0]
            thin = (scratch, depth, b[2])
        for row in range(top, bottom, _DOTS):
            for column in range(columns):
                target = (items + (row * row_step + column * column_step), row_step)
                vector = _from(thin, column, 0)[0]
                _dots(_from(a, row, start), vector, target, bottom - row, depth, adds | (start > 0))
    return 0


def _dots(a: Matrix, vector: Pointer, out: Rows, rows: int, depth: int, add: Any) -> None:
    lanes, lines = lanes_of(vector), rows_from(a[0], a[1], rows, _DOTS)

    def step(at: Integer, live: Integer, *sums: Value) -> list[Value]:
        right = load(vector, at, live)
        pairs = zip(lines, sums, strict=True)
        return [multiply_add(load(line, at, live), right, total) for line, total in pairs]

    zeros = [constant(0, vector.dtype, lanes)] * _DOTS
    sums = repeat(depth // lanes, lambda at, *sums: step(at * lanes, lanes, *sums), zeros)
    sums = step(depth & -lanes, first_lanes(depth % lanes, lanes), *sums)
    targets = rows_from(out[0], out[1], rows, _DOTS)
    totals = [
        primitives.across_lanes(operator.add, total) + load(target, 0, add)
        for target, total in zip(targets, sums, strict=True)
    ]
    for target, total in zip(targets, totals, strict=True):
        target[0] = total
