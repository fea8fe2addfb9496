"""`jacobian` takes the cheaper mode, and the mode changes no answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad.core.variable import toposort
from symgrad.gradient import NullTypeGradError, grad_clip, jacobian, undefined_grad
from symgrad.ops.choice import ForwardIsCheaper

p, t, s, M = st.dvector("p"), st.dvector("t"), st.dscalar("s"), st.dmatrix("M")


def decay(**options):
    def step(now, state):
        return p[0] * state + p[1] * now + p[2]

    return symgrad.scan(step, t, np.float64(0), return_updates=False, **options)


def has_both_modes(x):
    return any(isinstance(node.op, ForwardIsCheaper) for node in toposort([x]))


def differences(y, wrt, at):
    f, columns = symgrad.function(list(at), y, "FAST_COMPILE", on_unused_input="ignore"), []
    for index in np.ndindex(np.shape(at[wrt])):
        step = np.zeros(np.shape(at[wrt]))
        step[index] = 1e-6
        up, down = (f(*(at | {wrt: at[wrt] + item}).values()) for item in (step, -step))
        columns.append((up - down) / 2e-6)
    return np.stack(columns, -1).reshape(*columns[0].shape, *np.shape(at[wrt]))


def test_many_outputs_of_a_loop_take_no_square():
    f, rates = symgrad.function([p, t], jacobian(decay(), p)), np.array([0.5, 2, 1])
    for count in (0, 2, 7):
        at = {p: rates, t: np.linspace(0, 1, count)}
        assert_allclose(f(*at.values()), differences(decay(), p, at), atol=1e-7, strict=True)
    # Reverse mode would take 720 GB.
    assert_allclose(f(rates, np.ones(300_000))[-1], [12, 2, 2])


@pytest.mark.parametrize("count", [1, 9])
def test_several_variables_of_any_rank(count):
    inner = st.sin(M * s)
    y = st.cumsum(st.tanh(t[:, None] * p + inner.sum(0)), 0)
    at = {t: np.linspace(0, 1, count), p: np.array([0.5, -1]), M: np.eye(2) - 0.3, s: np.array(0.7)}
    f = symgrad.function(list(at), jacobian(y, [M, s, p]), "FAST_COMPILE")
    for found, x in zip(f(*at.values()), [M, s, p], strict=True):
        assert_allclose(found, differences(y, x, at), atol=1e-7, strict=True)
    by_s, by_inner = jacobian(y, [s, inner], [inner], "ignore")
    assert has_both_modes(by_s)
    assert not by_s.eval(at).any()
    assert by_inner.eval(at).all(axis=(0, 2)).tolist() == [[True, False], [False, True]]


def test_an_infinite_slope_stays_in_its_own_column():
    y = st.tile(st.sqrt(p), 2)
    assert_allclose(jacobian(y, p).eval({p: [0, 4]}), [[np.inf, 0], [0, 0.25]] * 2)


def test_rules_that_differ_by_mode_keep_reverse_mode():
    signs = symgrad.custom_grad(st.sin, lambda inputs, outputs, slopes: [st.sign(slopes[0])])
    for y in (decay(truncate_gradient=2), grad_clip(decay(), -1, 1), signs(decay())):
        assert not has_both_modes(jacobian(y, p))
    with pytest.raises(NullTypeGradError):
        jacobian(undefined_grad(decay()), p)


def test_it_has_derivatives_also_at_a_kink():
    at = {p: np.array([0.5, 2, 1]), t: np.linspace(0, 1, 6)}
    cost = (jacobian(decay(), p) ** 2).sum()
    assert_allclose(symgrad.grad(cost, p).eval(at), differences(cost, p, at), rtol=1e-6)
    matrix = jacobian(st.cumsum(st.cos(st.linalg.norm(p)) * t), p)
    assert has_both_modes(matrix)
    assert_allclose(symgrad.grad(matrix[-1, 0], p).eval(at | {p: np.zeros(3)}), [-3, 0, 0])


def test_it_prints_as_one_mode_and_is_saved(tmp_path):
    matrix = jacobian(st.sin(t * p.sum()), p)
    assert has_both_modes(matrix)
    assert "ifelse" not in symgrad.pp(matrix)
    symgrad.save(tmp_path / "f.zip", symgrad.function([p, t], matrix, "FAST_COMPILE"))
    assert_allclose(symgrad.load(tmp_path / "f.zip")([0.0], [1.0, 2.0]), [[1], [2]])
