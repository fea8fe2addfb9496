"""Reading and writing through an index, against NumPy."""

import itertools

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.core.evaluator import Evaluator
from tests.support.modes import in_both_modes

BOUNDS = [None, -7, -4, -3, -1, 0, 1, 3, 4, 7]
STEPS = [None, 1, 2, 5, -1, -2, -5]
ENTRIES = [1, slice(None), slice(None, 0, -1), None, ..., [0, -1], np.array([[1], [0], [1]])]


def written(array, key, values, adds):
    result = array.copy()
    if adds:
        np.add.at(result, key, np.broadcast_to(values, array[key].shape))
    else:
        result[key] = values
    return result


def check_key(array, key, declared):
    x = st.tensor(dtype=array.dtype, shape=array.shape if declared else [None] * array.ndim)
    part = array[key]
    values = 100 + np.arange(part.size).reshape(part.shape)
    row = values.max(axis=tuple(range(values.ndim - 1)), initial=100)
    outputs = [x[key], x[key].set(values), x[key].inc(values), x[key].inc(row)]
    expected = [
        part,
        written(array, key, values, adds=False),
        written(array, key, values, adds=True),
        written(array, key, row, adds=True),
    ]
    for result, wanted in zip(Evaluator([x], outputs)([array]), expected, strict=True):
        assert result.shape == wanted.shape and np.array_equal(result, wanted), key
    if declared:
        assert outputs[0].type.shape == part.shape, key


@pytest.mark.parametrize(("count", "stride"), [(0, 1), (1, 1), (2, 1), (3, 1), (4, 5)])
def test_mixtures_of_entries(count, stride):
    array = np.arange(2 * 3 * 4 * 2).reshape(2, 3, 4, 2)
    for number, key in enumerate(list(itertools.product(ENTRIES, repeat=count))[::stride]):
        if sum(entry is ... for entry in key) < 2:
            check_key(array, key, declared=number % 2)


def test_an_empty_ellipsis_still_separates_index_arrays():
    check_key(np.arange(24).reshape(2, 3, 4), np.s_[:, [0, 1, 2], ..., [3, 2, 1]], declared=True)


@pytest.mark.parametrize(
    "key", [[], range(2), np.uint8(1), np.s_[: 10**30], np.s_[:, (0, 1)], np.zeros((0, 2), int)]
)
def test_other_spellings(key):
    check_key(np.arange(6).reshape(2, 3), key, declared=True)


@pytest.mark.parametrize("length", [0, 1, 4])
def test_every_fixed_slice(length):
    for bounds in itertools.product(BOUNDS, BOUNDS, STEPS):
        check_key(np.arange(length), slice(*bounds), declared=True)


@in_both_modes
@pytest.mark.parametrize("given", list(itertools.product([False, True], repeat=3))[1:], ids=str)
def test_every_symbolic_slice(given, mode):
    x, bounds = st.lvector("x"), st.lscalars("start", "stop", "step")
    part = x[slice(*(bound if used else None for bound, used in zip(bounds, given, strict=True)))]
    inputs = [x, *itertools.compress(bounds, given)]
    function = symgrad.function(inputs, [part, part.shape[0], part.inc(100 * part)], mode=mode)
    pairs = zip((BOUNDS, BOUNDS, STEPS), given, strict=True)
    choices = [values[1:] if used else [None] for values, used in pairs]
    for length, *values in itertools.product([0, 1, 3, 4], *choices):
        array, key = np.arange(1, length + 1), slice(*values)
        results = function(array, *itertools.compress(values, given))
        expected = [array[key], len(array[key]), written(array, key, 100 * array[key], adds=True)]
        assert all(map(np.array_equal, results, expected)), (length, key)


@in_both_modes
def test_an_index_out_of_range_is_an_index_error(mode):
    x, index, indices = st.dvector("x"), st.lscalar("i"), st.lvector("indices")
    for key, wrap in ((index, int), (indices, lambda place: [0, place])):
        for output in (x[key], x[key].set(1), symgrad.grad(x[key].sum(), x)):
            function = symgrad.function([x, key], output, mode=mode)
            for place in (3, -4, 2**32, -(2**63)):
                with pytest.raises(IndexError, match="out of bounds"):
                    function(np.ones(3), wrap(place))


def test_the_last_writer_gets_the_value_and_the_gradient():
    x, y = st.dvectors("x", "y")
    result = x[[1, 1, 2]].set(y)
    outputs = [result, *symgrad.grad(result @ np.array([1.0, 10.0, 100.0]), [x, y])]
    values = symgrad.function([x, y], outputs, mode="FAST_COMPILE")([1, 2, 3], [4, 5, 6])
    assert [value.tolist() for value in values] == [[1, 5, 6], [1, 0, 0], [0, 10, 100]]


def test_a_whole_selection_is_a_new_variable():
    x = st.dvector("x")
    for part in (x[:], x[...], x[()]):
        assert part is not x
        assert part.set(7).eval({x: [1, 2]}).tolist() == [7, 7]
    with pytest.raises(TypeError, match=r"x\[index\]"):
        st.set_subtensor(x, 0)


def test_values_may_have_extra_leading_axes_of_length_one():
    x = st.dvector("x")
    assert x[1:].set(np.ones((1, 1, 2))).eval({x: [5, 6, 7]}).tolist() == [5, 1, 1]


def test_parts_of_a_shape_are_weak():
    x = st.ftensor3("x")
    _, columns = x.shape[1:]
    assert {(x / length).dtype for length in (columns, x.shape[-1], x.shape[::-1][0])} == {
        "float32"
    }
    assert x.shape[0].set(9).eval({x: np.ones((2, 3, 4), "float32")}).tolist() == [9, 3, 4]


@pytest.mark.parametrize(
    ("dtype", "value", "error"),
    [
        ("float32", np.float64(1), TypeError),
        ("int8", np.int64(1), TypeError),
        ("int64", 0.5, TypeError),
        ("bool", 1, TypeError),
        ("int8", 300, OverflowError),
    ],
)
def test_writing_never_loses_precision(dtype, value, error):
    with pytest.raises(error, match=dtype):
        st.vector(dtype=dtype)[0].set(value)


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        ((0, 0, 0), IndexError, "too many indices"),
        ((..., ...), IndexError, "one ellipsis"),
        (1.0, IndexError, "must hold integers"),
        ([0.5], IndexError, "must hold integers"),
        (2, IndexError, "index 2 is out of bounds for axis 0"),
        (np.s_[:, [0, -4]], IndexError, "index -4 is out of bounds for axis 1"),
        (np.s_[0, [3]], IndexError, "index 3 is out of bounds"),
        (10**30, IndexError, "out of bounds"),
        (np.s_[::0], ValueError, "step"),
        (np.s_[:1.5], TypeError, "integer scalar"),
        (([0, 1], [0, 1, 2]), ValueError, "broadcast"),
        ("a", TypeError, "numeric"),
        (np.array([True, False, True]), IndexError, "length 2, but its boolean mask has 3"),
    ],
)
def test_bad_keys(key, error, message):
    with pytest.raises(error, match=message):
        st.matrix(shape=(2, 3))[key]
