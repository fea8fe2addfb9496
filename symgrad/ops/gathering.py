"""Indexing by integer arrays, and its adjoint."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symgrad.core import sizes
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.types import is_signed_integer
from symgrad.core.variable import Apply, Constant, Variable, Variables
from symgrad.ir import expressions as ir
from symgrad.ir.accumulation import scatter_add_rows
from symgrad.ir.arrays import Array, axes_of, broadcast_shape
from symgrad.ir.emitter import Emitter
from symgrad.ir.statements import as_accumulator
from symgrad.ops.arithmetic import add, equal, where
from symgrad.ops.elementwise import applied
from symgrad.ops.labels import Label, Labels, trailing
from symgrad.ops.links import Items, Links, moved
from symgrad.ops.operands import ARRAY, INDICES
from symgrad.ops.primitive import BatchResult, Primitive, always
from symgrad.ops.ranges import Arange, positions
from symgrad.ops.views import (
    DimShuffle,
    Reshape,
    disconnected,
    filled_like,
    length,
    lengths,
    lined_up,
    move_axis,
    spread,
    sum_like,
    with_axes,
)

OUT_OF_BOUNDS = "index {} is out of bounds for axis {} with size {}"


def check_constant_index(shapes: Shapes, index: Variable, axis: int, total: Size) -> None:
    if isinstance(index, Constant) and index.data.size:
        for extreme in (int(index.data.min()), int(index.data.max())):
            inside = ir.within(extreme, -total, total)
            shapes.require(inside, OUT_OF_BOUNDS, extreme, axis, total, error=IndexError)


def _gathered_shape(shapes: Shapes, axis: int, x: Variable, indices: Sequence[Variable]) -> Shape:
    shape = shapes.of(x)
    picked = shapes.broadcast(*map(shapes.of, indices))
    for position, index in enumerate(indices, axis):
        view = applied(index, DimShuffle)
        source = view.inputs[0] if view else index
        if isinstance(index, Constant) and index.data.size:
            check_constant_index(shapes, index, position, shape[position])
        elif len(indices) > 1 and applied(source, Arange):
            # In x[arange(n), labels] each row reads itself, and then fuses with its other work.
            shapes.suppose(sizes.product(shapes.of(index)), shape[position])
    return (*shape[:axis], *picked, *shape[axis + len(indices) :])


def numpy_key(axis: int, shape: tuple[int, ...], indices: Sequence[np.ndarray]) -> tuple:
    for position, index in enumerate(indices, axis):
        # NumPy lets a huge uint64 wrap around, and skips the check if the result is empty.
        outside = (index >= shape[position]) | (index < -shape[position])
        if outside.any():
            raise IndexError(
                OUT_OF_BOUNDS.format(index[outside].flat[0], position, shape[position])
            )
    return (*[slice(None)] * axis, *indices)


def checked_index(emit: Emitter, index: Array, total: Size, axis: int, trusted: bool) -> Array:
    """An int64 index in 0..total-1. A `trusted` one is known to be in -total..total-1."""
    if any(
        index.element is ir.position(own) and count == total
        for own, count in zip(axes_of(index.shape), index.shape, strict=True)
    ):
        return index
    limit, zero = ir.position(total), ir.literal(0, "int64")
    wide = ir.cast(index.element, "int64")
    wrapped = wide
    if is_signed_integer(index.dtype):
        wrapped = ir.where(ir.compare("less", wide, zero), ir.call("add", wide, limit), wide)
    if trusted:
        return Array(index.shape, wrapped)
    inside = ir.compare("less", ir.cast(wrapped, "uint64"), ir.cast(limit, "uint64"))
    shown = "{unsigned_culprit}" if index.dtype == "uint64" else "{culprit}"
    failure = emit.failure(IndexError, OUT_OF_BOUNDS.replace("{}", shown, 1), axis, total)
    return emit.guarded(Array(index.shape, wrapped), inside, failure, wide)


def _item_indices(
    emit: Emitter, axis: int, x: Array, indices: Sequence[Array], shape: Shape
) -> Shape:
    """The index into x for each index of `shape`, which is the gathered shape."""
    end = len(shape) - (x.rank - axis - len(indices))
    variables, axes = emit.node.inputs[-len(indices) :], axes_of(shape)
    picked = []
    for position, (index, variable) in enumerate(zip(indices, variables, strict=True), axis):
        constant = variable.data if isinstance(variable, Constant) else None
        if constant is not None and not (constant < 0).any():
            index = index.astype("int64")
        else:
            index = checked_index(emit, index, x.shape[position], position, constant is not None)
        picked.append(ir.as_index(index.broadcast(shape[axis:end], axes[axis:end])))
    return (*axes[:axis], *picked, *axes[end:])


def _has_no_repeats(index: Variable) -> bool:
    """Whether that is certain: it is a range, the true indices of a mask, or such a constant."""
    while node := applied(index, DimShuffle) or applied(index, add):
        arrays = [item for item in node.inputs if item.ndim]
        if len(arrays) != 1:
            return False
        (index,) = arrays
    if isinstance(index, Constant):
        return np.unique(index.data).size == index.data.size
    return isinstance(op := index.owner and index.owner.op, Primitive) and op.gives_distinct_items


def _repeats(emit: Emitter, indices: Sequence[Array], picked: Shape) -> Size:
    """A bound on how often one tuple of indices occurs among the `picked` ones."""
    lengths = list(picked)
    for index, variable in zip(indices, emit.node.inputs[-len(indices) :], strict=True):
        for axis in range(-index.rank, 0) if _has_no_repeats(variable) else ():
            lengths[axis] = 1 if index.shape[axis] == picked[axis] else lengths[axis]
    return sizes.product(lengths)


def _labels(axis: int, x: Variable, indices: Sequence[Variable]) -> list[Sequence[Label]]:
    """Those of x, of what is gathered, and of each index. The indices' own axes are negative."""
    picked = range(-max(index.ndim for index in indices), 0)
    before, after = range(axis), range(axis + len(indices), x.ndim)
    whole = [*before, *[None] * len(indices), *after]
    return [whole, [*before, *picked, *after], *trailing(picked, indices)]


