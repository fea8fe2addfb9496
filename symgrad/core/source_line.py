"""The line of the user's program that made a node."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class SourceLine(NamedTuple):
    file: str
    number: int
    in_gradient: bool = False

    def __str__(self) -> str:
        place = f'{"the gradient of " * self.in_gradient}"{self.file}", line {self.number}'
        text = linecache.getline(self.file, self.number).strip()
        return f"{place}: {text}" if text else place


_inherited: ContextVar[SourceLine | None] = ContextVar("inherited", default=None)


def current_line() -> SourceLine:
    if line := _inherited.get():
        return line
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)


@contextmanager
def inheriting(line: SourceLine) -> Iterator[None]:
    """Nodes made inside, by a rewrite or a gradient rule, take this line."""
    token = _inherited.set(line)
    try:
        yield
    finally:
        _inherited.reset(token)
