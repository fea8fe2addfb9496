"""Keeps one compiled variant of a graph for each way that its arguments have broadcast."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from symgrad.core.variable import Variable
from symgrad.schedule.specialisation import Undecided

_MOST_GUESSES = 8  # After so many variants comes one that takes any broadcast.


class Variants:
    """A variant's `run` returns None for arguments that it was not compiled for."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.variants: list[Any] = []
        self.current: Any = None
        with contextlib.suppress(Undecided):
            self.prefer(self._added(None))

    def compile(self, example: Sequence[Any] | None, guesses: bool) -> Any:
        raise NotImplementedError

    def prefer(self, variant: Any) -> None:
        self.current = variant

    def _added(self, example: Sequence[Any] | None) -> Any:
        self.variants.append(variant := self.compile(example, len(self.variants) < _MOST_GUESSES))
        return variant

    def _candidates(self, arrays: Sequence[Any]) -> Iterator[Any]:
        yield from self.variants
        yield self._added(arrays)

    def run_a_variant(self, arrays: Sequence[Any]) -> list[Any]:
        for variant in self._candidates(arrays):
            if (results := variant.run(arrays)) is not None:
                self.prefer(variant)
                return results
        raise AssertionError("code that was compiled for these arguments refused them")

    def kernel_sources(self) -> list[str]:
        raise NotImplementedError

    @property
    def source(self) -> str:
        sources = enumerate(self.kernel_sources() if self.current else ())
        return "\n\n".join(text.replace("def kernel(", f"def kernel_{at}(") for at, text in sources)
