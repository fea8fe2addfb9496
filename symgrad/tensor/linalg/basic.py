"""Inverses, solves, factorisations and norms."""

from __future__ import annotations

import functools
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from symgrad.core.conversion import Axes, TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.variable import Variable
from symgrad.ops.arguments import OnError, as_arrays, fixed_integer, option, some_axes, wants_nan
from symgrad.ops.arithmetic import absolute, equal, magnitude, maximum, not_equal, sign, where
from symgrad.ops.elementwise import cast
from symgrad.ops.linalg.exponential import Expm
from symgrad.ops.linalg.inverses import Det, Inv, InvOrNan, Slogdet
from symgrad.ops.linalg.matrices import flip, identity_like, mirrored
from symgrad.ops.linalg.orthogonal import QR, SVD, Eigh, Pinv
from symgrad.ops.linalg.triangular import Cholesky, CholeskyOrNan, SolveTriangular
from symgrad.ops.reductions import Reduce, total
from symgrad.ops.slicing import Concatenate
from symgrad.ops.views import (
    BroadcastTo,
    Reshape,
    SpecifyShape,
    broadcast_like,
    length,
    lengths,
    shuffle,
    with_axes,
)
from symgrad.tensor._solving import (
    METHODS,
    as_matrices,
    by_factor,
    checking_diagonal,
    solved,
)
from symgrad.tensor.reductions import as_float, restored

__all__ = [
    "cho_solve", "cholesky", "det", "eigh", "eigvalsh", "expm", "inv", "kron", "matrix_power",
    "norm", "pinv", "qr", "slogdet", "solve", "solve_triangular", "svd",
]  # fmt: skip

_Triangle: TypeAlias = Literal["L", "l", "U", "u"]
Order: TypeAlias = float | Literal["fro", "f", "nuc"] | None


class SlogdetResult(NamedTuple):
    sign: Variable
    logabsdet: Variable


class QRResult(NamedTuple):
    Q: Variable
    R: Variable


class EighResult(NamedTuple):
    eigenvalues: Variable
    eigenvectors: Variable


class SVDResult(NamedTuple):
    U: Variable
    S: Variable
    Vh: Variable


def inv(a: TensorLike, *, on_error: OnError = "raise") -> Variable:
    """The inverse. A singular matrix raises LinAlgError. `inv(a) @ b` is computed as a solve."""
    return (InvOrNan() if wants_nan(on_error) else Inv())(as_matrices(a, "inv"))


def pinv(
    a: TensorLike, rcond: TensorLike | None = None, hermitian: bool = False, *,
    rtol: TensorLike | None = 1e-15,
) -> Variable:  # fmt: skip
    """The pseudo-inverse. Singular values up to `rcond`, or `rtol`, times the largest count as 0.

    `rtol=None` means the longer side times the dtype's precision. If only rounding can be dropped,
    the gradient is that at constant rank. A matrix with NaN or an infinity gives NaN.
    """
    a, share = as_matrices(a, "pinv"), rtol if rcond is None else rcond
    if share is None:
        share = maximum(length(a, -2), length(a, -1)) * float(np.finfo(a.dtype).eps)
    return Pinv()(mirrored(a) if hermitian else a, cast(share, a.dtype))


def det(a: TensorLike) -> Variable:
    """The determinant. `log(det(a))` is computed without overflow.

    The gradient holds at singular matrices too, but the second derivative does not.
    """
    return Det()(as_matrices(a, "det"))


