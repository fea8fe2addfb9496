"""Weighted means, covariances, quantiles, and the reductions that skip NaN."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from symgrad.core.conversion import Axes, TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.types import DTypeLike, dtype_name, is_float
from symgrad.core.variable import Constant, Variable
from symgrad.ops import arithmetic
from symgrad.ops.arguments import as_arrays, some_axes
from symgrad.ops.arithmetic import equal, floor, isnan, magnitude, maximum, not_equal, sqrt, where
from symgrad.ops.checks import Asserted, if_equal
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.views import broadcast_like, length, shuffle, with_axes
from symgrad.tensor import reductions
from symgrad.tensor.diagonals import diagonal
from symgrad.tensor.rearranging import atleast_2d
from symgrad.tensor.reductions import as_float, sorted_axes
from symgrad.tensor.searching import as_vector
from symgrad.tensor.shapes import concatenate, flatten, shape_padright, size
from symgrad.tensor.sorting import sort

__all__ = [
    "average", "corrcoef", "count_nonzero", "cov", "nanmax", "nanmean", "nanmin", "nanstd",
    "nansum", "nanvar", "percentile", "ptp", "quantile",
]  # fmt: skip

QuantileMethod: TypeAlias = Literal["linear", "lower", "higher", "midpoint", "nearest"]


@printed(no_slopes)
def ptp(a: TensorLike, axis: Axes | None = None, *, keepdims: bool = False) -> Variable:
    """The maximum less the minimum."""
    a = as_tensor_variable(a)
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


def count_nonzero(a: TensorLike, axis: Axes | None = None, *, keepdims: bool = False) -> Variable:
    """The number of items that are not zero."""
    return cast(a, "bool").sum(axis, keepdims=keepdims)


def _laid_along(weights: Variable, a: Variable, axis: Axes | None) -> Variable:
    """Weights that have the shape of a, or that of its axes, in a's rank."""
    if weights.ndim != a.ndim and axis is None:
        raise TypeError("average needs an axis when the array and its weights differ in shape")
    axes = some_axes(None if weights.ndim == a.ndim else axis, a.ndim)
    if len(axes) != weights.ndim:
        raise ValueError(f"the weights must have {len(axes)} axes, not {weights.ndim}")
    for own, other in enumerate(axes):
        template = f"axis {other} has length {{}}, but it has {{}} weights"
        weights = if_equal(weights, length(a, other), length(weights, own), "average", template)
    return shuffle(weights, [axes.index(n) if n in axes else "x" for n in range(a.ndim)])


@printed(no_slopes)
def average(
    a: TensorLike, axis: Axes | None = None, weights: TensorLike | None = None,
    returned: bool = False, *, keepdims: bool = False,
) -> Any:  # fmt: skip
    """The weighted mean, and if `returned` the sum of the weights. A sum of 0 is a ValueError."""
    if weights is None:
        a = as_tensor_variable(a)
        result = a.mean(axis, keepdims=keepdims)
        total = cast(size(a, axis), result.dtype)
    else:
        a, weights = as_arrays(as_float(a), weights)
        weights = cast(_laid_along(weights, a, axis), common_dtype([a.dtype, weights.dtype]))
        total = weights.sum(axis, keepdims=keepdims)
        total = Asserted("average", "the weights sum to zero")(total, not_equal(total, 0))
        result = (a * weights).sum(axis, keepdims=keepdims) / total
    return (result, broadcast_like(total, result)) if returned else result


def _observations(x: Variable, rowvar: bool) -> Variable:
    """A row for each variable."""
    if x.ndim > 2:
        raise ValueError(f"observations have at most 2 axes, but {x} has {x.ndim}")
    return x.T if x.ndim == 2 and not rowvar else atleast_2d(x)


def _sample_weights(given: TensorLike | None, rows: Variable, name: str) -> Variable | None:
    if given is None:
        return None
    weights = as_vector(cast(given, "float64"), name)
    template = f"there are {{}} observations, but {{}} {name}"
    weights = if_equal(weights, length(rows, 1), length(weights, 0), "cov", template)
    return Asserted("cov", f"{name} cannot be negative")(weights, ~(weights < 0))


