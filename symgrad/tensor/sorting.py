"""Sorting, and picking the extreme entries."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias, get_args

from symgrad.core.binding import functions
from symgrad.core.conversion import IntegerLike, TensorLike, as_tensor_variable
from symgrad.core.origins import printed
from symgrad.core.types import DTypeLike, dtype_name, is_integer
from symgrad.core.variable import Variable
from symgrad.ops.arguments import integer_scalar, one_axis
from symgrad.ops.sorting import ArgSort, Sort, TopK
from symgrad.ops.views import move_axis
from symgrad.tensor.shapes import flatten

__all__ = ["argsort", "argtopk", "sort", "topk", "topk_and_argtopk"]

SortKind: TypeAlias = Literal["quicksort", "mergesort", "heapsort", "stable"]
_KINDS = (None, *get_args(SortKind))


def _lines(
    a: TensorLike, axis: IntegerLike | None, kind: SortKind | None
) -> tuple[Variable, Variable]:
    if kind not in _KINDS:
        raise ValueError(f"kind must be one of {_KINDS}, not {kind!r}")
    if axis is None:
        a, axis = flatten(a), -1
    return as_tensor_variable(a), integer_scalar(axis, "the axis of a sort")


def _of_sort(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    """Each item gets the gradient at its rank."""
    if not isinstance(at.axis, int):
        return {}
    ranks = argsort(argsort(at.a, at.axis), at.axis)
    return {"a": g[ranks] if g.ndim == 1 else functions.take_along_axis(g, ranks, at.axis)}


@printed(_of_sort)
def sort(a: TensorLike, axis: IntegerLike | None = -1, kind: SortKind | None = None) -> Variable:
    """a in ascending order, NaN last. Every kind is stable. The axis may be symbolic or None."""
    return Sort()(*_lines(a, axis, kind))


def argsort(a: TensorLike, axis: IntegerLike | None = -1, kind: SortKind | None = None) -> Variable:
    """The indices that `sort` takes its items from."""
    return ArgSort()(*_lines(a, axis, kind))


def topk_and_argtopk(
    x: TensorLike, kth: IntegerLike, axis: int | None = -1, sorted: bool = True,
    idx_dtype: DTypeLike = "int64",
) -> tuple[Variable, Variable]:  # fmt: skip
    """The kth largest entries along an axis (the smallest, for a negative kth), and their indices.

    The most extreme comes first, whatever `sorted` is, and ties go to the lower index. kth may be
    symbolic, and the gradient with respect to it is undefined.
    """
    x = flatten(x) if axis is None else as_tensor_variable(x)
    axis, idx_dtype = one_axis(-1 if axis is None else axis, x.ndim), dtype_name(idx_dtype)
    if not is_integer(idx_dtype):
        raise TypeError(f"idx_dtype must be an integer dtype, not {idx_dtype}")
    values, indices = TopK(idx_dtype)(move_axis(x, axis, -1), integer_scalar(kth, "topk's kth"))
    return move_axis(values, -1, axis), move_axis(indices, -1, axis)


def topk(
    x: TensorLike, kth: IntegerLike, axis: int | None = -1, sorted: bool = True,
    idx_dtype: DTypeLike = "int64",
) -> Variable:  # fmt: skip
    """The values of `topk_and_argtopk`."""
    return topk_and_argtopk(x, kth, axis, sorted, idx_dtype)[0]


def argtopk(
    x: TensorLike, kth: IntegerLike, axis: int | None = -1, sorted: bool = True,
    idx_dtype: DTypeLike = "int64",
) -> Variable:  # fmt: skip
    """The indices of `topk_and_argtopk`."""
    return topk_and_argtopk(x, kth, axis, sorted, idx_dtype)[1]
