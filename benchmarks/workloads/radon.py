"""The log density of a hierarchical regression: many small operations, and gathers."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload

HYPERPARAMETERS = 5


class Radon(Workload):
    name = "radon"

    def generate(self, random: np.random.Generator) -> None:
        self.groups, observations = self.scaled(85), self.scaled(919)
        self.arguments = [random.normal(0, 0.3, HYPERPARAMETERS + 2 * self.groups)]
        self.held = {
            "group": random.integers(self.groups, size=observations),
            "floor": random.integers(2, size=observations).astype("float64"),
            "y": random.normal(1.3, 0.8, observations),
        }

    def symbolic(self, library: Any, point: Any, **held: Any) -> Any:
        return self.log_density(library.tensor, point, **held)

    def jax(self, jax: Any, point: Any, **held: Any) -> Any:
        return self.log_density(jax.numpy, point, **held)

    def torch(self, torch: Any, point: Any, **held: Any) -> Any:
        return self.log_density(torch, point, **held)

    def log_density(self, math: Any, point: Any, group: Any, floor: Any, y: Any) -> Any:
        """Up to a constant, with normal priors on the two means and the three log scales."""

        def normal(value: Any, mean: Any, log_scale: Any) -> Any:
            return (-0.5 * ((value - mean) / math.exp(log_scale)) ** 2 - log_scale).sum()

        intercepts = point[HYPERPARAMETERS : HYPERPARAMETERS + self.groups]
        slopes = point[HYPERPARAMETERS + self.groups :]
        return (
            -0.5 * (point[:HYPERPARAMETERS] ** 2).sum()
            + normal(intercepts, point[0], point[1])
            + normal(slopes, point[2], point[3])
            + normal(y, intercepts[group] + slopes[group] * floor, point[4])
        )
