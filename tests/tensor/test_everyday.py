"""Calls of NumPy and SciPy give the same on variables of undeclared lengths as on arrays."""

import inspect
import itertools
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad.core.evaluator import Evaluator
from tests.support.op_table.case import positive, real, single, whole
from tests.support.op_table.checks import variable_for

ARRAYS = {
    "M": real(3, 4), "S": np.cov(real(3, 9)), "T": real(2, 3, 4), "v": real(3), "w": positive(4),
    "t": np.cumsum(positive(4)), "f": single(3, 4), "k": whole(3, 4, dtype="int8"),
    "b": real(4) > 0, "s": positive(), "q": np.array([0, 0.4, 0.5, 1]),
    "N": np.array([[1, np.nan, 3], [np.nan, np.nan, np.nan], [-2, 5, 4]]),
}  # fmt: skip
VARIABLES = {name: variable_for(array) for name, array in ARRAYS.items()}
MODULES = {"np": np, "la": np.linalg, "sp": scipy.special}

CALLS = """
np.hstack([M, k]); np.hstack((s, v, 2)); np.vstack([w, M, [1, 2, 3, 4]]); np.dstack([M, M])
np.column_stack([v, M]); np.append(f, 0.1); np.append(M, [w], axis=0); np.block([v, s, 1])
np.block([[S, M], [M.T, np.eye(4)]]); np.block([[s, 1], [0, s]]); np.block([[[v]], [[v]]])
np.stack([v, [s, 1, s]]); np.concatenate([M, [[s, 0, 1, s]]]); np.concatenate((v, w), axis=None)
np.split(M, [1, 3], axis=1); np.split(w, 2); np.split(w, [3, 1, 9]); np.array_split(w, 3)
np.array_split(v, 5); np.hsplit(M, 2); np.vsplit(M, [1]); np.split(ary=w, indices_or_sections=[-1])
np.meshgrid(v, w, t); np.meshgrid(v, k, indexing="ij", sparse=True, copy=False); np.meshgrid(s)
np.ravel(T, "F"); T.ravel(order="F"); np.reshape(T, (4, -1), order="F"); np.copy(M); np.kron(T, M)
np.cross(M.T, v); np.cross(M, M[::-1], axis=0); np.cross(M, v, axisa=0, axisc=0); la.cross(v, v + 1)
np.vecdot(M, M, axis=0); np.vecdot(k, k); np.inner(T, M); np.inner(s, f); np.vdot(M, M)
np.cov(M); np.cov(w); np.cov(w, t); np.cov(M, rowvar=False, bias=True); np.cov(f, w, ddof=2)
np.cov(M, fweights=[1, 2, 3, 1], aweights=w); np.cov(M, aweights=w); np.cov(w, t, rowvar=False)
np.corrcoef(M); np.corrcoef(w, t); np.corrcoef(w); np.corrcoef(k, rowvar=False)
np.average(k); np.average(M, 1, w, True); np.average(T, (2, 1), M.T, keepdims=True)
np.average(f, weights=f * f); np.average(f, 0, returned=True); np.average(f, 1, [1, 2, 3, 4])
np.quantile(T, q, (0, 2), keepdims=True); np.quantile(f, 0.3, axis=1); np.quantile(f, q)
np.percentile(k, [10, 90], 0); np.percentile(f, 50); np.quantile(N, 0.1, 1); np.quantile(s, 0.5)
np.quantile(k, q, method="lower"); np.quantile(M, q, 1, method="higher"); np.quantile(M, 1)
np.quantile(M, q, 1, method="nearest"); np.quantile(M, q, 1, method="midpoint")
np.ptp(k, 0); np.count_nonzero(k, axis=1, keepdims=True); np.nansum(N, 1); np.nanmean(N, 1)
np.nanmax(N, 1); np.nanmin(N, axis=0); np.nanvar(N, 1, ddof=2); np.nanstd(N); np.nanmean(k)
np.nanstd(f, 0, correction=1); np.var(M, correction=1); np.sum(a=M, axis=0); np.amax(M, 1)
np.gradient(M); np.gradient(M, 0.5, t); np.gradient(f, s, axis=0); np.gradient(k, edge_order=2)
np.gradient(M, t, axis=1, edge_order=2); np.gradient(w[:2]); np.gradient(w[:2], t[:2])
np.trapezoid(M, t); np.trapezoid(M, v, axis=0); np.trapezoid(f, dx=0.1); np.trapezoid(T, M)
np.trapezoid(k); np.polyval(v, M); np.polyval([1, 0, 2], f); np.polyval(v, 2); np.polyval(M, w)
np.polyval([s, 2.0], w); np.polyval(k[0], k); np.polyval(v[:0], w); np.convolve(b, b)
np.select([M > 1, M < 0], [f, 2], 0.5); np.select([b], [1]); np.allclose(M, M + 1e-9)
np.logspace(s, 2, 4); np.logspace(v, 2, 4, base=v * v, axis=1); np.logspace(0, 1, 3, False, w)
np.copysign(f, -0.0); np.copysign(2, M); np.cbrt(f); np.sinc(k); np.sinc(f); np.degrees(f)
np.fabs(f); np.fmax(N, v); np.fmin(v, N); np.float_power(k, 2); np.divmod(M, s); np.positive(k)
np.fliplr(M); np.flipud(M); np.around(M, 1); np.isposinf(M); np.tril_indices_from(M, 1)
np.triu_indices_from(M, -1); np.clip(M, a_min=0, a_max=1); np.clip(M, min=0); np.clip(M, None, 1)
np.sort(M, stable=True); np.zeros_like(M, order="C"); np.astype(k, float); k.astype(int, copy=False)
np.cumulative_sum(k, axis=1, include_initial=True); np.cumulative_prod(w, include_initial=True)
np.add.reduce(k); np.maximum.reduce(M, axis=1, keepdims=True); np.logaddexp.reduce(M, 1)
np.logical_or.reduce(b); np.multiply.accumulate(M); np.add.accumulate(M, 1); np.add.reduce(s)
np.subtract.outer(v, M); np.multiply.outer([1, 2], f); np.minimum.outer(t, t)
la.cholesky(S, upper=True); la.multi_dot([v, S, M, w]); la.trace(T); la.diagonal(T, offset=1)
la.vector_norm(T, axis=(0, 2), ord=1); la.vector_norm(M, keepdims=True); la.matrix_norm(T, ord=1)
la.outer(v, w); la.matmul(M, w); la.norm(x=M, axis=1); la.tensordot(T, M); la.matrix_transpose(T)
sp.logsumexp(M); sp.logsumexp(M, 1, w); sp.logsumexp(M, axis=0, b=M, return_sign=True)
sp.logsumexp([s, 1.0]); sp.softmax(M); sp.log_softmax(M, axis=1); sp.polygamma(1, w); sp.cbrt(M)
M.flatten("F"); M.flatten(order="F"); M.reshape(2, -1, order="F"); M.flat[5]; v[:1].item()
np.delete(v, -1); np.delete(M, [0, 2], 1); np.delete(M, np.s_[::2]); np.delete(w, b); np.fix(M)
np.vander(v); np.vander(k[0], 3, True); np.heaviside(k * 1.0, s); np.heaviside(N, 0); np.argwhere(k)
np.exp(f, dtype=float); np.sum(N, 1, where=N > 0); np.prod(k, initial=2, where=b); sp.log_expit(f)
sp.multigammaln(w + 1, 2); np.add.reduce(M, None); M[0].max(0); M[:2].min(1); M[:2].max((0, 1))
"""


