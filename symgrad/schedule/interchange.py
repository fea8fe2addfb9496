"""Loop interchange: puts a statement's loops in memory order, and drops those of length 1."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import replace

from symgrad.core import sizes
from symgrad.ir.expressions import AXES, at
from symgrad.ir.statements import Computation, Stage


def in_memory_order(statement: Computation) -> Computation:
    order = [axis for axis, length in enumerate(statement.extents) if length != 1]
    # Of repeated plain writes the last must stay, which fixes their order.
    if isinstance(statement, Stage) and order[1:] and (statement.distinct or statement.combine):
        votes = _votes(statement, order)
        order = sorted(order, key=lambda axis: sum(_sign(votes, other, axis) for other in order))
    if order == list(range(len(statement.extents))):
        return statement
    axes = range(len(statement.extents))
    indices = tuple(AXES[order.index(axis)] if axis in order else 0 for axis in axes)
    extents = tuple(statement.extents[axis] for axis in order)
    return replace(statement.changed(lambda item: at(item, indices)), extents=extents)


def _votes(stage: Stage, axes: list[int]) -> Counter[tuple[int, int]]:
    """How much the accesses want one axis outside another. A strided write costs the most."""
    votes: Counter[tuple[int, int]] = Counter()
    for access in (*stage.reads, stage.target):
        depths = {
            axis: position
            for position, index in enumerate(access.indices)
            for axis in axes
            if AXES[axis].atom in sizes.symbols_in(index)
        }
        for outer, inner in itertools.permutations(depths, 2):
            if depths[outer] < depths[inner]:
                votes[outer, inner] += len(depths) * (5 if access is stage.target else 2)
    return votes


def _sign(votes: Counter[tuple[int, int]], outer: int, inner: int) -> int:
    lead = votes[outer, inner] - votes[inner, outer]
    return (lead > 0) - (lead < 0)
