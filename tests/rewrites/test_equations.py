"""How the left side of an equation is matched."""

import numpy as np
import pytest

import symgrad.tensor as st
from symgrad.ops.arithmetic import log
from symgrad.ops.linalg.inverses import Det, Inv
from symgrad.ops.linalg.matrices import flip
from symgrad.ops.transcendental import exp, sin
from symgrad.printing import pprint
from symgrad.rewrites.engine import Rewriter, Rules, keeps_shape
from symgrad.rewrites.equations import called
from symgrad.rewrites.facts import Facts

u, v, m = st.dvector("u"), st.dvector("v"), st.dmatrix("m")
f, i = st.fvector("f"), st.lvector("i")


def rewritten(graph, *left_sides, right=lambda x: sin(x), facts=None, **options):
    """The text of the result, or None if the rule did not fire."""
    rules = Rules()
    rules.equation(*left_sides, **options)(right)
    rewriter = Rewriter(rules, facts)
    (result,) = rewriter([graph])
    return pprint(result) if rewriter.fired else None


def test_a_variable_that_occurs_twice_matches_one_variable():
    for side, hit, miss in [
        (lambda x: x - x, u - u, u - v),
        (lambda x: exp(x) - log(x), exp(u) - log(u), exp(u) - log(v)),
    ]:
        assert rewritten(hit, side) == "sin(u)"
        assert rewritten(miss, side) is None


def test_only_commutative_ops_match_in_both_orders():
    assert rewritten(u * exp(v), lambda x, y: exp(x) * y, right=lambda x, y: x - y) == "v - u"
    assert rewritten(u / exp(v), lambda x, y: exp(x) / y) is None


def test_a_failure_deep_in_the_match_tries_the_other_order():
    for graph in ((u + v) * log(v), (v + u) * log(v), log(v) * (u + v)):
        assert rewritten(graph, lambda x, y: (x + y) * log(y), right=lambda x, y: x - y) == "u - v"


def test_a_failed_condition_tries_the_other_order():
    assert rewritten(u + exp(u), lambda x, y: x + y, when=lambda y: y is u) == "sin(exp(u))"
    assert rewritten(u + u, lambda x, y: x + y, when=lambda facts: facts.trusting) is None


def test_a_number_matches_what_is_filled_with_it():
    assert rewritten(u * 2, lambda x: 2 * x) == "sin(u)"
    assert rewritten(u * st.full_like(u, 2), lambda x: 2 * x) == "sin(u)"
    assert rewritten(u * 3, lambda x: 2 * x) is None
    assert rewritten(u * st.constant(2.0, name="rate"), lambda x: 2 * x) is None


def test_a_rule_may_have_several_left_sides():
    for graph in (exp(u), log(u)):
        assert rewritten(graph, lambda x: exp(x), lambda x: log(x)) == "sin(u)"


def test_parts_are_passed_by_name():
    def side(x, y):
        return log(called("inner", x + y))

    assert rewritten(log(v + u), side, right=lambda inner: inner) == "v + u"
    assert rewritten(log(v + u), side, when=lambda result: result.ndim == 2) is None


def test_an_opaque_variable_is_not_seen_into():
    inner = exp(u)
    assert rewritten(log(inner), lambda x: log(exp(x))) == "sin(u)"
    for loose in (False, True):
        options = {"facts": Facts({inner}), "any_spelling": loose}
        assert rewritten(log(inner), lambda x: log(exp(x)), **options) is None


def test_dtype_and_shape_must_be_kept():
    assert rewritten(f * np.float64(2), lambda x: x * 2) is None
    assert rewritten(u - v, lambda x, y: x - y) is None
    assert rewritten(u - v, lambda x, y: x - y, right=keeps_shape(lambda x: sin(x))) == "sin(u)"


@pytest.mark.parametrize(
    ("side", "graph", "expected"),
    [
        (lambda x: log(1 + x), log(1 - u), "sin(-u)"),
        (lambda x: log(1 + x), log(u - -1), "sin(u)"),
        (lambda x: x - 1, -1 + u, "sin(u)"),
        (lambda x: 1 - x, -u + 1, "sin(u)"),
        (lambda x: 1 / x, u**-1, "sin(u)"),
        (lambda x: x**2, u * u, "sin(u)"),
        (lambda x: log(exp(x)), log(exp(f).astype("float64")), 'sin(cast(f, "float64"))'),
    ],
)
def test_other_spellings_match_only_if_asked_for(side, graph, expected):
    assert rewritten(graph, side, any_spelling=True) == expected
    assert rewritten(graph, side) is None


def test_a_sum_of_integers_is_no_spelling_of_a_sum_of_floats():
    assert rewritten(log(1 + i), lambda x: log(1 + x), any_spelling=True) is None


def test_a_left_side_may_hold_matrices():
    def side(a):
        return Det()(flip(Inv()(a)))

    def right(a):
        return 1 / Det()(a)

    assert rewritten(st.linalg.det(st.linalg.inv(m).T), side, right=right) == "1 / det(m)"
    assert rewritten(st.linalg.det(st.linalg.inv(m)), side, right=right) is None


def test_a_left_side_is_built_once_and_only_when_it_is_needed():
    rules, built = Rules(), []
    rules.equation(lambda x: built.append(x) or exp(x))(lambda x: x)
    assert not built
    assert rules.for_op(exp) and not rules.for_op(log)
    assert len(built) == 1
