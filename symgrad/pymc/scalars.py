"""PyTensor's scalar ops, by the names of their classes."""

from __future__ import annotations

import functools
from collections.abc import Callable

import symgrad.tensor as st
from symgrad.core.variable import Variable
from symgrad.ops.views import fill_value
from symgrad.tensor import special

Scalar = Callable[..., Variable]


def folded(function: Scalar) -> Scalar:
    return lambda *operands: functools.reduce(function, operands)


def _rounded_away(x: Variable) -> Variable:
    return st.where(abs(x - st.trunc(x)) == 0.5, st.trunc(x) + st.sign(x), st.round(x))


def _winner(function: Scalar, wins: Scalar) -> Scalar:
    """At a tie, PyTensor gives the whole gradient to the first operand."""
    return lambda x, y: (
        st.where(wins(x, y) | st.isnan(x), x, y) if x.dtype.startswith("float") else function(x, y)
    )


def _clipped(x: Variable, low: Variable, high: Variable) -> Variable:
    """Unlike NumPy's, it gives the lower bound to what is below it, if the bounds are crossed."""
    least, most = fill_value(low), fill_value(high)
    if least is not None and most is not None and least <= most:
        return st.clip(x, low, high)
    return st.where(x < low, low, st.where(x > high, high, x))


_SAME_NAME = """Abs Sign Neg Sub Mod Pow Reciprocal Sqr Sqrt Exp Exp2 Expm1 Log Log2 Log10 Log1p
Sin Cos Tan ArcSin ArcCos ArcTan ArcTan2 Sinh Cosh Tanh ArcSinh ArcCosh ArcTanh Ceil Floor Trunc
Sigmoid Softplus Log1mexp Gamma GammaLn Psi Erf Erfc Erfcx Erfinv"""
_SPECIAL = """Erfcinv Owens_t GammaInc GammaIncC GammaIncInv BetaInc BetaIncInv I0 I1 I0e I1e Ive
Kve J0 J1"""

# Their operands are first cast to the dtype of the result.
ARITHMETIC: dict[str, Scalar] = {
    **{name: getattr(st, name.lower()) for name in _SAME_NAME.split()},
    **{
        name: getattr(special, name.lower())
        for name in _SPECIAL.split()
        if hasattr(special, name.lower())
    },
    "Add": folded(st.add),
    "Mul": folded(st.multiply),
    "Maximum": folded(_winner(st.maximum, st.greater_equal)),
    "Minimum": folded(_winner(st.minimum, st.less_equal)),
    "AND": folded(st.bitwise_and),
    "OR": folded(st.bitwise_or),
    "XOR": folded(st.bitwise_xor),
    "TrueDiv": st.divide,
    "IntDiv": st.floor_divide,
    "Invert": st.bitwise_not,
    "RoundHalfToEven": st.round,
    "RoundHalfAwayFromZero": _rounded_away,
    "TriGamma": lambda x: st.polygamma(1, x),
    "NdtriExp": lambda x: special.ndtri_exp(x),
    "Clip": _clipped,
    "Second": lambda model, x: st.broadcast_arrays(model, x)[1],
    **dict.fromkeys(["Cast", "Identity", "Real", "Conj"], lambda x: x),
}
# These take their operands as they come.
TESTS: dict[str, Scalar] = {
    name: getattr(st, name.lower()) for name in "LT LE GT GE EQ NEQ IsNan IsInf".split()
}
# Of these, only the first operand keeps its dtype.
CHOICES: dict[str, Scalar] = {"Switch": st.where, "PolyGamma": st.polygamma}
NAMES = frozenset(ARITHMETIC | TESTS | CHOICES)


def scalar_function(name: str, dtype: str) -> Scalar:
    if name in TESTS:
        return TESTS[name]
    function, kept = ARITHMETIC.get(name) or CHOICES[name], int(name in CHOICES)
    return lambda *xs: function(*xs[:kept], *(st.cast(x, dtype) for x in xs[kept:]))
