"""The CTC loss of a small speech model: a dynamic programme for each sequence."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload

STEPS, ALPHABET, LABELS = 150, 29, 30


class CTC(Workload):
    name = "ctc"
    absent = ("jax", "pytensor")

    def generate(self, random: np.random.Generator) -> None:
        batch = self.scaled(32)
        self.arguments = [random.standard_normal((STEPS, batch, ALPHABET), "float32")]
        self.held = {
            "labels": random.integers(1, ALPHABET, (batch, LABELS)),
            "lengths": np.full(batch, STEPS),
        }

    def symbolic(self, library: Any, x: Any, labels: Any, lengths: Any) -> Any:
        return library.tensor.nnet.ctc(x, labels, lengths).sum()

    def torch(self, torch: Any, x: Any, labels: Any, lengths: Any) -> Any:
        counts = torch.full_like(lengths, LABELS)
        scores = x.log_softmax(-1)
        return torch.nn.functional.ctc_loss(scores, labels, lengths, counts, reduction="sum")
