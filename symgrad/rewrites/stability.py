"""Hand-written formulas become forms that neither overflow nor cancel."""

from __future__ import annotations

from typing import Any

from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import add, divide, log, multiply, negative, power, reciprocal, subtract
from symgrad.ops.elementwise import Cast, cast
from symgrad.ops.gathering import Gather
from symgrad.ops.reductions import Reduce
from symgrad.ops.slicing import Slice
from symgrad.ops.softmax import LogSoftmax, LogSumExp, Softmax
from symgrad.ops.transcendental import exp, expm1, log1p, logaddexp, sigmoid, softplus
from symgrad.ops.views import DimShuffle, Length, Reshape, with_axes
from symgrad.rewrites.algebra import both_orders, negations
from symgrad.rewrites.engine import Rules, keeps_shape
from symgrad.rewrites.facts import Facts

rules = Rules(negations)


def _argument(variable: Variable | None, op: Any, facts: Facts) -> Variable | None:
    """x, if `variable` is op(x). It is cast as the op casts it, so that it can be negated."""
    operands = [] if variable is None else facts.operands(variable, op)
    return cast(operands[0], variable.dtype) if operands and variable is not None else None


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


def _summed_exponent(variable: Variable, facts: Facts) -> tuple[Variable, tuple[int, ...]] | None:
    """(x, axes), if `variable` is the sum of exp(x) over those axes."""
    op: Any = variable.owner.op if facts.node(variable, Reduce) and variable.owner else None
    x = _argument(variable.owner.inputs[0], exp, facts) if op and variable.owner else None
    return (x, op.axes) if x is not None and op.combine == "add" else None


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
def logistic(node: Apply, facts: Facts) -> Any:
    """a / (1 + exp(x)) -> a * sigmoid(-x)."""
    if node.op is power and facts.fill(node.inputs[1]) != -1:
        return None
    below = node.inputs[1 if node.op is divide else 0]
    if (x := _argument(_added_to(1, below, facts), exp, facts)) is None:
        return None
    result = sigmoid(-cast(x, node.outputs[0].dtype))
    return (
        result
        if node.op is not divide or facts.fill(node.inputs[0]) == 1
        else node.inputs[0] * result
    )


def _are_opposite(x: Variable, y: Variable, facts: Facts) -> bool:
    return facts.operands(x, negative) == [y] or facts.operands(y, negative) == [x]


@rules.rule(multiply)
def odds_times_complement(node: Apply, facts: Facts) -> Any:
    """exp(x) * sigmoid(-x) -> sigmoid(x), also with one more factor beside the exp."""
    for first, second in both_orders(node.inputs):
        if (y := _argument(second, sigmoid, facts)) is None:
            continue
        for odds, rest in [(first, None), *both_orders(facts.operands(first, multiply))]:
            x = _argument(odds, exp, facts)
            if x is not None and _are_opposite(x, y, facts):
                return sigmoid(x) if rest is None else rest * sigmoid(x)
    return None


@rules.rule(add, subtract)
def near_one(node: Apply, facts: Facts) -> Any:
    """exp(x) - 1 -> expm1(x), 1 - exp(x) -> -expm1(x), and 1 - sigmoid(x) -> sigmoid(-x)."""
    if not any(facts.node(item, exp) or facts.node(item, sigmoid) for item in node.inputs):
        return None
    if (x := _argument(_added_to(-1, node.outputs[0], facts), exp, facts)) is not None:
        return expm1(x)
    taken = _argument(_added_to(1, node.outputs[0], facts), negative, facts)
    if (x := _argument(taken, exp, facts)) is not None:
        return -expm1(x)
    return None if (x := _argument(taken, sigmoid, facts)) is None else sigmoid(-x)


@rules.rule(log)
def log_of_one_plus(node: Apply, facts: Facts) -> Any:
    """log(1 + x) -> log1p(x): the sum would round a tiny x away."""
    return None if (x := _added_to(1, node.inputs[0], facts)) is None else log1p(x)


@rules.rule(log1p)
def hand_written_softplus(node: Apply, facts: Facts) -> Any:
    """log1p(exp(x)) -> softplus(x), and log1p(-sigmoid(x)) -> -softplus(x)."""
    if (x := _argument(node.inputs[0], exp, facts)) is not None:
        return softplus(x)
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
    if summed := _summed_exponent(operand, facts):
        return LogSumExp(summed[1])(summed[0])
    terms = [_argument(term, exp, facts) for term in facts.operands(operand, add)]
    return logaddexp(*terms) if terms and all(term is not None for term in terms) else None


def _is_count(variable: Variable, facts: Facts) -> bool:
    """Whether it is a positive number, or made of lengths, as the divisor of a mean is."""
    pending = [variable]
    for item in pending:
        if len(pending) > 64 or item.ndim:
            return False
        if not facts.node(item, Length) and not (facts.fill(item) or 0) > 0:
            if not (operands := facts.operands(item, multiply) or facts.operands(item, Cast)):
                return False
            pending += operands
    return True


@rules.rule(log)
@keeps_shape
def log_moves_in(node: Apply, facts: Facts) -> Any:
    """log(p[i]) -> log(p)[i] and log(s / n) -> log(s) - log(n), where that meets a stable form."""
    steps: list[Apply] = []
    inner = node.inputs[0]
    while len(steps) < 4 and inner.owner:
        is_view = any(facts.node(inner, op) for op in (DimShuffle, Gather, Slice, Reshape))
        if not is_view and not (
            facts.node(inner, divide) and _is_count(inner.owner.inputs[1], facts)
        ):
            break
        steps.append(inner.owner)
        inner = inner.owner.inputs[0]
    stable = (
        facts.node(inner, Softmax) or facts.node(inner, sigmoid) or _summed_exponent(inner, facts)
    )
    if not steps or not stable:
        return None
    first, *others = steps[0].inputs
    if steps[0].op is divide:
        return log(first) - log(cast(others[0], first.dtype))
    return steps[0].op(log(first), *others)


@rules.rule(divide)
def hand_written_softmax(node: Apply, facts: Facts) -> Any:
    x = _argument(node.inputs[0], exp, facts)
    below = None if x is None else _reduction_behind(node.inputs[1], facts)
    summed = None if below is None else _summed_exponent(below, facts)
    return Softmax(summed[1])(x) if summed and summed[0] is x else None


@rules.rule(subtract)
def hand_written_log_softmax(node: Apply, facts: Facts) -> Any:
    taken = _reduction_behind(node.inputs[1], facts)
    inner = None if taken is None else facts.node(taken, LogSumExp)
    if inner and inner.inputs[0] is node.inputs[0]:
        return LogSoftmax(inner.op.axes)(node.inputs[0])  # type: ignore[attr-defined]
    return None
