"""Activations, normalisation and losses at their edges."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import symgrad
import symgrad.tensor as st
from symgrad.tensor import nnet
from tests.support.layer_references import standardised
from tests.support.modes import in_both_modes, with_derivatives
from tests.support.op_table.case import real, single, whole


def assert_orders(results, expected, atol=0):
    for place, result in enumerate(results):
        assert_allclose(result, expected[place % 3], 1e-13, atol, err_msg=str(divmod(place, 3)))


@in_both_modes
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_activations_far_from_zero(mode, dtype):
    x = st.vector("x", dtype)
    activations = [nnet.gelu(x), nnet.gelu(x, approximate=True), nnet.elu(x)]
    function = symgrad.function(
        [x], [item for y in activations for item in with_derivatives(y, x)], mode
    )
    far = np.array([1000, np.finfo(dtype).max, np.inf], dtype)
    assert_orders(function(far), [far, 1, 0])
    assert_array_equal(function(-far), np.outer([0, 0, 0, 0, 0, 0, -1, 0, 0], [1, 1, 1]))
    at_zero_and_nan = np.array(function(np.array([0, np.nan], dtype)))
    assert at_zero_and_nan.dtype == dtype
    assert_array_equal(at_zero_and_nan[1::3, 0], [0.5, 0.5, 1])
    assert np.isnan(at_zero_and_nan[::3, 1]).all()


def test_gelu_takes_no_word_for_true():
    with pytest.raises(TypeError, match="True or False"):
        nnet.gelu(st.vector(), "none")


@in_both_modes
def test_binary_crossentropy_of_a_sigmoid_is_stable(mode):
    x, t = st.dvectors("x", "t")
    spellings = [st.sigmoid(x), 1 / (1 + st.exp(-x)), st.exp(x) / (1 + st.exp(x))]
    spellings.append(st.sigmoid(x[:, None]).flatten())
    outputs = [
        item for p in spellings for item in with_derivatives(nnet.binary_crossentropy(p, t), x)
    ]
    z, y = (item.ravel() for item in np.meshgrid([-1000, -50, 0.5, 50, 1000], [0, 0.25, 1]))
    p, q = special.expit(z), special.expit(-z)
    loss = -y * special.log_expit(z) - (1 - y) * special.log_expit(-z)
    assert_orders(symgrad.function([x, t], outputs, mode)(z, y), [loss, (1 - y) * p - y * q, p * q])


@in_both_modes
@pytest.mark.parametrize("one_hot", [False, True])
def test_categorical_crossentropy_of_a_softmax_is_stable(mode, one_hot):
    z = np.array([[1000, -1000, 0], [1000, 999, -1000], [-1000, -1001, -1002], [0, -np.inf, 1]])
    labels, way = np.array([1, 2, 0, 2]), real(4, 3)
    x, t = st.dmatrix("x"), st.dmatrix("t") if one_hot else st.lvector("t")
    powers = [st.exp(x), st.exp(x - x.max(1, keepdims=True))]
    spellings = [nnet.softmax(x), *(item / item.sum(1, keepdims=True) for item in powers)]
    losses = [nnet.categorical_crossentropy(p, t) for p in spellings]
    function = symgrad.function(
        [x, t], [item for y in losses for item in with_derivatives(y, x, 2, way)], mode
    )
    p, rows = special.softmax(z, 1), np.eye(3)[labels]
    curvature = p * (way - (p * way).sum(1, keepdims=True))
    expected = [-special.log_softmax(z, 1)[range(4), labels], p - rows, curvature]
    assert_orders(function(z, rows if one_hot else labels), expected, atol=1e-15)


@in_both_modes
def test_a_zero_target_ignores_a_zero_probability(mode):
    p, t = st.dvectors("p", "t")
    losses = [nnet.binary_crossentropy(p, t), nnet.categorical_crossentropy(p, t)]
    function = symgrad.function(
        [p, t], [item for y in losses for item in with_derivatives(y, p)], mode
    )
    expected = [[0, 0], [1, -1], [1, 1], 0, [0, -1], [0, 1]]
    for pair in zip(function([0, 1], [0, 1]), expected, strict=True):
        assert_array_equal(*pair)
    wrong = function([0, 1], [1, 0])
    assert (wrong[0] == np.inf).all() and wrong[3] == np.inf


@in_both_modes
def test_labels_are_checked(mode):
    x, t = st.dmatrix("x"), st.lvector("t")
    loss = nnet.categorical_crossentropy(nnet.softmax(x), t)
    for output in (loss, symgrad.grad(loss.sum(), x)):
        function = symgrad.function([x, t], output, mode)
        assert len(function(real(0, 3), np.zeros(0, int))) == 0
        for label in (3, -1, 2**32):
            with pytest.raises(IndexError):
                function(real(2, 3), [0, label])
        with pytest.raises(ValueError):
            function(real(2, 3), [0, 1, 2])


def test_bad_targets_are_refused_when_the_graph_is_built():
    p = st.matrix(shape=(2, 3))
    for label in (3, -1):
        with pytest.raises(IndexError):
            nnet.categorical_crossentropy(p, [0, label])
    for target in (st.dvector(), st.lscalar(), st.tensor3()):
        with pytest.raises(TypeError, match="integer labels"):
            nnet.categorical_crossentropy(p, target)


@pytest.mark.parametrize("batch", [(), (2, 3)])
def test_labels_of_any_rank(batch):
    p, labels = real(*batch, 4, low=0.1, high=1.0), whole(*batch, low=0, high=3, dtype="uint8")
    expected = -np.log(np.take_along_axis(p, labels[..., None], -1))[..., 0]
    assert_allclose(nnet.categorical_crossentropy(p, labels).eval(), expected, 1e-14, strict=True)


def test_float32_is_kept():
    x = st.fmatrix()
    losses = [nnet.squared_error, nnet.absolute_error, nnet.binary_crossentropy]
    results = [loss(x, target) for loss in losses for target in (st.lmatrix(), 0.5, 1)]
    results += [nnet.categorical_crossentropy(x, target) for target in (st.lmatrix(), st.lvector())]
    results += [nnet.layer_norm(x, 2.0, 1), nnet.batch_norm(x, 2.0, 1, mean=0, variance=1.0)]
    assert [item.dtype for item in results] == ["float32"] * len(results)


def test_unsigned_errors_do_not_wrap():
    assert nnet.absolute_error(np.uint8(1), np.uint8(200)).eval() == 199


@in_both_modes
def test_normalisation_of_distant_constant_and_no_rows(mode):
    x = st.fmatrix("x")
    function = symgrad.function([x], [nnet.layer_norm(x), nnet.batch_norm(x, axis=0)], mode)
    data = np.concatenate([1000 + single(2, 3000), np.ones((1, 3000), "float32")])
    for result in function(data):
        assert_allclose(result, standardised(data.astype("float64"), 1), rtol=0, atol=1e-4)
    assert [item.shape for item in function(data[:0])] == [(0, 3000)] * 2


def test_bad_normalisation():
    x = st.tensor3(shape=(2, 3, 4))
    for layer in (nnet.layer_norm, nnet.batch_norm):
        with pytest.raises(np.exceptions.AxisError):
            layer(x, axis=3)
        with pytest.raises(ValueError, match="cannot be broadcast"):
            layer(x, np.ones(5))
    with pytest.raises(TypeError, match="both mean and variance"):
        nnet.batch_norm(x, mean=np.ones(3))
