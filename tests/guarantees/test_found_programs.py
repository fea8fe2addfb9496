"""Faults that random programs have found, each at its smallest."""

import ctypes

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.dialect.memory import call, load, store
from symgrad.dialect.primitives import first_lanes, float32, int8
from symgrad.dialect.source import numba_function
from tests.support.native import run_native


@pytest.mark.parametrize("first", [0, 1])
def test_lengths_are_found_equal_after_their_multiples_were(first):
    x, y, z = st.dvectors("x", "y", "z")
    twice = [st.concatenate([item, item * 2]) for item in (x, y)]
    outputs = [twice[first] @ twice[1 - first], x @ z, x @ y, twice[0], twice[1]]
    a, b = np.arange(3.0), np.arange(3.0) + 2
    results = symgrad.function([x, y, z], outputs)(a, b, b)
    assert results[:3] == [5 * a @ b, a @ b, a @ b]
    np.testing.assert_array_equal(results[3:], [[*a, *2 * a], [*b, *2 * b]])


@pytest.mark.parametrize("lanes", [4, 7, 8, 16])
def test_a_mask_that_was_spilled_reaches_no_further_bytes(lanes):
    @numba_function
    def copy(floats, source, loaded, stored, count, interruption):
        live = first_lanes(count, lanes)
        store(floats, 0, live, float32(1))
        call(interruption)
        store(loaded, 0, lanes, load(source, 0, live))
        store(stored, 0, live, int8(1))
        return 0

    interruption = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p).value
    for count in (3, lanes, 99):
        source, (loaded, stored) = np.ones(32, "int8"), np.zeros((2, 32), "int8")
        run_native(copy, np.zeros(32, "float32"), source, loaded, stored, count, interruption)
        np.testing.assert_array_equal([loaded, stored], [np.arange(32) < min(count, lanes)] * 2)
