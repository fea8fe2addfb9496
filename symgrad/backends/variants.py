"""Keeps one compiled variant of a graph for each way that its arguments have broadcast."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Generic, Protocol, TypeVar

import numpy as np

from symgrad.backends.runner import Runner
from symgrad.core.variable import Variable, toposort
from symgrad.schedule.specialisation import Undecided

_MOST_GUESSES = 8  # After so many variants comes one that takes any broadcast.
# A wrong guess would waste too much on a larger graph, so that waits for the lengths of a call.
_MOST_NODES_GUESSED = 300


class Variant(Protocol):
    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray] | None:
        """The results, or None for arguments that it was not compiled for."""


_Variant = TypeVar("_Variant", bound=Variant)


class Variants(Runner, Generic[_Variant]):
    """A runner that compiles. `current` is the variant that the last call used."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.variants: list[_Variant] = []
        self.current: _Variant | None = None
        is_open = any(None in item.type.shape for item in inputs)
        if not (is_open and len(toposort(outputs)) > _MOST_NODES_GUESSED):
            self._guess()

    def _guess(self) -> None:
        with contextlib.suppress(Undecided):
            self.prefer(self._added(None))

    @property
    def shown(self) -> _Variant | None:
        """The variant that the last call used, or before any call the likeliest."""
        if not self.variants:
            self._guess()
        return self.current

    def compile(self, example: Sequence[np.ndarray] | None, guesses: bool) -> _Variant:
        raise NotImplementedError

    def prefer(self, variant: _Variant) -> None:
        self.current = variant

    def _added(self, example: Sequence[np.ndarray] | None) -> _Variant:
        self.variants.append(variant := self.compile(example, len(self.variants) < _MOST_GUESSES))
        return variant

    def _candidates(self, arrays: Sequence[np.ndarray]) -> Iterator[_Variant]:
        yield from self.variants
        yield self._added(arrays)

    def run_a_variant(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        for variant in self._candidates(arrays):
            if (results := variant.run(arrays)) is not None:
                self.prefer(variant)
                return results
        raise AssertionError("code that was compiled for these arguments refused them")

    def kernel_sources(self, variant: _Variant) -> list[str]:
        raise NotImplementedError

    @property
    def source(self) -> str:
        sources = enumerate(self.kernel_sources(shown) if (shown := self.shown) else ())
        return "\n\n".join(text.replace("def kernel(", f"def kernel_{at}(") for at, text in sources)
