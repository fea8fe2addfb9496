"""Rules 18 to 22, and flat memory, in every mode and on a stand-in for the GPU."""

import collections
import contextlib
import functools
import gc
import inspect
import itertools
import pickle
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad import In, grad, scan, shared
from symgrad.backends.cpu.runtime import linking
from symgrad.backends.cuda import devices
from symgrad.core.configuration import MODES
from symgrad.ifelse import ifelse
from tests.support.children import in_child
from tests.support.cuda.stand_in import Interpreted
from tests.support.interruptions import interrupted
from tests.support.programs.steps import Twice

x, y, m = st.dvector("x"), st.dvector("y"), st.dmatrix("m")
index, k = st.lvector("index"), st.lscalar("k")
X, M = np.array([1.0, 2.0, 3.0]), np.arange(1.0, 10.0).reshape(3, 3)
X.flags.writeable = M.flags.writeable = False


@pytest.fixture(params=[*MODES, "cuda"])
def function(request, monkeypatch):
    options = {"mode": request.param}
    if request.param == "cuda":
        device, options = Interpreted(threads=4), {"device": "cuda"}
        # Or its logs would grow.
        device.uploads = device.downloads = device.launches = collections.deque(maxlen=0)
        monkeypatch.setattr(devices, "current", lambda: device)
    return functools.partial(symgrad.function, on_unused_input="ignore", **options)


def only(*ways):
    return pytest.mark.parametrize("function", ways, indirect=True)


def here():
    return f'test_memory_and_errors.py", line {inspect.currentframe().f_back.f_lineno}'


def assert_lists_equal(results, expected):
    assert [result.tolist() for result in results] == expected


def test_updates_all_read_the_old_state(function):
    first, second = shared(0, "first"), shared(1, "second")
    step = function([], first, updates=[(first, second), (second, first + second)])
    assert [int(step()) for _ in range(8)] == [0, 1, 1, 2, 3, 5, 8, 13]
    first.set_value(100)
    assert step() == 100


def test_a_failed_call_updates_nothing(function):
    count, table = shared(0), shared(np.zeros(3))
    f = function([index], updates={count: count + 1, table: table[index].inc(1.0)})
    with pytest.raises(IndexError):
        f([0, 1, 3])
    assert (count.get_value(), table.get_value().tolist()) == (0, [0, 0, 0])
    f([0, 0, -1])
    assert (count.get_value(), table.get_value().tolist()) == (1, [2, 0, 1])


def test_results_share_no_memory(function):
    state, constant, double = shared(X), st.constant(X), x * 2
    outputs = [x, x, x[::-1], x.reshape([3, 1]), double, double, double[1:], constant, state]
    history, other, twin = scan(lambda last: last, None, x, n_steps=2)[0], shared(X), shared(X)
    outputs += [y, x * 1, x[:0].set(0), history, history[-1], ifelse(x[0] > 0, x, state), x.shape]
    updates = {state: double, other: x, twin: x}
    f = function([x, In(y, value=X)], [*outputs, x.shape, Twice()(x)], updates=updates)
    argument = X.copy()
    arrays = [argument, constant.data, state.get_value(borrow=True)]
    for _ in range(2):
        results = f(argument)
        assert all(result.flags.writeable for result in results)
        arrays += [*results, *(item.get_value(borrow=True) for item in updates)]
    for place, array in enumerate(arrays):
        assert not any(np.shares_memory(array, other) for other in arrays[:place])


def _misaligned(array):
    result = np.zeros(array.nbytes + 1, "uint8")[1:].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


def test_any_layout(function):
    f, matrix = function([m], m * 2), np.arange(12.0).reshape(3, 4)
    for argument in [
        matrix,
        np.asfortranarray(matrix),
        matrix[::-1, ::2],
        matrix.astype(matrix.dtype.newbyteorder()),
        _misaligned(matrix),
        np.broadcast_to(matrix[0], (5, 4)),
        pickle.loads(pickle.dumps(matrix)),
        matrix.astype("int32"),
        _misaligned(matrix.astype(">i4")).T,
        np.zeros((3, 4), "int8, float64")["f1"],
        np.lib.stride_tricks.sliding_window_view(matrix[0], 2),
        matrix.view(np.dtype("float64", metadata={"unit": "m"})),
        memoryview(matrix),
        _misaligned(matrix)[:, :0],
        matrix.tolist(),
        matrix[:0],
        matrix.view(type("Subclass", (np.ndarray,), {})),
    ]:
        assert_array_equal(f(argument), np.asarray(argument, "float64") * 2, strict=True)


