"""Sparse Jacobians and Hessians: their values, their cost and their errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad.gradient import (
    DisconnectedInputError,
    GradUndefinedError,
    sparse_hessian,
    sparse_jacobian,
)
from symgrad.graph import ancestors
from tests.support.modes import in_both_modes, run
from tests.support.op_table.case import real


def largest_array(matrix):
    return max(np.prod([n or 1 for n in x.type.shape]) for x in ancestors([matrix.values]))


@in_both_modes
def test_a_hierarchical_hessian_and_its_gradient(mode):
    n, groups = 500, np.arange(1500) % 500
    u, mu = st.vector("u", shape=(n,)), st.scalar("mu")
    H = sparse_hessian(
        st.exp(mu + u[groups]).sum() + (st.diff(u) ** 2).sum() / 2, {"mu": mu, "u": u}
    )
    assert H.nnz == 5 * n - 1
    assert largest_array(H) <= 4 * len(groups)
    found, slope = run([mu, u], [H, symgrad.grad(H.diagonal().sum(), u)], 0.3, real(n), mode=mode)
    rates, steps = 3 * np.exp(0.3 + real(n)), np.diff(np.eye(n), axis=0)
    expected = np.block([[rates.sum(), rates], [rates[:, None], np.diag(rates) + steps.T @ steps]])
    assert_allclose(found.toarray(), expected)
    assert (found != found.T).nnz == 0
    assert_allclose(slope, 2 * rates)


@in_both_modes
def test_dense_rows_and_columns_of_a_jacobian_cost_few_sweeps(mode):
    x, a = st.matrix("x", shape=(20, 25)), st.scalar("a")
    J = sparse_jacobian([a * x**2, st.sin(x).sum(1)], [x, a])
    assert largest_array(J) <= 4 * 500
    point = real(20, 25)
    sums = np.kron(np.eye(20), np.ones(25)) * np.cos(point).ravel()
    expected = np.block(
        [[np.diag(6 * point.ravel()), point.reshape(-1, 1) ** 2], [sums, np.zeros((20, 1))]]
    )
    assert_allclose(run([x, a], J, point, 3, mode=mode).toarray(), expected)


@pytest.mark.parametrize("seed", range(12))
def test_random_patterns(seed):
    random, x = np.random.default_rng(seed), st.vector("x", shape=(30,))
    M = random.normal(size=(25, 30)) * (
        random.random((25, 30)) < random.pareto(1, (25, 1)) * random.pareto(1, 30) / 30
    )
    y = st.exp(M @ x / 9)
    J, H = run([x], [sparse_jacobian(y, x), sparse_hessian(y.sum(), x)], real(30))
    rates = np.exp(M @ real(30) / 9)[:, None]
    assert_allclose(J.toarray(), rates * M / 9)
    assert_allclose(H.toarray(), M.T @ (rates * M) / 81, atol=1e-15)


def test_an_infinite_slope_stays_in_its_entry():
    x = st.vector("x", shape=(3,))
    J = sparse_jacobian(st.sqrt(x[:-1]) + x[1:], x).eval({x: [0, 4, 1]})
    assert_array_equal(J.toarray(), [[np.inf, 1, 0], [0, 0.25, 1]])


def test_a_linear_cost_has_no_entries():
    x = st.fvector("x", shape=(3,))
    found = run([x], sparse_hessian((2 * x).sum(), x), [1, 2, 3])
    assert (found.shape, found.nnz, found.dtype) == ((3, 3), 0, "float32")


def test_bad_input():
    x, free, k = st.vector("x", shape=(3,)), st.matrix("free"), st.lscalar("k")
    for build in lambda: sparse_hessian(free.sum(), free), lambda: sparse_jacobian(free @ x, x):
        with pytest.raises(ValueError, match="shape of free to be declared"):
            build()
    with pytest.raises(DisconnectedInputError):
        sparse_jacobian(free.sum(), x)
    with pytest.raises(GradUndefinedError):
        sparse_jacobian(st.topk(x, k).sum(), k)
    with pytest.raises(TypeError, match="must be a scalar"):
        sparse_hessian(x, x)
