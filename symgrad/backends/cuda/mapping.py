"""Gives each block of threads a range of a kernel's rows, and each nest one or more phases.

In a phase the block's threads share a tile's items, with neighbours on neighbouring items. A
barrier follows, so that the next phase can read the tile's rows. The cuts depend on shapes alone.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from symgrad.core import sizes
from symgrad.core.sizes import Polynomial, Size
from symgrad.ir.expressions import AXES, Buffer, Load, both
from symgrad.ir.statements import Stage, identity_of, stages_in
from symgrad.schedule.collapsing import Bounds, Nest, collapsed, loops_of, written_a_row
from symgrad.schedule.fusion import Kernel, in_own_row, private_widths

# What a kernel's own source defines.
BLOCK, FIRST, LAST = sizes.symbol("block"), sizes.symbol("first"), sizes.symbol("last")

_ATOMIC_DTYPES = ("float32", "float64", "int32", "int64", "uint32", "uint64")
_MOST_BLOCKS = 2048
_ITEMS_A_THREAD, _TILE_ITEMS_A_THREAD = 4, 16
_TILE_BYTES, _SHARED_BYTES = 16384, 48000
_MOST_TOTALS = 4  # Each takes shared memory.
_LONG_ROW = 32  # In items for each thread of a block.


class Sharing(Enum):
    """How the blocks share a kernel's work."""

    BY_ROWS = auto()
    WITHIN_ROWS = auto()
    ONE_BLOCK = auto()  # The kernel is one step of a longer one, and leaves it the shared memory.


@dataclass
class Phase:
    """`totals` are combined over the loops whose axes are not `kept`, through shared memory.

    Of the other `stages`, those not in `stored` only supply values, and those in `atomic` add to
    items that other threads may be adding to.
    """

    loops: Sequence[Bounds]
    stages: list[Stage]
    stored: Sequence[Stage]
    totals: Sequence[Stage] = ()
    kept: Sequence[Polynomial] = ()
    kept_are_near: bool = False  # Whether neighbouring threads take neighbouring kept items.
    is_serial: bool = False
    atomic: Sequence[Stage] = ()
    carries_over: bool = False  # Whether each tile adds to the totals of the tile before.


def _is_plain(stage: Stage) -> bool:
    """Whether its target's items are the iterations of some of its loops."""
    own: dict[Size, Size] = dict(zip(AXES, stage.extents, strict=False))
    pairs = list(zip(stage.target.indices, stage.target.shape, strict=True))
    return len(set(pairs)) == len(pairs) and all(own.get(index) == n for index, n in pairs)


def _scatters(stage: Stage) -> bool:
    """Whether two threads may write one item."""
    return not stage.distinct and not _is_plain(stage)


def _is_atomic(stage: Stage) -> bool:
    return stage.combine == "add" and stage.target.dtype in _ATOMIC_DTYPES


def _reduces(stage: Stage) -> bool:
    drops_axes = len(stage.target.indices) < len(stage.extents)
    return not stage.distinct and _is_plain(stage) and drops_axes


def _is_serial(stage: Stage) -> bool:
    """Of repeated plain writes the last must stay, and only sums have atomic instructions."""
    return (_scatters(stage) and not _is_atomic(stage)) or (_reduces(stage) and not stage.combine)


def _filling(stage: Stage, start: Size, stop: Size) -> Phase:
    assert stage.combine is not None
    target = Load(stage.target.dtype, stage.target.buffer, (stop,), AXES[:1], 1)
    fill = Stage((stop,), target, identity_of(stage.combine, target.dtype), stage.nodes[-1:])
    return Phase([(AXES[0], start, stop)], [fill], [fill])


@dataclass
class Mapping:
    """A launch of `blocks` blocks, each with `span` of the rows, taken `tile` at a time.

    If `is_flat`, the rows are all the items of the one phase. `locations` sends the accesses of a
    buffer to another array, from an offset. `shared` are such arrays in shared memory.
    """

    rows: Size
    phases: list[Phase]
    span: Size = 1
    blocks: Size = 1
    tile: Size | None = None
    is_flat: bool = False
    forwarded: Sequence[Buffer] = ()
    locations: dict[Buffer, tuple[Buffer, Size]] = field(default_factory=dict)
    shared: list[Buffer] = field(default_factory=list)

    def cut(self, wanted: Size) -> Mapping:
        wanted = sizes.clamp(wanted, 1, _MOST_BLOCKS)
        self.span = sizes.maximum(sizes.ceiling_divide(self.rows, wanted), 1)
        self.blocks = sizes.maximum(sizes.ceiling_divide(self.rows, self.span), 1)
        return self


