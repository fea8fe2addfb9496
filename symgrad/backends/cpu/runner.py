"""Runs a graph on the CPU."""

from __future__ import annotations

import functools
import marshal
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgrad.backends.cpu.runtime import system
from symgrad.backends.cpu.vm.executable import Executable, linked
from symgrad.backends.cpu.vm.frame import Frame
from symgrad.backends.description import Described
from symgrad.backends.fingerprint import Fingerprint
from symgrad.backends.variants import Variants
from symgrad.core.critical_sections import imported
from symgrad.core.disk_cache import cached
from symgrad.core.variable import Variable


class Shortcut(NamedTuple):
    """Lets `owner` be called straight into native code, which leaves the rest to `fallback`."""

    owner: Any
    unwrap: bool
    fallback: Callable[..., Any]


def _misfit(*_: Any) -> None:
    return None


def _occupied(*_: Any) -> bool:
    return False


# These two import late, so that a warm start loads no pass.
def _compiled(*request: Any) -> Any:
    return imported("symgrad.backends.cpu.vm.compiler").compiled(*request)


def _described(variant: _Variant) -> Iterator[Described]:
    return imported("symgrad.backends.cpu.vm.describing").described(variant.frames)


class _Variant:
    def __init__(
        self, executable: Executable, compilation: Callable[[], Any], shortcut: Shortcut | None
    ) -> None:
        self.executable, self.compilation = executable, compilation
        frame = Frame(executable, compilation)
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
            self.frames.append(frame := Frame(self.executable, self.compilation))
            self.entries.append(frame.entry(_misfit, _occupied))


class Runner(Variants):
    """With `recalls`, the first variant's executable may come from the cache, and no pass then runs."""

    def __init__(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        convert: Callable[[int, Any], np.ndarray],
        shortcut: Shortcut | None,
        *,
        is_timed: bool,
        recalls: bool,
    ) -> None:
        self.fingerprint, self.recalls = Fingerprint(inputs, outputs), recalls and not is_timed
        self.convert, self.shortcut, self.is_timed = convert, shortcut, is_timed
        if is_timed:  # Or starting the threads would count as a kernel's time.
            system.start_pool()
        self._entry: Callable[..., Any] = _misfit
        super().__init__(inputs, outputs)

    def compile(self, example: Sequence[np.ndarray] | None, guesses: bool) -> _Variant:
        text, constants = self.fingerprint.text, self.fingerprint.constants
        request = self.inputs, self.outputs, example, guesses, constants, self.is_timed
        compilation: Callable[[], Any]
        if example is None and self.recalls and text:
            compilation = functools.cache(lambda: _compiled(*request))
            executable = Executable(
                *marshal.loads(cached(text, lambda: marshal.dumps(tuple(compilation().executable))))
            )
        else:
            made = _compiled(*request)
            executable, compilation = made.executable, lambda: made
        return _Variant(linked(executable, constants), compilation, self.shortcut)

    def prefer(self, variant: _Variant) -> None:
        self.current, self._entry = variant, variant.entries[0]
        if self.shortcut:
            self.shortcut.owner.__call__ = variant.direct

    def run(self, *values: Any) -> list[np.ndarray]:
        if type(results := self._entry(*values)) is list:
            return results
        return self.run_a_variant([self.convert(*pair) for pair in enumerate(values)])

    def kernel_sources(self) -> list[str]:
        return [step.source for step in self.current.compilation().steps if hasattr(step, "source")]

    def steps(self) -> Iterator[Described]:
        yield from _described(self.current) if self.current else ()

    def all_steps(self) -> list[Described]:
        return [step for variant in self.variants for step in _described(variant)]
