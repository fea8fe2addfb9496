import re
import sys
import time

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad import pipeline
from symgrad.ops import arithmetic, transcendental
from symgrad.rewrites.engine import Rules

x, y, M = st.dvector("x"), st.dvector("y"), st.dmatrix("M")


def here():
    return sys._getframe(1).f_lineno


def test_explain_gives_lines_threads_memory_calls_and_rewrites():
    hidden, first = st.log(1 + st.exp(M @ M)), here()
    cost, second = st.linalg.det(hidden), here()
    f = symgrad.function([M], [cost, symgrad.grad(cost, M)])
    assert "as the sizes" in f.explain()
    f(np.eye(100))
    text = f.explain()
    for line in (first, second):
        assert f'from "test_debugging.py", line {line}:' in text
        assert f'from the gradient of "test_debugging.py", line {line}:' in text
    assert "calls: products.matmul" in text and "lapack.dgetrf" in text
    assert "arguments and constants 80 kB" in text and re.search(r"threads: \d", text)
    assert "hand_written_softplus" in text.splitlines()[-1]


@symgrad.as_op([st.dvector], [st.dvector])
def slowly(array):
    time.sleep(0.02)
    return array


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
def test_a_profile_finds_the_slow_line(mode):
    inner = st.exp(x)
    waited, line = slowly(inner), here()
    f = symgrad.function([x], waited.sum(), mode, profile=True)
    assert f.profile.by_kernel == {}
    assert [f([0.0, 0.0]) for _ in range(3)] == [2, 2, 2]
    kernels, lines = f.profile.by_kernel, f.profile.by_line
    assert next(time for title, time in kernels.items() if "slowly" in title) >= 0.06
    assert next(time for place, time in lines.items() if f"line {line}:" in place) >= 0.06
    assert len(kernels) == len(lines) == 3
    assert sum(lines.values()) == pytest.approx(sum(kernels.values()))
    assert "slowly" in str(f.profile) and symgrad.function([x], x, mode).profile is None


def test_a_fused_kernel_is_shared_out_by_the_work_of_its_lines():
    """Each output takes 144 multiplications in the convolution, and one comparison in relu."""
    images, filters = st.ftensor4(shape=(2, 16, 8, 8)), st.ftensor4(shape=(32, 16, 3, 3))
    maps, line = st.nnet.conv2d(images, filters), here()
    f = symgrad.function([images, filters], st.nnet.relu(maps).mean(), profile=True)
    assert f(*(np.ones(item.type.shape, "float32") for item in (images, filters))) == 144
    (step,) = [step for step in f._runner.all_steps() if "relu" in step.title]
    work = sum(amount for node, amount in step.work.items() if node.source.number == line)
    assert work > 0.8 * sum(step.work.values())
    assert sum(f.profile.by_line.values()) == pytest.approx(sum(f.profile.by_kernel.values()))


def test_a_profile_counts_the_kernels_of_a_loop():
    states, _ = symgrad.scan(lambda item, last: item + slowly(last), M, x)
    f = symgrad.function([M, x], states[-1], profile=True)
    assert f(np.ones((3, 2)), np.zeros(2)).tolist() == [3, 3]
    assert f.profile.by_kernel["Python: slowly"] >= 0.06


def test_the_nan_guard_names_the_first_op_and_its_line():
    shifted = x - 1
    root, line = st.sqrt(shifted), here()
    cost = st.exp(root).sum()
    f = symgrad.function([x], [cost, symgrad.grad(cost, x)], mode="NanGuardMode")
    assert f([2.0])[0] == pytest.approx(np.e)
    with pytest.raises(FloatingPointError, match=f"sqrt made NaN, in the value of .*line {line}:"):
        f([0.0, 2.0])
    with pytest.raises(AssertionError, match=f"made infinity, in the gradient of .*line {line}:"):
        f([1.0, 2.0])
    with pytest.raises(FloatingPointError, match="the value of x holds NaN"):
        f([np.nan])


def test_the_nan_guard_sees_into_loops_and_allows_infinite_constants():
    total = symgrad.shared(0.0)
    states, _ = symgrad.scan(lambda item, last: st.log(last + item), x, 1.0)
    best = st.where(states > 0, states, -np.inf).max()
    f = symgrad.function([x], best, "NanGuardMode", updates={total: total + 1})
    assert f([1.0, 0.1]) == np.log(2)
    with pytest.raises(FloatingPointError, match="log made NaN"):
        f([1.0, -5.0])
    assert total.get_value() == 1


def test_debug_mode_passes_what_is_right_however_ill_conditioned():
    p = 1 / (1 + st.exp(-x))
    cost = st.log(1 - p).sum() + st.log(1 + y).sum() + ((M @ x) - (M @ x + 1e-9)).sum()
    outputs = [cost, st.log(1 + y), st.log(1 - p), st.argmax(x), *symgrad.grad(cost, [x, y])]
    arguments = [-800.0, 0.5, 33.0, 800.0], [1e-20, 3.0], np.arange(8.0).reshape(2, 4)
    results = symgrad.function([x, y, M], outputs, mode="DebugMode")(*arguments)
    assert results[1][0] == 1e-20 and results[2][3] == -800


def test_debug_mode_names_a_wrong_kernel(monkeypatch):
    monkeypatch.setattr(transcendental.tanh, "kernel", transcendental.sin.kernel)
    inner = st.exp(x)
    squashed, line = st.tanh(inner), here()
    f = symgrad.function([x], (2 * squashed).sum(), mode="DebugMode")
    with pytest.raises(AssertionError, match=f"(?s)the kernel for tanh gives .*line {line}:"):
        f([0.1, 0.2])


def test_debug_mode_names_a_wrong_rewrite(monkeypatch):
    planted = Rules(pipeline.RUNNABLE)

    @planted.rule(arithmetic.absolute)
    def drop_the_sign(node, facts):
        return node.inputs[0]

    monkeypatch.setattr(pipeline, "RUNNABLE", planted)
    size, line = abs(st.log(1 + x) * 1), here()
    f = symgrad.function([x], size.sum(), mode="DebugMode")
    assert f([1.0]) == np.log(2)
    with pytest.raises(AssertionError, match=f"(?s)drop_the_sign of absolute .*line {line}:"):
        f([1.0, -0.5])
