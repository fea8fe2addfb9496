"""Writes derivatives as a person would.

These rules may change a rounding or the sign of a zero, so they apply only to the nodes that `grad`
makes. None lets a product overflow or underflow on the way.
"""

from __future__ import annotations

import math

import numpy as np

from symgrad.core.types import is_inexact
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops.arithmetic import (
    add,
    divide,
    masked_multiply,
    multiply,
    negative,
    selected,
    subtract,
    where,
)
from symgrad.ops.elementwise import Elementwise, applied
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import Reduce
from symgrad.ops.transcendental import sigmoid, sigmoid_minus
from symgrad.ops.views import BroadcastTo, DimShuffle, SumTo
from symgrad.rewrites.engine import Replacement, Rules
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.spellings import both_orders

# A factor further from 1 than this may be what keeps a product in range, so it stays where it is.
_LARGEST_MOVED_FACTOR = 2.0**30
# In the graph that runs, a factor below 1 stays too, and so does one that underflow would miss.
_LARGEST_DELAYED_FACTOR = 16

rules = Rules()


def _factor(variable: Variable, facts: Facts) -> tuple[float, Variable]:
    """A number and a variable whose product is `variable`."""
    for x in facts.operands(variable, negative):
        return -1, x
    for number, x in both_orders(facts.operands(variable, multiply)):
        value = facts.fill(number) if isinstance(number, Constant) and not number.ndim else None
        if value and _is_moderate(value) and x.dtype == variable.dtype:
            return value, x
    spread = facts.node(variable, BroadcastTo)
    if spread and spread.inputs[0].ndim == variable.ndim:
        inner, *shape = spread.inputs
        value, x = (1, inner) if facts.node(inner, BroadcastTo) else _factor(inner, facts)
        return (1, variable) if x is inner else (value, spread.op(x, *shape))
    return 1, variable


def _is_moderate(number: float) -> bool:
    return 1 / _LARGEST_MOVED_FACTOR <= abs(number) <= _LARGEST_MOVED_FACTOR


def _may_wait(number: float) -> bool:
    """Whether a factor may be applied later than it was."""
    return 1 <= abs(number) <= _LARGEST_DELAYED_FACTOR


def _scaled(number: float, x: Variable) -> Variable:
    return x if number == 1 else -x if number == -1 else np.array(number, x.dtype) * x


def _all_floats(node: Apply, count: int) -> bool:
    dtype = node.outputs[0].dtype
    return is_inexact(dtype) and all(item.dtype == dtype for item in node.inputs[:count])


@rules.rule(multiply, negative)
def one_leading_factor(node: Apply, facts: Facts) -> Replacement:
    """x * 2 -> 2 * x, and -(2 * x) -> -2 * x."""
    outer, rest = _factor(node.outputs[0], facts)
    if rest is node.outputs[0] or not _all_floats(node, 2):
        return None
    inner, x = _factor(rest, facts)
    if x is not rest and _is_moderate(outer * inner):
        return _scaled(outer * inner, x)
    is_leading = node.op is negative or (rest is node.inputs[1] and outer != -1)
    return None if is_leading else _scaled(outer, rest)


@rules.rule(multiply, masked_multiply, MatMul, divide, selected, Reduce, SumTo, DimShuffle)
def factors_move_out(node: Apply, facts: Facts) -> Replacement:
    """x * (2 * y) -> 2 * (x * y), and likewise through anything linear."""
    count = 2 if node.op in (multiply, masked_multiply, MatMul()) else 1
    if getattr(node.op, "combine", "add") != "add" or not _all_floats(node, count):
        return None
    if node.op is multiply and any(facts.fill(item) is not None for item in node.inputs):
        return None
    numbers, rests = zip(*(_factor(item, facts) for item in node.inputs[:count]), strict=True)
    number = math.prod(numbers)
    if all(item == 1 for item in numbers) or not _may_wait(number):
        return None
    if not all(_may_wait(item) for item in numbers):
        return None
    # Two factors that are too much for one stay, or a deep graph would pass on ever more of them.
    if any(_factor(rest, facts)[1] is not rest for rest in rests):
        return None
    return _scaled(number, node.op(*rests, *node.inputs[count:]))


@rules.rule(divide)
def halves_move_out(node: Apply, facts: Facts) -> Replacement:
    """x / (2 * y) -> 0.5 * (x / y), and x / 2 -> 0.5 * x. Powers of two round nothing."""
    (x, below), fill = node.inputs, facts.fill(node.inputs[1])
    number, y = _factor(below, facts) if fill is None else (fill, None)
    if y is below or not _all_floats(node, 2) or not _is_moderate(number):
        return None
    if abs(math.frexp(number)[0]) != 0.5 or not (y is None or _may_wait(1 / number)):
        return None
    return _scaled(1 / number, x if y is None else node.op(x, y))


