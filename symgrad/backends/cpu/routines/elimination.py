"""The LU and Cholesky factorisations. For a small matrix, plain loops beat a call of LAPACK."""

from typing import Any

from symgrad.backends.cpu.routines._items import copy, fill
from symgrad.backends.cpu.routines._lanes import greater, lesser
from symgrad.backends.cpu.routines._lapack import UPPER, count_user, fortran, letter
from symgrad.backends.dialect.maths import absolute, sqrt
from symgrad.backends.dialect.memory import by_reference, dtype_of
from symgrad.backends.dialect.primitives import int32, int64
from symgrad.backends.dialect.source import numba_function

_SMALL = 24


@numba_function
def lu(
    a: Any, factors: Any, sources: Any, targets: Any, sign: Any,
    order: int, getrf: int, threads: int, swaps: Any,
) -> int:  # fmt: skip
    """In Fortran's order. Row i of the factors is row sources[i] of a; `targets` is the inverse."""
    copy(a, factors, order * order)
    if order > _SMALL:
        count_user(threads, 1)
        fortran(getrf, order, order, factors, order, swaps, by_reference(int32(0)))
        count_user(threads, -1)
    else:
        _eliminate(factors, order, swaps)
    sign[0] = 1
    for row in range(order):
        sources[row] = row
    for row in range(order):
        other = greater(lesser(int64(swaps[row]), order) - 1, row)  # Whatever NaN did to it.
        if other != row:
            sources[row], sources[other], sign[0] = sources[other], sources[row], -sign[0]
    for row in range(order):
        targets[sources[row]] = row
    return 0


@numba_function
def _eliminate(a: Any, order: int, swaps: Any) -> int:
    for at in range(order):
        column, best = a + at * order, at
        for row in range(at + 1, order):
            if absolute(column[row]) > absolute(column[best]):
                best = row
        swaps[at] = int32(best + 1)
        for start in range(0, order * order, order):
            a[start + at], a[start + best] = a[start + best], a[start + at]
        if column[at] != 0:
            for row in range(at + 1, order):
                column[row] /= column[at]
        for start in range((at + 1) * order, order * order, order):
            factor = a[start + at]
            for row in range(at + 1, order):
                a[start + row] -= column[row] * factor
    return 0


@numba_function
def cholesky(a: Any, factor: Any, order: int, potrf: int, threads: int) -> int:
    """Reads the lower triangle, in C's order. It fails if that is not positive definite."""
    for row in range(order):
        copy(a + row * order, factor + row * order, row + 1)
        fill(factor + (row * order + row + 1), order - row - 1, dtype_of(a)(0))
    if order > _SMALL:
        status: Any = by_reference(int32(0))
        count_user(threads, 1)
        fortran(potrf, letter(UPPER), order, factor, order, status)
        count_user(threads, -1)
        return int64(status[0] != 0)
    for at in range(order):
        above = factor + at * order
        for row in range(at, order):
            own = factor + row * order
            total = own[at]
            for earlier in range(at):
                total -= own[earlier] * above[earlier]
            if row > at:
                own[at] = total / above[at]
            elif total <= 0:
                return 1
            else:
                own[at] = sqrt(total)
    return 0
