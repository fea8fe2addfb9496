"""Drops what only a derivative needs, once no more will be taken."""

from __future__ import annotations

from typing import Any

from symgrad.core.variable import Apply
from symgrad.ops.arithmetic import bitwise_and, equal, invert, isinf, multiply, not_equal, selected
from symgrad.ops.primitive import Primitive
from symgrad.rewrites.engine import Rules, keeps_shape
from symgrad.rewrites.facts import Facts

rules = Rules()


@rules.rule(Primitive)
@keeps_shape
def expand(node: Apply, facts: Facts) -> Any:
    return node.op.expand(*node.inputs)  # type: ignore[attr-defined]


@rules.rule(selected)
def flat_needs_no_infinity(node: Apply, facts: Facts) -> Any:
    """selected(g * x, ~(isinf(x) & (g == 0))) -> selected(g * x, g != 0).

    At a finite x that product is 0 anyway. Only a later derivative needs the longer test.
    """
    term, live = node.inputs
    tests = [
        test for held in facts.operands(live, invert) for test in facts.operands(held, bitwise_and)
    ]
    if not tests or not (zero := facts.operands(tests[1], equal)) or facts.fill(zero[1]) != 0:
        return None
    factors = [zero[0], *facts.operands(tests[0], isinf)]
    is_product = len(factors) == 2 and set(facts.operands(term, multiply)) == set(factors)
    return selected(term, not_equal(*zero)) if is_product else None
