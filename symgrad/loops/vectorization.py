"""Turns a loop over the rows of a batch into ops on whole arrays, or where it cannot, a `Scan`.

Most ops take the batch axis as their axis labels say. The others have a `batch` method.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence

from symgrad.core.laziness import is_lazy, paths_to
from symgrad.core.replacement import rebuilt
from symgrad.core.source_line import inheriting
from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.loops.builder import LoopBuilder
from symgrad.loops.scan import Scan
from symgrad.ops.labels import Labels
from symgrad.ops.primitive import Batched, BatchResult, Primitive
from symgrad.ops.slicing import Slice, UpdateSlice
from symgrad.ops.views import length, lengths, lined_up, merge_axes, move_axis, split_axis, spread


def batched(
    outputs: Sequence[Variable],
    rows: Mapping[Variable, Variable],
    size: Variable,
    swaps: Mapping[Variable, Variable] | None = None,
) -> list[Batched]:
    """The outputs, with `rows` of length `size` and plain `swaps` in place of some variables."""
    found = {x: Batched(y, False) for x, y in (swaps or {}).items()}
    found |= {x: Batched(y, True) for x, y in rows.items()}
    nodes = toposort(outputs, found)
    copies, may_fail = dict(found), functools.cache(lambda: _may_fail(nodes, outputs))
    looped: set[Variable] = set()  # What has to be computed row by row, up to the outputs.
    for node in nodes:
        pairs = [copies.get(item, Batched(item, False)) for item in node.inputs]
        # If the rows choose, both sides are computed for every row, and one of them might raise.
        if not looped.isdisjoint(node.inputs) or (is_lazy(node) and pairs[0][1] and may_fail()):
            looped.update(set(node.outputs).difference(found))
        elif any(item in copies for item in node.inputs):
            with inheriting(node.source):
                results = _batched_node(node, [x for x, _ in pairs], [at for _, at in pairs], size)
            if results is None:
                looped.update(set(node.outputs).difference(found))
            for output, result in zip(node.outputs, results or (), strict=False):
                copies.setdefault(output, result)
    if rest := [output for output in outputs if output in looped]:
        given = found if any(map(is_lazy, nodes)) else copies  # Branches must stay lazy.
        copies |= {
            x: Batched(y, True) for x, y in zip(rest, _mapped(rest, given, size), strict=True)
        }
    return [copies.get(output, Batched(output, False)) for output in outputs]


def _may_fail(nodes: Sequence[Apply], outputs: Sequence[Variable]) -> bool:
    """Whether a branch checks its data, or an index, which slices do in their shape rules."""
    paths = paths_to(nodes, outputs)
    return any(
        not isinstance(node.op, Primitive)
        or node.op.checks_data(node)
        or isinstance(node.op, Slice | UpdateSlice)
        for node in nodes
        if paths[node] != [()]
    )


def _may_be_ragged(node: Apply, flags: Sequence[bool]) -> bool:
    if all(None not in y.type.shape for y in node.outputs):
        return False
    if not isinstance(node.op, Primitive):
        return node.op.infer_shape(node, [tuple(lengths(x)) for x in node.inputs]) is None
    return isinstance(node.op, Scan) or any(
        flag and not x.ndim and not is_float(x.dtype)
        for x, flag in zip(node.inputs, flags, strict=True)
    )


def _by_labels(
    op: Primitive, labels: Labels, inputs: list[Variable], flags: list[bool], size: Variable
) -> BatchResult:
    count = len(labels.inputs)
    if any(flags[count:]):
        return None
    if labels.leading is None:
        return _along_own_axis(op, labels, inputs, flags, size)
    ranks = [sum(isinstance(label, int) for label in own) for own in labels.inputs]
    operands = list(inputs)
    for index, (x, flag, rank) in enumerate(zip(inputs, flags, ranks, strict=False)):
        if labels.leading == "broadcast":  # An operand that the rows share stays one.
            x = lined_up(x, flag, x.ndim - flag + max(ranks) - rank)
        if labels.leading == "equal" or (labels.has_base and not index):
            x = spread(x, flag, size)
        operands[index] = x
    return op.shifted().make_node(*operands).outputs


def _along_own_axis(
    op: Primitive, labels: Labels, inputs: list[Variable], flags: list[bool], size: Variable
) -> BatchResult:
    """A batch of batches is one batch, along an axis that the batched operands and results have."""
    required = [*labels.outputs, *itertools.compress(labels.inputs, flags)]
    shared = [x for x in required[0] if isinstance(x, str) and all(x in own for own in required)]
    if not shared:
        return None
    label, operands = shared[0], list(inputs)
    for index, own in enumerate(labels.inputs):
        if label in own:
            x = move_axis(spread(inputs[index], flags[index], size), 0, axis := own.index(label))
            operands[index], count = merge_axes(x, axis), length(x, axis + 1)
    pairs = zip(op.make_node(*operands).outputs, labels.outputs, strict=False)
    return [
        move_axis(split_axis(y, own.index(label), size, count), own.index(label), 0)
        for y, own in pairs
    ]


def _by_rule(node: Apply, inputs: list[Variable], flags: list[bool], size: Variable) -> BatchResult:
    if isinstance(op := node.op, Scan):
        return _loop(op, inputs, flags, size)
    if not isinstance(op, Primitive):
        return None
    if (results := op.batch(inputs, flags, size)) is not NotImplemented:
        return results
    return _by_labels(op, op.axis_labels(node), inputs, flags, size)


def _batched_node(
    node: Apply, inputs: list[Variable], flags: list[bool], size: Variable
) -> list[Batched] | None:
    """None if the shapes of the node's outputs may differ from row to row."""
    if not any(flags):
        return [Batched(output, False) for output in rebuilt(node, inputs).outputs]
    if (results := _by_rule(node, inputs, flags, size)) is None:
        if _may_be_ragged(node, flags):
            return None
        stand_ins = [item.type() for item in node.inputs]
        pairs = dict(zip(stand_ins, map(Batched, inputs, flags), strict=True))
        results = _mapped(node.copied(stand_ins).outputs, pairs, size)
    outputs = [results] if isinstance(results, Variable) else results
    return [item if isinstance(item, Batched) else Batched(item, True) for item in outputs]


