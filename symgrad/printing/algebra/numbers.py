"""Reads a float as the fraction or the multiple of a famous number that it was written as."""

from __future__ import annotations

import functools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from symgrad.printing.algebra.monomials import Number, is_whole
from symgrad.printing.forms import Call, Form, Operator, Word

_PI = Word("pi")
_FAMOUS: dict[float, Form] = {
    math.pi: _PI,
    math.sqrt(math.pi): Call("sqrt", [_PI]),
    math.sqrt(2 * math.pi): Call("sqrt", [Operator("*", [2, _PI])]),
    math.sqrt(2): Call("sqrt", [2]),
    math.log(2): Call("log", [2]),
    math.log(10): Call("log", [10]),
}
_FEW_DIGITS, _LARGEST_PART = 6, 10**6


class Spelling(NamedTuple):
    """The factors of a positive number, above and below the bar."""

    above: list[Form]
    below: list[Form]


def _near(value: float, largest: int, precision: float) -> Fraction | None:
    fraction = Fraction(value).limit_denominator(largest)
    is_near = abs(fraction - value) <= precision * abs(value) and abs(fraction.numerator) <= largest
    return fraction if is_near else None


def _famous(value: float, precision: float) -> tuple[Fraction, float, int] | None:
    """A simple fraction, a famous number and its power, whose product is the value."""
    options = [
        (fraction, famous, power)
        for famous in _FAMOUS
        for power in (1, -1)
        if (fraction := _near(value / famous**power, 12, precision))
    ]
    return min(options, key=lambda x: abs(x[0].numerator) * x[0].denominator, default=None)


@functools.lru_cache(maxsize=1024, typed=True)
def exact(value: np.generic) -> Number:
    if not isinstance(value, np.floating):
        return int(value)  # type: ignore[call-overload]
    if not np.isfinite(value):
        return float(value)
    precision = 2 * float(np.finfo(value.dtype).eps)
    if value == value.dtype.type(f"{value:.{_FEW_DIGITS}g}"):
        return _small(Fraction(str(value)))
    if found := _famous(float(value), precision):
        return float(found[0]) * found[1] ** found[2]
    return _near(float(value), 100 if precision > 1e-9 else 10**5, precision) or float(str(value))


def _small(number: Number) -> Number:
    """A fraction whose parts have grown long becomes a float."""
    if not isinstance(number, Fraction):
        return number
    is_long = max(abs(number.numerator), number.denominator) > _LARGEST_PART**2
    return float(number) if is_long else int(number) if number.denominator == 1 else number


def bounded(number: Number) -> Number:
    try:
        return _small(Fraction(number) if type(number) is int and abs(number) > 2**62 else number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _of_fraction(number: Fraction) -> Spelling:
    above, below = number.numerator, number.denominator
    is_decimal = below > 4 and Fraction(f"{float(number):.{_FEW_DIGITS}g}") == number
    if (is_decimal and (above > 1 or below % 10 == 0)) or max(above, below) > _LARGEST_PART:
        return Spelling([float(number)], [])
    return Spelling([above] if above != 1 else [], [below] if below != 1 else [])


@functools.lru_cache(maxsize=1024)
def spelled(number: Number, is_alone: bool) -> Spelling:
    if is_alone and 0 < number < 1e6 and not is_whole(number) and is_whole(number * 10**4):
        return Spelling([float(number)], [])
    if not isinstance(number, float):
        return _of_fraction(Fraction(number))
    if not math.isfinite(number):
        return Spelling([number], [])
    if fraction := _near(number, 1000, 1e-14):
        return _of_fraction(fraction)
    if not (found := _famous(number, 1e-14)):
        if 1e-3 < number < 1 and (square := _near(number**-2, 10**4, 1e-14)) and is_whole(square):
            return Spelling([], [Call("sqrt", [int(square)])])
        return Spelling([number], [])
    above, below = _of_fraction(found[0])
    word = [_FAMOUS[found[1]]]
    return Spelling(above + word, below) if found[2] > 0 else Spelling(above, below + word)
