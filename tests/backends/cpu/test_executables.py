"""A graph that the cache knows runs from its stored executable, and behaves as if compiled."""

import io
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad.backends.cpu.runtime import batches, linking
from symgrad.backends.fingerprint import Fingerprint
from tests.support.children import in_child


def test_a_second_process_runs_no_pass_and_still_words_its_errors():
    script = """
index = st.lvector()
f = symgrad.function([x, index], st.exp(x[index]).sum() * 17)
print(f([0, 1], [0, 0]), any("llvmlite" in name or "lowering" in name for name in sys.modules))
try:
    f([0, 1], [5])
except IndexError as error:
    print("5" in str(error) and "line" in str(error), "exp" in f.explain())
"""
    in_child(script)
    assert in_child(script) == ["34.0", "False", "True", "True"]


def test_graphs_that_differ_only_in_constants_keep_their_own():
    x = st.dvector()
    for factors, indices in [([1, 2], [0, 1]), ([3, 3], [0, 1]), ([0, 5], [1, 1]), ([2], [1, 0])]:
        factors = np.array(factors, "float64")
        y = (x * factors)[indices] ** factors
        data = np.array([2.0, 3.0])
        assert_allclose(symgrad.function([x], y)(data), (data * factors)[indices] ** factors)


def test_a_constant_may_have_a_type_that_leaves_its_length_open():
    x = st.dvector()
    for data in ([1, 2], [1, 2, 3]):
        f = symgrad.function([x], x.sum() * symgrad.graph.Constant(x.type, data))
        assert_allclose(f([2]), 2 * np.array(data))


def test_a_subclass_of_a_built_in_op_has_no_stored_executable():
    x = st.dvector()

    class Own(type(st.cumsum(x).owner.op)):
        pass

    total = Own("add")(x)
    assert Fingerprint([x], [total]).text is None
    assert_allclose(symgrad.function([x], total)([1, 2]), [1, 3])


def test_an_error_names_the_line_of_its_own_graph():
    x, k = st.dvector(), st.lscalar()
    first = x[k] * 19
    second = x[k] * 19
    for name, output in {"first": first, "second": second}.items():
        with pytest.raises(IndexError, match=f"{name} = x"):
            symgrad.function([x, k], output)([1], 3)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_sees_progress(is_terminal, monkeypatch):
    x, stream = st.dvector(), io.StringIO()
    stream.isatty = lambda: is_terminal
    pieces = [linking.Piece(symgrad.function([x], -x).source.replace("kernel_0", "kernel"))]
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(batches, "_SILENT_SECONDS", 10**6)
    batches.compiled(pieces, ())
    assert not stream.getvalue()
    monkeypatch.setattr(batches, "_SILENT_SECONDS", -1)
    batches.compiled(pieces, ())
    shown = stream.getvalue()
    assert ("kernel 1 of" in shown and shown.endswith(" \r")) if is_terminal else not shown


@pytest.mark.parametrize("declared", ["None", "4"])
def test_a_variant_for_another_broadcast_is_stored_too(declared):
    """With lengths of 3 and 4, the guess that both equal that of x is refused before any call."""
    script = f"""
y, z = st.dvector(shape=(3,)), st.dvector(shape=({declared},))
f = symgrad.function([x, y, z], [x + y, x + z])
print(*map(sum, f([2], [1, 2, 3], [1, 2, 3, 4])), any("lowering" in name for name in sys.modules))
"""
    in_child(script)
    assert in_child(script) == ["12.0", "18.0", "False"]


@pytest.mark.parametrize("dtype", ["float64", "float32", "int16", "bool"])
def test_an_unpickled_argument_goes_straight_to_native_code(dtype, monkeypatch):
    x = st.tensor(dtype=dtype, shape=(None,))
    f, data = symgrad.function([x], x[::-1]), pickle.loads(pickle.dumps(np.arange(2).astype(dtype)))
    assert f(data.astype(data.dtype.newbyteorder())).tolist() == [1, 0]
    monkeypatch.setattr(f, "_run", pytest.fail)
    assert f(data).tolist() == f(data.copy()).tolist() == [1, 0]
