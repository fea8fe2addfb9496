"""The special functions that `symgrad.tensor` itself offers."""

# ruff: noqa: F403, F405
from __future__ import annotations

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.types import is_integer
from symgrad.core.variable import Variable
from symgrad.ops import special
from symgrad.ops.special import *

__all__ = [
    "digamma", "erf", "erfc", "erfcx", "erfinv", "gamma", "gammaln", "log1mexp", "log_ndtr", "ndtr",
    "polygamma", "psi",
]  # fmt: skip

psi = digamma


def polygamma(n: TensorLike, x: TensorLike) -> Variable:
    """The n-th derivative of digamma. n holds integers, may be symbolic, and broadcasts with x.

    Unlike SciPy's, the result has the float dtype of x. Negative orders give NaN.
    """
    order = as_tensor_variable(n)
    if not is_integer(order.dtype):
        raise TypeError(f"the order of polygamma must be an integer, but {order} is {order.type}")
    return special.polygamma(order, x)
