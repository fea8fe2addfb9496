"""Sorting of one row, with NaN last."""

from symgrad.core.sizes import Size
from symgrad.core.types import is_float
from symgrad.dialect.memory import Pointer, dtype_of, load, store
from symgrad.dialect.primitives import across_lanes, first_lanes, int64, lane_numbers, where
from symgrad.dialect.source import numba_function, numba_subroutine
from symgrad.dialect.value import Value, splat
from symgrad.ir.routines import DeviceArray, Needs, routine
from symgrad.routines import _keys
from symgrad.routines._keys import key_dtype, key_lanes, library_keys, scratch_for_keys
from symgrad.routines._lanes import bit_length, greater, lesser
from symgrad.routines._library import ArrayLibrary
from symgrad.routines._merge_sort import sort_keys

_SIGN = -(2**63)


def scratch_for(count: Size) -> list[tuple[str, Size]]:
    return [("int64", 4 * count + 1024)]


@routine(lambda dtype, count: Needs(40 * count, scratch_for(count)))
def sort(x: Pointer, out: Pointer, count: int, scratch: Pointer) -> int:
    keys, lanes = scratch_for_keys(scratch, key_dtype(x)), key_lanes(x)
    for at in range(0, count, lanes):
        store(keys, at, lanes, _keys.to_key(load(x, at, first_lanes(count - at, lanes))))
    keys = sort_keys(keys, count)
    for at in range(0, count, lanes):
        items = _keys.from_key(load(keys, at, lanes), dtype_of(x))
        store(out, at, first_lanes(count - at, lanes), items)
    return _restore_zeros(x, out, keys, count) if _has_signed_zeros(x) else 0


def _has_signed_zeros(x: Pointer) -> bool:
    return is_float(x.dtype)


@numba_function
def _restore_zeros(x: Pointer, out: Pointer, keys: Pointer, count: int) -> int:
    """-0.0, whose key is -1, has been put before 0.0, but a stable sort keeps their order."""
    start, stop = 0, count
    while start < stop:
        middle = (start + stop) // 2
        is_below = keys[middle] < -1
        start, stop = where(is_below, middle + 1, start), where(is_below, stop, middle)
    if start < count and keys[start] == -1:
        for at in range(count):
            if (x[at] == 0) & (start < count):
                out[start], start = x[at], start + 1
    return 0


@routine(sort.needs)
def argsort(x: Pointer, positions: Pointer, count: int, scratch: Pointer) -> int:
    """Equal items keep their order."""
    keys, lanes = scratch_for_keys(scratch, int64), key_lanes(scratch)
    for at in range(0, count, lanes):
        live = first_lanes(count - at, lanes)
        store(keys, at, lanes, int64(_keys.to_tying_key(load(x, at, live))))
        store(positions, at, live, lane_numbers(lanes) + at)
    return sort_positions(x, key_dtype(x)(0), positions, keys, count) if count > 1 else 0


@numba_subroutine
def sort_positions(x: Pointer, flip: Value, positions: Pointer, words: Pointer, count: int) -> int:
    """Reorder rising positions, below 2**32, by the tying keys of `x` with `flip`'s bits inverted.

    `words` comes with those keys in it. Each gets its position in its low bits, and is sorted.
    """
    lanes = key_lanes(words)
    low = high = splat(words[0], lanes)
    for at in range(0, count, lanes):
        key = where(first_lanes(count - at, lanes), load(words, at, lanes), low)
        low, high = lesser(low, key), greater(high, key)
    least, shift = across_lanes(lesser, low), bit_length(positions[count - 1])
    dropped = greater(bit_length(across_lanes(greater, high) - least) + shift - 64, 0)
    for at in range(0, count, lanes):
        key = (load(words, at, lanes) - least) >> dropped
        position = load(positions, at, first_lanes(count - at, lanes))
        store(words, at, lanes, (key << shift ^ _SIGN) | position)
    _sort_into(words, positions, count)

    # Keys too wide to share a word lost their low bits, and those that then tied are sorted again.
    start, mask = 0, (1 << shift) - 1
    for stop in range(1, count + 1 if dropped else 0):
        if stop < count and (positions[stop] ^ positions[start]) >> shift == 0:
            continue
        if stop - start > 1:
            rising = True
            for at in range(stop - start):
                index = positions[start + at] & mask
                lost = (int64(_keys.to_tying_key(x[index]) ^ flip) - least) & ((1 << dropped) - 1)
                words[at] = (lost << shift ^ _SIGN) | index
                rising &= words[greater(at - 1, 0)] <= words[at]
            if not rising:
                _sort_into(words, positions + start, stop - start)
        start = stop
    for at in range(0, count, lanes):
        live = first_lanes(count - at, lanes)
        store(positions, at, live, load(positions, at, live) & mask)
    return 0


@numba_function
def _sort_into(words: Pointer, out: Pointer, count: int) -> int:
    ordered, lanes = sort_keys(words, count), key_lanes(words)
    for at in range(0, count, lanes):
        store(out, at, first_lanes(count - at, lanes), load(ordered, at, lanes))
    return 0


def argsort_by_library(
    library: ArrayLibrary, x: DeviceArray, axis: DeviceArray
) -> list[DeviceArray]:
    if not x.size:
        return [x]
    keys, along = library_keys(library, x), int(library.download(axis))
    return [library.xp.argsort(keys, along, kind="stable")]


def sort_by_library(library: ArrayLibrary, x: DeviceArray, axis: DeviceArray) -> list[DeviceArray]:
    if not x.size:
        return [x]
    xp, keys, along = library.xp, library_keys(library, x), int(library.download(axis))
    if x.dtype.kind != "f":
        return [xp.sort(keys, along, kind="stable")]
    return [xp.take_along_axis(x, xp.argsort(keys, along, kind="stable"), along)]
