"""The steps of one large Cholesky, LU or QR factorisation, which the threads share.

The matrix is cut into blocks of `width` columns, and a call updates one block by one panel that is
already factorised. The first block after the panel is the next panel. Its call goes on to factorise
it while the other blocks are still being updated, which is known as lookahead.
"""

import math

from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.dialect.memory import Pointer, by_reference, dtype_of
from symgrad.dialect.primitives import int32, int64
from symgrad.dialect.source import numba_function
from symgrad.ir.routines import Needs, routine
from symgrad.routines._items import copy, fill
from symgrad.routines._lanes import greater, lesser
from symgrad.routines._lapack import THREADS, Letter, count_user, externals, fortran, letter
from symgrad.routines.elimination import SMALL, cholesky_by_loops, eliminate, permutation
from symgrad.routines.orthogonal import whole_qr

LARGEST_WHOLE = 256  # Up to this order, the whole matrix is one panel.
NARROWEST_QR = 32


def panel_width(order: Size) -> Size:
    blocked = 48 + 48 * sizes.less(800, order) + 96 * sizes.less(3000, order)
    return sizes.choose(sizes.less(LARGEST_WHOLE, order), blocked, LARGEST_WHOLE)


def _work(order: Size, width: Size) -> Size:
    columns = sizes.minimum(order, width)
    return order * columns * (16 + sizes.floor_divide(columns, 4))


def _cholesky_needs(dtype: str, order: Size, width: Size, panel: Size) -> Needs:
    library = [
        *externals("lapack", dtype, "potrf"),
        *externals("blas", dtype, "trsm", "syrk", "gemm"),
    ]
    return Needs(_work(order, width), externals=[*library, THREADS])


@routine(_cholesky_needs)
def cholesky_step(
    a: Pointer, factor: Pointer, failed: Pointer, tile: int, order: int, width: int, panel: int,
    potrf: int, trsm: int, syrk: int, gemm: int, threads: int,
) -> int:  # fmt: skip
    """In C's order. Panel -1 starts it. `failed` becomes 1 if a is not positive definite."""
    start, one, status = (panel + 1 + tile) * width, dtype_of(a)(1), by_reference(int32(0))
    columns = lesser(width, order - start)
    rest, corner = order - start - columns, factor + start * (order + 1)
    for row in range(order if panel < 1 else 0):
        first, count = row * order + start, greater(lesser(row + 1 - start, columns), 0)
        copy(a + first, factor + first, count)
        fill(factor + (first + count), columns - count, dtype_of(a)(0))
    if order <= SMALL:
        failed[0] = cholesky_by_loops(factor, order)
        return 0
    upper, plain, transposed = letter(Letter.UPPER), letter(Letter.NO), letter(Letter.TRANSPOSED)
    below = corner + columns * order
    count_user(threads, 1)
    if panel >= 0:
        beside = factor + (start * order + panel * width)
        fortran(syrk, upper, transposed, columns, width, -one, beside, order, one, corner, order)
        fortran(
            gemm, transposed, plain, columns, rest, width, -one, beside, order,
            beside + columns * order, order, one, below, order,
        )  # fmt: skip
    if tile == 0:
        fortran(potrf, upper, columns, corner, order, status)
        failed[0] = int64(status[0] != 0) | (failed[0] if panel >= 0 else 0)
        left = letter(Letter.LEFT)
        fortran(
            trsm, left, upper, transposed, plain, columns, rest, one, corner, order, below, order
        )
    return count_user(threads, -1)


@routine(lambda dtype, order: Needs(1))
def nan_if_failed(failed: Pointer, factor: Pointer, tile: int, order: int) -> int:
    if failed[0] != 0:
        fill(factor, order * order, dtype_of(factor)(math.nan))
    return 0


def _lu_needs(dtype: str, order: Size, width: Size, panel: Size) -> Needs:
    library = [
        *externals("lapack", dtype, "getrf", "laswp"),
        *externals("blas", dtype, "trsm", "gemm"),
    ]
    return Needs(2 * _work(order, width), externals=[*library, THREADS])


