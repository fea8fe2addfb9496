"""Derivatives as a textbook gives them. Both the graph and its text must have the right value."""

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad import grad, pp
from symgrad.gradient import hessian, jacobian
from tests.printing.formulas import NAMES

VARIABLES = [*st.dscalars("ab"), *st.dvectors("xyw"), *st.dmatrices("MAB")]
a, b, x, y, w, M, A, B = VARIABLES
SHAPES = {a: (), b: (), x: (3,), y: (3,), w: (2,), M: (3, 2), A: (3, 3), B: (3, 3)}
NAMESPACE = NAMES | {variable.name: variable for variable in VARIABLES}

TEXTBOOK = [
    ("a ** 2", a, "2 * a"),
    ("a ** 3", a, "3 * a ** 2"),
    ("a ** b", a, "b * a ** (b - 1)"),
    ("a ** b", b, "a ** b * log(a)"),
    ("1 / a", a, "-1 / a ** 2"),
    ("a / b", b, "-a / b ** 2"),
    ("sqrt(a)", a, "1 / (2 * sqrt(a))"),
    ("exp(-a)", a, "-exp(-a)"),
    ("exp(-a ** 2 / 2)", a, "-a * exp(-a ** 2 / 2)"),
    ("log(a)", a, "1 / a"),
    ("log(1 + a)", a, "1 / (1 + a)"),
    ("a * log(a)", a, "log(a) + 1"),
    ("sin(a)", a, "cos(a)"),
    ("cos(a)", a, "-sin(a)"),
    ("tan(a)", a, "1 + tan(a) ** 2"),
    ("tanh(a)", a, "1 - tanh(a) ** 2"),
    ("arctan(a)", a, "1 / (1 + a ** 2)"),
    ("arcsin(a)", a, "1 / sqrt((1 - a) * (1 + a))"),
    ("sin(a ** 2)", a, "2 * a * cos(a ** 2)"),
    ("sin(a) * cos(a)", a, "cos(a) ** 2 - sin(a) ** 2"),
    ("a * exp(a)", a, "exp(a) * (1 + a)"),
    ("a / (1 + a)", a, "1 / (1 + a) ** 2"),
    ("sigmoid(a)", a, "sigmoid(a) * sigmoid(-a)"),
    ("log(1 + exp(a))", a, "sigmoid(a)"),
    ("log(sigmoid(a))", a, "sigmoid(-a)"),
    ("abs(a)", a, "sign(a)"),
    ("gammaln(a)", a, "digamma(a)"),
    ("3 * a ** 2 + 2 * a + 1", a, "2 + 6 * a"),
    ("sqrt(a ** 2 + b ** 2)", a, "a / sqrt(a ** 2 + b ** 2)"),
    ("(a - b) ** 2 / 2", b, "b - a"),
    ("sum(x)", x, "ones(x.shape)"),
    ("mean(x)", x, "ones(x.shape) / x.shape[0]"),
    ("sum(x ** 2)", x, "2 * x"),
    ("x @ x", x, "2 * x"),
    ("x @ y", x, "y"),
    ("sqrt(sum(x ** 2))", x, "x / sqrt(sum(x ** 2))"),
    ("sum(abs(x))", x, "sign(x)"),
    ("sum(a * x)", a, "sum(x)"),
    ("sum(x + a)", a, "x.shape[0]"),
    ("sum((x - a) ** 2)", a, "-2 * sum(x - a)"),
    ("mean((x - y) ** 2)", x, "2 * (x - y) / x.shape[0]"),
    ("logsumexp(x)", x, "softmax(x)"),
    ("log(sum(exp(x)))", x, "softmax(x)"),
    ("-sum(x * log(x))", x, "-log(x) - 1"),
    ("sum(x * log(x / y))", x, "log(x / y) + 1"),
    ("sum(x * log(x / y))", y, "-x / y"),
    ("-sum(y * log(softmax(x)))", x, "sum(y) * softmax(x) - y"),
    ("sum(relu(x))", x, "where(x > 0, 1, 0)"),
    (
        "sum(maximum(0, 1 - y * x))",
        x,
        "where(1 - y * x < 0, 0, -y)",
    ),
    ("sum(where(abs(x) < 1, x ** 2 / 2, abs(x) - 0.5))", x, "where(abs(x) < 1, x, sign(x))"),
    ("sum(-(x - a) ** 2 / (2 * b ** 2) - log(b))", a, "sum(x - a) / b ** 2"),
    ("sum((M @ w - y) ** 2)", w, "2 * M.T @ (M @ w - y)"),
    ("mean((M @ w - y) ** 2)", w, "2 * M.T @ (M @ w - y) / y.shape[0]"),
    ("sum((M @ w - y) ** 2)", M, "2 * outer(M @ w - y, w)"),
    ("sum((M @ w + b - y) ** 2)", b, "2 * sum(M @ w + b - y)"),
    ("sum((M @ w - y) ** 2) / 2 + a * sum(w ** 2)", w, "2 * a * w + M.T @ (M @ w - y)"),
    (
        "-sum(y * log(sigmoid(M @ w)) + (1 - y) * log(1 - sigmoid(M @ w)))",
        w,
        "M.T @ (sigmoid(M @ w) - y)",
    ),
    (
        "-mean(y * log(sigmoid(M @ w)) + (1 - y) * log(1 - sigmoid(M @ w)))",
        w,
        "M.T @ (sigmoid(M @ w) - y) / y.shape[0]",
    ),
    ("sum(log(1 + exp(-y * (M @ w))))", w, "-M.T @ (y * sigmoid(-y * (M @ w)))"),
    ("sum(exp(M @ w) - y * (M @ w))", w, "M.T @ (exp(M @ w) - y)"),
    ("y @ tanh(M @ w)", w, "M.T @ (y * (1 - tanh(M @ w) ** 2))"),
    ("y @ tanh(M @ w)", M, "outer(y * (1 - tanh(M @ w) ** 2), w)"),
    ("x @ A @ x", x, "(A + A.T) @ x"),
    ("x @ A @ y", A, "outer(x, y)"),
    ("sum(M @ w)", w, "sum(M, axis=0)"),
    ("sum(M + w)", w, "M.shape[0] * ones(w.shape)"),
    ("trace(A)", A, "eye(A.shape[0])"),
    ("trace(A @ B)", A, "B.T"),
    ("sum(A * B)", A, "B"),
    ("sum((A @ B - A) ** 2)", B, "2 * A.T @ (A @ B - A)"),
    ("det(A)", A, "det(A) * inv(A).T"),
    ("log(det(A))", A, "inv(A).T"),
    ("slogdet(A)[1]", A, "inv(A).T"),
    ("y @ solve(A, x)", x, "solve(A.T, y)"),
    ("y @ solve(A, x)", A, "-outer(solve(A.T, y), solve(A, x))"),
    ("trace(inv(A))", A, "-inv(A).T @ inv(A).T"),
    ("norm(x)", x, "x / norm(x)"),
    ("max(x)", x, "where(eq(x, max(x)), 1, 0)"),
    ("x[0]", x, "zeros(x.shape)[0].inc(1)"),
    ("sum(y @ M)", y, "sum(M, axis=1)"),
    ("trace(A.T @ A)", A, "2 * A"),
    ("2 * trace(A @ B)", A, "2 * B.T"),
    ("trace(A @ B)", B, "A.T"),
]
# With no data, a factor of these gradients is itself NaN.
PRODUCTS_OF_MEANS = ["mean(x * y) * mean(exp(a * x))", "mean(M + w) * sum(x / (2 * y))"]
# Each meets a rule that moves a sum, a share of a mean, a mask or a fill.
REARRANGED = [
    "mean((x - y) ** 2 * a)",
    *PRODUCTS_OF_MEANS,
    "sum(x + a) + sum(M + w)",
    "sum((x + y) * exp(x)) - sum((x - y) ** 2)",
    "sum(where(x > 0.5, a * x**2 / 2, -y * x))",
    "sum(relu(x - 0.5) * y * a)",
    "-mean(y * log(sigmoid(a * x)) + (1 - y) * log(1 - sigmoid(a * x)))",
]


