"""Least squares, kept factorisations, Lyapunov's equation and patterned matrices."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad.tensor import linalg
from tests.support.op_table.case import real, single, whole


@pytest.mark.parametrize("rcond", [None, 0.3])
def test_lstsq_gives_all_four_of_numpys_results(rcond):
    for a, b in [
        (real(5, 3), real(5)),
        (single(5, 3), single(5, 2)),
        (whole(2, 4), real(2, 3)),
        (real(5, 2)[:, [0, 1, 1]], real(5)),
        (real(0, 2), real(0)),
    ]:
        results = symgrad.function([], linalg.lstsq(a, b, rcond), "FAST_COMPILE")()
        for result, expected in zip(results, np.linalg.lstsq(a, b, rcond), strict=True):
            assert_allclose(result, expected, rtol=1e-6, strict=True)


def test_lu_is_scipys_for_small_and_large_matrices():
    a, b = st.dtensor3(), st.dmatrix()
    pair = linalg.lu_factor(a)
    solutions = [linalg.lu_solve(pair, b, trans) for trans in (0, 1)]
    f = symgrad.function([a, b], [*pair, *solutions], "FAST_COMPILE")
    for order in (1, 5, 40):
        stack, sides = real(2, order, order), real(order, 2)
        for matrix, factors, swaps, x, y in zip(stack, *f(stack, sides), strict=True):
            expected = scipy.linalg.lu_factor(matrix)
            assert_allclose(factors, expected[0], atol=1e-12)
            assert_array_equal(swaps, expected[1], strict=True)
            assert_allclose([matrix @ x, matrix.T @ y], [sides, sides], atol=1e-10)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        f(np.ones((1, 2, 2)), np.ones((2, 1)))


def test_a_bad_pivot_is_an_index_error():
    with pytest.raises(IndexError, match="piv"):
        linalg.lu_solve((np.eye(2), [0, 2]), np.ones(2)).eval()


def test_lyapunov_and_its_gradient_by_either_method():
    a, q = st.dmatrix(), st.dmatrix()
    x = linalg.solve_discrete_lyapunov(a, q)
    f = symgrad.function([a, q], [x, *symgrad.grad((x**2).sum() / 2, [a, q])], "FAST_COMPILE")
    for order, radius in [(3, 0.9), (14, 0), (14, 0.99), (14, 1.5)]:
        matrix, noise = real(order, order), real(order, order, seed=1)
        matrix = matrix * radius / abs(np.linalg.eigvals(matrix)).max()
        value = scipy.linalg.solve_discrete_lyapunov(matrix, noise)
        by_q = scipy.linalg.solve_discrete_lyapunov(matrix.T, value)
        expected = value, by_q @ matrix @ value.T + by_q.T @ matrix @ value, by_q
        for result, item in zip(f(matrix, noise), expected, strict=True):
            assert_allclose(result, item, atol=1e-9 * abs(item).max())
    with pytest.raises(np.linalg.LinAlgError):
        f(np.eye(14), np.eye(14))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("block_diag", []),
        ("block_diag", [2, whole(2), real(0, 2), single(2, 1)]),
        ("block_diag", [real(2, 1, 2), whole(2, 2)]),
        ("toeplitz", [whole(3)]),
        ("toeplitz", [single(2, 3), whole(4, dtype="int8")]),
        ("toeplitz", [real(0), real(2)]),
        ("toeplitz", [real(2), real(0)]),
    ],
)
def test_patterns(name, arguments):
    expected = getattr(scipy.linalg, name)(*arguments)
    assert_array_equal(getattr(linalg, name)(*arguments).eval(), expected, strict=True)
