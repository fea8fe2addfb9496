"""Sparse matrices, against SciPy's."""

import operator
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad.graph import vectorize_graph
from symgrad.sparse import as_sparse, diags
from tests.support.modes import in_both_modes, run
from tests.support.op_table.case import real

# Unsorted, with a duplicate, an explicit zero and an empty row.
A = sp.coo_array(([1.0, 2, 0, 4, 5, 6], ([2, 0, 0, 2, 0, 2], [1, 3, 0, 1, 1, 0])), (3, 4))
B = sp.csr_array(np.triu(real(3, 4)))
RAW = sp.csr_matrix(([1.0, 2, 3, 0], [3, 0, 3, 1], [0, 3, 3, 4]), (3, 4))


@pytest.mark.parametrize(
    "matrix", [A, RAW, RAW.T, *map(A.copy().asformat, "csc bsr dia dok lil".split())], ids=repr
)
def test_a_scipy_matrix_means_what_it_does_there(matrix):
    before, x = pickle.dumps(matrix.tocoo().data), st.vector("x")
    point = real(matrix.shape[1])
    assert_array_equal(as_sparse(matrix).eval().toarray(), matrix.toarray())
    assert_allclose((matrix @ x).eval({x: point}), matrix @ point)
    assert_array_equal(
        as_sparse(matrix, x).todense().eval({x: 2 * matrix.tocoo().data}), 2 * matrix.toarray()
    )
    assert pickle.dumps(matrix.tocoo().data) == before


def test_an_explicit_zero_is_an_entry_and_no_other_zero_is():
    x = st.vector("x")
    assert as_sparse(A).nnz == 5
    assert_array_equal((A @ x).eval({x: [np.inf, 0, np.nan, 0]}), [np.nan, 0, np.inf])


FORMULAS = [
    lambda a, x: a + B,
    lambda a, x: B - a,
    lambda a, x: sum([a, -a / 3]),
    lambda a, x: x[0] * a * 2,
    lambda a, x: B * x[1] + x[0] * B / x[2],
    lambda a, x: a * B,
    lambda a, x: a * x,
    lambda a, x: a.T @ B,
    lambda a, x: B @ a.T,
    lambda a, x: a @ x,
    lambda a, x: x[:3] @ a,
    lambda a, x: real(2, 3) @ a @ x,
    lambda a, x: a @ (x[:, None] * x[:2]),
    lambda a, x: x - a,
    lambda a, x: a.diagonal(),
    lambda a, x: a.diagonal(-2),
    lambda a, x: a.sum(0) + a.sum() + a.sum(-1)[0],
]


@in_both_modes
def test_arithmetic_and_its_gradient(mode):
    v, x = st.vector("v"), st.vector("x")
    results = [formula(as_sparse(A, v), x) for formula in FORMULAS]
    cost = sum((y * y).sum() for y in results)
    *found, slope = run([v, x], [*results, symgrad.grad(cost, v)], A.data, real(4), mode=mode)

    def expected(data):
        a = sp.csr_array((data, A.coords), A.shape)
        return [formula(a, real(4)) for formula in FORMULAS]

    for y, reference in zip(found, expected(A.data), strict=True):
        assert type(y) is sp.csr_array if sp.issparse(reference) else type(y) is np.ndarray
        assert abs(y - reference).max() < 1e-13
    ups, downs = (
        [sum((y * y).sum() for y in expected(A.data + h * e)) for e in np.eye(6)] for h in (1, -1)
    )
    assert_allclose(slope, np.subtract(ups, downs) / 2)  # The cost is quadratic.


def test_results_share_no_memory():
    x = st.vector("x", shape=(2,))
    f = symgrad.function([x], {"matrix": diags(x)}, "FAST_COMPILE")
    f([0, 1])["matrix"].eliminate_zeros()
    assert_array_equal(f([3, 4])["matrix"].toarray(), [[3, 0], [0, 4]])


def test_it_is_a_container_of_its_values(tmp_path):
    v, V = st.vector("v", shape=(B.nnz,)), st.matrix("V")
    matrix = as_sparse(B, v)
    assert matrix.values is v
    slope = symgrad.grad((matrix @ np.arange(4.0)).sum(), matrix)
    assert_array_equal(slope.eval({v: B.data}).toarray(), np.triu(np.tile(np.arange(4), (3, 1))))
    each = vectorize_graph(matrix @ np.ones(4), {v: V}).eval({V: [B.data, 2 * B.data]})
    assert_allclose(each, [B.sum(1), 2 * B.sum(1)])
    f = symgrad.function([v], matrix.T, "FAST_COMPILE")
    symgrad.save(tmp_path / "file", [f, v, matrix])
    for g, w, loaded in symgrad.load(tmp_path / "file"), pickle.loads(pickle.dumps([f, v, matrix])):
        assert_array_equal(g(B.data).toarray(), B.toarray().T)
        assert_array_equal(loaded.eval({w: B.data}).toarray(), B.toarray())


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda x: diags(x), ValueError, "shape of x to be declared"),
        (lambda x: as_sparse(np.eye(2)), TypeError, "csr_array"),
        (lambda x: as_sparse(A, np.ones(5)), ValueError, "6 stored entries"),
        (lambda x: as_sparse(A, x).values.eval({x: [1]}), ValueError, "must have length 6"),
        (lambda x: (A @ x).eval({x: np.ones(5)}), ValueError, "axis of length 5"),
        (lambda x: as_sparse(A) + A.T, ValueError, "equal shapes"),
        (lambda x: as_sparse(A) @ A, ValueError, "do not line up"),
        (lambda x: as_sparse(A) + 1, TypeError, "would fill"),
        (lambda x: operator.truediv(x, A), TypeError, "todense"),
        (lambda x: st.exp(as_sparse(A)), TypeError, "todense"),
    ],
)
def test_bad_input(build, error, words):
    with pytest.raises(error, match=words):
        build(st.vector("x"))
