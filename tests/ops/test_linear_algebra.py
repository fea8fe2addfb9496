"""What the op table cannot show: large, empty and bad matrices, rewrites and threads."""

import ctypes
import functools
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad.backends.cpu.runtime import externals
from symgrad.core.variable import toposort
from symgrad.gradient import verify_grad
from symgrad.ops.checks import Precaution
from symgrad.pipeline import prepared
from symgrad.tensor import linalg
from tests.support.modes import in_both_modes

A, B, V = st.dmatrix("a"), st.dmatrix("b"), st.dvector("v")


def normal(*shape, dtype="float64"):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


def definite(*shape, dtype="float64"):
    """In either triangle, though they differ."""
    return normal(*shape, dtype=dtype) + (4 + 3 * shape[-1] ** 0.5) * np.eye(shape[-1], dtype=dtype)


def assert_all_near(results, expected, tolerance=1e-11):
    for place, (result, item) in enumerate(zip(results, expected, strict=True)):
        assert (result.dtype, result.shape) == (item.dtype, item.shape), place
        scale = np.abs(item[np.isfinite(item)]).max(initial=1)
        assert_allclose(result, item, rtol=0, atol=tolerance * scale, err_msg=str(place))


def ops(*outputs):
    nodes = toposort(prepared(outputs)[0])
    return [str(node.op) for node in nodes if not isinstance(node.op, Precaution)]


def eliminations(library, a, b):
    factor = library.cholesky(a)
    return [
        factor,
        library.inv(a),
        library.solve(a, b),
        library.solve(a.mT, b),
        *library.slogdet(a),
    ]


def orthogonals(library, a):
    complete = [*library.qr(a, "complete"), *library.svd(a), library.svd(2 * a, compute_uv=False)]
    return [*complete, *library.eigh(a @ a.mT + 1)[:1], library.pinv(a)]


@functools.cache
def compiled(family, mode, dtype="float64"):
    inputs = [st.tensor3(dtype=dtype) for _ in range(family.__code__.co_argcount - 1)]
    return symgrad.function(inputs, family(linalg, *inputs), mode=mode)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("order", "columns"), [(1, 1), (7, 5), (24, 67), (25, 1), (129, 1), (129, 49), (401, 200)]
)
def test_each_side_of_the_thresholds(order, columns, dtype):
    a, b = definite(2, order, order, dtype=dtype), normal(2, order, columns, dtype=dtype)
    results = compiled(eliminations, "FAST_RUN", dtype)(a, b)
    assert_all_near(results, eliminations(np.linalg, a, b), 200 * np.finfo(dtype).eps)


@pytest.mark.parametrize("order", [9, 60])
def test_matrices_that_need_pivoting(order):
    def family(library, a, b):
        return [library.solve(a, b), library.solve(a.T, b), library.inv(a), library.det(a)]

    a, b = normal(order, order), normal(order, 3)
    assert_all_near(symgrad.function([A, B], family(linalg, A, B))(a, b), family(np.linalg, a, b))


@pytest.mark.parametrize("shape", [(3, 40, 7), (3, 7, 40), (2, 50, 50), (2, 1, 1)])
def test_orthogonal_factors(shape):
    a = normal(*shape)
    assert_all_near(compiled(orthogonals, "FAST_RUN")(a), orthogonals(np.linalg, a), 1e-10)


@in_both_modes
def test_empty_matrices(mode):
    for batch, order, columns in [(2, 0, 3), (0, 3, 3), (2, 3, 0), (2, 0, 0)]:
        a, b = definite(batch, order, order), normal(batch, order, columns)
        assert_all_near(compiled(eliminations, mode)(a, b), eliminations(np.linalg, a, b))
        assert_all_near(compiled(orthogonals, mode)(b), orthogonals(np.linalg, b))


@in_both_modes
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("order", [3, 40])
def test_a_bad_matrix_spoils_only_its_own_results(mode, bad, order):
    a = definite(2, order, order)
    a[0, 1, 1] = bad
    results = compiled(orthogonals, mode)(a)
    assert all(np.isnan(item[0]).all() for item in results[2:])
    results += compiled(eliminations, mode)(a, a)
    assert all(np.isfinite(item[1]).all() for item in results)
    assert not np.isfinite(results[-1][0])


