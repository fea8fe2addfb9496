"""Quotients of exponentials: the logistic function, the softmax, and any other share of a sum."""

from __future__ import annotations

import functools
import itertools
import math

import numpy as np

from symgrad.core.types import is_float, is_inexact
from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import add, divide, log, multiply, negative, power, reciprocal, share
from symgrad.ops.elementwise import cast
from symgrad.ops.log_domain import weighted_exp
from symgrad.ops.reductions import Reduce
from symgrad.ops.softmax import Softmax
from symgrad.ops.transcendental import exp, expm1, sigmoid, tanh
from symgrad.rewrites.engine import Rules, keeps_shape
from symgrad.rewrites.equations import called
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.spellings import (
    argument,
    behind_views,
    both_orders,
    constant_power,
    factors,
    multiple,
    reduction_behind,
    relation,
)
from symgrad.rewrites.stability.scaled import Scaled, log_of_power
from symgrad.rewrites.stability.scaling import FOR_LOG, FOR_VALUE, HIGHEST_POWER, scaled

rules, for_derivatives = Rules(), Rules()


def _form(variable: Variable, node: Apply, facts: Facts) -> Scaled | None:
    """An operand as weight * exp(exponent), in the dtype of the node's result."""
    form = scaled(variable, facts, FOR_VALUE)
    return form and form.mapped(lambda part: cast(part, node.outputs[0].dtype))


def _is_e(e: Variable, result: Variable, facts: Facts) -> bool:
    return is_inexact(result.dtype) and facts.fill(e) == float(np.array(math.e, result.dtype))


@rules.equation(lambda e, x: e**x, when=_is_e)
def power_of_e(x: Variable, result: Variable) -> Variable:
    return exp(cast(x, result.dtype))


@rules.equation(lambda x: 1 / exp(x), any_spelling=True)
def inverse_exponential(x: Variable) -> Variable:
    return exp(-x)


@rules.equation(lambda a, b: exp(a) / exp(b), any_spelling=True)
def quotient_of_exponentials(a: Variable, b: Variable) -> Variable:
    return exp(a - b)


@rules.equation(lambda x: 1 / (1 + exp(x)), any_spelling=True)
def logistic(x: Variable) -> Variable:
    return sigmoid(-x)


@rules.equation(
    lambda a, x: a / (1 + exp(x)),
    when=lambda a, facts: facts.fill(a) != 1 and not scaled(a, facts, FOR_VALUE),
    any_spelling=True,
)
def weighted_logistic(a: Variable, x: Variable) -> Variable:
    """An `a` that is exponential too is left to the rules for shares."""
    return a * sigmoid(-x)


@rules.equation(lambda a, x: a / called("base", 1 + exp(x)) ** 2, any_spelling=True)
def logistic_density(a: Variable, base: Variable) -> Variable:
    """Each of the two quotients becomes a sigmoid."""
    return a / base / base


@rules.rule(multiply)
def odds_times_complement(node: Apply, facts: Facts) -> Variable | None:
    """exp(x) * sigmoid(-x) -> sigmoid(x), and expm1(x) * sigmoid(-x) -> tanh(x / 2)."""
    dtype, items = node.outputs[0].dtype, factors(node.outputs[0], facts)
    chances = [(index, argument(item, sigmoid, facts)) for index, item in enumerate(items)]
    for (index, y), op in itertools.product(chances, (exp, expm1)):
        for other, item in enumerate(items) if y is not None else ():
            x = argument(item, op, facts)
            if x is not None and y is not None and relation(x, y, facts) == -1:
                x = cast(x, dtype)
                items[other] = sigmoid(x) if op is exp else tanh(0.5 * x)
                del items[index]
                return functools.reduce(multiply, [cast(item, dtype) for item in items])
    return None


@rules.rule(divide)
def hand_written_softmax(node: Apply, facts: Facts) -> Variable | None:
    """exp(x) / sum(exp(x)) -> softmax(x)."""
    x = argument(node.inputs[0], exp, facts)
    below = None if x is None else reduction_behind(node.inputs[1], facts)
    if x is None or not below or not isinstance(below.op, Reduce) or below.op.combine != "add":
        return None
    y = argument(below.inputs[0], exp, facts)
    return Softmax(below.op.axes)(x) if y is not None and relation(x, y, facts) == 1 else None


