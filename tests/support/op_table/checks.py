"""What the generic tests share: a row as a graph, a cost on its outputs, and comparisons."""

import numpy as np

import symgrad
import symgrad.tensor as st
from tests.support.op_table.case import real


def variable_for(array, declared=False):
    return st.tensor(dtype=array.dtype, shape=array.shape if declared else [None] * array.ndim)


def evaluator(inputs, outputs):
    return symgrad.function(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")


def float_places(case):
    return [place for place, array in enumerate(case.inputs) if array.dtype.kind == "f"]


def has_gradient(case):
    has_float_output = any(array.dtype.kind == "f" for array in case.expected())
    return case.smooth and has_float_output and bool(float_places(case))


def cost(case, outputs):
    """A scalar of variables or of arrays.

    It is not linear, so that the second order also differentiates the adjoint of a linear op.
    """
    return sum(
        (output * (real(*sample.shape, seed=8) + output * real(*sample.shape, seed=9))).sum()
        for output, sample in zip(outputs, case.expected(), strict=True)
        if sample.dtype.kind == "f"
    )


def gradients(case, scalar, variables):
    wrt = [variables[place] for place in float_places(case)]
    return symgrad.grad(scalar, wrt, disconnected_inputs="ignore")


def is_single(case):
    return any(array.dtype == "float32" for array in [*case.inputs, *case.expected()])


def term_sizes(case):
    """For each output of a sum or a product of arrays, the sum of its terms' magnitudes."""
    if case.name not in ("sum", "mean", "matmul", "dot"):
        return [None] * len(case.expected())
    return case.expected([np.asarray(np.abs(array)) for array in case.inputs])


def assert_same(actual, expected, label="", terms=None):
    """Shapes, dtypes and integers are equal, and floats are within rounding error.

    The error of a sum is relative to the size of its `terms`, since they may cancel.
    """
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if expected.dtype.kind == "f" and terms is not None:
        bound = 4 * np.finfo(expected.dtype).eps * terms
        assert np.isclose(actual, expected, rtol=0, atol=bound, equal_nan=True).all(), label
    elif expected.dtype.kind == "f":
        tolerance = 32 * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(actual, expected, rtol=tolerance, err_msg=label)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=label)


def assert_near(actual, expected, tolerance, label=""):
    """For derivatives, whose terms may cancel: the error is relative to the largest item."""
    assert actual.shape == expected.shape, label
    scale = max(np.abs(expected).max(initial=0), 1)
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=tolerance * scale, equal_nan=False, err_msg=label
    )


def check_compiled(cases, declared, **options):
    """Gradients are held to the evaluator's, which are held to finite differences."""
    arrays = {id(array): array for case in cases for array in case.inputs}
    inputs = {key: variable_for(array, declared) for key, array in arrays.items()}
    outputs, checks = [], []
    for case in cases:
        variables = [inputs[id(array)] for array in case.inputs]
        values = case.build(variables)
        outputs += values
        checks += [
            (case, *pair, None) for pair in zip(case.expected(), term_sizes(case), strict=True)
        ]
        if has_gradient(case):
            slopes = gradients(case, cost(case, values), variables)
            outputs += slopes
            tolerance = 1e-5 if is_single(case) else 1e-13
            references = evaluator(variables, slopes)(*case.inputs)
            checks += [(case, expected, None, tolerance) for expected in references]

    compiled = symgrad.function(
        list(inputs.values()), outputs, mode="FAST_RUN", on_unused_input="ignore", **options
    )
    for result, (case, expected, terms, tolerance) in zip(
        compiled(*arrays.values()), checks, strict=True
    ):
        if tolerance is None:
            assert_same(result, expected, str(case), terms)
        else:
            assert result.dtype == expected.dtype, f"the gradient of {case}"
            assert_near(result, expected, tolerance, f"the gradient of {case}")
