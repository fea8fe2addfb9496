"""The curvature of a kink in a loop's body is NaN if it comes from outside the body.

In `scan(lambda x: abs(x), xs) ** 2`, the body of the gradient's loop multiplies `sign(x)` by one of
its own inputs. The rules of `rewrites.kinks` cannot see that this input grows with `abs(x)`.
"""

from __future__ import annotations

import math

import numpy as np

from symgrad.core.laziness import paths_to
from symgrad.core.types import is_differentiable
from symgrad.core.variable import Apply, Variable
from symgrad.loops.builder import with_histories
from symgrad.loops.scan import Scan
from symgrad.ops.arithmetic import equal, not_equal, where
from symgrad.ops.choice import IfElse, Truth
from symgrad.ops.elementwise import cast
from symgrad.rewrites.engine import Rules, keeps_shape
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.kink_tangents import KinkFacts
from symgrad.rewrites.kinks import cotangent_and_kink

rules = Rules()


def _probes(node: Apply, facts: KinkFacts) -> list[Variable]:
    """For each iteration, the count and a weighted sum of the cotangents that are 0 at a kink.

    The sum is 0 too, but it has a tangent. The list is empty if there is no kink.
    """
    if not isinstance(op := node.op, Scan):
        return []
    parts, paths = [], paths_to(op.nodes, op.inner_outputs)
    for inner in op.nodes:
        found = _probes(inner, facts)
        if inner.source.in_gradient and (pair := cotangent_and_kink(inner, facts)):
            g, r = pair
            is_stalled = equal(r, 0) & equal(g, 0)
            found = [is_stalled, where(is_stalled, g * facts.rates(r), 0)]
        for path in paths[inner] if found else ():
            sums = [cast(item.sum(), "float64") for item in found]
            for condition, side in reversed(path):
                zero = cast(0, "float64")
                sums = [IfElse()(condition, *((x, zero) if side else (zero, x))) for x in sums]
            parts.append(sums)
    totals = [sum(column[1:], column[0]) for column in zip(*parts, strict=True)]
    return [with_histories(op, node.inputs, [total]).histories[total] for total in totals]


@rules.rule(Scan)
@keeps_shape
def unseen_curvature(node: Apply, facts: Facts) -> list[Variable] | None:
    """The loop's derivatives are NaN if a cotangent that is 0 at a kink moves with its inputs."""
    if not isinstance(facts, KinkFacts) or not any(map(facts.follows_kink, node.inputs)):
        return None
    if not (probes := _probes(node, facts)):
        return None
    counts, sums = probes
    if (tangent := facts.tangent(sums, uneven=True)) is None:
        return None
    is_unknown = IfElse()(Truth()(counts.any()), not_equal(tangent, 0).any(), np.False_)
    factor = where(is_unknown, math.nan, 1.0)
    return [
        facts.finished(y * cast(factor, y.dtype) if is_differentiable(y.dtype) else y)
        for y in node.copied(node.inputs).outputs
    ]
