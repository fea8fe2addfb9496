"""Marks the kinds of function in the dialect: traced by name, and compiled by Numba."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from symgrad.core.records import record

_Function = TypeVar("_Function", bound=Callable[..., object])

# An entry's parameters. Each is "int64", a dtype followed by "*", or an integer to be compiled in.
Parameters: TypeAlias = Sequence[str | int]

# What generated source can call on scalars and vectors, on every target.
SCALAR_FUNCTIONS: dict[str, Callable[..., Any]] = {}


def scalar_function(function: _Function) -> _Function:
    """Lets generated source call a traced function by its name."""
    SCALAR_FUNCTIONS[function.__name__] = function
    return function


@record
class Compiled:
    function: Callable[..., object]
    may_inline: bool = True


def numba_function(function: _Function) -> _Function:
    """Numba compiles this function, with its loops and branches, for each caller's types.

    It returns a value on every path, and can neither raise nor allocate. A name keeps one type.
    Of globals, it can use numbers and functions, also as attributes of a class or a module.
    Other compiled functions call the result as they would the function, and it is typed so.
    """
    return Compiled(function)  # type: ignore[return-value]


def numba_subroutine(function: _Function) -> _Function:
    """A long `numba_function`, kept out of its callers: LLVM would optimise it again in each."""
    return Compiled(function, may_inline=False)  # type: ignore[return-value]
