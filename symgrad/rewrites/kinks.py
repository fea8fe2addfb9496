"""A smooth function of a magnitude, such as `norm(x) ** 2`, keeps its derivatives at 0.

A *magnitude* r is `abs`, `hypot`, or the root that `norm` and `std` take. Its gradient at 0 is 0,
so the chain rule alone would lose the curvature there. These rules serve differentiation only.
"""

from __future__ import annotations

from typing import Any

from symgrad.core.nulls import is_null
from symgrad.core.types import is_differentiable
from symgrad.core.variable import Apply, Variable, are_same, toposort
from symgrad.ops.arithmetic import (
    absolute,
    add,
    divide,
    divide_or_zero,
    equal,
    hypot,
    identity,
    magnitude,
    multiply,
    power,
    sign,
    sqrt,
    square,
    where,
)
from symgrad.ops.elementwise import Elementwise, cast
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import Reduce
from symgrad.ops.views import BroadcastTo, DimShuffle, Reshape, SumTo, broadcast_like
from symgrad.rewrites.engine import Rules, keeps_shape
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.spellings import both_orders

# A rule looks at no more variables than this, so that rewriting stays linear in the graph's size.
_MOST_SEEN = 128

rules = Rules()


def _is_linear(node: Apply) -> bool:
    is_sum = isinstance(node.op, Reduce) and node.op.combine == "add"
    return is_sum or isinstance(node.op, DimShuffle | Reshape | BroadcastTo | SumTo)


def _even_power(x: Variable, facts: Facts) -> tuple[Variable, float] | None:
    """The base and the exponent, if x is a square or another even power."""
    if operands := facts.operands(x, square):
        return operands[0], 2
    if (operands := facts.operands(x, multiply)) and operands[0] is operands[1]:
        return operands[0], 2
    operands = facts.operands(x, power)
    exponent = facts.fill(operands[1]) if operands else None
    return (operands[0], exponent) if exponent and exponent > 0 and exponent % 2 == 0 else None


def _is_sum_of_squares(x: Variable, facts: Facts) -> bool:
    pending = [x]
    for item in pending:
        product, quotient = facts.operands(item, MatMul), facts.operands(item, divide)
        if len(pending) > _MOST_SEEN:
            return False
        if facts.node(item, add):
            pending += facts.operands(item, add)
        elif (quotient and facts.is_count(quotient[1])) or (item.owner and _is_linear(item.owner)):
            pending.append(item.owner.inputs[0])  # type: ignore[union-attr]
        elif not _even_power(item, facts) and not (
            product and product[0] is product[1] and not item.ndim
        ):
            return False
    return True


@rules.rule(square, power, multiply)
def even_power_of_magnitude(node: Apply, facts: Facts) -> Any:
    """abs(x) ** 2 -> x ** 2, and sqrt(sum(x ** 2)) ** 2 -> sum(x ** 2)."""
    (out,), found = node.outputs, _even_power(node.outputs[0], facts)
    if not found or not is_differentiable(found[0].dtype):
        return None
    base, exponent = found
    if operands := facts.operands(base, absolute):
        return cast(operands[0], out.dtype) ** exponent
    if operands := facts.operands(base, hypot):
        squares = add(*(cast(x, out.dtype) ** 2 for x in operands))
    elif (operands := facts.operands(base, magnitude)) or (
        (operands := facts.operands(base, sqrt)) and _is_sum_of_squares(operands[0], facts)
    ):
        squares = cast(operands[0], out.dtype)
    else:
        return None
    return squares if exponent == 2 else squares ** (exponent // 2)


def _slope(g: Variable, r: Variable) -> Variable | None:
    """How fast g grows as the magnitude r leaves 0, through elementwise ops, views and sums."""
    pending, seen = [g], {g}
    tangents: dict[Variable, Variable] = {}
    ends: set[Variable] = set()
    for x in pending:
        node = x.owner if len(seen) < _MOST_SEEN and is_differentiable(x.dtype) else None
        if node and r.owner and node.op is r.owner.op and are_same(node.inputs, r.owner.inputs):
            tangents[x] = cast(equal(x, 0), x.dtype)
        elif node and (isinstance(node.op, Elementwise) or _is_linear(node)):
            pending += [item for item in dict.fromkeys(node.inputs) if item not in seen]
            seen.update(node.inputs)
            continue
        ends.add(x)
    for node in toposort([g], ends) if tangents else ():
        (out,), terms = node.outputs, []
        for index, x in enumerate(node.inputs):
            if x in tangents and _is_linear(node):
                terms.append(node.op(broadcast_like(tangents[x], x), *node.inputs[1:]))
            elif x in tangents:
                terms.append(node.op.L_op(node.inputs, [out], [tangents[x]])[index])
        if terms := [term for term in terms if isinstance(term, Variable) and not is_null(term)]:
            tangents[out] = cast(sum(terms[1:], terms[0]), out.dtype)
    return tangents.get(g)


@rules.rule(multiply)
@keeps_shape
def direction_at_zero(node: Apply, facts: Facts) -> Any:
    """g(r) * sign(x) and g(r) * (x / r), in the gradients of abs and hypot, are g'(0) * x at 0."""
    for g, direction in both_orders(node.inputs):
        signed, quotient = (
            facts.operands(direction, sign),
            facts.operands(direction, divide_or_zero),
        )
        if signed or (quotient and facts.node(quotient[1], hypot)):
            x, r = quotient or (signed[0], absolute(signed[0]))
            if (slope := _slope(g, r)) is not None:
                # The identity keeps the rule from firing again.
                return where(equal(r, 0), slope * x, g * identity(direction))
    return None


@rules.rule(divide_or_zero)
@keeps_shape
def quotient_at_zero(node: Apply, facts: Facts) -> Any:
    """g(r) / r, in the gradient of a root, is g'(0) at 0 if g(0) is 0."""
    g, r = node.inputs
    slope = _slope(g, r) if facts.node(r, magnitude) else None
    return None if slope is None else where(equal(r, 0), where(equal(g, 0), slope, 0), g / r)
