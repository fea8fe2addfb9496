"""Lines up written arrays by their indices, and multiplies them item by item."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from symgrad.core.sizes import Shape
from symgrad.printing.algebra.monomials import UNIT, Atom, Factor, Indices, Kind, Number, size_of
from symgrad.printing.algebra.numbers import spelled
from symgrad.printing.forms import Attribute, Call, Form, Operator, Part, subscript


class Sum(Part):
    """A call of `sum`, which knows how many terms it has, so that it can become a mean."""

    def __init__(self, call: Call, ndim: int, counts: Shape) -> None:
        super().__init__(call, ndim)
        self.counts, self.mean = counts, Part(replace(call, function="mean"), ndim)


@dataclass(frozen=True, eq=False)
class Piece:
    """Some `factors` of a monomial, written. If it is a matrix product, it has `links`."""

    part: Part
    indices: Indices
    factors: Sequence[Factor]
    power: int | Fraction = 1
    atom: Atom | None = None
    links: Sequence[Piece] = ()

    @classmethod
    def of(cls, factor: Factor) -> Piece:
        return cls(factor.atom.part, factor.indices, [factor], factor.power, factor.atom)

    @property
    def kind(self) -> Kind:
        return self.atom.kind if self.atom else Kind.PLAIN

    @property
    def axes(self) -> frozenset[int]:
        return frozenset(self.indices) - {UNIT}


def transposed(target: Form, rank: int = 2) -> Form:
    return Attribute(target, "T" if rank == 2 else "mT")


def aligned(piece: Piece, axes: Indices) -> Form:
    """Its part, ready to broadcast against an array that has those indices."""
    form: Form = piece.part
    indices = piece.indices
    pairs = zip(indices[::-1], axes[::-1], strict=False)
    if len(indices) <= len(axes) and all(own in (UNIT, wanted) for own, wanted in pairs):
        return form
    if UNIT in indices:
        form = subscript(form, [0 if index == UNIT else slice(None) for index in indices])
        indices = tuple(index for index in indices if index != UNIT)
    order = tuple(indices.index(index) for index in axes if index in indices)
    plain = tuple(range(len(order)))
    if order != plain and order == (*plain[:-2], *plain[:-3:-1]):
        form = form if piece.atom and piece.atom.symmetry > 0 else transposed(form, len(order))
    elif order != plain:
        form = Call("transpose", [form, order])
    first = next((place for place, index in enumerate(axes) if index in indices), len(axes))
    key = [slice(None) if index in indices else None for index in axes[first:]]
    form = subscript(form, key)
    return form if isinstance(form, Part) else Part(form, len(key))


def _raised(form: Form, power: int | Fraction) -> Form:
    if power in (1, Fraction(1, 2)):
        return form if power == 1 else Call("sqrt", [form])
    above, below = Fraction(power).as_integer_ratio()
    is_short = 10**6 % below == 0
    exponent = above if below == 1 else float(power) if is_short else Operator("/", [above, below])
    return Operator("**", [form, exponent])


def _is_matrix_product(form: Form) -> bool:
    return isinstance(form, Part) and isinstance(form.form, Operator) and form.form.symbol == "@"


def _multiplied(forms: Sequence[Form], scalars: int, is_negative: bool = False) -> Form:
    """The first so many are scalars."""
    result, *others = forms or [1]
    if is_negative:
        result = Operator("-", [result], _is_matrix_product(result))
    for place, form in enumerate(others, 1):
        result = Operator("*", [result, form], place == scalars and _is_matrix_product(form))
    return result


def _with_means(number: Number, pieces: list[Piece]) -> tuple[Number, list[Piece]]:
    for place, piece in enumerate(pieces):
        if not isinstance(part := piece.part, Sum) or part.name or piece.power % 1:
            continue
        left, others = number, [*pieces]
        for count in part.counts:
            found = [x for x in others if x.kind is Kind.LENGTH and x.atom and x.atom.size == count]
            if isinstance(count, int) and piece.power == 1 and isinstance(left, Fraction):
                if left.denominator % count:
                    break
                left *= count
            elif found and found[0].power / piece.power <= -1:
                others[others.index(found[0])] = replace(
                    found[0], power=found[0].power + piece.power
                )
            else:
                break
        else:
            number, pieces = left, others
            pieces[place] = replace(piece, part=part.mean)
    return number, [piece for piece in pieces if piece.power]


def _as_matrix(pieces: list[Piece], axes: Indices) -> list[Piece]:
    """Vectors make a diagonal matrix with an identity, or an outer product with each other."""
    pair = axes[-2:]
    rows, columns = ([x for x in pieces if x.indices == (at,) and x.power > 0] for at in pair)
    if eye := next((x for x in pieces if x.kind is Kind.DELTA and x.axes == set(pair)), None):
        taken = [x for x in pieces if x.indices in (pair[:1], pair[1:])]
        if not taken:
            return pieces
        form, taken = Call("diag", [product(1, taken, taken[0].indices)]), [eye, *taken]
    elif rows and columns:
        sides = [product(1, *side) for side in ((rows, pair[:1]), (columns, pair[1:]))]
        if sides[0] is sides[1] and isinstance(sides[0], Part) and rows[0].links:
            sides[0].hint = "a"
        form, taken = Call("outer", sides), rows + columns
    else:
        return pieces
    return [Piece(Part(form, 2), pair, ()), *(x for x in pieces if x not in taken)]


def _in_triangle(pieces: list[Piece], axes: Indices) -> list[Piece]:
    for mask in pieces:
        if mask.kind not in (Kind.TRIANGLE, Kind.HALF) or mask.axes != set(axes[-2:]):
            continue
        rest = [x for x in pieces if x is not mask and x.axes]
        is_half, is_lower = mask.kind is Kind.HALF, mask.indices == axes[-2:]
        if not mask.axes <= {at for x in rest for at in x.axes} or (is_half and len(axes) > 2):
            continue
        assert mask.atom
        inside = Part(product(1, rest, axes), len(axes))
        offset = [mask.atom.size if is_lower else -mask.atom.size] if mask.atom.size else []
        form: Form = Call("tril" if is_lower else "triu", [inside, *offset])  # type: ignore[list-item]
        if is_half:
            inside.hint = "t" if inside.width > 8 else ""
            diagonal = Call("diag", [Part(Call("diag", [inside]), 1)])
            form = Operator("-", [form, Operator("/", [diagonal, 2])])
        return [*(x for x in pieces if not x.axes), Piece(Part(form, len(axes)), axes, ())]
    return pieces


def condition(masks: Sequence[Piece], axes: Indices) -> Form:
    forms = (aligned(mask, axes) for mask in masks)
    return functools.reduce(lambda left, right: Operator("&", [left, right]), forms)


def is_complement(atom: Atom | None) -> bool:
    return bool(atom and atom.opposite and atom.opposite < atom)


def product(number: Number, pieces: Sequence[Piece], axes: Indices) -> Form:
    """A number times pieces, to broadcast against an array that has those indices."""
    if masks := [piece for piece in pieces if piece.kind is Kind.MASK]:
        # What the mask leaves out may be NaN, so it is no product.
        sides = [product(number, [x for x in pieces if x not in masks], axes), 0]
        if len(masks) == 1 and is_complement(atom := masks[0].atom) and atom and atom.opposite:
            masks, sides = [replace(masks[0], part=atom.opposite.part)], sides[::-1]
        return Call("where", [condition(masks, axes), *sides])
    number, rest = _with_means(number, list(pieces))
    if len(axes) > 1:
        rest = _as_matrix(_in_triangle(rest, axes), axes)
    rest.sort(
        key=lambda x: (bool(x.axes), not x.links, x.part.width > 12, x.kind is not Kind.LENGTH)
    )
    above, below = map(list, spelled(abs(number), is_alone=not rest))
    scalars = len(above) + sum(not piece.axes and piece.power > 0 for piece in rest)
    for piece in rest:
        side, power = above if piece.power > 0 else below, size_of(piece.power)
        if power == Fraction(1, 2):
            root = Part(_raised(piece.part, power), piece.part.ndim)
            piece, power = replace(piece, part=root), 1
        side.append(_raised(aligned(piece, axes), power))
    form = _multiplied(above, scalars, number < 0)
    return Operator("/", [form, _multiplied(below, 0)]) if below else form
