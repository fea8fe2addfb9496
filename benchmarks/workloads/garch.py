"""The likelihood of a GARCH(1, 1) model: a long scalar recurrence."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload


def deviance(math: Any, variances: Any, squares: Any) -> Any:
    return 0.5 * (math.log(variances) + squares / variances).sum()


class Garch(Workload):
    name = "garch"
    absent = ("torch-compile",)  # It would unroll every step.

    def generate(self, random: np.random.Generator) -> None:
        self.arguments = [np.array([0.1, 0.15, 0.75])]
        self.held = {"squares": random.normal(size=self.scaled(5000)) ** 2}

    def symbolic(self, library: Any, point: Any, squares: Any) -> Any:
        variances = library.scan(
            lambda square, last, base, shock, memory: base + shock * square + memory * last,
            squares[:-1],
            np.float64(1),
            [point[0], point[1], point[2]],
            return_updates=False,
        )
        return deviance(library.tensor, variances, squares[1:])

    def jax(self, jax: Any, point: Any, squares: Any) -> Any:
        def step(last: Any, square: Any) -> Any:
            variance = point[0] + point[1] * square + point[2] * last
            return variance, variance

        return deviance(jax.numpy, jax.lax.scan(step, 1.0, squares[:-1])[1], squares[1:])

    def torch(self, torch: Any, point: Any, squares: Any) -> Any:
        memory, variances = point[2], [point.new_ones(())]
        for drive in (point[0] + point[1] * squares[:-1]).unbind():
            variances.append(torch.addcmul(drive, memory, variances[-1]))
        return deviance(torch, torch.stack(variances[1:]), squares[1:])
