"""Logarithms of a probability's complement and of its odds."""

from __future__ import annotations

from symgrad.dialect.maths.arithmetic import absolute
from symgrad.dialect.maths.exponential import exp_parts, expm1_near_zero, times_power_of_two
from symgrad.dialect.maths.floats import copysign
from symgrad.dialect.maths.logarithmic import LOG_2, log, log1p
from symgrad.dialect.primitives import multiply_add, where
from symgrad.dialect.source import scalar_function
from symgrad.dialect.value import Value


@scalar_function
def log1mexp(x: Value) -> Value:
    rest, word = exp_parts(x)
    grown = expm1_near_zero(rest)
    chance = times_power_of_two(1 + grown, word)
    # Near 0 the power of two is 1. Elsewhere, what rounding took from 1 - exp(x) is put back.
    is_near, complement = absolute(x) < 0.34, 1 - chance
    lost = where(is_near, 0, chance - (1 - complement))
    return -(lost - log(where(is_near, -grown, complement)))


@scalar_function
def logit(x: Value) -> Value:
    lead, lesser = multiply_add(x, 2, -1), where(x < 0.5, x + 0, 1 - x)
    # The odds against a subnormal x would overflow.
    is_tiny = absolute(lesser) < 2.0**-120
    size = log1p(absolute(lead) / where(is_tiny, lesser * 2.0**64, lesser))
    return copysign(where(is_tiny, size + 64 * LOG_2, size), lead)