def test_shapes_that_do_not_fit(function):
    total, line = x + y, here()
    f = function([x, y], total)
    with pytest.raises(ValueError, match="add") as caught:
        f(X, X[:2])
    assert all(part in str(caught.value) for part in ("(3,)", "(2,)", line))
    assert f(X, X[:1]).tolist() == [2, 3, 4]
    product, line = m @ x, here()
    with pytest.raises(ValueError, match="matmul") as caught:
        function([m, x], product)(np.ones((4, 2)), X)
    assert all(part in str(caught.value) for part in ("(4, 2)", "(3,)", line))


@only("FAST_RUN", "FAST_COMPILE")
@pytest.mark.parametrize("use", ["value", "gradient", "set", "shape only"])
def test_an_index_out_of_range(function, use):
    picked, written, line = x[index], x[index].set(0.0), here()
    output = {
        "value": picked.sum(),
        "gradient": grad(picked.sum(), x),
        "set": written,
        "shape only": st.zeros_like(picked) + picked[:0].sum(),
    }[use]
    f, indices = function([x, index], output), np.zeros(200_000, "int64")
    for bad in (3, -4, 2**32, 2**63 - 1, -(2**63)):
        indices[150_001], indices[-1] = bad, 99
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds") as caught:
            f(X, indices)
        assert line in str(caught.value)
    assert np.isfinite(f(X, [-3, 2])).all()


def test_a_scalar_index_out_of_range(function):
    f = function([x, k], [x[k], grad(x[k], x)])
    for bad in (3, -4, 2**32, -(2**63)):
        with pytest.raises(IndexError, match="out of bounds"):
            f(X, bad)
    assert_lists_equal(f(X, -1), [3, [0, 0, 1]])
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        function([x, y], x[st.argmax(y)])(X[:2], X)


def test_an_unsigned_index_does_not_wrap(function):
    unsigned = st.vector(dtype="uint64")
    with pytest.raises(IndexError, match=f"index {2**64 - 1} is"):
        function([x, unsigned], x[unsigned])(X, np.uint64([2**64 - 1]))


def test_new_sizes_compile_nothing():
    f = symgrad.function([m, x], (m * x).sum(0))
    f(np.ones((10**5, 3)), X)
    loaded = len(linking._addresses)
    for rows, columns in [(0, 3), (1, 1), (7, 0), (500, 501), (2, 10**5)]:
        assert_array_equal(f(np.ones((rows, columns)), np.ones(columns)), [rows] * columns)
    assert (len(f._runner.variants), len(linking._addresses)) == (1, loaded)


@only("FAST_RUN", "FAST_COMPILE", "cuda")
def test_calls_leak_nothing(function):
    f = function([x, y, index], [Twice()(x + y)[index], x.sum()])
    good, bad, short, one = np.array([0, 2]), np.array([0, 3]), np.ones(2), np.ones(1)
    watched = [X, good, bad, short, one, X.dtype, good.dtype, f]

    def calls(count):
        for _ in range(count):
            f(X, X, good), f(X, one, index=good)
            for arguments in [(X, X, bad), (X, short, good), (X, X, X)]:
                with contextlib.suppress(IndexError, ValueError, TypeError):
                    f(*arguments)
        # Python's cache of method names would fill for thousands of calls.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], [*map(sys.getrefcount, watched)]

    calls(3)
    count = 30 if "device" in function.keywords else 200
    tracemalloc.start()
    try:
        memory, counts = zip(calls(20), calls(count), calls(count), strict=True)
    finally:
        tracemalloc.stop()
    assert counts[0] == counts[1] == counts[2]
    # A leak shows in both stretches. An older table that is rebuilt, and so traced, shows in one.
    assert np.diff(memory).min() < count * 16  # Less than the smallest object a round.


def test_a_function_and_its_results_are_freed(function):
    f = function([x], x + 1)
    reference = weakref.ref(f(X))
    assert reference() is None
    reference = weakref.ref(f)
    del f
    gc.collect()
    assert reference() is None


@only("FAST_RUN", "cuda")
@pytest.mark.parametrize("where", ["result", "workspace"])
def test_an_impossible_allocation(function, where):
    n = st.lscalar()
    square = st.arange(n)[:, None] - st.arange(n)
    f = function([n], square if where == "result" else st.sort(square.flatten())[-1])
    for length in (2**28, 2**31, 2**32, 2**62):
        # As in NumPy, a size beyond 64 bits may be a ValueError.
        with pytest.raises(MemoryError if length == 2**28 else (MemoryError, ValueError)):
            f(length)
        assert f(3).max() == 2


