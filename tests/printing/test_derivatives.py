"""Printed derivatives are short, speak the user's words, and have the right values."""

import random
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad import grad, pp
from symgrad.gradient import hessian, jacobian
from symgrad.printing import latex
from tests.printing.formulas import NAMES, by_eager_text, by_text, evaluated
from tests.printing.random_costs import random_source
from tests.printing.tables import ROWS
from tests.support.op_table.rows import CASES

_uniform = np.random.default_rng(0).uniform
_root = _uniform(0.2, 0.9, (3, 3))
VALUES = {
    **{st.dscalar(name): _uniform(0.2, 0.9, ()) for name in ["a", "b", "s", "mu", "p"]},
    **{st.dvector(name): _uniform(0.2, 0.9, 3) for name in "xyv"},
    **{st.dmatrix(name): _uniform(0.2, 0.9, (3, 3)) + 2 * np.eye(3) for name in "ABC"},
    st.dvector("w"): _uniform(0.2, 0.9, 2),
    st.dmatrix("M"): _uniform(0.2, 0.9, (3, 2)),
    st.dmatrix("K"): _root @ _root.T + np.eye(3),
    st.lvector("k"): np.array([2, 0, 1]),
}
SCOPE = NAMES | {x.name: x for x in VALUES} | {"scan": lambda *given: symgrad.scan(*given)[0]}
PRIVATE = re.compile(r"broadcast_to|cast\(|dimshuffle|sum_to|specify|arange\(\w+\.sh|slope|share")


def derivative(source, wrt):
    """Assignments before the cost make variables that have names."""
    *definitions, cost = source.split("; ")
    scope = dict(SCOPE)
    for name, value in (line.split(" = ") for line in definitions):
        scope[name] = eval(value, scope)
        scope[name].name = name
    *order, name = wrt.split()
    return {"H": hessian, "J": jacobian, "": grad}["".join(order)](eval(cost, scope), scope[name])


def assert_right(text, graph):
    (result,) = (by_eager_text if "for " in text else by_text)(text, VALUES)
    (expected,) = evaluated([graph], VALUES)
    assert np.shape(result) == expected.shape, text
    assert_allclose(result, expected, rtol=1e-7, atol=1e-9, err_msg=text)


def test_the_standard_tables_read_about_as_short_as_by_hand():
    long = []
    for source, wrt, by_hand in ROWS:
        text = pp(graph := derivative(source, wrt))
        assert_right(by_hand, graph)
        assert_right(text, graph)
        long += [text] if len(text) > 1.5 * len(by_hand) else []
    assert len(ROWS) >= 100
    assert len(long) <= 3, long


@pytest.mark.parametrize(
    ("source", "wrt", "text"),
    [
        ("s / (1 + s)", "s", "1 / (1 + s) ** 2"),
        ("var(x)", "x", "2 * (x - mean(x)) / x.shape[0]"),
        ("prod(x)", "x", "prod_of_others(x)"),
        ("c = 3 * a; c", "a", "3"),
        ("r = y - M @ w; sum(r ** 2)", "w", "r = y - M @ w\n-2 * M.T @ r"),
        (
            "q = 1 / (1 + exp(-(M @ w))); -sum(y * log(q) + (1 - y) * log(1 - q))",
            "H w",
            "q = 1 / (1 + exp(-(M @ w)))\nM.T @ diag(q * (1 - q)) @ M",
        ),
        (
            "-mean(log_softmax(A @ B, axis=1)[arange(k.shape[0]), k])",
            "B",
            "A.T @ (softmax(A @ B, axis=1) - one_hot(k, B.shape[1])) / k.shape[0]",
        ),
        (
            "L = cholesky(K); y @ cho_solve((L, True), y) / 2 + sum(log(diag(L)))",
            "K",
            "L = cholesky(K)\na = cho_solve((L, True), y)\nt1 = inv(K) - outer(a, a)\n"
            "tril(t1) - diag(diag(t1)) / 2",
        ),
        (
            "scan(lambda u, h: a * h + u, x, b)[-1]",
            "a",
            "h = zeros(x.shape[0] + 1)\nh[0] = b\nfor t in range(x.shape[0]):\n"
            "    h[t + 1] = a * h[t] + x[t]\ndh = zeros(x.shape[0] + 1)\nda = 0\ndh[-1] = 1\n"
            "for t in reversed(range(x.shape[0])):\n    dh[t] = a * dh[t + 1]\n"
            "    da += h[t] * dh[t + 1]\nda",
        ),
    ],
)
def test_a_derivative_speaks_the_users_words(source, wrt, text):
    graph = derivative(source, wrt)
    assert pp(graph) == text
    assert_right(text, graph)


