"""`astype`, with one answer on every processor for a float that an integer cannot hold."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

from symgrad.core.types import is_integer


def cast_array(array: Any, dtype: str, xp: ModuleType = np) -> np.ndarray:
    """A new array of the dtype. `xp` is the array's library. Kernels follow the same rule.

    A float is truncated to int32, or to int64 for uint32 and the 64-bit dtypes. If it does not fit
    that, or is NaN, it becomes the least such integer, as on x86. The integer then wraps.
    """
    with np.errstate(all="ignore"):
        if array.dtype.kind != "f" or not is_integer(dtype):
            return array.astype(dtype)
        if array.dtype.itemsize < 4:  # The limits are infinite in float16.
            array = array.astype("float32")
        if dtype == "uint64":  # Its upper half is moved down into the range of int64, and back.
            is_upper = array >= 2.0**63
            lower = _truncated(xp.where(is_upper, array - 2.0**63, array), "int64", xp)
            return xp.where(is_upper, lower ^ -(2**63), lower).astype(dtype)
        wide = "int64" if dtype in ("int64", "uint32") else "int32"
        return _truncated(array, wide, xp).astype(dtype)


def _truncated(array: np.ndarray, dtype: str, xp: ModuleType) -> np.ndarray:
    least = float(np.iinfo(dtype).min)
    return xp.where(abs(array) < -least, array, least).astype(dtype)
