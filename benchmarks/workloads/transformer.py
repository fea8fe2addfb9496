"""A transformer block, with its gradients: attention over heads, norms and a wide layer."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.workload import Workload

TOKENS, WIDTH, HEADS = 64, 128, 4


def block(softmax: Any, swap: Any, tanh: Any, weights: Any, x: Any) -> Any:
    def normalised(rows: Any) -> Any:
        centred = rows - rows.mean(-1)[..., None]
        return centred / ((centred**2).mean(-1)[..., None] + 1e-5) ** 0.5

    *projections, mix, up, down = weights
    inner, heads = normalised(x), (-1, TOKENS, HEADS, WIDTH // HEADS)
    query, key, value = (swap((inner @ item).reshape(heads), 1, 2) for item in projections)
    attended = softmax(query @ swap(key, 2, 3) * 0.125) @ value
    x = x + swap(attended, 1, 2).reshape((-1, TOKENS, WIDTH)) @ mix
    wide = normalised(x) @ up
    return ((x + (wide * (1 + tanh(wide * 0.75)) * 0.5) @ down) ** 2).mean()


class Transformer(Workload):
    name = "transformer"

    def generate(self, random: np.random.Generator) -> None:
        shapes = [(WIDTH, WIDTH)] * 4 + [(WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
        self.arguments = [0.1 * random.standard_normal(shape, "float32") for shape in shapes]
        self.held = {"x": random.standard_normal((self.scaled(10), TOKENS, WIDTH), "float32")}

    def symbolic(self, library: Any, *weights: Any, x: Any) -> Any:
        math = library.tensor
        return block(partial(math.special.softmax, axis=-1), math.swapaxes, math.tanh, weights, x)

    def jax(self, jax: Any, *weights: Any, x: Any) -> Any:
        return block(jax.nn.softmax, jax.numpy.swapaxes, jax.numpy.tanh, weights, x)

    def torch(self, torch: Any, *weights: Any, x: Any) -> Any:
        return block(partial(torch.softmax, dim=-1), torch.swapaxes, torch.tanh, weights, x)
