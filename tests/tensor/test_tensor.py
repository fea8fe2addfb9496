"""Types, conversions and bad input in `symgrad.tensor`. Values are checked in `op_table`."""

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.gradient import DisconnectedInputError, GradUndefinedError
from symgrad.graph import equal_computations

M, V, N = st.dmatrix("M"), st.dvector("v"), st.lscalar("n")
FIXED = st.matrix("F", shape=(2, 3))
AxisError = np.exceptions.AxisError
DTYPES = dict(b="int8", w="int16", i="int32", l="int64", f="float32", d="float64")
KINDS = [
    ("scalar", "scalars", ()),
    ("vector", "vectors", (None,)),
    ("matrix", "matrices", (None, None)),
    ("row", "rows", (1, None)),
    ("col", "cols", (None, 1)),
    *((f"tensor{rank}", f"tensor{rank}s", (None,) * rank) for rank in (3, 4, 5)),
]


@pytest.mark.parametrize(("one", "several", "shape"), KINDS)
def test_makers(one, several, shape):
    for prefix, dtype in {"": "float64", **DTYPES}.items():
        made = [getattr(st, prefix + one)("a"), *getattr(st, prefix + several)("b", "cd")]
        assert [item.name for item in made] == ["a", "b", "cd"]
        assert {item.type for item in made} == {st.TensorType(dtype, shape)}


def test_plurals_take_letters_or_a_count():
    assert [item.name for item in st.dscalars("xy")] == ["x", "y"]
    assert [item.name for item in st.dscalars(3)] == [None] * 3


def test_declared_lengths():
    assert st.row(shape=(None, 3)).type.shape == (1, 3)
    assert st.fmatrix("x", shape=(2, None)).type == st.TensorType("float32", (2, None))


def test_floatx_is_read_at_each_call():
    with symgrad.config.change_flags(floatX="float32"):
        made = [st.vector(), st.zeros(2), st.full(2, 0.5), st.arange(0.0, 1.0, 0.1), st.exp(1.0)]
    assert {item.dtype for item in made} == {"float32"}
    assert made[3].type.shape == (10,)


@pytest.mark.parametrize(
    ("variable", "shape"),
    [
        (st.zeros(FIXED.shape), (2, 3)),
        (st.ones((N, FIXED.shape[1] + 1)), (None, 4)),
        (st.zeros(st.stack([N, 5])), (None, 5)),
        (st.zeros(st.constant([4, 5])), (4, 5)),
        (FIXED.reshape(-1, 2), (3, 2)),
        (FIXED.flatten(), (6,)),
        (st.specify_shape(M, (None, 4)), (None, 4)),
        (st.row().squeeze(), (None,)),
        (st.concatenate([FIXED, FIXED]), (4, 3)),
        (st.arange(1, 8, 3), (3,)),
    ],
)
def test_known_lengths_reach_the_type(variable, shape):
    assert variable.type.shape == shape


def test_only_the_shape_of_broadcast_to_has_an_undefined_gradient():
    for filled in (st.zeros(N), st.full(N, 2.0), st.alloc(V, N, 2), V.reshape(N, -1)):
        with pytest.raises(DisconnectedInputError):
            symgrad.grad(filled.sum(), N)
    with pytest.raises(GradUndefinedError, match="broadcast_to"):
        symgrad.grad(st.broadcast_to(V, (N, 2)).sum(), N)


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: x.transpose(range(2)[::-1]),
        lambda m, x: x.reshape(range(3, 1, -1)),
        lambda m, x: m.roll(x, range(1, 3), range(2)),
        lambda m, x: m.pad(x, range(1, 3)),
        lambda m, x: m.tensordot(x, x.T, range(2)),
    ],
)
def test_a_range_serves_as_a_sequence(function):
    x, value = st.matrix("x"), np.arange(6.0).reshape(2, 3)
    np.testing.assert_array_equal(function(st, x).eval({x: value}), function(np, value))


def test_an_open_sided_clip_has_gradient_one_at_its_bound():
    for clipped in (V.clip(1, None), V.clip(None, 1)):
        assert symgrad.grad(clipped.sum(), V).eval({V: [1.0]}).tolist() == [1.0]


@pytest.mark.parametrize(
    "function",
    [
        np.exp,
        np.abs,
        np.sum,
        np.ravel,
        lambda x: np.ones(2) - x,
        lambda x: np.ones((3, 2)) @ x,
        lambda x: np.float32(3) % x,
        lambda x: np.where(x > 0, x, 0),
        lambda x: np.dot(x, x),
        lambda x: np.mean(x, axis=0, keepdims=True),
        lambda x: np.concatenate([np.ones((1, 2)), x]),
    ],
)
def test_numpy_dispatches_to_symbolic_functions(function):
    value = np.array([[1.0, -2.0], [0.5, 4.0]])
    np.testing.assert_allclose(function(M).eval({M: value}), function(value), 1e-15, strict=True)


@pytest.mark.parametrize(
    "function", [np.asarray, np.fft.fft, np.spacing, np.subtract.reduce, np.linalg.eig]
)
def test_other_numpy_functions_refuse_a_variable(function):
    with pytest.raises(TypeError):
        function(M)


