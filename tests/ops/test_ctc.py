"""The CTC loss, against the enumeration of its paths and against closed forms."""

import functools
import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad.gradient import GradNotImplementedError
from tests.support.layer_references import ctc_by_paths
from tests.support.modes import assert_undefined, in_both_modes
from tests.support.op_table.case import real


def graph(dtype="float64", integers="int64"):
    inputs = [st.tensor3("x", dtype), st.matrix("labels", integers), st.vector("lengths", integers)]
    return inputs, st.nnet.ctc(*inputs)


@functools.cache
def with_gradient(mode, dtype="float64"):
    inputs, costs = graph(dtype)
    return symgrad.function(inputs, [costs, symgrad.grad(costs.sum(), inputs[0])], mode)


@in_both_modes
@pytest.mark.parametrize("spread", [1, 500])
def test_every_short_labelling_at_every_length(mode, spread):
    """Among them are repeats, padding in any place, no labels, no steps and too few steps."""
    rows = list(itertools.product([-1, 1, 2], repeat=3))
    labels, lengths = np.array(rows * 6), np.arange(6).repeat(len(rows))
    x = spread * real(5, len(labels), 3)
    x[np.arange(5)[:, None] >= lengths] = np.nan
    expected = ctc_by_paths(x, labels, lengths)
    assert np.isinf(expected[0]).any()
    for pair in zip(with_gradient(mode)(x, labels, lengths), expected, strict=True):
        assert_allclose(*pair, rtol=1e-12, atol=1e-14 * spread)


@in_both_modes
def test_ruled_out_symbols_and_nan(mode):
    x, labels, lengths = real(4, 3, 3).copy(), np.array([[1, 2]] * 3), np.array([4] * 3)
    x[1, 0, 0] = x[:, 1, 2] = -np.inf
    expected = ctc_by_paths(x, labels, lengths)
    x[2, 2, 1] = expected[0][2] = expected[1][:, 2] = np.nan
    costs, slopes = with_gradient(mode)(x, labels, lengths)
    assert_allclose(costs, expected[0], rtol=1e-13)
    assert_allclose(slopes[:, :2], expected[1][:, :2], atol=1e-14)
    assert costs[1] == np.inf and np.isnan(slopes[2, 2]).all()


def test_long_float32_sequences():
    steps, count, alphabet = 3000, 200, 5
    x = np.stack([np.zeros((steps, alphabet)), 10 * real(steps, alphabet)], 1).astype("float32")
    labels, lengths = np.tile(1 + np.arange(count) % 4, (2, 1)), np.array([steps] * 2)
    costs, slopes = with_gradient("FAST_RUN", "float32")(x, labels, lengths)
    paths = math.comb(steps + count, 2 * count)  # All are equally likely in the first sequence.
    assert_allclose(costs[0], steps * math.log(alphabet) - math.log(paths), rtol=2e-7)
    expected = with_gradient("FAST_COMPILE")(x, labels, lengths)
    assert costs.dtype == slopes.dtype == "float32"
    assert_allclose(costs, expected[0], rtol=2e-7)
    assert_allclose(slopes, expected[1], atol=2e-5)


def test_each_sequence_takes_its_own_output_gradient():
    inputs, costs = graph()
    slope = symgrad.grad((costs * [2, -3]).sum(), inputs[0])
    arguments = real(4, 2, 3), np.array([[1, 1], [2, -1]]), np.array([4, 3])
    result = symgrad.function(inputs, slope, "FAST_COMPILE")(*arguments)
    assert_allclose(result, ctc_by_paths(*arguments)[1] * [[2], [-3]], atol=1e-14)


def test_one_pass_computes_what_is_needed():
    alone, both = symgrad.function(*graph()), with_gradient("FAST_RUN")
    arguments = real(4, 2, 3), [[1, 1], [2, -1]], [4, 3]
    assert_array_equal(alone(*arguments), both(*arguments)[0])
    assert alone.source.count("call(") == both.source.count("call(") == 1
    assert "posterior" in both.source and "posterior" not in alone.source
    assert "Python" not in both.explain()


@in_both_modes
@pytest.mark.parametrize(("steps", "batch", "width"), [(0, 2, 0), (3, 0, 2), (3, 2, 0)])
def test_empty_arrays(mode, steps, batch, width):
    arguments = real(steps, batch, 3), np.ones((batch, width), int), np.full(batch, steps)
    for pair in zip(with_gradient(mode)(*arguments), ctc_by_paths(*arguments), strict=True):
        assert_allclose(*pair, atol=1e-14, strict=True)


@pytest.mark.parametrize(
    ("labels", "lengths", "error", "message"),
    [
        ([[1, 3]], [4], IndexError, "beyond the alphabet of 3"),
        ([[1, 2**32 + 1]], [4], IndexError, "beyond the alphabet of 3"),
        ([[0, 1]], [4], ValueError, "blank"),
        ([[1, 2]], [5], ValueError, "beyond the 4 steps"),
        ([[1, 2]], [-1], ValueError, "negative"),
        ([[1], [2]], [4], ValueError, "hold 1 sequences, but labels has 2"),
        ([[1]], [4, 4], ValueError, "hold 1 sequences, but input_lengths has 2"),
    ],
)
def test_bad_input(labels, lengths, error, message):
    with pytest.raises(error, match=message):
        st.nnet.ctc(st.tensor3(shape=(4, 1, 3)), labels, lengths)
    for mode in ("FAST_COMPILE", "FAST_RUN"):
        with pytest.raises(error, match=f"(?s)ctc: .*{message}.*test_ctc.py"):
            with_gradient(mode)(real(4, 1, 3), labels, lengths)


@in_both_modes
def test_a_huge_unsigned_label_is_not_padding(mode):
    function = symgrad.function(*graph(integers="uint64"), mode)
    with pytest.raises(IndexError, match="beyond the alphabet"):
        function(real(4, 1, 3), np.array([[2**64 - 1]], "uint64"), np.array([4], "uint64"))


def test_wrong_types():
    (x, labels, lengths), _ = graph()
    for arguments in [(x[0], labels, lengths), (x, labels / 2, lengths), (x, labels, 4)]:
        with pytest.raises(TypeError, match=r"ctc's \w+ must be"):
            st.nnet.ctc(*arguments)


def test_missing_gradients():
    inputs, costs = graph()
    for argument in inputs[1:]:
        assert_undefined(inputs, costs.sum(), argument, "ctc")
    with pytest.raises(GradNotImplementedError, match="first derivative only"):
        symgrad.grad(symgrad.grad(costs.sum(), inputs[0])[0, 0, 0], inputs[0])
