"""The op table and random programs. SYMGRAD_TEST_CUDA_PROGRAMS=50:200 runs other programs."""

import math
import os

import pytest

import symgrad
from tests.guarantees.test_programs import assert_close
from tests.ops.test_kernels import BATCHES, check_batch
from tests.support.programs.program import CALLS, Program
from tests.support.programs.steps import STEPS

SEEDS = range(*map(int, os.environ.get("SYMGRAD_TEST_CUDA_PROGRAMS", "24").split(":")))


class SmallProgram(Program):
    def _shape(self, rank, is_large):
        lengths = [0, 1, 1, 2, 3, 4, 5, 7, 9, 17, 33, 130][is_large : 14 - 2 * rank]
        shape = [self.choice(lengths) for _ in range(rank)]
        return tuple(shape) if math.prod(shape) < 600 else self._shape(rank, is_large)


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("declared", [True, False], ids=["declared", "rank-only"])
def test_values_and_gradients(device, batch, declared):
    device.order = 1 if declared else -1
    check_batch(batch, declared, device="cuda")


@pytest.mark.parametrize("seed", SEEDS)
def test_programs(device, seed):
    program = SmallProgram(seed, STEPS)
    print(program)
    compiled, evaluator = (
        symgrad.function(list(program.inputs), program.outputs, on_unused_input="ignore", **options)
        for options in ({"device": "cuda"}, {"mode": "FAST_COMPILE"})
    )
    is_single = any(variable.dtype == "float32" for variable in program.values)
    for call in range(CALLS):
        device.order, arguments = -device.order, program.arguments(call)
        assert_close(compiled(*arguments), evaluator(*arguments), is_single)