@routine(_lu_needs)
def lu_step(
    a: Pointer, factors: Pointer, sources: Pointer, targets: Pointer, sign: Pointer, swaps: Pointer,
    tile: int, order: int, width: int, panel: int,
    getrf: int, laswp: int, trsm: int, gemm: int, threads: int,
) -> int:  # fmt: skip
    """As `elimination.lu`. Panel -1 starts it. The tiles go round to the blocks before the panel,
    which only exchange rows."""
    if order <= SMALL:
        copy(a, factors, order * order)
        eliminate(factors, order, swaps)
        return permutation(swaps, order, sources, targets, sign)
    block, done = (panel + 1 + tile) % ((order + width - 1) // width), panel * width
    start, one, plain = block * width, dtype_of(a)(1), letter(Letter.NO)
    columns, own = lesser(width, order - start), factors + start * order
    if panel < 0 or (panel == 0 and block > 0):
        copy(a + start * order, own, columns * order)
    count_user(threads, 1)
    if panel >= 0 and block != panel:
        fortran(laswp, columns, own, order, done + 1, lesser(done + width, order), swaps, 1)
    if block > panel >= 0:
        corner, left, lower = (
            factors + done * (order + 1),
            letter(Letter.LEFT),
            letter(Letter.LOWER),
        )
        unit = letter(Letter.UNIT)
        fortran(
            trsm, left, lower, plain, unit, width, columns, one, corner, order, own + done, order
        )
        fortran(
            gemm, plain, plain, order - done - width, columns, width, -one, corner + width, order,
            own + done, order, one, own + (done + width), order,
        )  # fmt: skip
    if block == panel + 1:
        fortran(
            getrf, order - start, columns, own + start, order, swaps + start, by_reference(int32(0))
        )
        for row in range(start, start + columns):  # NaN may have left anything here.
            swaps[row] = int32(greater(lesser(int64(swaps[row]) + start, order), row + 1))
        if start + columns == order:
            permutation(swaps, order, sources, targets, sign)
    return count_user(threads, -1)


def qr_width(least: Size) -> Size:
    return NARROWEST_QR * (1 + sizes.less(800, least))


def _qr_needs(dtype: str, rows: Size, columns: Size, width: Size, last: Size) -> Needs:
    library = [*externals("lapack", dtype, "geqrt3", "larfb"), THREADS]
    block = sizes.minimum(width, columns)
    return Needs(4096 + rows * block * block, [(dtype, width * width)], library)


@numba_function
def _reflect(
    packed: Pointer, scales: Pointer, target: Pointer, columns: int, start: int, count: int,
    rows: int, width: int, form: int, larfb: int, work: Pointer,
) -> int:  # fmt: skip
    """Applies the `count` reflectors from `start` on to so many whole columns."""
    fortran(
        larfb, letter(Letter.LEFT), letter(form), letter(Letter.FORWARD), letter(Letter.COLUMNS),
        rows - start, columns, count, packed + start * (rows + 1), rows, scales + start * width,
        width, target + start, rows, work, width,
    )  # fmt: skip
    return 0


@routine(_qr_needs)
def qr_step(
    a: Pointer, packed: Pointer, scales: Pointer, tile: int, rows: int, columns: int, width: int,
    panel: int, geqrt3: int, larfb: int, threads: int, work: Pointer,
) -> int:  # fmt: skip
    """In Fortran's order. Panel -1 starts it. `scales` has each panel's triangular factor."""
    start, least, form = (panel + 1 + tile) * width, lesser(rows, columns), int64(Letter.TRANSPOSED)
    own, block, count = (
        packed + start * rows,
        lesser(width, columns - start),
        lesser(width, least - start),
    )
    if panel < 1:
        copy(a + start * rows, own, block * rows)
    count_user(threads, 1)
    if panel >= 0:
        earlier = lesser(width, least - panel * width)
        _reflect(packed, scales, own, block, panel * width, earlier, rows, width, form, larfb, work)
    if tile == 0 and count > 0:
        status = by_reference(int32(0))
        fortran(
            geqrt3, rows - start, count, own + start, rows, scales + start * width, width, status
        )
        rest = own + count * rows  # The last panel of a wide matrix is narrower than its block.
        _reflect(packed, scales, rest, block - count, start, count, rows, width, form, larfb, work)
    return count_user(threads, -1)


def _qr_results_needs(dtype: str, rows: Size, columns: Size, width: Size, inner: Size) -> Needs:
    work, scratch, _ = _qr_needs(dtype, rows, columns, width, inner)
    library = [*externals("lapack", dtype, "geqrf", "orgqr", "larfb"), THREADS]
    return Needs(work * sizes.ceiling_divide(inner, width), scratch, library)


@routine(_qr_results_needs)
def qr_results(
    a: Pointer, packed: Pointer, scales: Pointer, q: Pointer, r: Pointer, tile: int, rows: int,
    columns: int, width: int, inner: int, geqrf: int, orgqr: int, larfb: int, threads: int,
    work: Pointer,
) -> int:  # fmt: skip
    """One block of columns of each. The last blocks take longest, so they go first."""
    if greater(inner, columns) <= width:  # LAPACK's unblocked code is then the quicker.
        space = width * width
        return whole_qr(
            a, q, r, rows, columns, inner, space, geqrf, orgqr, threads, packed, scales, work
        )
    start = ((greater(inner, columns) + width - 1) // width - 1 - tile) * width
    least, zero, form = lesser(rows, columns), dtype_of(q)(0), int64(Letter.NO)
    for column in range(start, lesser(start + width, columns)):
        count = lesser(column + 1, inner)
        copy(packed + column * rows, r + column * inner, count)
        fill(r + (column * inner + count), inner - count, zero)
    block, own = lesser(width, inner - start), q + start * rows
    if block <= 0:
        return 0
    fill(own, block * rows, zero)
    for column in range(block):
        own[column * rows + start + column] = 1
    count_user(threads, 1)
    for panel in range((lesser(start + width, least) + width - 1) // width - 1, -1, -1):
        count = lesser(width, least - panel * width)
        _reflect(packed, scales, own, block, panel * width, count, rows, width, form, larfb, work)
    return count_user(threads, -1)
