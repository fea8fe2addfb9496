"""Measures the Bessel functions and their derivatives against mpmath.

Run `python -m tests.dialect.bessel_accuracy [COUNT]`. It prints the worst relative errors.
"""

import sys

import mpmath as mp
import numpy as np

import symgrad
import symgrad.tensor as st

mp.mp.dps = 50
STEP = mp.mpf(10) ** -12


def log_and_slopes(function, v, x):
    """log |f|, its first two derivatives by v, and its derivative by x."""
    v, x = mp.mpf(v), mp.mpf(x)
    middle, above, below = (function(v + k * STEP, x) for k in (0, 1, -1))
    first = (above - below) / (2 * STEP * middle)
    second = (above - 2 * middle + below) / (STEP**2 * middle) - first**2
    sign = 1 if function is mp.besseli else -1
    return middle, first, second, v / x + sign * function(v + 1, x) / middle


def of_real_order(name, v, x):
    """The errors of the value, the logarithm and its slopes. The last four count from 1."""
    order, place = st.dvector(), st.dvector()
    value = getattr(st.special, name)(order, place)
    logarithm = st.log(abs(value))
    by_v, by_x = symgrad.grad(logarithm.sum(), [order, place])
    outputs = [value, logarithm, by_v, symgrad.grad(by_v.sum(), order), by_x]
    got = np.transpose(symgrad.function([order, place], outputs)(v, x))
    errors = []
    for row, *point in zip(got, v, x, strict=True):
        exact, *slopes = log_and_slopes(mp.besseli if name == "iv" else mp.besselk, *point)
        wanted = [mp.log(abs(exact)), *slopes]
        in_range = 1e-300 < abs(exact) < 1e300
        errors.append([abs(row[0] / exact - 1) if in_range else 0])
        errors[-1] += [abs(a - b) / max(abs(b), 1) for a, b in zip(row[1:], wanted, strict=True)]
    return np.array(errors, float).max(axis=0)


def of_whole_order(name, x):
    """The error in ulps, which for J are those of its envelope once it has begun to oscillate."""
    place, order = st.vector(dtype=x.dtype.name), int(name[1])
    got = symgrad.function([place], getattr(st.special, name)(place))(x)
    errors = []
    for result, item in zip(got.tolist(), x.tolist(), strict=True):
        exact = (mp.besselj if name[0] == "j" else mp.besseli)(order, item)
        exact *= mp.exp(-item) if name[-1] == "e" else 1
        size = max(abs(exact), mp.sqrt(2 / mp.pi / item) if name[0] == "j" and item > 2 else 0)
        if size < np.finfo(x.dtype).max:
            errors.append(abs(result - exact) / float(np.spacing(x.dtype.type(size))))
    return float(max(errors))


def main(count):
    uniform = np.random.default_rng(0).uniform
    x = np.concatenate([uniform(0, 30, 5 * count), 10 ** uniform(-20, 8, 2 * count)])
    for name in "i0 i1 i0e i1e j0 j1".split():
        print(name, *(f"{of_whole_order(name, x.astype(t)):.1f}" for t in ("float32", "float64")))
    regions = {
        "0 < v < 10, 0.01 < x < 50": (uniform(0, 10, count), 10 ** uniform(-2, 1.7, count)),
        "0 < v < 60, 0 < x < 60": (uniform(0, 60, count), uniform(0, 60, count)),
        "-60 < v < 0, 0 < x < 60": (-(60 ** uniform(-0.5, 1, count)), uniform(0, 60, count)),
        "v < 300, 1e-6 < x < 1e6": (300 ** uniform(-1, 1, count), 10 ** uniform(-6, 6, count)),
        "v < 50, 1e-300 < x < 1": (50 ** uniform(-2, 1, count), 10 ** uniform(-300, 0, count)),
    }
    print("value, logarithm, d/dv, d2/dv2, d/dx")
    for name in ("iv", "kv"):
        for region, points in regions.items():
            print(name, region, *(f"{item:.1e}" for item in of_real_order(name, *points)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
