"""Hand-written formulas become forms that neither overflow nor cancel."""

from __future__ import annotations

from typing import Any

from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import (
    add,
    divide,
    log,
    multiply,
    negative,
    power,
    reciprocal,
    square,
    subtract,
    where,
)
from symgrad.ops.elementwise import Cast, cast
from symgrad.ops.gathering import Gather
from symgrad.ops.reductions import Reduce
from symgrad.ops.slicing import Slice
from symgrad.ops.softmax import LogSoftmax, LogSumExp, Softmax
from symgrad.ops.special import log1mexp, log_ndtr, ndtr
from symgrad.ops.transcendental import exp, expm1, log1p, logaddexp, sigmoid, softplus
from symgrad.ops.views import DimShuffle, Length, Reshape, with_axes
from symgrad.rewrites import linear_algebra
from symgrad.rewrites.algebra import both_orders, negations
from symgrad.rewrites.engine import Rules, keeps_shape
from symgrad.rewrites.facts import Facts

# A rule looks at no more variables than this, so that rewriting stays linear in the graph's size.
_MOST_SEEN = 64

rules = Rules(linear_algebra.stable, negations)


def _argument(variable: Variable | None, op: Any, facts: Facts) -> Variable | None:
    """x, if `variable` is op(x), perhaps widened. x is cast likewise, so that it can be negated."""
    if variable is None:
        return None
    narrow = facts.operands(variable, Cast) if variable.dtype == "float64" else []
    operands = facts.operands(narrow[0] if narrow and is_float(narrow[0].dtype) else variable, op)
    return cast(operands[0], variable.dtype) if operands else None


def _are_same(x: Variable | None, y: Variable | None, facts: Facts) -> bool:
    """The casts that `_argument` makes are not merged yet."""
    if x is None or y is None or x.dtype != y.dtype:
        return False
    return (facts.operands(x, Cast) or [x]) == (facts.operands(y, Cast) or [y])


def _views(variable: Variable, facts: Facts) -> tuple[list[Apply], Variable]:
    """The nodes that only pick or rearrange entries, outermost first, and what they read."""
    steps: list[Apply] = []
    while len(steps) < _MOST_SEEN and variable.owner:
        if not any(facts.node(variable, op) for op in (DimShuffle, Gather, Slice, Reshape)):
            break
        steps.append(variable.owner)
        variable = variable.owner.inputs[0]
    return steps, variable


def _viewed(steps: list[Apply], variable: Variable) -> Variable:
    for step in reversed(steps):
        variable = step.op(variable, *step.inputs[1:])
    return variable


def _added_to(number: int, variable: Variable, facts: Facts) -> Variable | None:
    """x, if `variable` is a float and is x + number."""
    if not is_float(variable.dtype):
        return None
    for x, y in both_orders(facts.operands(variable, add)):
        if facts.fill(y) == number:
            return cast(x, variable.dtype)
    if operands := facts.operands(variable, subtract):
        if facts.fill(operands[1]) == -number:
            return cast(operands[0], variable.dtype)
        if facts.fill(operands[0]) == number:
            return -cast(operands[1], variable.dtype)
    return None


def _summed(variable: Variable | None, facts: Facts) -> tuple[Variable, tuple[int, ...]] | None:
    """(x, axes), if `variable` is the sum of x over those axes."""
    node: Any = None if variable is None else facts.node(variable, Reduce)
    return (node.inputs[0], node.op.axes) if node and node.op.combine == "add" else None


def _is_count(variable: Variable, facts: Facts) -> bool:
    """Whether it is a positive number, or made of lengths, as the divisor of a mean is."""
    pending = [variable]
    for item in pending:
        if len(pending) > _MOST_SEEN or item.ndim:
            return False
        if not facts.node(item, Length) and not (facts.fill(item) or 0) > 0:
            if not (operands := facts.operands(item, multiply) or facts.operands(item, Cast)):
                return False
            pending += operands
    return True


def _is_exponential(variable: Variable, facts: Facts) -> bool:
    """Whether it is made of exponentials and positive numbers, by views, sums and products."""
    pending, found = [variable], False
    for item in pending:
        item = _views(item, facts)[1]
        quotient = facts.operands(item, divide)
        if facts.node(item, exp):
            found = True
        elif len(pending) > _MOST_SEEN or item.dtype != variable.dtype:
            return False
        elif facts.node(item, add) or facts.node(item, multiply) or _summed(item, facts):
            pending += item.owner.inputs  # type: ignore[union-attr]
        elif quotient and _is_count(quotient[1], facts):
            pending.append(quotient[0])
        elif item.ndim or not (facts.fill(item) or 0) > 0:
            return False
    return found


def _inverted(variable: Variable, facts: Facts) -> Variable | None:
    """x, if `variable` is 1 / x in any spelling."""
    for op, place, number in ((divide, 0, 1), (power, 1, -1)):
        if (operands := facts.operands(variable, op)) and facts.fill(operands[place]) == number:
            return operands[1 - place]
    return next(iter(facts.operands(variable, reciprocal)), None)


