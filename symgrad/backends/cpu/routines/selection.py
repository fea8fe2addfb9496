"""The most extreme items of one row."""

from typing import Any

from symgrad.backends.cpu.routines.sorting import merge_sort
from symgrad.backends.dialect.source import numba_function


@numba_function
def topk(x: Any, positions: Any, count: int, k: int, scratch: Any) -> int:
    merge_sort(x, scratch + count, count, scratch, k > 0)
    for at in range(k if k > 0 else -k):
        positions[at] = scratch[count + at]
    return 0