@pytest.mark.parametrize("function", [st.special.softmax, st.special.log_softmax])
def test_softmax_of_a_matrix_warns_without_an_axis(function):
    with pytest.warns(UserWarning, match="axis=-1") as caught:
        result = function(M)
    assert caught[0].filename == __file__
    assert equal_computations([result], [function(M, axis=None)])


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: st.vector(dtype="complex128"), TypeError, "complex128 is not supported"),
        (lambda: V.astype("float16"), TypeError, "float16 is not supported"),
        (lambda: st.vector(3), TypeError, "name is a string"),
        (lambda: st.vector(shape=3), TypeError, "tuple"),
        (lambda: st.vector(shape=(2, 3)), ValueError, "cannot have the shape"),
        (lambda: st.row(shape=(2, 3)), ValueError, "cannot have the shape"),
        (lambda: st.vector(shape=(-1,)), ValueError, "negative"),
        (lambda: V + "a", TypeError, "numeric"),
        (lambda: V * None, TypeError, "numeric"),
        (lambda: V * 1j, TypeError, "complex128"),
        (lambda: st.exp(V, V), TypeError, "takes 1 operands"),
        (lambda: V & V, TypeError, "bitwise_and does not apply to float64"),
        (lambda: st.bvector() + 300, OverflowError, "int8"),
        (lambda: FIXED + np.ones(2), ValueError, "cannot be broadcast"),
        (lambda: st.round(V, N), TypeError, "decimals must be a fixed integer"),
        (lambda: st.zeros(2.5), TypeError, "a length must be an integer"),
        (lambda: st.zeros((2, -1)), ValueError, "negative"),
        (lambda: st.zeros(V), TypeError, "integer vector"),
        (lambda: st.zeros(st.lvector()), TypeError, "rank is unknown"),
        (lambda: st.full(2, FIXED), ValueError, "cannot be broadcast"),
        (lambda: st.arange(V), TypeError, "scalars"),
        (lambda: st.arange(0, 5, 0), ValueError, "step"),
        (lambda: st.arange(0, 5, 0.0), ValueError, "no finite length"),
        (lambda: st.arange(np.inf), ValueError, "no finite length"),
        (lambda: M.sum(axis=2), AxisError, "axis 2"),
        (lambda: M.sum(axis=(0, -2)), ValueError, "repeated"),
        (lambda: M.sum(axis=N), TypeError, "fixed integer"),
        (lambda: M.var(dtype="int32"), TypeError, "float dtype"),
        (lambda: st.zeros((0, 2)).max(axis=0), ValueError, "empty"),
        (lambda: st.zeros(0).argmin(), ValueError, "empty"),
        (lambda: FIXED.reshape(4, -1), ValueError, "cannot reshape"),
        (lambda: M.reshape(-1, -1), ValueError, "cannot reshape"),
        (lambda: M.reshape(2, 3, ndim=3), ValueError, "3 lengths"),
        (lambda: M.flatten(3), ValueError, "cannot flatten"),
        (lambda: M.transpose(0), ValueError, "all 2 axes"),
        (lambda: V.mT, AxisError, "axis -2"),
        (lambda: st.moveaxis(M, 0, (0, 1)), ValueError, "differ in length"),
        (lambda: M.dimshuffle(0, "y", 1), ValueError, "pattern"),
        (lambda: FIXED.dimshuffle(1), ValueError, "cannot drop axis 0"),
        (lambda: FIXED.squeeze(1), ValueError, "cannot drop axis 1"),
        (lambda: st.expand_dims(V, 2), AxisError, "axis 2"),
        (lambda: st.shape_padleft(V, -1), ValueError, "negative"),
        (lambda: st.specify_shape(M, (2,)), ValueError, "2 lengths"),
        (lambda: st.specify_shape(FIXED, (2, 4)), ValueError, "must have length 4"),
        (lambda: st.broadcast_to(M, 3), ValueError, "cannot be broadcast"),
        (lambda: st.concatenate([]), ValueError, "at least one"),
        (lambda: st.concatenate([N, N]), ValueError, "use stack"),
        (lambda: st.concatenate([M, V]), TypeError, "ranks"),
        (lambda: st.stack([M, V]), TypeError, "ranks"),
        (lambda: st.stack([FIXED, FIXED.T]), ValueError, "differ"),
        (lambda: FIXED @ FIXED, ValueError, "do not line up"),
        (lambda: V @ 2, TypeError, "at least one axis"),
        (lambda: st.take(V, [0], mode="fold"), ValueError, "mode"),
        (lambda: st.take_along_axis(M, [0], 1), ValueError, "2 axes"),
        (lambda: st.sort(M, axis=2), AxisError, "axis 2"),
        (lambda: st.sort(M, kind="bubble"), ValueError, "kind"),
        (lambda: st.topk(V, 0), ValueError, "nonzero"),
        (lambda: st.topk(FIXED, -4), ValueError, "k is -4"),
        (lambda: st.topk(V, 1.5), TypeError, "kth must be an integer"),
        (lambda: st.argtopk(V, 1, idx_dtype="float32"), TypeError, "idx_dtype"),
        (lambda: list(V), TypeError, "not declared"),
        (lambda: V.__setitem__(0, 1), TypeError, r"\.set\("),
    ],
)
def test_bad_input_is_refused_when_the_graph_is_built(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize("step", [0.0, np.nan])
def test_a_symbolic_float_range_needs_a_finite_length(step):
    x = st.dscalar("x")
    with pytest.raises(ValueError, match="arange"):
        st.arange(0, 1, x).eval({x: step})
