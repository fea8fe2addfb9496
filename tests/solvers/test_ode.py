"""`odeint`, against closed forms and SciPy."""

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad.graph import vectorize_graph
from symgrad.solvers import ConvergenceError, odeint, root
from symgrad.solvers.problems import Problem
from symgrad.solvers.steppers import STEPPERS
from tests.support.modes import run

a, start, times = st.scalar("a"), st.scalar("start"), st.vector("times")
by_each_method = pytest.mark.parametrize("method", STEPPERS)


@by_each_method
def test_a_step_has_its_order(method):
    t, y = st.scalar("t"), st.scalar("y")
    step = STEPPERS[method].of(Problem.of([t, y], [st.exp(t) * y * y]))
    f = symgrad.function(step.unknowns, step.results, "FAST_COMPILE")
    results = np.array([f(0, 1, h) for h in (0.04, 0.02)])
    errors = results[:, 0] - 1 / (2 - np.exp([0.04, 0.02]))
    orders = np.log2([errors[0] / errors[1], results[0, 1] / results[1, 1]])
    assert orders[0] >= STEPPERS[method].order + 1  # That of one step's error, and of its estimate.
    assert_allclose(orders[1], STEPPERS[method].order, atol=0.3)


@by_each_method
def test_derivatives_are_accurate_even_at_an_equilibrium(method):
    y = odeint(lambda t, y: a * st.sin(9 * t) - y, start, times, method=method)[-1]
    f = symgrad.function([a, start, times], [y, *symgrad.grad(y, [a, start, times])])
    for amplitude, first, (t0, *between, t1) in [
        (0, 0, [0, 5]),
        (2, 1, [2, 2, 1.5, 1]),
        (1, 3, [4, 4]),
    ]:
        steady, decay = (
            [(np.sin(9 * t) - 9 * np.cos(9 * t)) / 82 for t in (t0, t1)],
            np.exp(t0 - t1),
        )
        by_a = steady[1] - steady[0] * decay
        value = first * decay + amplitude * by_a
        ends = (first - amplitude * np.sin(9 * t0)) * decay, amplitude * np.sin(9 * t1) - value
        expected = [value, by_a, decay, ends[0], *np.zeros(len(between)), ends[1]]
        assert_allclose(
            np.hstack(f(amplitude, first, [t0, *between, t1])),
            expected,
            rtol=1e-4,
            atol=1e-4 * amplitude,
        )


def test_a_stiff_problem_takes_few_steps():
    def field(t, y):
        slow, fast = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return [-slow, slow - fast, fast]

    moments = [0, 1, 1e3, 1e5]
    expected = scipy.integrate.odeint(
        field, [1, 0, 0], moments, rtol=1e-10, atol=1e-14, tfirst=True, mxstep=9999
    )
    found = run(
        [], odeint(field, [1, 0, 0], moments, method="stiff", max_steps=300), mode="FAST_RUN"
    )
    assert_allclose(found, expected, rtol=1e-5)
    with pytest.raises(
        ConvergenceError, match=r'(?s)at t = 0\.\d+, .*method="stiff".*odeint\(field'
    ):
        run([], odeint(field, [1, 0, 0], moments, max_steps=300), mode="FAST_RUN")


def test_batching_saving_and_higher_derivatives(tmp_path):
    symgrad.save(tmp_path / "file", [a, odeint(lambda t, y: -a * y, 1, [0, 2], rtol=1e-8)[-1]])
    (rate, y), rates = symgrad.load(tmp_path / "file"), st.vector("rates")
    each = vectorize_graph(y, {rate: rates})
    outputs = [each, symgrad.grad(each.sum(), rates), symgrad.Rop(each, rates, st.ones_like(rates))]
    outputs.append(symgrad.grad(outputs[1].sum(), rates))
    found = run([rates], outputs, [0.5, 1], mode="FAST_RUN")
    assert_allclose(found, np.outer([1, -2, -2, 4], np.exp([-1, -2])), rtol=1e-6)


def test_a_matrix_state_in_float32():
    M = np.array([[0, 1], [-2, -0.1]], "float32")
    found = odeint(lambda t, Y: M @ Y, np.eye(2, dtype="float32"), [0, 1], rtol=1e-5).eval()
    assert found.dtype == "float32"
    assert_allclose(found, [np.eye(2), scipy.linalg.expm(M)], atol=1e-4)


def test_a_solution_that_blows_up():
    with pytest.raises(ConvergenceError, match="stopped at t = 1,"):
        run([], odeint(lambda t, y: y * y, 1, [0, 2]), mode="FAST_RUN")
    y = odeint(lambda t, y: y * y, start, [0, 0.5, 2], on_error="nan")
    assert np.isnan(
        np.hstack(run([start], [y, symgrad.grad(y[1], start)], 1, mode="FAST_RUN"))
    ).all()


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"times": [0, 2, 1]}, ValueError, "rise or fall"),
        ({"times": [0, np.nan]}, ValueError, "finite"),
        ({"times": []}, ValueError, "at least one"),
        ({"times": 1}, TypeError, "vector"),
        ({"method": "RK45"}, ValueError, "nonstiff"),
        ({"rtol": -1}, ValueError, "rtol"),
        ({"field": lambda t, y: t}, ValueError, "shape of the start"),
    ],
)
def test_bad_input(arguments, error, words):
    with pytest.raises(error, match=words):
        odeint(**{"field": lambda t, y: -y, "start": [1, 2], "times": [0, 1], **arguments}).eval()


def test_a_failure_that_is_not_selected_adds_nothing():
    y, rates = odeint(lambda t, y: a * y * y, 1, [0, 5], max_steps=50, on_error="nan")[1], times
    ys = vectorize_graph(y, {a: rates})
    slope = symgrad.grad(st.where(st.isfinite(ys), ys, rates).sum(), rates)
    assert_allclose(slope.eval({rates: [0.5, -1]}), [1, 5 / 36], rtol=1e-5)


def test_a_pulse_is_not_stepped_over():
    y = odeint(lambda t, y: st.where((t > 10) & (t < 11), a, 0) - y / 10, 0, [0, 24])[1]
    unit = 10 * (np.exp(-1.3) - np.exp(-1.4))
    assert_allclose(run([a], [y, symgrad.grad(y, a)], 100), [100 * unit, unit], rtol=1e-4)


def test_a_derivative_that_moves_a_jump_is_nan():
    by_state = odeint(lambda t, y: st.where(y < 1, a, 2 * a), 0, [0, 2])[1]
    by_time = odeint(lambda t, y: st.where(t < start, a, 2 * a), 0, [0, 2])[1]
    kinked = odeint(lambda t, y: st.where(y < 1, a, a * y), 0, [0, 2])[1]
    slopes = [*symgrad.grad(by_time, [a, start]), *(symgrad.grad(y, a) for y in (by_state, kinked))]
    expected = [3, np.nan, np.nan, 2 * np.e]
    assert_allclose(run([a, start], slopes, 1, 1), expected, rtol=1e-3)


def test_shooting():
    first = root(lambda y: odeint(lambda t, y: -a * y, y, [0, 1])[1] - 1, 1.0)
    assert_allclose(run([a], [first, symgrad.grad(first, a)], 1), np.e, rtol=1e-5)


def test_each_of_a_train_of_pulses_counts():
    y = odeint(lambda t, y: st.where(t % 24 < 1, a, 0), 0, [2, 100], rtol=1e-8)[1]
    assert_allclose(run([a], [y, symgrad.grad(y, a)], 100), [400, 4], rtol=1e-4)
