"""Distinct values, and counts of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.core.conversion import IntegerLike, TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.types import DTypeLike, dtype_name, is_float, is_integer
from symgrad.core.variable import Variable
from symgrad.ops.arguments import one_axis, signed_scalar
from symgrad.ops.arithmetic import equal, isnan, maximum, not_equal
from symgrad.ops.checks import AtMost, if_equal
from symgrad.ops.elementwise import cast
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.ranges import positions
from symgrad.ops.searching import RowOrder
from symgrad.ops.views import Reshape, SpecifyShape, length, lengths, move_axis
from symgrad.tensor.creation import ones_like, zeros, zeros_like
from symgrad.tensor.cumulative import cumsum, diff
from symgrad.tensor.searching import as_vector, nonzero
from symgrad.tensor.shapes import concatenate, flatten, shape_padright
from symgrad.tensor.sorting import argsort, sort

__all__ = ["bincount", "one_hot", "to_one_hot", "unique"]


def _starts_of_runs(ordered: Variable, equal_nan: bool) -> Variable:
    """For each item of a sorted vector, or row of a matrix, whether it is the first of its kind."""
    differs = not_equal(ordered[1:], ordered[:-1])
    if ordered.ndim == 2:
        differs = differs.any(1)
    elif equal_nan and is_float(ordered.dtype):
        differs &= ~isnan(ordered[:-1])
    count = length(ordered, 0)
    is_start = concatenate([ones_like(positions(count)[:1], "bool"), differs])
    return SpecifyShape((0,))(is_start, count)


@printed(no_slopes)
def unique(
    x: TensorLike, return_index: bool = False, return_inverse: bool = False,
    return_counts: bool = False, axis: int | None = None, *, equal_nan: bool = True,
) -> Any:  # fmt: skip
    """The distinct items of x, or its distinct slices along an axis, in ascending order.

    If asked, a tuple that goes on with: the index of each one's first occurrence, the indices that
    rebuild x from them, and their counts. The gradient goes to the first occurrence.
    """
    x = as_tensor_variable(x)
    axis = None if axis is None else one_axis(axis, x.ndim)
    if axis is None or x.ndim == 1:
        order = argsort(flatten(x))
        ordered = flatten(x)[order] if return_index or return_inverse else sort(flatten(x))
    else:
        rows = flatten(move_axis(x, axis, 0), 2)
        order = RowOrder()(rows)
        ordered = rows[order]
    is_start = _starts_of_runs(ordered, equal_nan)
    (starts,) = nonzero(is_start)
    results = [ordered[starts] if ordered.ndim == 1 else x.take(order[starts], axis)]
    if return_index:
        results.append(order[starts])
    if return_inverse:
        inverse = Scatter(0, adds=False)(zeros_like(order), cumsum(is_start) - 1, order)
        results.append(Reshape()(inverse, *lengths(x)) if axis is None else inverse)
    if return_counts:
        results.append(diff(starts, append=length(ordered, 0)))
    return tuple(results) if len(results) > 1 else results[0]


@printed()
def bincount(
    x: TensorLike, weights: TensorLike | None = None, minlength: IntegerLike = 0
) -> Variable:
    """How often each of 0, 1, 2, ... occurs in an integer vector, or the sum of its weights."""
    x, minlength = as_vector(x, "bincount's x"), signed_scalar(minlength, "minlength")
    if is_float(x.dtype) and x.type.shape != (0,):
        raise TypeError(f"bincount counts integers, but {x} is {x.type}")
    x = cast(x, "int64")
    # The added items give an empty vector its extremes.
    least = concatenate([x, [minlength]]).min()
    count = maximum(concatenate([x, [-1]]).max() + 1, minlength)
    template = "neither an item nor minlength can be negative, but one is {}"
    count = AtMost("bincount", template)(count, 0, least, least)
    if weights is None:
        return Scatter(0, adds=True)(zeros(count, "int64"), np.int64(1), x)
    weights = as_vector(as_tensor_variable(weights, dtype="float64"), "the weights")
    template = "there are {} items, but {} weights"
    weights = if_equal(weights, length(x, 0), length(weights, 0), "bincount", template)
    return Scatter(0, adds=True)(zeros(count, "float64"), weights, x)


@printed(no_slopes)
def one_hot(y: TensorLike, nb_class: IntegerLike, dtype: DTypeLike = None) -> Variable:
    """Integer labels as rows of `nb_class` items, 1 at the label and 0 elsewhere.

    The dtype defaults to floatX. A label is an index: a negative one counts from the end, and one
    out of range is an IndexError.
    """
    y, count = as_tensor_variable(y), signed_scalar(nb_class, "nb_class")
    if not is_integer(y.dtype):
        raise TypeError(f"labels must be integers, but {y} is {y.type}")
    template = "nb_class cannot be negative, but it is {}"
    classes = positions(AtMost("to_one_hot", template)(count, 0, count, count))
    return cast(equal(shape_padright(Gather(0)(classes, y)), classes), dtype_name(dtype))


to_one_hot = one_hot  # Theano's name.
