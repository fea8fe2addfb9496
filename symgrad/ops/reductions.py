"""Reductions, and the running recurrence that the gradient of a product needs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from symgrad.core import sizes
from symgrad.core.op import Terms
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.types import dtype_name, is_differentiable, is_float
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ir.statements import accumulator_of, as_accumulator, identity_of
from symgrad.ops.arithmetic import divide_or_zero, equal, isfinite, not_equal, where
from symgrad.ops.elementwise import cast
from symgrad.ops.labels import Labels, mapping, shifted_axes
from symgrad.ops.operands import ARRAY, ROWS, SAME_DTYPE_AND_RANK, are_axes_of
from symgrad.ops.primitive import Primitive
from symgrad.ops.ranges import positions
from symgrad.ops.slicing import Concatenate, along, sliced
from symgrad.ops.views import (
    Reshape,
    SpecifyShape,
    broadcast_like,
    filled_like,
    length,
    lengths,
    reshaped,
    shuffle,
    with_axes,
)
from symgrad.ops.windows import real_items
from symgrad.routines import cumulative

Extreme: TypeAlias = Literal["maximum", "minimum"]
Combine: TypeAlias = Literal["add", "multiply", Extreme]
_NAMES = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


def without(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(item for axis, item in enumerate(shape) if axis not in axes)


def kept_shape(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else item for axis, item in enumerate(shape))


def _require_items(shapes: Shapes, x: Variable, axes: Sequence[int]) -> None:
    for axis in axes:
        shapes.require(sizes.less(0, shapes.of(x)[axis]), "axis {} is empty", axis)


class OverAxes(Primitive):
    """Works over some `axes` of one array, which are in order."""

    axes: tuple[int, ...]
    operands = (ARRAY,)

    def accepts(self, x: Variable) -> bool:
        return are_axes_of(self.axes, x) and list(self.axes) == sorted(self.axes)

    def shifted(self) -> OverAxes:
        return replace(self, axes=shifted_axes(self.axes))  # type: ignore[type-var]

    def reducing(self, node: Apply, combine: str) -> Labels:
        """The labels, for a result that lacks the axes."""
        own = range(node.inputs[0].ndim)
        kept = [axis for axis in own if axis not in self.axes]
        return Labels([own], [kept], combine, leading="equal")


@value_record
class Reduce(OverAxes):
    """`combine` names a ufunc. The result has the input's dtype, and lacks the `axes`."""

    combine: Combine
    axes: tuple[int, ...]
    stored_name = "reduce"

    @property
    def selects(self) -> bool:  # type: ignore[override]
        return self.combine in ("maximum", "minimum")

    def __str__(self) -> str:
        return _NAMES[self.combine]

    def shapes(self, shapes: Shapes, x: Variable) -> Shape:
        if self.selects:
            _require_items(shapes, x, self.axes)
        return without(shapes.of(x), self.axes)

    def compute(self, x: np.ndarray) -> np.ndarray:
        wide = accumulator_of(self.combine, dtype_name(x.dtype))
        return getattr(np, self.combine).reduce(x, self.axes, wide)

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Terms:
        (x,), (out,), (g,) = inputs, outputs, output_grads
        if not is_differentiable(x.dtype):
            return [0]
        if self.selects:
            chosen = equal(x, self.restored(out))
            if (is_real := real_items(x)) is not None:  # Padding would tie with items of -inf.
                chosen &= is_real
            ties = Reduce("add", self.axes)(cast(chosen, x.dtype))
            return [where(chosen, self.restored(divide_or_zero(g, ties)), 0)]
        if self.combine == "add":
            return [broadcast_like(self.restored(g), x)]
        return [self.restored(g) * product_of_others(x, self.axes)]

    def restored(self, result: Variable) -> Variable:
        """A result in a shape that broadcasts against the input."""
        leading = self.axes == tuple(range(len(self.axes)))
        return result if leading else with_axes(result, self.axes)

    def axis_labels(self, node: Apply) -> Labels:
        return self.reducing(node, self.combine)

    def lower(self, emit: Emitter, x: Array) -> Array:
        kept = kept_shape(x.shape, self.axes)
        return reshaped(emit, emit.reduce(self.combine, x, kept), emit.shape)


def total(x: Variable, axes: Sequence[int], keepdims: bool = False) -> Variable:
    result = Reduce("add", tuple(sorted(axes)))(x) if axes else x
    return with_axes(result, axes) if keepdims else result


