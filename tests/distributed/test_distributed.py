"""A function of chunked data gives what one machine gives, also on a cluster that loses workers."""

import os
import signal
import threading
import tracemalloc

import dask.array
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad import distributed
from symgrad.optimizers import adam

ROWS, CHUNKS = 12, (5, 0, 1, 6)
normal = np.random.default_rng(0).normal
X, y, labels = st.dmatrix("X"), st.dvector("y"), st.lvector("labels")
w, M = st.dvector("w"), st.dmatrix("M")
DATA = {X: normal(size=(ROWS, 4)), y: normal(size=ROWS), labels: np.arange(ROWS) % 3}
ARGUMENTS = normal(size=4), normal(size=(4, 3))
own = st.arange(X.shape[0])


def images():
    maps = st.nnet.conv2d(
        st.tanh(X * w).reshape((-1, 1, 2, 2)), M.reshape((3, 1, 2, 2)), None, None, "full"
    )
    return (st.nnet.pool_2d(maps, (2, 2)).flatten(2) ** 2).mean()


def recurrent():
    """The states, with the steps first. They start whole, and come to depend on the rows."""
    step = lambda x, h: st.tanh(x[:, None] * w[:3] + h @ M[:3])  # noqa: E731
    return symgrad.scan(step, X.T, st.zeros((X.shape[0], 3)))[0]


def labelled_steps():
    chances = st.nnet.softmax(recurrent().reshape((-1, 3)) @ M[1:])
    return st.nnet.categorical_crossentropy(chances, (X.T > 0).flatten().astype("int64")).mean()


def penalised_steps():
    step = lambda x, h, total: (st.tanh(x * w[0] + h), total / 2 + (h**2).mean())  # noqa: E731
    return symgrad.scan(step, X.T, [y, np.float64(0)])[0][1][-1]


def gaussian():
    covariance, centred = M @ M.T + st.eye(4), (X - w).T
    white = st.linalg.solve_triangular(st.linalg.cholesky(covariance), centred, lower=True)
    return (white**2).sum() + (centred * st.linalg.solve(covariance, centred)).sum()


COSTS = {
    "recurrent": lambda: ((recurrent()[-1] @ w[1:] - y) ** 2).mean(),
    "labelled steps": labelled_steps,
    "penalised steps": penalised_steps,
    "map": lambda: symgrad.map(lambda x, t: st.tanh(x @ w) * t, [X, y])[0].sum(),
    "map of places": lambda: symgrad.map(lambda i: st.tanh(X[i] @ w) * y[i], own)[0].sum(),
    "fold": lambda: symgrad.foldr(lambda x, t: t - st.sin(x @ M), X, st.ones(3))[0].prod(),
    "gaussian": gaussian,
    "patches": lambda: st.tanh(st.nnet.images2neibs(X.reshape((-1, 1, 2, 2)), 1) * w[0]).sum(),
    "logistic": lambda: (st.softplus(X @ w) - y * (X @ w)).mean() + (w**2).sum(),
    "softmax": lambda: -st.nnet.log_softmax(X @ M + w[:3])[own, labels].mean(),
    "cross-entropy": lambda: st.nnet.categorical_crossentropy(st.nnet.softmax(X @ M), labels).sum(),
    "centred": lambda: (((X - X.mean(0)) / X.std(0) @ w - y) ** 2).sum(),
    "groups": lambda: ((w[labels] + M[labels, 1] * X[:, 0] - y) ** 2).sum(),
    "fixed groups": lambda: (w[DATA[labels]] * y).sum() + (X @ w) @ np.arange(ROWS),
    "extremes": lambda: (X * w).max() + (X @ M).min(0).sum() + st.logsumexp(X @ w),
    "across rows": lambda: st.special.softmax(X @ w, 0) @ y + st.special.log_softmax(X @ w, 0) @ y,
    "transposed": lambda: st.linalg.slogdet(X.T @ (X * st.exp(X @ w)[:, None]))[1],
    "reshaped": lambda: st.tanh(X.reshape((-1, 2, 2)) @ M[:2]).flatten().var(),
    "within rows": lambda: (st.sort(X * w) * st.cumsum(X, 1)).sum() + st.topk(X @ M, 2).sum(),
    "joined": lambda: (st.concatenate([st.ones((X.shape[0], 1)), X[:, 1:]], 1) @ w).var(),
    "a row of parameters": lambda: ((X[:, :3] * M[:1]) ** 2).sum() + st.dot(y, X) @ w,
    "systems": lambda: st.linalg.solve(X.reshape((-1, 2, 2)) + 5 * st.eye(2), w[:2]).sum(),
    "images": images,
    "sequences": lambda: st.nnet.ctc(
        X.T[:, :, None] * M[:, None], labels[:, None] % 2 + 1, st.ones_like(labels) * 4
    ).sum(),
    "blocks": lambda: st.nnet.sparse_block_dot(
        M.reshape((3, 1, 4, 1)), X[:, None], labels[:, None], w[:1, None], 0 * labels[:, None]
    ).var(),
    "branch": lambda: symgrad.ifelse(y.sum() > 0, X @ w, y * w[0]).mean(),
}