@printed(no_slopes)
def cov(
    m: TensorLike, y: TensorLike | None = None, rowvar: bool = True, bias: bool = False,
    ddof: TensorLike | None = None, fweights: TensorLike | None = None,
    aweights: TensorLike | None = None, *, dtype: DTypeLike = None,
) -> Variable:  # fmt: skip
    """The covariances of the rows of m and y, or without `rowvar` of their columns, as float64.

    It is a scalar if there is known to be just one variable, as for a vector.
    """
    dtype = dtype_name("float64" if dtype is None else dtype)
    if not is_float(dtype):
        raise TypeError(f"a covariance has a float dtype, not {dtype}")
    rows = _observations(cast(m, dtype), rowvar)
    if y is not None:
        y = cast(y, dtype)
        rows = concatenate([rows, _observations(y, rowvar or y.type.shape[:1] == (1,))])
    lost = cast(int(not bias) if ddof is None else ddof, "float64")
    counts = _sample_weights(fweights, rows, "fweights")
    trust = _sample_weights(aweights, rows, "aweights")
    if counts is not None:
        counts = Asserted("cov", "fweights must be whole")(counts, equal(counts, floor(counts)))
    weights = trust if counts is None else counts if trust is None else counts * trust
    centred = rows - cast(average(rows, 1, weights, keepdims=True), dtype)
    total = length(rows, 1) if weights is None else weights.sum()
    if trust is not None:
        lost = lost * (trust * weights).sum() / total
    weighted = centred if weights is None else centred * cast(weights, dtype)
    result = centred @ weighted.T / cast(maximum(total - lost, 0), dtype)
    return result[0, 0] if result.type.shape == (1, 1) else result


@printed(no_slopes)
def corrcoef(
    x: TensorLike, y: TensorLike | None = None, rowvar: bool = True, *, dtype: DTypeLike = None
) -> Variable:
    """Pearson's correlations, with the arguments of `cov`."""
    covariances = cov(x, y, rowvar, dtype=dtype)
    if not covariances.ndim:
        return covariances / covariances
    scales = sqrt(diagonal(covariances))
    return arithmetic.clip(covariances / scales[:, None] / scales, -1, 1)


def _quantile(
    a: TensorLike, q: TensorLike, whole: int, axis: Axes | None, method: str, keepdims: bool
) -> Variable:
    """q runs from 0 to `whole`."""
    if method not in get_args(QuantileMethod):
        raise ValueError(f"method must be one of {get_args(QuantileMethod)}, not {method!r}")
    a, share = as_tensor_variable(a), cast(q, "float64")
    message = f"q must be from 0 to {whole}"
    if not isinstance(share, Constant):
        share = Asserted("quantile", message)(share, (share >= 0) & (share <= whole))
    elif not np.all((share.data >= 0) & (share.data <= whole)):
        raise ValueError(f"{message}, but it is {share.data}")
    axes = sorted_axes(a, axis)
    kept = [index for index in range(a.ndim) if index not in axes]
    rows = sort(flatten(shuffle(a, [*kept, *axes, "x"]), len(kept) + 1))
    ordered, last = shuffle(rows, [len(kept), *range(len(kept))]), length(rows, -1) - 1
    place = (share if whole == 1 else share / whole) * last
    dtype = (as_float(a).sum() * q).dtype
    if method == "linear":
        # At q = 1 the last interval is used, so that the slope for q is that from the left.
        below = maximum(arithmetic.minimum(cast(place, "int64"), last - 1), 0)
        low, high = (as_float(ordered[n]) for n in (below, arithmetic.minimum(below + 1, last)))
        step = cast(shape_padright(place - below, len(kept)), dtype)
        result = where(step < 0.5, low + (high - low) * step, high - (high - low) * (1 - step))
    elif method == "midpoint":
        low, high = (as_float(ordered[cast(f(place), "int64")]) for f in (floor, arithmetic.ceil))
        result = cast(high - (high - low) * 0.5, dtype)
    else:
        rounded = {"lower": floor, "higher": arithmetic.ceil, "nearest": arithmetic.rint}[method]
        result = ordered[cast(rounded(place), "int64")]
    if is_float(a.dtype):
        result = where(isnan(ordered[-1]), np.nan, result)
    return with_axes(result, [share.ndim + index for index in axes]) if keepdims else result


