import _thread
import pickle
import threading
import tracemalloc

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad import Rop, grad, scan, shared, until
from symgrad.core.errors import MissingInputError
from symgrad.core.variable import toposort
from symgrad.gradient import GradUndefinedError, undefined_grad
from symgrad.loops.scan import Scan
from symgrad.loops.versions import versions
from symgrad.pipeline import prepared
from tests.support.engines import built, everywhere
from tests.support.loop_checks import (
    Counted,
    assert_all_close,
    assert_derivatives,
    assert_gives,
    compiled,
    normal,
)
from tests.support.modes import in_both_modes

x, y, M, W = st.vector("x"), st.vector("y"), st.matrix("M"), st.matrix("W")
X, a, n = st.tensor3("X"), st.scalar("a"), st.lscalar("n")
EVALUATOR = ["FAST_COMPILE"]


def states(step, items, state):
    """The plain loop."""
    rows = np.empty((len(items), *np.shape(state)))
    for turn, item in enumerate(items):
        rows[turn] = state = step(item, state)
    return rows


def loops_in(outputs):
    results, fired = prepared(outputs)
    return [node.op for node in toposort(results) if isinstance(node.op, Scan)], fired


def peak_bytes(f, *arguments):
    tracemalloc.start()
    try:
        f(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_scalar_recurrence_across_stretches():
    z, updates = scan(lambda v, s, a: s * a + v, x, a, a)
    assert updates == {}
    f = compiled([x, a], [z, z[-1], grad(z[-1], x)])
    for count in 1, 2, 300_001:
        expected = states(lambda v, s: s * 0.5 + v, normal(count), 0.5)
        assert_all_close(
            f(normal(count), 0.5), [expected, expected[-1], 0.5 ** np.r_[:count][::-1]]
        )
    assert_derivatives([x, a], (z**2).sum(), (normal(5), 0.5), (normal(0), 0.5), second=True)


def test_forms_of_what_a_step_returns():
    count = shared(0)
    bump = {count: count + 1}
    forms = [
        (lambda v: v, 1, 0),
        (lambda v: [v], 1, 0),
        (lambda v: (v, -v), 2, 0),
        (lambda v: (v, bump), 1, 1),
        (lambda v: (bump, [v, -v]), 2, 1),
        (lambda v: ([v, -v], [(count, count + 1)], until(v > 9)), 2, 1),
        (lambda v: (v, [], until(np.False_)), 1, 0),
        (lambda v: bump, 0, 1),
    ]
    for step, outputs, updated in forms:
        results, updates = scan(step, x)
        results = [] if results is None else results if outputs > 1 else [results]
        values = compiled([x], [*results, *updates.values()], "FAST_COMPILE")([1.0, 2])
        assert_all_close(values, [[1, 2], [-1, -2]][:outputs] + [2] * updated)
    assert scan(lambda v: v, x, return_updates=False).ndim == 1


def test_outputs_that_a_step_does_not_compute():
    outputs, _ = scan(lambda v, s: [v, 2.5, y, s, a, v], x, [None, None, None, a, None, None])

    def plain(x, y, a):
        return [x, x * 0 + 2.5, np.tile(y, (len(x), 1)), x * 0 + a, x * 0 + a, x]

    calls = [(normal(count), normal(2), 0.5) for count in (3, 0)]
    assert_gives([x, y, a], outputs, plain, *calls)
    assert_derivatives([x, y, a], sum((z**2).sum() for z in outputs), *calls, modes=EVALUATOR)


@pytest.mark.parametrize("backwards", [False, True])
def test_uneven_taps(backwards):
    sequence, state = {"input": x, "taps": [2, -1]}, {"initial": y, "taps": [-1, -4]}
    z, _ = scan(lambda p, q, u, v: p * u + st.sin(q * v), sequence, state, go_backwards=backwards)

    def plain(x, y):
        past = list(y)
        for t in range(1, len(x) - 2)[:: -1 if backwards else 1]:
            past.append(x[t + 2] * past[-1] + np.sin(x[t - 1] * past[-4]))
        return [past[4:]]

    calls = [(normal(count), normal(4)) for count in (12, 5, 3)]
    assert_gives([x, y], [z], plain, *calls)
    assert_derivatives([x, y], (z**2).sum(), *calls, modes=EVALUATOR, second=True)
    assert_derivatives([x, y], (z**2).sum(), *calls)


def test_the_count_is_n_steps_or_the_shortest_sequence():
    outputs = [
        scan(lambda p, q: p * q, [x, y])[0],
        scan(lambda p, q: p * q, [x, y], n_steps=n, go_backwards=True)[0],
    ]
    calls = [(normal(5), normal(3), count) for count in (0, 2, 3)]
    assert_gives([x, y, n], outputs, lambda x, y, n: [x[:3] * y, x[::-1][:n] * y[::-1][:n]], *calls)
    assert_derivatives([x, y, n], sum((z**2).sum() for z in outputs), *calls, modes=EVALUATOR)


def test_a_truncated_gradient_goes_back_so_many_steps():
    z, _ = scan(lambda v, s: s * 2 + v, x, a, truncate_gradient=3)

    def plain(x, a):
        powers = 2.0 ** np.arange(len(x))[::-1]
        return [powers * (powers < 8), 2 ** len(x) * (len(x) <= 3)]

    assert_gives([x, a], grad(z[-1], [x, a]), plain, *[(normal(c), 1.0) for c in (2, 3, 6)])


def test_until_stops_after_the_step_where_it_holds():
    (z, w), _ = scan(lambda s: ([s + a, -s], until(s + a >= 1)), None, [0.0, None], n_steps=n)

    def plain(a, n):
        steps = np.arange(1, min(n, 1 / a) + 1)
        return [steps * a, a - steps * a, steps.sum()]

    outputs, huge = [z, w, grad(z.sum(), a)], 2**62
    assert_gives([a, n], outputs, plain, (0.25, huge), (1.0, huge), (0.125, 3), (0.5, 0), (0.5, 2))
    f = compiled([a, n], outputs)
    for call in (2.0**-19, huge), (0.5, huge), (2.0**-19, 300_001):
        assert_all_close(f(*call), plain(*call))


def test_until_with_a_state_that_takes_threads():
    z, _ = scan(lambda s: (s * a + 1, until(s.min() > 9)), None, x, n_steps=10**15)

    def plain(x, a):
        rows = [x, x * a + 1]
        while rows[-2].min() <= 9:
            rows.append(rows[-1] * a + 1)
        return [rows[1:]]

    assert_gives([x, a], [z], plain, *[(normal(count), 1.1) for count in (3, 200_000, 1)])
    assert_derivatives([x, a], (z**2).mean(), (normal(3), 1.1))
    assert_derivatives([x, a], (z**2).mean(), (normal(3), 1.1), second=True, modes=EVALUATOR)


@in_both_modes
def test_the_count_of_steps_is_checked_against_other_lengths(mode):
    z, _ = scan(lambda s: (s + 1, until(s + 1 >= a)), None, 0.0, n_steps=100)
    f = compiled([a, x], z @ x, mode)
    for count in 2.0, 50.0:
        assert f(3.0, np.ones(3)) == 6
        with pytest.raises(ValueError, match=f"{count:.0f}"):
            f(count, np.ones(3))


@in_both_modes
def test_zero_steps_keep_the_trailing_shape_and_have_no_last(mode):
    (z, w), _ = scan(lambda s: [s + 1, st.outer(s, y)], None, [x, None], n_steps=n)
    f = compiled([x, y, n], [z, w, grad(z.sum() + w.sum(), x)], mode)
    assert_all_close(f(normal(2), normal(3), 0), [np.ones((0, 2)), np.ones((0, 2, 3)), [0, 0]])
    with pytest.raises(IndexError):
        compiled([x, y, n], z[-1], mode)(normal(2), normal(3), 0)


@in_both_modes
def test_a_step_that_is_never_made_raises_nothing(mode):
    z, _ = scan(lambda s: (s * y)[5] + (s * y) @ y[1:], None, a, n_steps=n)
    assert compiled([a, y, n], z, mode)(1.0, normal(2), 0).shape == (0,)


@everywhere
def test_work_moved_out_of_a_loop_raises_only_if_a_step_is_made(engine):
    steps = [
        lambda row: row / y.max(),
        lambda row: row * y[3] + y[[7]],
        lambda row: row + st.linalg.cholesky(-st.eye(2)).sum(),
        lambda row: st.tanh(row @ W),
        lambda row: row * (y @ W).sum(),
    ]
    for step in steps:
        z, _ = scan(step, M)
        f = built(engine, [M, W, y], [z, grad(z.sum(), W, disconnected_inputs="ignore")])
        assert_all_close(
            f(np.ones((0, 2)), np.ones((3, 2)), []), [np.ones((0, 2)), np.zeros((3, 2))]
        )
        with pytest.raises((ValueError, IndexError)):
            f(np.ones((1, 2)), np.ones((3, 2)), [])


def test_maps_and_folds():
    def step(v, s):
        return 2 * s + v

    outputs = [
        symgrad.map(lambda v, a: v * a, x, a, go_backwards=True)[0],
        *(fold(step, x, a)[0] for fold in (symgrad.reduce, symgrad.foldl, symgrad.foldr)),
    ]

    def plain(x, a):
        return [x[::-1] * a, *([a, *states(step, items, a)][-1] for items in (x, x, x[::-1]))]

    calls = (normal(4), 0.5), (normal(0), 0.5)
    assert_gives([x, a], outputs, plain, *calls)
    assert_derivatives([x, a], outputs[1] * outputs[3], *calls, second=True, modes=EVALUATOR)


def test_a_step_reads_intermediates_around_it():
    scale = st.exp(a)
    z, _ = scan(lambda v, s: st.sin(s * scale + v * a), x, a)
    assert_derivatives([x, a], z.sum(), (normal(4), 0.3), second=True, modes=EVALUATOR)
    free = st.scalar()
    loose, _ = scan(lambda v, s: st.sin(s * free + v * a), x, a)
    f = compiled([x, a, free], [grad(z.sum(), scale), grad(loose.sum(), free)], "FAST_COMPILE")
    assert np.isclose(*f(normal(4), 0.3, np.exp(0.3)), rtol=1e-12)


@pytest.mark.parametrize("rank", [0, 1])
def test_states_that_swap_or_stay(rank):
    p, q = (st.tensor(name, shape=[None] * rank) for name in "pq")
    outputs, _ = scan(lambda u, v, w, s: [v, u, w, s * w + u], None, [p, q, q, p], n_steps=n)

    def plain(p, q, n):
        rows = [(p, q, q, p)]
        for _ in range(n):
            u, v, w, s = rows[-1]
            rows.append((v, u, w, s * w + u))
        return [np.array(rows)[1:, 0], *rows[-1][1:]]

    calls = [(normal(*[3] * rank), normal(*[3] * rank) + 1, count) for count in (1, 4, 5)]
    results = [outputs[0], *(z[-1] for z in outputs[1:])]
    assert_gives([p, q, n], results, plain, *calls)
    assert_derivatives([p, q, n], sum((z**2).sum() for z in results), *calls, modes=EVALUATOR)


def test_integer_states_index_and_carry_no_gradient():
    table = st.lvector()
    (places, z), _ = scan(lambda k, s: [table[k], s * x[k]], None, [n, a], n_steps=4)

    def plain(table, n, x, a):
        path = [n, table[n], table[table[n]], table[table[table[n]]]]
        return [table[path], a * np.cumprod(x[path])]

    call = np.array([2, 0, -2]), 0, normal(3), 0.5
    assert_gives([table, n, x, a], [places, z], plain, call)
    assert_derivatives([table, n, x, a], z.sum(), call)


def test_float32_stays_float32():
    v, b = st.fvector(), st.fscalar()
    z, _ = scan(lambda item, s, half: s * half + item * b, v, b, 0.5)
    outputs = [z, *grad(z[-1], [v, b]), Rop(z[-1], b, b)]
    assert {item.dtype for item in outputs} == {"float32"}
    expected = [[3, 5.5], [1, 2], 2.75, 5.5]
    assert_gives([v, b], outputs, lambda *_: expected, (np.float32([1, 2]), np.float32(2)))


def test_a_users_op_runs_once_a_step():
    op = Counted()
    z, _ = scan(lambda v, s: op(s) * v, M, x)
    calls = (normal(4, 2), normal(2)), (normal(1, 3), normal(3))
    assert_gives([M, x], [z], lambda M, x: [x * np.cumprod(2 * M, 0)], *calls)
    assert op.calls == 2 * 5
    assert_derivatives([M, x], z.sum(), *calls)


def test_lengths_that_depend_on_the_step():
    step = lambda t: [st.sort(x[: t + 1]).cumsum().sum(), x[t : t + 2] * a]  # noqa: E731
    outputs, _ = scan(step, st.arange(n))

    def plain(x, a, n):
        sums = [np.sort(x[: t + 1]).cumsum().sum() for t in range(n)]
        return [sums, [x[t : t + 2] * a for t in range(n)]]

    calls = (normal(5), 0.5, 4), (normal(300), 2.0, 299), (normal(3), 0.5, 1)
    assert_gives([x, a, n], outputs, plain, *calls)
    assert_derivatives([x, a, n], sum((z**2).sum() for z in outputs), calls[0], modes=EVALUATOR)
    for mode in "FAST_COMPILE", "FAST_RUN":
        with pytest.raises(ValueError, match="length 2 at one step and 1 at another"):
            compiled([x, a, n], outputs, mode)(normal(5), 0.5, 5)


def test_nested_loops_whose_inner_count_varies():
    def outer(t, row, s):
        return symgrad.foldl(lambda v, u: st.sin(u + v * a), row[:t], s)[0]

    def plain(M, a):
        def outer(t, s):
            return [s, *states(lambda v, u: np.sin(u + v * a), M[t, :t], s)][-1]

        return [states(outer, range(len(M)), a)]

    z, _ = scan(outer, [st.arange(M.shape[0]), M], a)
    calls = (normal(4, 5), 0.7), (normal(0, 2), 0.7), (normal(2, 0), 0.7)
    assert_gives([M, a], [z], plain, *calls)
    assert_derivatives([M, a], z.sum(), *calls)
    assert_derivatives([M, a], z.sum(), *calls, second=True, modes=EVALUATOR)


def test_until_inside_a_loop():
    def root(v):
        step = lambda s: ((s + v / s) / 2, until(abs(s * s - v) < 1e-9 * v))  # noqa: E731
        return scan(step, None, v, n_steps=10**9)[0][-1]

    z, _ = symgrad.map(root, x)
    call = (np.array([1e6, 1.0, 2.0]),)
    assert_gives([x], [z, grad(z.sum(), x)], lambda x: [x**0.5, 0.5 / x**0.5], call, tolerance=1e-9)


def test_a_recurrent_network_moves_its_products_out():
    start = st.zeros((X.shape[1], W.shape[0]))
    z, _ = scan(lambda v, h: st.tanh(v @ M + h @ (W * a)), X, start)
    cost, inputs = (z**2).mean(), [X, M, W, a]
    loops, fired = loops_in([cost, *grad(cost, inputs)])
    assert len([loop for loop in loops if loop.carries]) == 2
    assert all(fired[rule] for rule in ("hoist_from_loop", "batch_outside_loop"))
    assert fired["sum_outside_loop"]

    def plain(X, M, W, a):
        return [states(lambda v, h: np.tanh(v @ M + h @ (W * a)), X, np.zeros_like(X[0] @ M))]

    sizes = (5, 2, 3, 4), (3, 300, 20, 120)
    calls = [(normal(t, b, i), normal(i, h) / i, normal(h, h) / h, 0.9) for t, b, i, h in sizes]
    assert_gives(inputs, [z], plain, *calls)
    assert_derivatives(inputs, cost, *calls)
    assert_derivatives(inputs, cost, calls[0], second=True, modes=EVALUATOR)


def test_outer_products_are_summed_outside_and_rows_in_place():
    z, _ = scan(lambda t, h: st.tanh(W @ h - 2 * M[t % 2]), st.arange(n), x)
    (*_, backward), fired = loops_in(grad(z.sum(), [W, M]))
    assert fired["sum_outside_loop"] == 1
    assert sum(map(bool, map(versions, backward.carries, backward.updated))) == 1
    calls = [(normal(3, 3), normal(2, 3), normal(3), count) for count in (5, 0)]
    assert_derivatives([W, M, x, n], z.sum(), *calls)


def test_a_constant_that_broadcasts_only_at_run_time():
    z, _ = scan(lambda v, h: st.tanh(h + W * v[:, None] * y), M, st.zeros((3, 2)))
    shapes = [(3, 2), (1, 2), (3, 1), (1, 1)]
    calls = [(normal(*shape), normal(4, 3), normal(2)) for shape in shapes]
    assert_derivatives([W, M, y], z.sum(), *calls, modes=EVALUATOR)
    assert_derivatives([W, M, y], z.sum(), calls[-1])


def test_memory_is_constant_when_only_the_last_state_is_used():
    z, _ = scan(lambda s: s * a + 1, None, a, n_steps=n)
    assert [loop.stacked for loop in loops_in([z[-1]])[0]] == [()]
    assert peak_bytes(compiled([a, n], z[-1]), 0.5, 10**7) < 10**5
    z, _ = scan(lambda s: s * a + 1, None, x, n_steps=n)
    assert peak_bytes(compiled([x, a, n], z[-1]), np.ones(100), 0.5, 10**4) < 10**5


@pytest.mark.parametrize(("step", "histories"), [(lambda s: s * 0.5 + a, 0), (st.sin, 1)])
def test_a_gradient_keeps_only_the_history_that_it_reads(step, histories):
    z, _ = scan(step, None, a, n_steps=n)
    f = compiled([a, n], [z[-1], grad(z[-1], a)])
    assert peak_bytes(f, 0.5, 10**6) < 8e6 * histories + 1e5


def test_compiled_code_does_not_depend_on_the_count():
    def source(count):
        z = scan(st.sin, None, a, n_steps=count)[0][-1]
        return compiled([a], grad(z, a)).source

    assert len(source(10**7).splitlines()) == len(source(10**8).splitlines())


@in_both_modes
def test_updates_are_seen_by_the_next_step(mode):
    total = shared(1.0)
    before = total * 10
    z, updates = scan(lambda v, fixed: (total + fixed, {total: total * v}), x, None, before)
    f = compiled([x], [z, grad(updates[total], x)], mode, updates=updates)
    assert_all_close(f([2.0, 3]), [[11, 12], [3, 2]])
    assert_all_close(f([2.0]), [[66], [6]])
    assert total.get_value() == 12


@in_both_modes
def test_draws_are_fresh_and_the_gradient_sees_the_same(mode):
    stream = st.random.RandomStream(1)
    outside = stream.normal()
    rows = lambda: scan(lambda: stream.normal() * a, n_steps=3)[0]  # noqa: E731
    (z, same), _ = scan(lambda: [rows(), outside], n_steps=2)
    f = compiled([a], [z, grad(z.sum(), a), same], mode)
    calls = f(2.0), f(2.0)
    assert len({item for z, *_ in calls for item in z.flat}) == 12
    for z, slope, same in calls:
        assert np.isclose(slope, z.sum() / 2, rtol=1e-12)
        assert same[0] == same[1]
    assert calls[0][2][0] != calls[1][2][0]


@in_both_modes
def test_an_index_error_leaves_shared_variables_alone(mode):
    total = shared(0.0)
    _, updates = scan(lambda t: {total: total + x[t]}, st.arange(n))
    f = compiled([x, n], [], mode, updates=updates)
    with pytest.raises(IndexError, match="index 3"):
        f(np.ones(3), 5)
    assert total.get_value() == 0
    f(np.ones(3), 3)
    assert total.get_value() == 3


@in_both_modes
@pytest.mark.parametrize("start", [0.5, np.ones(3)], ids=["scalar", "vector"])
def test_ctrl_c_ends_a_long_loop(mode, start):
    state = shared(start)
    _, updates = scan(lambda: {state: state * 0.5 + 1}, n_steps=n)
    f = compiled([n], [], mode, updates=updates)
    f(0)
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        f(10**15)
    f(1)
    assert_all_close([np.asarray(state.get_value())], [start * 0.5 + 1])


@in_both_modes
def test_a_loop_with_a_deep_step_pickles(mode):
    def step(v, s):
        for _ in range(1500 if mode == "FAST_COMPILE" else 2):
            s = st.sin(s)
        return s + v

    z, _ = scan(step, x, a)
    f = compiled([x, a], [z, grad(z[-1], a)], mode)
    assert_all_close(pickle.loads(pickle.dumps(f))(normal(2), 0.5), f(normal(2), 0.5))


def test_an_undefined_gradient_in_a_step_is_refused():
    (p, q), _ = scan(lambda v, p, q: [p * undefined_grad(v), q + p], x, [a, a])
    with pytest.raises(GradUndefinedError):
        grad(q.sum(), x)
    with pytest.raises(GradUndefinedError):
        Rop(q, x, x)
    assert grad(p[-1], a).eval({x: [2.0, 3], a: 1.0}) == 6


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: scan(lambda s: s * x, None, a, n_steps=2), TypeError, r"state 0 \(a\).*rank 0"),
        (lambda: scan(lambda s: s * a, None, n, n_steps=2), TypeError, r"\(n\).*lose precision"),
        (lambda: scan(lambda s: s[1:], None, np.ones(3), n_steps=2), ValueError, "state 0.*shape"),
        (lambda: scan(lambda v: v, a), TypeError, r"sequence 0 \(a\) is a scalar"),
        (lambda: scan(lambda: a), ValueError, "needs n_steps"),
        (lambda: scan(lambda: a, n_steps=-1), ValueError, "negative"),
        (lambda: scan(lambda: a, n_steps=1.5), TypeError, "n_steps"),
        (lambda: scan(lambda s: [s, s], None, a, n_steps=1), ValueError, "2 outputs"),
        (lambda: scan(abs, None, {"initial": x, "taps": [0]}, n_steps=1), ValueError, "negative"),
        (lambda: scan(abs, {"input": x, "tap": 1}), ValueError, "keys"),
        (lambda: scan(lambda v: (v, until(x > 0)), x), TypeError, "must be a scalar"),
        (lambda: scan(lambda v: (until(v > 0), v), x), ValueError, "last thing"),
        (lambda: scan(lambda v: {a: v}, x), TypeError, "only shared"),
        (lambda: scan(abs, x, truncate_gradient=0), ValueError, "truncate_gradient"),
        (lambda: scan(lambda v: v * shared(1.0), x, strict=True), MissingInputError, "strict"),
        (lambda: scan(lambda v: {shared(1.0): v}, x, return_updates=False), ValueError, "False"),
    ],
)
def test_a_bad_loop_is_refused_as_it_is_built(build, error, words):
    with pytest.raises(error, match=words):
        build()


