"""Minima of smooth costs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import symgrad.tensor as st
from symgrad import sparse
from symgrad.autodiff.gradients import grad
from symgrad.core.conversion import TensorLike
from symgrad.core.variable import Variable
from symgrad.ops.arguments import OnError
from symgrad.ops.gradient_control import disconnected_grad
from symgrad.scan import last_states, until
from symgrad.solvers import newton, problems
from symgrad.solvers.newton import Proposal, Settings, largest
from symgrad.solvers.problems import Problem
from symgrad.sparse.derivatives import sparse_hessian
from symgrad.sparse.matrix import SparseMatrix
from symgrad.sparse.pattern import Pattern
from symgrad.transforms.jacobians import hessian

_MOST_DENSE = 64  # With more unknowns, a Hessian is sparse.
_MOST_SHIFTS = 40


class Curvature(NamedTuple):
    """How the values of a Hessian are laid out: in a sparse pattern, or as a dense matrix."""

    pattern: Pattern | None

    def solve(
        self, values: Variable, b: Variable, _: bool = False, shift: Variable | None = None
    ) -> Variable:
        """NaN, unless the Hessian is positive definite with `shift` added to its diagonal."""
        if not b.ndim:
            values = values.sum() if shift is None else values.sum() + shift
            return b / st.where((values > 0) & st.isfinite(values), values, math.nan)
        if self.pattern is None:
            values = values if shift is None else values + shift * st.eye(b.size, dtype=b.dtype)
            factor = st.linalg.cholesky(values, on_error="nan")
            return st.linalg.cho_solve((factor, True), b.ravel(), on_error="nan").reshape(b.shape)
        matrix = SparseMatrix(self.pattern, values)
        if shift is not None:
            matrix += sparse.diags(st.full(self.pattern.shape[:1], shift))
        return sparse.solve(matrix, b.ravel(), on_error="nan").reshape(b.shape)

    def logdet(self, values: Variable, on_error: OnError) -> Variable:
        if self.pattern is None:
            # Less its rounding error, a singular matrix is not positive definite.
            rounding = 4 * values.shape[0] * float(np.finfo(values.dtype).eps)
            least = disconnected_grad(values - rounding * st.diag(values.diagonal()))
            roots = [st.linalg.cholesky(x, on_error=on_error).diagonal() for x in (values, least)]
            return 2 * st.log(roots[0] * st.sign(roots[1])).sum()
        return sparse.logdet(SparseMatrix(self.pattern, values), on_error=on_error)


def _curvature(cost: Variable, u: Variable) -> tuple[Variable, Curvature]:
    if None in u.type.shape or math.prod(u.type.shape) <= _MOST_DENSE:  # type: ignore[arg-type]
        return hessian(cost, u).reshape(u.size, u.size), Curvature(None)
    matrix = sparse_hessian(cost, u)
    return matrix.values, Curvature(matrix.pattern)


def _descent(
    form: Curvature, values: Variable, slope: Variable, u: Variable
) -> tuple[Variable, Variable]:
    """The step for the Hessian shifted until it is definite, and whether by more than rounding."""
    rounding = 64 * float(np.finfo(u.dtype).eps) * largest(values)
    least = 1e-3 * st.maximum(largest(values), largest(slope) / st.maximum(largest(u), 1))

    def attempt(shift: Variable, _: Variable) -> tuple[object, ...]:
        step = form.solve(values, -slope, shift=shift)
        is_final = st.isfinite(step).all() | ~(st.isfinite(least) & (least > 0))
        greater = st.where(shift < rounding, rounding, st.maximum(4 * shift, least))
        return st.where(is_final, shift, greater), step, until(is_final)

    shift, step = last_states(attempt, [st.zeros_like(least), slope], _MOST_SHIFTS, "a shift")
    return step, shift > rounding


def minimum_of(
    cost: Variable, u: Variable, start: Variable, settings: Settings
) -> tuple[Variable, Variable, Curvature]:
    """The u at which a graph of it is least, and the Hessian there."""
    if cost.ndim:
        raise TypeError(
            f"{settings.subject} needs a scalar cost, but it is {cost.type}: take its sum"
        )
    values, form = _curvature(cost, u)
    problem = Problem.of([u], [grad(cost, u), values, cost])

    def propose(point: Variable) -> Proposal:
        slope, curvature, here = problem.at(point)
        step, is_shifted = _descent(form, curvature, slope, point)
        gain, is_newtons = (
            -(slope * step).sum(),
            ~is_shifted & st.isfinite(step).all() & st.isfinite(here),
        )

        def accepts(trial: Variable, fraction: Variable) -> Variable:
            return problem.at(trial)[2] < here - 1e-4 * fraction * gain

        is_blind = is_newtons & (gain <= 16 * float(np.finfo(u.dtype).eps) * abs(here))
        slope = st.where(st.isnan(here), math.nan, slope)
        return Proposal(slope, step, is_newtons, accepts, is_blind)

    found = newton.iterated(propose, start, settings, is_itemwise=False)
    best = newton.solution(problem, form.solve, found, settings, "minimize")
    return best, problem.at(best)[1], form


def minimize(
    cost: Callable[[Variable], Any], start: TensorLike, *, tol: float | None = None,
    max_steps: int = 100, on_error: OnError = "raise",
) -> Variable:  # fmt: skip
    """A u near `start` where the scalar `cost(u)` has a local minimum.

    It is found to full precision, or with `tol` until no item of the gradient is greater than
    that. It has derivatives of any order for the variables that `cost` closes over.
    """
    settings = Settings.of("minimize", tol, max_steps, on_error)
    first, u, value = problems.traced(cost, start, "the cost")
    return minimum_of(value, u, first, settings)[0]
