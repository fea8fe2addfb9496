"""Cumulative sums and products."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from symgrad.core import sizes
from symgrad.core.op import Terms
from symgrad.core.records import value_record
from symgrad.core.sizes import Size
from symgrad.core.types import dtype_name, is_differentiable
from symgrad.core.variable import Apply, Variables
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ir.expressions import AXES, Buffer, loads_in
from symgrad.ir.routines import LibraryCall
from symgrad.ir.statements import End, When, accumulator_of
from symgrad.ops.arithmetic import isfinite, not_equal, where
from symgrad.ops.elementwise import cast
from symgrad.ops.labels import Labels, mapping
from symgrad.ops.links import MOST_LINKS, Items, Links
from symgrad.ops.operands import ROWS
from symgrad.ops.primitive import Primitive
from symgrad.ops.reductions import Recurrence, backwards, delayed, product_of_earlier
from symgrad.routines import cumulative

Accumulation: TypeAlias = Literal["add", "multiply"]
_THREADS = 65536  # So many fill a GPU.
_FEWEST_CHUNKS = 8  # Fewer would not pay for reading the rows twice.


@value_record
class Cumulative(Primitive):
    """Accumulates numbers along the last axis, in their dtype."""

    combine: Accumulation
    stored_name = "running"
    operands = (ROWS,)
    passes_items = "counted"

    def __str__(self) -> str:
        return "cumsum" if self.combine == "add" else "cumprod"

    def compute(self, x: np.ndarray) -> np.ndarray:
        wide = accumulator_of(self.combine, dtype_name(x.dtype))
        return getattr(np, self.combine).accumulate(x, -1, wide)

    def grad(self, inputs: Variables, output_grads: Variables) -> Terms:
        (x,), g = inputs, backwards(output_grads[0])
        if not is_differentiable(x.dtype):
            return [0]
        if self.combine == "add":
            return [backwards(self(g))]
        # Items after the last one that was selected contribute zero, whatever they hold.
        is_live = Cumulative("add")(cast(not_equal(g, 0), "int64")) > 0
        factors = where(is_live | isfinite(backwards(x)), backwards(x), 0)
        return [backwards(Recurrence()(delayed(factors), g)) * product_of_earlier(x)]

    def axis_labels(self, node: Apply) -> Labels:
        return mapping(node, count=1, core_rank=1)

    def links(self, items: Items) -> Links | None:
        (x,) = items.operands
        if x.size * x.shape[-1] > MOST_LINKS:
            return None
        later, earlier = np.tril_indices(x.shape[-1])
        return [(items.result[..., later], x[..., earlier])]

    def library_call(self, node: Apply) -> LibraryCall | None:
        """A vector would get one thread. A product must, as its order decides what overflows."""
        is_one_sum = node.inputs[0].ndim == 1 and self.combine == "add"
        return cumulative.cumsum_by_library if is_one_sum else None

    def lower(self, emit: Emitter, x: Array) -> Array:
        if not emit.has_library and (axis := _axis_in_memory(x)) is not None:
            return self._down_columns(emit, x, axis)
        if emit.has_library and self.combine == "add" and (wanted := _chunks_for(x)) != 1:
            return _summed_in_chunks(emit, emit.store(x), wanted)
        routine = cumulative.cumsum if self.combine == "add" else cumulative.cumprod
        count = x.shape[-1]
        return emit.call(routine, x.shape[:-1], [x], [(x.dtype, (count,))], [count])[0]

    def _down_columns(self, emit: Emitter, x: Array, axis: int) -> Array:
        """Where x lies as if its last axis were that one, vectors run along the axes after it."""
        shape = (*x.shape[:axis], x.shape[-1], *x.shape[axis:-1])
        own, out = axes_of(shape), Array.of(Buffer(x.dtype, shape))
        laid = Array(shape, x.at(*own[:axis], *own[axis + 1 :], own[axis]))
        rows, width = shape[axis], sizes.product(shape[axis + 1 :])
        strips = sizes.ceiling_divide(width, cumulative.STRIP) * sizes.less(0, rows)
        is_sum = self.combine == "add"
        routine = cumulative.cumsum_of_columns if is_sum else cumulative.cumprod_of_columns
        emit.call_in_jobs(
            routine, sizes.product(shape[:axis]) * strips, [laid], [out], [rows, width]
        )
        *others, last = axes_of(x.shape)
        return Array(x.shape, out.at(*others[:axis], last, *others[axis:]))


def _chunks_for(x: Array) -> Size:
    """Near the root of a row's length, since one thread adds up the totals of a row's chunks."""
    count = x.shape[-1]
    most = sizes.minimum(sizes.floor_divide(count, 128), 1024 + sizes.floor_divide(count, 8192))
    needed = sizes.floor_divide(_THREADS, sizes.product(x.shape[:-1]))
    pays = sizes.at_most(_FEWEST_CHUNKS, most) * sizes.at_most(_FEWEST_CHUNKS, needed)
    return sizes.maximum(pays * sizes.minimum(most, needed), 1)


def _summed_in_chunks(emit: Emitter, x: Array, wanted: Size) -> Array:
    """The chunks' totals, their running sums, and then each chunk from the end of the last."""
    batch, count = x.shape[:-1], x.shape[-1]
    span = sizes.maximum(sizes.ceiling_divide(count, wanted), 1)
    chunks, is_cut = sizes.ceiling_divide(count, span), sizes.less(1, wanted)
    jobs, integers = sizes.product(batch) * chunks, [count, chunks, span]
    wide, kept = accumulator_of("add", x.dtype), (is_cut * chunks,)
    totals, out = Array.of(Buffer(wide, (*batch, *kept))), Array.of(Buffer(x.dtype, x.shape))
    total = cumulative.chunk_total_unless_huge if x.dtype == "float64" else cumulative.chunk_total
    blocks = [] if is_cut == 1 else [When(is_cut)]  # Rows that are not cut take one launch.
    emit.statements += blocks
    emit.call_in_jobs(total, jobs, [x], [totals], integers)
    (ends,) = emit.call(cumulative.chunk_ends, batch, [x, totals], [(wide, kept)], integers)
    emit.statements += map(End, blocks)
    emit.call_in_jobs(cumulative.cumsum_of_chunk, jobs, [x, ends], [out], integers)
    return out


def _axis_in_memory(x: Array) -> int | None:
    """Where the last axis lies among the others in what x reads, unless it is last there too."""
    last = AXES[x.rank - 1].atom
    for item in loads_in(x.element):
        places = [at for at, index in enumerate(item.indices) if last in sizes.symbols_in(index)]
        if len(item.indices) == x.rank and len(places) == 1 and places[0] < x.rank - 1:
            return places[0]
    return None
