"""A Jacobian holds both its modes. Some readers of a graph want only reverse mode."""

from __future__ import annotations

from symgrad.core.variable import Apply
from symgrad.ops.choice import ForwardIsCheaper, IfElse
from symgrad.rewrites.engine import Replacement, Rules, keeps_shape
from symgrad.rewrites.facts import Facts

reverse_only, for_derivatives = Rules(), Rules()


@reverse_only.rule(IfElse)
@keeps_shape
def reverse_mode_only(node: Apply, facts: Facts) -> Replacement:
    return node.inputs[2] if facts.node(node.inputs[0], ForwardIsCheaper) else None


@for_derivatives.rule(IfElse)
@keeps_shape
def reverse_mode_at_kinks(node: Apply, facts: Facts) -> Replacement:
    """The rules that find the curvature at a kink know only the forms that reverse mode makes."""
    choice = facts.node(node.inputs[0], ForwardIsCheaper)
    return node.inputs[2] if choice and choice.op.has_kinks else None
