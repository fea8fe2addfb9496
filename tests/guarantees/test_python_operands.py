"""`==`, bools, shapes and lengths mean what they do in NumPy."""

import operator

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from tests.support.engines import assert_like_numpy, built, everywhere, interpreted

x, y, k, A = st.dvector("x"), st.dvector("y"), st.lscalar("k"), st.dmatrix("A")
known = st.dmatrix("known", shape=(4, 3))


@everywhere
def test_equality_is_elementwise(engine):
    formulas = [
        *("a * (1 - (b == 0))", "a == b", "a != b", "0 != b", "b == [0, 1, 1]", "(a == a).all()"),
        *("a[b == 0]", "a * (b == None)", "n.where(b == 1, True, False)", "a + True", "b & True"),
        *("a[True]", "a * (a.shape[0] == 3)", "(b != 0) ^ False"),
    ]
    assert_like_numpy(engine, formulas, (np.array([1.0, 1, np.nan]), np.array([0, 1, 0])))


def test_variables_are_still_found_by_identity():
    twin, clashing = st.dvector("x"), st.dvector(shape=(5,))
    null = symgrad.grad(st.topk(x, k).sum(), k, null_gradients="return")
    others = [twin, known, clashing, null, symgrad.gradient.disconnected_type(), None, "x"]
    assert (bool(x == x), bool(x == twin), bool(x != twin)) == (True, False, True)
    assert {x: 1, twin: 2}[x] == 1
    assert known not in others[2:] and [*others, x].index(x) == len(others)
    assert (x == None, x != None) == (False, True)  # noqa: E711
    with pytest.raises(ValueError, match="broadcast"):
        (known == clashing).eval({known: np.ones((4, 3)), clashing: np.ones(5)})


@pytest.mark.parametrize(
    "test", ["k == 0", "k != 0", "x == 1.5", "A.shape[0] == 4", "A.shape == (4, 3)", "k in [1, 2]"]
)
def test_a_comparison_with_a_number_has_no_truth_before_the_call(test):
    with pytest.raises(TypeError, match="where"):
        bool(eval(test))


@pytest.mark.parametrize(
    "test",
    [
        *("a.shape[-1] == 3", "a.shape[0] != 4", "a.shape == (4, 3)", "a.shape != (4, 3)"),
        *("(3, 4) == a.shape", "a.shape == (4,)", "a.shape == a.T.shape", "a.shape[1:] == (3,)"),
        *("a.size == 12", "a.shape[0] > 3", "a.shape[0] % 2", "a.shape[0] / 8 < 0.6"),
        *("3 in a.shape", "len(a.shape) == 2", "a.sum().shape == ()", "a.sum().shape", "a.shape"),
        *("(5,) + a.shape == (5, 4, 3)", "a.shape[1] == a.T.shape[0]", "a.shape[2:] == ()"),
    ],
)
def test_declared_lengths_settle_a_truth_value(test):
    assert bool(eval(test, {"a": known})) == bool(eval(test, {"a": np.ones((4, 3))}))


def test_lengths_of_one_origin_are_equal():
    assert A.shape == st.exp(A).shape and A.shape[0] == A.T.shape[1] and A.shape != x.shape


@everywhere
def test_a_shape_joins_as_a_tuple(engine):
    formulas = [
        *("n.zeros((5,) + a.shape)", "a.reshape(a.shape[:-1] + (1, -1))", "n.ones(a.shape + ())"),
        *("n.ones(a.shape[:1] + b.shape + a.shape[2:])", "n.zeros((*a.shape, 2))"),
        *("n.zeros(((2,) + a.shape)[:2] + (a.size,))", "b / ((7,) + a.shape)[0]"),
        *("b * (a.shape == (4, 3))", "b * (a.shape != a.T.shape)", "n.ones(a.sum().shape + (2,))"),
    ]
    assert_like_numpy(engine, formulas, (np.ones((4, 3)), np.ones(2, "float32")))


