"""Exponentials, as 2^n exp(r) for a whole n and a small r, and the logistic family."""

from __future__ import annotations

from symgrad.dialect.maths import floats
from symgrad.dialect.maths.arithmetic import absolute, maximum
from symgrad.dialect.maths.coefficients import EXP
from symgrad.dialect.maths.floats import at_least, at_most, by_dtype, polynomial
from symgrad.dialect.maths.logarithmic import LOG_2, log1p_of_fraction, log_2_parts
from symgrad.dialect.primitives import multiply_add, where
from symgrad.dialect.source import scalar_function
from symgrad.dialect.value import Value


@scalar_function
def exp(x: Value) -> Value:
    return scaled_exp(x, 0)


def scaled_exp(x: Value, power: int) -> Value:
    """exp(x) * 2^power, for a small power, with no overflow on the way."""
    rest, word = exp_parts(x, power)
    return times_power_of_two(_exp_near_zero(rest), word)


@scalar_function
def exp2(x: Value) -> Value:
    limit = 2 * floats.exponent_bias(x)
    x = at_most(at_least(x, -limit), limit)
    whole, word = floats.nearest_whole(x, 1, limit)
    return times_power_of_two(_exp_near_zero((x - whole) * LOG_2), word)


@scalar_function
def expm1(x: Value) -> Value:
    bias, digits = floats.exponent_bias(x), floats.fraction_bits(x)
    rest, word = _reduce(at_most(at_least(x, -digits), (bias + 1.25) * LOG_2), bias - 1)
    # 2^n can overflow where the result does not, so work with halves.
    half_scale = floats.from_bits(word << digits)
    half = multiply_add(half_scale, expm1_near_zero(rest), half_scale - 0.5)
    return where(absolute(x) < 2.0 ** -(digits + 2), x, half + half)


@scalar_function
def sigmoid(x: Value) -> Value:
    # Only the last step tells x from -x, so a kernel that needs both shares all the rest.
    small = _exp_of_minus_magnitude(x)
    larger = 1 / (1 + small)
    return where(x < 0, small * larger, larger)


@scalar_function
def softplus(x: Value) -> Value:
    return at_least(x, 0) + log1p_of_fraction(_exp_of_minus_magnitude(x))


@scalar_function
def logaddexp(left: Value, right: Value) -> Value:
    # Equal infinities have no difference.
    gap = where(left == right, 0, left - right)
    return maximum(left, right) + log1p_of_fraction(_exp_of_minus_magnitude(gap))


def exp_parts(x: Value, power: int = 0) -> tuple[Value, Value]:
    """r, and n + power as `times_power_of_two` takes it."""
    # At the lower limit the scale is exactly 0, so -inf costs no slow underflow.
    offset = 2 * floats.exponent_bias(x) + power
    highest = 1.5 * floats.exponent_bias(x) * LOG_2
    return _reduce(at_most(at_least(x, -offset * LOG_2), highest), offset)


def times_power_of_two(x: Value, word: Value) -> Value:
    """x * 2^n, where the low bits of `word` are n plus twice the exponent's bias."""
    # Two factors reach the subnormals and infinity, and only the last product rounds.
    half, digits = word >> 1, floats.fraction_bits(x)
    return x * floats.from_bits(half << digits) * floats.from_bits((word - half) << digits)


def expm1_near_zero(x: Value) -> Value:
    return multiply_add(x, x * polynomial(x, EXP), x)


def _reduce(x: Value, offset: int) -> tuple[Value, Value]:
    """r, and a word whose low bits are n + offset."""
    whole, word = floats.nearest_whole(x, 1 / LOG_2, offset)
    high, low = log_2_parts(x)
    return multiply_add(whole, -low, multiply_add(whole, -high, x)), word


def _exp_near_zero(x: Value, scale: float = 1) -> Value:
    return polynomial(x, {x.dtype: [scale * term for term in (1, 1, *EXP[x.dtype])]})


def _exp_of_minus_magnitude(x: Value) -> Value:
    # This cannot overflow, so one of the two factors is a constant, folded into the polynomial.
    shift = int(by_dtype(x, 32, 64))
    offset = floats.exponent_bias(x) + shift
    rest, word = _reduce(-at_most(absolute(x), offset * LOG_2), offset)
    return _exp_near_zero(rest, 2.0**-shift) * floats.from_bits(word << floats.fraction_bits(x))