def _flat(phase: Phase, threads: int, forwarded: Sequence[Buffer] = ()) -> Mapping:
    rows = sizes.product(stop for _, _, stop in phase.loops)
    wanted = 1 if phase.is_serial else sizes.ceiling_divide(rows, threads * _ITEMS_A_THREAD)
    return Mapping(rows, [phase], is_flat=True, forwarded=forwarded).cut(wanted)


def _phases(stages: list[Stage], loops: Sequence[Bounds]) -> list[Phase]:
    """One for each set of axes that reductions keep. Each recomputes the values it needs."""
    is_serial = any(map(_is_serial, stages))
    flags = [_reduces(stage) and not is_serial for stage in stages]
    settled = [
        replace(stage, fresh=False)
        if stage.combine and (_scatters(stage) or (is_serial and _reduces(stage)))
        else stage
        for stage in stages
    ]
    nest = collapsed(Nest(loops, settled))
    groups: dict[tuple[Polynomial, ...], list[Stage]] = defaultdict(list)
    for stage, flag in zip(nest.stages, flags, strict=True):
        used = sizes.symbols_in(stage.target.offset)
        if flag:
            groups[tuple(axis for axis, _, _ in nest.loops if axis.atom in used)].append(stage)
    others = [stage for stage, flag in zip(nest.stages, flags, strict=True) if not flag]
    phases: list[Phase] = []
    for kept, totals in groups.items():
        for start in range(0, len(totals), _MOST_TOTALS):
            some = totals[start : start + _MOST_TOTALS]
            phase = Phase(nest.loops, others, () if phases else others, some, kept)
            phase.kept_are_near = nest.loops[-1][0] in kept
            phase.carries_over = nest.loops[0][0] not in kept
            phases.append(phase)
    phases = phases or [Phase(nest.loops, others, others, is_serial=is_serial)]
    if not is_serial:
        pairs = zip(nest.stages, stages, strict=True)
        phases[0].atomic = [stage for stage, original in pairs if _scatters(original)]
    return phases


def _needs_filling(stage: Stage, nest: list[Stage]) -> bool:
    is_in_place = _scatters(stage) or (_reduces(stage) and any(map(_is_serial, nest)))
    return bool(stage.combine) and stage.fresh and is_in_place


def _longest(phase: Phase) -> int:
    """The place of the loop, after the first, that is likeliest to be long."""

    def likelihood(place: int) -> tuple[float, bool, int]:
        axis, _, stop = phase.loops[place]
        return stop if isinstance(stop, int) else math.inf, axis not in phase.kept, place

    return max(range(1, len(phase.loops)), key=likelihood, default=0)


def _cut_along(phase: Phase, place: int) -> Phase:
    loops, (axis, _, _) = [*phase.loops], phase.loops[place]
    loops[place] = axis, FIRST, LAST
    return replace(phase, loops=loops, carries_over=axis not in phase.kept)


def has_few_long_rows(kernel: Kernel, threads: int) -> Size:
    """1 if a block for each range of rows would leave most of a card idle."""
    widths = (sizes.product(nest[0].extents[1:]) for nest in kernel.nests)
    is_long = sizes.less(threads * _LONG_ROW, functools.reduce(sizes.maximum, widths))
    return both(sizes.less(kernel.rows, threads), is_long)


def nest_by_nest(kernel: Kernel, threads: int) -> list[Mapping]:
    """For few long rows: each nest is a launch, whose blocks share out the rows' items."""
    parts = (Kernel(kernel.rows, [nest], forwarded=kernel.forwarded) for nest in kernel.nests)
    return [item for part in parts for item in mapped(part, threads, Sharing.WITHIN_ROWS)]


def mapped(kernel: Kernel, threads: int, sharing: Sharing = Sharing.BY_ROWS) -> list[Mapping]:
    """The kernel's launch, after any that fill its targets and before any that join partials."""
    launches = _mapped(kernel, threads, sharing)
    return [item.cut(1) for item in launches] if sharing is Sharing.ONE_BLOCK else launches


