"""Steps from given gradients, against the published rules."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad.optimizers import adam, clip_by_global_norm, sgd

GRADIENTS = np.random.default_rng(0).normal(size=(4, 3))


def after_steps(optimiser, **options):
    w, g = symgrad.shared(np.ones(3)), st.vector("g")
    updates = optimiser({"layer": [g]}, {"layer": [w]}, 0.1, weight_decay=0.2, **options)
    step = symgrad.function([g], [], "FAST_COMPILE", updates)
    assert set(step.shared) == set(updates)
    for gradient in GRADIENTS:
        step(gradient)
    with pytest.raises(ValueError, match="3"):
        step([1.0])
    return w.get_value()


def test_momentum_with_decoupled_decay():
    w, velocity = np.ones(3), 0
    for g in GRADIENTS:
        velocity = 0.9 * velocity + g
        w = w * (1 - 0.1 * 0.2) - 0.1 * velocity
    assert_allclose(after_steps(sgd, momentum=0.9), w, rtol=1e-13)


def test_adamw():
    """Algorithm 2 of Loshchilov and Hutter (2019), with the decay scaled by the learning rate."""
    w, m, v = np.ones(3), 0, 0
    for t, g in enumerate(GRADIENTS, 1):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        w = w - 0.1 * (m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8) + 0.2 * w)
    assert_allclose(after_steps(adam), w, rtol=1e-12)


@pytest.mark.parametrize(("size", "factor"), [(0, 1), (0.1, 1), (1, 0.4), (1e30, 4e-31)])
def test_clipping(size, factor):
    a, b = st.fvector(), st.fscalar()
    f = symgrad.function([a, b], clip_by_global_norm({"a": a, "b": [b]}, 2), "FAST_COMPILE")
    result = f(np.float32([3 * size]), np.float32(4 * size))
    assert result["a"].dtype == "float32"
    assert_allclose([*result["a"], *result["b"]], [3 * size * factor, 4 * size * factor], rtol=1e-6)