@printed(no_slopes)
def quantile(
    a: TensorLike, q: TensorLike, axis: Axes | None = None, *, method: QuantileMethod = "linear",
    keepdims: bool = False,
) -> Variable:  # fmt: skip
    """The values below which the shares q of the items lie. The axes of q come first."""
    return _quantile(a, q, 1, axis, method, keepdims)


@printed(no_slopes)
def percentile(
    a: TensorLike, q: TensorLike, axis: Axes | None = None, *, method: QuantileMethod = "linear",
    keepdims: bool = False,
) -> Variable:  # fmt: skip
    """`quantile`, with q from 0 to 100."""
    return _quantile(a, q, 100, axis, method, keepdims)


def _filled(a: Variable, value: TensorLike) -> Variable:
    return where(isnan(a), value, a) if is_float(a.dtype) else a


@printed(no_slopes)
def nansum(
    a: TensorLike, axis: Axes | None = None, dtype: DTypeLike = None, keepdims: bool = False
) -> Variable:
    """The sum of the items that are not NaN."""
    return _filled(as_tensor_variable(a), 0).sum(axis, dtype, keepdims)


@printed(no_slopes)
def nanmean(
    a: TensorLike, axis: Axes | None = None, dtype: DTypeLike = None, keepdims: bool = False
) -> Variable:
    """The mean of the items that are not NaN, or NaN if there are none."""
    a = as_tensor_variable(a)
    if not is_float(a.dtype):
        return a.mean(axis, dtype, keepdims)
    total = nansum(a, axis, dtype, keepdims)
    if not is_float(total.dtype):
        raise TypeError(f"the mean of floats has a float dtype, not {total.dtype}")
    return total / cast(count_nonzero(~isnan(a), axis, keepdims=keepdims), total.dtype)


@printed(no_slopes)
def nanvar(
    a: TensorLike, axis: Axes | None = None, dtype: DTypeLike = None, ddof: TensorLike = 0,
    keepdims: bool = False,
) -> Variable:  # fmt: skip
    """The variance of the items that are not NaN, or NaN if there are no more than `ddof`."""
    a = as_tensor_variable(a)
    if not is_float(a.dtype):
        return a.var(axis, dtype, ddof, keepdims)
    centre = nanmean(a, axis, dtype, keepdims=True)
    deviations = where(isnan(a), 0, cast(a, centre.dtype) - centre)
    count = count_nonzero(~isnan(a), axis, keepdims=keepdims) - cast(ddof, "float64")
    total = arithmetic.square(deviations).sum(axis, keepdims=keepdims)
    return where(count > 0, total / cast(count, total.dtype), np.nan)


@printed(no_slopes)
def nanstd(
    a: TensorLike, axis: Axes | None = None, dtype: DTypeLike = None, ddof: TensorLike = 0,
    keepdims: bool = False,
) -> Variable:  # fmt: skip
    """The square root of `nanvar`. At 0 its gradient is 0."""
    return magnitude(nanvar(a, axis, dtype, ddof, keepdims))


def _extreme(
    reduce: Callable[..., Variable], worst: float, a: TensorLike, axis: Axes | None, keepdims: bool
) -> Variable:
    a = as_tensor_variable(a)
    result = reduce(_filled(a, worst), axis, keepdims=keepdims)
    return where(isnan(a).all(axis, keepdims), np.nan, result) if is_float(a.dtype) else result


@printed(no_slopes)
def nanmax(a: TensorLike, axis: Axes | None = None, keepdims: bool = False) -> Variable:
    """The maximum of the items that are not NaN, or NaN if all are."""
    return _extreme(reductions.max, -np.inf, a, axis, keepdims)


@printed(no_slopes)
def nanmin(a: TensorLike, axis: Axes | None = None, keepdims: bool = False) -> Variable:
    """The minimum of the items that are not NaN, or NaN if all are."""
    return _extreme(reductions.min, np.inf, a, axis, keepdims)
