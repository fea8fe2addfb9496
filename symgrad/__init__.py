"""A symbolic graph compiler: readable gradients, compiled to Numba kernels."""

from symgrad import gradient, graph, printing, tensor
from symgrad.compile.function import function
from symgrad.compile.signature import In
from symgrad.core.configuration import config
from symgrad.core.shared import shared
from symgrad.gradient import Lop, grad
from symgrad.printing import dprint, pp
from symgrad.rewrites.pipelines import simplify

__version__ = "0.1.0"

__all__ = [
    "In",
    "Lop",
    "config",
    "dprint",
    "function",
    "grad",
    "gradient",
    "graph",
    "pp",
    "printing",
    "shared",
    "simplify",
    "tensor",
]
