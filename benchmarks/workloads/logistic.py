"""Logistic regression with a ridge penalty: two passes over a large matrix."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload

RIDGE = 0.01


class Logistic(Workload):
    name = "logistic"

    def generate(self, random: np.random.Generator) -> None:
        rows = self.scaled(10_000)
        self.arguments = [random.normal(0, 0.1, 100), np.array(0.1)]
        self.held = {
            "x": random.normal(size=(rows, 100)),
            "y": random.integers(2, size=rows).astype("float64"),
        }

    def symbolic(self, library: Any, weights: Any, bias: Any, x: Any, y: Any) -> Any:
        z = x @ weights + bias
        return (library.tensor.softplus(z) - y * z).mean() + RIDGE * (weights**2).sum()

    def jax(self, jax: Any, weights: Any, bias: Any, x: Any, y: Any) -> Any:
        z = x @ weights + bias
        return (jax.nn.softplus(z) - y * z).mean() + RIDGE * (weights**2).sum()

    def torch(self, torch: Any, weights: Any, bias: Any, x: Any, y: Any) -> Any:
        loss = torch.nn.functional.binary_cross_entropy_with_logits(x @ weights + bias, y)
        return loss + RIDGE * (weights**2).sum()
