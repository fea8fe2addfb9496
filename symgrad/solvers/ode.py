"""Initial value problems, by adaptive steps.

A derivative is that of the same method on a fixed grid of times. The value's own grid would not
do: at an equilibrium it takes huge steps, which are right for the state and wrong for its slopes.
So that grid is found by a second run, which also holds the error of a *probe*, the derivative
along one direction in which every parameter moves.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np

import symgrad.tensor as st
from symgrad.autodiff.gradients import Rop, gradients_for
from symgrad.core.conversion import TensorLike
from symgrad.core.errors import NullTypeGradError
from symgrad.core.nulls import is_null
from symgrad.core.replacement import replaced
from symgrad.core.types import TensorType, is_float
from symgrad.core.variable import Variable, Variables
from symgrad.ops.arguments import OnError, option, wants_nan
from symgrad.ops.checks import Asserted, AtMost
from symgrad.ops.gradient_control import disconnected_grad
from symgrad.scan import last_states, scan, until
from symgrad.solvers import problems, switches
from symgrad.solvers.problems import Problem
from symgrad.solvers.steppers import STEPPERS, Stepper

_FIRST_STEP = 1e-5  # Of the whole span. Steps grow tenfold, so a small guess costs little.
_FINEST = 1e-9  # Of the whole span. Switches that are so close count as one.


class _Settings(NamedTuple):
    stepper: Stepper
    rtol: float
    atol: float
    max_steps: int
    gives_nan: bool


class _Clock(NamedTuple):
    """The controller's state. Steps end at each of the times, so nothing is interpolated."""

    t: Variable
    length: Variable  # Of the next step, without its sign.
    goal: Variable  # The index of the next time.
    spent: Variable  # The steps so far that reached none of the times.


def _error(settings: _Settings, old: Variable, new: Variable, error: Variable) -> Variable:
    bound = settings.atol + settings.rtol * st.maximum(abs(old), abs(new))
    ratios = error / st.maximum(bound, float(np.finfo(old.dtype).tiny))
    squares = st.where(st.isfinite(new), ratios * ratios, math.nan)
    return st.cast(st.sqrt(st.sum(squares) / st.maximum(old.size, 1)), "float64")


def _first_clock(times: Variable) -> _Clock:
    return _Clock(times[0], _FIRST_STEP * abs(times[-1] - times[0]), *map(st.constant, (0, 0)))


def _attempted(
    field: Problem, step: Problem, times: Variable, settings: _Settings, clock: _Clock,
    states: Sequence[Variable],
) -> tuple[_Clock, Variables, Variable, until]:  # fmt: skip
    """The next clock and states, whether the step was accepted, and whether to stop."""
    gap, dtype = times[clock.goal] - clock.t, states[0].dtype
    arrives = abs(gap) <= 1.05 * clock.length
    # In a gradient, a product with `sign` would be taken for the slope of a kink, at great cost.
    h = st.where(arrives, gap, st.where(gap < 0, -clock.length, clock.length))
    results = step.at(st.cast(clock.t, dtype), states[0], st.cast(h, dtype), *states[1:])
    error, *others = map(functools.partial(_error, settings), states, results[::2], results[1::2])
    for of_probe in others:  # It may be NaN for a parameter whose derivative nobody wants.
        error = st.where(of_probe > error, of_probe, error)
    margin = _FINEST * (times[-1] - times[0])
    passed = switches.passed_in_time(field, clock.t + margin, clock.t + h - margin)
    error = st.where((passed > 1) & (abs(h) > 4 * abs(margin)), math.inf, error)
    is_good = (error <= 1) | (h == 0)
    growth = st.where(
        error < math.inf, st.clip(0.9 * error ** (-1 / settings.stepper.order), 0.2, 10), 0.2
    )
    is_there = is_good & arrives
    length = st.where(is_there, st.maximum(clock.length, growth * abs(h)), growth * abs(h))
    t = st.where(is_there, times[clock.goal], st.where(is_good, clock.t + h, clock.t))
    clock = _Clock(t, length, clock.goal + is_there, clock.spent + ~is_there)
    is_over = (
        (clock.goal == times.size)
        | (clock.spent > settings.max_steps)
        | (~is_there & (t + length / 8 == t))
    )
    kept = [st.where(is_good, new, old) for old, new in zip(states, results[::2], strict=True)]
    return clock, kept, is_good, until(is_over)


