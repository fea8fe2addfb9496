"""`function`: arguments, results, shared state, errors and memory, in both modes."""

import contextlib
import functools
import gc
import inspect
import pickle
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad import In, grad, shared
from symgrad.backends.cpu import linking
from symgrad.graph import MissingInputError, UnusedInputError
from tests.programs.steps import Twice

x, y, m = st.dvector("x"), st.dvector("y"), st.dmatrix("m")
index, k = st.lvector("index"), st.lscalar("k")
X = np.array([1.0, 2.0, 3.0])
X.flags.writeable = False


@pytest.fixture(params=["FAST_RUN", "FAST_COMPILE"])
def function(request):
    return functools.partial(symgrad.function, mode=request.param)


def here():
    return f'test_function.py", line {inspect.currentframe().f_back.f_lineno}'


def assert_lists_equal(results, expected):
    assert [result.tolist() for result in results] == expected


def test_results_mirror_the_outputs(function):
    assert function([x], x + 1)(X).tolist() == [2, 3, 4]
    assert_lists_equal(function([x], [x + 1])(X), [[2, 3, 4]])
    named = function([x], {"total": x.sum(), "next": x + 1})(X)
    assert list(named) == ["total", "next"]
    assert_lists_equal(named.values(), [6, [2, 3, 4]])
    assert function([])() == []
    assert function([], 2.5)() == 2.5


def test_keywords_and_defaults(function):
    default = np.ones(3)
    f = function([x, In(y, name="other", value=default)], x - y)
    default[:] = 7
    assert f(X).tolist() == f(x=X).tolist() == [0, 1, 2]
    assert f(other=X, x=[0, 0, 0]).tolist() == f([0, 0, 0], X).tolist() == [-1, -2, -3]
    for arguments, keywords, message in [
        ([], {}, "missing argument 0 .*x"),
        ([X, X, X], {}, "takes 2 arguments, but got 3"),
        ([X], {"x": X}, "two values for 'x'"),
        ([X], {"y": X}, "no input named 'y'"),
    ]:
        with pytest.raises(TypeError, match=message):
            f(*arguments, **keywords)


def test_python_and_numpy_scalars(function):
    scale = st.dscalar("scale")
    f = function([scale, k], scale * k)
    for pair in [(1.5, 2), (np.float64(1.5), np.int8(2)), (np.array(1.5), np.array(2)), (3, 1)]:
        assert f(*pair) == 3
    with pytest.raises(TypeError, match="k"):
        f(1.5, 2.5)


def test_missing_unused_and_unfit_inputs(function):
    with pytest.raises(MissingInputError, match=r"needs y(.|\n)*test_function.py"):
        function([x], x + y)
    with pytest.raises(UnusedInputError, match=r"y, is not used(.|\n)*test_function.py"):
        function([x, y], x + 1)
    with pytest.warns(UserWarning, match="y, is not used"):
        function([x, y], x + 1, on_unused_input="warn")
    assert function([x, y], x + 1, on_unused_input="ignore")(X, []).tolist() == [2, 3, 4]
    for inputs in (x, [shared(1.0)], [st.constant(1.0)], [X]):
        with pytest.raises(TypeError, match="input"):
            function(inputs, x)
    with pytest.raises(ValueError, match="2 times"):
        function([x, x], x)


def test_an_intermediate_variable_can_be_an_input(function):
    middle = st.exp(x)
    assert function([middle], middle + 1)(X).tolist() == [2, 3, 4]


def test_givens(function):
    table = shared(np.arange(6.0))
    f = function([k], x.sum(), givens={x: table[k : k + 2]})
    assert (f(0), f(4)) == (1, 9)
    assert function([x], table + 1, givens=[(table, x)])(X).tolist() == [2, 3, 4]
    assert function([], x - y, givens={x: X, y: table[:3]})().tolist() == [1, 1, 1]


def test_updates_all_read_the_old_state(function):
    first, second = shared(0, "first"), shared(1, "second")
    step = function([], first, updates=[(first, second), (second, first + second)])
    assert [int(step()) for _ in range(8)] == [0, 1, 1, 2, 3, 5, 8, 13]
    first.set_value(100)
    assert step() == 100


def test_an_update_may_change_a_length_that_is_not_declared(function):
    free, fixed = shared(X), shared(X, shape=[3])
    f = function([x], updates={free: st.concatenate([free, x]), fixed: x})
    f(X)
    with pytest.raises(ValueError, match="must have length 3"):
        f(X[:2])
    assert (free.get_value().tolist(), fixed.get_value().tolist()) == ([1, 2, 3] * 2, [1, 2, 3])


def test_unfit_updates(function):
    state = shared(X.astype("float32"), "state")
    for updates in ({x: x}, {state: state.sum()}, {state: state + x}):
        with pytest.raises(TypeError, match="update"):
            function([x], x, updates=updates)
    with pytest.raises(ValueError, match="two updates"):
        function([], updates=[(state, state), (state, state + 1)])


