"""Identities of arithmetic.

The `exact` ones hold for every float. The `tidy` ones may change a rounding or the sign of a zero,
so they apply only to the nodes that `grad` makes, to write them as a person would.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops.arithmetic import (
    add,
    divide,
    identity,
    masked_divide,
    masked_multiply,
    multiply,
    negative,
    power,
    subtract,
    where,
)
from symgrad.ops.elementwise import Cast, Elementwise
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import Reduce
from symgrad.ops.views import DimShuffle, SumTo
from symgrad.rewrites.engine import Rules
from symgrad.rewrites.facts import Facts

# A factor further from 1 than this may be what keeps a product in range, so it stays where it is.
_LARGEST_MOVED_FACTOR = 2.0**30

negations = Rules()
exact, tidy = Rules(negations), Rules()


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


@exact.rule(masked_multiply, masked_divide)
def needless_mask(node: Apply, facts: Facts) -> Any:
    """An ordinary number keeps a zero zero."""
    is_product = node.op is masked_multiply
    for number in map(facts.fill, node.inputs if is_product else node.inputs[1:]):
        if number and np.isfinite(number):
            return (multiply if is_product else divide)(*node.inputs)
    return None


@exact.rule(where)
def settled_choice(node: Apply, facts: Facts) -> Any:
    condition, *sides = node.inputs
    truth = facts.fill(condition)
    return sides[not truth] if truth is not None and facts.may_drop(sides[bool(truth)]) else None


def _factor(variable: Variable, facts: Facts) -> tuple[float, Variable]:
    """A number and a variable whose product is `variable`."""
    for x in facts.operands(variable, negative):
        return -1, x
    for number, x in both_orders(facts.operands(variable, multiply)):
        value = facts.fill(number) if isinstance(number, Constant) and not number.ndim else None
        if value and _is_moderate(value) and x.dtype == variable.dtype:
            return value, x
    return 1, variable


def _is_moderate(number: float) -> bool:
    return 1 / _LARGEST_MOVED_FACTOR <= abs(number) <= _LARGEST_MOVED_FACTOR


def _scaled(number: float, x: Variable) -> Variable:
    return x if number == 1 else -x if number == -1 else np.array(number, x.dtype) * x


def _all_floats(node: Apply, count: int) -> bool:
    dtype = node.outputs[0].dtype
    return is_float(dtype) and all(item.dtype == dtype for item in node.inputs[:count])


@tidy.rule(multiply, negative)
def one_leading_factor(node: Apply, facts: Facts) -> Any:
    """x * 2 -> 2 * x, and -(2 * x) -> -2 * x."""
    outer, rest = _factor(node.outputs[0], facts)
    if rest is node.outputs[0] or not _all_floats(node, 2):
        return None
    inner, x = _factor(rest, facts)
    if x is not rest and _is_moderate(outer * inner):
        return _scaled(outer * inner, x)
    is_leading = node.op is negative or (rest is node.inputs[1] and outer != -1)
    return None if is_leading else _scaled(outer, rest)


@tidy.rule(multiply, masked_multiply, MatMul, divide, masked_divide, Reduce, SumTo, DimShuffle)
def factors_move_out(node: Apply, facts: Facts) -> Any:
    """x * (2 * y) -> 2 * (x * y), and likewise through anything linear."""
    count = 2 if node.op in (multiply, masked_multiply, MatMul()) else 1
    if getattr(node.op, "combine", "add") != "add" or not _all_floats(node, count):
        return None
    if node.op is multiply and any(facts.fill(item) is not None for item in node.inputs):
        return None
    numbers, rests = zip(*(_factor(item, facts) for item in node.inputs[:count]), strict=True)
    if all(number == 1 for number in numbers) or not _is_moderate(number := np.prod(numbers)):
        return None
    return _scaled(number, node.op(*rests, *node.inputs[count:]))


@tidy.rule(add, subtract)
def signs_and_like_terms(node: Apply, facts: Facts) -> Any:
    """x + -y -> x - y, and x + 2 * x -> 3 * x."""
    if not _all_floats(node, 2):
        return None
    left, right = node.inputs
    (first, x), (second, y) = _factor(left, facts), _factor(right, facts)
    sign = 1 if node.op is add else -1
    if x is y and first * second * sign > 0:
        return _scaled(first + sign * second, x)
    if second < 0:
        other: Elementwise = subtract if node.op is add else add
        return other(left, _scaled(-second, y))
    return right - _scaled(-first, x) if first < 0 and node.op is add else None
