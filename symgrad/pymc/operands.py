"""Turns PyTensor's values into the operands that symgrad does best with."""

from __future__ import annotations

from typing import Any

import numpy as np

import symgrad.tensor as st
from symgrad.core.variable import Constant, Variable
from symgrad.ops.elementwise import applied
from symgrad.ops.views import DimShuffle

_LONGEST_SHAPE = 8


def constant(value: np.ndarray) -> Variable:
    """PyTensor spells out arrays of one number, which kernels need not read."""
    value = value.astype("float32") if value.dtype == "float16" else value
    is_shape = value.size <= _LONGEST_SHAPE and value.dtype.kind == "i"
    if (
        value.size > 1
        and not is_shape
        and len(set(np.unique(value.view(f"u{value.itemsize}")))) == 1
    ):
        return st.broadcast_to(st.constant(value.flat[0]), value.shape)
    return st.constant(value)


def integer(x: Variable) -> int | Variable:
    """An int if it is known, so that shapes are declared."""
    is_known = isinstance(x, Constant) and not x.ndim and x.dtype != "bool"
    return int(x.data) if is_known else x  # type: ignore[attr-defined]


def integers(vector: Variable, count: int) -> list[int | Variable]:
    if isinstance(vector, Constant):
        return vector.data.tolist()
    return [vector[at] for at in range(count)]


def lengths(x: Variable) -> list[Any]:
    """Each is an int if it is known, and otherwise a variable."""
    return [x.shape[axis] if n is None else n for axis, n in enumerate(x.type.shape)]


def unpadded(x: Variable) -> Variable:
    """Without the leading axes of length 1 that PyTensor gives each operand of a broadcast."""
    if isinstance(x, Constant):
        count = next((at for at, n in enumerate(x.data.shape) if n != 1), x.ndim)
        return st.constant(x.data.reshape(x.data.shape[count:])) if count else x
    while node := applied(x, DimShuffle):
        inner, pattern = node.inputs[0], node.op.pattern  # type: ignore[attr-defined]
        if pattern != (*["x"] * (x.ndim - inner.ndim), *range(inner.ndim)):
            break
        x = inner
    return x
