"""A loop costs what its steps touch, and keeps what is read of it."""

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad import Rop, foldl, grad, ifelse, scan, until
from symgrad.ir.statements import Loop, enclosing
from symgrad.pipeline import prepared
from symgrad.schedule.fusion import Kernel, scheduled
from symgrad.schedule.lowering import lower
from tests.loops.test_scan import peak_bytes
from tests.support.engines import built, everywhere, interpreted
from tests.support.loop_checks import assert_all_close, assert_derivatives, compiled, normal

x, W, idx, n = st.dvector("x"), st.dmatrix("W"), st.lmatrix("idx"), st.lscalar("n")
A = st.dmatrix("A", shape=(2, None))
INPUTS = [x, A, idx]
CALL = normal(7), normal(2, 7), np.array([[0, 3, 0], [6, -1, 2], [1, 1, 1]] * 2 + [[5, 4, -7]])


class Plain:
    """The operations of a step, on NumPy's arrays."""

    sin = np.sin

    def set(b, key, value):
        b = b.copy()
        b[key] = value
        return b

    def inc(b, key, value):
        np.add.at(b := b.copy(), key, value)
        return b

    def choose(condition, first, second):
        return first() if condition else second()

    def repeat(step, b):
        return step(1, step(0, b))


class Symbolic:
    sin = st.sin

    def set(b, key, value):
        return b[key].set(value)

    def inc(b, key, value):
        return b[key].inc(value)

    def choose(condition, first, second):
        return ifelse(condition, first(), second())

    def repeat(step, b):
        return foldl(step, st.arange(2), b)[0]


