"""Keeps Ctrl-C, forks and threads from leaving imports, compilers and settings half changed."""

from __future__ import annotations

import functools
import importlib
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Value = TypeVar("_Value")
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # Or a child would inherit locks that nobody will release.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@contextmanager
def critical_section() -> Iterator[Sized]:
    """Ctrl-C, a fork, and such blocks in other threads all wait for the end of this one.

    It gives the interruptions that are waiting, so that a long block can end early.
    """
    arrived: list[Any] = []
    with _lock:
        handler = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(handler):
            yield arrived
            return
        signal.signal(signal.SIGINT, lambda *details: arrived.append(details))
        try:
            yield arrived
        finally:
            signal.signal(signal.SIGINT, handler)
            if arrived:
                handler(*arrived[0])


@functools.cache
def imported(name: str) -> ModuleType:
    """A module that is too slow to import before it is needed."""
    with critical_section():
        return importlib.import_module(name)


class LazyModule:
    """Stands for a module, and imports it when one of its names is first needed."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> object:
        return getattr(imported(self._name), attribute)


def deferred(module: str, name: str) -> Callable[..., Any]:
    """Stands for a function, and imports its module at the first call."""
    return lambda *arguments, **options: getattr(imported(module), name)(*arguments, **options)


def lazy_names(
    namespace: dict[str, Any], homes: dict[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. `homes` has the module of each name that waits."""

    def get(name: str) -> Any:
        if name not in homes:
            message = f"module {namespace['__name__']!r} has no attribute {name!r}"
            raise AttributeError(message, name=name)
        if homes[name] == f"{namespace['__name__']}.{name}":
            return importlib.import_module(homes[name])  # Within an import, a lock could deadlock.
        return namespace.setdefault(name, getattr(imported(homes[name]), name))

    return get, lambda: sorted({*namespace, *homes})


@contextmanager
def setting(variable: ContextVar[_Value], value: _Value) -> Iterator[_Value]:
    """Ctrl-C at either end of the block leaves it set, so use it below `in_own_context`."""
    token = variable.set(value)
    try:
        yield value
    finally:
        with suppress(ValueError):  # The block was abandoned, and its context is gone.
            variable.reset(token)


def in_own_context(function: Callable[_Parameters, _Value]) -> Callable[_Parameters, _Value]:
    """No setting outlives a call of it, however that ends."""

    @functools.wraps(function)
    def wrapper(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Value:
        return copy_context().run(function, *arguments, **keywords)

    return wrapper
