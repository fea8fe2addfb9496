"""Thin arrays, strided ones and those with few rows take other paths, to the same results."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from tests.support.bounds.build import checked
from tests.support.children import in_child

THIN = {
    "row sums": lambda m, x: x.sum(1),
    "column sums": lambda m, x: (x * x).sum(0),
    "a sum and a map": lambda m, x: m.exp(x - x.max(1, keepdims=True)) * x[0],
    "argmin": lambda m, x: x.argmin(1),
    "transposed": lambda m, x: x.T + 1,
    "joined": lambda m, x: m.concatenate([x, 2 * x[:, :1]], 1),
    "differences": lambda m, x: x[1:] - x[:-1, ::-1],
    "the middle axis": lambda m, x: x[:, None].repeat(3, 1).transpose(1, 0, 2).max(1),
}


@pytest.mark.parametrize("name", THIN)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_short_width_and_height(name, dtype):
    x, random = st.tensor(dtype=dtype, shape=(None, None)), np.random.default_rng(0)
    with checked():
        f = symgrad.function([x], THIN[name](st, x))
        for shape in [(rows, width) for rows in (2, 8, 9, 300, 40_001) for width in range(2, 11)]:
            data = random.integers(-9, 9, shape).astype(dtype)
            assert_allclose(f(data), THIN[name](np, data), rtol=1e-6)


@pytest.mark.parametrize("step", [2, 3, 4, 5, -2])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
def test_a_stride_reads_and_writes_only_its_items(step, dtype):
    x = st.tensor(dtype=dtype, shape=(None,))
    with checked():
        f = symgrad.function([x], [x[::step] + 1, x[::step].inc(x[::step])])
        for length in (*range(0, 140, 3), 33, 65, 127, 129):
            expected = (data := np.arange(length).astype(dtype) % 50).copy()
            expected[::step] *= 2
            for result, value in zip(f(data), (data[::step] + 1, expected), strict=True):
                assert_array_equal(result, value)


FEW_ROWS = """
m, t = st.dmatrix(), st.ftensor3()
programs = [
    ([m], m.sum(0), [(4, 300_001)]),
    ([m], st.special.softmax(m, 1) * m[0], [(1, 200_003)]),
    ([m], st.zeros_like(m)[[0, 0]].inc(st.exp(m[:2])), [(3, 100_001)]),
    ([t], st.tanh(t @ t.mT) @ t, [(1, 301, 200)]),
    ([t], st.sort(t * 2), [(1, 301, 200)]),
]
for inputs, output, shapes in programs:
    data = np.random.default_rng(0).normal(size=shapes[0]).astype(inputs[0].dtype) / 9
    f = symgrad.function(inputs, output)
    np.testing.assert_allclose(f(data), output.eval({inputs[0]: data}), rtol=1e-4, atol=1e-5)
    print(hashlib.sha256(f(data).tobytes()).hexdigest(), f.explain().count("tasks") > 0)
"""


def test_threads_share_the_work_within_few_rows_and_change_no_bit():
    one, three, eight = (in_child(FEW_ROWS, SYMGRAD_NUM_THREADS=count) for count in "138")
    assert one[::2] == three[::2] == eight[::2]
    assert set(three[1::2]) == {"True"}


def test_work_within_a_row_stays_in_bounds():
    x, data = st.dtensor3(), np.random.default_rng(0).normal(size=(1, 203, 1001))
    with checked():
        result = symgrad.function([x], st.special.softmax(x, 1) @ x.mT)(data)
    assert_allclose(result, scipy.special.softmax(data, 1) @ data.mT, atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "int16", "float64"])
def test_running_totals_along_every_axis(dtype):
    x, random = st.tensor(dtype=dtype, shape=(None,) * 3), np.random.default_rng(0)
    with checked():
        f = symgrad.function(
            [x], [x.cumsum(0), (x + 1).cumsum(1), x.cumprod(1), x.swapaxes(1, 2) + 1]
        )
        for shape in [(3, 5, 2), (2, 3, 300), (700, 3, 4), (0, 2, 3), (2, 0, 3), (2, 3, 0)]:
            a = random.integers(-3, 4, shape).astype(dtype)
            expected = a.cumsum(0), (a + 1).cumsum(1), a.cumprod(1), a.swapaxes(1, 2) + 1
            for result, value in zip(f(a), expected, strict=True):
                assert_array_equal(result, value, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "int64"])
def test_one_long_vector_is_sorted_in_parts(dtype):
    x, random = st.tensor(dtype=dtype, shape=(None,)), np.random.default_rng(0)
    f = symgrad.function([x], st.sort(x)), symgrad.function([x], st.argsort(x))
    odd = [np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf] if "float" in dtype else [0, 255]
    plain = random.integers(0, 200, 70_003).astype(dtype)
    mixed = np.where(plain < 90, random.choice(np.array(odd, dtype), len(plain)), plain)
    for data in (plain, mixed, np.zeros_like(plain), np.sort(plain), mixed[:3], mixed[:0]):
        order = np.argsort(data, kind="stable")
        assert f[0](data).tobytes() == data[order].tobytes()
        assert_array_equal(f[1](data), order)
