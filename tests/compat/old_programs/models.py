"""Small models in the old idiom, in float32. test_compat.py runs them after `install`."""

import pickle
from collections import OrderedDict

import numpy as np
import pytest
import theano
import theano.tensor as T
from scipy.signal import convolve2d
from scipy.special import expit, softmax
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.nnet import conv
from theano.tensor.shared_randomstreams import RandomStreams
from theano.tensor.signal import downsample


@pytest.fixture(autouse=True)
def single_precision():
    with theano.change_flags(floatX="float32"):
        yield


def weights(*shape):
    values = np.random.RandomState(sum(shape)).normal(0, 0.3, shape)
    return theano.shared(value=values.astype(theano.config.floatX), name="W", borrow=True)


def descent(cost, parameters, rate):
    gradients = T.grad(cost=cost, wrt=parameters)
    return [(p, p - rate * g) for p, g in zip(parameters, gradients, strict=True)]


def test_a_step_of_logistic_regression_on_a_shared_data_set():
    data, W = weights(8, 3), weights(3, 2)
    labels = np.arange(8) % 2
    targets = T.cast(theano.shared(labels.astype("float32"), borrow=True), "int32")
    x, y, index, rate = T.matrix("x"), T.ivector("y"), T.iscalar(), T.scalar("rate")
    p = T.nnet.softmax(T.dot(x, W))
    cost = -T.mean(T.log(p)[T.arange(y.shape[0]), y])
    rows = slice(index * 4, (index + 1) * 4)
    train = theano.function(
        inputs=[index, theano.Param(rate, default=0.5)],
        outputs=[theano.Out(cost, borrow=True), T.mean(T.neq(T.argmax(p, axis=1), y))],
        updates=descent(cost, [W], rate),
        givens={x: data[rows], y: targets[rows]},
    )
    batch, before = data.get_value()[4:], W.get_value(return_internal_type=True)
    chances = softmax(batch @ before, axis=1)
    loss, errors = train(np.int64(1))
    assert loss == pytest.approx(-np.log(chances[range(4), labels[4:]]).mean(), 1e-5)
    assert errors == (chances.argmax(1) != labels[4:]).mean()
    expected = before - 0.5 * batch.T @ (chances - np.eye(2)[labels[4:]]) / 4
    np.testing.assert_allclose(W.get_value(), expected, atol=1e-6)


def test_a_convolutional_network_learns_and_pickles():
    images, filters, b, W = weights(6, 64), weights(2, 1, 3, 3), weights(2), weights(18, 3)
    x = images.reshape((6, 1, 8, 8))
    maps = conv.conv2d(
        input=x, filters=filters, filter_shape=(2, 1, 3, 3), image_shape=(6, 1, 8, 8)
    )
    pooled = downsample.max_pool_2d(input=maps, ds=(2, 2), ignore_border=True)
    hidden = T.tanh(pooled + b.dimshuffle("x", 0, "x", "x")).flatten(2) / np.sqrt(2)
    cost = T.nnet.categorical_crossentropy(T.nnet.softmax(hidden.dot(W)), np.arange(6) % 3).mean()
    cost.tag.note = "kept out of the way"
    train = theano.function([], cost, updates=descent(cost, [filters, b, W], 1.0))
    costs = [train() for _ in range(40)]
    assert costs[-1] < costs[0] / 3
    copy, activation = pickle.loads(pickle.dumps((train, T.nnet.softmax)))
    assert copy() == train()
    assert activation is T.nnet.softmax


def test_a_denoising_autoencoder_learns():
    data = theano.shared(np.eye(4, dtype="float32").repeat(2, axis=1))
    W, stream = weights(8, 5), RandomStreams(np.random.RandomState(0).randint(2**30))
    kept = stream.binomial(size=data.shape, n=1, p=1 - 0.1, dtype=theano.config.floatX)
    z = T.nnet.sigmoid(T.dot(T.nnet.sigmoid(T.dot(kept * data, W)), W.T))
    cost = T.mean(-T.sum(data * T.log(z) + (T.constant(1) - data) * T.log(1 - z), axis=1))
    train = theano.function([], cost, updates=descent(cost, [W], 1.0))
    costs = [train() for _ in range(80)]
    assert np.mean(costs[-10:]) < costs[0] / 2


@pytest.mark.parametrize("streams", [RandomStreams, MRG_RandomStreams])
def test_a_boltzmann_machine_lowers_the_energy_of_its_data(streams):
    data = theano.shared(np.tile(np.float32([1, 1, 0, 0]), (10, 1)))
    W, chain, stream = weights(4, 3), theano.shared(np.zeros((10, 4), "float32")), streams(1)

    def sample(field):
        return stream.binomial(size=field.shape, n=1, p=T.nnet.sigmoid(field), dtype="float32")

    def gibbs(visible):
        hidden = sample(T.dot(visible, W))
        return [hidden, sample(T.dot(hidden, W.T))]

    def energy(visible):
        return -T.sum(T.log(1 + T.exp(T.dot(visible, W))), axis=1).mean()

    [_, visibles], updates = theano.scan(gibbs, outputs_info=[None, chain], n_steps=2, name="gibbs")
    end = visibles[-1]
    gradient = T.grad(energy(data) - energy(end), W, consider_constant=[end])
    updates[W] = W - gradient * T.cast(0.3, dtype=theano.config.floatX)
    train = theano.function([], end, updates=updates + OrderedDict([(chain, end)]))
    samples = np.array([train() for _ in range(60)])
    assert abs(samples[-10:] - data.get_value()).mean() < 0.15


