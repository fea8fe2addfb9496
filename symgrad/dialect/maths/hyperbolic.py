"""Hyperbolic functions and their inverses, arranged so that nothing cancels near 0."""

from __future__ import annotations

import math

from symgrad.dialect.maths import floats
from symgrad.dialect.maths.arithmetic import absolute, sqrt
from symgrad.dialect.maths.coefficients import SINH
from symgrad.dialect.maths.exponential import expm1_near_zero, scaled_exp
from symgrad.dialect.maths.floats import at_most, copysign, normal_square, odd_series
from symgrad.dialect.maths.logarithmic import LOG_2, log1p
from symgrad.dialect.primitives import multiply_add, where
from symgrad.dialect.source import scalar_function
from symgrad.dialect.value import Value


@scalar_function
def tanh(x: Value) -> Value:
    # A lean expm1(2 |x|): the result is 1 long before it could overflow, and flattens faster
    # than the error of a one-part log(2) grows.
    twice = at_most(absolute(x) * 2, floats.fraction_bits(x))
    whole, word = floats.nearest_whole(twice, 1 / LOG_2, floats.exponent_bias(x))
    scale = floats.from_bits(word << floats.fraction_bits(x))
    grown = multiply_add(scale, expm1_near_zero(multiply_add(whole, -LOG_2, twice)), scale - 1)
    return copysign(grown / (grown + 2), x)


@scalar_function
def sinh(x: Value) -> Value:
    size = absolute(x)
    half = scaled_exp(size, -1)
    return copysign(
        where(size < 1, odd_series(size, normal_square(x), SINH), half - 0.25 / half), x
    )


@scalar_function
def cosh(x: Value) -> Value:
    half = scaled_exp(absolute(x), -1)
    return half + 0.25 / half


@scalar_function
def arcsinh(x: Value) -> Value:
    size = absolute(x)
    excess = multiply_add(size, size / (1 + sqrt(multiply_add(x, x, 1))), size)
    return copysign(_log_of_sum(size, excess), x)


@scalar_function
def arccosh(x: Value) -> Value:
    above = x - 1
    excess = above + sqrt(multiply_add(above, above, above + above))
    return where(x < 1, math.nan, _log_of_sum(x, excess))


@scalar_function
def arctanh(x: Value) -> Value:
    size = absolute(x)
    return copysign(0.5 * log1p((size + size) / (1 - size)), x)


def _log_of_sum(size: Value, excess: Value) -> Value:
    """log(1 + excess), which tends to log(2 size) well before the square in `excess` overflows."""
    is_large = size > 2.0 ** floats.fraction_bits(size)
    logarithm = log1p(where(is_large, size, excess))
    return where(is_large, logarithm + LOG_2, logarithm)
