"""The Lennard-Jones energy of particles, and their forces: all pairs, over a short last axis."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload


def energy(places: Any, ids: Any) -> Any:
    squares = ((places[:, None, :] - places[None, :, :]) ** 2).sum(2)
    apart = abs(ids[:, None] - ids[None, :]) > 0
    sixth = (1 / (squares + 0.5)) ** 3
    return (apart * (sixth * sixth - sixth)).sum()


class Pairwise(Workload):
    name = "pairwise"

    def generate(self, random: np.random.Generator) -> None:
        count = max(2, round(700 * self.scale**0.5))
        self.arguments = [random.uniform(0, count ** (1 / 3), (count, 3))]
        self.held = {"ids": np.arange(count)}

    def symbolic(self, _: Any, places: Any, ids: Any) -> Any:
        return energy(places, ids)

    jax = torch = symbolic
