"""A symbolic graph compiler: readable gradients, compiled to Numba kernels.

Build expressions with `symgrad.tensor`, differentiate them with `grad`, read them with `pp`, and
compile them with `function`. `shared` variables keep state, and `scan` is a loop. Or write a
plain NumPy function, and transform it with `symgrad.func`.
"""

from typing import TYPE_CHECKING

from symgrad import tensor
from symgrad.core.configuration import config
from symgrad.core.critical_sections import lazy_names
from symgrad.core.shared import shared
from symgrad.ifelse import ifelse
from symgrad.scan import foldl, foldr, map, reduce, scan, until

if TYPE_CHECKING:
    from symgrad import distributed, func, gradient, graph, optimizers, printing, solvers, sparse
    from symgrad.compile.function import function
    from symgrad.compile.signature import In
    from symgrad.gradient import Lop, Rop, grad
    from symgrad.pipeline import simplify
    from symgrad.printing import dprint, pp
    from symgrad.storage import load, save
    from symgrad.transforms.custom import custom_grad
    from symgrad.transforms.from_function import as_op
    from symgrad.transforms.from_graph import OpFromGraph
else:  # Each is imported when it is first used, so that a program waits only for what it needs.
    _MODULES = "distributed func gradient graph optimizers printing solvers sparse".split()
    _HOMES = {
        "function": "compile.function", "In": "compile.signature", "simplify": "pipeline",
        **dict.fromkeys(["Lop", "Rop", "grad"], "autodiff.gradients"),
        "dprint": "printing", "pp": "printing", "load": "storage", "save": "storage",
        "custom_grad": "transforms.custom", "as_op": "transforms.from_function",
        "OpFromGraph": "transforms.from_graph", **{name: name for name in _MODULES},
    }  # fmt: skip
    __getattr__, __dir__ = lazy_names(globals(), {x: f"symgrad.{y}" for x, y in _HOMES.items()})

__version__ = "0.1.0"

__all__ = [
    "In", "Lop", "OpFromGraph", "Rop", "as_op", "config", "custom_grad", "distributed", "dprint",
    "foldl", "foldr", "func", "function", "grad", "gradient", "graph", "ifelse", "load", "map",
    "optimizers", "pp", "printing", "reduce", "save", "scan", "shared", "simplify", "solvers",
    "sparse", "tensor", "until",
]  # fmt: skip
