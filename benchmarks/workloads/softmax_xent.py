"""Softmax cross-entropy against integer labels: reductions along rows, and a gather."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload


def symbolic_cross_entropy(library: Any, logits: Any, labels: Any) -> Any:
    log_probabilities = library.tensor.special.log_softmax(logits, axis=-1)
    return -log_probabilities[library.tensor.arange(labels.shape[0]), labels].mean()


def jax_cross_entropy(jax: Any, logits: Any, labels: Any) -> Any:
    # This form spares the full array of log probabilities.
    chosen = jax.numpy.take_along_axis(logits, labels[:, None], axis=-1)[:, 0]
    return (jax.nn.logsumexp(logits, axis=-1) - chosen).mean()


class SoftmaxCrossEntropy(Workload):
    name = "softmax_xent"

    def generate(self, random: np.random.Generator) -> None:
        rows = self.scaled(4096)
        self.arguments = [random.standard_normal((rows, 1000), "float32")]
        self.held = {"labels": random.integers(1000, size=rows)}

    def symbolic(self, library: Any, logits: Any, labels: Any) -> Any:
        return symbolic_cross_entropy(library, logits, labels)

    def jax(self, jax: Any, logits: Any, labels: Any) -> Any:
        return jax_cross_entropy(jax, logits, labels)

    def torch(self, torch: Any, logits: Any, labels: Any) -> Any:
        return torch.nn.functional.cross_entropy(logits, labels)
