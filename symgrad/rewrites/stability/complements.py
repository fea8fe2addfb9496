"""A function's distance from its limit is computed directly, since the subtraction would cancel."""

from __future__ import annotations

from symgrad.core.types import is_inexact
from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import add, subtract
from symgrad.ops.elementwise import cast
from symgrad.ops.incomplete import OTHER_TAILS
from symgrad.ops.special import erf, erfc, ndtr
from symgrad.ops.transcendental import exp, expm1, sigmoid, tanh
from symgrad.rewrites.engine import Rules, keeps_shape
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.spellings import behind_views, both_orders, multiple, viewed_argument

rules = Rules()


def _times(number: float, x: Variable) -> Variable:
    return x if number == 1 else -x if number == -1 else number * x


def _other_tail(term: Variable, facts: Facts) -> Variable | None:
    """1 - term, if that is a view of one tail of a distribution with shape parameters."""
    steps, tail = behind_views(term, facts)
    for op, other in OTHER_TAILS.items():
        if operands := facts.operands(tail, op):
            result = other(*(cast(item, tail.dtype) for item in operands))
            for step in reversed(steps):
                result = step.op(result, *step.inputs[1:])
            return result
    return None


def complement(number: float, weight: float, term: Variable, facts: Facts) -> Variable | None:
    """number + weight * term, if that tends to 0 in one tail of the function that `term` is."""
    scale, term = multiple(term, facts)
    weight *= scale
    # For these, f(x) + f(-x) is the total.
    for op, total in ((sigmoid, 1), (ndtr, 1), (erfc, 2)):
        if number == -weight * total and (x := viewed_argument(term, op, facts)) is not None:
            return _times(-weight, op(-x))
    if number == -weight and (other := _other_tail(term, facts)) is not None:
        return _times(number, other)
    if abs(number) != abs(weight):
        return None
    if (x := viewed_argument(term, erf, facts)) is not None:
        return _times(number, erfc(_times(-weight / number, x)))
    if (x := viewed_argument(term, tanh, facts)) is not None:
        return _times(2 * number, sigmoid(2 * weight / number * x))
    return None


@rules.equation(lambda x: exp(x) - 1, any_spelling=True)
def exp_less_one(x: Variable) -> Variable:
    return expm1(x)


@rules.equation(lambda x: 1 - exp(x), any_spelling=True)
def one_less_exp(x: Variable) -> Variable:
    return -expm1(x)


@rules.rule(add, subtract)
@keeps_shape
def other_tail(node: Apply, facts: Facts) -> Variable | None:
    """1 - ndtr(x) -> ndtr(-x), and 1 + erf(x) -> erfc(-x).

    1 + tanh(x) stays, except under a logarithm: as in GELU, its tail would give slow subnormals.
    """
    (out,), signs = node.outputs, (1, 1 if node.op is add else -1)
    for index, (constant, term) in enumerate(both_orders(node.inputs)):
        number = facts.fill(constant) if is_inexact(out.dtype) else None
        if viewed_argument(multiple(term, facts)[1], tanh, facts) is not None:
            return None
        if number and (not constant.ndim or facts.shape(term) == facts.shape(out)):
            return complement(signs[index] * number, signs[1 - index], cast(term, out.dtype), facts)
    return None
