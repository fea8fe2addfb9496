"""Rules 1 to 6: values and dtypes. test_runtime.py varies the number of threads."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from tests.dialect.test_maths import FLOATS, INTEGERS, edges
from tests.support.engines import ENGINES, assert_like_numpy, built, everywhere, interpreted
from tests.support.modes import in_both_modes

DTYPES = ["bool", *INTEGERS, *FLOATS]
ODD = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, 1, 2, -3, 2, 5, 7, 1.5])
x, k = st.dvector("x"), st.lscalar("k")

MIXED = ["a + b", "a * b", "a < b", "n.equal(a, b)", "n.maximum(a, b)", "n.where(a, a, b)"]


@pytest.mark.parametrize("first", DTYPES)
def test_every_pair_of_dtypes_promotes_as_in_numpy(first):
    for second in DTYPES:
        call = edges(first)[:, None], edges(second)
        assert_like_numpy("FAST_COMPILE", [*MIXED, "a / b", "a // b", "a % b"], call)


@everywhere
@pytest.mark.parametrize("pair", [("int64", "uint64"), ("int8", "uint8"), ("float32", "int32")])
def test_kernels_convert_mixed_operands(engine, pair):
    assert_like_numpy(engine, MIXED, (edges(pair[0])[-9:, None], edges(pair[1])[-9:]))


@everywhere
def test_any_length_may_turn_out_to_be_one(engine):
    rng = np.random.default_rng(0)
    shapes = [*itertools.product([3, 1], [5, 1])]
    pairs = [*itertools.product(shapes, shapes), ((1, 0), (3, 1))]
    calls = [tuple(rng.integers(9, size=shape) for shape in pair) for pair in pairs]
    assert_like_numpy(engine, ["(a * b + a).sum(0)"], *calls[:: 4 if engine == "FAST_RUN" else 1])


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_numbers_and_lengths_are_weak(dtype):
    numbers = ["3", "0.1", "a.shape[0]", "a.size", "(a.shape[0] - 1)", "(1 / a.shape[0])"]
    forms = ["a + {}", "{} * a", "a / {}", "{} - a", "a % {}", "a < {}", "n.maximum(a, {})"]
    forms += ["n.where(a > 0, a, {})", "n.clip(a, 0, {})"]
    formulas = [form.format(number) for form in forms for number in numbers]
    assert_like_numpy("FAST_COMPILE", [*formulas, "a < 2**63", "a > -1"], (edges(dtype),))


@pytest.mark.parametrize("floats", FLOATS)
def test_a_number_alone_is_int64_or_floatx(floats):
    with symgrad.config.change_flags(floatX=floats):
        made = [st.as_tensor(1), st.add(1, 2), st.as_tensor(0.5), st.exp(1.0)]
    assert [item.dtype for item in made] == ["int64"] * 2 + [floats] * 2


@pytest.mark.parametrize(
    ("engine", "dtype"), [*zip(ENGINES, ["float64", "float32", "float64"], strict=True)]
)
def test_nan_and_infinities_pass_as_in_numpy(engine, dtype):
    formulas = ["a.max(1)", "a.min(0)", "a.argmax(1)", "a.argmin(0)", "a.argmax()", "n.sort(a)"]
    formulas += ["n.argsort(a, kind='stable')", "a <= a[:1]", "n.clip(a, a[:1], 2)"]
    rng = np.random.default_rng(0)
    calls = [(rng.choice(ODD, shape).astype(dtype),) for shape in [(9, 3), (3, 19)]]
    for number in ODD[:3]:  # It takes each place of a vector and of its remainder in turn.
        calls.append((np.where(np.eye(19), number, rng.normal(size=19)).astype(dtype),))
    calls.append((np.full((2, 19), -np.inf, dtype),))
    assert_like_numpy(engine, formulas, *calls)


@everywhere
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "uint64"])
def test_integers_wrap_at_every_step_and_never_trap(engine, dtype):
    formulas = ["(a + b) // 2", "a * b > a", "(a * b - a) * 1.0", "abs(-a) + a // b", "a % b"]
    formulas += ["(a << b) >> 1", "(a * b).sum(0)", "n.cumsum(a * a, 0)"]
    values = edges(dtype)[[0, 2, 3, 4, 6, 15, -3, -2, -1]]
    assert_like_numpy(engine, formulas, (values[:, None], values))


SIZES = ["a[b - c :]", "a[(b * c) % 3]", "a[b * 6 % 3]", "a[: b // c]", "a[(b - 2**62) % 3]"]


@everywhere
def test_arithmetic_in_an_index_is_that_of_int64(engine):
    pairs = [(5, 4), (2**61 + 2, 2**61), (2**62 + 1, 2**62), (2**40 + 1, 2**40 + 2), (7, 6)]
    calls = [(np.arange(3), np.array(first), np.array(second)) for first, second in pairs]
    assert_like_numpy(engine, SIZES, *calls)
    # The same, of numbers that only a kernel can read.
    late = [formula.replace("b", "b[0]").replace("c", "b[1]") for formula in SIZES]
    assert_like_numpy(engine, late, *((np.arange(3), np.array(pair)) for pair in pairs))


@everywhere
def test_a_hash_may_index_inside_a_loop(engine):
    (_, picked), _ = symgrad.scan(
        lambda s: [s * 69069 + 1, x[s * 9 % 3]], None, [k, None], n_steps=9
    )
    states = itertools.accumulate(range(8), lambda s, _: s * 69069 + 1, initial=np.array([7]))
    assert_array_equal(built(engine, [x, k], picked)([0, 1, 2], 7), np.ravel([*states]) * 9 % 3)


@in_both_modes
def test_long_float32_reductions_keep_their_digits(mode):
    m = st.fmatrix("m")

    def reductions(n, a):
        along = [f(a, axis) for f in (n.sum, n.var) for axis in (0, 1)]
        return [*along, a.mean(), n.cumsum(a, 0)[-1]]

    f = built(mode, [m], reductions(st, m))
    tall = (1000 + np.random.default_rng(0).integers(-9, 9, (300_000, 3)) / 7).astype("float32")
    for rows in (tall, tall.T):
        for result, exact in zip(f(rows), reductions(np, rows.astype(float)), strict=True):
            # The mean is rounded by up to 3e-5, and a variance is too large by the square of that.
            assert_allclose(result, exact, rtol=3e-7, atol=1e-8)


@in_both_modes
def test_the_sums_that_gradients_make_keep_their_digits_too(mode):
    v, one = st.fvector("v"), st.fvector("one")
    costs = [(v * one).sum(), (v * one[0]).sum(), v @ st.broadcast_to(one, v.shape)]
    values = np.full(1_000_000, 0.1, "float32")
    f = built(mode, [v, one], [symgrad.grad(cost, one) for cost in costs])
    results = f(values, np.ones(1, "float32"))
    assert_allclose(results, values.sum(dtype=float), rtol=3e-7)


@everywhere
def test_reductions_of_nothing(engine):
    formulas = ["a.sum(0)", "a.prod(1)", "a.prod()", "a.all(0)", "a.any()", "a @ a.T"]
    calls = [(np.ones(shape),) for shape in [(2, 3), (0, 3), (3, 0), (0, 0)]]
    assert_like_numpy(engine, [*formulas, "n.cumsum(a, 0)"], *calls)


@interpreted
@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
def test_nothing_has_no_extreme(engine, name):
    m = st.dmatrix("m")
    for axis, shape in [(None, (3, 0)), (0, (0, 3)), (1, (0, 0))]:
        with pytest.raises(ValueError, match="empty"):
            built(engine, [m], getattr(st, name)(m, axis))(np.ones(shape))
    assert_like_numpy(engine, [f"a.{name}(1)"], (np.ones((0, 3)),))


@pytest.mark.parametrize("use", ["1 if k else 2", "x and x", "not k", "0 < k < 3", "max(k, 1)"])
def test_a_variable_has_no_truth(use):
    with pytest.raises(TypeError, match=r"switch.*ifelse"):
        eval(use)
