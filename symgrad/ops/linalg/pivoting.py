"""The LU factorisation in the form that LAPACK gives, for a user who keeps it."""

from __future__ import annotations

import numpy as np

from symgrad.core.nulls import is_disconnected
from symgrad.core.op import Terms
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ops.arithmetic import equal
from symgrad.ops.elementwise import cast
from symgrad.ops.labels import Labels, mapping
from symgrad.ops.linalg.matrices import Composite, as_column, flip, grid, identity_like, triangle
from symgrad.ops.linalg.triangular import LU, SolveTriangular
from symgrad.ops.operands import INDICES
from symgrad.ops.primitive import Primitive
from symgrad.routines.pivoting import order_from_swaps, swaps_from_order


class _OfRows(Primitive):
    operands = (INDICES,)
    differentiable_inputs = 0

    def accepts(self, rows: Variable) -> bool:
        return rows.ndim > 0 and rows.dtype == "int64"

    def axis_labels(self, node: Apply) -> Labels:
        return mapping(node, count=1, core_rank=1)


@value_record
class ExchangedRows(_OfRows):
    """Takes exchanges of rows. Gives where each row came from, and where each one went.

    An exchange with a row that does not exist is skipped: callers check for that.
    """

    stored_name = "exchanged_rows"

    def dtypes(self, swaps: Variable) -> list[str]:
        return ["int64"] * 2

    def shapes(self, shapes: Shapes, swaps: Variable) -> list[Shape]:
        return [shapes.of(swaps)] * 2

    def compute(self, swaps: np.ndarray) -> list[np.ndarray]:
        sources = np.broadcast_to(np.arange(count := swaps.shape[-1]), swaps.shape).copy()
        for at, other in np.ndenumerate(swaps):
            if 0 <= other < count:
                there = (*at[:-1], other)
                sources[at], sources[there] = sources[there], sources[at]
        return [sources, sources.argsort()]

    def lower(self, emit: Emitter, swaps: Array) -> list[Array]:
        *batch, count = swaps.shape
        outputs = [("int64", (count,))] * 2
        return emit.call(order_from_swaps, tuple(batch), [swaps], outputs, [count])


@value_record
class Swaps(_OfRows):
    """The exchanges that give an order of rows, which came from `LU` and so is a permutation."""

    stored_name = None

    def compute(self, sources: np.ndarray) -> np.ndarray:
        swaps = sources.copy()
        for at in np.ndindex(swaps.shape):
            while swaps[at] < at[-1]:
                swaps[at] = swaps[(*at[:-1], swaps[at])]
        return swaps

    def lower(self, emit: Emitter, sources: Array) -> Array:
        *batch, count = sources.shape
        outputs = [("int64", (count,))]
        return emit.call(swaps_from_order, tuple(batch), [sources], outputs, [count])[0]


@value_record
class LUFactor(Composite):
    """Both factors in one matrix, and the row that each row was exchanged with."""

    stored_name = "lu_factor"

    def dtypes(self, a: Variable) -> list[str]:
        return [a.dtype, "int32"]

    def shapes(self, shapes: Shapes, a: Variable, *_: Variable) -> list[Shape]:
        shape = self.square(shapes, a)
        return [shape, shape[:-1]]

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Terms:
        """If P a is L U, then inv(L) P da inv(U) is inv(L) dL below the diagonal, and dU inv(U)."""
        (factors, swaps), g = outputs, output_grads[0]
        if is_disconnected(g):
            return [0]
        lower, upper = triangle(factors, True, True) + identity_like(g), triangle(factors, False)
        inner = triangle(flip(lower) @ g, True, True) + triangle(g @ flip(upper), False)
        half = flip(SolveTriangular(False)(factors, flip(inner)))
        targets = ExchangedRows()(cast(swaps, "int64"))[1]
        unpivoting = cast(equal(as_column(targets), grid(g)[1]), g.dtype)
        return [unpivoting @ SolveTriangular(False, True)(flip(factors), half)]

    def parts(self, a: Variable) -> list[Variable]:
        factors, sources, _, _ = LU()(a)
        return [factors, cast(Swaps()(sources), "int32")]
