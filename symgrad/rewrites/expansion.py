"""Drops what only a derivative needs, once no more will be taken."""

from __future__ import annotations

from symgrad.core.variable import Variable
from symgrad.ops.arithmetic import equal, isinf, not_equal, selected
from symgrad.ops.primitive import Primitive
from symgrad.rewrites.engine import Replacement, Rules, keeps_shape
from symgrad.rewrites.equations import called
from symgrad.rewrites.facts import ApplyOf, Facts

rules = Rules()


@rules.rule(Primitive)
@keeps_shape
def expand(node: ApplyOf[Primitive], facts: Facts) -> Replacement:
    return node.op.expand(*node.inputs)


@rules.equation(lambda g, x: selected(called("term", g * x), ~(isinf(x) & equal(g, 0))))
def flat_needs_no_infinity(term: Variable, g: Variable) -> Variable:
    """At a finite x the term is 0 anyway. Only a later derivative needs the longer test."""
    return selected(term, not_equal(g, 0))
