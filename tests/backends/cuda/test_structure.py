"""Sparse factorisations and solvers, on the stand-in."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad.solvers import ConvergenceError, root
from symgrad.sparse import diags, logdet, solve
from tests.sparse.test_definite import lattice


def test_a_sparse_factor(device):
    d = st.vector("d", shape=(9,))
    Q = lattice(3) + diags(d)
    f = symgrad.function([d], [symgrad.grad(logdet(Q), d), solve(Q, d)], device="cuda")
    inverse = np.linalg.inv(lattice(3).toarray() + np.diag(point := np.arange(9.0)))
    assert_allclose(f(point), [inverse.diagonal(), inverse @ point])


def test_a_root_and_its_failure(device):
    a = st.scalar("a")
    f = symgrad.function([a], root(lambda u: u * u - a, 1, max_steps=1), device="cuda")
    assert f(1) == 1
    with pytest.raises(ConvergenceError, match=r"residual is 2\.25"):
        f(4)
