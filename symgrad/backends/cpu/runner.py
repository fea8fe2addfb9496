"""Runs a graph on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgrad.backends.cpu import system
from symgrad.backends.cpu.assembly import Assembly
from symgrad.backends.cpu.describing import described
from symgrad.backends.cpu.frame import Frame
from symgrad.backends.cpu.launches import Launch
from symgrad.backends.description import Described
from symgrad.backends.variants import Variants
from symgrad.core.variable import Variable
from symgrad.schedule.fusion import scheduled
from symgrad.schedule.lowering import lower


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
        self.frames, self.entries = [frame], [frame.entry(_misfit, _occupied)]
        self.direct = shortcut and frame.entry(
            shortcut.fallback, shortcut.fallback, shortcut.unwrap
        )

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray] | None:
        """Calls that overlap, from threads or from inside an op, each get a frame."""
        while True:
            for entry in self.entries:
                if (results := entry(*arrays)) is not False:
                    return results
            self.frames.append(frame := Frame(self.assembly))
            self.entries.append(frame.entry(_misfit, _occupied))


class Runner(Variants):
    def __init__(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        convert: Callable[[int, Any], np.ndarray],
        shortcut: Shortcut | None = None,
        is_timed: bool = False,
    ) -> None:
        self.convert, self.shortcut, self.is_timed = convert, shortcut, is_timed
        if is_timed:  # Or starting the threads would count as a kernel's time.
            system.start_pool()
        self._entry: Callable[..., Any] = _misfit
        super().__init__(inputs, outputs)

    def compile(self, example: Sequence[np.ndarray] | None, guesses: bool) -> _Variant:
        program = lower(self.inputs, self.outputs, example, guesses)
        return _Variant(Assembly(scheduled(program), self.is_timed), self.shortcut)

    def prefer(self, variant: _Variant) -> None:
        self.current, self._entry = variant, variant.entries[0]
        if self.shortcut:
            self.shortcut.owner.__call__ = variant.direct

    def run(self, *values: Any) -> list[np.ndarray]:
        if type(results := self._entry(*values)) is list:
            return results
        return self.run_a_variant([self.convert(*pair) for pair in enumerate(values)])

    def kernel_sources(self) -> list[str]:
        return [step.source for step in self.current.assembly.steps if isinstance(step, Launch)]

    def steps(self) -> Iterator[Described]:
        yield from described(self.current.frames) if self.current else ()

    def all_steps(self) -> list[Described]:
        return [step for variant in self.variants for step in described(variant.frames)]
