import pickle

import numpy as np
import pytest

import symgrad.tensor as st
from symgrad import Rop, grad, ifelse, scan
from symgrad.gradient import GradUndefinedError, undefined_grad
from tests.support.loop_checks import (
    Counted,
    assert_all_close,
    assert_derivatives,
    assert_gives,
    compiled,
    normal,
)
from tests.support.modes import in_both_modes

x, y, M = st.vector("x"), st.vector("y"), st.matrix("M")
a, k = st.scalar("a"), st.lscalar("k")


def test_forms_of_the_sides():
    pair = ifelse(k, (a, x), (1, y))
    assert isinstance(pair, tuple)
    assert isinstance(ifelse(k, [a], [a]), list)
    assert ifelse(k, st.fscalar(), 1.5).dtype == "float32"
    assert ifelse(k, k, a, name="choice").dtype == "float64"
    outputs = [*pair, ifelse(np.True_, x, y), ifelse(0, x, y), ifelse(a, k, 7)]
    assert_gives(
        [k, a, x, y],
        outputs,
        lambda k, a, x, y: [a if k else 1, x if k else y, x, y, k if a else 7],
        *[(k, a, normal(3), normal(n)) for k, a, n in [(-2, 0.0, 3), (0, 0.5, 3), (0, 0.5, 0)]],
    )


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match=r"must be a scalar.*use where"):
        ifelse(x > 0, x, y)
    with pytest.raises(TypeError, match="one rank"):
        ifelse(k, x, a)
    with pytest.raises(ValueError, match="two lists of one length"):
        ifelse(k, [x], [x, y])


@in_both_modes
@pytest.mark.parametrize(
    ("risky", "error"),
    [
        (lambda: x[5] * x, IndexError),
        (lambda: x[st.arange(6)] ** 2, IndexError),
        (lambda: x * y, ValueError),
        (lambda: st.linalg.solve(M, x), np.linalg.LinAlgError),
        (lambda: scan(lambda t: x[t] * x[0], st.arange(6))[0], IndexError),
    ],
    ids=["index", "gather", "shape", "singular", "loop"],
)
def test_the_side_not_taken_raises_nothing(mode, risky, error):
    z = ifelse(a > 0, risky(), 3 * x)
    f = compiled([a, x, y, M], [z, grad(z.sum(), x), Rop(z, x, x)], mode)
    values = normal(2), normal(3), np.zeros((2, 2))
    for _ in range(2):
        assert_all_close(f(-1.0, *values), [3 * values[0], [3, 3], 3 * values[0]])
        with pytest.raises(error):
            f(1.0, *values)


@in_both_modes
def test_the_side_not_taken_is_not_computed(mode):
    op = Counted()
    z = ifelse(k, op(x) * x, x)
    f = compiled([k, x], [z, grad(z.sum(), x), Rop(z, x, x)], mode)
    assert_all_close(f(0, [1.0, 2]), [[1, 2], [1, 1], [1, 2]])
    assert op.calls == 0
    assert_all_close(f(1, [1.0, 2]), [[2, 8], [4, 8], [4, 16]])
    assert op.calls > 0


@in_both_modes
def test_a_side_that_would_not_fit_in_memory_takes_none(mode):
    f = compiled([k], ifelse(k < 10, st.arange(k).cumsum()[-1], -1), mode)
    assert [f(4), f(2**50), f(5)] == [6, -1, 10]


def test_the_side_not_taken_adds_no_nan_at_any_order():
    z = ifelse(a > 0, st.sqrt(a) * st.log(a), a**3)
    outputs = [grad(z, a), grad(grad(z, a), a), Rop(grad(z, a), a, 1.0), grad(Rop(z, a, 1.0), a)]
    assert_gives([a], outputs, lambda a: [3 * a**2, *[6 * a] * 3], (0.0,), (-2.0,))


def test_sides_of_different_shapes():
    z = ifelse(a > 0, st.sin(M * a), st.outer(x, x)[1:])
    calls = [(a, normal(*shape), normal(4)) for a in (0.5, -0.5) for shape in [(2, 5), (0, 1)]]
    assert_gives(
        [a, M, x], [z], lambda a, M, x: [np.sin(M * a) if a > 0 else np.outer(x, x)[1:]], *calls
    )
    assert_derivatives([a, M, x], (z**2).sum(), *calls, second=True, modes=["FAST_COMPILE"])
    assert_derivatives([a, M, x], (z**2).sum(), *calls)


