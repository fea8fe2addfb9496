"""Custom rules that close over variables, and that are saved."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad.gradient import GradNotImplementedError, GradUndefinedError, grad_undefined
from symgrad.graph import graph_replace, vectorize_graph
from tests.support.modes import derivatives

x, s, S = st.vector("x"), st.scalar("s"), st.vector("S")


def reverse(inputs, outputs, gradients):
    return [s * gradients[0]]


def forward(inputs, points):
    return [s * s * points[0]]


SCALED = [
    symgrad.custom_grad(st.floor, reverse, forward),
    symgrad.OpFromGraph([x], [st.floor(x)], lop_overrides=reverse, rop_overrides=forward),
]


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(*items):
        symgrad.save(tmp_path / "file", list(items))
        return symgrad.load(tmp_path / "file")

    return reloaded


@pytest.mark.parametrize("scaled", SCALED)
@pytest.mark.parametrize("in_loop", [False, True])
def test_what_a_rule_closes_over_is_replaced_batched_and_saved(scaled, in_loop, reloaded):
    y = symgrad.map(scaled, x[None])[0][0] if in_loop else scaled(x)
    assert_array_equal(symgrad.function([x], y, "FAST_COMPILE")([1.5]), [1])  # It needs no s.
    for v, t, z in [(x, s, y), reloaded(x, s, y)]:
        moved = graph_replace(z, {t: t + 1})
        assert_array_equal(symgrad.grad(moved.sum(), v).eval({v: [0.5], t: 2}), [3])
        assert_array_equal(symgrad.Rop(moved, v, np.ones(1)).eval({v: [0.5], t: 2}), [9])
        each = vectorize_graph(z, {t: S})
        assert_array_equal(symgrad.grad(each.sum(), v).eval({v: [0.5], S: [2, 3]}), [5])


def test_a_saved_rule_keeps_its_unused_outputs_and_undefined_terms(reloaded):
    def rule(inputs, outputs, gradients):
        return [outputs[1] * gradients[0], grad_undefined("pair", 1, inputs[1])]

    v, t, y = reloaded(x, s, symgrad.custom_grad(lambda a, b: [a, a * b], rule)(x, s)[0])
    assert_array_equal(symgrad.grad(y.sum(), v).eval({v: [2], t: 3}), [6])
    with pytest.raises(GradUndefinedError):
        symgrad.grad(y.sum(), t)


def test_a_rule_that_uses_its_own_function_is_saved_to_the_third_order(reloaded):
    exp = symgrad.custom_grad(st.exp, lambda inputs, _, gradients: [exp(inputs[0]) * gradients[0]])
    t, y = reloaded(s, exp(s))
    assert_allclose(derivatives(y, t, 3)[-1].eval({t: 1}), np.e)
    with pytest.raises(GradNotImplementedError, match="three derivatives"):
        derivatives(y, t, 4)


def test_a_mixed_derivative_of_an_argument_and_of_what_is_closed_over():
    a, x, held = st.scalar("a"), st.scalar("x"), symgrad.shared(2.0)
    scaled = symgrad.custom_grad(lambda x: x * a, lambda i, o, g: [g[0] * a])
    assert symgrad.grad(symgrad.grad(scaled(a) ** 2, a), a).eval({a: 2}) == 48
    assert symgrad.Rop(symgrad.Rop(scaled(a) ** 2, a, 1.0), a, 1.0).eval({a: 2}) == 48
    op = symgrad.OpFromGraph([x], [x * held], lop_overrides=lambda i, o, g: [g[0] * held])
    assert symgrad.grad(symgrad.grad(op(held) ** 2, held), held).eval() == 48
