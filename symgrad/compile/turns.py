"""Calls that update one shared variable take turns, so that no update is lost."""

from __future__ import annotations

import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from symgrad.core.shared import SharedVariable

# Variables that are first updated together get one lock, so a call seldom takes a second.
_COUNT = 64
_locks: list[Any] = []
_places: weakref.WeakKeyDictionary[SharedVariable, int] = weakref.WeakKeyDictionary()
_serials = itertools.count()


def _renew_locks() -> None:
    _locks[:] = [threading.RLock() for _ in range(_COUNT)]


_renew_locks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def _holding(place: int, call: Callable[..., Any], argument: Any) -> Any:
    with _locks[place]:
        return call(argument)


def in_turn(call: Callable[..., Any], updated: Iterable[SharedVariable]) -> Callable[..., Any]:
    fresh = next(_serials) % _COUNT
    for place in sorted({_places.setdefault(variable, fresh) for variable in updated}):
        call = functools.partial(_holding, place, call)
    return call
