"""The array API standard's spellings, which work on the last axes."""

from __future__ import annotations

import numpy as np

from symgrad.core.conversion import Axes, TensorLike, as_tensor_variable
from symgrad.core.origins import printed
from symgrad.core.types import DTypeLike
from symgrad.core.variable import Variable
from symgrad.ops.arguments import as_arrays, one_axis, some_axes
from symgrad.ops.arithmetic import absolute, maximum
from symgrad.ops.checks import Asserted, if_equal
from symgrad.ops.elementwise import cast
from symgrad.ops.linalg.matrices import as_column, flip
from symgrad.ops.views import length, move_axis, shuffle, with_axes
from symgrad.tensor import diagonals, products
from symgrad.tensor._solving import as_matrices
from symgrad.tensor.contractions import tensordot
from symgrad.tensor.linalg.basic import Order, eigvalsh, norm, svd
from symgrad.tensor.products import matmul
from symgrad.tensor.reductions import as_float
from symgrad.tensor.shapes import flatten, stack

__all__ = [
    "cross", "diagonal", "matmul", "matrix_norm", "matrix_rank", "matrix_transpose", "outer",
    "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip


def matrix_transpose(x: TensorLike) -> Variable:
    """x with its last two axes exchanged."""
    return flip(as_matrices(x, "matrix_transpose", as_tensor_variable))


def diagonal(x: TensorLike, *, offset: int = 0) -> Variable:
    """A diagonal of the last two axes."""
    return diagonals.diagonal(x, offset, -2, -1)


def trace(x: TensorLike, *, offset: int = 0, dtype: DTypeLike = None) -> Variable:
    """The sum of a diagonal of the last two axes."""
    return diagonals.trace(x, offset, -2, -1, dtype)


def outer(x1: TensorLike, x2: TensorLike) -> Variable:
    """The outer product of two vectors."""
    x1, x2 = as_arrays(x1, x2)
    if (x1.ndim, x2.ndim) != (1, 1):
        raise ValueError(f"linalg.outer takes two vectors, not {x1.type} and {x2.type}")
    return products.outer(x1, x2)


def _vectors(x1: TensorLike, x2: TensorLike, axis: int) -> list[Variable]:
    return [move_axis(x, one_axis(axis, x.ndim), -1) for x in as_arrays(x1, x2)]


def vecdot(x1: TensorLike, x2: TensorLike, *, axis: int = -1) -> Variable:
    """The inner products of the vectors along an axis. The other axes broadcast."""
    x1, x2 = _vectors(x1, x2, axis)
    x1 = if_equal(x1, length(x1, -1), length(x2, -1), "vecdot", "the lengths {} and {} differ")
    terms = x1 * x2
    return cast(terms.sum(-1), terms.dtype)


def cross(x1: TensorLike, x2: TensorLike, *, axis: int = -1) -> Variable:
    """The cross products of the vectors of three items along an axis."""
    three, template = as_tensor_variable(3), "a vector has {} items, but must have {}"
    a, b = (if_equal(x, length(x, -1), three, "cross", template) for x in _vectors(x1, x2, axis))
    pairs = (1, 2), (2, 0), (0, 1)
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], axis)


def svdvals(x: TensorLike, overwrite_a: bool = False, check_finite: bool = True) -> Variable:
    """The singular values, in falling order."""
    return svd(as_matrices(x, "svdvals"), compute_uv=False)


def matrix_norm(x: TensorLike, *, keepdims: bool = False, ord: Order = "fro") -> Variable:
    """A norm of the matrices in the last two axes."""
    x = as_matrices(x, "matrix_norm")
    return norm(x, ord) if x.ndim == 2 and not keepdims else norm(x, ord, (-2, -1), keepdims)


def vector_norm(
    x: TensorLike, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2
) -> Variable:
    """A norm of all the items along some axes, or by default of the whole array."""
    x = as_float(x)
    if len(axes := some_axes(axis, x.ndim)) == 1:
        return norm(x, ord, axes[0], keepdims)
    others = [n for n in range(x.ndim) if n not in axes]
    rows = flatten(shuffle(x, [*others, *(axes or ["x"])]), len(others) + 1)
    return with_axes(norm(rows, ord, -1), sorted(axes)) if keepdims else norm(rows, ord, -1)


@printed()
def matrix_rank(
    A: TensorLike, tol: TensorLike | None = None, hermitian: bool = False, *,
    rtol: TensorLike | None = None,
) -> Variable:  # fmt: skip
    """How many singular values exceed `tol`, or `rtol` times the largest.

    By default `rtol` is the longer side times the dtype's precision. A matrix with NaN or an
    infinity has no rank, and raises LinAlgError.
    """
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank takes tol or rtol, but not both")
    if (a := as_float(A)).ndim < 2:
        return cast((a != 0).any(), "int64")
    values = absolute(eigvalsh(a)) if hermitian else svdvals(a)
    if tol is None:
        if rtol is None:
            rtol = maximum(length(a, -2), length(a, -1)) * float(np.finfo(a.dtype).eps)
        tol = norm(values, np.inf, -1) * rtol
    check = Asserted("matrix_rank", "the matrix holds NaN or an infinity", np.linalg.LinAlgError)
    return (check(values, values >= 0) > as_column(cast(tol, "float64"))).sum(-1)
