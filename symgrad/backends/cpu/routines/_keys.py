"""Integers that compare as the items of any dtype should, so that one sort serves them all."""

from typing import Any

import numpy as np

from symgrad.backends.dialect.machine import VECTOR_BYTES
from symgrad.backends.dialect.memory import Pointer, address_of, pointer
from symgrad.backends.dialect.primitives import Dtype, convert, int32, int64, reinterpret, where
from symgrad.backends.dialect.value import Value


def key_dtype(items: Value | Pointer) -> Dtype:
    return int64 if items.dtype.endswith("64") else int32


def key_lanes(items: Pointer) -> int:
    return VECTOR_BYTES // np.dtype(key_dtype(items).name).itemsize


def last_key(items: Value | Pointer) -> int:
    return int(np.iinfo(key_dtype(items).name).max)


def room_for_keys(scratch: Pointer, dtype: Dtype) -> Any:
    """Skips up to 7 words, so that no vector straddles two cache lines."""
    return pointer((address_of(scratch) + 63) & -64, dtype)


def to_key(item: Value) -> Any:
    """Keeps all but the sign of a NaN, so -0.0 comes before 0.0."""
    if item.is_float:
        bits = reinterpret(item, key_dtype(item))
        return where(item == item, _mirror_negatives(bits), bits & last_key(item))
    key = key_dtype(item)(item)
    return key ^ ~last_key(item) if item.dtype in ("uint32", "uint64") else key


def from_key(key: Value, dtype: Dtype) -> Any:
    if dtype.name.startswith("float"):
        return reinterpret(_mirror_negatives(key), dtype)
    return convert(key ^ ~last_key(key) if dtype.name in ("uint32", "uint64") else key, dtype.name)


def to_tying_key(item: Value) -> Any:
    """The two zeros have one key, and so have all NaNs."""
    if not item.is_float:
        return to_key(item)
    bits = reinterpret(item, key_dtype(item))
    return where(item == item, where(bits < 0, ~last_key(item) - bits, bits), last_key(item))


def _mirror_negatives(bits: Value) -> Value:
    return where(bits < 0, bits ^ last_key(bits), bits)
