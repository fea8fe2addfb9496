"""Log-sum-exp and its kin. They are ops for the sake of their gradients and their printed names."""

from __future__ import annotations

import numpy as np

from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ops.arithmetic import not_equal, selected
from symgrad.ops.labels import Labels, words
from symgrad.ops.operands import FLOATS
from symgrad.ops.reductions import OverAxes, kept_shape, total, without
from symgrad.ops.views import reshaped, with_axes


@value_record
class _Normalising(OverAxes):
    """Each subtracts the maximum first. The emitter shares those stages among them."""

    axes: tuple[int, ...]
    operands = (FLOATS,)

    def _numpy_parts(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        top = x.max(self.axes, keepdims=True, initial=-np.inf)
        shift = np.where(np.isfinite(top), top, 0)
        powers = np.exp(x - shift)
        return shift, powers, powers.sum(self.axes, "float64", keepdims=True).astype(x.dtype)

    def _parts(self, emit: Emitter, x: Array) -> tuple[Array, Array, Array]:
        """The shift, the exponentials of x less the shift, and their sum."""
        kept = kept_shape(x.shape, self.axes)
        top = emit.reduce("maximum", x, kept).element
        finite = ir.call("isfinite", top, dtype="bool")
        shift = emit.store(Array(kept, ir.where(finite, top, ir.literal(0, x.dtype))))
        shifted = ir.call("subtract", x.element, shift.broadcast(x.shape))
        powers = emit.store(Array(x.shape, ir.call("exp", shifted)))
        return shift, powers, emit.reduce("add", powers, kept)

    def axis_labels(self, node: Apply) -> Labels:
        own = words(node.inputs[0], self.axes)
        return Labels([own], [own], leading="equal")


def _applied_to(emit: Emitter, name: str, array: Array) -> Array:
    return emit.store(Array(array.shape, ir.call(name, array.element)))


@value_record
class LogSumExp(_Normalising):
    selects = True
    stored_name = "logsumexp"
    printed_name = "logsumexp"

    def shapes(self, shapes: Shapes, x: Variable) -> Shape:
        return without(shapes.of(x), self.axes)

    def compute(self, x: np.ndarray) -> np.ndarray:
        shift, _, summed = self._numpy_parts(x)
        return (np.log(summed) + shift).squeeze(self.axes)

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        out, g = (with_axes(item, self.axes) for item in (outputs[0], output_grads[0]))
        # A group that is all -inf has no softmax, and the gradient 0.
        return [selected(g * Softmax(self.axes)(inputs[0]), not_equal(out, -np.inf))]

    def axis_labels(self, node: Apply) -> Labels:
        return self.reducing(node, "logaddexp")

    def lower(self, emit: Emitter, x: Array) -> Array:
        shift, _, summed = self._parts(emit, x)
        element = ir.call("add", _applied_to(emit, "log", summed).element, shift.element)
        return reshaped(emit, emit.store(Array(shift.shape, element)), emit.shape)


@value_record
class Softmax(_Normalising):
    stored_name = "softmax"

    def compute(self, x: np.ndarray) -> np.ndarray:
        _, powers, summed = self._numpy_parts(x)
        return powers / summed

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        (out,), (g,) = outputs, output_grads
        return [(g - total(g * out, self.axes, keepdims=True)) * out]

    def lower(self, emit: Emitter, x: Array) -> Array:
        _, powers, summed = self._parts(emit, x)
        share = _applied_to(emit, "reciprocal", summed)  # The sum is at least 1, so this is safe.
        element = ir.call("multiply", powers.element, share.broadcast(x.shape))
        return emit.store(Array(x.shape, element))


@value_record
class LogSoftmax(_Normalising):
    stored_name = "log_softmax"

    def compute(self, x: np.ndarray) -> np.ndarray:
        shift, _, summed = self._numpy_parts(x)
        return x - shift - np.log(summed)

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        (x,), (g,) = inputs, output_grads
        return [g - total(g, self.axes, keepdims=True) * Softmax(self.axes)(x)]

    def lower(self, emit: Emitter, x: Array) -> Array:
        shift, _, summed = self._parts(emit, x)
        shifted = ir.call("subtract", x.element, shift.broadcast(x.shape))
        logarithm = _applied_to(emit, "log", summed).broadcast(x.shape)
        return emit.store(Array(x.shape, ir.call("subtract", shifted, logarithm)))
