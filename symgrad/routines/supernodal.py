"""The sparse factorisation L D Lᵀ, its solve and its selected inverse, by supernodes.

A *supernode* is a run of columns with the same rows. It is stored as a dense *panel*, by columns,
whose diagonal holds 1 / D. `ops/sparse/analysis.py` makes the `table` of where everything is.

To give derivatives, each number is a *jet* of `count` parts, one for each subset of some
directions. A subset's part is the mixed derivative along them, and its index has a bit for each.
"""

from typing import TypeAlias

from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.dialect.memory import Pointer, advanced
from symgrad.dialect.primitives import int64
from symgrad.dialect.source import numba_function, numba_subroutine
from symgrad.ir.routines import Needs, routine
from symgrad.routines._lapack import THREADS, added_by_blas, externals

WIDEST = 48  # The most columns of a supernode.
_LEAST_FOR_BLAS = 300

# A matrix of jets: its first item, and the steps between parts, between rows and between columns.
_Block: TypeAlias = tuple[Pointer, int, int, int]
_Context: TypeAlias = tuple[int, int, int]  # The count of parts, and the two externals.


def _needs(dtype: str, size: Size, count: Size, tallest: Size) -> Needs:
    scratch = [("float64", 2 * count * tallest * WIDEST), ("int64", tallest)]
    return Needs(
        size * (50 + sizes.floor_divide(tallest, 8)),
        scratch,
        [*externals("blas", dtype, "gemm"), THREADS],
    )


def _supernode(table: Pointer, number: int) -> tuple[int, int, Pointer, int, int]:
    """Its first column, its width, its rows, their count, and where its panel starts."""
    own = advanced(table, 2 + 3 * number)
    return own[0], own[3] - own[0], advanced(table, own[1]), own[4] - own[1], own[2]


def _owner(table: Pointer, column: int) -> int:
    return table[5 + 3 * table[0] + column]


def _owners_panel(table: Pointer, column: int) -> tuple[int, int]:
    """Its height, and where it starts."""
    found = _supernode(table, _owner(table, column))
    return found[3], found[4]


def _at(block: _Block, row: int, column: int) -> _Block:
    return advanced(block[0], row * block[2] + column * block[3]), block[1], block[2], block[3]


def _flipped(block: _Block) -> _Block:
    return block[0], block[1], block[3], block[2]


@numba_subroutine
def _add_items(
    c: _Block, sign: float, a: _Block, b: _Block, rows: int, inner: int, columns: int,
    context: _Context,
) -> int:  # fmt: skip
    """c += sign * a @ b, by Leibniz's rule."""
    for whole in range(context[0]):
        for part in range(whole + 1):
            if part & whole != part:
                continue
            out, left = advanced(c[0], whole * c[1]), advanced(a[0], part * a[1])
            right = advanced(b[0], (whole - part) * b[1])
            if rows * inner * columns >= _LEAST_FOR_BLAS and added_by_blas(
                (out, c[2], c[3]), sign, (left, a[2], a[3]), (right, b[2], b[3]),
                rows, inner, columns, context[1], context[2],
            ):  # fmt: skip
                continue
            for j in range(columns):
                for i in range(rows):
                    total = 0.0
                    for k in range(inner):
                        total += left[i * a[2] + k * a[3]] * right[k * b[2] + j * b[3]]
                    out[i + j * c[3]] += sign * total
    return 0


@numba_function
def _add_product(
    c: _Block, sign: float, a: _Block, b: _Block, rows: int, inner: int, columns: int,
    context: _Context,
) -> int:  # fmt: skip
    """Most supernodes are single columns, whose empty products must cost no call."""
    if rows * inner > 0:
        _add_items(c, sign, a, b, rows, inner, columns, context)
    return 0


@numba_function
def _located(table: Pointer, rows: Pointer, start: int, height: int, places: Pointer) -> int:
    """Finds `rows[start:]` among those of the supernode that owns the first of them.

    It returns the end of the run that are that supernode's columns.
    """
    first, width, theirs, count, _ = _supernode(table, _owner(table, rows[start]))
    low, stop = rows[start] - first, start
    for at in range(start, height):
        row, high = rows[at], count - 1
        while theirs[low] != row:
            middle = (low + high + 1) >> 1
            if theirs[middle] > row:
                high = middle - 1
            else:
                low = middle
        places[at], low = low, low + 1
        if row < first + width:
            stop = at + 1
    return stop


@numba_function
def _invert(pivot: _Block, inverse: _Block, count: int) -> int:
    given, out = pivot[0], inverse[0]
    out[0] = 1.0 / given[0]
    for whole in range(1, count):
        total = 0.0
        for part in range(whole):
            if part & whole == part:
                total += out[part * inverse[1]] * given[(whole - part) * pivot[1]]
        out[whole * inverse[1]] = -total * out[0]
    return 0