def leaves(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def assert_agrees(built, expected, variables, arrays):
    results = Evaluator(list(variables), leaves(built))(list(arrays))
    for result, item in zip(results, leaves(expected), strict=True):
        rtol = 1e-5 if item.dtype == "float32" else 1e-12
        assert_allclose(result, item, rtol, rtol, strict=True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy warns of rows that are all NaN.
@pytest.mark.parametrize("source", CALLS.strip().replace("\n", "; ").split("; "))
def test_a_call(source):
    try:
        expected = eval(source, MODULES | ARRAYS)
    except (TypeError, AttributeError):
        if np.lib.NumpyVersion(np.__version__) < "2.1.0":
            pytest.skip("this NumPy lacks the function or the keyword")
        raise
    expected = [np.asarray(item) for item in leaves(expected)]
    assert_agrees(eval(source, MODULES | VARIABLES), expected, VARIABLES.values(), ARRAYS.values())


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("np.fft.rfft(v)", TypeError, "numpy.fft.rfft.*no FFTs"),
        ("la.eig(S)", TypeError, "numpy.linalg.eig has no"),
        ("np.histogram(v)", TypeError, "numpy.histogram has no"),
        ("sp.zetac(v)", TypeError, "scipy.special.zetac has no"),
        ("np.maximum.accumulate(v)", TypeError, "numpy.maximum.accumulate has no"),
        ("np.add.at(v, [0], 1)", TypeError, r"x\[i\].inc"),
        ("np.std(v, where=v > 0)", TypeError, "numpy.std of a variable does not take `where`"),
        ("np.nan_to_num(v, copy=False)", TypeError, "`copy`"),
        ("np.zeros(3).__iadd__(v)", TypeError, r"a = a \+ x"),
        ("np.astype(v, complex)", TypeError, "complex128 is not supported"),
        ("v * 1j", TypeError, "complex128 is not supported"),
        ("np.zeros_like(v, np.float16)", TypeError, "float16 is not supported"),
        ("len(v)", TypeError, r"x.shape\[0\]"),
        ("range(v.shape[0])", TypeError, "cannot become a Python number"),
        ("np.split(v, 2)[0]", ValueError, "length 3 cannot be cut into 2"),
        ("np.quantile(v, s + 1)", ValueError, "from 0 to 1"),
        ("np.percentile(v, 101)", ValueError, "from 0 to 100"),
        ("np.average(v, weights=v * 0)", ValueError, "sum to zero"),
        ("np.average(v, weights=v[:1])", ValueError, "has 1 weights"),
        ("np.vecdot(v, v[:1])", ValueError, "lengths 3 and 1"),
        ("np.cross(w, w)", ValueError, "3"),
        ("np.convolve(v, v[:0])", ValueError, "empty"),
        ("np.gradient(v[:2], edge_order=2)", ValueError, "at least 3"),
        ("np.block([[v], v])", ValueError, "equally deep"),
    ],
)
def test_a_refused_call(source, error, message):
    with pytest.raises(error, match=message):
        Evaluator([*VARIABLES.values()], [eval(source, MODULES | VARIABLES)])([*ARRAYS.values()])


