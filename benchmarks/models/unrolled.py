"""A gated recurrent cell, unrolled 150 times by a Python loop, with its weights' gradients."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload

STEPS, BATCH, INPUTS, WIDTH = 150, 16, 8, 32


def loss(math: Any, sigmoid: Any, weights: Any, steps: int, series: Any) -> Any:
    (*reading, readout), mixing, biases = (*weights[:3], weights[9]), weights[3:6], weights[6:9]
    state, total = np.zeros((BATCH, WIDTH), "float32"), 0
    for step in range(steps):
        drives = [
            series[step] @ matrix + bias for matrix, bias in zip(reading, biases, strict=True)
        ]
        kept, reset = (sigmoid(drives[at] + state @ mixing[at]) for at in range(2))
        state = kept * state + (1 - kept) * math.tanh(drives[2] + (reset * state) @ mixing[2])
        total = total + ((state @ readout - series[step + 1]) ** 2).mean()
    return total / steps


class Unrolled(Workload):
    name = "unrolled"

    def generate(self, random: np.random.Generator) -> None:
        shapes = [(INPUTS, WIDTH)] * 3 + [(WIDTH, WIDTH)] * 3 + [(WIDTH,)] * 3 + [(WIDTH, INPUTS)]
        self.steps = self.scaled(STEPS)
        self.arguments = [0.2 * random.standard_normal(shape, "float32") for shape in shapes]
        self.held = {"series": random.standard_normal((self.steps + 1, BATCH, INPUTS), "float32")}

    def symbolic(self, library: Any, *weights: Any, series: Any) -> Any:
        return loss(library.tensor, library.tensor.sigmoid, weights, self.steps, series)

    def jax(self, jax: Any, *weights: Any, series: Any) -> Any:
        return loss(jax.numpy, jax.nn.sigmoid, weights, self.steps, series)
