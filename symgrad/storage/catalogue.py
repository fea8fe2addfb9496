"""Finds ops and errors by their stored names, and checks the fields that a file gives an op."""

from __future__ import annotations

import functools
import pkgutil
import typing
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Literal

import numpy as np

from symgrad import ops
from symgrad.core.critical_sections import imported
from symgrad.core.errors import ConvergenceError, GradNotImplementedError, GradUndefinedError
from symgrad.core.variable import Variable
from symgrad.ops.primitive import Primitive

ERRORS: dict[str, type[Exception]] = {
    error.__name__: error
    for error in (
        ValueError, TypeError, IndexError, OverflowError, np.linalg.LinAlgError,
        GradUndefinedError, GradNotImplementedError, ConvergenceError,
    )
}  # fmt: skip


def is_ours(kind: type) -> bool:
    return issubclass(kind, Primitive) and kind.__module__.startswith("symgrad.")


@functools.cache
def op_classes() -> dict[str, type[Primitive]]:
    """Those of the ops that have fields. Each elementwise op is found by its own name instead."""
    # A program has only imported the ops that it has used.
    for module in pkgutil.walk_packages(ops.__path__, "symgrad.ops."):
        imported(module.name)
    imported("symgrad.transforms.stored_rules")
    kinds = [Primitive]
    for kind in kinds:
        kinds += filter(is_ours, kind.__subclasses__())
    return {name: kind for kind in kinds if (name := vars(kind).get("stored_name"))}


def are_fields_of(kind: type[Primitive], fields: dict[str, object]) -> bool:
    names, hints = kind.stored_fields(), _hints(kind)
    return fields.keys() == set(names) and all(_is_a(fields[name], hints[name]) for name in names)


_hints: Callable[[type], dict[str, object]] = functools.cache(typing.get_type_hints)


def _is_a(value: object, hint: object) -> bool:
    """For the types that ops' fields have. An `int` is never negative, and fits in 64 bits."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (UnionType, typing.Union):
        return any(_is_a(value, part) for part in parts)
    if origin is Literal:
        return any(type(value) is type(part) and value == part for part in parts)
    if origin is tuple and type(value) is tuple:
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(value) == len(parts) and all(map(_is_a, value, parts))
    if origin is type:
        return isinstance(value, type) and issubclass(value, parts[0])
    if hint is Variable:
        return isinstance(value, Variable)
    if type(value) is int:
        return hint is int and 0 <= value < 2**63
    return hint in (bool, str, NoneType) and type(value) is hint
