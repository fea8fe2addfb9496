"""Each row's tangents, against reverse mode, which is held to finite differences."""

import numpy as np
import pytest

import symgrad
from tests.support.op_table.case import real
from tests.support.op_table.checks import (
    assert_near,
    cost,
    evaluator,
    float_places,
    gradients,
    has_gradient,
    is_single,
    variable_for,
)
from tests.support.op_table.rows import CASES


@pytest.mark.parametrize("case", list(filter(has_gradient, CASES)), ids=str)
def test_forward_mode_alone_nested_and_mixed(case):
    variables = [variable_for(array) for array in case.inputs]
    wrt = [variables[place] for place in float_places(case)]
    ways = [
        real(*case.inputs[place].shape, seed=place + 10, dtype=case.inputs[place].dtype.name)
        for place in float_places(case)
    ]

    def pushed(outputs):
        return symgrad.Rop(outputs, wrt, ways, disconnected_outputs="ignore")

    def along(slopes):
        return sum((item * way).sum() for item, way in zip(slopes, ways, strict=True))

    outputs = case.build(variables)
    scalar = cost(case, outputs)
    first = gradients(case, scalar, variables)
    second = pushed(first)
    tangent, *tangents = pushed([scalar, *outputs])
    pairs = {
        "forward": ([tangent], [along(first)]),
        "forward over forward": ([pushed(tangent)], [along(second)]),
        "mixed, in the two orders": (gradients(case, tangent, variables), second),
    }
    wanted = [*tangents, *(item for pair in pairs.values() for side in pair for item in side)]
    values = dict(zip(wanted, evaluator(variables, wanted)(*case.inputs), strict=True))
    for item, sample in zip(tangents, case.expected(), strict=True):
        assert values[item].shape == sample.shape
        assert item.dtype == sample.dtype if sample.dtype.kind == "f" else not values[item].any()
    for label, sides in pairs.items():
        for actual, expected in zip(*sides, strict=True):
            tolerance = 1e-5 if is_single(case) else 1e-11
            assert_near(np.asarray(values[actual]), values[expected], tolerance, label)
