"""The dialect's ufuncs: NumPy's edge values, bounded error, and the same bits at every width."""

import functools

import numpy as np
import pytest
from llvmlite import ir

from symgrad.dialect.building import writing_to
from symgrad.dialect.memory import load, store
from symgrad.dialect.primitives import convert, first_lanes
from symgrad.dialect.source import SCALAR_FUNCTIONS, numba_function
from symgrad.dialect.value import constant
from tests.dialect import statistical_accuracy
from tests.support import special_references
from tests.support.native import run_native

FLOATS = ["float32", "float64"]
INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
ANY_DTYPE = "add multiply absolute maximum minimum isnan isinf isfinite floor ceil trunc rint"
ANY_NUMBER = f"{ANY_DTYPE} subtract negative sign square reciprocal floor_divide remainder"
EXACT = {
    "bool": ANY_DTYPE,
    **dict.fromkeys(INTEGERS, f"{ANY_NUMBER} left_shift right_shift power"),
    **dict.fromkeys(FLOATS, f"{ANY_NUMBER} sqrt masked_multiply masked_divide"),
}
# The greatest error allowed, in units of the last place.
ULPS = {
    **dict.fromkeys("exp exp2 log log1p power hypot cosh arccos".split(), 2),
    **dict.fromkeys("expm1 log2 log10 sin cos sinh arcsin arctan arctan2 softplus".split(), 3),
    **dict.fromkeys("tanh sigmoid tan arcsinh arccosh arctanh logaddexp".split(), 4),
}
REFERENCES = {
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x))),
    "softplus": lambda x: np.logaddexp(x, 0),
    "masked_multiply": lambda a, b: np.where((a == 0) | (b == 0), 0, a * b),
    "masked_divide": lambda a, b: np.where(a == 0, 0, a / b),
    **{
        name: lambda x, name=name: getattr(np, name)(x) if x.dtype.kind == "f" else x
        for name in ("floor", "ceil", "trunc", "rint")
    },
}


def arity(name):
    return SCALAR_FUNCTIONS[name].__code__.co_argcount


def reference(name, *operands):
    with np.errstate(all="ignore"):
        return (REFERENCES.get(name) or getattr(np, name))(*operands)


@functools.cache
def kernel_of(names):
    """One kernel for several functions, since compiling is most of these tests' time."""

    def apply(left, right, results, place, count, live):
        for row, name in enumerate(names):
            operands = [load(items, place, live) for items in (left, right)[: arity(name)]]
            result = SCALAR_FUNCTIONS[name](*operands)
            assert result.dtype == ("bool" if name.startswith("is") else left.dtype)
            if live.lanes:
                store(results, row * count + place, live, convert(result, left.dtype))
            else:
                results[row * count + place] = convert(result, left.dtype)

    @numba_function
    def kernel(left, right, from_vectors, from_scalars, count):
        for i in range(0, count, 8):
            apply(left, right, from_vectors, i, count, first_lanes(count - i, 8))
        for i in range(count):
            apply(left, right, from_scalars, i, count, i < count)
        return 0

    return kernel


def assert_same(got, expected, operands, signed_zeros=True):
    same = got == expected
    if signed_zeros and got.dtype.kind == "f":
        same &= np.signbit(got) == np.signbit(expected)
    wrong = ~(same | ((got != got) & (expected != expected)))
    assert not wrong.any(), [array[wrong][:5] for array in (*operands, got, expected)]


def evaluate(name, *operands, among=None):
    """The function's values, once its scalar and vector forms are seen to agree."""
    names, count = tuple(among or [name]), len(operands[0])
    results = np.empty((2, len(names), count), operands[0].dtype)
    run_native(kernel_of(names), operands[0], operands[-1], *results, count)
    from_vectors, from_scalars = results[:, names.index(name)]
    assert_same(from_vectors, from_scalars, operands)
    return from_vectors


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in FLOATS:
        limits = np.finfo(dtype)
        sizes = [0, limits.smallest_subnormal, limits.tiny, limits.eps, 0.1, 0.5, 1, 1.5, 2, 2.5, 3]
        sizes += [1 - limits.epsneg, 1 + limits.eps, 1 / limits.eps + 1, 2 / limits.eps]
        sizes += [1e4, limits.max, np.inf, np.nan]
        return np.array([*sizes, *(-size for size in sizes)], dtype)
    limits = np.iinfo(dtype)
    small = np.array([*range(-3, 10), 15, 16, 31, 32, 63, 64, 65]).astype(dtype)
    return np.append(small, np.array([limits.min, limits.min + 1, limits.max], dtype))


def all_pairs(values, count):
    return [grid.ravel() for grid in np.meshgrid(*[values] * count)]


def any_bits(rng, dtype, count):
    values = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype).copy()
    # NumPy itself is inconsistent about signalling NaNs.
    values[values != values] = 1
    return values


@pytest.mark.parametrize(
    ("name", "dtype"), [(name, dtype) for dtype, names in EXACT.items() for name in names.split()]
)
def test_exact_functions_match_numpy(name, dtype):
    values = edges(dtype)
    if dtype != "bool":
        rng = np.random.default_rng(0)
        values = np.concatenate([values, any_bits(rng, dtype, 50)])
    if dtype in FLOATS:
        spread = rng.normal(size=100) * 10 ** rng.uniform(-3, 15, 100)
        values = np.concatenate([values, spread, np.arange(-20, 20) / 10], dtype=dtype)
    operands = all_pairs(values, arity(name))
    if name == "power":
        operands[1] &= np.iinfo(dtype).max
    got = evaluate(name, *operands, among=EXACT[dtype].split())
    # Which of two zeros is the greater depends on how NumPy was built.
    signed_zeros = name not in ("maximum", "minimum")
    assert_same(got, reference(name, *operands), operands, signed_zeros)


