"""The address of a kernel or routine: from this process, from the disk, or by compiling it."""

from __future__ import annotations

import importlib
from collections.abc import Callable

from symgrad.backends.cpu.runtime.loader import load
from symgrad.core.critical_sections import critical_section
from symgrad.core.disk_cache import cached
from symgrad.dialect.source import Compiled, Parameters

KERNEL_PARAMETERS = ("int64*", "int64", "int64")

_addresses: dict[tuple[str, Parameters], int] = {}


def _address(text: str, parameters: Parameters, find: Callable[[], Compiled]) -> int:
    def build() -> bytes:
        from symgrad.backends.cpu.runtime.machine_code import object_code
        from symgrad.dialect.frontend import to_llvm

        return object_code(to_llvm(find(), parameters))

    with critical_section():
        if (text, parameters) not in _addresses:
            _addresses[text, parameters] = load(cached(repr((text, parameters)), build))
        return _addresses[text, parameters]


def kernel_address(source: str) -> int:
    def find() -> Compiled:
        from symgrad.dialect.vocabulary import defined

        return defined(source)

    return _address(source, KERNEL_PARAMETERS, find)


def path_of(code: Compiled) -> str:
    """The dotted name by which a cached executable finds the function again."""
    return f"{code.function.__module__}.{code.function.__name__}"


def function_address(path: str, parameters: Parameters) -> int:
    module, _, function = path.rpartition(".")
    return _address(path, parameters, lambda: getattr(importlib.import_module(module), function))
