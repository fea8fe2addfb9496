"""Lowers the blocked algorithms. Each is a loop over panels, whose steps are shared out in tiles.

The panels and tiles depend on shapes alone, so results do not depend on the number of threads.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from symgrad.core import sizes
from symgrad.core.shapes import Failure
from symgrad.core.sizes import Shape, Size
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ir.expressions import Buffer, Storage, compare, literal, load
from symgrad.ir.routines import Routine
from symgrad.ir.statements import End, Guard, Loop, RoutineCall
from symgrad.routines import blocked
from symgrad.routines import cholesky_slope as slope


def are_worth_it(batch: Shape, order: Size) -> bool:
    """Whether it is one matrix, which may be large. The threads share out a batch as it is."""
    return not batch and sizes.less(blocked.LARGEST_WHOLE, order) != 0


def _loop(emit: Emitter, count: Size) -> Iterator[Size]:
    """Yields the counter of a loop, whose body the caller emits, unless it never runs.

    Each buffer that the body writes must have been written before the loop.
    """
    if not isinstance(count, int) or count > 0:
        emit.statements.append(loop := Loop(sizes.symbol("panel"), count))
        yield loop.counter
        emit.statements.append(End(loop))


def _call(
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


def _new(dtype: str, shape: Shape) -> Array:
    return Array.of(Buffer(dtype, shape))


def cholesky(emit: Emitter, a: Array, failure: Failure | None) -> Array:
    """Without a failure to report, a matrix that is not positive definite gives NaN."""
    order, zero = emit.shape[-1], literal(0, "int64")
    inputs, width = [emit.store(a)], blocked.panel_width(order)
    factor, failed = _new(a.dtype, emit.shape), _new("int64", ())

    def step(tiles: Size, panel: Size) -> None:
        integers = [order, width, panel]
        _call(emit, blocked.cholesky_step, (), tiles, inputs, [factor, failed], integers)
        if failure is not None:
            emit.copy(failed, Guard(compare("equal", failed.element, zero), zero, failure))

    step(1, -1)
    for panel in _loop(emit, count := sizes.ceiling_divide(order, width) - 1):
        step(count - panel, panel)
    if failure is None:
        _call(emit, blocked.nan_if_failed, (), 1, [failed], [factor], [order])
    return factor


def cholesky_slope(emit: Emitter, factor: Array, g: Array) -> Array:
    batch, order = emit.shape[:-2], emit.shape[-1]
    inputs, s = [emit.store(factor), emit.store(g)], _new(g.dtype, emit.shape)
    width = slope.panel_width(order)

    def solve(routine: Routine, tiles: Size, done: Size) -> None:
        bounds = sizes.maximum(order - done - width, 0), order - done
        _call(emit, routine, batch, tiles, inputs, [s], [order, *bounds])

    solve(slope.diagonal_block, 1, 0)
    for panel in _loop(emit, sizes.ceiling_divide(order, width) - 1):
        done = (panel + 1) * width
        solve(slope.below_block, sizes.ceiling_divide(done, slope.TILE_ROWS), done)
        solve(slope.diagonal_block, 1, done)
    return s


def lu(emit: Emitter, a: Array, outputs: Sequence[tuple[str, Shape]]) -> list[Array]:
    order = emit.shape[-1]
    inputs, width = [emit.store(a)], blocked.panel_width(order)
    updated = [_new(*item) for item in (*outputs, ("int32", (order,)))]
    count = sizes.ceiling_divide(order, width)
    _call(emit, blocked.lu_step, (), 1, inputs, updated, [order, width, -1])
    for panel in _loop(emit, count * sizes.less(1, count)):
        _call(emit, blocked.lu_step, (), count - 1, inputs, updated, [order, width, panel])
    return updated[:-1]


def qr(emit: Emitter, a: Array, inner: Size) -> list[Array]:
    inputs, (columns, rows) = [emit.store(a)], a.shape
    width = blocked.qr_width(least := sizes.minimum(rows, columns))
    parts = [_new(a.dtype, a.shape), _new(a.dtype, (least, width))]
    results = [_new(a.dtype, (inner, rows)), _new(a.dtype, (columns, inner))]
    blocks, integers = sizes.ceiling_divide(columns, width), [rows, columns, width]
    tiles = sizes.ceiling_divide(sizes.maximum(inner, columns), width)
    # If the results are one tile, its call does everything.
    _call(emit, blocked.qr_step, (), sizes.less(1, tiles), inputs, parts, [*integers, -1])
    for panel in _loop(emit, sizes.minimum(sizes.ceiling_divide(least, width), blocks - 1)):
        _call(emit, blocked.qr_step, (), blocks - 1 - panel, inputs, parts, [*integers, panel])
    _call(emit, blocked.qr_results, (), tiles, [*inputs, *parts], results, [*integers, inner])
    return results
