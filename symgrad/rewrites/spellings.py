"""Recognises the parts of a formula in their usual spellings.

Each function looks at a bounded number of nodes, so that rewriting stays linear in a graph's size.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from symgrad.core.op import Op
from symgrad.core.types import is_inexact
from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import (
    add,
    bitwise_and,
    bitwise_or,
    divide,
    equal,
    multiply,
    negative,
    not_equal,
    power,
    reciprocal,
    square,
    subtract,
)
from symgrad.ops.elementwise import Cast, Elementwise, cast
from symgrad.ops.gathering import Gather
from symgrad.ops.reductions import Reduce
from symgrad.ops.slicing import Slice
from symgrad.ops.softmax import LogSumExp
from symgrad.ops.views import DimShuffle, Reshape, fill_value, with_axes
from symgrad.rewrites.facts import Facts

VIEWS = (DimShuffle, Gather, Slice, Reshape)
_MOST_VIEWS, _MOST_FACTORS, _DEEPEST_COMPARISON = 64, 8, 3
_COMMUTATIVE = (add, multiply, bitwise_and, bitwise_or, equal, not_equal)


class Spelling(NamedTuple):
    """How to recognise `whole`, which is the result of one node in the left side of an equation.

    Given a variable, `read` lists the ways in which `parts` could be bound to make it. Only the
    results of `ops` have any.
    """

    whole: Variable
    parts: Sequence[Variable]
    ops: Sequence[Op]
    read: Callable[[Variable, Facts], Sequence[Sequence[Variable]]]


def exact_spelling(node: Apply) -> Spelling:
    """The node as it is written, with its operands in either order if the op is commutative."""
    (whole,), op, commutes = node.outputs, node.op, node.op in _COMMUTATIVE

    def read(variable: Variable, facts: Facts) -> Sequence[Sequence[Variable]]:
        found = variable.owner
        # An op that is not ours may have any `__eq__`, so the classes are compared first.
        if not found or type(found.op) is not type(op) or found.op != op:
            return ()
        if variable in facts.opaque or len(operands := found.inputs) != len(node.inputs):
            return ()
        return (operands, operands[::-1]) if commutes else (operands,)

    return Spelling(whole, node.inputs, [op], read)


def usual_spelling(node: Apply, is_outermost: bool) -> Spelling | None:
    """For a function of one variable, such as exp(x), 1 + x, 1 / x or x ** 2."""
    op, (left, right) = node.op, map(fill_value, (node.inputs[0], node.inputs[-1]))
    find: Callable[[Variable, Facts], Variable | None]
    if op is subtract and left is not None:
        ops, find = [add, subtract], partial(_taken_from, left)
    elif op in (add, subtract) and (number := right if left is None else left) is not None:
        ops, find = [add, subtract], partial(added_to, number if op is add else -number)
    elif op is divide and left == 1:
        ops, find = [divide, reciprocal, power], inverted
    elif op is power and right == 2:
        ops, find = [power, square, multiply], squared
    elif isinstance(op, Elementwise) and op.arity == 1 and not is_outermost:
        ops, find = [op], lambda x, facts: argument(x, op, facts)
    else:
        return None

    def read(variable: Variable, facts: Facts) -> Sequence[Sequence[Variable]]:
        return () if (x := find(variable, facts)) is None else ((x,),)

    return Spelling(node.outputs[0], [node.inputs[left is not None]], ops, read)


def both_orders(operands: list[Variable]) -> list[tuple[Variable, Variable]]:
    return [(operands[0], operands[1]), (operands[1], operands[0])] if operands else []


def _unwidened(variable: Variable, facts: Facts) -> Variable:
    narrow = facts.operands(variable, Cast) if variable.dtype == "float64" else []
    return narrow[0] if narrow and is_inexact(narrow[0].dtype) else variable


def argument(variable: Variable | None, op: Elementwise, facts: Facts) -> Variable | None:
    """x, if `variable` is op(x), perhaps widened. x is cast likewise, so that it can be negated."""
    if variable is None:
        return None
    operands = facts.operands(_unwidened(variable, facts), op)
    return cast(operands[0], variable.dtype) if operands else None


def behind_views(variable: Variable, facts: Facts) -> tuple[list[Apply], Variable]:
    """The nodes that only pick or rearrange entries, outermost first, and what they read."""
    steps: list[Apply] = []
    while len(steps) < _MOST_VIEWS and (step := variable.owner) and variable not in facts.opaque:
        if not isinstance(step.op, VIEWS):
            break
        steps.append(step)
        variable = step.inputs[0]
    return steps, variable


def viewed_argument(variable: Variable, op: Elementwise, facts: Facts) -> Variable | None:
    """x[i], if `variable` is op(x)[i], for any views."""
    steps, variable = behind_views(variable, facts)
    if (x := argument(variable, op, facts)) is None:
        return None
    for step in reversed(steps):
        x = step.op(x, *step.inputs[1:])
    return x


def added_to(number: float, variable: Variable, facts: Facts) -> Variable | None:
    """x, if `variable` is a float and is x + number."""
    if not is_inexact(variable.dtype):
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


def _taken_from(number: float, variable: Variable, facts: Facts) -> Variable | None:
    """x, if `variable` is a float and is number - x."""
    return argument(added_to(number, variable, facts), negative, facts)


def multiple(variable: Variable, facts: Facts) -> tuple[float, Variable]:
    """A number and an x whose product is `variable`."""
    number = 1.0
    for _ in range(_MOST_FACTORS if is_inexact(variable.dtype) else 0):
        steps = [(-1.0, x) for x in facts.operands(variable, negative)]
        steps += [
            (_number(y, facts), x) for x, y in both_orders(facts.operands(variable, multiply))
        ]
        if (operands := facts.operands(variable, divide)) and _number(operands[1], facts):
            steps.append((1 / _number(operands[1], facts), operands[0]))
        steps = [(factor, x) for factor, x in steps if factor and x.dtype == variable.dtype]
        if not steps:
            break
        number, variable = number * steps[0][0], steps[0][1]
    return number, variable


def _number(variable: Variable, facts: Facts) -> float:
    """The value of a scalar constant, and 0 for anything else."""
    return 0 if variable.ndim else facts.fill(variable) or 0


def factors(variable: Variable, facts: Facts) -> list[Variable]:
    """A few variables whose product is `variable`."""
    found: list[Variable] = []
    pending = [variable]
    while pending:
        item = pending.pop()
        op = item.owner and item.owner.op
        operands = facts.operands(item, multiply) if op is multiply else []
        if (op is square or op is power) and (base := squared(item, facts)) is not None:
            operands = [base, base]
        if operands and item.dtype == variable.dtype and len(found + pending) < _MOST_FACTORS:
            pending += operands[::-1]
        else:
            found.append(item)
    return found


def constant_power(variable: Variable, facts: Facts) -> tuple[Variable, float] | None:
    """(x, p), if `variable` is x ** p for a number p, in any spelling."""
    for op, exponent in ((square, 2), (reciprocal, -1)):
        if operands := facts.operands(variable, op):
            return operands[0], exponent
    if (operands := facts.operands(variable, divide)) and facts.fill(operands[0]) == 1:
        return operands[1], -1
    number = facts.fill(operands[1]) if (operands := facts.operands(variable, power)) else None
    return None if number is None else (operands[0], number)


def squared(variable: Variable, facts: Facts) -> Variable | None:
    """x, if `variable` is x ** 2 or x * x."""
    if (operands := facts.operands(variable, multiply)) and operands[0] is operands[1]:
        return operands[0]
    found = constant_power(variable, facts)
    return found[0] if found and found[1] == 2 and found[0].ndim == variable.ndim else None


def inverted(variable: Variable, facts: Facts) -> Variable | None:
    """x, if `variable` is 1 / x."""
    found = constant_power(variable, facts)
    return found[0] if found and found[1] == -1 else None


def reduction_behind(variable: Variable, facts: Facts) -> Apply | None:
    """The reduction that `variable` is, with its axes put back so that it lines up again."""
    shuffled = facts.node(variable, DimShuffle)
    result = shuffled.inputs[0] if shuffled else variable
    node = None if result in facts.opaque else result.owner
    if not node or not isinstance(node.op, Reduce | LogSumExp):
        return None
    kept = with_axes(result, node.op.axes).owner
    actual = getattr(shuffled and shuffled.op, "pattern", tuple(range(result.ndim)))
    padded = ("x",) * (node.inputs[0].ndim - len(actual)) + actual
    return node if getattr(kept and kept.op, "pattern", None) == padded else None


def relation(x: Variable, y: Variable, facts: Facts, depth: int = _DEEPEST_COMPARISON) -> int:
    """1 if x is certainly y, -1 if it is certainly -y, and otherwise 0.

    It allows for the order of operands and the position of a minus sign, which round nothing.
    """
    (first, x), (second, y) = _without_sign(x, facts), _without_sign(y, facts)
    if x is y:
        return first * second
    if x.dtype != y.dtype or x.ndim != y.ndim:
        return 0
    one, other = _number(x, facts), _number(y, facts)
    if one and other:
        return first * second * (1 if one == other else -1 if one == -other else 0)
    if not depth or not x.owner or not y.owner or x in facts.opaque or y in facts.opaque:
        return 0
    return first * second * _relation_of_nodes(x.owner, y.owner, facts, depth - 1)


def _without_sign(x: Variable, facts: Facts) -> tuple[int, Variable]:
    sign = 1
    for _ in range(_DEEPEST_COMPARISON):
        x = _unwidened(x, facts)
        pairs = both_orders(facts.operands(x, multiply))
        negated = facts.operands(x, negative) or [a for a, b in pairs if _number(b, facts) == -1]
        if not negated or not is_inexact(x.dtype):
            break
        sign, x = -sign, cast(negated[0], x.dtype)
    return sign, x


def _relation_of_nodes(x: Apply, y: Apply, facts: Facts, depth: int) -> int:
    is_real = is_inexact(x.outputs[0].dtype)
    if is_real and x.op in (add, subtract) and y.op in (add, subtract):
        signs = [1, 1 if y.op is add else -1]
        for first, second in ((0, 1), (1, 0)):
            left = relation(x.inputs[0], y.inputs[first], facts, depth) * signs[first]
            right = left and relation(x.inputs[1], y.inputs[second], facts, depth) * signs[second]
            if left and left == (right if x.op is add else -right):
                return left
        return 0
    if x.op != y.op or not isinstance(x.op, Elementwise):
        return 0
    for others in (y.inputs, y.inputs[::-1]) if x.op in (add, multiply) else (y.inputs,):
        signs = [relation(a, b, facts, depth) for a, b in zip(x.inputs, others, strict=True)]
        if is_real and x.op in (multiply, divide) and all(signs):
            return signs[0] * signs[1]
        if all(sign == 1 for sign in signs):
            return 1
    return 0
