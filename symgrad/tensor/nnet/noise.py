"""Layers that add noise."""

from __future__ import annotations

from symgrad.core.configuration import config
from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.types import is_float
from symgrad.core.variable import Constant, Variable
from symgrad.ops.arithmetic import where
from symgrad.ops.elementwise import cast
from symgrad.ops.views import lengths
from symgrad.tensor.random.parameters import probability
from symgrad.tensor.random.stream import RandomStream


def dropout(x: TensorLike, rate: TensorLike, rng: RandomStream) -> Variable:
    """x with each item set to 0 with probability `rate`, and the rest divided by `1 - rate`.

    `rate` is from 0 to 1 and is broadcast to x. It may be symbolic, so that one function can serve
    for training and, with 0, for testing. The gradient with respect to it is undefined.
    """
    if not isinstance(rng, RandomStream):
        raise TypeError(f"dropout: rng must be a RandomStream, not {type(rng).__name__}")
    x, rate = as_tensor_variable(x), probability("dropout", "rate", rate)
    x = x if is_float(x.dtype) else cast(x, config.floatX)
    if isinstance(rate, Constant) and not rate.ndim and rate.data == 0:
        return x
    is_dropped = rng._draw("bernoulli", [rate], lengths(x), "dropout")
    return where(is_dropped, 0, x * cast(1 / where(rate < 1, 1 - rate, 1), x.dtype))
