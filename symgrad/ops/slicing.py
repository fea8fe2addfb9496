"""Indexing by integers and slices, its adjoint, and concatenation."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from symgrad.core import sizes
from symgrad.core.conversion import TensorLike
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ir.expressions import Buffer
from symgrad.ops.elementwise import applied, common_dtype
from symgrad.ops.gathering import OUT_OF_BOUNDS, Gather, Scatter
from symgrad.ops.labels import Label, Labels, trailing, words
from symgrad.ops.links import Items, Links, moved
from symgrad.ops.operands import ARRAY, INTEGER
from symgrad.ops.primitive import BatchResult, Primitive
from symgrad.ops.ranges import range_length
from symgrad.ops.views import (
    DimShuffle,
    SpecifyShape,
    disconnected,
    filled_like,
    length,
    lined_up,
    spread,
    sum_like,
)

# For each leading axis: None for an integer, or which of a slice's start, stop and step are given.
Layout: TypeAlias = tuple[tuple[bool, bool, bool] | None, ...]
WHOLE = (False, False, False)
_Entry = TypeVar("_Entry")


def key_of(layout: Layout, bounds: Iterable[object]) -> tuple[Any, ...]:
    """The index that a layout stands for, with `bounds` in its open slots."""
    items = iter(bounds)
    return tuple(
        next(items)
        if entry is None
        else slice(*(next(items) if given else None for given in entry))
        for entry in layout
    )


def split_key(key: Sequence[Any]) -> tuple[Layout, list[Any]]:
    layout: list[Any] = []
    bounds = []
    for entry in key:
        parts = (entry.start, entry.stop, entry.step) if isinstance(entry, slice) else (entry,)
        layout.append(tuple(part is not None for part in parts) if len(parts) == 3 else None)
        bounds += [part for part in parts if part is not None]
    return tuple(layout), bounds


class _Run(NamedTuple):
    """The indices taken along one axis. `count` is None where an integer drops the axis."""

    start: Size
    step: Size
    count: Size | None  # type: ignore[assignment]


def _from_end(index: Size, total: Size) -> Size:
    return index + total * sizes.less(index, 0)


def _run(entry: Size | slice, total: Size) -> _Run:
    if not isinstance(entry, slice):
        return _Run(_from_end(entry, total), 0, None)
    step = 1 if entry.step is None else entry.step
    # Each bound is clamped only on the side that matters, so x[1:] and x[:-1] get one length.
    lowest, highest = -sizes.less(step, 0), total - sizes.less(step, 0)

    def bound(given: Size | None, is_low: Size) -> Size:
        if given is None:
            return sizes.choose(is_low, lowest, highest)
        index = _from_end(given, total)
        return sizes.choose(is_low, sizes.maximum(index, lowest), sizes.minimum(index, highest))

    start, stop = bound(entry.start, 1 + lowest), bound(entry.stop, -lowest)
    return _Run(start, step, range_length(start, stop, step))


def _runs(layout: Layout, values: Iterable[Size], shape: Shape) -> list[_Run]:
    key = key_of(layout, values)
    return list(map(_run, [*key, *[slice(None)] * (len(shape) - len(key))], shape))


def _sliced_shape(shapes: Shapes, layout: Layout, x: Variable, bounds: Sequence[Variable]) -> Shape:
    values, shape = [shapes.value(bound) for bound in bounds], shapes.of(x)
    for axis, (entry, total) in enumerate(zip(key_of(layout, values), shape, strict=False)):
        if not isinstance(entry, slice):
            inside = ir.within(entry, -total, total)
            shapes.require(inside, OUT_OF_BOUNDS, entry, axis, total, error=IndexError)
        elif entry.step is not None:
            shapes.require(1 - sizes.equal(entry.step, 0), "the step of a slice cannot be 0")
    return tuple(run.count for run in _runs(layout, values, shape) if run.count is not None)


def _indices(runs: Sequence[_Run], shape: Shape) -> Shape:
    axes = iter(axes_of(shape))
    return tuple(run.start + (0 if run.count is None else run.step * next(axes)) for run in runs)


def _lowered_runs(emit: Emitter, layout: Layout, first: int, shape: Shape) -> list[_Run]:
    runs = _runs(layout, map(emit.value, range(first, len(emit.node.inputs))), shape)
    return [_Run._make(emit.simplest(tuple(run))) for run in runs]


def _fits(layout: Layout, x: Variable, bounds: Sequence[Variable]) -> bool:
    wanted = sum(1 if entry is None else sum(entry) for entry in layout)
    return len(layout) <= x.ndim and wanted == len(bounds)


def _labels(layout: Layout, x: Variable) -> tuple[list[Label], list[Label]]:
    """Those of x and of its slice."""
    padded = [*layout, *[WHOLE] * (x.ndim - len(layout))]
    whole: list[Label] = [axis if entry == WHOLE else None for axis, entry in enumerate(padded)]
    return whole, [label for label, entry in zip(whole, padded, strict=True) if entry is not None]


def _first_integer(layout: Layout) -> int | None:
    """Where the integers start, if the key is whole axes and then integers."""
    axis = layout.count(WHOLE)
    return axis if layout == (WHOLE,) * axis + (None,) * (len(layout) - axis) else None


@value_record
class Slice(Primitive):
    layout: Layout
    differentiable_inputs = 1
    is_view = selects = True
    stored_name = "slice"
    links = moved
    operands = ARRAY, INTEGER, ...
    passes_items = "moved"

    def shapes(self, shapes: Shapes, x: Variable, *bounds: Variable) -> Shape:
        return _sliced_shape(shapes, self.layout, x, bounds)

    def compute(self, x: np.ndarray, *bounds: np.ndarray) -> np.ndarray:
        return x[key_of(self.layout, map(int, bounds))]

    def _integer_value(self, shapes: Shapes, x: Variable, *bounds: Variable) -> Size | None:
        items = stacked_scalars(x)
        if items is None or x.dtype != "int64" or any(item.dtype == "bool" for item in items):
            return None
        index = shapes.value(bounds[0])
        if isinstance(index, int) and -len(items) <= index < len(items):
            return shapes.value(items[index])
        return None

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        (x, *bounds), (g,) = inputs, output_grads
        spread = UpdateSlice(self.layout, adds=True)(filled_like(0, x, g.dtype), g, *bounds)
        return [spread, *disconnected(bounds)]

    def accepts(self, x: Variable, *bounds: Variable) -> bool:
        return _fits(self.layout, x, bounds)

    def axis_labels(self, node: Apply) -> Labels:
        whole, part = _labels(self.layout, node.inputs[0])
        return Labels([whole], [part])

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        if not any(flags[1:]):
            return Slice((WHOLE, *self.layout))(*inputs)
        axis = _first_integer(self.layout)
        return None if axis is None else Gather(axis).batch(inputs, flags, size)

    def lower(self, emit: Emitter, x: Array, *_: Array) -> Array:
        runs = _lowered_runs(emit, self.layout, 1, x.shape)
        return Array(emit.shape, x.at(*_indices(runs, emit.shape)))


def sliced(x: Variable, key: Sequence[TensorLike | slice]) -> Variable:
    layout, bounds = split_key(key)
    return Slice(layout)(x, *bounds)


def picked(x: Variable, indices: np.ndarray) -> Variable:
    """The items at known places of the last axis. Where those make a run, it is a view."""
    if len(indices) > 1 and (np.diff(indices) == 1).all():
        return sliced(x, along(x.ndim - 1, slice(int(indices[0]), int(indices[-1]) + 1)))
    return Gather(x.ndim - 1)(x, indices)


def along(axis: int, entry: _Entry) -> tuple[slice | _Entry, ...]:
    """The key that applies `entry` to one axis."""
    return (*[slice(None)] * axis, entry)


@value_record
class UpdateSlice(Primitive):
    """x with y written or added to a slice of it."""

    layout: Layout
    adds: bool
    differentiable_inputs = 2
    stored_name = "update_slice"
    operands = ARRAY, ARRAY, INTEGER, ...
    passes_items = "moved"

    @property
    def selects(self) -> bool:  # type: ignore[override]
        return not self.adds

    def __str__(self) -> str:
        return "inc_subtensor" if self.adds else "set_subtensor"

    def shapes(self, shapes: Shapes, x: Variable, y: Variable, *bounds: Variable) -> Shape:
        shapes.broadcast_to(shapes.of(y), _sliced_shape(shapes, self.layout, x, bounds))
        return shapes.of(x)

    def compute(self, x: np.ndarray, y: np.ndarray, *bounds: np.ndarray) -> np.ndarray:
        result, key = x.copy(), key_of(self.layout, map(int, bounds))
        result[key] = result[key] + y if self.adds else y
        return result

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        (_, y, *bounds), (g,) = inputs, output_grads
        kept = g if self.adds else self(g, np.zeros((), g.dtype), *bounds)
        return [kept, sum_like(Slice(self.layout)(g, *bounds), y), *disconnected(bounds)]

    def links(self, items: Items) -> Links:
        (x, y, *bounds), result = items.operands, items.result
        if not self.adds:
            return moved(self, items)
        return [(result, x), (result[key_of(self.layout, map(int, bounds))], y)]

    def accepts(self, x: Variable, y: Variable, *bounds: Variable) -> bool:
        return _fits(self.layout, x, bounds)

    def axis_labels(self, node: Apply) -> Labels:
        whole, part = _labels(self.layout, node.inputs[0])
        return Labels([whole, *trailing(part, node.inputs[1:2])], [whole], has_base=True)

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        x, y, *bounds = inputs
        if any(flags[2:]):
            axis = _first_integer(self.layout)
            return None if axis is None else Scatter(axis, self.adds).batch(inputs, flags, size)
        x = spread(x, flags[0], size)
        y = lined_up(y, flags[1], x.ndim - 1 - self.layout.count(None))
        return UpdateSlice((WHOLE, *self.layout), self.adds)(x, y, *bounds)

    def lower(self, emit: Emitter, x: Array, y: Array, *_: Array) -> Array:
        runs = _lowered_runs(emit, self.layout, 2, x.shape)
        part = tuple(run.count for run in runs if run.count is not None)
        y = Array(part, y.astype(x.dtype).broadcast(part))
        if emit.may_overwrite(x) or (
            not all(run.step == 1 for run in runs)
            and (x.buffer or any(run.step not in (0, 1) for run in runs))
        ):
            combine = "add" if self.adds else None
            return emit.scatter(x, _indices(runs, part), y, combine, distinct=True)
        # As a choice at each item, the update fuses with what comes before and after it.
        inside: Size = 1
        indices = []
        for axis, run, total in zip(axes_of(x.shape), runs, x.shape, strict=True):
            if run.count is None:
                inside *= sizes.equal(axis, run.start)
                continue
            indices.append(axis - run.start)
            if (run.start, run.count) != (0, total):
                inside *= ir.within(axis, run.start, run.start + run.count)
        new = ir.masked(y.at(*indices), inside)
        if self.adds and x.element is not ir.literal(0, x.dtype):
            new = ir.call("add", x.element, new)
        return emit.store(Array(x.shape, ir.where(ir.holds(inside), new, x.element)))


@value_record
class Concatenate(Primitive):
    axis: int
    stored_name = "concatenate"
    links = moved
    operands = ARRAY, ARRAY, ...
    passes_items = "moved"

    def dtypes(self, *parts: Variable) -> str:
        if len({part.ndim for part in parts}) > 1:
            raise TypeError(f"cannot join arrays of ranks {[part.ndim for part in parts]}")
        return common_dtype([part.dtype for part in parts])

    def shapes(self, shapes: Shapes, *parts: Variable) -> Shape:
        result = list(shapes.of(parts[0]))
        for shape in map(shapes.of, parts[1:]):
            for axis, item in enumerate(shape):
                if axis == self.axis:
                    result[axis] += item
                else:
                    template = "shapes {} and {} differ on axis {}"
                    details = shapes.of(parts[0]), shape, axis
                    result[axis] = shapes.same(result[axis], item, template, *details)
        return tuple(result)

    def compute(self, *parts: np.ndarray) -> np.ndarray:
        return np.concatenate(parts, self.axis)

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        counts = [part.type.shape[self.axis] or length(part, self.axis) for part in inputs]
        edges = itertools.pairwise(itertools.accumulate(counts, initial=0))
        return [
            SpecifyShape((self.axis,))(
                sliced(output_grads[0], along(self.axis, slice(*pair))), count
            )
            for pair, count in zip(edges, counts, strict=True)
        ]

    def accepts(self, first: Variable, *others: Variable) -> bool:
        return self.axis < first.ndim

    def axis_labels(self, node: Apply) -> Labels:
        own = words(node.outputs[0], [self.axis])
        return Labels([own] * len(node.inputs), [own], leading="equal")

    def shifted(self) -> Concatenate:
        return Concatenate(self.axis + 1)

    def lower(self, emit: Emitter, *parts: Array) -> Array:
        shape, axis = emit.shape, self.axis
        parts = tuple(part.astype(emit.dtype) for part in parts)
        starts = list(itertools.accumulate((part.shape[axis] for part in parts), initial=0))
        if len(parts) > emit.thresholds.chosen_parts:
            buffer = Buffer(emit.dtype, shape)
            for part, start in zip(parts, starts, strict=False):
                target = ir.load(buffer, _shifted(axes_of(part.shape), axis, start))
                emit.stage(part.shape, target, part.element, fresh=False)
            return Array.of(buffer)
        index = axes_of(shape)[axis]
        element: ir.Expression = ir.literal(0, emit.dtype)
        for position, part in enumerate(parts):
            inside = ir.within(index, starts[position], starts[position + 1])
            item = ir.masked(part.at(*_shifted(axes_of(shape), axis, -starts[position])), inside)
            element = ir.where(ir.holds(inside), item, element) if position else item
        return emit.store(Array(shape, element))


def stacked_scalars(vector: Variable) -> list[Variable] | None:
    """The scalars that a vector was stacked from, if it was."""
    if vector.ndim != 1 or not (node := applied(vector, Concatenate)):
        return None
    views = [applied(part, DimShuffle) for part in node.inputs]
    items = [view.inputs[0] for view in views if view and not view.inputs[0].ndim]
    return items if len(items) == len(views) else None


def _shifted(indices: Shape, axis: int, amount: Size) -> Shape:
    return (*indices[:axis], indices[axis] + amount, *indices[axis + 1 :])
