"""Fits the tables in symgrad.dialect.maths.coefficients and special_coefficients.

    python -m tests.dialect.fit_coefficients [NAME ...]

To fit a new table, add a row to ROWS, and raise its degree until the error is small enough.
"""

import sys
import textwrap
from collections.abc import Callable
from functools import partial, reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np
from mpmath import MPContext

# A context of its own leaves the precision of other tests alone.
mp = MPContext()
mp.dps = 60


class Method(NamedTuple):
    points: int  # The error is minimised over this many Chebyshev points.
    slack: float  # The exchange ends when the greatest error is within this factor of level.
    rounded_early: int  # This many terms are rounded in turn, so that the rest can make up for it.


ELEMENTARY = Method(240, 1 + 1e-9, 3)
# Without their first terms, polynomials around 0 have no best fit that alternates.
AROUND_ZERO = Method(240, 1 + 1e-9, 0)
SPECIAL = Method(200, 1.05, 0)


class Row(NamedTuple):
    name: str
    dtype: str
    # From the table's argument, gives its ideal value and the weight of an error in that. The
    # weight makes it the relative error of the whole function, unless a comment says otherwise.
    # A small floor that is added to a weight keeps the fit in hand where that would vanish.
    target: Callable
    interval: tuple
    degrees: tuple  # One for a polynomial. For a ratio, above and below the line.
    error: float  # A bound on the weighted error of the rounded table, in epsilons of the dtype.
    method: Method


def odd(function, square):
    """function(x) = x + x^3 P(x^2)."""
    x = mp.sqrt(square)
    value = function(x)
    return (value - x) / x**3, x**3 / value


def curved(function, x):
    """function(x) = x + x^2 P(x)."""
    value = function(x)
    return (value - x) / x**2, x**2 / value


def log_ratio(square):
    """log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2), with the error relative to 2 s."""
    return 2 * odd(mp.atanh, square)[0], square / 2


def log_ratio_tail(square):
    """log((1 + s) / (1 - s)) = 2 s + 2/3 s^3 + s^5 P(s^2), with the error relative to 2 s."""
    return (log_ratio(square)[0] - mp.mpf(2) / 3) / square, square**2 / 2


def cos(square):
    """cos(r) = 1 + r^2 P(r^2)."""
    value = mp.cos(mp.sqrt(square))
    return (value - 1) / square, square / value


def erf(floor, x):
    """erf(x) = 1 - exp(-x - x P(x))."""
    tail = mp.erfc(x)
    return -mp.log(tail) / x - 1, x * tail / (1 - tail) + floor


def erfcx(scale, argument):
    """erfcx(x) = (1/2 + t P(2 t - 1)) / (1/2 + x), for t = x / (x + scale)."""
    share = (argument + 1) / 2
    x = scale * share / (1 - share)
    above = mp.erfc(x) * mp.exp(x * x) * (x + 0.5)
    return (above - 0.5) / share, (share + 0.05) / above


def erfinv_centre(argument):
    """erfinv(x) = x + x P(w - 2), for w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-argument - 2))
    value = mp.erfinv(x)
    return value / x - 1, x / value


def erfinv_tail(argument):
    """erfinv(x) = s + R(s - 2.5), for s = sqrt(-log(1 - x^2))."""
    root = argument + 2.5
    value = mp.erfinv(mp.sqrt(-mp.expm1(-root * root)))
    return value - root, 1 / value


def gammaln(x):
    """gammaln(x) = (x - 1) (x - 2) / (1 / Euler's constant + (x - 1) R(x))."""
    below = (x - 1) * (x - 2) / mp.loggamma(x)
    return (below - 1 / mp.euler) / (x - 1), (abs(x - 1) + 0.1) / below


def stirling(square):
    """gammaln(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x, with absolute error."""
    x = 1 / mp.sqrt(square)
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x, 1 / x


def reciprocal_gamma(fraction):
    """1 / gamma(1 + f) = 1 + f P(f)."""
    value = mp.rgamma(1 + fraction)
    return (value - 1) / fraction, (abs(fraction) + 0.05) / value


DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)
DIGAMMA_FACTOR_AT_QUARTER = mp.digamma(0.25) * 0.25 / (0.25 - DIGAMMA_ROOT)


def digamma(x):
    """digamma(x) = (x - root) (c + (x - 1/4) R(x)) / x, where c makes it exact at 1/4."""
    factor = mp.digamma(x) * x / (x - DIGAMMA_ROOT)
    return (factor - DIGAMMA_FACTOR_AT_QUARTER) / (x - 0.25), (abs(x - 0.25) + 0.1) / factor


def digamma_tail(square):
    """digamma(x) = log(x) - 1 / (2 x) - P(1 / x^2) / x^2."""
    x = 1 / mp.sqrt(square)
    value = mp.digamma(x)
    return (mp.log(x) - 0.5 / x - value) / square, square / value


def trigamma(step):
    """polygamma(1, 1 + x) = 1 / (x + 1/2 + t R(t)), for t = 1 / (1 + x)."""
    x = 1 / step - 1
    value = mp.polygamma(1, 1 + x)
    return (1 / value - x - 0.5) / step, step * value


