"""Rules 7 to 9, beyond the cases in tests/rewrites/, which also takes each rule alone."""

import itertools

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad.tensor as st
from tests.rewrites.test_rewrites import KEPT, ODD
from tests.support.engines import assert_like_numpy, built, everywhere
from tests.support.modes import run, with_derivatives

x, y, i, k = st.dvector("x"), st.dvector("y"), st.lvector("i"), st.lscalar("k")


@pytest.mark.parametrize("engine", ["cuda", "DebugMode"])
def test_nan_survives_on_the_other_engines(engine):
    results = built(engine, [x], [build(st, x) for build in KEPT.values()])(ODD)
    with np.errstate(all="ignore"):
        assert_allclose(results, [build(np, ODD) for build in KEPT.values()], rtol=1e-15)


@pytest.mark.parametrize("formula", ["x * 0", "x - x", "x / x"])
def test_the_guard_meets_the_nan_that_folding_would_hide(formula):
    with pytest.raises(FloatingPointError):
        built("NanGuardMode", [y], eval(formula, {"x": y * np.inf}))([1.0])


UNREAD = {
    ValueError: [
        *("(x + y)[:0]", "st.zeros_like(x + y)", "(x + y) ** 0", "st.stack([x, y])[0]"),
        *("x.reshape(k).shape", "x[::k - 7].shape", "st.zeros(-k).size", "(i ** -i).shape"),
    ],
    IndexError: ["x[i][:0]", "x[i].shape", "x[k] * 0", "st.stack([x[k], x[0]])[1]"],
}


@everywhere
@pytest.mark.parametrize("error", UNREAD)
def test_work_whose_values_go_unread_still_raises(engine, error):
    for formula in UNREAD[error]:
        f = built(engine, [x, y, i, k], eval(formula))
        with pytest.raises(error):
            f(np.ones(3), np.ones(2), [9, 1], 7)


def test_fixed_slices_of_slices():
    bounds = [None, -4, -1, 2]
    slices = [slice(*parts) for parts in itertools.product(bounds, bounds, [1, -2])]
    formulas = [f"a[{first}][{second}]" for first in slices for second in slices[::3]]
    assert_like_numpy("FAST_COMPILE", formulas, *((np.arange(count),) for count in (0, 1, 3, 8)))


@everywhere
def test_symbolic_slices_of_slices(engine):
    rng, bounds = np.random.default_rng(0), st.lscalars(6)
    f = built(engine, [i, *bounds], i[slice(*bounds[:3])][slice(*bounds[3:])])
    for _ in range(100 if engine == "cuda" else 2000):
        values, ends = np.arange(rng.integers(9)), rng.integers(-9, 10, (2, 2))
        first, second = np.column_stack([ends, rng.choice([-3, -1, 1, 2], 2)]).tolist()
        assert_array_equal(f(values, *first, *second), values[slice(*first)][slice(*second)])


@everywhere
def test_a_read_of_what_was_written_respects_repeats(engine):
    f = built(engine, [x, y, i], [x[i].set(y)[i], x[i].inc(y)[i], x[i].set(2 * x[i])])
    assert_array_equal(
        f([1, 2, 3], [10, 20, 30], [2, 0, -1]), [[30, 20, 30], [43, 21, 43], [2, 2, 6]]
    )


SPELLINGS = [
    "1 / (1 + 1 / exp(v))",
    "log(1 + 1 / exp(v))",
    "log(1 + 2 * exp(v))",
    "log(0.25 * exp(v) + 0.75 * exp(v / 2))",
    "log(3 / (1 + exp(v)))",
    "log(1 / (1 + exp(v)) * (1 - 1 / (1 + exp(v))))",
    "exp(v) / (exp(v) + 2 * exp(-v))",
    "log(1 + exp(v) + exp(2 * v))",
]


@pytest.mark.parametrize("formula", SPELLINGS)
def test_weighted_and_inverted_forms_are_stable_to_third_order(formula):
    def exact(v):
        return eval(formula, {"exp": mpmath.exp, "log": mpmath.log, "v": v})

    points, value = [-800, -2, 0.5, 800], eval(formula, {"exp": st.exp, "log": st.log, "v": x})
    with mpmath.workdps(500):
        expected = [[float(item) for item in mpmath.diffs(exact, point, 3)] for point in points]
    results = run([x], with_derivatives(value, x, 3), points)
    assert_allclose(np.transpose(results), expected, rtol=1e-13, atol=1e-15)


def test_at_an_infinity_a_stable_form_gives_its_limit():
    forms = [st.exp(x) / (1 + st.exp(x)), x - st.log(1 + st.exp(x))]
    results = built("DebugMode", [x], forms)([np.inf, -np.inf, np.nan])
    assert_array_equal(results, [[1, 0, np.nan], [0, -np.inf, np.nan]])
