"""The scalar table: Bessel functions, and the logarithms and ratios that keep them in range.

With r(v) = I(v + 1) / I(v), the slope of log I is v / x + r. Three rows hold r, since each keeps
digits that the others lose: r itself, r / x, which is smooth at 0, and r - 1, for a large x.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from symgrad.core.nulls import grad_not_implemented
from symgrad.core.op import Terms
from symgrad.core.variable import Variable
from symgrad.dialect.maths import bessel, modified_bessel
from symgrad.ir import expressions as ir
from symgrad.ir.expressions import Expression, Literal
from symgrad.ops.arithmetic import absolute, equal, sign, where
from symgrad.ops.elementwise import Elementwise, Limits, Partials
from symgrad.ops.special import _row, _scipy, _scipy_loop, _with_order


def _loop(
    is_live: Callable[..., np.ndarray], step: Callable[..., list[Any]], state: list[Any]
) -> list[Any]:
    while np.any(is_live(*state)):
        state = step(*state)
    return state


_ON_ARRAYS = modified_bessel.Arithmetic(
    np.where, _loop, lambda a, b, c: a * b + c, np.abs, np.rint, np.sqrt, np.hypot, np.exp,
    np.expm1, np.log, np.log1p, lambda x: np.sin(np.pi * x), _scipy("gamma"), _scipy("digamma"),
    lambda x: _scipy("zeta")(np.array(2), x),
)  # fmt: skip


def _of_real_order(
    name: str, partials: Partials | None, doc: str, at_zero: str = "", **settings: Any
) -> Elementwise:
    """A row of v and x. `at_zero` names a quicker kernel for the constant order 0."""

    def function(v: np.ndarray, x: np.ndarray) -> np.ndarray:
        wide = np.broadcast_arrays(v.astype("float64"), x.astype("float64"))
        with np.errstate(all="ignore"):
            return np.asarray(modified_bessel.FUNCTIONS[name](_ON_ARRAYS, *wide), x.dtype)

    def formula(v: Expression, x: Expression) -> Expression:
        is_zero = at_zero and isinstance(v, Literal) and v.value == 0
        return ir.call(at_zero, x) if is_zero else ir.call(name, v, x)

    return Elementwise(
        name, function, partials, arity=2, loop=_scipy_loop, formula=formula, doc=doc, **settings
    )


def _over(v: Variable, x: Variable) -> Variable:
    """v / x, as the slope of log(x^v): it is 0 for the order 0, at any x."""
    return v / where(equal(v, 0) & equal(x, 0), 1, x)


def _by_order(out: Variable, v: Variable, x: Variable) -> Variable:
    """The derivative of iv or ive by v. At x = 0, they are 0 for all positive orders."""
    return where(equal(x, 0) & (v > 0), 0, out * log_iv_dv(v, x))


def _ive_partials(g: Variable, out: Variable, v: Variable, x: Variable) -> Terms:
    # The recurrence is exact at 0, but cancels for a large x.
    near = 0.5 * (ive(v - 1, x) + ive(v + 1, x)) - where(equal(x, 0), 0, sign(x) * out)
    return g * _by_order(out, v, x), g * where(absolute(x) > 1, out * _log_ive_dx(v, x), near)


def _log_ive_dx(v: Variable, x: Variable) -> Variable:
    return _over(v, x) + sign(x) * iv_excess(v, x)


def _log_ratio_dx(v: Variable, x: Variable) -> Variable:
    """The slope of log(r / x), which is r(v + 1) - r(v)."""
    far = sign(x) * (iv_excess(v + 1, x) - iv_excess(v, x))
    return where(absolute(x) > 1, far, iv_ratio(v + 1, x) - iv_ratio(v, x))


def _step(row: Elementwise, v: Variable, x: Variable) -> Variable:
    return row(v + 1, x) - row(v, x)


def _ratio_partials(g: Variable, out: Variable, v: Variable, x: Variable) -> Terms:
    by_order = where(equal(x, 0) & (v > -1), 0, out * _step(log_iv_dv, v, x))
    return g * by_order, g * (iv_quotient(v, x) + out * _log_ratio_dx(v, x))


def _quotient_partials(g: Variable, out: Variable, v: Variable, x: Variable) -> Terms:
    return g * out * _step(log_iv_dv, v, x), g * out * _log_ratio_dx(v, x)


def _excess_partials(g: Variable, out: Variable, v: Variable, x: Variable) -> Terms:
    return _ratio_partials(g * sign(x), iv_ratio(v, x), v, x)


def _log_iv_dv_partials(g: Variable, out: Variable, v: Variable, x: Variable) -> Terms:
    return g * log_iv_dv2(v, x), g * (1 / x + iv_ratio(v, x) * _step(log_iv_dv, v, x))


def _third_by_order(name: str, v: Variable) -> Variable:
    return grad_not_implemented(name, 0, v, "only two derivatives by the order are provided")


def _log_iv_dv2_partials(g: Variable, out: Variable, v: Variable, x: Variable) -> Terms:
    bend = _step(log_iv_dv, v, x) ** 2 + _step(log_iv_dv2, v, x)
    return _third_by_order("iv", v), g * (iv_ratio(v, x) * bend)


iv: Elementwise = _of_real_order(
    "iv",
    lambda g, out, v, x: (g * _by_order(out, v, x), g * (0.5 * (iv(v - 1, x) + iv(v + 1, x)))),
    "The modified Bessel function of the first kind, of a real order v.",
)
ive: Elementwise = _of_real_order("ive", _ive_partials, "iv(v, x) exp(-|x|), without overflow.")
iv_sign = _of_real_order("iv_sign", None, "The sign of iv, which is 1 or -1 also where iv is 0.")
log_iv = _of_real_order(
    "log_iv",
    lambda g, out, v, x: (g * log_iv_dv(v, x), g * (_over(v, x) + iv_ratio(v, x))),
    "log |iv(v, x)|.",
    at_zero="log_i0",
)
log_ive = _of_real_order(
    "log_ive", lambda g, out, v, x: (g * log_iv_dv(v, x), g * _log_ive_dx(v, x)), "log |ive(v, x)|."
)
iv_ratio: Elementwise = _of_real_order(
    "iv_ratio", _ratio_partials, "iv(v + 1, x) / iv(v, x).", at_zero="i0_ratio"
)
iv_quotient: Elementwise = _of_real_order(
    "iv_quotient", _quotient_partials, "iv_ratio(v, x) / x.", at_zero="i0_quotient"
)
iv_excess: Elementwise = _of_real_order(
    "iv_excess", _excess_partials, "iv_ratio(v, |x|) - 1.", at_zero="i0_excess"
)
log_iv_dv: Elementwise = _of_real_order(
    "log_iv_dv", _log_iv_dv_partials, "The derivative of log_iv by v."
)
log_iv_dv2: Elementwise = _of_real_order(
    "log_iv_dv2", _log_iv_dv2_partials, "The second derivative of log_iv by v."
)


def _k_step(v: Variable, x: Variable) -> tuple[Variable, Variable, Variable]:
    """A side of 1 or -1, the order one further on that side, and the ratio of its K to that of v.

    K is even in v, and the ratio does not cancel on the side that leads away from 0.
    """
    side = where(v < 0, -1, np.ones((), v.dtype))
    return side, v + side, side * v / x + 1 - log_kve_dx(v, x)


def _log_k_dv_dx(v: Variable, x: Variable) -> Variable:
    side, further, ratio = _k_step(v, x)
    return side / x - ratio * (log_kv_dv(further, x) - log_kv_dv(v, x))


def _log_kv_dv2_partials(g: Variable, out: Variable, v: Variable, x: Variable) -> Terms:
    _, further, ratio = _k_step(v, x)
    bend = (log_kv_dv(further, x) - log_kv_dv(v, x)) ** 2 + (log_kv_dv2(further, x) - out)
    return _third_by_order("kv", v), g * -(ratio * bend)


def _log_kve_dx_partials(g: Variable, out: Variable, v: Variable, x: Variable) -> Terms:
    """By x, this is Bessel's equation."""
    return g * _log_k_dv_dx(v, x), g * ((v / x) ** 2 + (1 - out) / x + out * (2 - out))


