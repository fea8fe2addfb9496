"""Cuts a loop in which each iteration works on all the rows, such as a recurrent network's.

It becomes two loops. The first runs on a chunk, and stacks the partial results of the cuts in its
body. The second computes what has no rows, from those stacks once they are combined.
"""

from __future__ import annotations

from dataclasses import replace

from symgrad.core.replacement import replaced
from symgrad.core.traversal import graph_inputs
from symgrad.core.types import TensorType
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.distributed.cutting import Cutter
from symgrad.distributed.forms import cuttable
from symgrad.distributed.rows import Local, Value, local_or_whole, refusal, with_item
from symgrad.loops.builder import LoopBuilder
from symgrad.loops.scan import Scan
from symgrad.rewrites.facts import Facts


class LoopCutter(Cutter):
    """Also cuts loops, by cutting their inner graphs."""

    def _on_rows(self, node: Apply, operands: list[Value]) -> list[Value]:
        if isinstance(node.op, Scan):
            return _cut_loop(self, node.op, node, operands)
        return super()._on_rows(node, operands)


def _cut_loop(cutter: Cutter, op: Scan, node: Apply, operands: list[Value]) -> list[Value]:
    inner = _with_outer_shapes(op, node, cutter.facts)
    body = cuttable(replaced(op.inner_outputs, inner), cutter.rows.total)
    carries, items, constants = op.split(list(inner.values()))
    outer = dict(zip(inner.values(), operands[1:], strict=True))
    own = {x: _stand_in(x, y, x in items, node) for x, y in outer.items() if isinstance(y, Local)}
    while True:  # A carry that starts whole, such as zeros, may come to depend on the rows.
        within = cutter.within(own)
        results = within.converted(body)
        pairs = zip(carries, results, strict=False)
        if not (more := {x: y for x, y in pairs if isinstance(y, Local) and x not in own}):
            break
        for x, y in more.items():
            own[x] = _stand_in(x, y, False, node)
            outer[x] = cutter.rows.part(local_or_whole(outer[x]), y.axis, y)
    updated = dict(zip(carries, results, strict=False))
    stacked = results[len(carries) :][: len(op.stacked)]
    for x in (x for x in carries if x in own):
        if not isinstance(new := updated[x], Local):
            updated[x] = cutter.rows.part(new, own[x].axis, own[x])
        elif _layout(new, node) != _layout(own[x], node):
            raise refusal(node)

    def bound(variables: list[Variable]) -> dict[Variable, Variable]:
        return {local_or_whole(own.get(x, x)): local_or_whole(outer[x]) for x in variables}

    def builder(carried: list[Variable], fixed: list[Variable]) -> LoopBuilder:
        names = [local_or_whole(own.get(x, x)) for x in carried]
        return replace(
            LoopBuilder.of(op, node.inputs),
            count=local_or_whole(operands[0]),
            stop=None if op.stop is None else local_or_whole(results[-1]),
            initials=bound(carried),
            sequences=bound(items),
            constants=bound([x for x in [*constants, *fixed] if not isinstance(x, Constant)]),
            updated=dict(zip(names, (local_or_whole(updated[x]) for x in carried), strict=True)),
            labels=dict(zip(names, (op.labels[carries.index(x)] for x in carried), strict=True)),
        )

    whole_updates = {x: local_or_whole(y) for x, y in updated.items() if x not in own}
    late = _after({cut.whole for cut in within.cuts}, whole_updates)
    first = builder([x for x in carries if x not in late], [])
    kept = [x.variable for x in stacked if isinstance(x, Local)]
    kept += [cut.partial for cut in within.cuts]
    if not late.isdisjoint(graph_inputs([*first.updated.values(), *kept])) or (
        late and op.stop is not None
    ):
        raise refusal(node)
    local = first.built(kept)
    # It reads what has rows only for the lengths of other axes.
    second = builder([x for x in carries if x not in own], [x for x in carries if x in own])
    for cut in within.cuts:
        combine = cut.combine + 1 if isinstance(cut.combine, int) else cut.combine
        second.sequences[cut.whole] = cutter.cut(local.histories[cut.partial], combine)
    whole = second.built([x for x in [*stacked, *within.checks] if not isinstance(x, Local)])
    cutter.checks += [whole.histories[check] for check in within.checks]
    finals = [
        own[x].like(local.finals[own[x].variable], own[x].axis) if x in own else whole.finals[x]
        for x in carries
    ]
    stacks = [
        x.like(local.histories[x.variable], _layout(x, node)[0] + 1)
        if isinstance(x, Local)
        else whole.histories[x]
        for x in stacked
    ]
    return [operands[0] if op.stop is None else whole.iterations, *finals, *stacks]


def _with_outer_shapes(op: Scan, node: Apply, facts: Facts) -> dict[Variable, Variable]:
    """New inner inputs, of which all is known that is known outside the loop."""
    inner: dict[Variable, Variable] = {}
    for x, outer in zip(op.inner_inputs, node.inputs[1:], strict=True):
        shape = facts.shape(outer)[x in op.items :]
        declared = [n if isinstance(n, int) else None for n in shape]
        if x in op.constants and isinstance(outer, Constant) and not outer.ndim:
            inner[x] = Constant.of(outer.data)
        else:
            inner[x] = TensorType(x.dtype, declared)(x.name)
        facts.known[inner[x]] = shape
    return inner


def _layout(x: Local, node: Apply) -> tuple[int, ...]:
    """A count that only a call can tell could not be taken into the loop, or out of it."""
    if not isinstance(x.repeats, int):
        raise refusal(node)
    return x.axis, x.repeats, x.blocks


def _stand_in(inner: Variable, model: Local, is_item: bool, node: Apply) -> Local:
    if (axis := _layout(model, node)[0] - is_item) < 0:
        raise refusal(node)
    shape = with_item(inner.type.shape, axis, None)
    return model.like(TensorType(inner.dtype, shape)(inner.name), axis)


def _after(cuts: set[Variable], updated: dict[Variable, Variable]) -> set[Variable]:
    """The cuts, and the whole carries that depend on them in any iteration."""
    late, reads = set(cuts), {x: set(graph_inputs([y])) for x, y in updated.items()}
    while more := {x for x in reads if x not in late and not late.isdisjoint(reads[x])}:
        late |= more
    return late
