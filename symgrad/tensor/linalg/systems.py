"""Factorisations that are kept for later solves, least squares, and Lyapunov's equation."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.types import is_integer
from symgrad.core.variable import Variable
from symgrad.ifelse import ifelse
from symgrad.ops.arguments import OnError, option
from symgrad.ops.arithmetic import absolute, equal, maximum, where
from symgrad.ops.checks import Asserted, if_equal
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.linalg.matrices import as_column, flip, identity_like
from symgrad.ops.linalg.pivoting import ExchangedRows, LUFactor
from symgrad.ops.linalg.triangular import SolveTriangular
from symgrad.ops.views import Reshape, broadcast_like, length, lengths, with_axes
from symgrad.scan import scan, until
from symgrad.tensor._solving import as_matrices, checking_diagonal, solved
from symgrad.tensor.indexing import take_along_axis
from symgrad.tensor.linalg.basic import cholesky, kron, pinv, solve, svd
from symgrad.tensor.reductions import as_float
from symgrad.tensor.shapes import flatten

__all__ = ["cho_factor", "lstsq", "lu_factor", "lu_solve", "solve_discrete_lyapunov"]

_EPSILON = float(np.finfo("float64").eps)
# More doublings would let rounding shrink the powers of a matrix whose spectral radius is 1.
_LARGEST_DIRECT, _MOST_DOUBLINGS = 12, 40


def cho_factor(
    a: TensorLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True, *,
    on_error: OnError = "raise",
) -> tuple[Variable, bool]:  # fmt: skip
    """The pair that `cho_solve` takes: a Cholesky factor, by default the upper one, and `lower`."""
    return cholesky(as_matrices(a, "cho_factor"), bool(lower), on_error=on_error), bool(lower)


@printed(no_slopes)
def lu_factor(
    a: TensorLike, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Variable, Variable]:
    """The pair that `lu_solve` takes, for a square matrix: L and U in one matrix, and `piv`.

    Row i was exchanged with row `piv[i]`. A singular matrix has factors, but no gradient.
    """
    factors, swaps = LUFactor()(as_matrices(a, "lu_factor"))
    return factors, swaps


def _rows(b: Variable, order: Variable) -> Variable:
    order = as_column(order)
    b, order = (with_axes(x, range(max(b.ndim, order.ndim) - x.ndim)) for x in (b, order))
    return take_along_axis(b, order, -2)


@printed(no_slopes)
def lu_solve(
    lu_and_piv: tuple[TensorLike, TensorLike], b: TensorLike, trans: Literal[0, 1, 2] = 0,
    overwrite_b: bool = False, check_finite: bool = True, *, on_error: OnError = "raise",
) -> Variable:  # fmt: skip
    """x, where a @ x is b, or with `trans`, where a.mT @ x is, given `lu_factor(a)`.

    A singular matrix raises LinAlgError.
    """
    if not isinstance(lu_and_piv, tuple | list) or len(lu_and_piv) != 2:
        raise TypeError("lu_solve takes a pair first, such as lu_factor(a)")
    transposed = option(trans, {0: False, 1: True, 2: True}, "trans")
    given = as_tensor_variable(lu_and_piv[1])
    if not given.ndim or not is_integer(given.dtype):
        raise TypeError(f"lu_solve's piv must be an array of integers, but is {given.type}")
    count, swaps = length(given, -1), cast(given, "int64")
    check = Asserted("lu_solve", "piv names a row that the matrix does not have", IndexError)
    sources, targets = ExchangedRows()(check(swaps, (swaps >= 0) & (swaps < count)))

    def method(factors: Variable, b: Variable) -> Variable:
        b = if_equal(b, count, length(b, -2), "lu_solve", "piv has {} rows, but b has {}")
        if transposed:
            half = SolveTriangular(True)(flip(factors), b)
            return _rows(SolveTriangular(False, True)(flip(factors), half), targets)
        half = SolveTriangular(True, True)(factors, _rows(b, sources))
        return SolveTriangular(False)(factors, half)

    return solved(checking_diagonal(method, "lu_solve"), lu_and_piv[0], b, "lu_solve", on_error)


@printed(no_slopes)
def lstsq(
    a: TensorLike, b: TensorLike, rcond: TensorLike | None = None
) -> tuple[Variable, Variable, Variable, Variable]:
    """The shortest x that minimises |a @ x - b|, the squared residuals, a's rank, and `svdvals(a)`.

    As in NumPy, the work is in float64, singular values up to `rcond` times the largest count as 0,
    and the residuals are empty unless a is tall and of full rank. The gradient is that of `pinv`.
    """
    a, b = as_matrices(a, "lstsq"), as_float(b)
    if not b.ndim:
        raise np.linalg.LinAlgError("lstsq needs a right-hand side with at least one axis")
    dtype, rows, columns = common_dtype([a.dtype, b.dtype]), length(a, -2), length(a, -1)
    a, sides = cast(a, "float64"), cast(as_column(b) if b.ndim == 1 else b, "float64")
    template = "a has {} rows, but b has {}"
    sides = if_equal(sides, rows, length(sides, -2), "lstsq", template, np.linalg.LinAlgError)
    if rcond is None:
        share = cast(maximum(rows, columns), "float64") * _EPSILON
    else:
        share = cast(rcond, "float64")
        share = where((share > 0) & (share < 1), share, _EPSILON / 2)  # As LAPACK does.
    inverse, values = pinv(a, share), svd(a, full_matrices=False).S
    x = inverse @ sides
    x = x + inverse @ (sides - a @ x)  # Without this step, the residual grows with a's condition.
    rank = (values > as_column(share) * values[..., :1]).sum(-1)
    has_residuals = equal(rank, columns).all() & (rows > columns)
    residuals = ((sides - a @ x) ** 2).sum(-2)[..., : where(has_residuals, length(sides, -1), 0)]
    x, singular = x[..., 0] if b.ndim == 1 else x, svd(a, compute_uv=False)
    return cast(x, dtype), cast(residuals, dtype), cast(rank, "int32"), cast(singular, dtype)


def _directly(a: Variable, q: Variable) -> Variable:
    """One linear system for all the items of x."""
    square = kron(a, a)
    x = solve(identity_like(square) - square, as_column(flatten(q, q.ndim - 1)))
    return Reshape()(x, *lengths(x)[:-2], *lengths(q)[-2:])


def _by_doubling(a: Variable, q: Variable) -> Variable:
    """x is the sum of a**k @ q @ a.mT**k if that converges, and each step doubles its terms."""

    def doubled(power: Variable, x: Variable) -> Any:
        # It stops a step late, so that what is left out has no second derivative either.
        is_done = (absolute(power) < _EPSILON).all() | ~(absolute(power) < 1e100).all()
        return [power @ power, x + power @ x @ flip(power)], until(is_done)

    (powers, sums), _ = scan(
        doubled, outputs_info=[a, broadcast_like(q, a + q)], n_steps=_MOST_DOUBLINGS
    )
    return ifelse((absolute(powers[-1]) < _EPSILON**2).all(), sums[-1], _directly(a, q))


def _of_lyapunov(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    if out.ndim > 2:
        return {}
    a = as_tensor_variable(at.a)
    by_q = solve_discrete_lyapunov(flip(a), g)
    return {"a": by_q @ a @ flip(out) + flip(by_q) @ a @ out, "q": by_q}


@printed(_of_lyapunov)
def solve_discrete_lyapunov(
    a: TensorLike, q: TensorLike, method: Literal["direct", "bilinear"] | None = None
) -> Variable:
    """x, where x - a @ x @ a.mT is q. An equation that is singular raises LinAlgError.

    The direct method solves for all n**2 items at once. Unless it is asked for, it is used only if
    n is at most 12, or if the powers of a do not die out. Otherwise a few products of order n do.
    """
    name = "solve_discrete_lyapunov"
    is_direct = option(method, {None: False, "direct": True, "bilinear": False}, "method")
    a, q = as_matrices(a, name), as_matrices(q, name)
    dtype, order = common_dtype([a.dtype, q.dtype]), length(a, -1)
    for other in length(a, -2), *lengths(q)[-2:]:
        a = if_equal(a, order, other, name, "a and q must be square and alike, not {} and {} long")
    a, q, declared = cast(a, "float64"), cast(q, "float64"), a.type.shape[-1]
    if is_direct or (declared is not None and declared <= _LARGEST_DIRECT):
        return cast(_directly(a, q), dtype)
    return cast(ifelse(order <= _LARGEST_DIRECT, _directly(a, q), _by_doubling(a, q)), dtype)