def test_default_updates(function):
    count = shared(0)
    count.default_update = count + 1
    for options, expected in [
        ({}, 1),
        ({"no_default_updates": True}, 1),
        ({"no_default_updates": [count]}, 1),
        ({"updates": {count: count + 10}}, 11),
    ]:
        function([], count * 2, **options)()
        assert count.get_value() == expected


def test_borrowing():
    array = np.ones(3)
    assert shared(array, borrow=True).get_value(borrow=True) is array
    assert not np.shares_memory(shared(array).get_value(borrow=True), array)
    assert not np.shares_memory(shared(array, borrow=True).get_value(), array)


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
    f = function([x], [*outputs, Twice()(x)], updates={state: double})
    argument = X.copy()
    arrays = [argument, constant.data, state.get_value(borrow=True)]
    for _ in range(2):
        results = f(argument)
        assert all(result.flags.writeable for result in results)
        arrays += [*results, state.get_value(borrow=True)]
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
        matrix.tolist(),
        matrix[:0],
        matrix.view(type("Subclass", (np.ndarray,), {})),
    ]:
        assert_array_equal(f(argument), np.asarray(argument, "float64") * 2, strict=True)


def test_a_wrong_argument_is_named_with_its_line(function):
    weights, line = st.fvector("weights", shape=[3]), here()
    f = function([weights], weights + 1)
    for argument, error in [
        (np.ones((3, 1), "float32"), TypeError),
        (1.0, TypeError),
        (np.ones(3), TypeError),
        (["a", "b", "c"], TypeError),
        (None, TypeError),
        (np.ones(3, "complex64"), TypeError),
        (np.ones(4, "float32"), ValueError),
    ]:
        with pytest.raises(error, match=f"weights.*{line}"):
            f(argument)
    lossy = function([weights], weights + 1, allow_input_downcast=True)
    assert_array_equal(lossy(X), np.float32([2, 3, 4]), strict=True)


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


def test_every_way_to_broadcast(function):
    """There are more of them than the variants that are compiled."""
    other = st.dmatrix()
    product = m * other
    f = function([m, other], [product, grad(product.sum(), m)])
    for ones in np.ndindex(2, 2, 2, 2):
        shapes = np.where(ones, 1, [3, 4, 3, 4]).reshape(2, 2)
        left, right = (np.arange(1.0, shape.prod() + 1).reshape(shape) for shape in shapes)
        spread = np.broadcast_to(right, (left * right).shape)
        slope = spread.sum(tuple(np.flatnonzero(ones[:2])), keepdims=True)
        assert_lists_equal(f(left, right), [(left * right).tolist(), slope.tolist()])
    with pytest.raises(ValueError, match="broadcast"):
        f(np.ones((3, 4)), np.ones((3, 2)))


def test_source_and_explain():
    secret = st.dvector("a_name'\nof the user")
    f = symgrad.function([secret], st.exp(Twice()(secret)).sum())
    assert "exp(" in f.source and "a_name" not in f.source
    compile(f.source, "kernels", "exec")
    first, second = (line for line in f.explain().splitlines() if line[0].isdigit())
    assert "Python: Twice" in first and "exp, sum" in second
    assert "exp" in symgrad.function([x], st.exp(x), "FAST_COMPILE").explain()


def test_new_sizes_compile_nothing():
    f = symgrad.function([m, x], (m * x).sum(0))
    f(np.ones((10**5, 3)), X)
    loaded = len(linking._addresses)
    for rows, columns in [(0, 3), (1, 1), (7, 0), (500, 501), (2, 10**5)]:
        assert_array_equal(f(np.ones((rows, columns)), np.ones(columns)), [rows] * columns)
    assert (len(f._runner.variants), len(linking._addresses)) == (1, loaded)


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
    tracemalloc.start()
    try:
        memory, counts = zip(calls(20), calls(200), calls(200), strict=True)
    finally:
        tracemalloc.stop()
    assert counts[0] == counts[1] == counts[2]
    # A leak shows in both stretches. An older table that is rebuilt, and so traced, shows in one.
    assert np.diff(memory).min() < 200 * 16  # Less than the smallest object a round.


def test_a_function_and_its_results_are_freed(function):
    f = function([x], x + 1)
    reference = weakref.ref(f(X))
    assert reference() is None
    reference = weakref.ref(f)
    del f
    gc.collect()
    assert reference() is None


def test_pickling_keeps_the_state_and_the_signature(function):
    count = shared(10.0)
    f = function([x, In(k, value=2)], {"out": x * k + count}, updates={count: count + 1})
    f(X)
    copy, copied_count = pickle.loads(pickle.dumps((f, count)))
    assert copy(x=X)["out"].tolist() == [13, 15, 17]
    assert (copied_count.get_value(), count.get_value()) == (12, 11)
