"""Finding places: of true items, of values among sorted ones, and of rows in order."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.core.primitive import Primitive
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.types import disconnected_type
from symgrad.core.variable import Constant, Variable
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ops.elementwise import cast
from symgrad.ops.reductions import total
from symgrad.ops.views import Reshape, length, reshaped


class _Places(Primitive):
    def dtypes(self, *_: Variable) -> str:
        return "int64"

    def grad(self, inputs: list[Variable], output_grads: list[Variable]) -> list[Any]:
        return [0] * len(inputs)


@value_record
class Nonzero(_Places):
    """The places of a bool vector's true items. Their count is the second input."""

    differentiable_inputs = 1

    def shapes(self, shapes: Shapes, mask: Variable, count: Variable) -> Shape:
        return shapes.lengths([count])

    def compute(self, mask: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.flatnonzero(mask)

    def grad(self, inputs: list[Variable], output_grads: list[Variable]) -> list[Any]:
        return [0, disconnected_type()]

    def lower(self, emit: Emitter, mask: Array, _: Array) -> Array:
        outputs, integers = [("int64", emit.shape)], [*mask.shape, *emit.shape]
        return emit.routine("searching.nonzero", (), [mask], outputs, integers, mask.shape[0])[0]


def true_places(x: Variable) -> tuple[Variable, ...]:
    """For each axis, the indices of the nonzero items, in C order."""
    if not x.ndim:
        raise ValueError("a scalar has no axis to find places along: use atleast_1d first")
    if isinstance(x, Constant):
        return tuple(Constant.of(places.astype("int64")) for places in x.data.nonzero())
    mask = cast(x if x.ndim == 1 else Reshape()(x, x.size), "bool")
    rest, places = Nonzero()(mask, total(cast(mask, "int64"), [0])), []
    for axis in range(x.ndim - 1, 0, -1):
        outer = rest // length(x, axis)
        places.append(rest - outer * length(x, axis))
        rest = outer
    return (rest, *places[::-1])


@value_record
class SearchSorted(_Places):
    """Where values would go in an ascending vector of their dtype.

    The axes before the vector's own are also the first axes of the values.
    """

    side: str

    def __str__(self) -> str:
        return "searchsorted"

    def shapes(self, shapes: Shapes, ordered: Variable, values: Variable) -> Shape:
        for pair in zip(shapes.of(ordered)[:-1], shapes.of(values), strict=False):
            shapes.same(*pair, "lengths {} and {} differ")
        return shapes.of(values)

    def compute(self, ordered: np.ndarray, values: np.ndarray) -> Any:
        side: Any = self.side
        places = np.empty(values.shape, "int64")
        for at in np.ndindex(ordered.shape[:-1]):
            places[at] = ordered[at].searchsorted(values[at], side)
        return places

    def lower(self, emit: Emitter, ordered: Array, values: Array) -> Array:
        *batch, count = ordered.shape
        inputs = [
            reshaped(emit, ordered, (*batch, *[1] * (values.rank - len(batch)), count)),
            values,
        ]
        outputs, integers = [("int64", ())], [count, int(self.side == "right")]
        return emit.routine("searching.place", values.shape, inputs, outputs, integers, 64)[0]


@value_record
class RowOrder(_Places):
    """The indices that sort a matrix's rows by their first item, then their second, and so on."""

    def shapes(self, shapes: Shapes, x: Variable) -> Shape:
        return shapes.of(x)[:1]

    def compute(self, x: np.ndarray) -> np.ndarray:
        return np.lexsort(x.T[::-1]) if x.shape[1] else np.arange(len(x))

    def lower(self, emit: Emitter, x: Array) -> Array:
        count, outputs = x.shape[0], [("int64", emit.shape)]
        return emit.routine(
            "searching.row_order", (), [x], outputs, x.shape, 100 * count, [("int64", count)]
        )[0]