def _simple_term(term: Variable, facts: Facts) -> tuple[float, Variable | None] | None:
    """(k, x) for k * exp(x), and (k, None) for k, where k is a positive number."""
    weight, x = facts.fill(term), None
    if weight is None:
        weight, rest = multiple(term, facts)
        form = scaled(rest, facts, FOR_VALUE)
        if not form or form.weight is not None:
            return None
        x = form.exponent
    return (weight, x) if 0 < weight < math.inf else None


@rules.rule(divide)
def share_of_two(node: Apply, facts: Facts) -> Variable | None:
    """exp(a) / (exp(a) + k * exp(b)) -> sigmoid(a - b - log(k))."""
    for terms in both_orders(facts.operands(node.inputs[1], add)):
        own, other = (_simple_term(term, facts) for term in terms)
        if not own or not other or own[1] is None:
            continue
        above = _form(node.inputs[0], node, facts)
        if not above or above.exponent is None or relation(above.exponent, own[1], facts) != 1:
            continue
        gap = above.exponent if other[1] is None else above.exponent - other[1]
        odds = math.log(own[0]) - math.log(other[0])
        share = sigmoid(gap + odds if odds else gap)
        share = share if own[0] == 1 else share / own[0]
        return share if above.weight is None else above.weight * share
    return None


@rules.rule(divide)
@keeps_shape
def share_of_exponentials(node: Apply, facts: Facts) -> Variable | None:
    """exp(a) / sum(w * exp(x)) -> exp(a - c) / sum(w * exp(x - c)), for a c near the greatest x."""
    if not (below := _form(node.inputs[1], node, facts)):
        return None
    above = _form(node.inputs[0], node, facts)
    if not below.has_sum and not (above and above.has_sum):
        return None
    share = (above or Scaled(cast(node.inputs[0], node.outputs[0].dtype))).shifted(below.exponent)
    return share if below.weight is None else share / below.weight


@rules.rule(reciprocal, power)
@keeps_shape
def power_of_a_sum(node: Apply, facts: Facts) -> Variable | None:
    """s ** -2 -> 1 / s ** 2, and s ** p -> exp(p * log(s)), for a sum s of exponentials."""
    (base, *others), dtype = node.inputs, node.outputs[0].dtype
    found = constant_power(node.outputs[0], facts)
    if (found and found[1] >= 0) or not (form := scaled(base, facts, FOR_VALUE)):
        return None
    if not form.has_sum:
        return None
    base = cast(base, dtype)
    if found and found[1] >= -HIGHEST_POWER and not any(item.ndim for item in others):
        return 1 / (base if found[1] == -1 else base ** -found[1])
    form = scaled(base, facts, FOR_LOG)
    if not form or form.weight is not None:
        return None
    return exp(log_of_power(cast(others[0], dtype), log(base)))


@rules.rule(multiply)
@keeps_shape
def share_by_reciprocal(node: Apply, facts: Facts) -> Variable | None:
    """exp(a) * (exp(-c) / s) -> exp(a - c) / s, where the second factor was 1 / sum(exp(x))."""
    for x, y in both_orders(node.inputs):
        if _has_inverse_sum(y, facts) and not _has_inverse_sum(x, facts):
            above, inverse = _form(x, node, facts), _form(y, node, facts)
            if above and inverse and inverse.exponent is not None:
                share = above.shifted(-inverse.exponent)
                return share if inverse.weight is None else share * inverse.weight
    return None


def _has_inverse_sum(variable: Variable, facts: Facts) -> bool:
    """Whether a factor is what `share_of_exponentials` makes of 1 / s."""
    for item in factors(variable, facts):
        quotient = facts.operands(behind_views(item, facts)[1], divide)
        shifted = facts.operands(quotient[0], weighted_exp) if quotient else []
        if shifted and facts.node(shifted[1], negative):
            return True
    return False


def _are_alike(x: Variable, rest: Variable, result: Variable, facts: Facts) -> bool:
    is_variable = x is not rest and facts.fill(x) is None
    return is_variable and is_float(result.dtype) and x.dtype == rest.dtype == result.dtype


@for_derivatives.equation(lambda x, rest: x / (rest + x), when=_are_alike)
def share_of_a_sum(x: Variable, rest: Variable) -> Variable:
    """Its derivative is rest / (rest + x) ** 2, with the two fractions joined."""
    return share(x, rest)


@for_derivatives.equation(lambda a, x, rest: a * x / (rest + x), when=_are_alike)
def weighted_share_of_a_sum(a: Variable, x: Variable, rest: Variable) -> Variable:
    return a * share(x, rest)
