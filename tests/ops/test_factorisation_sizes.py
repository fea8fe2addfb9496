"""Batches of tiny matrices, and single large ones, each have routines of their own."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad.tensor import linalg
from tests.support.children import in_child

random = np.random.default_rng(0)
A, B = st.dmatrix("A"), st.dmatrix("B")


def cofactors(a):
    result = np.empty_like(a)
    for row, column in np.ndindex(a.shape[-2:]):
        minor = np.delete(np.delete(a, row, -2), column, -1)
        result[..., row, column] = (-1) ** (row + column) * np.linalg.det(minor)
    return result


def cholesky_gradient(a, g):
    factor = np.linalg.cholesky(a)
    inner, inverse = np.tril(factor.mT @ np.tril(g)), np.linalg.inv(factor)
    s = inverse.mT @ (inner + np.tril(inner, -1).mT) @ inverse
    return np.tril(s) - s * np.eye(a.shape[-1]) / 2


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-11), ("float32", 2e-4)])
def test_tiny_matrices_of_each_order(dtype, tolerance):
    a, b, c = (st.tensor3(name, dtype=dtype) for name in "abc")
    factor = linalg.cholesky(c)
    outputs = [
        linalg.det(a), *linalg.slogdet(a), linalg.inv(a), linalg.solve(a, b), linalg.solve(a.mT, b),
        symgrad.grad(linalg.det(a).sum(), a), factor, linalg.cho_solve((factor, True), b),
        symgrad.grad((factor * a).sum(), c),
    ]  # fmt: skip
    f = symgrad.function([a, b, c], outputs)
    assert "tiny_matrices.det" in f.explain()
    for count, order in [(131, order) for order in range(10)] + [(1, 3), (0, 3)]:
        x = random.permuted(np.tile(np.arange(order), (count, 1)), axis=1)
        x = 3 * np.eye(order)[x] + random.uniform(-0.3, 0.3, (count, order, order))
        y, z = random.normal(size=(count, order, 2)), x @ x.mT
        expected = [
            np.linalg.det(x), *np.linalg.slogdet(x), np.linalg.inv(x), np.linalg.solve(x, y),
            np.linalg.solve(x.mT, y), cofactors(x), np.linalg.cholesky(z), np.linalg.solve(z, y),
            cholesky_gradient(z, x),
        ]  # fmt: skip
        found = f(*(item.astype(dtype) for item in (x, y, np.tril(z))))
        for pair in zip(found, expected, strict=True):
            assert_allclose(*pair, atol=tolerance * abs(pair[1]).max(initial=0))


@pytest.mark.parametrize("order", [3, 6])
def test_one_odd_matrix_among_tiny_ones(order):
    a, x = st.dtensor3("a"), np.tile(np.eye(order), (70, 1, 1))
    x[3, 0, 0], x[68, 1, 1], x[9, 2, 2] = np.nan, 0, -1
    x[5, [0, 1, 2], [0, 1, 2]] = 1e200, 1e200, 1e-300
    outputs = [linalg.det(a), *linalg.slogdet(a), symgrad.grad(linalg.det(a).sum(), a)[68]]
    det, sign, logarithm, slope = symgrad.function([a], outputs)(x)
    assert_allclose(det[[0, 3, 5, 9, 68]], [1, np.nan, 1e100, -1, 0], rtol=1e-12)
    assert_allclose(sign[[0, 3, 5, 9, 68]], [1, np.nan, 1, -1, 0])
    assert_allclose(logarithm[[0, 3, 5, 9, 68]], [0, np.nan, np.log(1e100), 0, -np.inf])
    assert_allclose(slope, cofactors(x[68]))
    for function, message in [(linalg.inv, "inv: .* singular"), (linalg.cholesky, "not positive")]:
        f = symgrad.function([a], function(a))
        assert np.isnan(f(x[:5])).any(axis=(1, 2)).tolist() == [False, False, False, True, False]
        with pytest.raises(np.linalg.LinAlgError, match=message):
            f(x[10:])


def test_large_matrices_by_panels():
    factor = linalg.cholesky(A)
    outputs = [factor, symgrad.grad((factor * B).sum(), A), linalg.solve(B, A), *linalg.slogdet(B)]
    f = symgrad.function([A, B], outputs)
    for order in (0, 1, 33, 256, 257, 336):
        b = random.normal(size=(order, order))
        a = b @ b.T + order * np.eye(order)
        expected = [
            np.linalg.cholesky(a), cholesky_gradient(a, b), np.linalg.solve(b, a),
            *np.linalg.slogdet(b),
        ]  # fmt: skip
        for pair in zip(f(a + np.triu(a * np.nan, 1), b)[:2] + f(a, b)[2:], expected, strict=True):
            assert_allclose(*pair, atol=1e-9 * abs(pair[1]).max(initial=0))
    assert "cholesky_step" in f.explain()
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        f(a - np.diag(np.arange(order) == 200) * 1e6, b)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        f(a, b * (np.arange(order) != 200))
    assert np.isnan(f(a, np.where(np.eye(order, k=100), np.nan, b))[2]).all()


@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_qr_by_panels(mode):
    f = symgrad.function([A], list(linalg.qr(A, mode)))
    for shape in [(0, 40), (40, 0), (3, 3), (90, 7), (7, 90), (64, 64), (150, 70), (70, 150)]:
        a = random.normal(size=shape)
        for pair in zip(f(a), np.linalg.qr(a, mode), strict=True):
            assert_allclose(*pair, atol=1e-12, strict=True)


def test_panels_inside_a_loop_and_with_a_late_order():
    x, a = st.dvector("x"), np.eye(300) + 0.5
    kept = A[x > 0][:, x > 0]
    steps = symgrad.map(lambda scale: linalg.cholesky(scale * kept), x[:2])[0]
    found = symgrad.function([A, x], [linalg.cholesky(kept), steps])(a, np.arange(1.0, 301) % 200)
    expected = scipy.linalg.cholesky(a[1:, 1:], lower=True)
    assert_allclose(found[0], expected, atol=1e-12)
    assert_allclose(found[1], [expected, 2**0.5 * expected], atol=1e-12)


def test_threads_change_no_bit_of_a_large_factorisation():
    script = """
A = st.dmatrix()
b = np.random.default_rng(0).normal(size=(400, 400))
factor = st.linalg.cholesky(A + 999 * st.eye(A.shape[0]))
outputs = [factor, symgrad.grad((factor**3).sum(), A), st.linalg.inv(A), *st.linalg.qr(A)]
print(hashlib.sha256(np.stack(symgrad.function([A], outputs)(b))).hexdigest())
"""
    assert in_child(script, SYMGRAD_NUM_THREADS="1") == in_child(script, SYMGRAD_NUM_THREADS="3")
