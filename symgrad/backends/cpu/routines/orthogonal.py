"""QR, eigenvectors and singular vectors, in Fortran's order. `work` has room for `room` items.

LAPACK's iterations may never end on NaN or an infinity, so they are not given any.
"""

from math import nan
from typing import Any

from symgrad.backends.cpu.routines._items import are_finite, copy, fill
from symgrad.backends.cpu.routines._lanes import greater, lesser
from symgrad.backends.cpu.routines._lapack import (
    ALL,
    LOWER,
    NO,
    SOME,
    VECTORS,
    count_user,
    fortran,
    letter,
)
from symgrad.backends.dialect.memory import by_reference, dtype_of
from symgrad.backends.dialect.primitives import int32, int64, where
from symgrad.backends.dialect.source import numba_function


@numba_function
def _identity(out: Any, rows: int, columns: int) -> int:
    fill(out, rows * columns, dtype_of(out)(0))
    for at in range(lesser(rows, columns)):
        out[at * rows + at] = 1
    return 0


@numba_function
def qr(
    a: Any, q: Any, r: Any, rows: int, columns: int, inner: int, room: int,
    geqrf: int, orgqr: int, threads: int, packed: Any, scales: Any, work: Any,
) -> int:  # fmt: skip
    """q has `inner` columns, and r as many rows."""
    least, status = lesser(rows, columns), by_reference(int32(0))
    if least == 0:
        return _identity(q, rows, inner)
    copy(a, packed, rows * columns)
    count_user(threads, 1)
    fortran(geqrf, rows, columns, packed, rows, scales, work, room, status)
    copy(packed, q, rows * least)
    fortran(orgqr, rows, inner, least, q, rows, scales, work, room, status)
    count_user(threads, -1)
    fill(r, inner * columns, dtype_of(a)(0))
    for column in range(columns):
        copy(packed + column * rows, r + column * inner, lesser(column + 1, inner))
    return 0


@numba_function
def eigh(
    a: Any, values: Any, vectors: Any, order: int, wanted: int, room: int,
    syevd: int, threads: int, work: Any, integers: Any,
) -> int:  # fmt: skip
    """Reads the lower triangle. The vectors mean nothing unless they are `wanted`."""
    for at in range(order):
        if not are_finite(a + at * (order + 1), order - at):
            fill(values, order, dtype_of(a)(nan))
            return fill(vectors, order * order, dtype_of(a)(nan))
    copy(a, vectors, order * order)
    status: Any = by_reference(int32(0))
    job, step = letter(where(wanted != 0, VECTORS, NO)), greater(order, 1)
    count_user(threads, 1)
    fortran(
        syevd, job, letter(LOWER), order, vectors, step, values,
        work, room, integers, 5 * order + 3, status,
    )  # fmt: skip
    count_user(threads, -1)
    return int64(status[0] != 0)


@numba_function
def svd(
    a: Any, left: Any, values: Any, right: Any, rows: int, columns: int, lefts: int, rights: int,
    room: int, gesdd: int, threads: int, spoiled: Any, work: Any, integers: Any,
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
    status: Any = by_reference(int32(0))
    job = letter(where(lefts == 0, NO, where(lefts == rights, SOME, ALL)))
    count_user(threads, 1)
    fortran(
        gesdd, job, rows, columns, spoiled, rows, values, left, rows, right, greater(rights, 1),
        work, room, integers, status,
    )  # fmt: skip
    count_user(threads, -1)
    return int64(status[0] != 0)
