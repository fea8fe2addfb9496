"""The LU and Cholesky factorisations. For a small matrix, plain loops beat a call of LAPACK."""

import math
import warnings
from types import ModuleType

import numpy as np

from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.dialect.maths.arithmetic import absolute, sqrt
from symgrad.dialect.memory import Pointer, by_reference, dtype_of
from symgrad.dialect.primitives import int32, int64
from symgrad.dialect.source import numba_function
from symgrad.ir.routines import DeviceArray, Needs, routine
from symgrad.routines._items import copy, fill
from symgrad.routines._lanes import greater, lesser
from symgrad.routines._lapack import THREADS, Letter, count_user, externals, fortran, letter
from symgrad.routines._library import ArrayLibrary, checked, stacked, unstacked

SMALL = 24
INDEFINITE = "the matrix is not positive definite"


def _lu_needs(dtype: str, order: Size) -> Needs:
    work = order * order * (32 + sizes.floor_divide(order, 2))
    return Needs(work, [("int32", order)], [*externals("lapack", dtype, "getrf"), THREADS])


@routine(_lu_needs)
def lu(
    a: Pointer, factors: Pointer, sources: Pointer, targets: Pointer, sign: Pointer,
    order: int, getrf: int, threads: int, swaps: Pointer,
) -> int:  # fmt: skip
    """In Fortran's order. Row i of the factors is row sources[i] of a; `targets` is the inverse."""
    copy(a, factors, order * order)
    if order > SMALL:
        count_user(threads, 1)
        fortran(getrf, order, order, factors, order, swaps, by_reference(int32(0)))
        count_user(threads, -1)
    else:
        eliminate(factors, order, swaps)
    return permutation(swaps, order, sources, targets, sign)


@numba_function
def permutation(
    swaps: Pointer, order: int, sources: Pointer, targets: Pointer, sign: Pointer
) -> int:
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
def eliminate(a: Pointer, order: int, swaps: Pointer) -> int:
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


def _cholesky_needs(dtype: str, order: Size) -> Needs:
    work = order * order * (16 + sizes.floor_divide(order, 4))
    return Needs(work, externals=[*externals("lapack", dtype, "potrf"), THREADS])


@routine(_cholesky_needs)
def cholesky(a: Pointer, factor: Pointer, order: int, potrf: int, threads: int) -> int:
    """Reads the lower triangle, in C's order. It fails if that is not positive definite."""
    return _cholesky(a, factor, order, potrf, threads)


@routine(_cholesky_needs)
def cholesky_or_nan(a: Pointer, factor: Pointer, order: int, potrf: int, threads: int) -> int:
    if _cholesky(a, factor, order, potrf, threads) != 0:
        fill(factor, order * order, dtype_of(a)(math.nan))
    return 0


@numba_function
def _cholesky(a: Pointer, factor: Pointer, order: int, potrf: int, threads: int) -> int:
    for row in range(order):
        copy(a + row * order, factor + row * order, row + 1)
        fill(factor + (row * order + row + 1), order - row - 1, dtype_of(a)(0))
    if order > SMALL:
        status = by_reference(int32(0))
        count_user(threads, 1)
        fortran(potrf, letter(Letter.UPPER), order, factor, order, status)
        count_user(threads, -1)
        return int64(status[0] != 0)
    return cholesky_by_loops(factor, order)


@numba_function
def cholesky_by_loops(factor: Pointer, order: int) -> int:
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


def cholesky_by_library(
    library: ArrayLibrary, a: DeviceArray, gives_nan: bool = False
) -> list[DeviceArray]:
    xp = library.xp
    if not a.size:
        return [a]
    a = xp.tril(stacked(a))
    if library.download(xp.isfinite(a).all()):
        try:
            return [checked(library, INDEFINITE, xp.linalg.cholesky, unstacked(a))]
        except np.linalg.LinAlgError:
            if not gives_nan:
                raise
        if len(a) == 1:
            return [a * math.nan]
    failed = xp.zeros(len(a), "bool")
    for at in range(a.shape[-1]):  # NaN is no failure: it spreads to what depends on it.
        column = a[:, at:, at] - (a[:, at:, :at] * a[:, at : at + 1, :at]).sum(axis=2)
        failed = failed | (column[:, 0] <= 0)
        if not gives_nan and library.download(failed.any()):
            raise np.linalg.LinAlgError(INDEFINITE)
        root = xp.sqrt(column[:, :1])
        a[:, at : at + 1, at], a[:, at + 1 :, at] = root, column[:, 1:] / root
    return [xp.where(failed[:, None, None], math.nan, a)]


def _eliminated(xp: ModuleType, a: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    """The factors and the swaps of all the matrices at once, in a step for each column."""
    a, each, swaps = a.copy(), xp.arange(len(a)), xp.empty(a.shape[:2], "int64")
    for at in range(a.shape[-1]):
        best = xp.abs(a[:, at:, at]).argmax(axis=1) + at
        swaps[:, at], chosen = best, a[each, best]
        a[each, best] = a[:, at].copy()
        a[:, at], pivot = chosen, chosen[:, at : at + 1]
        a[:, at + 1 :, at] = a[:, at + 1 :, at] / xp.where(pivot == 0, 1, pivot)
        a[:, at + 1 :, at + 1 :] -= a[:, at + 1 :, at : at + 1] * chosen[:, None, at + 1 :]
    return a, swaps


def lu_by_library(library: ArrayLibrary, a: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    """The factors, and the row that each row was swapped with."""
    xp, a = library.xp, stacked(a)
    if not 0 < len(a) <= a.shape[-1]:  # The library takes one matrix a call.
        return _eliminated(xp, a)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Of a zero pivot.
        factors, swaps = zip(*(library.lu_factor(a[at]) for at in range(len(a))), strict=True)
    stack = xp.stack(factors)
    # cuSOLVER may divide by a zero pivot, which would hide that the matrix is singular.
    is_sound = library.download(xp.isfinite(stack).all())
    return (stack, xp.stack(swaps)) if is_sound else _eliminated(xp, a)


@routine(lambda dtype, order: Needs(16 * order))
def permutation_from_library(
    swaps: Pointer, sources: Pointer, targets: Pointer, sign: Pointer, order: int
) -> int:
    """As `permutation`, on scalars, for swaps that count from 0."""
    sign[0] = 1
    for row in range(order):
        sources[row] = row
    for row in range(order):
        other = swaps[row]
        if row < other < order:
            sources[row], sources[other], sign[0] = sources[other], sources[row], -sign[0]
    for row in range(order):
        targets[sources[row]] = row
    return 0
