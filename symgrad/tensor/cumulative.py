"""Cumulative sums, products and differences."""

from __future__ import annotations

from typing import Any

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.types import DTypeLike
from symgrad.core.variable import Variable
from symgrad.ops.arguments import as_arrays, fixed_integer, one_axis
from symgrad.ops.arithmetic import not_equal, subtract
from symgrad.ops.cumulative import Accumulation, Cumulative
from symgrad.ops.elementwise import cast
from symgrad.ops.slicing import along, sliced
from symgrad.ops.views import move_axis
from symgrad.tensor.rearranging import atleast_1d, flip, resized_axis
from symgrad.tensor.reductions import widened
from symgrad.tensor.shapes import concatenate, flatten

__all__ = ["cumprod", "cumsum", "diff"]


def _accumulated(
    combine: Accumulation, x: TensorLike, axis: int | None, dtype: DTypeLike
) -> Variable:
    x = widened(flatten(x) if axis is None else atleast_1d(x), dtype)
    axis = one_axis(0 if axis is None else axis, x.ndim)
    rows = move_axis(cast(x, "int64") if x.dtype == "bool" else x, axis, -1)
    return cast(move_axis(Cumulative(combine)(rows), -1, axis), x.dtype)


def _of_running_total(g: Variable, at: Any, divides: bool = False) -> dict[str, Variable]:
    if at.axis is None and at.x.ndim != 1:
        return {}
    axis = at.axis if g.ndim > 1 else None
    later = flip(cumsum(flip(g, axis), axis), axis)
    return {"x": later / at.x if divides else later}


@printed(lambda g, out, at: _of_running_total(g, at))
def cumsum(x: TensorLike, axis: int | None = None, dtype: DTypeLike = None) -> Variable:
    """The running sum along an axis, or of x flattened.

    Integers widen as in `sum`. Unlike NumPy's, a float32 sum is carried in float64.
    """
    return _accumulated("add", x, axis, dtype)


@printed(lambda g, out, at: _of_running_total(g * out, at, divides=True))
def cumprod(x: TensorLike, axis: int | None = None, dtype: DTypeLike = None) -> Variable:
    """The running product along an axis, or of x flattened. The gradient holds at zeros too."""
    return _accumulated("multiply", x, axis, dtype)


@printed(no_slopes)
def diff(
    a: TensorLike, n: int = 1, axis: int = -1, prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Variable:  # fmt: skip
    """The differences of neighbours along an axis, taken n times. Of bools, their inequality."""
    a, n = as_tensor_variable(a), fixed_integer(n, "the order of diff")
    if n < 0:
        raise ValueError(f"the order of diff cannot be negative, but it is {n}")
    if not n:
        return a
    axis = one_axis(axis, a.ndim)
    parts = as_arrays(*(item for item in (prepend, a, append) if item is not None))
    if len(parts) > 1:
        a = concatenate([x if x.ndim else resized_axis(x, a, axis, 1) for x in parts], axis)
    difference = not_equal if a.dtype == "bool" else subtract
    for _ in range(n):
        a = difference(sliced(a, along(axis, slice(1, None))), sliced(a, along(axis, slice(-1))))
    return a