@in_both_modes
@pytest.mark.parametrize("order", [2, 30])
@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: linalg.inv(A), "inv: the matrix is singular"),
        (lambda: linalg.solve(A, A), "solve: the matrix is singular"),
        (lambda: linalg.solve_triangular(A, A), "solve_triangular: the matrix is singular"),
        (lambda: linalg.cho_solve((A, True), A), "cho_solve: the matrix is singular"),
        (lambda: linalg.cholesky(A), "cholesky: the matrix is not positive definite"),
    ],
)
def test_errors_name_the_users_line(mode, order, build, message):
    f = symgrad.function([A], build(), mode=mode)
    with pytest.raises(LinAlgError, match=message) as caught:
        f(np.diag(np.arange(order, dtype=float)))
    assert f'"{__file__}", line {build.__code__.co_firstlineno}:' in str(caught.value)
    assert_array_equal(f(np.eye(order)), np.eye(order))
    with pytest.raises(LinAlgError, match="must be square"):
        f(np.ones((2, 3)))


def test_bad_arguments_are_refused_when_the_graph_is_built():
    for build in (linalg.inv, linalg.det, linalg.svd, linalg.qr, linalg.eigh, linalg.expm):
        with pytest.raises(LinAlgError, match="at least two axes"):
            build(V)
        with pytest.raises(ValueError, match="32 bits"):
            build(st.tensor(dtype="float64", shape=(2**31, 2**31)))
    for build, message in [
        (lambda: linalg.eigh(st.tensor(dtype="float64", shape=(2**15, 2**15))), "32 bits"),
        (lambda: linalg.solve(np.eye(2), np.ones(3)), "do not line up"),
        (lambda: linalg.solve(A, V, assume_a="banded"), "assume_a must be one of"),
        (lambda: linalg.qr(A, "raw"), "mode must be one of"),
        (lambda: linalg.norm(V, "fro"), "no norm"),
        (lambda: linalg.norm(A, 3), "no norm"),
        (lambda: linalg.matrix_power(np.ones((2, 3)), 0), "must have length"),
    ]:
        with pytest.raises(ValueError, match=message):
            build()


def test_a_length_beyond_32_bits_is_refused_at_the_call():
    f = symgrad.function([A, B], linalg.solve_triangular(A, B))
    with pytest.raises(ValueError, match="32 bits"):
        f(np.empty((0, 0)), np.empty((0, 2**31)))


@in_both_modes
def test_determinants_of_singular_matrices(mode):
    outputs = [linalg.det(A), *linalg.slogdet(A), st.grad(linalg.det(A), A)]
    f = symgrad.function([A], outputs, mode=mode)
    dependent = np.array([[1.0, 2, 4], [2, 4, 8], [0, 1, 5]])
    for a in (dependent, np.zeros((1, 1)), np.zeros((3, 3)), np.eye(26, k=1), np.eye(5, k=-2)):
        cofactors = np.empty_like(a)
        for row, column in np.ndindex(a.shape):
            minor = np.delete(np.delete(a, row, 0), column, 1)
            cofactors[row, column] = (-1) ** (row + column) * np.linalg.det(minor)
        assert_all_near(f(a), [*np.array([0, 0, -np.inf]), cofactors])
    assert_allclose(f(np.diag([1e200, 1e200, 1e-300]))[0], 1e100, rtol=1e-12)


def test_the_logarithm_of_a_determinant_is_stable():
    cost = st.log(linalg.det(A))
    slope = st.grad(cost, A)
    outputs = [cost, slope, st.grad(slope.sum(), A), st.log(abs(linalg.det(A)))]
    f = symgrad.function([A], outputs, mode="FAST_COMPILE")
    for scale in (1e-9, 1e9):
        value, first, second, _ = f(scale * np.eye(50))
        assert_allclose(value, 50 * np.log(scale))
        assert_allclose(first, np.eye(50) / scale)
        assert_allclose(second, np.full((50, 50), -1 / scale**2))
    value, _, _, magnitude = f(np.diag([1e200, -1e200]))
    assert np.isnan(value)
    assert_allclose(magnitude, 400 * np.log(10))


