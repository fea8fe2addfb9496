"""Writes rows into tables, all or none, without letting go of the GIL."""

from typing import Any

from symgrad.backends.cpu.runtime.layout import DATA, LIST_ITEMS, SHAPE
from symgrad.dialect.memory import call, words
from symgrad.dialect.primitives import int32
from symgrad.dialect.source import numba_function

_OWNERS = 2  # The list, and the shared variable.


def _item(items: Any, index: Any) -> Any:
    return words(words(items[LIST_ITEMS])[index])


@numba_function
def store(tables: Any, changes: Any, row_bytes: Any, count: int, copy: int) -> int:
    """`changes` holds each table's places and rows. Returns 1 if a table is held elsewhere.

    `copy` is `memmove`. Rows go in from the last, so of a repeated place the first stays.
    """
    for table in range(count):
        if int32(_item(tables, table)[0]) != _OWNERS:  # Its reference count.
            return 1
    for table in range(count):
        indices, rows = _item(changes, 2 * table), _item(changes, 2 * table + 1)
        width = row_bytes[table]
        for row in range(words(indices[SHAPE])[0] - 1, -1, -1):
            target = _item(tables, table)[DATA] + words(indices[DATA])[row] * width
            call(copy, target, rows[DATA] + row * width, width)
    return 0
