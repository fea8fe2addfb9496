"""Derivatives at equal eigenvalues and singular values are right, or NaN where there are none."""

import pickle

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad import grad
from symgrad.core.variable import toposort
from symgrad.gradient import Rop, hessian, hessian_vector_product, jacobian
from symgrad.graph import vectorize_graph
from symgrad.ops.linalg.orthogonal import SVD, Eigh
from symgrad.pipeline import prepared
from symgrad.tensor import linalg
from tests.support.engines import built, everywhere
from tests.support.spectral_references import (
    expected,
    graphs,
    normal,
    with_eigenvalues,
    with_singular_values,
)

A, T = st.dmatrix("a"), st.dscalar("t")
APART, TIED, EXACT = with_eigenvalues(1, 2, 4), with_eigenvalues(2, 2, 4), np.diag([2.0, 2, 4])
EVERY_MODE = "r f rr rf fr ff"


def derivatives(formula, matrices, modes, dtype="float64"):
    f = built("FAST_COMPILE", *graphs(formula, matrices[0].shape, modes, dtype))
    return [f(a, np.array(0.75, dtype)) for a in matrices]


def assert_right(formula, matrices, modes="r rr", tolerance=1e-9):
    results = derivatives(formula, matrices, modes, matrices[0].dtype.name)
    for a, result in zip(matrices, results, strict=True):
        orders = [len(word) for word in modes.split()]
        values = {order: expected(formula, a, order) for order in set(orders)}
        assert_allclose(result, [values[order] for order in orders], tolerance, tolerance)


def function_of(a, f):
    w, v = linalg.eigh(a)
    return v * f(w)[..., None, :] @ v.mT


@everywhere
def test_the_square_root_of_a_multiple_of_the_identity(engine):
    slope = built(engine, [A], grad(function_of(A, st.sqrt)[1, 0], A))
    assert_allclose(slope(9 * np.eye(2)), [[0, 0], [1 / 6, 0]], atol=1e-15)


@pytest.mark.parametrize("engine", ["FAST_COMPILE", "cuda"])
def test_the_polar_factor_of_a_multiple_of_the_identity(engine):
    u, _, vh = linalg.svd(A)
    slope = built(engine, [A], grad((u @ vh)[0, 1], A))
    assert_allclose(slope(5 * np.eye(2)), [[0, 0.1], [-0.1, 0]], atol=1e-15)


def test_the_curvature_of_a_log_determinant_at_zero_correlation():
    cost = st.log(linalg.eigvalsh(np.eye(2) + T * (1 - np.eye(2)))).sum()
    assert_allclose(built("FAST_COMPILE", [T], grad(grad(cost, T), T))(0), -2)


@pytest.mark.parametrize(
    "formula", ["V * n.exp(t * w) @ V.T", "n.outer(V[:, -1], V[:, -1])", "U * n.tanh(t * s) @ Vh"]
)
def test_every_order_of_the_two_modes(formula):
    assert_right(formula, [TIED, EXACT], EVERY_MODE)


@pytest.mark.parametrize(
    "formula",
    [
        "V @ n.diag(n.log(w)) @ V.T",
        "V @ n.linalg.inv(n.sqrt(n.diag(w))) @ V.T",
        "V @ (n.eye(3) * w**2) @ V.T",
        "(V / n.sqrt(w)) @ (V / n.sqrt(w)).T",
        "n.einsum('ij,i,j,kj->k', V, y, w**t, V)",
        "V @ (w * (V.T @ y) - n.log(w) * (V.T @ b))",
        "((X @ V) ** 2 / (w + t)).sum(1)",
        "(V**2 / w).sum(1)",
        "(V[0] * n.log(w)) @ V[1]",
        "V[:, :2] @ V[:, :2].T",
        "V[:, w < 3] @ V[:, w < 3].T",
        "V[:, ::-1] @ (n.log(w[::-1])[:, None] * V[:, ::-1].T)",
        "V * n.sqrt(n.maximum(w - 3, 0)) @ V.T",
        "V * (w / w.sum()) @ V.T",
        "V * n.special.softmax(w - w.max()) @ V.T",
        "n.logsumexp(t * w) + n.var(w) + n.linalg.norm(w)",
        "n.sin(w).prod()",
        "n.exp(-w[:, None] * b).sum(0)",
        "w[-1]",
        "n.log(n.linalg.eigvalsh((V / w @ V.T) @ (a @ a.T) @ (V / w @ V.T))).sum()",
    ],
)
def test_spellings_of_a_function_of_the_matrix(formula):
    assert_right(formula, [APART, TIED])


