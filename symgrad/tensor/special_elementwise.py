"""The special functions that `symgrad.tensor` itself offers."""

from __future__ import annotations

from typing import Any

from symgrad.core.conversion import as_tensor_variable
from symgrad.core.types import is_integer
from symgrad.core.variable import Variable
from symgrad.ops import special

__all__ = [
    "digamma", "erf", "erfc", "erfcx", "erfinv", "gamma", "gammaln", "log1mexp", "log_ndtr", "ndtr",
    "polygamma", "psi",
]  # fmt: skip


def log1mexp(x: Any) -> Variable:
    """log(1 - exp(x)) for x <= 0, without cancellation."""
    return special.log1mexp(x)


def erf(x: Any) -> Variable:
    """The error function."""
    return special.erf(x)


def erfc(x: Any) -> Variable:
    """1 - erf(x), without cancellation."""
    return special.erfc(x)


def erfcx(x: Any) -> Variable:
    """exp(x^2) erfc(x), without overflow for a large x."""
    return special.erfcx(x)


def erfinv(x: Any) -> Variable:
    """The inverse of erf."""
    return special.erfinv(x)


def ndtr(x: Any) -> Variable:
    """The cumulative distribution function of the standard normal distribution."""
    return special.ndtr(x)


def log_ndtr(x: Any) -> Variable:
    """log(ndtr(x)), accurate in both tails."""
    return special.log_ndtr(x)


def gamma(x: Any) -> Variable:
    """The gamma function, which is (x - 1)! for a whole x."""
    return special.gamma(x)


def gammaln(x: Any) -> Variable:
    """log |gamma(x)|, without overflow.

    For x < 0 the error is a few units in the last place of the greatest of 1, the result and
    gammaln(1 - x), so it is not small relative to a result that is near 0.
    """
    return special.gammaln(x)


def digamma(x: Any) -> Variable:
    """The derivative of gammaln.

    For x < 0 the error is a few units in the last place of the greatest of 1, the result and
    digamma(1 - x), so it is not small relative to a result that is near 0.
    """
    return special.digamma(x)


psi = digamma


def polygamma(n: Any, x: Any) -> Variable:
    """The n-th derivative of digamma. n holds integers, may be symbolic, and broadcasts with x.

    Unlike SciPy's, the result has the float dtype of x. Negative orders give NaN.
    """
    order = as_tensor_variable(n)
    if not is_integer(order.dtype):
        raise TypeError(f"the order of polygamma must be an integer, but {order} is {order.type}")
    return special.polygamma(order, x)
