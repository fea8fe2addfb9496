"""What the tests of loops and of branches share."""

import numpy as np
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad.graph import Apply, Op
from tests.support.fences import fenced

MODES = "FAST_COMPILE", "FAST_RUN"


class Counted(Op):
    """Doubles an array, in Python, and counts how often it does."""

    def __init__(self):
        self.calls = 0

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, output_storage):
        self.calls += 1
        output_storage[0][0] = inputs[0] * 2

    def grad(self, inputs, output_grads):
        return [self(output_grads[0])]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def compiled(inputs, outputs, mode="FAST_RUN", **settings):
    return symgrad.function(inputs, outputs, mode, on_unused_input="ignore", **settings)


def assert_all_close(results, expected, tolerance=1e-11):
    for place, (result, item) in enumerate(zip(results, expected, strict=True)):
        assert result.shape == np.shape(item), f"output {place}"
        assert_allclose(result, item, tolerance, tolerance, err_msg=f"output {place}")


def assert_gives(inputs, outputs, reference, *calls, tolerance=1e-11):
    """In both modes, each call gives what the plain function `reference` does."""
    for mode in MODES:
        f = compiled(inputs, outputs, mode)
        for call in calls:
            arguments = [fenced(x, 1) if isinstance(x, np.ndarray) else x for x in call]
            assert_all_close(f(*arguments), reference(*call), tolerance)


def assert_derivatives(inputs, cost, *calls, second=False, modes=MODES):
    """Slopes along one direction, by every mixture of the two modes, against finite differences."""
    wrt = [x for x in inputs if x.dtype == "float64"]
    ways = [x.type() for x in wrt]

    def slopes(y):
        gradients = symgrad.grad(y, wrt, disconnected_inputs="ignore")
        backwards = st.add(
            0.0, sum((g * way).sum() for g, way in zip(gradients, ways, strict=True))
        )
        return [backwards, symgrad.Rop(y, wrt, ways, disconnected_outputs="ignore")]

    first = slopes(cost)
    outputs = [*first, *(item for y in first * second for item in slopes(y))]
    probe = compiled(inputs + ways, [cost, first[0]], "FAST_COMPILE")
    functions = [compiled(inputs + ways, outputs, mode) for mode in modes]
    for call in calls:
        rng = np.random.default_rng(0)
        steps = {x: rng.normal(size=np.shape(v)) for x, v in zip(inputs, call, strict=True)}
        directions = [steps[x] for x in wrt]
        pairs = list(zip(inputs, call, strict=True))
        above, below = (
            np.array(probe(*(v + h * steps[x] if x in wrt else v for x, v in pairs), *directions))
            for h in (1e-6, -1e-6)
        )
        slope, curvature = (above - below) / 2e-6
        for f in functions:
            assert_all_close(f(*call, *directions), [slope] * 2 + [curvature] * 4 * second, 1e-6)
