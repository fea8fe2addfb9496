"""Takes a result from a larger one that the graph computes anyway, or writes it into one."""

from __future__ import annotations

from symgrad.core.variable import Apply
from symgrad.ops.arithmetic import add
from symgrad.ops.ctc import CTC
from symgrad.ops.gathering import Scatter
from symgrad.ops.sorting import ArgSort, Permute, Sort
from symgrad.rewrites.engine import Replacement, Rules
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.spellings import both_orders

rules, sparse_terms = Rules(), Rules()


@rules.rule(Sort)
def sort_once(node: Apply, facts: Facts) -> Replacement:
    (x, axis), order = node.inputs, facts.present.get((ArgSort(), *node.inputs))
    return Permute(inverse=False)(x, order.outputs[0], axis) if order else None


@rules.rule(CTC(with_slopes=False))
def ctc_once(node: Apply, facts: Facts) -> Replacement:
    both = facts.present.get((CTC(with_slopes=True), *node.inputs))
    return both.outputs[0] if both else None


@sparse_terms.rule(add)
def increment_the_other_term(node: Apply, facts: Facts) -> Replacement:
    """y + zeros[i].inc(g) -> y[i].inc(g). It may round otherwise, so it is for derivatives."""
    for y, term in both_orders(node.inputs[::-1]) if node.source.in_gradient else ():
        if (step := facts.node(term, Scatter)) and step.op.adds and term.dtype == y.dtype:
            zeros, *others = step.inputs
            if facts.fill(zeros) == 0 and facts.shape(zeros) == facts.shape(y):
                return step.op(y, *others)
    return None
