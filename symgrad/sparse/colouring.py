"""Chooses the few directions whose products with a sparse matrix show each of its entries.

Columns of one *colour* share no row, so one sweep along their sum gives them all. A dense row would
give every column a colour of its own. So dense rows are found from the other side: by the reverse
sweep for a Jacobian, and by symmetry for a Hessian.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from symgrad.core.gc_pause import with_gc_paused
from symgrad.sparse.pattern import Pattern

_SECOND_SWEEP = 3  # Its primal work and its compiling cost about so many colours.


@with_gc_paused
def colours(rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> np.ndarray:
    """Each column takes the least colour that none of its rows has. An empty one has -1."""
    order = np.argsort(columns, kind="stable")
    listed, taken = rows[order].tolist(), [0] * height  # For each row, a bit for each colour.
    result, start = [], 0
    for stop in np.bincount(columns, minlength=width).cumsum().tolist():
        own, used = listed[start:stop], 0
        for row in own:
            used |= taken[row]
        bit = ~used & (used + 1)
        for row in own:
            taken[row] |= bit
        result.append(bit.bit_length() - 1 if own else -1)
        start = stop
    return np.array(result, "int64")


def _most(numbers: np.ndarray) -> int:
    return int(np.bincount(numbers).max(initial=0))


def _cheapest(counts: np.ndarray, cost: Callable[[np.ndarray], float]) -> np.ndarray:
    """Whether each entry's count is above a bound, for the bound that costs the least."""
    present = np.flatnonzero(np.bincount(counts, minlength=1))
    rungs = present[np.diff(np.frexp(present**2.0)[1], append=-1) != 0]  # The last of each size.
    return min((counts > bound for bound in [*rungs[::-1], 0]), key=cost)


def by_reverse_mode(pattern: Pattern) -> np.ndarray:
    """For each entry of a Jacobian, whether its row is one of the dense ones."""
    rows, columns = pattern.rows, pattern.columns

    def cost(is_dense: np.ndarray) -> float:
        forward, reverse = _most(rows[~is_dense]), _most(columns[is_dense])
        return forward + 1.5 * reverse + (_SECOND_SWEEP if forward and reverse else 0)

    return _cheapest(np.bincount(rows)[rows], cost)


def symmetric_colours(pattern: Pattern) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The colours, and for each entry the row and the column of itself or its mirror image.

    Dense columns have colours of their own, and are read in every row.
    """
    rows, columns, degrees = pattern.rows, pattern.columns, np.bincount(pattern.rows)
    is_mirrored = (degrees[rows] > degrees[columns]) | (
        (degrees[rows] == degrees[columns]) & (rows < columns)
    )
    read = np.where(is_mirrored, columns, rows), np.where(is_mirrored, rows, columns)
    mirrors = pattern.find(columns, rows)

    def cost(is_dense: np.ndarray) -> float:
        return _most(rows[is_dense]) + _most(rows[~is_dense & ~is_dense[mirrors]])

    is_dense = _cheapest(degrees[columns], cost)
    is_plain = ~is_dense & ~is_dense[mirrors]
    dense, plain = (colours(rows[at], columns[at], *pattern.shape) for at in (is_dense, is_plain))
    return np.where(plain < 0, dense, plain + dense.max(initial=-1) + 1), *read
