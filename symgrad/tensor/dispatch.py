"""Turns a call of NumPy's or SciPy's on variables into a call of ours that means the same."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from symgrad.core.binding import functions
from symgrad.tensor import linalg

_UFUNC_HOMES = ("numpy._core.umath", "scipy.special")


def call_ufunc(ufunc: np.ufunc, operands: Sequence[object]) -> object:
    """Another library's ufunc, or a user's, may have one of our names and another meaning."""
    name = ufunc.__name__
    is_known = any(getattr(sys.modules.get(home), name, None) is ufunc for home in _UFUNC_HOMES)
    ours = getattr(functions, name, None) if is_known else None
    return NotImplemented if ours is None else ours(*operands)


@functools.cache
def _parameters(function: Callable[..., object]) -> list[str]:
    """NumPy's positional parameters. Its older versions do not list those of built-in functions."""
    try:
        listed = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [item.name for item in listed if item.kind <= item.POSITIONAL_OR_KEYWORD]


def call_numpy_function(
    function: Callable[..., object], arguments: Sequence[object], keywords: Mapping[str, object]
) -> object:
    """Ours have no `out`, so the arguments from its position on are passed by NumPy's names."""
    name, names, named = function.__name__, _parameters(function), dict(keywords)
    if function.__module__ == "numpy.linalg" and name in linalg.__all__:
        ours = getattr(linalg, name)
    elif function.__module__ != "numpy" or (ours := getattr(functions, name, None)) is None:
        return NotImplemented
    index = names.index("out") if "out" in names else len(arguments)
    named |= zip(names[index:], arguments[index:], strict=False)
    if named.pop("out", None) is not None:
        raise TypeError(f"numpy.{name} of a variable cannot write to `out`: use what it returns")
    return ours(*arguments[:index], **named)
