"""Measures figures of docs/guarantees.md: `python -m tests.dialect.statistical_accuracy`."""

import functools

import numpy as np
from mpmath import mp

import symgrad
import symgrad.tensor as st


def _ndtri_exp(y):
    if y > -mp.ln2:
        return -_ndtri_exp(mp.log(-mp.expm1(y)))
    if y < -1e12:
        return -mp.sqrt(-2 * y - mp.log(-4 * mp.pi * y))
    x = -mp.sqrt(-2 * y)
    for _ in range(12):
        x -= (mp.log(tail := mp.ncdf(x)) - y) * tail / mp.npdf(x)
    return x


def _owens_t(h, a):
    """Over t = end u, so that the integral is near 1 and `quad` does not stop early."""
    end = min(abs(a), 12 / abs(h))
    cuts = [0, *(mp.mpf(4) ** k / end for k in range(int(mp.log(end, 4)) + 1) if end > 1), 1]
    area = mp.quad(lambda u: mp.exp(-((h * end * u) ** 2) / 2) / (1 + (end * u) ** 2), cuts)
    return mp.sign(a) * end * area * mp.exp(-h * h / 2) / (2 * mp.pi)


IN_KERNELS = ["ndtri", "ndtri_exp", "erfcinv", "owens_t", "entr", "rel_entr"]
EXACT = {
    "ndtri": lambda p: _ndtri_exp(mp.log(p)) if p != 0.5 else p * 0,
    "ndtri_exp": _ndtri_exp,
    "erfcinv": lambda y: -_ndtri_exp(mp.log(y / 2)) / mp.sqrt(2) if y != 1 else y * 0,
    "owens_t": _owens_t,
    "entr": lambda x: -x * mp.log(x),
    "rel_entr": lambda x, y: x * mp.log(x / y),
    "beta": mp.beta,
    "multigammaln": lambda a: 5 * mp.log(mp.pi) + sum(mp.loggamma(a - k / 2) for k in range(5)),
}


def samples(name, dtype, count):
    limits, rng = np.finfo(dtype), np.random.default_rng(0)
    uniform = functools.partial(rng.uniform, size=count)
    tiny, small = 2 ** uniform(limits.minexp - limits.nmant, 0), 2 ** uniform(-limits.nmant, -1)
    huge = 2 ** uniform(0, limits.maxexp - 12)
    units = [uniform(0, 1), tiny, small, 1 - small, 0.5 + small / 2, 2 ** uniform(-70, -40)]
    operands = {
        "ndtri": [units],
        "erfcinv": [[2 * item for item in units]],
        "ndtri_exp": [[-tiny, -huge, uniform(-3, 0), uniform(-60, 0), small / 2 - np.log(2)]],
        "owens_t": [
            [uniform(-3, 3), uniform(0, 12), uniform(0, 38), small],
            [uniform(-3, 3), uniform(0, 1.5), 2 ** uniform(-20, 4), 2 ** uniform(-9, 9)],
        ],
        "entr": [[*units, huge]],
        "rel_entr": [
            [tiny, uniform(0, 3), 1 + small, huge],
            [huge, uniform(0, 3), 1 - small, tiny],
        ],
        "beta": [
            [uniform(0, 3), uniform(0, 30), small],
            [uniform(0, 3), uniform(0, 30), 1 / small],
        ],
        "multigammaln": [[uniform(2.01, 9), 2 + 2 ** uniform(-20, 60)]],
    }[name]
    return [np.concatenate(parts, dtype=dtype) for parts in operands]


@functools.cache
def compiled(name, dtype, arity):
    inputs = [st.vector(dtype=dtype) for _ in range(arity)]
    others = [5] if name == "multigammaln" else []
    return symgrad.function(inputs, getattr(st.special, name)(*inputs, *others))


def worst_error(name, dtype, count):
    """In ulp. For `beta`, that is divided by the greatest term of its logarithm."""
    operands = samples(name, dtype, count)
    got, errors = compiled(name, dtype, len(operands))(*operands), []
    assert got.dtype == dtype
    with mp.workdps(25 if name == "owens_t" else 45):
        for ours, *row in zip(got.tolist(), *(item.tolist() for item in operands), strict=True):
            exact = EXACT[name](*map(mp.mpf, row))
            place = float(np.spacing(np.array(float(abs(exact)), dtype)))
            if name == "beta":
                place *= max(abs(mp.log(exact)), mp.loggamma(10), mp.loggamma(min(row)))
            errors.append(float(abs(ours - exact) / place))
    return np.max(errors)


if __name__ == "__main__":
    for name in EXACT:
        count = 60 if name == "owens_t" else 250
        worst = (worst_error(name, dtype, count) for dtype in ("float32", "float64"))
        print(f"| `{name}` | {' | '.join(str(np.ceil(10 * x) / 10) for x in worst)} |", flush=True)
