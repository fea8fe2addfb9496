"""The address of a kernel or routine: from this process, from the disk, or by compiling it."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from symgrad.backends.cache import cached
from symgrad.backends.cpu.loading import load
from symgrad.core.undisturbed import undisturbed

KERNEL_PARAMETERS = ("int64*", "int64", "int64")

_addresses: dict[tuple[str, tuple[Any, ...]], int] = {}


def _address(text: str, parameters: tuple[Any, ...], find: Callable[[], Any]) -> int:
    def build() -> bytes:
        from symgrad.backends.cpu.machine_code import object_code
        from symgrad.backends.dialect.frontend import to_llvm

        return object_code(to_llvm(find(), parameters))

    with undisturbed():
        if (text, parameters) not in _addresses:
            _addresses[text, parameters] = load(cached(repr((text, parameters)), build))
        return _addresses[text, parameters]


def kernel_address(source: str) -> int:
    def find() -> Any:
        from symgrad.backends.dialect.vocabulary import defined

        return defined(source)

    return _address(source, KERNEL_PARAMETERS, find)


def function_address(name: str, parameters: tuple[Any, ...]) -> int:
    """`name` is a dotted path from this package."""
    module, _, function = f"{__package__}.{name}".rpartition(".")
    return _address(name, parameters, lambda: getattr(importlib.import_module(module), function))
