"""An ODE of 24 species, written one scalar at a time, and fitted through its Runge-Kutta steps."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload

SPECIES, REACTIONS, STEPS, STEP = 24, 48, 200, 0.01
# Each reaction turns two species into a third.
NETWORK = [np.random.default_rng(at).choice(SPECIES, 3, replace=False) for at in range(REACTIONS)]


def advanced(math: Any, amounts: Any, rates: Any) -> Any:
    def slopes(y: Any) -> Any:
        changes = [-0.1 * y[species] for species in range(SPECIES)]
        for index, (first, second, product) in enumerate(np.array(NETWORK).tolist()):
            flux = rates[index] * y[first] * y[second]
            flux = flux / (1 + y[first]) if index % 3 else flux
            changes[first], changes[second] = changes[first] - flux, changes[second] - flux
            changes[product] = changes[product] + flux
        return math.stack(changes)

    first = slopes(amounts)
    second = slopes(amounts + STEP / 2 * first)
    third = slopes(amounts + STEP / 2 * second)
    return amounts + STEP / 6 * (first + 2 * second + 2 * third + slopes(amounts + STEP * third))


class Reactions(Workload):
    name = "reactions"

    def generate(self, random: np.random.Generator) -> None:
        self.arguments = [random.uniform(0.5, 1.5, count) for count in (SPECIES, REACTIONS)]
        self.held = {"seen": random.uniform(0.5, 1.5, (STEPS, SPECIES))}

    def symbolic(self, library: Any, start: Any, rates: Any, seen: Any) -> Any:
        def step(amounts: Any) -> Any:
            return advanced(library.tensor, amounts, rates)

        return ((library.scan(step, None, [start], n_steps=STEPS)[0] - seen) ** 2).sum()

    def jax(self, jax: Any, start: Any, rates: Any, seen: Any) -> Any:
        def step(amounts: Any, _: None) -> Any:
            return (advanced(jax.numpy, amounts, rates),) * 2

        return ((jax.lax.scan(step, start, length=STEPS)[1] - seen) ** 2).sum()
