"""Layer normalisation written out by hand, so that no library can use a ready-made kernel."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload

EPSILON = 1e-5


def layer_norm(math: Any, x: Any, gain: Any, bias: Any, upstream: Any) -> Any:
    centered = x - x.mean(axis=-1, keepdims=True)
    variance = (centered**2).mean(axis=-1, keepdims=True)
    return (upstream * (centered / math.sqrt(variance + EPSILON) * gain + bias)).sum()


class LayerNorm(Workload):
    name = "layer_norm"

    def generate(self, random: np.random.Generator) -> None:
        shape = (self.scaled(4096), 512)
        self.arguments = [random.standard_normal(size, "float32") for size in (shape, 512, 512)]
        self.held = {"upstream": random.standard_normal(shape, "float32")}

    def symbolic(self, library: Any, *arguments: Any, upstream: Any) -> Any:
        return layer_norm(library.tensor, *arguments, upstream)

    def jax(self, jax: Any, *arguments: Any, upstream: Any) -> Any:
        return layer_norm(jax.numpy, *arguments, upstream)

    def torch(self, torch: Any, *arguments: Any, upstream: Any) -> Any:
        return layer_norm(torch, *arguments, upstream)
