"""For tests that hold the evaluator and the kernels to one answer."""

import pytest

import symgrad
from symgrad.gradient import GradUndefinedError

MODES = ["FAST_COMPILE", "FAST_RUN"]
in_both_modes = pytest.mark.parametrize("mode", MODES)


def run(inputs, outputs, *values, mode="FAST_COMPILE"):
    return symgrad.function(inputs, outputs, mode=mode, on_unused_input="ignore")(*values)


def derivatives(value, wrt, order, weights=1):
    """The gradient of the sum, and then that of each one's weighted sum."""
    results = [symgrad.grad(value.sum(), wrt)]
    while len(results) < order:
        cost = (results[-1] * weights).sum()
        results.append(symgrad.grad(cost, wrt, disconnected_inputs="ignore"))
    return results


def with_derivatives(value, wrt, order=2, weights=1):
    return [value, *derivatives(value, wrt, order, weights)]


def assert_undefined(inputs, cost, argument, op):
    """`grad` refuses the argument, and `function` refuses the null that `grad` can return."""
    with pytest.raises(GradUndefinedError, match=f"gradient of {op} with"):
        symgrad.grad(cost, argument)
    null = symgrad.grad(cost, argument, null_gradients="return")
    with pytest.raises(GradUndefinedError, match=f"gradient of {op} with"):
        symgrad.function(inputs, null, on_unused_input="ignore")
