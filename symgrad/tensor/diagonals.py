"""Diagonals and triangles. An offset above 0 is above the main diagonal, and may be symbolic."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.core.conversion import IntegerLike, TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.sizes import LIMIT
from symgrad.core.types import DTypeLike, dtype_name
from symgrad.core.variable import Constant, Variable
from symgrad.ops.arguments import integer_scalar, some_axes
from symgrad.ops.arithmetic import maximum, minimum, where
from symgrad.ops.checks import if_equal
from symgrad.ops.diagonals import Eye, FillDiagonalOffset, Tri
from symgrad.ops.elementwise import cast
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.ranges import positions
from symgrad.ops.searching import nonzero_indices
from symgrad.ops.views import Reshape, length, lengths
from symgrad.tensor import reductions
from symgrad.tensor.creation import zeros
from symgrad.tensor.indexing import new_values
from symgrad.tensor.shapes import flatten, moveaxis, size

__all__ = [
    "diag", "diagonal", "eye", "fill_diagonal", "fill_diagonal_offset", "identity", "trace", "tri",
    "tril", "tril_indices", "triu", "triu_indices",
]  # fmt: skip


def _sizes(rows: IntegerLike, columns: IntegerLike | None, offset: IntegerLike) -> list[Variable]:
    given = {"N": rows, "M": rows if columns is None else columns, "k": offset}
    return [integer_scalar(item, name) for name, item in given.items()]


def eye(
    N: IntegerLike, M: IntegerLike | None = None, k: IntegerLike = 0, dtype: DTypeLike = None
) -> Variable:
    """An N by M matrix with ones on diagonal k. The gradients for N, M and k are undefined."""
    return Eye(dtype_name(dtype))(*_sizes(N, M, k))


def identity(n: IntegerLike, dtype: DTypeLike = None) -> Variable:
    """The identity matrix of order n."""
    return eye(n, dtype=dtype)


def tri(
    N: IntegerLike, M: IntegerLike | None = None, k: IntegerLike = 0, dtype: DTypeLike = None
) -> Variable:
    """An N by M matrix with ones up to diagonal k. The gradients for N, M and k are undefined."""
    return Tri(dtype_name(dtype))(*_sizes(N, M, k))


def _offset(value: IntegerLike, subject: str) -> Variable:
    """As an int64 whose arithmetic cannot wrap. An offset that is cut stays outside any matrix."""
    offset, far = integer_scalar(value, subject), LIMIT // 2
    if isinstance(offset, Constant) and abs(int(offset.data)) < far:
        return cast(offset, "int64")
    offset = minimum(offset, far) if offset.dtype == "uint64" else offset
    return maximum(minimum(cast(offset, "int64"), far), -far)


def tril_indices(
    n: IntegerLike, k: IntegerLike = 0, m: IntegerLike | None = None
) -> tuple[Variable, ...]:
    """The rows and columns of the items of an n by m matrix up to diagonal k."""
    return nonzero_indices(tri(n, m, k, "bool"))


def triu_indices(
    n: IntegerLike, k: IntegerLike = 0, m: IntegerLike | None = None
) -> tuple[Variable, ...]:
    """The rows and columns of the items of an n by m matrix from diagonal k on."""
    return nonzero_indices(~tri(n, m, _offset(k, "k") - 1, "bool"))


def _lower_part(x: Variable, k: IntegerLike) -> Variable:
    if not x.ndim:
        raise TypeError(f"a scalar has no triangle, and {x} is one")
    return tri(length(x, -2), length(x, -1), k, "bool")


def _of_tril(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    return {"x": tril(g, at.k)}


def _of_triu(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    return {"x": triu(g, at.k)}


def _of_diag(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    return {"v": diag(g, at.k)}


def _is_shifted(offset: IntegerLike) -> bool:
    return isinstance(offset, Variable) or offset != 0


@printed(_of_tril, when=lambda at: isinstance(at.k, Variable))
def tril(x: TensorLike, k: IntegerLike = 0) -> Variable:
    """x with zeros above diagonal k of its last two axes. The gradient for k is undefined."""
    x = as_tensor_variable(x)
    return where(_lower_part(x, k), x, np.zeros((), x.dtype))


@printed(_of_triu, when=lambda at: isinstance(at.k, Variable))
def triu(x: TensorLike, k: IntegerLike = 0) -> Variable:
    """x with zeros below diagonal k of its last two axes. The gradient for k is undefined."""
    x = as_tensor_variable(x)
    return where(_lower_part(x, _offset(k, "k") - 1), np.zeros((), x.dtype), x)


def _diagonal_indices(x: Variable, offset: IntegerLike) -> list[Variable]:
    offset = _offset(offset, "the offset of a diagonal")
    row, column = maximum(-offset, 0), maximum(offset, 0)
    steps = positions(minimum(length(x, -2) - row, length(x, -1) - column))
    return [steps + row, steps + column]


@printed(no_slopes, when=lambda at: _is_shifted(at.offset))
def diagonal(x: TensorLike, offset: IntegerLike = 0, axis1: int = 0, axis2: int = 1) -> Variable:
    """A diagonal of two axes, as the last axis of the result."""
    x = as_tensor_variable(x)
    if x.ndim < 2:
        raise ValueError(f"a diagonal needs at least two axes, but {x} has {x.ndim}")
    x = moveaxis(x, some_axes((axis1, axis2), x.ndim), (-2, -1))
    return Gather(x.ndim - 2)(x, *_diagonal_indices(x, offset))


@printed(no_slopes, when=lambda at: _is_shifted(at.offset))
def trace(
    x: TensorLike, offset: IntegerLike = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike = None
) -> Variable:
    """The sum of a diagonal."""
    return reductions.sum(diagonal(x, offset, axis1, axis2), -1, dtype)


@printed(_of_diag, when=lambda at: _is_shifted(at.k))
def diag(v: TensorLike, k: IntegerLike = 0) -> Variable:
    """Diagonal k of a matrix, or the square matrix that has a vector there and zeros elsewhere."""
    v = as_tensor_variable(v)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag takes a vector or a matrix, but {v} has {v.ndim} axes")
    k, steps = _offset(k, "k"), positions(length(v, 0))
    blank = zeros([length(v, 0) + abs(k)] * 2, v.dtype)
    return Scatter(0, adds=True)(blank, v, steps + maximum(-k, 0), steps + maximum(k, 0))


def fill_diagonal_offset(a: TensorLike, val: TensorLike, offset: IntegerLike) -> Variable:
    """A copy of a matrix with the scalar `val` along one diagonal, which does not wrap.

    An offset outside the matrix changes nothing. The gradient for the offset is undefined.
    """
    a = as_tensor_variable(a)
    value = new_values(val, a.dtype)
    if a.ndim != 2 or value.ndim:
        raise TypeError(
            f"fill_diagonal_offset takes a matrix and a scalar, not {a.type} and {value.type}"
        )
    return FillDiagonalOffset()(a, value, integer_scalar(offset, "the offset of a diagonal"))


@printed(no_slopes)
def fill_diagonal(a: TensorLike, val: TensorLike, wrap: bool = False) -> Variable:
    """A copy of a with `val`, repeated as needed, on its main diagonal.

    NumPy's changes a in place. With `wrap`, the diagonal of a tall matrix starts again.
    """
    a = as_tensor_variable(a)
    if a.ndim < 2:
        raise ValueError(f"a diagonal needs at least two axes, but {a} has {a.ndim}")
    value, side = new_values(val, a.dtype), length(a, -1)
    if a.ndim == 2 and not value.ndim and not wrap:
        return fill_diagonal_offset(a, value, 0)
    for other in lengths(a)[:-1] if a.ndim > 2 else []:
        a = if_equal(a, other, side, "fill_diagonal", "all lengths must be equal, not {} and {}")
    step = 1 + sum(size(a, range(axis, a.ndim)) for axis in range(1, a.ndim))
    steps = positions(-(-a.size // step) if wrap else minimum(length(a, 0), side))
    value = Gather(0)(flatten(value), steps % value.size) if value.ndim else value
    return Reshape()(Scatter(0, adds=False)(flatten(a), value, steps * step), *lengths(a))
