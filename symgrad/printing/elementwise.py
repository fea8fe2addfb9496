"""How elementwise ops are written, and the products that a gradient's numbers lead."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Variable
from symgrad.ops import arithmetic
from symgrad.ops.elementwise import Cast, Elementwise, applied
from symgrad.ops.transcendental import sigmoid_minus
from symgrad.printing.forms import Call, Form, Operator, as_written, is_number, number_of, vector_of
from symgrad.printing.omissions import beside, is_derived, shown

# A leading number joins a product of at most so many factors, so that forms stay small.
_MOST_FACTORS = 4


def elementwise_form(op: Elementwise, node: Apply) -> Form:
    return _with_leading_number(node) or _plain(op, node)


def _plain(op: Elementwise, node: Apply) -> Form:
    inputs, (out,) = beside(node), node.outputs
    is_real, derived = is_float(out.dtype), is_derived(out)
    operands: Sequence[Form] = inputs
    if (is_real and derived) or any(is_float(x.dtype) and number_of(x) is None for x in inputs):
        operands = [as_written(item) for item in inputs]
    symbol = None if op.notation.isidentifier() else op.notation
    if symbol == "*" and (product := _product(node, inputs)) is not None:
        return product
    if symbol == "/" and derived and is_real:
        inner = applied(inputs[0], op)
        if inner and inner.inputs[1] is node.inputs[1] and inputs[0].name is None:
            above = as_written(beside(inner)[0])
            return Operator("/", [above, Operator("**", [operands[1], 2])])
    if symbol == ">" and derived and is_number(inputs[1], 0):
        rectified = applied(inputs[0], arithmetic.relu)
        operands = [rectified.inputs[0], 0] if rectified else operands
    if op is sigmoid_minus:
        return Operator("-", [Call("sigmoid", inputs[:1]), inputs[1]])
    return Operator(symbol, operands) if symbol else Call(op.notation, operands)


def _product(node: Apply, inputs: list[Variable]) -> Form:
    """The form of a product that is not written with a star, or None."""
    left, right = inputs
    share = applied(left, arithmetic.divide)
    if share and not left.ndim and is_number(beside(share)[0], 1):
        return Operator("/", [right, share.inputs[1]])
    if not is_derived(node.outputs[0]):
        return None
    if is_number(left, 1) or is_number(right, 1):
        return right if is_number(left, 1) else left
    column = vector_of(left) if right.ndim == 1 else None
    return None if column is None else Call("outer", [column, right])


def _fraction(number: np.floating) -> tuple[int, int] | None:
    """(2, 23) for 0.0869565..., but nothing for a number with few digits."""
    size, precision = abs(float(number)), float(np.finfo(number.dtype).eps)
    if not 1e-9 < size < 1 or number == number.dtype.type(f"{number:.4g}"):
        return None
    for above in range(1, 10):
        below = round(above / size)
        if abs(above / below - size) <= precision * size:
            return (above if number > 0 else -above), below
    return None


def _factors(product: Variable, most: int) -> tuple[Form, list[tuple[str, Form]]]:
    """The first factor, and up to `most` later ones, each with its * or /."""
    first: Form = product
    later: list[tuple[str, Form]] = []
    while len(later) < most:
        form = first
        if isinstance(first, Variable) and first.name is None:
            node, form = first.owner, None
            if node and isinstance(node.op, Elementwise) and not isinstance(node.op, Cast):
                form = _plain(node.op, node)
        if not isinstance(form, Operator) or form.symbol not in ("*", "/"):
            break
        first = form.operands[0]
        later.insert(0, (form.symbol, form.operands[1]))
    return first, later


def _with_leading_number(node: Apply) -> Form:
    """2 * (x * y) as 2 * x * y, -(x / y) as -x / y, and 0.0869565... * x as 2 * x / 23."""
    if not is_float(node.outputs[0].dtype) or not is_derived(node.outputs[0]):
        return None
    number: Form
    if node.op is arithmetic.negative:
        number, rest, fraction = -1, shown(node.inputs[0]), None
    elif node.op is arithmetic.multiply and isinstance(k := number_of(node.inputs[0]), np.floating):
        fraction, rest = _fraction(k), shown(node.inputs[1])
        number = fraction[0] if fraction else as_written(node.inputs[0])
    else:
        return None
    divisors = [("/", fraction[1])] if fraction else []
    first, later = _factors(rest, _MOST_FACTORS - len(divisors))
    if isinstance(first, int) and first == 1:
        first = number
    elif not isinstance(number, int) or abs(number) != 1:
        first = Operator("*", [number, first])
    elif number == -1:
        first = Operator("-", [first])
    for symbol, operand in later + divisors:
        first = Operator(symbol, [first, operand])
    return first
