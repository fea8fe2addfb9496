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
from symgrad.printing.spoken import pulled_back


def _beta(a: Variable, b: Variable | float) -> Variable:
    return gamma(a) * gamma(b) / gamma(a + b)


def _gamma_density(a: Variable, x: Variable) -> Variable:
    return x ** (a - 1) * exp(-x) / gamma(a)


def _beta_density(a: Variable, b: Variable, x: Variable) -> Variable:
    return x ** (a - 1) * (1 - x) ** (b - 1) / _beta(a, b)


def _student_density(df: Variable, t: Variable) -> Variable:
    return (1 + t**2 / df) ** (-(df + 1) / 2) / (sqrt(df) * _beta(df / 2, 0.5))


def _rule(slope: Callable[..., Variable]) -> Partials:
    """From the slope in the last operand. A shape's has no closed form, and is an `Lop`."""

    def partials(g: Variable, out: Variable, *operands: Variable) -> Terms:
        # An `Lop` covers every place in which its variable stands.
        return [
            0 if any(item is earlier for earlier in operands[:place])
            else g * slope(out, *operands) if place == len(operands) - 1
            else pulled_back([*operands], place, [out], [g])
            for place, item in enumerate(operands)
        ]  # fmt: skip

    return partials


DISTRIBUTION_RULES: dict[Elementwise, Partials] = {
    incomplete.gammainc: _rule(lambda out, a, x: _gamma_density(a, x)),
    incomplete.gammaincc: _rule(lambda out, a, x: -_gamma_density(a, x)),
    incomplete.betainc: _rule(lambda out, a, b, x: _beta_density(a, b, x)),
    incomplete.stdtr: _rule(lambda out, df, t: _student_density(df, t)),
    incomplete.gammaincinv: _rule(lambda out, a, p: 1 / _gamma_density(a, out)),
    incomplete.betaincinv: _rule(lambda out, a, b, p: 1 / _beta_density(a, b, out)),
}
