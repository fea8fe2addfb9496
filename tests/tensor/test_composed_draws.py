"""The draws that are made from other draws, against SciPy's distributions."""

import numpy as np
import pytest
from scipy import stats

import symgrad
import symgrad.tensor as st
from symgrad.gradient import GradUndefinedError
from symgrad.tensor.random import RandomStream
from tests.tensor.test_random import UNLIKELY, fits

COUNT, P = 20_000, np.array([0.2, 0, 0.5, 0.3])


def drawn(name, *parameters, **options):
    draws = getattr(RandomStream(1), name)(*parameters, **options)
    return symgrad.function([], draws, "FAST_COMPILE")()


@pytest.mark.parametrize(
    ("name", "parameters", "law"),
    [
        ("standard_normal", [], stats.norm()),
        ("lognormal", [1, 0.5], stats.lognorm(0.5, 0, np.e)),
        ("laplace", [1, 2], stats.laplace(1, 2)),
        ("gumbel", [1, 2], stats.gumbel_r(1, 2)),
        ("standard_t", [0.7], stats.t(0.7)),
        ("negative_binomial", [2.5, 0.2], stats.nbinom(2.5, 0.2)),
        ("choice", [7], stats.randint(0, 7)),
    ],
)
def test_a_law(name, parameters, law):
    assert fits(drawn(name, *parameters, size=COUNT), law) > UNLIKELY


@pytest.mark.parametrize("name", ["laplace", "gumbel", "lognormal"])
def test_each_item_of_a_parameter_has_its_own_draw(name):
    draws = drawn(name, np.zeros(5, "float32"))
    assert (draws.dtype, len(set(draws))) == ("float32", 5)


def test_dirichlet():
    draws = drawn("dirichlet", [0.1, 0, 2, 3], COUNT)
    assert fits(draws[:, 0], stats.beta(0.1, 5)) > UNLIKELY
    assert fits(draws[:, 2] / draws[:, 2:].sum(1), stats.beta(2, 3)) > UNLIKELY
    assert not draws[:, 1].any()
    np.testing.assert_allclose(drawn("dirichlet", np.full((50, 3), 1e-5)).sum(1), 1)


def test_multinomial():
    trials = np.array([10, 10**12])
    f = symgrad.function([], RandomStream(1).multinomial(trials, P, (COUNT, 2)))
    draws = f()
    assert (draws.sum(-1) == trials).all()
    assert not draws[..., 1].any()
    assert fits(draws[:, 0, 2], stats.binom(10, 0.5)) > UNLIKELY
    assert fits(draws[:, 1, 3], stats.binom(10**12, 0.3)) > UNLIKELY
    assert (draws != f()).any()
    assert drawn("multinomial", 4, np.eye(3)).tolist() == (4 * np.eye(3)).tolist()


def test_choice():
    counts = np.bincount(drawn("choice", 4, COUNT, p=P))
    assert stats.chisquare(counts[P > 0], COUNT * P[P > 0]).pvalue > UNLIKELY
    f = symgrad.function([], RandomStream(1).choice(4, 2, False, P), "FAST_COMPILE")
    pairs = np.bincount([f() @ [4, 1] for _ in range(600)], minlength=16).reshape(4, 4)
    chances = np.outer(P / (1 - P), P) * (1 - np.eye(4))
    assert stats.chisquare(pairs[chances > 0], 600 * chances[chances > 0]).pvalue > UNLIKELY
    assert sorted(drawn("choice", 6, (2, 3), False).flat) == [*range(6)]
    assert drawn("choice", np.eye(3), (4, 5), axis=1).shape == (3, 4, 5)
    assert drawn("choice", [1.5, 2.5], replace=False).shape == ()
    assert drawn("choice", 0, 0).shape == (0,)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("lognormal", [0, -1]),
        ("laplace", [0, -1]),
        ("gumbel", [np.zeros(3), 1, 2]),
        ("standard_t", [0]),
        ("dirichlet", [[0, 0]]),
        ("multinomial", [2, [0.7, 0.7, 0]]),
        ("negative_binomial", [1, 0]),
        ("choice", [0]),
        ("choice", [3, 4, False]),
        ("choice", [4, 4, False, P]),
        ("choice", [3, 1, True, P]),
        ("choice", [4, 1, True, P / 2]),
    ],
)
def test_bad_parameters(name, parameters):
    with pytest.raises(ValueError, match=name):
        drawn(name, *parameters)


@pytest.mark.parametrize("name", "lognormal laplace gumbel standard_t dirichlet choice".split())
def test_the_gradient_is_undefined(name):
    x = st.dvector()
    with pytest.raises(GradUndefinedError):
        symgrad.grad(getattr(RandomStream(), name)(x).sum(), x)
