"""Makes `frame @ x` and `series @ x` reach the variable x.

pandas leaves its other operators to an operand of higher `__pandas_priority__`. Its `@` has no such
test, and no other hook, so the test is added to it. For any other operand it stays as it was.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from symgrad.core.variable import Variable


def _deferring(matmul: Callable[[object, object], object]) -> Callable[[object, object], object]:
    @functools.wraps(matmul)
    def method(self: object, other: object) -> object:
        return NotImplemented if isinstance(other, Variable) else matmul(self, other)

    return method


def _patch(pandas: ModuleType) -> None:
    for kind in (pandas.DataFrame, pandas.Series):
        kind.__matmul__ = _deferring(kind.__matmul__)


class _AfterImport:
    """An import hook, since pandas is optional, and slower to import than all of symgrad."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path, target) if name == "pandas" else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # One loader may serve all the modules of a zip.
                _patch(module)

        spec.loader.exec_module = execute_and_patch
        return spec


def install() -> None:
    if sys.modules.get("pandas"):
        _patch(__import__("pandas"))  # This waits, if another thread is still importing it.
    else:
        sys.meta_path.insert(0, _AfterImport())