@in_both_modes
def test_a_chosen_length_is_checked_before_it_is_trusted(mode):
    f = compiled([a, x, y], ifelse(a > 0, x * 2, x[:2] * 3).cumsum() @ y, mode)
    for _ in range(2):
        assert f(-1.0, np.ones(5_000_000), np.ones(2)) == 9
        with pytest.raises(ValueError, match="5000000"):
            f(1.0, np.ones(5_000_000), np.ones(2))


def test_nested_choices_that_share_work():
    def choices(choose, item, a):
        inner = choose(a > 1, lambda: item() * a, lambda: a * a)
        return choose(a > 0, lambda: inner, lambda: choose(a < -1, lambda: item() ** 2, lambda: a))

    item = st.exp(x[k])
    z = choices(lambda c, p, q: ifelse(c, p(), q()), lambda: item, a)
    calls = [(a, k, normal(3)) for a, k in [(2.0, 1), (0.5, 9), (-0.5, 9), (-2.0, 2)]]
    assert_gives(
        [a, k, x],
        [z],
        lambda a, k, x: [choices(lambda c, p, q: p() if c else q(), lambda: np.exp(x[k]), a)],
        *calls,
    )
    assert_derivatives([a, k, x], z, *calls, second=True)


def test_an_inner_condition_is_lazy_too():
    z = ifelse(k < x.shape[0], ifelse(x[k] > 0, x[k], -x[k]), 0.0)
    assert_gives(
        [k, x],
        [z, grad(z, x)],
        lambda k, x: [abs(x[k]) if k < 2 else 0, np.sign(x) * (np.arange(2) == k)],
        *[(k, np.array([2.0, -3])) for k in (0, 5, 1)],
    )


@in_both_modes
def test_many_cases_may_share_work_that_can_fail(mode):
    item, z = st.exp(x[0]), a
    for case in range(12):
        z = ifelse(st.eq(k, case), item * case, z)
    f = compiled([k, a, x], [z, grad(z, x)], mode)
    assert_all_close(f(3, 0.5, [0.0]), [3, [3]])
    assert_all_close(f(20, 0.5, np.ones(0)), [0.5, np.ones(0)])


@pytest.mark.parametrize(("mode", "count"), [("FAST_COMPILE", 200), ("FAST_RUN", 60)])
def test_a_long_chain_of_cases(mode, count):
    z = a
    for case in range(count):
        z = ifelse(st.eq(k, case), a * a, z) if case == 7 else ifelse(st.eq(k, case), x[0], z)
    f = pickle.loads(pickle.dumps(compiled([k, a, x], [z, grad(z, a)], mode)))
    for case, expected in [(7, [9, 6]), (50, [5, 0]), (200, [3, 1])]:
        assert_all_close(f(case, 3.0, [5.0]), expected)


@in_both_modes
def test_two_hundred_choices_in_a_row(mode):
    def step(choose, z):
        return choose(z > 1, z * 0.5, z + 0.375)

    z, value, slope = a, 0.25, 1.0
    for _ in range(200):
        z, slope = step(ifelse, z), slope * (0.5 if value > 1 else 1)
        value = step(np.where, value)
    result, gradient = compiled([a], [z, grad(z, a)], mode)(0.25)
    assert (result, gradient) == (value, slope)


def test_choices_inside_a_loop():
    def step(t, total):
        return ifelse(t < x.shape[0], total * st.sin(x[t]) + x[: t + 1].sum(), total + a)

    def plain(k, a, x):
        totals = [a]
        for t in range(k):
            last = totals[-1]
            totals.append(last * np.sin(x[t]) + x[: t + 1].sum() if t < len(x) else last + a)
        return [totals[1:]]

    z, _ = scan(step, st.arange(k), a)
    calls = [(k, 0.5, normal(n)) for k, n in [(6, 3), (2, 0), (0, 2)]]
    assert_gives([k, a, x], [z], plain, *calls)
    assert_derivatives([k, a, x], (z**2).sum(), *calls)
    assert_derivatives([k, a, x], (z**2).sum(), *calls, second=True, modes=["FAST_COMPILE"])


def test_choices_inside_a_loop_of_scalars():
    z, _ = scan(lambda v, s: ifelse(v > 0, s * st.sqrt(v), ifelse(s > 0, s + v, -s)), x, a)
    assert_derivatives([x, a], (z**2).sum(), (normal(9), 0.5), second=True)


def test_an_undefined_gradient_on_either_side_is_refused():
    with pytest.raises(GradUndefinedError):
        grad(ifelse(k, a, undefined_grad(a)), a)
