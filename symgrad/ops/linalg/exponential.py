"""The matrix exponential, and its derivatives of every order."""

from __future__ import annotations

import numpy as np

from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.undisturbed import imported
from symgrad.core.variable import Variable
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ops.arithmetic import absolute, equal, where
from symgrad.ops.elementwise import cast
from symgrad.ops.linalg.matrices import (
    THREADS,
    Composite,
    MatrixOp,
    externals,
    flip,
    nan_unless_finite,
)
from symgrad.ops.reductions import total
from symgrad.ops.slicing import Concatenate, sliced
from symgrad.ops.views import SpecifyShape, filled_like, length


@value_record
class Expm(MatrixOp):
    """It works in float64, since each squaring doubles the error."""

    def compute(self, a: np.ndarray) -> list[np.ndarray]:
        expm = imported("scipy.linalg").expm
        return nan_unless_finite(expm, a.astype("float64")) if a.size else [a]

    def grad(self, inputs: list[Variable], output_grads: list[Variable]) -> list[Variable]:
        return [ExpmDerivative()(flip(inputs[0]), output_grads[0])]

    def lower(self, emit: Emitter, a: Array) -> Array:
        batch, order = emit.shape[:-2], emit.shape[-1]
        library = externals("blas", "float64", "gemm") + externals("lapack", "float64", "gesv")
        (result,) = emit.routine(
            "matrix_exponential.expm",
            batch,
            [a.astype("float64")],
            [("float64", (order, order))],
            [order, *library, THREADS],
            4096 + order * order * (256 + 8 * order),
            [("float64", 7 * order * order), ("int32", order)],
        )
        return result.astype(a.dtype)


@value_record
class ExpmDerivative(Composite):
    """Takes a, and directions of its shape. It is differentiated once along each of them."""

    def shapes(self, shapes: Shapes, a: Variable, *directions: Variable) -> Shape:
        shape = self.square(shapes, a)
        for direction in directions:
            for pair in zip(shape, shapes.of(direction), strict=True):
                shapes.same(*pair, "lengths {} and {} differ")
        return shape

    def grad(self, inputs: list[Variable], output_grads: list[Variable]) -> list[Variable]:
        a, *directions = map(flip, inputs)
        others = (directions[:place] + directions[place + 1 :] for place in range(len(directions)))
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
