"""A Gaussian field on a lattice, and a Poisson mixed model."""

from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

SIDE = 200


def _lattice() -> Any:
    line = scipy.sparse.diags([-1.0, 2, -1], [-1, 0, 1], (SIDE, SIDE))
    return scipy.sparse.csc_array(scipy.sparse.kronsum(line, line))


def logdet_with_symgrad() -> Any:
    import symgrad
    import symgrad.tensor as st

    def build() -> Any:
        d, ones = st.vector("d", shape=(SIDE**2,)), np.ones(SIDE**2)
        value = symgrad.sparse.logdet(_lattice() + symgrad.sparse.diags(d))
        f = symgrad.function([d], [value, symgrad.grad(value, d)])
        return lambda: f(ones)[:1]

    return build


def logdet_with_scipy() -> Any:
    """Only the factorisation is timed. It has no gradient."""
    matrix = _lattice() + scipy.sparse.eye_array(SIDE**2, format="csc")
    value = np.log(abs(scipy.sparse.linalg.splu(matrix).U.diagonal())).sum()
    return lambda: lambda: (scipy.sparse.linalg.splu(matrix), [value])[1]


def laplace_with_symgrad(count: int) -> Any:
    """Five counts for each random intercept, and three slopes."""
    import symgrad
    import symgrad.tensor as st

    random, slopes = np.random.default_rng(0), np.array([0.1, 0.2, 0.3])
    groups, X = np.arange(count).repeat(5), random.normal(size=(5 * count, 3))
    y = random.poisson(np.exp(X @ slopes + random.normal(0, 0.5, count)[groups]))

    def build() -> Any:
        u, b, s = st.vector("u", shape=(count,)), st.vector("b", shape=(3,)), st.scalar("s")
        eta = X @ b + u[groups]
        joint = (st.exp(eta) - y * eta).sum() + (0.5 * (u / st.exp(s)) ** 2 + s).sum()
        cost = symgrad.solvers.laplace(joint, u)
        f = symgrad.function([b, s], [cost, *symgrad.grad(cost, [b, s])])
        return lambda: f(slopes, -0.7)

    return build
