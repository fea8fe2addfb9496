"""A traced function gives what NumPy gives, or else an error."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad import func

X, LONG = np.array([1.0, 2, 3]), np.broadcast_to(1.0, 3 * 10**6)


@pytest.fixture(autouse=True)
def _no_kernels():
    with symgrad.config.change_flags(mode="FAST_COMPILE"):
        yield


def accumulated(x):
    total, first = np.zeros_like(x), x[0]
    for k in range(3):
        total += np.sin(k * total + x)
    flat, wide = x.flatten(), x.astype(x.dtype)
    flat *= 2
    wide -= 1
    x = x * 1
    before = x[1]
    x /= first
    return total + flat + wide + x + before


def halves(x):
    both = np.concatenate([x, 2 * x])
    q, k = both[:3], both[3:]
    q *= 5
    return q * k


def narrow(x):
    y = x.astype("float32")
    y += np.ones(3)
    return y


def rank_term(x):
    n = x.shape[0]
    return 6 / (n * (n * n - 1)), n**3 - (n - 1) * n * (n + 1) + 0.5, (n**4) ** 0.5, x[0] * n**3


CASES = {
    "augmented": (accumulated, X),
    "separate views": (halves, X),
    "dtype": (narrow, X),
    "squeeze": (lambda m: np.squeeze(m.sum(-1, keepdims=True)) - X, X.reshape(3, 1, 1)),
    "cube": (lambda n: n * n * n / 6, 10**7),
    "polynomials": (rank_term, LONG),
    "power": (lambda x: 1 / 2**x.size, np.ones(64)),
    "negative powers": (lambda x, n: x * x.size**-1 * 2**-n, X, 2),
    "set": (lambda x: 2 * x if x.shape[0] - 1 in {2, 5} else x, X),
    "dict": (lambda x: x * {3: 2.0}.get(x.size, 0.0) * len({x.shape, (2 * x).shape}), X),
    "iterable": (lambda x: 2 * x if np.iterable(x) else x, X),
    "truths": (lambda a, b: (a > 0) + (b > 0), 2.0, 3.0),
    "arange": (lambda x: np.arange(x.shape[0]) * x, X),
    "flag": (lambda x, flag: -x if flag else x, X, np.True_),
}


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_numpy(name):
    fn, *arguments = CASES[name]
    assert_allclose(func.jit(fn)(*arguments), fn(*arguments), rtol=1e-14, strict=True)


def test_derivatives_of_augmented_assignments():
    steps = 1e-6 * np.eye(3)
    expected = np.array([accumulated(X + h) - accumulated(X - h) for h in steps]).T / 2e-6
    assert_allclose(func.jacobian(accumulated)(X), expected, atol=1e-7)
    slopes = func.vmap(func.grad(lambda x: accumulated(x).sum()))(X[None])
    assert_allclose(slopes[0], expected.sum(0), atol=1e-7)


def through_a_list(x):
    arrays = [x * 1]
    for item in arrays:
        item -= 1
    return arrays[0]


def through_a_view(x):
    u = x * 1
    part = u[:2]
    part *= 2
    return u[1] + x


def overlapping(x):
    u = x * 1
    left, right = u[:2], u[1:]
    left *= 2
    return left + right


def in_a_loop(x):
    def step(state):
        other = state
        other += 1
        return state * other

    return symgrad.scan(step, None, x, n_steps=2)[0]


@pytest.mark.parametrize("fn", [through_a_list, through_a_view, overlapping, in_a_loop])
def test_a_change_that_another_name_would_see_is_refused(fn):
    with pytest.raises(TypeError, match=r"(?s)used again.*changed at.*[-+*]= [12]"):
        func.jit(fn)(X)


def test_an_integer_argument_is_no_key():
    with pytest.raises(TypeError, match="a set or a dict"):
        func.jit(lambda n: {2: 1.0}.get(n, 0.0))(2)


def test_a_power_of_a_length_in_a_graph():
    x = st.vector("x")
    assert_allclose((1 / x.shape[0] ** 4).eval({x: LONG}), len(LONG) ** -4)
    assert "where" not in symgrad.pp(symgrad.grad(x.sum() / x.shape[0] ** 3, x))
