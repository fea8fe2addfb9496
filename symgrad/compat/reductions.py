"""The reductions whose names or arguments have changed. Each name here is an old one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import symgrad.tensor as st
from symgrad.compat.standing import refuse
from symgrad.core.conversion import Axes, TensorLike
from symgrad.core.types import DTypeLike
from symgrad.graph import Variable

__all__ = [
    "allclose", "largest", "max_and_argmax", "mean", "prod", "ptp", "smallest", "std", "sum", "var",
]  # fmt: skip


def sum(
    input: TensorLike, axis: Axes | None = None, dtype: DTypeLike = None, keepdims: bool = False,
    acc_dtype: DTypeLike = None,
) -> Variable:  # fmt: skip
    return _accumulated(st.sum, input, axis, dtype, keepdims, acc_dtype)


def prod(
    input: TensorLike, axis: Axes | None = None, dtype: DTypeLike = None, keepdims: bool = False,
    acc_dtype: DTypeLike = None, no_zeros_in_input: bool = False,
) -> Variable:  # fmt: skip
    return _accumulated(st.prod, input, axis, dtype, keepdims, acc_dtype)


def mean(
    input: TensorLike, axis: Axes | None = None, dtype: DTypeLike = None, op: bool = False,
    keepdims: bool = False, acc_dtype: DTypeLike = None,
) -> Variable:  # fmt: skip
    return _accumulated(st.mean, input, axis, dtype, keepdims, acc_dtype)


def _accumulated(
    reduction: Callable[..., Variable], x: TensorLike, axis: Axes | None, dtype: DTypeLike,
    keepdims: bool, acc_dtype: DTypeLike,
) -> Variable:  # fmt: skip
    result = reduction(x, axis, dtype, keepdims)
    if acc_dtype is None or np.dtype(acc_dtype).kind != "f":  # Integers always have 64 bits.
        return result
    return st.cast(reduction(x, axis, acc_dtype, keepdims), result.dtype)


def var(
    input: TensorLike, axis: Axes | None = None, ddof: int = 0, keepdims: bool = False,
    corrected: bool = False,
) -> Variable:  # fmt: skip
    refuse("var and std, where keepdims once stood", ddof=isinstance(ddof, bool))
    return st.var(input, axis, ddof=ddof, keepdims=keepdims)


def std(*arguments: Any, **keywords: Any) -> Variable:
    return st.sqrt(var(*arguments, **keywords))


def max_and_argmax(
    a: TensorLike, axis: Axes | None = None, keepdims: bool = False
) -> list[Variable]:
    return [st.max(a, axis, keepdims), st.argmax(a, axis, keepdims)]


def ptp(a: TensorLike, axis: Axes | None = None) -> Variable:
    return st.max(a, axis) - st.min(a, axis)


def largest(*arrays: Variable) -> Variable:
    return functools.reduce(st.maximum, arrays)


def smallest(*arrays: Variable) -> Variable:
    return functools.reduce(st.minimum, arrays)


def allclose(*arguments: Any, **keywords: Any) -> Variable:
    return st.all(st.isclose(*arguments, **keywords))
