"""The step functions in an ODE's field, such as comparisons, at which it may jump."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

import symgrad.tensor as st
from symgrad.core.replacement import replaced
from symgrad.core.traversal import ancestors
from symgrad.core.types import is_float
from symgrad.core.variable import Constant, Variable, Variables, toposort
from symgrad.ops.elementwise import Elementwise
from symgrad.ops.gradient_control import disconnected_grad
from symgrad.solvers import problems
from symgrad.solvers.problems import Problem

_STEP_FUNCTIONS = "less less_equal greater greater_equal sign floor ceil trunc rint".split()
_SAME_JUMP = 0.1  # Across a step, a jump hardly changes. At a kink the sides meet instead.


def _results_of(field: Problem, names: Sequence[str]) -> Variables:
    return [
        node.outputs[0]
        for node in toposort(field.results, {*field.parameters})
        if isinstance(node.op, Elementwise) and node.op.name in names
        if any(is_float(x.dtype) for x in node.inputs)
    ]


def passed_in_time(field: Problem, start: Variable, end: Variable) -> Variable:
    """How many switches on the time alone lie between two times. Two may hide a pulse.

    The end of a period counts as two, since every switch within it may be as it was.
    """
    (t, y), outer = field.unknowns, {*field.parameters}
    periods = [
        st.floor(operator.truediv(*x.owner.inputs))  # type: ignore[union-attr]
        for x in _results_of(field, [st.mod.name])
    ]
    switches = [*_results_of(field, _STEP_FUNCTIONS), *periods, *periods]
    timed = [x for x in switches if y not in {*ancestors([x], outer)}]
    own = Problem([t], field.parameters, timed)
    pairs = zip(*(own.at(st.cast(x, t.dtype)) for x in (start, end)), strict=True)
    return sum(((first != last).sum() for first, last in pairs), st.constant(0))


def _undefined_where(inputs: Variables, _: Variables, cotangents: Variables) -> Variables:
    level, is_crossed = inputs
    return [st.where(is_crossed, math.nan * cotangents[0], st.zeros_like(level))]


def past_jumps(field: Problem, t: Variable, h: Variable, old: Variable, new: Variable) -> Variable:
    """The state after a step. Its derivative is NaN for all that moves a jump within the step."""
    if not (switches := _results_of(field, _STEP_FUNCTIONS)):
        return new
    points = (t, old), (t + h / 2, (old + new) / 2), (t + h, new)
    before, after = (field._replace(results=switches).at(*points[at]) for at in (0, 2))
    sides = [replaced(field.results, dict(zip(switches, x, strict=True))) for x in (before, after)]
    gap = field._replace(results=[sides[0][0] - sides[1][0]])
    first, *others = (gap.at(*point)[0] for point in points)
    are_alike = (abs(x - first) < _SAME_JUMP * abs(first) for x in others)
    has_jump = functools.reduce(operator.and_, are_alike).any()
    for switch, *modes in zip(switches, before, after, strict=True):
        operands = [x for x in switch.owner.inputs if is_float(x.dtype)]  # type: ignore[union-attr]
        operands = [x for x in operands if not isinstance(x, Constant)]
        is_crossed = has_jump & (modes[0] != modes[1])
        # The time is held, since to move the ends of the steps moves no jump.
        levels = field._replace(results=operands).at(disconnected_grad(t), old)
        for level in levels:
            arguments = [st.broadcast_to(level, is_crossed.shape), is_crossed]
            zero = st.zeros((), level.dtype)
            mark = problems.with_rules("a jump", zero, arguments, _undefined_where, captured=1)
            new = new + st.cast(mark, new.dtype)
    return new
