"""The derivatives of a loop: one that runs backwards, and one that carries tangents along."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from symgrad.autodiff.forward import forward_rule, pushed_forward
from symgrad.autodiff.gradients import pulled_back
from symgrad.autodiff.overrides import Overrides
from symgrad.autodiff.results import written_out
from symgrad.autodiff.reverse import reverse_rule
from symgrad.autodiff.terms import Missing, zeros_for
from symgrad.control.building import Draft, Results, with_stacks
from symgrad.control.loop import Scan
from symgrad.core.nulls import is_disconnected
from symgrad.core.traversal import ancestors
from symgrad.core.types import disconnected_type, is_float
from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import equal, minimum, where
from symgrad.ops.slicing import UpdateSlice, sliced, split_key
from symgrad.ops.views import filled_like


def _with_nulls_carried(
    sweep: Callable[[dict[Variable, Variable]], list[Any]], carries: Sequence[Variable]
) -> list[Any]:
    """A derivative that is missing for a carry is missing in the next turn too.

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


def _or_zeros(item: Any, model: Variable) -> Variable:
    return item if isinstance(item, Variable) else zeros_for(model)


@reverse_rule.register(Scan)
def _backwards(
    op: Scan,
    node: Apply,
    cotangents: list[Variable],
    places: list[int],
    marked: bool,
    overrides: Overrides,
) -> list[Any]:
    forward, wanted = Draft.of(op, node.inputs), {place - 1 for place in places}
    _, by_final, by_stack = Results.of(op, cotangents)
    given = {x: g for x, g in (*by_final.items(), *by_stack.items()) if not is_disconnected(g)}
    reached = set().union(*(op.sources.get(x, ()) for x in given))
    live = [x for at, x in enumerate(op.carries) if at in reached and op.sources[x] & wanted]
    others = [x for at, x in enumerate(op.inner_inputs) if at in wanted and x not in op.carries]

    turns = node.inputs[0] if op.stop is None else node.outputs[0]
    kept = turns if op.truncation is None else minimum(turns, op.truncation)
    span = slice(None if op.truncation is None else turns - kept, turns)
    draft = Draft(kept, f"the gradient of {op}", constants=dict(forward.constants))

    def backwards(x: Variable) -> Variable:
        return sliced(sliced(x, [span]), [slice(None, None, -1)])

    carried = {
        x: draft.carry(
            zeros_for(forward.initials[x]) if is_disconnected(by_final[x]) else by_final[x]
        )
        for x in live
    }
    seeds = [(y, draft.item(backwards(g))) for y, g in by_stack.items() if not is_disconnected(g)]

    def sweep(nulls: dict[Variable, Variable]) -> list[Any]:
        pairs = [*seeds, *((forward.updated[x], nulls.get(x, carried[x])) for x in live)]
        found, form = pulled_back(
            pairs, [*live, *others], overrides=overrides, marked=marked or op.selects
        )
        return written_out(found, form)

    terms = dict(zip([*live, *others], _with_nulls_carried(sweep, live), strict=True))
    real = {x: term for x, term in terms.items() if isinstance(term, Variable)}
    for x in live:
        draft.updated[carried[x]] = _or_zeros(terms[x], carried[x])
    for x in op.constants:
        if x in real:  # In float64, so that a sum over many turns stays accurate.
            carried[x] = draft.carry(filled_like(0, forward.constants[x], "float64"))
            draft.updated[carried[x]] = carried[x] + real[x]
    stacked = [real[x] for x in op.items if x in real]

    # A turn's results are read from the history rather than computed again.
    outputs = [*draft.updated.values(), *stacked]
    stored = {x: None for x in (*op.carries, *op.updated) if x.owner or x in op.carries}
    needed = [x for x in ancestors(outputs, stored) if x in stored]
    history = with_stacks(node, needed).stacks
    swaps = {x: draft.item(backwards(history[x])) for x in needed}
    swaps |= {x: draft.item(backwards(sequence)) for x, sequence in forward.sequences.items()}
    results = draft.built(stacked, swaps)

    def outer_term(x: Variable, outer: Variable) -> Any:
        if isinstance(term := terms.get(x), Missing):
            return term
        if x in carried:
            total = results.finals[carried[x]]
            return where(equal(kept, turns), total, 0) if x in live and kept is not turns else total
        if x not in real:
            return disconnected_type() if term is None else 0
        layout, bounds = split_key([span])
        in_order = sliced(results.stacks[real[x]], [slice(None, None, -1)])
        return UpdateSlice(layout, adds=True)(zeros_for(outer), in_order, *bounds)

    return [disconnected_type(), *map(outer_term, op.inner_inputs, node.inputs[1:])]


@forward_rule.register(Scan)
def _along(op: Scan, node: Apply, tangents: list[Any], marked: bool, facts: Any) -> list[Any]:
    draft, given = Draft.of(op, node.inputs), dict(zip(op.inner_inputs, tangents[1:], strict=True))
    moving = {place for place, item in enumerate(tangents[1:]) if item is not None}
    live = [x for x in op.carries if op.sources[x] & moving]
    seeds: dict[Variable, Any] = {
        x: draft.carry(_or_zeros(given[x], draft.initials[x])) for x in live
    }
    for group, stand_in in ((op.items, draft.item), (op.constants, draft.constant)):
        for x in group:
            if given[x] is not None:
                seeds[x] = stand_in(given[x]) if isinstance(given[x], Variable) else 0

    def sweep(nulls: dict[Variable, Variable]) -> list[Any]:
        outputs = [*(draft.updated[x] for x in live), *op.stacked]
        return written_out(
            *pushed_forward(outputs, list((seeds | nulls).items()), marked or op.selects)
        )

    found = _with_nulls_carried(sweep, live)
    for x, item in zip(live, found, strict=False):
        draft.updated[seeds[x]] = _or_zeros(item, seeds[x])
    results = draft.built([item for item in found[len(live) :] if isinstance(item, Variable)])
    finals: dict[Variable, Any] = {
        x: results.finals[seeds[x]] if is_float(x.dtype) else 0 for x in live
    }
    finals |= {x: item for x, item in zip(live, found, strict=False) if isinstance(item, Missing)}
    stacks = [results.stacks.get(item, item) for item in found[len(live) :]]
    return [None, *map(finals.get, op.carries), *stacks]
