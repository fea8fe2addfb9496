"""What a formula leaves out: steps that change nothing for ordinary inputs.

An input is ordinary if it is finite, passes every check, is not 0 where it divides, and has no
axis of length 1 that its type does not declare.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops import arithmetic, views
from symgrad.ops.checks import Checked
from symgrad.ops.elementwise import applied

# No more steps than this are looked through at once, so that printing stays linear.
_MOST_STEPS = 8


def is_derived(variable: Variable) -> bool:
    """Whether a gradient rule made it."""
    return variable.owner is not None and variable.owner.source.in_gradient


def _covers(x: Variable, model: Variable) -> bool:
    """Whether x has the model's rank, and is long wherever the model is."""
    pairs = zip(x.type.shape, model.type.shape, strict=False)
    return x.ndim == model.ndim and all(own != 1 or other == 1 for own, other in pairs)


def _unspread(variable: Variable) -> Variable | None:
    """x, if `variable` is only x in a larger shape, and nobody asked for that in so many words."""
    node = variable.owner
    if not node or not node.inputs:
        return None
    if not is_derived(variable) and not isinstance(node.op, views.DimShuffle):
        return None
    op, (x, *others) = node.op, node.inputs
    if isinstance(op, views.BroadcastTo):
        return x
    if isinstance(op, views.DimShuffle):
        return x if op.pattern == ("x",) * (variable.ndim - x.ndim) + (*range(x.ndim),) else None
    if op is arithmetic.divide and x is others[0]:
        return Constant.of(np.ones((), variable.dtype))
    test = applied(x, arithmetic.not_equal) if op is arithmetic.where else None
    if test and is_derived(x) and views.fill_value(test.inputs[1]) == -np.inf:
        return others[0] if views.fill_value(others[1]) == 0 else None
    return None


def _one_step_in(variable: Variable) -> Variable | None:
    node = variable.owner
    if node is None or not node.inputs:
        return None
    op, x = node.op, node.inputs[0]
    if op is arithmetic.identity or isinstance(op, Checked | views.BroadcastLength):
        return x
    if isinstance(op, views.SumTo):
        return x if _covers(variable, x) else None
    is_own_inverse = op is arithmetic.negative or (
        isinstance(op, views.DimShuffle) and op.pattern == (1, 0) and x.ndim == 2
    )
    if is_own_inverse and is_derived(variable) and x.owner and x.owner.op == op:
        return x.owner.inputs[0]
    inner = _unspread(variable)
    return inner if inner is not None and _covers(inner, variable) else None


def shown(variable: Variable) -> Variable:
    """The variable that is written in place of this one."""
    for _ in range(_MOST_STEPS):
        if (inner := _one_step_in(variable)) is None:
            break
        variable = inner
    return variable


def beside(node: Apply) -> list[Variable]:
    """The operands of an elementwise node, less the broadcasting that another one implies."""
    operands, (out,) = [shown(item) for item in node.inputs], node.outputs
    for place in range(len(operands)) if is_derived(out) else ():
        others = operands[:place] + operands[place + 1 :]
        is_outer = len(others) == 1 and out.ndim == 2 and others[0].type.shape[1:] == (1,)
        for _ in range(_MOST_STEPS):
            inner = _unspread(operands[place])
            is_view = is_outer and applied(operands[place], views.DimShuffle)
            if inner is None or not (is_view or any(_covers(item, out) for item in others)):
                break
            operands[place] = shown(inner)
    return operands


def diagonal_offset(indices: Sequence[Variable]) -> int | None:
    """k, if these are the rows and columns by which `diagonal` reads all of diagonal k."""
    sums = [applied(item, arithmetic.add) for item in indices]
    if len(sums) != 2 or not sums[0] or not sums[1] or sums[0].inputs[0] is not sums[1].inputs[0]:
        return None
    steps = applied(sums[0].inputs[0], views.Arange)
    count = applied(steps.inputs[1], arithmetic.minimum) if steps else None
    spans = [applied(item, arithmetic.subtract) for item in count.inputs] if count else []
    if [span and span.inputs[1] for span in spans] != [sums[0].inputs[1], sums[1].inputs[1]]:
        return None
    column = applied(sums[1].inputs[1], arithmetic.maximum)
    return views.fill_value(column.inputs[0]) if column else None
