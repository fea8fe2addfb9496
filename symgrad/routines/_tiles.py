"""The innermost step of a matrix product: a tile of the result, summed in registers."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, TypeAlias

from symgrad.dialect import primitives
from symgrad.dialect.machine import has_masks, vector_registers
from symgrad.dialect.memory import Pointer, load, store
from symgrad.dialect.primitives import first_lanes, int64, multiply_add, repeat, where
from symgrad.dialect.value import Integer, Value, as_value, constant, splat
from symgrad.routines._items import lanes_of
from symgrad.routines._lanes import lesser

# Compiled functions pass plain tuples. A step is a count of items.
Matrix: TypeAlias = tuple[Pointer, int, int]  # With its steps along the result and the inner axis.
Left: TypeAlias = tuple[Pointer, int, Any]  # A matrix, or one with a table of inner offsets.
Rows: TypeAlias = tuple[Pointer, int]  # With the step from one row to the next.
TileShape: TypeAlias = tuple[int, int, int]  # Rows, columns and depth.

SLICE = 256  # The greatest depth, so that a tile's rows of `a` stay in the first cache.
_SHORT_TILE = 4  # Its sums are still enough to hide the latency of a multiplication.


def tile_rows() -> int:
    """A tile's sums, so many rows of `tile_vectors`, take three quarters of the registers."""
    return 8 if vector_registers() == 32 else 6


def tile_vectors() -> int:
    return 3 if vector_registers() == 32 else 2


def tile_height(rows: int) -> int:
    """The next tile's share of so many rows. Two short tiles beat a full one and a sliver."""
    is_awkward = (rows > tile_rows()) & (rows <= 2 * _SHORT_TILE)
    return where(is_awkward, _SHORT_TILE, lesser(rows, tile_rows()))


def pieces(length: int, piece: int) -> int:
    return (length + piece - 1) // piece


def rows_from(items: Pointer, step: int, count: int, height: int) -> list[Pointer]:
    """Those past `count` repeat the last, so they only write the same values to the same place."""
    return [items + lesser(row, count - 1) * step for row in range(height)]


def any_tile(a: Left, b: Rows, out: Rows, shape: TileShape, add: bool) -> None:
    """Choose the smallest tile that covers `shape`, or the largest."""

    def tile(height: int, vectors: int) -> Callable[[], None]:
        return lambda: _tile(height, vectors, a, b, out, shape, add)

    rows, widest = tile_rows(), tile_vectors()
    short = partial(primitives.branch, shape[0] > 1, tile(_SHORT_TILE, widest), tile(1, widest))
    chosen = partial(primitives.branch, shape[0] > _SHORT_TILE, tile(rows, widest), short)
    for vectors in range(widest - 1, 0, -1):
        is_wider = shape[1] > vectors * lanes_of(a[0])
        chosen = partial(primitives.branch, is_wider, chosen, tile(rows, vectors))
    chosen()


def _tile(
    height: int, vectors: int, a: Left, b: Rows, out: Rows, shape: TileShape, add: bool
) -> None:
    (panel, b_step), (corner, out_step), (rows, columns, depth) = b, out, shape
    lanes, lines = lanes_of(corner), rows_from(a[0], a[1], rows, height)
    spans: list[tuple[int, Integer]] = [(vector * lanes, lanes) for vector in range(vectors)]
    spans[-1] = spans[-1][0], first_lanes(columns - spans[-1][0], lanes)

    def step(at: Value, *sums: Value) -> list[Value]:
        row, index = panel + at * b_step, a[2][at] if isinstance(a[2], Pointer) else at * a[2]
        rights = [load(row, offset, live if has_masks() else lanes) for offset, live in spans]
        lefts = [splat(line[index], lanes) for line in lines]
        terms = zip(product(lefts, rights), sums, strict=True)
        return [multiply_add(left, right, total) for (left, right), total in terms]

    sums = repeat(depth, step, [constant(0, corner.dtype, lanes)] * (height * vectors))
    targets = list(product(rows_from(corner, out_step, rows, height), spans))

    def add_earlier(_: Value, *sums: Value) -> list[Value]:
        return [load(row, *span) + total for (row, span), total in zip(targets, sums, strict=True)]

    sums = repeat(int64(add), add_earlier, sums)
    # A masked store may be slow. A whole one spills into the next rows, which are written later.
    may_spill = (out_step == columns) & (rows >= height + lanes) & ~as_value(add)
    last = first_lanes(where(may_spill, lanes, columns - spans[-1][0]), lanes)
    for (row, (offset, live)), total in zip(targets, sums, strict=True):
        store(row, offset, live if isinstance(live, int) else last, total)
