"""PyTensor's own values, from its Python back end."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose
from pytensor.compile.mode import Mode

import symgrad.pymc

IN_PYTHON = Mode("py", "fast_compile")


@pytest.fixture(autouse=True)
def no_kernels():
    """For each test of a module that imports it."""
    with (
        symgrad.config.change_flags(mode="FAST_COMPILE"),
        pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""),
    ):
        yield


def assert_agrees(model, scales=(0.3, 4), tolerance=1e-7):
    """In logp and its gradient, at points that are about so far from the initial one."""
    ours, random = symgrad.pymc.log_density(model), np.random.default_rng(0)
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        logp = pm.pytensorf.rewrite_pregrad(model.logp())
        outputs = [logp, *pytensor.grad(logp, model.value_vars, disconnected_inputs="ignore")]
        theirs = pm.compile(model.value_vars, outputs, mode=IN_PYTHON, on_unused_input="ignore")
    for scale in scales:
        point = ours.pack() + random.normal(0, scale, ours.size)
        with np.errstate(all="ignore"):
            expected, *slopes = theirs(*ours.unpack(point).values())
        value, gradient = ours(point)
        assert_allclose(value, expected, rtol=tolerance)
        if np.isfinite(expected):
            slope = np.concatenate([np.ravel(item) for item in slopes])
            assert_allclose(gradient, slope, rtol=tolerance, atol=tolerance * abs(slope).max())
