import numpy as np
import pytest

import symgrad.tensor as st
from symgrad import pp
from symgrad.graph import Op, node_rewriter, rewrite_graph

x, y = st.dvectors("x", "y")


class Halves(Op):
    itypes, otypes = (st.dvector,), (st.dvector, st.dvector)


@node_rewriter([st.log])
def log_of_exp(node):
    inner = node.inputs[0].owner
    return inner.inputs if inner and inner.op == st.exp else None


def test_a_rule_runs_until_it_no_longer_applies_and_leaves_the_graph_alone():
    before = st.log(st.log(st.exp(st.exp(x)))) + st.log(y)
    text = pp(before)
    assert pp(rewrite_graph(before, log_of_exp)) == "x + log(y)"
    assert pp(before) == text
    assert rewrite_graph([st.log(st.exp(y)), x], [log_of_exp]) == [y, x]


def test_one_rule_feeds_another():
    @node_rewriter(st.log1p)
    def spelled_out(fgraph, node):
        (inner,) = node.inputs
        return [st.log(st.exp(*inner.owner.inputs))] if inner.owner else False

    result = rewrite_graph(st.log1p(st.expm1(x)) * st.log1p(y), [log_of_exp, spelled_out])
    assert pp(result) == "x * log1p(y)"
    value = result.eval({x: [1.0, 2.0], y: [3.0, 4.0]})
    np.testing.assert_allclose(value, np.log1p(np.expm1([1, 2])) * np.log1p([3, 4]))


@pytest.mark.parametrize(
    ("tracks", "expected"),
    [([st.sum], ["sum"]), ([Halves, st.exp], ["Halves", "exp"]), (None, ["Halves", "exp", "sum"])],
)
def test_tracks_choose_the_nodes(tracks, expected):
    seen = []
    rewrite_graph(st.exp(Halves()(x)[0]).sum(), node_rewriter(tracks)(seen.append))
    assert [str(node.op) for node in seen] == expected


def test_an_op_with_two_outputs():
    low, high = Halves()(x)
    sliced = node_rewriter([Halves])(lambda node: [x[:2], x[2:]])
    assert pp(rewrite_graph(high - low, sliced)) == "x[2:] - x[:2]"
    with pytest.raises(ValueError, match="each of the 2 outputs of Halves, but gave 1"):
        rewrite_graph(low, node_rewriter([Halves])(lambda node: x))


def test_without_rules_it_simplifies():
    assert pp(rewrite_graph(st.log(1 + x) * 1)) == "log1p(x)"


def test_many_honest_steps_are_no_loop():
    deep = x
    for _ in range(3000):
        deep = st.log(st.exp(deep))
    assert rewrite_graph(deep, log_of_exp) is x


@pytest.mark.parametrize(
    "replacement",
    [
        lambda node: st.exp(*node.inputs),
        lambda node: st.exp(node.inputs[0] + 0),
        lambda node: node.outputs[0] + 0,
        lambda node: st.exp(node.inputs[0] / 2) * st.exp(node.inputs[0] - node.inputs[0] / 2),
    ],
    ids=["copies", "grows", "wraps", "branches"],
)
def test_a_rule_that_loops_is_stopped_and_named(replacement):
    @node_rewriter([st.exp])
    def restless(node):
        return replacement(node)

    with pytest.raises(RuntimeError, match="the rewrite restless loops"):
        rewrite_graph(st.log(st.exp(y)) + st.exp(x), [log_of_exp, restless])


def test_rules_that_undo_each_other_are_both_named():
    @node_rewriter([st.square])
    def forth(node):
        return node.inputs[0] ** 2

    @node_rewriter([st.power])
    def back(node):
        return st.square(node.inputs[0])

    with pytest.raises(RuntimeError, match="the rewrites back and forth loop"):
        rewrite_graph(x**2, [forth, back, log_of_exp])


@pytest.mark.parametrize(
    "replacement",
    [st.fvector("narrow"), st.dscalar("number"), st.tensor(dtype="float64", shape=(4,))],
    ids=["dtype", "rank", "length"],
)
def test_a_rule_that_changes_a_type_is_stopped_and_named(replacement):
    @node_rewriter([st.exp])
    def careless(node):
        return replacement

    message = r"(?s)the rewrite careless changes the type of exp from float64\[3\] .*test_user_"
    with pytest.raises(TypeError, match=message):
        rewrite_graph(st.exp(st.tensor(dtype="float64", shape=(3,))), careless)


def test_bad_arguments():
    with pytest.raises(TypeError, match="tracks must be ops"):
        node_rewriter(["exp"])
    with pytest.raises(TypeError, match="made by @node_rewriter"):
        rewrite_graph(x, lambda node: None)
    with pytest.raises(TypeError, match="outputs must be a variable"):
        rewrite_graph(3, log_of_exp)
    with pytest.raises(TypeError, match="must return None, a variable or a list of them, not 3"):
        rewrite_graph(-x, node_rewriter(None)(lambda node: 3))
