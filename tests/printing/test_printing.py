"""pp and dprint."""

import ast
import io
import itertools
import re

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.graph import Op
from symgrad.ops.checks import Asserted
from symgrad.printing import dprint, pp
from tests.support.op_table.checks import variable_for
from tests.support.op_table.rows import CASES

x, y, v = st.dvectors("x", "y", "v")
a, b, c, n = st.lscalars("abcn")
M, T, i = st.dmatrix("M"), st.dtensor3("T"), st.lvector("i")
NAMESPACE = {name: getattr(st, name) for name in st.__all__} | {"softmax": st.special.softmax}
NAMESPACE |= {variable.name: variable for variable in (x, y, v, a, b, c, n, M, T, i)}


class Halves(Op):
    __props__ = ("axis",)
    itypes, otypes, axis = (st.dvector,), (st.dvector, st.dvector), 0


@pytest.mark.parametrize(
    "source",
    """
    x * y + 1; 1 / (1 + exp(-x)); (-2) ** x; x ** -2; -x ** 2; (-x) ** 2; 0.5 * x; a * 2.0; x * -0.0
    M.T @ v; (M @ M).T; T.mT; T.dimshuffle(1, "x", 0, 2); x[:, None]; x[None]
    x[1:]; x[::-1]; x[a:b + 1:2]; M[0, :-1]; M[:, i]; M[i, i]; (x + y)[0]; x[...]; x[[0, 2]]
    x[1:].set(0); M[i].inc(v); x.shape[0]; M.shape; x / x.shape[0]
    sum(x); sum(M, axis=1); max(T, axis=(0, 2)); argmin(M, axis=0); any(x > 0); logsumexp(x)
    softmax(x); softmax(M, axis=1); where(eq(x, y), x, 0); abs(x); cast(x, "float32")
    zeros(M.shape); ones((n,)); broadcast_to(x, (n, 3)); reshape(M, (-1, 2))
    specify_shape(M, (None, 3)); arange(n); arange(1, n); arange(n, 0, -1)
    concatenate([M, M], axis=1); stack([x, y]); stack([M.shape[1], M.shape[0]])
    sort(x); argsort(M, axis=0); topk(x, n); argtopk(x, 2)
    """.strip()
    .replace("\n    ", "; ")
    .split("; "),
)
def test_an_expression_prints_as_it_was_written(source):
    assert pp(eval(source, dict(NAMESPACE))) == source


def test_brackets_are_the_fewest_that_python_needs():
    symbols = "+ - * // % ** << & ^ | <".split()
    sources = [
        template.format(*pair)
        for pair in itertools.product(symbols, repeat=2)
        for template in ("(a {} b) {} c", "a {} (b {} c)")
    ]
    sources += [
        template.format(symbol)
        for symbol in symbols
        for template in ("(-a) {} b", "~(a {} b)", "a {} (~b)")
    ]
    for source in sources:
        # ast.unparse keeps brackets that are not needed around a unary exponent.
        expected = ast.unparse(ast.parse(source)).replace("** (~b)", "** ~b")
        assert pp(eval(source, dict(NAMESPACE))) == expected


def test_a_long_subexpression_that_is_used_twice_gets_a_name():
    short, long = x + y, st.tanh(M @ x + y) * st.exp(M.T @ v - y)
    assert pp(short * short) == "(x + y) * (x + y)"
    assert pp(long * (1 - long)) == "t1 = tanh(M @ x + y) * exp(M.T @ v - y)\nt1 * (1 - t1)"
    assert pp([long + st.dvector("t1"), long]).splitlines()[1:] == ["t2 + t1", "t2"]
    long.name = "hidden"
    assert pp(long / long).splitlines()[1] == "hidden / hidden"


def test_inputs_that_look_alike_are_told_apart():
    first, second = st.dscalars(2)
    assert pp(first * second + first) == "<float64[]> * <float64[]>#2 + <float64[]>"
    assert pp(x + st.dvector("x")) == "x + x#2"
    assert pp(x + np.ones(100)) == "x + <constant float64[100]>"


def test_a_users_op_with_two_outputs():
    low, high = Halves()(x)
    assert pp(low - high) == "Halves(axis=0)(x)[0] - Halves(axis=0)(x)[1]"
    assert dprint(low - high, file="str").splitlines()[1:] == [
        " ├─ Halves(axis=0).0 [id 2]",
        " │   └─ x",
        " └─ Halves(axis=0).1 [id 2] ...",
    ]


@pytest.mark.parametrize("step", [lambda z: st.tanh(z) + 1, lambda z: z * z], ids=["deep", "paths"])
@pytest.mark.parametrize("show", [pp, lambda z: dprint(z, file="str")], ids=["pp", "dprint"])
def test_size_follows_the_number_of_nodes(step, show):
    chain = [x]
    for _ in range(4000):
        chain.append(step(chain[-1]))
    half, whole = (len(show(chain[depth])) for depth in (2000, 4000))
    assert 1.9 < whole / half < 2.2


def test_every_op_prints():
    for case in CASES:
        variables = [variable_for(array) for array in case.inputs]
        for place, variable in enumerate(variables):
            variable.name = f"input{place}"
        outputs = case.build(variables)
        assert ast.parse(re.sub("<constant .*?>", "constant", pp(outputs))).body, case
        assert " at 0x" not in dprint(outputs, file="str"), case


def test_dprint_shows_each_node_once():
    hidden = st.exp(M[1:])
    hidden.name = "hidden"
    assert dprint([hidden.sum(axis=1), hidden], file="str").splitlines() == [
        "sum(axes=(1,)) [id 1]",
        " └─ exp [id 2] 'hidden'",
        "     └─ slice[start:] [id 3]",
        "         ├─ M",
        "         └─ 1",
        "exp [id 2] 'hidden' ...",
    ]


def test_dprint_depth_and_types():
    assert dprint(st.exp(x) > y, depth=2, print_type=True, file="str").splitlines() == [
        "greater [id 1] <bool[?]>",
        " ├─ exp [id 2] <float64[?]> ...",
        " └─ y <float64[?]>",
    ]


def test_dprint_writes_to_a_file_or_to_standard_output(capsys):
    file = io.StringIO()
    assert dprint(-x, file=file) is None
    (-x).dprint()
    assert file.getvalue() == capsys.readouterr().out == "negative [id 1]\n └─ x\n"


def test_a_compiled_function_shows_its_rewritten_graph():
    function = symgrad.function([x], st.log(1 + x))
    assert pp(function) == "log1p(x)"
    assert dprint(function, file="str") == "log1p [id 1]\n └─ x\n"


def test_a_check_is_printed_as_its_operand():
    assert pp(Asserted("subject", "it must be positive")(x + 1, x > 0) * 2) == "(x + 1) * 2"


def test_a_loop_that_stops_early_is_printed_as_a_call():
    rows = symgrad.scan(lambda item: (st.exp(item), symgrad.until(item > 1)), sequences=[x])[0]
    assert pp(rows).startswith("scan(x.shape[0], x)")
    assert "scan" in rows._repr_latex_()
    assert ast.parse(pp(symgrad.grad(rows.sum(), x))).body


def test_bad_arguments():
    for show in (pp, dprint):
        with pytest.raises(TypeError, match="only variables"):
            show([x, 3])
    with pytest.raises(ValueError, match="open file"):
        dprint(x, file="graph.txt")
