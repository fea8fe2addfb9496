"""Derivatives that are one sweep over a batch: a Jacobian, and a gradient for each example."""

from typing import Any

import numpy as np

from benchmarks.workload import Task, Workload


class Jacobian(Workload):
    """Of a network with 100 inputs, 200 hidden units and 100 outputs."""

    name = "jacobian"
    task = Task.VALUE

    def generate(self, random: np.random.Generator) -> None:
        hidden = self.scaled(200)
        self.arguments = [random.normal(size=100)]
        self.held = {
            "first": random.normal(0, 0.1, (hidden, 100)),
            "second": random.normal(0, 0.1, (100, hidden)),
        }

    def network(self, math: Any, x: Any, first: Any, second: Any) -> Any:
        return math.tanh(second @ math.tanh(first @ x))

    def symbolic(self, library: Any, x: Any, **held: Any) -> Any:
        options = {} if library.__name__ == "symgrad" else {"vectorize": True}
        return library.gradient.jacobian(self.network(library.tensor, x, **held), x, **options)

    def jax(self, jax: Any, x: Any, **held: Any) -> Any:
        return jax.jacrev(lambda at: self.network(jax.numpy, at, **held))(x)

    def torch(self, torch: Any, x: Any, **held: Any) -> Any:
        return torch.func.jacrev(lambda at: self.network(torch, at, **held))(x)


class PerExample(Workload):
    """The gradient for the first layer of a 64-32-10 network, for each of 256 examples."""

    name = "per_example"
    task = Task.VALUE

    def generate(self, random: np.random.Generator) -> None:
        rows = self.scaled(256)
        self.arguments = [
            0.1 * random.standard_normal(shape, "float32") for shape in ((64, 32), (32, 10))
        ]
        self.held = {
            "x": random.standard_normal((rows, 64), "float32"),
            "y": random.standard_normal((rows, 10), "float32"),
        }

    def loss(self, math: Any, first: Any, second: Any, x: Any, y: Any) -> Any:
        return ((math.tanh(x @ first) @ second - y) ** 2).sum()

    def symbolic(self, library: Any, first: Any, second: Any, x: Any, y: Any) -> Any:
        def gradient(*example: Any) -> Any:
            return library.grad(self.loss(library.tensor, first, second, *example), first)

        return library.tensor.vectorize(gradient, signature="(i),(o)->(i,h)")(x, y)

    def jax(self, jax: Any, *weights: Any, x: Any, y: Any) -> Any:
        gradient = jax.grad(lambda *arguments: self.loss(jax.numpy, *arguments))
        return jax.vmap(gradient, (None, None, 0, 0))(*weights, x, y)

    def torch(self, torch: Any, *weights: Any, x: Any, y: Any) -> Any:
        gradient = torch.func.grad(lambda *arguments: self.loss(torch, *arguments))
        return torch.func.vmap(gradient, (None, None, 0, 0))(*weights, x, y)