expm1, log1p = (partial(curved, function) for function in (mp.expm1, mp.log1p))
sinh, sin, arcsin, arctan = (partial(odd, item) for item in (mp.sinh, mp.sin, mp.asin, mp.atan))
sin_pi = partial(odd, lambda rest: mp.sinpi(rest) / mp.pi)

ROWS = [
    Row("EXP", "float32", expm1, (-0.3467, 0.3467), (4,), 0.15, AROUND_ZERO),
    Row("EXP", "float64", expm1, (-0.3467, 0.3467), (9,), 0.16, AROUND_ZERO),
    Row("LOG_NEAR_ONE", "float32", log1p, (-0.2929, 0.41422), (7,), 0.29, AROUND_ZERO),
    Row("LOG_UP_TO_TWO", "float32", log1p, (0, 1), (8,), 0.072, ELEMENTARY),
    Row("LOG_RATIO_NEAR_ONE", "float64", log_ratio, (0, 0.02944), (6,), 0.0057, ELEMENTARY),
    Row("LOG_RATIO_UP_TO_TWO", "float64", log_ratio, (0, 1 / 9), (9,), 0.0061, ELEMENTARY),
    Row("LOG_RATIO_TAIL", "float64", log_ratio_tail, (0, 0.02944), (7,), 3.5e-7, ELEMENTARY),
    Row("SINH", "float32", sinh, (0, 1), (2,), 0.21, ELEMENTARY),
    Row("SINH", "float64", sinh, (0, 1), (6,), 0.0012, ELEMENTARY),
    Row("SIN", "float32", sin, (0, 0.79**2), (2,), 0.036, ELEMENTARY),
    Row("SIN", "float64", sin, (0, 0.79**2), (5,), 0.019, ELEMENTARY),
    Row("COS", "float32", cos, (0, 0.79**2), (3,), 0.0011, ELEMENTARY),
    Row("COS", "float64", cos, (0, 0.79**2), (6,), 0.00029, ELEMENTARY),
    Row("ARCSIN", "float32", arcsin, (0, 0.25), (4,), 0.042, ELEMENTARY),
    Row("ARCSIN", "float64", arcsin, (0, 0.25), (11,), 0.068, ELEMENTARY),
    Row("ARCTAN", "float32", arctan, (0, 1), (7,), 0.17, ELEMENTARY),
    Row("ARCTAN", "float64", arctan, (0, 1), (19,), 0.12, ELEMENTARY),
    Row("ERF", "float32", partial(erf, 5e-7), (0, 4), (7,), 0.33, SPECIAL),
    Row("ERF", "float64", partial(erf, 1e-15), (0, 6), (22,), 0.37, SPECIAL),
    Row("ERFCX", "float32", partial(erfcx, 2), (-1, 1), (10,), 0.27, SPECIAL),
    Row("ERFCX", "float64", partial(erfcx, 4), (-1, 1), (22,), 0.28, SPECIAL),
    Row("ERFINV_CENTRE", "float32", erfinv_centre, (-2, 4.25), (10,), 0.12, SPECIAL),
    Row("ERFINV_CENTRE", "float64", erfinv_centre, (-2, 4.25), (23,), 0.18, SPECIAL),
    Row("ERFINV_TAIL", "float32", erfinv_tail, (0, 1.5), (2, 3), 0.05, SPECIAL),
    Row("ERFINV_TAIL", "float64", erfinv_tail, (0, 3.51), (9, 9), 0.24, SPECIAL),
    Row("GAMMALN", "float32", gammaln, (0.5, 6), (4, 4), 0.24, SPECIAL),
    Row("GAMMALN", "float64", gammaln, (0.5, 6), (9, 10), 0.23, SPECIAL),
    Row("STIRLING", "float32", stirling, (0, 1 / 36), (1,), 0.055, SPECIAL),
    Row("STIRLING", "float64", stirling, (0, 1 / 36), (6,), 0.012, SPECIAL),
    Row("RECIPROCAL_GAMMA", "float64", reciprocal_gamma, (-0.5, 0.5), (13,), 0.26, SPECIAL),
    Row("SIN_PI", "float32", sin_pi, (0, 0.25), (3,), 0.15, SPECIAL),
    Row("SIN_PI", "float64", sin_pi, (0, 0.25), (7,), 0.12, SPECIAL),
    Row("DIGAMMA", "float32", digamma, (0, 4), (3, 4), 0.2, SPECIAL),
    Row("DIGAMMA", "float64", digamma, (0, 4), (7, 7), 0.16, SPECIAL),
    Row("DIGAMMA_TAIL", "float32", digamma_tail, (0, 1 / 16), (1,), 0.18, SPECIAL),
    Row("DIGAMMA_TAIL", "float64", digamma_tail, (0, 1 / 16), (7,), 0.14, SPECIAL),
    Row("TRIGAMMA", "float32", trigamma, (0, 1), (3, 3), 0.13, SPECIAL),
    Row("TRIGAMMA", "float64", trigamma, (0, 1), (7, 8), 0.078, SPECIAL),
]


