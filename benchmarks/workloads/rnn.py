"""A recurrent network, and its gradient through time: a loop of small matrix products."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload

BATCH, INPUTS, UNITS = 16, 32, 64


class RNN(Workload):
    name = "rnn"
    absent = ("torch-compile",)  # It would unroll every step.

    def generate(self, random: np.random.Generator) -> None:
        shapes = [(INPUTS, UNITS), (UNITS, UNITS), UNITS]
        self.arguments = [0.1 * random.standard_normal(shape, "float32") for shape in shapes]
        self.held = {"x": random.standard_normal((self.scaled(200), BATCH, INPUTS), "float32")}

    def symbolic(self, library: Any, inward: Any, onward: Any, bias: Any, x: Any) -> Any:
        states = library.scan(
            lambda row, last: library.tensor.tanh(row @ inward + last @ onward + bias),
            x,
            library.tensor.zeros((x.shape[1], onward.shape[0]), "float32"),
            return_updates=False,
        )
        return (states**2).mean()

    def jax(self, jax: Any, inward: Any, onward: Any, bias: Any, x: Any) -> Any:
        def step(last: Any, drive: Any) -> Any:
            state = jax.numpy.tanh(drive + last @ onward)
            return state, state

        first = jax.numpy.zeros((BATCH, UNITS), "float32")
        return (jax.lax.scan(step, first, x @ inward + bias)[1] ** 2).mean()

    def torch(self, torch: Any, inward: Any, onward: Any, bias: Any, x: Any) -> Any:
        states = [x.new_zeros(BATCH, UNITS)]
        for drive in (x @ inward + bias).unbind():
            states.append(torch.addmm(drive, states[-1], onward).tanh())
        return (torch.stack(states[1:]) ** 2).mean()
