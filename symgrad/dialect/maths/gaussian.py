"""The error function and the normal distribution, with each tail as exp(-x^2) erfcx(x)."""

from __future__ import annotations

import math

from symgrad.dialect.maths import floats
from symgrad.dialect.maths import special_coefficients as tables
from symgrad.dialect.maths.arithmetic import absolute, sqrt
from symgrad.dialect.maths.exponential import exp_parts, expm1_near_zero, times_power_of_two
from symgrad.dialect.maths.floats import at_most, copysign, fused, polynomial, rarely, rational
from symgrad.dialect.maths.logarithmic import LOG_2, log
from symgrad.dialect.primitives import any_lane, convert, loop_while, multiply_add, repeat, where
from symgrad.dialect.source import scalar_function
from symgrad.dialect.value import Value, constant, unify

# sqrt(1/2) as a sum.
_ROOT_HALF = {
    "float32": (0.70710677, 1.21016175e-08),
    "float64": (0.7071067811865476, -4.833646656726457e-17),
}


@scalar_function
def erf(x: Value) -> Value:
    size = at_most(absolute(x), floats.by_dtype(x, 4, 6))
    exponent = -multiply_add(size, polynomial(size, tables.ERF), size)
    # A lean expm1, as in tanh.
    whole, word = floats.nearest_whole(exponent, 1 / LOG_2, floats.exponent_bias(x))
    scale = floats.from_bits(word << floats.fraction_bits(x))
    grown = expm1_near_zero(multiply_add(whole, -LOG_2, exponent))
    return copysign(multiply_add(scale, grown, scale - 1), x)


@scalar_function
def erfc(x: Value) -> Value:
    tail = _times_exp_of_square(_scaled_tail(absolute(x)), x, -1)
    return where(x < 0, 2 - tail, tail)


@scalar_function
def erfcx(x: Value) -> Value:
    tail = _scaled_tail(absolute(x))
    return rarely(x < 0, lambda: _times_exp_of_square(constant(2, x.dtype), x, 1) - tail, tail)


@scalar_function
def erfinv(x: Value) -> Value:
    return erfinv_at_depth(x, -log(fused(-x, x, 1)))


def erfinv_at_depth(x: Value, depth: Value) -> Value:
    """The depth is -log(1 - x^2)."""

    def far() -> Value:
        root = sqrt(depth)
        size = root + rational(root - 2.5, tables.ERFINV_TAIL_ABOVE, tables.ERFINV_TAIL_BELOW)
        return where(depth == math.inf, depth, size)

    near = multiply_add(absolute(x), polynomial(depth - 2, tables.ERFINV_CENTRE), absolute(x))
    return copysign(rarely(depth > 6.25, far, near), x)


@scalar_function
def ndtr(x: Value) -> Value:
    tail = _normal_tail(x)[1]
    return where(x < 0, tail, 1 - tail)


@scalar_function
def log_ndtr(x: Value) -> Value:
    scaled, tail = _normal_tail(x)
    rest = 1 - tail
    logarithm = log(where(x < 0, scaled, rest))
    # What rounding took from 1 - tail is put back.
    upper = -((tail - (1 - rest)) - logarithm)
    return where(x < 0, multiply_add(-0.5 * x, x, logarithm), upper)


@scalar_function
def log_ndtr_slope(x: Value) -> Value:
    """The normal density over ndtr(x)."""
    scaled, tail = _normal_tail(x)
    peak = constant(1 / math.sqrt(2 * math.pi), x.dtype)
    density = _times_exp_of_square(peak, x, -0.5)
    ratio = where(x < 0, peak, density) / where(x < 0, scaled, 1 - tail)
    # Far enough out, `scaled` is subnormal.
    return where(x < -(2.0**32), -x, ratio)


@scalar_function
def erfcx_ratio(order: Value, x: Value) -> Value:
    """r(n) = -1/2 of the n-th derivative of erfcx over the one before, for a small n >= 1.

    These satisfy r(n) = n / 2 / (x + r(n + 1)), which is stable downwards where x is large, and
    upwards elsewhere. It is taken in float64, since a few digits are lost where the two meet.
    """
    dtype = x.dtype
    order, x = (convert(item, "float64") for item in unify(order, x))

    def up(count: Value, ratio: Value) -> list[Value]:
        return [count + 1, where(count < order, 0.5 * count / ratio - x, ratio)]

    def down(_: Value, count: Value, ratio: Value) -> list[Value]:
        return [count - 1, 0.5 * count / (x + ratio)]

    def continued_fraction() -> Value:
        depth = 24
        deepest = order + (depth - 1)
        guess = (deepest + 0.5) / (x + sqrt(multiply_add(x, x, 2 * deepest + 1)))
        return repeat(depth, down, [deepest, guess])[1]

    first = [constant(1, "float64"), 1 / math.sqrt(math.pi) / erfcx(x) - x]
    upwards = loop_while(lambda count, _: any_lane(count < order), up, first)[1]
    return convert(rarely(x > 3, continued_fraction, upwards), dtype)


def _normal_tail(x: Value) -> tuple[Value, Value]:
    """ndtr(-|x|) exp(x^2 / 2), and ndtr(-|x|)."""
    scaled = 0.5 * _scaled_tail(absolute(x), *_ROOT_HALF[x.dtype])
    return scaled, _times_exp_of_square(scaled, x, -0.5)


def _scaled_tail(size: Value, high: float = 1, low: float = 0) -> Value:
    """erfcx(size (high + low)), for a size that is not negative."""
    x = size * high
    share = x / (x + floats.by_dtype(x, 2, 4))
    excess = share * polynomial(multiply_add(share, 2, -1), tables.ERFCX)
    inverse = 1 / (x + 0.5)
    rough = multiply_add(excess, inverse, 0.5 * inverse)
    # One step of Newton's method takes back the roundings of x, the sum and the quotient.
    residual = fused(-rough, x, 0.5) + multiply_add(rough, -0.5, excess)
    if low:
        residual = multiply_add(-rough, multiply_add(size, low, fused(size, high, -x)), residual)
    return where(size == math.inf, 0, multiply_add(residual, inverse, rough))


def _times_exp_of_square(factor: Value, x: Value, scale: float) -> Value:
    """factor * exp(scale x^2), for a power of two. exp would magnify the square's rounding."""
    size = at_most(absolute(x), 64)
    exponent = scale * size * size
    rest, word = exp_parts(exponent)
    grown = expm1_near_zero(rest + fused(scale * size, size, -exponent))
    return times_power_of_two(multiply_add(factor, grown, factor), word)
