"""Filled arrays and ranges."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from symgrad.core.configuration import config
from symgrad.core.conversion import IntegerLike, ShapeLike, TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.types import DTypeLike, dtype_name, is_float, is_integer
from symgrad.core.variable import Constant, Variable
from symgrad.ops.arguments import integer_scalar, one_axis, signed_scalar
from symgrad.ops.arithmetic import ceil, equal, floor, isfinite, maximum, minimum, not_equal, where
from symgrad.ops.checks import AtMost
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.ranges import Arange, positions
from symgrad.ops.views import BroadcastTo, lengths, move_axis
from symgrad.tensor.shapes import as_lengths, shape_padright

__all__ = [
    "alloc", "arange", "empty", "empty_like", "full", "full_like", "inf", "linspace", "nan",
    "newaxis", "ones", "ones_like", "pi", "zeros", "zeros_like",
]  # fmt: skip

inf, nan, newaxis, pi = np.inf, np.nan, None, np.pi


def full(shape: ShapeLike, fill_value: TensorLike, dtype: DTypeLike = None) -> Variable:
    """An array filled with a value, which may be symbolic and is broadcast."""
    value = as_tensor_variable(fill_value, dtype=dtype)
    if value.weak and is_float(value.dtype):
        value = cast(value, config.floatX)
    return BroadcastTo()(value, *as_lengths(shape))


def alloc(value: TensorLike, *shape: IntegerLike) -> Variable:
    """`full`, with the lengths as separate arguments."""
    return full(shape, value)


def zeros(shape: ShapeLike, dtype: DTypeLike = None) -> Variable:
    """An array of zeros. The dtype defaults to floatX."""
    return full(shape, 0, dtype_name(dtype))


def ones(shape: ShapeLike, dtype: DTypeLike = None) -> Variable:
    """An array of ones. The dtype defaults to floatX."""
    return full(shape, 1, dtype_name(dtype))


def empty(shape: ShapeLike, dtype: DTypeLike = None) -> Variable:
    """An array whose values are not specified."""
    return zeros(shape, dtype)


def full_like(
    x: TensorLike, fill_value: TensorLike, dtype: DTypeLike = None, *,
    shape: ShapeLike | None = None,
) -> Variable:  # fmt: skip
    """`full`, with the shape and dtype of x unless they are given."""
    x = as_tensor_variable(x)
    dtype = x.dtype if dtype is None else dtype
    return full(lengths(x) if shape is None else shape, fill_value, dtype)


def zeros_like(
    x: TensorLike, dtype: DTypeLike = None, *, shape: ShapeLike | None = None
) -> Variable:
    """Zeros, with the shape and dtype of x unless they are given."""
    return full_like(x, 0, dtype, shape=shape)


def ones_like(
    x: TensorLike, dtype: DTypeLike = None, *, shape: ShapeLike | None = None
) -> Variable:
    """Ones, with the shape and dtype of x unless they are given."""
    return full_like(x, 1, dtype, shape=shape)


def empty_like(
    x: TensorLike, dtype: DTypeLike = None, *, shape: ShapeLike | None = None
) -> Variable:
    """Unspecified values, with the shape and dtype of x unless they are given."""
    return zeros_like(x, dtype, shape=shape)


def _has_float_variable(at: Any) -> bool:
    return any(isinstance(x, Variable) and is_float(x.dtype) for x in vars(at).values())


@printed(no_slopes, when=_has_float_variable)
def arange(
    start: float | np.number | Variable, stop: float | np.number | Variable | None = None,
    step: float | np.number | Variable = 1, dtype: DTypeLike = None,
) -> Variable:  # fmt: skip
    """Evenly spaced numbers from start up to, but without, stop. One argument is the stop."""
    given = (0, start, step) if stop is None else (start, stop, step)
    # Python floats keep their precision, or floatX could change the count.
    bounds = [as_tensor_variable(x, dtype=float if type(x) is float else None) for x in given]
    for bound in bounds:
        if bound.ndim:
            raise TypeError(f"arange takes scalars, but {bound} is {bound.type}")
    floats = [item for item, bound in zip(given, bounds, strict=True) if is_float(bound.dtype)]
    if not floats:
        result = Arange()(*(integer_scalar(bound, "a bound of arange") for bound in bounds))
        return result if dtype is None else _narrowed(result, dtype_name(dtype))
    if dtype is None:
        dtype = config.floatX if all(type(item) is float for item in floats) else "float64"
    return cast(_float_range(*(cast(bound, "float64") for bound in bounds)), dtype)


def _narrowed(numbers: Variable, dtype: str) -> Variable:
    """A range in another dtype. Unlike in NumPy, one that would wrap is an OverflowError."""
    if is_integer(dtype) and dtype != "int64" and numbers.owner:
        (start, _, step), count = (cast(x, "int64") for x in numbers.owner.inputs), numbers.size
        check = AtMost("arange", f"{{}} is out of bounds for {dtype}", OverflowError)
        for end in (start * minimum(count, 1), (start + (count - 1) * step) * minimum(count, 1)):
            numbers = check(numbers, np.iinfo(dtype).min, end, end)
            numbers = check(numbers, end, np.iinfo(dtype).max, end)
    return cast(numbers, dtype)


def _float_range(start: Variable, stop: Variable, step: Variable) -> Variable:
    if isinstance(start, Constant) and isinstance(stop, Constant) and isinstance(step, Constant):
        span = float(stop.data - start.data) / float(step.data) if step.data else math.nan
        if not math.isfinite(span):
            raise ValueError(f"arange({start}, {stop}, {step}) has no finite length")
        indices = Arange()(0, math.ceil(span), 1)
    else:
        count = ceil((stop - start) / step)
        # A step of 0 makes Arange refuse a range that has no finite length.
        usable = cast(not_equal(step, 0) & isfinite(count), "int64")
        indices = Arange()(0, cast(count, "int64"), usable)
    if isinstance(start, Constant) and start.data == 0:
        return indices * step
    # NumPy spaces the numbers by the difference of the first two.
    return start + indices * ((start + step) - start)


@printed(no_slopes)
def linspace(
    start: TensorLike, stop: TensorLike, num: IntegerLike = 50, endpoint: bool = True,
    retstep: bool = False, dtype: DTypeLike = None, axis: int = 0,
) -> Any:  # fmt: skip
    """`num` evenly spaced numbers from start to stop, which may be arrays, along a new axis.

    With `retstep` it gives the spacing too. Between Python numbers the dtype is floatX.
    """
    ends = [as_tensor_variable(item) for item in (start, stop) if type(item) not in (int, float)]
    kinds = [end.dtype for end in ends if not end.weak]
    working = common_dtype([*kinds, float]) if kinds else config.floatX
    start, stop = (as_tensor_variable(item, dtype=working) for item in (start, stop))
    num = signed_scalar(num, "num")
    num = AtMost("linspace", "num cannot be negative, but it is {}")(num, 0, num, num)
    gaps = num - 1 if endpoint else num
    step = (stop - start) / cast(maximum(gaps, 1), working)
    indices = shape_padright(positions(num), step.ndim)
    result = cast(indices, working) * step + start
    if endpoint:
        result = where(equal(indices, maximum(gaps, 1)), stop, result)
    result = move_axis(result, 0, one_axis(axis, result.ndim))
    if dtype is not None:
        rounds_down = is_integer(dtype_name(dtype))
        result = cast(floor(result) if rounds_down else result, dtype)
    return (result, where(gaps > 0, step, math.nan)) if retstep else result
