"""The derivatives of a loop: one that runs backwards, and one that carries tangents along."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from symgrad.autodiff.loop_masks import LoopMasks
from symgrad.autodiff.masks import Masks
from symgrad.autodiff.results import written_out
from symgrad.autodiff.stable import StableForm
from symgrad.autodiff.terms import Missing, Term, as_term, zeros_for
from symgrad.core.nulls import is_disconnected
from symgrad.core.types import disconnected_type, is_differentiable
from symgrad.core.variable import Apply, Variable
from symgrad.loops.builder import LoopBuilder, Results
from symgrad.loops.replay import in_segments, past_values
from symgrad.loops.scan import CheckpointedScan, Scan
from symgrad.ops.arithmetic import equal, identity, minimum, where
from symgrad.ops.slicing import UpdateSlice, sliced, split_key

# A sweep over a loop's body. It gives terms, and the stable form that they are in.
InnerSweep: TypeAlias = Callable[..., tuple[list[Term], StableForm]]


def _with_nulls_carried(
    sweep: Callable[[dict[Variable, Variable]], list[Term]], carries: Sequence[Variable]
) -> list[Term]:
    """A derivative that is missing for a carry is missing in the next iteration too.

    `sweep` takes nulls to use for some carries, and its results start with those for `carries`.
    """
    nulls: dict[Variable, Variable] = {}
    while True:
        results = sweep(nulls)
        found = {
            carry: item.as_null(carry)
            for carry, item in zip(carries, results, strict=False)
            if isinstance(item, Missing) and carry not in nulls
        }
        if not found:
            return results
        nulls |= found


def pull_back(
    op: Scan,
    node: Apply,
    cotangents: list[Variable],
    indices: list[int],
    masks: Masks,
    pulled_back: InnerSweep,
) -> list[Term]:
    if isinstance(op, CheckpointedScan) and op.truncation is None:
        return _pull_back_by_segments(op, node, cotangents, indices, masks, pulled_back)
    forward, wanted = LoopBuilder.of(op, node.inputs), {index - 1 for index in indices}
    _, by_final, by_history = Results.of(op, cotangents)
    given = [x for x, g in (*by_final.items(), *by_history.items()) if not is_disconnected(g)]
    reached = set().union(*(op.sources.get(x, ()) for x in given))
    live = [x for at, x in enumerate(op.carries) if at in reached and op.sources[x] & wanted]
    others = [x for at, x in enumerate(op.inner_inputs) if at in wanted and x not in by_final]

    iterations = node.inputs[0] if op.stop is None else node.outputs[0]
    kept = iterations if op.truncation is None else minimum(iterations, op.truncation)
    span = slice(None if op.truncation is None else iterations - kept, iterations)
    builder = LoopBuilder(kept, f"the gradient of {op}", constants=dict(forward.constants))
    loop = LoopMasks(builder, op, masks, cotangents)

    def reversed_item(x: Variable, rows: slice = span) -> Variable:
        return builder.item(sliced(sliced(x, [rows]), [slice(None, None, -1)]))

    def reversed_row(history: Variable) -> Variable:
        """Rows that are counted from the end are the only ones that the forward loop keeps."""
        return reversed_item(
            history, span if op.truncation is None else slice(-op.truncation, None)
        )

    carried = {x: loop.carry(as_term(by_final[x]), x, forward.initials[x]) for x in live}
    seeds = [
        (y, loop.entered(g, reversed_item)) for y, g in by_history.items() if not is_disconnected(g)
    ]

    def sweep(nulls: dict[Variable, Variable]) -> list[Term]:
        pairs = [*seeds, *((forward.updated[x], nulls.get(x, carried[x])) for x in live)]
        found, form = pulled_back(pairs, [*live, *others], masks=loop.inner)
        return _written_with_masks(found, form, loop.inner)

    terms = dict(zip([*live, *others], _with_nulls_carried(sweep, live), strict=True))
    real = {x: term for x, term in terms.items() if isinstance(term, Variable)}
    for x in live:
        loop.update(carried[x], terms[x])
    totals = {x: loop.total(real[x], x, forward.constants[x]) for x in op.constants if x in real}
    for term in (real[x] for x in op.items if x in real):
        loop.stack(term)
    stacked = loop.finished()
    outputs = [*builder.updated.values(), *stacked]
    swaps = past_values(op, node.inputs, builder, outputs, reversed_row, [y for y, _ in seeds])
    swaps |= {x: reversed_item(sequence) for x, sequence in forward.sequences.items()}
    results = builder.built(stacked, swaps)

    def outer_term(x: Variable, outer: Variable) -> Term:
        if isinstance(term := terms.get(x), Missing):
            return term
        if x in totals:
            return loop.final(results, totals[x])
        if x in carried:
            found = loop.final(results, carried[x])
            result = found if kept is iterations else where(equal(kept, iterations), found, 0)
        elif x in real:
            layout, bounds = split_key([span])
            in_order = sliced(found := loop.history(results, real[x]), [slice(None, None, -1)])
            result = UpdateSlice(layout, adds=True)(zeros_for(outer), in_order, *bounds)
        else:
            return disconnected_type() if term is None else 0
        return masks.through([result], [found], node)[0]

    return [disconnected_type(), *map(outer_term, op.inner_inputs, node.inputs[1:])]


def _pull_back_by_segments(
    op: Scan, node: Apply, cotangents: list[Variable], indices: list[int], masks: Masks,
    pulled_back: InnerSweep,
) -> list[Term]:  # fmt: skip
    """Only the outer loop keeps a history, and its gradient runs each segment again."""
    first = 1 + len(op.carries)
    histories = [None if is_disconnected(g) else g for g in cotangents[first:]]
    whole, stand_ins = in_segments(op, node, histories)
    outer = whole.op
    assert isinstance(outer, Scan)
    given = [*cotangents[:first], *(g for g in histories if g is not None), disconnected_type()]
    wanted = {stand_ins[index - 1] for index in indices}
    indices = [index for index, x in enumerate(outer.inner_inputs, 1) if x in wanted]
    _, *terms = pull_back(outer, whole, given, indices, masks, pulled_back)
    found = dict(zip(outer.inner_inputs, terms, strict=True))
    return [disconnected_type(), *(found.get(x, disconnected_type()) for x in stand_ins)]


def _written_with_masks(found: list[Term], form: StableForm, masks: Masks) -> list[Term]:
    """The terms as `written_out` gives them, still with their masks."""
    known = {x: masks[x] for x in found if isinstance(x, Variable) and x in masks}
    tidy = written_out([*found, *(mask.live for mask in known.values())], form)
    results = [tidy.get(x, x) if isinstance(x, Variable) else x for x in found]
    for index, x in enumerate(found):
        if isinstance(x, Variable) and x in known:
            # A variable of its own, as tidying may have merged it with a term of another mask.
            results[index] = own = identity.make_node(tidy[x]).outputs[0]
            masks[own] = known[x]._replace(live=tidy[known[x].live])
    return results


def push_forward(
    op: Scan, node: Apply, tangents: list[Term], masks: Masks, pushed_forward: InnerSweep
) -> list[Term]:
    builder = LoopBuilder.of(op, node.inputs)
    given = dict(zip(op.inner_inputs, tangents[1:], strict=True))
    moving = {index for index, item in enumerate(tangents[1:]) if item is not None}
    live = [x for x in op.carries if op.sources[x] & moving]
    loop = LoopMasks(builder, op, masks, tangents)
    carried = {x: loop.carry(given[x], x, builder.initials[x]) for x in live}
    seeds: dict[Variable, Term] = dict(carried)
    for group, stand_in in ((op.items, builder.item), (op.constants, builder.constant)):
        for x in group:
            if (term := given[x]) is not None:
                seeds[x] = loop.entered(term, stand_in) if isinstance(term, Variable) else 0

    def sweep(nulls: dict[Variable, Variable]) -> list[Term]:
        outputs = [*(builder.updated[x] for x in live), *op.stacked]
        found, form = pushed_forward(outputs, list((seeds | nulls).items()), loop.inner)
        return _written_with_masks(found, form, loop.inner)

    found = _with_nulls_carried(sweep, live)
    for x, item in zip(live, found, strict=False):
        loop.update(carried[x], item)
    for item in found[len(live) :]:
        if isinstance(item, Variable):
            loop.stack(item)
    results = builder.built(loop.finished())
    finals: dict[Variable, Term] = {
        x: loop.final(results, carried[x]) if is_differentiable(x.dtype) else 0 for x in live
    }
    finals |= {x: item for x, item in zip(live, found, strict=False) if isinstance(item, Missing)}
    histories = [
        loop.history(results, item) if isinstance(item, Variable) else item
        for item in found[len(live) :]
    ]
    return [None, *map(finals.get, op.carries), *histories]
