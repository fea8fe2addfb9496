"""The parts of a graph, and the functions that walk, compare, copy and rewrite one."""

from symgrad.core.errors import MissingInputError, UnusedInputError
from symgrad.core.op import Op
from symgrad.core.replacement import clone_replace, graph_replace
from symgrad.core.traversal import ancestors, equal_computations, graph_inputs
from symgrad.core.types import Type
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.transforms.user_rewrites import node_rewriter, rewrite_graph
from symgrad.transforms.vectorize import vectorize_graph

__all__ = [
    "Apply", "Constant", "MissingInputError", "Op", "Type", "UnusedInputError", "Variable",
    "ancestors", "clone_replace", "equal_computations", "graph_inputs", "graph_replace",
    "node_rewriter", "rewrite_graph", "vectorize_graph",
]  # fmt: skip