@routine(_needs)
def factorise(
    matrix: Pointer, table: Pointer, out: Pointer, size: int, count: int, tallest: int,
    gemm: int, threads: int, scratch: Pointer, places: Pointer,
) -> int:  # fmt: skip
    """Each panel is finished, and then updates the later ones. A bad pivot is left to be seen."""
    context, room, one = (count, gemm, threads), tallest * WIDEST, int64(1)
    for at in range(count * size):
        out[at] = matrix[at]
    for number in range(table[0]):
        _, width, rows, height, offset = _supernode(table, number)
        panel, unscaled = (advanced(out, offset), size, one, height), (scratch, room, one, height)
        for j in range(width):
            earlier, own = _flipped(_at(unscaled, j, 0)), _at(panel, j, j)
            _add_product(own, -1.0, _at(panel, j, 0), earlier, height - j, j, one, context)
            for part in range(count):
                source = advanced(out, part * size + offset + j * height)
                target = advanced(scratch, part * room + j * height)
                for i in range(j, height):
                    target[i], source[i] = source[i], 0.0
            _invert(_at(unscaled, j, j), own, count)
            below = _at(panel, j + 1, j), _at(unscaled, j + 1, j)
            _add_product(below[0], 1.0, below[1], own, height - j - 1, one, one, context)
        start = width
        while start < height:
            stop, tall = _located(table, rows, start, height, places), height - start
            update = advanced(scratch, count * room), tall * (stop - start), one, tall
            for at in range(count * update[1]):
                update[0][at] = 0.0
            left, right = _at(panel, start, 0), _flipped(_at(unscaled, start, 0))
            _add_product(update, -1.0, left, right, tall, width, stop - start, context)
            step, corner = _owners_panel(table, rows[start])
            for part in range(count):
                for j in range(start, stop):
                    source = advanced(update[0], part * update[1] + (j - start) * tall)
                    target = advanced(out, part * size + corner + places[j] * step)
                    for i in range(j, height):
                        target[places[i]] += source[i - start]
            start = stop
    return 0


@routine(_needs)
def selected_inverse(
    factor: Pointer, table: Pointer, out: Pointer, size: int, count: int, tallest: int,
    gemm: int, threads: int, scratch: Pointer, places: Pointer,
) -> int:  # fmt: skip
    """Takahashi's recurrence: below the diagonal, the inverse Z is -Z @ (L - I), from the right."""
    context, one = (count, gemm, threads), int64(1)
    for at in range(count * size):
        out[at] = 0.0
    for number in range(table[0] - 1, -1, -1):
        _, width, rows, height, offset = _supernode(table, number)
        z, lower = (
            (advanced(out, offset), size, one, height),
            (advanced(factor, offset), size, one, height),
        )
        start = width
        while start < height:
            stop, tall = _located(table, rows, start, height, places), height - start
            known = scratch, tall * (stop - start), one, tall
            step, corner = _owners_panel(table, rows[start])
            for part in range(count):
                for j in range(start, stop):
                    source = advanced(out, part * size + corner + places[j] * step)
                    target = advanced(scratch, part * known[1] + (j - start) * tall)
                    for i in range(start, height):
                        target[i - start] = source[places[i]]
            own, run = _at(z, start, 0), stop - start
            _add_product(own, -1.0, known, _at(lower, start, 0), tall, run, width, context)
            above = _flipped(_at(known, run, 0))
            _add_product(own, -1.0, above, _at(lower, stop, 0), run, tall - run, width, context)
            start = stop
        for j in range(width - 1, -1, -1):
            column, later, tall = _at(lower, j + 1, j), width - j - 1, height - j - 1
            beside = _at(z, width, j + 1)
            _add_product(
                _at(z, width, j), -1.0, beside, column, height - width, later, one, context
            )
            own, block = _at(z, j + 1, j), _flipped(_at(z, j + 1, j + 1))
            _add_product(own, -1.0, block, column, later, tall, one, context)
            for part in range(count):
                corner = part * size + offset + j * height + j
                out[corner] = factor[corner]
                for i in range(1, later + 1):
                    out[corner + i * height] = out[corner + i]
            _add_product(_at(z, j, j), -1.0, _flipped(own), column, one, tall, one, context)
    return 0


@routine(lambda dtype, size: Needs(8 * size))
def substitute(factor: Pointer, b: Pointer, table: Pointer, x: Pointer, size: int) -> int:
    for at in range(table[1]):
        x[at] = b[at]
    for number in range(table[0]):
        first, width, rows, height, offset = _supernode(table, number)
        for j in range(width):
            column, known = advanced(factor, offset + j * height), x[first + j]
            for i in range(j + 1, height):
                x[rows[i]] -= column[i] * known
    for number in range(table[0] - 1, -1, -1):
        first, width, rows, height, offset = _supernode(table, number)
        for j in range(width - 1, -1, -1):
            column = advanced(factor, offset + j * height)
            total = x[first + j] * column[j]
            for i in range(j + 1, height):
                total -= column[i] * x[rows[i]]
            x[first + j] = total
    return 0
