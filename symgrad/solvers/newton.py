"""Newton's method with a line search, and the derivative of its solution.

If r(u, p) = 0 defines u, then J du + (dr/dp) dp = 0, where J is dr/du. So the gradient g of u gives
p the gradient -λ dr/dp, where Jᵀ λ = g. That is a graph of u, so it can be differentiated again.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

import symgrad.tensor as st
from symgrad.core.variable import Variable, Variables
from symgrad.ops.arguments import OnError, wants_nan
from symgrad.ops.arithmetic import identity
from symgrad.scan import last_states, until
from symgrad.solvers import problems
from symgrad.solvers.problems import Problem

_MOST_HALVINGS = 40
_LONGEST_STEP = 1000  # Relative to the iterate. A slope near 0 would ask for any length.
_NUDGE = 0.01

# From a matrix's values and b, the solution of the system or of its transpose. NaN if there is none.
Solve: TypeAlias = Callable[[Variable, Variable, bool], Variable]


class Proposal(NamedTuple):
    """What a method makes of an iterate."""

    residual: Variable
    step: Variable
    is_newtons: Variable  # Only Newton's own step tells how far the solution is.
    accepts: Callable[[Variable, Variable], Variable]  # Of a trial, and its fraction of the step.
    is_blind: Variable | np.bool_ = np.False_  # Rounding hides the progress, so no search is made.


class Settings(NamedTuple):
    subject: str
    tol: float | None
    max_steps: int
    gives_nan: bool

    @classmethod
    def of(cls, subject: str, tol: float | None, max_steps: int, on_error: OnError) -> Settings:
        bound = None if tol is None else problems.tolerance(tol, "tol")
        return cls(subject, bound, problems.step_limit(max_steps), wants_nan(on_error))


def largest(x: Variable) -> Variable:
    return (
        st.concatenate([abs(x).ravel(), np.zeros(1, x.dtype)]).max()
        if not all(x.type.shape)
        else abs(x).max()
    )


def _searched(u: Variable, proposal: Proposal, fraction: Variable, is_found: Variable) -> Variables:
    """The first of the halved fractions that is accepted, and whether there is one."""

    def halve(fraction: Variable, is_found: Variable) -> tuple[object, ...]:
        trial = u + fraction * proposal.step
        is_found = is_found | proposal.accepts(trial, fraction)
        return (
            st.where(is_found, fraction, fraction / 2),
            is_found,
            until(is_found.all() | (trial == u).all()),
        )

    return last_states(halve, [fraction, is_found], _MOST_HALVINGS, "a line search")


def iterated(
    propose: Callable[[Variable], Proposal], start: Variable, settings: Settings, is_itemwise: bool
) -> tuple[Variable, Variable, Variable]:
    """The last iterate, whether it is a solution, and its largest residual.

    If each item is a problem of its own, each is searched and stopped alone.
    """
    norm, every = (abs, identity) if is_itemwise else (largest, st.all)
    close = math.sqrt(np.finfo(start.dtype).eps)  # One more step from so close is exact.

    def step(
        u: Variable,
        was_over: Variable,
        was_solved: Variable,
        first: Variable,
        last_size: Variable,
        _: Variable,
    ) -> tuple[object, ...]:
        proposal = propose(u)
        residual, size, scale = norm(proposal.residual), norm(proposal.step), st.maximum(norm(u), 1)
        first, is_finite = st.where(first < 0, residual, first), st.isfinite(size)
        if settings.tol is None:
            is_done = every(abs(proposal.step) <= close * (abs(u) + math.sqrt(close) * norm(u)))
            is_near = (residual <= math.sqrt(close) * st.maximum(first, 1)) & proposal.is_newtons
        else:
            is_done, is_near = residual <= settings.tol, st.zeros_like(was_over)
        is_done &= proposal.is_newtons
        is_idle = was_over | is_done | ~is_finite
        fraction = st.minimum(_LONGEST_STEP * scale / size, 1)
        fraction, is_found = _searched(u, proposal, fraction, is_idle | proposal.is_blind)
        is_stuck = ~is_found | ~is_finite | (proposal.is_blind & (size > 0.75 * last_size))
        # Rounding stops the search short of the test above, if the solution is 0 or ill conditioned.
        is_done |= is_near & is_stuck & (size <= math.sqrt(close) * scale)
        moved = st.where(
            is_stuck, u + _NUDGE * scale * problems.scattered(u), u + fraction * proposal.step
        )
        last = st.where(is_finite, u + proposal.step, u) if settings.tol is None else u
        is_solved = st.where(
            was_over, was_solved, is_done | (is_near & (size <= close * scale) & ~is_stuck)
        )
        is_over = was_over | is_done | ~st.isfinite(residual)
        u = st.where(was_over, u, st.where(is_done, last, moved))
        return u, is_over, is_solved, first, size, residual, until(is_over.all())

    blank = st.zeros_like(norm(start))
    states = [start, blank > 0, blank > 0, blank - 1, blank + math.inf, blank]
    u, _, is_solved, _, _, residual = last_states(
        step, states, settings.max_steps + 1, settings.subject
    )
    return u, is_solved, residual


def _implicit_terms(
    problem: Problem, solve: Solve, parameters: Variables, outputs: Variables, cotangents: Variables
) -> Variables:
    free, (u,) = problems.free_copies(parameters), problem.unknowns
    multiplier = solve(problem.given(parameters).at(*outputs)[1], cotangents[0], True)
    actual = {u: outputs[0], **dict(zip(free, parameters, strict=True))}
    return problems.pulled_back(problem.given(free).results[0], -multiplier, free, actual)


def solution(
    problem: Problem,
    solve: Solve,
    found: tuple[Variable, Variable, Variable],
    settings: Settings,
    what: str,
) -> Variable:
    """What was `found`, checked, with its derivatives. The problem's results are r and J."""
    template = (
        f"no {what} was found within {settings.max_steps} steps, and the largest residual is {{}}"
    )
    value = problems.checked(*found, settings.subject, None if settings.gives_nan else template)
    rule = functools.partial(_implicit_terms, problem, solve)
    return problems.with_rules(settings.subject, value, problem.parameters, rule)
