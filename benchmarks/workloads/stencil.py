"""Denoising an image by total variation and curvature: shifted slices of one array."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload


def objective(math: Any, u: Any, noisy: Any) -> Any:
    down, across = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
    bend = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    variation = math.sqrt(down**2 + across**2 + 0.25).sum()
    return ((u - noisy) ** 2).sum() + 0.5 * variation + 0.125 * (bend**2).sum()


class Stencil(Workload):
    name = "stencil"

    def generate(self, random: np.random.Generator) -> None:
        shape = (self.scaled(600), 600)
        self.arguments = [random.normal(size=shape)]
        self.held = {"noisy": random.normal(size=shape)}

    def symbolic(self, library: Any, u: Any, noisy: Any) -> Any:
        return objective(library.tensor, u, noisy)

    def jax(self, jax: Any, u: Any, noisy: Any) -> Any:
        return objective(jax.numpy, u, noisy)

    def torch(self, torch: Any, u: Any, noisy: Any) -> Any:
        return objective(torch, u, noisy)