def slogdet(a: TensorLike) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its magnitude: 0 and -inf if singular."""
    return SlogdetResult(*Slogdet()(as_matrices(a, "slogdet")))


@printed()
def solve(
    a: TensorLike, b: TensorLike, *, assume_a: str = "gen", on_error: OnError = "raise"
) -> Variable:
    """x, where a @ x is b. A singular matrix raises LinAlgError.

    As in NumPy 2, b is a vector only if it has one axis. With `assume_a` "sym" or "pos" (positive
    definite), only the upper triangle is read, as in SciPy.
    """
    return solved(option(assume_a, METHODS, "assume_a"), a, b, "solve", on_error)


@printed()
def solve_triangular(
    a: TensorLike, b: TensorLike, *, lower: bool = False,
    trans: Literal[0, 1, 2, "N", "T", "C"] = 0, unit_diagonal: bool = False,
    on_error: OnError = "raise",
) -> Variable:  # fmt: skip
    """x, where a @ x is b for a triangular a, or with `trans`, where a.mT @ x is.

    A zero on the diagonal raises LinAlgError.
    """
    options = {0: False, "N": False, 1: True, "T": True, 2: True, "C": True}
    transposed = option(trans, options, "trans")

    def method(a: Variable, b: Variable, *_: bool) -> Variable:
        op = SolveTriangular(bool(lower) != transposed, bool(unit_diagonal))
        return op(flip(a) if transposed else a, b)

    checked = method if unit_diagonal else checking_diagonal(method, "solve_triangular")
    return solved(checked, a, b, "solve_triangular", on_error)


@printed()
def cho_solve(
    c_and_lower: tuple[TensorLike, bool], b: TensorLike, *, on_error: OnError = "raise"
) -> Variable:
    """x, where a @ x is b, given a's Cholesky factor and whether that is the lower one."""
    if not isinstance(c_and_lower, tuple | list) or len(c_and_lower) != 2:
        raise TypeError("cho_solve takes a pair first, such as (cholesky(a), True)")
    factor, lower = c_and_lower

    def method(factor: Variable, b: Variable) -> Variable:
        return by_factor(factor if lower else flip(factor), b)

    return solved(checking_diagonal(method, "cho_solve"), factor, b, "cho_solve", on_error)


@printed()
def cholesky(
    x: TensorLike, lower: bool = True, *, upper: bool = False, on_error: OnError = "raise"
) -> Variable:
    """The lower triangular L for which L @ L.mT is x, or if `upper` or not `lower`, its transpose.

    It reads the triangle that it returns. A matrix that is not positive definite raises
    LinAlgError.
    """
    x, op = as_matrices(x, "cholesky"), CholeskyOrNan() if wants_nan(on_error) else Cholesky()
    return op(x) if lower and not upper else flip(op(flip(x)))


@printed(no_slopes)
def qr(a: TensorLike, mode: Literal["reduced", "complete", "r"] = "reduced") -> Any:
    """Q with orthonormal columns, and upper triangular R, whose product is a. Mode "r" gives R.

    The gradient needs the leading columns to be independent. In mode "complete", two or more extra
    columns are a free choice: their projector has derivatives, and any other use of them has NaN.
    """
    complete = option(mode, {"reduced": False, "complete": True, "r": False}, "mode")
    result = QRResult(*QR(complete)(as_matrices(a, "qr")))
    return result.R if mode == "r" else result


