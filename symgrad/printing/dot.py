"""A graph in Graphviz's DOT language, and as a picture."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from symgrad.core.shared import SharedVariable
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.ops import arithmetic
from symgrad.printing.edges import with_verdicts
from symgrad.printing.subjects import Subject, as_name, input_names, op_label, outputs_of

_PREAMBLE = """\
graph [bgcolor="white", pad=0.2, nodesep=0.3, ranksep=0.3, ordering="in"]
node [fontname="Helvetica", fontsize=12, fontcolor="#1f2933", shape="box", style="rounded,filled", \
fillcolor="#f5f7fa", color="#9aa5b1", margin="0.14,0.06", width=0.3, height=0.3]
edge [fontname="Helvetica", fontsize=9, fontcolor="#616e7c", color="#7b8794", arrowsize=0.7]"""
_INPUT = 'fillcolor="#dceefb", color="#4098d7"'
_SHARED = 'fillcolor="#fff3c4", color="#de911d"'
_CONSTANT = 'fillcolor="white", color="#cbd2d9"'
_OUTPUT = 'fillcolor="#e3f9e5", color="#3f9142", penwidth=1.5'
_MARKS = {
    "undefined": 'color="#d64545", fontcolor="#ba2525", style="dashed", penwidth=1.6',
    "not implemented": 'color="#de911d", fontcolor="#b44d12", style="dashed", penwidth=1.6',
    "disconnected": 'style="dotted"',
}
_COMMUTATIVE = (arithmetic.add, arithmetic.multiply)
# Graphviz reads a backslash as an escape even in its HTML-like labels.
_ESCAPES = str.maketrans({letter: f"&#{ord(letter)};" for letter in "<>\"'[]"} | {
    "&": "&amp;", "\\": "\\\\",
})  # fmt: skip
_LONGEST_LABEL = 80
_FORMATS = (".svg", ".png", ".pdf")
# The layout of more lines than this can take minutes.
_MOST_LINES_IN_NOTEBOOK = 2000


class Dot(str):
    """DOT text, which a notebook shows as a picture."""

    def _repr_svg_(self) -> str | None:
        if self.count("\n") > _MOST_LINES_IN_NOTEBOOK:
            reason = 'the graph is too large to draw unasked: pass picture="graph.svg" to to_dot'
        else:
            try:
                return _drawn(self, "svg").decode()
            except (ImportError, FileNotFoundError) as error:
                reason = str(error)
        warnings.warn(reason, stacklevel=2)
        return None


def _drawn(source: str, format: str) -> bytes:
    try:
        import graphviz
    except ImportError:
        raise ImportError(
            "a picture needs the package graphviz, which is symgrad's extra 'viz': "
            "run `pip install graphviz`"
        ) from None
    try:
        return graphviz.pipe("dot", format, source.encode())
    except graphviz.ExecutableNotFound:
        raise FileNotFoundError(
            "a picture needs Graphviz's program `dot` on the PATH: run `apt-get install graphviz`, "
            "`brew install graphviz` or `conda install graphviz`"
        ) from None


def _escaped(text: str) -> str:
    shown = text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 3]}..."
    return shown.translate(_ESCAPES)


def _box(number: int, title: str, notes: list[str], style: str) -> str:
    small = (f'<br/><font point-size="9" color="#616e7c">{_escaped(x)}</font>' for x in notes)
    return f"n{number} [label=<{_escaped(title)}{''.join(small)}>{', ' if style else ''}{style}]"


def _edge(tail: int, head: int, notes: list[str], verdict: str) -> str:
    settings = [f'label="  {", ".join(notes)}  "'] if notes else []
    settings += [_MARKS[verdict]] if verdict in _MARKS else []
    return f"n{tail} -> n{head}" + (f" [{', '.join(settings)}]" if settings else "")


def _described(y: Variable) -> str:
    return str(y.type) if y.name is None else f"{as_name(y.name)}: {y.type}"


def _statements(outputs: list[Variable]) -> Iterator[str]:
    """Boxes are numbered in the graph's order, so that equal graphs give equal text."""
    numbers: dict[Variable | Apply, int] = {}
    wanted = set(outputs)
    for x, name in input_names(outputs).items():
        numbers[x] = len(numbers)
        is_fixed, is_shared = isinstance(x, Constant), isinstance(x, SharedVariable)
        style = _CONSTANT if is_fixed else _SHARED if is_shared else _INPUT
        notes = [] if x.name is None else [str(x.type)]
        yield _box(numbers[x], name, notes, _OUTPUT if x in wanted else style)
    for node, verdicts in with_verdicts(toposort(outputs)):
        numbers[node] = head = len(numbers)
        style = "" if wanted.isdisjoint(node.outputs) else _OUTPUT
        yield _box(head, op_label(node), list(map(_described, node.outputs)), style)
        is_ordered = len(node.inputs) > 1 and node.op not in _COMMUTATIVE
        for index, (x, verdict) in enumerate(zip(node.inputs, verdicts, strict=True)):
            notes = [f"output {x.index}"] if x.owner and len(x.owner.outputs) > 1 else []
            notes += [f"operand {index}" if notes else str(index)] if is_ordered else []
            notes += [f"gradient {verdict}"] if verdict not in ("defined", "disconnected") else []
            yield _edge(numbers[x.owner or x], head, notes, verdict)


def to_dot(obj: Subject, *, picture: str | os.PathLike[str] | None = None) -> Dot:
    """A variable, a list or a compiled function as DOT text, which notebooks show as a picture.

    An edge is red if the op's gradient for that operand is undefined, amber if it is not
    implemented, and dotted if it is disconnected. `picture` is a .svg, .png or .pdf file to draw
    it in. Pictures need the extra `viz` and Graphviz's program `dot`; the text needs neither.
    """
    path = None if picture is None else Path(picture)
    if path is not None and path.suffix.lower() not in _FORMATS:
        raise ValueError(f"picture must end in one of {', '.join(_FORMATS)}, unlike {path.name!r}")
    lines = [*_PREAMBLE.splitlines(), *_statements(outputs_of(obj))]
    source = Dot("digraph symgrad {\n" + "".join(f"  {line}\n" for line in lines) + "}\n")
    if path is not None:
        path.write_bytes(_drawn(source, path.suffix.lower()[1:]))
    return source
