"""The modes that look for faults: in a program's numbers, and in the compiler."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from symgrad.backends.description import Described
from symgrad.backends.runner import Convert, Runner
from symgrad.compile.evaluation import EvaluatorRunner
from symgrad.core.critical_sections import in_own_context
from symgrad.core.evaluator import Evaluator, watching
from symgrad.core.variable import Apply, Variable
from symgrad.ops.display import quietly
from symgrad.pipeline import prepared
from symgrad.rewrites.engine import recording

_JITTER = 4  # In units in the last place.
_MARGIN = 50


class NanGuardError(FloatingPointError, AssertionError):
    """A NaN or an infinity was made, or was passed in."""


class DebugModeError(AssertionError):
    """A rewrite or a kernel changed a result."""


def _faults(arrays: Sequence[np.ndarray]) -> list[str]:
    tests = {"NaN": np.isnan, "infinity": np.isinf}
    return [name for name, test in tests.items() if any(test(array).any() for array in arrays)]


def _guard(
    node: Apply, inputs: Sequence[np.ndarray], results: list[np.ndarray]
) -> list[np.ndarray]:
    """A constant may hold either, so an op is blamed only for what its operands lack."""
    made = _faults(results)
    if made and (made := [fault for fault in made if fault not in _faults(inputs)]):
        operands = ", ".join(
            f"{variable} from {array.min()} to {array.max()}"
            if array.size > 1
            else f"{variable} = {array}"
            for variable, array in zip(node.inputs, inputs, strict=True)
        )
        part = "gradient" if node.source.in_gradient else "value"
        line = node.source._replace(in_gradient=False)
        raise NanGuardError(
            f"{node.op} made {' and '.join(made)}, in the {part} of {line}\n  operands: {operands}"
        )
    return results


class NanGuard(EvaluatorRunner):
    def compute(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        for variable, array in zip(self.evaluator.inputs, arrays, strict=True):
            if faults := _faults([array]):
                raise NanGuardError(f"the value of {variable} holds {' and '.join(faults)} already")
        with watching(_guard):
            return super().compute(arrays)


class _Reference(NamedTuple):
    """A value, and how far rounding alone could move each of its items."""

    value: np.ndarray
    slack: np.ndarray

    def objection(self, other: np.ndarray, may_be_finite: bool) -> str | None:
        """With `may_be_finite`, a number may stand where an overflow left none."""
        value = self.value
        if (other.shape, other.dtype) != (value.shape, value.dtype):
            return f"{other.dtype} with shape {other.shape}, not {value.dtype} with {value.shape}"
        with np.errstate(all="ignore"):
            alike = (other == value) | (np.isnan(other) & np.isnan(value))
            alike |= np.abs(other.astype(float) - value) <= self.slack
        wrong = np.argwhere(~(alike | (may_be_finite & ~np.isfinite(value))))
        if not len(wrong):
            return None
        index = tuple(wrong[0].tolist())
        return f"{other[index]} at index {index}, where NumPy gives {value[index]}"


@quietly()
def _references(
    inputs: Sequence[Variable], outputs: Sequence[Variable], arrays: list[np.ndarray]
) -> list[_Reference]:
    """The slack is found by running again with every op's last digits shaken."""
    evaluator, generator = Evaluator(inputs, outputs), np.random.default_rng(0)

    def shake(x: np.ndarray) -> np.ndarray:
        jitter = _JITTER * np.finfo(x.dtype).eps * generator.choice([-1, 1], x.shape)
        return np.asarray(x * (1 + jitter), x.dtype)

    def shaken(node: Apply, _: object, results: list[np.ndarray]) -> list[np.ndarray]:
        if getattr(node.op, "is_view", False):
            return results
        return [shake(x) if x.dtype.kind == "f" else x for x in results]

    values = evaluator(arrays)
    slacks = [np.zeros(())] * len(values)
    for _ in range(3):
        with suppress(ValueError, IndexError), watching(shaken), np.errstate(all="ignore"):
            for index, (value, moved) in enumerate(zip(values, evaluator(arrays), strict=True)):
                gap = np.abs(moved.astype(float) - value) if moved.shape == value.shape else np.inf
                slacks[index] = np.maximum(slacks[index], np.where(np.isnan(gap), np.inf, gap))
    return [_Reference(x, _MARGIN * _widened(x, y)) for x, y in zip(values, slacks, strict=True)]


def _widened(value: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Terms may cancel inside one op, as in a product, so the largest item counts too."""
    if value.dtype.kind != "f":
        return slack
    finite = np.isfinite(value)
    largest = np.abs(value[finite]).max(initial=0)
    return np.where(finite, slack, 0) + np.finfo(value.dtype).eps * largest


class Debugger(Runner):
    """Holds the kernels to the evaluator, and the rewritten graph to the one that was written."""

    def __init__(
        self,
        inputs: Sequence[Variable],
        originals: Sequence[Variable],
        outputs: Sequence[Variable],
        convert: Convert,
        compile: Callable[[Sequence[Variable]], Runner],
    ) -> None:
        self.inputs, self.originals, self.outputs = inputs, originals, outputs
        self.convert, self.compile, self.kernels = convert, compile, compile(outputs)

    @property
    def source(self) -> str:
        return self.kernels.source

    def steps(self) -> Iterable[Described]:
        return self.kernels.steps()

    @in_own_context
    def run(self, *values: object) -> list[np.ndarray]:
        arrays = self.arrays(values)
        written = _references(self.inputs, self.originals, arrays)
        rewritten = _references(self.inputs, self.outputs, arrays)
        for index, (old, new) in enumerate(zip(written, rewritten, strict=True)):
            if objection := old.objection(new.value, may_be_finite=True):
                culprit = self._faulty_rewrite(arrays)
                raise DebugModeError(f"{culprit}\n  So output {index} has {objection}")
        results = self.kernels.run(*arrays)
        for index, (reference, result) in enumerate(zip(rewritten, results, strict=True)):
            if objection := reference.objection(result, may_be_finite=False):
                culprit = self._faulty_kernel(arrays, index)
                raise DebugModeError(f"{culprit}\n  So output {index} has {objection}")
        return results

    @quietly()
    def _faulty_rewrite(self, arrays: list[np.ndarray]) -> str:
        with recording() as log:
            prepared(self.originals)
        for name, node, replacements in log:
            # What is inside a loop or an untaken branch cannot be run alone.
            with suppress(KeyError, ValueError, IndexError):
                references = _references(self.inputs, node.outputs, arrays)
                news = Evaluator(self.inputs, replacements)(arrays)
                for reference, new in zip(references, news, strict=True):
                    if objection := reference.objection(new, may_be_finite=True):
                        subject = f"the rewrite {name} of {node.op}"
                        return f"{subject} gives {objection}\n  at {node.source}"
        return "the rewrites changed a result, though none of them does so alone"

    @quietly()
    def _faulty_kernel(self, arrays: list[np.ndarray], index: int) -> str:
        evaluator = Evaluator(self.inputs, [self.outputs[index]])
        steps = [output for node, path in evaluator.steps if not path for output in node.outputs]
        triples = steps, _references(self.inputs, steps, arrays), self.compile(steps).run(*arrays)
        for output, reference, result in zip(*triples, strict=True):
            if objection := reference.objection(result, may_be_finite=False):
                assert output.owner
                return f"the kernel for {output.owner.op} gives {objection}\n  at {output.source}"
        return f"a fusion is wrong, as each op is right alone\n  at {self.outputs[index].source}"
