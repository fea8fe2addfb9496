"""What a formula leaves out: steps that change nothing for ordinary inputs.

An input is ordinary if it is finite, passes every check, is not 0 where it divides, and has no
axis of length 1 that its type does not declare. A matrix whose diagonal is taken is square, unless
its type says otherwise.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops import arithmetic, ranges, views
from symgrad.ops.checks import Checked
from symgrad.ops.elementwise import applied
from symgrad.ops.gathering import Scatter
from symgrad.ops.products import MatMul

# No more steps than this are looked through at once, so that printing stays linear.
_MOST_STEPS = 8


def is_derived(variable: Variable) -> bool:
    """Whether a gradient rule made it."""
    return variable.owner is not None and variable.owner.source.in_gradient


def _covers(x: Variable, model: Variable) -> bool:
    """Whether x has the model's rank, and is long wherever the model is."""
    pairs = zip(x.type.shape, model.type.shape, strict=False)
    return x.ndim == model.ndim and all(own != 1 or other == 1 for own, other in pairs)


def _cancelled(variable: Variable) -> Variable:
    """y for x / (x / y), and x for x / y * y, where a gradient rule made them."""
    node = variable.owner if is_derived(variable) else None
    rest = None
    if node and node.op is arithmetic.divide:
        inner = applied(node.inputs[1], arithmetic.divide)
        rest = inner.inputs[1] if inner and inner.inputs[0] is node.inputs[0] else None
    elif node and node.op is arithmetic.multiply:
        inner = applied(node.inputs[0], arithmetic.divide)
        rest = inner.inputs[0] if inner and inner.inputs[1] is node.inputs[1] else None
    return rest if rest is not None and _covers(rest, variable) else variable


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
    if op is arithmetic.divide and (others[0] is x or others[0] is _cancelled(x)):
        return Constant.of(np.ones((), variable.dtype))
    return None


def _one_step_in(variable: Variable) -> Variable | None:
    node = variable.owner
    if node is None or not node.inputs:
        return None
    op, x = node.op, node.inputs[0]
    if op in (arithmetic.identity, arithmetic.selected) or isinstance(
        op, Checked | views.BroadcastLength
    ):
        return x
    if isinstance(op, views.SumTo):
        return x if _covers(variable, x) else None
    is_own_inverse = op is arithmetic.negative or (
        isinstance(op, views.DimShuffle) and op.pattern == (1, 0) and x.ndim == 2
    )
    first = _past_identity(x).owner if is_own_inverse and is_derived(variable) else None
    if first and first.op == op:
        return first.inputs[0]
    if (rest := _past_identity(_cancelled(variable))) is not variable:
        return rest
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
    for index in range(len(operands)) if is_derived(out) else ():
        others = operands[:index] + operands[index + 1 :]
        is_outer = len(others) == 1 and out.ndim == 2 and others[0].type.shape[1:] == (1,)
        for _ in range(_MOST_STEPS):
            inner = _unspread(operands[index])
            is_view = is_outer and applied(operands[index], views.DimShuffle)
            if inner is None or not (is_view or any(_covers(item, out) for item in others)):
                break
            operands[index] = shown(inner)
    return operands


def diagonal_offset(indices: Sequence[Variable]) -> int | None:
    """k, if these are the rows and columns by which `diagonal` reads all of diagonal k."""
    sums = [applied(item, arithmetic.add) for item in indices]
    if len(sums) != 2 or not sums[0] or not sums[1] or sums[0].inputs[0] is not sums[1].inputs[0]:
        return None
    steps = applied(sums[0].inputs[0], ranges.Arange)
    count = applied(steps.inputs[1], arithmetic.minimum) if steps else None
    spans = [applied(item, arithmetic.subtract) for item in count.inputs] if count else []
    if [span and span.inputs[1] for span in spans] != [sums[0].inputs[1], sums[1].inputs[1]]:
        return None
    column = applied(sums[1].inputs[1], arithmetic.maximum)
    return views.fill_value(column.inputs[0]) if column else None


def diagonal_scale(variable: Variable) -> Variable | None:
    """The scalar s, if `variable` is zeros with s all along the main diagonal."""
    node = applied(variable, Scatter) if variable.ndim == 2 else None
    if not node or not applied(node.inputs[0], views.BroadcastTo):
        return None
    x, y, *indices = node.inputs
    spread = applied(y, views.BroadcastTo)
    scale = spread.inputs[0] if spread else y
    is_diagonal = views.fill_value(x) == 0 and diagonal_offset(indices) == 0
    return scale if is_diagonal and not scale.ndim else None


def identity_scale(variable: Variable) -> Variable | None:
    """The scalar s, for the s times the identity that the gradient of a trace starts from."""
    is_square = len(set(variable.type.shape) - {None}) < 2
    return diagonal_scale(variable) if is_square and is_derived(variable) else None


def _past_identity(variable: Variable) -> Variable:
    node = applied(variable, MatMul)
    for eye, x in (node.inputs, node.inputs[::-1]) if node else ():
        if (scale := identity_scale(eye)) is not None and views.fill_value(scale) == 1:
            return x
    return variable