@pytest.mark.parametrize("function", [np.convolve, np.correlate])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_sliding_products_of_any_lengths(function, mode):
    inputs = st.dvectors("a", "v")
    evaluate = Evaluator(list(inputs), [function(*inputs, mode)])
    for n, m in itertools.product(range(1, 6), repeat=2):
        a, v = real(n), real(m, seed=1).copy()
        assert_allclose(evaluate([a, v])[0], function(a, v, mode), atol=1e-14)
        v[0] = np.inf  # It must not meet any padding.
        assert_allclose(evaluate([a, v])[0], function(a, v, mode), atol=1e-14)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_signs_and_neighbours_at_the_edges_of_floats(dtype):
    limits = np.finfo(dtype)
    powers = np.ldexp(np.ones((), dtype), np.arange(limits.minexp - limits.nmant, limits.maxexp))
    sizes = [powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), [limits.max, np.inf]]
    values = np.concatenate(sizes, dtype=dtype)
    values = np.concatenate([values, -values, [np.nan]], dtype=dtype)
    x = st.vector(dtype=dtype)

    def exact(x):
        return [np.signbit(x), np.copysign(2, x), np.nextafter(x, np.inf), np.nextafter(x, 0)]

    *results, roots = symgrad.function([x], [*exact(x), np.cbrt(x)])(values)
    with np.errstate(all="ignore"):
        for result, expected in zip(results, exact(values), strict=True):
            assert_array_equal(result, expected, strict=True)
            assert_array_equal(np.signbit(result[:-1]), np.signbit(expected[:-1]))
    assert_allclose(roots, np.cbrt(values), 4 * limits.eps)


