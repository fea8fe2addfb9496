"""The update rules against their published forms, and objectives under SciPy's optimisers."""

import pickle
import tracemalloc

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import symgrad
import symgrad.tensor as st
from symgrad.optimizers import adam, objective, sgd

START = np.array([-1.2, 1.0, 0.5])


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_sgd(momentum):
    x, rate = symgrad.shared(START), st.dscalar()
    step = symgrad.function([rate], [], updates=sgd(rosenbrock(x), [x], rate, momentum))
    expected, velocity = START, 0
    for _ in range(20):
        step(1e-4)
        velocity = momentum * velocity + optimize.rosen_der(expected)
        expected = expected - 1e-4 * velocity
    assert_allclose(x.get_value(), expected, rtol=1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 2e-6)])
@pytest.mark.parametrize("beta1", [0, 0.9])
def test_adam(beta1, dtype, tolerance):
    x = symgrad.shared(START.astype(dtype))
    step = symgrad.function([], [], updates=adam(rosenbrock(x), x, 0.01, beta1, epsilon=0.1))
    expected, m, v = START, 0, 0
    for t in range(1, 21):
        step()
        g = optimize.rosen_der(expected)
        m, v = beta1 * m + (1 - beta1) * g, 0.999 * v + 0.001 * g**2
        expected = expected - 0.01 * m / (1 - beta1**t) / (np.sqrt(v / (1 - 0.999**t)) + 0.1)
    assert_allclose(x.get_value(), expected, rtol=tolerance)


def test_plain_sgd_touches_only_the_rows_that_were_read():
    table, rows = symgrad.shared(np.ones((10_000, 32), "float32")), st.lvector()
    step = symgrad.function([rows], [], updates=sgd((table[rows] ** 2).mean(), [table], 16.0))
    step([1, 2])
    tracemalloc.start()
    step([3, 3])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000
    assert_array_equal(table.get_value()[:5, 0], [1, 0.5, 0.5, 0, 1])


@pytest.mark.parametrize("method", ["L-BFGS-B", "trust-ncg"])
def test_scipy_minimises(method):
    first, rest = symgrad.shared(-1.2), st.dmatrix(shape=(2, 1))
    cost = rosenbrock(st.concatenate([first[None], rest[:, 0]]))
    f = pickle.loads(pickle.dumps(objective(cost, {"first": first, "rest": rest}, hessian=True)))
    point = f.pack({"rest": [[1.0], [0.5]], "first": -1.2})
    assert_allclose(f(point)[0], optimize.rosen(START))
    assert_allclose(f(point)[1], optimize.rosen_der(START))
    assert_allclose(f.hessp(point, [1, 2, 3]), optimize.rosen_hess(START) @ [1, 2, 3])
    hessp = f.hessp if method == "trust-ncg" else None
    found = f.unpack(optimize.minimize(f, point, method=method, jac=True, hessp=hessp, tol=1e-12).x)
    assert_allclose(found["first"], 1, atol=1e-6)
    assert_allclose(found["rest"], [[1], [1]], atol=1e-6)


def test_an_objective_of_float32_variables_leaves_them_as_they_are():
    x = symgrad.shared(np.float32([1, 2]))
    f = objective((x**2).sum(), x)
    value, slope = f(3 * f.pack())
    assert (value, slope.tolist(), slope.dtype, f.size) == (45, [6, 12], "float64", 2)
    assert f.unpack(slope).dtype == "float32" and x.get_value().tolist() == [1, 2]


def test_the_variables_may_be_any_iterable():
    x, y = symgrad.shared(2.0), symgrad.shared(3.0)
    assert objective(x * y, {"x": x, "y": y}.values())([2, 3])[1].tolist() == [3, 2]
    assert list(sgd(x * y, iter([x, y]), 0.1)) == [x, y]


def test_the_whole_hessian():
    x = symgrad.shared(START)
    assert_allclose(
        objective(rosenbrock(x), x, hessian=True).hess(START), optimize.rosen_hess(START)
    )


def test_a_variable_that_is_computed_from_another_gets_its_own_value():
    b = st.dscalar()
    e = st.exp(b)
    f = objective(e**2 + 3 * b, [e, b], hessian=True)
    assert_allclose(np.hstack(f([1, 2])), [7, 2, 3])
    assert_allclose(f.hess([1, 2]), [[2, 0], [0, 0]])


def test_data_of_a_narrower_dtype_may_replace_an_input():
    x, y = symgrad.shared(START), st.dvector()
    cost = symgrad.graph.graph_replace(x @ y, {y: np.arange(3)})
    assert_allclose(objective(cost, x)(START)[1], [0, 1, 2])


def test_bad_arguments_are_named():
    x, y, count = symgrad.shared(START, "x"), st.dvector("y"), symgrad.shared(1, "count")
    f = objective(x.sum(), [x])
    for error, words, call in [
        (TypeError, "y is none", lambda: sgd(y.sum(), [y], 0.1)),
        (TypeError, "count is int64", lambda: adam(x.sum() * count, [x, count])),
        (ValueError, "given once", lambda: sgd(x.sum(), [x, x], 0.1)),
        (ValueError, "beta2 must", lambda: adam(x.sum(), [x], beta2=1)),
        (ValueError, "momentum must", lambda: sgd(x.sum(), [x], 0.1, [0.5, 0.9])),
        (ValueError, "nested as wrt is", lambda: objective(x.sum(), {"x": x}).pack({"y": START})),
        (ValueError, "size of y", lambda: objective(y.sum(), y)),
        (ValueError, "needs y", lambda: objective(x @ y, x)),
        (ValueError, "hessian=True", lambda: f.hessp(START, START)),
        (ValueError, "shapes", lambda: f.pack([[1, 2]])),
        (ValueError, r"\(3,\)", lambda: f([1, 2])),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_arguments_may_come_from_other_libraries(tmp_path):
    class Tensor:
        def __array__(self, dtype=None, copy=None):
            return START

    np.save(tmp_path / "start.npy", START)
    table, x = pandas.DataFrame({"a": START, "b": -START}), st.dvector()
    f = symgrad.function([x], 2 * x)
    for given in (table["a"], np.load(tmp_path / "start.npy", mmap_mode="r"), Tensor()):
        assert type(f(given)) is np.ndarray
        assert_array_equal(f(given), 2 * START)
    for product in (x * table["a"], table["a"] * x, table.to_numpy()[:, 0] * x):
        assert_array_equal(product.eval({x: START}), START**2)
