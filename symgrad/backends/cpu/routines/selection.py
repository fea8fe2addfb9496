"""The most extreme items of one row. `scratch` has room for 4 * count + 1024 words."""

from typing import Any

from symgrad.backends.cpu.routines._keys import (
    key_dtype,
    key_lanes,
    last_key,
    room_for_keys,
    to_tying_key,
)
from symgrad.backends.cpu.routines._lanes import bit_length, lesser
from symgrad.backends.cpu.routines._merge_sort import block_length, sort_keys
from symgrad.backends.cpu.routines.sorting import sort_positions
from symgrad.backends.dialect.memory import load, store
from symgrad.backends.dialect.primitives import first_lanes, int64, lane_bits, where
from symgrad.backends.dialect.source import numba_function


@numba_function
def topk(x: Any, positions: Any, count: int, k: int, scratch: Any) -> int:
    """The positions of the k largest items, or of the -k smallest, with the most extreme first.

    Ties go to the lower position, and NaN is largest. Only items that pass a bound are sorted.
    """
    # Inverted keys make the largest items the least.
    flip, wanted = key_dtype(x)(where(k > 0, -1, 0)), where(k > 0, k, -k)
    bound = _bound(x, count, wanted, flip, scratch)
    keys, lanes, found = room_for_keys(scratch + count, int64), key_lanes(x), 0
    for at in range(0, count, lanes):
        live = first_lanes(count - at, lanes)
        key = to_tying_key(load(x, at, live)) ^ flip
        passed = lane_bits(live & (key <= bound))
        if passed:
            if found >= wanted:  # A tie with the bound would lose to all those found so far.
                passed &= lane_bits(key < bound)
            while passed:
                position = at + bit_length(passed & -passed) - 1
                scratch[found], keys[found] = position, int64(to_tying_key(x[position]) ^ flip)
                found, passed = found + 1, passed & (passed - 1)
    sort_positions(x, flip, scratch, keys, found)
    for at in range(wanted):
        positions[at] = scratch[at]
    return 0


@numba_function
def _bound(x: Any, count: int, wanted: int, flip: Any, scratch: Any) -> Any:
    """A key that at least `wanted` keys do not exceed, and seldom many more.

    Items are dealt into groups, and the bound is chosen from among the groups' least keys.
    """
    block, lanes = block_length(scratch), key_lanes(x)
    groups = (2 * wanted + block - 1) & -block
    if groups >= count:
        return key_dtype(x)(last_key(x))
    least = room_for_keys(scratch, key_dtype(x))
    for at in range(0, groups, lanes):
        store(least, at, lanes, last_key(x))
    group = 0
    for at in range(0, count - lanes + 1, lanes):
        key = to_tying_key(load(x, at, lanes)) ^ flip
        store(least, group, lanes, lesser(load(least, group, lanes), key))
        group = where(group + lanes < groups, group + lanes, 0)
    # Widened, so that one sort is compiled and not two.
    words = room_for_keys(scratch + groups, int64)
    for at in range(0, groups, lanes):
        store(words, at, lanes, int64(load(least, at, lanes)))
    return key_dtype(x)(sort_keys(words, groups)[wanted - 1])
