"""Holds a formula and its derivatives to mpmath, at magnitudes where the written form fails.

A formula is an expression in the functions of `EXACT`. The name of each variable chooses the
numbers that it is drawn from.
"""

import functools
import re
import zlib
from unittest import mock

import numpy as np
from mpmath import mp

import symgrad.tensor as st
from symgrad import pipeline
from symgrad.core.evaluator import Evaluator
from tests.support.modes import derivatives


def _signed(*sizes):
    return [*sizes, *(-size for size in sizes if size)]


# The variables of one group get numbers around a common centre, so they tie or nearly tie too.
GROUPS = {
    "abc": (_signed(0, 3, 80, 900, 1e5, 1e9), [0, 0, 0.5, -1, 3, -20]),  # Exponents of a share.
    "xy": (_signed(0, 1e-12, 0.3, 2, 17, 40, 95, 760), [0, 0, 0.25, -1, 5]),  # Beyond exp's range.
    "zu": (_signed(0, 1e-12, 0.3, 2, 6, 15, 39), [0, 0, 0.5, -1, 4]),  # Normal tails.
    "gh": ([0.25, 1.5, 7, 40, 200], [0, 0.25, 3, -2.625]),  # Operands of gamma.
    "wv": ([0], [0, 0, 1, 0.3, 25, -0.125]),  # Weights.
    "pq": ([0], [1e-30, 1e-12, 0.1, 3, 1e12, 1e30, -0.5]),  # Factors.
}
POINTS = 14
# Arithmetic keeps enough digits for 1 - erf(43), and functions enough for a second difference.
_DIGITS, _FUNCTION_DIGITS, _STEP = 950, 140, 1e-20


def _real(function):
    """NaN where mpmath gives a complex number or meets a pole."""

    @functools.cache
    def defined(x):
        try:
            with mp.workdps(_FUNCTION_DIGITS):
                result = function(x)
        except ValueError:
            return mp.nan
        return result if isinstance(result, mp.mpf) else mp.nan

    return defined


_exp, _log, _sqrt, _gamma, _tail = map(_real, [mp.exp, mp.log, mp.sqrt, mp.gamma, mp.erfc])


def _erfc(x):
    return _tail(x) if x > 0 else 2 - _tail(-x)


EXACT = {
    "exp": _exp,
    "expm1": lambda x: _exp(x) - 1,
    "log": _log,
    "log1p": lambda x: _log(1 + x),
    "log2": lambda x: _log(x) / _log(2),
    "sqrt": _sqrt,
    "sigmoid": lambda x: 1 / (1 + _exp(-x)),
    "softplus": lambda x: _log(1 + _exp(x)),
    "cosh": lambda x: (_exp(x) + _exp(-x)) / 2,
    "sinh": lambda x: (_exp(x) - _exp(-x)) / 2,
    "tanh": lambda x: 1 - 2 / (1 + _exp(2 * x)),
    "erf": lambda x: 1 - _erfc(x),
    "erfc": _erfc,
    "erfcx": lambda x: _exp(x * x) * _erfc(x),
    "ndtr": lambda x: _erfc(-x / _sqrt(2)) / 2,
    "gamma": _gamma,
}
_IN_MPMATH = {name: np.frompyfunc(function, 1, 1) for name, function in EXACT.items()}
_IN_MPMATH |= {"xlogy": lambda x, y: x * _log(y), "xlog1py": lambda x, y: x * _log(1 + y)}
_IN_MPMATH |= {"stack": np.array, "e": mp.e, "pi": np.pi}
_IN_SYMGRAD = vars(st) | {"xlogy": st.special.xlogy, "xlog1py": st.special.xlog1py}
_IN_SYMGRAD |= {"e": np.e, "pi": np.pi}


def names_in(formula):
    return sorted(set(re.findall(r"\b[a-z]\b", formula)) - {"e"})


@functools.cache
def points_for(formula):
    """A row for each variable. float32 holds the numbers, so one reference serves both dtypes."""
    rng, rows = np.random.default_rng(zlib.crc32(formula.encode())), {}
    for names, (centres, steps) in GROUPS.items():
        centre = np.resize(rng.permutation(centres), POINTS)
        rows |= {name: centre + np.resize(rng.permutation(steps * 3), POINTS) for name in names}
    return np.float32([rows[name] for name in names_in(formula)])


@functools.cache
def true_values(formula):
    """Rows: the value, and then the first and second derivative for each variable."""
    names, code = names_in(formula), compile(formula, "formula", "eval")

    def value(point):
        try:
            result = eval(code, _IN_MPMATH | point)
        except ZeroDivisionError:
            return mp.nan
        return result if isinstance(result, mp.mpf) else mp.nan

    columns = []
    with mp.workdps(_DIGITS), np.errstate(all="ignore"):
        for numbers in points_for(formula).T:
            point = {name: mp.mpf(float(x)) for name, x in zip(names, numbers, strict=True)}
            column = [here := value(point)]
            for name, x in point.items():
                step = mp.mpf(_STEP) * (min(abs(x), 1) or 1)
                below, above = (value(point | {name: x + sign * step}) for sign in (-1, 1))
                column += [(above - below) / (2 * step), (above - 2 * here + below) / step**2]
            columns.append([float(item) for item in column])
    return np.transpose(columns)


def graph_of(formula, dtype):
    """The inputs, and outputs in the order of `true_values`."""
    inputs = {name: st.vector(name, dtype, shape=(POINTS,)) for name in names_in(formula)}
    value = eval(formula, _IN_SYMGRAD | inputs)
    slopes = [item for x in inputs.values() for item in derivatives(value, x, 2)]
    return list(inputs.values()), [value, *slopes]


def written_values(formula, dtype):
    """With no stable form, either before the derivatives are taken or after."""
    with mock.patch.object(pipeline.STABLE, "parts", ()), np.errstate(all="ignore"):
        return np.array(
            Evaluator(*graph_of(formula, dtype))(list(points_for(formula).astype(dtype)))
        )
