"""Connectionist temporal classification."""

from __future__ import annotations

import numpy as np

from symgrad.core import sizes
from symgrad.core.nulls import grad_not_implemented, grad_undefined, is_disconnected
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes, clamped
from symgrad.core.sizes import Shape
from symgrad.core.variable import Apply, Constant, Variable, Variables
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ops.arguments import check_array
from symgrad.ops.arithmetic import masked_multiply
from symgrad.ops.labels import Labels
from symgrad.ops.operands import FLOATS, INDICES
from symgrad.ops.primitive import Primitive, always
from symgrad.ops.softmax import LogSoftmax, Softmax
from symgrad.ops.views import with_axes
from symgrad.routines import ctc

_BAD_LENGTH = "an input length is negative, or beyond the {} steps of the activations"
_BLANK_LABEL = "a label is 0, which is the blank: labels start at 1, and padding is negative"
_BAD_LABEL = "a label is beyond the alphabet of {} symbols, which includes the blank"


@value_record
class CTC(Primitive):
    """The cost of each sequence, and `with_slopes`, its gradient for the activations too."""

    with_slopes: bool = False
    stored_name = "ctc"
    operands = FLOATS, INDICES, INDICES
    checks_data = always

    def dtypes(self, x: Variable, labels: Variable, lengths: Variable) -> list[str]:
        check_array(x, "ctc's activations", "T, B, A")
        check_array(labels, "ctc's labels", "B, L", of_integers=True)
        check_array(lengths, "ctc's input_lengths", "B", of_integers=True)
        return [x.dtype] * (1 + self.with_slopes)

    def shapes(
        self, shapes: Shapes, x: Variable, labels: Variable, lengths: Variable
    ) -> list[Shape]:
        steps, batch, alphabet = shapes.of(x)
        for name, other in (("labels", labels), ("input_lengths", lengths)):
            template = f"the activations hold {{}} sequences, but {name} has {{}}"
            batch = shapes.same(batch, shapes.of(other)[0], template)
        shapes.require(sizes.less(0, alphabet), "the alphabet is empty, so it has no blank")
        if isinstance(lengths, Constant) and lengths.data.size:
            for extreme in (lengths.data.min(), lengths.data.max()):
                shapes.require(ir.within(clamped(extreme), 0, steps + 1), _BAD_LENGTH, steps)
        if isinstance(labels, Constant) and labels.data.size:
            shapes.require(int(labels.data.all()), _BLANK_LABEL)
            inside = sizes.less(clamped(labels.data.max()), alphabet)
            shapes.require(inside, _BAD_LABEL, alphabet, error=IndexError)
        return [(batch,), (steps, batch, alphabet)][: 1 + self.with_slopes]

    def compute(self, x: np.ndarray, labels: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
        steps, batch, alphabet = x.shape
        costs, slopes = np.zeros(batch), np.zeros(x.shape)
        for b, (row, length) in enumerate(zip(labels, lengths, strict=True)):
            if not 0 <= length <= steps:
                raise ValueError(_BAD_LENGTH.format(steps))
            if not row.all():
                raise ValueError(_BLANK_LABEL)
            if (row >= alphabet).any():
                raise IndexError(_BAD_LABEL.format(alphabet))
            scores = LogSoftmax((1,)).compute(x[:length, b].astype("float64"))
            states = np.zeros(2 * np.count_nonzero(row > 0) + 1, "int64")
            states[1::2] = row[row > 0]
            before = _arrivals(scores, states)
            costs[b] = -before[-1, -1]
            if self.with_slopes and costs[b] != np.inf:
                after = _arrivals(scores[::-1], states[::-1])[:-1][::-1, ::-1]
                posterior = np.exp(before[:-1] + scores[:, states] + after + costs[b])
                slopes[:length, b] = np.exp(scores)
                np.subtract.at(slopes[:length, b].T, states, posterior.T)
        return [costs, slopes][: 1 + self.with_slopes]

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        (x, labels, lengths), (g, *by_slopes) = inputs, output_grads
        if all(map(is_disconnected, by_slopes)):
            by_x = masked_multiply(with_axes(g, [0, 2]), CTC(with_slopes=True)(*inputs)[1])
        else:
            by_x = grad_not_implemented(self, 0, x, "ctc has a first derivative only")
        return [
            by_x,
            grad_undefined(self, 1, labels, "labels name symbols, and nothing lies between two"),
            grad_undefined(self, 2, lengths, "a length counts whole steps"),
        ]

    def axis_labels(self, node: Apply) -> Labels:
        steps = [None, "sequence", None]
        return Labels([steps, ["sequence", None], ["sequence"]], [["sequence"], steps])

    def lower(self, emit: Emitter, x: Array, labels: Array, lengths: Array) -> list[Array]:
        x = x.swapped(0, 1)
        (batch, steps, alphabet), width = x.shape, labels.shape[1]
        costs, *posteriors = emit.call(
            ctc.cost_and_posterior if self.with_slopes else ctc.cost,
            (batch,),
            [LogSoftmax((2,)).lower(emit, x), _as_words(labels), _as_words(lengths)],
            [(x.dtype, ()), (x.dtype, (steps, alphabet))][: 1 + self.with_slopes],
            [steps, alphabet, width],
            [
                emit.failure(ValueError, _BAD_LENGTH, steps),
                emit.failure(ValueError, _BLANK_LABEL),
                emit.failure(IndexError, _BAD_LABEL, alphabet),
            ],
        )
        if not posteriors:
            return [costs]
        b, t, _ = axes_of(x.shape)
        counts = ir.call(
            "bitwise_and",
            ir.compare("less", ir.position(t), _as_words(lengths).at(b)),
            ir.compare("not_equal", costs.at(b), ir.literal(np.inf, x.dtype)),
        )
        gap = ir.call("subtract", Softmax((2,)).lower(emit, x).element, posteriors[0].element)
        slopes = emit.store(Array(x.shape, ir.where(counts, gap, ir.literal(0, x.dtype))))
        return [costs, slopes.swapped(0, 1)]


def _arrivals(scores: np.ndarray, states: np.ndarray) -> np.ndarray:
    """The log probability of entering each state at each step, and at one step past the end."""
    arrivals = np.full((len(scores) + 1, len(states)), -np.inf)
    arrivals[0, :2] = 0
    may_skip = states[2:] != states[:-2]
    for step, row in enumerate(scores):
        present, following = arrivals[step] + row[states], arrivals[step + 1]
        following[:] = present
        following[1:] = np.logaddexp(following[1:], present[:-1])
        following[2:] = np.logaddexp(following[2:], np.where(may_skip, present[:-2], -np.inf))
    return arrivals


def _as_words(array: Array) -> Array:
    """A huge uint64 must not wrap around and pass for padding."""
    if array.dtype == "uint64":
        limit = ir.literal(sizes.LIMIT, "uint64")
        array = Array(array.shape, ir.call("minimum", array.element, limit))
    return array.astype("int64")
