"""Finding indices in arrays, and interpolating between points."""

from __future__ import annotations

import numpy as np

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.variable import Variable
from symgrad.ops.arithmetic import equal, isnan, maximum, minimum, not_equal, where
from symgrad.ops.checks import Asserted, AtMost, if_equal
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.searching import SearchSorted, Side, nonzero_indices
from symgrad.ops.views import length
from symgrad.tensor.indexing import take
from symgrad.tensor.shapes import concatenate
from symgrad.tensor.sorting import argsort

__all__ = ["flatnonzero", "interp", "nonzero", "searchsorted"]


def nonzero(x: TensorLike) -> tuple[Variable, ...]:
    """For each axis, the indices of the items that are not zero, in C order."""
    return nonzero_indices(as_tensor_variable(x))


def flatnonzero(x: TensorLike) -> Variable:
    """The indices of the items of x flattened that are not zero."""
    return nonzero(as_tensor_variable(x).ravel())[0]


def as_vector(x: TensorLike, subject: str) -> Variable:
    x = as_tensor_variable(x)
    if x.ndim != 1:
        raise ValueError(f"{subject} must be a vector, but {x} has {x.ndim} axes")
    return x


def compress(condition: TensorLike, x: TensorLike, axis: int | None = None) -> Variable:
    return take(x, nonzero(as_vector(condition, "the condition"))[0], axis)


def searchsorted(
    a: TensorLike, v: TensorLike, side: Side = "left", sorter: TensorLike | None = None
) -> Variable:
    """Where each of v would go in the ascending vector a: to the left or right of its equals.

    `sorter` holds the indices that sort a, if it is not sorted.
    """
    if side not in ("left", "right"):
        raise ValueError(f'side must be "left" or "right", not {side!r}')
    a = as_vector(a, "the sorted array")
    v = _double(v) if type(v) is float else as_tensor_variable(v)
    if sorter is not None:
        sorter = as_vector(sorter, "sorter")
        template = "the array has length {}, but its sorter has {}"
        a = if_equal(a, length(a, 0), length(sorter, 0), "searchsorted", template)[sorter]
    dtype = common_dtype([a.dtype, v.dtype])
    return SearchSorted(side)(cast(a, dtype), cast(v, dtype))


def _double(x: TensorLike) -> Variable:
    return as_tensor_variable(x, dtype="float64")


@printed(no_slopes)
def interp(
    x: TensorLike, xp: TensorLike, fp: TensorLike, left: TensorLike | None = None,
    right: TensorLike | None = None, period: TensorLike | None = None,
) -> Variable:  # fmt: skip
    """The piecewise linear function through the points (xp, fp), at x, as float64.

    xp must rise. Outside it the value is `left` or `right`, by default that of the nearest point,
    unless the function has a `period`. At a point, the gradient is the slope to its right.
    """
    x, xp, fp = _double(x), as_vector(_double(xp), "xp"), as_vector(_double(fp), "fp")
    xp = AtMost("interp", "there are no points to interpolate between")(xp, 1, length(xp, 0))
    fp = if_equal(fp, length(xp, 0), length(fp, 0), "interp", "xp has length {}, but fp has {}")
    if period is not None:
        period = abs(_double(period))
        period = Asserted("interp", "the period cannot be 0")(period, not_equal(period, 0))
        x, order, left, right = x % period, argsort(xp % period), None, None
        xp, fp = (xp % period)[order], fp[order]
        xp = concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = concatenate([fp[-1:], fp, fp[:1]])
    passed = searchsorted(xp, x, "right")
    # Outside the points both neighbours are the nearest one, so the slope is 0.
    low, high = maximum(passed - 1, 0), minimum(passed, length(xp, 0) - 1)
    x_low, x_high, f_low, f_high = xp[low], xp[high], fp[low], fp[high]
    slope = (f_high - f_low) / where(equal(low, high), 1, x_high - x_low)
    result = slope * (x - x_low) + f_low
    # An infinity gives NaN above, though the function may have a value.
    is_level = equal(x, x_low) | equal(f_low, f_high)
    result = where(isnan(result), where(is_level, f_low, slope * (x - x_high) + f_high), result)
    if left is not None:
        result = where(x < x_low, _double(left), result)
    if right is not None:
        result = where(x > x_high, _double(right), result)
    return where(isnan(x), np.nan, result)
