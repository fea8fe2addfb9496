"""The symmetric s for which s @ factor has the lower triangle of g, in 2 n ** 3 / 3 flops.

Panels of columns are solved from the last to the first. In each, the rows below the diagonal block
depend only on later panels, and then the block depends on them. All is in C's order.
"""

from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.dialect.memory import Pointer, dtype_of
from symgrad.dialect.primitives import multiply_add
from symgrad.dialect.source import numba_function
from symgrad.ir.routines import DeviceArray, Needs, routine
from symgrad.routines._items import copy
from symgrad.routines._lanes import lesser
from symgrad.routines._lapack import THREADS, Letter, count_user, externals, fortran, letter
from symgrad.routines._library import ArrayLibrary
from symgrad.routines.triangular import solve_by_library

TILE_ROWS = 96


def panel_width(order: Size) -> Size:
    return 32 + 32 * sizes.less(500, order) + 32 * sizes.less(1500, order)


@numba_function
def _remainder(
    factor: Pointer, g: Pointer, s: Pointer, first: int, rows: int, start: int, stop: int,
    order: int, gemm: int,
) -> int:  # fmt: skip
    """For so many rows from the `first`, the panel of g less what the later panels account for."""
    corner, plain = first * order + start, letter(Letter.NO)
    for at in range(corner, corner + rows * order, order):
        copy(g + at, s + at, stop - start)
    if stop < order:
        below, right, one = (
            factor + (stop * order + start),
            s + (first * order + stop),
            dtype_of(s)(1),
        )
        fortran(
            gemm, plain, plain, stop - start, rows, order - stop, -one, below, order, right, order,
            one, s + corner, order,
        )  # fmt: skip
    return 0


def _below_needs(dtype: str, order: Size, start: Size, stop: Size) -> Needs:
    work = TILE_ROWS // 4 * (stop - start) * (order - start)
    return Needs(work, externals=[*externals("blas", dtype, "gemm", "trsm"), THREADS])


@routine(_below_needs)
def below_block(
    factor: Pointer, g: Pointer, s: Pointer, tile: int, order: int, start: int, stop: int,
    gemm: int, trsm: int, threads: int,
) -> int:  # fmt: skip
    first = stop + tile * TILE_ROWS
    rows, plain = lesser(TILE_ROWS, order - first), letter(Letter.NO)
    count_user(threads, 1)
    _remainder(factor, g, s, first, rows, start, stop, order, gemm)
    fortran(
        trsm, letter(Letter.LEFT), letter(Letter.UPPER), plain, plain, stop - start, rows,
        dtype_of(s)(1), factor + start * (order + 1), order, s + (first * order + start), order,
    )  # fmt: skip
    for column in range(start, stop):
        for row in range(first, first + rows):
            s[column * order + row] = s[row * order + column]
    return count_user(threads, -1)


def _block_needs(dtype: str, order: Size, start: Size, stop: Size) -> Needs:
    work = (stop - start) * (stop - start) * (order - start + 8)
    return Needs(work, externals=[*externals("blas", dtype, "gemm"), THREADS])


@routine(_block_needs)
def diagonal_block(
    factor: Pointer, g: Pointer, s: Pointer, tile: int, order: int, start: int, stop: int,
    gemm: int, threads: int,
) -> int:  # fmt: skip
    if stop < order:
        count_user(threads, 1)
    _remainder(factor, g, s, start, stop - start, start, stop, order, gemm)
    if stop < order:
        count_user(threads, -1)
    for column in range(stop - 1, start - 1, -1):
        for row in range(stop - 1, column - 1, -1):
            own = s + row * order
            total = own[column]
            for later in range(column + 1, stop):
                total = multiply_add(-own[later], factor[later * order + column], total)
            own[column] = s[column * order + row] = total / factor[column * (order + 1)]
    return 0


def by_library(library: ArrayLibrary, factor: DeviceArray, g: DeviceArray) -> list[DeviceArray]:
    xp = library.xp
    if not g.size:
        return [g]
    upper = xp.tril(factor).swapaxes(-1, -2)
    inner = xp.matmul(upper, xp.tril(g))
    result = xp.tril(inner) + xp.tril(inner, -1).swapaxes(-1, -2)
    for _ in range(2):
        (result,) = solve_by_library(library, upper, result, flags=(False, False))
        result = result.reshape(g.shape).swapaxes(-1, -2)
    return [result]
