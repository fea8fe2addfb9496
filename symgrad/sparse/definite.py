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
from symgrad.sparse.matrix import SparseMatrix, as_sparse, padded


def _square(given: object, subject: str) -> SparseMatrix:
    if (matrix := as_sparse(given)).shape[0] != matrix.shape[1]:
        raise np.linalg.LinAlgError(f"{subject} needs a square matrix, not {matrix.shape}")
    return matrix


def _lower_triangle(matrix: SparseMatrix, dtype: str, subject: str, slack: float) -> list[Variable]:
    """The values and the entries of the symmetric part, once that is all there is to the matrix."""
    entries, below, above = matrix.pattern.triangle
    analysis_of(entries, matrix.shape[0])
    values = cast(matrix.values, dtype)
    values = padded(values) if max(below.max(), above.max()) == matrix.nnz else values
    (rows, columns), lower, upper = entries.data, values[below], values[above]
    scales = sqrt(abs(values[below[: matrix.shape[0]]]))
    bound = float(np.finfo(matrix.values.dtype if matrix.dtype[0] == "f" else dtype).eps) ** slack
    is_off = abs(lower - upper) > bound * (scales[rows] * scales[columns] + abs(lower))
    check = Check(subject, "the matrix is not symmetric", np.linalg.LinAlgError)
    return [check(0.5 * lower + 0.5 * upper, ~is_off.any()), entries]


def logdet(Q: Any, *, on_error: OnError = "raise") -> Variable:
    """The logarithm of the determinant of a sparse, symmetric, positive definite matrix."""
    matrix, gives_nan = _square(Q, "logdet"), wants_nan(on_error)
    dtype = floating((matrix.dtype,))[0]
    if not matrix.shape[0]:
        return cast(0, dtype)
    # Leaving out the skew part changes the result only by its square.
    operands = _lower_triangle(matrix, dtype, "sparse_logdet", slack=0.25)
    return SparseLogdet(matrix.shape[0], gives_nan)(*operands)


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
    values, entries = _lower_triangle(matrix, dtype, "sparse_solve", slack=0.5)
    op, b = SparseSolve(matrix.shape[0], gives_nan), cast(b, dtype)
    return op(values, b, entries) if b.ndim == 1 else flip(op(values, flip(b), entries))
