"""The checked build passes sound kernels, and catches each fault that is planted in them."""

import ctypes
import re

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.dialect.frontend import to_llvm
from symgrad.dialect.memory import on_stack
from symgrad.dialect.primitives import int32
from symgrad.dialect.source import numba_function
from tests.support.bounds import build, monitor
from tests.support.bounds.build import OutOfBounds, checked
from tests.support.bounds.rewriting import checked_routine

BUFFER, STACK = r"pointer\(arguments\[\d+\], \w+\)", r"on_stack\(\w+, \d+\)"


# Each uses every one of its buffers from the first item to the last.
GRAPHS = {
    "masked vectors and a constant": (lambda x: x + np.arange(37.0), (37,)),
    "a gather": (lambda x: x.T * 2, (5, 7)),
    "a routine and the workspace": (lambda x: st.cumsum(x + 1, 1).T, (37, 37)),
    "partial results": (lambda x: x.sum(0), (90_000, 3)),
    "the tiles of each thread": (lambda x: st.special.softmax(x, 1), (50, 3001)),
}


@pytest.fixture
def run(monkeypatch):
    """Runs a graph with its kernels' source changed, and returns what the source was."""
    compile_kernel = build._kernel_address

    def run(graph, shape, change=str, declared=False):
        def planted(source, count):
            return compile_kernel(change(source), count)

        monkeypatch.setattr(build, "_kernel_address", planted)
        x = st.tensor(dtype="float64", shape=shape if declared else [None] * len(shape))
        with checked():
            compiled = symgrad.function([x], graph(x))
            result = compiled(np.ones(shape))
        np.testing.assert_allclose(result, graph(x).eval({x: np.ones(shape)}))
        return compiled.source

    return run


def _moved(text, items):
    return lambda source: source.replace(text, f"({text} + {items})")


@pytest.mark.parametrize("name", GRAPHS)
def test_each_buffer_is_held_to_the_item(run, name):
    buffers = dict.fromkeys(re.findall(BUFFER, run(*GRAPHS[name])))
    assert len(buffers) >= 2
    for buffer in buffers:
        for items, report in [(1, r"bytes \d+:"), (-1, "bytes -8:")]:
            with pytest.raises(OutOfBounds, match=report):
                run(*GRAPHS[name], _moved(buffer, items))


@pytest.mark.parametrize("items", [1, -1])
def test_a_stack_array(run, items):
    graph = (lambda x: st.special.softmax(x, 1), (3, 5))
    array = re.findall(STACK, run(*graph, declared=True))[0]
    with pytest.raises(OutOfBounds, match="a stack array"):
        run(*graph, _moved(array, items), declared=True)


@pytest.mark.parametrize("name", ["masked vectors and a constant", "a gather"])
def test_a_mask_with_one_lane_too_many(run, name):
    with pytest.raises(OutOfBounds):
        run(*GRAPHS[name], lambda source: source.replace("first_lanes(", "first_lanes(1 + "))


def test_an_access_that_lands_in_another_buffer(run):
    def crossed(source):
        first, second = re.findall(BUFFER, source)[:2]
        gap = f"((address_of({second}) - address_of({first})) << 16 >> 19)"
        return source.replace(f"= {first}", f"= {first} + {gap}")

    with pytest.raises(OutOfBounds):
        run(lambda x: x * 2, (37,), crossed)


def test_room_left_by_a_larger_call_is_out_of_bounds():
    x = st.dvector()
    with checked():
        compiled = symgrad.function([x], st.sort(x * 2))
        for length in (1000, 1):
            compiled(np.ones(length))
    extents = monitor.words[monitor.TABLE :][2 : 2 * monitor.OUTBOX_TAG].reshape(-1, 2)
    indices = re.findall(r"pointer\(arguments\[(\d+)\], float64", compiled.source.split("def ")[-1])
    assert {int(np.diff(extents[int(index) - 1])[0]) for index in indices} == {8}


@numba_function
def _write_to_the_stack(index):
    on_stack(int32, 5)[index] = 1
    return 0


@pytest.mark.parametrize(("index", "is_stray"), [(-1, True), (0, False), (4, False), (5, True)])
def test_the_stack_of_a_routine(index, is_stray):
    source = checked_routine(to_llvm(_write_to_the_stack, ("int64",)))
    monitor.start()
    before = monitor.words[monitor.FAULTS]
    ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(monitor.loaded(source, lambda: source))(index)
    assert monitor.words[monitor.FAULTS] - before == is_stray
