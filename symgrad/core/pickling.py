"""Hands a pickler a graph's nodes oldest first, so that it never recurses, and each only once."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

_thread = threading.local()


class _Ledger:
    """The variables that one pickler has met. Only that pickler's memo keeps it alive.

    A pickler reduces an object once, so one that reduces a ledger has not seen it before.
    """

    def __init__(self) -> None:
        self.variables: set[object] = set()
        self.is_new = True
        _thread.ledger = weakref.ref(self)

    def __reduce__(self) -> tuple[object, ...]:
        if self.is_new:
            self.is_new = False
            return tuple, ()
        return tuple, ([_Ledger()],)


class _Later:
    """A list that is made only when the pickler gets to it."""

    def __init__(self, make: Callable[[], Sequence[object]]) -> None:
        self.make = make

    def __reduce__(self) -> tuple[object, ...]:
        return list, (self.make(),)


def _ledger() -> _Ledger:
    return getattr(_thread, "ledger", lambda: None)() or _Ledger()


def preceded(make: Callable[[set[Any]], Sequence[object]]) -> tuple[_Ledger, _Later]:
    """To be pickled before a variable: the nodes that `make` gives for the variables met so far."""
    return _ledger(), _Later(lambda: make(_ledger().variables))


def met(variables: Iterable[object]) -> None:
    _ledger().variables.update(variables)