def _row_by_row(
    indices: Sequence[Variable], flags: Sequence[bool], size: Variable
) -> tuple[list[Variable], int]:
    """Index arrays that pick from each row of a batch its own items, and the rank that they had."""
    rank = max(x.ndim - flag for x, flag in zip(indices, flags, strict=True))
    pairs = zip([positions(size), *indices], [True, *flags], strict=True)
    return [lined_up(x, flag, rank) for x, flag in pairs], rank


@value_record
class Gather(Primitive):
    """`x[:, ..., :, i, j, ...]`, where the index arrays start at `axis`."""

    axis: int
    differentiable_inputs = 1
    selects = True
    stored_name = "gather"
    links = moved
    operands = ARRAY, INDICES, INDICES, ...
    passes_items = "moved"
    printed_name = "indexing"
    checks_data = always

    def shapes(self, shapes: Shapes, x: Variable, *indices: Variable) -> Shape:
        return _gathered_shape(shapes, self.axis, x, indices)

    def compute(self, x: np.ndarray, *indices: np.ndarray) -> np.ndarray:
        return x[numpy_key(self.axis, x.shape, indices)]

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        (x, *indices), (g,) = inputs, output_grads
        spread = Scatter(self.axis, adds=True)(filled_like(0, x, g.dtype), g, *indices)
        return [spread, *disconnected(indices)]

    def accepts(self, x: Variable, *indices: Variable) -> bool:
        return self.axis + len(indices) <= x.ndim

    def axis_labels(self, node: Apply) -> Labels:
        whole, part, *indices = _labels(self.axis, node.inputs[0], node.inputs[1:])
        return Labels([whole, *indices], [part], has_base=True)

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        x, axis = inputs[0], self.axis
        if not any(flags[1:]):
            return Gather(axis + 1)(*inputs)
        indices, _ = _row_by_row(inputs[1:], flags[1:], size)
        picked = self(move_axis(x, 0, axis), *indices) if flags[0] else self(x, *indices[1:])
        return move_axis(picked, axis, 0)

    def lower(self, emit: Emitter, x: Array, *indices: Array) -> Array:
        slots = _item_indices(emit, self.axis, x, indices, emit.shape)
        return emit.store(Array(emit.shape, x.at(*slots)))


