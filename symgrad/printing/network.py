"""A graph for NetworkX."""

from __future__ import annotations

from typing import TYPE_CHECKING

from symgrad.core.variable import toposort
from symgrad.printing.edges import with_verdicts
from symgrad.printing.subjects import Subject, as_name, input_names, op_label, outputs_of

if TYPE_CHECKING:
    import networkx


def to_networkx(obj: Subject) -> networkx.MultiDiGraph:
    """A variable, a list or a compiled function as a MultiDiGraph of its variables and Apply nodes.

    Nodes have a `label` and a `kind`: "input", "op" or "result". Variables have a `type`. Edges
    follow the data, and their key is the position of the operand or result. An operand's edge has
    `gradient`: "defined", "disconnected", "undefined", "not implemented", or "unknown" if the rule
    raises. The outputs are in `.graph["outputs"]`.
    """
    import networkx

    outputs = outputs_of(obj)
    graph = networkx.MultiDiGraph(outputs=outputs)
    for x, name in input_names(outputs).items():
        graph.add_node(x, kind="input", label=name, type=x.type)
    for node, verdicts in with_verdicts(toposort(outputs)):
        graph.add_node(node, kind="op", label=op_label(node))
        for index, (x, verdict) in enumerate(zip(node.inputs, verdicts, strict=True)):
            graph.add_edge(x, node, index, gradient=verdict)
        for y in node.outputs:
            label = "" if y.name is None else as_name(y.name)
            graph.add_node(y, kind="result", label=label, type=y.type)
            graph.add_edge(node, y, y.index)
    return graph
