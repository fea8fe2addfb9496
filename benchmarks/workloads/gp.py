"""The marginal likelihood of a Gaussian process: a Cholesky factorisation and its gradient."""

import importlib
from typing import Any

import numpy as np

from benchmarks.workload import Workload


class GaussianProcess(Workload):
    name = "gp"

    def generate(self, random: np.random.Generator) -> None:
        count = max(1, round(300 * self.scale ** (1 / 3)))  # The work is cubic.
        places = random.uniform(0, 10, (count, 2))
        self.arguments = [np.array([0.1, 0.3, -1.0])]
        self.held = {
            "distances": np.linalg.norm(places[:, None] - places, axis=-1),
            "eye": np.eye(count),
            "y": np.sin(places).sum(1) + random.normal(0, 0.3, count),
        }

    def covariance(self, exp: Any, log_scales: Any, distances: Any, eye: Any) -> Any:
        signal, reach, noise = (exp(log_scales[place]) for place in range(3))
        return signal**2 * exp(-0.5 * (distances / reach) ** 2) + noise**2 * eye

    def symbolic(self, library: Any, log_scales: Any, y: Any, **held: Any) -> Any:
        math = library.tensor
        factor = math.linalg.cholesky(self.covariance(math.exp, log_scales, **held))
        whitened = math.linalg.solve_triangular(factor, y, lower=True)
        return 0.5 * (whitened**2).sum() + math.log(math.diagonal(factor)).sum()

    def jax(self, jax: Any, log_scales: Any, y: Any, **held: Any) -> Any:
        math, linalg = jax.numpy, importlib.import_module("jax.scipy.linalg")
        factor = linalg.cholesky(self.covariance(math.exp, log_scales, **held), lower=True)
        whitened = linalg.solve_triangular(factor, y, lower=True)
        return 0.5 * (whitened**2).sum() + math.log(math.diagonal(factor)).sum()

    def torch(self, torch: Any, log_scales: Any, y: Any, **held: Any) -> Any:
        factor = torch.linalg.cholesky(self.covariance(torch.exp, log_scales, **held))
        whitened = torch.linalg.solve_triangular(factor, y[:, None], upper=False)
        return 0.5 * (whitened**2).sum() + factor.diagonal().log().sum()