@value_record
class Scatter(Primitive):
    """x with y written or added where `Gather` would read. Of repeated writes, the last stays."""

    axis: int
    adds: bool
    differentiable_inputs = 2
    stored_name = "scatter"
    operands = ARRAY, ARRAY, INDICES, INDICES, ...
    passes_items = "counted"
    checks_data = always

    @property
    def selects(self) -> bool:  # type: ignore[override]
        return not self.adds

    def __str__(self) -> str:
        return "inc_subtensor" if self.adds else "set_subtensor"

    def shapes(self, shapes: Shapes, x: Variable, y: Variable, *indices: Variable) -> Shape:
        shapes.broadcast_to(shapes.of(y), _gathered_shape(shapes, self.axis, x, indices))
        return shapes.of(x)

    def compute(self, x: np.ndarray, y: np.ndarray, *indices: np.ndarray) -> np.ndarray:
        key = numpy_key(self.axis, x.shape, indices)
        if self.adds:
            result = as_accumulator(x)
            np.add.at(result, key, np.broadcast_to(as_accumulator(y), x[key].shape))
        else:  # NumPy follows memory order, which for flat operands is the order of the indices.
            result, slots = x.copy(), np.arange(x.size).reshape(x.shape)[key]
            result.reshape(-1)[slots.flatten()] = np.broadcast_to(y, slots.shape).flatten()
        return result

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        (_, y, *indices), (g,) = inputs, output_grads
        gather = Gather(self.axis)
        kept, taken = g, gather(g, *indices)
        if not self.adds:
            kept = self(g, np.zeros((), g.dtype), *indices)
            writers = Reshape()(positions(taken.size), *lengths(taken))
            last_writers = gather(self(filled_like(0, g, "int64"), writers, *indices), *indices)
            taken = where(equal(writers, last_writers), taken, 0)
        return [kept, sum_like(taken, y), *disconnected(indices)]

    def links(self, items: Items) -> Links:
        (x, y, *indices), result = items.operands, items.result
        if not self.adds:
            return moved(self, items)
        return [(result, x), (result[numpy_key(self.axis, x.shape, indices)], y)]

    def accepts(self, x: Variable, y: Variable, *indices: Variable) -> bool:
        return self.axis + len(indices) <= x.ndim

    def axis_labels(self, node: Apply) -> Labels:
        whole, part, *indices = _labels(self.axis, node.inputs[0], node.inputs[2:])
        inputs = [whole, *trailing(part, node.inputs[1:2]), *indices]
        return Labels(inputs, [whole], "add" if self.adds else None, has_base=True)

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        x, axis = spread(inputs[0], flags[0], size), self.axis
        indices, rank = _row_by_row(inputs[2:], flags[2:], size)
        rank += x.ndim - len(indices)
        y = lined_up(inputs[1], flags[1], rank)
        if not any(flags[2:]):
            return Scatter(axis + 1, self.adds)(x, y, *inputs[2:])
        y = move_axis(with_axes(y, range(rank + 1 - y.ndim)), 0, axis)
        return move_axis(self(move_axis(x, 0, axis), y, *indices), axis, 0)

    def lower(self, emit: Emitter, x: Array, y: Array, *indices: Array) -> Array:
        picked = broadcast_shape(*(index.shape for index in indices))
        shape = (*x.shape[: self.axis], *picked, *x.shape[self.axis + len(indices) :])
        values = Array(shape, y.astype(x.dtype).broadcast(shape))
        slots = _item_indices(emit, self.axis, x, indices, shape)
        if not self.adds:
            return emit.scatter(x, slots, values, None)
        indexed = slice(self.axis, self.axis + len(indices))
        return scatter_add_rows(emit, x, indexed, slots, values, _repeats(emit, indices, picked))


def indices_along(x: Variable, indices: Variable, axis: int) -> list[Variable]:
    """The index arrays that pick `indices` along one axis of x, and keep the other axes."""
    return [
        indices
        if other == axis
        else with_axes(positions(length(x, other)), [at for at in range(x.ndim) if at != other])
        for other in range(x.ndim)
    ]
