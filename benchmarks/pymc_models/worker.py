"""Times one model in one library. Building the model and importing the libraries do not count."""

import json
import sys
import time
import timeit
from collections.abc import Callable

import numpy as np
import pymc as pm

import symgrad.pymc
from benchmarks.pymc_models.models import MODELS


def with_pytensor(model: pm.Model) -> Callable[[np.ndarray], object]:
    """The function that PyMC's own samplers call."""
    made = model.logp_dlogp_function(ravel_inputs=True)
    made.set_extra_values({})
    made._pytensor_function.trust_input = True
    return made._pytensor_function


def logp(model: pm.Model, is_ours: bool) -> list[float]:
    point = np.concatenate([np.ravel(x) for x in model.initial_point(0).values()])
    point += np.random.default_rng(0).normal(0, 0.1, point.size)
    began = time.perf_counter()
    function = (symgrad.pymc.log_density if is_ours else with_pytensor)(model)
    function(point)
    waited = time.perf_counter() - began
    return [waited, min(timeit.repeat(lambda: function(point), number=30, repeat=50)) / 30]


def sample(model: pm.Model, is_ours: bool) -> list[float]:
    import nutpie  # noqa: F401

    options = {
        "model": model,
        "chains": 4,
        "cores": 2,
        "tune": 1000,
        "random_seed": 0,
        "quiet": True,
    }
    began = time.perf_counter()
    result = (
        symgrad.pymc.sample(**options) if is_ours else pm.sample(nuts_sampler="nutpie", **options)
    )
    return [time.perf_counter() - began, result.posterior.attrs["sampling_time"]]


if __name__ == "__main__":
    task, name, library = sys.argv[1:]
    print(json.dumps({"logp": logp, "sample": sample}[task](MODELS[name](), library == "symgrad")))
