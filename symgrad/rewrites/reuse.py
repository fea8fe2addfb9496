"""Takes a result from a larger one that the graph computes anyway."""

from __future__ import annotations

from typing import Any

from symgrad.core.variable import Apply
from symgrad.ops.ctc import CTC
from symgrad.ops.sorting import ArgSort, Permute, Sort
from symgrad.rewrites.engine import Rules
from symgrad.rewrites.facts import Facts

rules = Rules()


@rules.rule(Sort)
def sort_once(node: Apply, facts: Facts) -> Any:
    order = facts.present.get((ArgSort(), *node.inputs))
    return order and Permute(inverse=False)(node.inputs[0], order.outputs[0], node.inputs[1])


@rules.rule(CTC(with_slopes=False))
def ctc_once(node: Apply, facts: Facts) -> Any:
    both = facts.present.get((CTC(with_slopes=True), *node.inputs))
    return both and both.outputs[0]
