"""Sparse matrices, ODEs, roots and minima, against PyTensor's own ops."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor import sparse
from pytensor.graph import graph_replace
from pytensor.tensor import optimize
from scipy.sparse import csr_matrix

import symgrad
import symgrad.pymc
from tests.pymc.reference import assert_agrees, no_kernels  # noqa: F401

pytestmark = pytest.mark.filterwarnings(
    "error:symgrad has no translation", "ignore:DifferentialEquation should implement"
)

A = np.array([[2.0, 0, -0.3], [0.4, 1.0, 0], [0, 0.1, 1.5]])
TIMES = np.array([0.5, 1, 2])


def model_of(mean):
    with pm.Model() as model:
        pm.Potential("fit", pt.sin(mean(pm.Normal("x", shape=3))).sum())
    return model


def assembled(x):
    return sparse.CSC(pt.concatenate([x, x**2]), [0, 2, 1, 0, 1, 2], [0, 2, 3, 6], [3, 3])


SPARSE = {
    "scaled": lambda m, x: sparse.structured_dot(m * x[0] - m.T, x[:, None]),
    "from the left": lambda m, x: sparse.dot(x[None], m),
    "assembled": lambda m, x: sparse.structured_dot(assembled(x) + m, x[:, None]),
    "sums": lambda m, x: sparse.sp_sum(assembled(x), 0) * sparse.diag(assembled(x) * m),
    "structured": lambda m, x: sparse.dense_from_sparse(sparse.structured_exp(assembled(x))),
    "with dense": lambda m, x: assembled(x) * pt.outer(x, x) + pt.outer(x, x),
    "product": lambda m, x: sparse.dense_from_sparse(sparse.true_dot(assembled(x), m)),
    "rows": lambda m, x: sparse.structured_dot(
        sparse.row_scale(sparse.col_scale(assembled(x), x), x**2), x[:, None]
    ),
}


@pytest.mark.parametrize("name", SPARSE)
def test_sparse_arithmetic(name):
    matrix = sparse.as_sparse_variable(csr_matrix(A).tocsc())
    assert_agrees(model_of(lambda x: SPARSE[name](matrix, x)))


def test_a_pattern_that_depends_on_a_parameter_runs_in_python():
    model = model_of(
        lambda x: sparse.structured_dot(sparse.csr_from_dense(pt.diag(x)) * x[0], x[:, None])
    )
    with pytest.warns(UserWarning, match="no translation"):
        assert_agrees(model)


def test_new_sparse_data_is_refused():
    matrix = pytensor.shared(csr_matrix(A), name="K")
    logp = symgrad.pymc.log_density(model_of(lambda x: sparse.dot(matrix, x)))
    matrix.set_value(csr_matrix(2 * A))
    with pytest.raises(ValueError, match="is no dense array"):
        logp(logp.pack())


def decay(y, t, p):
    return [-p[0] * y[0], p[0] * y[0] - p[1] * y[1] + t]


def test_an_ode():
    ode = pm.ode.DifferentialEquation(decay, TIMES, n_states=2, n_theta=2, t0=0.25)
    assert_agrees(model_of(lambda x: ode([x[0], 1], pt.exp(x[1:]))), [0.3], 1e-6)


def test_a_stiff_ode():
    ode = pm.ode.DifferentialEquation(
        lambda y, t, p: 1e7 * (p[0] - y[0]), TIMES, n_states=1, n_theta=1
    )
    with symgrad.config.change_flags(mode="FAST_RUN"):
        logp = symgrad.pymc.log_density(model_of(lambda x: ode([0], x[:1])))
    assert_allclose(logp([0.5, 0, 0])[1], [3 * np.cos(0.5) - 0.5, 0, 0], rtol=1e-6)


def test_the_gradient_that_pytensor_takes_of_an_ode():
    ode = pm.ode.DifferentialEquation(lambda y, t, p: -p[0] * y, TIMES, n_states=1, n_theta=1)
    v = pt.vector("v")
    slope = pytensor.function([v], pt.grad(ode(v[:1], v[1:]).sum(), v), mode="SYMGRAD")
    fall = np.exp(-0.5 * TIMES)
    assert_allclose(slope([2, 0.5]), [fall.sum(), -2 * fall @ TIMES], rtol=1e-7)


def solved(solve, shape, problem, **options):
    u = pt.tensor("u", shape=shape)
    return lambda x: graph_replace(solve(problem(u, x), u, **options)[0], {u: pt.ones(shape)})


SEARCHES = {
    "root": solved(optimize.root, (3,), lambda u, x: A @ u + u**3 - x),
    "scalar root": solved(optimize.root_scalar, (), lambda u, x: u + pt.exp(u) - x.sum()),
    "minimum": solved(optimize.minimize, (3,), lambda u, x: (pt.cosh(A @ u) - x * u).sum()),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_roots_and_minima(name):
    assert_agrees(model_of(SEARCHES[name]), [0.5], 1e-4)  # SciPy's BFGS stops at 1e-5.


def test_a_root_under_the_mode():
    a, u = pt.scalar("a"), pt.scalar("u")
    found, is_solved = optimize.root(u**2 - a, u)
    f = pytensor.function([u, a], [found, pt.grad(found, a), is_solved], mode="SYMGRAD")
    assert_allclose(f(1, 4), [2, 0.25, True])
    assert not f(1, -4)[2]


def test_a_bracket_stays_with_scipy():
    search = solved(
        optimize.root_scalar, (), lambda u, x: u**2 - pt.exp(x[0]), method="brentq", bracket=[-9, 0]
    )
    with pytest.warns(UserWarning, match="no translation of RootScalarOp"):
        assert_agrees(model_of(search), [0.3])
