"""Identities of arithmetic that hold for every float."""

from __future__ import annotations

import numpy as np

from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops.arithmetic import identity, masked_multiply, multiply, negative, selected, where
from symgrad.ops.choice import IfElse, Truth
from symgrad.ops.elementwise import Cast
from symgrad.rewrites.engine import Replacement, Rules, keeps_shape
from symgrad.rewrites.equations import called
from symgrad.rewrites.facts import Facts

negations, exact = Rules(), Rules()


@negations.equation(lambda x: negative(-x))
def double_negative(x: Variable) -> Variable:
    return x


@exact.rule(identity, Cast)
def changes_nothing(node: Apply, facts: Facts) -> Replacement:
    """The engine refuses it if the dtype would change."""
    return node.inputs[0]


@exact.equation(lambda x: x * 1)
def times_one(x: Variable) -> Variable:
    return x


@exact.equation(lambda x: x / 1, lambda x: x**1)
def over_or_to_one(x: Variable) -> Variable:
    return x


@exact.equation(
    lambda x: x - called("zero", 0), when=lambda zero, facts: not np.signbit(facts.fill(zero))
)
def minus_zero(x: Variable) -> Variable:
    return x


@exact.equation(
    lambda x, y: masked_multiply(x, y),
    when=lambda x, y, facts: any(n and np.isfinite(n) for n in map(facts.fill, (x, y))),
)
def needless_mask(x: Variable, y: Variable) -> Variable:
    """An ordinary number keeps a zero zero."""
    return multiply(x, y)


def _selects_all(x: Variable, live: Variable, facts: Facts) -> bool:
    is_full = isinstance(live, Constant) and live.data.all()
    return bool(is_full or facts.fill(live) or facts.fill(x) == 0)


@exact.equation(lambda x, live: selected(x, live), when=_selects_all)
def all_selected(x: Variable) -> Variable:
    return x


@exact.equation(
    lambda c, x, y: where(c, x, y),
    when=lambda c, x, y, facts: (n := facts.fill(c)) is not None and facts.may_drop(y if n else x),
)
def settled_choice(c: Variable, x: Variable, y: Variable, facts: Facts) -> Variable:
    return x if facts.fill(c) else y


@exact.rule(IfElse)
@keeps_shape
def settled_branch(node: Apply, facts: Facts) -> Replacement:
    condition, *sides = node.inputs
    truth = facts.fill(next(iter(facts.operands(condition, Truth)), condition))
    return None if truth is None else sides[not truth > 0]
