"""The modified Bessel functions I and K of any real order v, with their derivatives.

R = hypot(v, x) chooses the method. A large R takes Debye's expansion. Below that, I is a series of
positive terms, and K is an integral by the trapezoidal rule. So every loop is short.

SciPy has no derivatives by the order. So the methods are written once, for any `Arithmetic`, and
NumPy runs them as the reference too.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

Number: TypeAlias = Any  # A traced value, or a NumPy array.
# The parts of a result are [exponent, factor, ...]: the scaled function is factor * exp(exponent).
# By "v", the first two derivatives of its logarithm follow. By "x", see `i_parts` and `k_parts`.
Parts: TypeAlias = list[Number]
By: TypeAlias = Literal["x", "v"] | None
Polynomial: TypeAlias = dict[tuple[int, int], float]

_FAR, _DEBYE_TERMS = 40, 12
_REFLECTED_BELOW = -0.9  # Nearer to -1, the derivatives of the series cancel.
_LEAST_EXPONENT, _MOST_NODES = -42, 8000


class Arithmetic(NamedTuple):
    """Elementwise functions of float64. `loop` replaces a state while any item is live."""

    where: Callable[..., Number]
    loop: Callable[[Callable[..., Number], Callable[..., Parts], Parts], Parts]
    multiply_add: Callable[[Number, Number, Number], Number]
    absolute: Callable[[Number], Number]
    rint: Callable[[Number], Number]
    sqrt: Callable[[Number], Number]
    hypot: Callable[[Number, Number], Number]
    exp: Callable[[Number], Number]
    expm1: Callable[[Number], Number]
    log: Callable[[Number], Number]
    log1p: Callable[[Number], Number]
    sin_pi: Callable[[Number], Number]  # For |x| <= 1/2.
    gamma: Callable[[Number], Number]
    digamma: Callable[[Number], Number]
    trigamma: Callable[[Number], Number]


def _patched(m: Arithmetic, is_rare: Number, unusual: Callable[[], Parts], usual: Parts) -> Parts:
    """`where` for each part, except that `unusual` runs only if some item needs it."""

    def once(is_due: Number, *parts: Number) -> Parts:
        pairs = zip(unusual(), parts, strict=True)
        return [is_due & False, *(m.where(is_rare, *pair) for pair in pairs)]

    return m.loop(lambda is_due, *_: is_due, once, [is_rare, *usual])[1:]


@functools.cache
def _debye_polynomial(wrt: str = "") -> Polynomial:
    """The sum of u_k(p) / v^k, as {(j, k): the weight of p^j t^k}, for p = v / R and t = 1 / R.

    Each letter of `wrt` differentiates it: "v" by v, and "x" by x^2 / 2.
    """
    result: Polynomial = defaultdict(float)
    if wrt:
        for (j, k), weight in _debye_polynomial(wrt[1:]).items():
            result[(j, k + 2) if wrt[0] == "x" else (j + 1, k + 1)] -= (j + k) * weight
            if wrt[0] == "v" and j:
                result[j - 1, k + 1] += j * weight
        return result
    result[0, 0] = 1
    for k in range(_DEBYE_TERMS):
        for j in range(0, 2 * k + 1, 2):
            n = j + k
            result[j, k + 1] += result[j, k] * (n / 2 + 1 / (8 * (n + 1)))
            result[j + 2, k + 1] -= result[j, k] * (n / 2 + 5 / (8 * (n + 3)))
    return result


def _debye_sum(m: Arithmetic, wrt: str, p: Number, t: Number) -> Number:
    weights, square, total = _debye_polynomial(wrt), p * p, 0.0
    for power in reversed(range(max(k for _, k in weights) + 1)):
        row = [weights[key] for key in sorted(weights, reverse=True) if key[1] == power]
        term = functools.reduce(lambda a, b: m.multiply_add(a, square, b), row or [0.0])
        total = m.multiply_add(total, t, term)
    return total * p if wrt == "v" else total


def _saddle(m: Arithmetic, v: Number, x: Number, radius: Number) -> Parts:
    """Where v t - x (cosh(t) - 1) is greatest, its value there, and R - x. v is not negative."""
    gap = v * (v / radius) / (1 + x / radius)
    quotient = (v + gap) / x
    place = _patched(
        m, quotient == math.inf, lambda: [m.log(v + gap) - m.log(x)], [m.log1p(quotient)]
    )[0]
    return [place, v * place - gap, gap]


def _debye(m: Arithmetic, sign: int, v: Number, x: Number, radius: Number, by: By) -> Parts:
    """The sign is 1 for I, and -1 for K."""
    place, height, gap = _saddle(m, v, x, radius)
    p, t = v / radius, 1 / radius
    total = _debye_sum(m, "", p, sign * t)
    parts = [-sign * height, total * math.sqrt(0.5 * math.pi**-sign) / m.sqrt(radius)]
    if by == "v":
        first = sign * _debye_sum(m, "v", p, sign * t) / total
        second = _debye_sum(m, "vv", p, sign * t) / total - first * first
        parts += [first - sign * place - 0.5 * p * t, second + (p * p - 0.5) * t * t - sign * t]
    if by == "x":
        bend = _debye_sum(m, "x", p, sign * t) / total
        rest = bend * x - 0.5 * (x * t) * t
        if sign < 0:
            return [*parts, rest - gap / x]
        ratio = x * t / (1 + p) + rest
        quotient = t / (1 + p) + (bend - 0.5 * t * t)
        parts += [ratio, quotient, rest - (p + gap * t) / (1 + p)]
    return parts


def _series(m: Arithmetic, v: Number, x: Number, by: By) -> Parts:
    """I = (x / 2)^v / gamma(v + 1) times a sum, whose terms are weights for the derivatives."""
    square, zero = 0.25 * x * x, 0.0 * x

    def is_live(k: Number, term: Number, *_: Number) -> Number:
        return term > 0

    def step(k: Number, term: Number, total: Number, *sums: Number) -> Parts:
        inverse = 1 / (k * (v + k))
        share, total, more = k * inverse, total + term, []
        if by == "x":
            more = [sums[0] + term * share]
        if by == "v":  # `first` and `second` are the derivatives of the term's logarithm.
            mean, moment, first, second = sums
            more = [mean + term * first, moment + term * (first * first + second)]
            more += [first - share, second + share * share]
        following = term * (square * inverse)
        return [k + 1, m.where(following > 1e-18 * total, following, 0.0), total, *more]

    start = [zero + 1, zero + 1, zero, *[zero] * {None: 0, "x": 1, "v": 4}[by]]
    _, _, total, *sums = m.loop(is_live, step, start)
    logarithm = m.log(x) - math.log(2)
    parts = [m.where(v == 0, 0.0, v * logarithm) - x, total / m.gamma(v + 1)]
    if by == "x":
        quotient = 0.5 * sums[0] / total
        parts += [x * quotient, quotient, x * quotient - 1]
    if by == "v":
        mean = sums[0] / total
        parts += [logarithm - m.digamma(v + 1) + mean]
        parts += [sums[1] / total - mean * mean - m.trigamma(v + 1)]
    return parts


def _integral(m: Arithmetic, v: Number, x: Number, by: By) -> Parts:
    """2 K is the integral of exp(v t - x cosh(t)). The derivatives by v are the cumulants of t.

    At a distance s from the saddle, the exponent has changed by v s - A expm1(s) - B expm1(-s),
    where A = (R + v) / 2 and B = (R - v) / 2. The nodes go out from there on both sides at once.
    """
    radius, zero = m.hypot(v, x), 0.0 * x
    place, height, _ = _saddle(m, v, x, radius)
    width = 0.65 / m.sqrt(radius + 8)
    # exp(s) would overflow for a tiny x, so the state holds sqrt(2 A) expm1(s / 2) and its like.
    a = m.sqrt(radius + v)
    b, rise = x / a, m.expm1(0.5 * width)
    fall, big, small = -rise / (1 + rise), 0.5 * a * a, 0.5 * b * b

    def is_live(k: Number, weight: Number, *_: Number) -> Number:
        return (weight > 0) & (k < _MOST_NODES)

    def step(
        k: Number, _: Number, up_a: Number, up_b: Number, down: Number, *sums: Number
    ) -> Parts:
        s = k * width
        up_a, up_b = up_a + (up_a + a) * rise, up_b + (up_b + b) * rise
        down = down + (down + 1) * fall
        shrunk, grown = down * (down + 2), up_b * (0.5 * up_b + b)
        exponents = v * s - up_a * (0.5 * up_a + a) - small * shrunk, -v * s - big * shrunk - grown
        right, left = (
            m.where(item > _LEAST_EXPONENT, m.exp(m.where(item > -99, item, -99.0)), 0.0)
            for item in exponents
        )
        terms = [right + left]
        if by == "x":
            terms += [right * small * (1 + shrunk) + m.where(left > 0, left * (small + grown), 0.0)]
        if by == "v":
            terms += [(right - left) * s, terms[0] * s * s]
        totals = [total + term for total, term in zip(sums, terms, strict=True)]
        return [k + 1, terms[0], up_a, up_b, down, *totals]

    start = [zero + 1, zero + 1, zero, zero, zero, zero + 1]
    start += {None: [], "x": [small], "v": [zero, zero]}[by]
    total, *sums = m.loop(is_live, step, start)[5:]
    parts = [height, 0.5 * width * total]
    if by == "x":
        parts += [(x - v - 2 * sums[0] / total) / x]
    if by == "v":
        mean = sums[0] / total
        parts += [place + mean, sums[1] / total - mean * mean]
    return parts


def _positive_k(m: Arithmetic, v: Number, x: Number, by: By) -> Parts:
    radius = m.hypot(v, x)
    is_near = (radius < _FAR) & (x > 0)
    # Where a method does not apply, NaN ends its loop at once.
    near = _integral(m, v, m.where(is_near, x, math.nan), by)
    return _patched(m, radius >= _FAR, lambda: _debye(m, -1, v, x, radius, by), near)


def k_parts(m: Arithmetic, v: Number, x: Number, by: By) -> Parts:
    """Those of kve. By "x", the derivative of its logarithm follows."""
    order = m.absolute(v)
    parts = _positive_k(m, order, x, by)
    at_pole = [math.inf, 1.0, *{None: [], "x": [-math.inf], "v": [math.inf, math.nan]}[by]]
    parts = [m.where(x == 0, *pair) for pair in zip(at_pole, parts, strict=True)]
    parts[1] = m.where(x == math.inf, math.nan, parts[1])  # As in SciPy.
    if by == "v":
        parts[2] = m.where((v == 0) & (x >= 0), 0.0, m.where(v < 0, -parts[2], parts[2]))
    return parts


def is_odd(m: Arithmetic, whole: Number) -> Number:
    return m.rint(0.5 * whole) != 0.5 * whole


def _reflected(m: Arithmetic, a: Number, x: Number, of_i: Parts, by: By) -> Parts:
    """I(-a) = I(a) + 2 / pi sin(pi a) K(a)."""
    of_k, rest = _positive_k(m, a, x, by), a - m.rint(a)
    flip = m.where(is_odd(m, m.rint(a)), -1.0, 1 + 0.0 * a)
    sine, k_exponent = flip * m.sin_pi(rest) * (2 / math.pi), of_k[0] - 2 * x
    exponent = m.where((k_exponent > of_i[0]) & (sine != 0), k_exponent, of_i[0])
    i, k = of_i[1] * m.exp(of_i[0] - exponent), of_k[1] * m.exp(k_exponent - exponent)
    k_term = m.where(sine == 0, 0.0, sine * k)
    factor = i + k_term
    parts = [exponent, factor]
    if by == "x":
        excess = (i * (of_i[4] + 2 * a / x) + k_term * (of_k[2] - 2 + a / x)) / factor
        parts += [1 + excess, (1 + excess) / x, excess]
    if by == "v":
        turning = 2 * flip * m.sin_pi(0.5 - m.absolute(rest)) * k
        first = (i * of_i[2] + k_term * of_k[2] + turning) / factor
        i_gap, k_gap = of_i[2] - first, of_k[2] - first
        second = i * (of_i[3] + i_gap * i_gap) + k_term * (of_k[3] + k_gap * k_gap - math.pi**2)
        parts += [-first, (second + 2 * turning * k_gap) / factor]
    return parts


def i_parts(m: Arithmetic, v: Number, x: Number, by: By) -> Parts:
    """Those of ive. By "x", r = I(v + 1) / I(v) follows, then r / x, and r(|x|) - 1."""
    size, is_whole = m.absolute(x), v == m.rint(v)
    radius = m.hypot(v, size)
    is_mirrored = (v < _REFLECTED_BELOW) | ((v < 0) & (radius >= _FAR))
    order = m.where(is_mirrored, -v, v)
    parts = _series(m, order, m.where(radius < _FAR, size, math.nan), by)
    parts = _patched(m, radius >= _FAR, lambda: _debye(m, 1, order, size, radius, by), parts)
    is_reflected = is_mirrored if by else is_mirrored & ~is_whole
    parts = _patched(
        m, is_reflected, functools.partial(_reflected, m, order, size, parts, by), parts
    )
    # At 0, a negative order has a pole with the sign of gamma(v + 1).
    is_pole = (x == 0) & (v < 0) & ~is_whole
    is_zero = (x == 0) & (v != 0) & (v == v) | (v == math.inf) & (size < math.inf)
    nearest = m.rint(v)
    is_negative = is_pole & (is_odd(m, nearest) == (v < nearest)) | (x < 0) & is_odd(m, v)
    parts[0] = m.where(is_pole, math.inf, m.where(is_zero, -math.inf, parts[0]))
    parts[1] = m.where(is_zero, 1.0, parts[1])
    parts[1] = m.where(is_negative, -parts[1], parts[1])
    if by == "x":
        is_limit = (size == math.inf) & (m.absolute(v) < math.inf)
        parts[2:] = [
            m.where(is_limit, *pair) for pair in zip((1.0, 0.0, 0.0), parts[2:], strict=True)
        ]
        parts[2] = m.where(x < 0, -parts[2], parts[2])
    parts[1] = m.where(size == math.inf, math.nan, parts[1])  # As in SciPy.
    # For a negative x, only the whole orders are real.
    is_complex = x < 0 if by == "v" else (x < 0) & ~is_whole
    return [m.where(is_complex, math.nan, part) for part in parts]


def value(m: Arithmetic, parts: Parts, shift: Number = 0.0) -> Number:
    """The scaled function times exp(shift), which is in range whenever the product is."""
    root = m.exp(0.5 * (parts[0] + shift))
    return parts[1] * root * root


def log_size(m: Arithmetic, parts: Parts, shift: Number = 0.0) -> Number:
    return parts[0] + shift + m.log(m.absolute(parts[1]))


def iv(m: Arithmetic, v: Number, x: Number) -> Number:
    return value(m, i_parts(m, v, x, None), m.absolute(x))


def _scaled_i(m: Arithmetic, v: Number, x: Number) -> Parts:
    """SciPy's ive is NaN at the poles of iv."""
    exponent, factor = i_parts(m, v, x, None)
    return [m.where((x == 0) & (exponent == math.inf), math.nan, exponent), factor]