@in_both_modes
@pytest.mark.parametrize(
    ("lengths", "count", "words"),
    [
        ((2, 2, 2), 2, r"sequence 0 \(x\) has items for 1 steps, but n_steps is 2"),
        ((0, 2, 2), 0, r"sequence 0 \(x\) has 0 items, too few for its taps"),
        ((4, 3, 2), 2, r"state 0 \(M\) must list 2 values"),
        ((4, 2, 1), 2, r"state 0 \(M\) starts with shape \(1,\), but a step gives it shape \(2,\)"),
        ((4, 2, 2), -1, "n_steps cannot be negative"),
    ],
)
def test_bad_lengths_name_the_sequence_or_state(mode, lengths, count, words):
    sequence, state = {"input": x, "taps": [-1]}, {"initial": M, "taps": [-2]}
    z, _ = scan(lambda v, s: s * v + y, sequence, state, n_steps=n)
    with pytest.raises(ValueError, match=words):
        compiled([x, M, y, n], z, mode)(normal(lengths[0]), normal(*lengths[1:]), normal(2), count)


def test_a_hoisted_index_under_a_masked_loss():
    """The step count is guessed to be positive, and is then found equal to another length."""
    x, kept, p = st.dvectors("x", "kept", "p")
    states = symgrad.scan(lambda item, last: p[0] * last + item, x, np.float64(0))[0]
    f = symgrad.function([x, kept, p], symgrad.grad(st.where(kept > 0, states**2, 0).sum(), p))
    np.testing.assert_allclose(f(np.ones(4), [1, 1, 0, 0], [0.3, 0.5]), [2.6, 0])
