"""Loads and stores of vectors whose items do not lie side by side."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from symgrad.dialect.building import builder, ir, llvm_type
from symgrad.dialect.machine import has_masks
from symgrad.dialect.memory import (
    Pointer,
    address_of,
    alignment_of,
    load,
    masked_access,
    masked_load,
    on_stack,
    store,
)  # fmt: skip
from symgrad.dialect.primitives import (
    Dtype,
    across_lanes,
    any_lane,
    branch,
    convert,
    has_dead_lanes,
    live_count,
    repeat,
    shuffle,
    where,
    with_lane,
)  # fmt: skip
from symgrad.dialect.value import Integer, Value, as_value, constant, splat

_MOST_UNROLLED = 16


def _usually_whole(live: Integer, whole: Callable[[int], Any], partly: Callable[[], Any]) -> Any:
    if isinstance(live, int):
        return whole(live)
    return branch(has_dead_lanes(live), partly, partial(whole, live.lanes))


def spaced_load(items: Pointer, offset: Integer, step: int, live: Integer) -> Value:
    """Items a small step apart, which whole loads and a shuffle get sooner than a gather."""

    def whole(lanes: int) -> Value:
        # The second half is loaded early by the last gap, which may lie past the array's end.
        span = lanes * step // 2
        low, high = (load(items, offset + start, span) for start in (0, span - step + 1))
        picks = range(0, lanes * step, step)
        return shuffle(low, high, [at if at < span else at + step - 1 for at in picks])

    def partly() -> Value:
        mask = splat(True, live) if isinstance(live, int) else live
        lanes, none = mask.lanes, splat(False, mask.lanes)
        order = [lanes if index % step else index // step for index in range(lanes * step)]
        wide = masked_load(items, offset, shuffle(mask, none, order))
        return shuffle(wide, wide, range(0, lanes * step, step))

    is_odd = (live if isinstance(live, int) else live.lanes) % 2
    return partly() if is_odd or has_masks() else _usually_whole(live, whole, partly)


def strided_load(
    items: Pointer, offset: Integer, step: Integer, live: Integer, condition: Value | None = None
) -> Value:
    """Items any step apart, or zeros unless the condition holds. The live lanes come first."""
    lanes = live if isinstance(live, int) else live.lanes
    first, zeros = items + offset, constant(0, items.dtype, lanes)

    if condition is not None:
        return branch(condition, partial(strided_load, items, offset, step, live), lambda: zeros)

    def taken(lane: Integer, vector: Value) -> list[Value]:
        return [with_lane(vector, lane, first[lane * step])]

    def whole(_: int) -> Value:
        return reduce(lambda vector, lane: taken(lane, vector)[0], range(lanes), zeros)

    return _usually_whole(
        live, whole, lambda: repeat(live_count(as_value(live)), taken, [zeros])[0]
    )


def strided_store(
    items: Pointer, offset: Integer, step: Integer, live: Integer, values: Value,
    combine: Callable[[Value, Value], Value] | None = None,
) -> None:  # fmt: skip
    """The lanes in order, any step apart. The live lanes come first."""
    first = items + offset

    def put(lane: Integer) -> list[Value]:
        item = first + lane * step
        item[0] = combine(item[0], values[lane]) if combine else values[lane]
        return []

    def whole(lanes: int) -> None:
        for lane in range(lanes):
            put(lane)

    _usually_whole(live, whole, lambda: repeat(live_count(as_value(live)), put, []) or None)


def gather(items: Pointer, offsets: Value, live: Integer) -> Value:
    """The item at each lane's offset, or 0 in lanes that are not live."""
    lanes = offsets.lanes
    if isinstance(live, int) and not has_masks():  # AVX2's own gather is slower than its loads.
        zeros = constant(0, items.dtype, lanes)
        return reduce(
            lambda done, lane: with_lane(done, lane, items[offsets[lane]]), range(lanes), zeros
        )
    mask = splat(True if isinstance(live, int) else live, lanes)
    integers = address_of(items) + offsets * alignment_of(items)
    if not (isinstance(live, int) or has_masks()):
        # LLVM would branch on each lane, so those that are not live read a 0 instead.
        (zero := on_stack(Dtype(items.dtype), 1))[0] = 0
        integers, mask = where(mask, integers, address_of(zero)), splat(True, lanes)
    addresses = builder().inttoptr(integers.raw, ir.VectorType(items.raw.type, lanes))
    kind, alignment = llvm_type(items.stored, lanes), ir.IntType(32)(alignment_of(items))
    raw = masked_access("gather", kind, addresses, kind, addresses, alignment, mask.raw, kind(None))
    return convert(Value(raw, items.stored, lanes), items.dtype)


def scatter(
    items: Pointer,
    offsets: Value,
    count: Integer,
    values: Value,
    combine: Callable[[Value, Value], Value] | None = None,
) -> None:
    """Write or combine the first `count` lanes. Of writes to one offset, the last one stays."""
    lanes = offsets.lanes
    indices, spilled = on_stack(Dtype("int64"), lanes), on_stack(Dtype(items.dtype), lanes)

    def put(index: Value, item: Value) -> list[Value]:
        items[index] = combine(items[index], item) if combine else item
        return []

    def one_by_one() -> None:
        store(indices, 0, lanes, offsets)
        store(spilled, 0, lanes, values)
        repeat(count, lambda lane: put(indices[lane], spilled[lane]), [])

    def unrolled() -> None:
        for lane in range(lanes):
            put(offsets[lane], splat(values, lanes)[lane])

    def at_one_offset() -> None:
        """In sorted data, each lane would otherwise wait for the store of the one before it."""
        assert combine is not None
        put(offsets[0], across_lanes(combine, splat(values, lanes)))

    def whole() -> None:
        if combine:
            branch(any_lane(offsets != offsets[0]), unrolled, at_one_offset)
        else:
            unrolled()

    if lanes > _MOST_UNROLLED:
        one_by_one()
    elif isinstance(count, int):
        (whole if count == lanes else one_by_one)()
    else:
        branch(count == lanes, whole, one_by_one)
