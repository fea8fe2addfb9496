"""A chain of elementwise functions and a sum: fusion, and vectorised transcendentals."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload


def chain(math: Any, x: Any) -> Any:
    return (math.tanh(2 * x + 1) * math.exp(-(x**2) / 2) + math.log(2 + x**2)).sum()


class Chain64(Workload):
    name = "chain64"
    dtype = "float64"

    def generate(self, random: np.random.Generator) -> None:
        self.arguments = [random.normal(size=self.scaled(1_000_000)).astype(self.dtype)]

    def symbolic(self, library: Any, x: Any) -> Any:
        return chain(library.tensor, x)

    def jax(self, jax: Any, x: Any) -> Any:
        return chain(jax.numpy, x)

    def torch(self, torch: Any, x: Any) -> Any:
        return chain(torch, x)


class Chain32(Chain64):
    name = "chain32"
    dtype = "float32"
