"""Measures the distribution functions against mpmath: `python -m tests.dialect.tail_accuracy`."""

import sys

import mpmath as mp
import numpy as np
from scipy import special

import symgrad
import symgrad.tensor as st
from tests.support.tail_references import LOGARITHMS, derivative

# The shapes' ranges, with a count of points. The references are slow for large shapes.
RANGES = {(1e-10, 0.1): 200, (0.1, 100): 200, (100, 1e6): 40}


def sample(name, low, high, count, rng):
    """Points whose lesser tail is between 1e-200 and 1/2, and mostly above 1e-4."""
    a, b = np.exp(rng.uniform(np.log(low), np.log(high), (2, count)))
    b = np.where(rng.random(count) < 0.3, rng.uniform(0.5, 5, count), b)
    p, is_upper = 0.5 * 10 ** -(200 * rng.random(count) ** 8), rng.random(count) < 0.5
    if name == "stdtr":
        shapes, x, most = [a], special.stdtrit(np.maximum(a, 0.5), p) * (1 - 2 * is_upper), 1e300
    elif name == "betainc":
        x = np.where(is_upper, special.betainccinv(a, b, p), special.betaincinv(a, b, p))
        shapes, most = [a, b], 1
    else:
        x = np.where(is_upper, special.gammainccinv(a, p), special.gammaincinv(a, p))
        shapes, most = [a], 1e300
    return [*shapes, np.where((abs(x) > 1e-300) & (abs(x) < most), x, rng.random(count))]


def worst(got, expected):
    expected = np.array(expected, float)
    counts = abs(expected) > 1e-290
    return f"{np.max(abs(got - expected)[counts] / abs(expected[counts])):.0e}"


def measure(name, points):
    inputs = [st.dvector() for _ in points]
    value = getattr(st.special, name)(*inputs)
    slopes = symgrad.grad(st.log(value).sum(), inputs)
    outputs = [value, st.log(value), slopes[-1], slopes[0], st.grad(slopes[0].sum(), inputs[0])]
    got, rows = symgrad.function(inputs, outputs)(*points), list(zip(*points, strict=True))
    orders = (), (-1,), (0,), (0, 0)
    expected = [[derivative(name, row, *order) for row in rows] for order in orders]
    errors = list(map(worst, got, [list(map(mp.exp, expected[0])), *expected]))
    if inverse := getattr(st.special, f"{name}inv", None):
        p = np.clip(got[0], 1e-300, 1 - 2.0**-53)
        x = symgrad.function(inputs, inverse(*inputs))(*points[:-1], p)
        misses = [0.0]
        for *row, target in zip(*points[:-1], x, p, strict=True):
            if row[-1] > 0 and (name != "betainc" or row[-1] < 1):
                miss = LOGARITHMS[name](*map(mp.mpf, row)) - mp.log(target)
                misses.append(float(abs(miss / derivative(name, row, -1) / row[-1])))
        errors.append(f"{max(misses):.0e}")
    return errors


if __name__ == "__main__":
    mp.mp.dps = 60
    print("Relative errors: value, logarithm, its slope in x, in a, its curvature in a, inverse")
    for name in sys.argv[1:] or LOGARITHMS:
        for ends, count in RANGES.items():
            points = sample(name, *ends, count, np.random.default_rng(0))
            print(name, ends, *measure(name, points), flush=True)
