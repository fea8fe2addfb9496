import itertools
import tracemalloc

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.gradient import GradUndefinedError, verify_grad
from tests.support import image_references as reference
from tests.support.modes import MODES
from tests.support.op_table.case import real, whole

x, w = st.dtensor4("x"), st.dtensor4("w")


def check(build, expected, *arrays, mode):
    """The value, and the gradients against the evaluator's, which face finite differences."""
    inputs = [x, w][: len(arrays)]
    output = build(*inputs)
    outputs = [output, *symgrad.grad((output**2).sum(), inputs)]
    results = symgrad.function(inputs, outputs, mode=mode)(*arrays)
    assert results[0].shape == expected.shape
    np.testing.assert_allclose(results[0], expected, atol=1e-12)
    if mode == "FAST_COMPILE":
        verify_grad(build, arrays, n_tests=1, rng=0, mode=mode)
    else:
        slopes = symgrad.function(inputs, outputs[1:], mode="FAST_COMPILE")(*arrays)
        for result, slope in zip(results[1:], slopes, strict=True):
            np.testing.assert_allclose(result, slope, atol=1e-12 * np.abs(slope).max(initial=1))


CONVOLUTIONS = [
    {"border_mode": "full", "filter_flip": False},
    {"border_mode": (2, 0), "subsample": (2, 3), "filter_dilation": (2, 1), "num_groups": 2},
    {"filter_dilation": (1, 5)},
]


