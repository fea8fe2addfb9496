"""Changes rows of shared variables in place, where nothing else could see that happen."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np

from symgrad.backends.cpu.runtime.linking import function_address
from symgrad.core.shared import SharedVariable

_COPY = ctypes.cast(ctypes.memmove, ctypes.c_void_p).value


@functools.cache
def _native() -> Any:
    address = function_address(f"{__package__}.row_stores.store", ("int64*",) * 3 + ("int64",) * 2)
    lists, word = [ctypes.py_object] * 2, ctypes.c_int64
    return ctypes.PYFUNCTYPE(word, *lists, ctypes.c_void_p, word, word)(address)


def _own(table: Any) -> np.ndarray:
    is_plain = type(table) is np.ndarray and table.flags.owndata and table.flags.carray
    return table if is_plain else np.array(table, order="C")


def store_rows(
    variables: Iterable[SharedVariable], tables: list[Any], changes: list[Any], rest: Iterator[None]
) -> None:
    """Gives each variable its table, with two of `changes` applied, and then runs through `rest`.

    A table that something besides the list and its variable holds, such as a caller who borrowed
    it or a call under way, is copied first. No bytecode runs between the stores, so neither Ctrl-C
    nor another thread comes between them.
    """
    tables[:] = map(_own, tables)
    widths = (ctypes.c_int64 * len(tables))(*(x.nbytes // max(len(x), 1) for x in tables))
    store = functools.partial(_native(), tables, changes, widths, len(tables))
    while True:
        assignments = map(setattr, variables, repeat("storage"), tables)
        # Only `store` gives anything true: it has refused, and `rest` is then not begun.
        if not any(chain(assignments, map(store, [_COPY]), rest)):
            return
        tables[:] = map(np.array, tables)
