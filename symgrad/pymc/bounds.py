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
from symgrad.ops.reductions import Reduce
from symgrad.pymc.operands import unpadded

_COPIES = views.DimShuffle, views.Reshape, views.SpecifyShape, Cast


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


def _summands(x: Variable) -> list[int]:
    """The places of those operands that would make some of x -inf, if they were all -inf."""
    if (node := x.owner) is None or 0 in x.type.shape:
        return []
    if node.op is arithmetic.where and isinstance(mask := unpadded(node.inputs[0]), Constant):
        return [1] * bool(mask.data.any()) + [2] * (not mask.data.all())
    is_sum = isinstance(node.op, Reduce) and node.op.combine == "add"
    if is_sum or isinstance(node.op, _COPIES) or node.op is arithmetic.subtract:
        return [0]
    return [0, 1] if node.op is arithmetic.add else []


def with_bounds_last(cost: Variable) -> Variable:
    conditions: dict[Variable, None] = {}
    plain: dict[Variable, Variable] = {}
    stack = [cost]
    while stack:
        x = stack[-1]
        bound, inputs = (
            None if 0 in x.type.shape else _bound(x),
            [*x.owner.inputs] if x.owner else [],
        )
        parts = [bound[1]] if bound else [inputs[at] for at in _summands(x)]
        if pending := [part for part in parts if part not in plain]:
            stack += pending
            continue
        stack.pop()
        if bound:
            # A term of no items adds nothing, whatever its parameters are.
            conditions[bound[0] | (x.size == 0) if None in x.type.shape else bound[0]] = None
            plain[x] = plain[bound[1]]
            continue
        for at in _summands(x):
            inputs[at] = plain[inputs[at]]
        plain[x] = rebuilt(x.owner, inputs).outputs[0] if x.owner and parts else x
    if not conditions:
        return cost
    holds = functools.reduce(st.logical_and, conditions)
    return st.where(holds, plain[cost], np.array(-np.inf, cost.dtype))


def slopes(cost: Variable, variables: Variables) -> Variables:
    """They are 0 out of bounds. A flat prior may be all that a variable has."""
    holds, inside = _bound(cost) or (True, cost)
    return [st.where(holds, x, 0) for x in grad(inside, variables, disconnected_inputs="ignore")]
