"""Sorting and selection."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from symgrad.core import sizes
from symgrad.core.nulls import grad_undefined, is_disconnected
from symgrad.core.op import Terms
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.types import DTYPES, disconnected_type, is_integer
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ir.routines import LibraryCall, Routine
from symgrad.ops.arithmetic import maximum, minimum
from symgrad.ops.checks import AtMost
from symgrad.ops.gathering import Scatter, checked_index, indices_along
from symgrad.ops.labels import Labels, mapping, words
from symgrad.ops.operands import INDICES, INTEGER, ROWS, Operands
from symgrad.ops.primitive import BatchResult, Primitive
from symgrad.ops.views import fill_value, filled_like, reshaped, spread
from symgrad.routines import selection, sorting


@value_record
class _AlongAxis(Primitive):
    """Works on the lines of an array along an axis, which is its last input and may be symbolic."""

    operands: ClassVar[Operands] = ROWS, INTEGER

    def shapes(self, shapes: Shapes, x: Variable, *others: Variable) -> Shape:
        axis = shapes.value(others[-1])
        template = "axis {} is out of bounds for an array of {} axes"
        inside = ir.within(axis, -x.ndim, x.ndim)
        shapes.require(inside, template, axis, x.ndim, error=np.exceptions.AxisError)
        return shapes.of(x)

    def _undefined_axis(self, inputs: list[Variable]) -> Variable:
        reason = "an axis is a whole number, and the result does not vary smoothly with it"
        return grad_undefined(self, len(inputs) - 1, inputs[-1], reason)

    def axis_labels(self, node: Apply) -> Labels:
        x, axis = node.inputs[0], fill_value(node.inputs[-1])
        own = words(x, range(x.ndim) if axis is None else [axis % x.ndim])
        return Labels([own] * (len(node.inputs) - 1), [own])

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        *arrays, axis = inputs
        if flags[-1]:
            return None
        arrays = [spread(x, flag, size) for x, flag in zip(arrays, flags, strict=False)]
        axis = AtMost(str(self), "axis {} is out of bounds")(axis, 1 - arrays[0].ndim, axis, axis)
        # A negative axis counts from the end, and stays.
        return self(*arrays, axis + minimum(maximum(axis + 1, 0), 1))

    def lower(self, emit: Emitter, *inputs: Array) -> Array:
        shape, axis = emit.shape, sizes.remainder(emit.value(-1), len(emit.shape))
        if axis == len(shape) - 1:
            return self.lower_rows(emit, *inputs[:-1])
        folded = tuple(
            sizes.product(_length_or_one(test(index, axis), n) for index, n in enumerate(shape))
            for test in (sizes.less, sizes.equal, lambda index, axis: sizes.less(axis, index))
        )
        rows = [reshaped(emit, array, folded).swapped() for array in inputs[:-1]]
        return reshaped(emit, self.lower_rows(emit, *rows).swapped(), shape)

    def lower_rows(self, emit: Emitter, *inputs: Any) -> Array:
        """The result, if the axis were the last."""
        raise NotImplementedError


def _length_or_one(condition: Size, length: Size) -> Size:
    """One term. `choose` gives three, and products of those grow exponentially."""
    if isinstance(condition, int):
        return length if condition else 1
    return sizes.maximum(condition * length, 1 - condition)


def _sorted_rows(emit: Emitter, routine: Routine, in_parts: Routine, x: Array) -> Array:
    batch, count = x.shape[:-1], x.shape[-1]
    if sizes.product(batch) != 1 or (parts := sorting.parts_for(count)) == 1:
        return emit.call(routine, batch, [x], [(emit.dtype, (count,))], [count])[0]
    result = Array.of(ir.Buffer(emit.dtype, x.shape))
    emit.call_in_jobs(in_parts, parts, [x], [result], [count, parts])
    return result


@value_record
class Sort(_AlongAxis):
    stored_name = "sort"

    def compute(self, x: np.ndarray, axis: np.ndarray) -> np.ndarray:
        return np.sort(x, int(axis), kind="stable")

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        x, axis = inputs
        unsorted = Permute(inverse=True)(output_grads[0], ArgSort()(x, axis), axis)
        return [unsorted, self._undefined_axis(inputs)]

    def lower_rows(self, emit: Emitter, x: Array) -> Array:
        return _sorted_rows(emit, sorting.sort, sorting.sort_part, x)

    def library_call(self, node: Apply) -> LibraryCall:
        return sorting.sort_by_library


@value_record
class ArgSort(_AlongAxis):
    stored_name = "argsort"
    printed_name = "argsort"

    def dtypes(self, *_: Variable) -> str:
        return "int64"

    def compute(self, x: np.ndarray, axis: np.ndarray) -> np.ndarray:
        return np.argsort(x, int(axis), kind="stable")

    def grad(self, inputs: Variables, output_grads: Variables) -> Terms:
        return [0, self._undefined_axis(inputs)]

    def lower_rows(self, emit: Emitter, x: Array) -> Array:
        return _sorted_rows(emit, sorting.argsort, sorting.argsort_part, x)

    def library_call(self, node: Apply) -> LibraryCall:
        return sorting.argsort_by_library


@value_record
class Permute(_AlongAxis):
    """x in the order that `ArgSort` gave, or with `inverse`, put back from that order."""

    inverse: bool
    stored_name = "permute"
    operands = ROWS, INDICES, INTEGER
    passes_items = "counted"

    def shapes(self, shapes: Shapes, x: Variable, *others: Variable) -> Shape:
        for pair in zip(shapes.of(x), shapes.of(others[0]), strict=True):
            shapes.same(*pair, "lengths {} and {} differ")
        return super().shapes(shapes, x, *others)

    def compute(self, x: np.ndarray, order: np.ndarray, axis: np.ndarray) -> np.ndarray:
        return np.take_along_axis(x, order.argsort(int(axis)) if self.inverse else order, int(axis))

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        adjoint = Permute(not self.inverse)(output_grads[0], *inputs[1:])
        return [adjoint, disconnected_type(), self._undefined_axis(inputs)]

    def lower_rows(self, emit: Emitter, x: Array, order: Array) -> Array:
        # A replacement, or an altered file, can give it any order.
        order = checked_index(emit, order, x.shape[-1], x.rank - 1, trusted=False)
        indices = (*axes_of(x.shape)[:-1], ir.as_index(order.element))
        if not self.inverse:
            return emit.store(Array(x.shape, x.at(*indices)))
        buffer = ir.Buffer(x.dtype, x.shape)
        emit.stage(x.shape, ir.load(buffer, indices), x.element, fresh=False)
        return Array.of(buffer)


@value_record
class TopK(Primitive):
    """The k largest entries of the last axis (for a negative k, the least), and their indices."""

    index_dtype: str = "int64"
    selects = True
    stored_name = "topk"
    operands = ROWS, INTEGER
    printed_name = "topk"

    def dtypes(self, x: Variable, k: Variable) -> list[str]:
        return [x.dtype, self.index_dtype]

    def shapes(self, shapes: Shapes, x: Variable, k: Variable) -> list[Shape]:
        (*batch, total), signed = shapes.of(x), shapes.value(k)
        count = sizes.maximum(signed, -signed)
        template = "k is {}, but it must be nonzero and at most the axis's length, {}, in size"
        shapes.require(ir.within(count, 1, total + 1), template, signed, total)
        if self.index_dtype != "int64":
            fits = sizes.at_most(total - 1, min(int(np.iinfo(self.index_dtype).max), sizes.LIMIT))
            shapes.require(fits, f"{self.index_dtype} cannot index an axis of length {{}}", total)
        return [(*batch, count)] * 2

    def compute(self, x: np.ndarray, k: np.ndarray) -> list[np.ndarray]:
        if k < 0:
            order = np.argsort(x, kind="stable")
        else:  # Sorting the mirror image sends ties to the lower index.
            order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]
        indices = order[..., : abs(int(k))]
        return [np.take_along_axis(x, indices, -1), indices]

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Terms:
        (x, k), g = inputs, output_grads[0]
        reason = "k counts the entries to keep, so it cannot change by a small amount"
        if is_disconnected(g):
            return [0, grad_undefined(self, 1, k, reason)]
        indices = indices_along(x, outputs[1], x.ndim - 1)
        spread = Scatter(0, adds=True)(filled_like(0, x, g.dtype), g, *indices)
        return [spread, grad_undefined(self, 1, k, reason)]

    def accepts(self, *_: Variable) -> bool:
        return self.index_dtype in DTYPES and is_integer(self.index_dtype)

    def axis_labels(self, node: Apply) -> Labels:
        return mapping(node, count=1, core_rank=1)

    def library_call(self, node: Apply) -> LibraryCall | None:
        """The routine would give a vector one thread."""
        return selection.topk_by_library if node.inputs[0].ndim == 1 else None

    def lower(self, emit: Emitter, x: Array, _: Array) -> list[Array]:
        outputs, integers = [("int64", emit.shape[-1:])], [x.shape[-1], emit.value(1)]
        (indices,) = emit.call(selection.topk, x.shape[:-1], [x], outputs, integers)
        element = emit.store(x).at(*axes_of(emit.shape)[:-1], ir.as_index(indices.element))
        return [emit.store(Array(emit.shape, element)), indices.astype(self.index_dtype)]
