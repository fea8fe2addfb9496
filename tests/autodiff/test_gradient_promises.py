"""What gradients promise at the edges: nulls, zeros, selections, ties, repeats and huge graphs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import symgrad.tensor as st
from symgrad import function, grad
from symgrad.gradient import (
    DisconnectedInputError,
    GradNotImplementedError,
    GradUndefinedError,
    NullType,
    disconnected_grad,
    grad_not_implemented,
    grad_undefined,
    zero_grad,
)
from symgrad.graph import Op, ancestors
from tests.support.modes import derivatives, in_both_modes, run

x, y, m = st.dvector("x"), st.dvector("y"), st.dmatrix("m")
k, i = st.lscalar("k"), st.lvector("i")


class Ruled(Op):
    itypes, otypes = (x.type,), (x.type,)

    def __init__(self, rule):
        self.rule = rule

    def grad(self, inputs, output_grads):
        return [self.rule(self, 0, inputs[0])]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32", "float64"])
def test_a_gradient_has_its_variables_shape_and_a_float_dtype(dtype):
    v = st.matrix("v", dtype)
    for shape, expected in [((1, 1), 15), ((2, 1), [[3], [12]]), ((1, 3), [[3, 5, 7]])]:
        values = np.ones(shape, dtype), np.arange(6.0).reshape(2, 3)
        result = run([v, m], grad((v * m).sum(), v), *values)
        kind = "float32" if dtype == "float32" else "float64"
        assert_array_equal(result, np.full(shape, expected, kind), strict=True)


def test_integers_are_real_as_operands_and_steps_as_results():
    assert run([x, k], grad((x * k).sum(), k), [1, 2], 3) == 3
    assert run([x, k], grad((x * (k + 1)).sum(), k), [1, 2], 3) == 0
    for step in (x.astype("int64"), x > 0, x.argmax(), st.argsort(x), st.floor(x)):
        assert_array_equal(run([x], grad((step * 2.0).sum(), x), [1, np.inf]), [0, 0])
    for cost, index in [(x[i].sum(), i), (x[k], k), (x[:k].sum(), k)]:
        with pytest.raises(DisconnectedInputError):
            grad(cost, index)


def test_a_null_is_harmless_until_it_reaches_wrt():
    cost = st.topk(x, k).sum()
    assert_array_equal(run([x, k], grad(cost, x), [1, 3, 2], 2), [0, 1, 1])
    for stop in (disconnected_grad, zero_grad):
        assert run([x, k], grad(st.topk(x, stop(k)).sum() + 2.0 * k, k), [1, 3], 1) == 2


@pytest.mark.parametrize(
    "build",
    [
        lambda n: st.topk(x, n).sum(),
        lambda n: st.topk(x, n).sum() + 2.0 * n,
        lambda n: 2.0 * n + st.topk(x, n).sum(),
        lambda n: st.topk(x, n + 1).astype("float32").sum(),
        lambda n: st.argtopk(x, n).sum(),
        lambda n: st.sort(m, n).sum(),
        lambda n: st.argsort(m, n).sum(),
        lambda n: st.broadcast_to(x, (n, 3)).sum(),
    ],
)
def test_a_null_passes_casts_and_absorbs_sums(build):
    for wrt in (st.iscalar("n"), st.dscalar("n"), st.dvector("n")):
        cost = build(wrt.sum().astype("int64"))
        with pytest.raises(GradUndefinedError):
            grad(cost, wrt)
        assert isinstance(grad(cost, wrt, null_gradients="return").type, NullType)


def test_undefined_outranks_not_implemented():
    parts = [Ruled(grad_undefined)(x), Ruled(grad_not_implemented)(x)]
    with pytest.raises(GradNotImplementedError):
        grad(parts[1].sum(), x)
    for first, second in (parts, parts[::-1]):
        with pytest.raises(GradUndefinedError):
            grad((first + second).sum(), x)


def test_the_message_has_all_its_parts():
    rate = st.dscalar("rate")
    count = st.floor(rate).astype("int64")
    count.name = "count"
    cost = st.topk(x, count).sum()
    with pytest.raises(GradUndefinedError) as caught:
        grad(cost, rate)
    parts = ["topk", "input 1 (count)", "k counts", "rate -> floor -> to_int64 -> topk"]
    for part in [*parts, "test_gradient_promises.py", "cost = st.topk(x, count).sum()"]:
        assert part in str(caught.value)
    with pytest.raises(GradUndefinedError) as again:
        function([x, rate], grad(cost, rate, null_gradients="return"))
    assert str(again.value) == str(caught.value)


BUILT_ON = {
    "itself": lambda n: n,
    "cast": lambda n: n.astype("float32").astype("float64"),
    "times zero": lambda n: n * 0,
    "unselected": lambda n: st.where(np.True_, y, n),
    "broadcast": lambda n: (n + m).sum(1),
    "view": lambda n: n[::-1].reshape((-1, 1))[:, 0],
    "product": lambda n: m @ n,
    "joined": lambda n: st.concatenate([y, n]),
    "sorted": lambda n: st.sort(n),
    "softmax": lambda n: st.nnet.softmax(n),
    "index": lambda n: y[n.astype("int64")],
    "mask": lambda n: y * ((n > 0) & (y > 0)),
    "written": lambda n: y[i].set(n),
    "user's op": lambda n: Ruled(grad_undefined)(n),
}


@pytest.mark.parametrize("name", BUILT_ON)
def test_a_null_that_was_built_on_is_refused(name, monkeypatch):
    null = grad(Ruled(grad_not_implemented)(x).sum(), x, null_gradients="return")
    built = BUILT_ON[name](null)
    with pytest.raises(GradNotImplementedError):
        grad(built.sum() + y.sum(), y)
    with pytest.raises(GradNotImplementedError):
        grad(None, y, known_grads={y * 2: built})
    with pytest.raises(GradNotImplementedError):
        grad(Ruled(lambda *_: built)(y).sum(), y)
    monkeypatch.setattr("symgrad.rewrites.engine.Rewriter.__call__", None)
    for output in (built, built.shape[0]):
        with pytest.raises(GradNotImplementedError, match="Ruled"):
            function([x, y, m, i], output, on_unused_input="ignore")


@in_both_modes
def test_prod_at_zeros(mode):
    rows = np.array([[2.0, 0, 3], [0, 0, 5], [0, 0, 0], [1, 2, 4]])
    outputs = derivatives(m.prod(1), m, 2 if mode == "FAST_RUN" else 3)
    a, b = np.roll(rows, 1, 1), np.roll(rows, 2, 1)
    expected = [a * b, a + b, np.full_like(rows, 2)]
    assert_array_equal(run([m], outputs, rows, mode=mode), expected[: len(outputs)])


@in_both_modes
def test_power_at_zeros(mode):
    by_base, by_exponent = grad((x**y).sum(), [x, y])
    outputs = [by_base, by_exponent, grad(by_base.sum(), x), *derivatives(x**2 + x**0, x, 4)]
    results = run([x, y], outputs, [0, 0, 0, 0, np.inf], [0, 1, 2, 3, -1], mode=mode)
    assert_array_equal(results[0], [0, 1, 0, 0, 0])
    assert_array_equal(results[1][1:], 0)
    assert_array_equal(results[2], [0, 0, 2, 0, 0])
    assert_array_equal(np.array(results[3:])[:, 0], [0, 2, 0, 0])


@in_both_modes
def test_a_group_of_minus_infinities_has_gradient_zero(mode):
    rows = np.array([[-np.inf, -np.inf], [-np.inf, 1], [0, 1]])
    forms = [st.logsumexp(m, 1), st.log(st.exp(m).sum(1)), st.logaddexp(m[:, 0], m[:, 1])]
    outputs = [item for form in forms for item in derivatives(form, m, 2, np.array([1.0, 0]))]
    p, q = special.softmax(rows[2])
    expected = [[[0, 0], [0, 1], [p, q]], [[0, 0], [0, 0], [p * q, -p * q]]] * 3
    assert_allclose(run([m], outputs, rows, mode=mode), expected, rtol=1e-14)


def guarded_forms(v):
    root, up = st.sqrt(v), v > 0
    return [
        st.where(up, root, v**3),
        st.where(v <= 0, v**3, v / root),
        st.where(up, st.exp(st.log(v) / 2), v**3),
        st.where(up, v**0.5, v**3),
        st.where(up, st.where(v > 2, root, root * root / root), st.where(v > 9, root, v**3)),
        st.where(v > 2, root, 0) + st.where(up & (v <= 2), root, 0) + st.where(up, 0, v**3),
        st.where(up, st.where(root > 1, root, v / root), v**3),
        st.where(up, root, 1) * st.where(up, 1, v**3),
        st.sqrt(st.where(up, root**2, 1)) + st.where(up, 0, v**3),
    ]


@in_both_modes
def test_the_unselected_side_adds_nothing_to_third_order(mode):
    forms = guarded_forms(x)[: 2 if mode == "FAST_RUN" else None]
    outputs = [item for form in forms for item in derivatives(form, x, 3)]
    expected = [[12, 0, 1 / 2, 1 / 4], [-12, 0, -1 / 4, -1 / 32], [6, 6, 3 / 8, 3 / 256]]
    results = run([x], outputs, [-2, 0, 1, 4], mode=mode)
    assert_allclose(results, expected * len(forms), rtol=1e-13)


ROW_FUNCTIONS = {
    "sum": lambda v: st.log(v).sum(1),
    "views": lambda v: st.log(v).T[::-1].reshape((3, -1))[1],
    "gather": lambda v: st.log(v)[:, [2, 2, 0]].mean(1),
    "joined": lambda v: st.concatenate([st.sqrt(v), 1 / v], 1).sum(1),
    "written": lambda v: (st.log(v)[:, [0, 0]].set(st.sqrt(v[:, 1:])) ** 2).sum(1),
    "added": lambda v: (st.log(v)[:, [0, 0]].inc(st.sqrt(v[:, 1:])) ** 2).sum(1),
    "max": lambda v: st.log(v).max(1) ** 2,
    "prod": lambda v: st.log(v).prod(1),
    "std": lambda v: st.log(v).std(1),
    "norm": lambda v: st.sqrt((v**2).sum(1)),
    "unit": lambda v: (v / st.sqrt((v**2).sum(1, keepdims=True)))[:, 0],
    "hypot": lambda v: st.hypot(v[:, 0], v[:, 1]) + st.arctan2(v[:, 0], v[:, 2]),
    "power": lambda v: v[:, 0] ** (v[:, 1] - 0.5),
    "softmax": lambda v: st.nnet.softmax(st.log(v))[:, 0],
    "share": lambda v: st.exp(1 / v)[:, 0] / st.exp(1 / v).sum(1),
    "log_softmax": lambda v: st.nnet.log_softmax(st.log(v))[:, 0],
    "logsumexp": lambda v: st.logsumexp(st.log(v), 1),
    "logaddexp": lambda v: st.logaddexp(st.log(v[:, 0]), st.log(v[:, 1])),
    "logistic": lambda v: st.log(1 - 1 / (1 + st.exp(st.log(v)))).sum(1),
    "sort": lambda v: st.sort(st.log(v))[:, 0] * st.topk(st.sqrt(v), 1)[:, 0],
    "cast": lambda v: (st.log(v).astype("float32") ** 2).sum(1),
}


@pytest.mark.parametrize("name", ROW_FUNCTIONS)
def test_an_unselected_row_adds_nothing_through_any_op(name):
    rows = np.array([[0, 0, 0], [2, 3, 5], [-1, -2, 4], [np.nan, 1, np.inf]])
    value, weights = ROW_FUNCTIONS[name](m), np.array([1.0, 2, -1])
    chosen = st.where(m[:, 0] > 0, value, 0)
    results = np.array(run([m], derivatives(st.sin(chosen), m, 3, weights), rows))
    assert_array_equal(results[:, [0, 2, 3]], 0)
    # The selected row has the derivatives that it has alone, with no selection.
    alone = run([m], derivatives(st.sin(value), m, 3, weights), rows[1:2])
    assert_allclose(results[:, 1:2], alone, rtol=1e-12, atol=1e-15)


def test_the_selected_side_keeps_its_nan_and_its_curvature_at_zero():
    assert_array_equal(
        run([x], grad(st.where(x < 1, x**0.5, 0).sum(), x), [-1, 0]), [np.nan, np.inf]
    )
    results = run([x], derivatives(st.where(x < 1, st.sin(x), 0) ** 2, x, 4), [0])
    assert_array_equal(results, [[0], [2], [0], [-8]])


@in_both_modes
def test_ties_and_bounds(mode):
    cases = [
        (x.max(), [0, 0, 0, 0.5, 0.5]),
        (x.min(), [0.5, 0.5, 0, 0, 0]),
        (st.maximum(x, 0), [0, 0, 0.5, 1, 1]),
        (st.minimum(0, x), [1, 1, 0.5, 0, 0]),
        (st.maximum(x, x), [1, 1, 1, 1, 1]),
        (abs(x), [-1, -1, 0, 1, 1]),
        (st.nnet.relu(x), [0, 0, 0, 1, 1]),
        (st.clip(x, -1, 0), [1, 1, 1, 0, 0]),
        (st.clip(x, 0, None), [0, 0, 1, 1, 1]),
        (st.stack([x, x]).max(), [0, 0, 0, 0.5, 0.5]),
    ]
    results = run([x], [grad(value.sum(), x) for value, _ in cases], [-1, -1, 0, 2, 2], mode=mode)
    assert_array_equal(results, [expected for _, expected in cases])


@in_both_modes
def test_repeated_indices(mode):
    weights = np.array([1.0, 10, 100])
    outputs = [
        grad(x[i] @ y, x),
        *grad(x[i].inc(y) @ weights, [x, y]),
        *grad(x[i].set(y) @ weights, [x, y]),
    ]
    results = run([x, y, i], outputs, [1, 2, 3], [4, 5, 6], [2, 0, -1], mode=mode)
    assert_array_equal(results, [[5, 0, 10], weights, [100, 1, 100], [0, 10, 0], [0, 1, 100]])


def test_work_follows_nodes_and_not_paths():
    value = x
    for _ in range(100):
        value = value + value
    outputs = derivatives(value**2, x, 2)
    assert len(list(ancestors(outputs))) < 2000
    assert_array_equal(run([x], outputs, [3]), [[6 * 2.0**200], [2.0**201]])