def chunked(chunks=CHUNKS, data=DATA):
    return {x: dask.array.from_array(at, (chunks, *at.shape[1:])) for x, at in data.items()}


def both(outputs, data=DATA, chunks=CHUNKS, **options):
    """It returns the distributed function, once that has agreed with one machine."""
    used = set(symgrad.graph.graph_inputs(outputs))
    data = {x: value for x, value in data.items() if x in used}
    given = {x: value for x, value in zip([w, M], ARGUMENTS, strict=True) if x in used}
    whole = symgrad.function([*given, *data], outputs, "FAST_COMPILE", no_default_updates=True)
    expected = whole(*given.values(), *data.values())
    f = distributed.function([*given], outputs, chunked(chunks, data), **options)
    for result, reference in zip(f(*given.values()), expected, strict=True):
        assert_allclose(result, reference, rtol=1e-10, atol=1e-12, strict=True)
    return f


def with_gradients(cost):
    return [cost, *symgrad.grad(cost, [w, M], disconnected_inputs="ignore")]


@pytest.fixture
def on_numpy():
    with symgrad.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.mark.parametrize("chunks", [CHUNKS, (1,) * ROWS])
@pytest.mark.parametrize("name", COSTS)
def test_costs_and_gradients(name, chunks, on_numpy):
    both(with_gradients(COSTS[name]()), chunks=chunks)


@pytest.mark.parametrize("rows", [1, 3, 4, 40])
def test_a_count_of_rows_that_other_axes_share_or_that_needs_a_tree(rows, on_numpy):
    data = {x: np.resize(value, (rows, *value.shape[1:])) for x, value in DATA.items()}
    both(
        with_gradients(COSTS["softmax"]() + COSTS["recurrent"]() + COSTS["systems"]()),
        data,
        (1,) * rows,
    )


def test_other_results(on_numpy):
    rng = st.random.RandomStream(1)
    counted = [st.bincount(labels, y), X.argmax(0), X.argmin(), (y > 0).all(), labels.sum()]
    drawn = [st.nnet.dropout(X, 0.5, rng), rng.poisson(st.exp(X)), rng.normal(y).sum()]
    hessian = symgrad.gradient.hessian(COSTS["logistic"](), w)
    both([*counted, *drawn, hessian, y.prod(), X.shape, (X @ M).T, y - y.mean(), X.T * M[:, :1]])


def test_rows_that_a_reshape_has_interleaved(on_numpy):
    flat, rng = X.T.flatten(), st.random.RandomStream(1)
    places = st.arange(flat.shape[0])
    both([flat * places, flat.argmax(), rng.poisson(st.exp(flat)), (2 * flat).reshape((2, 2, -1))])


def test_a_loop_in_kernels():
    both(with_gradients(labelled_steps()))


def test_a_side_that_is_not_taken_raises_nothing(on_numpy):
    bad, good = w[:2][labels].sum(), y.sum()
    both([symgrad.ifelse(labels.max() < 2, bad, good)])
    both([symgrad.ifelse(w.sum() > bound, bad * bound, good) for bound in (90, 99)])
    both([symgrad.ifelse(w.sum() > bound, good * bound, w[0]) for bound in (99, -99, 98)])


