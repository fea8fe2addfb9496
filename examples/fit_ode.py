"""Recover the four rates of a predator-prey model from noisy counts, through a Runge-Kutta loop."""

import numpy as np
from scipy.integrate import odeint

import symgrad
import symgrad.tensor as st
from symgrad.gradient import jacobian

STEP, STEPS, START, TRUE_RATES = 0.1, 60, np.array([2.0, 1.0]), [1.1, 0.4, 0.1, 0.6]


def change(state, rates):
    prey, predators = state[0], state[1]
    return [prey * (rates[0] - rates[1] * predators), predators * (rates[2] * prey - rates[3])]


def runge_kutta(state, rates):
    k1 = st.stack(change(state, rates))
    k2 = st.stack(change(state + STEP / 2 * k1, rates))
    k3 = st.stack(change(state + STEP / 2 * k2, rates))
    k4 = st.stack(change(state + STEP * k3, rates))
    return state + STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


# The data come from another solver, with 0.1% of noise.
truth = odeint(lambda state, _: change(state, TRUE_RATES), START, STEP * np.arange(STEPS + 1))[1:]
counts = truth * np.random.default_rng(0).normal(1, 0.001, truth.shape)

rates = st.vector("rates", shape=(4,))
path, _ = symgrad.scan(runge_kutta, outputs_info=START, non_sequences=rates, n_steps=STEPS)
misfit = st.log(path / counts).flatten()
linearised = symgrad.function([rates], [misfit, jacobian(misfit, rates)])

estimate = np.array([1.0, 0.5, 0.15, 0.5])
for _ in range(10):  # Gauss-Newton steps.
    residuals, slopes = linearised(estimate)
    estimate -= np.linalg.lstsq(slopes, residuals)[0]
print("rates:", *(f"{rate:.2f}" for rate in estimate))