def test_derivatives_at_zero():
    x = st.dscalar()
    slope = symgrad.grad(st.sinc(x), x)
    assert slope.eval({x: 0}) == 0
    assert_allclose(symgrad.grad(slope, x).eval({x: 0}), -(np.pi**2) / 3)
    assert symgrad.grad(st.cbrt(x), x).eval({x: 0}) == np.inf


def test_an_item_that_is_skipped_has_the_gradient_zero():
    x, values = st.dvector(), np.array([1, np.nan, 4])
    slopes = {"nansum": [1, 0, 1], "nanmean": [0.5, 0, 0.5], "nanmax": [0, 0, 1]}
    for name, expected in (slopes | {"nanstd": [-0.5, 0, 0.5]}).items():
        assert_allclose(symgrad.grad(getattr(st, name)(x), x).eval({x: values}), expected)


@pytest.mark.parametrize(("name", "ufunc"), [("max", np.maximum), ("min", np.minimum)])
@pytest.mark.parametrize(
    "key", [0, np.s_[:, 1], [2, 0, 2], ([1, 1, 1], [0, 0, -1]), np.s_[:, [0, 0, 1]], np.eye(3) > 0]
)
def test_an_update_by_an_extreme(name, ufunc, key):
    for start, new in [(real(3, 3), ARRAYS["N"][0]), (whole(3, 3), whole(3))]:
        x, y, expected = variable_for(start), variable_for(new), start.copy()
        with np.errstate(invalid="ignore"):
            ufunc.at(expected, key, np.broadcast_to(new, start[key].shape))
        assert_agrees(getattr(x[key], name)(y), expected, [x, y], [start, new])


def test_ties_in_an_update_share_the_gradient():
    x, y = st.dvectors("x", "y")
    slopes = symgrad.grad(x[[0, 0, 0, 1, 2]].max(y).sum(), [x, y])
    by_x, by_y = symgrad.function([x, y], slopes)([1, 5, 0, 7], [1, 1, 0, 2, 3])
    assert_allclose(by_x, [1 / 3, 1, 0, 1])
    assert_allclose(by_y, [1 / 3, 1 / 3, 0, 0, 1], atol=1e-15)


def test_questions_about_dtypes():
    x = st.fvector()
    assert st.finfo(x).eps == st.finfo(st.float32).eps == np.finfo("float32").eps
    assert st.iinfo(st.bvector()).max == 127
    assert st.isdtype(x.dtype, "real floating") and st.isdtype(x.dtype, ("integral", x.dtype))
    assert not st.isdtype(x.dtype, st.float64) and not st.isdtype(x.dtype, "bool")
    assert np.can_cast(x, "float64") and not st.can_cast(x, st.int64)
    assert st.result_type(x, 2.0, st.int8) == np.result_type(x, x.shape[0]) == "float32"


def test_declared_lengths_are_python_integers():
    x = st.dmatrix(shape=(2, 3))
    assert (len(x), np.zeros(x.shape).shape, [*range(x.shape[1])]) == (2, (2, 3), [0, 1, 2])


def test_scipy_keeps_its_own_behaviour():
    assert list(inspect.signature(scipy.special.softmax).parameters) == ["x", "axis"]
    assert_allclose(scipy.special.logsumexp([0, 0], b=[1, 2]), np.log(3))


def test_a_function_of_scipy_that_was_imported_first():
    source = "from scipy.special import softmax as f; import symgrad.tensor as st; f(st.vector())"
    subprocess.run([sys.executable, "-c", source], check=True, timeout=100)
