"""Convolutions as matrix products whose second operand, the windows, is never whole in memory.

The work is cut into *jobs* by the shapes alone. An item of the maps or the images is summed in one
order whichever job has it.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.dialect.memory import Pointer, dtype_of, masked_load, on_stack, store
from symgrad.dialect.primitives import (
    first_lanes,
    float64,
    int32,
    int64,
    lane_numbers,
    multiply_add,
    repeat,
    where,
)
from symgrad.dialect.source import numba_function, numba_subroutine
from symgrad.dialect.value import Value, constant
from symgrad.ir.routines import Needs, routine
from symgrad.routines._items import copy, lanes_of
from symgrad.routines._lanes import greater, lesser
from symgrad.routines._tiles import (
    SLICE,
    Rows,
    any_tile,
    pieces,
    tile_height,
    tile_rows,
    tile_vectors,
)
from symgrad.routines._windows import Grid, Planes, Tap, Taps, copy_windows, following_tap, is_below
from symgrad.routines.products import PACKING_BYTES, by_slices

# With the steps of an output channel and of an input channel, and the count of the latter.
Filters: TypeAlias = tuple[Pointer, int, int, int]
Target: TypeAlias = tuple[Pointer, int, int, int, int]  # With the steps of its four axes.

_BLOCK = 192  # Columns that are packed at once, in whole tiles. They stay in the second cache.
_TALLEST = 128  # The most rows of a job.
_PITCH = SLICE + 16  # Rows a power of two apart would compete for the same lines of the cache.
_DIRECT_VECTORS, _DIRECT_ROWS, _LONGEST_DIRECT_SUM = 4, 2, 1024
_LONGEST_STRIP = 256 * SLICE  # So that a float32 sum keeps its digits.


class Geometry(NamedTuple):
    """A routine's first integers. Channels are counted in one group."""

    batch: Size
    groups: Size
    inputs: Size
    outputs: Size
    height: Size  # Of what is read.
    width: Size
    out_height: Size
    out_width: Size
    taps_down: Size
    taps_across: Size
    step_down: Size
    step_across: Size
    gap_down: Size
    gap_across: Size
    pad_down: Size
    pad_across: Size

    @property
    def taps(self) -> Size:
        return self.taps_down * self.taps_across

    @property
    def columns(self) -> Size:
        return self.batch * self.out_height * self.out_width

    @property
    def filter_items(self) -> Size:
        return self.groups * self.outputs * self.inputs * self.taps


def _share(total: Size, jobs: Size) -> Size:
    """A job's work, in vector operations as those of a matrix product are counted."""
    return sizes.floor_divide(total, 4 * sizes.maximum(jobs, 1)) + 1