def built(source):
    return eval(source, dict(NAMESPACE))


def compiled(outputs):
    return symgrad.function(VARIABLES, outputs, mode="FAST_COMPILE", on_unused_input="ignore")


def point(shapes):
    generator = np.random.default_rng(0)
    values = {item: generator.uniform(0.2, 0.9, shape) for item, shape in (SHAPES | shapes).items()}
    values[A] += 2 * np.eye(3)
    return values


def differences(cost, wrt, values, step=1e-6):
    function, slopes = compiled(cost), np.zeros(values[wrt].shape)
    for index in np.ndindex(slopes.shape):
        nudge = np.zeros(slopes.shape)
        nudge[index] = step
        up, down = (function(*(values | {wrt: values[wrt] + d}).values()) for d in (nudge, -nudge))
        slopes[index] = (up - down) / (2 * step)
    return slopes


def assert_close(result, expected):
    assert result.shape == expected.shape
    np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("source", "wrt", "text"), TEXTBOOK, ids=[f"{s}, {v}" for s, v, _ in TEXTBOOK]
)
def test_a_derivative_reads_as_by_hand_and_is_right(source, wrt, text):
    cost, values = built(source), point({})
    gradient = grad(cost, wrt)
    assert pp(gradient) == text
    if "log(x" not in source:
        values[x] *= [3, -1, 1]  # To reach both sides of a kink.
    for result in compiled([gradient, built(text)])(*values.values()):
        assert_close(result, differences(cost, wrt, values))


