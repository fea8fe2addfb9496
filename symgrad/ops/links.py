"""Which items of its operands each item of an op's result reads. Sparsity patterns follow them."""

from __future__ import annotations

from typing import Any, Protocol, TypeAlias

import numpy as np

# Pairs of arrays that broadcast together: items of the result, and an item that each reads.
Links: TypeAlias = list[tuple[np.ndarray, np.ndarray]]
MOST_LINKS = 50_000_000


class Items(Protocol):
    """A positive number for each item of a node's result and of its operands, in their shapes."""

    @property
    def result(self) -> np.ndarray: ...

    @property
    def operands(self) -> list[np.ndarray]:
        """Items are 0 in an operand that depends on nothing. An index or a length is its value.

        If one of those is not known, the op is left to its axis labels.
        """

    def support(self, place: int) -> np.ndarray:
        """False where that operand is certainly 0."""


def moved(op: Any, items: Items) -> Links:
    """The `links` of an op each of whose results is one item of an operand, or a constant."""
    return [(items.result, op.compute(*items.operands))]