def correlation_cuts(shape: Geometry, is_transposed: bool) -> tuple[Size, Size, Size]:
    """The number of jobs, and the pieces that they cut the rows and the columns into."""
    phases = shape.step_down * shape.step_across if is_transposed else 1
    columns = sizes.floor_divide(shape.columns, phases)
    height = sizes.choose(sizes.less(columns, 1024), _TALLEST // 2, _TALLEST)
    down = sizes.ceiling_divide(shape.outputs, height)
    others = shape.groups * phases * down
    work = sizes.floor_divide(columns * shape.inputs * shape.taps, 2**19)
    most = sizes.maximum(sizes.floor_divide(128, others), work)
    across = sizes.maximum(sizes.minimum(sizes.floor_divide(columns, 64), most), 1)
    return others * across * sizes.less(0, shape.columns), down, across


def _correlation_needs(dtype: str, *integers: Size) -> Needs:
    *first, is_transposed, down, across = integers
    shape = Geometry(*first)
    phases = shape.step_down * shape.step_across if is_transposed == 1 else 1
    work = shape.columns * (shape.outputs + 8) * (shape.inputs * shape.taps + 4)
    tables, items = SLICE + Tap.WORDS * shape.taps, (SLICE + _TALLEST + 8) * _BLOCK
    return Needs(_share(work, phases * phases * down * across), [("int64", tables), (dtype, items)])


def _cut(length: int, unit: int, piece: int, count: int) -> int:
    """Where a piece starts, if a length is cut evenly between whole units."""
    return lesser(pieces(length, unit) * piece // count * unit, length)


@routine(_correlation_needs)
def correlate(
    source: Pointer, filters: Pointer, out: Pointer, job: int,
    batch: int, groups: int, inputs: int, outputs: int,
    height: int, width: int, out_height: int, out_width: int, taps_down: int, taps_across: int,
    step_down: int, step_across: int, gap_down: int, gap_across: int, pad_down: int,
    pad_across: int, is_transposed: int, down: int, across: int, tables: Pointer, scratch: Pointer,
) -> int:  # fmt: skip
    """The maps of some images, or the transpose of that, which makes images from maps.

    The transpose is a correlation with steps of 1 for each *phase*: the items of the result that
    have one remainder by the steps. Each phase takes only some of the taps.
    """
    area, taps, is_back = out_height * out_width, taps_down * taps_across, is_transposed > 0
    period_down, period_across = where(is_back, step_down, 1), where(is_back, step_across, 1)
    part, job = job % down, job // down
    phase_across, job = job % period_across, job // period_across
    phase_down, job = job % period_down, job // period_down
    group, piece = job % groups, job // groups
    top = _cut(outputs, tile_rows(), part, down)
    rows = _cut(outputs, tile_rows(), part + 1, down) - top

    sign, chosen = where(is_back, -1, 1), tables + SLICE
    downs = (taps_down, sign * gap_down, phase_down - sign * pad_down, period_down)
    acrosses = (taps_across, sign * gap_across, phase_across - sign * pad_across, period_across)
    tapped = (chosen, _list_taps(chosen, downs, acrosses))
    grid = (
        pieces(out_height - phase_down, period_down),
        pieces(out_width - phase_across, period_across),
        where(is_back, 1, step_down),
        where(is_back, 1, step_across),
    )
    columns, unit = batch * grid[0] * grid[1], tile_vectors() * lanes_of(out)
    first, last = _cut(columns, unit, piece, across), _cut(columns, unit, piece + 1, across)
    if (first == last) | (rows == 0):
        return 0

    items = inputs * height * width
    planes = (source + group * items, groups * items, height, width)
    row_step, input_step = where(is_back, taps, inputs * taps), where(is_back, outputs * taps, taps)
    own = filters + (group * outputs * inputs * taps + top * row_step)
    weights = (own, row_step, input_step, inputs)
    corner = out + ((group * outputs + top) * area + phase_down * out_width + phase_across)
    target = (corner, groups * outputs * area, area, period_down * out_width, period_across)
    is_thin = (outputs <= _DIRECT_ROWS) & (inputs * taps <= _LONGEST_DIRECT_SUM)
    if is_thin & (step_across == 1) & (grid[1] > lanes_of(out)):
        return _directly(planes, grid, tapped, weights, target, rows, first, last)
    for start in range(first, last, _BLOCK):
        count = lesser(last - start, _BLOCK)
        block = _block(planes, grid, tapped, weights, rows, start, count, tables, scratch)
        _copy_out(block, grid, target, rows, start, count)
    return 0


@numba_subroutine
def _list_taps(table: Pointer, down: Sequence[int], across: Sequence[int]) -> int:
    """Each side is a count of taps, their spacing, the first one's place, and a period."""
    count = 0
    for row in range(down[0]):
        for column in range(across[0]):
            y, x = down[2] + row * down[1], across[2] + column * across[1]
            if (y % down[3] == 0) & (x % across[3] == 0):
                entry, count = table + count * Tap.WORDS, count + 1
                entry[Tap.INDEX] = row * across[0] + column
                entry[Tap.DOWN], entry[Tap.ACROSS] = y // down[3], x // across[3]
    return count


@numba_function
def _block(
    planes: Planes, grid: Grid, taps: Taps, weights: Filters, rows: int, first: int, count: int,
    offsets: Pointer, scratch: Pointer,
) -> Pointer:  # fmt: skip
    """Returns where the product for so many columns is, in rows of `_BLOCK` items."""
    filters, row_step, input_step, inputs = weights
    block, width = scratch + SLICE * _BLOCK, tile_vectors() * lanes_of(scratch)
    channel, tap, inner = 0, 0, inputs * taps[1]
    for start in range(0, greater(inner, 1), SLICE):
        depth = lesser(inner - start, SLICE)
        for at in range(depth):
            offsets[at] = channel * input_step + taps[0][tap * Tap.WORDS + Tap.INDEX]
            tap, channel = following_tap(taps, tap, channel)
        if depth > 0:
            panels = (scratch, int64(width), width * depth)
            copy_windows(planes, grid, taps, first, count, start, depth, panels)
        row, whole = 0, pieces(count, lanes_of(block)) * lanes_of(block)
        while row < rows:
            left, height = (filters + row * row_step, row_step, offsets), tile_height(rows - row)
            for column in range(0, count, width):
                corner = (block + (row * _BLOCK + column), _BLOCK)
                shape = (height, lesser(whole - column, width), depth)
                any_tile(left, (scratch + column * depth, width), corner, shape, start > 0)
            row += height
    return block


@numba_subroutine
def _copy_out(block: Pointer, grid: Grid, target: Target, rows: int, first: int, count: int) -> int:
    out, image_step, row_step, line_step, step = target
    area, column = grid[0] * grid[1], 0
    span = where((step == 1) & (line_step == grid[1]), area, grid[1])
    while column < count:
        image, place = (first + column) // area, (first + column) % area
        run = lesser(span - place % span, count - column)
        line = out + (image * image_step + place // grid[1] * line_step + place % grid[1] * step)
        for row in range(rows):
            if step == 1:
                copy(block + (row * _BLOCK + column), line + row * row_step, run)
            else:
                for at in range(run):
                    line[row * row_step + at * step] = block[row * _BLOCK + column + at]
        column += run
    return 0


@numba_subroutine
def _directly(
    planes: Planes, grid: Grid, taps: Taps, weights: Filters, target: Target,
    rows: int, first: int, last: int,
) -> int:  # fmt: skip
    """For so few filters that copying the windows would be most of the work."""
    out, image_step, row_step, line_step, _ = target
    while first < last:
        image, y, start = first // grid[1] // grid[0], first // grid[1] % grid[0], first % grid[1]
        stop = lesser(grid[1], start + last - first)
        own = (planes[0] + image * planes[1], planes[1], planes[2], planes[3])
        for row in range(rows):
            line = out + (image * image_step + row * row_step + y * line_step)
            for x in range(start, stop, _DIRECT_VECTORS * lanes_of(out)):
                _sum_taps(own, taps, weights, row, y * grid[2], x, (line + x, stop - x))
        first += stop - start
    return 0


def _sum_taps(
    planes: Planes, taps: Taps, weights: Filters, row: int, y: int, x: int, out: Rows
) -> None:
    (items, _, height, width), (line, count), lanes = planes, out, lanes_of(planes[0])
    starts = range(0, _DIRECT_VECTORS * lanes, lanes)

    def by_tap(tap: Value, *sums: Value) -> list[Value]:
        entry = taps[0] + tap * Tap.WORDS
        down, across = y + entry[Tap.DOWN], x + entry[Tap.ACROSS]
        low, high = (int32(greater(lesser(n - across, starts.stop), 0)) for n in (0, width))
        high, numbers = where(is_below(down, height), high, 0), int32(lane_numbers(lanes))
        masks = [(numbers + at >= low) & (numbers + at < high) for at in starts]

        def by_channel(channel: Value, *sums: Value) -> list[Value]:
            weight = weights[0][row * weights[1] + channel * weights[2] + entry[Tap.INDEX]]
            source = items + ((channel * height + down) * width + across)
            vectors = (masked_load(source, *pair) for pair in zip(starts, masks, strict=True))
            return [multiply_add(weight, *pair) for pair in zip(vectors, sums, strict=True)]

        return repeat(weights[3], by_channel, sums)

    sums = repeat(taps[1], by_tap, [constant(0, items.dtype, lanes)] * _DIRECT_VECTORS)
    for at, total in zip(starts, sums, strict=True):
        store(line, at, first_lanes(greater(count - at, 0), lanes), total)


def gradient_cuts(shape: Geometry) -> tuple[Size, Size]:
    """The number of jobs, and of the *strips* that they cut the sum over the columns into."""
    down = sizes.ceiling_divide(shape.outputs, SLICE)
    others = shape.groups * down * sizes.ceiling_divide(shape.inputs * shape.taps, _BLOCK // 2)
    wanted = sizes.minimum(sizes.floor_divide(64, others), sizes.floor_divide(shape.columns, 1024))
    strips = sizes.maximum(wanted, sizes.floor_divide(shape.columns, _LONGEST_STRIP) + 1)
    return others * strips, strips


def _gradient_needs(dtype: str, *integers: Size) -> Needs:
    shape = Geometry(*integers[:-1])
    work = shape.columns * shape.groups * (shape.outputs + 8) * shape.inputs * shape.taps
    items = (SLICE + _BLOCK // 2) * _PITCH + PACKING_BYTES // (4 if dtype == "float32" else 8)
    scratch = [("int64", Tap.WORDS * shape.taps), (dtype, items)]
    return Needs(_share(work, gradient_cuts(shape)[0]), scratch)


@routine(_gradient_needs)
def filter_gradient(
    images: Pointer, maps: Pointer, out: Pointer, later: Pointer, job: int,
    batch: int, groups: int, inputs: int, outputs: int,
    height: int, width: int, out_height: int, out_width: int, taps_down: int, taps_across: int,
    step_down: int, step_across: int, gap_down: int, gap_across: int, pad_down: int,
    pad_across: int, strips: int, table: Pointer, scratch: Pointer,
) -> int:  # fmt: skip
    """The first strip's sum goes to `out`, and those of the others one after another to `later`."""
    inner, area, one = inputs * taps_down * taps_across, out_height * out_width, int64(1)
    down, across = pieces(outputs, SLICE), pieces(inner, _BLOCK // 2)
    piece, job = job % across, job // across
    part, job = job % down, job // down
    group, strip = job % groups, job // groups
    top, left = _cut(outputs, 8, part, down), _cut(inner, 48, piece, across)
    rows, count = _cut(outputs, 8, part + 1, down) - top, _cut(inner, 48, piece + 1, across) - left
    first, last = _cut(batch * area, 16, strip, strips), _cut(batch * area, 16, strip + 1, strips)
    if strip > 0:
        out = later + (strip - 1) * groups * outputs * inner
    result = (out + ((group * outputs + top) * inner + left), inner)

    downs, acrosses = (
        (taps_down, gap_down, -pad_down, one),
        (taps_across, gap_across, -pad_across, one),
    )
    taps, centre = (table, _list_taps(table, downs, acrosses)), on_stack(int64, Tap.WORDS)
    centre[Tap.DOWN] = centre[Tap.ACROSS] = 0
    items, grid = inputs * height * width, (out_height, out_width, step_down, step_across)
    planes = (images + group * items, groups * items, height, width)
    lines = (maps + group * outputs * area, groups * outputs * area, one, area)
    windows, packing = scratch + SLICE * _PITCH, scratch + (SLICE + _BLOCK // 2) * _PITCH
    pitch, tile = int64(_PITCH), int64(tile_vectors() * lanes_of(out))
    for start in range(first, greater(last, first + 1), SLICE):
        depth = lesser(last - start, SLICE)
        copy_windows(planes, grid, taps, start, depth, left, count, (windows, pitch, tile))
        whole = (one, area, one, one)
        copy_windows(lines, whole, (centre, one), start, depth, top, rows, (scratch, pitch, tile))
        a, b = (scratch, pitch, one), (windows, pitch, one)
        by_slices(a, b, result, rows, count, depth, start > first, int64(0), one, packing)
    return 0


@routine(lambda dtype, size, strips: Needs(SLICE * strips))
def add_strips(later: Pointer, out: Pointer, job: int, size: int, strips: int) -> int:
    for at in range(job * SLICE, lesser(size, (job + 1) * SLICE)):
        total = float64(out[at])
        for strip in range(strips - 1):
            total += float64(later[strip * size + at])
        out[at] = dtype_of(out)(total)
    return 0
