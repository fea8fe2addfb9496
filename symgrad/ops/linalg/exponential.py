"""The matrix exponential, and its derivatives of every order."""

from __future__ import annotations

import numpy as np

from symgrad.core.critical_sections import imported
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ir.routines import LibraryCall
from symgrad.ops.arithmetic import absolute, equal, where
from symgrad.ops.elementwise import cast
from symgrad.ops.linalg.matrices import Composite, MatrixOp, flip, nan_unless_finite
from symgrad.ops.operands import MATRICES, SAME_DTYPE_AND_RANK
from symgrad.ops.reductions import total
from symgrad.ops.slicing import Concatenate, sliced
from symgrad.ops.views import SpecifyShape, filled_like, length
from symgrad.routines import matrix_exponential


@value_record
class Expm(MatrixOp):
    """It works in float64, since each squaring doubles the error."""

    stored_name = "expm"

    def compute(self, a: np.ndarray) -> list[np.ndarray]:
        expm = imported("scipy.linalg").expm
        return nan_unless_finite(expm, a.astype("float64")) if a.size else [a]

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        return [ExpmDerivative()(flip(inputs[0]), output_grads[0])]

    def library_call(self, node: Apply) -> LibraryCall:
        return matrix_exponential.expm_by_library

    def lower(self, emit: Emitter, a: Array) -> Array:
        batch, order = emit.shape[:-2], emit.shape[-1]
        inputs, outputs = [a.astype("float64")], [("float64", (order, order))]
        (result,) = emit.call(matrix_exponential.expm, batch, inputs, outputs, [order])
        return result.astype(a.dtype)


@value_record
class ExpmDerivative(Composite):
    """Takes a, and directions of its shape. It is differentiated once along each of them."""

    stored_name = "expm_derivative"
    operands = MATRICES, SAME_DTYPE_AND_RANK, SAME_DTYPE_AND_RANK, ...

    def shapes(self, shapes: Shapes, a: Variable, *directions: Variable) -> Shape:
        shape = self.square(shapes, a)
        for direction in directions:
            for pair in zip(shape, shapes.of(direction), strict=True):
                shapes.same(*pair, "lengths {} and {} differ")
        return shape

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        a, *directions = map(flip, inputs)
        others = (directions[:index] + directions[index + 1 :] for index in range(len(directions)))
        return [self(a, *kept, *output_grads) for kept in (directions, *others)]

    def parts(self, a: Variable, *directions: Variable) -> Variable:
        """f([[a, e], [0, a]]) holds the derivative of f along e in its upper right corner."""
        if not directions:
            return Expm()(a)
        *others, last = directions
        axes, order = (a.ndim - 2, a.ndim - 1), length(a, -1)
        # A large direction would cost squarings, and their accuracy.
        size = total(absolute(cast(last, "float64")), axes, keepdims=True)
        unit = cast(last / where(equal(size, 0), 1, size), a.dtype)
        doubled = [_blocks(item, filled_like(0, item)) for item in others]
        whole = self.parts(_blocks(a, unit), *doubled)
        corner = sliced(whole, (*[slice(None)] * axes[0], slice(order), slice(order, None)))
        return cast(SpecifyShape(axes)(corner, order, order) * size, a.dtype)


def _blocks(diagonal: Variable, corner: Variable) -> Variable:
    beside, below = Concatenate(diagonal.ndim - 1), Concatenate(diagonal.ndim - 2)
    return below(beside(diagonal, corner), beside(filled_like(0, diagonal), diagonal))
