"""Puts what treats the rows alike into forms that can be cut."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from symgrad.core import sizes
from symgrad.core.replacement import replaced
from symgrad.core.traversal import graph_inputs
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.loops.builder import LoopBuilder
from symgrad.loops.scan import Scan
from symgrad.loops.vectorization import batched
from symgrad.loops.versions import only_adds, uses_in
from symgrad.ops.arithmetic import add, equal, isfinite, log, not_equal, subtract, where
from symgrad.ops.elementwise import applied, cast, named
from symgrad.ops.ranges import positions
from symgrad.ops.reductions import ArgExtreme, Reduce, total
from symgrad.ops.slicing import Concatenate, Slice, UpdateSlice, sliced
from symgrad.ops.softmax import LogSoftmax, Softmax
from symgrad.ops.transcendental import exp
from symgrad.ops.views import Reshape, fill_value, filled_like, length, spread, with_axes
from symgrad.pipeline import runnable
from symgrad.rewrites import modes
from symgrad.rewrites.engine import Replacement, Rewriter, Rules, keeps_shape
from symgrad.rewrites.facts import ApplyOf, Facts

_rules = Rules()
_UP_TO, _BY_STEPS = ((False, True, False),), ((False, False, True),)


def cuttable(outputs: Sequence[Variable], rows: int) -> list[Variable]:
    rules = Rules(_rules)

    @rules.rule(Scan)
    @keeps_shape
    def rows_at_once(node: ApplyOf[Scan], facts: Facts) -> Replacement:
        return _at_once(node) if facts.integer(node.inputs[0]) == rows else None

    rewriter = Rewriter(rules)
    results = rewriter(runnable(Rewriter(modes.reverse_only)(outputs))[0])
    return Rewriter(_rules)(runnable(results)[0]) if rewriter.fired else results


@_rules.rule(Reduce)
def reduce_before_joining(node: ApplyOf[Reduce], facts: Facts) -> Replacement:
    """Rows that are joined to something, as in `bincount`, could not be cut."""
    op, joined = node.op, facts.node(node.inputs[0], Concatenate)
    if not joined or joined.op.axis not in op.axes:
        return None
    parts = [cast(part, node.outputs[0].dtype) for part in joined.inputs]
    is_filled = all(part.type.shape[joined.op.axis] for part in parts)
    return functools.reduce(named(op.combine), map(op, parts)) if is_filled else None


@_rules.rule(Slice)
def slice_of_all(node: ApplyOf[Slice], facts: Facts) -> Replacement:
    """The engine sees to it that the shape is the same."""
    return node.inputs[0] if all(entry and not entry[2] for entry in node.op.layout) else None


@_rules.rule(UpdateSlice(_UP_TO, adds=True))
def added_to_all(node: Apply, facts: Facts) -> Replacement:
    x, y, stop = node.inputs
    return x + y if facts.integer(stop) == facts.shape(x)[0] else None


def _unreversed(x: Variable) -> Variable | None:
    node = x.owner if x.owner and x.owner.op == Slice(_BY_STEPS) else None
    return node.inputs[0] if node and fill_value(node.inputs[1]) == -1 else None


@_rules.rule(Slice(_BY_STEPS))
@keeps_shape
def reversed_twice(node: Apply, facts: Facts) -> Replacement:
    inner = _unreversed(node.outputs[0])
    return None if inner is None else _unreversed(inner)


def _term_added(carry: Variable, op: Scan, builder: LoopBuilder) -> Variable | None:
    updated = builder.updated[carry]
    total = node.inputs[0] if (node := applied(updated, add)) else updated
    if total is not carry and only_adds(carry, total, uses_in(op.inner_outputs)):
        zeros = builder.constant(filled_like(0, builder.initials[carry]))
        return replaced([updated], {carry: zeros})[0]
    if (node := applied(updated, add)) and carry in node.inputs:
        return node.inputs[node.inputs[0] is carry]
    node = applied(updated, subtract)
    return -node.inputs[1] if node and node.inputs[0] is carry else None


def _at_once(node: ApplyOf[Scan]) -> list[Variable] | None:
    """The outputs of a loop that only adds to its carries, from all the iterations at once."""
    op, builder = node.op, LoopBuilder.of(node.op, node.inputs)
    finals = {x: builder.initials.pop(x) for x in op.carries if builder.updated[x] is x}
    builder.constants |= finals
    totals = {x: builder.updated[x] for x in builder.initials}
    terms = [term for x in totals if (term := _term_added(x, op, builder)) is not None]
    stacked = [x for x in op.stacked if x not in totals.values()]
    if op.stop is not None or len(terms) < len(totals):
        return None
    if not builder.initials.keys().isdisjoint(graph_inputs([*terms, *stacked])):
        return None
    # A gradient's loop runs backwards, and rows cannot.
    is_backwards = any(_unreversed(x) is not None for x in builder.sequences.values())

    def ordered(x: Variable) -> Variable:
        return sliced(x, [slice(None, None, -1)]) if is_backwards else x

    count, wanted = builder.count, [*terms, *stacked]
    items = {x: ordered(sliced(outer, [slice(count)])) for x, outer in builder.sequences.items()}
    stacks = [spread(*pair, count) for pair in batched(wanted, items, count, builder.constants)]
    if any(isinstance(at.op, Scan) and not at.op.carries for at in toposort(stacks, node.inputs)):
        return None
    found = dict(zip(stacked, map(ordered, stacks[len(terms) :]), strict=True))
    for (carry, initial), stack in zip(builder.initials.items(), stacks, strict=False):
        stack = with_axes(cast(stack, carry.dtype), range(1, carry.ndim + 2 - stack.ndim))
        finals[carry] = cast(initial + total(stack, [0]), carry.dtype)
        found[totals[carry]] = cast(initial + ordered(stack).cumsum(0), carry.dtype)
    return [count, *(finals[x] for x in op.carries), *(found[x] for x in op.stacked)]


def from_reductions(op: Softmax | LogSoftmax | ArgExtreme, x: Variable) -> Variable:
    """A softmax, its logarithm or the index of an extreme, by reductions that can be combined."""
    if not isinstance(op, ArgExtreme):
        # The log-sum-exp of large numbers has too few digits left to be subtracted from them.
        top = with_axes(Reduce("maximum", op.axes)(x), op.axes)
        shifted = x - where(isfinite(top), top, 0)
        summed = with_axes(total(exp(shifted), op.axes), op.axes)
        return exp(shifted) / summed if isinstance(op, Softmax) else shifted - log(summed)
    is_best = equal(x, with_axes(Reduce(op.combine, op.axes)(x), op.axes)) | not_equal(x, x)
    kept = [length(x, axis) if axis in op.axes else 1 for axis in range(x.ndim)]
    indices = Reshape()(positions(math.prod(kept)), *kept)  # type: ignore[arg-type]
    return Reduce("minimum", op.axes)(where(is_best, indices, sizes.LIMIT))
