"""Rewrites of loops: they merge, drop history that nobody reads, and have work hoisted out."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from symgrad.core.laziness import is_lazy
from symgrad.core.replacement import replaced
from symgrad.core.shapes import known_integer
from symgrad.core.traversal import graph_inputs
from symgrad.core.types import is_differentiable
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.loops.builder import MASK, LoopBuilder, Results
from symgrad.loops.hoisting import Hoisting
from symgrad.loops.scan import Scan
from symgrad.ops.checks import AtMost
from symgrad.ops.gathering import Gather
from symgrad.ops.primitive import Primitive
from symgrad.ops.slicing import Slice, key_of
from symgrad.ops.views import Length, fill_value, length
from symgrad.rewrites.engine import Rules, keeps_shape
from symgrad.rewrites.facts import ApplyOf, Facts

_LONGEST_TAIL = 2**31
last_states, lengths, sparse_reads = Rules(), Rules(), Rules()
# From the outputs of a graph to those that run, and how often each rule fired.
Preparation: TypeAlias = Callable[[Sequence[Variable]], tuple[list[Variable], Counter[str]]]


def _last_value(history: Variable, facts: Facts) -> Variable | None:
    """The loop's output for the carry whose history this is."""
    if not (node := facts.node(history, Scan)) or not isinstance(op := node.op, Scan):
        return None
    _, finals, histories = Results.of(op, node.outputs)
    pairs = zip(op.carries, op.updated, strict=True)
    return next(
        (finals[before] for before, after in pairs if histories.get(after) is history), None
    )


@last_states.rule(Slice)
@keeps_shape
def last_state(node: ApplyOf[Slice], facts: Facts) -> Variable | None:
    (history, *bounds), layout = node.inputs, node.op.layout
    if layout[:1] != (None,) or fill_value(bounds[0]) != -1:
        return None
    if (last := _last_value(history, facts)) is None or not last.owner:
        return None
    check = AtMost("scan", "there is no last step, since none was made", IndexError)
    state = check(last, 1, last.owner.outputs[0])
    return Slice(layout[1:])(state, *bounds[1:]) if layout[1:] else state


@lengths.rule(Length)
def length_of_history(node: Apply, facts: Facts) -> Variable | None:
    assert isinstance(node.op, Length)
    (history,), axis = node.inputs, node.op.axis
    loop = history.owner
    if not loop or not isinstance(loop.op, Scan) or history.index <= len(loop.op.carries):
        return None
    if axis == 0:
        return None if loop.op.tails else loop.outputs[0]
    return None if (last := _last_value(history, facts)) is None else length(last, axis - 1)


@sparse_reads.rule(Scan)
@keeps_shape
def indexed_invariant(node: ApplyOf[Scan], facts: Facts) -> list[Variable] | None:
    """In `exp(A).T[t]`, the array is made before the loop, so that a step's gradient is sparse."""
    op, invariant, inner = node.op, set(node.op.constants), Facts()
    indexed: dict[Variable, None] = {}
    for step in op.nodes:
        inputs = [x for x in step.inputs if not isinstance(x, Constant)]
        if isinstance(step.op, Primitive) and step.op.folds and invariant.issuperset(inputs):
            invariant.update(step.outputs if not is_lazy(step) else ())
        elif isinstance(step.op, Slice | Gather) and step.inputs[0] in invariant:
            indexed[step.inputs[0]] = None
    moved = [x for x in indexed if x.owner and is_differentiable(x.dtype) and inner.may_drop(x)]
    builder = LoopBuilder.of(op, node.inputs)
    pairs = zip(moved, replaced(moved, builder.constants), strict=True)
    if not (swaps := {x: builder.constant(outer) for x, outer in pairs if outer is not x}):
        return None
    iterations, finals, histories = builder.built(op.stacked, swaps)
    return [iterations, *finals.values(), *histories.values()]


def _family(op: Scan) -> Hashable:
    return op.carries, op.items, op.constants, op.updated, op.stop