def test_a_masked_gated_recurrence():
    table, U = weights(5, 4), weights(2, 4)
    words, mask = T.matrix("words", dtype="int64"), T.matrix("mask", dtype=theano.config.floatX)
    steps, count = words.shape[0], words.shape[1]

    def step(m, x, h):
        z = T.dot(h, U) + x
        new = T.nnet.sigmoid(z[:, :2]) * T.tanh(z[:, 2:])
        return m[:, None] * new + (1.0 - m)[:, None] * h

    states, _ = theano.scan(
        step,
        sequences=[mask, table[words.flatten()].reshape([steps, count, 4])],
        outputs_info=[T.unbroadcast(T.alloc(np.asarray(0.0, "float32"), count, 2), 0)],
        n_steps=steps,
        allow_gc=False,
        profile=False,
        mode=theano.Mode(linker="cvm"),
    )
    given = np.array([[0, 1], [2, 3], [4, 0]]), np.float32([[1, 1], [1, 1], [1, 0]])
    h = np.zeros((2, 2))
    for row, m in zip(*given, strict=True):
        z = h @ U.get_value() + table.get_value()[row]
        h = np.where(m[:, None], expit(z[:, :2]) * np.tanh(z[:, 2:]), h)
    np.testing.assert_allclose(theano.function([words, mask], states[-1])(*given), h, atol=1e-6)


@pytest.mark.parametrize(
    ("axes", "summed", "shape"),
    [("per-activation", 0, (3, 2)), ("spatial", (0, 2), (1, 3, 1)), ([0, 1], (0, 1), (2,))],
)
def test_batch_normalisation(axes, summed, shape):
    x, gamma, old = weights(4, 3, 2), weights(*shape), abs(weights(*shape))
    results = T.nnet.bn.batch_normalization_train(x, gamma, -gamma, axes, 0.01, 0.25, old, old)
    results += (T.nnet.bn.batch_normalization_test(x, gamma, -gamma, old, old, axes, 0.01),)
    data = x.get_value()
    mean, variance = data.mean(summed, keepdims=True), data.var(summed, keepdims=True)
    scale, past = (item.eval().reshape(mean.shape) for item in (gamma, old))
    expected = [
        (data - mean) / np.sqrt(variance + 0.01) * scale - scale,
        mean.reshape(shape),
        (variance.reshape(shape) + 0.01) ** -0.5,
        (0.75 * past + 0.25 * mean).reshape(shape),
        (0.75 * past + 0.25 * data.var(summed, ddof=1, keepdims=True)).reshape(shape),
        (data - past) / np.sqrt(past + 0.01) * scale - scale,
    ]
    for result, wanted in zip(theano.function([], results)(), expected, strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-5, strict=True)


def test_layers_name_a_wrong_argument():
    x = T.tensor4()
    with pytest.raises(ValueError, match="not 'spacial'"):
        T.nnet.bn.batch_normalization_train(x, x, x, "spacial")
    with pytest.raises(ValueError, match="both running_mean and running_var"):
        T.nnet.bn.batch_normalization_train(x, x, x, running_mean=x)
    with pytest.raises(ValueError, match="needs a ratio"):
        T.nnet.abstract_conv.bilinear_upsampling(x)


def test_a_hierarchical_softmax():
    x, *parameters = weights(4, 5), weights(5, 3), weights(3), weights(3, 5, 2), weights(3, 2)
    data, W1, b1, W2, b2 = (item.get_value() for item in (x, *parameters))
    of_class = softmax(data @ W1 + b1, 1)
    expected = np.hstack([of_class[:, [k]] * softmax(data @ W2[k] + b2[k], 1) for k in range(3)])
    target = np.array([4, 0, 3, 3])
    whole = T.nnet.h_softmax(x, 4, 5, 3, 2, *parameters)
    picked = T.nnet.h_softmax(x, 4, 5, 3, 2, *parameters, target=target)
    np.testing.assert_allclose(whole.eval(), expected[:, :5], rtol=1e-5, strict=True)
    np.testing.assert_allclose(picked.eval(), expected[range(4), target], rtol=1e-5, strict=True)


def test_a_transposed_convolution():
    maps, filters = weights(1, 1, 2, 3), weights(1, 1, 3, 3)
    op = T.nnet.abstract_conv.AbstractConv2d_gradInputs(subsample=(2, 2), filter_flip=False)
    spread = np.kron(maps.get_value()[0, 0], [[1, 0], [0, 0]])[:-1, :-1]
    expected = convolve2d(spread, filters.get_value()[0, 0])
    np.testing.assert_allclose(op(filters, maps, (5, 7)).eval()[0, 0], expected, atol=1e-6)


@pytest.mark.parametrize(("ratio", "offset"), [(2, 0), (3, 1), (4, 1)])
def test_bilinear_upsampling(ratio, offset):
    def stretched(line):
        return np.interp(np.arange(line.size * ratio), np.arange(line.size) * ratio + offset, line)

    x = weights(2, 1, 3, 4)
    expected = np.apply_along_axis(stretched, 2, np.apply_along_axis(stretched, 3, x.get_value()))
    result = T.nnet.abstract_conv.bilinear_upsampling(x, ratio).eval()
    np.testing.assert_allclose(result, expected.astype("float32"), atol=1e-6, strict=True)
