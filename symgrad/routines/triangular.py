"""Triangular solves. Our own code runs along the right-hand sides, in vectors."""

import math
from typing import TypeAlias

import numpy as np

from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.dialect.memory import Pointer, dtype_of, load, store
from symgrad.dialect.primitives import multiply_add, repeat, where
from symgrad.dialect.value import Value
from symgrad.ir.routines import DeviceArray, Needs, routine
from symgrad.routines._items import copy, lanes_of
from symgrad.routines._lanes import lesser
from symgrad.routines._lapack import THREADS, Letter, count_user, externals, fortran, letter
from symgrad.routines._library import ArrayLibrary, stacked, unstacked

# Its first item, its steps down and across, its order, and whether its diagonal is 1.
_Triangle: TypeAlias = tuple[Pointer, int, int, int, bool]

# BLAS is quicker beyond these orders: the first for one right-hand side, the second for more.
_SMALL, _MEDIUM = 128, 400
_ROWS, _VECTORS = 4, 3


def strip_width(order: Size) -> Size:
    """How many right-hand sides a call takes. Each call reads all of a, so a large a gets more."""
    return 48 + 144 * sizes.less(_MEDIUM, order)


def _needs(dtype: str, order: Size, columns: Size, *flags: int) -> Needs:
    vectors = sizes.floor_divide(sizes.minimum(columns, strip_width(order)), 4)
    work = order * (order + 8) * (4 + vectors)
    return Needs(work, externals=[*externals("blas", dtype, "trsm", "trsv"), THREADS])


@routine(_needs)
def solve(
    a: Pointer, b: Pointer, x: Pointer, count: int, order: int, step: int,
    lower: int, flipped: int, unit: int, trsm: int, trsv: int, threads: int,
) -> int:  # fmt: skip
    """`count` columns of x, whose rows are `step` apart. A `flipped` a is in Fortran's order."""
    lanes = lanes_of(x)
    if order > where(count == 1, _SMALL, _MEDIUM):
        for row in range(order):
            copy(b + row * step, x + row * step, count)
        triangle = letter(where(lower == flipped, Letter.LOWER, Letter.UPPER))
        diagonal = letter(where(unit != 0, Letter.UNIT, Letter.NO))
        count_user(threads, 1)
        if count == 1:
            form = letter(where(flipped != 0, Letter.NO, Letter.TRANSPOSED))
            fortran(trsv, triangle, form, diagonal, order, a, order, x, step)
        else:
            form = letter(where(flipped != 0, Letter.TRANSPOSED, Letter.NO))
            side, one = letter(Letter.RIGHT), dtype_of(x)(1)
            fortran(trsm, side, triangle, form, diagonal, count, order, one, a, order, x, step)
        return count_user(threads, -1)
    # Read from its last item backwards, an upper triangle is a lower one.
    way, start = where(lower != 0, 1, -1), where(lower != 0, 0, order - 1)
    down, across = where(flipped != 0, way, way * order), where(flipped != 0, way * order, way)
    matrix = (a + start * (order + 1), down, across, order, unit != 0)
    b, x, step = b + start * step, x + start * step, way * step
    wide, narrow = count - count % (_VECTORS * lanes), count & -lanes
    for column in range(0, wide, _VECTORS * lanes):
        _substitute(matrix, b + column, x + column, step, _VECTORS, lanes)
    for column in range(wide, narrow, lanes):
        _substitute(matrix, b + column, x + column, step, 1, lanes)
    for column in range(narrow, count):
        _substitute(matrix, b + column, x + column, step, 1, 1)
    return 0


def _substitute(
    matrix: _Triangle, b: Pointer, x: Pointer, step: int, vectors: int, lanes: int
) -> None:
    """Forward substitution, for a few rows at a time, which stay in registers."""
    a, down, across, order, unit = matrix
    offsets = range(0, vectors * lanes, lanes)

    def block(iteration: Value) -> list[Value]:
        # Rows past the end repeat the last one, whose true value is stored after theirs.
        rows = [lesser(iteration * _ROWS + row, order - 1) for row in range(_ROWS)]
        starts = [a + row * down for row in rows]

        def subtract(earlier: Value, *sums: Value) -> list[Value]:
            known = [load(x + earlier * step, offset, lanes) for offset in offsets]
            factors = [-start[earlier * across] for start in starts]
            pairs = [(factor, item) for factor in factors for item in known]
            return [multiply_add(*pair, total) for pair, total in zip(pairs, sums, strict=True)]

        given = [load(b + row * step, offset, lanes) for row in rows for offset in offsets]
        sums = repeat(iteration * _ROWS, subtract, given)
        for index, start in enumerate(starts):
            pivot = where(unit, 1, start[rows[index] * across])
            for vector in range(vectors):
                total = sums[index * vectors + vector]
                for earlier in range(index):
                    known = sums[earlier * vectors + vector]
                    total = multiply_add(-start[rows[earlier] * across], known, total)
                sums[index * vectors + vector] = total / pivot
        for index in reversed(range(_ROWS)):
            for vector, offset in enumerate(offsets):
                store(x + rows[index] * step, offset, lanes, sums[index * vectors + vector])
        return []

    repeat((order + _ROWS - 1) // _ROWS, block, [])


def solve_by_library(
    library: ArrayLibrary, a: DeviceArray, b: DeviceArray, *, flags: tuple[bool, bool]
) -> list[DeviceArray]:
    """`flags` say whether the triangle is the lower, and whether its diagonal is 1."""
    xp, batch = library.xp, np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    b = stacked(xp.broadcast_to(b, (*batch, *b.shape[-2:])))
    if not b.size:
        return [b]
    if math.prod(a.shape[:-2]) > 1:
        a = stacked(xp.broadcast_to(a, (*batch, *a.shape[-2:])))
        return [library.solve_triangular(a, b, *flags)]
    count, order, columns = b.shape  # One matrix serves them all, so it is not copied.
    x = library.solve_triangular(unstacked(a), b.transpose(1, 0, 2).reshape(order, -1), *flags)
    return [x.reshape(order, count, columns).transpose(1, 0, 2)]
