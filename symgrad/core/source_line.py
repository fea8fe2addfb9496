"""The line of the user's program that made a node, or that a warning is about."""

from __future__ import annotations

import linecache
import os
import sys
import warnings
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = {"symgrad", "numpy", "scipy", "collections", "weakref"}


class SourceLine(NamedTuple):
    file: str
    number: int
    in_gradient: bool = False

    def __str__(self) -> str:
        prefix = "the gradient of " if self.in_gradient else ""
        location = f'{prefix}"{self.file}", line {self.number}'
        text = linecache.getline(self.file, self.number).strip()
        return f"{location}: {text}" if text else location


_inherited: ContextVar[SourceLine | None] = ContextVar("inherited", default=None)


def current_line() -> SourceLine:
    if line := _inherited.get():
        return line
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)


def is_inheriting() -> bool:
    return _inherited.get() is not None


def is_users(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES


def users_line() -> SourceLine:
    """Unlike `current_line`, it also looks past NumPy's and SciPy's own Python code."""
    frame = sys._getframe(1)
    while frame.f_back and not is_users(frame):
        frame = frame.f_back
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)


def warn(message: str) -> None:
    """A warning at the user's line, however many of our own calls lie between."""
    frame, level = sys._getframe(1), 2
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class inheriting:
    """Nodes made inside, by a rewrite or a gradient rule, take this line."""

    # A class, since it is entered for every node, and `contextmanager` is several times slower.
    def __init__(self, line: SourceLine) -> None:
        self.line = line

    def __enter__(self) -> None:
        self.token = _inherited.set(self.line)

    def __exit__(self, *_: object) -> None:
        _inherited.reset(self.token)
