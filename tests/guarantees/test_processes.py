"""Rules 25 to 27: interruptions, threads, processes and the disk cache."""

import contextvars
import ctypes
import errno
import functools
import os
import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.backends.cpu.runtime import externals, layout, linking
from symgrad.core import disk_cache
from tests.support.children import in_child
from tests.support.interruptions import interrupted
from tests.support.programs.steps import Twice


def test_bits_do_not_depend_on_the_number_of_threads():
    script = """
m, w, index = st.fmatrix(), st.fmatrix(), st.lvector()
cost = st.logsumexp(m @ w, axis=1).sum() + st.tanh(x[index]).sum()
outputs = [cost, m.sum(0), m.T @ m, *symgrad.grad(cost, [w, x])]
rng = np.random.default_rng(0)
arguments = [rng.normal(size=shape).astype("float32") for shape in [(6001, 70), (70, 33), 50]]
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


def test_an_op_may_call_the_function_that_runs_it():
    class Rest(Twice):
        def perform(self, node, inputs, output_storage):
            output_storage[0][0] = factorial(inputs[0]) if inputs[0] else np.array(1.0)

    n = st.dscalar()
    factorial = symgrad.function([n], Rest()(n - 1) * n)
    assert [factorial(6.0), factorial(3.0)] == [720, 6]


def test_a_second_process_compiles_nothing():
    script = """
f = symgrad.function([x], [st.sort(x), symgrad.grad(st.exp(x[1:] * x[:-1]).sum(), x)])
print(f(np.ones(10**6))[1][0], "numba" in sys.modules)
"""
    in_child(script, PYTHONHASHSEED="1")
    slope, has_numba = in_child(script, PYTHONHASHSEED="2")
    assert (float(slope), has_numba) == (pytest.approx(np.e, rel=1e-15), "False")


def test_an_unwritable_cache_costs_only_time(tmp_path, monkeypatch):
    x = st.dvector()
    symgrad.function([x], x)
    (tmp_path / "file").touch()
    monkeypatch.setenv("SYMGRAD_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert symgrad.function([x], x * 271828)([1.0]) == 271828


def test_eight_threads_call_and_compile_at_once():
    """They start in a new process, so that they also race for every import, and on small stacks."""
    script = """
from concurrent.futures import ThreadPoolExecutor
y, m, start = st.dvector(), st.dmatrix(), threading.Barrier(8)
threading.stack_size(256 * 1024)
sys.setswitchinterval(1e-5)

def work(number):
    start.wait()
    mode = "FAST_RUN" if number < 6 else "FAST_COMPILE"
    own = symgrad.function([m], st.linalg.cholesky(m @ m).sum() + number % 2, mode)
    if start.wait() == 0:
        work.common = symgrad.function([x, y], (x * y)[::-1].sum())
    start.wait()
    for count in [3, 3_000_000, 1000, 200_000] * 2:
        items = np.full(count, float(number))
        assert work.common(items, np.ones(count if number % 2 else 1)) == count * number
    return own(2 * np.eye(200))

print(*ThreadPoolExecutor(8).map(work, range(8)))
"""
    assert in_child(script, SYMGRAD_NUM_THREADS="3") == ["400.0", "401.0"] * 4


def test_a_call_works_where_no_thread_can_start():
    script = """
import _thread, atexit
def refuse(*_):
    raise RuntimeError("can't start new thread")
_thread.start_new_thread = refuse
atexit.register(lambda f=symgrad.function([x], x.sum()): print(f(np.ones(10**6))))
"""
    assert in_child(script, SYMGRAD_NUM_THREADS="3") == ["1000000.0"]


def test_a_fork_while_other_threads_compile_and_call():
    script = """
importing, inside, forked, calls = *(threading.Event() for _ in range(3)), symgrad.shared(0)

def slowly(event, details):
    if event == "import" and details[0] == "llvmlite.binding.module":
        importing.set()
        forked.wait(0.2)

@symgrad.as_op(itypes=[st.dvector], otypes=[st.dvector])
def wait(items):
    inside.set()
    forked.wait()
    return items

def in_fork(work):
    if os.fork() == 0:
        signal.alarm(60)
        forked.set()
        print(*work(), flush=True)
        os._exit(0)
    print(os.wait()[1], flush=True)