@pytest.mark.parametrize("shape", [(3,), (3, 3), (2, 3, 3)])
def test_products_with_an_inverse_become_solves(shape):
    def family(inverse, b):
        return [inverse @ b, b @ inverse, inverse.T @ b, b @ inverse.T]

    a, b, other = normal(3, 3), normal(*shape) + 1, st.tensor(shape=[None] * len(shape))
    outputs = family(linalg.inv(A), other)
    assert "matmul" not in ops(*outputs)
    results = symgrad.function([A, other], outputs, mode="FAST_COMPILE")(a, b)
    assert_all_near(results, family(np.linalg.inv(a), b))
    assert "matmul" in ops(linalg.inv(st.fmatrix()) @ other)


def test_a_matrix_is_factorised_once():
    uses = [linalg.solve(A, V), linalg.solve(A.T, B), linalg.inv(A.T), linalg.det(A.T)]
    cost = sum(item.sum() for item in uses) + st.log(linalg.det(A))
    slope = st.grad(cost, A)
    assert ops(cost, slope).count("lu") == 1
    # The second derivative of det adds an SVD, and the sign of its vectors' determinant.
    names = ops(cost, slope, st.grad(slope.sum(), A))
    assert [names.count("lu"), names.count("svd")] == [2, 1]
    cost = linalg.eigvalsh(A).max() + linalg.norm(A.T, "nuc") + linalg.pinv(A).sum()
    names = ops(cost, st.grad(cost, A))
    assert [names.count(name) for name in ("eigh", "eigvalsh", "svd")] == [1, 0, 1]


def test_the_exponential_of_large_and_lopsided_matrices():
    f = symgrad.function([A], linalg.expm(A))
    for a in (normal(30, 30), 20 * normal(4, 4), 1e-9 * normal(3, 3), np.zeros((0, 0))):
        assert_all_near([f(a)], [scipy.linalg.expm(a)])
    for corner in (1e12, 1e50, 1e100, 1e250):
        for pivot in (1, 30):
            a = np.array([[pivot, corner], [0, -pivot]])
            expected = np.diag(np.exp([pivot, -pivot]))
            expected[0, 1] = corner * np.sinh(pivot) / pivot
            assert_allclose([f(a), f(a.T)], [expected, expected.T], rtol=1e-13)
    assert_array_equal(f(-1e308 * np.eye(2)), np.zeros((2, 2)))
    assert np.isnan(f([[1, np.inf], [0, 1]])).all()


@pytest.mark.parametrize("order", [None, 0, 1, -1, 2, -2, 3.5, np.inf, -np.inf, "fro", "nuc"])
def test_every_norm(order):
    x, axes = normal(2, 3, 4), [] if order in (0, 3.5) else [(2, 0), (0, 1)]
    for axis in axes if isinstance(order, str) else [*axes, 1]:
        for keepdims in (False, True):
            result = linalg.norm(x, order, axis, keepdims).eval()
            assert_all_near([result], [np.linalg.norm(x, order, axis, keepdims)])


@pytest.mark.parametrize("order", [None, 1, 3, np.inf])
def test_a_norm_at_zero(order):
    assert_array_equal(st.grad(linalg.norm(V, order), V).eval({V: np.zeros(3)}), np.zeros(3))
    assert linalg.norm(V, order).eval({V: np.zeros(0)}) == 0


def test_numpy_dispatches_to_ours():
    assert_allclose(np.linalg.solve(A, V).eval({A: 2 * np.eye(2), V: [2, 4]}), [1, 2])
    with pytest.raises(TypeError):
        np.linalg.eig(A)


