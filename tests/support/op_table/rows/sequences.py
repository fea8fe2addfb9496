import numpy as np
from scipy import special

from tests.support.layer_references import attended, standardised
from tests.support.op_table.case import given, positive, real
from tests.support.op_table.rows.layers import X, layer


def by_labels(x, labels, ignore_index):
    return np.where(labels == ignore_index, 0, -special.log_softmax(x, -1)[range(3), labels])


def by_groups(x, count, scale):
    return standardised(x.reshape(len(x), count, -1), -1).reshape(x.shape) * scale


def convolved(x, w):
    return np.array([[sum(map(np.convolve, a, b, ["valid"] * len(a))) for b in w] for a in x])


CASES = [
    layer("silu", lambda x: x * special.expit(x), X),
    layer("rms_norm", lambda x, a, eps: x / np.sqrt((x**2).mean() + eps) * a, X[0], X[1], eps=0.1),
    layer("group_norm", by_groups, real(2, 6), 2, positive(6)),
    layer("conv1d", convolved, positive(2, 2, 4), positive(2, 2, 2)),
    layer("attention", attended, real(3, 2), real(4, 2), positive(4, 2), causal=True),
    layer("cross_entropy", by_labels, X, given([3, -1, 0]), ignore_index=-1),
]
