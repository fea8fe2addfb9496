"""`root`, `minimize` and `laplace`, against closed forms."""

import pickle

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad.gradient import GradUndefinedError, hessian, jacobian
from symgrad.graph import graph_replace, vectorize_graph
from symgrad.solvers import ConvergenceError, laplace, minimize, root
from tests.support.modes import derivatives, in_both_modes, run
from tests.support.op_table.case import positive, real

a, A = st.scalar("a"), st.vector("A")
LOGARITHMS = {
    "a root": lambda: root(lambda u: st.exp(u) - a, 0),
    "a system": lambda: root(lambda u: [st.exp(u[1]) - a, u[0] - u[1] ** 3], [1, 1])[1],
    "a minimum": lambda: minimize(lambda u: st.exp(u) - a * u, 0),
    "a sparse minimum": lambda: minimize(
        lambda u: (st.exp(u) - a * u).sum() + (st.diff(u) ** 2).sum(), real(70)
    )[3],
    "nested": lambda: root(lambda u: minimize(lambda v: (v - st.exp(u)) ** 2, 0) - a, 0),
}


@pytest.mark.parametrize("name", LOGARITHMS)
def test_three_derivatives_of_a_logarithm(name):
    y = LOGARITHMS[name]()
    found = run([a], [y, *derivatives(y, a, 3), symgrad.Rop(y, a, 1)], 2)
    assert_allclose(found, [np.log(2), 1 / 2, -1 / 4, 1 / 4, 1 / 2], rtol=1e-12)


@pytest.mark.parametrize("name", ["a system", "a sparse minimum"])
def test_batched_after_saving_and_pickling(name, tmp_path):
    symgrad.save(tmp_path / "file", pickle.loads(pickle.dumps([a, LOGARITHMS[name]()])))
    b, y = symgrad.load(tmp_path / "file")
    each = vectorize_graph(y, {b: A})
    found = run([A], [each, symgrad.grad(each.sum(), A)], [2, 5], mode="FAST_RUN")
    assert_allclose(found, [np.log([2, 5]), [0.5, 0.2]], rtol=1e-12)


def test_a_replacement_reaches_what_is_closed_over():
    y = graph_replace(LOGARITHMS["a root"](), {a: A.prod()})
    assert_allclose(symgrad.grad(y, A).eval({A: [2, 4]}), [0.5, 0.25])


def test_items_that_are_problems_of_their_own_need_no_matrix():
    mean = np.linspace(0, 6, 100_000)
    anomaly = root(lambda u: u - a * st.sin(u) - A, A)
    found, slopes = run(
        [a, A], [anomaly, symgrad.grad(anomaly.sum(), A)], 0.9, mean, mode="FAST_RUN"
    )
    assert_allclose(found - 0.9 * np.sin(found), mean, atol=1e-14)
    assert_allclose(slopes, 1 / (1 - 0.9 * np.cos(found)))


@pytest.mark.parametrize(
    ("solver", "function", "start", "expected"),
    [
        (root, st.arctan, 10, 0),
        (root, lambda u: st.log(u) + 10, 5, np.exp(-10)),
        (root, lambda u: u * u - 1e-24, 1, 1e-12),
        (root, lambda u: 1e-20 * (u - 3e15), 0, 3e15),
        (root, lambda u: u * u, 1, 0),
        (root, lambda u: [u[0] ** 2 + u[1] ** 2 - 2, u[0] - u[1]], [0, 0], [1, 1]),
        (
            root,
            lambda u: u.T**3 - np.arange(1, 5).reshape(2, 2) ** 3,
            np.ones((2, 2)),
            [[1, 3], [2, 4]],
        ),
        (root, lambda u: u * u - 4, np.float32(1), np.float32(2)),
        (minimize, lambda u: (1 - u[0]) ** 2 + 100 * (u[1] - u[0] ** 2) ** 2, [-1.2, 1], [1, 1]),
        (minimize, lambda u: st.log(st.cosh(u - 3)), 60, 3),
        (minimize, lambda u: u - st.log(u), 50, 1),
        (minimize, lambda u: 1e12 + st.cosh(u - 1), 4, 1),
        (minimize, lambda u: u[0] ** 2 + (u[1] ** 2 - 1) ** 2, [1, 0], [0, 1]),
    ],
)
def test_hard_starts_and_scales(solver, function, start, expected):
    found = solver(function, start).eval()
    assert_allclose(found, expected, rtol=1e-13, atol=1e-28)
    assert found.dtype == np.result_type(np.array(expected), 1.0)


@pytest.mark.parametrize(
    ("solver", "function"),
    [
        (root, st.exp),
        (root, lambda u: st.sqrt(u) + 1),
        (root, lambda u: st.log(-u)),
        (minimize, st.exp),
        (minimize, st.negative),
        (minimize, lambda u: -u * u),
    ],
)
def test_no_solution_is_an_error(solver, function):
    with pytest.raises(ConvergenceError):
        solver(function, 1, max_steps=40).eval()


@in_both_modes
def test_a_failure_shows_its_line_and_residual_or_gives_nan(mode):
    y = root(lambda u: u * u - A, st.ones_like(A), max_steps=1)
    with pytest.raises(ConvergenceError, match=r"(?s)in 1 steps.*residual is 2.25\n.*y = root"):
        run([A], y, [1, 4], mode=mode)
    y = root(lambda u: u * u - A, st.ones_like(A), on_error="nan")
    found = run([A], [y, symgrad.grad(y.sum(), A)], [4, -1], mode=mode)
    assert_allclose(found, [[2, np.nan], [0.25, np.nan]])


def test_tol_bounds_the_residual():
    assert 1e-9 < abs(root(lambda u: u * u - 2, 1, tol=1e-2).eval() ** 2 - 2) < 1e-2


