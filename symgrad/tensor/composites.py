"""Elementwise functions of NumPy's that are formulas of the others."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.types import is_float
from symgrad.core.variable import Variable
from symgrad.ops.arithmetic import equal, hypot, isfinite, isinf, isnan, not_equal, sign, where
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.transcendental import cos, sin
from symgrad.tensor.elementwise import isclose

__all__ = [
    "allclose", "cbrt", "copysign", "deg2rad", "nextafter", "rad2deg", "select", "signbit", "sinc",
]  # fmt: skip

# Taylor's series of sin(y) / y in y ** 2, whose next term is negligible for |y| < 1.
_SINC_SERIES = [(-1) ** n / math.factorial(2 * n + 1) for n in range(11)]


def as_floats(*operands: TensorLike) -> list[Variable]:
    """One or two operands, in the dtype that a ufunc of floats computes in."""
    dtype = hypot(operands[0], operands[-1]).dtype
    return [cast(x, dtype) for x in operands]


@printed()
def signbit(x: TensorLike) -> Variable:
    """Whether x is negative or -0. Unlike in NumPy, a NaN never has a sign."""
    (x,) = as_floats(x)
    return (x < 0) | (1 / x < 0)


@printed(no_slopes)
def copysign(x1: TensorLike, x2: TensorLike) -> Variable:
    """The magnitude of x1, with the sign that `signbit` finds in x2."""
    x1, x2 = as_floats(x1, x2)
    return where(signbit(x2), -abs(x1), abs(x1))


@printed(no_slopes)
def nextafter(x1: TensorLike, x2: TensorLike) -> Variable:
    """The float next to x1 in the direction of x2."""
    x, target = as_floats(x1, x2)
    limits = np.finfo(x.dtype)
    half, tiny = float(limits.eps) / 2, float(limits.smallest_normal)
    direction = where(target > x, 1, cast(-1, x.dtype))
    # Just over half an ulp rounds to the neighbour. Small numbers are scaled so that it is normal.
    scale = where(abs(x) < tiny / half, 1 / half, cast(1, x.dtype))
    far = (x * scale + direction * (half * (1 + 2 * half) * abs(x * scale))) / scale
    near = x + direction * limits.smallest_subnormal
    result = where(abs(x) < 2 * tiny, where(equal(near, 0), x * 0, near), far)
    result = where(isinf(x), sign(x) * limits.max, result)
    return where(isnan(target) | equal(x, target), where(isnan(target), np.nan, target), result)


@printed(lambda g, out, at: {"x": g / (3 * out**2)})
def cbrt(x: TensorLike) -> Variable:
    """The real cube root."""
    (x,) = as_floats(x)
    side = where(signbit(x), -1, cast(1, x.dtype))
    root = side * (side * x) ** (1 / 3)
    # One step of Newton's method undoes the rounding of 1 / 3.
    return where(isfinite(x) & not_equal(x, 0), root + (x / (root * root) - root) / 3, root)


@printed(lambda g, out, at: {"x": g * (cos(math.pi * at.x) - out) / at.x})
def sinc(x: TensorLike) -> Variable:
    """sin(pi x) / (pi x). The value and the derivatives also hold at 0."""
    y = math.pi * as_tensor_variable(x)
    series: Variable | float = _SINC_SERIES[-1]
    for term in reversed(_SINC_SERIES[:-1]):
        series = series * (y * y) + term
    return where(abs(y) < 1, series, sin(y) / y)


@printed(lambda g, out, at: {"x": g * (math.pi / 180)})
def deg2rad(x: TensorLike) -> Variable:
    """Degrees as radians."""
    return as_floats(x)[0] * (math.pi / 180)


@printed(lambda g, out, at: {"x": g * (180 / math.pi)})
def rad2deg(x: TensorLike) -> Variable:
    """Radians as degrees."""
    return as_floats(x)[0] * (180 / math.pi)


def select(
    condlist: Sequence[TensorLike], choicelist: Sequence[TensorLike], default: TensorLike = 0
) -> Variable:
    """For each item, the choice of the first condition that holds, or else the default."""
    conditions, choices = [as_tensor_variable(x) for x in condlist], [*choicelist, default]
    if not conditions or len(conditions) != len(choices) - 1:
        raise ValueError(f"select has {len(conditions)} conditions for {len(choices) - 1} choices")
    if any(x.dtype != "bool" for x in conditions):
        raise TypeError(f"conditions must be bools, not {[x.dtype for x in conditions]}")
    kinds = [type(x) if type(x) in (int, float) else as_tensor_variable(x).dtype for x in choices]
    dtype = common_dtype(kinds)  # type: ignore[arg-type]
    if is_float(dtype) and not any(isinstance(kind, str) for kind in kinds):
        dtype = "floatX"
    result = cast(choices.pop(), dtype)
    for condition in reversed(conditions):
        result = where(condition, cast(choices.pop(), dtype), result)
    return result


@printed()
def allclose(
    a: TensorLike, b: TensorLike, rtol: float | np.ndarray | Variable = 1e-5,
    atol: float | np.ndarray | Variable = 1e-8, equal_nan: bool = False,
) -> Variable:  # fmt: skip
    """Whether `isclose` holds for every item, as a symbolic scalar."""
    return isclose(a, b, rtol, atol, equal_nan).all()
