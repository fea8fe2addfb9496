"""Translates elementwise ops. Arithmetic is that of polynomials, and the rest are atoms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from symgrad.core.types import is_float
from symgrad.core.variable import Variable
from symgrad.ops import arithmetic as ops
from symgrad.ops import log_domain, special
from symgrad.ops.elementwise import Cast, Elementwise
from symgrad.ops.transcendental import cosh, exp, sigmoid, sigmoid_minus, softplus
from symgrad.ops.views import fill_value
from symgrad.printing.algebra.monomials import (
    Atom,
    Factor,
    Kind,
    Polynomial,
    free_lengths,
    scaled,
    total,
)
from symgrad.printing.algebra.polynomials import ONE, key_of, lone_factor, renumbered
from symgrad.printing.algebra.translation import Translator, translates
from symgrad.printing.forms import Call, Form, Operator, Part


def _erfcx_ratio(order: Variable, x: Variable) -> Variable:
    ratio = 1 / (math.sqrt(math.pi) * special.erfcx(x)) - x
    for count in range(1, int(fill_value(order) or 1)):
        ratio = count / 2 / ratio - x
    return ratio


# What the private functions mean. The checks and masks of derivatives mean nothing.
_MEANINGS: dict[Elementwise, Callable[..., Variable]] = {
    ops.identity: lambda x: x,
    ops.selected: lambda x, live: x,
    sigmoid_minus: lambda x, y: sigmoid(x) - y,
    special.erfcx_ratio: _erfcx_ratio,
    special.log_ndtr_slope: lambda x: exp(-(x**2) / 2) / (math.sqrt(2 * math.pi) * special.ndtr(x)),
    log_domain.finite_sign: ops.sign,
    log_domain.log_abs: lambda x: ops.log(abs(x)),
    log_domain.weighted_exp: lambda weight, x: weight * exp(x),
    log_domain.log_cosh: lambda x: ops.log(cosh(x)),
    log_domain.log_softplus: lambda x: ops.log(softplus(x)),
    log_domain.log_erfc: lambda x: ops.log(special.erfc(x)),
    log_domain.log_erfcx: lambda x: ops.log(special.erfcx(x)),
}
_POWERS: dict[str, int | Fraction] = {"square": 2, "sqrt": Fraction(1, 2), "reciprocal": -1}
# For a comparison of a row with a column: whether it holds in a lower triangle, and the diagonal.
_TRIANGLES = {">": (True, -1), ">=": (True, 0), "<": (False, -1), "<=": (False, 0)}


@translates(Elementwise)
def _elementwise(at: Translator, op: Elementwise, y: Variable) -> Polynomial | Variable | None:
    assert y.owner
    inputs, algebra, notation = y.owner.inputs, at.algebra, op.notation
    if op in _MEANINGS:
        return _MEANINGS[op](*inputs)
    if op is log_domain.exponent_shift:
        return {}
    if isinstance(op, Cast):
        keeps_value = is_float(y.dtype) or not (is_float(inputs[0].dtype) or y.dtype == "bool")
        return inputs[0] if keeps_value or inputs[0].dtype == "bool" else None
    first, *others = values = at.operands(inputs, y.ndim)
    if y.dtype == "bool":
        return _logic(at, op, inputs, values)
    if notation in ("+", "-"):
        last = scaled(values[-1], -1 if notation == "-" else 1)
        if not others:
            return scaled(algebra.grouped(first), -1)
        result = total(first, last)
        return algebra.grouped(result) if len(result) > 12 else result
    if notation == "*":
        return at.product(*values)
    if notation == "/":
        return at.product(first, algebra.power(algebra.grouped(others[0]), -1))
    if notation in _POWERS and is_float(y.dtype):
        return algebra.power(algebra.grouped(first), _POWERS[notation])
    if notation == "**":
        return _power(at, first, others[0])
    if op is ops.where:
        return _choice(at, inputs[0], *values)
    if op is ops.clip and (fill_value(inputs[1]), fill_value(inputs[2])) == (-math.inf, math.inf):
        return first
    return _function(at, notation, values)


def function_of(
    at: Translator, name: str, values: Sequence[Polynomial], truths: int = 0, **traits: Any
) -> Polynomial:
    """An atom. The first so many operands are written as bools."""
    algebra = at.algebra
    values = [algebra.finished(value) for value in values]
    lengths = dict(sorted(pair for value in values for pair in free_lengths(value).items()))
    order, axes = (*lengths,), tuple(range(len(lengths)))
    own = [renumbered(value, order) for value in values]
    turned = [renumbered(value, order[::-1]) for value in values] if len(order) == 2 else None
    if turned and (name, *map(key_of, turned)) in algebra.atoms:
        order, own = order[::-1], turned

    def form() -> Form:
        forms = [at.form(value, axes, place < truths) for place, value in enumerate(own)]
        forms = [x if isinstance(x, Part | int | float) else Part(x, len(axes)) for x in forms]
        return Call(name, forms) if name.isidentifier() else Operator(name, forms)

    is_symmetric = turned == [renumbered(value, (*lengths,)) for value in values]
    shape = tuple(map(lengths.__getitem__, order))
    atom = algebra.atom(
        (name, *map(key_of, own)), form, shape, symmetry=int(is_symmetric), **traits
    )
    return algebra.term(1, [Factor(atom, order)])


def _defined(at: Translator, value: Polynomial, definition: Polynomial) -> None:
    """Notes another way to write an atom, by one that is older."""
    factor, parts = lone_factor(value), [x.atom for own in definition for x in own]
    if factor and not factor.atom.definition and all(atom < factor.atom for atom in parts):
        factor.atom.definition = renumbered(definition, factor.indices)


def _function(at: Translator, name: str, values: list[Polynomial]) -> Polynomial:
    algebra, result = at.algebra, function_of(at, name, values)
    if name in ("exp", "sigmoid"):
        seen = at.notes.setdefault(name, {})
        own = algebra.grouped(algebra.finished(values[0]))
        seen[key_of(own)] = result
        if (mirrored := seen.get(key_of(scaled(own, -1)))) is not None:
            rest = (
                algebra.power(mirrored, -1) if name == "exp" else total(ONE, scaled(mirrored, -1))
            )
            _defined(at, result, rest)
    return result


def _power(at: Translator, base: Polynomial, exponent: Polynomial) -> Polynomial:
    algebra, whole_part = at.algebra, exponent.get((), 0)
    base, rest = algebra.grouped(base), total(exponent, {(): -whole_part})
    is_plain = not isinstance(whole_part, float) and -1000 < whole_part < 1000
    if not rest and is_plain:
        return algebra.power(base, whole_part)  # type: ignore[arg-type]
    if not (rest and is_plain and whole_part):
        return function_of(at, "**", [base, exponent])
    plainer = at.product(function_of(at, "**", [base, rest]), algebra.power(base, whole_part))  # type: ignore[arg-type]
    _defined(at, result := function_of(at, "**", [base, exponent]), plainer)
    return result


def triangle(
    at: Translator, rows: Any, columns: Any, offset: int, indices: tuple[int, int]
) -> Polynomial:
    def form() -> Form:
        sides = [*map(at.algebra.size_form, dict.fromkeys((rows, columns)))]
        return Call("tri", sides, {"k": offset} if offset else {})

    key, shape = (Kind.TRIANGLE, rows, columns, offset), (rows, columns)
    atom = at.algebra.atom(key, form, shape, kind=Kind.TRIANGLE, size=offset)
    return {(Factor(atom, indices),): 1}


def complement(at: Translator, mask: Polynomial) -> Polynomial:
    if mask in (ONE, {}):
        return total(ONE, scaled(mask, -1))
    factor = lone_factor(mask)
    if factor and factor.atom.kind is Kind.TRIANGLE:
        (rows, columns), (row, column) = factor.atom.shape, factor.indices
        return triangle(at, columns, rows, -1 - int(factor.atom.size), (column, row))  # type: ignore[arg-type]
    if factor and factor.atom.kind is Kind.DELTA:
        return total(ONE, scaled(mask, -1))
    if not factor or factor.atom.kind is not Kind.MASK:
        order = (*free_lengths(mask),)
        own, shape = renumbered(mask, order), (*free_lengths(mask).values(),)
        axes, key = tuple(range(len(order))), (Kind.MASK, key_of(own))
        atom = at.algebra.atom(key, lambda: at.form(own, axes, True), shape, kind=Kind.MASK)
        at.notes[Kind.MASK, key_of(mask)] = {(factor := Factor(atom, order),): 1}
    atom = factor.atom
    if atom.opposite is None:
        part = Part(Operator("~", [atom.part]), len(atom.shape))
        atom.opposite = Atom(part, atom.shape, Kind.MASK, symmetry=atom.symmetry, opposite=atom)
    return {(factor._replace(atom=atom.opposite),): 1}


def _choice(
    at: Translator, condition: Variable, mask: Polynomial, *sides: Polynomial
) -> Polynomial:
    is_triangle = any(x.atom.kind is Kind.TRIANGLE for monomial in mask for x in monomial)
    if is_triangle and any(abs(number) == math.inf for side in sides for number in side.values()):
        # A triangle is written as a factor, and 0 times infinity is NaN.
        return function_of(at, "where", [mask, *sides], truths=1)
    if condition.dtype != "bool":
        mask = function_of(at, "neq", [mask, {}], kind=Kind.MASK)
    other = complement(at, mask) if sides[1] else {}
    mask = at.notes.get((Kind.MASK, key_of(mask)), mask)
    return total(at.product(mask, sides[0]), at.product(other, sides[1]))


def _logic(
    at: Translator, op: Elementwise, inputs: list[Variable], values: list[Polynomial]
) -> Polynomial:
    name, are_bools = op.notation, all(item.dtype == "bool" for item in inputs)
    if are_bools and name in ("&", "*", "logical_and"):
        return at.product(*values)
    if are_bools and name in ("~", "logical_not"):
        return complement(at, values[0])
    if are_bools and name in ("|", "+", "logical_or"):
        if ONE in values or {} in values:
            return ONE if ONE in values else total(*values)
        name = "|"
    # An ordinary number is finite.
    if name in ("isnan", "isinf", "isfinite"):
        return ONE if name == "isfinite" else {}
    if any(value.get(()) in (math.inf, -math.inf) for value in values) and len(values) == 2:
        return (
            ONE if op.function(*(value.get((), 0) * (len(value) == 1) for value in values)) else {}
        )
    factors = [x for value in values if (x := lone_factor(value)) and x.atom.kind is Kind.POSITION]
    if len(factors) == 2 and (found := _of_positions(at, name, *factors)) is not None:
        return found
    if name in _TRIANGLES and not any(values[0]):  # A number goes on the right.
        name, values = name.translate(str.maketrans("<>", "><")), values[::-1]
    return function_of(at, name, values, len(values) * are_bools, kind=Kind.MASK)


def _of_positions(at: Translator, name: str, left: Factor, right: Factor) -> Polynomial | None:
    if name in _TRIANGLES and left.indices != right.indices:
        is_lower, offset = _TRIANGLES[name]
        row, column = (left, right) if is_lower else (right, left)
        indices = row.indices[0], column.indices[0]
        return triangle(at, row.atom.shape[0], column.atom.shape[0], offset, indices)
    if name not in ("eq", "neq") or left.atom is not right.atom:
        return None
    delta = at.algebra.delta(left.atom.shape[0], left.indices[0], right.indices[0])
    delta = at.algebra.expanded_product(delta, ONE)
    return delta if name == "eq" else complement(at, delta)