@pytest.mark.parametrize(
    ("source", "wrt", "loops"),
    [
        ("sum(scan(lambda u, h: tanh(A @ h + u), B, x) ** 2)", "A", 2),
        ("sum(x ** 2 / scan(lambda u, h: mu + a * u ** 2 + b * h, x, s))", "x", 2),
        ("sum(scan(lambda u: scan(lambda e, c: c * e + a, u, b)[-1], A))", "a", 2),
        ("scan(lambda u, h: a * h + u, x, b)", "J x", 2),
    ],
)
def test_the_derivative_of_a_loop_is_a_recurrence(source, wrt, loops):
    text = pp(graph := derivative(source, wrt))
    assert text.count("for ") == loops
    assert "for" in latex(graph)
    assert_right(text, graph)


@pytest.mark.parametrize("seed", range(6))
def test_random_costs_print_with_their_values(seed):
    generator = random.Random(seed)
    for _ in range(10):
        source = random_source(generator)
        names = sorted({*re.findall(r"\b[abxyABKM]\b(?!\.shape)", source)})
        if "det((" not in source.replace("slogdet", ""):  # Many of those matrices are singular.
            wrt = SCOPE[generator.choice(names)]
            graph = grad(eval(source, dict(SCOPE)), wrt, disconnected_inputs="ignore")
            text = pp(graph)
            assert not PRIVATE.search(text), source
            assert_right(text, graph)


def _is_ordinary(case, result):
    """It has no tie or kink, no short axis, no zero divisor, and no index that is written twice."""
    arrays = [*case.inputs, result]
    is_long = all(min(x.shape, default=2) > 1 and np.isfinite(x).all() for x in arrays)
    return (
        case.smooth and is_long and case.name not in ("cumprod", "prod_of_others", "set_subtensor")
    )


@pytest.mark.parametrize("name", sorted({case.name for case in CASES}))
def test_the_gradient_of_every_function_is_fit_to_read(name):
    for case in [item for item in CASES if item.name == name][:3]:
        inputs = [
            st.tensor(letter, dtype=x.dtype.name, shape=(None,) * x.ndim)
            for letter, x in zip("xyzuvwpq", case.inputs, strict=False)
        ]
        result, floats = case.build(inputs)[0], [x for x in inputs if x.dtype[0] == "f"]
        if not floats or result.dtype[0] != "f":
            continue
        g = st.tensor("g", dtype=result.dtype, shape=(None,) * result.ndim)
        slopes = grad((result * g).sum(), floats, None, "ignore", null_gradients="return")
        slopes = [x for x in slopes if isinstance(x.type, st.TensorType)]
        text = pp(slopes)
        assert not PRIVATE.search(text)
        assert len(text) <= 180 * len(slopes)
        assert latex(slopes).count("{") == latex(slopes).count("}")
        if slopes and "<" not in text and _is_ordinary(case, expected := case.expected()[0]):
            seed = np.random.default_rng(0).normal(size=expected.shape).astype(g.dtype)
            values = dict(zip([*inputs, g], [*case.inputs, seed], strict=True))
            pairs = zip(by_text(text, values, len(slopes)), evaluated(slopes, values), strict=True)
            for printed, computed in pairs:
                assert printed.shape == computed.shape
                assert_allclose(printed, computed, rtol=1e-3, atol=1e-4, err_msg=text)


@pytest.mark.parametrize(("dtype", "size"), [("float64", 1e12), ("float32", 1e6)])
def test_the_slope_of_a_saturating_quotient_does_not_cancel(dtype, size):
    s, half, top = (st.scalar(dtype=dtype) for _ in range(3))
    slope = grad(top * s / (half + s), s)
    f = symgrad.function([s, half, top], [slope, grad(slope, s)])
    expected = [6 / (2 + size) ** 2, -12 / (2 + size) ** 3]
    assert_allclose(f(size, 2, 3), expected, rtol=8 * np.finfo(dtype).eps)
    assert_allclose(f(size, np.inf, 3)[0], 0)


def test_the_text_of_a_deep_derivative_grows_with_its_depth():
    x, matrix, lengths = SCOPE["x"], SCOPE["K"], []
    for depth in (20, 40):
        y = x
        for _ in range(depth):
            y = st.tanh(matrix @ y) * x / (2 + y) + y
        lengths.append(len(text := pp(slope := grad(y.sum(), x))))
        assert_right(text, slope)
    assert lengths[1] < 2.3 * lengths[0] < 2.3 * 20 * 250
