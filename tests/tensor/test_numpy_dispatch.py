"""A function of NumPy's or SciPy's, or a method of ndarray's, means the same for a variable.

Each is called with every combination of some values for NumPy's own parameters, by position and
by name. Where NumPy has an answer, a variable gives the same one or is refused.
"""

import inspect
import itertools

import numba
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import symgrad.tensor as st
from symgrad.core.binding import functions
from symgrad.core.evaluator import Evaluator
from symgrad.graph import Variable

pytestmark = pytest.mark.filterwarnings("ignore")  # NumPy frowns on many of these calls.

M = np.array([[4.5, -1.25, 2.0], [0.5, 3.0, 2.0], [-2.5, 1.0, 6.0]])
V, WHOLE = np.array([-1.5, 0.25, 2.5]), np.array([[5, -3, 9], [0, 2, 2]], "int8")
CUBE, PLACES = np.stack([M, M.T]).astype("float32"), np.array([2, 0, 2])
ARRAYS = [M, V, WHOLE, CUBE, M > 1, M[:, :1], np.array(1.5)]
OUT = object()  # Stands for an array that suits the result.

# Beside a parameter's default.
VALUES = {
    **dict.fromkeys("a x m v A ar arr array ary prototype self".split(), ARRAYS),
    **dict.fromkeys("arrays tup".split(), ([M, M.T], [V, PLACES], [WHOLE, M])),
    **dict.fromkeys("b y".split(), (M, V, 2, 0.1)),
    **dict.fromkeys("axis axis1 axis2 source destination".split(), (0, -1, 1, (1, 0), None)),
    **dict.fromkeys("k offset n decimals shift".split(), (1, -1, 2)),
    **dict.fromkeys("a_min min left prepend start nan posinf initial".split(), (0, -0.1)),
    **dict.fromkeys("a_max max right append stop neginf period fill_value".split(), (2, 2.1)),
    **dict.fromkeys("xp fp weights".split(), (V,)),
    **dict.fromkeys("repeats reps pad_width".split(), (2, (1, 2), PLACES, ((1, 0), (0, 2)))),
    **dict.fromkeys("minlength num ddof correction".split(), (1, 4)),
    **dict.fromkeys("rtol atol rcond".split(), (0.4, None)),
    **dict.fromkeys("stable sorted".split(), (True,)),  # Otherwise the order is not specified.
    **dict.fromkeys("p val values".split(), (V, M)),
    "indices_or_sections": [2, [1, -1]],
    "UPLO": ["U"],
    "axes": [1, 0, (1, 0), ((0,), (0,))],
    "casting": ["unsafe"],
    "condition": [PLACES, M > 1],
    "device": ["cpu"],
    "dtype": ["float32", "int64", bool],
    "indices": [1, PLACES, PLACES[None], np.array([-1, 7])],
    "kind": ["stable"],
    "mean": [1.0],
    "mode": ["wrap", "clip", "edge", "reflect", "mean", "median", "complete", "r"],
    "ord": [0, 1, -1, 2, -2, 3, np.inf, -np.inf, "fro", "nuc"],
    "order": ["F"],
    "out": [OUT],
    "shape": [-1, (3, 3), (1, -1), (2, 3, 3)],
    "side": ["right"],
    "sorter": [np.array([0, 1, 2])],
    "where": [False],
}
FLAGS = [True, False]
PAIRS = {"x1": [V, M, WHOLE], "x2": [V, M, PLACES]}
OWN_VALUES = {
    "bincount": {"x": [PLACES, PLACES > 0]},
    "searchsorted": {"a": [V, np.sort(PLACES)], "self": [V], "v": [M, 0.25, 2]},
    "linspace": {"start": [V, np.array(3, "int8")], "num": [2, 5]},
    **dict.fromkeys("vecdot cross outer matmul tensordot".split(), PAIRS),
    "cholesky": {"a": [M @ M.T + np.triu(M, 1) / 8]},
    "nan_to_num": {"x": [np.array([1, np.nan, np.inf, -np.inf]), WHOLE]},
    "unique": {"ar": [*ARRAYS, np.array([np.nan, 1, np.nan])]},
    "unique_values": {"x": [M, V]},
    "compress": {"condition": [PLACES, PLACES[:2] > 0]},
}
SHAPE_ONLY = {"empty_like"}  # Its items are not specified.
UNSIGNED = {"eigh", "svd", "qr"}  # Their vectors are fixed only up to a sign.


def dispatched(module, ours):
    found = (getattr(module, name) for name in dir(module) if name[0] != "_")
    return list(dict.fromkeys(f for f in found if hasattr(ours, str(getattr(f, "__name__", "")))))


def signature(function):
    try:
        return inspect.signature(function)
    except ValueError:
        pytest.skip("this NumPy does not list the parameters")


