"""How a layer's output moves when its weights move one way: exactly, and by finite differences."""

import numpy as np

import symgrad
import symgrad.tensor as st

x, W, V = st.vector("x"), st.matrix("W"), st.matrix("V")
y = st.tanh(x @ W)
f = symgrad.function([x, W, V], [y, symgrad.Rop(y, W, V)])

rng = np.random.default_rng(0)
point, (weights, direction) = rng.normal(size=4), rng.normal(size=(2, 4, 3))
_, exact = f(point, weights, direction)
print("Rop:", exact.round(4))

for step in (1e-1, 1e-3, 1e-5):
    ahead, behind = (f(point, weights + way * direction, direction)[0] for way in (step, -step))
    estimate = (ahead - behind) / (2 * step)
    print(f"error of differences at step {step:g}: {np.abs(estimate - exact).max():.1e}")
