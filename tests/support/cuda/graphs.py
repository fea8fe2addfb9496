"""A graph for each kind of kernel. Each takes a matrix, and a column's number for each row."""

import numpy as np

import symgrad
import symgrad.tensor as st


def _with_gradient(value, x):
    return [value, symgrad.grad((value * x).sum(), x)]


def _layer_norm(x, _):
    centred = x - x.mean(1, keepdims=True)
    return _with_gradient(centred / st.sqrt((centred**2).mean(1, keepdims=True) + 0.1), x)


def _extremes(x, _):
    x = st.pad(x, 1)
    return [x.max(), x.min(0), x.argmax(1), symgrad.grad((x * 0.3 + 1).max(1).sum(), x)]


def _gathers(x, labels):
    padded = st.concatenate([x, st.ones((x.shape[0], 1), x.dtype)], 1)
    picked = padded[st.arange(x.shape[0]), labels]
    return [picked, symgrad.grad((picked**2).sum(), x)]


def _rows(x, labels):
    return st.zeros((x.shape[1] + 1,) * 2, x.dtype)[labels, 1:]


def _narrow_scatter(x, labels):
    return [st.inc_subtensor(st.zeros(x.shape[1] + 1, "int8")[labels], labels.astype("int8"))]


GRAPHS = {
    "elementwise": lambda x, _: [st.tanh(x * 0.1 + 1) / 3, st.maximum(x.T, 0)],
    "sums": lambda x, _: [x.sum(), x.sum(0), (x * x).sum(1)],
    "many-totals": lambda x, _: [(x + k).sum(0) for k in range(6)] + [(x > 0).any(), (x > 0).sum()],
    "extremes": _extremes,
    "softmax": lambda x, _: _with_gradient(st.special.softmax(x, axis=1), x),
    "layer-norm": _layer_norm,
    "gathers": _gathers,
    "scatter-add": lambda x, labels: [st.inc_subtensor(_rows(x, labels), x)],
    "scatter-set": lambda x, labels: [st.set_subtensor(_rows(x, labels), x)],
    "narrow-scatter": _narrow_scatter,
    "running": lambda x, _: [st.cumsum(x, 1)],
}


def built(name, dtype="float64", shape=(None, None), **options):
    x, labels = st.tensor("x", dtype=dtype, shape=shape), st.lvector("labels")
    outputs = GRAPHS[name](x, labels)
    return symgrad.function([x, labels], outputs, on_unused_input="ignore", **options)


def arguments(shape, dtype="float64", is_spoilt=False):
    random = np.random.default_rng(shape)
    x = random.normal(size=shape).astype(dtype)
    if is_spoilt:
        x[0, -1], x[1, 0], x[-1, 1] = np.nan, np.inf, -np.inf
    return x, random.integers(-shape[1] - 1, shape[1] + 1, shape[0])


def assert_agree(results, references, tolerance=1e-11):
    for result, reference in zip(results, references, strict=True):
        np.testing.assert_allclose(result, reference, tolerance, tolerance, strict=True)