def _rows_read(reader: Apply) -> float:
    """How many of the last rows of its first operand the node may read."""
    if isinstance(reader.op, Length) and reader.op.axis:
        return 1
    if not isinstance(reader.op, Slice) or not reader.op.layout:
        return math.inf
    # An unknown bound counts as 0: as one that is not counted from the end, and as a bad step.
    entry = key_of(reader.op.layout, (known_integer(x) or 0 for x in reader.inputs[1:]))[0]
    if not isinstance(entry, slice):
        return -entry if entry < 0 else math.inf
    low, high = (entry.stop, entry.start) if (entry.step or 0) < 0 else (entry.start, entry.stop)
    is_tail = entry.step != 0 and low is not None and low < 0 and (high is None or high < 0)
    return -low if is_tail else math.inf


def merging(
    results: Sequence[Variable], prepared: Preparation, fired: Counter[str]
) -> Rules | None:
    """The rule for this graph's loops, if any are not optimised yet. It counts in `fired`."""
    nodes = toposort(results)
    loops = {node: op for node in nodes if isinstance(op := node.op, Scan) and not op.is_prepared}
    if not loops:
        return None
    used: dict[Variable, float] = dict.fromkeys(results, math.inf)  # With the rows that are read.
    for node in nodes:
        for x in node.inputs:
            if x.owner in loops:
                used[x] = max(used.get(x, 0), _rows_read(node) if x.ndim else math.inf)
    wanted: dict[Hashable, dict[Variable, float]] = defaultdict(dict)
    read: set[Variable] = set()  # The carries whose last values are.
    for node, op in loops.items():
        _, finals, histories = Results.of(op, node.outputs)
        read.update(x for x, final in finals.items() if final in used)
        rows = wanted[_family(op)]
        rows |= {x: max(rows.get(x, 0), used[y]) for x, y in histories.items() if y in used}
    families = {_family(op): op for op in loops.values()}
    merged = {key: replace(op, stacked=tuple(wanted[key])) for key, op in families.items()}
    rules = Rules()

    @rules.rule(Scan)
    @keeps_shape
    def one_loop(node: Apply, facts: Facts) -> list[Variable] | None:
        if not isinstance(op := node.op, Scan) or op.is_prepared or _family(op) not in merged:
            return None
        if op is (whole := merged[_family(op)]):
            tails = {x: int(n) for x, n in wanted[_family(op)].items() if n < _LONGEST_TAIL}
            return _optimised(node, whole, read, tails, prepared, fired)
        iterations, finals, histories = Results.of(whole, whole.make_node(*node.inputs).outputs)
        unread = node.outputs[1 + len(finals) :]
        pairs = zip(op.stacked, unread, strict=True)
        return [iterations, *finals.values(), *(histories.get(x, old.type()) for x, old in pairs)]

    return rules


def _optimised(
    node: Apply, op: Scan, read: set[Variable], tails: Mapping[Variable, int],
    prepared: Preparation, fired: Counter[str],
) -> list[Variable]:  # fmt: skip
    """The body is prepared first, with the constants that are single numbers put in."""
    pairs = zip(op.constants, op.split(node.inputs[1:])[2], strict=True)
    numbers = {x: y for x, y in pairs if isinstance(y, Constant) and y.data.size == 1}
    idle = _unread_masks(op, read)
    outputs = [x if x in idle else y for x, y in zip(op.carries, op.updated, strict=True)]
    outputs += op.inner_outputs[len(outputs) :]
    inner, inner_fired = prepared(replaced(outputs, numbers))
    fired.update(inner_fired)
    return Hoisting(node, op, inner, tails, fired).outputs


def _unread_masks(op: Scan, read: set[Variable]) -> set[Variable]:
    updated = dict(zip(op.carries, op.updated, strict=True))
    unread = {x for x, label in zip(op.carries, op.labels, strict=True) if label == MASK} - read
    fresh = [*(y for x, y in updated.items() if x not in unread), *op.inner_outputs[len(updated) :]]
    while needed := unread and unread.intersection(graph_inputs(fresh)):
        unread -= needed
        fresh = [updated[x] for x in needed]
    return unread
