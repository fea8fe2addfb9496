"""Identities of arithmetic that hold for every float."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import (
    divide,
    identity,
    masked_multiply,
    multiply,
    negative,
    power,
    selected,
    subtract,
    where,
)
from symgrad.ops.choice import IfElse, Truth
from symgrad.ops.elementwise import Cast
from symgrad.rewrites.engine import Rules, keeps_shape
from symgrad.rewrites.facts import Facts

negations, exact = Rules(), Rules()


def both_orders(operands: list[Variable]) -> list[tuple[Variable, Variable]]:
    return [(operands[0], operands[1]), (operands[1], operands[0])] if operands else []


@negations.rule(negative)
def double_negative(node: Apply, facts: Facts) -> Any:
    return next(iter(facts.operands(node.inputs[0], negative)), None)


@exact.rule(identity, Cast)
def changes_nothing(node: Apply, facts: Facts) -> Any:
    return node.inputs[0]


@exact.rule(multiply)
def times_one(node: Apply, facts: Facts) -> Any:
    return next((x for x, y in both_orders(node.inputs) if facts.fill(y) == 1), None)


@exact.rule(divide, power)
def over_or_to_one(node: Apply, facts: Facts) -> Any:
    return node.inputs[0] if facts.fill(node.inputs[1]) == 1 else None


@exact.rule(subtract)
def minus_zero(node: Apply, facts: Facts) -> Any:
    zero = facts.fill(node.inputs[1])
    return node.inputs[0] if zero == 0 and not np.signbit(zero) else None


@exact.rule(masked_multiply)
def needless_mask(node: Apply, facts: Facts) -> Any:
    """An ordinary number keeps a zero zero."""
    numbers = map(facts.fill, node.inputs)
    return multiply(*node.inputs) if any(n and np.isfinite(n) for n in numbers) else None


@exact.rule(selected)
def all_selected(node: Apply, facts: Facts) -> Any:
    x, live = node.inputs
    return x if facts.fill(live) or facts.fill(x) == 0 else None


@exact.rule(where)
def settled_choice(node: Apply, facts: Facts) -> Any:
    condition, *sides = node.inputs
    truth = facts.fill(condition)
    return sides[not truth] if truth is not None and facts.may_drop(sides[bool(truth)]) else None


@exact.rule(IfElse)
@keeps_shape
def settled_branch(node: Apply, facts: Facts) -> Any:
    condition, *sides = node.inputs
    truth = facts.fill(next(iter(facts.operands(condition, Truth)), condition))
    return None if truth is None else sides[not truth]
