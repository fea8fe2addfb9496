"""The array API standard's spellings. `from symgrad.tensor import *` hides the built-in `bool`."""

from __future__ import annotations

import builtins
from typing import Any, NamedTuple

import numpy as np
from numpy import (
    bool,
    e,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.types import DTYPES, DTypeLike
from symgrad.core.variable import Variable
from symgrad.ops import arithmetic, transcendental
from symgrad.ops.arguments import one_axis
from symgrad.ops.elementwise import cast
from symgrad.tensor.counting import unique
from symgrad.tensor.creation import zeros_like
from symgrad.tensor.cumulative import cumprod, cumsum
from symgrad.tensor.rearranging import atleast_1d, resized_axis
from symgrad.tensor.shapes import concatenate, swapaxes, transpose

__all__ = [
    "acos", "acosh", "asarray", "asin", "asinh", "astype", "atan", "atan2", "atanh", "bool",
    "can_cast", "concat", "conj", "cumulative_prod", "cumulative_sum", "e", "finfo", "float32",
    "float64", "iinfo", "imag", "int8", "int16", "int32", "int64", "isdtype", "matrix_transpose",
    "permute_dims", "positive", "real", "remainder", "result_type", "uint8", "uint16", "uint32",
    "uint64", "unique_all", "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip

acos, asin, atan = transcendental.arccos, transcendental.arcsin, transcendental.arctan
acosh, asinh, atanh = transcendental.arccosh, transcendental.arcsinh, transcendental.arctanh
atan2, remainder = transcendental.arctan2, arithmetic.remainder
astype, concat, permute_dims = cast, concatenate, transpose


def asarray(a: TensorLike, dtype: DTypeLike = None) -> Variable:
    """A variable as it is, nested lists of variables stacked, or anything else as a constant."""
    return as_tensor_variable(a, dtype=dtype)


def real(x: TensorLike) -> Variable:
    """x itself, since no dtype is complex."""
    return as_tensor_variable(x)


conj = positive = real


def imag(x: TensorLike) -> Variable:
    """Zeros, since no dtype is complex."""
    return zeros_like(x)


def matrix_transpose(x: TensorLike) -> Variable:
    """x with its last two axes swapped."""
    return swapaxes(x, -1, -2)


def _only_axis(x: Variable, axis: int | None) -> int:
    if axis is None and x.ndim > 1:
        raise ValueError(f"the axis must be given, since {x} has {x.ndim}")
    return one_axis(0 if axis is None else axis, x.ndim)


def _after(initial: int, totals: Variable, axis: int) -> Variable:
    return concatenate([resized_axis(cast(initial, totals.dtype), totals, axis, 1), totals], axis)


def cumulative_sum(
    x: TensorLike, *, axis: int | None = None, dtype: DTypeLike = None,
    include_initial: builtins.bool = False,
) -> Variable:  # fmt: skip
    """`cumsum` along an axis, which only a vector may leave out. It may start with the 0."""
    axis = _only_axis(atleast_1d(x), axis)
    return _after(0, cumsum(x, axis, dtype), axis) if include_initial else cumsum(x, axis, dtype)


def cumulative_prod(
    x: TensorLike, *, axis: int | None = None, dtype: DTypeLike = None,
    include_initial: builtins.bool = False,
) -> Variable:  # fmt: skip
    """`cumprod` along an axis, which only a vector may leave out. It may start with the 1."""
    axis = _only_axis(atleast_1d(x), axis)
    return _after(1, cumprod(x, axis, dtype), axis) if include_initial else cumprod(x, axis, dtype)


class UniqueAllResult(NamedTuple):
    values: Variable
    indices: Variable
    inverse_indices: Variable
    counts: Variable


class UniqueCountsResult(NamedTuple):
    values: Variable
    counts: Variable


class UniqueInverseResult(NamedTuple):
    values: Variable
    inverse_indices: Variable


def unique_values(x: TensorLike) -> Variable:
    """The distinct items, in ascending order. Each NaN is distinct."""
    return unique(x, equal_nan=False)


def unique_counts(x: TensorLike) -> UniqueCountsResult:
    """`unique_values`, and how often each occurs."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: TensorLike) -> UniqueInverseResult:
    """`unique_values`, and the indices that rebuild x from them."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_all(x: TensorLike) -> UniqueAllResult:
    """`unique_values`, their first indices, the indices that rebuild x, and their counts."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def _dtype_of(item: Any) -> np.dtype:
    return np.dtype(item.dtype if isinstance(item, Variable | np.ndarray) else item)


def finfo(dtype: DTypeLike | Variable) -> np.finfo:
    """The limits of a float dtype, or of a variable's."""
    return np.finfo(_dtype_of(dtype))


def iinfo(dtype: DTypeLike | Variable) -> np.iinfo:
    """The limits of an integer dtype, or of a variable's."""
    return np.iinfo(_dtype_of(dtype))


def isdtype(dtype: DTypeLike, kind: Any) -> builtins.bool:
    """Whether a dtype, which may be a name as `x.dtype` is, is of a kind such as "integral"."""
    kinds = kind if isinstance(kind, tuple) else (kind,)
    return np.isdtype(np.dtype(dtype), tuple(np.dtype(x) if x in DTYPES else x for x in kinds))


def can_cast(from_: DTypeLike | Variable, to: DTypeLike, casting: Any = "safe") -> builtins.bool:
    """Whether a dtype, or a variable's, converts to another under NumPy's rule."""
    return np.can_cast(_dtype_of(from_), _dtype_of(to), casting)


def result_type(*arrays_and_dtypes: Any) -> np.dtype:
    """The dtype that arithmetic on these variables, arrays, numbers and dtypes gives."""
    return np.result_type(*map(_typed_like, arrays_and_dtypes))


def _typed_like(x: Any) -> Any:
    if not isinstance(x, Variable):
        return x
    zero = np.zeros((), x.dtype)
    return zero.item() if x.weak else zero
