"""Routines that one GPU thread runs for each row. Their source is put in the kernel that calls them.

So they use only each other and the kernel vocabulary. Each takes what the CPU's of its name takes,
with flat arrays for pointers.
"""

from collections.abc import Callable
from typing import Any


def named(name: str) -> Callable[..., Any]:
    return globals()[name.rpartition(".")[2]]


def needed_by(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    """The routines that it calls, and then itself."""
    found = [globals().get(name) for name in function.__code__.co_names]
    callees = [item for item in found if item and getattr(item, "__module__", None) == __name__]
    return list(dict.fromkeys([*(part for item in callees for part in needed_by(item)), function]))


def recurrence(factors: Any, terms: Any, out: Any, count: int) -> int:
    for place in range(count):
        out[place] = factors[place] * out[place - 1] + terms[place] if place else terms[0]
    return 0
