"""A smooth function of a magnitude, such as `norm(x) ** 2`, keeps its derivatives at 0.

A *magnitude* r is `abs`, `hypot`, or the root that `norm` and `std` take. Its gradient at 0 is 0,
so the chain rule alone would lose the curvature there. These rules serve differentiation only.
"""

from __future__ import annotations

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
    negative,
    power,
    sign,
    sqrt,
    square,
    where,
)
from symgrad.ops.choice import IfElse, Truth
from symgrad.ops.elementwise import Elementwise, cast
from symgrad.ops.gradient_control import disconnected_grad
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import Reduce
from symgrad.ops.views import BroadcastTo, DimShuffle, Reshape, SumTo, broadcast_like, filled_like
from symgrad.rewrites.engine import Rules, keeps_shape
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.kink_tangents import KinkFacts, is_kink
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


def squares_in(x: Variable, facts: Facts) -> dict[Variable, Variable]:
    """Each square with its base, if x is a sum of squares. Otherwise it is empty."""
    pending, bases = [x], {}
    for item in pending:
        product, quotient = facts.operands(item, MatMul), facts.operands(item, divide)
        if len(pending) > _MOST_SEEN:
            return {}
        if facts.node(item, add):
            pending += facts.operands(item, add)
        elif item.owner and (_is_linear(item.owner) or (quotient and facts.is_count(quotient[1]))):
            pending.append(item.owner.inputs[0])
        elif found := _even_power(item, facts):
            bases[item] = found[0]
        elif product and product[0] is product[1] and not item.ndim:
            bases[item] = product[0]
        else:
            return {}
    return bases


@rules.rule(square, power, multiply)
def even_power_of_magnitude(node: Apply, facts: Facts) -> Variable | None:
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
        (operands := facts.operands(base, sqrt)) and squares_in(operands[0], facts)
    ):
        squares = cast(operands[0], out.dtype)
    else:
        return None
    return squares if exponent == 2 else squares ** (exponent // 2)


@rules.rule(absolute)
def absolute_of_squares(node: Apply, facts: Facts) -> Variable | None:
    """abs(x ** 2) -> x ** 2, and abs(c * x ** 2) -> abs(c) * x ** 2, which have no kink there."""
    (x,) = facts.operands(node.inputs[0], negative) or node.inputs
    if not is_differentiable(x.dtype):
        return None
    if squares_in(x, facts):
        return x
    for factor, squares in both_orders(factors) if (factors := facts.operands(x, multiply)) else ():
        if is_differentiable(squares.dtype) and squares_in(squares, facts):
            return absolute(cast(factor, x.dtype)) * squares
    return None


def _nearby_slope(g: Variable, r: Variable, facts: KinkFacts) -> tuple[Variable | None, bool]:
    """How fast g grows as the magnitude r leaves 0, through elementwise ops, views and sums.

    The flag says that this is all: each item of g depends on no kink but its own item of r.
    """
    pending, seen, is_whole = [g], {g}, True
    tangents: dict[Variable, Variable] = {}
    ends: set[Variable] = set()
    for x in pending:
        is_live = is_differentiable(x.dtype) and facts.follows_kink(x)
        node = x.owner if is_live and len(seen) < _MOST_SEEN else None
        if node and r.owner and node.op is r.owner.op and are_same(node.inputs, r.owner.inputs):
            tangents[x] = cast(equal(x, 0), x.dtype)
        elif node and (isinstance(node.op, Elementwise) or _is_linear(node)):
            is_whole &= not is_kink(node) and not (_is_linear(node) and r.ndim)
            pending += [item for item in dict.fromkeys(node.inputs) if item not in seen]
            seen.update(node.inputs)
            continue
        elif is_live:
            is_whole = False
        ends.add(x)
    for node in toposort([g], ends) if tangents else ():
        (out,), terms = node.outputs, []
        if node.op is divide_or_zero and node.inputs[1] in ends and node.inputs[1] in tangents:
            continue  # Its tangent is 0 at the kink, and would be a quotient to rewrite in turn.
        for index, x in enumerate(node.inputs):
            if x in tangents and _is_linear(node):
                terms.append(node.op(broadcast_like(tangents[x], x), *node.inputs[1:]))
            elif x in tangents:
                terms.append(node.op.L_op(node.inputs, [out], [tangents[x]])[index])
        if terms := [term for term in terms if isinstance(term, Variable) and not is_null(term)]:
            tangents[out] = cast(sum(terms[1:], terms[0]), out.dtype)
    return tangents.get(g), is_whole


def _slope(node: Apply, g: Variable, r: Variable, facts: Facts) -> Variable | None:
    """The nearby slope, corrected by whole sweeps at the items where both g and r are 0."""
    if not isinstance(facts, KinkFacts):
        return None
    nearby, is_whole = _nearby_slope(g, r, facts)
    # A user's own product with a sign keeps its first derivative, which must not become NaN.
    if is_whole or not node.source.in_gradient or (swept := facts.slope(g, r)) is None:
        return nearby
    is_stalled = equal(r, 0) & equal(g, 0)
    gap = where(is_stalled, swept if nearby is None else swept - nearby, 0)
    gap = IfElse()(Truth()(is_stalled.any()), gap, filled_like(0, is_stalled, gap.dtype))
    # The slope multiplies a 0, so a second derivative needs no derivative of it.
    gap = facts.finished(disconnected_grad(gap))
    return gap if nearby is None else nearby + gap


@rules.rule(multiply)
@keeps_shape
def direction_at_zero(node: Apply, facts: Facts) -> Variable | None:
    """g(r) * sign(x) and g(r) * (x / r), in the gradients of abs and hypot, are g'(0) * x at 0."""
    for g, direction in both_orders(node.inputs):
        signed = facts.operands(direction, sign)
        quotient = facts.operands(direction, divide_or_zero)
        if signed or (quotient and facts.node(quotient[1], hypot)):
            x, r = quotient or (signed[0], absolute(signed[0]))
            if (slope := _slope(node, g, r, facts)) is not None:
                # The identity keeps the rule from firing again.
                return where(equal(r, 0), slope * x, g * identity(direction))
    return None


@rules.rule(divide_or_zero)
@keeps_shape
def quotient_at_zero(node: Apply, facts: Facts) -> Variable | None:
    """g(r) / r, in the gradient of a root, is g'(0) at 0 if g(0) is 0."""
    g, r = node.inputs
    slope = _slope(node, g, r, facts) if facts.node(r, magnitude) else None
    return None if slope is None else where(equal(r, 0), where(equal(g, 0), slope, 0), g / r)
