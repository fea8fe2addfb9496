"""Convolution, pooling, patches, sparse blocks, CTC and random draws."""

import numpy as np

import symgrad.tensor as st
from symgrad.gradient import disconnected_grad
from symgrad.graph import graph_inputs, graph_replace
from symgrad.tensor import nnet
from tests.support.programs.program import CALLS
from tests.support.programs.steps.common import step


def _pair(p, options):
    return p.choice(options), p.choice(options)


def _images(p, exact=False):
    x = p.pick(p.choice([4, 2]), exact, floats=True, most=40_000).variable
    return p.evaluated(st.shape_padleft(x, 4 - x.ndim) if x.ndim < 5 else x[0])


@step(3)
def convolve(p):
    x, groups = _images(p), p.choice([1, 1, 2])
    items = st.concatenate([x.variable, x.variable * 2], 1) if groups == 2 else x.variable
    sizes = zip(x.shapes, p.each([2, 1, 5]), p.each([1, 2, 3]), p.each([2, 1, 3]), strict=True)
    filters = p.input([(n * groups, shape[1], *window) for shape, n, *window in sizes], items.dtype)
    options = {
        "border_mode": p.choice(["half", "full", "valid", (2, 1)]),
        "filter_flip": p.chance(0.5),
        "filter_dilation": _pair(p, [1, 1, 2]),
        "num_groups": groups,
    }
    strides = _pair(p, [1, 1, 2, 3])
    result = nnet.conv2d(items, filters, subsample=strides, **options)
    if p.chance(0.25):
        shape = list(items.shape)
        return nnet.conv2d_transpose(result, filters, shape, input_dilation=strides, **options)
    return result


@step(2, rounds=True)
def pool(p):
    mode = p.choice(["sum", "max", "max", "average_inc_pad", "average_exc_pad"])
    x, ignore_border = _images(p, exact=mode == "max").variable, p.chance(0.5)
    window = p.integer([2, 3]), p.integer([2, 3])
    stride = _pair(p, [1, 2, 3]) if p.chance(0.5) else None
    pad = _pair(p, [0, 1]) if ignore_border else (0, 0)
    return nnet.pool_2d(x, window, ignore_border, stride, pad, mode)


@step(2)
def patches(p):
    x = _images(p).variable
    mode = p.choice(["ignore_borders", "valid", "half", "full", "wrap_centered"])
    window = _pair(p, [1, 3] if mode == "wrap_centered" else [2, 1, 3])
    if mode == "ignore_borders" and p.chance(0.5):
        return nnet.neibs2images(nnet.images2neibs(x, window, mode=mode), window, x.shape, mode)
    strides = _pair(p, [1, 2, 3]) if mode in ("ignore_borders", "wrap_centered") else (1, 1)
    return nnet.images2neibs(x, window, strides, mode)


@step(2)
def sparse_blocks(p):
    x = p.pick(3, floats=True, most=5000).variable
    h = p.evaluated(x[(0,) * (x.ndim - 3)] if x.ndim > 3 else x)
    rows, columns, width, window = (
        p.each([2, 1]),
        p.each([3, 1]),
        p.each([2, 17, 0]),
        p.each([2, 0]),
    )
    batch, depth = ([shape[axis] for shape in h.shapes] for axis in (0, 2))

    def shapes(*lengths):
        return list(zip(*lengths, strict=True))

    grid = p.input(shapes(rows, columns, depth, width), x.dtype)
    into = p.indices(rows, [shape[:2] for shape in h.shapes])
    out_of = p.indices(columns, shapes(batch, window))
    if p.chance(0.3):
        bias = p.input(shapes(columns, width), x.dtype)
        return nnet.sparse_block_dot(grid, h.variable, into, bias, out_of)
    out = p.input(shapes(batch, window, width), x.dtype)
    if p.chance(0.5):
        return nnet.sparse_block_outer(grid, h.variable, out, into, out_of, p.choice([1, 0.5]))
    return nnet.sparse_block_gemv(out, grid, h.variable, into, out_of)


@step(rounds=True)
def ctc(p):
    x = p.pick(3, floats=True, most=5000).variable
    x = p.evaluated(x[(0,) * (x.ndim - 3)] if x.ndim > 3 else x)
    contents, labels, lengths = p.contents, [], []
    for (times, batch, letters), most in zip(x.shapes, p.each([1, 2, 0, 9]), strict=True):
        lengths.append(contents.integers(times // 2, times + 1, batch))
        # Every second time may have to be a blank.
        counts = contents.integers(0, lengths[-1] // 2 + 1) * (letters > 1)
        drawn = contents.integers(1, max(letters, 2), (batch, most))
        labels.append(np.where(np.arange(most) < counts[:, None], drawn, -1))
    return nnet.ctc(st.sin(x.variable), p.given(labels, False), p.given(lengths, False))


@step(3, rounds=True)
def draw(p):
    """The state is an input, so that each call and each mode can be given the same one."""
    x = p.pick(exact=True, floats=True, most=20_000).variable
    stream, level = st.random.RandomStream(0), disconnected_grad(abs(st.floor(x)).astype("float64"))
    options = [
        lambda: x + stream.normal(size=x.shape, dtype=x.dtype),
        lambda: stream.uniform(-level, 1),
        lambda: stream.bernoulli(1 / (1 + level)),
        lambda: stream.integers(-3, p.integer([4, 100]), x.shape, p.choice(["int64", "int8"])),
        lambda: stream.exponential(level + 1),
        lambda: stream.gamma(level + 0.5),
        lambda: stream.beta(level + 0.5, 2.0),
        lambda: stream.poisson(level * 20),
        lambda: stream.binomial(level.astype("int64") * 40, 0.25),
        lambda: stream.categorical(np.array([0.25, 0.5, 0.25]), x.shape),
        lambda: x.flatten()[stream.permutation(x.size)],
        lambda: stream.multivariate_normal(np.zeros(2), np.array([[2, 1], [1, 2.0]]), x.shape),
        lambda: nnet.dropout(x, 0.25, stream),
    ]
    result = p.choice(options)()
    states = [root for root in graph_inputs([result]) if hasattr(root, "get_value")]
    samples = [p.contents.integers(2**63, size=(CALLS, 2)).astype("uint64") for _ in states]
    pairs = zip(states, samples, strict=True)
    return graph_replace(result, {old: p.given(list(new), False) for old, new in pairs})
