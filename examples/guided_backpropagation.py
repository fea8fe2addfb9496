"""Guided backpropagation (Springenberg et al., 2015): which inputs speak for a network's output.

Going back through a relu, only positive gradients pass. The network itself is built once.
"""

import numpy as np

import symgrad
import symgrad.tensor as st

rng = np.random.default_rng(0)
weights = [rng.normal(size=shape) for shape in [(8, 6), (8, 8), (8,)]]
image = rng.normal(size=6)

x = st.vector("x")
score = weights[2] @ st.nnet.relu(weights[1] @ st.nnet.relu(weights[0] @ x))


def guided(inputs, outputs, output_grads):
    (before,), (gradient,) = inputs, output_grads
    return [st.where((before > 0) & (gradient > 0), gradient, 0)]


maps = [symgrad.grad(score, x), symgrad.grad(score, x, overrides={st.nnet.relu: guided})]
plain_map, guided_map = symgrad.function([x], maps)(image)

first = weights[0] @ image
second = weights[1] @ np.maximum(first, 0)
back = (np.maximum(weights[2], 0) * (second > 0)) @ weights[1]
by_hand = (np.maximum(back, 0) * (first > 0)) @ weights[0]

print("plain: ", plain_map.round(2))
print("guided:", guided_map.round(2))
print(f"error against NumPy: {np.abs(guided_map - by_hand).max():.1e}")