@printed()
def svd(a: TensorLike, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """U, the singular values S in falling order, and Vh; or without `compute_uv`, S alone.

    A matrix with NaN or an infinity gives NaN. Equal singular values are treated as in `eigh`:
    `U @ Vh`, `(U * f(S)) @ Vh`, a projector and `f(S).sum()` have their first two derivatives. A
    singular value of 0 counts as a tie, and so do two or more extra vectors of `full_matrices`.
    """
    a = as_matrices(a, "svd")
    return SVDResult(*SVD(complete=bool(full_matrices))(a)) if compute_uv else SVD(False)(a)


def _lower(a: TensorLike, side: str, subject: str) -> Variable:
    a = as_matrices(a, subject)
    return a if option(side, {"L": True, "l": True, "U": False, "u": False}, "UPLO") else flip(a)


@printed()
def eigh(a: TensorLike, UPLO: _Triangle = "L") -> EighResult:
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns.

    It reads the triangle that `UPLO` names. NaN or an infinity there gives NaN.

    Where eigenvalues are equal within rounding, a function of the matrix still has its first two
    derivatives: for example `(V * f(w)) @ V.T`, `V[:, :k] @ V[:, :k].T` or `f(w).sum()`. Any other
    cost that reads one of the tied values or vectors has the derivative NaN.
    """
    return EighResult(*Eigh()(_lower(a, UPLO, "eigh")))


@printed()
def eigvalsh(a: TensorLike, UPLO: _Triangle = "L") -> Variable:
    """The rising eigenvalues of a symmetric matrix, from the triangle that `UPLO` names."""
    return Eigh(vectors=False)(_lower(a, UPLO, "eigvalsh"))


@printed(no_slopes)
def expm(a: TensorLike) -> Variable:
    """The matrix exponential. A matrix with NaN or an infinity gives NaN."""
    return Expm()(as_matrices(a, "expm"))


@printed()
def kron(a: TensorLike, b: TensorLike) -> Variable:
    """The Kronecker product. Unlike in NumPy, axes before the last two are a batch."""
    a, b = as_arrays(a, b)
    rank = min(max(a.ndim, b.ndim), 2)
    a, b = (with_axes(item, range(rank - item.ndim)) for item in (a, b))
    shape = [length(a, axis) * length(b, axis) for axis in range(-rank, 0)]
    left = with_axes(a, range(a.ndim - rank + 1, a.ndim + rank, 2))
    blocks = left * with_axes(b, range(b.ndim - rank, b.ndim + rank, 2))
    return Reshape()(blocks, *lengths(blocks)[: blocks.ndim - 2 * rank], *shape)


@printed()
def matrix_power(a: TensorLike, n: int) -> Variable:
    """a multiplied by itself n times, for a fixed integer. Integers stay so unless n < 0."""
    a, n = as_matrices(a, "matrix_power", as_tensor_variable), fixed_integer(n, "the exponent")
    a = inv(a) if n < 0 else SpecifyShape((a.ndim - 1,))(a, length(a, -2))
    if n == 0:
        return broadcast_like(identity_like(a), a)
    squares = [a]
    while abs(n) >> len(squares):
        squares.append(squares[-1] @ squares[-1])
    chosen = [item for bit, item in enumerate(squares) if abs(n) >> bit & 1]
    return functools.reduce(lambda left, right: left @ right, chosen)


def _of_norm(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    x, order, axes = at.x, at.ord, some_axes(at.axis, at.x.ndim)
    g, out = restored(g, at), restored(out, at)
    if order in (None, "fro", "f") or (order == 2 and len(axes) == 1):
        return {"x": g * x / out}
    if len(axes) == 1 and order in (np.inf, -np.inf):
        return {"x": where(equal(absolute(x), out), g * sign(x), 0)}
    if len(axes) == 1 and order:
        return {"x": g * sign(x) * absolute(x) ** (order - 1) / out ** (order - 1)}
    if x.ndim > 2 or order not in ("nuc", 2):
        return {}
    left, _, right = svd(x, full_matrices=False)
    return {"x": g * (left @ right if order == "nuc" else left[:, :1] * right[0])}


@printed(_of_norm)
def norm(
    x: TensorLike, ord: Order = None, axis: Axes | None = None, keepdims: bool = False
) -> Variable:
    """A norm of vectors along one axis, or of matrices along two. At zero its gradient is 0."""
    x = as_float(x)
    axes = some_axes(axis, x.ndim)
    if ord is None and (axis is None or len(axes) == 2):
        result = _vector_norm(x, 2, axes)
    elif len(axes) == 1 and not isinstance(ord, str):
        result = _vector_norm(x, 2 if ord is None else float(ord), axes)
    elif len(axes) == 2:
        others = [n for n in range(x.ndim) if n not in axes]
        result = _matrix_norm(shuffle(x, [*others, *axes]), ord)
    else:
        raise ValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")
    return with_axes(result, axes) if keepdims else result


def _extreme(magnitudes: Variable, order: float, axis: int) -> Variable:
    """The greatest, which is 0 if there are none, or for a negative order the least."""
    if order < 0:
        return Reduce("minimum", (axis,))(magnitudes)
    if not magnitudes.type.shape[axis]:
        shape = lengths(magnitudes)
        shape[axis] = cast(equal(shape[axis], 0), "int64")
        zeros = BroadcastTo()(np.zeros((), magnitudes.dtype), *shape)
        magnitudes = Concatenate(axis)(magnitudes, zeros)
    return Reduce("maximum", (axis,))(magnitudes)


def _vector_norm(x: Variable, order: float, axes: tuple[int, ...]) -> Variable:
    if order in (np.inf, -np.inf):
        return _extreme(absolute(x), order, axes[0])
    if order in (0, 1):
        return total(absolute(x) if order else cast(not_equal(x, 0), x.dtype), axes)
    powers = total(x * x if order == 2 else absolute(x) ** order, axes)
    if order == 2:
        return magnitude(powers)
    root = powers ** (1 / order)
    return where(equal(powers, 0), 0, root) if order > 0 else root


def _matrix_norm(x: Variable, order: Order) -> Variable:
    rows, columns = x.ndim - 2, x.ndim - 1
    if order in ("fro", "f"):
        return _vector_norm(x, 2, (rows, columns))
    if order == "nuc":
        return total(SVD(vectors=False)(x), [rows])
    if order in (2, -2):
        return _extreme(SVD(vectors=False)(x), order, rows)
    if order in (1, -1, np.inf, -np.inf):
        return _extreme(total(absolute(x), [rows if abs(order) == 1 else columns]), order, rows)
    raise ValueError(f"there is no norm of order {order!r} for matrices")
