"""The parts of a graph, and the functions that walk, compare and copy one."""

from symgrad.control.batching import vectorize_graph
from symgrad.core.errors import MissingInputError, UnusedInputError
from symgrad.core.op import Op
from symgrad.core.replacement import clone_replace, graph_replace
from symgrad.core.traversal import ancestors, equal_computations, graph_inputs
from symgrad.core.types import Type
from symgrad.core.variable import Apply, Constant, Variable

__all__ = [
    "Apply",
    "Constant",
    "MissingInputError",
    "Op",
    "Type",
    "UnusedInputError",
    "Variable",
    "ancestors",
    "clone_replace",
    "equal_computations",
    "graph_inputs",
    "graph_replace",
    "vectorize_graph",
]
