"""Reductions. `axis` is None for all axes, an integer or a tuple."""

from __future__ import annotations

from typing import Any

from symgrad.core.conversion import Axes, TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.types import DTypeLike, dtype_name, is_float
from symgrad.core.variable import Variable
from symgrad.ops.arguments import some_axes
from symgrad.ops.arithmetic import isnan, magnitude, maximum, square, where
from symgrad.ops.elementwise import cast
from symgrad.ops.reductions import ArgExtreme, Combine, Extreme, Reduce, product_of_others
from symgrad.ops.softmax import LogSumExp
from symgrad.ops.views import filled_like, length, shuffle, with_axes
from symgrad.tensor.shapes import flatten, size
from symgrad.tensor.sorting import sort

__all__ = [
    "all", "any", "argmax", "argmin", "logsumexp", "max", "mean", "median", "min", "prod",
    "prod_of_others", "std", "sum", "var",
]  # fmt: skip


def sorted_axes(x: Variable, axis: Axes | None) -> tuple[int, ...]:
    return tuple(sorted(some_axes(axis, x.ndim)))


def as_float(x: TensorLike) -> Variable:
    x = as_tensor_variable(x)
    return x if is_float(x.dtype) else cast(x, "float64")


def _reduced(combine: Combine, x: TensorLike, axis: Axes | None, keepdims: bool) -> Variable:
    x = as_tensor_variable(x)
    axes = sorted_axes(x, axis)
    result = Reduce(combine, axes)(x) if axes else x
    return with_axes(result, axes) if keepdims else result


def widened(x: TensorLike, dtype: DTypeLike) -> Variable:
    x = as_tensor_variable(x)
    if dtype is None:
        dtype = x.dtype if is_float(x.dtype) else "uint64" if x.dtype[0] == "u" else "int64"
    return cast(x, dtype)


def sum(
    x: TensorLike, axis: Axes | None = None, dtype: DTypeLike = None, keepdims: bool = False
) -> Variable:
    """The sum. Booleans and small integers are widened to 64 bits unless a dtype is given."""
    return _reduced("add", widened(x, dtype), axis, keepdims)


def prod(
    x: TensorLike, axis: Axes | None = None, dtype: DTypeLike = None, keepdims: bool = False
) -> Variable:
    """The product. Booleans and small integers are widened to 64 bits unless a dtype is given."""
    return _reduced("multiply", widened(x, dtype), axis, keepdims)


@printed(meaning=lambda x, axis=None: prod(x, axis, keepdims=True) / x)
def prod_of_others(x: TensorLike, axis: Axes | None = None) -> Variable:
    """For each item, the product of the others along the axes. It is the gradient of `prod`."""
    x = as_float(x)
    axes = sorted_axes(x, axis)
    return product_of_others(x, axes) if axes else filled_like(1, x)


@printed()
def mean(
    x: TensorLike, axis: Axes | None = None, dtype: DTypeLike = None, keepdims: bool = False
) -> Variable:
    """The mean. That of integers is float64."""
    x = as_float(x) if dtype is None else cast(x, dtype)
    return cast(sum(x, axis, x.dtype, keepdims) / size(x, axis), x.dtype)