def _one_sided(variable: Variable, facts: Facts) -> tuple[Variable, bool, Variable] | None:
    """(c, True, x) for where(c, x, 0), and (c, False, x) for where(c, 0, x)."""
    if operands := facts.operands(variable, where):
        for side, (x, other) in zip((True, False), both_orders(operands[1:]), strict=True):
            if facts.fill(other) == 0 and x.dtype == variable.dtype:
                return operands[0], side, x
    return None


@rules.rule(add, subtract)
def sides_rejoin(node: Apply, facts: Facts) -> Replacement:
    """where(c, x, 0) + 2 * where(c, 0, y) -> where(c, x, 2 * y)."""
    if not _all_floats(node, 2):
        return None
    (first, left), (second, right) = (_factor(item, facts) for item in node.inputs)
    one, other = _one_sided(left, facts), _one_sided(right, facts)
    if not one or not other or one[0] is not other[0] or one[1] == other[1]:
        return None
    sides = _scaled(first, one[2]), _scaled(second if node.op is add else -second, other[2])
    return where(one[0], *sides[:: 1 if one[1] else -1])


@rules.rule(add, subtract)
def signs_and_like_terms(node: Apply, facts: Facts) -> Replacement:
    """x + -y -> x - y, x + 2 * x -> 3 * x, and 2 * x - 2 * y -> 2 * (x - y)."""
    if not _all_floats(node, 2):
        return None
    left, right = node.inputs
    (first, x), (second, y) = _factor(left, facts), _factor(right, facts)
    sign = 1 if node.op is add else -1
    if x is y and first * second * sign > 0:
        return _scaled(first + sign * second, x)
    # A term of at most 1 cannot make the other overflow.
    is_safe = _may_wait(first) or any(applied(item, sigmoid) for item in (x, y))
    if abs(first) == abs(second) != 1 and is_safe:
        return _scaled(first, (add if first == sign * second else subtract)(x, y))
    if second < 0:
        other: Elementwise = subtract if node.op is add else add
        return other(left, _scaled(-second, y))
    return right - _scaled(-first, x) if first < 0 and node.op is add else None


@rules.equation(lambda x, y: -(x - y), when=lambda result: is_inexact(result.dtype))
def reversed_difference(x: Variable, y: Variable) -> Variable:
    return y - x


def _is_share(k: Variable, n: Variable, facts: Facts) -> bool:
    number = None if k.ndim else facts.fill(k)
    return number is not None and number != 1 and _is_moderate(number) and facts.is_count(n)


@rules.equation(lambda k, n: k / n, when=_is_share)
def share_of_a_count(k: Variable, n: Variable, facts: Facts) -> Variable:
    """2 / n becomes 2 * (1 / n), so that the number joins the other numbers."""
    return _scaled(facts.fill(k) or 0, 1 / n)


def _undone_broadcast(variable: Variable, facts: Facts) -> Apply | None:
    """A sum that does something only if some length turns out to be 1."""
    node = facts.node(variable, SumTo)
    if not node or node.inputs[0].ndim != variable.ndim:
        return None
    pairs = zip(facts.shape(variable), facts.shape(node.inputs[0]), strict=True)
    return None if any(after == 1 != before for after, before in pairs) else node


@rules.rule(multiply, masked_multiply, add, subtract)
def undo_broadcast_last(node: Apply, facts: Facts) -> Replacement:
    """sum_to(x) * y -> sum_to(x * y), and sum_to(x) + sum_to(y) -> sum_to(x + y)."""
    sums = [_undone_broadcast(item, facts) for item in node.inputs]
    if not any(sums) or not _all_floats(node, 2):
        return None
    operands = [
        step.inputs[0] if step else item for step, item in zip(sums, node.inputs, strict=True)
    ]
    if node.op in (add, subtract):
        alike = (
            all(sums)
            and len({*map(facts.shape, operands)}) == len({*map(facts.shape, node.inputs)}) == 1
        )
    else:
        alike = not all(sums) and all(facts.fill(item) is None for item in node.inputs)
    step = sums[0] or sums[1]
    return SumTo()(node.op(*operands), *step.inputs[1:]) if alike and step else None


def _are_opposite(rest: Variable, y: Variable, flip: Variable, x: Variable, facts: Facts) -> bool:
    """Whether rest is 1 - y and flip is -x. They may be the user's, unless they have names."""
    complement, negation = applied(rest, subtract), applied(flip, negative)
    if not complement or not negation or rest.name or flip.name:
        return False
    one, other = complement.inputs
    return other is y and facts.fill(one) == 1 and negation.inputs[0] is x


@rules.equation(lambda rest, x, y, flip: rest * sigmoid(x) - y * sigmoid(flip), when=_are_opposite)
def logistic_residual(x: Variable, y: Variable) -> Variable:
    """(1 - y) * sigmoid(x) - y * sigmoid(-x) is sigmoid(x) - y."""
    return sigmoid_minus(x, y)


@rules.equation(lambda rest, x, y, flip: y * sigmoid(flip) - rest * sigmoid(x), when=_are_opposite)
def negated_logistic_residual(x: Variable, y: Variable) -> Variable:
    return -sigmoid_minus(x, y)
