"""`function`: arguments, results, shared state, errors and memory, in both modes."""

import functools
import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad import In, grad, shared
from symgrad.graph import MissingInputError, UnusedInputError
from tests.support.programs.steps import Twice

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


def test_pickling_keeps_the_state_and_the_signature(function):
    count = shared(10.0)
    f = function([x, In(k, value=2)], {"out": x * k + count}, updates={count: count + 1})
    f(X)
    copy, copied_count = pickle.loads(pickle.dumps((f, count)))
    assert copy(x=X)["out"].tolist() == [13, 15, 17]
    assert (copied_count.get_value(), count.get_value()) == (12, 11)
