"""The curvature of a kink in a loop's body is NaN if it comes from outside the body.

In `scan(lambda x: abs(x), xs) ** 2`, the body of the gradient's loop multiplies `sign(x)` by one of
its own inputs. The rules of `rewrites.kinks` cannot see that this input grows with `abs(x)`.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from symgrad.core.laziness import paths_to
from symgrad.core.replacement import replaced
from symgrad.core.types import is_differentiable
from symgrad.core.variable import Apply, Variable
from symgrad.loops.builder import with_histories
from symgrad.loops.scan import Scan
from symgrad.ops.arithmetic import (
    absolute,
    add,
    divide_or_zero,
    equal,
    hypot,
    magnitude,
    multiply,
    not_equal,
    sign,
    where,
)
from symgrad.ops.choice import IfElse, Truth
from symgrad.ops.elementwise import cast
from symgrad.rewrites.engine import Rules, keeps_shape
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.kink_tangents import KinkFacts, is_kink
from symgrad.rewrites.kinks import squares_in
from symgrad.rewrites.spellings import both_orders

rules = Rules()


def _cotangent_and_kink(node: Apply, facts: Facts) -> tuple[Variable, Variable] | None:
    """g and r, if the node takes g back through the magnitude r, which a history may supply."""
    if not node.source.in_gradient:
        return None
    if node.op is divide_or_zero and not facts.node(node.inputs[1], hypot):
        return node.inputs[0], node.inputs[1]
    for g, direction in both_orders(node.inputs) if node.op is multiply else ():
        if signed := facts.operands(direction, sign):
            return g, absolute(signed[0])
        quotient = facts.operands(direction, divide_or_zero)
        if quotient and not facts.node(quotient[1], magnitude):
            return g, quotient[1]
    return None


def _offset(r: Variable, facts: KinkFacts) -> Variable | None:
    """Linear in what r is the magnitude of, so it has a tangent if r leaves 0. None if unknown."""
    if not r.owner or not is_kink(r.owner) or any(map(facts.follows_kink, r.owner.inputs)):
        return None
    if r.owner.op is not magnitude:
        return functools.reduce(add, [facts.rates(x) * x for x in r.owner.inputs])
    swaps = {}
    for square, base in squares_in(r.owner.inputs[0], facts).items():
        scaled = cast(facts.rates(base) * base, square.dtype)
        swaps[square] = scaled if scaled.ndim == square.ndim else scaled.sum()
    return replaced(r.owner.inputs, swaps)[0] if swaps else None


def _probes(node: Apply, facts: KinkFacts) -> list[Variable]:
    """Four sums for each iteration, over the items where both a kink and its cotangent are 0.

    They are the count of those items, the count of those whose offset is unknown, the cotangents
    and the offsets. The last two are 0, but have tangents. There are none if there is no kink.
    """
    if not isinstance(op := node.op, Scan):
        return []
    parts, paths, zero = [], paths_to(op.nodes, op.inner_outputs), cast(0, "float64")
    for inner in op.nodes:
        found = _probes(inner, facts)
        if pair := _cotangent_and_kink(inner, facts):
            (g, r), offset = pair, _offset(pair[1], facts)
            is_stalled, rates = equal(r, 0) & equal(g, 0), facts.rates(r)
            values = (1, 1, g * rates, 0) if offset is None else (1, 0, g * rates, offset * rates)
            found = [where(is_stalled, value, 0) for value in values]
        for path in paths[inner] if found else ():
            sums = [cast(item.sum(), "float64") for item in found]
            for condition, side in reversed(path):
                sums = [IfElse()(condition, *((x, zero) if side else (zero, x))) for x in sums]
            parts.append(sums)
    totals = [sum(column[1:], column[0]) for column in zip(*parts, strict=True)]
    return [with_histories(op, node.inputs, [total]).histories[total] for total in totals]


@rules.rule(Scan)
@keeps_shape
def unseen_curvature(node: Apply, facts: Facts) -> list[Variable] | None:
    """The loop's derivatives are NaN if a kink leaves 0, and its cotangent leaves 0 with it.

    A kink that holds still, such as the distance from a point to itself, does no harm.
    """
    if not isinstance(facts, KinkFacts) or not any(map(facts.follows_kink, node.inputs)):
        return None
    if not (probes := _probes(node, facts)):
        return None
    stalled, unknown, cotangents, offsets = probes
    if (growth := facts.tangent(cotangents, "uneven")) is None:
        return None
    motion = facts.tangent(offsets, "total")
    moves = not_equal(unknown if motion is None else unknown + abs(motion), 0)
    is_lost = IfElse()(Truth()(stalled.any()), (moves & not_equal(growth, 0)).any(), np.False_)
    factor = where(is_lost, math.nan, 1.0)
    return [
        facts.finished(y * cast(factor, y.dtype) if is_differentiable(y.dtype) else y)
        for y in node.copied(node.inputs).outputs
    ]