def calls(function):
    """Positional and named arguments, with up to two of the optional ones not at their default."""
    listed = [p for p in signature(function).parameters.values() if p.kind != p.VAR_KEYWORD]
    values = VALUES | OWN_VALUES.get(function.__name__, {})
    if listed[-1].kind == listed[-1].VAR_POSITIONAL or listed[0].kind == listed[0].VAR_POSITIONAL:
        extra = [(M,), (V, M), ((1, -1),), (1, 0), ("ij,j", M, V)]
        yield from (((x, *more), {}) for x in ARRAYS for more in [(), *extra])
        yield from ((more, {}) for more in extra)
        return
    required = [p for p in listed if p.default is p.empty]
    optional = listed[len(required) :]
    for count in range(3):
        for chosen in itertools.combinations(optional, count):
            names = [p.name for p in (*required, *chosen)]
            every = list(itertools.product(*(values.get(name, FLAGS) for name in names)))
            for items in every[:: 1 + len(every) // (60 >> count) * 2]:
                first, given = items[: len(required)], dict(zip(names, items, strict=True))
                yield first, {p.name: given[p.name] for p in chosen}
                if chosen and chosen[-1].kind != chosen[-1].KEYWORD_ONLY:
                    spelled = listed[: listed.index(chosen[-1]) + 1]
                    yield tuple(given.get(p.name, p.default) for p in spelled), {}


def leaves(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def symbolic(item, known):
    if isinstance(item, list):
        return [symbolic(part, known) for part in item]
    if not isinstance(item, np.ndarray):
        return item
    variable = st.tensor(dtype=item.dtype, shape=item.shape)
    known[variable] = item
    return variable


def agrees(theirs, ours, arguments, keywords):
    """Asserts that the two agree where both have an answer, and returns whether they do have."""

    def call(function, convert, out):
        def passed(item):
            return out if item is OUT else convert(item)

        return function(*map(passed, arguments), **{k: passed(x) for k, x in keywords.items()})

    def copied(item):
        return item.copy() if isinstance(item, np.ndarray) else item

    name, known, out = theirs.__name__, {}, None
    try:
        expected = call(theirs, copied, None)
        if any(item is OUT for item in (*arguments, *keywords.values())):
            expected = call(theirs, copied, out := np.zeros_like(expected))
    except (TypeError, ValueError, IndexError, AttributeError):
        return False
    label = f"{name} of {arguments}, {keywords}"
    try:
        built = call(ours, lambda item: symbolic(item, known), out)
    except (TypeError, ValueError):  # The second is for an axis of a scalar, which NumPy allows.
        return False
    assert out is None, f"{label} ignores `out`"
    outputs = [st.as_tensor(item) for item in leaves(built)]
    results = Evaluator(list(known), outputs)(list(known.values()))
    expected = [expected] if name == "shape" else leaves(expected)
    assert len(results) == len(expected), label
    for result, item in zip(results, map(np.asarray, expected), strict=True):
        assert result.shape == item.shape, label
        if name in UNSIGNED:
            result, item = abs(result), abs(item)
        if name not in SHAPE_ONLY:
            rtol = 2e-3 if item.dtype == "float16" else 1e-5
            assert_allclose(result * 1.0, item * 1.0, rtol, 1e-6, err_msg=label)
    return True


NUMPY = [*dispatched(np, functions), *dispatched(np.linalg, st.linalg)]
UFUNCS = [f for f in (*NUMPY, *dispatched(scipy.special, functions)) if isinstance(f, np.ufunc)]
# These have tests of their own, with arguments that suit them.
APART = (np.result_type, np.can_cast, np.select, np.quantile, np.percentile, np.cov, np.cross)
FUNCTIONS = [f for f in NUMPY if isinstance(f, type(np.sum)) and f not in APART]
METHODS = [f for f in dispatched(np.ndarray, Variable) if inspect.ismethoddescriptor(f)]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda f: f.__name__)
def test_a_function(function):
    assert sum(agrees(function, function, *call) for call in calls(function))


@pytest.mark.parametrize("method", METHODS, ids=lambda f: f.__name__)
def test_a_method(method):
    def ours(x, *arguments, **keywords):
        return getattr(st.as_tensor(x), method.__name__)(*arguments, **keywords)

    assert sum(agrees(method, ours, *call) for call in calls(method))


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda f: f.__name__)
def test_a_ufunc(ufunc):
    operands = [M / 7, WHOLE[0], PLACES, PLACES > 0, 2, 0.1]
    every = [
        (*items, *out)
        for items in itertools.product(operands, repeat=ufunc.nin)
        for out in ((), (OUT,))
    ]
    arrays = [items for items in every if any(isinstance(item, np.ndarray) for item in items)]
    assert sum(agrees(ufunc, ufunc, items, {}) for items in arrays)


def test_arguments_after_out_keep_their_meaning():
    x = st.dmatrix()
    assert_allclose(np.var(x, 0, None, None, 1).eval({x: M}), M.var(0, ddof=1))
    assert_allclose(np.max(x, 0, None, True).eval({x: M}), M.max(0, keepdims=True), strict=True)


def test_another_ufunc_that_has_one_of_our_names():
    @numba.vectorize(["float64(float64)"])
    def gamma(x):
        return x**2.2

    with pytest.raises(TypeError, match="NotImplemented"):
        gamma.ufunc(st.dvector())
