"""Views of a graph for people to read."""

from symgrad.ops.display import Print
from symgrad.printing.dot import to_dot
from symgrad.printing.infix import pprint
from symgrad.printing.network import to_networkx
from symgrad.printing.tree import debugprint
from symgrad.printing.typesetting import latex

dprint, pp = debugprint, pprint

__all__ = ["Print", "debugprint", "dprint", "latex", "pp", "pprint", "to_dot", "to_networkx"]
