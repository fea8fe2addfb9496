"""The most extreme items of one row."""

from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.dialect.memory import Pointer, load, store
from symgrad.dialect.primitives import first_lanes, int64, lane_bits, where
from symgrad.dialect.source import numba_function
from symgrad.dialect.value import Value
from symgrad.ir.routines import DeviceArray, Needs, routine
from symgrad.routines import _keys
from symgrad.routines._keys import is_less, key_dtype, key_lanes, last_key, to_tying_key
from symgrad.routines._lanes import bit_length, lesser
from symgrad.routines._library import ArrayLibrary
from symgrad.routines._merge_sort import block_length, sort_keys
from symgrad.routines.sorting import scratch_for, sort_positions


def _beats(x: Pointer, first: int, second: int, k: int) -> Value:
    """Whether one position comes before another in topk's result."""
    low, high = (x[second], x[first]) if k > 0 else (x[first], x[second])
    return is_less(low, high) | ((first < second) & (not is_less(high, low)))


def _sink(x: Pointer, heap: Pointer, size: int, hole: int, position: int, k: int) -> int:
    """Fills a hole in a heap of positions, in which each beats its parent."""
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        sibling = min(child + 1, size - 1)
        if _beats(x, heap[child], heap[sibling], k):
            child = sibling
        if _beats(x, heap[child], position, k):
            break
        heap[hole], hole = heap[child], child
    heap[hole] = position
    return 0


def _topk_by_heap(x: Pointer, positions: Pointer, count: int, k: int) -> int:
    """For a GPU's thread. The best so far are a heap, so most items cost one comparison."""
    wanted = abs(k)
    for at in range(wanted - 1, -1, -1):
        _sink(x, positions, wanted, at, at, k)
    for at in range(wanted, count):
        if _beats(x, at, positions[0], k):
            _sink(x, positions, wanted, 0, at, k)
    for size in range(wanted - 1, 0, -1):
        worst = positions[0]
        _sink(x, positions, size, 0, positions[size], k)
        positions[size] = worst
    return 0


def _needs(dtype: str, count: Size, k: Size) -> Needs:
    return Needs(4 * count + 40 * sizes.maximum(k, -k), scratch_for(count))


@routine(_needs, scalar_version=_topk_by_heap)
def topk(x: Pointer, positions: Pointer, count: int, k: int, scratch: Pointer) -> int:
    """The positions of the k largest items, or of the -k smallest, with the most extreme first.

    Ties go to the lower position, and NaN is largest. Only items that pass a bound are sorted.
    """
    # Inverted keys make the largest items the least.
    flip, wanted = key_dtype(x)(where(k > 0, -1, 0)), where(k > 0, k, -k)
    bound = _bound(x, count, wanted, flip, scratch)
    keys, lanes, found = _keys.scratch_for_keys(scratch + count, int64), key_lanes(x), 0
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
def _bound(x: Pointer, count: int, wanted: int, flip: Value, scratch: Pointer) -> Value:
    """A key that at least `wanted` keys do not exceed, and seldom many more.

    Items are dealt into groups, and the bound is chosen from among the groups' least keys.
    """
    block, lanes = block_length(scratch), key_lanes(x)
    groups = (2 * wanted + block - 1) & -block
    if groups >= count:
        return key_dtype(x)(last_key(x))
    least = _keys.scratch_for_keys(scratch, key_dtype(x))
    for at in range(0, groups, lanes):
        store(least, at, lanes, last_key(x))
    group = 0
    for at in range(0, count - lanes + 1, lanes):
        key = to_tying_key(load(x, at, lanes)) ^ flip
        store(least, group, lanes, lesser(load(least, group, lanes), key))
        group = where(group + lanes < groups, group + lanes, 0)
    # Widened, so that one sort is compiled and not two.
    words = _keys.scratch_for_keys(scratch + groups, int64)
    for at in range(0, groups, lanes):
        store(words, at, lanes, int64(load(least, at, lanes)))
    return key_dtype(x)(sort_keys(words, groups)[wanted - 1])


def topk_by_library(library: ArrayLibrary, x: DeviceArray, k: int) -> list[DeviceArray]:
    """Of a vector."""
    keys = _keys.library_keys(library, x)
    positions = library.xp.argsort(~keys if k > 0 else keys, kind="stable")[: abs(k)]
    return [x[positions], positions]
