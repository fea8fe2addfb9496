"""Each row on the evaluator, against its reference."""

import pytest

from tests.support.op_table.checks import assert_same, evaluator, variable_for
from tests.support.op_table.rows import CASES


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("declared", [True, False], ids=["declared", "rank-only"])
def test_values_shapes_and_dtypes(case, declared):
    variables = [variable_for(array, declared) for array in case.inputs]
    outputs = case.build(variables)
    results = evaluator(variables, outputs)(*case.inputs)
    # Alone, a shape is worked out by the shape rules rather than read from the result.
    shapes = evaluator(variables, [output.shape for output in outputs])(*case.inputs)
    for output, result, shape, expected in zip(
        outputs, results, shapes, case.expected(), strict=True
    ):
        assert_same(result, expected)
        assert output.dtype == expected.dtype
        assert output.type.admits(expected.shape)
        assert tuple(shape) == expected.shape
