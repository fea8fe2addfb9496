"""QR, eigenvectors and singular vectors, in Fortran's order. `work` holds `workspace` items.

LAPACK's iterations may never end on NaN or an infinity, so they are not given any.
"""

import functools
from collections.abc import Callable
from math import nan
from typing import cast

from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.dialect.memory import Pointer, by_reference, dtype_of
from symgrad.dialect.primitives import int32, int64, where
from symgrad.dialect.source import numba_function
from symgrad.ir.routines import DeviceArray, Needs, routine
from symgrad.routines._items import are_finite, copy, fill
from symgrad.routines._lanes import greater, lesser
from symgrad.routines._lapack import THREADS, Letter, count_user, externals, fortran, letter
from symgrad.routines._library import ArrayLibrary, nan_unless_finite, unstacked

_BLOCK = 64  # LAPACK is quickest with workspace for this many rows and columns.


@numba_function
def _identity(out: Pointer, rows: int, columns: int) -> int:
    fill(out, rows * columns, dtype_of(out)(0))
    for at in range(lesser(rows, columns)):
        out[at * rows + at] = 1
    return 0


def qr_workspace(inner: Size, columns: Size) -> Size:
    return _BLOCK * (sizes.maximum(inner, columns) + 1)


def _qr_needs(dtype: str, rows: Size, columns: Size, inner: Size, workspace: Size) -> Needs:
    scratch = [(dtype, count) for count in (rows * columns, inner, workspace)]
    library = [*externals("lapack", dtype, "geqrf", "orgqr"), THREADS]
    return Needs(4096 + 2 * rows * inner * columns, scratch, library)


@routine(_qr_needs)
def qr(
    a: Pointer, q: Pointer, r: Pointer, rows: int, columns: int, inner: int, workspace: int,
    geqrf: int, orgqr: int, threads: int, packed: Pointer, scales: Pointer, work: Pointer,
) -> int:  # fmt: skip
    """q has `inner` columns, and r as many rows."""
    least, status = lesser(rows, columns), by_reference(int32(0))
    if least == 0:
        return _identity(q, rows, inner)
    copy(a, packed, rows * columns)
    count_user(threads, 1)
    fortran(geqrf, rows, columns, packed, rows, scales, work, workspace, status)
    copy(packed, q, rows * least)
    fortran(orgqr, rows, inner, least, q, rows, scales, work, workspace, status)
    count_user(threads, -1)
    fill(r, inner * columns, dtype_of(a)(0))
    for column in range(columns):
        copy(packed + column * rows, r + column * inner, lesser(column + 1, inner))
    return 0


# For another routine to call.
whole_qr = cast(Callable[..., int], numba_function(qr.function))


def eigh_workspace(order: Size, vectors: bool) -> Size:
    return 1 + (_BLOCK + 6) * order + (2 * order * order if vectors else 0)


def _eigh_needs(dtype: str, order: Size, wanted: int, workspace: Size) -> Needs:
    scratch = [(dtype, workspace), ("int32", 5 * order + 3)]
    library = [*externals("lapack", dtype, "syevd"), THREADS]
    return Needs(4096 + order * order * (512 + 4 * order), scratch, library)


@routine(_eigh_needs)
def eigh(
    a: Pointer, values: Pointer, vectors: Pointer, order: int, wanted: int, workspace: int,
    syevd: int, threads: int, work: Pointer, integers: Pointer,
) -> int:  # fmt: skip
    """Reads the lower triangle. The vectors mean nothing unless they are `wanted`."""
    for at in range(order):
        if not are_finite(a + at * (order + 1), order - at):
            fill(values, order, dtype_of(a)(nan))
            return fill(vectors, order * order, dtype_of(a)(nan))
    copy(a, vectors, order * order)
    status = by_reference(int32(0))
    job, step = letter(where(wanted != 0, Letter.VECTORS, Letter.NO)), greater(order, 1)
    count_user(threads, 1)
    fortran(
        syevd, job, letter(Letter.LOWER), order, vectors, step, values,
        work, workspace, integers, 5 * order + 3, status,
    )  # fmt: skip
    count_user(threads, -1)
    return int64(status[0] != 0)


def svd_workspace(rows: Size, columns: Size, vectors: bool) -> Size:
    least = sizes.minimum(rows, columns)
    for_values = 8 + 8 * least + sizes.maximum(rows, columns) + 3 * _BLOCK * least
    return for_values + (4 * least * least if vectors else 0)


def _svd_needs(dtype: str, rows: Size, columns: Size, *counts: Size) -> Needs:
    least, workspace = sizes.minimum(rows, columns), counts[-1]
    scratch = [(dtype, rows * columns), (dtype, workspace), ("int32", 8 * least)]
    library = [*externals("lapack", dtype, "gesdd"), THREADS]
    return Needs(8192 + rows * columns * (512 + 8 * least), scratch, library)


@routine(_svd_needs)
def svd(
    a: Pointer, left: Pointer, values: Pointer, right: Pointer,
    rows: int, columns: int, lefts: int, rights: int, workspace: int,
    gesdd: int, threads: int, spoiled: Pointer, work: Pointer, integers: Pointer,
) -> int:  # fmt: skip
    """`left` has `lefts` columns, and `right` has `rights` rows: none, the fewest, or all."""
    least = lesser(rows, columns)
    if least == 0:
        _identity(left, rows, lefts)
        return _identity(right, rights, columns)
    if not are_finite(a, rows * columns):
        fill(left, rows * lefts, dtype_of(a)(nan))
        fill(values, least, dtype_of(a)(nan))
        return fill(right, rights * columns, dtype_of(a)(nan))
    copy(a, spoiled, rows * columns)
    status = by_reference(int32(0))
    job = letter(where(lefts == 0, Letter.NO, where(lefts == rights, Letter.SOME, Letter.ALL)))
    count_user(threads, 1)
    fortran(
        gesdd, job, rows, columns, spoiled, rows, values, left, rows, right, greater(rights, 1),
        work, workspace, integers, status,
    )  # fmt: skip
    count_user(threads, -1)
    return int64(status[0] != 0)


def qr_by_library(library: ArrayLibrary, a: DeviceArray, *, complete: bool) -> list[DeviceArray]:
    return list(library.xp.linalg.qr(unstacked(a), "complete" if complete else "reduced"))


def eigh_by_library(library: ArrayLibrary, a: DeviceArray, *, vectors: bool) -> list[DeviceArray]:
    xp = library.xp
    return nan_unless_finite(library, xp.linalg.eigh if vectors else xp.linalg.eigvalsh, xp.tril(a))


def svd_by_library(library: ArrayLibrary, a: DeviceArray, **options: bool) -> list[DeviceArray]:
    return nan_unless_finite(library, functools.partial(library.xp.linalg.svd, **options), a)
