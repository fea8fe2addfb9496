"""Rewrites keep values, dtypes, shapes and errors, and make hand-written formulas stable."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import symgrad.tensor as st
from symgrad import function, grad, simplify
from symgrad.graph import Constant, ancestors
from symgrad.pipeline import prepared
from symgrad.tensor import exp, log, log1p, sigmoid
from tests.support.modes import in_both_modes, run, with_derivatives

x, y, m, i = st.dvector("x"), st.dvector("y"), st.dmatrix("m"), st.lvector("i")
ODD = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, -2.5])


def count(outputs, name):
    return sum(str(item.owner.op) == name for item in ancestors(outputs) if item.owner)


KEPT = {
    "x * 0": lambda n, x: x * 0,
    "zeros * x": lambda n, x: n.zeros_like(x) * x,
    "x - x": lambda n, x: x - x,
    "x / x": lambda n, x: x / x,
    "0 / x": lambda n, x: 0 / x,
    "x + 0": lambda n, x: x + 0,
    "x - 0": lambda n, x: x - 0,
    "x - -0": lambda n, x: x - -0.0,
    "0 - x": lambda n, x: 0 - x,
    "x * 1": lambda n, x: x * 1,
    "x + -x": lambda n, x: x + -x,
    "x * x / x": lambda n, x: x * x / x,
    "1 / (1 / x)": lambda n, x: 1 / (1 / x),
    "exp(log)": lambda n, x: n.exp(n.log(x)),
    "sqrt(square)": lambda n, x: n.sqrt(x**2),
    "square(sqrt)": lambda n, x: n.sqrt(x) ** 2,
    "both zeros": lambda n, x: n.ones_like(x) / 0.0 - n.ones_like(x) / -0.0,
    "narrow and widen": lambda n, x: (x + 0.1).astype("float32").astype("float64"),
}


@in_both_modes
def test_nan_infinities_and_signed_zeros_survive(mode):
    results = run([x], [build(st, x) for build in KEPT.values()], ODD, mode=mode)
    for (name, build), result in zip(KEPT.items(), results, strict=True):
        with np.errstate(all="ignore"):
            expected = build(np, ODD)
        assert_allclose(result, expected, rtol=1e-15, err_msg=name)
        zeros = expected == 0
        assert_array_equal(np.signbit(result[zeros]), np.signbit(expected[zeros]), name)


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float32"])
def test_dtypes_and_shapes_are_kept(dtype):
    builds = [
        lambda n, v: v * 1.0,
        lambda n, v: v / 1,
        lambda n, v: v**1.0,
        lambda n, v: v - np.float64(0),
        lambda n, v: v * np.ones((2, 1), "int8"),
        lambda n, v: n.where(np.True_, v, np.zeros((2, 3))),
        lambda n, v: n.log(np.ones((2, 1)) + v),
        lambda n, v: np.ones((2, 1)) / (1 + n.exp(v * np.float32(1))),
    ]
    v, value = st.vector("v", dtype), np.array([0, 1, 2], dtype)
    results = run([v], [build(st, v) for build in builds], value)
    for build, result in zip(builds, results, strict=True):
        assert_allclose(result, build(np, value), rtol=2e-7, strict=True)


DROPPING = {
    "times ones": lambda a, b: a * st.ones_like(b),
    "over ones": lambda a, b: a / st.ones_like(b),
    "to the ones": lambda a, b: a ** st.ones_like(b),
    "minus zeros": lambda a, b: a - st.zeros_like(b),
    "settled choice": lambda a, b: st.where(np.True_, a, b),
    "log1p": lambda a, b: log(st.ones_like(b) + a),
    "expm1": lambda a, b: exp(a) - st.ones_like(b),
    "sigmoid": lambda a, b: st.ones_like(b) / (1 + exp(a)),
    "length": lambda a, b: (a + b).shape[0],
}


@pytest.mark.parametrize("declared", [None, 3])
@pytest.mark.parametrize("name", DROPPING)
def test_a_dropped_operand_keeps_its_errors(name, declared):
    a = st.dvector("a", shape=(declared,))
    with pytest.raises(ValueError, match="2"):
        run([a, y], DROPPING[name](a, y), np.ones(3), np.ones(2))
    with pytest.raises(IndexError):
        run([a, i], DROPPING[name](a, a[i]), np.ones(3), [0, 1, 7])


def logistic(t):
    return 1 / (1 + mpmath.exp(-t))


# For each function: its value and two derivatives in closed form, and its spellings.
FORMS = {
    "logistic": (
        lambda t: (
            logistic(t),
            logistic(t) * logistic(-t),
            -logistic(t) * logistic(-t) * mpmath.tanh(t / 2),
        ),
        lambda v: [
            1 / (1 + exp(-v)),
            1.0 / (exp(-v) + 1.0),
            1 / (1 + exp(-1 * v)),
            st.reciprocal(1 + exp(-v)),
            (1 + exp(-v)) ** -1,
            exp(v) / (1 + exp(v)),
            exp(v) / (exp(v) + 1),
            exp(v) * (1 / (1 + exp(v))),
            2 * exp(v) / (1 + exp(v)) / 2,
            1 - 1 / (1 + exp(v)),
            1 - exp(-v) / (1 + exp(-v)),
            -sigmoid(-v) + 1,
            1 - sigmoid(-v)[:, None].flatten(),
            st.ones_like(v) / (st.ones_like(v) + exp(-v)),
        ],
    ),
    "logistic density": (
        lambda t: (
            (d := logistic(t) * logistic(-t)),
            -d * mpmath.tanh(t / 2),
            d * (1 - 6 * d),
        ),
        lambda v: [exp(-v) / (1 + exp(-v)) ** 2, exp(v) / st.square(exp(v) + 1)],
    ),
    "softplus": (
        lambda t: (mpmath.log1p(mpmath.exp(t)), logistic(t), logistic(t) * logistic(-t)),
        lambda v: [
            log(1 + exp(v)),
            log(exp(v) + 1.0),
            log1p(exp(v)),
            -log(1 - sigmoid(v)),
            -log1p(-sigmoid(v)),
            -log(1 - 1 / (1 + exp(-v))),
            log(exp(v) + exp(st.zeros_like(v))),
            log(1 + exp(v[:, None]).sum(1)),
        ],
    ),
    "log-sigmoid": (
        lambda t: (-mpmath.log1p(mpmath.exp(-t)), logistic(-t), -logistic(t) * logistic(-t)),
        lambda v: [
            log(sigmoid(v)),
            log(1 / (1 + exp(-v))),
            log(exp(v) / (1 + exp(v))),
            -log(1 + exp(-v)),
            v - log(1 + exp(v)),
            log(sigmoid(v)[::-1])[::-1],
            log(1 - sigmoid(-v[:, None]).flatten()),
            log(st.where(v > 0, sigmoid(v), 1 - sigmoid(-v))),
        ],
    ),
    "log1p": (
        lambda t: (mpmath.log1p(t), 1 / (1 + t), -1 / (1 + t) ** 2),
        lambda v: [log(1 + v), log(v + 1.0), log(1 - -v), log(v - -1)],
    ),
    "expm1": (
        lambda t: (mpmath.expm1(t), mpmath.exp(t), mpmath.exp(t)),
        lambda v: [exp(v) - 1, -1 + exp(v), exp(v) + -1.0, -(1 - exp(v)), -(-exp(v) + 1)],
    ),
}
POINTS = {
    "log1p": [-0.5, -1e-20, 1e-20, 3, 1000],
    "expm1": [-1000, -1e-20, 1e-20, 3, 40],
}
WIDE = [-1000, -40, -2, -1e-20, 0, 1e-20, 2, 40, 1000]


def check_form(name, spellings, v, points, results, rtol):
    with mpmath.workdps(60):
        exact = np.array([FORMS[name][0](mpmath.mpf(float(t))) for t in points], float).T
    for place in range(len(spellings)):
        for order, expected in enumerate(exact):
            result, message = results[3 * place + order], f"spelling {place}, order {order}"
            # A derivative that crosses zero is a difference of equal terms there.
            crossing = (abs(points) < 1) & (abs(expected) < 1e-19) & bool(order)
            assert_allclose(result[crossing], 0, atol=rtol, err_msg=message)
            assert_allclose(result[~crossing], expected[~crossing], rtol=rtol, err_msg=message)
            assert result.dtype == v.dtype


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-14), ("float32", 3e-6)])
@pytest.mark.parametrize("name", FORMS)
def test_hand_written_forms_are_stable_to_second_order(name, dtype, rtol):
    v, points = st.vector("v", dtype), np.array(POINTS.get(name, WIDE), dtype)
    spellings = FORMS[name][1](v)
    outputs = [item for value in spellings for item in with_derivatives(value, v)]
    check_form(name, spellings, v, points, run([v], outputs, points), rtol)


@pytest.mark.parametrize("name", FORMS)
def test_kernels_are_as_stable(name):
    points, spellings = np.array(POINTS.get(name, WIDE), float), FORMS[name][1](x)[:1]
    results = run([x], with_derivatives(spellings[0], x), points, mode="FAST_RUN")
    check_form(name, spellings, x, points, results, 1e-14)


@pytest.mark.parametrize("name", ["logistic", "logistic density", "softplus", "log-sigmoid"])
def test_integer_arguments_are_stable(name):
    points = [-1000, -40, 0, 2, 40, 1000]
    expected = [float(FORMS[name][0](mpmath.mpf(t))[0]) for t in points]
    for place, result in enumerate(run([i], FORMS[name][1](i), points)):
        assert_allclose(result, expected, rtol=1e-14, err_msg=f"spelling {place}")


def test_an_unsigned_argument_is_not_negated_as_an_integer():
    u = st.vector("u", "uint32")
    result = run([u], 1 / (1 + exp(u)), np.array([0, 3, 1000], "uint32"))
    assert_allclose(result, special.expit([0, -3, -1000]), rtol=1e-14)


def test_a_wider_one_does_not_hide_the_form():
    v, one = st.fvector("v"), np.float64(1)
    outputs = [log(one + exp(v)), exp(v) / (one + exp(v)), exp(-v * 1e-23) - one]
    results = run([v], outputs, np.float32([1000]))
    assert_allclose(results, [[1000], [1], [-1e-20]], rtol=1e-7)


def shifted(v):
    return v - v.max(1, keepdims=True)


def softmaxes(v):
    e = exp(v)
    return [
        e / e.sum(1, keepdims=True),
        exp(v) / st.sum(exp(v), axis=-1)[:, None],
        e / e.sum(1).dimshuffle(0, "x"),
        e / e.sum(1).reshape((-1, 1)),
        e * (1 / e.sum(1, keepdims=True)),
        (e.T / e.sum(1)).T,
        (exp(v.T) / exp(v.T).sum(0)).T,
        exp(shifted(v)) / exp(shifted(v)).sum(1, keepdims=True),
        st.stack([exp(v[row]) / exp(v[row]).sum() for row in range(3)]),
        e / (e[:, :1] + e[:, 1:2] + e[:, 2:]),
    ]


def log_softmaxes(v):
    return [
        *(log(p) for place, p in enumerate(softmaxes(v)) if place != 8),
        v - log(exp(v).sum(1, keepdims=True)),
        v - log(exp(v).sum(1))[:, None],
        shifted(v) - log(exp(shifted(v)).sum(1, keepdims=True)),
        log(st.nnet.softmax(v)[st.arange(3)[:, None], st.arange(3)]),
    ]


def log_sums(v):
    return [
        log(exp(v).sum(1)),
        log(exp(v).sum(-1, keepdims=True))[:, 0],
        log(exp(v).T.sum(0)),
        log(exp(v).mean(1)) + float(np.log(3)),
        log(exp(v).mean(1, keepdims=True))[:, 0] + float(np.log(3)),
        v.max(1) + log(exp(shifted(v)).sum(1)),
        log(exp(v[:, 0]) + exp(v[:, 1]) + exp(v[:, 2])),
    ]


ROWS = np.array([[1000, 999, -1000], [-1000, -1001, -1003], [1e-20, 0, 2]])
WEIGHTS = np.array([[1.0, 2, -1], [3, 0, 1], [-2, 1, 4]])
DIRECTION = np.array([[2.0, -1, 1], [1, 3, -2], [0, 1, 2]])


def normalised_references(rows):
    """For each family: the value, the gradient of its weighted sum, and the Hessian's product."""
    p, w, d = special.softmax(rows, 1), WEIGHTS, DIRECTION
    moved = p * (d - (p * d).sum(1, keepdims=True))
    centred, total = w - (p * w).sum(1, keepdims=True), w.sum(1, keepdims=True)
    curved = moved * centred - p * (moved * w).sum(1, keepdims=True)
    return {
        softmaxes: (p, p * centred, curved),
        log_softmaxes: (special.log_softmax(rows, 1), w - total * p, -total * moved),
        log_sums: (special.logsumexp(rows, 1), w[:, :1] * p, w[:, :1] * moved),
    }


