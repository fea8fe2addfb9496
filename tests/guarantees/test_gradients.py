"""Rules 10 to 17, beyond the cases in test_gradient_promises.py and test_scan.py."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad import Lop, Rop, grad
from symgrad.gradient import GradUndefinedError, hessian_vector_product, verify_grad
from symgrad.graph import MissingInputError
from symgrad.ifelse import ifelse
from tests.support.engines import ENGINES, built, everywhere, interpreted
from tests.support.modes import derivatives, in_both_modes, run

x, y, m, w = st.dvector("x"), st.dvector("y"), st.dmatrix("m"), st.dmatrix("w")
k, i = st.lscalar("k"), st.lvector("i")


def scan(*arguments, **options):
    return symgrad.scan(*arguments, **options, return_updates=False)


SEEDED = {
    "Lop": lambda: Lop(2 * x, x, y),
    "Lop of the input": lambda: Lop(x, x, y),
    "Rop": lambda: Rop(x * x, x, y),
    "known_grads": lambda: grad(None, x, known_grads={st.exp(x): y}),
    "Hessian": lambda: hessian_vector_product((x**3).sum(), x, y),
}


@pytest.mark.parametrize(
    ("name", "engine"),
    [*itertools.product(SEEDED, ["FAST_COMPILE", "cuda"]), ("Lop", "FAST_RUN")],
)
def test_a_seed_of_another_shape_is_refused_at_the_call(name, engine):
    f = built(engine, [x, y], SEEDED[name]())
    for count in (1, 2):
        with pytest.raises(ValueError, match=rf"must be \(3,\), not \({count},\)"):
            f(np.ones(3), np.ones(count))
    assert f(np.ones(3), np.ones(3)).shape == (3,)


def test_the_check_of_a_seed_asks_for_no_further_input():
    product = Lop(x @ m, m, y)
    assert_array_equal(run([x, y], product, [1, 2], [3, 4]), [[3, 4], [6, 8]])
    assert_array_equal(run([y], Lop(2 * x, x, Lop(3 * x, x, y)), [1, 2]), [6, 12])
    with pytest.raises(MissingInputError, match="needs x"):
        symgrad.function([y], product)


@pytest.mark.parametrize("engine", [*ENGINES, "NanGuardMode", "DebugMode"])
def test_a_null_is_refused_by_every_engine(engine):
    null = grad(st.topk(x, k).sum(), k, null_gradients="return")
    with pytest.raises(GradUndefinedError, match="topk"):
        built(engine, [x, k], 0 * null)


@pytest.mark.parametrize("engine", [*ENGINES, "NanGuardMode"])
def test_products_and_powers_divide_by_no_zero(engine):
    outputs = [*derivatives(st.cumprod(x), x, 2), grad(x.prod(), x), *derivatives(x**2, x, 2)]
    f = built(engine, [x], outputs)
    for a, b, c in itertools.product([0, 2], [0, 3], [0, 5]):
        running = [[1 + b + b * c, a + a * c, a * b], [1 + b + c, 1 + a + c, a + b]]
        expected = [*running, [b * c, a * c, a * b], [2 * a, 2 * b, 2 * c], [2, 2, 2]]
        assert_array_equal(f([a, b, c]), expected)


def curvature_of_det(a, direction):
    """det is linear in each item, so differences with a step of 1 are exact."""
    units, result = np.eye(a.size).reshape(-1, *a.shape), np.zeros(a.size)
    for (place, first), second in itertools.product(enumerate(units), units):
        corners = np.linalg.det([a + first + second, a + first, a + second, a])
        result[place] += corners @ [1, -1, -1, 1] * (second * direction).sum()
    return result.reshape(a.shape)


@everywhere
def test_the_second_derivative_of_det_holds_at_any_rank(engine):
    f = built(engine, [m, w], hessian_vector_product(st.linalg.det(m), m, w))
    rng = np.random.default_rng(0)
    for order, rank in [(1, 0), (2, 0), (3, 1), (3, 2), (4, 2), (4, 4)]:
        a = rng.integers(-3, 4, (order, rank)) @ rng.integers(-3, 4, (rank, order)) / 2
        direction = rng.normal(size=a.shape)
        assert_allclose(f(a, direction), curvature_of_det(a, direction), atol=1e-10)


def test_the_third_derivative_of_det_holds_in_a_batch():
    def curvature(a, direction):
        return hessian_vector_product(st.linalg.det(a).sum(), a, direction)

    rng = np.random.default_rng(0)
    a = np.stack([np.eye(3), rng.normal(size=(3, 3))])
    verify_grad(curvature, [a, rng.normal(size=a.shape)], rng=rng, mode="FAST_COMPILE")


# Each gives one number for each row of v, or a row of them. r is log(v) / 2.
UNSELECTED = [
    *(
        f"st.{name}(r)"
        for name in """exp expm1 log10 log1p sin tan arcsin arctan arctanh cosh tanh sqrt reciprocal
        abs sigmoid softplus erf erfcx erfinv ndtr log_ndtr gamma gammaln digamma special.logit
        nnet.elu nnet.gelu nnet.layer_norm diff""".split()
    ),
    *(f"st.{name}(r, 1)" for name in "cumsum cumprod median var min".split()),
    *(f"st.{name}(r, 1 / v)" for name in "maximum mod special.xlogy special.betaln".split()),
    "st.linalg.norm(r, 3, 1)",
    "st.nnet.pool_2d(r, (1, 3))",
    "st.interp(r, [0, 1, 3], [1, 3, 4])",
    "st.take_along_axis(r, st.argsort(v), 1).prod(1)",
    "ifelse(v.shape[0] > 1, r, v) ** 2",
    "scan(lambda row: row.prod(), r)",
    "scan(lambda column, state: state * column, r.T, st.ones(4))[-1]",
]


@pytest.mark.parametrize("formula", UNSELECTED)
def test_an_unselected_row_adds_nothing_in_either_direction(formula):
    rows = np.array([[0, 0, 0], [2, 3, 5], [-1, -2, 4], [np.nan, 1, np.inf]])
    value = eval(formula, {**globals(), "ifelse": ifelse, "v": m, "r": st.log(m) / 2})
    cost = st.sin(st.where(m[:, 0] > 0, value.reshape(4, -1).sum(1), 0)).sum()
    outputs = [*derivatives(cost, m, 2), Rop(grad(cost, m), m, st.ones_like(m))]
    results = np.array(run([m], outputs, rows))
    assert_array_equal(results[:, [0, 2, 3]], 0)
    assert np.isfinite(results).all()
    assert_allclose(results[1], results[2], atol=1e-13)


@everywhere
def test_an_unselected_step_adds_nothing_to_a_sum_that_leaves_the_loop(engine):
    weights = st.dmatrix("weights", shape=(2, 2))

    def step(row, state):
        return st.where(row[0] > 0, (weights * st.log(row)).sum(1), 1) * state

    f = built(engine, [m, weights], grad(scan(step, m, st.ones(2))[-1].sum(), weights))
    ones, logs = np.ones((2, 2)), np.log([[2, 3], [2, 3]])
    assert_allclose(f([[-1, 2], [2, 3], [0, 0]], ones), logs)
    assert_allclose(f([[2, 3], [2, 3]], ones), 2 * np.log(6) * logs)


@pytest.mark.parametrize("engine", ["cuda", "DebugMode"])
def test_selections_ties_and_repeats_on_the_other_engines(engine):
    cases = [
        (st.where(x > 0, st.sqrt(x), x), [1, 1, 0.25, 0.25]),
        (x.max() + st.minimum(x, 0).sum(), [1, 0.5, 0.5, 0.5]),
        (abs(x) + st.nnet.relu(x) + st.clip(x, -1, 0), [0, 1, 2, 2]),
        (st.nnet.pool_2d(x[None], (1, 2)), [0, 1, 0.5, 0.5]),
        (x[i], [1, 0, 0, 3]),
        (st.zeros(4)[i].set(x), [0, 1, 0, 1]),
        (st.zeros(4)[i].inc(x), [1, 1, 1, 1]),
    ]
    f = built(engine, [x, i], [grad(value.sum(), x) for value, _ in cases])
    assert_array_equal(f([-1, 0, 4, 4], [3, 0, -1, 3]), [expected for _, expected in cases])


@in_both_modes
def test_repeats_among_several_index_arrays(mode):
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(-2, 2, (2, 40))
    weights, other = rng.normal(size=(2, 2)), st.lvector("other")
    outputs = [grad(m[i, other] @ x, m), grad((m[i, other].set(x) * m).sum(), x)]
    added, last = np.zeros((2, 2)), {}
    for turn, place in enumerate(zip(rows % 2, columns % 2, strict=True)):
        added[place] += turn
        last[place] = turn
    results = run([m, x, i, other], outputs, weights, np.arange(40.0), rows, columns, mode=mode)
    assert_array_equal(results[0], added)
    assert {turn: g for turn, g in enumerate(results[1]) if g} == {
        turn: weights[place] for place, turn in last.items()
    }


@interpreted
def test_a_loop_with_uneven_taps_may_stop_early_or_never_start(engine):
    def step(item, near, far):
        return item * near + far, symgrad.until(item > 5)

    states = scan(step, x, {"initial": y, "taps": [-1, -3]})
    f = built(engine, [x, y], [states, *grad(states.sum(), [x, y])])
    # The states are 2 * 4 + 1 and 7 * 9 + 3. The step for the NaN is never taken.
    for items, expected in [
        ([2, 7, np.nan], [[9, 66], [32, 9, 0], [8, 1, 16]]),
        ([], [[], [], [0, 0, 0]]),
    ]:
        assert [item.tolist() for item in f(items, [1, 3, 4])] == expected
    with pytest.raises(IndexError):
        built(engine, [x, y], states[-1])([], [1, 3, 4])
