"""Work that must not be left half done: other libraries' imports, and their compilers' state."""

from __future__ import annotations

import functools
import importlib
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # Or a child would inherit locks that nobody will release.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@contextmanager
def undisturbed() -> Iterator[None]:
    """Ctrl-C, a fork, and such blocks in other threads all wait for the end of this one."""
    with _lock:
        handler = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(handler):
            yield
            return
        arrived: list[Any] = []
        signal.signal(signal.SIGINT, lambda *details: arrived.append(details))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, handler)
            if arrived:
                handler(*arrived[0])


@functools.cache
def imported(name: str) -> Any:
    """A module that is too slow to import before it is needed."""
    with undisturbed():
        return importlib.import_module(name)