@in_both_modes
@pytest.mark.parametrize("family", [softmaxes, log_softmaxes, log_sums])
def test_normalising_forms_are_stable_to_second_order(family, mode):
    outputs = []
    for value in family(m)[: 1 if mode == "FAST_RUN" else None]:
        slope = grad((value * (WEIGHTS if value.ndim == 2 else WEIGHTS[:, 0])).sum(), m)
        outputs += [value, slope, grad((slope * DIRECTION).sum(), m)]
    expected = normalised_references(ROWS)[family]
    for place, result in enumerate(run([m], outputs, ROWS, mode=mode)):
        # Numbers near 1000 are 1e-13 apart.
        message = f"spelling {place // 3}, order {place % 3}"
        assert_allclose(result, expected[place % 3], rtol=1e-12, atol=1e-12, err_msg=message)


@pytest.mark.parametrize(("dtype", "spacing"), [("float32", 1e-4), ("int64", 1e-12)])
@pytest.mark.parametrize("family", [softmaxes, log_softmaxes, log_sums])
def test_normalising_forms_of_other_dtypes(family, dtype, spacing):
    v, rows = st.matrix("v", dtype), ROWS.astype(dtype)
    expected = normalised_references(rows.astype(float))[family][0]
    for place, result in enumerate(run([v], family(v), rows)):
        assert result.dtype == ("float32" if dtype == "float32" else "float64")
        assert_allclose(result, expected, rtol=1e-7, atol=spacing, err_msg=f"spelling {place}")


def test_a_sum_along_the_other_axis_is_no_softmax():
    value = WEIGHTS
    results = run([m], [exp(m) / exp(m).sum(1), m - log(exp(m).sum(1))], value)
    assert_allclose(results[0], np.exp(value) / np.exp(value).sum(1), rtol=1e-14)
    assert_allclose(results[1], value - special.logsumexp(value, 1), rtol=1e-14)


def test_equal_work_is_merged():
    assert count(simplify([st.sin(x + 1) * 2, st.sin(x + 1) * 3]), "sin") == 1
    different = [st.sin(x + 1), st.sin(x + 2), st.sin(y + 1), st.sin(x + 0.0), st.sin(x + -0.0)]
    assert count(simplify(different), "sin") == 5


def test_constants_fold_to_numpy_values():
    data = np.array([[100, -3], [7, 50]], "int8")
    (folded,), _ = prepared([(st.constant(data).T * 3).max(0)])
    assert isinstance(folded, Constant)
    assert_array_equal(folded.data, (data.T * 3).max(0), strict=True)


def test_an_error_among_constants_belongs_to_the_call():
    f = function([], st.constant(2) ** st.constant(-1), mode="FAST_COMPILE")
    with pytest.raises(ValueError, match="negative integer powers"):
        f()
