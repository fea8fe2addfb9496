"""A transformer of 36 layers, with the gradients of all its weights."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload

LAYERS, TOKENS, WIDTH, HEADS = 36, 32, 64, 4
SHAPES = [(WIDTH, WIDTH)] * 4 + [(WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)] + [(WIDTH,)] * 4


def loss(math: Any, softmax: Any, weights: Any, x: Any) -> Any:
    def normalised(rows: Any, gain: Any, bias: Any) -> Any:
        centred = rows - rows.mean(-1, keepdims=True)
        return centred / math.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * (1 + gain) + bias

    def heads(rows: Any) -> Any:
        return math.swapaxes(rows.reshape((-1, TOKENS, HEADS, WIDTH // HEADS)), 1, 2)

    for first in range(0, len(weights), len(SHAPES)):
        *projections, mix, up, down, gain, bias, later_gain, later_bias = weights[first:][
            : len(SHAPES)
        ]
        inner = normalised(x, gain, bias)
        query, key, value = (heads(inner @ item) for item in projections)
        attended = softmax(query @ math.swapaxes(key, 2, 3) / 4, axis=-1) @ value
        x = x + math.swapaxes(attended, 1, 2).reshape((-1, TOKENS, WIDTH)) @ mix
        wide = normalised(x, later_gain, later_bias) @ up
        x = x + (0.5 * wide * (1 + math.tanh(0.79788 * (wide + 0.044715 * wide**3)))) @ down
    return (x**2).mean()


class DeepTransformer(Workload):
    name = "deep_transformer"

    def generate(self, random: np.random.Generator) -> None:
        shapes = SHAPES * self.scaled(LAYERS)
        self.arguments = [0.03 * random.standard_normal(shape, "float32") for shape in shapes]
        self.held = {"x": random.standard_normal((4, TOKENS, WIDTH), "float32")}

    def symbolic(self, library: Any, *weights: Any, x: Any) -> Any:
        return loss(library.tensor, library.tensor.special.softmax, weights, x)

    def jax(self, jax: Any, *weights: Any, x: Any) -> Any:
        return loss(jax.numpy, jax.nn.softmax, weights, x)

    def torch(self, torch: Any, *weights: Any, x: Any) -> Any:
        return loss(torch, torch.softmax, weights, x)
