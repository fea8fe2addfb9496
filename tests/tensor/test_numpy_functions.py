"""Masks, running sums, counting, padding, diagonals and contractions, beyond the op table."""

import itertools

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.gradient import GradUndefinedError
from tests.support.modes import in_both_modes
from tests.support.op_table.case import given, positive, real, truth, whole
from tests.support.op_table.checks import assert_same, evaluator, variable_for

V, X, CUBE, EMPTY = real(5), real(3, 4), real(2, 3, 4), real(0)
TIED = whole(6, 2, 2, low=0, high=1)
SPECIAL = given([1.0, np.nan, -np.inf, 0.0, np.inf, -0.0, 1.0, np.nan])
ALL = {"return_index": True, "return_inverse": True, "return_counts": True}


def listed(result):
    return list(result) if isinstance(result, tuple) else [result]


def assert_like_numpy(function, *arrays):
    """`function` is written for NumPy, so this tests the dispatch to ours too."""
    variables = [variable_for(array) for array in arrays]
    results = evaluator(variables, listed(function(*variables)))(*arrays)
    for result, expected in zip(results, listed(function(*arrays)), strict=True):
        assert_same(result, np.asarray(expected))


def native(inputs, outputs):
    compiled = symgrad.function(inputs, outputs, mode="FAST_RUN")
    assert "python" not in compiled.explain().lower()
    return compiled


LIKE_NUMPY = {
    "cumsum of bools": (lambda x: (x.cumsum(), np.cumsum(x, 1, "bool")), truth(3, 4)),
    "running in a dtype": (lambda x: (x.cumsum(0, "int8"), x.cumprod(dtype="int8")), whole(99)),
    "running unsigned": (lambda x: x.cumprod(-2), whole(2, 3, 4, low=0, dtype="uint8")),
    "running empty": (lambda x: (x.cumsum(0), x.cumprod(1)), real(2, 0)),
    "running scalar": (np.cumsum, real()),
    "diff": (lambda x: (np.diff(x, 5), np.diff(x, 1, 0, append=x), np.diff(x > 0)), X),
    "nonzero": (lambda x: (*x.nonzero(), *np.where(x > 0)), TIED),
    "nonzero of special": (np.nonzero, SPECIAL),
    "nonzero of empty": (np.nonzero, real(2, 0)),
    "unique": (lambda x: np.unique(x, **ALL), TIED),
    "unique special": (lambda x: np.unique(x, **ALL), SPECIAL),
    "unique NaNs apart": (lambda x: np.unique(x, **ALL, equal_nan=False), SPECIAL),
    "unique empty": (lambda x: np.unique(x, **ALL), EMPTY),
    "unique slices": (lambda x: np.unique(x, **ALL, axis=0) + np.unique(x, **ALL, axis=-1), TIED),
    "bincount": (lambda x: (np.bincount(x), np.bincount(x[:0], minlength=2)), given([127], "int8")),
    "tile": (lambda x: (np.tile(x, 2), np.tile(x, (0, 2)), np.tile(x[0, 0], (2, 3))), X),
    "repeat": (lambda x: (x.repeat(2), x.repeat([3], 1), x.repeat(0, 0), x[0, 0].repeat(2)), X),
    "roll": (lambda x: (np.roll(x, 5), np.roll(x, (1, 2), 1), np.roll(x[:0], -1, (0, 1))), X),
    "flip": (lambda x: (np.flip(x), np.flip(x[0, 0])), X),
    "triangles": (lambda x: (np.tril(x[0]), np.triu(x, -9), np.triu(x > 0, 1)), X),
    "diagonals": (lambda x: (np.diag(x, 9), x.diagonal(-1), x.trace(), np.diag(x[0] > 0, 2)), X),
    "median": (lambda x: (np.median(x), np.median(x, (0, 2), keepdims=True)), whole(2, 3, 3)),
    "median of NaN": (lambda x: np.median(x.reshape(2, 4)[:, 1:], 0), SPECIAL),
    "isclose": (lambda x: np.isclose(x[:, None], x + 1e-9, equal_nan=True), SPECIAL),
    "isclose of integers": (lambda x: np.isclose(x, x[::-1], atol=3), given([1, 3], "uint8")),
    "nan_to_num": (np.nan_to_num, SPECIAL.astype("float32")),
    "linspace": (
        lambda x: (np.linspace(x, 2, 7), np.linspace(0, x, 1), np.linspace(x, 5, 4, False)),
        given([1, -3], "float32"),
    ),
    "linspace of integers": (lambda x: np.linspace(x, 4, 6, dtype="int32"), given(-3)),
    "searchsorted": (lambda x: x.searchsorted(x, sorter=x.argsort()), SPECIAL),
    "interp at edges": (lambda x: np.interp(x, [0, 1, 2], [3, np.inf, 5], right=-1), SPECIAL),
    "interp of one point": (lambda x: np.interp(x, [0], [3], 1, 2), V),
    "interp with a period": (lambda x: np.interp(x, [5, -1, 0.5], [1, 2, 4], period=1.3), V),
    "tensordot": (
        lambda x: (np.tensordot(x, x, 0), np.tensordot(x, x, ([2, 0], [2, 0]))),
        positive(2, 3, 4),
    ),
    "other methods": (lambda x: (x.compress([0, 1, 1], 0), x.conj().real, x.imag, x.nbytes), X),
    "older functions": (lambda x: (np.sum(x), np.where(x > 0, x, 0), np.concatenate([x, X])), X),
}


