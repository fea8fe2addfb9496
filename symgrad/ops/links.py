"""Which items of its operands each item of an op's result reads. Sparsity patterns follow them."""

from __future__ import annotations

from typing import Any, Protocol, TypeAlias

import numpy as np

# Pairs of arrays that broadcast together: items of the result, and an item that each reads.
Links: TypeAlias = list[tuple[np.ndarray, np.ndarray]]
MOST_LINKS = 50_000_000


class Items(Protocol):
    """A number for each item of a node's result and of its operands, in their shapes."""

    result: np.ndarray
    # The operands, where each float is a positive number, or 0 if its derivative is. The others are
    # their values. A rule that needs what is not known leaves the op to its axis labels.
    operands: list[np.ndarray]

    def support(self, place: int) -> np.ndarray:
        """False where that operand is certainly 0."""


def moved(op: Any, items: Items) -> Links:
    """The `links` of an op each of whose results is one item of an operand, or a constant."""
    return [(items.result, op.compute(*items.operands))]
