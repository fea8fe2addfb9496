import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad.gradient import (
    DisconnectedInputError,
    GradUndefinedError,
    hessian,
    hessian_vector_product,
    jacobian,
)
from symgrad.graph import ancestors, vectorize_graph
from symgrad.loops.scan import Scan
from tests.support.modes import in_both_modes
from tests.support.op_table.case import real
from tests.support.user_ops import Cube, SumAndProduct

a, x, y, m, t = st.dscalar("a"), st.dvector("x"), st.dvector("y"), st.dmatrix("m"), st.dtensor3("t")
X, Y, M, T = real(3), real(3, seed=1), real(4, 3), real(2, 1, 3)


def run(outputs, values, mode="FAST_COMPILE"):
    return symgrad.function(list(values), outputs, mode, on_unused_input="ignore")(*values.values())


def has_loop(outputs):
    return any(item.owner and isinstance(item.owner.op, Scan) for item in ancestors(outputs))


def assert_as_row_by_row(outputs, rows=M, mode="FAST_COMPILE"):
    """With x batched, and y shared by the rows."""
    wide = vectorize_graph(outputs, {x: m})
    single = symgrad.function([x, y], outputs, "FAST_COMPILE", on_unused_input="ignore")
    expected = zip(*(single(row, Y) for row in rows), strict=True)
    for result, each in zip(run(wide, {m: rows, y: Y}, mode), expected, strict=True):
        assert_allclose(result, np.stack(each), rtol=1e-10, atol=1e-13, strict=True)
    return wide


@in_both_modes
def test_several_batch_axes_broadcast(mode):
    wide = vectorize_graph([x @ y, st.sort(y), a * 2], {x: t, y: m})
    results = run(wide, {t: T, m: M, a: 1.5}, mode)
    assert_allclose(results[0], (T * M).sum(-1), strict=True)
    assert_allclose(results[1], np.sort(M), strict=True)
    assert results[2].tolist() == 3


def test_one_key_may_be_computed_from_another():
    inner = st.exp(x)
    assert_allclose(run(vectorize_graph(inner + x, {x: m, inner: y}), {m: M, y: Y}), M + Y)


def test_bad_replacements():
    for wrong in (a, st.fmatrix()):
        with pytest.raises(TypeError, match="the replacement for x must end like"):
            vectorize_graph(x * 2, {x: wrong})
    with pytest.raises(ValueError, match="broadcast"):
        run(vectorize_graph(x + y, {x: m, y: m[1:]}), {m: M})


def direct_rules():
    square = st.outer(x, x) + 4 * st.eye(3)
    shared = st.outer(y, y) + 4 * st.eye(3)
    return [
        st.linalg.solve(shared, st.stack([x, x * x]).T),
        st.linalg.solve(square, st.stack([shared, 2 * shared])),
        st.linalg.cholesky(square),
        st.cumprod(x),
        st.searchsorted(st.sort(x), st.outer(y, y)),
        st.searchsorted(st.sort(y), x),
        st.fill_diagonal_offset(shared, x[0], 1),
        st.nnet.images2neibs(square[None, None], (2, 2), (1, 1)),
        st.nnet.pool_2d(square, (2, 2)),
    ]


@in_both_modes
def test_rules_that_need_no_loop(mode):
    assert not has_loop(assert_as_row_by_row(direct_rules(), mode=mode))


def test_an_empty_batch():
    shapes = [item.shape for item in run(direct_rules(), {x: X, y: Y})]
    results = run(vectorize_graph(direct_rules(), {x: m}), {m: M[:0], y: Y})
    assert [item.shape for item in results] == [(0, *shape) for shape in shapes]


@in_both_modes
def test_each_row_gets_the_draw_that_it_would_get_alone(mode):
    stream = st.random.RandomStream(1)
    draws = [stream.normal(x), stream.gamma(x * x, size=(2, 3)), stream.normal(size=3) + x]
    wide = vectorize_graph(draws, {x: t})
    assert not has_loop(wide)
    results = symgrad.function([t], wide, mode, no_default_updates=True)(T)
    single = symgrad.function([x], draws, "FAST_COMPILE", no_default_updates=True)
    for at in np.ndindex(T.shape[:-1]):
        for result, expected in zip(results, single(T[at]), strict=True):
            assert_allclose(result[at], expected, rtol=1e-12)


@in_both_modes
def test_through_loops(mode):
    by_sequence = symgrad.scan(lambda item, state: st.tanh(state * item + y), x, y)[0]
    by_state = symgrad.scan(lambda item, state: state * item, y, x)[0]
    assert_as_row_by_row([by_sequence, by_state, symgrad.grad(by_sequence.sum(), y)], mode=mode)


def test_rows_may_stop_at_different_steps():
    states, _ = symgrad.scan(
        lambda s: (2 * s, symgrad.until(s > 9)), outputs_info=abs(x[0]), n_steps=50
    )
    assert_as_row_by_row([states[-1], states.sum(), states.shape[0]])


@in_both_modes
def test_through_branches(mode):
    by_row = symgrad.ifelse(x[0] > 0, x * y, -y)
    shared = symgrad.ifelse(y.sum() > 0, x, y)
    assert_as_row_by_row([by_row, shared, symgrad.grad(by_row.sum(), y)], mode=mode)


