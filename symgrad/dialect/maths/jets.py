"""Numbers that carry their derivatives along one or two directions: forward mode inside a kernel.

The parts are traced float64 values, or NumPy arrays, so one algorithm is a kernel and a reference.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from symgrad.core.critical_sections import imported
from symgrad.dialect import primitives
from symgrad.dialect.maths import arithmetic, exponential, factorial, logarithmic
from symgrad.dialect.value import Value, unify

Part: TypeAlias = Any  # A `Value`, an array or a Python float. A comparison of parts is a mask.


def _either(kernel: Callable[..., Value], reference: Callable[..., Part]) -> Callable[..., Part]:
    return lambda first, *rest: (kernel if isinstance(first, Value) else reference)(first, *rest)


def _scipy(name: str, *leading: int) -> Callable[..., Part]:
    return lambda x: getattr(imported("scipy.special"), name)(*leading, x)


select = _either(primitives.where, np.where)
absolute = _either(arithmetic.absolute, np.abs)
plain_exp = _either(exponential.exp, np.exp)
plain_log = _either(logarithmic.log, np.log)
_sqrt = _either(functools.partial(primitives.intrinsic, "sqrt"), np.sqrt)
_expm1 = _either(exponential.expm1, np.expm1)
_log1p = _either(logarithmic.log1p, np.log1p)
_gammaln = _either(factorial.gammaln, _scipy("gammaln"))
_digamma = _either(factorial.digamma, _scipy("digamma"))
_trigamma = _either(factorial.trigamma, _scipy("polygamma", 1))


class Jet:
    """The parts are (f), (f, f_u) or (f, f_u, f_v, f_uv). A constant has only the first."""

    def __init__(self, *parts: Part) -> None:
        self.parts, self.value = parts, parts[0]

    def padded(self, size: int) -> list[Part]:
        return [*self.parts, *[0.0] * (size - len(self.parts))]

    def __add__(self, other: Jet | float) -> Jet:
        short, long = sorted((self.parts, _jet(other).parts), key=len)
        return Jet(*map(operator.add, short, long), *long[len(short) :])

    def __mul__(self, other: Jet | float) -> Jet:
        short, long = sorted((self.parts, _jet(other).parts), key=len)
        terms = (
            [short[i] * long[k - i] for i in range(len(short)) if i & k == i]
            for k in range(len(long))
        )
        return Jet(*(functools.reduce(operator.add, items) for items in terms))

    def __truediv__(self, other: Jet | float) -> Jet:
        below, parts = _jet(other).parts, list[Part]()
        for k, rest in enumerate(self.padded(len(below))):
            for i in range(1, len(below)):
                rest = rest - below[i] * parts[k - i] if i & k == i else rest
            parts.append(rest / below[0])
        return Jet(*parts)

    def __neg__(self) -> Jet:
        return Jet(*(-part for part in self.parts))

    def __sub__(self, other: Jet | float) -> Jet:
        return self + -other

    def __rsub__(self, other: float) -> Jet:
        return -self + other

    def __rtruediv__(self, other: float) -> Jet:
        return _jet(other) / self

    __radd__, __rmul__ = __add__, __mul__


def _jet(item: Jet | float) -> Jet:
    return item if isinstance(item, Jet) else Jet(float(item))


def variable(x: Part, directions: Sequence[Part]) -> Jet:
    """x, with its rate of change along each direction."""
    return Jet(x, *directions, 0.0) if len(directions) == 2 else Jet(x, *directions)


def where(mask: Part, if_true: Jet | float, if_false: Jet | float) -> Jet:
    sides = _jet(if_true), _jet(if_false)
    size = max(len(side.parts) for side in sides)
    pairs = zip(*(side.padded(size) for side in sides), strict=True)
    return Jet(*(select(mask, *pair) for pair in pairs))


def _chain(x: Jet, value: Part, slope: Callable[[], Part], curvature: Callable[[], Part]) -> Jet:
    """A function of x. A derivative that no part needs is not computed."""
    parts = list((Jet(*x.parts[1:]) * Jet(slope())).parts) if x.parts[1:] else []
    if len(x.parts) == 4:
        parts[2] = parts[2] + curvature() * x.parts[1] * x.parts[2]
    return Jet(value, *parts)


def log(x: Jet) -> Jet:
    # Dividing first keeps the square of a tiny x out of the curvature.
    return _chain(x / Jet(x.value), plain_log(x.value), lambda: 1.0, lambda: -1.0)


def log1p(x: Jet) -> Jet:
    return _chain(x / Jet(1 + x.value), _log1p(x.value), lambda: 1.0, lambda: -1.0)


def sqrt(x: Jet) -> Jet:
    root = _sqrt(x.value)
    return _chain(x / Jet(x.value), root, lambda: 0.5 * root, lambda: -0.25 * root)


def exp(x: Jet) -> Jet:
    value = plain_exp(x.value)
    return _chain(x, value, lambda: value, lambda: value)


def log1mexp(x: Jet) -> Jet:
    share, rest = plain_exp(x.value), -_expm1(x.value)
    value, slope = select(share < 0.5, _log1p(-share), plain_log(rest)), -share / rest
    return _chain(x, value, lambda: slope, lambda: slope / rest)


def gammaln(x: Jet) -> Jet:
    return _chain(x, _gammaln(x.value), lambda: _digamma(x.value), lambda: _trigamma(x.value))


def polynomial(x: Jet, coefficients: Sequence[float]) -> Jet:
    """The constant term comes first."""
    total = Jet(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def is_negligible(change: Jet, total: Jet) -> Part:
    """Whether the change moves no part of the total. A NaN counts, since it will never pass."""
    pairs = zip(change.parts, total.parts, strict=True)
    moves = (absolute(part) > 2.0**-54 * absolute(whole) for part, whole in pairs)
    return ~functools.reduce(operator.or_, moves)


def iterate(
    step: Callable[..., tuple[Part, Sequence[Jet]]], state: Sequence[Jet], live: Part, limit: int
) -> Jet:
    """The first item of the state, from the step that says that it is done, or NaN if none does.

    `step(count, *state)` gives a mask and the next state, and counts from 1. Only the lanes that
    are `live` are waited for. A lane's result does not depend on how long its neighbours take.
    """
    size = max(len(item.parts) for item in state)

    def advanced(count: Part, waits: Part, *parts: Part) -> list[Part]:
        old = [Jet(*parts[at : at + size]) for at in range(0, len(parts), size)]
        is_done, (first, *others) = step(Jet(count), *old)
        new = where(waits > 0, first, old[0]), *others
        return [count + 1, select(is_done, 0.0, waits), *_flattened(new, size)]

    def goes_on(count: Value, waits: Value, *_: Value) -> Value:
        return primitives.any_lane((waits > 0) & (count <= limit))

    items: list[Part] = [1.0, select(live, 1.0, 0.0), *_flattened(state, size)]
    if isinstance(live, Value):
        items = primitives.loop_while(goes_on, advanced, unify(*items))
    else:
        while items[0] <= limit and items[1].any():
            items = advanced(*items)
    return where(items[1] > 0, Jet(*[np.nan] * size), Jet(*items[2 : 2 + size]))


def rarely(mask: Part, compute: Callable[[], Jet], usual: Jet) -> Jet:
    """`where(mask, compute(), usual)`, which computes nothing unless a lane needs it."""
    return where(mask, iterate(lambda *_: (mask, [compute()]), [usual], mask, 1), usual)


def _flattened(items: Sequence[Jet], size: int) -> list[Part]:
    return [part for item in items for part in item.padded(size)]