@pytest.mark.parametrize("source", REARRANGED)
def test_tidying_holds_where_a_length_is_one(source):
    cost = built(source)
    wrt = [item for item in symgrad.graph.graph_inputs([cost]) if item in SHAPES]
    function = compiled(grad(cost, wrt))
    for shapes in ({}, {x: (1,), w: (1,)}, {y: (1,), M: (1, 1)}, {x: (1,), y: (1,), M: (3, 1)}):
        values = point(shapes)
        for item, result in zip(wrt, function(*values.values()), strict=True):
            assert_close(result, differences(cost, item, values))


@pytest.mark.parametrize("source", [item for item in REARRANGED if item not in PRODUCTS_OF_MEANS])
def test_no_data_gives_an_empty_gradient_and_no_nan_from_a_mean(source):
    values = point({x: (0,), y: (0,), M: (0, 2)})
    slopes = grad(built(source), [x, a, w], disconnected_inputs="ignore")
    by_x, by_a, by_w = compiled(slopes)(*values.values())
    assert (by_x.tolist(), by_a, by_w.tolist()) == ([], 0, [0, 0])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("sum((x - y) ** 2)", lambda x, y: 2 * (x - y)),
        ("mean(x * y - x * y)", lambda x, y: y - y),
        ("sum(x * log(x / y))", lambda x, y: np.log(x / y) + x / (x / y) / y),
        ("sum(where(x > 0, x * y, 0))", lambda x, y: np.where(x > 0, y, 0)),
        ("sum(where(x > 0, x * y, -2 * x))", lambda x, y: np.where(x > 0, y, -2)),
        ("sum(x / (2 * y))", lambda x, y: 1 / (2 * y)),
        (
            "-sum(y * log(sigmoid(x)) + (1 - y) * log(1 - sigmoid(x)))",
            lambda x, y: 1 / (1 + np.exp(-x)) - y,
        ),
    ],
)
def test_tidying_neither_hides_nor_makes_a_nan(source, expected):
    values = point({}) | {
        x: np.array([1, -1, np.nan, 0, 2, 3]),
        y: np.array([np.nan, np.nan, 1, 1, 0, 0.5]),
    }
    with np.errstate(all="ignore"):
        result = compiled(grad(built(source), x))(*values.values())
        assert_close(result, expected(values[x], values[y]))


def test_a_declared_shape_keeps_what_is_otherwise_left_out():
    wide, tall = (
        st.tensor("wide", dtype="float64", shape=(2, 4)),
        st.tensor("tall", dtype="float64", shape=(4, 3)),
    )
    assert pp(grad(st.trace(wide @ tall), wide)) == "eye(2, 3) @ tall.T"
    one = st.tensor("one", dtype="float64", shape=(1,))
    assert pp(grad((one * x).sum(), one)) == "full((1,), sum(x))"


def test_float32_needs_no_cast():
    u, v = st.fvectors("u", "v")
    gradient = grad(((u - v) ** 2).mean(), u)
    assert (pp(gradient), gradient.dtype) == ("2 * (u - v) / u.shape[0]", "float32")


@pytest.mark.parametrize(
    ("derivative", "text"),
    [
        (jacobian(M @ w, w), "M"),
        (jacobian(st.tanh(M @ w), w), "M * (1 - tanh(M @ w) ** 2)[:, None]"),
        (jacobian(st.sin(x), x), "diag(cos(x))"),
        (hessian((st.exp(M @ w) - 2 * (M @ w)).sum(), w), "M.T @ diag(exp(M @ w)) @ M"),
        (grad((symgrad.custom_grad(st.round, lambda i, o, g: g)(x) ** 2).sum(), x), "2 * round(x)"),
    ],
)
def test_matrices_of_derivatives_and_custom_rules_read_as_written_by_hand(derivative, text):
    assert pp(derivative) == text
    rng = np.random.default_rng(0)
    values = [rng.normal(size=SHAPES[variable]) for variable in VARIABLES]
    np.testing.assert_allclose(
        *symgrad.function(
            VARIABLES, [derivative, eval(text, NAMESPACE)], "FAST_COMPILE", on_unused_input="ignore"
        )(*values)
    )
