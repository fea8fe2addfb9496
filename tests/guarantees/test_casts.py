"""A float that an integer cannot hold becomes one integer, whatever computes the cast."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad.backends.cuda import devices
from symgrad.core.types import DTYPES, is_integer
from symgrad.ir.expressions import cast, literal
from tests.support.cuda.stand_in import Interpreted
from tests.support.engines import built, everywhere

INTEGERS = [dtype for dtype in DTYPES if is_integer(dtype)]
EDGES = [0.9, 200.5, 70_000.5, 2**31 - 0.5, 2**31, 3e9, 2**32, 1e10, 2**63, 1e19, 2**64, 1e30]
FLOATS = np.array([*EDGES, *np.negative(np.float64(EDGES)), np.inf, -np.inf, np.nan], "float64")


def by_the_rule(number, dtype):
    """In Python's integers, which owe nothing to the processor."""
    least = -(2**63) if dtype in ("int64", "uint64", "uint32") else -(2**31)
    if dtype == "uint64" and number >= 2**63:
        return int(number) if number < 2**64 else 0
    whole = math.trunc(number) if abs(number) < -least else least
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return (whole - low) % (high - low + 1) + low


def expected(floats, dtype):
    return np.array([by_the_rule(number, dtype) for number in floats.tolist()], dtype)


@everywhere
def test_arrays(engine):
    arrays = FLOATS, FLOATS.astype("float32")
    inputs = [st.dvector(), st.fvector()]
    results = built(engine, inputs, [x.astype(d) for x in inputs for d in INTEGERS])(*arrays)
    references = [expected(array, dtype) for array in arrays for dtype in INTEGERS]
    for result, reference in zip(results, references, strict=True):
        assert_array_equal(result, reference, strict=True)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_constants_and_literals(dtype):
    x = st.tensor(dtype=dtype, shape=(None,))
    for result in [
        st.constant(FLOATS).astype(dtype).eval(),
        st.constant(FLOATS, dtype=dtype).data,
        st.constant([FLOATS], dtype=dtype).data[0],
        [st.cast(number, dtype).data for number in FLOATS.tolist()],
        [cast(literal(number, "float64"), dtype).value for number in FLOATS],
        symgrad.function([x], x, "FAST_COMPILE", allow_input_downcast=True)(FLOATS),
    ]:
        assert_array_equal(np.array(result, dtype), expected(FLOATS, dtype))


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
def test_an_argument_on_the_device(dtype, monkeypatch):
    device, x = Interpreted(threads=4), st.tensor(dtype=dtype, shape=(None,))
    monkeypatch.setattr(devices, "current", lambda: device)
    f = symgrad.function([x], x, allow_input_downcast=True, device="cuda")
    assert_array_equal(device.download(f(device.upload(FLOATS))), expected(FLOATS, dtype))
