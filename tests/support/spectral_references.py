"""Formulas in the factors of a matrix, as graphs and in arithmetic of many digits.

A central difference with a step of 1e-30 parts every tie, and still leaves 50 digits.
"""

import functools
import re
from types import SimpleNamespace

import mpmath
import numpy as np

import symgrad
import symgrad.tensor as st
from symgrad.gradient import Rop

STEP = 2.0**-100


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def rotation(order, seed=0):
    return np.linalg.qr(normal(order, order, seed=seed))[0]


def with_eigenvalues(*values):
    q = rotation(len(values))
    return q * values @ q.T


def with_singular_values(rows, columns, *values):
    return rotation(rows)[:, : len(values)] * values @ rotation(columns, 1)[: len(values)]


def _items(matrix):
    return np.array(matrix.tolist(), object)


def _eigh(a, UPLO="L"):
    a = np.tril(a if UPLO == "L" else a.T)
    w, v = mpmath.eigsy(mpmath.matrix(a + np.tril(a, -1).T))
    return _items(w)[:, 0], _items(v)


def _svd(a, full_matrices=True):
    if a.shape[0] < a.shape[1]:
        u, s, vh = _svd(a.T, full_matrices)
        return vh.T, s, u.T
    u, s, vh = mpmath.svd_r(mpmath.matrix(a), full_matrices=full_matrices)
    return _items(u), _items(s)[: a.shape[1], 0], _items(vh)


def _pinv(a, rcond=1e-15):
    u, s, vh = _svd(a, False)
    return vh.T * [1 / item if item > rcond * s[0] else 0 for item in s] @ u.T


_exp = np.frompyfunc(mpmath.exp, 1, 1)
PRECISE = SimpleNamespace(
    **{name: np.frompyfunc(getattr(mpmath, name), 1, 1) for name in "sqrt log tanh sin".split()},
    **{name: getattr(np, name) for name in "diag einsum outer where maximum eye argsort".split()},
    **{name: getattr(np, name) for name in "arange zeros concatenate dot tensordot var".split()},
    exp=_exp,
    logsumexp=lambda x: mpmath.log(_exp(x).sum()),
    special=SimpleNamespace(softmax=lambda x: _exp(x) / _exp(x).sum()),
    linalg=SimpleNamespace(
        eigh=_eigh,
        eigvalsh=lambda a: _eigh(a)[0],
        svd=_svd,
        pinv=_pinv,
        inv=lambda a: _items(mpmath.matrix(a) ** -1),
        det=lambda a: mpmath.det(mpmath.matrix(a)),
        qr=lambda a, mode: tuple(map(_items, mpmath.qr(mpmath.matrix(a)))),
        norm=lambda x, order=None: {
            None: lambda: mpmath.sqrt((x * x).sum()),
            2: lambda: _svd(x)[1][0],
            "nuc": lambda: _svd(x)[1].sum(),
        }[order](),
    ),
)


def value_of(formula, library, a, t, shape):
    """w and V are from eigh; U, s and Vh from svd; fU, fs and fVh from it with full matrices.

    t is a scalar. y, X, b and Z are data, of which the first two go with a's rows.
    """
    names = {"n": library, "a": a, "t": t, "y": normal(shape[0]), "b": normal(shape[1], seed=1)}
    names |= {"X": normal(2, shape[0]), "Z": normal(shape[1], 2)}
    factorisations = {
        "w V": lambda: library.linalg.eigh(a),
        "U s Vh": lambda: library.linalg.svd(a, False),
        "fU fs fVh": lambda: library.linalg.svd(a),
        "Q R": lambda: library.linalg.qr(a, "complete"),
    }
    for results, factorise in factorisations.items():
        if set(results.split()) & set(re.findall(r"\w+", formula)):
            names |= zip(results.split(), factorise(), strict=True)
    return eval(formula, names)


def _cost(value, library):
    """It weighs each item differently, and is not linear."""
    if not getattr(value, "ndim", 0):
        return value + value * value / 8
    places = sum(
        library.arange(count).reshape((-1,) + (1,) * axis) * (axis + 1.5)
        for axis, count in enumerate(tuple(value.shape)[::-1])
    )
    return (value * library.sin(1 + places) + value * value / 8).sum()


def directions(shape):
    """Four, for a and for t."""
    return [(normal(*shape, seed=seed), 0.7 - seed / 2) for seed in range(4)]


def expected(formula, a, order, t=0.75):
    """The derivative of the cost along the first `order` directions."""
    with mpmath.workdps(60 + 30 * order):
        lift, total = np.frompyfunc(mpmath.mpf, 1, 1), 0
        for signs in np.ndindex(*[2] * order):
            matrix, number = lift(np.asarray(a, float)), mpmath.mpf(t)
            for sign, (e, dt) in zip(signs, directions(a.shape), strict=False):
                step = (1 - 2 * sign) * STEP
                matrix, number = matrix + lift(e * step), number + mpmath.mpf(dt * step)
            value = _cost(value_of(formula, PRECISE, matrix, number, a.shape), PRECISE)
            total += (-1) ** sum(signs) * value
        return float(total / (2 * STEP) ** order)


def derivative(cost, wrt, modes, shape):
    """Each letter of `modes` takes one more derivative, in reverse or forward mode."""
    for mode, pair in zip(modes, directions(shape), strict=False):
        points = [np.asarray(item, x.dtype) for item, x in zip(pair, wrt, strict=True)]
        if mode == "f":
            cost = Rop(cost, wrt, points, disconnected_outputs="ignore")
        else:
            slopes = symgrad.grad(cost, wrt, disconnected_inputs="ignore")
            cost = sum((slope * item).sum() for slope, item in zip(slopes, points, strict=True))
    return cost


@functools.cache
def graphs(formula, shape, modes, dtype="float64"):
    """The inputs, and a derivative for each of the words in `modes`."""
    wrt = [st.matrix("a", dtype=dtype), st.scalar("t", dtype=dtype)]
    cost = _cost(value_of(formula, st, *wrt, shape), st)
    return wrt, [derivative(cost, wrt, word, shape) for word in modes.split()]
