"""Losses. None is summed or averaged over examples."""

from __future__ import annotations

from typing import Any

from symgrad.core.conversion import IntegerLike, TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.types import is_float, is_integer
from symgrad.core.variable import Constant, Variable
from symgrad.ops.arguments import integer_scalar
from symgrad.ops.arithmetic import absolute, equal, log, masked_multiply, square, where
from symgrad.ops.checks import Asserted, if_equal
from symgrad.ops.ctc import CTC
from symgrad.ops.elementwise import cast
from symgrad.ops.gathering import Gather
from symgrad.ops.gradient_control import disconnected_grad
from symgrad.ops.ranges import positions
from symgrad.ops.transcendental import exp
from symgrad.ops.views import length, shuffle
from symgrad.tensor import reductions
from symgrad.tensor.counting import one_hot
from symgrad.tensor.nnet.activations import log_softmax, softmax
from symgrad.tensor.reductions import as_float

_BAD_LABEL = "a label is out of range: it must be at least 0, and less than the number of classes"


def _floats(output: TensorLike, target: TensorLike) -> tuple[Variable, Variable]:
    """A target of integers or booleans, or a Python number, does not widen a float32 output."""
    given = as_tensor_variable(target)
    follows_target = type(output) is float and is_float(given.dtype)
    output = cast(output, given.dtype) if follows_target else as_float(output)
    keeps_dtype = is_float(given.dtype) and not given.weak and type(target) is not float
    return output, given if keeps_dtype else cast(target, output.dtype)


def squared_error(output: TensorLike, target: TensorLike) -> Variable:
    """`(output - target) ** 2`, elementwise and in floats."""
    output, target = _floats(output, target)
    return square(output - target)


def absolute_error(output: TensorLike, target: TensorLike) -> Variable:
    """`abs(output - target)`, elementwise and in floats."""
    output, target = _floats(output, target)
    return absolute(output - target)


@printed()
def binary_crossentropy(output: TensorLike, target: TensorLike) -> Variable:
    """`-target * log(output) - (1 - target) * log(1 - output)`, elementwise, with 0 log 0 as 0.

    If `output` is a sigmoid, the value and its derivatives are stable for logits of any size.
    """
    output, target = _floats(output, target)
    return masked_multiply(target, -log(output)) + masked_multiply(1 - target, -log(1 - output))


@printed()
def categorical_crossentropy(probabilities: TensorLike, target: TensorLike) -> Variable:
    """`-sum(target * log(probabilities))` over the last axis, with 0 log 0 as 0.

    `target` holds one-hot rows or other distributions, or with one axis fewer, integer labels. A
    label that is negative or too large is an IndexError. If `probabilities` is a softmax, the
    value and its derivatives are stable for logits of any size.
    """
    probabilities, target = as_float(probabilities), as_tensor_variable(target)
    if target.ndim == probabilities.ndim > 0:
        probabilities, target = _floats(probabilities, target)
        return reductions.sum(masked_multiply(target, -log(probabilities)), axis=-1)
    if target.ndim != probabilities.ndim - 1 or not is_integer(target.dtype):
        raise TypeError(
            "categorical_crossentropy needs a target with the probabilities' axes, or integer "
            f"labels with all but the last, but got {probabilities.type} and {target.type}"
        )
    if not isinstance(target, Constant):
        inside = (target >= 0) & (target < length(probabilities, -1))
        target = Asserted("categorical_crossentropy", _BAD_LABEL, IndexError)(target, inside)
    elif (target.data < 0).any():  # Indexing refuses the rest.
        raise IndexError(f"categorical_crossentropy: {_BAD_LABEL}")
    return -log(_labelled(probabilities, target))


def _labelled(x: Variable, labels: Variable) -> Variable:
    """The item of each row that its label names."""
    rows = [
        shuffle(positions(length(x, axis)), [0, *"x" * (labels.ndim - axis - 1)])
        for axis in range(labels.ndim)
    ]
    return Gather(0)(x, *rows, labels)


def _of_cross_entropy(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    logits, labels = as_float(at.logits), as_tensor_variable(at.labels)
    if labels.ndim == logits.ndim:
        g, mass = g[..., None], reductions.sum(labels, -1, keepdims=True)
        return {"logits": g * (mass * softmax(logits) - labels), "labels": -g * log_softmax(logits)}
    is_ignored = None if at.ignore_index is None else equal(labels, at.ignore_index)
    labels = labels if is_ignored is None else where(is_ignored, 0, labels)
    slope = g[..., None] * (softmax(logits) - one_hot(labels, length(logits, -1), logits.dtype))
    return {"logits": slope if is_ignored is None else where(is_ignored[..., None], 0, slope)}


@printed(_of_cross_entropy)
def cross_entropy(
    logits: TensorLike, labels: TensorLike, *, ignore_index: IntegerLike | None = None
) -> Variable:
    """Each example's `-log_softmax(logits)[label]`. The classes lie along the last axis.

    A label that equals `ignore_index` has the loss 0 and the gradient 0. Any other that is negative
    or too large is an IndexError. Labels with all the axes of the logits are probabilities.
    """
    logits, labels = as_float(logits), as_tensor_variable(labels)
    if labels.ndim == logits.ndim > 0 and is_float(labels.dtype) and ignore_index is None:
        logits, labels = _floats(logits, labels)
        return reductions.sum(masked_multiply(labels, -log_softmax(logits)), axis=-1)
    if labels.ndim != logits.ndim - 1 or not is_integer(labels.dtype):
        raise TypeError(
            "cross_entropy needs integer labels with all but the last axis of the logits, or "
            f"without ignore_index, floats with all, but got {logits.type} and {labels.type}"
        )
    for axis in range(labels.ndim):
        pair = length(logits, axis), length(labels, axis)
        template = f"along axis {axis}, there are {{}} rows of logits but {{}} labels"
        labels = if_equal(labels, *pair, "cross_entropy", template)
    if ignore_index is not None:
        is_ignored = equal(labels, integer_scalar(ignore_index, "ignore_index"))
        labels = where(is_ignored, 0, labels)
    inside = (labels >= 0) & (labels < length(logits, -1))
    labels = Asserted("cross_entropy", _BAD_LABEL, IndexError)(labels, inside)
    # The shift cancels, so it needs no gradient. Comparing, unlike indexing, leaves no scatter in
    # the gradient, so each row is finished while it is in the cache.
    shifted = logits - disconnected_grad(reductions.max(logits, -1, keepdims=True))
    is_label = equal(cast(labels, "int64")[..., None], positions(length(logits, -1)))
    loss = log(reductions.sum(exp(shifted), -1)) - reductions.sum(where(is_label, shifted, 0), -1)
    return loss if ignore_index is None else where(is_ignored, 0, loss)


@printed(no_slopes)
def ctc(activations: TensorLike, labels: TensorLike, input_lengths: TensorLike) -> Variable:
    """The negative log-likelihood of each sequence, by connectionist temporal classification.

    `activations` is (T, B, A), before the softmax, and symbol 0 is the blank. `labels` is (B, L),
    and its negative entries are padding. Sequence b uses its first `input_lengths[b]` steps. If
    those cannot spell its labels, its cost is inf and its gradient 0.

    A label beyond the alphabet is an IndexError; a label of 0 or a length outside 0..T is a
    ValueError. The gradient for labels and lengths is undefined, and the second derivative is
    not implemented.
    """
    return CTC()(as_float(activations), labels, input_lengths)