def _reduction_behind(variable: Variable, facts: Facts) -> Variable | None:
    """The reduction that `variable` is, with its axes put back so that it lines up again."""
    shuffled = facts.node(variable, DimShuffle)
    result = shuffled.inputs[0] if shuffled else variable
    if not (node := facts.node(result, Reduce) or facts.node(result, LogSumExp)):
        return None
    kept: Any = with_axes(result, node.op.axes).owner  # type: ignore[attr-defined]
    actual = getattr(shuffled and shuffled.op, "pattern", tuple(range(result.ndim)))
    padded = ("x",) * (node.inputs[0].ndim - len(actual)) + actual
    return result if getattr(kept.op, "pattern", None) == padded else None


@rules.rule(divide, reciprocal, power)
def inverse_exponential(node: Apply, facts: Facts) -> Any:
    """1 / exp(x) -> exp(-x), which the other rules know."""
    x = _argument(_inverted(node.outputs[0], facts), exp, facts)
    return None if x is None else exp(-cast(x, node.outputs[0].dtype))


@rules.rule(divide, reciprocal, power)
def logistic(node: Apply, facts: Facts) -> Any:
    """a / (1 + exp(x)) -> a * sigmoid(-x)."""
    inverted = _inverted(node.outputs[0], facts)
    below = node.inputs[1] if node.op is divide else inverted
    if below is None or (x := _argument(_added_to(1, below, facts), exp, facts)) is None:
        return None
    result = sigmoid(-cast(x, node.outputs[0].dtype))
    return node.inputs[0] * result if inverted is None else result


@rules.rule(divide)
def logistic_density(node: Apply, facts: Facts) -> Any:
    """a / (1 + exp(x))**2 -> a / (1 + exp(x)) / (1 + exp(x)), which are two sigmoids."""
    above, below = node.inputs
    operands = facts.operands(below, square) or facts.operands(below, power)
    if not operands or any(facts.fill(exponent) != 2 for exponent in operands[1:]):
        return None
    is_logistic = _argument(_added_to(1, operands[0], facts), exp, facts) is not None
    return above / operands[0] / operands[0] if is_logistic else None


def _are_opposite(x: Variable, y: Variable, facts: Facts) -> bool:
    return any(_are_same(_argument(a, negative, facts), b, facts) for a, b in ((x, y), (y, x)))


@rules.rule(multiply)
def odds_times_complement(node: Apply, facts: Facts) -> Any:
    """exp(x) * sigmoid(-x) -> sigmoid(x), also with one more factor beside the exp."""
    for first, second in both_orders(node.inputs):
        if (y := _argument(second, sigmoid, facts)) is None:
            continue
        for odds, rest in [(first, None), *both_orders(facts.operands(first, multiply))]:
            x = _argument(odds, exp, facts)
            if x is not None and _are_opposite(x := cast(x, y.dtype), y, facts):
                return sigmoid(x) if rest is None else rest * sigmoid(x)
    return None


@rules.rule(add, subtract)
def near_one(node: Apply, facts: Facts) -> Any:
    """exp(x) - 1 -> expm1(x), 1 - exp(x) -> -expm1(x), and 1 - sigmoid(x) -> sigmoid(-x)."""
    if (x := _argument(_added_to(-1, node.outputs[0], facts), exp, facts)) is not None:
        return expm1(x)
    taken = _argument(_added_to(1, node.outputs[0], facts), negative, facts)
    if (x := _argument(taken, exp, facts)) is not None:
        return -expm1(x)
    return None if (x := _argument(taken, sigmoid, facts)) is None else sigmoid(-x)


@rules.rule(subtract)
@keeps_shape
def complement_moves_in(node: Apply, facts: Facts) -> Any:
    """1 - sigmoid(x)[i] -> (1 - sigmoid(x))[i]."""
    one, (steps, inner) = node.inputs[0], _views(node.inputs[1], facts)
    if steps and facts.node(inner, sigmoid) and not one.ndim and facts.fill(one) == 1:
        return _viewed(steps, one - inner)
    return None


@rules.rule(subtract)
def hand_written_log_sigmoid(node: Apply, facts: Facts) -> Any:
    """x - softplus(x) -> -softplus(-x)."""
    x = _argument(node.inputs[1], softplus, facts)
    if x is None or not _are_same(cast(node.inputs[0], x.dtype), x, facts):
        return None
    return -softplus(-x)


@rules.rule(log)
def log_of_one_plus(node: Apply, facts: Facts) -> Any:
    """log(1 + x) -> log1p(x): the sum would round a tiny x away."""
    return None if (x := _added_to(1, node.inputs[0], facts)) is None else log1p(x)


