"""Max pooling shares a window's gradient among the tied items of the image, and not its padding."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad.graph import vectorize_graph
from tests.support.engines import built, everywhere

IMAGE = np.full((3, 5), -np.inf)
IMAGE[1:, 3] = 2
# The window, whether to ignore the border, the stride and the pad.
OPTIONS = [(2, True, 2, 1), (3, True, 1, 2), (2, False, 2, 0), (4, False, 3, 0)]


def shares(image, counts, size, step, pad):
    """The Jacobian, with an image for each window."""
    result = np.zeros((*counts, *image.shape))
    for place in itertools.product(*map(range, counts)):
        window = tuple(slice(max(at * step - pad, 0), at * step - pad + size) for at in place)
        tied = image[window] == image[window].max()
        result[place][window] = tied / tied.sum()
    return result


@everywhere
@pytest.mark.parametrize("options", OPTIONS[::3])
def test_both_modes_of_differentiation(engine, options):
    x, v = st.dmatrix(), st.dmatrix()
    y = st.nnet.pool_2d(x, *options)
    f = built(engine, [x, v], [symgrad.grad(y.sum(), x), symgrad.Rop(y, x, v)])
    direction = np.arange(15.0).reshape(3, 5)
    slope, tangent = f(IMAGE, direction)
    jacobian = shares(IMAGE, tangent.shape, options[0], *options[2:])
    assert_allclose(slope, jacobian.sum((0, 1)))
    assert_allclose(tangent, np.tensordot(jacobian, direction))


@pytest.mark.parametrize("options", OPTIONS)
def test_a_batch_that_is_made_afterwards(options):
    x, batch = st.fmatrix(), st.ftensor3()
    y = vectorize_graph(st.nnet.pool_2d(x, *options), {x: batch})
    images = np.stack([IMAGE, IMAGE[::-1, ::-1]]).astype("float32")
    values, slopes = built("FAST_COMPILE", [batch], [y, symgrad.grad(y.sum(), batch)])(images)
    for image, slope in zip(images, slopes, strict=True):
        jacobian = shares(image, values.shape[1:], options[0], *options[2:])
        assert_allclose(slope, jacobian.sum((0, 1)), 1e-6)


@everywhere
def test_the_lowest_integer(engine):
    x = st.bmatrix()
    outputs = [st.nnet.pool_2d(item, 2, True, pad=1) for item in (x, x.astype("float32"))]
    f = built(engine, [x], [outputs[0], *(symgrad.grad(y.sum(), x) for y in outputs)])
    image = np.full((2, 2), -128, "int8")
    value, of_integers, of_floats = f(image)
    assert_array_equal(value, image, strict=True)
    assert_array_equal([of_integers, of_floats], [np.zeros((2, 2)), np.ones((2, 2))])
