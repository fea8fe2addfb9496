"""Faults that random programs have found, each at its smallest."""

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st


@pytest.mark.parametrize("first", [0, 1])
def test_lengths_are_found_equal_after_their_multiples_were(first):
    x, y, z = st.dvectors("x", "y", "z")
    twice = [st.concatenate([item, item * 2]) for item in (x, y)]
    outputs = [twice[first] @ twice[1 - first], x @ z, x @ y, twice[0], twice[1]]
    a, b = np.arange(3.0), np.arange(3.0) + 2
    results = symgrad.function([x, y, z], outputs)(a, b, b)
    assert results[:3] == [5 * a @ b, a @ b, a @ b]
    np.testing.assert_array_equal(results[3:], [[*a, *2 * a], [*b, *2 * b]])
