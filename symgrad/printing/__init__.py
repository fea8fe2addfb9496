"""Views of a graph for people to read."""

from symgrad.printing.infix import pprint
from symgrad.printing.tree import debugprint

dprint, pp = debugprint, pprint

__all__ = ["debugprint", "dprint", "pp", "pprint"]
