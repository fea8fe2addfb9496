"""Integers that compare as the items of any dtype should, so that one sort serves them all."""

import numpy as np

from symgrad.core.types import is_float
from symgrad.dialect.machine import vector_bytes
from symgrad.dialect.memory import Pointer, address_of, pointer
from symgrad.dialect.primitives import Dtype, convert, int32, int64, reinterpret, where
from symgrad.dialect.value import Value
from symgrad.ir.routines import DeviceArray
from symgrad.routines._library import ArrayLibrary


def key_dtype(items: Value | Pointer) -> Dtype:
    return int64 if items.dtype.endswith("64") else int32


def key_lanes(items: Pointer) -> int:
    return vector_bytes() // np.dtype(key_dtype(items).name).itemsize


def last_key(items: Value | Pointer) -> int:
    return int(np.iinfo(key_dtype(items).name).max)


def scratch_for_keys(scratch: Pointer, dtype: Dtype) -> Pointer:
    """Skips up to 7 words, so that no vector straddles two cache lines."""
    return pointer((address_of(scratch) + 63) & -64, dtype)


def to_key(item: Value) -> Value:
    """Keeps all but the sign of a NaN, so -0.0 comes before 0.0."""
    if item.is_float:
        bits = reinterpret(item, key_dtype(item))
        return where(item == item, _mirror_negatives(bits), bits & last_key(item))
    key = key_dtype(item)(item)
    return key ^ ~last_key(item) if item.dtype in ("uint32", "uint64") else key


def from_key(key: Value, dtype: Dtype) -> Value:
    if is_float(dtype.name):
        return reinterpret(_mirror_negatives(key), dtype)
    return convert(key ^ ~last_key(key) if dtype.name in ("uint32", "uint64") else key, dtype.name)


def to_tying_key(item: Value) -> Value:
    """The two zeros have one key, and so have all NaNs."""
    if not item.is_float:
        return to_key(item)
    bits = reinterpret(item, key_dtype(item))
    return where(item == item, where(bits < 0, ~last_key(item) - bits, bits), last_key(item))


def _mirror_negatives(bits: Value) -> Value:
    return where(bits < 0, bits ^ last_key(bits), bits)


def is_less(left: Value, right: Value) -> Value:
    """The order of the tying keys, for routines on scalars. NaN is the largest."""
    return (left < right) | ((left == left) & (right != right))


def library_keys(library: ArrayLibrary, x: DeviceArray) -> DeviceArray:
    """The tying keys of a whole array.

    CuPy sorts a vector of floats by its bits, which puts first a NaN whose sign is set.
    """
    if x.dtype.kind != "f":
        return x.view("uint8") if x.dtype.kind == "b" else x
    xp, bits = library.xp, x.view(f"int{8 * x.dtype.itemsize}")
    last = np.iinfo(bits.dtype).max
    return xp.where(xp.isnan(x), last, xp.where(bits < 0, -(bits & last), bits))
