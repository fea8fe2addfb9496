"""Block-sparse products: sizes, memory, bad input and undefined gradients."""

import functools
import tracemalloc

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from tests.support.layer_references import block_dot, block_gemv, block_outer
from tests.support.modes import assert_undefined, in_both_modes
from tests.support.op_table.case import whole
from tests.support.op_table.checks import variable_for

OPS = {
    "sparse_block_gemv": (block_gemv, ["y", "grid", "x", "rows", "columns"]),
    "sparse_block_outer": (block_outer, ["grid", "x", "y", "rows", "columns"]),
    "sparse_block_dot": (block_dot, ["grid", "x", "rows", "b", "columns"]),
}
each_op = pytest.mark.parametrize("name", OPS)


def sample(name, batch=2, windows=(2, 3), block=(4, 5), **changes):
    """Whole numbers, whose sums are exact in any order."""
    shapes = {"grid": (3, 4, *block), "b": (4, block[1])}
    shapes |= {"x": (batch, windows[0], block[0]), "y": (batch, windows[1], block[1])}
    arrays = {key: whole(*shape).astype("float32") for key, shape in shapes.items()}
    arrays["rows"] = whole(batch, windows[0], low=-3, high=2)
    arrays["columns"] = whole(batch, windows[1], low=0, high=3, dtype="uint8")
    return [(arrays | changes)[key] for key in OPS[name][1]]


def graph(name):
    inputs = list(map(variable_for, sample(name)))
    return inputs, getattr(st.nnet, name)(*inputs)


@functools.cache
def compiled(name, mode):
    return symgrad.function(*graph(name), mode)


@each_op
@in_both_modes
def test_large_and_empty_sizes(name, mode):
    for size in [
        (70, (3, 5), (37, 50)),
        (1, (1, 1), (1, 1)),
        (0, (2, 3), (4, 5)),
        *((2, windows, (4, 5)) for windows in [(0, 3), (2, 0)]),
        *((2, (2, 3), block) for block in [(0, 5), (4, 0)]),
    ]:
        arrays = sample(name, *size)
        expected = OPS[name][0](*arrays)
        np.testing.assert_array_equal(compiled(name, mode)(*arrays), expected, strict=True)


@each_op
@in_both_modes
def test_bad_input(name, mode):
    function = compiled(name, mode)
    for change in [
        {"rows": np.full((2, 2), 3)},
        {"rows": np.full((2, 2), -4)},
        {"rows": np.full((2, 2), 2**32)},
        {"columns": np.full((2, 3), 4, "uint8")},
    ]:
        with pytest.raises(IndexError, match=f"{name}: index .* out of bounds"):
            function(*sample(name, **change))
        with pytest.raises(IndexError, match=f"{name}: index .* out of bounds"):
            getattr(st.nnet, name)(*sample(name, **change))
    with pytest.raises(ValueError, match=rf"{name}: .Size is 4 in ., but 7 in"):
        function(*sample(name, x=np.ones((2, 2, 7), "float32")))
    for change in [{"rows": np.ones((2, 2))}, {"grid": np.ones((3, 4))}]:
        with pytest.raises(TypeError, match=rf"{name}'s \w+ must be"):
            getattr(st.nnet, name)(*sample(name, **change))


def test_alpha_is_a_weak_scalar():
    inputs, _ = graph("sparse_block_outer")
    assert st.nnet.sparse_block_outer(*inputs, 0.5).dtype == "float32"
    with pytest.raises(TypeError, match="alpha must be a scalar"):
        st.nnet.sparse_block_outer(*inputs, np.ones(4))


@each_op
def test_the_gradient_for_indices_is_undefined(name):
    inputs, result = graph(name)
    for key in ("rows", "columns"):
        assert_undefined(inputs, result.sum(), inputs[OPS[name][1].index(key)], name)


@in_both_modes
def test_chosen_blocks_are_not_copied(mode):
    inputs, result = graph("sparse_block_dot")
    function = symgrad.function(inputs, symgrad.grad((result**2).sum(), inputs[:2]), mode)
    function(*sample("sparse_block_dot"))
    arrays = sample("sparse_block_dot", 16, (8, 8), (64, 64))
    tracemalloc.start()
    function(*arrays)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * 8 * 8 * arrays[0][0, 0].nbytes / 4
    assert mode != "FAST_RUN" or "Python" not in function.explain()
