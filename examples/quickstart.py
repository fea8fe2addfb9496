"""Fit the chance of O-ring damage to launch temperature, by Newton's method.

The data are the 23 shuttle flights before Challenger, from Dalal, Fowlkes and Hoadley (1989),
"Risk analysis of the space shuttle: pre-Challenger prediction of failure", JASA 84(408).
"""

import numpy as np

import symgrad
import symgrad.tensor as st
from symgrad.gradient import GradUndefinedError

TEMPERATURE = "66 70 69 68 67 72 73 70 57 63 70 78 67 53 67 75 70 81 76 79 75 76 58"
DAMAGE = "0 1 0 0 0 0 0 0 1 1 1 0 0 1 0 0 0 0 0 0 1 0 1"
temperature, damage = (np.array(text.split(), float) for text in (TEMPERATURE, DAMAGE))
design = np.column_stack([np.ones_like(temperature), temperature])

# 1. Define. The loss is written as in a textbook, and symgrad finds its stable form.
X, y, w = st.matrix("X"), st.vector("y"), st.vector("w", shape=(2,))
p = 1 / (1 + st.exp(-(X @ w)))
loss = -(y * st.log(p) + (1 - y) * st.log(1 - p)).sum()

# 2. Differentiate, read, compile and fit.
gradient = symgrad.grad(loss, w)
hessian = st.stack([symgrad.grad(entry, w) for entry in (gradient[0], gradient[1])])
print("gradient:", symgrad.pp(gradient))

derivatives = symgrad.function([w, X, y], [gradient, hessian])
estimate = np.zeros(2)
for _ in range(25):
    slope, curvature = derivatives(estimate, design, damage)
    step = np.linalg.solve(curvature, slope)
    estimate -= step
    if np.abs(step).max() < 1e-10:
        break
print(f"intercept {estimate[0]:.2f}, slope {estimate[1]:.3f}")

# 3. A gradient that does not exist is refused before anything runs.
k = st.lscalar("k")
worst_risks = st.topk(p, k).sum()
try:
    symgrad.grad(worst_risks, k)
except GradUndefinedError as error:
    print(f"\nGradUndefinedError: {error}")
