"""Sorting of one row, with NaN last."""

import math
from typing import Any

from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.dialect.memory import Pointer, dtype_of, load, pointer, store
from symgrad.dialect.primitives import (
    Dtype,
    across_lanes,
    any_lane,
    first_lanes,
    float64,
    int64,
    lane_bits,
    lane_numbers,
    live_count,
    reinterpret,
    where,
)
from symgrad.dialect.source import numba_function, numba_subroutine
from symgrad.dialect.value import Value, splat
from symgrad.ir.routines import DeviceArray, Needs, routine
from symgrad.routines import _keys
from symgrad.routines._keys import key_dtype, key_lanes, library_keys, scratch_for_keys
from symgrad.routines._lanes import bit_length, greater, lesser
from symgrad.routines._library import ArrayLibrary
from symgrad.routines._merge_sort import sort_keys

_SIGN = -(2**63)
_FEW = 4
_STRIDE = 2654435761  # A prime, so that a sample falls in step with no pattern.
_SAMPLE, _PARTS, _LONG = 1024, 4, 2**15


def scratch_for(count: Size) -> list[tuple[str, Size]]:
    return [("int64", 4 * count + 1024)]


@routine(lambda dtype, count: Needs(40 * count, scratch_for(count)))
def sort(x: Pointer, out: Pointer, count: int, scratch: Pointer) -> int:
    return _sort(x, out, count, scratch)


@numba_function
def _sort(x: Pointer, out: Pointer, count: int, scratch: Pointer) -> int:
    if count <= _FEW:
        return _by_ranks(x, out, count)
    keys, lanes = scratch_for_keys(scratch, _sorted_as(x)), key_lanes(x)
    is_odd = first_lanes(0, lanes)
    for at in range(0, count, lanes):
        items = load(x, at, first_lanes(count - at, lanes))
        store(keys, at, lanes, _to_sorted(items))
        is_odd |= _is_ambiguous(items)
    keys = sort_keys(keys, count)
    for at in range(0, count, lanes):
        store(out, at, first_lanes(count - at, lanes), _from_sorted(load(keys, at, lanes), out))
    return _restore_ambiguous(x, out, count) if any_lane(is_odd) else 0


def _sorted_as(x: Pointer) -> Dtype:
    """AVX2 has a minimum of float64, but none of int64."""
    return float64 if x.dtype == "float64" else key_dtype(x)


def _to_sorted(items: Value) -> Value:
    return (
        where(items == items, items, math.inf) if items.dtype == "float64" else _keys.to_key(items)
    )


def _from_sorted(keys: Value, out: Pointer) -> Value:
    return keys if keys.is_float else _keys.from_key(keys, dtype_of(out))


def _is_ambiguous(items: Value) -> Value:
    """Whether an item is -0.0 or NaN, whose bits and order the keys do not keep."""
    if not items.is_float:
        return splat(False, items.lanes)
    return (items != items) | (reinterpret(items, key_dtype(items)) == ~_keys.last_key(items))


@numba_function
def _restore_ambiguous(x: Pointer, out: Pointer, count: int) -> int:
    """Puts the zeros and the NaNs in their first order, as a stable sort does."""
    zeros, nans = 0, count
    for at in range(count):
        zeros += int64(_keys.is_less(x[at], dtype_of(x)(0)))
        nans -= int64(x[at] != x[at])
    for at in range(count):
        if x[at] == dtype_of(x)(0):
            out[zeros], zeros = x[at], zeros + 1
        elif x[at] != x[at]:
            out[nans], nans = x[at], nans + 1
    return 0


@numba_function
def _by_ranks(x: Pointer, out: Pointer, count: int) -> int:
    """Each item goes after those that are less, and the equal ones before it. Nothing branches."""
    for at in range(count):
        key, rank = _keys.to_tying_key(x[at]), 0
        for other in range(count):
            rival = _keys.to_tying_key(x[other])
            rank += int64((rival < key) | ((rival == key) & (other < at)))
        out[rank] = x[at]
    return 0


@routine(sort.needs)
def argsort(x: Pointer, positions: Pointer, count: int, scratch: Pointer) -> int:
    return _argsort(x, positions, count, scratch)


@numba_function
def _argsort(x: Pointer, positions: Pointer, count: int, scratch: Pointer) -> int:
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


def parts_for(count: Size) -> Size:
    """The jobs that share one vector. Each reads all of it, so more would gain little."""
    return 1 + (_PARTS - 1) * sizes.at_most(_LONG, count)


def _part_needs(dtype: str, count: Size, parts: Size) -> Needs:
    return Needs(sizes.floor_divide(40 * count, parts), [("int64", 4 * count + 3 * _SAMPLE)])


@numba_function
def _select(x: Pointer, count: int, part: int, parts: int, positions: Pointer) -> tuple[int, int]:
    """Lists the items between two quantiles of a sample. Returns how many are lower, and listed."""
    keys, lanes = scratch_for_keys(positions, key_dtype(x)), key_lanes(x)
    for at in range(_SAMPLE):
        keys[at] = _keys.to_tying_key(x[at * _STRIDE % count])
    keys = sort_keys(keys, int64(_SAMPLE))
    low, high = keys[_SAMPLE * part // parts], keys[_SAMPLE * (part + 1) // parts % _SAMPLE]
    below: Any = 0
    taken = 0
    for start in range(0, count, 64):
        bits: Any = 0
        for at in range(start, lesser(start + 64, count), lanes):
            live = first_lanes(count - at, lanes)
            key = _keys.to_tying_key(load(x, at, live))
            is_below = live & (key <= low) & (part > 0)
            below += live_count(is_below)
            bits |= (
                lane_bits(live & ~is_below & ((key <= high) | (part + 1 == parts))) << at - start
            )
        while bits != 0:
            positions[taken], taken = start + bit_length(bits & -bits) - 1, taken + 1
            bits &= bits - 1
    return below, taken


@routine(_part_needs)
def sort_part(x: Pointer, out: Pointer, part: int, count: int, parts: int, scratch: Pointer) -> int:
    """Sorts one range of values, which is work that threads can share."""
    if parts > 1:
        below, count = _select(x, count, part, parts, scratch)
        own = pointer(scratch + count, dtype_of(x))
        for at in range(count):
            own[at] = x[scratch[at]]
        x, out, scratch = own, out + below, scratch + 2 * count
    return _sort(x, out, count, scratch)


@routine(_part_needs)
def argsort_part(
    x: Pointer, out: Pointer, part: int, count: int, parts: int, scratch: Pointer
) -> int:
    if parts == 1:
        return _argsort(x, out, count, scratch)
    below, taken = _select(x, count, part, parts, scratch)
    keys, positions = scratch_for_keys(scratch + taken, int64), out + below
    for at in range(taken):
        keys[at], positions[at] = int64(_keys.to_tying_key(x[scratch[at]])), scratch[at]
    return sort_positions(x, key_dtype(x)(0), positions, keys, taken) if taken > 1 else 0


def argsort_by_library(library: ArrayLibrary, x: DeviceArray, axis: int) -> list[DeviceArray]:
    if not x.size:
        return [x]
    return [library.xp.argsort(library_keys(library, x), axis, kind="stable")]


def sort_by_library(library: ArrayLibrary, x: DeviceArray, axis: int) -> list[DeviceArray]:
    if not x.size:
        return [x]
    xp, keys = library.xp, library_keys(library, x)
    if x.dtype.kind != "f":
        return [xp.sort(keys, axis, kind="stable")]
    return [xp.take_along_axis(x, xp.argsort(keys, axis, kind="stable"), axis)]
