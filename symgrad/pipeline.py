"""Every set of rewrite rules, in the order in which a graph meets them.

`grad` differentiates the `DIFFERENTIABLE` form of a cost, and `tidied` cleans up what it makes.
`function` runs the `prepared` form. Each pass also eliminates common subexpressions, and within a
set the earlier rules are tried first.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from typing import overload

from symgrad.core.traversal import ancestors
from symgrad.core.variable import Variable, toposort
from symgrad.loops import kinks as loop_kinks
from symgrad.loops import rules as loops
from symgrad.rewrites import (
    algebra,
    diagonals,
    expansion,
    folding,
    kinks,
    linear_algebra,
    modes,
    reuse,
    shapes,
    squares,
    tidying,
    tiny_matrices,
)
from symgrad.rewrites.engine import Rewriter, Rules
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.stability import complements, logarithms, quotients

# Forms that neither overflow nor cancel. A loop's last state is among them, so that `grad` sends
# no zeros back for the other steps.
STABLE = Rules(
    linear_algebra.stable,
    algebra.negations,
    quotients.rules,
    complements.rules,
    logarithms.rules,
    loops.last_states,
)
DIFFERENTIABLE = Rules(
    STABLE,
    quotients.for_derivatives,
    kinks.rules,
    loop_kinks.rules,
    loops.sparse_reads,
    modes.for_derivatives,
)

# These change no value, so they apply to anyone's nodes.
_ALGEBRA = Rules(algebra.negations, algebra.exact)
_SHAPES = Rules(shapes.rules, loops.lengths)
SIMPLE = Rules(folding.numbers, _ALGEBRA, _SHAPES, STABLE)

# These may change a rounding, so they apply only to the nodes that `grad` makes.
TIDY = Rules(folding.numbers, _SHAPES, _ALGEBRA, tidying.rules, diagonals.rules)

# After these a graph is only run. Those that share work look at all that it computes, so they wait
# until it has settled.
RUNNABLE = Rules(expansion.rules, SIMPLE, folding.arrays)
SHARED_WORK = Rules(linear_algebra.factorising, reuse.rules)


@overload
def simplify(outputs: Variable) -> Variable: ...
@overload
def simplify(outputs: Sequence[Variable]) -> list[Variable]: ...
def simplify(outputs: Variable | Sequence[Variable]) -> Variable | list[Variable]:
    """A variable or a list, with equal work merged, idle steps dropped and stable forms put in."""
    if isinstance(outputs, Variable):
        return simplify([outputs])[0]
    return Rewriter(SIMPLE)(list(outputs))


def tidied(outputs: Sequence[Variable], given: Collection[Variable]) -> list[Variable]:
    """Derivatives, as a person would write them. What `given` depend on stays untouched."""
    facts = Facts(trusting=True)
    facts.opaque = fixed = {
        item for item in ancestors(given) if item.owner and not facts.is_count(item)
    }
    return Rewriter(TIDY, facts, fixed)(outputs)


def _sharing_work(first: Rewriter, results: list[Variable]) -> tuple[list[Variable], Counter[str]]:
    nodes = toposort(results)
    if not any(SHARED_WORK.for_op(op) for op in {node.op for node in nodes}):
        return results, first.fired
    nodes = [*linear_algebra.implied(nodes), *nodes]
    first.facts.present = {(node.op, *node.inputs): node for node in nodes}
    second = Rewriter(Rules(SHARED_WORK, RUNNABLE), first.facts)
    return second(results), first.fired + second.fired


def runnable(outputs: Sequence[Variable]) -> tuple[list[Variable], Counter[str]]:
    """The graph with its loops and square arrays as they were, and how often each rule fired."""
    first = Rewriter(RUNNABLE)
    return _sharing_work(first, first(outputs))


def prepared(
    outputs: Sequence[Variable], has_lanes: bool = True
) -> tuple[list[Variable], Counter[str]]:
    """The graph that runs, and how often each rule fired. A loop's body is prepared likewise.

    A target that `has_lanes` runs batches of tiny matrices in vectors.
    """
    first = Rewriter(Rules(RUNNABLE, reuse.sparse_terms))
    # These two passes leave the written form in a branch, so they must not meet their own results.
    results = first(squares.without_squares(first(outputs), first.fired))
    results = first(tiny_matrices.in_lanes(results)) if has_lanes else results
    results, fired = _sharing_work(first, results)
    likewise = partial(prepared, has_lanes=has_lanes)
    while (merging := loops.merging(results, likewise, fired)) is not None:
        results, later = runnable(Rewriter(merging)(results))
        fired += later
    return results, fired