@pytest.mark.parametrize("options", CONVOLUTIONS, ids=str)
def test_convolution(options):
    small = real(1, 2, 5, 6), real(4, 2 // options.get("num_groups", 1), 3, 2)
    large = real(40, 6, 19, 21), real(10, 6 // options.get("num_groups", 1), 3, 4)
    for mode, arrays in zip(MODES, (small, large), strict=True):
        expected = reference.conv2d(*arrays, **options)
        check(lambda *pair: st.nnet.conv2d(*pair, **options), expected, *arrays, mode=mode)


def test_convolution_of_integers_and_of_no_images():
    arrays = whole(2, 2, 4, 4), whole(3, 2, 2, 2)
    result = st.nnet.conv2d(*arrays).eval()
    assert result.dtype == "int64" and (result == reference.conv2d(*arrays)).all()
    check(
        st.nnet.conv2d, np.zeros((0, 3, 3, 3)), real(0, 2, 4, 4), real(3, 2, 2, 2), mode="FAST_RUN"
    )


def test_the_workspace_of_a_convolution_does_not_grow_with_the_batch():
    g = st.dtensor4("g")
    maps = st.nnet.conv2d(x, w, border_mode="half")
    f = symgrad.function([x, w, g], [maps, *symgrad.Lop(maps, [x, w], g)])
    extra = []
    for count in (100, 400):
        images = np.ones((count, 4, 16, 16))
        f(images[:8], np.ones((4, 4, 5, 5)), images[:8])
        tracemalloc.start()
        results = f(images, np.ones((4, 4, 5, 5)), images)
        extra.append(tracemalloc.get_traced_memory()[1] - sum(item.nbytes for item in results))
        tracemalloc.stop()
    assert extra[1] < extra[0] + 100_000


POOLS = [
    ((2, 2), True),
    ((3, 2), False, (2, 3)),
    ((2, 3), False, (3, 1)),
    ((4, 3), True, (2, 2), (2, 1)),
]


@pytest.mark.parametrize("kind", ["max", "sum", "average_inc_pad", "average_exc_pad"])
def test_pooling(kind):
    for place, arguments in enumerate(POOLS):
        mode, images = MODES[place == len(kind) % 4], real(1, 2, 7, 8)
        expected = reference.pool_2d(images, *arguments, mode=kind)
        check(
            lambda x, at=arguments: st.nnet.pool_2d(x, *at, mode=kind), expected, images, mode=mode
        )


def test_ties_in_a_pool_share_the_gradient():
    gradient = symgrad.grad(st.nnet.pool_2d(x, (2, 2)).sum(), x)
    assert (gradient.eval({x: [[[[1, 1], [1, 0]]]]}) == [[[[1 / 3, 1 / 3], [1 / 3, 0]]]]).all()


@pytest.mark.parametrize("kind", ["valid", "ignore_borders", "half", "full", "wrap_centered"])
def test_patches(kind):
    step = (3, 3) if kind in ("ignore_borders", "wrap_centered") else (2, 1)
    for mode in MODES:
        expected = reference.images2neibs(images := real(2, 1, 7, 5), (3, 3), step, kind)
        check(lambda x: st.nnet.images2neibs(x, (3, 3), step, kind), expected, images, mode=mode)


def test_the_shape_and_step_of_patches_have_no_gradient():
    pair = st.lvector("shape"), st.lvector("step")
    cost = st.nnet.images2neibs(x, *pair).sum()
    for variable in pair:
        with pytest.raises(GradUndefinedError, match="images2neibs"):
            symgrad.grad(cost, variable)
        with pytest.raises(GradUndefinedError, match="images2neibs"):
            symgrad.function([x, *pair], symgrad.grad(cost, variable, null_gradients="return"))


def test_padding_that_fills_half_a_vector_is_zero():
    images, filters = real(2, 2, 4, 2).astype("float32"), real(1, 2, 2, 5).astype("float32")
    inputs = [st.ftensor4(shape=(2, None, 4, 2)), st.ftensor4(shape=(None, 2, None, 5))]
    options = {"border_mode": "half", "subsample": (1, 2), "filter_dilation": (1, 2)}
    output = st.nnet.conv2d(*inputs, **options)
    plain, fast = (symgrad.function(inputs, output, mode)(images, filters) for mode in MODES)
    np.testing.assert_allclose(fast, plain, atol=1e-5)


REFUSED = [
    (lambda x: st.nnet.conv2d(x, np.ones((1, 3, 2, 2))), ValueError, "2 channels"),
    (lambda x: st.nnet.conv2d(x, np.ones((1, 2, 6, 2))), ValueError, "does not fit"),
    (lambda x: st.nnet.conv2d(x, np.ones((3, 1, 2, 2)), num_groups=2), ValueError, "groups"),
    (lambda x: st.nnet.conv2d_transpose(x, np.ones((2, 1, 2, 2)), (9, 9)), ValueError, "maps"),
    (lambda x: st.nnet.images2neibs(x, (2, 2)), TypeError, "do not tile"),
    (lambda x: st.nnet.images2neibs(x, (2, 3), mode="wrap_centered"), TypeError, "odd"),
    (lambda x: st.nnet.images2neibs(x, (2, 2), (0, 1)), ValueError, "positive"),
    (lambda x: st.nnet.pool_2d(x, (2, 2), True, pad=(2, 0)), ValueError, "less than the window"),
    (lambda x: st.nnet.pool_2d(x, (2, 2), pad=(1, 1)), ValueError, "ignore_border"),
    (lambda x: st.nnet.pool_2d(x, (2, 2), stride=(0, 1)), ValueError, "stride 0 must be pos"),
    (lambda x: st.nnet.pool_2d(x, 2, stride=-1), ValueError, "stride -1 must be positive"),
    (lambda x: st.nnet.pool_2d(x, 0), ValueError, "window 0 and"),
    (lambda x: st.nnet.pool_2d(x, 2, True, pad=-1), ValueError, "cannot be negative"),
    (lambda x: st.nnet.conv2d(x, x, border_mode=-1), ValueError, "padding cannot be negative"),
    (lambda x: st.nnet.conv2d_transpose(x, x, (2, 9, 9)), ValueError, "2 or 4 lengths"),
    (lambda x: st.nnet.neibs2images(x[0, 0], (1, 5), (1, 1, 4, 5)), ValueError, "4 patches"),
    (lambda x: st.nnet.neibs2images(x[0, 0], (1, 5), (1, 1, 5, 6)), ValueError, "5 long do not"),
    (lambda x: st.nnet.neibs2images(x[0], (1, 5), (1, 1, 5, 5)), TypeError, "the patches must"),
]


@pytest.mark.parametrize(("refused", "mode"), list(itertools.product(REFUSED, MODES)))
def test_what_does_not_fit_is_refused(refused, mode):
    build, error, words = refused
    with pytest.raises(error, match=words):
        build(st.dtensor4(shape=(1, 2, 5, 5)))
    with pytest.raises(error, match=words):
        symgrad.function([x], build(x), mode=mode)(np.ones((1, 2, 5, 5)))
