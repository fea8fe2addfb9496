"""The scalar table: normal quantiles, Owen's T and entropies."""

from __future__ import annotations

import math

from symgrad.core.op import Terms
from symgrad.core.variable import Variable
from symgrad.dialect.maths import statistical
from symgrad.ops.arithmetic import equal, isinf, log, where
from symgrad.ops.elementwise import Limits
from symgrad.ops.special import _row, erf, log_ndtr_slope
from symgrad.ops.transcendental import exp

# `symgrad.tensor.special` offers these.
__all__ = ["entr", "erfcinv", "ndtri", "ndtri_exp", "owens_t", "rel_entr"]

_ROOT_TWO_PI = math.sqrt(2 * math.pi)

erfcinv = _row(
    "erfcinv", lambda g, out, x: g * (-math.sqrt(math.pi) / 2 * exp(out * out)),
    kernel=statistical.erfcinv, limits=Limits.POLES,
    doc="The inverse of erfc.",
)  # fmt: skip
ndtri = _row(
    "ndtri", lambda g, out, x: g * (_ROOT_TWO_PI * exp(0.5 * out * out)),
    kernel=statistical.ndtri, limits=Limits.POLES,
    doc="The inverse of ndtr: the quantile function of the standard normal distribution.",
)  # fmt: skip
ndtri_exp = _row(
    "ndtri_exp", lambda g, out, x: g / log_ndtr_slope(out),
    kernel=statistical.ndtri_exp, limits=Limits.POLES,
    doc="The inverse of log_ndtr, which is ndtri(exp(x)) without underflow.",
)  # fmt: skip


def _owens_t_partials(g: Variable, out: Variable, h: Variable, a: Variable) -> Terms:
    density, product = exp(-0.5 * h * h) / _ROOT_TWO_PI, where(isinf(h), 1, h) * a
    by_a = density * exp(-0.5 * product * product) / (_ROOT_TWO_PI * (1 + a * a))
    return g * (-0.5 * density * erf(math.sqrt(0.5) * product)), g * by_a


owens_t = _row(
    "owens_t", _owens_t_partials,
    arity=2, kernel=statistical.owens_t, limits=Limits.BOUNDED,
    doc="Owen's T: the integral of exp(-x^2 (1 + t^2) / 2) / (2 pi (1 + t^2)) from t = 0 to y.",
)  # fmt: skip

entr = _row(
    "entr", lambda g, out, x: g * -(1 + log(x)),
    kernel=statistical.entr, limits=Limits.STEEP,
    doc="-x log(x). It is 0 at 0, and -inf below.",
)  # fmt: skip


def _rel_entr_partials(g: Variable, out: Variable, x: Variable, y: Variable) -> Terms:
    safe = where(equal(x, 0) & equal(y, 0), 1, y)
    return g * (1 + (log(x) - log(safe))), g * -(x / safe)


rel_entr = _row(
    "rel_entr", _rel_entr_partials,
    arity=2, kernel=statistical.rel_entr, limits=Limits.STEEP,
    doc="x log(x / y). It is 0 where x is 0 and y >= 0, and inf unless both are positive.",
)  # fmt: skip