def reads_around(m, t, b, x, A, idx):
    first = m.set(b, t, m.sin(b[t - 1]))
    return m.inc(first, t // 2, first[t] * b[t])


STEPS = {
    "set": lambda m, t, b, x, A, idx: m.set(b, t, m.sin(b[t - 1]) * x[t]),
    "ragged": lambda m, t, b, x, A, idx: m.inc(b, np.s_[t : t + 3], m.sin(b[t : t + 3] * b[t])),
    "overlap": lambda m, t, b, x, A, idx: m.set(b, np.s_[1:4], b[:3] * x[t : t + 2].sum()),
    "scatter": lambda m, t, b, x, A, idx: m.set(b, idx[t], m.sin(b[idx[t - 1]] * x[idx[t]])),
    "repeats": lambda m, t, b, x, A, idx: m.inc(b, idx[t], m.sin(b[t]) * A[1, idx[t]]),
    "reads around": reads_around,
    "branch": lambda m, t, b, x, A, idx: m.choose(
        t < 5, lambda: m.set(b, idx[t + 2], m.sin(b[t + 2] * x[t + 2])), lambda: b
    ),
    "either": lambda m, t, b, x, A, idx: m.choose(
        b[t] > 0, lambda: m.inc(b, t, b[0] ** 2), lambda: m.set(b, 0, b[t] * x[t])
    ),
    "columns": lambda m, t, b, x, A, idx: m.inc(b, t, m.sin(A[:, t] * (2 * A).T[t]).sum()),
    "inner reads": lambda m, t, b, x, A, idx: m.set(b, t, m.repeat(lambda j, s: s * A[j, t], b[t])),
}
OTHERS = {
    "inner writes": lambda m, t, b, x, A, idx: m.repeat(
        lambda j, c: m.inc(c, t - j, m.sin(c[j]) * x[t]), b
    ),
    "sums": lambda m, t, b, x, A, idx: m.inc(
        c := m.set(b, t, m.sin(b.sum())), 0, c.sum() * b[::-1][t] / 9
    ),
    "old after new": lambda m, t, b, x, A, idx: m.inc(
        c := m.set(b, t, x[t]), 0, m.sin(c * b).sum()
    ),
    "reversed": lambda m, t, b, x, A, idx: m.set(b, np.s_[::-1], b),
}


def last_buffer(step, **options):
    steps = st.arange(x.shape[0])
    return scan(lambda t, b: step(Symbolic, t, b, *INPUTS), steps, x, **options)[0][-1]


def expected(step, x, A, idx):
    b = x
    for t in range(len(x)):
        b = step(Plain, t, b, x, A, idx)
    return b


def passes_in_loops(outputs):
    """The statements in loops that go along the whole of x or A."""
    program = scheduled(lower(INPUTS, prepared(outputs)[0]))
    long = {program.arguments[0].shape[0], program.arguments[1].shape[1]}
    loops = enclosing(program.statements, Loop)
    kernels = [step for step in program.statements if isinstance(step, Kernel) and loops[step]]
    return [x for step in kernels for x in step.statements if not long.isdisjoint(x.extents)]


@pytest.mark.parametrize("name", STEPS)
def test_no_step_goes_over_a_whole_array(name):
    cost = st.sin(last_buffer(STEPS[name])).sum()
    assert not passes_in_loops([cost, *grad(cost, [x, A], disconnected_inputs="ignore")])
    assert not passes_in_loops([Rop(cost, x, x)])


def test_nested_loops_share_a_buffer():
    assert not passes_in_loops([last_buffer(OTHERS["inner writes"])])
    assert passes_in_loops([last_buffer(OTHERS["reversed"])])


@everywhere
def test_values(engine):
    steps = [*STEPS.values(), *OTHERS.values()]
    f = built(engine, INPUTS, list(map(last_buffer, steps)))
    assert_all_close(f(*CALL), [expected(step, *CALL) for step in steps])


@pytest.mark.parametrize("name", [*STEPS, *OTHERS])
def test_derivatives(name):
    cost = st.sin(last_buffer((STEPS | OTHERS)[name])).sum()
    second = name == "branch"
    assert_derivatives(INPUTS, cost, CALL, second=second, modes=["FAST_COMPILE"])
    slopes = grad(cost, [x, A], disconnected_inputs="ignore")
    on_numpy, in_place = (built(way, INPUTS, slopes)(*CALL) for way in ("FAST_COMPILE", "cuda"))
    assert_all_close(in_place, on_numpy)


def test_a_gradient_keeps_what_was_overwritten():
    f = compiled(INPUTS, grad((last_buffer(STEPS["set"]) ** 2).sum(), x))
    assert peak_bytes(f, normal(5000), *CALL[1:]) < 5000 * 8 * 20


@interpreted
def test_a_bad_index_is_an_error(engine):
    last = last_buffer(lambda m, t, b, *_: b[t + 1].set(b[t]))
    with pytest.raises(IndexError, match="index 7"):
        built(engine, INPUTS, last)(*CALL)


@everywhere
def test_the_last_rows(engine):
    keys = -2, np.s_[-3:], np.s_[-4:-1], np.s_[:-3:-1], np.s_[-1, 1], np.s_[-2:, 0]
    rows, _ = scan(lambda s: (s + 1, until(s[0] >= 8)), None, x, n_steps=n)
    (_, others), _ = scan(lambda s: [s + 1, s * 2], None, [x, None], n_steps=n)
    outputs = [z[key] for z in (rows, others) for key in keys]
    f = built(engine, [x, n], outputs)
    for count in 2, 4, 7, 30:
        steps = np.arange(count)[:, None] + [0.0, 5]
        plain = steps[:9] + 1, steps * 2
        assert_all_close(f([0, 5], count), [z[key] for z in plain for key in keys])
    with pytest.raises(IndexError, match=r"index -2 .* size 1"):
        f([0, 5], 1)


def recurrence(**options):
    return scan(lambda s: st.tanh(W @ s), None, x, n_steps=n, **options)[0]


@pytest.mark.parametrize(
    ("output", "rows"),
    [
        (lambda: recurrence()[-3:], 20),
        (lambda: grad(recurrence(truncate_gradient=3)[-1].sum(), x), 20),
        (lambda: grad(recurrence(checkpoint=True)[-1].sum(), x), 1000),
    ],
)
def test_only_the_history_that_is_read_is_kept(output, rows):
    f = compiled([x, W, n], output())
    f(normal(32), normal(32, 32), 2)
    assert peak_bytes(f, normal(32), normal(32, 32), 10_000) < rows * 32 * 8


@pytest.mark.parametrize("stops", [False, True])
def test_a_checkpointed_gradient(stops, tmp_path):
    def step(item, t, s):
        new = st.sin(s * item + x[t])
        return [new, new.sum() ** 2], *([until(t > 4)] if stops else [])

    items = [x, st.arange(x.shape[0])]
    (states, losses), _ = scan(step, items, [A[0], None], checkpoint=True)
    cost = losses.sum() + states[-1:].sum()
    short = scan(lambda item, s: st.sin(s * item), x, x[0], checkpoint=True)[0][-1]
    assert_derivatives([x], short, [normal(5)], second=not stops, modes=["FAST_COMPILE"])
    calls = [(normal(count), normal(2, 3)) for count in (0, 1, 4, 11)]
    assert_derivatives([x, A], cost, *calls, modes=["FAST_COMPILE"])
    symgrad.save(tmp_path / "f.zip", compiled([x, A], cost, "FAST_COMPILE"))
    assert symgrad.load(tmp_path / "f.zip")(*calls[3]) == cost.eval(
        {x: calls[3][0], A: calls[3][1]}
    )
    slopes = [built(way, [x, A], grad(cost, [x, A])) for way in ("FAST_COMPILE", "cuda")]
    for call in calls:
        assert_all_close(slopes[1](*call), slopes[0](*call))


@everywhere
def test_float32_increments_at_an_integer_and_an_index_array(engine):
    table = st.fmatrix()
    last = foldl(lambda t, b: b[t, idx[t]].inc(1), st.arange(2), table)[0]
    f = built(engine, [table, idx], last)
    for columns in 7, 200:
        counts = np.zeros((2, columns), "float32")
        result = f(counts, CALL[2])
        np.add.at(counts, ([[0], [1]], CALL[2][:2]), 1)
        assert_all_close([result], [counts])