@pytest.mark.parametrize("count", [5, 80])
def test_laplace_is_exact_for_a_normal_model(count):
    u, v, s = st.vector("u", shape=(count,)), st.scalar("v"), st.vector("s", shape=(2,))
    groups, y = np.arange(2 * count) % count, real(2 * count)

    def surprise(x, scale):
        return (0.5 * (x / scale) ** 2 + st.log(scale) + 0.5 * np.log(2 * np.pi)).sum()

    joint = surprise(y - u[groups] - v, s[0]) + surprise(u, s[1]) + surprise(v, 1)
    cost, mode = laplace(joint, {"u": u, "v": v}, return_mode=True)
    outputs = [cost, symgrad.grad(cost, s), hessian(cost, s)[0, 0], mode["v"]]
    found = run([s], outputs, [0.7, 1.3], mode="FAST_RUN" if count > 64 else "FAST_COMPILE")

    def covariance(s):
        return s[0] ** 2 * np.eye(len(y)) + s[1] ** 2 * (groups[:, None] == groups) + 1

    def exact(step):
        return -scipy.stats.multivariate_normal(cov=covariance(np.add(step, [0.7, 1.3]))).logpdf(y)

    (up, down), here = (
        (np.array([*map(exact, h * np.eye(2))]) for h in (1e-4, -1e-4)),
        exact(np.zeros(2)),
    )
    assert_allclose(found[0], here, rtol=1e-12)
    assert_allclose(found[1], (up - down) / 2e-4, rtol=1e-6)
    assert_allclose(found[2], (up + down - 2 * here)[0] / 1e-8, rtol=1e-5)
    assert_allclose(found[3], np.linalg.solve(covariance([0.7, 1.3]), y).sum())


def test_laplace_differentiates_through_the_mode():
    """For a gamma kernel, it is Stirling's formula."""
    u, shapes = st.vector("u", shape=(70,)), positive(70)
    cost = laplace((st.exp(u) - A * u).sum(), u)
    found = run([A], [cost, symgrad.grad(cost, A)], shapes)
    assert_allclose(
        found[0], (shapes - (shapes - 0.5) * np.log(shapes) - np.log(2 * np.pi) / 2).sum()
    )
    assert_allclose(found[1], 0.5 / shapes - np.log(shapes))


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: root(lambda u: u.sum(), [1, 2]), ValueError, "shape of the start"),
        (lambda: root(lambda u: u[1:], A).eval({A: [1, 2]}), ValueError, "has length 1 along"),
        (lambda: root(a, 0), TypeError, "must be a function"),
        (lambda: root(st.sin, 0, tol=-1), ValueError, "tol must be"),
        (lambda: root(st.sin, 0, max_steps=0), ValueError, "must be positive"),
        (lambda: root(st.sin, 0, on_error="ignore"), ValueError, "on_error must be"),
        (lambda: minimize(st.cosh, [1, 2]), TypeError, "scalar cost"),
        (lambda: laplace((A**2).sum(), A), ValueError, "shape of A to be declared"),
        (lambda: laplace(a**2, 2 * a), TypeError, "must be an input"),
        (lambda: laplace(-(a**2), a).eval(), np.linalg.LinAlgError, "laplace: it did not"),
        (
            lambda: jacobian(root(lambda u: u - symgrad.gradient.undefined_grad(u * a), 0), a),
            GradUndefinedError,
            "undefined",
        ),
    ],
)
def test_bad_input(build, error, words):
    with pytest.raises(error, match=words):
        build()


def test_a_failure_that_is_not_selected_adds_nothing():
    v = st.vector("v")
    u = root(lambda u: u**2 - v, st.ones_like(v), max_steps=9, on_error="nan")
    slope = symgrad.grad(st.where(st.isfinite(u), u, v).sum(), v)
    assert_allclose(slope.eval({v: [4, -1]}), [0.25, 1])


def test_unknowns_of_unlike_scales():
    found = root(lambda c: [c[0] - 101325, c[1] - 1e-14 / c[1]], [1e5, 1e-10])
    assert_allclose(found.eval(), [101325, 1e-7], rtol=1e-14)
    found = root(lambda c: [c[0] ** 2 - 2e18, c[1] - 1e-30 / c[1]], [1e9, 1e-18])
    assert_allclose(found.eval(), [2e18**0.5, 1e-15], rtol=1e-14)
    found = minimize(lambda c: (c[0] - 1e9) ** 2 + c[1] - st.log(c[1]), [1e9, 1e-4])
    assert_allclose(found.eval(), [1e9, 1], rtol=1e-14)
    found = root(lambda c: [c[0] - 300, c[1] ** 2 - 1e-6], np.float32([1, 1]))
    assert_allclose(found.eval(), [300, 1e-3], rtol=1e-6)
    with pytest.raises(ConvergenceError):
        root(lambda c: [c[0] - 101325, c[1] ** 2 + 1e-14], [1e5, 1]).eval()


def test_a_marginal_that_does_not_exist():
    z, scale = st.vector("z", shape=(2,)), st.scalar("scale")
    flat = laplace(scale * (z[0] + 3 * z[1] - 1) ** 2, z, on_error="nan", start=[1, 2])
    assert np.isnan([flat.eval({scale: x}) for x in (0.3, 0.7, 1.1)]).all()
    with pytest.raises(ConvergenceError, match="residual is nan"):
        laplace(st.log(scale) + (z**2).sum(), z).eval({scale: -1})


def test_a_sparse_hessian_in_a_traced_function():
    best = symgrad.func.jit(lambda a: minimize(lambda u: (np.exp(u) - a * u).sum(), np.ones(65)))
    with symgrad.config.change_flags(mode="FAST_COMPILE"):
        assert_allclose(best(3.0), np.log(3))