@value_record
class ArgExtreme(OverAxes):
    """The first index of the maximum or minimum, counting through `axes` in C order."""

    combine: Extreme
    axes: tuple[int, ...]
    stored_name = "arg_extreme"

    def __str__(self) -> str:
        return "arg" + _NAMES[self.combine]

    def dtypes(self, x: Variable) -> str:
        return "int64"

    def shapes(self, shapes: Shapes, x: Variable) -> Shape:
        _require_items(shapes, x, self.axes)
        shapes.suppose(self._is_short(shapes.of(x)), 1)
        return without(shapes.of(x), self.axes)

    def compute(self, x: np.ndarray) -> np.ndarray:
        rows = np.moveaxis(x, self.axes, range(-len(self.axes), 0))
        count = int(np.prod([x.shape[axis] for axis in self.axes]))
        return getattr(np, str(self))(rows.reshape(*rows.shape[: -len(self.axes)], count), -1)

    def grad(self, inputs: Variables, output_grads: Variables) -> Terms:
        return [0]

    def axis_labels(self, node: Apply) -> Labels:
        return self.reducing(node, self.combine)

    def lower(self, emit: Emitter, x: Array) -> Array:
        kept = kept_shape(x.shape, self.axes)
        best = emit.reduce(self.combine, x, kept).broadcast(x.shape)
        found = ir.compare("equal", x.element, best)
        if is_float(x.dtype):
            found = ir.call("bitwise_or", found, ir.compare("not_equal", x.element, x.element))
        indices = tuple(axes_of(x.shape)[axis] for axis in self.axes)
        index = ir.position(ir.flat_index(indices, tuple(x.shape[axis] for axis in self.axes)))
        # A vector holds twice as many indices of 32 bits, and has an instruction for their minimum.
        dtype = "int32" if emit.simplest(self._is_short(x.shape)) == 1 else "int64"
        candidates = ir.where(found, ir.cast(index, dtype), identity_of("minimum", dtype))
        first = emit.reduce("minimum", Array(x.shape, candidates), kept)
        return reshaped(emit, first.astype("int64"), emit.shape)

    def _is_short(self, shape: Shape) -> Size:
        return sizes.less(sizes.product(shape[axis] for axis in self.axes), 2**31)


@value_record
class Recurrence(Primitive):
    """y[0] = b[0] and y[i] = a[i] * y[i-1] + b[i] along the last axis, for a and b of one shape.

    Its gradient is the same recurrence run backwards, so products differentiate to any order
    without a division.
    """

    stored_name = "recurrence"
    operands = ROWS, SAME_DTYPE_AND_RANK

    def compute(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        result = as_accumulator(b)
        for index in range(1, b.shape[-1]):
            result[..., index] += a[..., index] * result[..., index - 1]
        return result

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        (a, _), (g,) = inputs, output_grads
        # A row that was not selected keeps its zeros, whatever a holds.
        is_live = total(not_equal(g, 0), [g.ndim - 1], keepdims=True)
        a = where(is_live | isfinite(a), a, 0)
        by_b = backwards(self(delayed(backwards(a)), backwards(g)))
        return [by_b * delayed(outputs[0]), by_b]

    def shapes(self, shapes: Shapes, a: Variable, b: Variable) -> Shape:
        pairs = zip(shapes.of(a), shapes.of(b), strict=True)
        return tuple(shapes.same(*pair, "lengths {} and {} differ") for pair in pairs)

    def axis_labels(self, node: Apply) -> Labels:
        return mapping(node, count=2, core_rank=1)

    def lower(self, emit: Emitter, a: Array, b: Array) -> Array:
        batch, count = emit.shape[:-1], emit.shape[-1]
        return emit.call(cumulative.recurrence, batch, [a, b], [(emit.dtype, (count,))], [count])[0]


def backwards(x: Variable) -> Variable:
    """x with its last axis reversed."""
    return sliced(x, along(x.ndim - 1, slice(None, None, -1)))


def delayed(x: Variable) -> Variable:
    """x shifted by one along its last axis, with 0 first."""
    last = x.ndim - 1
    first = filled_like(0, sliced(x, along(last, slice(None, 1))))
    joined = Concatenate(last)(first, sliced(x, along(last, slice(None, -1))))
    return SpecifyShape((last,))(joined, length(x, last))


def product_of_earlier(x: Variable) -> Variable:
    start = cast(equal(positions(length(x, -1)), 0), x.dtype)
    return Recurrence()(delayed(x), broadcast_like(start, x))


def product_of_others(x: Variable, axes: tuple[int, ...]) -> Variable:
    order = [*(axis for axis in range(x.ndim) if axis not in axes), *axes]
    moved = rows = shuffle(x, order)
    if len(axes) > 1:
        shape = lengths(moved)
        rows = Reshape()(moved, *shape[: -len(axes)], math.prod(shape[-len(axes) :]))
    others = product_of_earlier(rows) * backwards(product_of_earlier(backwards(rows)))
    if len(axes) > 1:
        others = Reshape()(others, *lengths(moved))
    return shuffle(others, [order.index(axis) for axis in range(x.ndim)])
