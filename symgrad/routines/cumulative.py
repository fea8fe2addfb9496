"""Routines that carry a value along a row."""

from collections.abc import Callable
from math import inf, nan

from symgrad.core import sizes
from symgrad.dialect.maths.arithmetic import absolute, add, multiply
from symgrad.dialect.memory import Pointer, dtype_of, load, narrowed, on_stack, store
from symgrad.dialect.primitives import first_lanes, repeat, widened
from symgrad.dialect.source import numba_function
from symgrad.dialect.value import Integer, Value
from symgrad.ir.routines import DeviceArray, Needs, routine
from symgrad.routines._items import lanes_of
from symgrad.routines._lanes import lesser
from symgrad.routines._library import ArrayLibrary


@routine(lambda dtype, count: Needs(8 * count))
def recurrence(factors: Pointer, terms: Pointer, out: Pointer, count: int) -> int:
    if count > 0:
        out[0], carried = terms[0], widened(terms[0])
        for at in range(1, count):
            carried = add(multiply(widened(factors[at]), carried), widened(terms[at]))
            out[at] = narrowed(carried, out)
    return 0


@routine(lambda dtype, count: Needs(4 * count))
def cumsum(x: Pointer, out: Pointer, count: int) -> int:
    if count > 0:
        out[0], carried = x[0], widened(x[0])
        for at in range(1, count):
            carried = add(carried, widened(x[at]))
            out[at] = narrowed(carried, out)
    return 0


@routine(lambda dtype, count: Needs(4 * count))
def cumprod(x: Pointer, out: Pointer, count: int) -> int:
    if count > 0:
        carried = out[0] = x[0]
        for at in range(1, count):
            carried = out[at] = multiply(carried, x[at])
    return 0


@numba_function
def chunk_start(job: int, count: int, chunks: int, span: int) -> int:
    """A GPU cuts each row into `chunks` of `span` items. The last may be shorter, but not empty."""
    return job // chunks * count + job % chunks * span


@routine(lambda dtype, count, chunks, span: Needs(4 * span))
def chunk_total(x: Pointer, totals: Pointer, job: int, count: int, chunks: int, span: int) -> int:
    first = chunk_start(job, count, chunks, span)
    total = widened(x[first])
    for at in range(first + 1, chunk_start(job + 1, count, chunks, span)):
        total = add(total, widened(x[at]))
    totals[job] = total
    return 0


@routine(chunk_total.needs)
def chunk_total_unless_huge(
    x: Pointer, totals: Pointer, job: int, count: int, chunks: int, span: int
) -> int:
    """Of float64. It is NaN if an item is so large that the order could decide what overflows."""
    first, total = chunk_start(job, count, chunks, span), -0.0
    for at in range(first, chunk_start(job + 1, count, chunks, span)):
        total = nan if 1e270 < absolute(x[at]) < inf else total + x[at]
    totals[job] = total
    return 0


@routine(lambda dtype, count, chunks, span: Needs(4 * (chunks + span)))
def chunk_ends(
    x: Pointer, totals: Pointer, ends: Pointer, count: int, chunks: int, span: int
) -> int:
    """A row's sum up to the end of each chunk but the last. One whose total is NaN is gone over."""
    carried = widened(x[0])
    for chunk in range(chunks - 1):
        total = totals[chunk]
        if total != total and carried == carried:
            for at in range(chunk * span if chunk else 1, (chunk + 1) * span):
                carried = add(carried, widened(x[at]))
        else:
            carried = add(carried, total) if chunk else total
        ends[chunk] = carried
    return 0


@routine(chunk_total.needs)
def cumsum_of_chunk(
    x: Pointer, ends: Pointer, out: Pointer, job: int, count: int, chunks: int, span: int
) -> int:
    first = chunk_start(job, count, chunks, span)
    carried = widened(x[first])
    if job % chunks:
        carried = add(ends[job - 1], carried)
    out[first] = narrowed(carried, out)
    for at in range(first + 1, chunk_start(job + 1, count, chunks, span)):
        carried = add(carried, widened(x[at]))
        out[at] = narrowed(carried, out)
    return 0


STRIP = 256  # Columns that are carried side by side.


def _down_columns(
    combine: Callable[[Value, Value], Value],
    x: Pointer,
    out: Pointer,
    job: int,
    rows: int,
    width: int,
) -> None:
    """A job is a strip of the columns of one matrix, which has at least one row."""
    lanes, strips = lanes_of(x), (width + STRIP - 1) // STRIP
    first = job // strips * rows * width + job % strips * STRIP
    count = lesser(width - job % strips * STRIP, STRIP)
    kept = widened if combine is add else lambda items: items
    carried = on_stack(dtype_of(kept(x[first])), STRIP)

    def along(row: Integer, is_first: bool) -> list[Value]:
        def step(vector: Value) -> list[Value]:
            at, live = vector * lanes, first_lanes(count - vector * lanes, lanes)
            total = kept(load(x, first + row * width + at, live))
            total = total if is_first else combine(load(carried, at, lanes), total)
            store(carried, at, lanes, total)
            store(out, first + row * width + at, live, narrowed(total, out))
            return []

        return repeat((count + lanes - 1) // lanes, step, [])

    along(0, True)
    repeat(rows - 1, lambda row: along(row + 1, False), [])


@routine(lambda dtype, rows, width: Needs(rows * (8 + sizes.minimum(width, STRIP))))
def cumsum_of_columns(x: Pointer, out: Pointer, job: int, rows: int, width: int) -> int:
    _down_columns(add, x, out, job, rows, width)
    return 0


@routine(cumsum_of_columns.needs)
def cumprod_of_columns(x: Pointer, out: Pointer, job: int, rows: int, width: int) -> int:
    _down_columns(multiply, x, out, job, rows, width)
    return 0


def cumsum_by_library(library: ArrayLibrary, x: DeviceArray) -> list[DeviceArray]:
    """In 64 bits. Storing the result rounds it, or wraps it."""
    return [library.xp.cumsum(x, dtype=f"{x.dtype.kind}8") if x.size else x]
