"""Masks and labels in `attention` and `cross_entropy`, and the options of other layers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import symgrad
import symgrad.tensor as st
from symgrad.ir.expressions import Buffer
from symgrad.tensor import nnet
from tests.support.layer_references import attended
from tests.support.modes import MODES
from tests.support.op_table.case import real, truth

Q, K, V = real(2, 3, 4, 5), real(2, 1, 6, 5), real(6, 2)
SEEN = truth(2, 1, 4, 6) & (np.arange(4) != 2)[:, None]


@pytest.mark.parametrize(
    "mask", [SEEN, SEEN[0, 0, 0], SEEN[:, :, :1], np.where(SEEN, real(3, 1, 6), -np.inf)]
)
def test_masks(mask):
    q = st.dtensor4()
    result = nnet.attention(q, K, V, mask, causal=True, scale=0.3)
    f = symgrad.function([q], [result, symgrad.grad(result.sum(), q)], "FAST_COMPILE")
    value, slope = f(Q)
    assert_allclose(value, attended(Q, K, V, mask, True, 0.3), rtol=1e-12)
    step = 1e-6 * real(*Q.shape, seed=1)
    up, down = (attended(Q + x, K, V, mask, True, 0.3).sum() for x in (step, -step))
    assert_allclose((slope * step).sum(), (up - down) / 2, rtol=1e-6)


def test_a_mask_of_integers_is_refused():
    with pytest.raises(TypeError, match="bools"):
        nnet.attention(Q, K, V, SEEN * 1)


def test_long_attention_keeps_no_square():
    inputs = [st.tensor(dtype="float32", shape=(2, 2, 1100, 4)) for _ in range(3)]
    mask = st.tensor(dtype="bool", shape=(2, 1, 1100, 1100))
    result = nnet.attention(*inputs, mask, causal=True)
    f = symgrad.function([*inputs, mask], [result, *symgrad.grad(result.sum(), inputs)])
    steps = f._runner.current.compilation().steps
    buffers = [x for step in steps for x in getattr(step, "arguments", ()) if isinstance(x, Buffer)]
    kept = [x.size for x in buffers if x.storage.name == "TEMPORARY" and isinstance(x.size, int)]
    assert max(kept) < 1100**2 / 8
    arrays, seen = [real(2, 2, 1100, 4, seed=n, dtype="float32") for n in range(3)], truth(1100)
    seen = np.broadcast_to(seen[:, None] & seen, mask.type.shape)
    value, *slopes = f(*arrays, seen)
    expected = attended(*(x[1, 1] * np.float64(1) for x in arrays), seen[1, 0], True)
    assert_allclose(value[1, 1], expected, atol=1e-5)
    assert np.isfinite(slopes).all()


@pytest.mark.parametrize("mode", MODES)
def test_ignored_and_bad_labels(mode):
    x, labels = st.dmatrix(), st.lvector()
    loss = nnet.cross_entropy(x, labels, ignore_index=-100)
    f = symgrad.function([x, labels], [loss, symgrad.grad(loss.sum(), x)], mode)
    logits = np.array([[1e9, 1e9 + 1, -np.inf], [np.nan, 0, np.inf]])
    value, slope = f(logits, [1, -100])
    assert_allclose(value, [np.log1p(np.exp(-1)), 0])
    assert_allclose(slope, np.array([[1, -1, 0], [0, 0, 0]]) * special.expit(-1))
    for label in (3, -1):
        with pytest.raises(IndexError, match="label"):
            f(logits, [0, label])
    with pytest.raises(ValueError, match="labels"):
        f(logits, [0])


def test_labels_may_be_probabilities():
    chances = special.softmax(Q[1], -1)
    expected = -(chances * special.log_softmax(Q[0], -1)).sum(-1)
    assert_allclose(nnet.cross_entropy(Q[0], chances).eval(), expected)


def test_silu_at_the_ends():
    x = st.dvector()
    f = symgrad.function([x], [y := nnet.silu(x), symgrad.grad(y.sum(), x)], "FAST_COMPILE")
    assert_allclose(f([-np.inf, 0, np.inf]), [[0, 0, np.inf], [0, 0.5, 1]])


def test_groups_must_be_equal():
    with pytest.raises(ValueError, match="equal groups"):
        nnet.group_norm(Q, 2).eval()


def test_conv1d_with_all_its_options():
    x, w = real(1, 2, 7), real(2, 1, 2)
    result = nnet.conv1d(x, w, 1, 2, False, 3, 2).eval()
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1)])
    assert_allclose(result, padded[..., :-3:2] * w[..., 0] + padded[..., 3::2] * w[..., 1])
