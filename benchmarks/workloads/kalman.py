"""The likelihood of a linear state-space model: a loop of tiny products and factorisations."""

import importlib
from typing import Any

import numpy as np

from benchmarks.workload import Workload

STATES, OUTPUTS = 6, 3


def advance(
    math: Any, cholesky: Any, solve: Any, model: Any, y: Any, mean: Any, spread: Any
) -> Any:
    """The next mean and covariance, and the observation's deviance."""
    transition, emission, drift, noise = model
    factor = cholesky(emission @ spread @ emission.T + noise)
    gain, surprise = solve(factor, emission @ spread), solve(factor, (y - emission @ mean)[:, None])
    mean = transition @ (mean + gain.T @ surprise[:, 0])
    spread = transition @ (spread - gain.T @ gain) @ transition.T + drift
    deviance = 0.5 * (surprise**2).sum() + math.log(math.diagonal(factor)).sum()
    return mean, 0.5 * (spread + spread.T), deviance


class Kalman(Workload):
    name = "kalman"
    absent = ("torch-compile",)  # It would unroll every step.

    def generate(self, random: np.random.Generator) -> None:
        self.arguments = [
            random.normal(0, 0.3, (STATES, STATES)),
            random.normal(size=(OUTPUTS, STATES)),
        ]
        self.held = {
            "ys": random.normal(size=(self.scaled(300), OUTPUTS)),
            "drift": 0.3 * np.eye(STATES),
            "noise": 0.5 * np.eye(OUTPUTS),
        }

    def symbolic(self, library: Any, *weights: Any, ys: Any, drift: Any, noise: Any) -> Any:
        math, model = library.tensor, (*weights, drift, noise)

        def solve(factor: Any, right: Any) -> Any:
            return math.linalg.solve_triangular(factor, right, lower=True)

        def step(*state: Any) -> Any:
            return advance(math, math.linalg.cholesky, solve, model, *state)

        starts = [math.zeros_like(drift[0]), drift, None]
        return library.scan(step, ys, starts, return_updates=False)[2].sum()

    def jax(self, jax: Any, *weights: Any, ys: Any, drift: Any, noise: Any) -> Any:
        math, linalg = jax.numpy, importlib.import_module("jax.scipy.linalg")

        def solve(factor: Any, right: Any) -> Any:
            return linalg.solve_triangular(factor, right, lower=True)

        def step(state: Any, y: Any) -> Any:
            model = (*weights, drift, noise)
            *state, deviance = advance(math, math.linalg.cholesky, solve, model, y, *state)
            return state, deviance

        return jax.lax.scan(step, [math.zeros(STATES), drift], ys)[1].sum()

    def torch(self, torch: Any, *weights: Any, ys: Any, drift: Any, noise: Any) -> Any:
        def solve(factor: Any, right: Any) -> Any:
            return torch.linalg.solve_triangular(factor, right, upper=False)

        state, total, model = [drift.new_zeros(STATES), drift], 0, (*weights, drift, noise)
        for y in ys.unbind():
            *state, deviance = advance(torch, torch.linalg.cholesky, solve, model, y, *state)
            total = total + deviance
        return total
