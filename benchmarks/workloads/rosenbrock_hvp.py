"""A Hessian-vector product of the Rosenbrock function: second derivatives through slices."""

from typing import Any

import numpy as np

from benchmarks.workload import Task, Workload


class RosenbrockHessianVector(Workload):
    name = "rosenbrock_hvp"
    task = Task.HESSIAN_VECTOR

    def generate(self, random: np.random.Generator) -> None:
        self.arguments = [random.normal(size=self.scaled(100_000)) for _ in range(2)]

    def symbolic(self, library: Any, x: Any) -> Any:
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    jax = torch = symbolic
