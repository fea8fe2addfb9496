"""Logarithms are taken without computing their operand, which may be out of range or rounded."""

from __future__ import annotations

import math

from symgrad.core.types import is_inexact
from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import (
    absolute,
    add,
    equal,
    isfinite,
    isnan,
    log,
    maximum,
    negative,
    power,
    subtract,
    where,
)
from symgrad.ops.elementwise import cast
from symgrad.ops.linalg.inverses import Det, Slogdet
from symgrad.ops.log_domain import exponent_shift, log_abs, log_cosh
from symgrad.ops.softmax import LogSoftmax, LogSumExp
from symgrad.ops.special import erfc, log1mexp, log_ndtr, xlog1py, xlogy
from symgrad.ops.transcendental import (
    exp,
    exp2,
    expm1,
    log1p,
    log2,
    log10,
    logaddexp,
    sigmoid,
    softplus,
)
from symgrad.rewrites.engine import Rules, keeps_shape
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.spellings import (
    argument,
    both_orders,
    multiple,
    reduction_behind,
    relation,
    squared,
    viewed_argument,
)
from symgrad.rewrites.stability.complements import complement
from symgrad.rewrites.stability.known_logarithms import difference, log_of_one_less_tanh_squared
from symgrad.rewrites.stability.scaling import FOR_LOG, Use, scaled

rules = Rules()


def _log_near_one(operand: Variable, facts: Facts) -> Variable | None:
    """Where a product is near 1, the logarithms of its factors would cancel."""
    weight, term = multiple(operand, facts)
    if weight == -1 and (x := argument(term, expm1, facts)) is not None:
        return log1mexp(x)
    if weight == 0.5 and (x := viewed_argument(term, erfc, facts)) is not None:
        return log_ndtr(-math.sqrt(2) * x)
    if weight == 2 and (x := viewed_argument(term, sigmoid, facts)) is not None:
        return where(absolute(x) < 1, 0.5 * x - log_cosh(0.5 * x), math.log(2) - softplus(-x))
    return None


def _stable_log(operand: Variable, facts: Facts) -> Variable | None:
    if (result := _log_near_one(operand, facts)) is not None:
        return result
    if form := difference(operand, facts, is_signed=False) or scaled(operand, facts, FOR_LOG):
        return form.logarithm()
    base = squared(operand, facts) if is_inexact(operand.dtype) else None
    if base is None or facts.shape(base) != facts.shape(operand):
        return None
    return 2 * log_abs(cast(base, operand.dtype))


def _stable_log1p(operand: Variable, facts: Facts) -> Variable | None:
    if (x := argument(argument(operand, negative, facts), exp, facts)) is not None:
        return log1mexp(x)
    if (other := complement(1, 1, operand, facts)) is not None:
        return log(other)
    if (result := log_of_one_less_tanh_squared(operand, facts)) is not None:
        return result
    form = scaled(operand, facts, Use(for_log=True, in_sum=True))
    if not form or form.exponent is None:
        return None
    if form.weight is None:
        return softplus(log(operand) if form.offset is None else form.logarithm())
    # While the operand is small the shift is 0, and this is the formula as written.
    shift = exponent_shift(maximum(form.log_magnitude(), 0))
    return shift + log1p(expm1(-shift) + form.shifted(shift))


@rules.equation(lambda x: log(1 + x), any_spelling=True)
def log_of_one_plus(x: Variable) -> Variable:
    """The sum would round a tiny x away."""
    return log1p(x)


@rules.equation(lambda a: log(Det()(a)))
def log_of_determinant(a: Variable) -> Variable:
    """The determinant itself may overflow. A negative one still gives NaN."""
    sign, logarithm = Slogdet()(a)
    return logarithm + log(sign)


@rules.equation(lambda a: log(abs(Det()(a))))
def log_of_absolute_determinant(a: Variable) -> Variable:
    return Slogdet()(a)[1]


@rules.rule(log)
@keeps_shape
def log_moves_in(node: Apply, facts: Facts) -> Variable | None:
    """log(w * exp(x)) -> x + log(w), and likewise wherever some factor has a known logarithm."""
    return _stable_log(node.inputs[0], facts)


@rules.equation(lambda x: log1p(exp(x)), any_spelling=True)
def hand_written_softplus(x: Variable) -> Variable:
    return softplus(x)


@rules.rule(log1p)
@keeps_shape
def log1p_moves_in(node: Apply, facts: Facts) -> Variable | None:
    """log1p(-ndtr(x)) -> log(ndtr(-x)), log1p(-exp(x)) -> log1mexp(x), and their like."""
    return _stable_log1p(node.inputs[0], facts)


@rules.rule(log2, log10)
@keeps_shape
def log_to_another_base(node: Apply, facts: Facts) -> Variable | None:
    """log2(p) -> log(p) / log(2). The logarithm of a power stays, as it may be exactly whole."""
    (operand,) = node.inputs
    if facts.node(operand, power) or facts.node(operand, exp2):
        return None
    if _stable_log(operand, facts) is None:
        return None
    return log(operand) / math.log(2 if node.op is log2 else 10)


@rules.rule(xlogy, xlog1py)
@keeps_shape
def weighted_logarithm(node: Apply, facts: Facts) -> Variable | None:
    """xlogy(x, y) -> x * log(y) where that has a stable form. An x of 0 still hides all but NaN."""
    x, y = (cast(item, node.outputs[0].dtype) for item in node.inputs)
    if (_stable_log if node.op is xlogy else _stable_log1p)(y, facts) is None:
        return None
    logarithm = log(y) if node.op is xlogy else log1p(y)
    return x * where(equal(x, 0) & ~isfinite(logarithm) & ~isnan(y), 0, logarithm)


def _log_share(term: Variable, total: Variable, facts: Facts) -> Variable | None:
    """term - total, if the total is the logarithm of a sum that may have exp(term) in it."""
    x = argument(total, softplus, facts)
    if x is not None and relation(cast(term, x.dtype), x, facts) == 1:
        return -softplus(-x)
    if term.dtype != total.dtype:
        return None
    for x, y in both_orders(facts.operands(total, logaddexp)):
        if relation(term, x, facts) == 1:
            return -softplus(y - term)
    node = reduction_behind(total, facts)
    if node and isinstance(node.op, LogSumExp) and relation(term, node.inputs[0], facts) == 1:
        return LogSoftmax(node.op.axes)(term)
    operands = facts.operands(total, add)
    is_shifted = operands and facts.node(operands[0], exponent_shift)
    return term - operands[0] - operands[1] if is_shifted else None


@rules.rule(subtract)
def log_of_a_share(node: Apply, facts: Facts) -> Variable | None:
    """x - softplus(x) -> -softplus(-x), x - logsumexp(x) -> log_softmax(x), and their like."""
    x, y = node.inputs
    if (result := _log_share(x, y, facts)) is not None:
        return result
    return None if (result := _log_share(y, x, facts)) is None else -result