@rules.rule(log1p)
def hand_written_softplus(node: Apply, facts: Facts) -> Any:
    """log1p(exp(x)) -> softplus(x), and log1p(-sigmoid(x)) -> -softplus(x)."""
    if (x := _argument(node.inputs[0], exp, facts)) is not None:
        return softplus(x)
    if _is_exponential(node.inputs[0], facts):
        return softplus(log(node.inputs[0]))
    x = _argument(_argument(node.inputs[0], negative, facts), sigmoid, facts)
    return None if x is None else -softplus(x)


@rules.rule(log)
def log_of_exponential(node: Apply, facts: Facts) -> Any:
    """The logarithm of exp, sigmoid or softmax, or of a sum of exponentials."""
    (operand,) = node.inputs
    if (x := _argument(operand, exp, facts)) is not None:
        return x
    if (x := _argument(operand, sigmoid, facts)) is not None:
        return -softplus(-x)
    if inner := facts.node(operand, Softmax):
        return LogSoftmax(inner.op.axes)(*inner.inputs)  # type: ignore[attr-defined]
    if not _is_exponential(operand, facts):
        return None
    if summed := _summed(operand, facts):
        return LogSumExp(summed[1])(log(summed[0]))
    terms = facts.operands(operand, add)
    return logaddexp(*map(log, terms)) if terms else None


@rules.rule(log, log1p)
def hand_written_log1mexp(node: Apply, facts: Facts) -> Any:
    """log1p(-exp(x)) -> log1mexp(x), and so does log(-expm1(x)), which log(1 - exp(x)) becomes."""
    taken = _argument(node.inputs[0], negative, facts)
    x = _argument(taken, expm1 if node.op is log else exp, facts)
    return None if x is None else log1mexp(x)


@rules.rule(log)
def log_of_normal_probability(node: Apply, facts: Facts) -> Any:
    """log(ndtr(x)) -> log_ndtr(x): the probability would round to 0 or to 1."""
    return None if (x := _argument(node.inputs[0], ndtr, facts)) is None else log_ndtr(x)


def _has_stable_log(variable: Variable, facts: Facts) -> bool:
    inner = _views(variable, facts)[1]
    is_probability = any(facts.node(inner, op) for op in (Softmax, sigmoid, ndtr))
    return is_probability or _is_exponential(inner, facts)


@rules.rule(log)
@keeps_shape
def log_moves_in(node: Apply, facts: Facts) -> Any:
    """log goes through views, choices, products and means, where that meets a stable form."""
    (operand,) = node.inputs
    steps, inner = _views(operand, facts)
    if steps:
        return _viewed(steps, log(inner)) if _has_stable_log(inner, facts) else None
    if operands := facts.operands(operand, divide):
        above, count = operands
        if _is_count(count, facts) and _has_stable_log(above, facts):
            return log(above) - log(cast(count, operand.dtype))
    for x, y in both_orders(facts.operands(operand, multiply)):
        is_positive = _has_stable_log(y, facts) or (not y.ndim and (facts.fill(y) or 0) > 0)
        if is_positive and _has_stable_log(x, facts) and x.dtype == y.dtype:
            return log(x) + log(y)
    if operands := facts.operands(operand, where):
        condition, *sides = operands
        if all(_has_stable_log(side, facts) for side in sides):
            return where(condition, *map(log, sides))
    return None


@rules.rule(divide)
def hand_written_softmax(node: Apply, facts: Facts) -> Any:
    x = _argument(node.inputs[0], exp, facts)
    summed = None if x is None else _summed(_reduction_behind(node.inputs[1], facts), facts)
    if summed and _are_same(_argument(summed[0], exp, facts), x, facts):
        return Softmax(summed[1])(x)
    return None


def _is_share(above: Variable, below: Variable, facts: Facts) -> bool:
    """Whether the first is an exponential, and the second a sum of them."""
    is_single = [bool(facts.node(_views(item, facts)[1], exp)) for item in (above, below)]
    return is_single == [True, False] and _is_exponential(below, facts)


@rules.rule(divide)
@keeps_shape
def share_of_exponentials(node: Apply, facts: Facts) -> Any:
    """exp(a) / s -> exp(a - log(s)), for a softmax in any other spelling."""
    above, below = node.inputs
    return exp(log(above) - log(below)) if _is_share(above, below, facts) else None


@rules.rule(multiply)
def share_by_reciprocal(node: Apply, facts: Facts) -> Any:
    """exp(a) * (1 / s) -> exp(a) / s."""
    for above, factor in both_orders(node.inputs):
        below = _inverted(factor, facts)
        if below is not None and _is_share(above, below, facts):
            return above / below
    return None


@rules.rule(subtract)
def hand_written_log_softmax(node: Apply, facts: Facts) -> Any:
    taken = _reduction_behind(node.inputs[1], facts)
    inner = None if taken is None else facts.node(taken, LogSumExp)
    if inner and inner.inputs[0] is node.inputs[0]:
        return LogSoftmax(inner.op.axes)(node.inputs[0])  # type: ignore[attr-defined]
    return None
