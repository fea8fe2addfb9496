"""Lowers a blocked algorithm: a loop over panels, each of whose steps is shared out in tiles.

The panels and tiles depend on shapes alone, so results do not depend on the number of threads.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from symgrad.core import sizes
from symgrad.core.sizes import Shape, Size
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ir.expressions import Buffer, Storage, load
from symgrad.ir.routines import Routine
from symgrad.ir.statements import End, Loop, RoutineCall


def panels(emit: Emitter, count: Size) -> Iterator[Size]:
    """Yields the counter of a loop, whose body the caller emits, unless it never runs.

    Each buffer that the body writes must have been written before the loop.
    """
    if not isinstance(count, int) or count > 0:
        emit.statements.append(loop := Loop(sizes.symbol("panel"), count))
        yield loop.counter
        emit.statements.append(End(loop))


def call_by_tiles(
    emit: Emitter,
    routine: Routine,
    batch: Shape,
    tiles: Size,
    inputs: Sequence[Array],
    updated: Sequence[Array],
    integers: Sequence[Size],
) -> None:
    """As `Emitter.call`, for each tile, whose number comes before the integers.

    The arrays are stored, and all tiles get the whole of each. The routine cannot fail, since the
    search for the first failure would run it again.
    """
    work, counts, externals = routine.needs(inputs[0].dtype, *integers)
    extents = (*batch, tiles)
    *indices, tile = axes_of(extents)
    arrays = [x.address(*indices, *[0] * (x.rank - len(batch))) for x in (*inputs, *updated)]
    scratch = [load(Buffer(dtype, (count,), Storage.SCRATCH), (0,)) for dtype, count in counts]
    arguments = (*arrays, tile, *integers, *externals, *scratch)
    written = (
        *range(len(inputs), len(arrays)),
        *range(len(arguments) - len(scratch), len(arguments)),
    )
    emit.statements.append(RoutineCall(extents, routine, arguments, written, work, (emit.node,)))
