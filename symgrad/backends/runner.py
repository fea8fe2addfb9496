"""What a function calls to compute its results: a back end, the evaluator or a debugging mode."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from symgrad.backends.description import Described

# Checks the value for the input at an index, and gives it as an array of that input's type.
Convert: TypeAlias = Callable[[int, object], np.ndarray]


class Runner:
    convert: Convert

    def arrays(self, values: Iterable[object]) -> list[np.ndarray]:
        return [self.convert(*pair) for pair in enumerate(values)]

    def run(self, *values: object) -> list[np.ndarray]:
        """New arrays for the outputs, from a value for each input."""
        raise NotImplementedError

    @property
    def direct(self) -> Callable[..., object] | None:
        """Native code that gives a list of results, or something else if the arrays do not fit."""
        return None

    def steps(self) -> Iterable[Described]:
        raise NotImplementedError

    def all_steps(self) -> Iterable[Described]:
        """Also those of variants that the last call did not use."""
        return self.steps()

    @property
    def source(self) -> str:
        return ""
