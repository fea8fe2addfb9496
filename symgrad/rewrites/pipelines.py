"""The sets of rules that `grad`, `simplify` and `function` run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from symgrad.core.primitive import Primitive
from symgrad.core.traversal import ancestors
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.ops.arithmetic import bitwise_and, equal, invert, isinf, multiply, not_equal, selected
from symgrad.ops.ctc import CTC
from symgrad.ops.sorting import ArgSort, Permute, Sort
from symgrad.rewrites import algebra, diagonals, folding, linear_algebra, shapes, stability, tidying
from symgrad.rewrites.engine import Rewriter, Rule, Rules, keeps_shape
from symgrad.rewrites.facts import Facts

_SIMPLIFY = Rules(folding.numbers, algebra.exact, shapes.rules, stability.rules)
_TIDY = Rules(folding.numbers, shapes.rules, algebra.exact, tidying.rules, diagonals.rules)
_READABLE = Rules(_TIDY, tidying.for_reading)
_expansion = Rules()
_PREPARE = Rules(_expansion, _SIMPLIFY, folding.arrays)
# These look at what else the graph computes, so they run once it has settled.
sharing = Rules(linear_algebra.factorising)


@_expansion.rule(Primitive)
@keeps_shape
def expand(node: Apply, facts: Facts) -> Any:
    return node.op.expand(*node.inputs)  # type: ignore[attr-defined]


@_expansion.rule(selected)
def flat_needs_no_infinity(node: Apply, facts: Facts) -> Any:
    """selected(g * x, ~(isinf(x) & (g == 0))) -> selected(g * x, g != 0).

    At a finite x that product is 0 anyway. Only a later derivative needs the longer test.
    """
    term, live = node.inputs
    tests = [
        test for held in facts.operands(live, invert) for test in facts.operands(held, bitwise_and)
    ]
    if not tests or not (zero := facts.operands(tests[1], equal)) or facts.fill(zero[1]) != 0:
        return None
    factors = [zero[0], *facts.operands(tests[0], isinf)]
    is_product = len(factors) == 2 and set(facts.operands(term, multiply)) == set(factors)
    return selected(term, not_equal(*zero)) if is_product else None


@sharing.rule(Sort)
def sort_once(node: Apply, facts: Facts) -> Any:
    order = facts.present.get((ArgSort(), *node.inputs))
    return order and Permute(inverse=False)(node.inputs[0], order.outputs[0], node.inputs[1])


@sharing.rule(CTC(with_slopes=False))
def ctc_once(node: Apply, facts: Facts) -> Any:
    both = facts.present.get((CTC(with_slopes=True), *node.inputs))
    return both and both.outputs[0]


def simplify(outputs: Any) -> Any:
    """A variable or a list, with equal work merged, idle steps dropped and stable forms put in."""
    if isinstance(outputs, Variable):
        return simplify([outputs])[0]
    return Rewriter(_SIMPLIFY)(list(outputs))


def tidied(outputs: Sequence[Variable], given: Collection[Variable]) -> list[Variable]:
    """Derivatives, as a person would write them. What `given` depend on stays untouched."""
    facts = Facts(trusting=True)
    facts.opaque = fixed = {
        item for item in ancestors(given) if item.owner and not facts.is_count(item)
    }
    return Rewriter(_TIDY, facts, fixed)(outputs)


class _DerivativesOnly(Rewriter):
    def accepts(self, rule: Rule, node: Apply, replacements: list[Variable]) -> bool:
        return node.source.in_gradient and super().accepts(rule, node, replacements)


def readable(outputs: Sequence[Variable]) -> list[Variable]:
    """The graph, with its derivatives tidied further than is safe for extreme inputs."""
    derived: set[Variable] = set()
    opaque: set[Variable] = set()
    facts, results, fixed = Facts(opaque, trusting=True, ordinary=True), set(outputs), set()
    for node in toposort(outputs):
        is_named = any(y.name and y not in results for y in node.outputs)
        if node.source.in_gradient or not derived.isdisjoint(node.inputs):
            derived.update(node.outputs)
        if is_named or not (node.source.in_gradient or facts.is_count(node.outputs[0])):
            opaque.update(node.outputs)
        if is_named or node.outputs[0] not in derived:
            fixed.update(node.outputs)
    return _DerivativesOnly(_READABLE, facts, fixed)(outputs) if derived else list(outputs)


def prepared(outputs: Sequence[Variable]) -> tuple[list[Variable], Counter[str]]:
    """The graph that runs, and how often each rule fired."""
    first = Rewriter(_PREPARE)
    results = first(outputs)
    nodes = toposort(results)
    if not any(sharing.for_op(op) for op in {node.op for node in nodes}):
        return results, first.fired
    nodes = [*linear_algebra.implied(nodes), *nodes]
    first.facts.present = {(node.op, *node.inputs): node for node in nodes}
    second = Rewriter(Rules(sharing, _PREPARE), first.facts)
    return second(results), first.fired + second.fired
