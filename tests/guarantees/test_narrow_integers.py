"""Narrow counts, offsets, labels and indices beside long arrays give the true value or an error."""

import math

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad import grad
from tests.support.engines import assert_like_numpy, built, everywhere
from tests.support.modes import run

LONG = np.arange(300.0) ** 2
NARROW = ["int8", "uint8", "int16", "uint64"]
# a is a long vector, b a narrow scalar near its limit, and c a vector of such numbers.
FORMULAS = [
    "n.roll(a, b)",
    "n.tile(a[:3], b)",
    "n.repeat(a[:3], b)",
    "n.repeat(a[:3], c)",
    "n.pad(a, (b, b), 'reflect')",
    "n.pad(a, (b, b), 'constant')",
    "n.diag(a[:3], b)[:3]",
    "n.diagonal(a[:2, None] + a, b)",
    "n.triu(a[:2, None] + a, b)",
    "n.tril(a[:2, None] + a, b)",
    "n.eye(2, a.shape[0], b)",
    "n.bincount(c, a[:3], a.shape[0])",
    "n.searchsorted(a, c)",
    "n.searchsorted(c[::-1], a.shape[0])",
    "n.interp(c, a, a)",
    "n.take(a, c, mode='wrap')",
    "n.take(a, c, mode='clip')",
    "n.take_along_axis(a, c, 0)",
    "n.diff(c, append=a.shape[0])",
    "n.einsum(',i', 100, c)",
    "n.einsum(',', a.shape[0], b)",
    "n.tensordot(b, a.shape[0], 0)",
    "n.outer(c, 100)",
    "n.var(a, ddof=b)",
    "n.linspace(0, 1, b)",
    "a[b:][::b]",
]


@pytest.mark.parametrize("dtype", NARROW)
def test_counts_offsets_and_indices(dtype):
    """NumPy is given the same numbers as int64, since it wraps or refuses some of its own."""
    top = min(np.iinfo(dtype).max, 255)
    narrow = [LONG, np.array(top, dtype), np.array([top, top - 1, 100], dtype)]
    inputs = [st.tensor(dtype=x.dtype, shape=(None,) * x.ndim) for x in narrow]
    for formula in FORMULAS:
        ours = eval(formula, {"n": st, **dict(zip("abc", inputs, strict=True))})
        expected = eval(formula, {"n": np, "a": LONG, "b": top, "c": narrow[2].astype("int64")})
        assert_allclose(run(inputs, ours, *narrow), expected, 1e-14, err_msg=formula)


@pytest.mark.parametrize("engine", ["FAST_RUN", "cuda"])
def test_the_least_int8_in_kernels(engine):
    formulas = ["n.roll(a, b)", "a[c]", "n.take(a, c, mode='clip')", "n.einsum(',i', 100, c)"]
    call = LONG, np.array(-128, "int8"), np.array([127, -128], "int8")
    assert_like_numpy(engine, formulas, call)


@everywhere
def test_a_shift_that_only_a_uint64_holds(engine):
    x, shift = st.dvector(), st.scalar(dtype="uint64")
    f = built(engine, [x, shift], [st.roll(x, shift), st.roll(x, 2**64 - 1)])
    assert_array_equal(f(LONG[:7], 2**64 - 1), [np.roll(LONG[:7], (2**64 - 1) % 7)] * 2)


@everywhere
def test_counts_whose_total_overflows(engine):
    x, counts, k = st.dvector(), st.lvector(), st.lscalar()
    f = built(engine, [x, counts], st.repeat(x, counts))
    for given in ([2**62] * 4, [2**63 - 1, 2**63 - 1, 3, 1]):
        with pytest.raises(ValueError, match="too long"):
            f(LONG[:4], given)
    for y in (st.repeat(x, k), st.tile(x, k), st.pad(x, (k, 3 * k)), st.split(x, [k] * 4, 4)[0]):
        f = built(engine, [x, k], y)
        for count in (2**62, 2**62 + 1):
            with pytest.raises((ValueError, MemoryError)):
                f(LONG[:4], count)


