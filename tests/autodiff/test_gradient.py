"""The arguments of `grad` and `Lop`, users' gradient rules, and `verify_grad`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgrad.tensor as st
from symgrad import Lop, function, grad, shared
from symgrad.gradient import (
    DisconnectedInputError,
    DisconnectedType,
    GradientError,
    GradNotImplementedError,
    NullType,
    disconnected_grad,
    disconnected_type,
    verify_grad,
    zero_grad,
)
from symgrad.graph import Apply, Op

x, y = st.dvector("x"), st.dvector("y")
X, Y = np.array([0.5, -1.0, 2.0]), np.array([3.0, 0.25, -2.0])


def check(outputs, expected):
    results = function([x, y], outputs, mode="FAST_COMPILE", on_unused_input="ignore")(X, Y)
    assert_allclose(results, expected, rtol=1e-14)
    assert np.shape(results) == np.shape(expected)


class Cube(Op):
    """Its gradient rule is given to it."""

    itypes, otypes = (x.type,), (x.type,)

    def __init__(self, rule=lambda v, g: [3 * v**2 * g]):
        self.rule, self.calls = rule, 0

    def perform(self, node, inputs, output_storage):
        self.calls += 1
        output_storage[0][0] = inputs[0] ** 3

    def grad(self, inputs, output_grads):
        return self.rule(inputs[0], output_grads[0])

    def infer_shape(self, node, shapes):
        return shapes


class ExpAndDouble(Op):
    """exp(a) and 2 * b."""

    __props__ = ()

    def make_node(self, a, b):
        return Apply(self, [a, b], [a.type(), b.type()])

    def perform(self, node, inputs, output_storage):
        output_storage[0][0], output_storage[1][0] = np.exp(inputs[0]), 2 * inputs[1]

    def connection_pattern(self, node):
        return [[True, False], [False, True]]

    def L_op(self, inputs, outputs, output_grads):
        return [
            disconnected_type() if isinstance(g.type, DisconnectedType) else g * slope
            for g, slope in zip(output_grads, [outputs[0], 2], strict=True)
        ]


def test_results_mirror_the_container():
    cost = (x * y).sum()
    check(grad(cost, x), Y)
    for kind in (list, tuple):
        assert type(grad(cost, kind([x, y]))) is kind
        check(grad(cost, kind([x, y, x])), [Y, X, Y])
    named = grad(cost, {"b": y, "a": x})
    assert list(named) == ["b", "a"]
    check(list(named.values()), [X, Y])
    assert grad(cost, []) == []


@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "message"),
    [
        ((x, x), {}, TypeError, "must be a scalar"),
        ((None, x), {}, TypeError, "scalar variable"),
        ((x.sum(), X), {}, TypeError, "wrt must be"),
        ((x.sum(), x), {"consider_constant": [X]}, TypeError, "consider_constant"),
        ((x.sum(), x), {"disconnected_inputs": "no"}, ValueError, "disconnected_inputs"),
        ((x.sum(), x), {"return_disconnected": "no"}, ValueError, "return_disconnected"),
        ((x.sum(), x), {"null_gradients": "no"}, ValueError, "null_gradients"),
        ((None, x), {"known_grads": {x: x.sum()}}, ValueError, "known_grads"),
    ],
)
def test_bad_arguments_are_named(arguments, keywords, error, message):
    with pytest.raises(error, match=message):
        grad(*arguments, **keywords)


def test_an_input_that_the_gradient_does_not_read_is_not_unused():
    a, b = st.dscalars("a", "b")
    assert function([a, b], grad(a * b, a), mode="FAST_COMPILE")(2, 3) == 3
    assert function([a, b], grad(a + b, a) * 2, mode="FAST_COMPILE")(2, 3) == 2
    assert function([a, b], grad(grad(a * b, a), b), mode="FAST_COMPILE")(2, 3) == 1


def test_shared_variables_and_constants_as_wrt():
    w, one = shared(Y), st.constant(1.0)
    check(grad((w * x).sum(), w), X)
    check(grad(st.log(one + x * x * 1.0).sum(), one), (1 / (1 + X * X)).sum())


def test_intermediate_variables():
    u = st.exp(x)
    cost = st.log(1 + u).sum()
    by_u, by_x = grad(cost, [u, x])
    U = np.exp(X)
    check([by_u, by_x], [1 / (1 + U), U / (1 + U)])
    check(grad(by_u.sum(), [u, x]), [-1 / (1 + U) ** 2, -U / (1 + U) ** 2])
    assert grad(cost, cost).eval() == 1


@pytest.mark.parametrize(
    "build", [st.exp, lambda v: st.log(1 + v * v), lambda v: st.log(2 + v) * 2]
)
@pytest.mark.parametrize("swapped", [False, True])
def test_an_intermediate_is_told_from_its_twin(build, swapped):
    u, twin = build(x), build(x)
    U = u.eval({x: X})
    terms = [u**2 * twin, st.log(1 + twin)]
    slope = grad((terms[swapped] + terms[not swapped]).sum(), u)
    check([slope, grad(slope.sum(), u)], [2 * U * U, 2 * U])


def test_consider_constant():
    u = x * y
    for constant in ([u], (u,), {u}):
        check(grad((u * x).sum(), x, consider_constant=constant), X * Y)
    check(grad((u * x + x * y).sum(), x, consider_constant=[u]), X * Y + Y)
    check(grad((u * x).sum(), u, consider_constant=[u]), X)
    with pytest.raises(DisconnectedInputError):
        grad((u * x).sum(), y, consider_constant=[u])


def test_known_grads():
    u = x**2
    check(grad(None, x, known_grads={u: y}), 2 * X * Y)
    check(grad(None, x, known_grads={u: Y, st.sin(x): x}), 2 * X * Y + np.cos(X) * X)
    # A known gradient stands in for all that reaches its variable.
    check(grad((st.exp(u) + 5 * x).sum(), [x, u], known_grads={u: y}), [2 * X * Y + 5, Y])


def test_disconnected_inputs():
    cost = x.sum() * y.shape[0]
    with pytest.raises(DisconnectedInputError, match="does not depend on y"):
        grad(cost, [x, y])
    with pytest.warns(UserWarning, match="does not depend on y") as caught:
        check(grad(cost, y, disconnected_inputs="warn"), 0 * Y)
    assert caught[0].filename == __file__
    assert grad(cost, y, disconnected_inputs="ignore", return_disconnected="None") is None
    nothing = grad(cost, y, disconnected_inputs="ignore", return_disconnected="disconnected")
    assert isinstance(nothing.type, DisconnectedType)
    with pytest.raises(TypeError, match="disconnected"):
        function([y], nothing)


def test_add_names_never_renames_a_variable_of_the_graph():
    a, b = st.dscalars("a", "b")
    cost = a * b
    assert grad(cost, a).name is None
    cost.name = "c"
    assert [item.name for item in grad(cost, [a, b])] == ["(dc/da)", "(dc/db)"]
    assert grad(cost, a, add_names=False).name is None
    assert (a.name, b.name) == ("a", "b")


def test_lop():
    u = x * y
    check(Lop(u, [x, y], x), [X * Y, X * X])
    check(Lop([u, st.sin(x), u], x, [y, Y, x]), Y * Y + np.cos(X) * Y + X * Y)
    check(Lop(u * x, x, y, consider_constant=[u]), X * Y * Y)
    check(Lop(x * 2, y, x, disconnected_inputs="ignore"), 0 * Y)
    check(Lop(x * 2, x, [np.array([1, 2, 3])]), [2.0, 4, 6])
    with pytest.raises(DisconnectedInputError):
        Lop(x * 2, y, x)
    with pytest.raises(ValueError, match="eval_points"):
        Lop([u, x], x, [y])


def test_zero_grad_and_disconnected_grad():
    check([zero_grad(x), disconnected_grad(x)], [X, X])
    for stop in (zero_grad, disconnected_grad):
        slope = grad((stop(x) * x**2).sum(), x)
        check([slope, grad(slope.sum(), x)], [2 * X * X, 2 * X])
    check(grad(zero_grad(st.log(x)).sum(), x), 0 * X)
    with pytest.raises(DisconnectedInputError):
        grad(disconnected_grad(x).sum(), x)


def test_a_users_rule_to_second_order():
    slope = grad((Cube()(x) ** 2).sum(), x)
    check([slope, grad(slope.sum(), x)], [6 * X**5, 30 * X**4])


def test_overrides_last_for_one_call():
    cube = Cube()
    cost = cube(x).sum()
    check(grad(cost, x, overrides={cube: lambda inputs, outputs, gs: [gs[0] * outputs[0]]}), X**3)
    check(grad(cost, x), 3 * X**2)


def test_several_outputs_and_their_connections():
    first, second = ExpAndDouble()(x, y)
    check(grad((first * second).sum(), [x, y]), [np.exp(X) * 2 * Y, 2 * np.exp(X)])
    check(grad(first.sum(), x), np.exp(X))
    check(grad((first * second).sum(), first), 2 * Y)
    check(grad((first * second).sum(), y, consider_constant=[first]), 2 * np.exp(X))
    with pytest.raises(DisconnectedInputError):
        grad(first.sum(), y)


def test_infer_shape_spares_perform():
    cube = Cube()
    check(grad(cube(x).mean(), x), X**2)
    assert cube.calls == 0


def test_an_op_without_a_rule():
    class Opaque(Op):
        itypes, otypes = (x.type,), (x.type,)

    cost = (Opaque()(x) + y**2).sum()
    with pytest.raises(GradNotImplementedError, match="Opaque"):
        grad(cost, x)
    null, real = grad(cost, [x, y], null_gradients="return")
    assert isinstance(null.type, NullType)
    assert "neither grad nor L_op" in null.type.why_null
    assert real.type == y.type


@pytest.mark.parametrize(
    ("rule", "error", "message"),
    [
        (lambda v, g: None, ValueError, "must return 1 terms"),
        (lambda v, g: [g, g], ValueError, "returned 2"),
        (lambda v, g: [None], TypeError, "None"),
        (lambda v, g: [g.sum()], ValueError, "rank 0"),
        (lambda v, g: [g.astype("int64")], TypeError, "int64"),
    ],
)
def test_a_malformed_rule_is_named(rule, error, message):
    with pytest.raises(error, match=f"grad of Cube.*{message}"):
        grad(Cube(rule)(x).sum(), x)


def test_a_malformed_connection_pattern_is_named():
    class Flat(Cube):
        def connection_pattern(self, node):
            return [True]

    with pytest.raises(ValueError, match="connection_pattern of Flat"):
        grad(Flat()(x).sum(), x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_verify_grad_passes_a_right_rule(dtype):
    cube, point = Cube(), X.astype(dtype)
    verify_grad(lambda a, b: cube(a.astype(float)) @ b, [point, Y], rng=0, mode="FAST_COMPILE")
    assert cube.calls >= 2 * (X.size + Y.size)
    assert (point == X).all()


def test_verify_grad_steps_by_the_eps_that_it_is_given():
    verify_grad(st.max, [np.array([1000.0, 1001.0])], eps=0.01, rng=0, mode="FAST_COMPILE")
    with pytest.raises(GradientError):
        verify_grad(st.max, [np.array([1000.0, 1001.0])], eps=2, rng=0, mode="FAST_COMPILE")
    with pytest.raises(ValueError, match="too small"):
        verify_grad(st.max, [np.array([1000.0])], eps=1e-20, mode="FAST_COMPILE")


@pytest.mark.parametrize(
    "rule",
    [
        lambda v, g: [3.01 * v**2 * g],
        lambda v, g: [3 * v**2],
        lambda v, g: [3 * v**2 * g[::-1]],
        lambda v, g: [g * np.nan],
        lambda v, g: [g * np.inf],
        lambda v, g: [st.zeros_like(v)],
        lambda v, g: [disconnected_type()],
    ],
)
def test_verify_grad_catches_a_wrong_rule(rule):
    with pytest.raises(GradientError, match="argument 0"):
        verify_grad(Cube(rule), [X], rng=0, mode="FAST_COMPILE")