sys.addaudithook(slowly)
threading.Thread(target=symgrad.function, args=([x], x.argmax() // os.getpid())).start()
assert importing.wait(60)
in_fork(lambda: [symgrad.function([x], x.sum())([1, 2])])
f, ones = symgrad.function([x], wait(x + x.sum()).sum(), updates={calls: calls + 1}), np.ones(10**6)
threading.Thread(target=f, args=[ones]).start()
inside.wait()
in_fork(lambda: [f(ones), calls.get_value()])
forked.set()
"""
    printed = in_child(script, SYMGRAD_NUM_THREADS="3")
    assert [*map(float, printed)] == [3, 0, 1e12 + 1e6, 1, 0]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes_takes_a_function_with_its_state(method):
    x, count = st.dvector(), symgrad.shared(5.0)
    f = symgrad.function([x], x.sum() + count, updates={count: count + 1})
    script = f"""
import multiprocessing
f, ones = pickle.load(sys.stdin.buffer), np.ones(10**6)
print(f(ones), flush=True)
with multiprocessing.get_context("{method}").Pool(2) as pool:
    print(*pool.map_async(f, [ones, 2 * ones], 1).get(60), f(ones))
"""
    printed = in_child(script, pickle.dumps(f), SYMGRAD_NUM_THREADS="3")
    assert [*map(float, printed)] == [1e6 + 5, 1e6 + 6, 2e6 + 6, 1e6 + 6]


@pytest.mark.parametrize(
    "work", ["st.sin(st.arange(n * n) * 0.5).sum()", "(lambda m: m @ m.T)(flat).max()"]
)
def test_ctrl_c_stops_a_long_call(work):
    """The long call is one kernel, which would outlast the alarm many times."""
    script = f"""
count, n = symgrad.shared(0), st.lscalar()
flat = st.broadcast_to(x[:, None], [x.shape[0], n])
f = symgrad.function([n, x], {work}, updates={{count: count + 1}}, on_unused_input="ignore")
f(1000, np.ones(1000))
signal.alarm(15)
threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    f(10**7, np.ones(2000))
except KeyboardInterrupt:
    print(count.get_value(), f(1, [0]), count.get_value())
"""
    assert in_child(script, SYMGRAD_NUM_THREADS="2") == ["1", "0.0", "2"]


def test_ctrl_c_while_numba_is_imported():
    script = """
def interrupt(event, details):
    if event == "import" and details[0] == "numba.core.types.scalars":
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
try:
    symgrad.function([x], x + x.argmax() // os.getpid())
except KeyboardInterrupt:
    print(symgrad.function([x], x + x.argmax() // os.getpid())([1])[0])
"""
    assert in_child(script) == ["1.0"]


def test_ctrl_c_at_any_moment_of_a_compilation(folder):
    """Each try has a kernel of its own. Another thread then compiles, so no lock was left held."""
    x, moment, kept = st.dvector(), 1, []

    def compiled():
        return symgrad.function([x], st.log(1 + x) + x.argmax() // moment + (moment + 0.125))

    with ThreadPoolExecutor(1) as other:
        while interrupt := interrupted(compiled, moment):
            kept.append(interrupt)  # As a prompt does, with all the frames.
            assert (x + 1).source.number == sys._getframe().f_lineno
            assert other.submit(compiled).result(60)([0]) == moment + 0.125
            moment *= 4
    assert len(kept) > 5 and {file.suffix for file in folder.iterdir()} == {".symgrad"}


@pytest.mark.parametrize("mode", ["NanGuardMode", "DebugMode", "FAST_COMPILE"])
def test_ctrl_c_leaves_no_setting_changed(mode):
    """Else later errors would name a wrong line, or every function would guard against NaN."""
    x, moment = st.dvector(), 0
    y = st.exp(x)
    work = functools.partial(symgrad.function([x], y, mode), [1])
    if mode == "FAST_COMPILE":
        work = functools.partial(symgrad.function, [x], y, mode)
    work()
    before = dict(contextvars.copy_context())
    while interrupt := interrupted(work, moment):
        assert dict(contextvars.copy_context()) == before, interrupt
        moment += 1
    assert moment > 50


@pytest.mark.parametrize(
    ("owner", "name", "value", "words"),
    [
        (sys, "abiflags", "t", "free-threaded"),
        (sys, "maxsize", 2**31 - 1, "32-bit"),
        (sys, "byteorder", "big", "big-endian"),
        (sys.implementation, "name", "pypy", "pypy"),
        (layout, "DATA", layout.SHAPE, "NumPy"),
    ],
)
def test_another_build_is_refused(owner, name, value, words, monkeypatch):
    x = st.dvector()
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, value)
        with pytest.raises(RuntimeError, match=f"{words}.*FAST_COMPILE"):
            symgrad.function([x], x + 1)
        assert symgrad.function([x], x + 1, "FAST_COMPILE")([1]) == 2


def test_a_lapack_with_wide_integers_is_refused(monkeypatch):
    signature = b"void (int64_t *, int64_t *, double *, int64_t *, int64_t *, int64_t *)"
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    capsule = make(("PyCapsule_New", ctypes.pythonapi))(1, signature, None)
    monkeypatch.setitem(externals._module("cython_lapack").__pyx_capi__, "wide", capsule)
    with pytest.raises(RuntimeError, match="64 bits"):
        externals.external_address("lapack.wide")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, in a process that has its walker."""
    symgrad.function([], 1.0)
    monkeypatch.setenv("SYMGRAD_CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda entry: entry[:-1], lambda entry: entry[:-1] + b"?"]
)
def test_a_damaged_entry_is_a_miss(damage, folder):
    assert (
        disk_cache.cached("key", lambda: b"first")
        == disk_cache.cached("key", pytest.fail)
        == b"first"
    )
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert (
        disk_cache.cached("key", lambda: b"second")
        == disk_cache.cached("key", pytest.fail)
        == b"second"
    )


@pytest.mark.parametrize("step", ["open", "fdopen", "replace"])
@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_cache_is_still_read(step, number, folder, monkeypatch):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    disk_cache.cached("old", lambda: b"old")
    files = list(folder.iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(os, step, refuse)
        assert (
            disk_cache.cached("new", lambda: b"new") + disk_cache.cached("old", pytest.fail)
            == b"newold"
        )
    assert list(folder.iterdir()) == files


def test_another_version_or_processor_has_its_own_entries(folder, monkeypatch):
    x, counts = st.dvector(), []
    changes = [
        (disk_cache, "_processor", lambda: b"?"),
        (np, "__version__", "?"),
        (sys, "version", "?"),
    ]
    monkeypatch.setattr(disk_cache, "_toolchain", disk_cache._toolchain.__wrapped__)
    for change in changes:
        monkeypatch.setattr(*change)
        monkeypatch.setattr(linking, "_addresses", {})
        assert symgrad.function([x], -x)([1]) == -1
        counts.append(len(list(folder.iterdir())))
    assert counts == [counts[0], 2 * counts[0], 3 * counts[0]] and counts[0]


def test_the_key_covers_every_file_of_the_package(monkeypatch):
    read = set()

    def recorded(name, *options, **keywords):
        read.add(Path(name))
        return open(name, *options, **keywords)

    monkeypatch.setattr(disk_cache, "open", recorded, raising=False)
    disk_cache._toolchain.__wrapped__()
    assert read.issuperset(Path(symgrad.__file__).parent.rglob("*.py"))


def test_processes_fill_and_trim_one_cache(folder):
    script = """
from symgrad.core import disk_cache
disk_cache.MOST_BYTES = 2**19
for _ in range(2):
    os.fork()
for number in [*range(60)] * 4:
    code = b"%d" % number * 5000
    assert disk_cache.cached(str(number), lambda: code) == code
while True:
    try:
        assert os.wait()[1] == 0
    except ChildProcessError:
        break
"""
    in_child(script)
    files = list(folder.iterdir())
    assert {file.suffix for file in files} == {".symgrad"}
    assert 2**17 < sum(file.stat().st_size for file in files) <= 2**19


def test_the_cache_drops_its_oldest_entries_and_nothing_else(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 2**20)
    digits, long_ago = "0" * 64, time.time() - 10**5
    foreign = [folder / name for name in (digits, "notes.symgrad", f"{digits}.symgrad.bak")]
    stale, fresh = (folder / f"{digits}.symgrad.{name}.draft" for name in "ab")
    for file in (*foreign, stale):
        file.write_bytes(bytes(2**20))
        os.utime(file, (long_ago, long_ago))
    fresh.touch()
    seen = {*foreign, stale, fresh}
    for number in range(100):
        disk_cache.cached(str(number), lambda: bytes(30_000))
        (entry,) = set(folder.iterdir()) - seen
        os.utime(entry, (long_ago + number, long_ago + number))
        seen.add(entry)
    assert all(file.exists() for file in (*foreign, fresh)) and not stale.exists()
    count = len(list(folder.iterdir())) - 4
    assert 2**19 < count * 30_000 <= 2**20
    monkeypatch.setattr(disk_cache, "_trim", pytest.fail)  # A hit lists nothing.
    for number in range(100 - count, 100):
        disk_cache.cached(str(number), pytest.fail)
