"""Puts the source of a routine into the kernel that calls it, where one thread runs each call."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable

from symgrad import routines
from symgrad.dialect.source import Compiled
from symgrad.ir.routines import Routine

# A GPU's routines get flat arrays in place of pointers, and an array converts what is stored in it.
_ON_ARRAYS = {
    "advanced": "def advanced(items, count):\n    return items[count:]",
    "narrowed": "def narrowed(value, items):\n    return value",
    "added_by_blas": "def added_by_blas(c, scale, a, b, m, k, n, gemm, threads):\n    return False",
}


def entry_of(routine: Routine) -> Callable[..., object]:
    return routine.scalar_version or routine.function


@functools.cache
def _definitions(function: Callable[..., object]) -> dict[str, str]:
    """The source of the function and of those that it calls, by name, with callees first."""
    found: dict[str, str] = {}
    for name in function.__code__.co_names:
        item = function.__globals__.get(name)
        callee = item.function if isinstance(item, Compiled) else item
        if type(item) is int:
            found[name] = f"{name} = {item}"
        elif name in _ON_ARRAYS:
            found[name] = _ON_ARRAYS[name]
        elif inspect.isfunction(callee) and callee.__module__.startswith(routines.__name__):
            found |= _definitions(callee)
    (definition,) = ast.parse(inspect.getsource(function)).body
    assert isinstance(definition, ast.FunctionDef)
    definition.decorator_list, definition.returns = [], None
    for parameter in definition.args.args:
        parameter.annotation = None
    return found | {function.__name__: ast.unparse(definition)}


def device_functions(routine: Routine) -> str:
    definitions = _definitions(entry_of(routine)).values()
    marked = (f"@device_function\n{x}" if x.startswith("def ") else x for x in definitions)
    return "".join(f"{text}\n\n\n" for text in marked)
