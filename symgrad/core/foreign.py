"""NumPy arrays from other libraries' containers, some of which can mark an item as missing."""

from __future__ import annotations

import sys
from collections import deque
from types import ModuleType
from typing import Any

import numpy as np

from symgrad.core.casting import cast_array
from symgrad.core.source_line import current_line
from symgrad.core.types import is_integer

_PYTHON_NUMBERS = frozenset([bool, int, float])


class MissingItemsError(TypeError):
    """`np.asarray` would have put a number in the place of a missing item."""


def to_numpy(value: object, subject: str, dtype: str | None = None) -> np.ndarray:
    """As `np.asarray`, but it refuses masks and missing items, and takes any table of numbers."""
    if type(value) is np.ndarray and (dtype is None or value.dtype == dtype):
        return value
    return np.asarray(_plain(value, subject, dtype), dtype)


def _plain(value: object, subject: str, dtype: str | None) -> object:
    """Python numbers stay as they are, so NumPy refuses one that the dtype cannot hold."""
    if type(value) in _PYTHON_NUMBERS or isinstance(value, range):
        return value
    if isinstance(value, list | tuple | deque):
        if _PYTHON_NUMBERS.issuperset(map(type, value)):
            return value
        return [_plain(item, subject, dtype) for item in value]
    array = value if isinstance(value, np.generic) else _complete(value, subject)
    if dtype is not None and is_integer(dtype) and array.dtype.kind == "f":
        return cast_array(array, dtype)
    return array


def _complete(value: object, subject: str) -> np.ndarray:
    if hasattr(value, "__pandas_priority__") and (pandas := sys.modules.get("pandas")):
        value = _from_pandas(value, subject, pandas)
    array = np.asanyarray(value)
    # The first test spares plain arrays the import of `np.ma`.
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise _mask_error(subject)
    return array


def _mask_error(subject: str) -> MissingItemsError:
    return MissingItemsError(
        f"{subject} is or holds a masked array, and its hidden items would count as data: "
        "fill them first, as in np.ma.filled(array, 0)"
    )


def refuse_masked_caller(subject: str) -> None:
    """`masked * x` does not defer to x, but converts it, so only the stack shows the cause."""
    if (masked := sys.modules.get("numpy.ma.core")) and current_line().file == masked.__file__:
        raise _mask_error(subject)


def _from_pandas(value: Any, subject: str, pandas: ModuleType) -> Any:
    """Columns of several kinds, or of a nullable kind, would become an array of objects."""
    if isinstance(value, pandas.DataFrame):
        kinds = set(value.dtypes)
        if len(kinds) <= 1 and all(isinstance(kind, np.dtype) for kind in kinds):
            return value
        columns = [to_numpy(x, f"column {name!r} of {subject}") for name, x in value.items()]
        return np.stack(columns, axis=1) if all(x.dtype.kind in "biuf" for x in columns) else value
    dtype: Any = getattr(value, "dtype", None)
    if getattr(dtype, "na_value", None) is not pandas.NA:
        return value
    if pandas.isna(value).any():
        raise MissingItemsError(
            f"{subject} has a missing item: fill it first with fillna, or drop it with dropna"
        )
    return value.to_numpy(getattr(dtype, "numpy_dtype", None))
