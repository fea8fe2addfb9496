"""The logarithms of the modified Bessel functions, which overflow or underflow early."""

from __future__ import annotations

from symgrad.core.variable import Variable
from symgrad.ops import bessel
from symgrad.ops.arithmetic import where
from symgrad.ops.elementwise import cast
from symgrad.ops.log_domain import finite_sign
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.spellings import argument
from symgrad.rewrites.stability.scaled import Scaled, number


def modified_bessel(variable: Variable, facts: Facts, in_sum: bool) -> Scaled | None:
    """In a sum, a function that can be 0 keeps its zeros, and their slopes, in the weight."""
    dtype = variable.dtype
    if (x := argument(variable, bessel.i0, facts)) is not None:
        return Scaled(exponent=bessel.log_iv(number(0, dtype), cast(x, dtype)))
    if (x := argument(variable, bessel.i1, facts)) is not None:
        x = cast(x, dtype)
        return Scaled(bessel.iv_ratio(0, x), bessel.log_iv(0, x))
    for op, logarithm in ((bessel.kv, bessel.log_kv), (bessel.kve, bessel.log_kve)):
        if operands := facts.operands(variable, op):
            return Scaled(exponent=logarithm(*operands))
    for op, logarithm in ((bessel.iv, bessel.log_iv), (bessel.ive, bessel.log_ive)):
        if operands := facts.operands(variable, op):
            v, x = (cast(item, dtype) for item in operands)
            order = facts.fill(v)
            is_positive = order is not None and order > -1 and order % 2 != 1
            weight = None if is_positive else finite_sign(bessel.iv_sign(v, x))
            if not in_sum:
                return Scaled(weight, logarithm(v, x))
            is_zero = (x == 0) & (v != 0)
            value = op(v, where(is_zero, x, 0))
            weight = where(is_zero, value, number(1, dtype) if weight is None else weight)
            return Scaled(weight, where(is_zero, 0, logarithm(v, x)))
    return None
