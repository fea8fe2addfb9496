"""One SGD step of a 784-256-10 network: matrix products, and updates in place."""

from typing import Any

import numpy as np

from benchmarks.workload import Task, Workload
from benchmarks.workloads.softmax_xent import jax_cross_entropy, symbolic_cross_entropy


class MLPStep(Workload):
    name = "mlp_step"
    task = Task.STEP

    def generate(self, random: np.random.Generator) -> None:
        rows = self.scaled(128)
        self.arguments = [
            random.standard_normal((rows, 784), "float32"),
            random.integers(10, size=rows),
        ]
        shapes = [(784, 256), 256, (256, 10), 10]
        self.weights = [0.05 * random.standard_normal(shape, "float32") for shape in shapes]

    def symbolic(self, library: Any, weights: Any, x: Any, labels: Any) -> Any:
        first, first_bias, second, second_bias = weights
        hidden = library.tensor.maximum(x @ first + first_bias, 0)
        return symbolic_cross_entropy(library, hidden @ second + second_bias, labels)

    def jax(self, jax: Any, weights: Any, x: Any, labels: Any) -> Any:
        first, first_bias, second, second_bias = weights
        hidden = jax.nn.relu(x @ first + first_bias)
        return jax_cross_entropy(jax, hidden @ second + second_bias, labels)

    def torch(self, torch: Any, weights: Any, x: Any, labels: Any) -> Any:
        first, first_bias, second, second_bias = weights
        hidden = torch.addmm(first_bias, x, first).relu()
        return torch.nn.functional.cross_entropy(torch.addmm(second_bias, hidden, second), labels)