def test_a_shape_is_still_a_vector():
    vectors = [A.shape + 1, A.shape * 2, A.shape + np.array([1, 2]), A.shape == 4, A.shape.prod()]
    results = built("FAST_COMPILE", [A], vectors)(np.ones((4, 3)))
    assert [item.tolist() for item in results] == [[5, 4], [8, 6], [5, 5], [True, False], 12]
    assert st.specify_shape(A, (None,) + known.shape[1:]).type.shape == (None, 3)  # noqa: RUF005


@interpreted
def test_bools_are_states_and_choices(engine):
    seen, _ = symgrad.scan(lambda item, flag: flag | (item == 2), x, False)
    f = built(engine, [x], [seen, symgrad.ifelse(True, x, -x)])
    np.testing.assert_equal(f([1, 2, 3]), [[False, True, True], [1, 2, 3]])


def test_squeeze_asks_for_an_axis_rather_than_drop_nothing():
    for squeeze in (np.squeeze, st.squeeze, lambda a: a.squeeze()):
        with pytest.raises(ValueError, match="axis"):
            squeeze(A)
        assert squeeze(st.col()).ndim == 1 and squeeze(known).ndim == 2


@everywhere
def test_a_length_beside_a_narrow_integer_keeps_its_value(engine):
    formulas = [
        *("b[n.clip(a, 0, b.shape[0] - 1)]", "n.clip(a, -b.shape[0], None)", "a < b.shape[0]"),
        *("a / b.shape[0]", "a + a.shape[0]", "a % (a.shape[0] - 5)", "n.dot(a, 100)"),
        "n.dot(b.shape[0], a)",
    ]
    calls = np.array([-3, 7, 30000], "int16"), np.arange(50000.0)
    assert_like_numpy(engine, formulas, calls)


@everywhere
@pytest.mark.parametrize(
    "formula",
    [
        *("st.minimum(u, n)", "u % n", "u // n", "n - u", "u + -n", "st.where(u, u, n)"),
        *("u[0].set(n)", "st.full_like(u, n)", "symgrad.ifelse(u[0], n, u[0])", "st.clip(u, n)"),
        "symgrad.scan(lambda last: n, None, u[0], n_steps=2)[0]",
    ],
)
def test_a_length_that_does_not_fit_is_an_overflow(engine, formula):
    u = st.vector("u", "uint8")
    f = built(engine, [u], eval(formula, {**globals(), "u": u, "n": u.shape[0]}))
    with pytest.raises(OverflowError, match="300 is out of bounds for uint8"):
        f(np.ones(300, "uint8"))


@pytest.mark.parametrize(
    "formula",
    ["u % u.shape[0]", "symgrad.ifelse(k, u[0], 300)", "st.stack([k, 300], dtype='uint8')"],
)
def test_a_known_overflow_is_refused_at_once(formula):
    with pytest.raises(OverflowError, match="300"):
        eval(formula, {**globals(), "u": st.vector("u", "uint8", shape=(300,))})


@symgrad.config.change_flags(floatX="float32")
def test_python_floats_are_floatx_until_they_meet_a_float():
    narrow = st.vector()
    mask, share = narrow > 0, 1 / narrow.shape[0]
    terms = [st.where(mask, 0.0, -1e9), st.where(mask, 1, 0.5), mask * 0.5, st.full(3, share)]
    terms += [st.where(mask, share, 0), symgrad.ifelse(k, 0.0, 1.0), st.maximum(mask, 0.5)]
    assert {(narrow + term).dtype for term in terms} == {"float32"}
    wide = [st.cast(0.1, "float64"), symgrad.ifelse(False, x[0], 0.1), st.stack([x[0], 0.1])[1]]
    assert built("FAST_COMPILE", [x], wide)([1]) == [0.1] * 3


@pytest.mark.parametrize("other", [(4, 4), (5, 1), (4, 3), (4,), (4, 3, 0), ()])
def test_shapes_are_ordered_as_tuples(other):
    a = st.dmatrix("a")
    orders = [operator.lt, operator.le, operator.gt, operator.ge]
    f = built("FAST_COMPILE", [a], [*(o(a.shape, other) for o in orders), other < a.shape])
    assert f(np.ones((4, 3))) == [*(o((4, 3), other) for o in orders), other < (4, 3)]
