"""Each kind of kernel at the sizes where its mapping changes, and what its schedule promises."""

import re

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.backends.cuda import mapping
from tests.support.cuda.graphs import GRAPHS, arguments, assert_agree, built
from tests.support.cuda.stand_in import Compiled, Interpreted, shared_bytes

SHAPES = [(0, 3), (3, 0), (1, 1), (3, 5), (4, 4), (5, 3), (17, 1), (1, 17), (70, 3), (3, 70)]


@pytest.mark.parametrize("name", GRAPHS)
def test_sizes_around_a_block_and_nan_and_infinity(device, name):
    compiled, evaluator = built(name, device="cuda"), built(name, mode="FAST_COMPILE")
    for given in [*map(arguments, SHAPES), arguments((6, 5), is_spoilt=True)]:
        for device.order in (1, -1):
            assert_agree(compiled(*given), evaluator(*given))
    assert device.most_blocks > 1


@pytest.mark.parametrize("shape", [(None, None), (41, 9)], ids=["rank-only", "declared"])
@pytest.mark.parametrize("name", GRAPHS)
def test_blocks_that_take_several_tiles(device, monkeypatch, name, shape):
    monkeypatch.setattr(mapping, "_MOST_BLOCKS", 2)
    given = arguments((41, 9))
    expected = built(name, mode="FAST_COMPILE")(*given)
    assert_agree(built(name, shape=shape, device="cuda")(*given), expected)


@pytest.mark.parametrize("name", ["sums", "softmax", "gathers"])
def test_whole_blocks_under_numba(use, name):
    device = use(Compiled(threads=256))
    compiled = built(name, "float32", device="cuda")
    evaluator = built(name, "float32", mode="FAST_COMPILE")
    for shape in [(0, 2), (1, 1), (255, 3), (3, 256), (257, 257), (5000, 2), (2, 1500)]:
        for device.order in (1, -1):
            given = arguments(shape, "float32")
            assert_agree(compiled(*given), evaluator(*given), 1e-4)


@pytest.mark.parametrize("width", [None, 10, 1000, 10**5])
@pytest.mark.parametrize("name", ["softmax", "layer-norm"])
def test_a_row_with_its_gradient_is_one_kernel(use, name, width):
    use(Interpreted(threads=256))
    source = built(name, "float32", (5000, width), device="cuda").source
    assert source.count("def kernel") == 1
    assert 0 < shared_bytes(source) <= 48 * 1024


def test_totals_of_many_dtypes_leave_room_in_shared_memory(use):
    use(Interpreted(threads=256))
    x = st.tensor(dtype="float64", shape=(5000, 30))
    dtypes = "float64 int64 uint64 float32 int32 uint32".split()
    totals = [
        (x[:, :n] + k).astype(dtype).max(1) * 1.0
        for n, dtype in enumerate(dtypes, 20)
        for k in range(4)
    ]
    source = symgrad.function([x], x / sum(totals)[:, None], device="cuda").source
    assert 36 * 1024 < max(map(shared_bytes, source.split("def kernel"))) <= 48 * 1024


def test_colliding_writes_are_atomic_or_serial(device):
    assert "cuda.atomic.add" in built("scatter-add", device="cuda").source
    for name in ("scatter-set", "narrow-scatter"):
        assert re.search(r"if thread == 0:\s+for item", built(name, device="cuda").source)


def test_integers_wrap_under_numba(use):
    use(Compiled(threads=4))
    arrays = [np.array([np.iinfo(kind).max, np.iinfo(kind).min, 3], kind) for kind in "bBiIlL"]
    inputs = [st.vector(dtype=array.dtype) for array in arrays]

    def results(x):
        return [(x + 1 > x) ^ ~(x * x < 9), (~x | 1) // 3 - (x & 5), (x << 1) % 7, -x / 2]

    compiled = symgrad.function(inputs, [y for x in inputs for y in results(x)], device="cuda")
    for result, expected in zip(
        compiled(*arrays), [y for x in arrays for y in results(x)], strict=True
    ):
        np.testing.assert_array_equal(result, expected, strict=True)
