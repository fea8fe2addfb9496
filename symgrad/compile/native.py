"""Fixes a function's shapes and shared values, and compiles it as a C function."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symgrad.backends.cpu.native import NativeFunction, instructions
from symgrad.backends.cpu.runner import CpuRunner
from symgrad.backends.cpu.runtime.support import refuse_other_builds
from symgrad.backends.cpu.vm.bytecode import Opcode
from symgrad.backends.runner import Runner
from symgrad.compile.closure import Closure
from symgrad.core.replacement import replaced
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable
from symgrad.ir.statements import PythonStep
from symgrad.pipeline import prepared


class NeedsPython(ValueError):
    pass


def _declared(x: Variable, shape: Sequence[int | None]) -> Variable:
    if None in shape:
        raise ValueError(
            f"a C function needs the lengths of {x}: declare them, or pass native(shapes=...)"
        )
    kind = TensorType(x.dtype, tuple(shape))
    if not x.type.admits(kind.shape):
        raise ValueError(f"{x} is {x.type}, so it cannot have the shape {kind.shape}")
    return x if kind == x.type else kind(x.name)


def native_function(
    closure: Closure, shapes: Sequence[Sequence[int]] | None, runner: Runner
) -> NativeFunction:
    """The function's own `runner` serves, if it was compiled for just those shapes."""
    if closure.updated:
        raise ValueError(
            f"a C function cannot update a variable, as this does {closure.updated[0]}"
        )
    given = [x.type.shape for x in closure.inputs] if shapes is None else list(shapes)
    if len(given) != len(closure.inputs):
        raise ValueError(
            f"shapes needs one for each of {len(closure.inputs)} inputs, not {len(given)}"
        )
    values = [np.array(x.get_value(borrow=True), order="C") for x in closure.shared]
    old = [*closure.inputs, *closure.shared]
    new = [*map(_declared, old, [*given, *(value.shape for value in values)])]
    swaps = {x: y for x, y in zip(old, new, strict=True) if x is not y}
    if swaps or not isinstance(runner, CpuRunner) or runner.is_timed:
        refuse_other_builds()
        outputs = prepared(replaced(closure.results, swaps))[0]
        runner = CpuRunner(
            new, outputs, lambda _, x: np.asarray(x), None, is_timed=False, recalls=True
        )
    variant = runner.shown
    if variant is None or any(map(len, instructions(variant.executable, Opcode.GUESS))):
        variant = runner.compile(None, guesses=False)
    if any(map(len, instructions(variant.executable, Opcode.PYTHON))):
        node = next(x.node for x in variant.compilation().steps if isinstance(x, PythonStep))
        raise NeedsPython(
            f"a C function cannot run {node.op}, which is Python code\n  made at {node.source}"
        )
    kinds = [y.type for y in runner.outputs]
    if any(None in kind.shape for kind in kinds):
        for index, (_, shape) in enumerate(variant.compilation().program.results):
            lengths = tuple(length for length in shape if isinstance(length, int))
            if len(lengths) < len(shape):
                raise ValueError(
                    f"the shape of output {index} depends on values, so C cannot make it"
                )
            kinds[index] = TensorType(kinds[index].dtype, lengths)
    inputs = [x.type for x in new[: len(given)]]
    return NativeFunction(variant.executable, inputs, kinds, values, runner.fingerprint.constants)
