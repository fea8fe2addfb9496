"""Keeps Python's cycle collector from walking a large graph again and again while it grows."""

from __future__ import annotations

import functools
import gc
import os
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_pauses: set[object] = set()


def _end_pauses() -> None:
    if _pauses:
        _pauses.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):  # The thread that would end a pause is not in the child.
    os.register_at_fork(after_in_child=_end_pauses)


def with_gc_paused(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Of calls that overlap, the one that paused the collector starts it again."""

    @functools.wraps(function)
    def paused(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        if not gc.isenabled():
            return function(*arguments, **keywords)
        pause = object()
        try:
            _pauses.add(pause)
            gc.disable()
            return function(*arguments, **keywords)
        finally:
            gc.enable()
            _pauses.discard(pause)

    return paused
