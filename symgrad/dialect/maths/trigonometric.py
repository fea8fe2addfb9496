"""Circular functions and their inverses."""

from __future__ import annotations

import math

import numpy as np

from symgrad.dialect.maths.arithmetic import absolute, sqrt
from symgrad.dialect.maths.coefficients import ARCSIN, ARCTAN, COS, SIN
from symgrad.dialect.maths.floats import (
    bits_of,
    by_dtype,
    copysign,
    from_bits,
    fused,
    has_sign_bit,
    nearest_whole,
    normal_square,
    odd_series,
    patch_rare,
    polynomial,
    to_bits,
)
from symgrad.dialect.primitives import multiply_add, where
from symgrad.dialect.source import scalar_function
from symgrad.dialect.value import Value, constant, unify

# pi / 2 as a sum, each term being what rounding took from those before it.
_RIGHT_ANGLE = {
    "float32": (1.5707964, -4.371139e-08, -1.7151245e-15),
    "float64": (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
}


@scalar_function
def sin(x: Value) -> Value:
    sine, cosine, quadrant = _quadrant_parts(x)
    value = _flip(where((quadrant & 1) == 0, sine, cosine), _bit_as_sign(quadrant, 1) ^ to_bits(x))
    return patch_rare(_is_huge(x), value, "sin", x)


@scalar_function
def cos(x: Value) -> Value:
    sine, cosine, quadrant = _quadrant_parts(x)
    value = _flip(where((quadrant & 1) == 0, cosine, sine), _bit_as_sign(quadrant + 1, 1))
    return patch_rare(_is_huge(x), value, "cos", x)


@scalar_function
def tan(x: Value) -> Value:
    sine, cosine, quadrant = _quadrant_parts(x)
    is_even = (quadrant & 1) == 0
    ratio = where(is_even, sine, cosine) / where(is_even, cosine, sine)
    return patch_rare(_is_huge(x), _flip(ratio, _bit_as_sign(quadrant, 0) ^ to_bits(x)), "tan", x)


@scalar_function
def arcsin(x: Value) -> Value:
    is_small, angle = _arcsin_parts(x)
    return copysign(where(is_small, angle, _right_angles_minus(1, angle + angle)), x)


@scalar_function
def arccos(x: Value) -> Value:
    is_small, angle = _arcsin_parts(x)
    near_end = where(x < 0, _right_angles_minus(2, angle + angle), angle + angle)
    return where(is_small, _right_angles_minus(1, copysign(angle, x)), near_end)


@scalar_function
def arctan(x: Value) -> Value:
    return arctan2(x, constant(1, x.dtype))


@scalar_function
def arctan2(y: Value, x: Value) -> Value:
    y, x = unify(y, x)
    rise, run = absolute(y), absolute(x)
    is_steep = rise > run
    slope = where(is_steep, run, rise) / where(is_steep, rise, run)
    angle = odd_series(slope, normal_square(slope), ARCTAN)
    angle = where(is_steep, _right_angles_minus(1, angle), angle)
    # Two zeros and two infinities have no ratio.
    angle = where(rise == run, where(rise == 0, rise, math.pi / 4), angle)
    return copysign(where(has_sign_bit(x), _right_angles_minus(2, angle), angle), y)


def _quadrant_parts(x: Value) -> tuple[Value, Value, Value]:
    """sin(r), cos(r), and a word whose low bits are n, where |x| = n pi / 2 + r."""
    rest = absolute(x)
    whole, quadrant = nearest_whole(rest, 2 / math.pi)
    for part in _RIGHT_ANGLE[x.dtype]:
        rest = fused(whole, -part, rest)
    square = normal_square(rest)
    return odd_series(rest, square, SIN), multiply_add(square, polynomial(square, COS), 1), quadrant


def _is_huge(x: Value) -> Value:
    """Whether three terms of pi / 2 could be too few."""
    return absolute(x) > by_dtype(x, 2.0**17, 2.0**40)


def _bit_as_sign(word: Value, index: int) -> Value:
    return word << (np.iinfo(word.dtype).bits - 1 - index)


def _flip(x: Value, word: Value) -> Value:
    """x, negated where the top bit of `word` is set."""
    return from_bits(to_bits(x) ^ (word & bits_of(-0.0, x.dtype)))


def _arcsin_parts(x: Value) -> tuple[Value, Value]:
    """Whether |x| <= 1/2, and then arcsin |x|, or otherwise half of arccos |x|."""
    size = absolute(x)
    is_small = size <= 0.5
    square = where(is_small, normal_square(x), multiply_add(size, -0.5, 0.5))
    return is_small, odd_series(where(is_small, size, sqrt(square)), square, ARCSIN)


def _right_angles_minus(count: int, angle: Value) -> Value:
    high, low, _ = _RIGHT_ANGLE[angle.dtype]
    return count * high - (angle - count * low)
