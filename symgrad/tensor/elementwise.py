"""The elementwise functions, under their public names."""

# ruff: noqa: F403, F405
from __future__ import annotations

import functools
from typing import Any, TypeGuard

import numpy as np

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.types import is_float, is_integer
from symgrad.core.variable import Variable
from symgrad.ops import arithmetic, transcendental
from symgrad.ops.arguments import fixed_integer
from symgrad.ops.arithmetic import *
from symgrad.ops.elementwise import cast
from symgrad.ops.searching import nonzero_indices
from symgrad.ops.transcendental import *

__all__ = [
    "abs", "add", "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_right_shift",
    "cast", "clip", "eq", "expit", "ge", "gt", "isclose", "le", "lt", "mod", "mul", "multiply",
    "nan_to_num", "neg", "neq", "pow", "round", "sqr", "sub", "switch", "true_divide", "where",
]  # fmt: skip
__all__ += arithmetic.__all__
__all__ += transcendental.__all__


def add(first: TensorLike, *others: TensorLike) -> Variable:
    """The elementwise sum of any number of operands."""
    return as_tensor_variable(functools.reduce(arithmetic.add, others, first))


def multiply(first: TensorLike, *others: TensorLike) -> Variable:
    """The elementwise product of any number of operands."""
    return as_tensor_variable(functools.reduce(arithmetic.multiply, others, first))


def round(x: TensorLike, decimals: int = 0) -> Variable:
    """x rounded to a number of decimals, with halves going to the even neighbour."""
    x, decimals = as_tensor_variable(x), fixed_integer(decimals, "decimals")
    if is_integer(x.dtype) and decimals >= 0:
        return x
    if not decimals:
        return arithmetic.rint(x)
    if decimals > 0:
        return arithmetic.rint(x * 10.0**decimals) / 10.0**decimals
    return cast(arithmetic.rint(x / 10.0**-decimals) * 10.0**-decimals, x.dtype)


def _is_length(x: object) -> TypeGuard[Variable]:
    return isinstance(x, Variable) and x.weak and is_integer(x.dtype)


def clip(x: TensorLike, min: TensorLike | None = None, max: TensorLike | None = None) -> Variable:
    """x limited to an interval. None leaves a side open. At a bound the gradient is 1."""
    x = as_tensor_variable(x)
    if is_integer(x.dtype):  # As in NumPy, a bound that no value can pass need not fit the dtype.
        low, high = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
        min = None if type(min) is int and min <= low else min
        max = None if type(max) is int and max >= high else max
        if not np.can_cast("int64", x.dtype):
            min = maximum(min, low) if _is_length(min) else min
            max = minimum(max, high) if _is_length(max) and x.dtype != "uint64" else max
    if min is None or max is None:
        limited = x if max is None else minimum(x, max)
        limited = limited if min is None else maximum(x, min)
        if limited is x or not is_float(limited.dtype):
            return limited
    # `minimum` and `maximum` would halve the gradient at the bound.
    return arithmetic.clip(x, -np.inf if min is None else min, np.inf if max is None else max)


def where(condition: TensorLike, *choices: TensorLike) -> Any:
    """`where(condition, x, y)` is x where the condition holds, and y elsewhere.

    The side that is not taken adds nothing to a gradient. `where(condition)` is `nonzero`.
    """
    if not choices:
        return nonzero_indices(as_tensor_variable(condition))
    return arithmetic.where(condition, *choices)


where.op = arithmetic.where  # type: ignore[attr-defined]


def isclose(
    a: TensorLike, b: TensorLike, rtol: float | np.ndarray | Variable = 1e-5,
    atol: float | np.ndarray | Variable = 1e-8, equal_nan: bool = False,
) -> Variable:  # fmt: skip
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    # A Python number is converted once, to the dtype that a is compared in.
    b = cast(b, multiply(a, 1.0).dtype) if type(b) in (int, float) else multiply(b, 1.0)
    close = ((abs(subtract(a, b)) <= atol + rtol * abs(b)) & isfinite(b)) | equal(a, b)
    return close | (not_equal(a, a) & isnan(b)) if equal_nan else close


def nan_to_num(
    x: TensorLike, *, nan: TensorLike = 0.0, posinf: TensorLike | None = None,
    neginf: TensorLike | None = None,
) -> Variable:  # fmt: skip
    """x with numbers in place of NaN and the infinities: by default 0 and the dtype's limits."""
    x = result = as_tensor_variable(x)
    if not is_float(x.dtype):
        return x
    limits = np.finfo(x.dtype)
    for found, number in (
        (isnan(x), nan),
        (equal(x, np.inf), limits.max if posinf is None else posinf),
        (equal(x, -np.inf), limits.min if neginf is None else neginf),
    ):
        result = where(found, as_tensor_variable(number, dtype=x.dtype), result)
    return result


mul, sub, true_divide, pow, neg, sqr = multiply, subtract, divide, power, negative, square
abs, mod, expit, switch = arithmetic.absolute, arithmetic.remainder, sigmoid, where
eq, neq, lt, le, gt, ge = equal, not_equal, less, less_equal, greater, greater_equal
bitwise_not = bitwise_invert = arithmetic.invert
bitwise_left_shift, bitwise_right_shift = arithmetic.left_shift, arithmetic.right_shift
