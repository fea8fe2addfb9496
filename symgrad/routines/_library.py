"""A device's array library, and what its factorisations share to keep the CPU's errors and NaNs."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Protocol, TypeVar

import numpy as np

from symgrad.ir.routines import DeviceArray

_Result = TypeVar("_Result")
NO_CONVERGENCE = "the iteration did not converge"


class ArrayLibrary(Protocol):
    """A device's own arrays and functions. `xp` is a module with NumPy's names, such as CuPy."""

    xp: ModuleType

    def upload(self, array: np.ndarray) -> DeviceArray: ...
    def download(self, array: DeviceArray) -> np.ndarray: ...
    def raising_linalg_errors(self) -> AbstractContextManager[object]: ...
    def lu_factor(self, a: DeviceArray) -> tuple[DeviceArray, DeviceArray]: ...
    def solve_triangular(
        self, a: DeviceArray, b: DeviceArray, lower: bool, unit_diagonal: bool
    ) -> DeviceArray: ...


def stacked(a: DeviceArray) -> DeviceArray:
    return a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:])


def unstacked(a: DeviceArray) -> DeviceArray:
    """One matrix without its batch axes, since cuSOLVER's batched calls suit only small ones."""
    stack = stacked(a)
    return stack[0] if len(stack) == 1 else stack


def checked(
    library: ArrayLibrary, message: str, function: Callable[[DeviceArray], _Result], a: DeviceArray
) -> _Result:
    try:
        with library.raising_linalg_errors():
            return function(a)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(message) from None


def nan_unless_finite(
    library: ArrayLibrary,
    function: Callable[[DeviceArray], DeviceArray | tuple[DeviceArray, ...]],
    a: DeviceArray,
) -> list[DeviceArray]:
    xp, a = library.xp, stacked(a)
    is_finite = xp.isfinite(a).all(axis=(1, 2))
    finite = unstacked(xp.where(is_finite[:, None, None], a, 0))
    results = checked(library, NO_CONVERGENCE, function, finite)
    return [
        xp.where(is_finite[:, None], item.reshape(len(a), item.size // max(len(a), 1)), math.nan)
        for item in (results if isinstance(results, tuple) else [results])
    ]