@pytest.mark.parametrize(("dtype", "level"), [("float32", -1e7), ("float64", 1e17)])
def test_a_softmax_across_rows_keeps_its_digits(dtype, level, on_numpy):
    x, steps = st.vector("x", dtype), np.arange(ROWS) % 2 * 16.0
    outputs = [st.special.softmax(x), st.special.log_softmax(x), symgrad.grad(st.logsumexp(x), x)]
    results = distributed.function([], outputs, chunked(data={x: (level + steps).astype(dtype)}))()
    weights = np.exp(steps) / np.exp(steps).sum()
    assert_allclose(results, [weights, np.log(weights), weights], rtol=1e-6)


def test_a_call_reads_one_value_of_a_shared_variable(on_numpy):
    def meddling(block):
        scale.set_value(scale.get_value() + 1)
        return block

    scale, ones = symgrad.shared(1.0), dask.array.ones(ROWS, chunks=5)
    data = {y: ones.map_blocks(meddling, meta=np.ones(0))}
    assert distributed.function([], (y * scale).mean() - scale, data)() == 0


@pytest.mark.parametrize("count", [1, ROWS])
def test_a_parameter_for_each_row_or_one_for_all(count, on_numpy):
    cost = (st.exp(w) * y).sum()
    f = distributed.function([w], [cost, symgrad.grad(cost, w)], chunked(data={y: DATA[y]}))
    terms = np.exp(value := normal(size=count)) * DATA[y]
    assert_allclose(np.hstack(f(value)), [terms.sum(), *terms.reshape(count, -1).sum(1)])
    with pytest.raises(ValueError, match="13"):
        f(np.ones(ROWS + 1))


def test_training_follows_one_machine(on_numpy):
    def trained(make, *data):
        weights, rate = symgrad.shared(ARGUMENTS[1]), st.dscalar("rate")
        hidden = st.nnet.dropout(X @ weights, 0.3, st.random.RandomStream(2))
        cost = -st.nnet.log_softmax(hidden)[own, labels].mean()
        step = make(symgrad.In(rate, value=0.1), cost, adam(cost, weights, rate))
        return [*(step(**dict(data)) for _ in range(3)), *weights.get_value().ravel()]

    data = {X: DATA[X], labels: DATA[labels]}
    expected = trained(
        lambda rate, cost, new: symgrad.function([rate, *data], cost, updates=new),
        *((x.name, value) for x, value in data.items()),
    )
    result = trained(
        lambda rate, cost, new: distributed.function([rate], cost, chunked(data=data), updates=new)
    )
    assert_allclose(result, expected)


def test_no_rows(on_numpy):
    empty = {x: value[:0] for x, value in DATA.items()}
    both([X.sum(0), X @ w], empty, (0,))
    with pytest.raises(ValueError, match="empty"):
        distributed.function([], X.max(), chunked((0,), {X: empty[X]}))()


@pytest.mark.parametrize("name", ["logistic", "softmax", "groups", "recurrent", "map"])
def test_a_cost_and_its_gradients_take_one_pass(name, on_numpy):
    assert len(both(with_gradients(COSTS[name]()))._rounds) == 1


@pytest.mark.parametrize(("name", "wrt"), [("logistic", w), ("softmax", M)])
def test_a_hessian_takes_one_pass(name, wrt, on_numpy):
    assert len(both([symgrad.gradient.hessian(COSTS[name](), wrt)])._rounds) == 1


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("sort", st.sort(y)),
        ("cumsum", st.cumsum(y)),
        ("slice", y[1:]),
        ("indexing", y[np.array([0, 3])]),
        ("multiply", y[:, None] * y),
        ("matmul", X @ X.T),
        ("reshape", X.reshape((2, -1))),
        ("concatenate", st.concatenate([y, y])),
        ("multiply", X.T.flatten() * X.flatten()),
        ("nonzero", y[y > 0].sum()),
        ("scan", symgrad.map(st.random.RandomStream(0).normal, y)[0]),
        ("cumsum", symgrad.scan(lambda item, total: item + total, y, np.float64(0))[0]),
        ("scan", symgrad.foldl(lambda item, total: item + total / 2, y, np.float64(0))[0]),
        ("scan", symgrad.foldl(lambda x, h: x + h - h.mean(), X.T, y)[0]),
        ("scan", symgrad.scan(lambda h: (h / 2, symgrad.until(h.max() < 1)), None, y, None, 9)[0]),
    ],
)
def test_other_mixing_is_refused(name, output):
    data = {x: DATA[x] for x in symgrad.graph.graph_inputs([output]) if x in DATA}
    with pytest.raises(ValueError, match=rf"(?s){name} cannot run.*test_distributed"):
        distributed.function([], output, chunked(data=data))


