"""Each row and its gradients with a batch axis, against a Python loop over the batch."""

import numpy as np
import pytest

from symgrad.graph import vectorize_graph
from tests.op_table.checks import (
    assert_near,
    cost,
    evaluator,
    gradients,
    has_gradient,
    is_single,
    variable_for,
)
from tests.op_table.rows import CASES


def neighbour(array):
    """Another input that an op will take, and for which its results have the same shapes."""
    if array.dtype.kind == "f":
        return np.asarray(array * array.dtype.type(0.875))
    return np.asarray(np.flip(array))


def outcome(function, arguments):
    try:
        return function(*arguments)
    except (ValueError, IndexError, TypeError):
        return None


@pytest.mark.parametrize("case", [case for case in CASES if case.inputs], ids=str)
def test_each_input_alone_and_all_together(case):
    variables = [variable_for(array) for array in case.inputs]
    outputs = case.build(variables)
    if has_gradient(case):
        outputs += gradients(case, cost(case, outputs), variables)
    single, places = evaluator(variables, outputs), range(len(variables))
    first = single(*case.inputs)
    for chosen in sorted({*((place,) for place in places), tuple(places)}):
        other = [neighbour(x) if at in chosen else x for at, x in enumerate(case.inputs)]
        second = outcome(single, other)
        if second is None or [x.shape for x in first] != [x.shape for x in second]:
            other, second = case.inputs, first  # It is a length, or has to be in order.
        arrays = [
            np.stack([x, other[at]]) if at in chosen else x for at, x in enumerate(case.inputs)
        ]
        inputs = [variable_for(arrays[at]) if at in chosen else variables[at] for at in places]
        wide = vectorize_graph(outputs, {variables[at]: inputs[at] for at in chosen})
        for result, *rows in zip(evaluator(inputs, wide)(*arrays), first, second, strict=True):
            expected, label = np.stack(rows), f"with inputs {chosen} batched"
            # A result that does not depend on the batch has no axis for it.
            actual = np.stack([result] * 2) if result.ndim < expected.ndim else result
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
            rounded = np.isfinite(expected) & (expected.dtype.kind == "f")
            np.testing.assert_array_equal(actual[~rounded], expected[~rounded], label)
            if rounded.any():
                tolerance = 1e-5 if is_single(case) else 1e-12
                assert_near(actual[rounded], expected[rounded], tolerance, label)
