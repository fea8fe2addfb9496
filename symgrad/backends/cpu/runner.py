"""Runs a graph on the CPU."""

from __future__ import annotations

import contextlib
import functools
import marshal
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from symgrad.backends.cpu.runtime import system
from symgrad.backends.cpu.vm.executable import Executable, linked
from symgrad.backends.cpu.vm.frame import Frame
from symgrad.backends.description import Described
from symgrad.backends.fingerprint import Fingerprint
from symgrad.backends.runner import Convert
from symgrad.backends.variants import Variants
from symgrad.core.critical_sections import imported
from symgrad.core.disk_cache import cached
from symgrad.core.variable import Variable
from symgrad.schedule.specialisation import Undecided

if TYPE_CHECKING:
    from symgrad.backends.cpu.vm.compiler import Compilation


class Shortcut(NamedTuple):
    """Lets `owner` be called straight into native code, which leaves the rest to `fallback`."""

    owner: Any  # Its `__call__` is a slot.
    unwrap: bool
    fallback: Callable[..., object]


def _misfit(*_: object) -> None:
    return None


def _occupied(*_: object) -> bool:
    return False


def _outline(array: np.ndarray) -> np.ndarray:
    """All that a compilation reads of an argument, so that it keeps no data alive."""
    is_read = not array.ndim and array.dtype.kind == "i"
    return array.copy() if is_read else np.broadcast_to(0, array.shape)


# The compiler and the descriptions are imported late, so that a warm start loads no pass.
def _described(variant: _Variant) -> Iterator[Described]:
    return imported("symgrad.backends.cpu.vm.describing").described(variant.frames)


class _Variant:
    def __init__(
        self,
        executable: Executable,
        compilation: Callable[[], Compilation],
        shortcut: Shortcut | None,
    ) -> None:
        self.executable, self.compilation = executable, compilation
        frame = Frame(executable, compilation)
        self.frames, self.entries = [frame], [frame.entry(_misfit, _occupied)]
        if shortcut:
            self.direct = frame.entry(shortcut.fallback, shortcut.fallback, shortcut.unwrap)

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray] | None:
        """Calls that overlap, from threads or from inside an op, each get a frame."""
        while True:
            for entry in self.entries:
                if (results := entry(*arrays)) is not False:
                    return results
            self.frames.append(frame := Frame(self.executable, self.compilation))
            self.entries.append(frame.entry(_misfit, _occupied))


class CpuRunner(Variants[_Variant]):
    """With `recalls`, an executable may come from the cache, and then no pass runs."""

    def __init__(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        convert: Convert,
        shortcut: Shortcut | None,
        *,
        is_timed: bool,
        recalls: bool,
    ) -> None:
        self.fingerprint, self.recalls = Fingerprint(inputs, outputs), recalls and not is_timed
        self.convert, self.shortcut, self.is_timed = convert, shortcut, is_timed
        if is_timed:  # Or starting the threads would count as a kernel's time.
            system.start_pool()
        self._entry: Callable[..., object] = _misfit
        super().__init__(inputs, outputs)

    def compile(self, example: Sequence[np.ndarray] | None, guesses: bool) -> _Variant:
        text, constants = self.fingerprint.text, self.fingerprint.constants
        outline = None if example is None else [*map(_outline, example)]
        request = self.inputs, self.outputs, outline, guesses, constants, self.is_timed

        @functools.cache
        def compilation() -> Compilation:
            return imported("symgrad.backends.cpu.vm.compiler").compiled(*request)

        def serialised() -> bytes:
            with contextlib.suppress(Undecided):
                return marshal.dumps(tuple(compilation().executable))
            return b""

        if self.recalls and text:
            seen = None if outline is None else [item.shape or item.item() for item in outline]
            if not (stored := cached(f"{text}{seen}{guesses}", serialised)):
                raise Undecided
            executable = Executable(*marshal.loads(stored))
        else:
            executable = compilation().executable
        return _Variant(linked(executable, constants), compilation, self.shortcut)

    def prefer(self, variant: _Variant) -> None:
        self.current, self._entry = variant, variant.entries[0]
        if self.shortcut:
            self.shortcut.owner.__call__ = variant.direct

    @property
    def direct(self) -> Callable[..., object]:
        return self._entry

    def run(self, *values: object) -> list[np.ndarray]:
        if type(results := self._entry(*values)) is list:
            return results
        return self.run_a_variant(self.arrays(values))

    def kernel_sources(self, variant: _Variant) -> list[str]:
        return [step.source for step in variant.compilation().steps if hasattr(step, "source")]

    def steps(self) -> Iterator[Described]:
        yield from _described(shown) if (shown := self.shown) else ()

    def all_steps(self) -> list[Described]:
        return [step for variant in self.variants for step in _described(variant)]