def test_bad_data_is_named():
    for error, words, data in [
        (ValueError, "X has 12, y has 11", {X: DATA[X], y: DATA[y][1:]}),
        (TypeError, "data for y must have 1 axes", {X: DATA[X], y: DATA[X]}),
        (ValueError, "needs y", {X: DATA[X]}),
        (TypeError, "data must be a dict", dask.array.ones(3)),
        (TypeError, "y has no shape", {X: DATA[X], y: dask.delayed(DATA[y])}),
    ]:
        with pytest.raises(error, match=words):
            distributed.function([], y @ X, data)
    with pytest.raises(TypeError, match="client must be"):
        distributed.function([], y.sum(), {y: DATA[y]}, client="a cluster")


def test_a_chunk_must_be_what_dask_says_it_is(on_numpy):
    places = dask.array.arange(10, chunks=4)
    for error, words, change in [
        (ValueError, r"chunk 0 of the data for labels .* but has \(2,\)", lambda x: x[x > 1]),
        (TypeError, "of the data for labels must be int64", lambda x: x / 2),
    ]:
        data = {labels: places.map_blocks(change, dtype="int64")}
        with pytest.raises(error, match=words):
            distributed.function([], labels.mean(), data)()


def test_arrays_may_be_chunked_differently_or_in_unknown_sizes(on_numpy):
    a, b = dask.array.from_array(DATA[X], (5, 3)), dask.array.from_array(DATA[y], 4)
    f = distributed.function([w], {"sum": y @ X @ w}, {X: a[b > 0], y: b[b > 0]})
    expected = np.maximum(DATA[y], 0) @ DATA[X] @ ARGUMENTS[0]
    assert_allclose(f(w=ARGUMENTS[0])["sum"], expected)


def value_and_peak(f, *arguments):
    with dask.config.set(num_workers=2):
        f(*arguments)
        tracemalloc.start()
        try:
            return f(*arguments), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def test_data_streams_through_one_machine():
    rng, rows = st.random.RandomStream(0), 1_000_000
    data = dask.array.ones((rows, 4), chunks=(10_000, 4)).map_blocks(np.array)
    noisy = st.nnet.dropout(X @ M, 0.5, rng) * st.exp(rng.normal(size=(X.shape[0], 3)))
    cost = st.nnet.log_softmax(noisy)[own, labels].mean()
    in_one_chunk = {labels: np.zeros(rows, "int64"), X: data}
    f = distributed.function([M], [cost, symgrad.grad(cost, M)], in_one_chunk)
    (value, _), peak = value_and_peak(f, np.zeros((4, 3)))
    assert_allclose(value, -np.log(3))
    assert peak < in_one_chunk[labels].nbytes + data.nbytes / 10


def test_partial_results_do_not_pile_up(on_numpy):
    table, data = np.zeros(100_000), {labels: dask.array.arange(64, chunks=1)}
    f = distributed.function([w], symgrad.grad(w[labels].sum(), w), data)
    slope, peak = value_and_peak(f, table)
    assert_allclose(slope, np.arange(table.size) < 64)
    assert peak < 24 * table.nbytes


