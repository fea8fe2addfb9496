"""Roots of systems of equations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import symgrad.tensor as st
from symgrad.autodiff.gradients import grad
from symgrad.autodiff.reverse import downstream
from symgrad.core.conversion import TensorLike
from symgrad.core.variable import Variable, toposort
from symgrad.ops.arguments import OnError
from symgrad.ops.elementwise import Elementwise
from symgrad.solvers import newton, problems
from symgrad.solvers.newton import Proposal, Settings, largest
from symgrad.solvers.problems import Problem
from symgrad.transforms.jacobians import jacobian


def is_itemwise(y: Variable, u: Variable) -> bool:
    """Whether each item of y, which has the shape of u, depends on its own item of u alone."""
    reached = downstream(nodes := toposort([y]), [u])
    ops = (node.op for node in nodes if not reached.isdisjoint(node.outputs))
    return not u.ndim or all(
        isinstance(op, Elementwise) or getattr(op, "passes_items", None) == "kept" for op in ops
    )


def by_division(slopes: Variable, b: Variable, transposed: bool) -> Variable:
    return b / st.where(st.isfinite(slopes), slopes, math.nan)


def by_elimination(matrix: Variable, b: Variable, transposed: bool) -> Variable:
    x = st.linalg.solve(matrix.T if transposed else matrix, b.ravel(), on_error="nan")
    return (x * st.where(st.isfinite(matrix).all(), st.ones((), x.dtype), math.nan)).reshape(
        b.shape
    )


def linearised(y: Variable, u: Variable) -> tuple[Variable, newton.Solve]:
    """The Jacobian of y, which has the shape of u, and how to solve with it."""
    if is_itemwise(y, u):
        return grad(y.sum(), u, disconnected_inputs="ignore"), by_division
    return jacobian(y, u, disconnected_inputs="ignore").reshape(u.size, u.size), by_elimination


def root(
    residual: Callable[[Variable], Any], start: TensorLike, *, tol: float | None = None,
    max_steps: int = 100, on_error: OnError = "raise",
) -> Variable:  # fmt: skip
    """The u near `start` where `residual(u)`, which has the shape of u, is 0.

    It is found to full precision, or with `tol` until no residual is greater than that. It has
    derivatives of any order for the variables that `residual` closes over.
    """
    settings = Settings.of("root", tol, max_steps, on_error)
    first, u, value = problems.traced(residual, start, "the residual")
    value = problems.shaped_like(value, u, "root", "the residual")
    matrix, solve = linearised(value, u)
    problem, norm = Problem.of([u], [value, matrix]), abs if solve is by_division else largest

    def propose(point: Variable) -> Proposal:
        here, slopes = problem.at(point)
        step = st.where(norm(here) == 0, 0, solve(slopes, -here, False))

        def accepts(trial: Variable, fraction: Variable) -> Variable:
            """With equations of unlike scales, only the next step may show the progress."""
            there, bound = problem.at(trial)[0], 1 - fraction / 100
            is_nearer = norm(solve(slopes, there, False)) <= bound * norm(step)
            return norm(there) <= st.where(is_nearer, 10, bound) * norm(here)

        return Proposal(here, step, st.constant(True), accepts)

    found = newton.iterated(propose, first, settings, solve is by_division)
    return newton.solution(problem, solve, found, settings, "root")