def _log_k_partials(g: Variable, v: Variable, x: Variable, is_scaled: bool) -> Terms:
    slope = log_kve_dx(v, x)
    return g * log_kv_dv(v, x), g * (slope if is_scaled else slope - 1)


kv = _of_real_order(
    "kv", lambda g, out, v, x: _log_k_partials(g * out, v, x, False),
    "The modified Bessel function of the second kind, of a real order v.",
)  # fmt: skip
kve = _of_real_order(
    "kve", lambda g, out, v, x: _log_k_partials(g * out, v, x, True),
    "kv(v, x) exp(x), without underflow.",
)  # fmt: skip
log_kv = _of_real_order(
    "log_kv", lambda g, out, v, x: _log_k_partials(g, v, x, False), "log(kv(v, x))."
)
log_kve = _of_real_order(
    "log_kve", lambda g, out, v, x: _log_k_partials(g, v, x, True), "log(kve(v, x))."
)
log_kve_dx: Elementwise = _of_real_order(
    "log_kve_dx", _log_kve_dx_partials, "The derivative of log_kve by x."
)
log_kv_dv: Elementwise = _of_real_order(
    "log_kv_dv",
    lambda g, out, v, x: (g * log_kv_dv2(v, x), g * _log_k_dv_dx(v, x)),
    "The derivative of log_kv by v.",
)
log_kv_dv2: Elementwise = _of_real_order(
    "log_kv_dv2", _log_kv_dv2_partials, "The second derivative of log_kv by v."
)


