"""The anatomy of a float, and the tools that the other modules share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from symgrad.dialect.primitives import (
    Dtype,
    any_lane,
    branch,
    c_function,
    intrinsic,
    multiply_add,
    reinterpret,
    where,
)
from symgrad.dialect.source import scalar_function
from symgrad.dialect.value import Operand, Value


def fraction_bits(x: Value) -> int:
    return np.finfo(x.dtype).nmant


def exponent_bias(x: Value) -> int:
    return np.finfo(x.dtype).maxexp - 1


def by_dtype(x: Value, for_float32: float, for_float64: float) -> float:
    return for_float32 if x.dtype == "float32" else for_float64


@scalar_function
def to_bits(x: Value) -> Value:
    return reinterpret(x, Dtype(x.dtype.replace("float", "uint")))


def from_bits(bits: Value) -> Value:
    return reinterpret(bits, Dtype(bits.dtype.replace("uint", "float")))


def bits_of(number: float, dtype: str) -> int:
    return int(np.array(number, dtype).view(dtype.replace("float", "uint")))


def copysign(magnitude: Operand, source: Value) -> Value:
    return intrinsic("copysign", magnitude, source)


def has_sign_bit(x: Value) -> Value:
    return to_bits(x) >= bits_of(-0.0, x.dtype)


def at_most(x: Value, limit: float) -> Value:
    """Keeps NaN, and is one instruction on x86."""
    return where(x > limit, limit, x)


def at_least(x: Value, limit: float) -> Value:
    return where(x < limit, limit, x)


def fused(left: Operand, right: Operand, addend: Operand) -> Value:
    """`multiply_add` for steps that are wrong unless rounded once, whatever that costs."""
    return intrinsic("fma", left, right, addend)


def nearest_whole(x: Value, factor: float, offset: int = 0) -> tuple[Value, Value]:
    """The whole number nearest to x * factor, and a word whose low bits are that plus `offset`."""
    # Floats of this size are 1 apart, so the sum rounds, and no conversion is needed.
    shifter = 1.5 * 2.0 ** fraction_bits(x) + offset
    shifted = multiply_add(x, factor, shifter)
    return shifted - shifter, to_bits(shifted)


def polynomial(x: Value, table: Mapping[str, Sequence[float]]) -> Value:
    terms: Sequence[float] = table[x.dtype]
    if len(terms) > 7:
        # A long chain leaves the processor waiting, so all but the leading terms go in pairs.
        # That is one more instruction, and about half the latency.
        pairs = [_horner(x, terms[start : start + 2]) for start in range(2, len(terms), 2)]
        terms = [*terms[:2], _horner(normal_square(x), pairs)]
    return _horner(x, terms)


def rational(
    x: Value, above: Mapping[str, Sequence[float]], below: Mapping[str, Sequence[float]]
) -> Value:
    return polynomial(x, above) / polynomial(x, below)


def _horner(x: Value, terms: Sequence[Any]) -> Any:
    return functools.reduce(lambda total, term: multiply_add(total, x, term), reversed(terms))


def normal_square(x: Value) -> Value:
    """x * x for a series. A negligible term keeps it from being subnormal, which is slow."""
    return multiply_add(x, x, 4.0 ** -fraction_bits(x))


def odd_series(x: Value, square: Value, table: Mapping[str, Sequence[float]]) -> Value:
    """x + x^3 P(x^2)."""
    return multiply_add(x, square * polynomial(square, table), x)


def patch_rare(is_rare: Value, usual: Value, name: str, *operands: Value) -> Value:
    """`usual`, with the C library's answer in the lanes where it does not hold."""
    return rarely(is_rare, lambda: c_function(name, *operands), usual)


def rarely(is_rare: Value, unusual: Callable[[], Value], usual: Value) -> Value:
    """`where`, except that `unusual` runs only if some lane needs it."""
    return branch(any_lane(is_rare), lambda: where(is_rare, unusual(), usual), lambda: usual)
