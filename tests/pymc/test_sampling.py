"""`sample` gives what PyMC's does, and the guide and the example tell the truth."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad.pymc

ROOT = Path(__file__).parents[2]
EFFECTS, ERRORS = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])


def exact_means():
    """Of mu and tau, by quadrature, with the schools' own effects integrated out."""
    mu, tau = np.linspace(-30, 40, 500)[:, None, None], np.arange(0.025, 100, 0.05)[:, None]
    variance = ERRORS**2 + tau**2
    terms = (EFFECTS - mu) ** 2 / variance + np.log(variance)
    weights = np.exp(-terms.sum(-1, keepdims=True) / 2 - mu**2 / 50) / (25 + tau**2)
    return [(weights * x).sum() / weights.sum() for x in (mu, tau)]


def test_eight_schools():
    with pm.Model(coords={"school": list("ABCDEFGH")}):
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"), dims="school")
        pm.Normal("y", theta, ERRORS, observed=EFFECTS, dims="school")
        result, again = (symgrad.pymc.sample(2000, random_seed=1, target_accept=0.95) for _ in "ab")
        few = symgrad.pymc.sample(10, chains=1, var_names=["tau"], discard_tuned_samples=False)
    draws = result.posterior
    assert_allclose([draws["mu"].mean(), draws["tau"].mean()], exact_means(), atol=0.2)
    assert_array_equal(draws["theta"], again.posterior["theta"])
    assert_allclose(draws["theta"], draws["mu"] + draws["tau"] * draws["z"], atol=1e-12)
    assert set(draws) == {"mu", "tau", "z", "theta"}
    assert dict(draws["theta"].sizes) == {"chain": 4, "draw": 2000, "school": 8}
    assert list(draws["school"].values) == list("ABCDEFGH")
    assert result.sample_stats["diverging"].mean() < 0.01
    assert_array_equal(result.observed_data["y"], EFFECTS)
    assert "theta" not in few.posterior
    assert few.warmup_posterior.sizes["draw"] == 1000


def test_a_bad_point_is_a_divergence():
    with pm.Model():
        r = pm.Normal("r", 0, 0.5, initval=0)
        pm.MvNormal("y", np.zeros(2), pm.math.stack([[1, r], [r, 1]]), observed=[[0.1, 0.2]])
        result = symgrad.pymc.sample(300, tune=300, random_seed=0, quiet=True)
    assert result.sample_stats["diverging"].any()
    assert abs(result.posterior["r"]).max() < 1


def test_a_model_that_fails_everywhere_says_so():
    with pm.Model():
        pm.HalfNormal("y", pm.Exponential("scale", 1), observed=[-1.0])
        with pytest.raises(pm.exceptions.SamplingError, match="not finite"):
            symgrad.pymc.sample()


def test_the_guide():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "pymc.md").read_text(), re.DOTALL)
    session = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, "pymc.md", None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(session).failed


def test_the_example(tmp_path):
    command = [
        sys.executable,
        ROOT / "examples" / "sample_pymc_model.py",
        "--plot",
        tmp_path / "a.png",
    ]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    means = [float(x) for x in re.findall(r"(?:mu|tau): mean (\S+),", output)]
    assert_allclose(means, exact_means(), atol=0.3)
    assert (tmp_path / "a.png").stat().st_size