@pytest.mark.parametrize("name", LIKE_NUMPY)
def test_like_numpy(name):
    assert_like_numpy(*LIKE_NUMPY[name])


@pytest.mark.parametrize(
    "mode", "constant edge reflect symmetric wrap maximum minimum mean median".split()
)
def test_pad(mode):
    for width in (0, 2, (7, 0), [(1, 9), (4, 3)], np.array([[1], [2]])):
        for array in (whole(3, 4), whole(1, 2).astype("float32")):
            assert_like_numpy(lambda x, width=width: np.pad(x, width, mode), array)


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ii", [(3, 3)]),
        ("iji->ji", [(3, 2, 3)]),
        ("iii->i", [(2, 2, 2)]),
        ("bA", [(2, 3)]),
        ("i,j", [(2,), (3,)]),
        (",i->", [(), (3,)]),
        ("ij,jk", [(2, 1), (3, 4)]),
        ("ij,jk", [(2, 0), (0, 4)]),
        ("...ij, ...jk -> ...ik", [(5, 1, 2, 3), (4, 3, 2)]),
        ("i...i", [(2, 3, 2)]),
        ("a...,a...", [(2, 3), (2, 4, 1)]),
        ("abcd,dbef->feca", [(2, 3, 4, 2), (2, 3, 1, 5)]),
        ("i,i,i", [(3,), (1,), (3,)]),
        ("ij,jk,kl,lm,nn->mi", [(2, 3), (3, 4), (4, 2), (2, 3), (2, 2)]),
    ],
)
@pytest.mark.parametrize("sample", [positive, truth, lambda *shape: whole(*shape, dtype="int8")])
def test_einsum(subscripts, shapes, sample):
    assert_like_numpy(lambda *x: np.einsum(subscripts, *x), *(sample(*shape) for shape in shapes))


def test_einsum_takes_lists():
    assert_like_numpy(lambda x: np.einsum(x, [..., 30, 1], x, [..., 30, 2], [2, ..., 1]), TIED)
    assert_like_numpy(lambda x: np.einsum(x, [30, 1, 0]), TIED)


def test_einsum_contracts_in_the_cheapest_order():
    a, v = st.matrix(shape=(50, 50)), st.vector(shape=(50,))
    between = symgrad.graph.ancestors([st.einsum("ij,jk,k->i", a, a, v)])
    products = [item for item in between if item.owner and str(item.owner.op) == "matmul"]
    assert [np.prod(item.type.shape) for item in products] == [50, 50]


@pytest.mark.parametrize(("left", "right"), [*itertools.product([1, 2, 3, 4], repeat=2)])
def test_batched_dot(left, right):
    a, b = whole(2, *(4, 2, 3)[4 - left :]), whole(2, *[3] * (right - 1))
    assert_same(st.batched_dot(a, b).eval(), np.stack([*map(np.dot, a, b)]))


MASKED = [
    lambda m: m,
    lambda m: m[:, :, 0],
    lambda m: (..., m[0]),
    lambda m: (1, None, m[0, :, 0], slice(1, None)),
    lambda m: (m[:, 0, 0], slice(None), [[1], [3]]),
    lambda m: (slice(None), m[0] & ~m[0]),
    lambda m: m[0, 0, 0],
    lambda m: (0, slice(None), ~m[0, 0, 0], ..., m[0, 0, 0] | np.True_),
    lambda m: ([True, False], ..., 2),
]


@pytest.mark.parametrize("key", MASKED)
def test_masks(key):
    mask = truth(2, 3, 4) | (np.arange(4) == 0)
    x, m = variable_for(CUBE), variable_for(mask)
    part, place = x[key(m)], key(mask)
    results = evaluator([x, m], [part, part.set(7), part.inc(7), part.set(-part), part.inc(part)])
    read, *written = results(CUBE, mask)
    assert_same(read, CUBE[place])
    for result, new in zip(written, [7, read + 7, -read, 2 * read], strict=True):
        expected = CUBE.copy()
        expected[place] = new
        assert_same(result, expected)


