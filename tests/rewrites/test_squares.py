"""A diagonal, a trace or an identity makes no square array, and changes no value or error."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad.core.evaluator import Evaluator
from symgrad.pipeline import prepared, simplify

A, B, T = st.dmatrix("A"), st.dmatrix("B"), st.dtensor3("T")
x, v, s, k = st.dvector("x"), st.dvector("v"), st.dscalar("s"), st.lscalar("k")
INPUTS = A, B, T, x, v, s, k


def eye(m, like):
    return m.eye(like.shape[0])


# Each takes NumPy or symgrad, and then the inputs.
PROGRAMS = {
    "diag of a product": lambda m, A, **_: m.diag(A @ A.T),
    "trace of a product": lambda m, A, B, **_: m.trace(A @ B),
    "trace of a transpose": lambda m, A, B, **_: m.trace((A @ B).T, 1),
    "weighted Gram matrix": lambda m, A, x, **_: A.T @ m.diag(x) @ A,
    "times a vector": lambda m, x, v, **_: m.diag(x) @ v + v @ m.diag(x),
    "with an offset": lambda m, x, A, **_: m.diag(x[1:], -1) @ A + (A.T @ m.diag(x[2:], 2)).T,
    "identity": lambda m, A, **_: eye(m, A) @ A,
    "oblong identity": lambda m, A, k, **_: m.eye(A.shape[0] - 1, A.shape[0], k) @ A,
    "scaled identity": lambda m, A, x, s, **_: (m.diag(x) + s * eye(m, A)) @ A,
    "identity times a vector": lambda m, A, x, **_: (eye(m, A) * x / 2) @ A,
    "masked sum": lambda m, A, B, **_: ((A @ B) * eye(m, A)).sum(),
    "sums by axis": lambda m, x, k, **_: m.diag(x, k).sum(0) + 2 * m.diag(x, k).sum(1),
    "outer product": lambda m, x, v, **_: m.diag(m.outer(x, v)),
    "regularised": lambda m, A, B, s, **_: m.diag(A @ B + s * eye(m, A)),
    "noisy": lambda m, A, x, **_: m.log(m.diag(m.exp(A @ A.T) + m.diag(x * x))),
    "symbolic offset": lambda m, A, B, k, **_: m.diagonal(m.tanh(A @ B), k),
    "kernel matrix": lambda m, A, **_: m.diag(m.exp(-((A[:, None] - 2 * A) ** 2).sum(-1)), 1),
    "batch": lambda m, T, **_: m.trace(T @ m.swapaxes(T, 1, 2), 0, 2, 1),
    "batch by a matrix": lambda m, T, B, **_: m.diagonal(T @ B, -1, 1, 2),
    "power": lambda m, A, x, **_: A.T @ m.diag(x) ** 2,
    "after a product": lambda m, A, x, **_: A.T @ A @ A.T @ m.diag(x),
    "batch by a vector": lambda m, T, v, **_: (T.sum(2)[:, :, None] * eye(m, v)) @ v,
    "two diagonals": lambda m, x, v, A, **_: m.diag(x) @ m.diag(v) @ A,
    "det": lambda m, x, **_: m.linalg.det(m.diag(1 + x / 99)),
    "slogdet": lambda m, x, **_: m.linalg.slogdet(m.diag(x))[1],
    "solve": lambda m, x, A, **_: m.linalg.solve(m.diag(x), A),
    "inverse": lambda m, x, v, **_: m.linalg.inv(m.diag(x)) @ v,
    "diag of an inverse": lambda m, x, **_: m.diag(m.linalg.inv(m.diag(x))),
    "shifted slogdet": lambda m, x, **_: m.linalg.slogdet(m.diag(x) + 2 * eye(m, x))[1],
    "einsum trace": lambda m, A, B, **_: m.einsum("ii", A @ B),
    "einsum diagonal": lambda m, A, B, **_: m.einsum("ii->i", m.einsum("ij,jk->ik", A, B)),
    "einsum product": lambda m, x, A, **_: m.einsum("ij,jk->ik", m.diag(x), A),
    "einsum form": lambda m, x, v, **_: m.einsum("i,ij,j", v, m.diag(x), v),
}


def arrays(n):
    random = np.random.default_rng(0)
    shapes = (n, 3), (3, n), (2, n, 3), (n,), (n,), ()
    return [*(random.uniform(0.5, 1.5, shape) for shape in shapes), np.array(1)]


def built(name, module, values):
    return PROGRAMS[name](module, **{x.name: item for x, item in zip(INPUTS, values, strict=True)})


def with_gradients(name):
    y = built(name, st, INPUTS)
    return [y, *symgrad.grad(st.sin(y).sum(), INPUTS[:-1], disconnected_inputs="ignore")]


def evaluated(outputs, values):
    with np.errstate(all="ignore"):
        return Evaluator(INPUTS, outputs)(values)


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_gradients_need_no_square(name):
    outputs = with_gradients(name)
    quick = prepared(outputs)[0]
    for n in (2, 5):
        found = evaluated(quick, arrays(n))
        assert_allclose(found[0], built(name, np, arrays(n)), rtol=1e-12, strict=True)
        for pair in zip(found, evaluated(outputs, arrays(n)), strict=True):
            assert_allclose(*pair, rtol=1e-10, atol=1e-14, strict=True)
    values = arrays(1500)
    tracemalloc.start()
    evaluated(quick, values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1500**2


@pytest.mark.parametrize("name", PROGRAMS)
def test_nan_and_infinities_spread_as_written(name):
    written = [simplify(built(name, st, INPUTS))]
    quick = prepared(written)[0]
    for index, item, special in itertools.product(range(6), (0, -1), (np.nan, np.inf)):
        values = arrays(4)
        values[index].flat[item] = special
        found, expected = (evaluated(graph, values)[0] for graph in (quick, written))
        if name in ("solve", "inverse", "diag of an inverse") and np.isnan(values[3]).any():
            expected = expected * np.nan  # How far a pivot of NaN spreads depends on the LAPACK.
        assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize(
    "name",
    ["trace of a product", "weighted Gram matrix", "regularised", "solve", "symbolic offset"],
)
def test_native_code_takes_no_square_either(name):
    outputs = with_gradients(name)
    f = symgrad.function(INPUTS, outputs, on_unused_input="ignore")
    for pair in zip(f(*arrays(5)), evaluated(outputs, arrays(5)), strict=True):
        assert_allclose(*pair, rtol=1e-10, atol=1e-14, strict=True)
    f(*arrays(300_000))  # A square would take 720 GB.


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
def test_an_identity_that_is_broadcast_is_not_diagonal(mode):
    y = ((A @ B + st.diag(x)) * st.eye(k)).sum() + st.trace(A @ B + st.diag(x))
    f = symgrad.function([A, B, x, k], [y, symgrad.grad(y, x)], mode)
    a, b = np.arange(6.0).reshape(3, 2), np.arange(6.0).reshape(2, 3)
    value, slope = f(a, b, [2.0], 1)
    assert (value, *slope) == ((a @ b + 2).sum() + np.trace(a @ b + 2), 12)


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
def test_errors_are_kept(mode):
    def call(y, *values):
        return symgrad.function([A, B, x], y, mode, on_unused_input="ignore")(*values)

    wide, steps = np.ones((3, 4)), st.arange(x.shape[0])
    with pytest.raises(ValueError, match=r"matmul: shapes \(3, 4\) and \(1, 3\)"):
        call(st.trace(A @ B), wide, np.ones((1, 3)), [])
    with pytest.raises(ValueError, match=r"matmul: shapes \(1, 1\) and \(3, 4\)"):
        call(st.diag(x) @ A, wide, wide, [1.0])
    with pytest.raises(ValueError, match="solve: shapes"):
        call(st.linalg.solve(st.diag(x), A), wide, wide, [1.0])
    with pytest.raises(np.linalg.LinAlgError, match="solve: the matrix is singular"):
        call(st.linalg.solve(st.diag(x), A), wide, wide, [1.0, 0, 1])
    with pytest.raises(np.linalg.LinAlgError, match="must be square"):
        call(st.linalg.det(st.eye(*A.shape)), wide, wide, [])
    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 0 with size 3"):
        call((A @ B)[steps, steps], wide, wide.T, np.ones(4))


def test_a_product_that_is_needed_whole_gives_its_own_diagonal():
    """Otherwise the distance from a point to itself could be rounded to below 0."""
    gram = A @ A.T
    assert (
        "diagonal_of_a_product"
        not in prepared([st.diag(gram) + st.diag(gram)[:, None] - 2 * gram])[1]
    )


def test_a_loop_takes_no_square():
    def step(scale, state):
        return st.tanh(st.diag(scale * x) @ state) + st.trace(st.outer(state, x)) / x.shape[0]

    last = symgrad.scan(step, v, x, return_updates=False)[-1]
    outputs = [last, symgrad.grad(last.sum(), x)]
    f, values = symgrad.function([x, v], outputs), arrays(4)[3:5]
    for pair in zip(f(*values), Evaluator([x, v], outputs)(values), strict=True):
        assert_allclose(*pair, rtol=1e-12)
    f(np.ones(300_000), np.ones(3))


@pytest.mark.parametrize("mode", ["NanGuardMode", "DebugMode"])
def test_the_checking_modes_find_nothing_amiss(mode):
    outputs = with_gradients("weighted Gram matrix") + with_gradients("diag of an inverse")
    symgrad.function(INPUTS, outputs, mode, on_unused_input="ignore")(*arrays(4))
