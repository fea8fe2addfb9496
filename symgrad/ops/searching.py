"""Finding indices: of true items, of values among sorted ones, and of rows in order."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from symgrad.core import sizes
from symgrad.core.op import Terms
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.types import disconnected_type
from symgrad.core.variable import Apply, Constant, Variable, Variables
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ir.routines import LibraryCall
from symgrad.ops.elementwise import cast
from symgrad.ops.labels import Labels, unlabelled, words
from symgrad.ops.operands import ARRAY, BOOLS, INTEGER, ROWS, SAME_DTYPE
from symgrad.ops.primitive import BatchResult, Primitive
from symgrad.ops.reductions import total
from symgrad.ops.views import Reshape, length, reshaped
from symgrad.routines import searching

Side: TypeAlias = Literal["left", "right"]


class _Indices(Primitive):
    axis_labels = unlabelled

    def dtypes(self, *_: Variable) -> str:
        return "int64"

    def grad(self, inputs: Variables, output_grads: Variables) -> Terms:
        return [0] * len(inputs)


@value_record
class Nonzero(_Indices):
    """The indices of a bool vector's true items. Their count is the second input."""

    differentiable_inputs = 1
    stored_name = "nonzero"
    operands = BOOLS, INTEGER
    gives_distinct_items = True

    def shapes(self, shapes: Shapes, mask: Variable, count: Variable) -> Shape:
        return shapes.lengths([count])

    def compute(self, mask: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.flatnonzero(mask)

    def grad(self, inputs: Variables, output_grads: Variables) -> Terms:
        return [0, disconnected_type()]

    def accepts(self, mask: Variable, count: Variable) -> bool:
        return mask.ndim == 1

    def library_call(self, node: Apply) -> LibraryCall:
        return searching.nonzero_by_library

    def lower(self, emit: Emitter, mask: Array, _: Array) -> Array:
        outputs, integers = [("int64", emit.shape)], [*mask.shape, *emit.shape]
        return emit.call(searching.nonzero, (), [mask], outputs, integers)[0]


def nonzero_indices(x: Variable) -> tuple[Variable, ...]:
    """For each axis, the indices of the nonzero items, in C order."""
    if not x.ndim:
        raise ValueError("a scalar has no axis to find places along: use atleast_1d first")
    if isinstance(x, Constant):
        return tuple(Constant.of(indices.astype("int64")) for indices in x.data.nonzero())
    mask = cast(x if x.ndim == 1 else Reshape()(x, x.size), "bool")
    rest, indices = Nonzero()(mask, total(cast(mask, "int64"), [0])), []
    for axis in range(x.ndim - 1, 0, -1):
        outer = rest // length(x, axis)
        indices.append(rest - outer * length(x, axis))
        rest = outer
    return (rest, *indices[::-1])


@value_record
class SearchSorted(_Indices):
    """Where values would go in an ascending vector of their dtype.

    The axes before the vector's own are also the first axes of the values.
    """

    side: Side
    stored_name = "searchsorted"
    operands = ROWS, SAME_DTYPE
    printed_name = "searchsorted"

    def shapes(self, shapes: Shapes, ordered: Variable, values: Variable) -> Shape:
        for pair in zip(shapes.of(ordered)[:-1], shapes.of(values), strict=False):
            shapes.same(*pair, "lengths {} and {} differ")
        return shapes.of(values)

    def compute(self, ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
        indices = np.empty(values.shape, "int64")
        for at in np.ndindex(ordered.shape[:-1]):
            indices[at] = ordered[at].searchsorted(values[at], self.side)
        return indices

    def accepts(self, ordered: Variable, values: Variable) -> bool:
        return ordered.ndim <= values.ndim + 1

    def axis_labels(self, node: Apply) -> Labels:
        ordered, values = node.inputs
        own = words(values)
        return Labels([words(ordered, [ordered.ndim - 1]), own], [own], leading="equal")

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        return self(*inputs) if inputs[0].ndim == 1 else NotImplemented

    def lower(self, emit: Emitter, ordered: Array, values: Array) -> Array:
        *batch, count = ordered.shape
        rows = reshaped(emit, values, (*batch, 1, sizes.product(values.shape[len(batch) :])))
        arguments = (
            tuple(batch),
            ordered,
            rows,
            searching.SEARCHES,
            [count, int(self.side == "right")],
        )
        found = emit.call_by_columns(searching.search_sorted, *arguments, dtype="int64")
        return reshaped(emit, found, emit.shape)


@value_record
class RowOrder(_Indices):
    """The indices that sort a matrix's rows by their first item, then their second, and so on."""

    stored_name = "row_order"
    operands = (ARRAY,)

    def shapes(self, shapes: Shapes, x: Variable) -> Shape:
        return shapes.of(x)[:1]

    def compute(self, x: np.ndarray) -> np.ndarray:
        return np.lexsort(x.T[::-1]) if x.shape[1] else np.arange(len(x))

    def accepts(self, x: Variable) -> bool:
        return x.ndim == 2

    def library_call(self, node: Apply) -> LibraryCall:
        return searching.row_order_by_library

    def lower(self, emit: Emitter, x: Array) -> Array:
        return emit.call(searching.row_order, (), [x], [("int64", emit.shape)], x.shape)[0]
