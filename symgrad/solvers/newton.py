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
from symgrad.core.traversal import ancestors
from symgrad.core.variable import Variable, Variables
from symgrad.ops.arguments import OnError, wants_nan
from symgrad.ops.arithmetic import identity
from symgrad.scan import last_states, until
from symgrad.solvers import problems
from symgrad.solvers.problems import Problem

_MOST_HALVINGS = 40
_LONGEST_STEP = 1000  # Relative to the iterate. A slope near 0 would ask for any length.
_NUDGE = 0.01

# From a matrix and b, the solution of the system or of its transpose. NaN if there is none.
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


class Iterate(NamedTuple):
    u: Variable
    is_over: Variable
    is_solved: Variable
    first_residual: Variable  # Negative before the first step.
    residual: Variable
    step: Variable
    is_polishing: Variable  # Rounding hides the progress from a search, so steps are taken whole.
    has_turned: Variable  # For each item, whether its steps have since changed their sign.


def largest(x: Variable) -> Variable:
    """The greatest magnitude, which is 0 if there are no items."""
    padding = [] if all(x.type.shape) else [np.zeros(1, x.dtype)]
    return st.concatenate([abs(x).ravel(), *padding]).max()


def _searched(u: Variable, proposal: Proposal, fraction: Variable, is_found: Variable) -> Variables:
    """The first of the halved fractions that is accepted, and whether there is one."""

    def halve(fraction: Variable, is_found: Variable) -> tuple[object, ...]:
        trial = u + fraction * proposal.step
        is_found = is_found | proposal.accepts(trial, fraction)
        stop = until(is_found.all() | (trial == u).all())
        return st.where(is_found, fraction, fraction / 2), is_found, stop

    return last_states(halve, [fraction, is_found], _MOST_HALVINGS, "a line search")


def _advanced(old: Iterate, proposal: Proposal, tol: float | None, is_itemwise: bool) -> Iterate:
    """Each item is judged by its own size, since the unknowns may have any scales."""
    norm, every = (abs, identity) if is_itemwise else (largest, st.all)
    u, step, is_newtons = old.u, proposal.step, proposal.is_newtons
    close = math.sqrt(np.finfo(u.dtype).eps)  # One more step from so close is exact.
    loose = math.sqrt(close)
    residual, size, scale = norm(proposal.residual), norm(step), st.maximum(norm(u), 1)
    first = st.where(old.first_residual < 0, residual, old.first_residual)
    is_settled, floor = abs(step) <= close * abs(u), st.maximum(abs(u), 1)
    # At a solution that is 0 or ill conditioned, an item's steps end as noise.
    has_turned = old.is_polishing & (old.has_turned | (st.sign(step) != st.sign(old.step)))
    if tol is None:
        is_near = (residual <= loose * st.maximum(first, 1)) & every(abs(step) <= loose * floor)
        is_done = every(is_settled) | (is_near & every(is_settled | has_turned))
    else:
        is_done, is_near = residual <= tol, st.zeros_like(old.is_over)
    is_done, is_near, is_finite = is_done & is_newtons, is_near & is_newtons, st.isfinite(size)

    is_tiny = every(is_settled | (abs(step) <= close * loose * st.minimum(norm(u), 1)))
    is_polishing = is_near & (old.is_polishing | is_tiny)
    is_idle = old.is_over | is_done | ~is_finite | proposal.is_blind | is_polishing
    longest = st.minimum(_LONGEST_STEP * scale / size, 1)
    fraction, is_found = _searched(u, proposal, longest, is_idle)
    is_slow = proposal.is_blind & (size > 0.75 * norm(old.step))
    is_polishing |= is_near & (~is_found | is_slow)
    # At a multiple root that is 0, steps only shrink in step with u. The last of them may count.
    is_solved = is_done | (is_near & (size < norm(old.step)) & every(abs(step) <= close * floor))

    # A start is often a point of symmetry, with a singular Jacobian or a saddle.
    nudged = u + _NUDGE * scale * problems.scattered(u)
    moved = st.where(is_found & is_finite, u + fraction * step, nudged)
    moved = st.where(is_done | is_polishing, u + step if tol is None else u, moved)
    is_over = old.is_over | is_done | ~st.isfinite(residual)
    u, is_solved = st.where(old.is_over, u, moved), st.where(old.is_over, old.is_solved, is_solved)
    return Iterate(u, is_over, is_solved, first, residual, step, is_polishing, has_turned)


def iterated(
    propose: Callable[[Variable], Proposal], start: Variable, settings: Settings, is_itemwise: bool
) -> Iterate:
    """The last iterate. Items that are problems of their own are searched and stopped alone."""

    def step(*state: Variable) -> tuple[object, ...]:
        new = _advanced(Iterate(*state), propose(state[0]), settings.tol, is_itemwise)
        return *new, until(new.is_over.all())

    zero = st.zeros_like(start) if is_itemwise else st.zeros((), start.dtype)
    no, none = zero > 0, st.zeros_like(start)
    first = Iterate(start, no, no, zero - 1, zero, none + math.inf, no, none > 0)
    return Iterate(*last_states(step, first, settings.max_steps + 1, settings.subject))


def _implicit_terms(
    problem: Problem, solve: Solve, count: int, parameters: Variables, outputs: Variables,
    cotangents: Variables,
) -> Variables:  # fmt: skip
    """For the first `count` parameters, which are the residual's."""
    free, (u,) = problems.free_copies(parameters), problem.unknowns
    multiplier = solve(problem.given(parameters).at(*outputs)[1], cotangents[0], True)
    actual = {u: outputs[0], **dict(zip(free, parameters, strict=True))}
    return problems.pulled_back(problem.given(free).results[0], -multiplier, free[:count], actual)


def solution(
    problem: Problem, solve: Solve, found: Iterate, settings: Settings, name: str
) -> Variable:
    """What was `found`, checked, with its derivatives. The problem's results begin with r and J."""
    template = (
        f"it did not converge in {settings.max_steps} steps, and the largest residual is {{}}"
    )
    message = None if settings.gives_nan else template
    value = problems.checked(found.u, found.is_solved, found.residual, settings.subject, message)
    parameters = {*problem.parameters}
    count = len(parameters.intersection(ancestors(problem.results[:1], parameters)))
    rule = functools.partial(_implicit_terms, problem, solve, count)
    return problems.with_rules(name, value, problem.parameters, rule, None, len(parameters) - count)
