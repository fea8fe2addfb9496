"""A function as a C function."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import scipy.integrate
import scipy.special
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from tests.support.user_ops import Cube

x, s, n = st.dvector("x"), st.dscalar("s"), st.lscalar("n")


def called(native, *arguments):
    inputs = [
        np.array(item, kind.dtype) for item, kind in zip(arguments, native.inputs, strict=True)
    ]
    outputs = [np.empty(kind.shape, kind.dtype) for kind in native.outputs]
    return native.ctypes(*(item.ctypes.data for item in inputs + outputs), native.state), outputs


def test_many_threads_call_it_at_once():
    data = np.random.default_rng(0).normal(size=(3000, 50))
    held = symgrad.shared(data)
    cost = st.logsumexp(held @ x)
    native = symgrad.function([x], [cost, symgrad.grad(cost, x)]).native([(50,)])
    held.set_value(data[:2])
    assert native.signature == "int64_t (double *, double *, double *, void *)"
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda point: called(native, point), data[:200]))
    for point, (status, (value, slope)) in zip(data, results, strict=False):
        assert status == 0
        assert_allclose(value, scipy.special.logsumexp(data @ point))
        assert_allclose(slope, scipy.special.softmax(data @ point) @ data, atol=1e-12)


def test_a_failure_is_a_status_and_the_next_call_works():
    native = symgrad.function([x, n], x[n] + st.sort(st.sin(st.arange(n))).sum()).native([(3,), ()])
    assert called(native, [1, 2, 3], 3)[0] == 1
    assert called(native, [1, 2, 3], 2) == (0, [pytest.approx(3 + np.sin(1))])
    assert called(symgrad.function([n], st.sort(st.arange(n))[0]).native(), 2**55)[0] == 2


def test_a_workspace_grows_with_a_loop():
    states, _ = symgrad.scan(lambda y: (y + 1, symgrad.until(y >= n)), None, s, n_steps=10**9)
    native = symgrad.function([s, n], st.median(states)).native()
    for count in (10, 10**6, 4):
        assert called(native, 0, count) == (0, [1 + count / 2])


def test_quad_and_numba_call_it():
    rate = st.dscalar("rate")
    native = symgrad.function([s, rate], st.exp(-rate * s**2)).native()
    entry, state, integrand = native.ctypes, native.state, native.low_level_callable()
    del native
    gc.collect()
    assert scipy.integrate.quad(integrand, 0, np.inf, (4,))[0] == pytest.approx(np.pi**0.5 / 4)

    @numba.njit
    def summed(points, rate, state):
        out, total = np.empty(1), 0.0
        for at in range(len(points)):
            entry(points[at:].ctypes.data, rate.ctypes.data, out.ctypes.data, state)
            total += out[0]
        return total

    assert summed(np.arange(3.0), np.ones(1), state) == pytest.approx(1 + np.exp(-1) + np.exp(-4))


counter = symgrad.shared(0)


@pytest.mark.parametrize(
    ("output", "options", "shapes", "message"),
    [
        (Cube()(x), {}, [(3,)], "cannot run Cube"),
        (x, {}, None, "needs the lengths of x"),
        (x, {}, [(3, 2)], "cannot have the shape"),
        (x[x > 0], {}, [(3,)], "depends on values"),
        (x, {"updates": {counter: counter + 1}}, [(3,)], "cannot update"),
    ],
)
def test_what_needs_python_is_refused_with_the_reason(output, options, shapes, message):
    with pytest.raises(ValueError, match=message):
        symgrad.function([x], output, **options).native(shapes)