@everywhere
def test_draws_that_a_dtype_cannot_hold(engine):
    rng, p, n = st.random.RandomStream(0), st.dvector(), st.lscalar()
    last = built(engine, [p], rng.categorical(p, 2, dtype="int8"))
    assert_array_equal(last(np.eye(128)[-1]), np.int8([127, 127]), strict=True)
    shuffled = built(engine, [n], rng.permutation(n, dtype="uint8"))
    assert_array_equal(np.sort(shuffled(256)), np.arange(256, dtype="uint8"), strict=True)
    every = built(engine, [n], rng.binomial(n, 1, 2, dtype="int8"))
    assert_array_equal(every(127), np.int8([127, 127]), strict=True)
    for f, argument in [(last, np.eye(129)[-1]), (shuffled, 257), (every, 128)]:
        with pytest.raises(OverflowError, match="int8"):
            f(argument)


def test_other_results_that_a_dtype_cannot_hold():
    rng, x, c = st.random.RandomStream(0), st.dvector(), st.bvector()
    n = x.shape[0]
    refused = [
        lambda: rng.poisson(x, dtype="int16"),
        lambda: rng.poisson(x, dtype="bool"),
        lambda: rng.categorical((x / x.sum())[None], dtype="uint8"),
        lambda: rng.integers(n, dtype="uint8"),
        lambda: st.argtopk(x, 1, idx_dtype="uint8"),
        lambda: st.arange(n, dtype="uint8"),
        lambda: st.arange(0, -n, -1, dtype="int8"),
        lambda: st.arange(-1, 3, dtype="uint64"),
        lambda: st.pad(c, 1, constant_values=300),
        lambda: st.pad(c, 1, constant_values=n),
        lambda: st.full_like(c, n),
        lambda: st.fill_diagonal(c[None], n),
    ]
    for result in refused:
        with pytest.raises((OverflowError, ValueError), match=r"int|bool"):
            run([x, c], result(), LONG, [1])
    for bounds in [(256,), (255, -1, -1), (0, 300, 255), (999, 0), (0,)]:
        result = run([x], st.arange(*(0 * n + k for k in bounds), dtype="uint8"), LONG)
        assert_array_equal(result, np.uint8(range(*bounds)), strict=True)


@pytest.mark.parametrize("dtype", NARROW)
def test_labels_among_many_classes(dtype):
    x, labels = st.dmatrix(), st.vector(dtype=dtype)
    scores, given = np.cos(LONG * [[1], [2]]), np.array([127, 3], dtype)
    loss = st.nnet.categorical_crossentropy(st.nnet.softmax(x), labels).sum()
    one_step = st.nnet.ctc(x[None], labels[:, None], st.ones_like(labels)).sum()
    outputs = [st.to_one_hot(labels, x.shape[1]), grad(loss, x), grad(one_step, x)]
    hot, *slopes = run([x, labels], outputs, scores, given)
    assert_array_equal(hot, np.eye(300)[given])
    assert_allclose(slopes, [scipy.special.softmax(scores, 1) - hot] * 2)


def test_windows_and_blocks():
    x, k = st.dtensor4(), st.bscalar()
    image = np.arange(200.0 * 100).reshape(1, 1, 200, 100)
    patches = st.nnet.images2neibs(x, (k, k))
    means = st.nnet.pool_2d(x, k, mode="average_inc_pad")
    outputs = [st.nnet.neibs2images(patches, (k, k), x.shape), means, grad(patches.sum(), x)]
    restored, pooled, slope = run([x, k], outputs, image, 100)
    assert_array_equal(restored, image)
    assert_allclose(pooled.ravel(), image.reshape(2, -1).mean(1))
    assert_array_equal(slope, np.ones_like(image))

    rows, at = np.full((1, 1, 1), 100, "int8"), np.int8([[-128]])
    blocks = st.nnet.sparse_block_outer(x, rows, rows, at, 0 * at, alpha=100)
    expected = np.zeros((300, 1, 1, 1))
    expected[-128] = 100**3
    assert_array_equal(run([x], blocks, 0 * expected), expected)


