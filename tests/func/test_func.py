"""Transformations of plain NumPy functions."""

import math
from typing import NamedTuple

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad import func
from symgrad.backends.cpu.runner import CpuRunner
from symgrad.gradient import GradUndefinedError

X, W = np.array([0.5, -1.0, 2.0]), np.arange(6.0).reshape(3, 2) / 5


class Layer(NamedTuple):
    weights: np.ndarray
    bias: float


@pytest.fixture(autouse=True)
def on_numpy(request):
    """All but the tests of compiling."""
    with symgrad.config.change_flags(
        mode="FAST_RUN" if "compil" in request.node.name else "FAST_COMPILE"
    ):
        yield


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_a_new_size_compiles_nothing(monkeypatch):
    both = func.value_and_grad(rosenbrock)
    both(X)
    monkeypatch.setattr(CpuRunner, "compile", None)
    for x in (X, np.linspace(0, 1, 7), np.linspace(0, 1, 14)[::2]):
        value, slope = result = both(x)
        assert type(result) is tuple
        assert_allclose(value, scipy.optimize.rosen(x))
        assert_allclose(slope, scipy.optimize.rosen_der(x))


def test_each_kind_of_argument_is_compiled_with_its_own_dtypes():
    scaled, single = func.jit(lambda x, rate=2: x * rate), X.astype("float32")
    for _ in range(2):
        for arguments in [(single, 0.1), (single, np.float64(0.1)), (single, 3), (X, 0.1), (X,)]:
            expected = arguments[0] * (*arguments[1:], 2)[0]
            assert_allclose(scaled(*arguments), expected, rtol=1e-6, strict=True)
    assert_allclose(scaled(X, rate=W[:, 0]), X * W[:, 0])


def test_nested_arguments_and_results():
    def loss(parameters, x, *, is_squared):
        layer = parameters["layers"][0]
        out = x @ layer.weights + layer.bias
        return np.sum(out**2 if is_squared else out) * parameters["scale"], {"out": out, "tag": "a"}

    parameters = {"layers": [Layer(W, 0.5)], "scale": 3.0, "unused": None}
    out = X @ W + 0.5
    slopes, rest = func.grad(loss, has_aux=True)(parameters, X, is_squared=True)
    assert type(slopes["layers"][0]) is Layer
    assert (slopes["unused"], rest["tag"]) == (None, "a")
    assert_allclose(slopes["layers"][0].weights, 6 * np.outer(X, out))
    assert_allclose([slopes["scale"], *rest["out"]], [out @ out, *out])
    (_, by_x), _ = func.grad(loss, (0, 1), has_aux=True)(parameters, X, is_squared=False)
    assert_allclose(by_x, 3 * W.sum(1))


def test_transformations_nest_and_keep_their_variables_apart():
    assert func.grad(func.grad(np.sin))(1.0) == pytest.approx(-math.sin(1))
    assert func.grad(lambda x: x * func.grad(lambda y: x + y)(x))(3.0) == 1
    assert func.grad(lambda x: x * func.grad(lambda y: x * y)(2.0))(3.0) == 6
    assert func.grad(lambda x: func.grad(lambda a, b: a * b**2)(x, x))(3.0) == 6
    each = func.vmap(func.grad(lambda w, x: np.tanh(w @ x)), (None, 1))(X, W)
    assert_allclose(each, W.T / np.cosh(X @ W)[:, None] ** 2)


def test_jacobians_and_products():
    def f(x, s):
        return {"y": np.exp(s * x) @ W}

    by_x, by_s = func.jacobian(f, (0, 1))(X, 2.0)["y"]
    assert_allclose(by_x, 2 * W.T * np.exp(2 * X))
    assert_allclose(by_s, (X * np.exp(2 * X)) @ W)
    assert_allclose(func.jvp(f, (X, 2.0), (X, 1.0))[1]["y"], by_x @ X + by_s)
    value, pullback = func.vjp(f, point := X.copy(), 2.0)
    point[:] = 0
    assert_allclose(value["y"], f(X, 2)["y"])
    assert_allclose(np.hstack(pullback({"y": W[1]})), [*(W[1] @ by_x), W[1] @ by_s])
    assert_allclose(func.hessian(rosenbrock)(X), scipy.optimize.rosen_hess(X))
    blocks = func.hessian(lambda p: p["a"] ** 2 * np.sum(p["b"]))({"a": 3.0, "b": X})
    assert_allclose(blocks["b"]["a"], [6, 6, 6])


def test_vmap_places_its_axes():
    f = func.vmap(
        lambda p, c: (p["row"] * p["scale"], c * 2, c),
        ({"row": 1, "scale": None}, None),
        (1, 0, None),
    )
    scaled, doubled, same = f({"row": W, "scale": X}, 4.0)
    assert_allclose(scaled, W * X[:, None])
    assert (doubled.tolist(), same) == ([8, 8], 4)
    with pytest.raises(ValueError, match="lengths 3 and 1"):
        func.vmap(np.add)(X, X[:1])
    with pytest.raises(ValueError, match="depends on a mapped argument"):
        func.vmap(np.exp, out_axes=None)(X)


def test_a_function_that_needs_its_lengths_gets_them():
    def weighted(x):
        first, *_ = x
        assert x.shape[0] == len(x)
        return (
            first
            + np.arange(len(x)) @ x
            + sum(x[i] for i in range(x.shape[0]))
            + np.ones(x.shape) @ x
        )

    slope = func.grad(weighted)
    assert (slope(X).tolist(), slope(X[:2]).tolist()) == ([3, 3, 4], [3, 3])
    assert func.jit(lambda x, y: x + 1 if x.shape[0] == y.shape[0] else x)(X, X)[0] == 1.5


def test_static_arguments():
    def power(x, count, mode="times"):
        for _ in range(count):
            x = x * x if mode == "times" else x + x
        return x

    fixed = func.jit(power, static_argnames="count")
    assert [fixed(2.0, 2), fixed(2.0, count=3, mode="plus"), func.grad(fixed)(2.0, 2)] == [
        16,
        16,
        32,
    ]
    with pytest.raises(TypeError, match="static_argnames"):
        func.jit(power)(2.0, 2)


def branching(x):
    return x if x[0] > 0 else -x


def comparing(x):
    return x if x[0] == x[1] else -x


def assigning(x):
    x[0] = 1


def filling(x):
    np.zeros(3)[0] = x[0]


def converting(x):
    return np.array([x[0], x[1]])


@pytest.mark.parametrize(
    ("fn", "advice"),
    [
        (branching, "where"),
        (comparing, "where"),
        (assigning, r"x\[i\].set"),
        (filling, "stack"),
        (converting, "np.stack"),
    ],
)
def test_an_error_shows_the_line_and_what_to_write(fn, advice):
    line = fn.__code__.co_firstlineno + 1
    with pytest.raises(TypeError, match=f"(?s){advice}.*test_func.py., line {line}:"):
        func.jit(fn)(X)


def test_a_gradient_is_printed_or_refused_before_it_runs():
    w, data = st.vector("w"), st.matrix("X")
    assert symgrad.pp(func.grad(lambda w, x: np.sum((x @ w) ** 2))(w, data)) == "2 * X.T @ X @ w"
    with pytest.raises(GradUndefinedError):
        func.grad(lambda p: st.random.RandomStream(0).poisson(p) * 1.0)(2.0)
    with pytest.raises(TypeError, match=r"write 2\.0"):
        func.grad(np.sin)(2)
