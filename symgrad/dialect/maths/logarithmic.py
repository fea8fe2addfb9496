"""Logarithms, as n log(2) + log(1 + f) for a whole n and a small f."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from symgrad.dialect.maths import coefficients as tables
from symgrad.dialect.maths import floats
from symgrad.dialect.maths.floats import bits_of, exponent_bias, fraction_bits, from_bits, to_bits
from symgrad.dialect.primitives import multiply_add, where
from symgrad.dialect.source import scalar_function
from symgrad.dialect.value import Value, constant

LOG_2 = math.log(2)
# A division costs less than the 12 further terms that float64 would need without one.
_NEAR_ONE = tables.LOG_NEAR_ONE | tables.LOG_RATIO_NEAR_ONE
_UP_TO_TWO = tables.LOG_UP_TO_TWO | tables.LOG_RATIO_UP_TO_TWO


@scalar_function
def log(x: Value) -> Value:
    whole, fraction = log_parts(x)
    return with_log_edges(x, multiply_add(whole, LOG_2, _series(fraction, _NEAR_ONE)))


@scalar_function
def log2(x: Value) -> Value:
    whole, fraction = log_parts(x)
    return with_log_edges(x, multiply_add(_series(fraction, _NEAR_ONE), 1 / LOG_2, whole))


@scalar_function
def log10(x: Value) -> Value:
    whole, fraction = log_parts(x)
    # What rounding takes from log10(2) is put back, so that powers of 10 give whole numbers.
    lost = whole * floats.by_dtype(x, -1.4320989e-08, -2.8037281277851704e-18)
    rest = multiply_add(_series(fraction, _NEAR_ONE), math.log10(math.e), lost)
    return with_log_edges(x, multiply_add(whole, math.log10(2), rest))


@scalar_function
def log1p(x: Value) -> Value:
    # The rounded sum only chooses n. Then f = x / 2^n - (1 - 1 / 2^n) loses nothing of x.
    total, digits, bias = 1 + x, fraction_bits(x), exponent_bias(x)
    biased = _biased_exponent(total)
    exponent = (biased - bias) << digits
    # 1 / 2^n can be subnormal, but not 4 / 2^n.
    shortfall = multiply_add(from_bits(bits_of(4, x.dtype) - exponent), -0.25, 1)
    series = _series(from_bits(to_bits(x) - exponent) - shortfall, _NEAR_ONE)
    # With n negated, its product is -0 when it is 0, which keeps the sign of a zero x.
    minus_whole = (2.0**digits + bias) - _plus_shifter(biased, x)
    return with_log_edges(total, multiply_add(minus_whole, -LOG_2, series))


def log1p_of_fraction(x: Value) -> Value:
    """log1p for 0 <= x <= 1, which needs no reduction."""
    return _series(x, _UP_TO_TWO)


def log_2_parts(x: Value) -> tuple[float, float]:
    """log(2) as a sum. The first term is short, so its product with any exponent is exact."""
    high = floats.by_dtype(x, 0.693145751953125, 0.6931471805601177)
    return high, floats.by_dtype(x, 1.4286068e-06, -1.7239444525614835e-13)


def log_parts(x: Value) -> tuple[Value, Value]:
    """n and f, with 1 + f from sqrt(1/2) to sqrt(2), for a positive finite x."""
    digits, bias = fraction_bits(x), exponent_bias(x)
    is_subnormal = x < 2.0 ** (1 - bias)
    normal = where(is_subnormal, x * 2.0**digits, x)
    excess = constant(2.0**digits + bias, x.dtype)
    whole = _plus_shifter(_biased_exponent(normal), x) - where(
        is_subnormal, excess + digits, excess
    )
    near_one = (_carried(normal) & (2**digits - 1)) + bits_of(math.sqrt(0.5), x.dtype)
    return whole, from_bits(near_one) - 1


def with_log_edges(x: Value, usual: Value) -> Value:
    """`usual` where x is positive and finite, and otherwise log(x)."""
    edge = where(x == 0, -math.inf, constant(math.nan, x.dtype))
    return where(x > 0, where(x == math.inf, x, usual), edge)


def _carried(x: Value) -> Value:
    """The bits of x, raised so that the exponent steps at sqrt(2) instead of at 2."""
    return to_bits(x) + (bits_of(1, x.dtype) - bits_of(math.sqrt(0.5), x.dtype))


def _biased_exponent(x: Value) -> Value:
    return _carried(x) >> fraction_bits(x)


def _plus_shifter(count: Value, like: Value) -> Value:
    """count + 2^digits as a float, since AVX2 cannot convert 64-bit integers."""
    return from_bits(count | bits_of(2.0 ** fraction_bits(like), like.dtype))


def _series(fraction: Value, table: Mapping[str, Sequence[float]]) -> Value:
    """log(1 + f). The exact f is added last, so the other roundings count for little."""
    if fraction.dtype == "float32":
        return multiply_add(fraction, fraction * floats.polynomial(fraction, table), fraction)
    # 1 + f = (1 + s) / (1 - s), and 2 s = f - s f.
    ratio = fraction / (2 + fraction)
    square = floats.normal_square(ratio)
    return multiply_add(
        ratio, multiply_add(square, floats.polynomial(square, table), -fraction), fraction
    )
