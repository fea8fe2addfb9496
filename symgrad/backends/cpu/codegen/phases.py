"""Shares out the work within rows, for a kernel that has too few of them to occupy the threads.

The kernel then runs in *phases*, one for each nest of each tile, and the VM waits for the end of
each. The tasks of a phase take parts of the nest's second loop, or of its product. No sum is cut,
so no bit depends on whether this is done.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from symgrad.backends.cpu.codegen.partitioning import TASK, TASK_WORK, THREADS
from symgrad.core import sizes
from symgrad.core.sizes import Polynomial, Size
from symgrad.ir.expressions import AXES, linear_part
from symgrad.ir.statements import Computation, Product, Stage
from symgrad.schedule.collapsing import Nest

PART = sizes.symbol("part")
_GRANULE = 64  # In the innermost loop, so that parts share no cache line.


def _is_apart(statement: Computation, axis: Polynomial) -> bool:
    """Whether the iterations of that loop write different items."""
    if not isinstance(statement, Stage) or statement.distinct:
        return True
    return any(linear_part(index, axis) == (1, 0) for index in statement.target.indices)


def _is_fill(nest: Nest) -> bool:
    return not nest.statements[0].nodes


def _loop_to_cut(nest: Nest) -> int | None:
    """The first loop that is not over the tile's rows alone, if its iterations are independent."""
    depth = int(bool(nest.loops) and nest.loops[0][0] == AXES[0] and not _is_fill(nest))
    if depth >= len(nest.loops) or isinstance(nest.statements[0], Product):
        return None
    _, start, stop = nest.loops[depth]
    if depth == len(nest.loops) - 1 and sizes.less(stop - start, 4 * _GRANULE) == 1:
        return None  # Its vectors would no longer be fitted to it.
    return depth if all(_is_apart(x, nest.loops[depth][0]) for x in nest.statements) else None


def _is_shared(nest: Nest) -> bool:
    return isinstance(nest.statements[0], Product) or _loop_to_cut(nest) is not None


class Phases:
    """The kernel runs as usual unless this `is_on`. A phase has `parts` tasks, a tile `a_tile`."""

    def __init__(self, nests: Sequence[Nest], is_wanted: Size, work_of_a_tile: Size) -> None:
        can_gain = any(_is_shared(nest) and not _is_fill(nest) for nest in nests)
        affordable = sizes.floor_divide(work_of_a_tile, len(nests) * TASK_WORK)
        is_worth = can_gain and sizes.less(1, affordable) * is_wanted != 0
        self.parts = sizes.clamp(affordable * is_wanted, 1, THREADS) if is_worth else 1
        self.is_on = sizes.less(1, self.parts)
        self.a_tile = sizes.choose(self.is_on, len(nests) * self.parts, 1)
        self.tile_number = sizes.floor_divide(TASK, self.a_tile)
        self._count, self._are_shared = len(nests), [*map(_is_shared, nests)]

    def definitions(self) -> dict[str, Size]:
        """What a kernel works out first. The phase is -1 if it is to run all its nests."""
        phase = sizes.remainder(sizes.floor_divide(TASK, self.parts), self._count)
        return {"part": sizes.remainder(TASK, self.parts), "phase": self.is_on * (phase + 1) - 1}

    def tests(self) -> Iterator[str]:
        """For each nest, the source of whether this task runs it."""
        for phase, is_shared in enumerate(self._are_shared):
            yield f"(phase < 0) | (phase == {phase}){'' if is_shared else ' & (part == 0)'}"

    def cut(self, nest: Nest) -> Nest:
        """This task's part of the nest."""
        if (depth := _loop_to_cut(nest)) is None:
            return nest
        loops, (axis, start, stop) = list(nest.loops), nest.loops[depth]
        granule = _GRANULE if depth == len(loops) - 1 else 1
        share = sizes.ceiling_divide(stop - start, granule * self.parts) * granule
        first = start + PART * share
        loops[depth] = axis, first, sizes.minimum(first + share, stop)
        return replace(nest, loops=loops, whole=nest.loops)