def _checked(value: Variable, clock: _Clock, times: Variable, settings: _Settings) -> Variable:
    template = (
        f"it stopped at t = {{}}, after {settings.max_steps} steps or at one too short to take. "
        'The solution may be infinite or NaN there, or need method="stiff" or a greater max_steps'
    )
    is_solved = clock.goal == times.size
    return problems.checked(
        value, is_solved, clock.t, "odeint", None if settings.gives_nan else template
    )


def _integrated(field: Problem, start: Variable, times: Variable, settings: _Settings) -> Variable:
    step = settings.stepper.of(field)

    def attempt(*states: Variable) -> tuple[object, ...]:
        before, (y, rows) = _Clock(*states[:4]), states[4:]
        clock, (y,), _, stop = _attempted(field, step, times, settings, before, [y])
        return *clock, y, rows[before.goal].set(y), stop

    states = [*_first_clock(times), start, st.zeros((times.size, *start.shape), start.dtype)]
    *clock, _, rows = last_states(attempt, states, times.size + settings.max_steps + 1, "odeint")
    return _checked(rows, _Clock(*clock), times, settings)


def _direction(x: Variable) -> Variable:
    return problems.scattered(x) * st.where(st.isfinite(x), st.maximum(abs(x), 1), 0)


def _with_probe(field: Problem, stepper: Stepper) -> Problem | None:
    """The step, which also takes a probe, and gives the next one and its error."""
    free = problems.free_copies(field.parameters)
    floats, own = [x for x in free if is_float(x.dtype)], field.given(free)
    slopes = gradients_for(
        [(own.results[0], own.results[0].type())], floats, None, "ignore", "none", "return"
    )
    moving = [
        x
        for x, slope in zip(floats, slopes, strict=True)
        if slope is not None and not is_null(slope)
    ]
    step = stepper.of(own)
    y, probe = step.unknowns[1], step.unknowns[1].type("probe")
    with suppress(NullTypeGradError):  # A user's op may have a gradient and no tangent.
        tangents = Rop(step.results, [y, *moving], [probe, *map(_direction, moving)], "ignore")
        tangents[1] = st.where(st.isfinite(tangents[1]), tangents[1], 0)
        results = replaced(
            [*step.results, *tangents], dict(zip(free, field.parameters, strict=True))
        )
        return Problem.of([*step.unknowns, probe], results)
    return None


def _grid(field: Problem, start: Variable, times: Variable, settings: _Settings) -> Variables:
    """The ends of the accepted steps, which of them are the times, and NaN or 1."""
    probed = _with_probe(field, settings.stepper)
    step = probed or settings.stepper.of(field)

    def attempt(*states: Variable) -> tuple[object, ...]:
        before, (count, places, *own) = _Clock(*states[:4]), states[4:]
        clock, own, is_good, stop = _attempted(field, step, times, settings, before, own)
        return *clock, count + is_good, places[before.goal].set(count), *own, is_good, stop

    states = [*_first_clock(times), st.constant(0), st.zeros(times.size, "int64"), start]
    states += [_direction(start)] if probed else []
    limit = times.size + settings.max_steps + 1
    histories, _ = scan(attempt, None, [*states, None], n_steps=limit, name="odeint")
    ends, clock = histories[0][histories[-1]], _Clock(*(x[-1] for x in histories[:4]))
    places = st.minimum(histories[5][-1], ends.size - 1)
    factor = _checked(st.ones((), start.dtype), clock, times, settings)
    return [*map(disconnected_grad, (ends, places, factor))]