def test_other_options():
    a, b, low_rank = definite(4, 4), normal(4, 2), normal(5, 2) @ normal(2, 4)
    pairs = [
        (linalg.solve(a, b, assume_a="sym"), scipy.linalg.solve(a, b, assume_a="sym")),
        (linalg.solve(a, b, assume_a="pos"), scipy.linalg.solve(a, b, assume_a="pos")),
        (
            linalg.solve_triangular(a, b, unit_diagonal=True),
            scipy.linalg.solve_triangular(a, b, unit_diagonal=True),
        ),
        (linalg.cholesky(a, lower=False), scipy.linalg.cholesky(a)),
        (linalg.cho_solve((a, False), b), scipy.linalg.cho_solve((a, False), b)),
        (linalg.qr(b, "r"), np.linalg.qr(b, "r")),
        (linalg.pinv(low_rank, rtol=None), np.linalg.pinv(low_rank, rtol=None)),
        (linalg.pinv(a, 0.9, True), np.linalg.pinv(a, 0.9, True)),
        (linalg.inv([[1, 2], [3, 4]]), np.linalg.inv([[1, 2], [3, 4]])),
        (linalg.kron(a[0], b), np.kron(a[0], b)),
        (linalg.kron(a[0], b[0]), np.kron(a[0], b[0])),
        (linalg.kron(np.stack([a, -a]), b), np.stack([np.kron(a, b), np.kron(-a, b)])),
        (linalg.matrix_power(np.ones((2, 1, 1), "int8"), 0), np.ones((2, 1, 1), "int8")),
    ]
    assert_all_near([ours.eval() for ours, _ in pairs], [theirs for _, theirs in pairs])


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda a, b: linalg.solve(a.mT, b), [(2, 1, 3, 3), (2, 3, 2)]),
        (lambda a, b: linalg.solve(a, b, assume_a="pos"), [(3, 3), (2, 3, 2)]),
        (lambda a, b: linalg.solve(a, b, assume_a="sym"), [(2, 3, 3), (3,)]),
        (lambda a, b: linalg.solve_triangular(a, b, unit_diagonal=True), [(1, 3, 3), (2, 3, 2)]),
        (lambda a: linalg.pinv(st.specify_shape(a, (2, 2, 4))), [(2, 2, 4)]),
        (lambda a: linalg.svd(a, False).U ** 2, [(2, 5, 2)]),
        (lambda a: (u := linalg.svd(a).U[:, 2:]) @ u.T, [(5, 2)]),
        (lambda a: linalg.qr(a).Q, [(2, 5, 2)]),
        (lambda a: linalg.expm(a / 4), [(2, 3, 3)]),
    ],
)
def test_gradients_of_other_shapes_and_options(function, shapes):
    point = [definite(*shape) if shape[-2:] == (3, 3) else normal(*shape) for shape in shapes]
    verify_grad(function, point, mode="FAST_COMPILE")


def test_equal_eigenvalues_leave_an_invariant_cost_its_gradient():
    values, vectors = linalg.eigh(A)
    slope = st.grad(st.trace(vectors * st.exp(values) @ vectors.T), A)
    assert_allclose(slope.eval({A: np.eye(3)}), np.e * np.eye(3))


def test_results_do_not_depend_on_the_threads_of_openblas():
    words = (ctypes.c_int64 * 5).from_address(externals.external_address("blas.threads"))
    if not words[externals.SET_COUNT]:
        pytest.skip("SciPy does not use OpenBLAS")
    get_count = ctypes.CFUNCTYPE(ctypes.c_int)(words[externals.GET_COUNT])
    set_count = ctypes.CFUNCTYPE(None, ctypes.c_int)(words[externals.SET_COUNT])
    usual, a, results = get_count(), definite(2, 300, 300), []
    try:
        for count in (1, 2):
            set_count(count)
            results.append(compiled(eliminations, "FAST_RUN", "float64")(a, a))
            assert get_count() == count
    finally:
        set_count(usual)
    assert_all_near(*results, tolerance=0)


def test_lapack_is_found_without_importing_scipy_linalg_or_breaking_it():
    script = (
        "import sys; from symgrad.backends.cpu.runtime.externals import external_address\n"
        "assert external_address('lapack.dgetrf') and external_address('blas.strsm')\n"
        "assert 'scipy.linalg' not in sys.modules\n"
        "import scipy.linalg; assert scipy.linalg.cython_lapack and scipy.linalg.det([[2]]) == 2"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
