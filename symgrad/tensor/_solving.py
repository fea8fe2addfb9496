"""The arguments that `linalg` checks, and its ways to solve a system."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from symgrad.core.conversion import TensorLike
from symgrad.core.variable import Variable
from symgrad.ops.arguments import wants_nan
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.linalg.inverses import Solve, SolveOrNan
from symgrad.ops.linalg.matrices import as_column, flip, mirrored, nan_if_singular, unless_singular
from symgrad.ops.linalg.triangular import Cholesky, CholeskyOrNan, SolveTriangular
from symgrad.ops.views import shuffle
from symgrad.tensor.reductions import as_float

# From a, b and whether a failure gives NaN, to x.
Method: TypeAlias = Callable[[Variable, Variable, bool], Variable]


def as_matrices(
    a: TensorLike, subject: str, convert: Callable[[TensorLike], Variable] = as_float
) -> Variable:
    if (a := convert(a)).ndim < 2:
        raise np.linalg.LinAlgError(f"{subject} needs at least two axes, but {a} has {a.ndim}")
    return a


def solved(method: Method, a: TensorLike, b: TensorLike, subject: str, on_error: str) -> Variable:
    a, b = as_matrices(a, subject), as_float(b)
    if not b.ndim:
        raise ValueError(f"{subject} needs a right-hand side with at least one axis")
    dtype = common_dtype([a.dtype, b.dtype])
    x = method(cast(a, dtype), cast(as_column(b) if b.ndim == 1 else b, dtype), wants_nan(on_error))
    return shuffle(x, range(x.ndim - 1)) if b.ndim == 1 else x


def checking_diagonal(method: Callable[[Variable, Variable], Variable], subject: str) -> Method:
    """For a method that divides by the diagonal of a."""

    def checked(a: Variable, b: Variable, gives_nan: bool) -> Variable:
        if gives_nan:
            return nan_if_singular(method(a, b), a)
        return method(unless_singular(a, a, subject), b)

    return checked


def by_factor(lower: Variable, b: Variable) -> Variable:
    return SolveTriangular(False)(flip(lower), SolveTriangular(True)(lower, b))


def _general(a: Variable, b: Variable, gives_nan: bool) -> Variable:
    return (SolveOrNan() if gives_nan else Solve())(a, b)


def _symmetric(a: Variable, b: Variable, gives_nan: bool) -> Variable:
    return _general(mirrored(flip(a)), b, gives_nan)


def _definite(a: Variable, b: Variable, gives_nan: bool) -> Variable:
    return by_factor((CholeskyOrNan() if gives_nan else Cholesky())(flip(a)), b)


METHODS: dict[str, Method] = {
    **dict.fromkeys(["gen", "general"], _general),
    **dict.fromkeys(["sym", "symmetric", "her", "hermitian"], _symmetric),
    **dict.fromkeys(["pos", "positive definite"], _definite),
}
