"""SYMGRAD_TEST_PROGRAMS=500 runs more programs, and SYMGRAD_TEST_PROGRAMS=500:900 other ones."""

import itertools
import os

import numpy as np
import pytest

import symgrad
from tests.fences import fenced
from tests.programs.program import CALLS, Program
from tests.programs.steps import STEPS

SEEDS = range(*map(int, os.environ.get("SYMGRAD_TEST_PROGRAMS", "50").split(":")))


def assert_close(results, references, is_single):
    """Terms may cancel, so the error is relative to the largest item."""
    for place, (result, reference) in enumerate(zip(results, references, strict=True)):
        label = f"output {place}"
        assert (result.dtype, result.shape) == (reference.dtype, reference.shape), label
        if reference.dtype.kind == "f":
            bound = (1e-4 if is_single else 1e-10) * np.abs(reference).max(initial=1)
            np.testing.assert_allclose(result, reference, rtol=0, atol=bound, err_msg=label)
        else:
            np.testing.assert_array_equal(result, reference, err_msg=label)


@pytest.mark.parametrize("seed", SEEDS)
def test_kernels_agree_with_the_evaluator(seed):
    program = Program(seed, STEPS)
    print(program)
    compiled, evaluator = (
        symgrad.function(list(program.inputs), program.outputs, mode, on_unused_input="ignore")
        for mode in ("FAST_RUN", "FAST_COMPILE")
    )
    is_single = any(variable.dtype == "float32" for variable in program.values)
    for call in range(CALLS):
        arguments = [fenced(array, (seed + call) % 2) for array in program.arguments(call)]
        results = compiled(*arguments)
        assert_close(results, evaluator(*program.arguments(call)), is_single)
        for result, other in itertools.product(results, [*results, *arguments]):
            assert result is other or not np.shares_memory(result, other)
        assert len(set(map(id, results))) == len(results)
