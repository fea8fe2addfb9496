"""Sparse solves and log-determinants, against NumPy's dense ones."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad.graph import vectorize_graph
from symgrad.ops.sparse import analysis
from symgrad.sparse import as_sparse, diags, logdet, solve
from tests.support.modes import in_both_modes, run
from tests.support.op_table.case import positive, real


def lattice(side):
    """The Laplacian of a square lattice, which is singular."""
    steps = sp.eye_array(side - 1, side) - sp.eye_array(side - 1, side, k=1)
    return sp.csr_array(sp.kronsum(steps.T @ steps, steps.T @ steps))


def gram(count, density, hubs=0):
    root = sp.random_array((count, count), density=density, rng=count).tolil()
    root[:, :hubs] = 0.1
    return sp.csr_array(root.T @ root)


# The larger ones have supernodes of the greatest width, and products that go to BLAS.
MATRICES = [lattice(3), sp.csr_array((1, 1)), gram(130, 0.03), gram(150, 0.002, hubs=2)]


@pytest.mark.parametrize(
    ("K", "mode"), [(MATRICES[0], "FAST_COMPILE"), *((K, "FAST_RUN") for K in MATRICES)], ids=repr
)
def test_values_and_three_derivatives(K, mode):
    n = K.shape[0]
    t, d, b = st.scalar("t"), st.vector("d", shape=(n,)), st.vector("b")
    Q = t * K + diags(d)
    orders, x = [logdet(Q)], solve(Q, b)
    for _ in range(3):
        orders.append(symgrad.grad(orders[-1], t))
    outputs = [*orders, symgrad.grad(orders[1], d), x, *symgrad.grad(x.sum(), [t, b])]
    found = run([t, d, b], outputs, 0.7, positive(n), real(n), mode=mode)
    inverse = np.linalg.inv(0.7 * K.toarray() + np.diag(positive(n)))
    M, solution = inverse @ K, inverse @ real(n)
    expected = [
        -np.linalg.slogdet(inverse)[1],
        M.trace(),
        -(M @ M).trace(),
        2 * (M @ M @ M).trace(),
    ]
    expected += [-np.diag(M @ inverse), solution, -(M @ solution).sum(), inverse.sum(0)]
    for pair in zip(found, expected, strict=True):
        assert_allclose(*pair, rtol=1e-10, atol=1e-12)


def test_batches_columns_and_float32():
    K, t, T = MATRICES[0].astype("float32"), st.fscalar("t"), st.fvector("T")
    Q, b = K + t * sp.eye_array(9, dtype="float32"), real(9, 2, dtype="float32")
    outputs = vectorize_graph([logdet(Q), symgrad.grad(logdet(Q), t), solve(Q, b)], {t: T})
    dense = K.toarray() + np.array([1.0, 2])[:, None, None] * np.eye(9)
    expected = (
        np.linalg.slogdet(dense)[1],
        np.linalg.inv(dense).trace(0, 1, 2),
        np.linalg.solve(dense, b),
    )
    for y, reference in zip(run([T], outputs, [1, 2], mode="FAST_RUN"), expected, strict=True):
        assert y.dtype == "float32"
        assert_allclose(y, reference, rtol=1e-5)


@in_both_modes
def test_a_matrix_that_is_not_definite(mode):
    t = st.scalar("t")
    Q = 0.1 * lattice(6) + t * sp.eye_array(36)
    for y in logdet(Q), solve(Q, np.ones(36)):
        f = symgrad.function([t], y, mode)
        assert np.isnan(f(np.nan)).all()
        for shift in (-0.2, 0):
            with pytest.raises(
                np.linalg.LinAlgError, match=r"(?s)not positive definite.*test_definite"
            ):
                f(shift)
    value = logdet(Q, on_error="nan")
    outputs = [value, symgrad.grad(value, t), solve(Q, np.ones(36), on_error="nan")]
    assert all(np.isnan(y).all() for y in run([t], outputs, -0.2, mode=mode))


def test_a_matrix_that_is_not_symmetric_or_square():
    with pytest.raises(np.linalg.LinAlgError, match="not symmetric"):
        solve(sp.csr_array([[2.0, 1], [0, 2]]), [1, 1]).eval()
    with pytest.raises(np.linalg.LinAlgError, match="square"):
        logdet(sp.csr_array((2, 3)))


def test_one_analysis_and_one_factor_serve_all(tmp_path):
    t = st.scalar("t")
    cost = (
        logdet(lattice(3) + t * sp.eye_array(9))
        + solve(lattice(3) + t * sp.eye_array(9), np.ones(9))[0]
    )
    symgrad.save(
        tmp_path / "file", symgrad.function([t], [cost, symgrad.grad(cost, t)], "FAST_COMPILE")
    )
    f = symgrad.load(tmp_path / "file")
    assert f.explain().count("NumPy: sparse_cholesky") == 1
    eigenvalues = np.linalg.eigvalsh(lattice(3).toarray()) + 2
    assert_allclose(f(2), [np.log(eigenvalues).sum() + 0.5, (1 / eigenvalues).sum() - 0.25])


def test_the_ordering_keeps_an_arrow_sparse_and_too_much_fill_is_refused(monkeypatch):
    arrow = sp.eye_array(3000, format="lil")
    arrow[0] = arrow[:, 0] = 1
    assert analysis.analysis_of(as_sparse(arrow).pattern.triangle.entries, 3000).size < 6100
    monkeypatch.setattr(analysis, "_memory", lambda: 100_000)
    with pytest.raises(MemoryError, match=r"order 900 has \d\d,\d{3} entries"):
        logdet(lattice(30))


def test_a_large_singular_matrix():
    line = sp.diags([-1.0, [1] + [2] * 58 + [1], -1], [-1, 0, 1], (60, 60), dtype=float)
    scale = st.scalar("scale")
    value = logdet(scale * sp.kronsum(line, line), on_error="nan")
    assert np.isnan([*map(symgrad.function([scale], value), np.linspace(0.1, 9, 40))]).all()
