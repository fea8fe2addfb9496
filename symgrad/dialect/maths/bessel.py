"""The Bessel functions, in float64. Whole orders have their series and Hankel's expansions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from symgrad.dialect.maths import modified_bessel
from symgrad.dialect.maths.arithmetic import absolute, maximum, rint, sqrt
from symgrad.dialect.maths.exponential import exp, expm1
from symgrad.dialect.maths.factorial import digamma, gamma, trigamma
from symgrad.dialect.maths.floats import (
    copysign,
    fused,
    normal_square,
    polynomial,
    rarely,
)
from symgrad.dialect.maths.logarithmic import log, log1p
from symgrad.dialect.maths.powers import hypot
from symgrad.dialect.maths.trigonometric import cos, sin
from symgrad.dialect.primitives import (
    across_lanes,
    any_lane,
    convert,
    loop_while,
    multiply_add,
    where,
    widened,
)
from symgrad.dialect.source import scalar_function
from symgrad.dialect.value import Value, constant, unify

_FAR = 20  # From here on, Hankel's expansions reach the last digit before they diverge.
_PEAK = 1 / math.sqrt(2 * math.pi)
HIGHEST_ORDER = 100


@functools.cache
def _taylor(order: int) -> list[float]:
    """I(x) / (x / 2)^order, in powers of x^2 / 4."""
    return [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(36)]


@functools.cache
def _hankel(order: int) -> list[float]:
    """I(x) exp(-x) sqrt(2 pi x), in powers of 1 / x."""
    terms = [1.0]
    for k in range(1, 28):
        terms.append(terms[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    return terms


def _sum(x: Value, terms: Sequence[float]) -> Value:
    return polynomial(x, {"float64": terms})


def _series(order: int, size: Value, skipped: int = 0) -> Value:
    """I(x) for x < _FAR, without its first terms."""
    half = 0.5 * size
    square = half * half
    total = _sum(square, _taylor(order)[skipped:])
    return total * square if skipped else total * half if order else total


def _scaled_tail(order: int, size: Value) -> Value:
    return _sum(1 / size, _hankel(order)) * _PEAK / sqrt(size)


def _modified(order: int, x: Value, is_scaled: bool) -> Value:
    size = absolute(widened(x))

    def far() -> Value:
        if is_scaled:
            return _scaled_tail(order, size)
        root = exp(0.5 * size)  # exp(x) overflows before I(x) does.
        return _scaled_tail(order, size) * root * root

    near = _series(order, size) * exp(-size) if is_scaled else _series(order, size)
    value = convert(rarely(size >= _FAR, far, near), x.dtype)
    return copysign(value, x) if order else value


# Generated source uses i0 and i1 as loop indices, so these names have a prefix.
@scalar_function
def bessel_i0(x: Value) -> Value:
    return _modified(0, x, is_scaled=False)


@scalar_function
def bessel_i1(x: Value) -> Value:
    return _modified(1, x, is_scaled=False)


@scalar_function
def bessel_i0e(x: Value) -> Value:
    return _modified(0, x, is_scaled=True)


@scalar_function
def bessel_i1e(x: Value) -> Value:
    return _modified(1, x, is_scaled=True)


@scalar_function
def log_i0(x: Value) -> Value:
    size = absolute(widened(x))
    near = log1p(_series(0, size, skipped=1))
    return convert(rarely(size >= _FAR, lambda: log(_scaled_tail(0, size)) + size, near), x.dtype)


@scalar_function
def i0_ratio(x: Value) -> Value:
    """i1(x) / i0(x)."""
    size = absolute(widened(x))
    near = _series(1, size) / _series(0, size)
    return copysign(convert(rarely(size >= _FAR, lambda: 1 + _far_excess(size), near), x.dtype), x)


@scalar_function
def i0_quotient(x: Value) -> Value:
    """i1(x) / i0(x) / x."""
    return where(absolute(x) < 1e-9, 0.5, i0_ratio(x) / x)


@scalar_function
def i0_excess(x: Value) -> Value:
    """|i1(x)| / i0(x) - 1."""
    size = absolute(widened(x))
    near = _series(1, size) / _series(0, size) - 1
    return convert(rarely(size >= _FAR, lambda: _far_excess(size), near), x.dtype)


def _far_excess(size: Value) -> Value:
    gaps = [one - zero for one, zero in zip(_hankel(1), _hankel(0), strict=True)]
    return _sum(1 / size, gaps) / _sum(1 / size, _hankel(0))


@scalar_function
def jn(order: Value, x: Value) -> Value:
    """J of a whole order, from 0 to HIGHEST_ORDER."""
    order, x = unify(order, x)
    is_known = (order >= 0) & (order <= HIGHEST_ORDER) & (order == rint(order))
    count, wide = where(is_known, widened(order), 0), widened(x)
    is_far = absolute(wide) >= _FAR + count
    value = rarely(is_far, lambda: _upwards(count, wide), _downwards(count, wide))
    return convert(where(is_known, value, math.nan), x.dtype)


def _downwards(order: Value, x: Value) -> Value:
    """Miller's recurrence for f(k) = J(k) k! (2 / x)^k, scaled by J(0) + 2 J(2) + ... = 1."""
    half, zero = 0.5 * x, constant(0, x.dtype, x.lanes)
    square, start = half * half, 56 + 2 * order

    def step(k: Value, here: Value, above: Value, total: Value, wanted: Value) -> list[Value]:
        """From an even k to k - 2. `total` and `wanted` gather their powers by Horner's rule."""
        here, weight = where(k == start, 1, here), square * (1 / (k * (k - 1)))
        odd = fused(square * (-1 / (k * (k + 1))), above, here)
        wanted = where(k == order, here, wanted) * (half * (1 / k))
        wanted = where(k - 1 == order, odd, wanted) * (half * (1 / (k - 1)))
        return [k - 2, fused(-weight, here, odd), odd, (total + here) * weight, wanted]

    state = [across_lanes(maximum, start), zero, zero, zero, zero]
    _, first, _, total, wanted = loop_while(lambda k, *_: k > 0, step, state)
    return where(order == 0, first, wanted) / multiply_add(2, total, first)


