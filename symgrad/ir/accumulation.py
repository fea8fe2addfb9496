"""Scatter-adds. Where many float32 terms may meet in one item, they are summed in float64."""

from __future__ import annotations

from symgrad.core import sizes
from symgrad.core.sizes import Shape, Size
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ir.statements import accumulator_of

_SHORT_SUM = 128  # NumPy's own `sum` adds up blocks of this many terms before it pairs them.
_FEW_ROWS = 64  # A table with no more rows is cheap to widen, however few of them change.


def is_short(terms: Size) -> Size:
    """Whether a sum of so many terms keeps its digits in float32."""
    return sizes.at_most(terms, _SHORT_SUM)


def _needs_widening(emit: Emitter, dtype: str, terms: Size) -> bool:
    return accumulator_of("add", dtype) != dtype and emit.simplest(is_short(terms)) != 1


def scatter_add(emit: Emitter, base: Array, indices: Shape, values: Array, terms: Size) -> Array:
    """`base` with `values` added at `indices`. At most `terms` of them meet in one item."""
    dtype = "float64" if _needs_widening(emit, base.dtype, terms) else base.dtype
    return emit.scatter(base.astype(dtype), indices, values.astype(dtype), "add").astype(base.dtype)


def scatter_add_rows(
    emit: Emitter, table: Array, indexed: slice, indices: Shape, values: Array, terms: Size,
    outermost: int = 0,
) -> Array:  # fmt: skip
    """`scatter_add`, at a cost in proportion to the values, however large the table is.

    The `indexed` axes of the table number its rows. In their place, `values` has the axes of the
    index arrays. Each row that changes is summed in a *slot* of a float64 buffer. If there are few
    indices, a row's slot is the position of an index that names it, and otherwise its own number.
    Threads can share out that buffer's `outermost` axis, and then need no copies of it.
    """
    before, after = table.shape[: indexed.start], table.shape[indexed.stop :]
    picked = values.shape[len(before) : values.rank - len(after)]
    rows, count = sizes.product(table.shape[indexed]), sizes.product(picked)
    are_few = sizes.less(2 * count + _FEW_ROWS, rows) * sizes.less(count, 2**31)
    if (are_few == 0 and not outermost) or not _needs_widening(emit, table.dtype, terms):
        return scatter_add(emit, table, indices, values, terms)

    row = ir.flat_index(indices[indexed], table.shape[indexed])
    extents = (picked[0] * are_few, *picked[1:])
    named = ir.at(row, (0,) * len(before) + axes_of(extents))
    named_rows = Array(extents, ir.position(named))
    row_of_slot, slot_of_row = _slot_tables(emit, named_rows, rows * are_few)

    def looked_up(buffer: ir.Buffer, key: Size) -> Size:
        if are_few == 0:
            return key
        found = ir.cast(ir.load(buffer, (key,), (buffer.size,), are_few), "int64")
        # A masked load need not give 0 once it is inlined.
        return are_few * ir.as_index(found) + (1 - are_few) * key

    result = emit.copy(table).buffer
    assert result is not None
    shape = (*before, sizes.choose(are_few, count, rows), *after)
    axes, at = axes_of(shape), len(before)
    own_row = looked_up(row_of_slot, axes[at])
    item = ir.load(result, (*axes[:at], own_row, *axes[at + 1 :]), (*before, rows, *after))
    slots = [*indices[:at], looked_up(slot_of_row, row), *indices[indexed.stop :]]
    slots[0], slots[outermost] = slots[outermost], slots[0]
    start = Array(shape, item).astype("float64").swapped(0, outermost)
    sums = emit.scatter(start, tuple(slots), values.astype("float64"), "add").swapped(0, outermost)
    # All the slots that name a row find the same total, so only the chosen one need write it.
    chosen = looked_up(slot_of_row, own_row)
    total = ir.cast(sums.at(*axes[:at], chosen, *axes[at + 1 :]), table.dtype)
    target = ir.load(result, item.indices, item.shape, sizes.equal(chosen, axes[at]))
    emit.stage(shape, target, total, fresh=False)
    return Array.of(result)


def _slot_tables(emit: Emitter, named: Array, rows: Size) -> tuple[ir.Buffer, ir.Buffer]:
    """The row of each slot, and a slot for each row that is `named`. The rest are never touched."""
    row_of_slot, slot_of_row = emit.copy(named), ir.Buffer("int32", (rows,))
    slot = ir.cast(ir.position(ir.flat_index(axes_of(named.shape), named.shape)), "int32")
    # Any of a row's slots will do, so the writes may come in any order.
    target = ir.load(slot_of_row, (ir.as_index(row_of_slot.element),))
    emit.stage(named.shape, target, slot, fresh=False, exchanges=True)
    assert row_of_slot.buffer is not None
    return row_of_slot.buffer, slot_of_row
