"""Sorting of rows, with a gradient that goes back through the permutation."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload


class Sort(Workload):
    name = "sort"

    def generate(self, random: np.random.Generator) -> None:
        self.arguments = [random.standard_normal((self.scaled(1000), 1000), "float32")]
        self.held = {"t": np.linspace(-3, 3, 1000, dtype="float32")}

    def symbolic(self, library: Any, x: Any, t: Any) -> Any:
        return ((library.tensor.sort(x, axis=1, kind="stable") - t) ** 2).sum()

    def jax(self, jax: Any, x: Any, t: Any) -> Any:
        return ((jax.numpy.sort(x, axis=1) - t) ** 2).sum()

    def torch(self, torch: Any, x: Any, t: Any) -> Any:
        # Some rows hold a tie, and the gradients agree only if every sort is stable.
        return ((torch.sort(x, dim=1, stable=True).values - t) ** 2).sum()
