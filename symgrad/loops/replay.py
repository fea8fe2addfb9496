"""What a backward loop reads of the forward one, and how that is kept for it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence

import numpy as np

from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.loops.builder import LoopBuilder, Results, with_histories
from symgrad.loops.scan import Scan
from symgrad.loops.undoing import UndoLog
from symgrad.loops.versions import versions
from symgrad.ops.arithmetic import maximum, minimum, sqrt
from symgrad.ops.elementwise import cast
from symgrad.ops.slicing import UpdateSlice, sliced, split_key
from symgrad.ops.views import Length, filled_like


def past_values(
    op: Scan, inputs: Sequence[Variable], backward: LoopBuilder, outputs: Sequence[Variable],
    reversed_item: Callable[[Variable], Variable], kept_anyway: Collection[Variable],
) -> dict[Variable, Variable]:  # fmt: skip
    """What stands in the backward loop for the forward carries, where its outputs read them.

    A carry comes from its history, or from an undo log if a step writes only some of its items.
    Lengths need neither. The histories of `kept_anyway` cost nothing.
    """
    forward = LoopBuilder.of(op, inputs)
    pairs = list(forward.updated.items())
    # An iteration's results are read from the history rather than computed again.
    carry_of = {y: x for x, y in pairs if y.owner} | {x: x for x in op.carries}
    chains = {x: own for x, y in pairs if y not in kept_anyway and (own := versions(x, y))}
    logs = {x: UndoLog(op, x, own[-1]) for x, own in chains.items()}
    logged = {version: x for x, log in logs.items() for version in log.known}
    stored = carry_of | logged
    carry_of |= {version: x for x, own in chains.items() for version in own}

    nodes = toposort(outputs, stored)
    lengths = {x for x in nodes if isinstance(x.op, Length) and x.inputs[0] in carry_of}
    nodes = toposort(outputs, {*stored, *(x.outputs[0] for x in lengths)})
    read = dict.fromkeys([*outputs, *(x for node in nodes for x in node.inputs)])
    used = {logged[x]: logs[logged[x]] for x in read if x in logged}
    needed = [x for x in read if x in stored and x not in logged]

    def is_fixed(x: Variable) -> bool:
        return isinstance(x, Constant) or x in forward.constants

    recorded = [x for log in used.values() for x in log.recorded if not is_fixed(x)]
    _, finals, histories = with_histories(op, inputs, [*needed, *recorded])
    past = functools.cache(lambda x: x if is_fixed(x) else reversed_item(histories[x]))
    swaps = {x: past(x) for x in needed}
    for x, log in used.items():
        swaps |= log.undone(last := backward.carry(finals[x]), past)
        backward.updated[last] = swaps[x]
    model = functools.cache(lambda x: backward.constant(forward.initials[x]))
    for x in read:
        if x.owner in lengths and (array := x.owner.inputs[0]) not in swaps:
            swaps[x] = x.owner.op(model(carry_of[array]))
    return swaps


def in_segments(
    op: Scan, node: Apply, histories: Sequence[Variable | None]
) -> tuple[Apply, list[Variable]]:
    """The loop as a loop over segments, whose number and length are the square root of its count.

    Its first carries are the loop's own. Then comes one for each history that is wanted, for
    which `histories` has an array of its shape. Also returns each input's stand-in in the body.
    """
    count = cast(node.inputs[0] if op.stop is None else node.outputs[0], "int64")
    width = maximum(cast(sqrt(cast(maximum(count, 0), "float64")), "int64"), 1)
    # A negative count stays one, and is refused.
    outer = LoopBuilder(minimum(count, (count + width - 1) // width), op.name)
    initials, sequences, constants = op.split(node.inputs[1:])
    carries = list(map(outer.carry, initials, op.labels))
    wanted = {
        x: outer.carry(filled_like(0, model), "an output")
        for x, model in zip(op.stacked, histories, strict=True)
        if model is not None
    }
    start = outer.carry(Constant.of(np.int64(0)), "the start of a segment")
    steps = minimum(outer.constant(width), outer.constant(count) - start)
    outer.updated[start], key = start + steps, [slice(start, start + steps)]
    sequences, constants = ([*map(outer.constant, group)] for group in (sequences, constants))
    plain = Scan(
        op.carries, op.items, op.constants, op.updated, (*wanted,), op.labels, name=op.name
    )
    inner = plain.make_node(steps, *carries, *(sliced(x, key) for x in sequences), *constants)
    results, (layout, bounds) = Results.of(plain, inner.outputs), split_key(key)
    outer.updated |= zip(carries, results.finals.values(), strict=True)
    for x, rows in wanted.items():
        part = cast(results.histories[x], rows.dtype)
        outer.updated[rows] = UpdateSlice(layout, adds=True)(rows, part, *bounds)
    whole = outer.built().iterations.owner
    assert whole is not None
    return whole, [*carries, *sequences, *constants]
