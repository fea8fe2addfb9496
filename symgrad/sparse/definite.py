"""Solves and log-determinants of sparse positive definite matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.variable import Variable
from symgrad.ops.arguments import OnError, wants_nan
from symgrad.ops.arithmetic import sqrt
from symgrad.ops.checks import Check
from symgrad.ops.elementwise import cast, floating
from symgrad.ops.linalg.matrices import flip
from symgrad.ops.sparse.analysis import analysis_of
from symgrad.ops.sparse.definite import SparseLogdet, SparseSolve
from symgrad.sparse.matrix import SparseMatrix, as_sparse, items_at


def _square(given: object, subject: str) -> SparseMatrix:
    if (matrix := as_sparse(given)).shape[0] != matrix.shape[1]:
        raise np.linalg.LinAlgError(f"{subject} needs a square matrix, not {matrix.shape}")
    return matrix


def _applied(
    op: SparseLogdet | SparseSolve,
    matrix: SparseMatrix,
    dtype: str,
    slack: float,
    *others: Variable,
) -> Variable:
    """On the symmetric part, once the rest is within `slack`, a power of the rounding error."""
    entries, below, above = matrix.pattern.triangle
    analysis_of(entries, op.order)
    lower, upper = (items_at(cast(matrix.values, dtype), places) for places in (below, above))
    if np.array_equal(below, above):
        return op(lower, *others, entries)
    (rows, columns), scales = entries.data, sqrt(abs(lower[: op.order]))
    bound = float(np.finfo(floating((matrix.dtype,))[0]).eps) ** slack
    is_off = abs(lower - upper) > bound * (scales[rows] * scales[columns] + abs(lower))
    check = Check(str(op), "the matrix is not symmetric", np.linalg.LinAlgError)
    return check(op(0.5 * lower + 0.5 * upper, *others, entries), ~is_off.any())


def logdet(Q: Any, *, on_error: OnError = "raise") -> Variable:
    """The logarithm of the determinant of a sparse, symmetric, positive definite matrix."""
    matrix, gives_nan = _square(Q, "logdet"), wants_nan(on_error)
    dtype = floating((matrix.dtype,))[0]
    if not matrix.shape[0]:
        return cast(0, dtype)
    # Leaving out the skew part changes the result only by its square.
    return _applied(SparseLogdet(matrix.shape[0], gives_nan), matrix, dtype, 0.25)


def solve(Q: Any, b: TensorLike, *, on_error: OnError = "raise") -> Variable:
    """x, where `Q @ x` is b, for a sparse, symmetric, positive definite Q.

    b is a vector, a matrix of columns, or a stack of such matrices.
    """
    matrix, gives_nan, b = _square(Q, "solve"), wants_nan(on_error), as_tensor_variable(b)
    if not b.ndim:
        raise TypeError(f"solve needs a right-hand side with an axis, but {b} is {b.type}")
    dtype = floating((matrix.dtype, b.dtype))[0]
    if not matrix.shape[0]:
        return matrix @ cast(b, dtype)
    op, sides = SparseSolve(matrix.shape[0], gives_nan), cast(b if b.ndim == 1 else flip(b), dtype)
    x = _applied(op, matrix, dtype, 0.5, sides)
    return x if b.ndim == 1 else flip(x)
