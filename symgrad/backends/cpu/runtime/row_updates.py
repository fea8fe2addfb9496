"""Changes parts of shared variables in place, where nothing else could see that happen."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat

import numpy as np

from symgrad.backends.cpu.runtime.layout import DATA, LIST_ITEMS, SHAPE
from symgrad.backends.cpu.runtime.linking import Piece, address_of
from symgrad.core.shared import SharedVariable
from symgrad.dialect.memory import Pointer, call, words
from symgrad.dialect.primitives import int32
from symgrad.dialect.runtime_functions import runtime_function
from symgrad.dialect.value import Integer

_COPY = ctypes.cast(ctypes.memmove, ctypes.c_void_p).value
_OWNERS = 2  # The list, and the shared variable.


def _item(items: Pointer, index: Integer) -> Pointer:
    return words(words(items[LIST_ITEMS])[index])


@runtime_function
def _store(tables: Pointer, changes: Pointer, facts: Pointer, count: int, copy: int) -> int:
    """`changes` holds each one's starts and values. Returns 1 if a table is held elsewhere.

    For each change, `facts` has its table's index, and the bytes of an item and of a run. `copy`
    is `memmove`. Runs go in from the last, so of those with one start the first stays.
    """
    for change in range(count):
        if int32(_item(tables, facts[3 * change])[0]) != _OWNERS:  # Its reference count.
            return 1
    for change in range(count):
        starts, values = _item(changes, 2 * change), _item(changes, 2 * change + 1)
        data = _item(tables, facts[3 * change])[DATA]
        item_bytes, width = facts[3 * change + 1], facts[3 * change + 2]
        runs = words(starts[SHAPE])[0]
        for done in range(runs):  # A traced loop counts only upwards.
            run = runs - 1 - done
            target = data + words(starts[DATA])[run] * item_bytes
            call(copy, target, values[DATA] + run * width, width)
    return 0


@functools.cache
def _native() -> Callable[..., int]:
    address = address_of(Piece(f"{__name__}._store", ("int64*",) * 3 + ("int64",) * 2))
    lists, word = [ctypes.py_object] * 2, ctypes.c_int64
    return ctypes.PYFUNCTYPE(word, *lists, ctypes.c_void_p, word, word)(address)


def _own(table: object) -> np.ndarray:
    if type(table) is np.ndarray and table.flags.owndata and table.flags.carray:
        return table
    return np.array(table, order="C")


def store_rows(
    variables: Iterable[SharedVariable],
    tables: list[np.ndarray],
    targets: list[int],
    changes: list[np.ndarray],
    rest: Iterator[None],
) -> None:
    """Gives each variable its table, with the changes made, and then runs through `rest`.

    Each of `targets` is the index of a table, and goes with two arrays of `changes`.
    A table that something besides the list and its variable holds, such as a caller who borrowed
    it or a call under way, is copied first. No bytecode runs between the stores, and they keep the
    GIL, so neither Ctrl-C nor another thread comes between them.
    """
    tables[:] = map(_own, tables)
    facts: list[int] = []
    for target, starts, values in zip(targets, changes[::2], changes[1::2], strict=True):
        facts += target, values.itemsize, values.nbytes // max(len(starts), 1)
    described = (ctypes.c_int64 * len(facts))(*facts)
    store = functools.partial(_native(), tables, changes, described, len(targets))
    while True:
        assignments = map(setattr, variables, repeat("storage"), tables)
        # Only `store` gives anything true: it has refused, and `rest` is then not begun.
        if not any(chain(assignments, map(store, [_COPY]), rest)):
            return
        tables[:] = map(np.array, tables)