@pytest.mark.parametrize(
    "measured",
    [
        lambda: (X @ w).shape[0],
        lambda: st.zeros_like(y + w).sum(),
        lambda: (w @ M).shape[0],
        lambda: w[labels].size,
        lambda: w.reshape((2, 2)).shape[0],
        lambda: symgrad.scan(lambda _, h: h + (X @ w).shape[0], st.arange(2), y)[0][-1].sum(),
    ],
)
def test_an_operand_that_is_needed_only_for_its_shape_is_checked(measured, on_numpy):
    taken, cost = st.dscalar("taken"), measured() + X.sum() + y.sum() + labels.sum() + M.sum()
    f = distributed.function([w, M], cost, chunked())
    misfit = np.ones(2), ARGUMENTS[1]
    with pytest.raises((ValueError, IndexError)) as caught:
        symgrad.function([w, M, *DATA], cost)(*misfit, *DATA.values())
    with pytest.raises(caught.type):
        f(*misfit)
    guarded = distributed.function([w, M, taken], symgrad.ifelse(taken, cost, -taken), chunked())
    assert guarded(*misfit, 0) == 0


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client:
        yield client


def kill_a_worker(client):
    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)


def test_a_cluster_keeps_its_chunks_and_compiles_once(client):
    def compiled():
        return {name: id(item) for name, item in distributed.workers.functions.items()}

    centred = X - X.mean(0)
    f, first = both([centred @ w, (centred**2).sum(0) * w], client=client), client.run(compiled)
    assert max(map(len, first.values())) == 2
    client.replicate([f._rounds[0].chunks.by_start[5]])
    for scale in range(3):
        rows, squares = f(np.full(4, scale))
        assert_allclose(rows, scale * (DATA[X] - DATA[X].mean(0)).sum(1))
        assert_allclose(squares, scale * ROWS * DATA[X].var(0))
    assert all(client.run(compiled)[worker].items() >= first[worker].items() for worker in first)


def test_a_failed_call_makes_no_update(client):
    total = symgrad.shared(0.0)
    updates = {total: total + (y - y.mean() + w[labels]).sum()}
    f = distributed.function(
        [w], [], chunked(data={y: DATA[y], labels: DATA[labels]}), updates=updates, client=client
    )
    with pytest.raises(IndexError, match="test_distributed"):
        f([1, 2])
    assert total.get_value() == 0
    f([1, 2, 3])
    assert_allclose(total.get_value(), 24)


def test_a_chunk_that_failed_to_load_is_tried_again(client, tmp_path):
    block = dask.array.from_delayed(dask.delayed(np.load)(tmp_path / "y.npy"), (ROWS,), "float64")
    f = distributed.function([], y.sum(), {y: block}, client=client)
    with pytest.raises(FileNotFoundError):
        f()
    np.save(tmp_path / "y.npy", DATA[y])
    assert_allclose(f(), DATA[y].sum())


def test_workers_get_the_code_of_a_notebook(client, monkeypatch, on_numpy):
    """A notebook's names are in `__main__`, which is another module on a worker."""
    notebook = {"__name__": "__main__", "np": np}
    exec("def doubled(items): return np.add(items, items)", notebook)
    doubled = symgrad.as_op(st.dvector, st.dvector)(notebook["doubled"])
    monkeypatch.setattr("__main__.doubled", doubled, raising=False)
    shifted = symgrad.as_op(st.dvector, st.dvector)(lambda items: items + 1)
    cost = (X @ shifted(doubled(w))).sum()
    both([cost], client=client)
    both([cost])


def test_a_worker_may_die_between_calls_and_in_one(client):
    f = distributed.function(
        [w], (X @ w) @ y, chunked(data={X: DATA[X], y: DATA[y]}), client=client
    )
    expected = DATA[X] @ ARGUMENTS[0] @ DATA[y]
    assert_allclose(f(ARGUMENTS[0]), expected)
    kill_a_worker(client)
    assert_allclose(f(ARGUMENTS[0]), expected)
    client.wait_for_workers(2)
    assert_allclose(f(ARGUMENTS[0]), expected)
    # Stopped workers keep the call under way until they are killed.
    workers = client.run(os.getpid).values()
    for worker in workers:
        os.kill(worker, signal.SIGSTOP)
    # A daemon, so that a call that hangs fails the test and does not hold up the rest.
    results = []
    call = threading.Thread(target=lambda: results.append(f(ARGUMENTS[0])), daemon=True)
    call.start()
    call.join(0.3)
    was_waiting = call.is_alive()
    for worker in workers:
        os.kill(worker, signal.SIGKILL)
    call.join(60)
    assert was_waiting
    assert_allclose(results, [expected])
