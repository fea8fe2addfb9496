"""Powers, and the length of a vector."""

from __future__ import annotations

import math

from symgrad.dialect.maths.arithmetic import absolute, isfinite, isinf, maximum, sqrt, trunc
from symgrad.dialect.maths.coefficients import EXP, LOG_RATIO_TAIL
from symgrad.dialect.maths.exponential import exp, exp_parts, times_power_of_two
from symgrad.dialect.maths.floats import copysign, exponent_bias, fused, polynomial
from symgrad.dialect.maths.logarithmic import log, log_2_parts, log_parts, with_log_edges
from symgrad.dialect.primitives import any_lane, convert, loop_while, multiply_add, where
from symgrad.dialect.source import scalar_function
from symgrad.dialect.value import Value, constant, unify

_TWO_THIRDS = 2 / 3, 3.700743415417188e-17


@scalar_function
def power(base: Value, exponent: Value) -> Value:
    base, exponent = unify(base, exponent)
    if not base.is_float:
        return _integer_power(base, exponent)
    # exp magnifies the error of its argument, so the logarithm needs more digits than the result.
    size = absolute(base)
    if base.dtype == "float32":
        wide = exp(convert(exponent, "float64") * log(convert(size, "float64")))
        result = convert(wide, "float32")
    else:
        result = _positive_power(size, exponent)
    is_whole, half = trunc(exponent) == exponent, exponent * 0.5
    result = where(is_whole & (trunc(half) != half), copysign(result, base), result)
    result = where((base < 0) & isfinite(base) & ~is_whole, math.nan, result)
    return where((exponent == 0) | (base == 1) | ((size == 1) & isinf(exponent)), 1, result)


@scalar_function
def hypot(left: Value, right: Value) -> Value:
    # Powers of two bring extreme operands, exactly, to where their squares are safe.
    size, bias = maximum(absolute(left), absolute(right)), exponent_bias(left)
    limit, factor = 2.0 ** int(0.4 * bias), 2.0 ** int(0.7 * bias)

    def scale(if_large: float) -> Value:
        unless_large = where(size < 1 / limit, 1 / if_large, constant(1, size.dtype))
        return where(size > limit, if_large, unless_large)

    across, up = left * scale(1 / factor), right * scale(1 / factor)
    length = sqrt(across * across + up * up) * scale(factor)
    return where(isinf(left) | isinf(right), math.inf, length)


def _integer_power(base: Value, exponent: Value) -> Value:
    def step(result: Value, square: Value, bits: Value) -> list[Value]:
        return [where((bits & 1) != 0, result * square, result), square * square, bits >> 1]

    start = [constant(1, base.dtype, base.lanes), base, where(exponent < 0, 0, exponent)]
    return loop_while(lambda _, __, bits: any_lane(bits != 0), step, start)[0]


def _positive_power(base: Value, exponent: Value) -> Value:
    """Rounds once, at the end, so that a result such as 10^2 is exact."""
    logarithm, logarithm_error = long_log(base)
    product, error = long_product(with_log_edges(base, logarithm), exponent)
    rest, word = exp_parts(product)
    # The errors mean nothing where the result is 0 or infinite.
    error = where(absolute(product) < 1000, multiply_add(logarithm_error, exponent, error), 0)
    head, tail = long_sum(constant(1, base.dtype), rest)
    curve = rest * polynomial(rest, EXP)
    tail = multiply_add(error, multiply_add(rest, curve, head), tail)
    return times_power_of_two(head + multiply_add(rest, curve, tail), word)


def long_log(x: Value) -> tuple[Value, Value]:
    """log(x) as a sum, to about 64 bits: n log(2) + 2 s + 2/3 s^3 + ..., with s = f / (2 + f)."""
    whole, fraction = log_parts(x)
    inverse = 1 / (2 + fraction)
    ratio = fraction * inverse
    ratio_error = fused(-ratio, fraction, fused(ratio, -2, fraction)) * inverse
    square, square_error = long_product(ratio, ratio)
    cube, cube_error = long_product(square, ratio)
    term, error = long_product(cube, constant(_TWO_THIRDS[0], x.dtype))
    error = multiply_add(multiply_add(square_error, ratio, cube_error), _TWO_THIRDS[0], error)
    # The series' slope is 2 / (1 - s^2).
    slope = multiply_add(square, multiply_add(square, 2, 2), 2)
    error = multiply_add(ratio_error, slope, error)
    higher = multiply_add(square, polynomial(square, LOG_RATIO_TAIL), _TWO_THIRDS[1])
    high, low = log_2_parts(x)
    series, series_error = long_sum(ratio + ratio, term)
    total, total_error = long_sum(whole * high, series)
    error = multiply_add(whole, low, error + series_error + total_error)
    return long_sum(total, multiply_add(cube, higher, error))


def long_product(left: Value, right: Value) -> tuple[Value, Value]:
    """The product, and what rounding took from it."""
    product = left * right
    return product, fused(left, right, -product)


def long_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    """The sum, and what rounding took from it. `larger` may also be 0."""
    total = larger + smaller
    return total, smaller - (total - larger)
