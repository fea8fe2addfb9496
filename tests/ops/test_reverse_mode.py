"""Each row's gradients, against finite differences of its reference."""

import numpy as np
import pytest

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

pytestmark = pytest.mark.parametrize("case", list(filter(has_gradient, CASES)), ids=str)


def slope(function, arrays, directions, step=1e-5):
    """The derivative along `directions`, by place, with an error of order step**4."""

    def at(distance):
        moved = {place: arrays[place] + distance * way for place, way in directions.items()}
        return function([np.asarray(moved.get(*pair)) for pair in enumerate(arrays)])

    return (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step)


def in_double_precision(case):
    return [item.astype("float64") if item.dtype.kind == "f" else item for item in case.inputs]


def test_first_order(case):
    variables = [variable_for(array) for array in case.inputs]
    symbolic = gradients(case, cost(case, case.build(variables)), variables)
    results, point = evaluator(variables, symbolic)(*case.inputs), in_double_precision(case)
    for place, result in zip(float_places(case), results, strict=True):
        array = case.inputs[place]
        expected = [
            slope(lambda arrays: cost(case, case.expected(arrays)), point, {place: unit})
            for unit in np.eye(array.size).reshape(array.size, *array.shape)
        ]
        assert result.dtype == array.dtype
        assert_near(result, np.reshape(expected, array.shape), 1e-5 if is_single(case) else 1e-7)


def test_second_order(case):
    """The first order is checked above, so its differences serve as the reference here."""
    point = in_double_precision(case)
    variables = [variable_for(array) for array in point]
    directions = {place: real(*point[place].shape, seed=place + 10) for place in float_places(case)}
    first = gradients(case, cost(case, case.build(variables)), variables)
    along = sum((item * way).sum() for item, way in zip(first, directions.values(), strict=True))
    results = evaluator(variables, gradients(case, along, variables))(*point)
    gradient = evaluator(variables, first)
    for place, result in enumerate(results):
        expected = slope(lambda arrays, place=place: gradient(*arrays)[place], point, directions)
        assert_near(result, expected, 1e-7)
