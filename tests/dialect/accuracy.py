"""Measures the ulp figures of docs/guarantees.md: `python -m tests.dialect.accuracy [NAME...]`.

It draws the samples of the maths tests, but many more. For an elementary function, long double
finds the worst of them and mpmath measures those.
"""

import sys

import numpy as np
from mpmath import mp

import symgrad
import symgrad.tensor as st
from tests.dialect import test_maths as elementary
from tests.dialect import test_special_maths as special

_IN_MPMATH = {
    **{f"arc{name}": getattr(mp, f"a{name}") for name in "sin cos tan tan2 sinh cosh tanh".split()},
    "exp2": lambda x: mp.power(2, x),
    "log2": lambda x: mp.log(x, 2),
    "sigmoid": lambda x: 1 / (1 + mp.exp(-x)),
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "logaddexp": lambda x, y: max(x, y) + mp.log1p(mp.exp(-abs(x - y))),
}


def _errors(got, function, operands, place):
    with mp.workdps(60):
        exact = [function(*map(mp.mpf, map(float, row))) for row in zip(*operands, strict=True)]
        rows = zip(got.tolist(), exact, place(np.array(exact, float)).tolist(), strict=True)
        return [float(abs(ours - value) / unit) for ours, value, unit in rows]


def elementary_error(name, dtype, count):
    operands = elementary.samples(name, dtype, count, seed=1)
    worst = np.argsort(elementary.errors_in_ulps(name, operands))[-20:]
    operands = [operand[worst] for operand in operands]
    got, function = elementary.evaluate(name, *operands), _IN_MPMATH.get(name) or getattr(mp, name)
    return max(_errors(got, function, operands, lambda y: elementary.last_place(name, y, operands)))


def special_error(name, dtype, count):
    if name == "polygamma":
        return special.polygamma_errors(*special.polygamma_samples(dtype, count // 4)).max()
    x = special.samples(name, dtype, count)
    return special.errors_in_ulps(name, x, least=special.cancelled(name, x)).max()


def betaln_error(dtype, count):
    """The last place is that of the greatest term that cancels."""
    rng, (a, b) = np.random.default_rng(1), (st.vector(dtype=dtype) for _ in range(2))
    parts = [rng.uniform(0, 30, (2, count)), 2 ** rng.uniform(-40, 60, (2, count))]
    operands = np.concatenate(parts, 1, dtype=dtype)
    got = symgrad.function([a, b], st.special.betaln(a, b))(*operands)
    least = np.maximum(np.log(362880), special.special.gammaln(operands.min(0)))

    def exact(a, b):
        return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)

    return max(
        _errors(got, exact, operands, lambda y: np.spacing(np.fmax(abs(y), least).astype(dtype)))
    )


def worst_error(name, dtype):
    if name in elementary.ULPS:
        return elementary_error(name, dtype, 40_000)
    return betaln_error(dtype, 3000) if name == "betaln" else special_error(name, dtype, 1000)


if __name__ == "__main__":
    for name in sys.argv[1:] or [*sorted(elementary.ULPS), *special.BOUNDS, "polygamma", "betaln"]:
        figures = (f"{np.ceil(10 * worst_error(name, dtype)) / 10}" for dtype in elementary.FLOATS)
        print(f"| `{name}` | {' | '.join(figures)} |", flush=True)
