"""A symbolic graph compiler: readable gradients, compiled to Numba kernels.

Build expressions with `symgrad.tensor`, differentiate them with `grad`, read them with `pp`, and
compile them with `function`. `shared` variables keep state, and `scan` is a loop. Or write a
plain NumPy function, and transform it with `symgrad.func`.
"""

from symgrad import (
    distributed,
    func,
    gradient,
    graph,
    optimizers,
    printing,
    solvers,
    sparse,
    tensor,
)
from symgrad.compile.function import function
from symgrad.compile.signature import In
from symgrad.core.configuration import config
from symgrad.core.shared import shared
from symgrad.gradient import Lop, Rop, grad
from symgrad.ifelse import ifelse
from symgrad.pipeline import simplify
from symgrad.printing import dprint, pp
from symgrad.scan import foldl, foldr, map, reduce, scan, until
from symgrad.storage import load, save
from symgrad.transforms.custom import custom_grad
from symgrad.transforms.from_function import as_op
from symgrad.transforms.from_graph import OpFromGraph

__version__ = "0.1.0"

__all__ = [
    "In", "Lop", "OpFromGraph", "Rop", "as_op", "config", "custom_grad", "distributed", "dprint",
    "foldl", "foldr", "func", "function", "grad", "gradient", "graph", "ifelse", "load", "map",
    "optimizers", "pp", "printing", "reduce", "save", "scan", "shared", "simplify", "solvers",
    "sparse", "tensor", "until",
]  # fmt: skip
