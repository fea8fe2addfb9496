"""Arithmetic whose results are exact or correctly rounded."""

from __future__ import annotations

import math

import numpy as np

from symgrad.dialect.maths.floats import copysign, fraction_bits, fused, patch_rare
from symgrad.dialect.primitives import convert, intrinsic, where
from symgrad.dialect.source import scalar_function
from symgrad.dialect.value import Value, constant, unify


@scalar_function
def add(left: Value, right: Value) -> Value:
    return left | right if left.dtype == "bool" else left + right


@scalar_function
def subtract(left: Value, right: Value) -> Value:
    return left - right


@scalar_function
def multiply(left: Value, right: Value) -> Value:
    return left & right if left.dtype == "bool" else left * right


@scalar_function
def masked_multiply(left: Value, right: Value) -> Value:
    """The product, except that 0 times anything is 0."""
    return where((left != 0) & (right != 0), left * right, 0)


@scalar_function
def masked_divide(left: Value, right: Value) -> Value:
    """The quotient, except that 0 over anything is 0."""
    return where(left != 0, left / right, 0)


@scalar_function
def negative(x: Value) -> Value:
    return -x


@scalar_function
def absolute(x: Value) -> Value:
    if x.is_float:
        return intrinsic("fabs", x)
    return where(x < 0, -x, x) if x.is_signed else x


@scalar_function
def sign(x: Value) -> Value:
    if x.is_float:
        return where((x < 0) | (x > 0), copysign(1, x), absolute(x))
    return convert(x > 0, x.dtype) - convert(x < 0, x.dtype)


@scalar_function
def square(x: Value) -> Value:
    return multiply(x, x)


@scalar_function
def reciprocal(x: Value) -> Value:
    # NumPy divides integers as floats and casts back, which decides what 0 gives.
    return 1 / x if x.is_float else convert(1 / convert(x, "float64"), x.dtype)


@scalar_function
def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


@scalar_function
def maximum(left: Value, right: Value) -> Value:
    return _pick(left > right, left, right)


@scalar_function
def minimum(left: Value, right: Value) -> Value:
    return _pick(left < right, left, right)


def _pick(left_wins: Value, left: Value, right: Value) -> Value:
    # A NaN on the right already wins. LLVM's own `maximum` also orders zeros, at twice the cost.
    winner = where(left_wins, left, right)
    return where(isnan(left), left, winner) if left.is_float else winner


@scalar_function
def floor(x: Value) -> Value:
    return intrinsic("floor", x) if x.is_float else x


@scalar_function
def ceil(x: Value) -> Value:
    return intrinsic("ceil", x) if x.is_float else x


@scalar_function
def trunc(x: Value) -> Value:
    return intrinsic("trunc", x) if x.is_float else x


@scalar_function
def rint(x: Value) -> Value:
    return intrinsic("rint", x) if x.is_float else x


@scalar_function
def isnan(x: Value) -> Value:
    return x != x


@scalar_function
def isinf(x: Value) -> Value:
    return absolute(x) == math.inf if x.is_float else constant(False, "bool", x.lanes)


@scalar_function
def isfinite(x: Value) -> Value:
    return absolute(x) < math.inf if x.is_float else constant(True, "bool", x.lanes)


@scalar_function
def left_shift(x: Value, count: Value) -> Value:
    return where(_is_within_width(count), x << count, 0)


@scalar_function
def right_shift(x: Value, count: Value) -> Value:
    if x.is_signed:
        return x >> where(_is_within_width(count), count, np.iinfo(x.dtype).bits - 1)
    return where(_is_within_width(count), x >> count, 0)


def _is_within_width(count: Value) -> Value:
    return (count >= 0) & (count < np.iinfo(count.dtype).bits)


@scalar_function
def floor_divide(dividend: Value, divisor: Value) -> Value:
    return _divmod(*unify(dividend, divisor))[0]


@scalar_function
def remainder(dividend: Value, divisor: Value) -> Value:
    return _divmod(*unify(dividend, divisor))[1]


def _divmod(dividend: Value, divisor: Value) -> tuple[Value, Value]:
    return (_float_divmod if dividend.is_float else _integer_divmod)(dividend, divisor)


def _integer_divmod(dividend: Value, divisor: Value) -> tuple[Value, Value]:
    # The processor traps on 0, and on -1 under the least integer, so it divides by 1 instead.
    traps = (divisor == 0) | (divisor == -1) if divisor.is_signed else divisor == 0
    safe = where(traps, 1, divisor)
    quotient = dividend // safe
    rest = dividend - quotient * safe
    if divisor.is_signed:
        overshot = (rest != 0) & ((rest ^ divisor) < 0)
        quotient = where(overshot, quotient - 1, quotient)
        rest = where(overshot, rest + divisor, rest)
    return where(traps, dividend * divisor, quotient), rest


def _float_divmod(dividend: Value, divisor: Value) -> tuple[Value, Value]:
    rest = copysign(_exact_remainder(absolute(dividend), absolute(divisor)), dividend)
    overshot = (rest != 0) & ((rest < 0) ^ (divisor < 0))
    # This is a whole number but for rounding. NumPy takes the nearest, and the lower on a tie.
    nearly = (dividend - rest) / divisor
    nearly = where(overshot, nearly - 1, nearly)
    whole = floor(nearly)
    whole = where(nearly - whole > 0.5, whole + 1, whole)
    ratio = dividend / divisor
    quotient = where(divisor == 0, ratio, copysign(whole, ratio))
    return quotient, copysign(where(overshot, rest + divisor, rest), divisor)


def _exact_remainder(dividend: Value, divisor: Value) -> Value:
    """C's `fmod`, for operands that are not negative."""
    # While the quotient fits the fraction it is right or 1 too high, and one `fma` is exact.
    whole = trunc(dividend / divisor)
    rest = fused(-whole, divisor, dividend)
    rest = where(dividend < divisor, dividend, where(rest < 0, rest + divisor, rest))
    is_huge = (whole >= 2.0 ** fraction_bits(whole)) & (divisor != 0)
    return patch_rare(is_huge, rest, "fmod", dividend, divisor)
