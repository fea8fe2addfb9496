"""Masked arrays are refused wherever data enters, and pandas's tables are taken if complete."""

import operator
import subprocess
import sys
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad.optimizers import objective
from tests.support.engines import built, everywhere

x, A = st.dvector("x"), st.dmatrix("A")
MASKED = np.ma.masked_array([1.0, 100.0], [False, True])
FRAME = pd.DataFrame(
    {"flag": [True, False], "count": pd.array([3, 4], "Int8"), "size": pd.array([0.5, 1.5])}
)
NUMBERS = np.array([[1, 3, 0.5], [0, 4, 1.5]])


class Lazy:
    """As a variable of a netCDF file is."""

    def __array__(self, dtype=None, copy=None):
        return MASKED


def summed(data, variable=x):
    with symgrad.config.change_flags(mode="FAST_COMPILE"):
        return symgrad.distributed.function([], variable.sum(), {variable: data})()


def squares():
    with symgrad.config.change_flags(mode="FAST_COMPILE"):
        return objective((w := symgrad.shared(np.ones(2))) @ w, w, hessian=True)


ENTRANCES = {
    "constant": st.constant,
    "constant of a dtype": lambda data: st.constant(data, dtype="int32"),
    "Constant": lambda data: symgrad.graph.Constant(x.type, data),
    "operand": lambda data: x * data,
    "list": lambda data: st.sum([[data], [np.ones(2)]]),
    "list with a variable": lambda data: st.sum([x, data]),
    "shared": symgrad.shared,
    "set_value": lambda data: symgrad.shared(np.ones(2)).set_value(data),
    "default": lambda data: symgrad.function([symgrad.In(x, value=data)], x),
    "given": lambda data: symgrad.function([], x, givens={x: data}),
    "eval": lambda data: x.eval({x: data}),
    "list as an argument": lambda data: A.eval({A: [data]}),
    "point": lambda data: squares()(data),
    "direction": lambda data: squares().hessp([0, 0], data),
    "pack": lambda data: squares().pack(data),
    "unpack": lambda data: squares().unpack(data),
}


@pytest.mark.parametrize("data", [MASKED, Lazy(), pd.Series([1.0, None], dtype="Float64")])
@pytest.mark.parametrize("name", ENTRANCES)
def test_hidden_items_enter_nowhere(name, data):
    with pytest.raises(TypeError, match=r"fill (them|it) first"):
        ENTRANCES[name](data)


@pytest.mark.parametrize(
    "work",
    [
        lambda: MASKED * x,
        lambda: operator.lt(MASKED, x),
        lambda: MASKED @ x,
        lambda: x[MASKED.astype(int)],
        lambda: st.constant([1.0, np.ma.masked]),
        lambda: st.pad(x, 1, constant_values=MASKED),
        lambda: summed(MASKED),
        lambda: summed(dask.array.ma.masked_greater(dask.array.arange(4.0, chunks=2), 2)),
        lambda: summed(dask.array.from_delayed(dask.delayed(MASKED), (2,), float)),
    ],
)
def test_a_mask_is_never_dropped(work):
    with pytest.raises(TypeError, match=r"masked array.*fill them first"):
        work()


@everywhere
def test_a_masked_argument_or_result_of_an_op(engine):
    hiding = symgrad.as_op(st.dvector, st.dvector)(lambda items: np.ma.masked_less(items, 0))
    total, hidden = built(engine, [x], x.sum()), built(engine, [x], hiding(x))
    assert total(MASKED.filled(0)) == 1
    with pytest.raises(TypeError, match=r"argument 0 .* masked array"):
        total(MASKED)
    with pytest.raises(TypeError, match=r"a result of <lambda> .* masked array"):
        hidden(np.array([1.0, -1.0]))


@everywhere
def test_a_frame_of_mixed_columns(engine):
    f = built(engine, [A, x], [A, FRAME @ x, FRAME["count"] @ A])
    frame, product, row = f(FRAME, pd.Series([True, True, False], dtype="boolean"))
    assert_array_equal(frame, NUMBERS, strict=True)
    assert (product.tolist(), row.tolist()) == ([4, 4], [3, 25, 7.5])
    with pytest.raises(TypeError, match=r"column 'count' of argument 0 .* missing item"):
        f(FRAME.assign(count=pd.array([3, None], "Int8")), np.ones(3))
    with pytest.raises(TypeError, match="must hold float64 numbers"):
        f(FRAME.assign(count=["3", "4"]), np.ones(3))


def test_columns_keep_their_common_dtype_and_their_nan():
    large = pd.DataFrame({"a": pd.array([2**62 + 1], "Int64"), "b": [True]})
    assert_array_equal(symgrad.shared(large).get_value(), np.array([[2**62 + 1, 1]]), strict=True)
    assert st.constant(pd.DataFrame({"a": np.float32([1]), "b": [True]})).dtype == "float32"
    assert st.constant(pd.Index([1], dtype="UInt8")).dtype == "uint8"
    assert np.isnan(st.constant(pd.DataFrame({"a": [np.nan], "b": [True]})).data[0, 0])
    assert summed(FRAME, A) == NUMBERS.sum()


@pytest.mark.parametrize("modules", ["pandas, symgrad.tensor", "symgrad.tensor, pandas"])
def test_pandas_may_be_imported_first_or_last(modules):
    script = f"""
import {modules}
x = symgrad.tensor.dvector()
print((pandas.DataFrame([[1, 2]]) @ x).eval({{x: [3, 4]}}), pandas.Series([2]) @ [3])
"""
    root = Path(symgrad.__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root) == b"[11.] 6\n"
