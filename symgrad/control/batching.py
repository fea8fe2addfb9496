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
from symgrad.core.types import TensorType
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
    copies = dict(found)
    for node in nodes:
        if not any(item in copies for item in node.inputs):
            continue
        inputs, flags = map(
            list, zip(*(copies.get(item, (item, False)) for item in node.inputs), strict=True)
        )
        if is_lazy(node) and flags[0] and _may_fail(nodes, outputs):
            # Both sides would be computed for every row, and one of them might raise.
            return [(item, True) for item in _mapped(outputs, found, size)]
        with inheriting(node.source):
            for output, result in zip(
                node.outputs, _batched_node(node, inputs, flags, size), strict=True
            ):
                copies.setdefault(output, result)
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


def _batched_node(
    node: Apply, inputs: list[Any], flags: list[Any], size: Variable
) -> list[Batched]:
    if not any(flags):
        return [(output, False) for output in rebuilt(node, inputs).outputs]
    if isinstance(node.op, Length):
        return [(length(inputs[0], node.op.axis + 1), False)]
    if (results := batch_rule(node.op, inputs, flags, size)) is None:
        stand_ins = [item.type() for item in node.inputs]
        pairs = dict(zip(stand_ins, zip(inputs, flags, strict=True), strict=True))
        results = _mapped(node.copied(stand_ins).outputs, pairs, size)
    return [item if isinstance(item, tuple) else (item, True) for item in as_list(results)]


def _mapped(
    outputs: Sequence[Variable], given: Mapping[Variable, Batched], size: Variable
) -> list[Variable]:
    draft = Draft(size, "map")
    swaps = {x: (draft.item if flag else draft.constant)(y) for x, (y, flag) in given.items()}
    for item in (*outputs, *(item for node in toposort(outputs, given) for item in node.inputs)):
        if item.owner is None and item not in swaps and not isinstance(item, Constant):
            swaps[item] = draft.constant(item)
    stacks = draft.built(outputs, swaps).stacks
    return [stacks[output] for output in outputs]


@batch_rule.register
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
        if (
            extra < 0
            or new.dtype != old.dtype
            or not TensorType(old.dtype, old.type.shape).admits(new.type.shape[extra:])
        ):
            raise TypeError(
                f"the replacement for {old} must end like {old.type}, but it is {new.type}"
            )
    results = [outputs] if isinstance(outputs, Variable) else list(outputs)
    current = {old: old for old in pairs}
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
