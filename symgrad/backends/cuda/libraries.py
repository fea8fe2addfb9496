"""What CuPy does: products, sorts and factorisations. NumPy can stand in for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from symgrad.ops.sorting import ArgSort, Sort

# For a class of ops, a function of the device, the op and its arrays that returns the outputs.
LIBRARY: dict[type, Callable[..., Sequence[Any]]] = {
    Sort: lambda device, op, x, axis: [
        device.xp.sort(x, int(device.download(axis)), kind="stable")
    ],
    ArgSort: lambda device, op, x, axis: [
        device.xp.argsort(x, int(device.download(axis)), kind="stable")
    ],
}


def strided(xp: Any, flat: Any, start: int, shape: Sequence[int], steps: Sequence[int]) -> Any:
    """A view, made with positive steps and then flipped."""
    lowest = start + sum(step * (n - 1) for step, n in zip(steps, shape, strict=True) if step < 0)
    strides = tuple(abs(step) * flat.dtype.itemsize for step in steps)
    view = xp.lib.stride_tricks.as_strided(flat[lowest:], tuple(shape), strides)
    return view[tuple(slice(None, None, -1 if step < 0 else 1) for step in steps)]