def _upwards(order: Value, x: Value) -> Value:
    """From J(0) and J(1), which is stable while the order is less than x."""
    size = absolute(x)
    sine, cosine, inverse = sin(size), cos(size), 1 / size
    square, height = -normal_square(inverse), math.sqrt(1 / math.pi) / sqrt(size)

    def wave(order: int, in_phase: Value, ahead: Value) -> Value:
        even, odd = (_sum(square, _hankel(order)[first::2]) for first in (0, 1))
        return height * multiply_add(even, in_phase, odd * inverse * ahead)

    def step(k: Value, here: Value, above: Value) -> list[Value]:
        following = multiply_add(2 * (k + 1) / x, above, -here)
        return [k + 1, where(k < order, above, here), following]

    zeroth, first = wave(0, sine + cosine, sine - cosine), wave(1, sine - cosine, -sine - cosine)
    state = [constant(0, x.dtype), zeroth, where(x < 0, -first, first)]
    last = across_lanes(maximum, order)
    return loop_while(lambda k, *_: k < last, step, state)[1]


def _loop(
    is_live: Callable[..., Value], step: Callable[..., list[Value]], state: list[Value]
) -> list[Value]:
    return loop_while(lambda *items: any_lane(is_live(*items)), step, state)


def _sin_pi(x: Value) -> Value:
    return sin(math.pi * x)


_TRACED = modified_bessel.Arithmetic(
    where, _loop, multiply_add, absolute, rint, sqrt, hypot, exp, expm1, log, log1p, _sin_pi,
    gamma, digamma, trigamma,
)  # fmt: skip


def _of_real_order(name: str) -> Callable[[Value, Value], Value]:
    def kernel(v: Value, x: Value) -> Value:
        v, x = unify(v, x)
        return convert(modified_bessel.FUNCTIONS[name](_TRACED, widened(v), widened(x)), x.dtype)

    kernel.__name__ = name
    return scalar_function(kernel)


for _name in modified_bessel.FUNCTIONS:
    _of_real_order(_name)
