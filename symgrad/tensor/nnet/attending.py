"""Scaled dot-product attention."""

from __future__ import annotations

import functools
import math
import operator

import numpy as np

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.origins import printed
from symgrad.core.types import is_float
from symgrad.core.variable import Variable
from symgrad.ops.arithmetic import equal, maximum, sqrt, where
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.gradient_control import disconnected_grad
from symgrad.ops.linalg.matrices import flip, grid
from symgrad.ops.transcendental import exp
from symgrad.ops.views import BroadcastTo, Reshape, broadcast_length, length, lengths
from symgrad.tensor import reductions
from symgrad.tensor.nnet.activations import softmax
from symgrad.tensor.reductions import as_float


def _as_mask(mask: TensorLike, dtype: str) -> Variable:
    given = as_tensor_variable(mask)
    if given.dtype != "bool" and not is_float(given.dtype):
        raise TypeError(
            "attention's mask must be bools, which are True where a key is seen, or floats, "
            f"which are added to the scores, but it is {given.type}"
        )
    return given if given.dtype == "bool" else cast(mask, dtype)


def _masked(scores: Variable, mask: Variable | None, causal: bool) -> Variable:
    row, column = grid(scores)
    if mask is not None:
        scores = where(mask, scores, -math.inf) if mask.dtype == "bool" else scores + mask
    return where(row >= column, scores, -math.inf) if causal else scores


def _plain_attention(
    q: Variable, k: Variable, v: Variable, mask: TensorLike | None = None, *,
    causal: bool = False, scale: TensorLike | None = None,
) -> Variable:  # fmt: skip
    scores = q @ flip(as_float(k))
    scores = scores / sqrt(length(as_float(q), -1)) if scale is None else scores * scale
    mask = None if mask is None else _as_mask(mask, scores.dtype)
    return softmax(_masked(scores, mask, causal)) @ v


@printed(meaning=_plain_attention)
def attention(
    q: TensorLike, k: TensorLike, v: TensorLike, mask: TensorLike | None = None, *,
    causal: bool = False, scale: TensorLike | None = None,
) -> Variable:  # fmt: skip
    """`softmax(q @ k.mT * scale + mask) @ v`, for q (..., L, E), k (..., S, E) and v (..., S, F).

    `scale` is 1 / sqrt(E) by default. A mask is broadcast to (..., L, S). One of bools is True
    where a query sees a key. With `causal`, query i sees no key after key i. A query that sees no
    key gives 0. If the scores are many, they are made a block of rows at a time.
    """
    q, k, v = arrays = [as_float(item) for item in (q, k, v)]
    if min(item.ndim for item in arrays) < 2:
        raise TypeError(
            "attention's q, k and v must each have an axis of positions and one of features, "
            f"but they are {q.type}, {k.type} and {v.type}"
        )
    if not isinstance(causal, bool | np.bool_):
        raise TypeError(f"attention's causal must be True or False, not {causal!r}")
    dtype = common_dtype([item.dtype for item in arrays])
    q, k, v = (cast(item, dtype) for item in arrays)
    if scale is None:
        scale = 1 / sqrt(cast(maximum(length(q, -1), 1), "float64"))
    elif (given := as_tensor_variable(scale)).ndim:
        raise TypeError(f"attention's scale must be a scalar, but it is {given.type}")
    arrays = [q * cast(scale, dtype), k, v]
    if mask is not None:
        arrays.append(_as_mask(mask, dtype))
    # Kernels share out their first axis. If that runs over all heads, a thread holds the scores of
    # only one, and they stay in its cache. But a stack of square masks must not be repeated.
    has_squares = any(item.ndim > 2 and item.type.shape[-2] != 1 for item in arrays[3:])
    if (rank := max(item.ndim for item in arrays)) <= 3 or has_squares:
        return _attended(causal, *arrays)
    batch = [broadcast_length(arrays, axis) for axis in range(-rank, -2)]
    result = _attended(causal, *(_with_one_batch_axis(item, batch) for item in arrays))
    return Reshape()(result, *batch, *lengths(result)[-2:])


def _with_one_batch_axis(x: Variable, batch: list[Variable]) -> Variable:
    if x.ndim <= 2:
        return x
    count, sides = functools.reduce(operator.mul, batch), lengths(x)[-2:]
    return Reshape()(BroadcastTo()(x, *batch, *sides), count, *sides)


def _attended(
    causal: bool, q: Variable, k: Variable, v: Variable, mask: Variable | None = None
) -> Variable:
    scores = _masked(q @ flip(k), mask, causal)
    # The shift cancels, so it needs no gradient. It is finite even in a row that is all -inf.
    top = maximum(reductions.max(scores, -1, keepdims=True), float(np.finfo(q.dtype).min))
    weights = exp(scores - disconnected_grad(top))
    total = reductions.sum(weights, -1, keepdims=True)
    # Dividing last saves a pass over the scores, here and in the gradient.
    return (weights @ v) / (total + equal(total, 0))
