"""Transformations of plain Python functions, which may be written with NumPy's functions.

Called on arrays, a transformed function compiles, and keeps what it compiled. Called on variables,
it builds the graph, so transformations nest.
"""

from symgrad.core.trees import tree_map
from symgrad.func.batching import vmap
from symgrad.func.compiling import jit
from symgrad.func.derivatives import grad, hessian, jacobian, jvp, value_and_grad, vjp

__all__ = ["grad", "hessian", "jacobian", "jit", "jvp", "tree_map", "value_and_grad", "vjp", "vmap"]
