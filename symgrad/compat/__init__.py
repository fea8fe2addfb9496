"""Runs programs that were written for Theano or Aesara."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from symgrad.compat import methods, modules, settings

__all__ = ["install"]


class _Importer:
    """Waits for the import, since many scripts set their flags in the lines before it."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_old = name in modules.VERSIONS
        return ModuleSpec(name, self, is_package=True) if is_old else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        settings.read_flags(module.__name__)
        modules.populate(module)


_importer = _Importer()


def install() -> None:
    """Make `import theano` and `import aesara` give symgrad, for the rest of the process.

    Variables gain their old methods, and a truth value. A second call does nothing.
    """
    if _importer in sys.meta_path:
        return
    for name in modules.VERSIONS.keys() & sys.modules.keys():
        raise RuntimeError(f"{name} is already imported: call symgrad.compat.install() before that")
    methods.add_all()
    sys.meta_path.insert(0, _importer)
