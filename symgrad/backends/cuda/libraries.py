"""What CuPy does: products, sorts and factorisations. NumPy can stand in for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symgrad.backends.cuda.devices import Device
from symgrad.backends.cuda.factorisations import FACTORISATIONS
from symgrad.core.variable import Apply
from symgrad.ops.running import Running
from symgrad.ops.searching import Nonzero, RowOrder
from symgrad.ops.sorting import ArgSort, Sort, TopK


def _keys(xp: Any, x: Any) -> Any:
    """Integers in the items' order, in which the two zeros tie, and all NaNs tie for last.

    CuPy sorts a vector of floats by its bits, which puts first a NaN whose sign is set.
    """
    if x.dtype.kind != "f":
        return x.view("uint8") if x.dtype.kind == "b" else x
    bits = x.view(f"int{8 * x.dtype.itemsize}")
    last = np.iinfo(bits.dtype).max
    return xp.where(xp.isnan(x), last, xp.where(bits < 0, -(bits & last), bits))


def _argsort(device: Device, op: Any, x: Any, axis: Any) -> list[Any]:
    if not x.size:
        return [x]
    return [device.xp.argsort(_keys(device.xp, x), int(device.download(axis)), kind="stable")]


def _sort(device: Device, op: Sort, x: Any, axis: Any) -> list[Any]:
    if not x.size:
        return [x]
    xp, axis = device.xp, int(device.download(axis))
    if x.dtype.kind != "f":
        return [xp.sort(_keys(xp, x), axis, kind="stable")]
    return [xp.take_along_axis(x, xp.argsort(_keys(xp, x), axis, kind="stable"), axis)]


def _row_order(device: Device, op: RowOrder, x: Any) -> list[Any]:
    xp = device.xp
    return [xp.lexsort(_keys(xp, x).T[::-1]) if x.size else xp.arange(len(x))]


def _topk(device: Device, op: TopK, x: Any, k: Any) -> list[Any]:
    keys, k = _keys(device.xp, x), int(device.download(k))
    places = device.xp.argsort(~keys if k > 0 else keys, kind="stable")[: abs(k)]
    return [x[places], places]


def _cumsum(device: Device, op: Running, x: Any) -> list[Any]:
    """In 64 bits. Storing the result rounds it, or wraps it."""
    return [device.xp.cumsum(x, dtype=f"{x.dtype.kind}8") if x.size else x]


# For a class of ops, a function of the device, the op and its arrays that returns the outputs.
# An output may have any shape and dtype that can be copied into the op's, item by item.
LIBRARY: dict[type, Callable[..., Sequence[Any]]] = {
    Sort: _sort,
    ArgSort: _argsort,
    RowOrder: _row_order,
    Nonzero: lambda device, op, mask, count: [device.xp.flatnonzero(mask)],
    TopK: _topk,
    Running: _cumsum,
    **FACTORISATIONS,
}


def is_for_library(node: Apply) -> bool:
    """A routine has a thread for each row, so it would leave a vector to a single one.

    Running products stay in order even so, as regrouping them would change what overflows.
    """
    if isinstance(node.op, Running | TopK):
        return node.inputs[0].ndim == 1 and node.op != Running("multiply")
    return type(node.op) in LIBRARY


def strided(xp: Any, flat: Any, start: int, shape: Sequence[int], steps: Sequence[int]) -> Any:
    """A view, made with positive steps and then flipped."""
    lowest = start + sum(step * (n - 1) for step, n in zip(steps, shape, strict=True) if step < 0)
    strides = tuple(abs(step) * flat.dtype.itemsize for step in steps)
    view = xp.lib.stride_tricks.as_strided(flat[lowest:], tuple(shape), strides)
    return view[tuple(slice(None, None, -1 if step < 0 else 1) for step in steps)]
