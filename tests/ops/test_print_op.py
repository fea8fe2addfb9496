"""Print shows a value once for each time that the program computes it."""

import pickle

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.graph import vectorize_graph
from symgrad.printing import Print
from tests.support.modes import in_both_modes, run

x, v = st.dvectors("x", "v")
a, M = st.dscalar("a"), st.dmatrix("M")


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE", "NanGuardMode", "DebugMode"])
def test_it_prints_at_each_call_and_never_before(mode, capsys):
    f = symgrad.function([x], Print("{x} %s")(x + 1) * Print("two")(2.0), mode=mode)
    assert capsys.readouterr().out == ""
    for _ in range(2):
        assert f([1, 2]).tolist() == [4, 6]
        assert sorted(capsys.readouterr().out.splitlines()) == ["two: 2.0", "{x} %s: [2. 3.]"]


@in_both_modes
def test_it_is_neither_merged_nor_dropped(mode, capsys):
    outputs = [Print("a")(x) - Print("a")(x), Print("b")(x).shape[0], Print("c")(x) ** 0]
    run([x], outputs, [1], mode=mode)
    assert sorted(line[0] for line in capsys.readouterr().out.splitlines()) == list("aabc")


@in_both_modes
def test_derivatives_pass_through(mode, capsys):
    y = Print("x")(x) ** 2
    outputs = [y, symgrad.grad(y.sum(), x), symgrad.Rop(y, x, v)]
    results = run([x, v], outputs, [1, 2], [3, 5], mode=mode)
    np.testing.assert_array_equal(results, [[1, 4], [2, 4], [6, 20]])
    assert capsys.readouterr().out == "x: [1. 2.]\n"


@in_both_modes
def test_only_the_branch_taken_prints(mode, capsys):
    y = symgrad.ifelse(a > 0, Print("yes")(a) ** 2, Print("no")(a))
    f = symgrad.function([a], [y, symgrad.grad(y, a)], mode=mode)
    assert (f(3), f(-1)) == ([9, 6], [-1, 1])
    assert capsys.readouterr().out == "yes: 3.0\nno: -1.0\n"
    assert run([x], vectorize_graph(y, {a: x}), [3, -1], mode=mode).tolist() == [9, -1]
    assert capsys.readouterr().out == "yes: 3.0\nno: -1.0\n"


@in_both_modes
def test_a_batch_prints_whole(mode, capsys):
    sums = vectorize_graph(Print("rows")(x).sum(), {x: M})
    assert run([M], sums, [[1, 2], [3, 4]], mode=mode).tolist() == [3, 7]
    assert capsys.readouterr().out == "rows:\n[[1. 2.]\n [3. 4.]]\n"


@in_both_modes
def test_it_stays_inside_a_loop(mode, capsys):
    rows = symgrad.scan(lambda item: Print()(item) * Print("a")(a), sequences=[x])[0]
    assert run([x, a], rows, [1, 2], 3, mode=mode).tolist() == [3, 6]
    assert sorted(capsys.readouterr().out.splitlines()) == ["1.0", "2.0", "a: 3.0", "a: 3.0"]


def test_it_changes_no_dtype_and_pickles(capsys):
    small = st.fvector("small")
    y = small / Print("n")(small.shape[0])
    assert y.dtype == (small / small.shape[0]).dtype
    assert pickle.loads(pickle.dumps(symgrad.function([small], y)))([2, 4]).tolist() == [1, 2]
    assert capsys.readouterr().out == "n: 2\n"


def test_the_message_is_only_text():
    y = Print("one\ntwo")(x)
    assert symgrad.dprint(y, file="str").splitlines()[0] == r"print('one\ntwo') [id 1]"
    f = symgrad.function([x], y + 1)
    f([1])
    assert "two" not in f.source
    with pytest.raises(TypeError, match="message must be a string"):
        Print(x)
