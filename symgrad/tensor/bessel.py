"""The Bessel functions of `symgrad.tensor.special`. A derivative by the order prints as `Lop`."""

from __future__ import annotations

import math
from typing import Any

from symgrad.core.conversion import TensorLike
from symgrad.core.origins import printed
from symgrad.core.variable import Constant, Variable
from symgrad.ops import bessel
from symgrad.ops.arithmetic import isinf, sign, where
from symgrad.ops.bessel import i0, i0e, i1, i1e, j0, j1
from symgrad.ops.elementwise import cast

__all__ = ["i0", "i0e", "i1", "i1e", "iv", "ive", "j0", "j1", "kv", "kve"]


def _quick_order(result: Variable) -> tuple[int, Variable] | None:
    """The order and x, if the order is the constant 0 or 1, whose kernels are far quicker."""
    if result.owner is None:
        return None
    v, x = result.owner.inputs
    if not isinstance(v, Constant) or v.name or v.data.size != 1 or v.ndim > x.ndim:
        return None
    if (order := v.data.item()) not in (0, 1):
        return None
    return int(order), cast(x, result.dtype)


def _iv_slopes(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    return {"x": g * (iv(at.v - 1, at.x) + iv(at.v + 1, at.x)) / 2}


@printed(_iv_slopes)
def iv(v: TensorLike, x: TensorLike) -> Variable:
    """The modified Bessel function of the first kind. For x < 0 it is NaN unless v is whole."""
    found = _quick_order(result := bessel.iv(v, x))
    return (i0, i1)[found[0]](found[1]) if found else result


def _ive_slopes(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    return {"x": g * (ive(at.v + 1, at.x) + (at.v / at.x - sign(at.x)) * out)}


@printed(_ive_slopes)
def ive(v: TensorLike, x: TensorLike) -> Variable:
    """iv(v, x) exp(-|x|), without overflow."""
    found = _quick_order(result := bessel.ive(v, x))
    return where(isinf(found[1]), math.nan, (i0e, i1e)[found[0]](found[1])) if found else result


def _kv_slopes(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    return {"x": -g * (kv(at.v - 1, at.x) + kv(at.v + 1, at.x)) / 2}


@printed(_kv_slopes)
def kv(v: TensorLike, x: TensorLike) -> Variable:
    """The modified Bessel function of the second kind. It is inf at 0, and NaN for x < 0."""
    return bessel.kv(v, x)


def _kve_slopes(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    return {"x": g * ((1 + at.v / at.x) * out - kve(at.v + 1, at.x))}


@printed(_kve_slopes)
def kve(v: TensorLike, x: TensorLike) -> Variable:
    """kv(v, x) exp(x), without underflow."""
    return bessel.kve(v, x)
