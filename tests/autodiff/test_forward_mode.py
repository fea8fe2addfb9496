import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad import Rop, grad
from symgrad.gradient import (
    DisconnectedInputError,
    DisconnectedType,
    GradNotImplementedError,
    GradUndefinedError,
    disconnected_grad,
    zero_grad,
)
from tests.support.modes import in_both_modes
from tests.support.op_table.case import real
from tests.support.user_ops import Cube, SumAndProduct

x, y, v, w = st.dvectors("x", "y", "v", "w")
X, Y, V, W = (real(3, seed=seed) for seed in range(4))


def run(outputs, mode="FAST_COMPILE", at=X):
    return symgrad.function([x, y, v, w], outputs, mode, on_unused_input="ignore")(at, Y, V, W)


@in_both_modes
def test_several_outputs_and_inputs(mode):
    tangents = Rop({"product": x * y, "sum": st.sin(x).sum()}, [x, y], [v, w])
    results = run(tangents, mode)
    assert_allclose(results["product"], V * Y + X * W)
    assert_allclose(results["sum"], np.cos(X) @ V)


def test_containers_and_kinds_of_eval_points():
    assert type(Rop((x, x), x, v)) is tuple
    assert_allclose(run(Rop(x * y, [x, y], [None, [1, 2, 3]])), X * [1, 2, 3])
    assert_allclose(run(Rop(x * y, {"x": x, "y": y}, {"y": w, "x": v})), V * Y + X * W)
    assert_allclose(run(Rop(x**2, [x, x], [v, w])), 2 * X * (V + W))
    assert Rop(st.cast(x, "float32"), x, v).dtype == "float32"


def test_an_intermediate_variable():
    p = st.sigmoid(x)
    assert_allclose(run(Rop(st.log(p) + x, p, v)), V * (1 + np.exp(-X)))


@in_both_modes
def test_inputs_that_the_tangent_does_not_read_are_not_unused(mode):
    weights, direction = st.dmatrices("W", "V")
    f = symgrad.function([weights, direction, x], Rop(st.dot(x, weights), weights, direction), mode)
    assert_allclose(f(real(3, 2), real(3, 2, seed=1), X), X @ real(3, 2, seed=1))


def test_a_direction_that_the_tangent_does_not_read_is_not_unused():
    assert_array_equal(symgrad.function([x, v], Rop(st.floor(x), x, v), "FAST_COMPILE")(X, V), 0)


def test_disconnected_outputs():
    for output in (y * 2, disconnected_grad(x)):
        with pytest.raises(DisconnectedInputError, match="does not depend on wrt"):
            Rop(output, x, v)
    with pytest.warns(UserWarning, match="does not depend") as caught:
        assert_array_equal(run(Rop(y, x, v, "warn")), np.zeros(3))
    assert caught[0].filename == __file__
    assert Rop(y, x, v, "ignore", "none") is None
    assert isinstance(Rop(y, x, v, "ignore", "disconnected").type, DisconnectedType)
    assert_array_equal(run(Rop(zero_grad(x), x, v)), np.zeros(3))


def test_bad_arguments():
    with pytest.raises(ValueError, match="wrt has 2 variables, but eval_points has 1"):
        Rop(x * y, [x, y], [v])
    with pytest.raises(ValueError, match="eval_points for x must have shape"):
        Rop(x, x, st.dmatrix())
    with pytest.raises(ValueError, match="disconnected_outputs must be one of"):
        Rop(x, x, v, "maybe")
    with pytest.raises(ValueError, match="eval_points must have the keys of wrt"):
        Rop(x, {"x": x}, {"v": v})


@in_both_modes
def test_an_op_with_only_grad(mode):
    first = Rop(Cube()(x), x, v)
    both = Rop(SumAndProduct()(x, y), [x, y], [v, w])
    results = run([first, Rop(first, x, w), *both, Rop(SumAndProduct()(x, y)[1], y, w)], mode)
    assert_allclose(results, [3 * X**2 * V, 6 * X * V * W, V + W, V * Y + X * W, X * W])


def test_an_op_with_R_op():
    class Marked(SumAndProduct):
        def R_op(self, inputs, eval_points):
            assert eval_points[1] is None
            return [7 * eval_points[0], None]

    assert_allclose(run(Rop(Marked()(x, y), x, v)), [7 * V, 0 * V])


def test_an_op_with_no_rule():
    with pytest.raises(GradNotImplementedError, match="sort"):
        Rop(symgrad.as_op(st.dvector, st.dvector)(np.sort)(x), x, v)


K = st.lscalar("k")


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("topk", st.topk(x, K)),
        ("sort", st.sort(x, K)),
        ("eye", st.eye(K)),
        ("broadcast_to", st.broadcast_to(x, (K, 3))),
        ("fill_diagonal_offset", st.fill_diagonal_offset(st.outer(x, x), 1.0, K)),
        ("normal", st.random.RandomStream(0).normal(K)),
    ],
)
def test_undefined_arguments_are_refused(name, output):
    with pytest.raises(
        GradUndefinedError, match=rf"(?s)gradient of {name} .*path: .* -> exp -> .*out of wrt"
    ):
        Rop(st.exp(output), K, 1.0)


@in_both_modes
def test_the_side_not_taken_adds_exactly_zero(mode):
    at = np.array([-1.0, 0.0, 4.0])
    chosen = st.where(x > 0, st.sqrt(x), x)
    guarded = st.sqrt(st.where(x > 0, x, 0))
    lazy = symgrad.ifelse(x.min() > 0, st.log(x), 2 * x)
    first = Rop([chosen, guarded, lazy], x, v)
    results = run(
        [*first, *Rop(first, x, w), grad(first[0].sum(), x), grad(first[1].sum(), x)], mode, at
    )
    bend = np.array([0, 0, -1 / 32])
    expected = [V * [1, 1, 0.25], V * [0, 0, 0.25], 2 * V, bend * V * W, bend * V * W, 0 * V]
    assert_allclose(results, [*expected, bend * V, bend * V], equal_nan=False)


def test_stable_forms_are_differentiated():
    result = run(Rop(st.log(1 + st.exp(x)), x, v), at=np.array([-800.0, 0.0, 800.0]))
    assert_allclose(result, V * [0, 0.5, 1])
