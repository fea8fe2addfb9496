"""Runs a graph on the CPU, with one variant for each way that its arguments have broadcast."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgrad.backends.cpu.assembly import Assembly
from symgrad.backends.cpu.frame import Frame
from symgrad.backends.cpu.launches import Launch
from symgrad.core.variable import Variable
from symgrad.ir.statements import End, Loop, PythonStep, When
from symgrad.schedule.assumptions import Undecided
from symgrad.schedule.fusion import scheduled
from symgrad.schedule.lowering import lower

_MOST_GUESSES = 8  # After so many variants comes one that takes any broadcast.


class Shortcut(NamedTuple):
    """Lets `owner` be called straight into native code, which leaves the rest to `fallback`."""

    owner: Any
    unwrap: bool
    fallback: Callable[..., Any]


def _misfit(*_: Any) -> None:
    return None


def _occupied(*_: Any) -> bool:
    return False


class _Variant:
    def __init__(self, assembly: Assembly, shortcut: Shortcut | None) -> None:
        self.assembly, frame = assembly, Frame(assembly)
        self.entries = [frame.entry(_misfit, _occupied)]
        self.direct = shortcut and frame.entry(
            shortcut.fallback, shortcut.fallback, shortcut.unwrap
        )

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray] | None:
        """Calls that overlap, from threads or from inside an op, each get a frame."""
        while True:
            for entry in self.entries:
                if (results := entry(*arrays)) is not False:
                    return results
            self.entries.append(Frame(self.assembly).entry(_misfit, _occupied))


class Runner:
    def __init__(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        convert: Callable[[int, Any], np.ndarray],
        shortcut: Shortcut | None = None,
    ) -> None:
        self.inputs, self.outputs, self.convert, self.shortcut = inputs, outputs, convert, shortcut
        self.variants: list[_Variant] = []
        self.current: _Variant | None = None
        self._entry: Callable[..., Any] = _misfit
        with contextlib.suppress(Undecided):
            self._prefer(self._compile(None))

    def _compile(self, example: Sequence[np.ndarray] | None) -> _Variant:
        program = lower(self.inputs, self.outputs, example, len(self.variants) < _MOST_GUESSES)
        self.variants.append(variant := _Variant(Assembly(scheduled(program)), self.shortcut))
        return variant

    def _prefer(self, variant: _Variant) -> None:
        self.current, self._entry = variant, variant.entries[0]
        if self.shortcut:
            self.shortcut.owner.__call__ = variant.direct

    def run(self, *values: Any) -> list[np.ndarray]:
        results = self._entry(*values)
        return results if type(results) is list else self._run_with_care(values)

    def _run_with_care(self, values: Sequence[Any]) -> list[np.ndarray]:
        arrays = [self.convert(place, value) for place, value in enumerate(values)]
        for variant in self._candidates(arrays):
            if (results := variant.run(arrays)) is not None:
                self._prefer(variant)
                return results
        raise AssertionError("code that was compiled for these arguments refused them")

    def _candidates(self, arrays: Sequence[np.ndarray]) -> Iterator[_Variant]:
        yield from self.variants
        yield self._compile(arrays)

    @property
    def _steps(self) -> list[Any]:
        return self.current.assembly.steps if self.current else []

    @property
    def source(self) -> str:
        sources = [step.source for step in self._steps if isinstance(step, Launch)]
        return "\n\n".join(
            source.replace("def kernel(", f"def kernel_{place}(")
            for place, source in enumerate(sources)
        )

    def steps(self) -> Iterator[str]:
        count = 0
        for step in self._steps:
            if isinstance(step, PythonStep):
                yield f"Python: {step.node.op}, at {step.node.source}"
            elif isinstance(step, Loop | When | End):
                yield {Loop: "start of a loop", When: "start of a branch", End: "its end"}[
                    type(step)
                ]
            elif isinstance(step, Launch):
                ops = ", ".join(dict.fromkeys(str(node.op) for node in step.nodes))
                chunks = {1: "one thread"}.get(step.chunks, "threads as its size allows")  # type: ignore[arg-type]
                yield f"kernel_{count}, on {chunks}: {ops}"
                count += 1
