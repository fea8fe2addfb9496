"""Copies what a filter sees at each position into the columns of a matrix, a block at a time.

The matrix has a row for each channel and *tap*, which is a position within the filter. Its columns
run through the positions of the windows in all the images.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from symgrad.dialect.memory import Pointer, load, masked_load, on_stack, store
from symgrad.dialect.primitives import (
    any_lane,
    branch,
    first_lanes,
    int64,
    lane_numbers,
    loop_while,
    where,
)
from symgrad.dialect.scattered import gather, spaced_load
from symgrad.dialect.source import numba_function, numba_subroutine
from symgrad.dialect.value import Value, as_value
from symgrad.routines._items import lanes_of
from symgrad.routines._lanes import greater, lesser
from symgrad.routines._tiles import SLICE, Rows, tile_vectors

Planes: TypeAlias = tuple[Pointer, int, int, int]  # With an image's items, a height and a width.
Grid: TypeAlias = tuple[int, int, int, int]  # The windows down and across, and their two steps.
Taps: TypeAlias = tuple[Pointer, int]  # A table with `Tap.WORDS` for each, and their count.
Panels: TypeAlias = tuple[Pointer, int, int]  # With the steps of rows, and of a tile's columns.
# The first lane's item, each row's offset from it, the lanes' step and mask, and whether the vector
# holds an earlier run.
Run: TypeAlias = tuple[Pointer, Pointer, int, Value, bool]


class Tap:  # Its index in the filter, and its distance from the corner of the window.
    INDEX, DOWN, ACROSS, WORDS = range(4)


def is_below(index: Value, stop: int) -> Value:
    return (index >= 0) & (index < stop)


@numba_subroutine
def copy_windows(
    planes: Planes, grid: Grid, taps: Taps, first: int, count: int, top: int, depth: int,
    panels: Panels,
) -> int:  # fmt: skip
    """`count` columns from `first`, and `depth` rows from `top`. Outside an image there are zeros.

    Lanes whose items are evenly spaced are a *run*, and are loaded together. A run often goes on
    past the end of a row, as it always does under a padding that keeps the width.
    """
    items, image_items, height, width = planes
    rows, columns, step_down, step_across = grid
    lanes, numbers = lanes_of(items), lane_numbers(lanes_of(items))
    line, x = first // columns, first % columns
    image, y = line // rows, line % rows
    channel, tap, tile = top // taps[1], top % taps[1], tile_vectors() * lanes
    offsets, highest, lowest, leftmost, rightmost = on_stack(int64, SLICE), 0, 0, 0, 0
    for row in range(depth):
        down, across = _place(taps, tap)
        offsets[row] = (channel * height + down) * width + across
        highest, lowest = lesser(highest, down), greater(lowest, down)
        leftmost, rightmost = lesser(leftmost, across), greater(rightmost, across)
        tap, channel = following_tap(taps, tap, channel)
    tap = top % taps[1]
    for column in range(0, count, lanes):
        target = panels[0] + (column // tile * panels[2] + column % tile)
        lane, start, live, downs, acrosses = 0, 0, lesser(count - column, lanes), numbers, numbers
        while lane < live:
            offset = image * image_items + y * step_down * width + (x - lane) * step_across
            downs = where(numbers < lane, downs, y * step_down)
            acrosses = where(numbers < lane, acrosses, (numbers + (x - lane)) * step_across)
            taken = lesser(columns - x, live - lane)
            lane, x = lane + taken, x + taken
            x, y = where(x == columns, 0, x), y + int64(x == columns)
            y, image = where(y == rows, 0, y), image + int64(y == rows)
            following = image * image_items + y * step_down * width + (x - lane) * step_across
            if (lane == live) | (following != offset):
                own = first_lanes(lane, lanes) & ~first_lanes(start, lanes)
                run = (items + offset, offsets, step_across, own, start > 0)
                is_out = (downs < -highest) | (downs >= height - lowest)
                is_out |= (acrosses < -leftmost) | (acrosses >= width - rightmost)
                if any_lane(own & is_out):
                    corners = (downs, acrosses, height, width)
                    _copy_at_edge(run, corners, taps, tap, depth, (target, panels[1]))
                else:
                    _copy_rows(run, own, int64(0), depth, int64(1), (target, panels[1]))
                start = lane
    return 0


def _place(taps: Taps, tap: int) -> tuple[int, int]:
    entry = taps[0] + tap * Tap.WORDS
    return entry[Tap.DOWN], entry[Tap.ACROSS]


def following_tap(taps: Taps, tap: int, channel: int) -> tuple[int, int]:
    """The tap and the channel of the next row."""
    return where(tap + 1 == taps[1], 0, tap + 1), channel + int64(tap + 1 == taps[1])


@numba_function
def _copy_at_edge(
    run: Run, corners: tuple[Value, Value, int, int], taps: Taps, tap: int, depth: int, target: Rows
) -> int:
    """A tap at a time, since its mask serves every channel."""
    downs, acrosses, height, width = corners
    for row in range(lesser(depth, taps[1])):
        down, across = _place(taps, tap)
        live = run[3] & is_below(downs + down, height) & is_below(acrosses + across, width)
        _copy_rows(run, live, row, depth, taps[1], target)
        tap = following_tap(taps, tap, tap)[0]
    return 0


def _copy_rows(run: Run, live: Value, first: int, depth: int, skip: int, target: Rows) -> None:
    (items, offsets, step, own, follows), (out, row_step), lanes = run, target, live.lanes

    def loop(loaded: Callable[[Value], Value], merges: bool = True) -> Callable[[], Any]:
        def copy(row: Value) -> list[Value]:
            vector = loaded(offsets[row])
            if merges:
                vector = where(own, vector, load(out, row * row_step, lanes))
            store(out, row * row_step, lanes, vector)
            return [row + skip]

        return lambda: loop_while(lambda row: row < depth, copy, [as_value(first)]) and None

    def plain(offset: Value) -> Value:
        return masked_load(items, offset, live)

    second = loop(lambda offset: spaced_load(items, offset, 2, live))
    apart = loop(lambda offset: gather(items + offset, lane_numbers(lanes) * step, live))
    unit = partial(branch, follows, loop(plain), loop(plain, merges=False))
    branch(step == 1, unit, partial(branch, step == 2, second, apart))
