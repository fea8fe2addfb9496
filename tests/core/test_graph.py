"""Variables, traversal, replacement, users' ops and pickling."""

import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.gradient import GradNotImplementedError
from symgrad.graph import (
    Apply,
    Op,
    ancestors,
    clone_replace,
    equal_computations,
    graph_inputs,
    graph_replace,
)
from tests.support.modes import in_both_modes

x, y, z = st.dvectors("xyz")


class Scale(Op):
    __props__ = ("factor",)

    def __init__(self, factor):
        self.factor = factor

    def make_node(self, x):
        x = st.as_tensor_variable(x)
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, output_storage):
        output_storage[0][0] = self.factor * inputs[0]

    def grad(self, inputs, output_grads):
        return [self(output_grads[0])]


@dataclass(frozen=True)
class Wrapped(Op):
    function: object
    itypes = otypes = (st.dvector,)

    def perform(self, node, inputs, output_storage):
        output_storage[0][0] = self.function(inputs[0])


@pytest.mark.parametrize("use", [bool, lambda item: 0 < item < 1, lambda item: max(item, y)])
def test_a_variable_has_no_truth_value(use):
    with pytest.raises(TypeError, match=r"switch.*ifelse"):
        use(x)


def test_a_constant_keeps_its_own_value():
    array = np.ones(2)
    constant = st.constant(array)
    array[0] = 5
    assert constant.data.tolist() == [1, 1]
    assert not constant.data.flags.writeable


def test_a_node_knows_the_users_line():
    average = x.mean()
    assert str(average.owner.source).endswith(": average = x.mean()")


def test_traversal_visits_each_variable_once_and_stops_at_blockers():
    shared = x * y
    total = shared + shared
    result = total - z
    assert list(ancestors([result])) == [result, total, shared, x, y, z]
    assert list(ancestors([result], blockers=[shared])) == [result, total, shared, z]
    assert list(graph_inputs([result])) == [x, y, z]


def test_equal_computations():
    assert equal_computations([st.exp(x) + 1], [st.exp(x) + 1])
    assert equal_computations([x + np.nan], [x + np.nan])
    assert equal_computations([x - y], [y - x], [x, y], [y, x])
    values, places = st.topk_and_argtopk(x, 2)
    for pair in [(x - y, y - x), (x + 1, x + 2), (x * 0.0, x * -0.0), (values, places)]:
        assert not equal_computations(pair[:1], pair[1:])


def test_replacements_are_made_at_once_and_leave_the_graph_alone():
    original = x - 2 * y
    swapped = graph_replace(original, {x: y, y: x + y})
    assert equal_computations([swapped, original], [y - 2 * (x + y), x - 2 * y])


def test_replacing_an_intermediate_shares_the_rest():
    inner, kept = st.exp(x), st.sin(y)
    first, second = graph_replace([inner + kept, kept], [(inner, z)])
    assert first.owner.inputs == [z, kept]
    assert second is kept


def test_replacement_works_out_declared_lengths_again():
    n, fixed = st.lscalar("n"), st.vector(shape=(3,))
    assert graph_replace(st.exp(x)[1:], {x: fixed}).type.shape == (2,)
    assert graph_replace(st.zeros(n + 1), {n: 4}).type.shape == (5,)


def test_only_graph_replace_is_strict():
    result = st.exp(x)
    with pytest.raises(ValueError, match="cannot replace y"):
        graph_replace(result, {y: z})
    assert clone_replace(result, {y: z}) is result
    assert graph_replace(result, {y: z}, strict=False) is result


@pytest.mark.parametrize(
    ("new", "error"),
    [(st.fvector(), TypeError), (st.dmatrix(), TypeError), (np.ones(4), ValueError)],
)
def test_a_replacement_must_fit(new, error):
    old = st.vector("old", shape=(3,))
    with pytest.raises(error, match="the replacement for old"):
        graph_replace(old + 1, {old: new})


def test_ops_are_equal_by_their_properties():
    assert len({Scale(2), Scale(2), Scale(3), Wrapped(np.sort), Wrapped(np.sort)}) == 3


@in_both_modes
def test_a_users_op_runs_and_differentiates(mode):
    result = st.sin(Scale(3)(x + 1))
    value, slope = symgrad.function([x], [result, symgrad.grad(result.sum(), x)], mode=mode)([0, 1])
    np.testing.assert_allclose([value, slope], [np.sin([3, 6]), 3 * np.cos([3, 6])], rtol=1e-14)


def test_an_op_without_a_rule_has_a_gradient_that_is_not_implemented():
    with pytest.raises(GradNotImplementedError, match="neither grad nor L_op"):
        symgrad.grad(Wrapped(np.sort)(x).sum(), x)


def test_itypes_are_checked():
    with pytest.raises(TypeError, match=r"must be float64\[\?\]"):
        Wrapped(np.sort)(st.fvector())
    with pytest.raises(TypeError, match="takes 1 inputs"):
        Wrapped(np.sort)(x, y)


@in_both_modes
@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (np.sum, TypeError, "declares output 0"),
        (lambda array: None, TypeError, "gave nothing"),
        (lambda array: array.fill(0), ValueError, "read-only"),
    ],
)
def test_a_users_op_is_held_to_the_protocol(function, error, message, mode):
    argument = np.ones(2)
    with pytest.raises(error, match=message):
        symgrad.function([x], Wrapped(function)(x), mode=mode)(argument)
    assert argument.tolist() == [1, 1]


def test_a_node_needs_variables_and_new_outputs():
    with pytest.raises(TypeError, match="as_tensor_variable"):
        Apply(Scale(2), [1.0], [x.type()])
    with pytest.raises(ValueError, match="new variables"):
        Apply(Scale(2), [x], [x])


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))]
)
def test_a_copy_keeps_structure_and_sharing(duplicate):
    weights = symgrad.shared(np.array([1.0, 2.0]), "weights")
    values, places = st.topk_and_argtopk(Scale(2)(x).astype("float32"), 2)
    original = [x, weights, values, places, (weights * values[::-1]).mean()]
    copies = duplicate(original)
    assert not set(copies) & set(original)
    assert copies[2].owner is copies[3].owner
    assert equal_computations(copies[2:], original[2:], copies[:2], original[:2])
    assert copies[4].eval({copies[0]: [1, 3, 2]}) == (1 * 4 + 2 * 6) / 2


@pytest.mark.parametrize("data", [[1, 2], 1, [[1, 2, 3]]])
def test_a_constant_must_fit_its_type(data):
    with pytest.raises(ValueError, match="cannot have the shape"):
        symgrad.graph.Constant(st.TensorType("float64", (3,)), data)