@printed(no_slopes)
def median(x: TensorLike, axis: Axes | None = None, *, keepdims: bool = False) -> Variable:
    """The middle item in sorted order, or the mean of the middle two. A NaN makes it NaN."""
    x = as_float(x)
    axes = sorted_axes(x, axis)
    if not axes:
        return x
    kept = [index for index in range(x.ndim) if index not in axes]
    rows = sort(flatten(shuffle(x, [*kept, *axes]), len(kept) + 1))
    count = length(rows, -1)
    middle = mean(rows[..., (count - 1) // 2 : count // 2 + 1], -1)
    result = where(any(isnan(rows[..., -1:]), -1), float("nan"), middle)
    return with_axes(result, axes) if keepdims else result


def restored(result: Variable, at: Any) -> Variable:
    """A reduction's result or its gradient, in a shape that broadcasts against `at.x`."""
    return result if at.keepdims else with_axes(result, sorted_axes(at.x, at.axis))


def _per_deviation(g: Variable, at: Any) -> Variable:
    deviations = at.x - mean(at.x, at.axis, keepdims=True)
    return restored(g, at) * deviations / (size(at.x, at.axis) - at.ddof)


@printed(lambda g, out, at: {"x": 2 * _per_deviation(g, at)})
def var(
    x: TensorLike, axis: Axes | None = None, dtype: DTypeLike = None, ddof: TensorLike = 0,
    keepdims: bool = False,
) -> Variable:  # fmt: skip
    """The variance: the sum of squared deviations from the mean, over the count less `ddof`."""
    if dtype is not None and not is_float(dtype_name(dtype)):
        raise TypeError(f"a variance has a float dtype, not {dtype_name(dtype)}")
    x = as_float(x) if dtype is None else cast(x, dtype)
    count = size(x, axis)
    if not (isinstance(ddof, int) and ddof == 0):
        # Or the count would take the dtype of a narrow ddof.
        count = maximum(count - (ddof if type(ddof) is int else cast(ddof, "float64")), 0)
    squares = square(x - mean(x, axis, keepdims=True))
    return cast(sum(squares, axis, keepdims=keepdims) / count, x.dtype)


@printed(lambda g, out, at: {"x": _per_deviation(g / out, at)})
def std(
    x: TensorLike, axis: Axes | None = None, dtype: DTypeLike = None, ddof: TensorLike = 0,
    keepdims: bool = False,
) -> Variable:  # fmt: skip
    """The standard deviation, which is the square root of `var`. At 0 its gradient is 0."""
    return magnitude(var(x, axis, dtype, ddof, keepdims))


def max(x: TensorLike, axis: Axes | None = None, keepdims: bool = False) -> Variable:
    """The maximum. Ties share the gradient evenly."""
    return _reduced("maximum", x, axis, keepdims)


def min(x: TensorLike, axis: Axes | None = None, keepdims: bool = False) -> Variable:
    """The minimum. Ties share the gradient evenly."""
    return _reduced("minimum", x, axis, keepdims)


def _index_of(combine: Extreme, x: TensorLike, axis: Axes | None, keepdims: bool) -> Variable:
    x = as_tensor_variable(x)
    axes = sorted_axes(x, axis)
    if not axes:
        return ArgExtreme(combine, (0,))(with_axes(x, [0]))
    result = ArgExtreme(combine, axes)(x)
    return with_axes(result, axes) if keepdims else result


def argmax(x: TensorLike, axis: Axes | None = None, keepdims: bool = False) -> Variable:
    """The first index of the maximum. Over several axes, indices count in C order."""
    return _index_of("maximum", x, axis, keepdims)


def argmin(x: TensorLike, axis: Axes | None = None, keepdims: bool = False) -> Variable:
    """The first index of the minimum. Over several axes, indices count in C order."""
    return _index_of("minimum", x, axis, keepdims)


def all(x: TensorLike, axis: Axes | None = None, keepdims: bool = False) -> Variable:
    """Whether every item is nonzero."""
    return _reduced("multiply", cast(x, "bool"), axis, keepdims)


def any(x: TensorLike, axis: Axes | None = None, keepdims: bool = False) -> Variable:
    """Whether some item is nonzero."""
    return _reduced("add", cast(x, "bool"), axis, keepdims)


def logsumexp(x: TensorLike, axis: Axes | None = None, *, keepdims: bool = False) -> Variable:
    """log(sum(exp(x))), without overflow."""
    x = as_float(x)
    axes = sorted_axes(x, axis)
    result = LogSumExp(axes)(x) if axes else x
    return with_axes(result, axes) if keepdims else result