def test_a_part_that_is_constant_along_rows_is_read_only_where_it_lies():
    script = """
from tests.support.fences import fenced
m, index = st.dmatrix(), st.lvector()
for column in (x, x[index]):
    part = st.broadcast_to(column[:, None], [column.shape[0], m.shape[1]])
    outputs = [st.concatenate([part, m]).sum(), m[5 : 5 + column.shape[0]].set(part).sum()]
    f = symgrad.function([x, index, m], outputs, on_unused_input="ignore")
    for at_end in (True, False):
        print(*f(fenced(np.ones(3), at_end), [0, 1, 2], np.zeros((1000, 100))))
"""
    assert in_child(script) == ["300.0"] * 8


def test_ctrl_c_at_any_moment_of_a_call(function):
    """The sizes alternate, so that each call replaces the workspace."""
    first, second = shared(0.0), shared(0.0)
    middle = Twice()(x[:, None] + x).max()
    f = function([x], middle, updates={first: first + 1, second: second + middle})
    is_native = function.keywords.get("mode") == "FAST_RUN"
    small, large = np.ones(1), np.ones(1000 if is_native else 2)
    late = []
    for moment in itertools.count(0, 1 if is_native else 37):
        assert f(large) == 4
        before = first.get_value()
        if not interrupted(lambda: f(small), moment):
            break
        late += [moment] * int(first.get_value() - before)
        assert second.get_value() == 4 * first.get_value()
    assert moment > 10 and len(late) <= 2  # Once the stores are done, the call is as good as over.


@only("FAST_RUN", "FAST_COMPILE", "cuda")
def test_no_update_is_lost_between_threads(function):
    first, second, third = shared(0), shared(0), shared(0)
    steps = [
        function([], first, updates={first: Twice()(first) - first + 1}),
        function([], updates={second: Twice()(second) - second + 1, third: third - 1}),
        function([], first, updates={third: third - 1, second: second + 1, first: first + 1}),
        function([], second + third),
    ]
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(lambda step: step(), steps * 100))
    finally:
        sys.setswitchinterval(usual)
    assert sorted(map(int, results[::2])) == list(range(200)) and not any(results[3::4])
    assert [item.get_value() for item in (first, second, third)] == [200, 200, -200]


INDEXING = {
    "both axes": lambda: m[index, index],
    "along an axis": lambda: st.take_along_axis(m, index[:, None], 1),
    "increment": lambda: m[:, index].inc(1.0),
    "read back": lambda: x[index].set(m[0])[index],
    "of a broadcast": lambda: st.broadcast_to(x[0], [3])[index],
    "of empty rows": lambda: m[:, :0][index],
    "not selected": lambda: st.where(x > 9, x[index], 0),
    "labels": lambda: grad(st.nnet.categorical_crossentropy(st.nnet.softmax(m), index).sum(), m),
    "loop": lambda: grad(scan(lambda at, last: last * x[at], index, x[0])[0][-1], x),
    "branch": lambda: ifelse(x[0] > 0, x[index[1]], x[0]),
}


@only("FAST_RUN", "FAST_COMPILE", "cuda")
@pytest.mark.parametrize("name", INDEXING)
def test_every_use_of_an_index_checks_all_its_bits(function, name):
    f = function([x, m, index], INDEXING[name]())
    for bad in (3, -4, 2**32 + 1, 2**61, 2**63 - 1, -(2**63)):
        with pytest.raises(IndexError):
            f(X, M, [0, bad, 1])
    assert np.isfinite(f(X, M, [0, 2, 1])).all()


def test_names_stay_text(function):
    def named(name):
        items, state = st.dvector(name), shared(X, name, shape=[3])
        product = symgrad.OpFromGraph([x, y], [x * y], name=name)(items, state)
        total = scan(lambda item, last: item + last, product, x[0], n_steps=3, name=name)[0]
        return function([items, x], {name: total}, updates={state: x}, name=name)

    name = "{0}{x}}%s'\"\n\\N{\0\ud800é/../import os"
    f = named(name)
    assert f(x=X, **{name: X})[name].tolist() == [2, 6, 15]
    assert f.source == named("plain").source
    for arguments, error in [((M, X), TypeError), ((X,), TypeError)]:
        with pytest.raises(error) as caught:
            f(*arguments)
        assert name in str(caught.value)
    with pytest.raises(ValueError, match=r"\(2,\)"):
        f(X[:2], X)
