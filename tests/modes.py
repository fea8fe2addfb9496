"""For tests that hold the evaluator and the kernels to one answer."""

import pytest

import symgrad
from symgrad.gradient import GradUndefinedError

in_both_modes = pytest.mark.parametrize("mode", ["FAST_COMPILE", "FAST_RUN"])


def assert_undefined(inputs, cost, argument, op):
    """`grad` refuses the argument, and `function` refuses the null that `grad` can return."""
    with pytest.raises(GradUndefinedError, match=f"gradient of {op} with"):
        symgrad.grad(cost, argument)
    null = symgrad.grad(cost, argument, null_gradients="return")
    with pytest.raises(GradUndefinedError, match=f"gradient of {op} with"):
        symgrad.function(inputs, null, on_unused_input="ignore")
