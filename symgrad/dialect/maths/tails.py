"""The logarithms of the tails of the gamma, beta and t distributions, and their quantiles.

The tail that lies away from the mean is a power term over a continued fraction, and the other is
its complement. All is written on jets, which gives the derivatives in the shape parameters.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from symgrad.dialect.maths import jets
from symgrad.dialect.maths.jets import Jet, Part, absolute, log, log1p, polynomial, select, where
from symgrad.dialect.maths.special_coefficients import RECIPROCAL_GAMMA

_LOG_ROOT_TWO_PI = 0.9189385332046728
# Stirling's series, whose next term is negligible from 10 on.
_STIRLING = (
    1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156, -3617 / 122400,
)  # fmt: skip
# Near the mean, a fraction takes a few times the cube root of the shape parameter in terms.
_MOST_TERMS, _MOST_NEWTON_STEPS = 200_000, 200
_TINY, _HUGE = 2.0**-1022, 1e300


def _stirling_error(a: Jet) -> Jet:
    """gammaln(a) less Stirling's formula."""
    inverse = 1 / a
    near = jets.gammaln(a) - (a - 0.5) * log(a) + a - _LOG_ROOT_TWO_PI
    return where(a.value < 10, near, inverse * polynomial(inverse * inverse, _STIRLING))


def _deviance(a: Jet, scale: Jet, x: Jet, excess: Jet) -> Jet:
    """a log(a / m) - excess, for m = scale x and excess = a - m. The two cancel near a = m."""
    ratio = 0.5 * excess / (a - 0.5 * excess)
    square = ratio * ratio
    series = polynomial(square, [2 / odd for odd in range(3, 31, 2)])
    share = a / scale
    quotient = share / x
    fits = (quotient.value > 1e-150) & (quotient.value < 1e150)
    logarithm = log(where(fits, quotient, share)) - where(fits, 0, log(x))
    return where(
        square.value < 1 / 16, ratio * (excess + a * square * series), a * logarithm - excess
    )


def _gamma_power(a: Jet, x: Jet) -> Jet:
    """log(x^a exp(-x) / gamma(a))."""
    return 0.5 * log(a) - _LOG_ROOT_TWO_PI - _stirling_error(a) - _deviance(a, Jet(1.0), x, a - x)


def _beta_power(a: Jet, b: Jet, x: Jet, y: Jet) -> Jet:
    """log(x^a y^b / beta(a, b)), for y = 1 - x."""
    total, excess = a + b, a * y - b * x
    errors = _stirling_error(total) - _stirling_error(a) - _stirling_error(b)
    deviance = _deviance(a, total, x, excess) + _deviance(b, total, y, -excess)
    is_less = a.value < b.value
    spread = where(is_less, a, b) * (where(is_less, b, a) / total)
    return 0.5 * log(spread) - _LOG_ROOT_TWO_PI + errors - deviance


def _fraction(first: Jet, terms: Callable[[Jet], tuple[Jet, Jet]], live: Part) -> Jet:
    """first + p1 / (q1 + p2 / (q2 + ...)), as the sum of Steed's differences."""

    def step(count: Jet, total: Jet, change: Jet, inverse: Jet) -> tuple[Part, list[Jet]]:
        above, below = terms(count)
        carried = above * inverse
        inverse = 1 / (below + where(count.value == 1, 0, carried))
        change = -(carried * inverse * change)
        return jets.is_negligible(change, total), [total + change, change, inverse]

    return jets.iterate(step, [first, Jet(-1.0), Jet(1.0)], live, _MOST_TERMS)


def _small_shape_series(a: Jet, factor: Callable[[Jet], Jet], live: Part) -> Jet:
    """log((1 + a sum(factor(1) ... factor(n) / (a + n))) / gamma(1 + a)), for a up to 1/2."""

    def step(count: Jet, total: Jet, product: Jet) -> tuple[Part, list[Jet]]:
        product = product * factor(count)
        change = product / (a + count)
        return jets.is_negligible(change, total), [total + change, product]

    series = jets.iterate(step, [0 * a, Jet(1.0)], live, _MOST_TERMS)
    reciprocal = a * polynomial(a, RECIPROCAL_GAMMA["float64"])
    return log1p(reciprocal + a * series * (1 + reciprocal))


def _small_gamma_tail(a: Jet, x: Jet, live: Part) -> Jet:
    """The lower tail, as terms that each vanish with a, so that its complement keeps its digits."""
    return a * log(x) + _small_shape_series(a, lambda n: -x / n, live)


