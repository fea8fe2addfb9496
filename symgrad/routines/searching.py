"""Routines that find indices. They stay in bounds whatever the data."""

from symgrad.dialect.memory import Pointer
from symgrad.dialect.primitives import int64
from symgrad.dialect.source import numba_function
from symgrad.ir.routines import DeviceArray, Needs, routine
from symgrad.routines._keys import is_less, library_keys, to_tying_key
from symgrad.routines._lanes import lesser
from symgrad.routines._library import ArrayLibrary


@routine(lambda dtype, total, count: Needs(total))
def nonzero(mask: Pointer, indices: Pointer, total: int, count: int) -> int:
    """Writes every index, and keeps it if its item is true, so that no branch is mispredicted."""
    found = at = 0
    while found < count and at < total:
        indices[found] = at
        found += int64(mask[at])
        at += 1
    for rest in range(found, count):
        indices[rest] = 0
    return 0


def nonzero_by_library(library: ArrayLibrary, mask: DeviceArray, _: int) -> list[DeviceArray]:
    return [library.xp.flatnonzero(mask)]


SEARCHES = 16  # So many go in step, so that their reads of memory overlap.


@routine(lambda dtype, count, after_ties: Needs(32 * SEARCHES))
def search_sorted(
    ordered: Pointer, values: Pointer, out: Pointer, searches: int, count: int, after_ties: int
) -> int:
    for at in range(searches):
        out[at] = 0
    while count > 0:
        half = count >> 1
        for at in range(searches):
            key, middle = values[at], ordered[out[at] + half]
            is_later = is_less(middle, key) if after_ties == 0 else not is_less(key, middle)
            out[at] += (count - half) & -int64(is_later)
        count = half
    return 0


@numba_function
def _precedes(first: Pointer, second: Pointer, width: int) -> int:
    for at in range(width):
        left, right = to_tying_key(first[at]), to_tying_key(second[at])
        if left != right:
            return int64(left < right)
    return 0


@routine(lambda dtype, count, width: Needs(100 * count, [("int64", count)]))
def row_order(x: Pointer, order: Pointer, count: int, width: int, runs: Pointer) -> int:
    """A stable merge sort. `runs` holds `count` indices."""
    for at in range(count):
        order[at] = at
    span = 1
    while span < count:
        for at in range(count):
            runs[at] = order[at]
        for start in range(0, count, 2 * span):
            middle, stop = lesser(start + span, count), lesser(start + 2 * span, count)
            left, right = start, middle
            for at in range(start, stop):
                if left == middle or (
                    right < stop
                    and _precedes(x + runs[right] * width, x + runs[left] * width, width) != 0
                ):
                    order[at] = runs[right]
                    right += 1
                else:
                    order[at] = runs[left]
                    left += 1
        span *= 2
    return 0


def row_order_by_library(library: ArrayLibrary, x: DeviceArray) -> list[DeviceArray]:
    xp = library.xp
    return [xp.lexsort(library_keys(library, x).T[::-1]) if x.size else xp.arange(len(x))]
