"""exp(a) as the Padé approximant of degree 13 at a / 2**s, squared s times (Higham, 2005)."""

import functools
from math import comb, nan, perm

from symgrad.core.sizes import Size
from symgrad.dialect.maths.arithmetic import absolute, maximum, minimum, sqrt
from symgrad.dialect.memory import Pointer, by_reference
from symgrad.dialect.primitives import float64, int32, where
from symgrad.dialect.source import numba_function, numba_subroutine
from symgrad.dialect.value import Integer, Operand, Value
from symgrad.ir.routines import DeviceArray, Needs, routine
from symgrad.routines._items import are_finite, copy, fill
from symgrad.routines._lapack import THREADS, Letter, count_user, externals, fortran, letter
from symgrad.routines._library import ArrayLibrary, nan_unless_finite, stacked

_REACH = 4.25  # The norm up to which the approximant is exact to float64's precision.
_COEFFICIENTS = [comb(13, power) / perm(26, power) for power in range(14)]


@numba_subroutine
def _multiply(
    gemm: int, order: int, left: Pointer, right: Pointer, out: Pointer, kept: Value
) -> int:
    """out = left @ right + kept * out. All are functions of one matrix, so they commute."""
    no = letter(Letter.NO)
    fortran(gemm, no, no, order, order, order, 1.0, left, order, right, order, kept, out, order)
    return 0


@numba_function
def _growth(a: Pointer, order: int, sums: Pointer, following: Pointer) -> Value:
    """The fourth root of the norm of the fourth power of abs(a).

    High powers grow no faster than that. It is far less than the norm for a large item off the
    diagonal, which would otherwise scale the diagonal away.
    """
    largest, root = float64(1), float64(1)
    for at in range(order * order):
        largest = maximum(largest, absolute(a[at]))
    fill(sums, order, float64(1))
    for _ in range(4):
        norm = float64(0)
        for row in range(order):
            total = float64(0)
            for column in range(order):
                total += absolute(a[row * order + column]) / largest * sums[column]
            following[row], norm = total, maximum(norm, total)
        if norm == 0:
            return norm
        for row in range(order):  # Scaled up each time, or they might all underflow.
            sums[row] = following[row] / norm
        root *= sqrt(sqrt(norm))
    return minimum(root * largest, float64(1e308))


@numba_function
def _leans_up(a: Pointer, order: int) -> bool:
    excess = float64(0)
    for row in range(order):
        for column in range(row):
            excess += absolute(a[column * order + row]) - absolute(a[row * order + column])
    return excess > 0


@numba_function
def _transpose(a: Pointer, order: int) -> int:
    for row in range(order):
        for column in range(row):
            below, above = row * order + column, column * order + row
            a[below], a[above] = a[above], a[below]
    return 0


@numba_function
def _has_small_diagonal(a: Pointer, order: int) -> bool:
    largest = float64(0)
    for at in range(0, order * order, order + 1):
        largest = maximum(largest, absolute(a[at]))
    return largest < 0.25


def _terms(powers: Pointer, size: Integer, at: Integer, first: int) -> Operand:
    """One item of the sum of a**2, a**4 and a**6, with every other coefficient from `first` on."""
    return sum(_COEFFICIENTS[first + 2 * index] * powers[index * size + at] for index in range(3))


def _coefficient(power: int) -> Value:
    return float64(_COEFFICIENTS[power])


def _needs(dtype: str, order: Size) -> Needs:
    scratch = [(dtype, 7 * order * order), ("int32", order)]
    library = [*externals("blas", dtype, "gemm"), *externals("lapack", dtype, "gesv"), THREADS]
    return Needs(4096 + order * order * (256 + 8 * order), scratch, library)


