"""float32 terms that meet in one item keep their digits, whichever op adds them up."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad import grad
from tests.support.engines import built, everywhere
from tests.support.modes import in_both_modes

TENTH = np.float32(0.1)
COUNT = 3000  # Added one by one in float32, so many tenths are out by 1 part in 1e6 or more.
EPS = np.finfo("float32").eps


def tenths(*shape):
    return np.full(shape, TENTH)


def added(table, key, values):
    result = table.astype("float64")
    np.add.at(result, key, values.astype("float64"))
    return result.astype("float32")


@everywhere
def test_an_increment_rounds_once_for_tables_of_any_size(engine):
    table, values, index = st.fmatrix(), st.fmatrix(), st.lvector()
    slope = grad((table[index] * values).sum(), table)
    f = built(engine, [table, index, values], [table[index].inc(values), slope])
    random = np.random.default_rng(0)
    for rows, count in [(3, COUNT), (2500, 1000), (100, 1), (100, 0), (0, 0)]:
        start = random.integers(-9, 9, (rows, 2)).astype("float32") * -1  # It has some -0.0.
        at = np.where(random.random(count) < 0.9, -1, random.integers(rows or 1, size=count))
        result, gradient = f(start, at, tenths(count, 2))
        assert result.tobytes() == added(start, at, tenths(count, 2)).tobytes()
        assert_array_equal(gradient, added(0 * start, at, tenths(count, 2)), strict=True)


@everywhere
@pytest.mark.parametrize("shape", [(None,) * 4, (2, 40, 30, 1)])
def test_several_index_arrays_between_other_axes(engine, shape):
    x = st.tensor(dtype="float32", shape=shape)
    i, j = st.lmatrix(shape=(20, 1)), st.lvector(shape=(15,))
    f = built(engine, [x, i, j], x[:, i, j].inc(TENTH))
    start, rows, columns = tenths(2, 40, 30, 1), np.full((20, 1), 7), np.array([29] * 14 + [0])
    expected = added(start, (slice(None), rows, columns), TENTH)
    assert_array_equal(f(start, rows, columns), expected)


@in_both_modes
def test_ten_million_terms_in_one_row(mode):
    x, index = st.fvector(), st.bvector()
    f = symgrad.function([x, index], grad((x[index] * TENTH).sum(), x), mode)
    assert_allclose(f(tenths(2), np.ones(10**7, "int8")), [0, 1e6], EPS)


def test_rows_of_a_shared_table_are_summed_without_a_second_table():
    start = np.ones((100_000, 16), "float32")
    table, index = symgrad.shared(start), st.lvector()
    f = symgrad.function([index], [], updates={table: table[index].inc(TENTH)})
    f([])
    tracemalloc.start()
    f(np.full(COUNT, 5))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < start.nbytes / 4
    assert_array_equal(table.get_value(), added(start, np.full(COUNT, 5), TENTH))


def test_indices_that_cannot_repeat_are_not_widened():
    x, v, labels = st.fmatrix(), st.fvector(), st.lvector()
    picks = [x[st.arange(x.shape[0]), labels], x[np.arange(500), labels], x.diagonal(1), x[v > 0]]
    slopes = [grad((part**2).sum(), x) for part in picks]
    assert "float64" not in symgrad.function([x, v, labels], [*slopes, st.diag(v)]).source


@everywhere
def test_overlapping_windows_and_a_long_filter(engine):
    x, w, size = st.ftensor4(), st.ftensor4(), st.lscalar()
    pooled = st.nnet.pool_2d(x, (1, size), True, (1, 1), (0, 149), "sum")
    convolved = st.nnet.conv2d(x, w, border_mode="full")
    slopes = [grad((y * TENTH).sum(), x) for y in (pooled, convolved)]
    f = built(engine, [x, w, size], slopes)
    for slope in f(tenths(1, 1, 1, 2), np.ones((1, 1, 1, 150), "float32"), 150):
        assert_allclose(slope.ravel(), 150 * float(TENTH), EPS)


@everywhere
def test_sparse_blocks_that_are_chosen_again_and_again(engine):
    grid, h, rows, columns = st.ftensor4(), st.ftensor3(), st.lmatrix(), st.lmatrix()
    y = st.nnet.sparse_block_dot(grid, h, rows, st.zeros((grid.shape[1], 1), "float32"), columns)
    f = built(engine, [grid, h, rows, columns], [y, grad(y.sum(), grid)])
    for blocks in (1, 1100):
        ones, chosen = np.ones((blocks, 1, 1, 1), "float32"), np.zeros((1, 500), "int64")
        value, slope = f(ones, tenths(1, 500, 1), chosen, [[0]])
        assert_allclose([value.item(), slope[0].item()], 500 * float(TENTH), EPS)
        assert not slope[1:].any()


@everywhere
def test_the_gradient_of_a_long_running_product(engine):
    x = st.fvector()
    slope = built(engine, [x], grad((st.cumprod(x) * TENTH).sum(), x))(np.ones(COUNT, "float32"))
    assert_allclose(slope, np.arange(COUNT, 0, -1) * float(TENTH), EPS)


@in_both_modes
def test_a_loop_that_reads_one_row_at_every_step(mode):
    x, index = st.fvector(), st.lvector()
    steps, _ = symgrad.scan(lambda at: x[at] * TENTH, index)
    f = symgrad.function([x, index], grad(steps.sum(), x), mode)
    assert_allclose(f(tenths(2), np.zeros(COUNT, "int64")), [COUNT * float(TENTH), 0], EPS)


@everywhere
def test_products_with_a_long_inner_axis(engine):
    a, b = st.ftensor3(), st.ftensor3()
    f, inner = built(engine, [a, b], [a @ b, a[0] @ b[0], a.mT[:, :, :2].mT @ b[0]]), 2_000_001
    tolerance = 5e-5 if engine == "cuda" else 5e-6
    for result in f(tenths(2, 2, inner), np.ones((2, inner, 5), "float32")):
        assert_allclose(result, inner * float(TENTH), tolerance)


@everywhere
@pytest.mark.parametrize(("rows", "inner", "columns"), [(65, 66_000, 100), (2, 9000, 3100)])
def test_every_item_of_a_long_product(engine, rows, inner, columns):
    """Small integers sum exactly, and these results span several blocks."""
    random = np.random.default_rng(0)
    left, right = (
        random.integers(-2, 3, shape, "int8").astype("float32")
        for shape in [(2, rows, inner), (1, inner, columns)]
    )
    a, b = st.ftensor3(), st.ftensor3(shape=(1, None, None))
    result = built(engine, [a, b], a[::-1] @ b)(left, right)
    assert_array_equal(result, left[::-1] @ right, strict=True)


@in_both_modes
def test_vector_products_and_a_filter_gradient(mode):
    v, x, w = st.fvector(), st.fmatrix(), st.ftensor4()
    slope = grad(st.nnet.conv2d(x[None, None], w).sum(), w)
    f = symgrad.function([v, x, w], [v @ x, x.T @ v, v @ x[:, 0], slope], mode)
    for result in f(np.ones(10**6, "float32"), tenths(10**6, 3), tenths(2, 1, 1, 3)):
        assert_allclose(result, 1e5, 5e-6)