def _mapped(kernel: Kernel, threads: int, sharing: Sharing) -> list[Mapping]:
    nests = [stages_in(nest) for nest in kernel.nests]
    fills = [item for nest in nests for item in nest if _needs_filling(item, nest)]
    is_lone = len(kernel.nests) == 1 and not kernel.private
    early = [item for item in fills if is_lone or not in_own_row(item.target, item)]
    before = [_flat(_filling(item, 0, item.target.buffer.size), threads) for item in early]
    phases: list[Phase] = []
    rows = kernel.rows
    for nest in nests:
        loops = loops_of(nest[0])
        if is_lone:
            phases = _phases(nest, loops)
            if not phases[0].totals:
                return [*before, _flat(phases[0], threads, kernel.forwarded)]
            place = _longest(phases[0]) if sharing is Sharing.WITHIN_ROWS else 0
            rows, phases = phases[0].loops[place][2], [_cut_along(x, place) for x in phases]
            break
        for item in nest:
            if item in fills and item not in early:
                width = written_a_row(item.target, item)
                phases.append(_filling(item, FIRST * width, LAST * width))
        phases += _phases(nest, [(AXES[0], FIRST, LAST), *loops[1:]] if loops else [])
    mapping = Mapping(rows, phases, forwarded=kernel.forwarded)
    totals = [item for phase in phases if phase.carries_over for item in phase.totals]
    items = sum(sizes.product(nest[0].extents) for nest in kernel.nests)
    copied = sum(item.target.buffer.size for item in totals)
    wanted = sizes.floor_divide(items, sizes.maximum(threads * _ITEMS_A_THREAD, 4 * copied))
    serial = (item for nest in nests if any(map(_is_serial, nest)) for item in nest)
    is_ordered = any(not item.distinct and not in_own_row(item.target, item) for item in serial)
    mapping.cut(1 if is_ordered or sharing is Sharing.ONE_BLOCK else wanted)
    if not is_lone:
        _tile(mapping, kernel, threads, has_shared_memory=sharing is not Sharing.ONE_BLOCK)
    return [*before, mapping, *_joining(mapping, threads)]


def _tile(mapping: Mapping, kernel: Kernel, threads: int, has_shared_memory: bool) -> None:
    widths = private_widths(kernel)
    row_bytes = sum(width * buffer.item_bytes for buffer, width in widths.items())
    row = sum(sizes.product(nest[0].extents[1:]) for nest in kernel.nests)
    tile = sizes.floor_divide(threads * _TILE_ITEMS_A_THREAD * len(kernel.nests), row)
    cells = {
        (total.target.dtype, index): total.target.buffer.item_bytes * threads
        for phase in mapping.phases
        for index, total in enumerate(phase.totals)
    }
    budget = min(_TILE_BYTES, _SHARED_BYTES - sum(cells.values()))
    if widths:
        tile = sizes.minimum(tile, sizes.floor_divide(budget, row_bytes))
    mapping.tile = tile = sizes.maximum(tile, 1)
    fits = has_shared_memory and sizes.at_most(tile * row_bytes, budget) == 1
    for buffer, width in widths.items():
        count = tile * width if fits else sizes.minimum(tile, mapping.span) * width
        scratch = Buffer(buffer.dtype, (count,) if fits else (mapping.blocks, count))
        mapping.locations[buffer] = scratch, (0 if fits else BLOCK * count) - FIRST * width
        mapping.shared += [scratch] if fits else []


def _joining(mapping: Mapping, threads: int) -> list[Mapping]:
    """Each block has its own copy of a total over all the rows. These launches combine them."""
    launches = []
    for phase in mapping.phases if mapping.blocks != 1 else ():
        for total in phase.totals if phase.carries_over else ():
            buffer, count = total.target.buffer, total.target.buffer.size
            scratch = Buffer(buffer.dtype, (mapping.blocks, count))
            mapping.locations[buffer] = scratch, BLOCK * count
            target = Load(buffer.dtype, buffer, (count,), AXES[:1], 1)
            value = Load(buffer.dtype, scratch, scratch.shape, (AXES[1], AXES[0]), 1)
            join = Stage((), target, value, total.nodes[-1:], total.combine, total.fresh)
            loops: list[Bounds] = [(AXES[0], FIRST, LAST), (AXES[1], 0, mapping.blocks)]
            joined = Phase(loops, [], (), [join], AXES[:1], kept_are_near=True)
            wanted = sizes.ceiling_divide(count, min(threads, 32))
            launches.append(Mapping(count, [joined]).cut(wanted))
        if phase.carries_over:
            phase.totals = [replace(total, fresh=True) for total in phase.totals]
    return launches
