"""Each row and its gradients with a batch axis, against a Python loop over the batch."""

import numpy as np
import pytest

from symgrad.graph import vectorize_graph
from tests.support.op_table.checks import (
    assert_near,
    cost,
    evaluator,
    gradients,
    has_gradient,
    is_single,
    variable_for,
)
from tests.support.op_table.rows import CASES


def neighbours(array):
    """Inputs that are near the array, and differ from it."""
    if array.dtype.kind == "f":
        options = [array * 0.875, array * 0.99, np.where(np.isfinite(array), array, 1)]
    elif array.dtype.kind == "b":
        options = [np.flip(array), ~array]
    else:
        wide = array.astype("int64")
        options = [np.flip(array), wide - 1, wide + 1, -wide]
    options = [np.asarray(item).astype(array.dtype) for item in options]
    return [item for item in options if not np.array_equal(item, array, equal_nan=True)]


REFUSALS = (ValueError, IndexError, TypeError)


def shapes_given(function, arguments):
    try:
        return [x.shape for x in function(*arguments)]
    except REFUSALS:
        return None


def second_row(single, first_row, chosen):
    """Each chosen input gives way to a neighbour, if one leaves the results' shapes as they are."""
    row, shapes = list(first_row), shapes_given(single, first_row)
    for at in chosen:
        rows = ([*row[:at], item, *row[at + 1 :]] for item in neighbours(row[at]))
        row = next((item for item in rows if shapes_given(single, item) == shapes), row)
    return row


def stacked(first_row, other_row, chosen):
    return [np.stack([x, other_row[at]]) if at in chosen else x for at, x in enumerate(first_row)]


@pytest.mark.parametrize("case", [case for case in CASES if case.inputs], ids=str)
def test_each_input_alone_and_all_together(case):
    variables = [variable_for(array) for array in case.inputs]
    outputs = case.build(variables)
    if has_gradient(case):
        outputs += gradients(case, cost(case, outputs), variables)
    single, places = evaluator(variables, outputs), range(len(variables))
    first = single(*case.inputs)
    for chosen in sorted({*((place,) for place in places), tuple(places)}):
        other = second_row(single, case.inputs, chosen)
        arrays, second = stacked(case.inputs, other, chosen), single(*other)
        inputs = [variable_for(arrays[at]) if at in chosen else variables[at] for at in places]
        wide = vectorize_graph(outputs, {variables[at]: inputs[at] for at in chosen})
        batched = evaluator(inputs, wide)
        for result, *rows in zip(batched(*arrays), first, second, strict=True):
            expected, label = np.stack(rows), f"with inputs {chosen} batched"
            # A result that does not depend on the batch has no axis for it.
            actual = np.stack([result] * 2) if result.ndim < expected.ndim else result
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
            rounded = np.isfinite(expected) & (expected.dtype.kind == "f")
            np.testing.assert_array_equal(actual[~rounded], expected[~rounded], label)
            if rounded.any():
                tolerance = 1e-5 if is_single(case) else 1e-12
                assert_near(actual[rounded], expected[rounded], tolerance, label)
        # Only an integer that fixes a shape has no second value, and any other is refused.
        for at in chosen:
            if other[at].size and np.array_equal(other[at], case.inputs[at], equal_nan=True):
                assert other[at].dtype.kind in "iu", f"the rows of input {at} do not differ"
                misfit = [*other[:at], neighbours(other[at])[0], *other[at + 1 :]]
                with pytest.raises(REFUSALS):
                    batched(*stacked(case.inputs, misfit, chosen))
