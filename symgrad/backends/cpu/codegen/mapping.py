"""Cuts a kernel's rows into tasks for the threads, and tasks into tiles that stay in the cache.

The cuts depend on shapes alone, so results do not depend on the number of threads.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from symgrad.backends.cpu.codegen import partitioning
from symgrad.backends.cpu.codegen.partitioning import TASK, THREADS, Partition
from symgrad.backends.cpu.codegen.phases import Phases
from symgrad.backends.cpu.runtime.layout import TASKS_A_ROUND
from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.ir import expressions as ir
from symgrad.ir.expressions import AXES, Buffer, Storage
from symgrad.ir.statements import (
    Computation,
    Product,
    RoutineCall,
    RowProduct,
    Stage,
    identity_of,
    stages_in,
)
from symgrad.routines.products import PACKING_BYTES
from symgrad.schedule import collapsing
from symgrad.schedule.collapsing import Nest, collapsed, row_items, written_a_row
from symgrad.schedule.cost import cost
from symgrad.schedule.fusion import Kernel, in_own_row, private_widths
from symgrad.schedule.reruns import can_rerun

FIRST, LAST = sizes.symbol("first"), sizes.symbol("last")  # The rows of the tile under way.

_LONG_TASK_WORK, _FEW_TASKS = 2**26, 4
_TILE_BYTES = _STACK_BYTES = 16384
_PRODUCT_ROWS = 96  # Fewer would not repay a product's copy of its other operand.
_MOST_ADDITIONS = 256  # Of tiles to a product's result, so that float32 keeps its digits.
_LINE_BYTES, _CACHED_BYTES = 64, 2**20


def _padded(count: Size, buffer: Buffer) -> Size:
    """A count of items that fills whole cache lines, so that threads share none."""
    line = _LINE_BYTES // buffer.item_bytes
    return sizes.ceiling_divide(count, line) * line


def work_of(nest: Sequence[Computation]) -> Size:
    first = nest[0]
    if isinstance(first, RoutineCall):
        each = sizes.floor_divide(first.work, 4) if isinstance(first, Product) else first.work
    else:
        each = _cost(stages_in(nest))
    return each * sizes.product(first.extents)


def _cost(stages: Sequence[Stage]) -> int:
    return 1 + cost(tuple((stage.value, stage.target) for stage in stages))


def _index_in_rows(nest: Nest, width: Size) -> Size | None:
    """The item that the loops are at, if they go through a tile of rows so wide."""
    if not nest.loops or not isinstance(nest.statements[0], Stage):
        return None
    lengths = tuple(stop for _, _, stop in nest.loops[1:])
    if nest.loops[0][1] * sizes.product(lengths) != FIRST * width:
        return None
    return ir.flat_index(tuple(axis for axis, _, _ in nest.loops), (1, *lengths))


def _collides(stage: Stage) -> bool:
    """Whether different rows may write one item."""
    return not stage.distinct and not in_own_row(stage.target, stage)


def _as_sum(product: RowProduct) -> Stage:
    """A stage that writes as the product does."""
    target = product.named.result
    return Stage(product.extents, target, target, product.nodes, "add", distinct=False)


class Mapping:
    """`span` rows make a task, and `tile` rows, if that is not None, a tile.

    A buffer in `partials` is combined from so many `groups` of tasks, and each `group` but the
    first fills its own copy. One in `tiles` holds only so many items a row, of one tile.
    """

    span: Size
    tasks: Size
    groups: Size = 1
    group: Size = TASK
    partition: Partition | None = None
    phases: Phases | None = None

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.partials: dict[Buffer, str | None] = {}
        self.work: Size = sum(map(work_of, kernel.nests))
        self.rows = kernel.rows
        crossing = [item for item in stages_in(kernel.statements) if _collides(item)]
        self.products = [item for item in kernel.statements if isinstance(item, RowProduct)]
        crossing += [_as_sum(item) for item in self.products if item.adds]
        first = kernel.nests[0][0]
        self.is_lone_product = isinstance(first, Product) and self.rows == 1
        nests = [self._nest(nest) for nest in kernel.nests]
        row_fills = [self._row_fills(nest) for nest in kernel.nests]
        if len(nests) == 1 and not kernel.private and not row_fills[0]:
            # A lone nest can be cut anywhere, also across the ends of short rows.
            nests = [collapsed(nests[0])]
            self.rows = nests[0].loops[0][2] if nests[0].loops else 1
        if self.is_lone_product and isinstance(first, Product):
            self._partition(first)
        else:
            self._cut(crossing)
        self.tiles = private_widths(kernel)
        self.tile = self._tile() if len(nests) > 1 or self.tiles else None
        self.packing = {  # Where products copy their operands, for each dtype.
            item.dtype: Buffer(item.dtype, (PACKING_BYTES // item.buffer.item_bytes,))
            for statement in kernel.statements
            for item in statement.writes
            if isinstance(statement, Product)
        }
        self.fills = [self._fill(x, 0, x.target.buffer.size) for x in crossing if x.combine]
        self.nests = [part for parts in map(self._over_tile, nests, row_fills) for part in parts]

        if self.tile is not None and self.tasks != 1:
            self._look_ahead(self.tile)
        self._share_within_rows()
        self.scratch = self._scratch()

    def _share_within_rows(self) -> None:
        """A kernel with checks is not cut, since tasks run again to find the first that failed."""
        self.start, self.task_rows = TASK * self.span, self.span
        can_fail = any(item.can_fail for item in self.kernel.statements)
        if self.rows == 1 or self.rows != self.kernel.rows or can_fail or self.products:
            return
        # Partial sums round otherwise than one sum does, so the threads must not decide on those.
        is_few = sizes.at_most(self.tasks, 1 if self.partials else _FEW_TASKS)
        is_few *= sizes.at_most(2 * self.tasks, THREADS)
        step = self.span if self.tile is None else self.tile
        work = sizes.floor_divide(self.work, self.rows) * sizes.minimum(step, self.rows)
        if (phases := Phases([*self.fills, *self.nests], is_few, work)).is_on == 0:
            return
        self.phases, is_on = phases, phases.is_on
        self.fills, self.nests = ([*map(phases.cut, x)] for x in (self.fills, self.nests))
        tiles = sizes.ceiling_divide(self.rows, step)
        self.tasks = sizes.choose(is_on, tiles * phases.a_tile, self.tasks)
        self.group, self.task_rows = TASK * (1 - is_on), sizes.choose(is_on, step, self.span)
        self.start = phases.tile_number * self.task_rows

    @property
    def owns_tiles(self) -> Size:
        """Whether each thread has tiles of its own. In phases they all work on one."""
        return 1 - self.phases.is_on if self.phases else 1

    def _look_ahead(self, tile: Size) -> None:
        """Later nests find a tile in the cache, and would leave the memory idle while they work."""
        rows = {
            item.buffer: row_items(item)
            for item, statement in self.kernel.accesses()
            if in_own_row(item, statement)
            and item.buffer not in (*self.kernel.private, *self.kernel.forwarded)
            and sizes.less(item.buffer.size * item.buffer.item_bytes, _CACHED_BYTES) != 1
        }
        for width in dict.fromkeys(rows.values()):
            pairs = ((nest, _index_in_rows(nest, width)) for nest in self.nests)
            fitting = [(nest, index) for nest, index in pairs if index is not None]
            if len(fitting) > 1 and width != 1:
                nest, index = max(fitting, key=lambda pair: _cost(pair[0].stages))
                index += tile * width
                nest.ahead = [ir.load(x, (index,), (x.size,)) for x in rows if rows[x] == width]

    @property
    def is_whole(self) -> bool:
        """Whether all the rows go at once."""
        return self.tasks == 1 and self.tile is None

    def _nest(self, statements: list[Computation]) -> Nest:
        """Its stages are fresh only where they need not read their target."""
        settled = [
            replace(x, fresh=_writes_once(x)) if isinstance(x, Stage) and x.combine else x
            for x in statements
        ]
        return Nest(collapsing.loops_of(statements[0]), settled)

    def _cut(self, crossing: list[Stage]) -> None:
        wanted = sizes.floor_divide(self.work, partitioning.TASK_WORK)
        copied = sum(item.target.buffer.size for item in crossing)
        if crossing:
            wanted = sizes.minimum(wanted, sizes.floor_divide(self.work, 32 * copied + 1))
        for product in self.products:
            sides = 2 * (product.named.rows + product.named.columns) if product.adds else 0
            wanted = sizes.minimum(wanted, sizes.floor_divide(self.rows, _PRODUCT_ROWS + sides))
        is_ordered = any(item.combine is None for item in crossing)
        if self.rows == 1 or is_ordered or not can_rerun(self.kernel):
            wanted = 1
        if wanted in (0, 1):
            self.span, self.tasks = self.rows, 1
            return
        # Ctrl-C waits for a round of tasks, so a very long kernel gets more rounds.
        long_tasks = sizes.floor_divide(self.work, _LONG_TASK_WORK + 2**14 * copied)
        most = sizes.clamp(long_tasks, TASKS_A_ROUND, partitioning.MOST_TASKS)
        wanted = sizes.clamp(wanted, 1, most)
        span = sizes.maximum(sizes.ceiling_divide(self.rows, wanted), 1)
        granule = 1 + 31 * sizes.less(127, span)
        self.span = sizes.ceiling_divide(span, granule) * granule
        self.groups = self.tasks = sizes.maximum(sizes.ceiling_divide(self.rows, self.span), 1)
        if self.tasks != 1:
            self.partials = {item.target.buffer: item.combine for item in crossing}

    def _partition(self, product: Product) -> None:
        self.partition = partition = Partition(product, self.work)
        self.span, self.tasks = 1, partition.groups * partition.parts
        self.groups, self.group = partition.groups, partition.group
        if self.groups != 1:
            self.partials = {product.writes[0].buffer: "add"}

    def _tile(self) -> Size | None:
        row_bytes = {
            item.buffer: row_items(item) * item.buffer.item_bytes
            for item, statement in self.kernel.accesses()
            if in_own_row(item, statement) and item.buffer not in self.kernel.forwarded
        }
        tile = sizes.maximum(sizes.floor_divide(_TILE_BYTES, sum(row_bytes.values())), 1)
        # Work that is done once a row goes in vectors too.
        tile -= sizes.remainder(tile, 1 + 7 * sizes.less(7, tile) + 8 * sizes.less(15, tile))
        if self.products:
            tile = sizes.maximum(tile, _PRODUCT_ROWS)
        if any(item.adds for item in self.products):
            tile = sizes.maximum(tile, sizes.floor_divide(self.span, _MOST_ADDITIONS))
        is_whole = self.rows == 1 or sizes.at_most(self.span, tile) == 1
        return None if is_whole else sizes.maximum(tile, 1)

    def tile_items(self, buffer: Buffer) -> Size:
        return self.tiles[buffer] * (self.span if self.tile is None else self.tile)

    def _scratch(self) -> dict[Buffer, Buffer]:
        """The workspace behind partials, scratch, and tiles too large for the stack."""
        counts = {buffer: self.tile_items(buffer) for buffer in self.tiles}
        total = sum(count * buffer.item_bytes for buffer, count in counts.items())
        # The size of a stack array is compiled in, which would set each layer's kernel apart.
        is_small = isinstance(total, int) and total <= _STACK_BYTES
        if is_small and not (self.kernel.is_repeated or self.phases):
            counts = {}
        for statement in self.kernel.statements:
            for item in statement.writes:
                if item.buffer.storage is Storage.SCRATCH:
                    counts[item.buffer] = item.buffer.size
        counts |= {buffer: buffer.size for buffer in self.packing.values()}
        threads = sizes.choose(sizes.less(1, self.tasks), THREADS, 1)
        copies = dict.fromkeys(self.tiles, sizes.choose(self.owns_tiles, threads, 1))
        shapes = {x: (copies.get(x, threads), _padded(count, x)) for x, count in counts.items()}
        shapes |= {item: (self.groups - 1, _padded(item.size, item)) for item in self.partials}
        return {buffer: Buffer(buffer.dtype, shape) for buffer, shape in shapes.items()}

    def _fill(self, stage: Stage, start: Size, stop: Size) -> Nest:
        assert stage.combine is not None
        target = ir.Load(stage.target.dtype, stage.target.buffer, (stop,), AXES[:1], 1)
        identity = identity_of(stage.combine, target.dtype)
        fill = Stage((stop,), target, identity, (), fresh=stage.fresh)
        return Nest([(AXES[0], start, stop)], [fill])

    def _row_fills(self, statements: list[Computation]) -> list[Stage]:
        fresh = (item for item in stages_in(statements) if item.fresh and item.combine)
        return [item for item in fresh if in_own_row(item.target, item) and not _writes_once(item)]

    def _over_tile(self, nest: Nest, fills: list[Stage]) -> list[Nest]:
        first, last = (0, self.rows) if self.is_whole else (FIRST, LAST)
        parts = []
        for item in fills:
            width = written_a_row(item.target, item)
            parts.append(self._fill(item, first * width, last * width))
        loops = [(nest.loops[0][0], first, last), *nest.loops[1:]] if nest.loops else []
        return [*parts, collapsed(Nest(loops, nest.statements))]


def _writes_once(stage: Stage) -> bool:
    """Whether a fresh target's items are the outer loops' iterations, so it needs no filling."""
    count = len(stage.target.indices)
    is_prefix = (stage.target.indices, stage.target.shape) == (AXES[:count], stage.extents[:count])
    return stage.fresh and is_prefix and (count > 0 or not stage.extents)
