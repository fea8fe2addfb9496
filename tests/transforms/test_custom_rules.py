import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad import OpFromGraph, Rop, custom_grad, grad
from symgrad.gradient import (
    DisconnectedInputError,
    GradUndefinedError,
    disconnected_type,
    grad_clip,
    grad_scale,
    grad_undefined,
    jacobian,
    subgraph_grad,
    undefined_grad,
)
from symgrad.graph import MissingInputError, vectorize_graph
from tests.support.modes import in_both_modes
from tests.support.op_table.case import real
from tests.support.user_ops import Cube

a, x, y, m = st.dscalar("a"), st.dvector("x"), st.dvector("y"), st.dmatrix("m")
A, X, Y, M = 1.5, np.array([-1.25, 0.25, 1.75]), real(3), real(2, 3)


def run(outputs, mode="FAST_COMPILE"):
    return symgrad.function([a, x, y, m], outputs, mode, on_unused_input="ignore")(A, X, Y, M)


def sine_rule(inputs, outputs, output_grads):
    return [st.sin(inputs[0]) * output_grads[0]]


rounded = custom_grad(st.round, sine_rule)


@in_both_modes
def test_custom_grad_in_every_direction(mode):
    first = grad(rounded(x).sum(), x)
    tangent = Rop(rounded(x), x, y)
    results = run([rounded(x), first, grad(first.sum(), x), tangent, Rop(tangent, x, y)], mode)
    assert_allclose(results, [X.round(), np.sin(X), np.cos(X), np.sin(X) * Y, np.cos(X) * Y * Y])


def test_custom_grad_takes_any_rank_and_dtype():
    single = st.fmatrix()
    result = grad(rounded(single).sum(), single).eval({single: M.astype("float32")})
    assert result.dtype == "float32"
    assert_allclose(result, np.sin(M), rtol=1e-6)


def test_closures_keep_their_derivatives():
    result = custom_grad(lambda item: item * a * x, sine_rule)(x)
    assert_allclose(run(grad(result.sum(), a)), X @ X)
    assert_allclose(run(grad(result.sum(), x)), np.sin(X) + A * X)
    assert_allclose(run(Rop(result, [x, a], [y, 2.0])), (np.sin(X) + A * X) * Y + 2 * X * X)


def test_a_rule_that_reads_its_output_is_differentiated_through_itself():
    f = custom_grad(st.exp, lambda inputs, outputs, gs: [2 * outputs[0] * gs[0]])
    assert_allclose(run(grad(grad(f(x).sum(), x).sum(), x)), 4 * np.exp(X))


def test_custom_grad_with_a_forward_rule_and_two_outputs():
    f = custom_grad(
        lambda p, q: (p + q, p * q),
        lambda inputs, outputs, gs: [3 * gs[1], disconnected_type()],
        lambda inputs, points: [5 * points[0], None],
    )
    assert_allclose(run([grad(f(x, y)[1].sum(), x), *Rop(f(x, y), x, y)]), [[3] * 3, 5 * Y, 0 * Y])


@in_both_modes
def test_custom_grad_under_batching_and_in_a_loop(mode):
    wide = vectorize_graph(rounded(x), {x: m})
    looped = symgrad.scan(lambda row: rounded(row), m)[0]
    outputs = [
        grad(wide.sum(), m),
        grad(looped.sum(), m),
        Rop(wide, m, m) / m,
        Rop(looped, m, m) / m,
    ]
    assert_allclose(run(outputs, mode), [np.sin(M)] * 4)


def test_a_batched_rule_may_close_over_a_variable_that_the_value_does_not_read():
    f = custom_grad(lambda item: item, lambda inputs, outputs, gs: [-a * gs[0]])
    whole = vectorize_graph(f(x), {x: m})
    assert_allclose(run([grad(whole.sum(), m), Rop(whole, m, m) / m]), -A)


@in_both_modes
def test_a_rule_in_a_loop_may_close_over_a_variable_from_around_it(mode):
    f = custom_grad(lambda z: z, lambda i, o, g: [-st.exp(a) * g[0]])
    rows = symgrad.scan(f, m)[0]
    slope = grad((rows**2).sum(), m)
    assert_allclose(run([slope, Rop(rows, m, 2 * m)], mode), [-2 * np.exp(A) * M] * 2)
    assert_allclose(run(grad(slope.sum(), a), mode), -2 * np.exp(A) * M.sum())


def test_a_rule_in_a_loop_may_close_over_the_steps_variables():
    def step(row):
        return custom_grad(lambda item: item * row, lambda i, o, gs: [2 * row * gs[0]])(x)

    assert_allclose(run(grad(symgrad.scan(step, m)[0].sum(), x)), 2 * M.sum(0))


def test_a_batched_rule_with_a_shared_argument_and_one_variable_twice():
    f = custom_grad(st.multiply, lambda inputs, outputs, gs: [2 * gs[0], inputs[0] * gs[0]])
    assert_allclose(run(grad(vectorize_graph(f(x, y), {x: m}).sum(), y)), M.sum(0))
    assert_allclose(run(grad(vectorize_graph(f(x, x), {x: m}).sum(), m)), 2 + M)