def _replayed(
    field: Problem, settings: _Settings, arguments: Variables
) -> tuple[Variable, Variables, dict[Variable, Variable]]:
    """The solution on a fixed grid, the placeholders for the arguments, and their values."""
    (start, times, *parameters), free = arguments, problems.free_copies(arguments)
    grid = _grid(field.given(parameters), start, times, settings)
    ends, places, factor = own = [x.type() for x in grid]
    field, dtype = field.given(free[2:]), start.dtype
    step = settings.stepper.of(field)

    def advance(t: Variable, h: Variable, y: Variable) -> Variable:
        return switches.past_jumps(field, t, h, y, step.at(t, y, h)[0])

    # Only the times move. A jump of the field then stays within the step that was made for it.
    ends = ends[places].set(free[1])
    starts = st.concatenate([free[1][:1], ends[:-1]])
    sequences = [st.cast(starts, dtype), st.cast(ends - starts, dtype)]
    rows, _ = scan(advance, sequences, free[0], name="odeint")
    return rows[places] * factor, free, dict(zip([*own, *free], [*grid, *arguments], strict=True))


def _reverse(
    field: Problem, settings: _Settings, arguments: Variables, _: Variables, cotangents: Variables
) -> Variables:
    rows, free, actual = _replayed(field, settings, arguments)
    return problems.pulled_back(rows, cotangents[0], free, actual)


def _forward(
    field: Problem, settings: _Settings, arguments: Variables, points: list[Any]
) -> Variables:
    rows, free, actual = _replayed(field, settings, arguments)
    moving = {
        x: x.type()
        for x, point in zip(free, points, strict=True)
        if point is not None and is_float(x.dtype)
    }
    actual |= {moving[x]: point for x, point in zip(free, points, strict=True) if x in moving}
    return replaced([Rop(rows, [*moving], [*moving.values()], "ignore")], actual)


def odeint(
    field: Callable[[Variable, Variable], Any], start: TensorLike, times: TensorLike, *,
    method: Literal["nonstiff", "stiff"] = "nonstiff", rtol: float = 1e-6, atol: float = 1e-9,
    max_steps: int = 100_000, on_error: OnError = "raise",
) -> Variable:  # fmt: skip
    """The y with dy/dt = `field(t, y)` that is `start` at `times[0]`, with a row for each time.

    The times may rise or fall. It has derivatives for them, for the start, and for the variables
    that `field` closes over.
    """
    tolerances = problems.tolerance(rtol, "rtol"), problems.tolerance(atol, "atol")
    settings = _Settings(
        option(method, STEPPERS, "method"),
        *tolerances,
        problems.step_limit(max_steps),
        wants_nan(on_error),
    )
    if not callable(field):
        raise TypeError(f"the field must be a function of t and y, not {field!r:.80}")
    if (times := st.cast(times, "float64")).ndim != 1:
        raise TypeError(f"the times must be a vector, but they are {times.type}")
    times = AtMost("odeint", "there must be at least one time")(times, 1, times.size)
    gaps = st.diff(times)
    is_ordered = ((gaps >= 0).all() | (gaps <= 0).all()) & st.isfinite(times).all()
    times = Asserted("odeint", "the times must be finite, and must rise or fall")(times, is_ordered)
    clocks = functools.cache(lambda dtype: TensorType(dtype, ())("t"))
    first, y, slope = problems.traced(lambda y: field(clocks(y.dtype), y), start, "the field")
    problem = Problem.of(
        [clocks(y.dtype), y], [problems.shaped_like(slope, y, "odeint", "the field")]
    )
    reverse, forward = (functools.partial(rule, problem, settings) for rule in (_reverse, _forward))
    rows, arguments = (
        _integrated(problem, first, times, settings),
        [first, times, *problem.parameters],
    )
    return problems.with_rules("odeint", rows, arguments, reverse, forward)
