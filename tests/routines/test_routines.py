"""The compiled routines against NumPy, with guard values around all that they may write."""

import itertools

import numpy as np
import pytest

from symgrad.routines.products import PACKING_BYTES, matmul
from symgrad.routines.selection import topk
from symgrad.routines.sorting import argsort, sort
from tests.support.native import run_native

FLOATS = ["float32", "float64"]
DTYPES = ["bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)), *FLOATS]
COUNTS = [0, 1, 2, 3, 7, 8, 9, 16, 17, 33, 64, 65, 127, 128, 129, 256, 257, 513, 1000, 4099]
GUARD = 512


class Guarded:
    """An array full of junk, between bytes that must stay as they are."""

    def __init__(self, count, dtype):
        self.memory = np.full(count * np.dtype(dtype).itemsize + 2 * GUARD, 0xFF, "uint8")
        self.items = self.memory[GUARD:][:-GUARD].view(dtype)
        # An empty view does not keep its offset.
        self.start = self.memory[GUARD:].view(dtype)

    def checked(self):
        assert (self.memory[:GUARD] == 0xFF).all() and (self.memory[-GUARD:] == 0xFF).all()
        return self.items


def product(a, b, parts=1):
    (rows, inner), columns = a.shape, b.shape[1]
    out = Guarded(rows * columns, a.dtype)
    steps = [stride // a.itemsize for stride in a.strides + b.strides]
    memory = Guarded(PACKING_BYTES // a.itemsize, a.dtype)
    for part in range(parts):
        arguments = a, b, out.start, rows, columns, inner, *steps, 0, part, parts, memory.start
        assert run_native(matmul, *arguments) == 0
    memory.checked()
    return out.checked().reshape(rows, columns)


def layouts(matrix):
    """Equal matrices, each with NaN around its items so that a stray read shows."""
    rows, columns = matrix.shape
    for order, step in [("C", 1), ("F", 1), ("C", -2)]:
        memory = np.full((2 * rows + 4, 2 * columns + 4), np.nan, matrix.dtype, order)
        view = memory[1:-1, 1:-1][::step, ::step][:rows, :columns]
        view[...] = matrix
        yield view


def whole_numbers(shape, dtype):
    """Their products are exact in any order of summation."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_matmul_of_every_edge_size_and_layout(dtype):
    sizes = itertools.product([0, 1, 2, 5, 6, 13, 37], [0, 1, 3, 8, 17, 33, 64, 71], [0, 1, 9, 35])
    large = [(70, 530, 300), (1100, 10, 10), (300, 70, 530), (3, 5, 2100), (1, 600, 600)]
    for rows, columns, inner in [*sizes, *large, (600, 1, 600), (1300, 70, 3)]:
        a, b = whole_numbers((rows, inner), dtype), whole_numbers((inner, columns), dtype)
        for left, right in itertools.product(layouts(a), layouts(b)):
            assert np.array_equal(product(left, right), a @ b), (rows, columns, inner)


@pytest.mark.parametrize("dtype", FLOATS)
def test_matmul_of_broadcast_operands(dtype):
    for a_shape, b_shape in itertools.product([(1, 50), (19, 1), (1, 1)], [(1, 37), (50, 1)]):
        a = np.broadcast_to(whole_numbers(a_shape, dtype), (19, 50))
        b = np.broadcast_to(whole_numbers(b_shape, dtype), (50, 37))
        assert np.array_equal(product(a, b), a @ b)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "shape",
    [
        (3, 3, 3),
        (130, 200, 700),
        (500, 10, 90),
        (2, 700, 600),
        (300, 1, 300),
        (1, 4999, 263),
        (9, 9, 0),
    ],
)
def test_matmul_bits_do_not_depend_on_the_number_of_parts(dtype, shape):
    rows, columns, inner = shape
    random = np.random.default_rng(0).standard_normal
    a, b = random((rows, inner), dtype), random((inner, columns), dtype)
    for left, right in itertools.product(layouts(a), layouts(b)):
        whole = product(left, right).tobytes()
        assert all(product(left, right, parts).tobytes() == whole for parts in (2, 3, 7, 64))


@pytest.mark.parametrize("dtype", FLOATS)
def test_matmul_keeps_nan_and_infinity_in_their_rows_and_columns(dtype):
    a, b = np.ones((9, 21), dtype), np.ones((21, 19), dtype)
    a[8, 20], b[20, 18], b[0, 0] = np.inf, np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(1)
    for left, right in itertools.product(layouts(a), layouts(b)):
        np.testing.assert_array_equal(product(left, right), expected)


@pytest.mark.parametrize("order", "CF")
def test_long_float32_products_stay_accurate(order):
    random = np.random.default_rng(0).random
    a, b = random((2, 2_000_000), "float32"), random((2_000_000, 3), "float32")
    expected = a.astype("float64") @ b.astype("float64")
    np.testing.assert_allclose(product(a, np.asarray(b, order=order)), expected, rtol=5e-6)


def rows_to_order(dtype, count):
    """Random rows, rows of ties and extremes, and rows that are in some order already."""
    random = np.random.default_rng(count)
    if dtype in FLOATS:
        plain = random.standard_normal(count).astype(dtype)
        tiny = np.finfo(dtype).smallest_subnormal
        extremes = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, -tiny, 1, -1]
        close = 1 + random.integers(0, 99, count).astype(dtype) * np.finfo(dtype).eps
    else:
        low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        plain = random.integers(low, high, count, dtype, endpoint=True)
        extremes = [low, low + 1, 0, 1, high - 1, high]
        close = random.integers(0, 99, count).astype(dtype)
    ties, ordered = random.choice(np.array(extremes, dtype), count), np.sort(plain)
    yield from (plain, ties, close, ordered, ordered[::-1].copy())
    yield from (np.where(random.random(count) < 0.1, ties, row) for row in (plain, close))
    yield np.concatenate([ordered[::2], ordered[1::2][::-1]])
    yield from (np.full(count, item, dtype) for item in (extremes[0], extremes[-1]))


def ordered_by(routine, x, length, dtype, *more):
    out, scratch = Guarded(length, dtype), Guarded(4 * len(x) + 1024, "int64")
    before = x.tobytes()
    assert run_native(routine, x, out.start, len(x), *more, scratch.start) == 0
    assert x.tobytes() == before
    scratch.checked()
    return out.checked()


@pytest.mark.parametrize("dtype", DTYPES)
def test_sort(dtype):
    for count in [*COUNTS, 70_001]:
        for x in rows_to_order(dtype, count):
            result = ordered_by(sort, x, count, dtype)
            assert np.array_equal(result, np.sort(x), equal_nan=True), count
            assert np.array_equal(np.signbit(result[result == 0]), np.signbit(x[x == 0]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_argsort_is_stable(dtype):
    for count in [*COUNTS, 70_001]:
        for x in rows_to_order(dtype, count):
            result = ordered_by(argsort, x, count, "int64")
            assert np.array_equal(result, np.argsort(x, kind="stable")), count


@pytest.mark.parametrize("dtype", DTYPES)
def test_topk(dtype):
    for count in COUNTS[1:]:
        for x in rows_to_order(dtype, count):
            ranks = np.unique(x, return_inverse=True)[1]
            for sign in (1, -1):
                expected = np.argsort(-sign * ranks, kind="stable")
                for k in {min(k, count) for k in (1, 2, 10, 16, 17, 40, 300, count)}:
                    result = ordered_by(topk, x, k, "int64", sign * k)
                    assert np.array_equal(result, expected[:k]), (count, sign * k)