@in_both_modes
def test_an_op_from_a_graph_nests_reads_shared_variables_and_pickles(mode):
    scale = symgrad.shared(2.0)
    inner = OpFromGraph([x, y], [x * y * scale, x + y], lop_overrides=[None, lambda i, o, g: g[0]])
    outer = OpFromGraph([x], [inner(x, x)[0]], name="outer")
    result = outer(3 * y)
    f = symgrad.function([y], [result, *grad(result.sum(), [y, scale])], mode)
    scale.set_value(4.0)
    for function in (f, pickle.loads(pickle.dumps(f))):
        for pair in zip(function(Y), [36 * Y**2, 36 * Y + 3, 9 * Y @ Y], strict=True):
            assert_allclose(*pair)


def test_the_forms_of_override():
    def slopes(**overrides):
        result = OpFromGraph([x, y], [x * y], **overrides)(x, y)
        return run([*grad(result.sum(), [x, y]), Rop(result, x, y)])

    out, g, h = st.dvectors("out", "g", "h")
    assert_allclose(slopes(), [Y, X, Y * Y])
    assert_allclose(slopes(lop_overrides=lambda i, o, g: [g[0], o[0] * g[0]]), [Y / Y, X * Y, Y])
    as_graph = OpFromGraph([x, y, out, g], [g, out * g])
    assert_allclose(slopes(lop_overrides=as_graph), [Y / Y, X * Y, Y])
    assert_allclose(slopes(lop_overrides=[lambda i, o, g: 2 * g[0], None]), [2 * Y / Y, X, 2 * Y])
    assert_allclose(slopes(rop_overrides=lambda i, points: [5 * points[0]]), [Y, X, 5 * Y])
    assert_allclose(slopes(rop_overrides=OpFromGraph([x, y, g, h], [5 * g + h])), [Y, X, 5 * Y])
    with pytest.raises(DisconnectedInputError):
        slopes(lop_overrides=[None, disconnected_type()])
    with pytest.raises(GradUndefinedError, match="it is a label"):
        slopes(lop_overrides=[None, grad_undefined("product", 1, y, "it is a label")])


def test_a_forward_override_leaves_shared_variables_their_tangents():
    scale = symgrad.shared(2.0)
    result = OpFromGraph([x], [x * scale], rop_overrides=lambda i, points: [5 * points[0]])(x)
    assert_allclose(run(Rop(result, [x, scale], [y, 1.0])), 5 * Y + X)


def test_bad_uses_of_an_op_from_a_graph():
    with pytest.raises(MissingInputError, match="needs y"):
        OpFromGraph([x], [x * y])
    with pytest.raises(ValueError, match="an entry for each of 2 inputs"):
        OpFromGraph([x, y], [x * y], lop_overrides=[None])
    with pytest.raises(TypeError, match="an override must be a rule"):
        OpFromGraph([x], [x * x], rop_overrides=3)
    with pytest.raises(TypeError, match="twice takes 1 inputs, not 2"):
        OpFromGraph([x], [2 * x], name="twice")(x, y)
    with pytest.raises(TypeError, match="the argument of twice"):
        OpFromGraph([x], [2 * x], name="twice")(m)


@symgrad.as_op([st.dvector], [st.dvector], infer_shape=lambda node, shapes: shapes)
def backwards(array):
    return array[::-1]


@in_both_modes
def test_as_op(mode):
    with_rule = custom_grad(backwards, lambda inputs, outputs, gs: [with_rule(gs[0])])
    outputs = [backwards(x), grad(with_rule(x) @ y, x), Rop(with_rule(x), x, y)]
    assert_array_equal(run(outputs, mode), [X[::-1], Y[::-1], Y[::-1]])
    f = symgrad.function([x], backwards(x), mode)
    assert_array_equal(pickle.loads(pickle.dumps(f))(X), X[::-1])


def test_as_op_checks_types_and_counts():
    with pytest.raises(TypeError, match="must hold types"):
        symgrad.as_op([x], [x])
    with pytest.raises(TypeError, match="input 0 of backwards must be"):
        backwards(m)
    with pytest.raises(ValueError, match="must return 2 arrays, not 1"):
        run(symgrad.as_op(st.dvector, [st.dvector] * 2)(np.sort)(x))


@in_both_modes
def test_clipped_and_scaled_gradients(mode):
    clipped, scaled = grad_clip(x, -1, a), grad_scale(x, y)
    outputs = [clipped, grad((clipped**2).sum(), x), Rop(clipped, x, y)]
    outputs += [scaled, grad((scaled**2).sum(), x), Rop(scaled, x, y)]
    assert_allclose(run(outputs, mode), [X, [-1, 0.5, A], Y, X, 2 * X * Y, Y * Y])
    assert_allclose(run(jacobian(3 * clipped, x)), A * np.eye(3))