@pytest.mark.parametrize(
    ("formula", "shape"),
    [
        ("U * s @ Vh", (3, 4)),
        ("U[:, :2] * s[:2] @ Vh[:2]", (5, 3)),
        ("Vh.T / (s**2 + t) @ Vh", (5, 3)),
        ("U * s**2 @ U.T", (5, 3)),
        ("U @ (s**2 * (U.T @ y))", (5, 3)),
        ("Vh.T @ (s / (s**2 + t) * (U.T @ y))", (3, 3)),
        ("fU @ (n.eye(5, 3) * fs) @ fVh", (5, 3)),
        ("fU[:, 2:] @ fU[:, 2:].T", (5, 3)),
        ("(s**2).sum() * ((y @ fU[:, 2:]) ** 2).sum()", (5, 3)),
    ],
)
def test_singular_values_that_tie_or_vanish(formula, shape):
    spectra = [(4, 2, 1), (2, 2, 1), (2, 2, 0)]
    assert_right(formula, [with_singular_values(*shape, *values) for values in spectra])


@pytest.mark.parametrize(
    "formula",
    [
        "fU[:, -1] ** 2",
        "n.linalg.norm(a, 'nuc')",
        "s[-1]",
        "n.linalg.pinv(a)",
        "n.linalg.pinv(a, 0.75)",
        "n.linalg.det(a.T @ a)",
    ],
)
def test_what_is_built_on_singular_values(formula):
    assert_right(formula, [with_singular_values(4, 3, 2, 2, 1)])


@pytest.mark.parametrize("formula", ["Q @ R", "((y @ Q[:, 3:]) ** 2).sum()"])
def test_the_span_of_the_extra_columns_of_qr(formula):
    assert_right(formula, [normal(5, 3)], "r f rr")


@pytest.mark.parametrize(
    ("formula", "a"),
    [
        ("V[0, 0]", TIED),
        ("V[0, 0]", np.eye(3)),
        ("w[0]", EXACT),
        ("w[1:].sum()", TIED),
        ("V[:, 1:] @ V[:, 1:].T", TIED),
        ("n.linalg.norm(a, 2)", with_singular_values(3, 3, 2, 2, 1)),
        ("n.linalg.norm(a, 'nuc')", with_singular_values(3, 3, 2, 1, 0)),
        ("U @ Vh", with_singular_values(4, 3, 2, 1, 0)),
        ("fU[0, -1]", normal(5, 3)),
        ("Q[0, -1]", normal(5, 3)),
    ],
)
def test_a_cost_that_depends_on_a_free_choice_has_no_derivative(formula, a):
    assert np.isnan(derivatives(formula, [a], "r f rr")).all()


def test_a_cotangent_that_happens_to_be_zero_does_not_hide_a_tie():
    assert np.isnan(derivatives("(w[0] - w[1]) ** 2", [np.eye(3)], "rr rf fr ff")).all()


@pytest.mark.parametrize("formula", ["V * n.log(w * t) @ V.T", "U * s @ U.T"])
def test_third_derivatives_need_the_values_apart(formula):
    assert_right(formula, [APART], "rrr")
    assert np.isnan(derivatives(formula, [TIED], "rrr")).all()


def test_a_vector_that_is_not_tied_has_every_derivative():
    assert_right("V[0, -1] ** 2", [TIED], "rrr frf")


@pytest.mark.parametrize("formula", ["V * n.log(w) @ V.T", "V * (n.sqrt(w + 99) - 10) @ V.T"])
def test_near_ties(formula):
    gaps = 10.0 ** -np.arange(2, 17)
    matrices = [with_eigenvalues(1, 1 + gap, 1 + 2.5 * gap) for gap in gaps]
    assert_right(formula, [*matrices, np.diag([1e-10, 2e-10, 1])], tolerance=1e-7)
    singles = [with_eigenvalues(1, 1 + gap, 4).astype("float32") for gap in gaps[:6]]
    assert_right(formula, singles, tolerance=2e-5)


def test_the_upper_triangle():
    assert_right(
        "(lambda x, q: q * n.log(x) @ q.T)(*n.linalg.eigh(a, 'U'))", [TIED + np.tri(3, k=-1)]
    )


def test_whole_matrices_of_derivatives():
    """Those of `expm` come from no eigenvectors."""
    results = []
    for y in (function_of(A + A.T, st.exp), linalg.expm(A + A.T)):
        cost = (y * normal(3, 3)).sum()
        outputs = [jacobian(y, A), hessian(cost, A), hessian_vector_product(cost, A, normal(3, 3))]
        results.append(built("FAST_COMPILE", [A], outputs)(TIED / 4))
    for result, reference in zip(*results, strict=True):
        assert_allclose(result, reference, atol=1e-10)


