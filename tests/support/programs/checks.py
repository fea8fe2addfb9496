"""What must hold of any program, at three sizes.

Its kernels are held to the evaluator, its rewritten graph to the one as written, and its gradient
to forward mode and to finite differences. Both must refuse a wrong index or length alike.
"""

import itertools

import numpy as np
import pytest

import symgrad
from symgrad.core.evaluator import Evaluator
from symgrad.ops.display import quietly
from tests.support.fences import fenced
from tests.support.programs.program import CALLS, Unfit, refusing

_STEP = 2.0**-20


def assert_close(results, references, is_single):
    """Terms may cancel, so the error is relative to the largest item."""
    for place, (result, reference) in enumerate(zip(results, references, strict=True)):
        label = f"output {place}"
        assert (result.dtype, result.shape) == (reference.dtype, reference.shape), label
        if reference.dtype.kind == "f":
            largest = np.abs(reference).max(initial=1, where=np.isfinite(reference))
            bound = (1e-4 if is_single else 1e-10) * largest
            np.testing.assert_allclose(result, reference, rtol=0, atol=bound, err_msg=label)
        else:
            np.testing.assert_array_equal(result, reference, err_msg=label)


def _function(inputs, outputs, mode):
    return symgrad.function(list(inputs), outputs, mode, on_unused_input="ignore")


def check(program):
    """Returns the names of the checks that applied to it."""
    compiled, rewritten = (
        _function(program.inputs, program.outputs, mode) for mode in ("FAST_RUN", "FAST_COMPILE")
    )
    as_written = Evaluator(list(program.inputs), program.outputs)
    with quietly():
        for call in range(CALLS):
            references = rewritten(*program.arguments(call))
            assert_close(references, as_written(program.arguments(call)), program.is_single)
            _check_kernels(program, compiled, call, references)
        done = ["programs", *_check_spoiled_call(program, compiled, as_written)]
        return done + (list(_check_derivatives(program)) if program.slopes else [])


def _check_kernels(program, compiled, call, references):
    arguments = [fenced(array, (program.seed + call) % 2) for array in program.arguments(call)]
    results = compiled(*arguments)
    assert_close(results, references, program.is_single)
    for result, other in itertools.product(results, [*results, *arguments]):
        assert result is other or not np.shares_memory(result, other)
    assert len(set(map(id, results))) == len(results)


def _check_spoiled_call(program, compiled, as_written):
    """One argument gets wrong indices or a wrong length. Kernels must refuse what NumPy does."""
    arguments, contents = program.arguments(1), program.contents
    place = contents.integers(len(arguments))
    array = arguments[place]
    if array.dtype.kind == "i" and array.size:
        arguments[place] = array = array.copy()
        array.flat[contents.integers(array.size)] = contents.choice([-70, -9, 9, 70])
    elif array.ndim and not program.declares:
        arguments[place] = np.concatenate([array, array], contents.integers(array.ndim))
    else:
        return
    arguments = [fenced(array) for array in arguments]
    try:
        with refusing():
            references = as_written(arguments)
    except Unfit:
        with pytest.raises(Unfit), refusing():
            compiled(*arguments)
        yield "refusals"
    else:
        # The program was not grown to be well conditioned here, so its items may differ.
        assert [item.shape for item in compiled(*arguments)] == [item.shape for item in references]


def _check_derivatives(program):
    """Along one direction, at a point a little off the ties that eighths are full of."""
    contents, inputs = program.contents, list(program.inputs)
    point = dict(zip(inputs, program.arguments(1), strict=True))
    directions = [np.asarray(contents.uniform(-1, 1, point[x].shape), x.dtype) for x in program.wrt]
    tangent = symgrad.Rop(program.cost, program.wrt, directions, disconnected_outputs="ignore")
    both = _function(inputs, [tangent, *program.slopes], "FAST_COMPILE")

    def compared(point):
        forward, *slopes = both(*point.values())
        terms = [np.float64(a) * b for a, b in zip(slopes, directions, strict=True)]
        reverse, scale = sum(map(np.sum, terms)), 1 + sum(np.abs(item).sum() for item in terms)
        bound = (1e-4 if program.is_single else 1e-10) * scale
        assert abs(forward - reverse) <= bound, "forward mode differs from reverse mode"
        return reverse, scale

    compared(point)
    yield "forward modes"
    if program.is_single:
        return
    for x in program.wrt:
        point[x] = np.asarray(point[x] + contents.uniform(-0.01, 0.01, point[x].shape))
    values = Evaluator(inputs, [program.cost, *program.values])

    def moved(distance):
        pairs = zip(program.wrt, directions, strict=True)
        return values(
            [*(point | {x: np.asarray(point[x] + distance * v) for x, v in pairs}).values()]
        )

    try:
        with refusing():
            (before, *_), (here, *terms), (after, *_) = map(moved, (-_STEP, 0, _STEP))
    except Unfit:
        return  # A length that depends on the data has changed.
    slope, scale = compared(point)
    left, right = (here - before) / _STEP, (after - here) / _STEP
    noise = 16 * np.finfo("float64").eps / _STEP * sum(np.abs(item * 1.0).sum() for item in terms)
    # Across a kink the two sides differ, and one of them is the slope.
    bound = abs(left - right) + 1e-7 * scale + noise
    assert abs(slope - (left + right) / 2) <= bound, "the gradient differs from finite differences"
    yield "finite differences"
