"""One SGD step of a matrix factorisation: gathers from two large tables, and their updates."""

from typing import Any

import numpy as np

from benchmarks.workload import Task, Workload

WIDTH = 64


class Embedding(Workload):
    name = "embedding"
    task = Task.STEP

    def generate(self, random: np.random.Generator) -> None:
        counts, batch = (self.scaled(50_000), self.scaled(10_000)), self.scaled(1024)
        ratings = random.standard_normal(batch, "float32")
        self.arguments = [ratings, *(random.integers(count, size=batch) for count in counts)]
        self.weights = [0.1 * random.standard_normal((n, WIDTH), "float32") for n in counts]

    def symbolic(self, _: Any, tables: Any, ratings: Any, users: Any, items: Any) -> Any:
        return (((tables[0][users] * tables[1][items]).sum(1) - ratings) ** 2).sum()

    jax = torch = symbolic