def table_names(row):
    return [row.name] if len(row.degrees) == 1 else [f"{row.name}_ABOVE", f"{row.name}_BELOW"]


def sample(row, count):
    """(argument, value, weight) at Chebyshev points. An even count avoids 0 / 0 in the middle."""
    low, high = map(mp.mpf, row.interval)
    cosines = (mp.cospi(mp.mpf(place + 0.5) / count) for place in range(count))
    points = ((low + high - (high - low) * cosine) / 2 for cosine in cosines)
    return [(x, value, abs(weight)) for x in points for value, weight in [row.target(x)]]


def polynomial(terms, x):
    return reduce(lambda total, term: total * x + term, reversed(terms), 0)


def errors(samples, above, below=(1,)):
    return [weight * (polynomial(above, x) / polynomial(below, x) - y) for x, y, weight in samples]


def greatest_error(row, samples, tables):
    """In epsilons of the dtype."""
    exact = ([mp.mpf(float(term)) for term in np.array(table, row.dtype)] for table in tables)
    return float(max(map(abs, errors(samples, *exact)))) / float(np.finfo(row.dtype).eps)


def level(reference, fixed, count, below):
    """Solves for `count` more terms above, and those below, so that the errors alternate evenly."""
    # A ratio's equations are made linear by taking the denominator of the time before.
    for _ in range(3 if len(below) > 1 else 1):
        matrix = [
            [x ** (len(fixed) + power) for power in range(count)]
            + [-value * x**power for power in range(1, len(below))]
            + [(-1) ** place * polynomial(below, x) / weight]
            for place, (x, value, weight) in enumerate(reference)
        ]
        *terms, error = mp.lu_solve(matrix, [y - polynomial(fixed, x) for x, y, _ in reference])
        below = [1, *terms[count:]]
    return fixed + terms[:count], below, abs(error)


def peaks(signed, count):
    """The places of `count` of the greatest errors, with alternating signs."""
    runs = groupby(range(len(signed)), lambda place: signed[place] > 0)
    places = [max(run, key=lambda place: abs(signed[place])) for _, run in runs]
    while len(places) > count:
        sizes = [abs(signed[place]) for place in places]
        least = sizes.index(min(sizes))
        if len(places) == count + 1 or least in (0, len(places) - 1):
            del places[0 if sizes[0] < sizes[-1] else -1]
        else:
            # Inner peaks go in pairs, so that the signs still alternate.
            first = least - 1 if sizes[least - 1] < sizes[least + 1] else least
            del places[first : first + 2]
    return places


def remez(row, samples, fixed):
    """The terms above the line, which start with those that are fixed, and the terms below it."""
    count, below = row.degrees[0] + 1 - len(fixed), [1] + [0] * sum(row.degrees[1:])
    size = count + len(below)
    places = [round(turn * (len(samples) - 1) / (size - 1)) for turn in range(size)]
    for _ in range(40):
        above, below, error = level([samples[place] for place in places], fixed, count, below)
        signed = errors(samples, above, below)
        if max(map(abs, signed)) <= row.method.slack * error:
            return above, below
        places = peaks(signed, size)
        if len(places) < size:
            break
    raise ArithmeticError(f"{row.name} in {row.dtype} does not converge: try other degrees")


def fit(row):
    """The tables of table_names(row), in its dtype."""
    samples, rounded, fixed = sample(row, row.method.points), np.dtype(row.dtype).type, []
    for place in range(min(row.method.rounded_early, row.degrees[0])):
        fixed.append(mp.mpf(float(rounded(remez(row, samples, fixed)[0][place]))))
    tables = remez(row, samples, fixed)[: len(row.degrees)]
    return [tuple(map(rounded, table)) for table in tables]


def source(name, by_dtype):
    lines, indent = [f"{name} = {{"], " " * 8
    for dtype, table in by_dtype.items():
        text = " ".join(f"{term!s}," for term in table)
        body = textwrap.fill(text, 100, initial_indent=indent, subsequent_indent=indent)
        lines += [f'    "{dtype}": (', body, "    ),"]
    return "\n".join([*lines, "}  # fmt: skip"])


def report(rows):
    """Fits rows of one name, and gives their errors as comments, and then their source."""
    lines, tables = [], {}
    for row in rows:
        fitted = fit(row)
        error = greatest_error(row, sample(row, 500), fitted)
        lines.append(f"# The greatest weighted error in {row.dtype} is {error:.3g} epsilon.")
        for name, table in zip(table_names(row), fitted, strict=True):
            tables.setdefault(name, {})[row.dtype] = table
    return "\n".join(lines + [source(*item) for item in tables.items()])


def main(names):
    known = list(dict.fromkeys(row.name for row in ROWS))
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"No row for {', '.join(unknown)}. There are: {', '.join(known)}.")
    for name in names or known:
        print(report([row for row in ROWS if row.name == name]), end="\n\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
