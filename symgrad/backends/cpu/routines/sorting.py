"""Sorting of one row."""

from typing import Any

from symgrad.backends.dialect.source import numba_function


def _before(left: Any, right: Any) -> Any:
    return (left < right) | ((right != right) & (left == left))


@numba_function
def merge_sort(x: Any, positions: Any, count: int, scratch: Any, descending: int) -> int:
    for at in range(count):
        positions[at] = at
    width = 1
    while width < count:
        for at in range(count):
            scratch[at] = positions[at]
        for start in range(0, count - width, 2 * width):
            middle = start + width
            stop = middle + width if middle + width < count else count
            left, right = start, middle
            for at in range(start, stop):
                take = left == middle
                if left < middle and right < stop:
                    low, high = x[scratch[left]], x[scratch[right]]
                    take = _before(low, high) if descending else _before(high, low)
                positions[at] = scratch[right if take else left]
                right += 1 if take else 0
                left += 0 if take else 1
        width *= 2
    return 0


@numba_function
def argsort(x: Any, positions: Any, count: int, scratch: Any) -> int:
    return merge_sort(x, positions, count, scratch, 0)


@numba_function
def sort(x: Any, out: Any, count: int, scratch: Any) -> int:
    merge_sort(x, scratch + count, count, scratch, 0)
    for at in range(count):
        out[at] = x[scratch[count + at]]
    return 0