def samples(name, dtype, count, seed=0):
    """Operands from the whole range, and from wherever some function is delicate."""
    rng, limits = np.random.default_rng(seed), np.finfo(dtype)
    reach = -np.log(float(limits.smallest_subnormal)) + 2

    def draw():
        signs = rng.choice([-1, 1], count)
        small = 2 ** rng.uniform(-limits.nmant - 3, 0, count)
        parts = [rng.uniform(-size, size, count) for size in (1, 3, 20, reach, 1.5 * reach)]
        parts += [signs * small, signs / small, signs + small, signs - small]
        parts += [np.rint(2 ** rng.uniform(0, 42, count)) * (np.pi / 2)]
        parts += [signs * 2 ** rng.uniform(limits.minexp - limits.nmant, limits.minexp, count)]
        parts += [signs * (np.log(float(limits.max)) + rng.uniform(-1, 1, count))]
        return np.concatenate([*parts, any_bits(rng, dtype, count)], dtype=dtype)

    first = draw()
    if arity(name) == 1:
        return [first]
    with np.errstate(all="ignore"):
        # These exponents spread the powers over the whole range.
        matched = rng.uniform(-reach, reach, len(first)) / np.log(abs(first))
        others = [draw(), rng.permutation(draw()), matched, np.rint(matched)]
        return [np.tile(first, len(others)), np.concatenate(others, dtype=dtype)]


def last_place(name, result, operands):
    size = abs(result)
    if name == "logaddexp":
        # As in NumPy, the operands' difference is rounded, and the last sum may cancel.
        larger, gap = np.maximum(*operands), abs(operands[0] - operands[1])
        size = np.fmax(size, np.fmax(abs(larger), gap * np.exp(-gap)))
    dtype = operands[0].dtype
    return np.spacing(np.minimum(size, np.finfo(dtype).max / 1.5).astype(dtype))


def errors_in_ulps(name, operands):
    got = evaluate(name, *operands)
    exact = reference(name, *(operand.astype(np.longdouble) for operand in operands))
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(abs(got - exact) / last_place(name, exact, operands), nan=np.inf)
        is_right = ~np.isfinite(got) & (got == exact.astype(got.dtype))
    return np.where(is_right | (np.isnan(got) & np.isnan(exact)), 0, errors)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ULPS)
def test_error_is_bounded(name, dtype):
    if np.finfo(np.longdouble).nmant <= np.finfo(dtype).nmant:
        pytest.skip("long double is no wider here")
    operands = samples(name, dtype, 2000)
    errors = errors_in_ulps(name, operands)
    assert errors.max() <= ULPS[name], [operand[errors.argmax()] for operand in operands]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ULPS)
def test_edge_values_match_numpy(name, dtype):
    operands = all_pairs(edges(dtype), arity(name))
    got, expected = evaluate(name, *operands), reference(name, *operands)
    with np.errstate(all="ignore"):
        is_close = abs(got - expected) <= 8 * last_place(name, expected, operands)
    is_ordinary = np.isfinite(expected) & (expected != 0)
    assert_same(np.where(is_ordinary & is_close, expected, got), expected, operands)


@pytest.mark.parametrize("dtype", FLOATS)
def test_round_answers_are_exact(dtype):
    def check(name, expected, *operands):
        operands = [np.array(operand, dtype, ndmin=1) for operand in operands]
        assert_same(evaluate(name, *operands), np.array(expected, dtype, ndmin=1), operands)

    limits = np.finfo(dtype)
    exponents = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    check("exp2", np.ldexp(1.0, exponents), exponents)
    check("log2", exponents, np.ldexp(1.0, exponents))
    check("log10", range(-30, 31), [float(f"1e{exponent}") for exponent in range(-30, 31)])
    powers = [
        (base**exponent, base, exponent) for base in range(-999, 999) for exponent in range(54)
    ]
    check(
        "power",
        *zip(*(row for row in powers if abs(row[0]) <= 2 ** (limits.nmant + 1)), strict=True),
    )
    check("hypot", [5, 13], [3, 5], [4, 12])
    check("tanh", [-1, 1], [-25, 25])
    for name, expected in {"exp": 1, "cos": 1, "cosh": 1, "sigmoid": 0.5}.items():
        check(name, expected, 0)
    for name, expected in {"arctan": np.pi / 4, "arcsin": np.pi / 2, "arccos": 0}.items():
        check(name, expected, 1)
    check("arccos", [np.pi, np.pi / 2], [-1, 0])
    check("softplus", np.log(2), 0)


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_a_scalar_may_meet_a_vector(dtype):
    names = EXACT[dtype].split() + (list(ULPS) if dtype in FLOATS else [])
    functions = [SCALAR_FUNCTIONS[name] for name in names if arity(name) == 2]
    with writing_to(scratch_builder()):
        scalar, vector = constant(1, dtype), constant(1, dtype, 4)
        for function in functions:
            assert function(scalar, vector).lanes == function(vector, scalar).lanes == 4


def scratch_builder():
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "scratch")
    return ir.IRBuilder(function.append_basic_block())


def test_every_function_is_tested():
    tested = {*ULPS, *" ".join(EXACT.values()).split(), *special_references.EXACT}
    tested |= set(statistical_accuracy.IN_KERNELS)
    # These modules have tests of their own. `to_bits` is a step of many other functions.
    homes = "bessel", "incomplete", "floats"
    tested |= {name for name, item in SCALAR_FUNCTIONS.items() if item.__module__.endswith(homes)}
    # The samplers are checked in test_random.py.
    assert {name for name in SCALAR_FUNCTIONS if not name.startswith("draw_")} == tested
