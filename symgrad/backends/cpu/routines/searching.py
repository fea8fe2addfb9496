"""Routines that find places. They stay in bounds whatever the data."""

from typing import Any

from symgrad.backends.cpu.routines._keys import to_tying_key
from symgrad.backends.cpu.routines._lanes import lesser
from symgrad.backends.dialect.primitives import int64, where
from symgrad.backends.dialect.source import numba_function


@numba_function
def nonzero(mask: Any, places: Any, total: int, count: int) -> int:
    """Writes every place, and keeps it if its item is true, so that no branch is mispredicted."""
    found = at = 0
    while found < count and at < total:
        places[found] = at
        found += int64(mask[at])
        at += 1
    for rest in range(found, count):
        places[rest] = 0
    return 0


@numba_function
def place(ordered: Any, value: Any, out: Any, count: int, after_ties: int) -> int:
    key, low = to_tying_key(value[0]), 0
    while count > 0:
        half = count >> 1
        middle = to_tying_key(ordered[low + half])
        is_later = (middle < key) | ((middle == key) & (after_ties != 0))
        low = where(is_later, low + count - half, low)
        count = half
    out[0] = low
    return 0


@numba_function
def _precedes(first: Any, second: Any, width: int) -> int:
    for at in range(width):
        left, right = to_tying_key(first[at]), to_tying_key(second[at])
        if left != right:
            return int64(left < right)
    return 0


@numba_function
def row_order(x: Any, order: Any, count: int, width: int, runs: Any) -> int:
    """A stable merge sort. `runs` has room for `count` indices."""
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