def test_a_parameter_first_and_the_matrix_second():
    costs = [function_of(A + A.T, lambda w: st.exp(T * w)), linalg.expm(T * (A + A.T))]
    mixed = [grad(grad(y[0, 1], T), A) for y in costs]
    assert_allclose(*built("FAST_COMPILE", [A, T], mixed)(np.eye(3), 0.5), atol=1e-12)


def test_weights_that_are_an_input():
    c, (w, v) = st.dvector("c"), linalg.eigh(A)
    slope = built("FAST_COMPILE", [A, c], grad((v * (c * st.log(w)) @ v.T)[1, 0], A))
    assert_allclose(slope(np.eye(2), [3, 3]), [[0, 0], [3, 0]])
    assert np.isnan(slope(np.eye(2), [3, 4])[1, 0])
    misfit = built("FAST_COMPILE", [A, c], grad(((w - c) ** 2).sum(), A))
    assert_allclose(misfit([[2.0]], [0, 1]), [[6]])


def test_batches_and_loops():
    stack, weights = st.dtensor3("stack"), normal(3, 3)

    def cost(a):
        return (function_of(a + a.mT, st.exp) * weights).sum()

    slopes = [
        grad(cost(stack), stack),
        vectorize_graph(grad(cost(A), A), {A: stack}),
        grad(vectorize_graph(cost(A), {A: stack}).sum(), stack),
        grad(symgrad.scan(cost, stack, return_updates=False).sum(), stack),
    ]
    matrices = np.stack([APART, TIED, np.eye(3)]) / 4
    halves = np.array([scipy.linalg.expm_frechet(2 * a, weights)[1] for a in matrices])
    for result in built("FAST_COMPILE", [stack], slopes)(matrices):
        assert_allclose(result, halves + halves.mT, atol=1e-12)


def test_a_tie_spoils_only_its_own_matrix():
    stack = st.dtensor3("stack")
    v = linalg.eigh(stack)[1]
    projectors = v[..., 1:] @ v[..., 1:].mT
    slopes = [grad(y.sum(), stack) for y in (projectors, projectors[0], v[:, 0, 0])]
    every, first, single = built("FAST_COMPILE", [stack], slopes)(np.stack([APART, TIED]))
    assert_allclose(first, [every[0], np.zeros((3, 3))], equal_nan=False)
    for result in (every, single):
        assert np.isnan(result).any((1, 2)).tolist() == [False, True]


def test_a_matrix_that_is_not_read_adds_nothing():
    stack = st.dtensor3("stack")
    results = [*linalg.eigh(stack), *linalg.svd(stack), function_of(stack, st.log)]
    slopes = built("FAST_COMPILE", [stack], [grad((y[0] ** 3).sum(), stack) for y in results])
    for slope in slopes(np.stack([APART, TIED, np.full((3, 3), np.nan)])):
        assert np.isfinite(slope[0]).all()
        assert not slope[1:].any()


def test_a_gradient_makes_no_square_of_the_long_side():
    u, s, vh = linalg.svd(A, full_matrices=False)
    y = A.sum(1)
    cost = ((u @ vh)[0] ** 3).sum() + ((u.T @ y) ** 2 / s).sum() + ((u**2).sum(1) * y).sum()
    slope = built("FAST_COMPILE", [A], grad(cost, A))
    # The square of this side would take a terabyte.
    assert np.isfinite(slope(np.tile(np.eye(2), (200_000, 1)))).all()


def test_a_matrix_is_factorised_once():
    u, s, vh = linalg.svd(A)
    cost = function_of(A, st.log).sum() + (u * s**2 @ vh).sum() + u[0, 0]
    kinds = [type(node.op) for node in toposort(prepared([cost, grad(cost, A)])[0])]
    assert [kinds.count(Eigh), kinds.count(SVD)] == [1, 1]


def test_empty_matrices():
    u, s, vh = linalg.svd(A, full_matrices=False)
    cost = function_of(A.T @ A, st.exp).sum() + (u * s @ vh).sum() + u.sum() + s.prod()
    slope = built("FAST_COMPILE", [A], grad(cost, A))
    for shape in [(0, 0), (3, 0)]:
        assert slope(np.zeros(shape)).shape == shape


def test_gradients_print_and_survive_storage(tmp_path):
    v = linalg.eigh(A)[1]
    slope = grad(function_of(A, lambda w: w**1.5)[1, 0] + v[0, -1] ** 2, A)
    assert "eigh(a)" in symgrad.pp(slope)
    symgrad.save(tmp_path / "slope.zip", [A, slope])
    results = []
    for a, copy in (
        (A, slope),
        symgrad.load(tmp_path / "slope.zip"),
        pickle.loads(pickle.dumps([A, slope])),
    ):
        results.append(built("FAST_COMPILE", [a], [copy, Rop(copy, a, APART)])(TIED))
    assert_allclose(results[1:], [results[0]] * 2, equal_nan=False)
