"""latex, to_dot and to_networkx, and what all views promise."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import networkx
import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.graph import Op
from symgrad.printing import dprint, latex, pp, to_dot, to_networkx
from tests.support.op_table.checks import variable_for
from tests.support.op_table.rows import CASES

x, y, w = st.dvectors("x", "y", "w")
a, b = st.dscalars("a", "b")
M, k = st.dmatrix("M"), st.iscalar("k")
WORST = st.topk(abs(M @ w - y), k).sum()
IMAGES = Path(__file__).parents[2] / "docs" / "images"
ODD_NAMES = ["a\"b'c", "\\N\\", "}{", "one\ntwo", "$5 & 10%", "<b>x</b>&lt;", "]]>", "\x00", ""]
VIEWS = {
    "pp": pp,
    "dprint": lambda obj: dprint(obj, file="str"),
    "latex": latex,
    "to_dot": to_dot,
    "to_networkx": to_networkx,
}
in_every_view = pytest.mark.parametrize("show", VIEWS.values(), ids=VIEWS)
needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def texts_in(svg):
    return [item.text for item in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.mark.parametrize(
    ("variable", "expected"),
    [
        (symgrad.grad(((M @ w - y) ** 2).sum(), w), r"2 \, M^{\top} \, (M \, w - y)"),
        (1 / (1 + st.exp(-x)), r"\frac{1}{1 + \mathrm{e}^{-x}}"),
        (st.sqrt((x**2).sum()), r"\sqrt{\sum x^{2}}"),
        (x.sum() * a, r"{\left(\sum x\right)} \, a"),
        (M.sum(axis=0), r"\sum_{\text{axis}{=}0} M"),
        ((a / b) ** 2, r"{\left(\frac{a}{b}\right)}^{2}"),
        ((a**b) ** 2, "(a^{b})^{2}"),
        ((-a) ** 2, "(-a)^{2}"),
        (a - (b - a), "a - (b - a)"),
        (-(a + b) * a, r"-(a + b) \, a"),
        (a * -3, r"a \, (-3)"),
        (a * 2.5e-8, r"a \cdot 2.5 \times 10^{-8}"),
        (M**2, r"M^{\circ 2}"),
        (M @ x * y, r"(M \, x) \odot y"),
        (M @ (x * y), r"M \, (x \odot y)"),
        (x @ M, r"M^{\top} \, x"),
        (x @ M @ y, r"x^{\top} \, M \, y"),
        (abs(x[1:]), r"\lvert x[1{:}]\rvert "),
        (a + st.dscalar("a"), "a + a^{(2)}"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_formulas(variable, expected):
    assert latex(variable) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("alpha", r"{\alpha}"),
        ("Sigma", r"{\Sigma}"),
        ("λ", r"{\lambda}"),
        ("beta_0", r"{\beta}_{0}"),
        ("w12", "w_{12}"),
        ("W_in", r"W_{\text{in}}"),
        ("y_hat", r"\hat{y}"),
        ("alphabet", r"\text{alphabet}"),
        ("step_size", r"\text{step}\_\text{size}"),
    ],
)
def test_names_in_latex(name, expected):
    assert latex(st.dscalar(name)) == expected


def test_latex_names_what_is_long_and_used_twice():
    long = st.tanh(M @ x + y) * (M @ w - y)
    lines = latex(long / (st.dvector("t_1") - long)).splitlines()
    assert lines[1].startswith(r"& {t_{2} = \tanh(")
    assert lines[2:] == [r"& {\frac{t_{2}}{t_{1} - t_{2}}}", r"\end{aligned}"]


def test_a_notebook_gets_latex_unless_it_is_huge():
    assert (a / b)._repr_latex_() == r"$\displaystyle \frac{a}{b}$"
    assert sum([a] * 6000)._repr_latex_() is None
    null = symgrad.grad(WORST, k, null_gradients="return")
    assert "Null" in null._repr_latex_()


def test_every_op_shows_and_answers_for_its_edges():
    for case in CASES:
        outputs = case.build([variable_for(array) for array in case.inputs])
        source = re.sub(r"\\[{}]", "", latex(outputs))
        assert source.count("{") == source.count("}"), case
        assert "unknown" not in to_dot(outputs), case


class Ruleless(Op):
    itypes, otypes = (st.dvector,), (st.dvector,)


class Broken(Ruleless):
    def grad(self, inputs, output_grads):
        raise RuntimeError("a faulty rule")


def looped():
    return symgrad.scan(lambda row, k: st.topk(row, k), sequences=[M], non_sequences=[k])[0]


@pytest.mark.parametrize(
    ("output", "operand", "verdict"),
    [
        (WORST, k, "undefined"),
        (WORST, w, "defined"),
        (x > 0, x, "defined"),
        (x.shape[0], x, "disconnected"),
        (looped(), k, "undefined"),
        (Ruleless()(x), x, "not implemented"),
        (Broken()(x), x, "unknown"),
    ],
)
def test_an_edge_carries_the_answer_of_the_rule(output, operand, verdict):
    edges = to_networkx(output).out_edges(operand, data="gradient")
    assert [answer for _, _, answer in edges] == [verdict]
    if verdict not in ("defined", "disconnected"):
        assert to_dot(output).count(f"gradient {verdict}") == 1


def test_networkx_holds_the_graph_itself():
    product = x * x
    graph = to_networkx(product)
    assert list(networkx.topological_sort(graph)) == [x, product.owner, product]
    assert list(graph[x][product.owner]) == [0, 1]
    assert graph.nodes[x] == {"kind": "input", "label": "x", "type": x.type}
    assert graph.graph["outputs"] == [product]


def test_the_readmes_picture_is_current():
    """To renew both: graph.dot.write_text(to_dot(WORST, picture=graph.svg))."""
    assert (IMAGES / "graph.dot").read_text() == to_dot(WORST)
    drawn = " ".join(texts_in((IMAGES / "graph.svg").read_text()))
    assert all(title in drawn for title in re.findall("label=<([^<>]+)", to_dot(WORST)))
    assert "gradient undefined" in drawn


@needs_dot
def test_pictures(tmp_path):
    source = to_dot(WORST, picture=tmp_path / "graph.svg")
    assert (tmp_path / "graph.svg").read_text() == source._repr_svg_()
    assert {"M", "k", "topk"} < set(texts_in(source._repr_svg_()))
    to_dot(WORST, picture=str(tmp_path / "graph.png"))
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")


def test_a_picture_says_what_it_lacks(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="picture must end in"):
        to_dot(x, picture=tmp_path / "graph.txt")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="apt-get install graphviz"):
        to_dot(x, picture=tmp_path / "graph.svg")
    monkeypatch.setitem(sys.modules, "graphviz", None)
    with pytest.raises(ImportError, match="pip install graphviz"):
        to_dot(x, picture=tmp_path / "graph.svg")
    with pytest.warns(UserWarning, match="pip install graphviz"):
        assert to_dot(x)._repr_svg_() is None
    with pytest.warns(UserWarning, match="too large"):
        assert to_dot(sum([a] * 1000))._repr_svg_() is None
    assert not list(tmp_path.iterdir())


def test_importing_symgrad_loads_no_drawing_package():
    code = "import sys, symgrad; print({'networkx', 'graphviz'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("name", ODD_NAMES)
def test_a_name_stays_text(name):
    variable = -st.dscalar(name)
    assert pp(variable) == f"-{name!r}"
    assert dprint(variable, file="str").splitlines()[1:] == [f" └─ {name!r}"]
    assert repr(name) in dict(to_networkx(variable).nodes(data="label")).values()
    commands = r"\\text(tt)?\{[^\\{}$&%#_^~<>\n\0]+\}|\\[{}$&%#_ ]|\{(\\backslash|[<>])\}"
    assert re.sub(commands, "", latex(variable)) == "-"


@needs_dot
def test_names_stay_text_in_a_picture():
    drawn = texts_in(to_dot([st.dscalar(name) for name in ODD_NAMES])._repr_svg_())
    assert drawn[::2] == list(map(repr, ODD_NAMES))


def test_the_name_of_a_loop_stays_on_its_line():
    rows = symgrad.scan(lambda item: (-item, symgrad.until(item > 1)), [x], name="one\ntwo")[0]
    for view in ("pp", "dprint", "latex", "to_dot"):
        assert "one\n" not in VIEWS[view](rows)
        assert "ntwo" in VIEWS[view](rows)


def test_dprint_shows_the_step_of_a_loop():
    sums = symgrad.scan(lambda item, total: total * item, sequences=[x], outputs_info=[a])[0]
    assert dprint(sums, print_type=True, file="str").split("\n\n")[1].splitlines() == [
        "Each step of scan [id 1]:",
        "next carry 1: multiply [id 3] <float64[]>",
        " ├─ carry 1 <float64[]>",
        " └─ item 2 <float64[]>",
        "row of output 2: multiply [id 3] <float64[]> ...",
    ]
    nested = symgrad.scan(lambda row: symgrad.scan(st.exp, sequences=[row])[0], sequences=[M])[0]
    assert dprint(nested, file="str").count("Each step of") == 2


@in_every_view
def test_what_can_be_shown(show):
    outputs = [st.exp(x), x + np.ones(3)]
    assert (
        len(show(outputs)) > len(show(outputs[0])) == len(show(symgrad.function([x], outputs[0])))
    )
    with pytest.raises(TypeError, match="only variables"):
        show("x")


@in_every_view
@pytest.mark.parametrize("step", [lambda z: st.tanh(z), lambda z: z * z], ids=["deep", "paths"])
def test_size_follows_the_number_of_nodes(step, show):
    chain = [x]
    for _ in range(3000):
        chain.append(step(chain[-1]))
    half, whole = (len(show(chain[depth])) for depth in (1500, 3000))
    assert 1.9 < whole / half < 2.2
