"""Samples a PyMC model with nutpie, on symgrad's kernels."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc
from pymc.backends.arviz import patch_nutpie_idata
from pymc.initial_point import make_initial_point_fn
from pymc.progress_bar import NutpieProgressBarManager
from pymc.util import get_random_generator

import symgrad.tensor as st
from symgrad.backends.cpu.runtime.quotas import thread_count
from symgrad.compile.function import function
from symgrad.core.critical_sections import imported
from symgrad.core.evaluator import Evaluator
from symgrad.core.replacement import replaced
from symgrad.core.variable import Variable
from symgrad.pymc import their_graphs as their
from symgrad.pymc.bounds import slopes
from symgrad.pymc.density import checked_model, parameters, translated_logp
from symgrad.pymc.translation import Translator

_NOT_FINITE = "the log density or its gradient is not finite"
_STARTS_TRIED = 20


def _flat(parts: Iterable[Variable]) -> Variable:
    return st.concatenate([st.cast(part, "float64").flatten() for part in parts])


def _starts(model: pymc.Model, initvals: object) -> Callable[[int], dict[str, np.ndarray]]:
    if not isinstance(initvals, Mapping | None):
        raise TypeError("initvals must be one dict, since nutpie takes none for each chain")
    with their.compiling_nothing():
        draw = make_initial_point_fn(model=model, overrides=initvals, jitter_rvs={*model.free_RVs})
    lock = threading.Lock()

    def start(seed: int) -> dict[str, np.ndarray]:
        with lock:
            return draw(seed)

    return start


def _refuse_bad_start(
    logp: Callable[[np.ndarray], object], start: Callable[[int], np.ndarray]
) -> None:
    """The sampler would take any error for a divergence, and say nothing of its cause."""
    for seed in range(_STARTS_TRIED):
        try:
            logp(start(seed))
        except ValueError as error:
            failure = error
        else:
            return
    raise pymc.exceptions.SamplingError(
        f"the model fails at every starting point tried, and model.debug() may say why: {failure}"
    ) from failure


def compiled(
    model: pymc.Model, initvals: object = None, var_names: Sequence[str] | None = None
) -> Any:
    """For nutpie. The data is taken as it is now, so that every shape is known."""
    draw = _starts(model, initvals)
    inputs = parameters(model, lambda: draw(0))
    others = [x for x in model.unobserved_value_vars if x not in inputs]
    if unknown := {*(var_names or ())} - {x.name for x in (*inputs, *others)}:
        raise ValueError(f"var_names has {sorted(unknown)}, which are no unobserved variables")
    others = [x for x in others if var_names is None or x.name in var_names]
    cost = translated_logp(model, inputs, their.stored)
    traced = [*inputs.values(), *Translator().translated(their.lowered(others), inputs)]
    slope = _flat(slopes(cost, [*inputs.values()]))
    slope = st.check(slope, st.isfinite(slope.sum() + cost), _NOT_FINITE)

    def start(seed: int) -> np.ndarray:
        values = draw(seed)
        return np.concatenate([np.ravel(values[x.name]) for x in inputs], dtype="float64")

    point, pieces, first = st.dvector("point", shape=(len(start(0)),)), {}, 0
    for x in inputs.values():
        count = math.prod(length or 0 for length in x.type.shape)
        pieces[x], first = (
            point[first : first + count].reshape(x.type.shape).astype(x.dtype),
            first + count,
        )
    logp = function([point], replaced([slope, st.cast(cost, "float64")], pieces))
    _refuse_bad_start(logp, start)
    traced = replaced(traced, pieces)
    shapes: list[Any] = [y.type.shape for y in traced]
    if any(None in shape for shape in shapes):
        with np.errstate(all="ignore"):
            shapes = [y.shape for y in Evaluator([point], traced)([start(0)])]
    expand = function([point], _flat(map(st.specify_shape, traced, shapes)))
    names = dict(zip((x.name for x in (*inputs, *others)), shapes, strict=True))
    return imported("symgrad.pymc.sampler").for_nutpie(model, logp, expand, names, start)


def sample(
    draws: int = 1000, *, tune: int = 1000, chains: int = 4, random_seed: Any = None,
    model: pymc.Model | None = None, cores: int | None = None, progressbar: bool | str = True,
    progressbar_theme: object = None, quiet: bool = False, var_names: Sequence[str] | None = None,
    initvals: Mapping[Any, Any] | None = None, discard_tuned_samples: bool = True,
    compute_convergence_checks: bool = True, idata_kwargs: Mapping[str, Any] | None = None,
    nuts: Mapping[str, Any] | None = None, **options: Any,
) -> Any:  # fmt: skip
    """What `pymc.sample` returns. The arguments are those of that function.

    Other `options`, such as `target_accept` and `max_treedepth`, are nutpie's settings.
    """
    model, options, extras = (
        checked_model(model),
        {**(nuts or {}), **options},
        dict(idata_kwargs or {}),
    )
    if "max_treedepth" in options:
        options["maxdepth"] = options.pop("max_treedepth")
    options["store_unconstrained"] = extras.pop("include_transformed", False)
    log_likelihood = extras.pop("log_likelihood", False)
    if extras:
        raise TypeError(f"idata_kwargs has {sorted(extras)}, which nutpie does not take")
    if not 0 < options.get("target_accept", 0.8) < 1:
        raise ValueError(f"target_accept must be between 0 and 1, not {options['target_accept']}")
    ready, seed = (
        compiled(model, initvals, var_names),
        get_random_generator(random_seed).spawn(1)[0],
    )
    bars = NutpieProgressBarManager(
        chains=chains, draws=draws, progressbar=not quiet and progressbar,
        progressbar_theme=progressbar_theme,
    )  # fmt: skip
    began = time.perf_counter()
    with bars:
        result = imported("nutpie").sample(
            ready, draws=draws, tune=max(tune, 1), chains=chains, seed=int(seed.integers(2**30)),
            cores=cores or min(chains, thread_count()), save_warmup=not discard_tuned_samples,
            progress_bar=False, progress_callback=bars.update, **options,
        )  # fmt: skip
    patch_nutpie_idata(result, model, sampling_time=time.perf_counter() - began)
    if log_likelihood:
        names = None if log_likelihood is True else log_likelihood
        pymc.compute_log_likelihood(result, var_names=names, model=model, progressbar=False)
    if compute_convergence_checks and not quiet:
        pymc.stats.convergence.log_warnings(pymc.stats.convergence.warn_divergences(result))
    return result
