"""Threads, processes, the disk cache and interruptions."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.backends import cache
from tests.programs.steps import Twice

PRELUDE = """
import hashlib, os, pickle, signal, sys, threading
import numpy as np
import symgrad, symgrad.tensor as st
x = st.dvector("x")
"""


def in_child(script, stdin=b"", **environment):
    """What the script prints in a new process."""
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + script],
        input=stdin,
        env=os.environ | environment,
        cwd=Path(symgrad.__file__).parents[1],
        capture_output=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().split()


def test_bits_do_not_depend_on_the_number_of_threads():
    script = """
m, w, index = st.fmatrix(), st.fmatrix(), st.lvector()
cost = st.logsumexp(m @ w, axis=1).sum() + st.tanh(x[index]).sum()
outputs = [cost, m.sum(0), m.T @ m, *symgrad.grad(cost, [w, x])]
rng = np.random.default_rng(0)
arguments = [rng.normal(size=shape).astype("float32") for shape in [(3001, 70), (70, 33), 50]]
results = symgrad.function([m, w, x, index], outputs)(*arguments, rng.integers(50, size=300_000))
print(*(hashlib.sha256(result).hexdigest() for result in results))
"""
    first, *others = (in_child(script, SYMGRAD_NUM_THREADS=count) for count in "125")
    assert len(first) == 5 and others == [first, first]


def test_a_kernel_of_several_rounds_runs_each_chunk_once():
    n = st.lscalar()
    items = st.arange(n)
    # The remainders make the work look long. They are 0.
    f = symgrad.function([n], sum((items * 0 % base for base in range(2, 14)), items).sum())
    assert f(3 * 10**7) == 3 * 10**7 * (3 * 10**7 - 1) // 2


def test_threads_call_and_compile_at_once():
    x, y = st.dvectors("x", "y")
    common = symgrad.function([x, y], (x * y)[::-1].sum())

    def work(number):
        own = symgrad.function([x], x.sum() + number % 2)
        for count in [3, 3_000_000, 1000, 200_000] * 5:
            items = np.full(count, float(number))
            assert common(items, np.ones(count if number % 2 else 1)) == count * number
            assert own(items) == count * number + number % 2

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_an_op_may_call_the_function_that_runs_it():
    class Rest(Twice):
        def perform(self, node, inputs, output_storage):
            output_storage[0][0] = factorial(inputs[0]) if inputs[0] else np.array(1.0)

    n = st.dscalar()
    factorial = symgrad.function([n], Rest()(n - 1) * n)
    assert [factorial(6.0), factorial(3.0)] == [720, 6]


def test_calling_and_compiling_after_fork():
    script = """
f, ones = symgrad.function([x], x.sum()), np.ones(10**6)
print(f(ones), flush=True)
if (child := os.fork()) == 0:
    signal.alarm(60)
    print(f(ones), symgrad.function([x], (x + 2).sum())(ones), flush=True)
    os._exit(0)
print(os.waitpid(child, 0)[1], f(ones))
"""
    assert [*map(float, in_child(script, SYMGRAD_NUM_THREADS="3"))] == [1e6, 1e6, 3e6, 0, 1e6]


def test_a_second_process_compiles_nothing():
    script = """
f = symgrad.function([x], [st.sort(x), symgrad.grad(st.exp(x[1:] * x[:-1]).sum(), x)])
print(f(np.ones(10**6))[1][0], "numba" in sys.modules)
"""
    in_child(script, PYTHONHASHSEED="1")
    slope, has_numba = in_child(script, PYTHONHASHSEED="2")
    assert (float(slope), has_numba) == (pytest.approx(np.e, rel=1e-15), "False")


def test_a_function_pickles_into_a_new_process():
    x, count = st.dvector(), symgrad.shared(5.0)
    f = symgrad.function([x], x.sum() + count, updates={count: count + 1})
    script = "f = pickle.load(sys.stdin.buffer); print(f([1, 2]), f([1, 2]))"
    assert in_child(script, pickle.dumps(f)) == ["8.0", "9.0"]


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda entry: entry[:-1], lambda entry: entry[:-1] + b"?"]
)
def test_a_damaged_entry_is_a_miss(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("SYMGRAD_CACHE_DIR", str(tmp_path))
    assert cache.cached("key", lambda: b"first") == cache.cached("key", pytest.fail) == b"first"
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.cached("key", lambda: b"second") == cache.cached("key", pytest.fail) == b"second"


def test_an_unwritable_cache_costs_only_time(tmp_path, monkeypatch):
    x = st.dvector()
    symgrad.function([x], x)
    (tmp_path / "file").touch()
    monkeypatch.setenv("SYMGRAD_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert symgrad.function([x], x * 271828)([1.0]) == 271828


def test_ctrl_c_stops_a_long_call():
    """The long call is one kernel, and would take an hour."""
    script = """
count, n = symgrad.shared(0), st.lscalar()
f = symgrad.function([n], st.sin(st.arange(n) * 0.5).sum(), updates={count: count + 1})
f(10**6)
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(15)
threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    f(10**12)
except KeyboardInterrupt:
    print(count.get_value(), f(1), count.get_value())
"""
    assert in_child(script) == ["1", "0.0", "2"]


@pytest.mark.parametrize("where", ["result", "workspace"])
def test_an_impossible_allocation(where):
    n = st.lscalar()
    square = st.arange(n)[:, None] - st.arange(n)
    f = symgrad.function([n], square if where == "result" else st.sort(square.flatten())[-1])
    for length in (2**28, 2**31, 2**32, 2**62):
        with pytest.raises((MemoryError, ValueError)):
            f(length)
        assert f(3).max() == 2


def test_a_part_that_is_constant_along_rows_is_read_only_where_it_lies():
    script = """
from tests.fences import fenced
m, index = st.dmatrix(), st.lvector()
for column in (x, x[index]):
    part = st.broadcast_to(column[:, None], [column.shape[0], m.shape[1]])
    outputs = [st.concatenate([part, m]).sum(), m[5 : 5 + column.shape[0]].set(part).sum()]
    f = symgrad.function([x, index, m], outputs, on_unused_input="ignore")
    for at_end in (True, False):
        print(*f(fenced(np.ones(3), at_end), [0, 1, 2], np.zeros((1000, 100))))
"""
    assert in_child(script) == ["300.0"] * 8
