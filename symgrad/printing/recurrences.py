"""A loop, and the loop that runs backwards for its gradient, as they are derived by hand."""

from __future__ import annotations

from typing import NamedTuple

from symgrad.autodiff.gradients import gradients_for
from symgrad.core.nulls import is_disconnected
from symgrad.core.types import disconnected_type, is_float
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.loops.builder import MASK
from symgrad.loops.scan import Scan
from symgrad.ops.arithmetic import identity
from symgrad.ops.slicing import Slice
from symgrad.ops.views import fill_value
from symgrad.printing.matrix_rules import Copier
from symgrad.printing.spoken import Spoken, unspeakable


class Forward(NamedTuple):
    """A loop's op, with the copy of its body. It takes and gives what the op does."""

    op: Scan
    updated: Variables
    stacked: Variables
    named: list[tuple[Variable, Variable]]  # The body's named variables, with their copies.


class Backward(NamedTuple):
    """Takes the forward loop's inputs and count of steps, and the `seeded` outputs' gradients.

    In the body, `later` are the gradients of the next carries, and `rows` those of the rows that
    were stacked. It gives a result for each inner input that has one of the `terms`.
    """

    forward: Forward
    seeded: list[int]
    later: dict[Variable, Variable]
    rows: dict[int, Variable]
    terms: dict[Variable, Variable]


def spoken_loop(node: Apply, inputs: Variables, copier: Copier) -> Variables:
    op = node.op
    assert isinstance(op, Scan)
    named = [y for item in op.nodes for y in item.outputs if y.name and y.name.isidentifier()]
    copies = [*zip(named, copier(named), strict=True)]
    forward = Forward(op, copier(op.updated), copier(op.stacked), copies)

    def rule(inputs: Variables, outputs: Variables, seeds: Variables) -> Variables:
        seeded = [at for at, g in enumerate(seeds) if at and not is_disconnected(g)]
        backward = _backward(forward, seeded, copier)
        outer = dict(zip(op.inner_inputs, inputs[1:], strict=True))
        spoken = Spoken("scan", unspeakable, unspeakable, backward)
        operands = [*inputs, outputs[0], *(seeds[at] for at in seeded)]
        results = spoken.applied(operands, [outer[x] for x in backward.terms])
        found = dict(zip(backward.terms, results, strict=True))
        return [found.get(x, disconnected_type()) for x in (None, *op.inner_inputs)]  # type: ignore[arg-type]

    spoken = Spoken(
        "scan", unspeakable, unspeakable if op.truncation or MASK in op.labels else rule, forward
    )
    return spoken.applied(inputs, op.make_node(*inputs).outputs)


def last_state(node: Apply, inputs: Variables) -> Variable | None:
    """A loop's final carry, if the node reads the last row of its history."""
    loop = inputs[0].owner if node.op == Slice((None,)) and fill_value(inputs[1]) == -1 else None
    forward = getattr(loop and loop.op, "detail", None)
    if loop is None or not isinstance(forward, Forward):
        return None
    first = 1 + len(forward.updated)
    row = forward.stacked[inputs[0].index - first] if inputs[0].index >= first else None
    return loop.outputs[1 + forward.updated.index(row)] if row in {*forward.updated} else None  # type: ignore[arg-type]


def _backward(forward: Forward, seeded: list[int], copier: Copier) -> Backward:
    op, first = forward.op, 1 + len(forward.op.carries)
    ends = [(*op.carries, *op.stacked)[at - 1] for at in seeded]
    reached = set().union(*(op.sources.get(x, ()) for x in ends))
    wanted = [x for at, x in enumerate(op.inner_inputs) if at in reached and is_float(x.dtype)]
    later = {x: x.type() for x in op.carries if x in wanted}
    rows = {at: forward.stacked[at - first].type() for at in seeded if at >= first}
    pairs = [(y, later[x]) for x, y in zip(op.carries, forward.updated, strict=True) if x in later]
    pairs += [(forward.stacked[at - first], g) for at, g in rows.items()]
    seeds = [(identity(y), g) for y, g in pairs if is_float(y.dtype)]
    found = gradients_for(seeds, wanted, None, "ignore", null_gradients="return")
    terms = copier([term for term in found if term is not None])
    return Backward(forward, seeded, later, rows, dict(zip(wanted, terms, strict=True)))