def test_a_branch_that_a_row_does_not_take_raises_nothing():
    place = st.cast(x[0], "int64")
    assert_as_row_by_row([symgrad.ifelse(place < 3, y[place], 0.0)], np.array([[1.0], [7.0]]))


@in_both_modes
def test_through_users_ops(mode):
    assert_as_row_by_row([Cube()(x), *SumAndProduct()(x, y)], mode=mode)


@in_both_modes
def test_rows_of_different_shapes(mode):
    rows = np.array([[1.0, -2, 3], [-4, -5, 6]])
    with pytest.raises(ValueError, match=r"rows of a batch: an output has length 2 .* and 1"):
        run(vectorize_graph(x[x > 0], {x: m}), {m: rows}, mode)
    assert_as_row_by_row([x[x > 0].mean(), x[: st.argmax(x)].sum()], rows, mode)
    positive = symgrad.as_op(st.dvector, st.dvector)(lambda array: array[array > 0])
    assert_as_row_by_row([positive(x).sum()], rows, mode)


def test_vectorize_checks_its_signature():
    dot = st.vectorize(st.dot, "(n),(n)->()")
    with pytest.raises(ValueError, match="a signature is like"):
        st.vectorize(st.dot, "n,n->")
    with pytest.raises(TypeError, match="takes 2 arguments, not 1"):
        dot(x)
    with pytest.raises(ValueError, match="needs 1 axes"):
        dot(x, a)
    with pytest.raises(ValueError, match=r"ranks \[0\], not \[1\]"):
        st.vectorize(st.exp, "(n)->()")(m)
    with pytest.raises(ValueError, match="must have length 3, but has 1"):
        run(st.vectorize(st.add, "(n),(n)->(n)")(m, x), {m: M, x: X[:1]})


@in_both_modes
def test_jacobians_of_any_rank(mode):
    by_vector, of_matrix = jacobian(st.tanh(m @ x), (x, m)), jacobian(m * x, {"x": x})
    outputs = [*by_vector, of_matrix["x"], jacobian(a * x, a), jacobian(x @ x, x)]
    assert type(by_vector) is tuple
    assert not has_loop(outputs)
    slope = 1 - np.tanh(M @ X) ** 2
    expected = [
        slope[:, None] * M,
        np.diag(slope)[..., None] * X,
        M[..., None] * np.eye(3),
        X,
        2 * X,
    ]
    for pair in zip(run(outputs, {x: X, m: M, a: 2.0}, mode), expected, strict=True):
        assert_allclose(*pair, strict=True)


def test_jacobians_of_other_ops_need_no_loop():
    outputs = [item for item in direct_rules() if item.dtype == "float64"]
    matrices = [jacobian(item, x) for item in outputs]
    assert not has_loop(matrices)
    results = run([*matrices, *symgrad.Rop(outputs, x, y)], {x: X, y: Y})
    for matrix, tangent in zip(results, results[len(outputs) :], strict=False):
        assert_allclose(matrix @ Y, tangent, atol=1e-13)


def test_edges_of_jacobian():
    assert run(jacobian(x[:0], x), {x: X}).shape == (0, 3)
    assert_array_equal(run(jacobian(st.sqrt(x), x), {x: [0, 4]}), [[np.inf, 0], [0, 0.25]])
    assert_allclose(run(jacobian(Cube()(x), x), {x: X}), np.diag(3 * X**2))
    fixed = st.exp(x)
    assert_allclose(run(jacobian(x * fixed, x, [fixed]), {x: X}), np.diag(np.exp(X)))
    assert_array_equal(run(jacobian(x, m, None, "ignore"), {x: X, m: M}), np.zeros((3, 4, 3)))
    with pytest.raises(DisconnectedInputError):
        jacobian(x, m)
    k = st.lscalar()
    with pytest.raises(GradUndefinedError):
        jacobian(st.topk(x, k), k)


@in_both_modes
def test_hessians(mode):
    cost = ((m @ x) ** 2).sum() / 2 + 3 * a
    outputs = [*hessian(cost, [x, m, a]), hessian_vector_product(cost, x, y)]
    assert not has_loop(outputs)
    expected = [M.T @ M, np.einsum("ik,j,l->ijkl", np.eye(4), X, X), np.array(0.0), M.T @ M @ Y]
    for pair in zip(run(outputs, {x: X, m: M, a: 1.0, y: Y}, mode), expected, strict=True):
        assert_allclose(*pair, strict=True)


def test_a_hessian_vector_product_has_the_cross_terms_and_forms_no_matrix():
    products = hessian_vector_product((x**2 * y).sum(), {"x": x, "y": y}, {"y": X, "x": Y})
    assert max(item.ndim for item in ancestors(list(products.values()))) == 1
    results = run(products, {x: X, y: Y})
    assert_allclose([results["x"], results["y"]], [2 * Y * Y + 2 * X * X, 2 * X * Y])


@in_both_modes
def test_per_example_gradients(mode):
    each = vectorize_graph(symgrad.grad(st.tanh(x @ y) ** 2, y), {x: m})
    assert not has_loop([each])
    value = np.tanh(M @ Y)[:, None]
    assert_allclose(run(each, {m: M, y: Y}, mode), 2 * value * (1 - value**2) * M)
