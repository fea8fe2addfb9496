"""Update locks: whatever changes a shared variable holds its lock, so that no change is lost."""

from __future__ import annotations

import functools
import operator
import os
import time
import weakref
from _thread import RLock
from collections import deque
from collections.abc import Callable
from itertools import compress, repeat
from typing import TypeVar

_Values = TypeVar("_Values")
_Result = TypeVar("_Result")
_PAUSE_SECONDS = 0.001
_WITHOUT_BLOCKING = repeat(False)


class UpdateLock:
    """It is reentrant, since an Op or a signal handler may set a variable during a call."""

    def __init__(self) -> None:
        self.mutex = RLock()
        _every_lock.add(self)

    def __reduce__(self) -> tuple[type[UpdateLock], tuple[()]]:
        return UpdateLock, ()


_every_lock: weakref.WeakSet[UpdateLock] = weakref.WeakSet()
_awaited: dict[object, list[UpdateLock]] = {}  # What each `with_priority` under way needs.
_mutex_of = operator.attrgetter("mutex")


def _renew_locks() -> None:
    """A forked child lacks the threads that would release them."""
    _awaited.clear()
    for lock in _every_lock:
        lock.mutex = RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def _holding(locks: list[UpdateLock], work: Callable[..., _Result], *arguments: object) -> _Result:
    """It waits for one mutex at a time, and holds no other meanwhile, or it could deadlock."""
    mutexes = [*map(_mutex_of, locks)]
    busy = mutexes[0]
    while True:
        # Ctrl-C arrives between bytecodes. None runs between taking a mutex and noting it, or
        # between two releases, so no mutex is left held.
        held: list[RLock] = []
        releases = map(RLock.release, held)
        with busy:
            try:
                held.extend(compress(mutexes, map(RLock.acquire, mutexes, _WITHOUT_BLOCKING)))
                if len(held) == len(mutexes):
                    return work(*arguments)
            finally:
                deque(releases, 0)
        busy = set(mutexes).difference(held).pop()


def _after_waiters(
    locks: list[UpdateLock], call: Callable[[_Values], _Result], values: _Values
) -> _Result:
    # Python's locks are not fair: a loop of calls would take them back before a waiter woke up.
    if _awaited and not all(map(set(locks).isdisjoint, [*_awaited.values()])):
        time.sleep(_PAUSE_SECONDS)
    return _holding(locks, call, values)


def locked(
    call: Callable[[_Values], _Result], locks: list[UpdateLock]
) -> Callable[[_Values], _Result]:
    """`call`, made to hold the locks while it runs."""
    return functools.partial(_after_waiters, locks, call) if locks else call


def with_priority(work: Callable[[], None], locks: list[UpdateLock]) -> None:
    """Do brief work under the locks. It waits for calls under way, and later ones let it in."""
    ticket = object()
    try:
        _awaited[ticket] = locks
        return _holding(locks, work) if locks else work()
    finally:
        _awaited.pop(ticket, None)