def iv_sign(m: Arithmetic, v: Number, x: Number) -> Number:
    """1 or -1, also where iv is 0 or NaN."""
    usual = m.where((x < 0) & is_odd(m, v), -1.0, m.where(v == v, 1.0, v))
    is_mixed = (v < -1) & (v != m.rint(v))
    factor = _patched(m, is_mixed, lambda: [i_parts(m, v, x, None)[1]], [usual])[0]
    return m.where(factor < 0, -1.0, m.where(factor > 0, 1.0, factor))


def _k_at_infinity(m: Arithmetic, v: Number, x: Number, limit: float, usual: Number) -> Number:
    return m.where((x == math.inf) & (m.absolute(v) < math.inf), limit, usual)


# Each is a scalar function of kernels, and a row of the scalar table.
FUNCTIONS: dict[str, Callable[[Arithmetic, Number, Number], Number]] = {
    "iv": iv,
    "ive": lambda m, v, x: value(m, _scaled_i(m, v, x)),
    "iv_sign": iv_sign,
    "log_iv": lambda m, v, x: log_size(m, i_parts(m, v, x, None), m.absolute(x)),
    "log_ive": lambda m, v, x: log_size(m, _scaled_i(m, v, x)),
    "iv_ratio": lambda m, v, x: i_parts(m, v, x, "x")[2],
    "iv_quotient": lambda m, v, x: i_parts(m, v, x, "x")[3],
    "iv_excess": lambda m, v, x: i_parts(m, v, x, "x")[4],
    "log_iv_dv": lambda m, v, x: i_parts(m, v, x, "v")[2],
    "log_iv_dv2": lambda m, v, x: i_parts(m, v, x, "v")[3],
    "kv": lambda m, v, x: _k_at_infinity(m, v, x, 0.0, value(m, k_parts(m, v, x, None), -x)),
    "kve": lambda m, v, x: value(m, k_parts(m, v, x, None)),
    "log_kv": lambda m, v, x: _k_at_infinity(
        m, v, x, -math.inf, log_size(m, k_parts(m, v, x, None), -x)
    ),
    "log_kve": lambda m, v, x: log_size(m, k_parts(m, v, x, None)),
    "log_kve_dx": lambda m, v, x: _k_at_infinity(m, v, x, 0.0, k_parts(m, v, x, "x")[2]),
    "log_kv_dv": lambda m, v, x: _k_at_infinity(m, v, x, 0.0, k_parts(m, v, x, "v")[2]),
    "log_kv_dv2": lambda m, v, x: _k_at_infinity(m, v, x, 0.0, k_parts(m, v, x, "v")[3]),
}