def _small_beta_tail(a: Jet, b: Jet, x: Jet, live: Part) -> Jet:
    """Likewise. gammaln(b + a) - gammaln(b) comes from Stirling's series at b + 10."""

    def step(count: Jet, total: Jet) -> tuple[Part, list[Jet]]:
        return count.value >= 10, [total + log1p(a / (b + (count - 1)))]

    far = b + 10
    near_end, far_end = 1 / far, 1 / (far + a)
    # Horner's rule in the squares of the two ends, for the value and the divided difference.
    value, difference = Jet(_STIRLING[-1]), Jet(0.0)
    near_square, far_square = near_end * near_end, far_end * far_end
    for coefficient in reversed(_STIRLING[:-1]):
        value, difference = value * near_square + coefficient, difference * far_square + value
    errors = a * near_end * far_end * (value + far_end * (near_end + far_end) * difference)
    rise = (far - 0.5) * log1p(a / far) - a - errors - jets.iterate(step, [0 * a], live, 10)
    return a * log(x * (far + a)) + rise + _small_shape_series(a, lambda n: (n - b) * x / n, live)


def _with_ends(tail: Jet, is_upper: Part, is_empty: Part, is_full: Part, is_valid: Part) -> Jet:
    """Where the lower tail `is_empty` or `is_full`, the derivatives are 0."""
    end = Jet(select(is_empty ^ is_upper, -math.inf, 0.0))
    invalid = Jet(*[math.nan] * len(tail.parts))
    return where(is_valid & ~(is_empty & is_full), where(is_empty | is_full, end, tail), invalid)


def gamma_tail(is_upper: Part, a: Jet, x: Jet) -> Jet:
    is_valid = (a.value >= 0) & (x.value >= 0)
    is_empty = (x.value == 0) | (a.value == math.inf)
    is_full = (a.value == 0) | (x.value == math.inf)
    live, excess = is_valid & ~is_empty & ~is_full, a - x
    is_above = excess.value <= -1
    is_small = live & ~is_above & (a.value < 0.25)

    def terms(m: Jet) -> tuple[Jet, Jet]:
        # Legendre's fraction above the mean, and the limit of the beta function's below it.
        share = x / (a + (2 * m - 1))
        below = m + m * share + (a + m) / (a + (2 * m + 1)) * (excess + (2 * m + 1))
        above = where(is_above, a - m, (a + (m - 1)) * share * share)
        return m * above, where(is_above, 2 * m + 1 - excess, below)

    first = where(is_above, 1 - excess, a / (a + 1) * (excess + 1))
    tail = _gamma_power(a, x) - log(_fraction(first, terms, live & ~is_small))
    tail = jets.rarely(is_small, lambda: _small_gamma_tail(a, x, is_small), tail)
    tail = where(is_above ^ is_upper, jets.log1mexp(tail), tail)
    return _with_ends(tail, is_upper, is_empty, is_full, is_valid)


def _beta_tail(is_upper: Part, a: Jet, b: Jet, x: Jet, y: Jet) -> Jet:
    """y is 1 - x, which the caller may know to more digits than the subtraction gives."""
    is_valid = (a.value >= 0) & (b.value >= 0) & (x.value >= 0) & (y.value >= 0)
    is_valid = is_valid & ((a.value != b.value) | ((a.value > 0) & (a.value < math.inf)))
    is_empty = (x.value == 0) | ((y.value > 0) & ((a.value == math.inf) | (b.value == 0)))
    is_full = (y.value == 0) | ((x.value > 0) & ((b.value == math.inf) | (a.value == 0)))
    is_above = (a.value + 1) * y.value < (b.value + 1) * x.value
    a, b, x, y = (where(is_above, new, old) for old, new in ((a, b), (b, a), (x, y), (y, x)))
    excess, total = a * y - b * x + 1, a + b

    def terms(m: Jet) -> tuple[Jet, Jet]:
        # DiDonato and Morris's form (1992), in which nothing cancels when x is near 1.
        share = x / (a + (2 * m - 1))
        common = m * ((b - m) * share)
        below = m + common + (a + m) / (a + (2 * m + 1)) * (excess + m * (1 + y))
        return (total + (m - 1)) * share * (a + (m - 1)) * common, below

    live = is_valid & ~is_empty & ~is_full
    is_small = live & (a.value < 0.1)
    fraction = _fraction(a / (a + 1) * excess, terms, live & ~is_small)
    tail = _beta_power(a, b, x, y) - log(fraction)
    tail = jets.rarely(is_small, lambda: _small_beta_tail(a, b, x, is_small), tail)
    tail = where(is_above ^ is_upper, jets.log1mexp(tail), tail)
    return _with_ends(tail, is_upper, is_empty, is_full, is_valid)


def beta_tail(is_upper: Part, a: Jet, b: Jet, x: Jet) -> Jet:
    return _beta_tail(is_upper, a, b, x, 1 - x)


def _student_parts(df: Jet, t: Jet) -> tuple[Jet, Jet, Jet]:
    """df made finite, t^2 / df for a t that is held short of overflow, and log(t / that t)."""
    df, size = where(df.value == math.inf, 1e100, df), Jet(absolute(t.value))
    most = Jet(1e50 * jets.sqrt(Jet(df.value)).value)
    is_held = (size.value > most.value) & (size.value < math.inf)
    held = where(is_held, most, size)
    return df, held / df * held, where(is_held, log(size) - log(most), 0)