@routine(_needs)
def expm(
    a: Pointer,
    out: Pointer,
    order: int,
    gemm: int,
    gesv: int,
    threads: int,
    work: Pointer,
    swaps: Pointer,
) -> int:
    """For float64. `work` holds seven matrices."""
    size = order * order
    if size == 0 or not are_finite(a, size):
        return fill(out, size, float64(nan))
    scaled, powers, high, odd = work, work + size, work + 4 * size, work + 5 * size
    even, sixth = work + 6 * size, powers + 2 * size
    growth, scale, squarings = _growth(a, order, odd, even), float64(1), 0
    while growth * scale > _REACH:
        scale, squarings = scale / 2, squarings + 1
    for at in range(size):
        scaled[at] = a[at] * scale
    # LAPACK sees the transpose, and must see a triangle as an upper one, or pivoting would fill it.
    is_transposed = _leans_up(scaled, order)
    if is_transposed:
        _transpose(scaled, order)
    zero, one = float64(0), float64(1)
    count_user(threads, 1)
    _multiply(gemm, order, scaled, scaled, powers, zero)
    _multiply(gemm, order, powers, powers, powers + size, zero)
    _multiply(gemm, order, powers, powers + size, sixth, zero)
    for at in range(size):
        high[at], odd[at] = _terms(powers, size, at, 9), _terms(powers, size, at, 3)
        out[at], even[at] = _terms(powers, size, at, 8), _terms(powers, size, at, 2)
    for at in range(0, size, order + 1):
        odd[at] += _coefficient(1)
        even[at] += _coefficient(0)
    _multiply(gemm, order, sixth, high, odd, one)
    _multiply(gemm, order, sixth, out, even, one)
    _multiply(gemm, order, scaled, odd, high, zero)
    # Where the scaling has left little of the diagonal, adding the identity would round that away.
    # So the first squarings are of the result less the identity.
    is_less = _has_small_diagonal(scaled, order)
    for at in range(size):
        out[at], even[at] = high[at] + where(is_less, high[at], even[at]), even[at] - high[at]
    fortran(gesv, order, order, even, order, swaps, out, order, by_reference(int32(0)))
    if is_less:
        while (squarings > 0) & _has_small_diagonal(out, order):
            copy(out, high, size)
            _multiply(gemm, order, high, high, out, float64(2))
            squarings -= 1
        for at in range(0, size, order + 1):
            out[at] += 1
    for _ in range(squarings):
        copy(out, high, size)
        _multiply(gemm, order, high, high, out, zero)
    if is_transposed:
        _transpose(out, order)
    return count_user(threads, -1)


def _exponential(library: ArrayLibrary, a: DeviceArray) -> DeviceArray:
    """Scaling and squaring. CuPy's own takes no batch, and overflows on a stiff matrix."""
    xp, a = library.xp, stacked(a)
    # High powers grow no faster than this, which can be far below the norm of a itself.
    magnitudes = xp.abs(a)
    largest = xp.maximum(magnitudes.max(axis=(1, 2), keepdims=True), 1)
    sums = xp.ones((*a.shape[:2], 1))
    for _ in range(4):
        sums = (magnitudes / largest) @ sums
    growth = sums.max(axis=1, keepdims=True) ** 0.25 * largest
    squarings = xp.ceil(xp.log2(xp.clip(growth / _REACH, 1, 1e308)))
    # The solver must see a triangle as an upper one, or pivoting would fill it.
    excess = xp.tril(magnitudes - magnitudes.swapaxes(1, 2))
    is_transposed = excess.sum(axis=(1, 2), keepdims=True) > 0
    a = xp.where(is_transposed, a.swapaxes(1, 2), a) * xp.exp2(-squarings)
    square, identity = a @ a, xp.eye(a.shape[-1])
    even, odd = _COEFFICIENTS[12] * identity, _COEFFICIENTS[13] * identity
    for degree in range(10, -1, -2):
        even = square @ even + _COEFFICIENTS[degree] * identity
        odd = square @ odd + _COEFFICIENTS[degree + 1] * identity
    odd = a @ odd
    result = xp.linalg.solve(even - odd, even + odd)
    for squaring in range(int(library.download(squarings.max()))):
        result = xp.where(squaring < squarings, result @ result, result)
    return xp.where(is_transposed, result.swapaxes(1, 2), result)


def expm_by_library(library: ArrayLibrary, a: DeviceArray) -> list[DeviceArray]:
    exponential = functools.partial(_exponential, library)
    return nan_unless_finite(library, exponential, a.astype("float64")) if a.size else [a]
