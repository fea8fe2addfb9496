"""Convolutions large enough for every path of their routines, against SciPy and the adjoints."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from tests.support.image_references import conv2d

# Images, their channels and sides, and then the filters and their sides.
SIZES = [
    (1, 1, 1, 700, 1, 1, 31),
    (2, 1, 20, 70, 2, 3, 3),
    (3, 2, 9, 11, 7, 2, 3),
    (2, 31, 7, 7, 8, 3, 3),
    (5, 3, 30, 29, 3, 5, 4),
    (7, 1, 4, 3, 140, 2, 1),
    (1, 1, 40, 45, 3, 18, 17),
    (0, 2, 5, 5, 3, 2, 2),
    (2, 0, 5, 5, 3, 2, 2),
    (2, 2, 5, 5, 0, 2, 2),
]
OPTIONS = [
    {"border_mode": "valid"},
    {"border_mode": "half", "num_groups": 2},
    {"border_mode": "full", "subsample": (2, 2)},
    {"border_mode": (1, 4), "subsample": (2, 3), "filter_dilation": (2, 1)},
    {"border_mode": (3, 0), "subsample": (3, 1), "filter_dilation": (1, 2)},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_maps_and_both_gradients(options, dtype):
    x, w, g = (st.tensor(dtype=dtype, shape=(None,) * 4) for _ in range(3))
    maps = st.nnet.conv2d(x, w, **options)
    f = symgrad.function([x, w, g], [maps, *symgrad.gradient.Lop(maps, [x, w], g)])
    random, groups = np.random.default_rng(0), options.get("num_groups", 1)
    for batch, channels, height, width, count, *taps in SIZES:
        shapes = (batch, channels * groups, height, width), (count * groups, channels, *taps)
        # Small integers, so that every sum is exact.
        images, filters, other_images, other_filters = (
            random.integers(-3, 4, shape).astype(dtype) for shape in shapes * 2
        )
        expected = conv2d(images, filters, **options)
        weights = random.integers(-3, 4, expected.shape).astype(dtype)
        result, by_images, by_filters = f(images, filters, weights)
        assert_allclose(result, expected, rtol=0)
        for slope, other, moved in [
            (by_images, other_images, conv2d(other_images, filters, **options)),
            (by_filters, other_filters, conv2d(images, other_filters, **options)),
        ]:
            assert (slope * other).sum(dtype="float64") == (moved * weights).sum(dtype="float64")


def test_the_workspace_does_not_grow_with_the_images():
    x, w = st.ftensor4(), st.ftensor4()
    f = symgrad.function([x, w], st.nnet.conv2d(x, w, filter_flip=False))
    amounts = []
    for side in (64, 640):
        f(np.ones((1, 2, side, side), "float32"), np.ones((4, 2, 5, 5), "float32"))
        amounts.append(f.explain().partition("workspace")[2].splitlines()[0])
    assert amounts[0] == amounts[1]
