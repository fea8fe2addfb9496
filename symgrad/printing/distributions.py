"""The textbook's derivatives of the distribution functions, and of their inverses."""

from __future__ import annotations

from collections.abc import Callable

from symgrad.core.op import Terms
from symgrad.core.variable import Variable
from symgrad.ops import incomplete
from symgrad.ops.arithmetic import sqrt
from symgrad.ops.elementwise import Elementwise, Partials
from symgrad.ops.special import gamma
from symgrad.ops.transcendental import exp


def _beta(a: Variable, b: Variable | float) -> Variable:
    return gamma(a) * gamma(b) / gamma(a + b)


def _gamma_density(a: Variable, x: Variable) -> Variable:
    return x ** (a - 1) * exp(-x) / gamma(a)


def _beta_density(a: Variable, b: Variable, x: Variable) -> Variable:
    return x ** (a - 1) * (1 - x) ** (b - 1) / _beta(a, b)


def _student_density(df: Variable, t: Variable) -> Variable:
    return (1 + t**2 / df) ** (-(df + 1) / 2) / (sqrt(df) * _beta(df / 2, 0.5))


def _tail_rule(op: Elementwise, density: Callable[..., Variable]) -> Partials:
    """The derivatives in the shape parameters have no closed form."""
    distribution, upper = incomplete.TAILS[op]

    def partials(g: Variable, out: Variable, *at: Variable) -> Terms:
        shapes = [g * out * slope for slope in distribution.shape_slopes(upper, *at)]
        return [*shapes, (-g if upper else g) * density(*at)]

    return partials


def _inverse_rule(op: Elementwise, density: Callable[..., Variable]) -> Partials:
    def partials(g: Variable, out: Variable, *operands: Variable) -> Terms:
        *shapes, p = operands
        share = g / density(*shapes, out)
        slopes = incomplete.TAILS[op][0].shape_slopes(0, *shapes, out)
        return [*(-share * p * slope for slope in slopes), share]

    return partials


DISTRIBUTION_RULES: dict[Elementwise, Partials] = {
    incomplete.gammainc: _tail_rule(incomplete.gammainc, _gamma_density),
    incomplete.gammaincc: _tail_rule(incomplete.gammaincc, _gamma_density),
    incomplete.betainc: _tail_rule(incomplete.betainc, _beta_density),
    incomplete.stdtr: _tail_rule(incomplete.stdtr, _student_density),
    incomplete.gammaincinv: _inverse_rule(incomplete.gammainc, _gamma_density),
    incomplete.betaincinv: _inverse_rule(incomplete.betainc, _beta_density),
}