def test_lengths_from_data_run_natively():
    def outputs(x, n):
        return [
            x[x > 0],
            *np.unique(n, **ALL),
            *np.unique(n[: n.size // 3 * 3].reshape(n.size // 3, 3), **ALL, axis=0),
            np.bincount(n),
            np.repeat(x, n),
            np.searchsorted(np.sort(x), x),
        ]

    x, n = st.dvector(), st.lvector()
    compiled = native([x, n], outputs(x, n))
    for count in (0, 1, 17, 50_000):
        arrays = real(count).round(2), whole(count, low=0, high=5)
        for result, expected in zip(compiled(*arrays), outputs(*arrays), strict=True):
            assert_same(result, expected)


def test_a_long_float32_running_sum_stays_accurate():
    x, tenths = st.fvector(), np.full(2_000_000, 0.1, "float32")
    expected = (np.arange(1, tenths.size + 1) * np.float64(tenths[0])).astype("float32")
    for compiled in (native([x], x.cumsum()), evaluator([x], x.cumsum())):
        assert_same(compiled(tenths), expected)


def test_what_is_not_selected_adds_nothing_to_a_gradient():
    x = st.dvector()
    at = {x: [2.0, 3.0, np.inf, np.nan]}
    assert_same(st.grad(x.cumprod()[1], x).eval(at), given([3.0, 2, 0, 0]))
    assert_same(st.grad(st.log(x)[x > 0].sum(), x).eval({x: [0.0, 2]}), given([0, 0.5]))
    assert_same(st.grad(st.nan_to_num(x).sum(), x).eval(at), given([1.0, 1, 0, 0]))


@pytest.mark.parametrize("offset", [-(2**63), -3, -2, 0, 3, 4, 2**63 - 1])
def test_fill_diagonal_offset(offset):
    a, value, k = st.dmatrix(), st.dscalar(), st.lscalar()
    filled = st.fill_diagonal_offset(a, value, k)
    outputs = [filled, *st.grad((filled * X).sum(), [a, value])]
    on = np.array([[column - row == offset for column in range(4)] for row in range(3)])
    for compiled in (native([a, value, k], outputs), evaluator([a, value, k], outputs)):
        result, by_a, by_value = compiled(X, 9, offset)
        assert_same(result, np.where(on, 9, X))
        assert_same(by_a, np.where(on, 0, X))
        assert_same(by_value, np.asarray(X[on].sum()))


@pytest.mark.parametrize(
    ("dtype", "offset"), [("int64", -(2**63)), ("int64", 2**63 - 1), ("uint64", 2**64 - 1)]
)
def test_the_most_extreme_offsets_do_not_wrap(dtype, offset):
    def parts(x, k):
        return [np.diagonal(x, k), np.triu(x, k), np.tril(x, k)]

    a, k = st.dmatrix(), st.scalar(dtype=dtype)
    fixed = [part.eval({a: X}) for part in parts(a, np.array(offset, dtype))]
    symbolic = [build([a, k], parts(a, k))(X, offset) for build in (native, evaluator)]
    for results in (fixed, *symbolic):
        for result, expected in zip(results, parts(X, 9 if offset > 0 else -9), strict=True):
            assert_same(result, expected)


@pytest.mark.parametrize("shape", [(3, 3), (5, 2), (2, 5), (2, 2, 2), (0, 3), (3, 0)])
def test_fill_diagonal(shape):
    for value, wrap in itertools.product([7, [7, 8]], [False, True]):
        expected = real(*shape).copy()
        np.fill_diagonal(expected, value, wrap)
        assert_same(st.fill_diagonal(real(*shape), value, wrap).eval(), expected)


@pytest.mark.parametrize(
    "build",
    [
        st.eye,
        st.tri,
        lambda k: st.eye(3, k),
        lambda k: st.tri(3, k),
        lambda k: st.eye(3, 3, k),
        lambda k: st.tri(3, 3, k),
        lambda k: st.tril(X, k),
        lambda k: st.triu(X, k),
        lambda k: st.fill_diagonal_offset(X, 1, k),
    ],
)
def test_undefined_gradients_are_refused(build):
    k = st.iscalar("k")
    with pytest.raises(GradUndefinedError, match="small amount"):
        st.grad(build(k).sum(), k)
    null = st.grad(build(k).sum(), k, null_gradients="return")
    with pytest.raises(GradUndefinedError, match="small amount"):
        symgrad.function([k], null)


def test_a_size_taken_from_a_shape_does_not_make_a_gradient_undefined():
    x = st.dmatrix()
    assert_same(st.grad((x * st.eye(*x.shape)).sum(), x).eval({x: X}), np.eye(3, 4))


def test_the_rule_of_where_can_be_overridden():
    x = st.dvector()
    overrides = {st.where: lambda inputs, outputs, grads: [0 * grads[0], 5 * grads[0], 0.0]}
    assert st.grad(st.where(x > 0, x, 0).sum(), x, overrides=overrides).eval({x: [1]}) == [5]


def test_a_mask_prints_without_its_checks():
    x = st.dvector("x")
    assert symgrad.pp(x[x > 0]) == "x[flatnonzero(x > 0)]"


AT_THE_CALL = {
    "mask": (lambda x, n: x[n > 0], IndexError, "length 5, but its boolean mask has 2"),
    "mask of one": (lambda x, n: x[n[:1] > 0].set(0), IndexError, "boolean mask has 1"),
    "masked values": (lambda x, n: x[x > -9].set(x[:2]), ValueError, "broadcast"),
    "bincount": (lambda x, n: st.bincount(n), ValueError, "one is -1"),
    "weights": (lambda x, n: st.bincount(abs(n), x), ValueError, "2 items, but 5 weights"),
    "repeat": (lambda x, n: x[:2].repeat(n), ValueError, "negative"),
    "one hot": (lambda x, n: st.to_one_hot(n, 3), IndexError, "index 3"),
    "split": (lambda x, n: st.split(x, abs(n), 2)[0], ValueError, "add up to 4"),
    "width": (lambda x, n: st.pad(x, n[1], "wrap"), ValueError, "one is -1"),
    "empty axis": (lambda x, n: st.pad(x[5:], 1, "edge"), ValueError, "empty"),
    "interp": (lambda x, n: st.interp(0, x, n), ValueError, "xp has length 5, but fp has 2"),
    "einsum": (lambda x, n: st.einsum("i,i", x, n), ValueError, "broadcast"),
    "tensordot": (lambda x, n: st.tensordot(x, n[:1], 1), ValueError, "length 5"),
}


@pytest.mark.parametrize("name", AT_THE_CALL)
@in_both_modes
def test_errors_at_the_call(name, mode):
    build, error, message = AT_THE_CALL[name]
    x, n = st.dvector(), st.lvector()
    compiled = symgrad.function([x, n], build(x, n), mode=mode, on_unused_input="ignore")
    with pytest.raises(error, match=message):
        compiled(V, [3, -1])


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda x: x.cumsum(2), np.exceptions.AxisError, "axis 2"),
        (lambda x: st.diff(x, -1), ValueError, "negative"),
        (lambda x: x[0, 0].nonzero(), ValueError, "atleast_1d"),
        (lambda x: x[x > 0, 0], IndexError, "too many"),
        (lambda x: st.bincount(x[0]), TypeError, "integers"),
        (lambda x: x.repeat(1.5), TypeError, "integer"),
        (lambda x: st.tile(x, -1), ValueError, "negative"),
        (lambda x: st.pad(x, (1, 2, 3)), ValueError, "pair"),
        (lambda x: st.pad(x, 1, "odd"), ValueError, "mode"),
        (lambda x: st.eye(-1), ValueError, "negative"),
        (lambda x: st.linspace(0, x, -1), ValueError, "negative"),
        (lambda x: st.fill_diagonal_offset(x, x[0], 1), TypeError, "scalar"),
        (lambda x: st.fill_diagonal(x[None], 1), ValueError, "equal"),
        (lambda x: st.searchsorted(x, 1), ValueError, "vector"),
        (lambda x: st.interp(x, [], []), ValueError, "no points"),
        (lambda x: st.einsum("ii", x), ValueError, "lengths 3 and 4"),
        (lambda x: st.einsum("i", x), ValueError, "2 axes"),
        (lambda x: st.einsum("i.j", x), ValueError, "letters"),
        (lambda x: st.einsum("ij,j", x), ValueError, "2 operands"),
        (lambda x: st.einsum("ij->k", x), ValueError, "an operand's"),
        (lambda x: st.einsum("...j->j", x), ValueError, "ellipsis"),
        (lambda x: st.batched_dot(x, x[:1]), ValueError, "axis 0"),
        (lambda x: np.fill_diagonal(x, 0), TypeError, "no implementation"),
        (lambda x: np.unwrap(x), TypeError, "no implementation"),
        (lambda x: np.cumsum(x, out=X), TypeError, "out"),
        (lambda x: np.array([x, x]), TypeError, "symbolic"),
    ],
)
def test_errors_when_the_graph_is_built(build, error, message):
    with pytest.raises(error, match=message):
        build(st.dmatrix(shape=(3, 4)))
