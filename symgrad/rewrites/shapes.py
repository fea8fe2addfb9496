"""Lengths are traced back to where they come from, and broadcasts that do nothing are dropped."""

from __future__ import annotations

import functools
import math

import numpy as np

from symgrad.core.laziness import is_lazy
from symgrad.core.types import is_inexact
from symgrad.core.variable import Apply, Constant
from symgrad.ops.arguments import integer_scalar
from symgrad.ops.arithmetic import multiply
from symgrad.ops.elementwise import Elementwise, cast
from symgrad.ops.primitive import Primitive
from symgrad.ops.reductions import Reduce, total
from symgrad.ops.views import (
    BroadcastLength,
    BroadcastTo,
    DimShuffle,
    Length,
    Reshape,
    SpecifyShape,
    SumTo,
    broadcast_length,
    length,
    lengths,
    shuffle,
    with_axes,
)
from symgrad.rewrites.engine import Replacement, Rules
from symgrad.rewrites.facts import ApplyOf, Facts

rules = Rules()


@rules.rule(Length)
def lift_length(node: ApplyOf[Length], facts: Facts) -> Replacement:
    """exp(x).shape[0] -> x.shape[0]."""
    (x,), size = node.inputs, facts.integer(node.outputs[0])
    if isinstance(size, int) and facts.may_drop(x):
        return Constant.of(np.int64(size))
    if x.owner is None or not facts.may_skip(x.owner) or is_lazy(x.owner):
        return None
    for holder in x.owner.inputs:
        others = [item for item in x.owner.inputs if item is not holder]
        if size in facts.shape(holder) and facts.may_drop(*others):
            return length(holder, facts.shape(holder).index(size))
        if facts.values.get(holder) == size and facts.may_drop(*others):
            return holder
    if not facts.trusting or not isinstance(x.owner.op, Elementwise):
        return None
    result = broadcast_length(x.owner.inputs, node.op.axis - x.ndim)
    result.weak = True
    return result


@rules.rule(BroadcastLength)
def one_length(node: Apply, facts: Facts) -> Replacement:
    size = facts.integer(node.outputs[0])
    alike = [item for item in node.inputs if facts.integer(item) == size]
    return alike[0] if alike and facts.may_skip(node) else None


@rules.rule(Length)
def inferred_length(node: ApplyOf[Length], facts: Facts) -> Replacement:
    """A user's op with `infer_shape` is not run for its shape alone."""
    (x,) = node.inputs
    if (owner := x.owner) is None or isinstance(owner.op, Primitive):
        return None
    shapes = owner.op.infer_shape(owner, [tuple(lengths(item)) for item in owner.inputs])
    if shapes is None:
        return None
    if len(shapes) != len(owner.outputs) or len(shapes[x.index]) != x.ndim:
        raise ValueError(f"infer_shape of {owner.op} must give one length for each output's axes")
    item = shapes[x.index][node.op.axis]
    return cast(integer_scalar(item, f"a length from infer_shape of {owner.op}"), "int64")


@rules.rule(BroadcastTo, SumTo, Reshape, SpecifyShape)
def same_shape(node: Apply, facts: Facts) -> Replacement:
    x, *others = node.inputs
    alike = x.ndim == node.outputs[0].ndim and facts.shape(x) == facts.shape(node.outputs[0])
    return x if alike and facts.may_skip(node) and facts.may_drop(*others) else None


@rules.rule(SumTo)
def sum_over_known_axes(node: Apply, facts: Facts) -> Replacement:
    x, *others = node.inputs
    shape, target = facts.shape(x), facts.shape(node.outputs[0])
    added = len(shape) - len(target)
    ones = [axis for axis, item in enumerate(target) if item == 1 and shape[added + axis] != 1]
    if not (added or ones) or not facts.may_drop(*others):
        return None
    result = with_axes(total(x, [*range(added), *(added + axis for axis in ones)]), ones)
    return result if facts.shape(result) == target else node.op(result, *others)


@rules.rule(DimShuffle)
def one_shuffle(node: ApplyOf[DimShuffle], facts: Facts) -> Replacement:
    if not (inner := facts.node(node.inputs[0], DimShuffle)):
        return None
    first, second = inner.op.pattern, node.op.pattern
    return shuffle(inner.inputs[0], [axis if axis == "x" else first[axis] for axis in second])


@rules.rule(BroadcastTo)
def one_broadcast(node: Apply, facts: Facts) -> Replacement:
    inner = facts.node(node.inputs[0], BroadcastTo)
    return node.op(inner.inputs[0], *node.inputs[1:]) if inner and facts.trusting else None


@rules.rule(Elementwise)
def broadcast_last(node: Apply, facts: Facts) -> Replacement:
    """f(broadcast(x), y) -> broadcast(f(x, y)), which `same_shape` may then drop."""
    for index, operand in enumerate(node.inputs):
        inner = facts.node(operand, BroadcastTo)
        if not inner or not facts.may_skip(inner) or not facts.may_skip(node):
            continue
        operands = [*node.inputs[:index], inner.inputs[0], *node.inputs[index + 1 :]]
        shape = facts.shape(node.outputs[0])
        if facts.broadcast_shape(*operands) == shape and facts.may_drop(operand):
            return node.op.make_node(*operands).outputs
        if facts.shape(operand) == shape:
            return inner.op(node.op.make_node(*operands).outputs[0], *inner.inputs[1:])
    return None


@rules.rule(DimShuffle)
def shuffled_number(node: Apply, facts: Facts) -> Replacement:
    """A number with new axes is a broadcast, which can then move out of the way."""
    (x,) = node.inputs
    return BroadcastTo()(x, *[1] * node.outputs[0].ndim) if facts.trusting and not x.ndim else None


@rules.rule(DimShuffle)
def shuffled_fill(node: ApplyOf[DimShuffle], facts: Facts) -> Replacement:
    """ones(n)[:, None] -> ones((n, 1)), and likewise for any one scalar."""
    inner = facts.node(node.inputs[0], BroadcastTo)
    if not facts.trusting or not inner or inner.inputs[0].ndim:
        return None
    (x, *shape), pattern = inner.inputs, node.op.pattern
    return inner.op(x, *(1 if axis == "x" else shape[axis] for axis in pattern)) if pattern else x


@rules.rule(Reduce)
def summed_fill(node: ApplyOf[Reduce], facts: Facts) -> Replacement:
    """sum(ones(n)) -> n, and sum(ones((m, n)), axis=0) -> m * ones(n)."""
    inner, (out,) = facts.node(node.inputs[0], BroadcastTo), node.outputs
    if not facts.trusting or not inner or str(node.op) != "sum" or not node.op.axes:
        return None
    number = facts.fill(node.inputs[0])
    if number is None or not is_inexact(out.dtype) or not math.isfinite(number):
        return None
    shape, axes = inner.inputs[1:], node.op.axes
    result = number * functools.reduce(multiply, [cast(shape[axis], out.dtype) for axis in axes])
    kept = [item for axis, item in enumerate(shape) if axis not in axes]
    return inner.op(result, *kept) if kept else result
