"""Runs code once another package is loaded, without paying for its import."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


class _AfterImport:
    def __init__(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        self.name, self.patch = name, patch

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path, target) if name == self.name else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # One loader may serve all the modules of a zip.
                self.patch(module)

        spec.loader.exec_module = execute_and_patch
        return spec


def after_import(name: str, patch: Callable[[ModuleType], None]) -> None:
    """Calls `patch` on the module: now if it is loaded, and otherwise when it is."""
    if sys.modules.get(name):
        patch(importlib.import_module(name))  # This waits, if another thread is still importing it.
    else:
        sys.meta_path.insert(0, _AfterImport(name, patch))