def _i1e_slope(x: Variable) -> Variable:
    return -i0e(x) * (iv_excess(0, x) + iv_quotient(0, x))


i0: Elementwise = _row(
    "i0", lambda g, out, x: g * i1(x),
    kernel=bessel.bessel_i0, doc="The modified Bessel function of the first kind, of order 0.",
)  # fmt: skip
i1: Elementwise = _row(
    "i1", lambda g, out, x: g * (i0(x) * (1 - iv_quotient(0, x))),
    kernel=bessel.bessel_i1, doc="The modified Bessel function of the first kind, of order 1.",
)  # fmt: skip
i0e: Elementwise = _row(
    "i0e", lambda g, out, x: g * (sign(x) * out * iv_excess(0, x)),
    kernel=bessel.bessel_i0e, limits=Limits.BOUNDED, doc="i0(x) exp(-|x|), without overflow.",
)  # fmt: skip
i1e: Elementwise = _row(
    "i1e", lambda g, out, x: g * _i1e_slope(x),
    kernel=bessel.bessel_i1e, limits=Limits.BOUNDED, doc="i1(x) exp(-|x|), without overflow.",
)  # fmt: skip


def _jn_partials(g: Variable, out: Variable, order: Variable, x: Variable) -> Terms:
    below = where(equal(order, 0), -1, np.ones((), x.dtype)) * jn(absolute(order - 1), x)
    return 0, g * (0.5 * (below - jn(order + 1, x)))


def _j_formula(order: int) -> Callable[[Expression], Expression]:
    return lambda x: ir.call("jn", ir.literal(order, x.dtype), x)


def _jn(order: np.ndarray, x: np.ndarray) -> np.ndarray:
    is_known = (order >= 0) & (order <= bessel.HIGHEST_ORDER) & (order == np.rint(order))
    return _scipy("jv")(np.where(is_known, order, np.nan), x)


jn: Elementwise = Elementwise(
    "jn", _jn, _jn_partials, arity=2, loop=_with_order, kernel=bessel.jn,
    doc="The Bessel function of the first kind, of a small whole order.",
)  # fmt: skip
j0: Elementwise = _row(
    "j0", lambda g, out, x: g * -j1(x),
    formula=_j_formula(0), doc="The Bessel function of the first kind, of order 0.",
)  # fmt: skip
j1: Elementwise = _row(
    "j1", lambda g, out, x: g * (0.5 * (j0(x) - jn(2, x))),
    formula=_j_formula(1), doc="The Bessel function of the first kind, of order 1.",
)  # fmt: skip
