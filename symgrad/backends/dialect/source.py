"""Marks the functions that Numba compiles, as opposed to those that are traced."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Compiled:
    function: Callable[..., Any]
    may_inline: bool = True


def numba_function(function: Callable[..., Any]) -> Any:
    """Numba compiles this function, with its loops and branches, for each caller's types.

    It returns a value on every path, and can neither raise nor allocate. A name keeps one type.
    """
    return Compiled(function)


def numba_subroutine(function: Callable[..., Any]) -> Any:
    """A long `numba_function`, kept out of its callers: LLVM would optimise it again in each."""
    return Compiled(function, may_inline=False)
