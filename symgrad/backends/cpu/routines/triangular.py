"""Triangular solves. Our own code runs along the right-hand sides, in vectors."""

from typing import Any

from symgrad.backends.cpu.routines._items import copy, lanes_of
from symgrad.backends.cpu.routines._lanes import lesser
from symgrad.backends.cpu.routines._lapack import (
    LOWER,
    NO,
    RIGHT,
    TRANSPOSED,
    UNIT,
    UPPER,
    count_user,
    fortran,
    letter,
)
from symgrad.backends.dialect.memory import dtype_of, load, store
from symgrad.backends.dialect.primitives import multiply_add, repeat, where
from symgrad.backends.dialect.source import numba_function
from symgrad.backends.dialect.value import Value

# BLAS is quicker beyond these orders: the first for one right-hand side, the second for more.
_SMALL, _MEDIUM = 128, 400
_ROWS, _VECTORS = 4, 3


@numba_function
def solve(
    a: Any, b: Any, x: Any, count: int, order: int, step: int,
    lower: int, flipped: int, unit: int, trsm: int, trsv: int, threads: int,
) -> int:  # fmt: skip
    """`count` columns of x, whose rows are `step` apart. A `flipped` a is in Fortran's order."""
    lanes = lanes_of(x)
    if order > where(count == 1, _SMALL, _MEDIUM):
        for row in range(order):
            copy(b + row * step, x + row * step, count)
        side, diagonal = letter(where(lower == flipped, LOWER, UPPER)), where(unit != 0, UNIT, NO)
        count_user(threads, 1)
        if count == 1:
            turn = letter(where(flipped != 0, NO, TRANSPOSED))
            fortran(trsv, side, turn, letter(diagonal), order, a, order, x, step)
        else:
            turn, one = letter(where(flipped != 0, TRANSPOSED, NO)), dtype_of(x)(1)
            right = letter(RIGHT)
            fortran(trsm, right, side, turn, letter(diagonal), count, order, one, a, order, x, step)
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


def _substitute(matrix: Any, b: Any, x: Any, step: Any, vectors: int, lanes: int) -> None:
    """Forward substitution, for a few rows at a time, which stay in registers."""
    a, down, across, order, unit = matrix
    offsets = range(0, vectors * lanes, lanes)

    def block(turn: Value) -> list[Value]:
        # Rows past the end repeat the last one, whose true value is stored after theirs.
        rows = [lesser(turn * _ROWS + row, order - 1) for row in range(_ROWS)]
        strips = [a + row * down for row in rows]

        def subtract(earlier: Value, *sums: Value) -> list[Value]:
            known = [load(x + earlier * step, offset, lanes) for offset in offsets]
            factors = [-strip[earlier * across] for strip in strips]
            pairs = [(factor, item) for factor in factors for item in known]
            return [multiply_add(*pair, total) for pair, total in zip(pairs, sums, strict=True)]

        given = [load(b + row * step, offset, lanes) for row in rows for offset in offsets]
        sums = repeat(turn * _ROWS, subtract, given)
        for place, strip in enumerate(strips):
            pivot = where(unit, 1, strip[rows[place] * across])
            for vector in range(vectors):
                total = sums[place * vectors + vector]
                for earlier in range(place):
                    known = sums[earlier * vectors + vector]
                    total = multiply_add(-strip[rows[earlier] * across], known, total)
                sums[place * vectors + vector] = total / pivot
        for place in reversed(range(_ROWS)):
            for vector, offset in enumerate(offsets):
                store(x + rows[place] * step, offset, lanes, sums[place * vectors + vector])
        return []

    repeat((order + _ROWS - 1) // _ROWS, block, [])
