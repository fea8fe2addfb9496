"""No op's pattern is too small, and that of an op with a rule is no larger than it must be."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad.gradient import jacobian, sparse_jacobian
from symgrad.sparse.marks import TooDenseError
from tests.support.modes import run
from tests.support.op_table.case import real
from tests.support.op_table.checks import float_places, has_gradient, is_single
from tests.support.op_table.rows import CASES

ROWS = [case for case in CASES if has_gradient(case) and case.smooth and not is_single(case)]


@pytest.mark.parametrize("case", ROWS, ids=str)
def test_a_row_of_the_op_table(case):
    """Forward mode, which other tests hold to finite differences, is the reference."""
    places = float_places(case)
    operands = [st.constant(x) for x in case.inputs]
    for at in places:
        operands[at] = st.tensor(dtype=operands[at].dtype, shape=case.inputs[at].shape)
    pairs = zip(case.build(operands), case.expected(), strict=True)
    outputs = [st.specify_shape(y, x.shape) for y, x in pairs if y.dtype == "float64"]
    wrt, ways = (
        [operands[at] for at in places],
        [real(*case.inputs[at].shape, seed=at + 9) for at in places],
    )
    if not outputs or not any(
        x is not None for x in symgrad.Rop(outputs, wrt, ways, "ignore", "none")
    ):
        return
    wanted = [sparse_jacobian(outputs, wrt), *symgrad.Rop(outputs, wrt, ways, "ignore")]
    matrix, *tangents = run(wrt, wanted, *(case.inputs[at] for at in places))
    product = matrix @ np.concatenate([x.ravel() for x in ways])
    assert_allclose(product, np.concatenate([x.ravel() for x in tangents]), 1e-9, 1e-11)


BAND = np.eye(12) - np.eye(12, k=2)
GROUPS = np.arange(12) % 5
CROSS = np.array([[[[0.0, 1, 0], [1, -4, 1], [0, 1, 0]]]])


def _scanned(*arguments, **keywords):
    return symgrad.scan(*arguments, **keywords)[0]


EXACT = {
    "slices": lambda x: x[2:] * st.sin(x[:-2]) + x[0],
    "a dense row and column": lambda x: st.concatenate([x * x[3], (x**2).sum()[None]]),
    "gather and scatter": lambda x: st.zeros(5)[GROUPS].inc(x**2)[GROUPS[::2]],
    "writes": lambda x: x[1:4].set(x[8] ** 2)[[5, 5, 6]].set(x[:3]),
    "computed indices": lambda x: x[(st.arange(x.shape[0]) * 5) % 12] * x,
    "axes": lambda x: st.nnet.softmax(x.reshape(3, 4).T, axis=1).sum(1) + x.reshape(4, 3).prod(1),
    "roll and pad": lambda x: st.pad(st.roll(x, 2) * x, 2, mode="edge"),
    "constant zeros": lambda x: BAND @ st.exp(x) + x @ BAND + (GROUPS == 0) * x[::-1],
    "scaled zeros": lambda x: (x[0] * BAND + np.eye(12, k=-1)) @ x,
    "a constant choice": lambda x: st.where(GROUPS < 2, x, x[::-1] ** 2),
    "a step function": lambda x: x * st.floor(x.sum() + 50) + symgrad.gradient.zero_grad(x[::-1]),
    "a sparse product": lambda x: scipy.sparse.coo_array(BAND) @ x**2,
    "cumsum": lambda x: st.cumsum(x.reshape(2, 6) ** 2, 1),
    "convolve": lambda x: st.convolve(x**2, [1.0, 2, 3]),
    "a stencil": lambda x: st.nnet.conv2d(x.reshape(1, 1, 3, 4), CROSS, border_mode="half"),
    "its adjoint": lambda x: symgrad.grad(
        (st.nnet.conv2d(x.reshape(1, 1, 3, 4), CROSS) ** 4).sum(), x
    ),
    "blocks": lambda x: st.linalg.inv(x.reshape(3, 2, 2)),
    "a map": lambda x: _scanned(
        lambda a, b: a[0] * b + x[5], [x.reshape(4, 3), x.reshape(4, 3)[1:]]
    ),
    "a recurrence": lambda x: _scanned(
        lambda a, s: st.sin(s[::-1]) + a, x[2:].reshape(5, 2), x[:2]
    ),
    "reads in a loop": lambda x: _scanned(lambda t: x[t] * x[t + 1], st.arange(11)),
    "a counter": lambda x: _scanned(lambda t: (t + 2, x[t] ** 2), None, [0, None], n_steps=4)[1],
    "a custom rule": lambda x: symgrad.custom_grad(st.floor, lambda i, o, g: [g[0][::-1]])(x),
}


@pytest.mark.parametrize("name", EXACT)
def test_a_pattern_is_exact(name):
    x = st.vector("x", shape=(12,))
    y = EXACT[name](x)
    matrix, dense = run([x], [sparse_jacobian(y, x), jacobian(y, x)], real(12))
    dense = dense.reshape(-1, 12)
    assert_allclose(matrix.toarray(), dense, 1e-12, 1e-13)
    if name != "axes":  # The rows of a softmax sum to a constant.
        assert_array_equal(matrix.nnz, np.count_nonzero(dense))


def test_what_is_known_only_at_the_call_is_dense():
    x, k, X = st.vector("x", shape=(4,)), st.lvector("k", shape=(3,)), st.matrix("X")
    y = st.concatenate([x[k] ** 2, (X @ x).sum()[None], x[:1]])
    matrix = run([x, k, X], sparse_jacobian(y, x), [1, 2, 3, 4], [3, 3, 0], np.ones((2, 4)))
    assert matrix.nnz == 17
    assert_array_equal(
        matrix.toarray(), [[0, 0, 0, 8], [0, 0, 0, 8], [2, 0, 0, 0], [2] * 4, [1, 0, 0, 0]]
    )


def test_a_huge_dense_pattern_is_refused():
    x = st.vector("x", shape=(100_000,))
    with pytest.raises(TooDenseError, match=r"(?s)not sparse.*10,000,000,000 entries.*x.mean"):
        sparse_jacobian(x - x.mean(), x)