def _mapped(
    outputs: Sequence[Variable], given: Mapping[Variable, Batched], size: Variable
) -> list[Variable]:
    builder = LoopBuilder(size, "map over the rows of a batch")
    swaps = {x: (builder.item if flag else builder.constant)(y) for x, (y, flag) in given.items()}
    for item in (*outputs, *(item for node in toposort(outputs, given) for item in node.inputs)):
        if item.owner is None and item not in swaps and not isinstance(item, Constant):
            swaps[item] = builder.constant(item)
    histories = builder.built(outputs, swaps).histories
    return [histories[output] for output in outputs]


def _loop(op: Scan, inputs: list[Variable], flags: list[bool], size: Variable) -> BatchResult:
    """One loop for the whole batch, unless its rows may stop at different iterations."""
    if flags[0]:
        return None
    wide = {x for x, flag in zip(op.inner_inputs, flags[1:], strict=True) if flag}
    while True:
        builder, rows = LoopBuilder.of(op, inputs), {}
        swaps, inner_size = {}, builder.constant(size)
        for x, outer, flag in zip(op.inner_inputs, inputs[1:], flags[1:], strict=True):
            if x in builder.initials:
                del builder.initials[x]
                first = spread(outer, flag, size) if x in wide else outer
                swaps[x] = builder.carry(first, builder.labels[x])
            elif flag:
                swaps[x] = (
                    builder.item(move_axis(outer, 0, 1))
                    if x in builder.sequences
                    else builder.constant(outer)
                )
            if x in wide:
                rows[x] = swaps[x]
        results = batched(op.inner_outputs, rows, inner_size, swaps)
        widened = {x for x, (_, flag) in zip(op.carries, results, strict=False) if flag}
        if widened <= wide:
            break
        wide |= widened
    if op.stop is not None:
        builder.stop, is_ragged = results[-1]
        if is_ragged:
            return None
    for x, (after, flag) in zip(op.carries, results, strict=False):
        builder.updated[swaps[x]] = spread(after, flag, inner_size) if x in wide else after
    stacked = results[len(op.carries) :][: len(op.stacked)]
    loop = builder.built([item for item, _ in stacked])
    finals = [Batched(loop.finals[swaps[x]], x in wide) for x in op.carries]
    histories = [
        Batched(move_axis(loop.histories[x], 0, 1) if flag else loop.histories[x], flag)
        for x, flag in stacked
    ]
    return [Batched(loop.iterations, False), *finals, *histories]
