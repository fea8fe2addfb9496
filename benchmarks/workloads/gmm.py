"""The log-likelihood of a Gaussian mixture: a batch of thin products, and a log-sum-exp."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload

COMPONENTS, DIMENSIONS = 25, 10


class GaussianMixture(Workload):
    name = "gmm"

    def generate(self, random: np.random.Generator) -> None:
        self.arguments = [
            random.normal(size=COMPONENTS),
            random.normal(size=(COMPONENTS, DIMENSIONS)),
            random.normal(0, 0.1, (COMPONENTS, DIMENSIONS)),
            random.normal(0, 0.1, (COMPONENTS, DIMENSIONS, DIMENSIONS)),
        ]
        self.held = {
            "x": random.normal(size=(self.scaled(10_000), DIMENSIONS)),
            "eye": np.eye(DIMENSIONS),
            "below": np.tri(DIMENSIONS, k=-1),
        }

    def symbolic(self, library: Any, *parameters: Any, **held: Any) -> Any:
        math = library.tensor
        return self.likelihood(math.exp, math.logsumexp, *parameters, **held)

    def jax(self, jax: Any, *parameters: Any, **held: Any) -> Any:
        return self.likelihood(jax.numpy.exp, jax.nn.logsumexp, *parameters, **held)

    def torch(self, torch: Any, *parameters: Any, **held: Any) -> Any:
        return self.likelihood(torch.exp, torch.logsumexp, *parameters, **held)

    def likelihood(
        self, exp: Any, logsumexp: Any, *parameters: Any, x: Any, eye: Any, below: Any
    ) -> Any:
        """The mean over the points, up to a constant."""
        logits, means, log_diagonals, off_diagonals = parameters
        factors = off_diagonals * below + exp(log_diagonals)[:, None, :] * eye
        whitened = (x - means[:, None, :]) @ factors
        log_weights = logits - logsumexp(logits, 0) + log_diagonals.sum(1)
        return logsumexp(log_weights[:, None] - 0.5 * (whitened**2).sum(2), 0).mean()
