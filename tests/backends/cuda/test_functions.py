"""Whole functions: control flow, draws, errors, and where the data lives."""

import copy
import pickle
import sys
import types

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.backends.cuda import devices
from symgrad.graph import Apply, Op
from tests.support.cuda.graphs import assert_agree
from tests.support.cuda.memory import OnDevice

pytestmark = pytest.mark.usefixtures("device")
x, m, a, n, at = st.vector("x"), st.matrix("m"), st.scalar("a"), st.lscalar("n"), st.lvector("at")
X, M = np.linspace(0.1, 0.9, 5), np.sin(np.arange(25.0)).reshape(5, 5)


def on_gpu(inputs, outputs, **options):
    return symgrad.function(inputs, outputs, on_unused_input="ignore", device="cuda", **options)


def on_numpy(inputs, outputs):
    return symgrad.function(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")


class Doubled(Op):
    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.tile(inputs[0], 2)

    def grad(self, inputs, gradients):
        return [gradients[0].reshape((2, -1)).sum(0)]


CONTROL = {
    "recurrent": lambda: symgrad.scan(lambda row, h: st.tanh(row + h @ m), m[:n], x)[0],
    "until": lambda: symgrad.scan(
        lambda v: (v * a, symgrad.until(v.sum() > 900)), outputs_info=x, n_steps=n * 10**10
    )[0],
    "taps": lambda: symgrad.scan(
        lambda p, u, v: a * u + v * p, m[:n, 0], dict(initial=x[:3], taps=[-3, -1])
    )[0],
    "nested": lambda: symgrad.scan(
        lambda row, s: symgrad.scan(lambda v, t: st.sin(t * v), row * x, s)[0][-1], m[:n], a
    )[0],
    "branch": lambda: symgrad.ifelse(n < 5, st.exp(x[n]) * x, m.sum(0)),
    "branch-in-loop": lambda: symgrad.scan(
        lambda v, s: symgrad.ifelse(v > 0.5, s * v, s + st.log(v)), x[:n], a
    )[0],
    "length-from-data": lambda: x[x * 5 < n] * a,
    "python": lambda: Doubled()(x * a) + 1,
}


@pytest.mark.parametrize("name", CONTROL)
def test_control_flow_and_its_gradient(name):
    y = CONTROL[name]()
    outputs = [y, *symgrad.grad((y**2).sum(), [x, m, a], disconnected_inputs="ignore")]
    compiled, evaluator = (make([x, m, a, n], outputs) for make in (on_gpu, on_numpy))
    for count in (3, 0, 7):
        assert_agree(compiled(X, M, 2, count), evaluator(X, M, 2, count))


def test_draws_have_the_bits_of_the_cpu():
    def draws(device):
        stream = st.random.RandomStream(7)
        outputs = [stream.normal(size=21), stream.uniform(size=5, dtype="float32"), stream.gamma(x)]
        outputs += [stream.poisson(40 * x), stream.integers(0, 9, 5), stream.permutation(x)]
        function = symgrad.function([x], outputs, device=device)
        return [result.tobytes() for _ in range(2) for result in function(X)]

    assert draws("cuda") == draws("cpu")


def test_each_way_of_broadcasting():
    other = st.matrix()
    outputs = [m * other, *symgrad.grad(((m * other) ** 2).sum(), [m, other])]
    compiled, evaluator = (make([m, other], outputs) for make in (on_gpu, on_numpy))
    views = [M, M[:1], M[:, :1], M[:1, :1]]
    for pair in [(left, right) for left in views for right in views]:
        assert_agree(compiled(*pair), evaluator(*pair))


FAILING = {
    "gather": lambda: x[at],
    "gather-of-gather": lambda: x[at[at]],
    "gather-in-a-row": lambda: st.special.softmax(m[at], axis=1)[:, 0],
    "scatter": lambda: st.inc_subtensor(x[at], 1),
    "before-a-product": lambda: m[at] @ m,
    "in-a-loop": lambda: symgrad.scan(lambda i, s: s + x[i], at, x[0])[0],
    "shape": lambda: x[: at[1]] + x[:2],
    "factorisation": lambda: st.linalg.cholesky(st.eye(2) * (5 - at[1])),
}


@pytest.mark.parametrize("name", FAILING)
def test_an_error_is_the_usual_one_and_leaves_no_trace(name):
    calls, y = symgrad.shared(0), FAILING[name]()
    compiled = on_gpu([x, m, at], [y], updates={calls: calls + 1})
    evaluator = on_numpy([x, m, at], [y])
    good, bad = [1, 2, 0, -1], [1, 10**12, 0, -1]
    with pytest.raises((IndexError, ValueError)) as expected:
        evaluator(X, M, bad)
    for count in range(2):
        with pytest.raises(expected.type) as raised:
            compiled(X, M, bad)
        assert str(raised.value) == str(expected.value)
        assert calls.get_value() == count
        assert_agree(compiled(X, M, good), evaluator(X, M, good))


def test_shared_variables_stay_on_the_device(device):
    w, fixed = symgrad.shared(X), symgrad.shared(M)
    step = on_gpu([a], w.sum(), updates={w: w * a + 0 * (fixed @ w)})
    step(2)
    device.uploads.clear(), device.downloads.clear()
    assert step(2) == pytest.approx(2 * X.sum())
    assert device.uploads == device.downloads == [()]
    assert_agree([w.get_value(), w.get_value(borrow=True), fixed.get_value()], [4 * X, 4 * X, M])


def test_a_shared_variable_on_the_device_is_still_an_ordinary_one():
    w = symgrad.shared(X)
    step = on_gpu([], w, updates={w: w * 2})
    step()
    for clone in (pickle.loads(pickle.dumps(step)), copy.deepcopy(step)):
        assert_agree([clone(), clone(), w.get_value(), w.eval()], [2 * X, 4 * X, 2 * X, 2 * X])
    for mode in ("FAST_RUN", "FAST_COMPILE"):
        w.set_value(X[:2])
        step()
        symgrad.function([], updates={w: w + 1}, mode=mode)()
        assert_agree([step()], [2 * X[:2] + 1])


def test_device_arrays_go_in_and_results_stay(device):
    w = symgrad.shared(X)
    compiled = on_gpu([m, x], [m @ x, x, x], updates={w: x})
    matrix, vector = device.upload(M.astype("float32")).T, device.upload(X)
    compiled(matrix, vector)
    device.uploads.clear()
    results = compiled(matrix, vector)
    assert device.uploads == device.downloads == []
    assert all(isinstance(result, OnDevice) for result in results)
    vector.fill(0), results[1].fill(0)
    compiled(matrix, device.upload(X) * 1)
    assert_agree(map(device.download, results[::2]), [M.astype("float32").T @ X, X])
    with pytest.raises(TypeError, match="x"):
        compiled(matrix, matrix)


def test_too_little_memory():
    compiled = on_gpu([n], st.arange(n))
    for count in (10**9, 2**59):
        with pytest.raises(MemoryError, match=f"GPU has too little .* {8 * count} bytes"):
            compiled(count)
    assert compiled(3).tolist() == [0, 1, 2]


def test_explain_shows_kernels_libraries_transfers_and_waits():
    text = on_gpu([m, x], st.sort(Doubled()(st.exp(m @ m)[0])[:5][x > 0])).explain()
    for part in ("kernel_0", "CuPy: matmul", "to the host and back, for Python", "one integer"):
        assert part in text
    checked, plain = on_gpu([x, at], x[at]).explain(), on_gpu([x], x + 1).explain()
    assert "transfer the flags" in checked and "transfer the flags" not in plain


def test_a_missing_extra(monkeypatch):
    monkeypatch.setattr(devices, "current", devices.Gpu)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match=r"cupy is not installed.*\[cuda\]"):
        on_gpu([x], x)


def test_no_gpu(monkeypatch):
    def count():
        raise RuntimeError("cudaErrorNoDevice")

    runtime = types.SimpleNamespace(runtime=types.SimpleNamespace(getDeviceCount=count))
    monkeypatch.setattr(devices, "current", devices.Gpu)
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(cuda=runtime))
    monkeypatch.setitem(sys.modules, "numba_cuda", types.SimpleNamespace())
    with pytest.raises(RuntimeError, match=r"found no GPU.*cudaErrorNoDevice"):
        on_gpu([x], x)
