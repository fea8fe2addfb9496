"""The functions whose logarithm can be had without their value."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from symgrad.core.variable import Variable
from symgrad.ops.arithmetic import equal, floor, isinf, power, sign, subtract, where
from symgrad.ops.elementwise import Elementwise, cast
from symgrad.ops.incomplete import TAILS
from symgrad.ops.linalg.inverses import Det, Slogdet
from symgrad.ops.log_domain import finite_sign, log_cosh, log_erfc, log_erfcx, log_softplus
from symgrad.ops.softmax import LogSoftmax, Softmax
from symgrad.ops.special import erf, erfc, erfcx, gamma, gammaln, log1mexp, log_ndtr, ndtr
from symgrad.ops.transcendental import cosh, exp, exp2, expm1, sigmoid, sinh, softplus, tanh
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.spellings import added_to, argument, multiple, squared, viewed_argument
from symgrad.rewrites.stability.scaled import Scaled, number


def exponential(variable: Variable, facts: Facts) -> Scaled | None:
    """exp(x), or a positive number to the power x."""
    if (x := argument(variable, exp, facts)) is not None:
        return Scaled(exponent=x)
    if (x := argument(variable, exp2, facts)) is not None:
        return Scaled(exponent=math.log(2) * x)
    if (operands := facts.operands(variable, power)) and not operands[0].ndim:
        base = facts.fill(operands[0]) or 0
        if 0 < base < math.inf and base != 1:
            return Scaled(exponent=math.log(base) * cast(operands[1], variable.dtype))
    return None


def _gamma_sign(x: Variable) -> Variable:
    """gamma is an infinity at either zero, and NaN at its other poles."""
    whole = floor(x)
    at_pole = where(equal(x, 0), 1 / x, math.nan)
    return finite_sign(where(x > 0, 1, where(equal(x, whole), at_pole, 0.5 - whole % 2)))


def log_of_one_less_tanh_squared(negated: Variable | None, facts: Facts) -> Variable | None:
    """log(1 + negated), if `negated` is -tanh(x) ** 2."""
    if negated is None:
        return None
    weight, term = multiple(negated, facts)
    x = argument(squared(term, facts), tanh, facts) if weight == -1 else None
    return None if x is None else -2 * log_cosh(x)


def _from_logarithm(value: Variable, in_sum: bool) -> Scaled:
    """A term of 0 adds nothing to a sum's derivative, though its logarithm's slope is inf."""
    return Scaled(offset=where(equal(value, -math.inf), -math.inf, value) if in_sum else value)


def smooth_function(variable: Variable, facts: Facts, in_sum: bool) -> Scaled | None:
    """A function whose form has finite derivatives wherever the function has."""
    if (x := argument(variable, sigmoid, facts)) is not None:
        return Scaled(offset=-softplus(-x))
    if (node := facts.node(variable, Softmax)) and isinstance(node.op, Softmax):
        return Scaled(offset=LogSoftmax(node.op.axes)(*node.inputs))
    for op, logarithm in ((ndtr, log_ndtr), (erfc, log_erfc), (softplus, log_softplus)):
        if (x := argument(variable, op, facts)) is not None:
            return _from_logarithm(logarithm(x), in_sum)
    for op, (distribution, upper) in TAILS.items():
        if operands := facts.operands(variable, op):
            value = cast(distribution.log_tail(upper, *operands), variable.dtype)
            return _from_logarithm(value, in_sum)
    for op, logarithm in ((cosh, log_cosh), (erfcx, log_erfcx)):
        if (x := argument(variable, op, facts)) is not None:
            return Scaled(exponent=logarithm(x))
    if in_sum and (x := argument(variable, sinh, facts)) is not None:
        return Scaled(tanh(x), log_cosh(x))
    if (x := argument(variable, gamma, facts)) is not None:
        return Scaled(_gamma_sign(x), gammaln(x))
    offset = log_of_one_less_tanh_squared(added_to(1, variable, facts), facts)
    return None if offset is None else Scaled(offset=offset)


def determinant(variable: Variable, facts: Facts) -> Scaled | None:
    if not (operands := facts.operands(variable, Det)):
        return None
    signs, logarithm = Slogdet()(*operands)
    return Scaled(finite_sign(signs), None, logarithm)


# log(f(high) - f(low)) for an increasing f, which is NaN where high < low.
Interval: TypeAlias = Callable[[Variable, Variable], Variable]


def _log_diff_exp(high: Variable, low: Variable) -> Variable:
    return high + log1mexp(low - high)


def _exp_interval(high: Variable, low: Variable) -> Variable:
    """A lower end of -inf takes nothing away, and gets no gradient."""
    return high + log1mexp(where(equal(low, -math.inf), -math.inf, low - high))


def _sigmoid_interval(high: Variable, low: Variable) -> Variable:
    """sigmoid(a) - sigmoid(b) = sigmoid(a) sigmoid(-b) (1 - exp(b - a))."""
    gap = where(isinf(low) & (low <= high), -math.inf, low - high)
    return log1mexp(gap) - softplus(-high) - softplus(low)


def _symmetric_interval(log_cdf: Callable[[Variable], Variable]) -> Interval:
    """An interval in the upper tail is mirrored into the lower, where the CDF keeps its digits."""

    def interval(high: Variable, low: Variable) -> Variable:
        is_upper = low > -high
        ends = where(is_upper, -low, high), where(is_upper, -high, low)
        return _exp_interval(*map(log_cdf, ends))

    return interval


_erf_interval = _symmetric_interval(lambda x: log_erfc(-x))
_INTERVALS: dict[Elementwise, Interval] = {
    exp: _exp_interval,
    sigmoid: _sigmoid_interval,
    tanh: lambda high, low: math.log(2) + _sigmoid_interval(2 * high, 2 * low),
    ndtr: _symmetric_interval(log_ndtr),
    erf: _erf_interval,
    erfc: _erf_interval,
}


def _ends(variable: Variable, facts: Facts) -> tuple[float, Interval, Variable, Variable] | None:
    """(k, the interval of f, a, b), if `variable` is k * (f(a) - f(b)) for a positive number k."""
    if (x := argument(variable, expm1, facts)) is not None:
        return 1, _log_diff_exp, x, number(0, x.dtype)
    if (x := argument(variable, sinh, facts)) is not None:
        return 0.5, _log_diff_exp, x, -x
    if not (operands := facts.operands(variable, subtract)):
        return None
    (scale, left), (other, right) = (multiple(cast(x, variable.dtype), facts) for x in operands)
    for op, interval in _INTERVALS.items() if scale == other and 0 < scale < math.inf else ():
        a, b = (viewed_argument(term, op, facts) for term in (left, right))
        if a is not None and b is not None:
            return (scale, interval, -a, -b) if op is erfc else (scale, interval, a, b)
    return None


def difference(variable: Variable, facts: Facts, is_signed: bool = True) -> Scaled | None:
    """The difference of one function's values at two points, such as an interval's probability.

    Unless it `is_signed`, the offset is NaN where the difference is negative.
    """
    if (found := _ends(variable, facts)) is None:
        return None
    scale, interval, high, low = found
    weight = None
    if is_signed:
        is_negative = high < low
        zero = 0 if facts.node(variable, subtract) else high  # sinh and expm1 keep the sign of 0.
        weight = finite_sign(where(equal(high, low), zero, sign(high - low)))
        high, low = where(is_negative, low, high), where(is_negative, high, low)
    offset = interval(high, low)
    return Scaled(weight, None, offset if scale == 1 else offset + math.log(scale))
