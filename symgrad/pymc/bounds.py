"""Tests a log density's bounds once, at the end.

PyMC makes each term -inf if its parameters are out of bounds. Where that makes the whole sum -inf,
no term need wait for its test, and the gradient needs no masks.
"""

from __future__ import annotations

import functools

import numpy as np

import symgrad.tensor as st
from symgrad.core.replacement import rebuilt
from symgrad.core.variable import Constant, Variable, Variables
from symgrad.gradient import grad
from symgrad.ops import arithmetic, views
from symgrad.ops.elementwise import Cast, applied
from symgrad.ops.slicing import Concatenate
from symgrad.ops.softmax import LogSumExp

_COPIES = views.DimShuffle, views.Reshape, views.SpecifyShape, views.BroadcastTo, Cast


def _bound(x: Variable) -> tuple[Variable, Variable] | None:
    """The one condition under which x is not all -inf, and what x then is."""
    if node := applied(x, arithmetic.where):
        condition, *sides = node.inputs
        for side, (inside, outside) in enumerate((sides, sides[::-1])):
            is_whole = not outside.ndim and inside.type == x.type
            if is_whole and not condition.ndim and views.fill_value(outside) == -np.inf:
                holds = st.cast(condition, "bool")
                return ~holds if side else holds, inside
    return None


def _summands(x: Variable, is_all: bool) -> list[tuple[int, bool]]:
    """The places of the operands that, if all -inf, would make some of x so, or all if `is_all`.

    Each comes with whether all of that operand must be.
    """
    if (node := x.owner) is None or 0 in x.type.shape:
        return []
    op, places = node.op, []
    if isinstance(op, LogSumExp):
        return [(0, True)]
    if op is arithmetic.where and isinstance(mask := node.inputs[0], Constant) and not is_all:
        places = [1] * bool(mask.data.any()) + [2] * (not mask.data.all())
    elif op is arithmetic.add or (isinstance(op, Concatenate) and not is_all):
        places = [*range(len(node.inputs))]
    elif isinstance(op, _COPIES) or op is arithmetic.subtract or getattr(op, "combine", 0) == "add":
        places = [0]
    return [(place, is_all) for place in places]


def with_bounds_last(cost: Variable) -> Variable:
    conditions: dict[Variable, None] = {}
    plain: dict[tuple[Variable, bool], Variable] = {}
    stack = [(cost, False)]
    while stack:
        x, is_all = key = stack[-1]
        bound, inputs = (
            None if 0 in x.type.shape else _bound(x),
            [*x.owner.inputs] if x.owner else [],
        )
        places = [] if bound else _summands(x, is_all)
        parts = [(bound[1], is_all)] if bound else [(inputs[at], own) for at, own in places]
        if pending := [part for part in parts if part not in plain]:
            stack += pending
            continue
        stack.pop()
        if bound:
            # A term of no items adds nothing, whatever its parameters are.
            conditions[bound[0] | (x.size == 0) if None in x.type.shape else bound[0]] = None
            plain[key] = plain[parts[0]]
            continue
        for (at, _), part in zip(places, parts, strict=True):
            inputs[at] = plain[part]
        plain[key] = rebuilt(x.owner, inputs).outputs[0] if x.owner and parts else x
    if not conditions:
        return cost
    holds = functools.reduce(st.bitwise_and, conditions)
    return st.where(holds, plain[cost, False], np.array(-np.inf, cost.dtype))


def slopes(cost: Variable, variables: Variables) -> Variables:
    """They are 0 out of bounds. A flat prior may be all that a variable has."""
    holds, inside = _bound(cost) or (True, cost)
    return [st.where(holds, x, 0) for x in grad(inside, variables, disconnected_inputs="ignore")]
