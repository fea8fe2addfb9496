"""The full Hessian of a robust regression, as Newton's method and a Laplace approximation need."""

from typing import Any

import numpy as np

from benchmarks.workload import Task, Workload

FEATURES = 40


def deviance(math: Any, w: Any, x: Any, y: Any) -> Any:
    return 2.5 * math.log1p((x @ w - y) ** 2 / 4).sum() + 0.5 * (w**2).sum()


class Hessian(Workload):
    name = "hessian"
    task = Task.VALUE

    def generate(self, random: np.random.Generator) -> None:
        rows = self.scaled(5000)
        self.arguments = [random.normal(0, 0.1, FEATURES)]
        self.held = {"x": random.normal(size=(rows, FEATURES)), "y": random.normal(size=rows)}

    def symbolic(self, library: Any, w: Any, **held: Any) -> Any:
        cost = deviance(library.tensor, w, **held)
        if library.__name__ == "symgrad":
            return library.gradient.hessian(cost, w)
        return library.gradient.jacobian(library.grad(cost, w), w, vectorize=True)

    def jax(self, jax: Any, w: Any, **held: Any) -> Any:
        return jax.hessian(lambda at: deviance(jax.numpy, at, **held))(w)

    def torch(self, torch: Any, w: Any, **held: Any) -> Any:
        return torch.func.hessian(lambda at: deviance(torch, at, **held))(w)