@everywhere
def test_a_convolution_of_integers_wraps_as_their_sum_does(engine):
    x = st.tensor4(dtype="int32")
    items = np.int32([2**16 + 1, 2**15]).reshape(1, 1, 1, 2)
    result = built(engine, [x], st.nnet.conv2d(x, x, filter_flip=False))(items)
    assert result.item() == np.vdot(items, items)


def test_the_gradient_of_polygamma_at_the_greatest_int8():
    x, order = st.dscalar(), st.bscalar()
    slope = run([x, order], grad(st.polygamma(order, x), x), 40.0, 127)
    assert_allclose(slope, -math.factorial(128) * scipy.special.zeta(129, 40.0))


@everywhere
def test_special_functions_of_narrow_counts(engine):
    k, counts = st.bvector(), np.int8([40, 127])
    f = built(engine, [k], [st.gamma(k), st.special.xlogy(k, k)])
    expected = [scipy.special.gamma(counts * 1.0), counts * np.log(counts * 1.0)]
    assert_allclose(f(counts), expected, 1e-14, strict=True)


FLOATS = [
    "n.diff(a, prepend=0.1)",
    "n.pad(a, 1, constant_values=0.1)",
    "n.einsum(',i', 0.1, a)",
    "n.tensordot(a, 0.1, 0)",
    "n.outer(a, 0.1)",
    "n.interp(0.1, a, a, 0.1)",
    "n.searchsorted(a, 0.1)",
    "n.full_like(a, 0.1)",
    "n.nan_to_num(a / 0 * 0, nan=0.1)",
    "n.linspace(0.1, a, 3)",
    "n.var(a, ddof=0.1)",
    "n.isclose(a, 0.1, 0, 0)",
]
LAYERS = [
    (lambda x: st.nnet.squared_error(x, 0.3), lambda x: (x - 0.3) ** 2),
    (lambda x: st.nnet.absolute_error(0.3, x), lambda x: abs(x - 0.3)),
    (
        lambda x: st.nnet.binary_crossentropy(x, 0.3),
        lambda x: -0.3 * np.log(x) - 0.7 * np.log1p(-x),
    ),
    (lambda x: st.nnet.elu(-x, 0.3), lambda x: 0.3 * np.expm1(-x)),
    (lambda x: st.nnet.relu(-x, 0.3), lambda x: -0.3 * x),
    (
        lambda x: st.nnet.batch_norm(x, 0.3, 0.3, 0.7, 0.3, 0),
        lambda x: (x - 0.7) / 0.30001**0.5 * 0.3 + 0.3,
    ),
    (lambda x: st.linalg.kron(x, 0.3), lambda x: 0.3 * x),
    (lambda x: st.fill_diagonal(x[None, :1], 0.3), lambda x: 0 * x[None, :1] + 0.3),
]


@symgrad.config.change_flags(floatX="float32")
def test_python_floats_reach_a_float64_graph_whole():
    assert_like_numpy("FAST_COMPILE", FLOATS, (np.array([0.1, 0.25]),))
    x, given = st.dvector(), np.array([0.1, 0.25])
    for ours, expected in LAYERS:
        assert_allclose(run([x], ours(x), given), expected(given), 1e-14, strict=True)


@symgrad.config.change_flags(floatX="float32")
def test_python_floats_leave_a_float32_graph_as_it_is():
    x = st.fvector()
    results = [eval(formula, {"n": st, "a": x}) for formula in FLOATS if "interp" not in formula]
    results += [ours(x) for ours, _ in LAYERS]
    results.append(st.random.RandomStream(0).normal(x, 0.3))
    assert "float64" not in {result.dtype for result in results}
