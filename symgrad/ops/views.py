"""Lengths, and the ops that rearrange an array without computing anything."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from symgrad.core import sizes
from symgrad.core.nulls import grad_undefined
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.types import disconnected_type
from symgrad.core.variable import Apply, Constant, Variable, Variables
from symgrad.ir.arrays import Array, either
from symgrad.ir.emitter import Emitter
from symgrad.ir.expressions import AXES, long_axes, position
from symgrad.ops.elementwise import applied
from symgrad.ops.labels import Labels, shifted_axes, unlabelled, words
from symgrad.ops.links import Items, Links, moved
from symgrad.ops.operands import ARRAY, INTEGER, SAME_DTYPE_AND_RANK, are_axes_of
from symgrad.ops.primitive import Batched, BatchResult, Primitive

# For each axis of a result, the operand's axis that it is, or "x" for a new one.
Pattern: TypeAlias = tuple[int | Literal["x"], ...]


@value_record
class Length(Primitive):
    axis: int
    differentiable_inputs = 0
    stored_name = "length"
    operands = (ARRAY,)
    axis_labels = unlabelled

    def dtypes(self, x: Variable) -> str:
        return "int64"

    def shapes(self, shapes: Shapes, x: Variable) -> Shape:
        return ()

    def compute(self, x: np.ndarray) -> int:
        return x.shape[self.axis]

    def _integer_value(self, shapes: Shapes, x: Variable) -> Size:
        return shapes.of(x)[self.axis]

    def accepts(self, x: Variable) -> bool:
        return self.axis < x.ndim

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        return [Batched(length(inputs[0], self.axis + 1), False)]

    def lower(self, emit: Emitter, x: Array) -> Array:
        return Array((), position(x.shape[self.axis]))


@value_record
class BroadcastLength(Primitive):
    """The length that two lengths broadcast to."""

    differentiable_inputs = 0
    stored_name = "broadcast_length"
    operands = INTEGER, SAME_DTYPE_AND_RANK
    axis_labels = unlabelled

    def shapes(self, shapes: Shapes, *inputs: Variable) -> Shape:
        self._integer_value(shapes, *inputs)
        return ()

    def compute(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return second if first == 1 else first

    def _integer_value(self, shapes: Shapes, *inputs: Variable) -> Size:
        # Each node that is built would walk the chain again, to learn that its length is open.
        if type(shapes) is Shapes and any(applied(item, BroadcastLength) for item in inputs):
            return shapes.unknown()
        return shapes.broadcast(*((shapes.value(item),) for item in inputs))[0]

    def accepts(self, first: Variable, second: Variable) -> bool:
        return first.dtype == "int64"

    def lower(self, emit: Emitter, *_: Array) -> Array:
        return Array((), position(either(emit.value(0), emit.value(1))))


def length(x: Variable, axis: int) -> Variable:
    result = Length(axis % x.ndim)(x)
    result.weak = True
    return result


def lengths(x: Variable) -> list[Variable]:
    return [length(x, axis) for axis in range(x.ndim)]


def broadcast_length(arrays: Sequence[Variable], axis: int) -> Variable:
    """The length that the arrays broadcast to along a negative axis, which some of them have."""
    return functools.reduce(BroadcastLength(), [length(x, axis) for x in arrays if x.ndim >= -axis])


def disconnected(inputs: Sequence[object]) -> list[Variable]:
    return [disconnected_type() for _ in inputs]


@value_record
class DimShuffle(Primitive):
    """Output axis k is input axis `pattern[k]`, or new for "x". Those left out have length 1."""

    pattern: Pattern
    is_view = True
    stored_name = "dimshuffle"
    operands = (ARRAY,)

    def shapes(self, shapes: Shapes, x: Variable) -> Shape:
        shape = shapes.of(x)
        for axis in range(x.ndim):
            if axis not in self.pattern:
                shapes.same(shape[axis], 1, "cannot drop axis {}, of length {}", axis, shape[axis])
        return tuple(shape[axis] if isinstance(axis, int) else 1 for axis in self.pattern)

    def compute(self, x: np.ndarray) -> np.ndarray:
        kept = [axis for axis in self.pattern if isinstance(axis, int)]
        dropped = [axis for axis in range(x.ndim) if axis not in kept]
        shape = [x.shape[axis] if isinstance(axis, int) else 1 for axis in self.pattern]
        return x.transpose(kept + dropped).reshape(shape)

    def inverse(self, rank: int) -> Pattern:
        return tuple(self.pattern.index(at) if at in self.pattern else "x" for at in range(rank))

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        return [shuffle(output_grads[0], self.inverse(inputs[0].ndim))]

    def accepts(self, x: Variable) -> bool:
        return are_axes_of([axis for axis in self.pattern if axis != "x"], x)

    def axis_labels(self, node: Apply) -> Labels:
        return Labels([range(node.inputs[0].ndim)], [self.pattern])

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        return shuffle(inputs[0], [0, *(at if at == "x" else at + 1 for at in self.pattern)])

    def lower(self, emit: Emitter, x: Array) -> Array:
        indices = self.inverse(x.rank)
        return Array(emit.shape, x.at(*(AXES[at] if isinstance(at, int) else 0 for at in indices)))


def shuffle(x: Variable, pattern: Sequence[int | str]) -> Variable:
    return x if tuple(pattern) == tuple(range(x.ndim)) else DimShuffle(tuple(pattern))(x)  # type: ignore[arg-type]


def with_axes(x: Variable, axes: Sequence[int]) -> Variable:
    """x with new axes of length 1, at these positions of the result."""
    old = iter(range(x.ndim))
    return shuffle(x, ["x" if axis in axes else next(old) for axis in range(x.ndim + len(axes))])


def move_axis(x: Variable, source: int, destination: int) -> Variable:
    order: list[int] = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return shuffle(x, order)


def spread(x: Variable, has_axis: bool, size: Variable) -> Variable:
    """x with a batch axis of that size, unless it has one."""
    return x if has_axis else BroadcastTo()(x, size, *lengths(x))


def lined_up(x: Variable, has_axis: bool, rank: int) -> Variable:
    """x, ready to broadcast against a batch of arrays of that rank."""
    return with_axes(x, range(1, rank + 2 - x.ndim)) if has_axis else x


def split_axis(x: Variable, axis: int, outer: Variable | int, inner: Variable) -> Variable:
    shape = lengths(x)
    return Reshape()(x, *shape[:axis], outer, inner, *shape[axis + 1 :])


def merge_axes(x: Variable, axis: int) -> Variable:
    """x with that axis and the next made one."""
    shape = lengths(x)
    return Reshape()(x, *shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])


@value_record
class Reshape(Primitive):
    differentiable_inputs = 1
    is_view = True
    stored_name = "reshape"
    links = moved
    operands = ARRAY, INTEGER, ...
    passes_items = "moved"
    axis_labels = unlabelled

    def shapes(self, shapes: Shapes, x: Variable, *lengths: Variable) -> Shape:
        wanted, total = tuple(map(shapes.value, lengths)), sizes.product(shapes.of(x))
        automatic = [sizes.less(item, 0) for item in wanted]
        given = sizes.product(sizes.maximum(item, -item) for item in wanted)
        missing = sizes.divide_by_nonzero(total, given)
        shape = tuple(
            sizes.maximum(item, missing * auto)
            for item, auto in zip(wanted, automatic, strict=True)
        )
        conditions = [
            *(sizes.less(-2, item) for item in wanted),
            sizes.at_most(sum(automatic), sizes.minimum(given, 1)),
            sizes.equal(sizes.product(shape), total),
        ]
        for condition in conditions:
            shapes.require(condition, "cannot reshape {} into {}", shapes.of(x), wanted)
        return shape

    def compute(self, x: np.ndarray, *lengths: np.ndarray) -> np.ndarray:
        return x.reshape(lengths)

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        return [self(output_grads[0], *lengths(inputs[0])), *disconnected(inputs[1:])]

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        return None if any(flags[1:]) else self(inputs[0], size, *inputs[1:])

    def lower(self, emit: Emitter, x: Array, *_: Array) -> Array:
        return reshaped(emit, x, emit.shape)


def reshaped(emit: Emitter, x: Array, shape: Shape) -> Array:
    if long_axes(x.shape, x.shape) == long_axes(shape, shape):
        axes = iter(long_axes(AXES[: len(shape)], shape))
        return Array(shape, x.at(*(0 if length == 1 else next(axes) for length in x.shape)))
    if not x.element.symbols & {axis.atom for axis in AXES[: x.rank]}:
        return Array(shape, x.element)
    buffer = emit.store(x).buffer
    assert buffer is not None
    return Array.of(buffer, shape)


@value_record
class BroadcastTo(Primitive):
    """The gradient for the lengths is undefined in an `explicit` one, and else disconnected."""

    explicit: bool = False
    is_view = True
    stored_name = "broadcast_to"
    operands = ARRAY, INTEGER, ...
    passes_items = "kept"
    axis_labels = unlabelled

    @property
    def differentiable_inputs(self) -> int | None:  # type: ignore[override]
        return None if self.explicit else 1

    def shapes(self, shapes: Shapes, x: Variable, *lengths: Variable) -> Shape:
        return shapes.broadcast_to(shapes.of(x), shapes.lengths(lengths))

    def compute(self, x: np.ndarray, *lengths: np.ndarray) -> np.ndarray:
        return np.broadcast_to(x, tuple(map(int, lengths)))

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        by_x = sum_like(output_grads[0], inputs[0])
        if not self.explicit:
            return [by_x, *disconnected(inputs[1:])]
        reason = "a shape is made of whole numbers, so it cannot change by a small amount"
        return [by_x, *(grad_undefined(self, *pair, reason) for pair in enumerate(inputs[1:], 1))]

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        x, *shape = inputs
        return None if any(flags[1:]) else self(lined_up(x, True, len(shape)), size, *shape)

    def lower(self, emit: Emitter, x: Array, *_: Array) -> Array:
        return Array(emit.shape, x.broadcast(emit.shape))


@value_record
class SumTo(Primitive):
    """Undoes broadcasting, also along an axis whose length is 1 only at run time."""

    differentiable_inputs = 1
    stored_name = "sum_to"
    operands = ARRAY, INTEGER, ...
    passes_items = "moved"
    axis_labels = unlabelled

    def shapes(self, shapes: Shapes, x: Variable, *lengths: Variable) -> Shape:
        shape = shapes.lengths(lengths)
        shapes.broadcast_to(shape, shapes.of(x))
        return shape

    def compute(self, x: np.ndarray, *lengths: np.ndarray) -> np.ndarray:
        padded = [0] * (x.ndim - len(lengths)) + list(lengths)
        axes = [axis for axis in range(x.ndim) if axis < x.ndim - len(lengths) or padded[axis] == 1]
        return x.sum(tuple(axes), "float64" if x.dtype == "float32" else None).reshape(lengths)

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        return [broadcast_like(output_grads[0], inputs[0]), *disconnected(inputs[1:])]

    def links(self, items: Items) -> Links:
        return [(items.result, items.operands[0])]

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        if any(flags[1:]):
            return None
        x, *shape = inputs
        extra = x.ndim - 1 - len(shape)
        summed = self(x, size, *[1] * extra, *shape)
        return shuffle(summed, [0, *range(1 + extra, x.ndim)])

    def lower(self, emit: Emitter, x: Array, *_: Array) -> Array:
        return emit.reduce("add", x, emit.shape)


def _certainly_alike(first: Variable, second: Variable) -> bool:
    return first.type.shape == second.type.shape and None not in first.type.shape


def broadcast_like(x: Variable, model: Variable) -> Variable:
    return x if _certainly_alike(x, model) else BroadcastTo()(x, *lengths(model))


def sum_like(x: Variable, model: Variable) -> Variable:
    return x if _certainly_alike(x, model) else SumTo()(x, *lengths(model))


def filled_like(value: float, model: Variable, dtype: str | None = None) -> Variable:
    return broadcast_like(Constant.of(np.array(value, dtype or model.dtype)), model)


def fill_value(variable: Variable) -> Any:
    """The one number that `variable` is certainly filled with, or None."""
    while node := applied(variable, BroadcastTo) or applied(variable, DimShuffle):
        variable = node.inputs[0]
    if isinstance(variable, Constant) and variable.data.size == 1:
        return variable.data.item()
    return None


@value_record
class SpecifyShape(Primitive):
    """Checks the lengths of some axes, and makes them known."""

    axes: tuple[int, ...]
    differentiable_inputs = 1
    is_view = True
    stored_name = "specify_shape"
    operands = ARRAY, INTEGER, ...
    passes_items = "kept"

    def shapes(self, shapes: Shapes, x: Variable, *lengths: Variable) -> Shape:
        shape = list(shapes.of(x))
        template = "axis {} must have length {}, but has {}"
        for axis, wanted in zip(self.axes, map(shapes.value, lengths), strict=True):
            shape[axis] = shapes.same(shape[axis], wanted, template, axis, wanted, shape[axis])
        return tuple(shape)

    def compute(self, x: np.ndarray, *_: np.ndarray) -> np.ndarray:
        return x

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        return [output_grads[0], *disconnected(inputs[1:])]

    def accepts(self, x: Variable, *lengths: Variable) -> bool:
        return are_axes_of(self.axes, x)

    def axis_labels(self, node: Apply) -> Labels:
        own = words(node.inputs[0], self.axes)
        return Labels([own], [own], leading="equal")

    def shifted(self) -> SpecifyShape:
        return SpecifyShape(shifted_axes(self.axes))

    def lower(self, emit: Emitter, x: Array, *_: Array) -> Array:
        return Array(emit.shape, x.element)
