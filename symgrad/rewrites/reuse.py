"""Takes a result from a larger one that the graph computes anyway."""

from __future__ import annotations

from symgrad.core.variable import Apply
from symgrad.ops.ctc import CTC
from symgrad.ops.sorting import ArgSort, Permute, Sort
from symgrad.rewrites.engine import Replacement, Rules
from symgrad.rewrites.facts import Facts

rules = Rules()


@rules.rule(Sort)
def sort_once(node: Apply, facts: Facts) -> Replacement:
    (x, axis), order = node.inputs, facts.present.get((ArgSort(), *node.inputs))
    return Permute(inverse=False)(x, order.outputs[0], axis) if order else None


@rules.rule(CTC(with_slopes=False))
def ctc_once(node: Apply, facts: Facts) -> Replacement:
    both = facts.present.get((CTC(with_slopes=True), *node.inputs))
    return both.outputs[0] if both else None
