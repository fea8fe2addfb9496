"""The cost of a call that does next to no work."""

from typing import Any

import numpy as np

from benchmarks.workload import Task, Workload


class Overhead(Workload):
    name = "overhead"
    task = Task.VALUE

    def generate(self, random: np.random.Generator) -> None:
        self.arguments = [np.array(random.normal()), np.array(random.normal())]

    def symbolic(self, library: Any, x: Any, y: Any) -> Any:
        return x * y + 1

    jax = torch = symbolic
