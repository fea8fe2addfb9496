"""Whole models, against PyTensor."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.raise_op import Assert

import symgrad.pymc
from benchmarks.pymc_models.models import MODELS
from symgrad.backends.cpu.runner import CpuRunner
from tests.pymc.reference import assert_agrees


@pytest.mark.parametrize("name", MODELS)
def test_logp_and_its_gradient(name):
    # Further out, PyMC's ordinal formula subtracts sigmoids near 1, which leaves only 7 digits.
    assert_agrees(MODELS[name](), (0.3, 2 if name == "ordinal" else 4))


def test_an_indefinite_covariance_has_no_probability():
    assert symgrad.pymc.log_density(MODELS["gp_marginal"]())([20.0, 10, -20])[0] == -np.inf


def test_new_data_compiles_nothing(monkeypatch):
    with pm.Model(coords={"group": "ab"}) as model:
        x, y = pm.Data("x", [1.0, 2, 3]), pm.Data("y", [0, 2, 5])
        rate = pm.Flat("b", dims="group").sum() * pt.log(x) + x.mean()
        pm.Poisson("counts", pt.exp(rate), observed=y, shape=x.shape)
        f = symgrad.pymc.log_density()
        monkeypatch.setattr(CpuRunner, "compile", None)
        for xs, ys in [([3.0, 1, 1], [1, 1, 4]), ([0.5, 1, 2, 4, 1], [3, 0, 1, 7, 2])]:
            pm.set_data({"x": xs, "y": ys})
            rates = np.power(xs, 0.3) * np.exp(np.mean(xs))
            value, gradient = f([0.1, 0.2])
            assert_allclose(value, scipy.stats.poisson.logpmf(ys, rates).sum())
            assert_allclose(gradient, [(ys - rates) @ np.log(xs)] * 2)
        model.set_dim("group", 3, "abc")
        with pytest.raises(ValueError, match="call log_density again"):
            f([0.1, 0.2])


class Quartic(Op):
    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(inputs[0] ** 4)

    def pullback(self, inputs, outputs, gradients):
        return [4 * gradients[0] * inputs[0] ** 3]


def test_an_op_with_no_translation_runs_its_own_code():
    with pm.Model():
        x = pm.Flat("x")
        pm.Potential("p", -Quartic()(x) - Quartic()(0 * x))
        with pytest.warns(UserWarning, match="no translation of Quartic") as caught:
            assert symgrad.pymc.log_density()([2.0]) == (-16, [-32])
        assert len(caught) == 1
        with pytest.warns(UserWarning, match="Quartic"):
            draws = symgrad.pymc.sample(tune=300, chains=2, random_seed=0, quiet=True).posterior[
                "x"
            ]
    assert (draws**4).mean() == pytest.approx(0.25, abs=0.06)


def test_an_assertion_stays():
    with pm.Model():
        x = pm.Normal("x")
        pm.Potential("p", Assert("x must be {small}")(x, x < 1))
        f = symgrad.pymc.log_density()
    assert np.isfinite(f([0.5])[0])
    with pytest.raises(ValueError, match=r"x must be \{small\}"):
        f([2.0])


@pytest.mark.parametrize("entry", [symgrad.pymc.log_density, symgrad.pymc.sample])
def test_a_free_discrete_variable_is_refused(entry):
    with pm.Model():
        pm.Poisson("count", pm.Exponential("rate", 1))
        with pytest.raises(ValueError, match=r"discrete variables.*: count\."):
            entry()