def student_tail(is_upper: Part, df: Jet, t: Jet) -> Jet:
    df, odds, beyond = _student_parts(df, t)
    x = 1 / (1 + odds)
    tail = _beta_tail(df.value < 0, 0.5 * df, Jet(0.5), x, odds * x) - df * beyond - math.log(2)
    tail = where((t.value > 0) ^ is_upper, jets.log1mexp(tail), tail)
    is_valid = (df.value > 0) & (t.value == t.value)
    return _with_ends(tail, is_upper, t.value == -math.inf, t.value == math.inf, is_valid)


def _at_zero(a: Jet, if_one: Jet | float) -> Jet:
    """The logarithm of a density that goes as x^(a - 1), at x = 0."""
    return where(a.value == 1, if_one, (1 - a) * math.inf)


def gamma_density(a: Jet, x: Jet) -> Jet:
    usual = where(x.value == 0, _at_zero(a, 0), _gamma_power(a, x) - log(x))
    is_flat = (x.value == math.inf) | (a.value == math.inf) | (a.value == 0)
    return where((a.value >= 0) & (x.value >= 0), where(is_flat, -math.inf, usual), math.nan)


def beta_density(a: Jet, b: Jet, x: Jet) -> Jet:
    usual = _beta_power(a, b, x, 1 - x) - log(x * (1 - x))
    is_zero = x.value == 0
    end = _at_zero(where(is_zero, a, b), log(where(is_zero, b, a)))
    is_flat = (a.value == 0) | (b.value == 0) | ((a + b).value == math.inf)
    value = where(is_flat, -math.inf, where(is_zero | (x.value == 1), end, usual))
    return where((a.value >= 0) & (b.value >= 0) & (x.value >= 0) & (x.value <= 1), value, math.nan)


def student_density(df: Jet, t: Jet) -> Jet:
    df, odds, beyond = _student_parts(df, t)
    a = 0.5 * df
    peak = a * log1p(1 / df) - 0.5 + _stirling_error(a + 0.5) - _stirling_error(a)
    return peak - _LOG_ROOT_TWO_PI - (df + 1) * (0.5 * log1p(odds) + beyond)


def _root(
    tail_and_power: Callable[[Part, Jet], tuple[Jet, Jet]], p: Jet, start: Jet, most: Jet,
    is_valid: Part,
) -> Jet:  # fmt: skip
    """The positive number at which the lower tail is p, by Newton's method on the lesser tail.

    The logarithm of either tail is concave in that of the number, so any start converges.
    """
    is_upper = p.value > 0.5
    target = log(where(is_upper, 1 - p, p))

    def step(_: Jet, old: Jet) -> tuple[Part, list[Jet]]:
        tail, power = tail_and_power(is_upper, old)
        miss = tail - target
        leap = where(is_upper, miss, -miss) * jets.exp(tail - power)
        # A longer leap could land where the tail is so small that its slope has no digits.
        new = old * jets.exp(where(leap.value < -20, -20, where(leap.value > 20, 20, leap)))
        new = where(new.value < _TINY, _TINY, where(new.value > most.value, most, new))
        moves = absolute((new - old).value) > 2.0**-50 * old.value
        return ~(moves & (absolute(miss.value) > 1e-9)), [new]

    live = is_valid & (p.value > 0) & (p.value < 1)
    root = jets.iterate(step, [start], live, _MOST_NEWTON_STEPS)
    root = where(p.value == 1, math.inf, where((p.value == 0) | (root.value <= _TINY), 0, root))
    return where(is_valid & (p.value >= 0) & (p.value <= 1), root, math.nan)


def gamma_quantile(a: Jet, p: Jet) -> Jet:
    def tail_and_power(is_upper: Part, x: Jet) -> tuple[Jet, Jet]:
        return gamma_tail(is_upper, a, x), _gamma_power(a, x)

    most = a + 10 * jets.sqrt(a) + 50
    return _root(tail_and_power, p, a, most, (a.value > 0) & (a.value < math.inf))


def beta_quantile(a: Jet, b: Jet, p: Jet) -> Jet:
    def tail_and_power(is_upper: Part, odds: Jet) -> tuple[Jet, Jet]:
        x, y = odds / (1 + odds), 1 / (1 + odds)
        return _beta_tail(is_upper, a, b, x, y), _beta_power(a, b, x, y)

    is_valid = (a.value > 0) & (b.value > 0) & ((a + b).value < math.inf)
    odds = _root(tail_and_power, p, a / b, Jet(_HUGE), is_valid)
    return where(odds.value == math.inf, 1, odds / (1 + odds))
