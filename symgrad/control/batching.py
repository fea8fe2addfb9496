"""Gives a graph leading batch axes. An op that has no rule for that is mapped by a loop."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from symgrad.control.batching_rules import batch_rule, spread
from symgrad.control.building import Draft
from symgrad.control.loop import Scan
from symgrad.core.conversion import as_tensor_variable
from symgrad.core.laziness import is_lazy, paths_to
from symgrad.core.primitive import Primitive, as_list
from symgrad.core.replacement import Pairs, as_pairs, rebuilt, replaced
from symgrad.core.source_line import inheriting
from symgrad.core.types import TensorType, is_float
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.ops.slicing import Slice
from symgrad.ops.views import BroadcastLength, BroadcastTo, Length, length, lengths, move_axis

Batched = tuple[Variable, bool]  # A variable, and whether it has the batch axis.


def batched(
    outputs: Sequence[Variable],
    rows: Mapping[Variable, Variable],
    size: Variable,
    swaps: Mapping[Variable, Variable] | None = None,
) -> list[Batched]:
    """The outputs, with `rows` of length `size` and plain `swaps` in place of some variables."""
    found = {x: (y, False) for x, y in (swaps or {}).items()} | {
        x: (y, True) for x, y in rows.items()
    }
    nodes = toposort(outputs, found)
    copies, may_fail = dict(found), functools.cache(lambda: _may_fail(nodes, outputs))
    looped: set[Variable] = set()  # What has to be computed row by row, up to the outputs.
    for node in nodes:
        pairs = [copies.get(item, (item, False)) for item in node.inputs]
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
        copies |= {x: (y, True) for x, y in zip(rest, _mapped(rest, given, size), strict=True)}
    return [copies.get(output, (output, False)) for output in outputs]


def _may_fail(nodes: Sequence[Apply], outputs: Sequence[Variable]) -> bool:
    paths = paths_to(nodes, outputs)
    return any(
        not isinstance(node.op, Primitive)
        or node.op.checks_data(node)
        or isinstance(node.op, Slice)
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


def _batched_node(
    node: Apply, inputs: list[Any], flags: list[Any], size: Variable
) -> list[Batched] | None:
    """None if the shapes of the node's outputs may differ from row to row."""
    if not any(flags):
        return [(output, False) for output in rebuilt(node, inputs).outputs]
    if isinstance(node.op, Length):
        return [(length(inputs[0], node.op.axis + 1), False)]
    if (results := batch_rule(node.op, inputs, flags, size)) is None:
        if _may_be_ragged(node, flags):
            return None
        stand_ins = [item.type() for item in node.inputs]
        pairs = dict(zip(stand_ins, zip(inputs, flags, strict=True), strict=True))
        results = _mapped(node.copied(stand_ins).outputs, pairs, size)
    return [item if isinstance(item, tuple) else (item, True) for item in as_list(results)]


def _mapped(
    outputs: Sequence[Variable], given: Mapping[Variable, Batched], size: Variable
) -> list[Variable]:
    draft = Draft(size, "map over the rows of a batch")
    swaps = {x: (draft.item if flag else draft.constant)(y) for x, (y, flag) in given.items()}
    for item in (*outputs, *(item for node in toposort(outputs, given) for item in node.inputs)):
        if item.owner is None and item not in swaps and not isinstance(item, Constant):
            swaps[item] = draft.constant(item)
    stacks = draft.built(outputs, swaps).stacks
    return [stacks[output] for output in outputs]


@batch_rule.register(Scan)
def _loop(op: Scan, inputs: list[Variable], flags: list[bool], size: Variable) -> Any:
    """One loop for the whole batch, unless its rows may stop at different turns."""
    if flags[0]:
        return None
    wide = {x for x, flag in zip(op.inner_inputs, flags[1:], strict=True) if flag}
    while True:
        draft, rows = Draft.of(op, inputs), {}
        swaps, inner_size = {}, draft.constant(size)
        for x, outer, flag in zip(op.inner_inputs, inputs[1:], flags[1:], strict=True):
            if x in op.carries:
                del draft.initials[x]
                first = spread(outer, flag, size) if x in wide else outer
                swaps[x] = draft.carry(first, draft.labels[x])
            elif flag:
                swaps[x] = (
                    draft.item(move_axis(outer, 0, 1)) if x in op.items else draft.constant(outer)
                )
            if x in wide:
                rows[x] = swaps[x]
        results = batched(op.inner_outputs, rows, inner_size, swaps)
        widened = {x for x, (_, flag) in zip(op.carries, results, strict=False) if flag}
        if widened <= wide:
            break
        wide |= widened
    if op.stop is not None:
        draft.stop, is_ragged = results[-1]
        if is_ragged:
            return None
    for x, (after, flag) in zip(op.carries, results, strict=False):
        draft.updated[swaps[x]] = spread(after, flag, inner_size) if x in wide else after
    stacked = results[len(op.carries) :][: len(op.stacked)]
    loop = draft.built([item for item, _ in stacked])
    finals = [(loop.finals[swaps[x]], x in wide) for x in op.carries]
    stacks = [
        (move_axis(loop.stacks[x], 0, 1) if flag else loop.stacks[x], flag) for x, flag in stacked
    ]
    return [(loop.turns, False), *finals, *stacks]


def vectorize_graph(outputs: Any, replace: Pairs) -> Any:
    """`outputs`, a variable or a list, with the keys of `replace` swapped for its values.

    A value may have more axes than its key. Those lead, broadcast together, and lead each output
    that depends on it.
    """
    pairs = {old: as_tensor_variable(new) for old, new in as_pairs(replace, "replace")}
    for old, new in pairs.items():
        extra = new.ndim - old.ndim
        if extra < 0 or new.dtype != old.dtype or not old.type.admits(new.type.shape[extra:]):
            raise TypeError(
                f"the replacement for {old} must end like {old.type}, but it is {new.type}"
            )
    results = [outputs] if isinstance(outputs, Variable) else list(outputs)
    # One key may be computed from another, so all are cut loose first.
    current = {old: old.type() for old in pairs}
    results = replaced(results, current)
    # The innermost batch axis goes in first, on stand-ins that have only the axes so far.
    while lacking := [old for old, new in pairs.items() if current[old].ndim < new.ndim]:
        wider = {
            old: TensorType(old.dtype, pairs[old].type.shape[-current[old].ndim - 1 :])()
            for old in lacking
        }
        size = functools.reduce(BroadcastLength(), (length(item, 0) for item in wider.values()))
        rows = {
            current[old]: item if len(wider) == 1 else BroadcastTo()(item, size, *lengths(item)[1:])
            for old, item in wider.items()
        }
        results = [item for item, _ in batched(results, rows, size)]
        current |= wider
    results = replaced(results, {current[old]: new for old, new in pairs.items()})
    return results[0] if isinstance(outputs, Variable) else results