def test_undefined_grad_and_crossed_bounds():
    assert_array_equal(run(undefined_grad(x)), X)
    for derive in (lambda z: grad(z, x), lambda z: Rop(z, x, y)):
        with pytest.raises(GradUndefinedError, match="undefined_grad"):
            derive(undefined_grad(x).sum())
    with pytest.raises(ValueError, match="lower bound"):
        grad_clip(x, 1, -1)


def test_subgraph_grad_in_two_parts():
    hidden = st.tanh(a * x)
    late, early = (hidden @ y) ** 2, (x**2).sum()
    (by_y,), (by_hidden,) = subgraph_grad([y], [hidden], cost=late)
    (by_x,), _, from_start, from_cost = subgraph_grad([x], [], {hidden: by_hidden}, early, True)
    assert_allclose(run([by_x, by_y]), run(grad(late + early, [x, y])))
    assert_allclose(run([*from_start, *from_cost]), [run(grad(late, x)), 2 * X])
    with pytest.raises(ValueError, match="needs a cost"):
        subgraph_grad([x], [])


def sevenfold(inputs, outputs, output_grads):
    return [7 * output_grads[0] for _ in inputs]


@pytest.mark.parametrize(
    ("key", "build", "expected"),
    [
        (Cube(), Cube(), 7),
        (Cube, Cube(), 7),
        (st.nnet.relu, st.nnet.relu, 7),
        (st.where, lambda z: st.where(y > 0, z, y), 7),
        (st.add, lambda z: z + y, 7),
        (st.multiply, lambda z: z * z, 14),
        (st.nnet.softmax, st.special.softmax, 7),
        (st.sigmoid, lambda z: st.log(st.sigmoid(z)), 7 * (1 + np.exp(-M))),
        (st.log, lambda z: st.log(st.exp(z) + 1), 7 * np.exp(M)),
        (rounded, lambda z: rounded(z) + st.round(z), 7),
    ],
    ids="op class relu where add multiply softmax sigmoid log custom_grad".split(),
)
def test_overrides(key, build, expected):
    row, looped = m[0], symgrad.scan(lambda z: build(z), m)[0]
    before = run(grad(looped.sum(), m))
    direct = grad(build(row).sum(), row, overrides={key: sevenfold})
    results = run([direct, grad(looped.sum(), m, overrides={key: sevenfold})])
    assert_allclose(results[0], np.broadcast_to(expected, M.shape)[0])
    assert_allclose(results[1], np.broadcast_to(expected, M.shape))
    assert_array_equal(run(grad(looped.sum(), m)), before)


def test_an_override_is_for_its_own_function_alone():
    first, second = (custom_grad(lambda z: z, sine_rule) for _ in range(2))
    cost = (first(x) + second(x) + x * 2).sum()
    assert_allclose(run(grad(cost, x, overrides={first: sevenfold})), 9 + np.sin(X))
    wide = vectorize_graph(first(x), {x: m}).sum()
    assert_allclose(run(grad(wide, m, overrides={first: sevenfold})), 7)


def test_an_override_of_a_custom_grad_function_leaves_its_closure_alone():
    f = custom_grad(lambda z: z * a, sine_rule)
    assert_allclose(run(grad(f(x).sum(), [a, x], overrides={f: sevenfold})[0]), X.sum())


def test_an_override_of_an_op_from_a_graph():
    op = OpFromGraph([x], [x * x])
    assert_allclose(run(grad(op(x).sum(), x, overrides={op: sevenfold})), 7)


def test_overrides_that_cannot_apply():
    with pytest.raises(ValueError, match="the override for gelu would change nothing"):
        grad(st.nnet.gelu(x).sum(), x, overrides={st.nnet.gelu: sevenfold})
    with pytest.raises(TypeError, match="maps an op or a function to a rule"):
        grad(x.sum(), x, overrides={"relu": sevenfold})


@pytest.mark.parametrize(
    ("terms", "error", "message"),
    [
        ([x, x], ValueError, "must return 1 terms"),
        ([m], ValueError, "rank 2"),
        ([st.cast(x, "int64")], TypeError, "dtype int64"),
    ],
    ids=["count", "rank", "dtype"],
)
def test_a_wrong_rule_is_named_with_its_op(terms, error, message):
    def wrong(*_):
        return terms

    by_grad, by_r_op = (type("Mine", (Cube,), {name: wrong})()(x) for name in ("grad", "R_op"))
    ruled = custom_grad(st.exp, wrong, wrong)(x)
    attempts = [
        ("grad of Mine", lambda: grad(by_grad.sum(), x)),
        ("grad of Mine", lambda: Rop(by_grad, x, y)),
        ("R_op of Mine", lambda: Rop(by_r_op, x, y)),
        ("L_op override of exp", lambda: grad(ruled.sum(), x)),
        ("R_op override of exp", lambda: Rop(ruled, x, y)),
        ("L_op override of exp", lambda: grad(st.exp(x).sum(), x, overrides={st.exp: wrong})),
    ]
    for subject, attempt in attempts:
        with pytest.raises(error, match=f"{subject} .*{message}"):
            attempt()
