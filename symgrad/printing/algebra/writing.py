"""Writes a polynomial in matrix notation. Each summed index becomes a product, a sum or a trace."""

from __future__ import annotations

import functools
import string
from collections.abc import Mapping, Sequence
from dataclasses import replace

from symgrad.core.sizes import Size
from symgrad.printing.algebra.monomials import (
    UNIT,
    Atom,
    Factor,
    Indices,
    Kind,
    Monomial,
    Number,
    Polynomial,
    canonical,
    index_lengths,
)
from symgrad.printing.algebra.pieces import (
    Piece,
    Sum,
    aligned,
    condition,
    is_complement,
    product,
    transposed,
)
from symgrad.printing.forms import Call, Form, Operator, Part, Subscript, width


def _factors(pieces: Sequence[Piece]) -> list[Factor]:
    return [factor for piece in pieces for factor in piece.factors]


def _indices(pieces: Sequence[Piece]) -> Indices:
    """In the order of the piece that has the most."""
    ordered = sorted(pieces, key=lambda piece: -len(piece.axes))
    return tuple(dict.fromkeys(at for x in ordered for at in x.indices if at != UNIT))


def _key(factors: Sequence[Factor], indices: Indices) -> tuple[int, Monomial]:
    return canonical([x.renamed({old: new for new, old in enumerate(indices)}) for x in factors])


class Writer:
    """`parts` holds what each monomial has been written as, so that equal ones can be named."""

    def __init__(self) -> None:
        self.parts: dict[tuple[int, Monomial], Part] = {}
        self._pieces: dict[tuple[Monomial, Indices], list[Piece]] = {}

    def polynomial(self, polynomial: Polynomial, axes: Indices) -> Form:
        """To broadcast against an array that has those indices."""
        terms: list[tuple[bool, Form]] = []
        plain, choices = {}, dict[Factor, tuple[Polynomial, Polynomial]]()
        for monomial, number in polynomial.items():
            masks = [
                x for x in monomial if x.atom.kind is Kind.MASK and min(x.indices, default=0) >= 0
            ]
            if not masks or len(polynomial) == 1:
                plain[monomial] = number
                continue
            mask, is_second = masks[0], is_complement(masks[0].atom)
            key = mask._replace(atom=mask.atom.opposite) if is_second else mask  # type: ignore[arg-type]
            sides = choices.setdefault(key, ({}, {}))
            sides[is_second][tuple(x for x in monomial if x is not mask)] = number
        for mask, sides in choices.items():
            forms = [self.polynomial(side, axes) for side in sides]
            terms.append((False, Call("where", [aligned(Piece.of(mask), axes), *forms])))
        places: dict[tuple[Atom, ...], int] = {}

        def order(term: tuple[Monomial, Number]) -> tuple[object, ...]:
            """As they came, but a term before its transpose, and a negative number last."""
            place = places.setdefault(tuple(x.atom for x in term[0]), len(places))
            return not term[0] and term[1] < 0, place, width(self._term(1, term[0], axes))

        ordered = sorted(plain.items(), key=order)
        if ordered and ordered[0][1] < 0 and not terms:
            ordered.sort(key=lambda term: term[1] < 0)
        for monomial, number in ordered:
            terms.append((number < 0, self._term(abs(number) if terms else number, monomial, axes)))
        result = terms[0][1] if terms else 0
        for is_negative, form in terms[1:]:
            result = Operator("-" if is_negative else "+", [result, form])
        return result

    def truth(self, polynomial: Polynomial, axes: Indices) -> Form:
        """As bools, if it is 1 or 0 everywhere."""
        factors = [factor for monomial in polynomial for factor in monomial]
        if not factors:
            return bool(polynomial)
        if len(polynomial) == 1 and all(factor.atom.kind is Kind.MASK for factor in factors):
            return condition([*map(self._of, factors)], axes)
        return Operator(">", [self.polynomial(polynomial, axes), 0])

    def _term(self, number: Number, monomial: Monomial, axes: Indices) -> Form:
        if (monomial, axes) not in self._pieces:
            self._pieces[monomial, axes] = self._summed(monomial, axes)
        return product(number, self._pieces[monomial, axes], axes)

    def _summed(self, monomial: Monomial, axes: Indices) -> list[Piece]:
        """Pieces that have no index left to sum over."""
        pieces, lengths = [self._of(factor) for factor in monomial], index_lengths(monomial)

        def awkwardness(index: int) -> tuple[int, ...]:
            group = [piece for piece in pieces if index in piece.indices]
            return (
                max(len(_indices(group)), 2),
                min(len(x.axes) for x in group),
                any(x.links for x in group),
            )

        while summed := [index for index in _indices(pieces) if index < 0]:
            index = min(summed, key=awkwardness)
            group = [piece for piece in pieces if index in piece.indices]
            others = [piece for piece in pieces if index not in piece.indices]
            order = [*axes, *_indices(group)]
            ends = sorted(set(_indices(group)) - {index}, key=order.index)
            made = self._contracted(group, index, tuple(ends), _indices(others), lengths)
            pieces = [*others, self._known(made)]
        return pieces

    def _of(self, factor: Factor) -> Piece:
        """An index that an atom has twice takes a diagonal."""
        piece = Piece.of(factor)
        while len(piece.axes) < len(piece.indices) - piece.indices.count(UNIT):
            indices = piece.indices
            twice = next(at for at in indices if at != UNIT and indices.count(at) > 1)
            places = [place for place, at in enumerate(indices) if at == twice][:2]
            form = Call("diag", [piece.part])
            if len(indices) > 2:
                form = Call("diagonal", [piece.part, 0, *places])
            indices = (*(at for place, at in enumerate(indices) if place not in places), twice)
            piece = Piece(Part(form, len(indices)), indices, [factor], factor.power)
        return piece

    def _known(self, piece: Piece) -> Piece:
        """With the part that the same product had before, in this orientation or in one named."""
        turned = self.parts.get(_key(piece.factors, piece.indices[::-1]))
        if turned and turned.name:
            return Piece(turned, piece.indices[::-1], piece.factors)
        part = self.parts.setdefault(_key(piece.factors, piece.indices), piece.part)
        return replace(piece, part=part, links=() if part.name else piece.links)

    def _joined(self, pieces: Sequence[Piece], axes: Indices) -> Piece:
        if len(pieces) == 1 and pieces[0].power == 1 and UNIT not in pieces[0].indices:
            return pieces[0]
        squeezed = [_squeezed(piece) for piece in pieces]
        return Piece(Part(product(1, squeezed, axes), len(axes)), axes, _factors(pieces))

    def _contracted(
        self, group: list[Piece], index: int, ends: Indices, needed: Indices,
        lengths: Mapping[int, Size],
    ) -> Piece:  # fmt: skip
        """The sum over an index. `ends` are the group's others. Some are still `needed`."""
        vectors = [piece for piece in group if len(piece.axes) == 1]
        sides = [[x for x in group if x.axes == {index, end}] for end in ends]
        are_matrices = len(vectors) + sum(map(len, sides)) == len(group) and len(ends) <= 2
        is_closed = [end < 0 and end not in needed for end in ends]
        has_mask = any(piece.kind is Kind.MASK for piece in group)
        if are_matrices and len(ends) == 2:
            left, right = (self._joined(side, _indices(side)) for side in sides)
            diagonal = vectors and Part(Call("diag", [self._joined(vectors, (index,)).part]), 2)
            middle = [Piece(diagonal, (index, index), _factors(vectors))] if diagonal else []
            return _chain([left, *middle, right], ends)
        if are_matrices and len(ends) == 1 and vectors:
            matrix = self._joined(sides[0], _indices(sides[0]))
            return _chain([matrix, self._joined(vectors, (index,))], ends)
        is_pair = len(group) == 2 and all(x.power == 1 for x in group) and not has_mask
        are_short = any(x.atom for x in group) and all(x.part.width < 8 for x in group)
        if is_pair and not ends and (are_short or any(piece.links for piece in group)):
            pair = [*map(_squeezed, group)]
            return min(_chain(pair, ()), _chain(pair[::-1], ()), key=lambda x: x.part.width)
        if is_pair and are_matrices and is_closed == [True] and _are_a_cycle(*group):
            ways = (_links(a, ends[0]) + _links(b, index) for a, b in (group, group[::-1]))
            form = Call("trace", [min((_product_form(x, ends[0]) for x in ways), key=width)])
            return Piece(Part(form), (), _factors(group))
        summed = (index, *(end for end, closed in zip(ends, is_closed, strict=True) if closed))
        return self._of_any_rank(group, summed, tuple(x for x in ends if x not in summed), lengths)

    def _of_any_rank(
        self, group: list[Piece], summed: Indices, ends: Indices, lengths: Mapping[int, Size]
    ) -> Piece:
        axes, group = _indices(group), [_squeezed(piece) for piece in group]
        if any(len(piece.axes) == len(axes) for piece in group):
            places = tuple(place for place, index in enumerate(axes) if index in summed)
            kept = tuple(index for index in axes if index not in summed)
            keywords = {"axis": places[0] if len(places) == 1 else places} if kept else {}
            inside = group[0].part if _is_bare_mask(group) else product(1, group, axes)
            call = Call("sum", [Part(inside, len(axes))], keywords)
            if (
                not kept
                and isinstance(inside, Part)
                and getattr(inside.form, "function", 0) == "diag"
            ):
                return Piece(Part(Call("trace", inside.form.arguments)), (), _factors(group))  # type: ignore[union-attr]
            return Piece(
                Sum(call, len(kept), tuple(map(lengths.__getitem__, summed))), kept, _factors(group)
            )
        operands = [
            self._joined(same, same[0].indices)
            for shared in dict.fromkeys(piece.axes for piece in group)
            if (same := [piece for piece in group if piece.axes == shared])
        ]
        form = _stacked_product(operands, summed, ends) or _einsum(operands, ends)
        return Piece(Part(form, len(ends)), ends, _factors(group))


def _is_bare_mask(group: Sequence[Piece]) -> bool:
    return len(group) == 1 and group[0].kind is Kind.MASK


def _squeezed(piece: Piece) -> Piece:
    if UNIT not in piece.indices:
        return piece
    indices = tuple(index for index in piece.indices if index != UNIT)
    form = Subscript(piece.part, [0 if at == UNIT else slice(None) for at in piece.indices])
    return replace(piece, part=Part(form, len(indices)), indices=indices)


def _are_a_cycle(left: Piece, right: Piece) -> bool:
    is_turned = left.indices != right.indices or any(
        x.atom and x.atom.symmetry for x in (left, right)
    )
    return UNIT not in left.indices + right.indices and bool(left.links or right.links or is_turned)


def _links(piece: Piece, start: int | None) -> list[Piece]:
    """Its links, from the end that has that index. None is the end of a vector that has none."""
    links = list(piece.links or [piece])
    is_forward = piece.indices[0] == start if len(piece.indices) == 2 else start is not None
    return links if is_forward else links[::-1]


def _chain(pieces: Sequence[Piece], ends: Indices) -> Piece:
    """A matrix product, whose first piece has the first of the ends."""
    links, at = list[Piece](), ends[0] if ends else None
    for piece in pieces:
        links += _links(piece, at)
        at = next((index for index in piece.indices if index != at), at)
    return Piece(
        Part(_product_form(links, ends[0] if ends else None), len(ends)),
        ends,
        _factors(pieces),
        links=links,
    )


def _product_form(links: Sequence[Piece], start: int | None) -> Form:
    """An inverse before a vector is a solve."""
    turned, at = [], start
    for link in links:
        is_symmetric = len(link.indices) == 1 or (link.atom is not None and link.atom.symmetry > 0)
        turned.append(not is_symmetric and link.indices[0] != at)
        at = next((index for index in link.indices if index != at), at)
    steps, half = list(zip(links, turned, strict=True)), len(links) // 2
    mirrors = (
        x.part is y.part and (a != b or len(x.indices) == 1 or (x.atom and x.atom.symmetry > 0))
        for (x, a), (y, b) in zip(steps, steps[::-1], strict=True)
    )
    if start is None and half > 1 and len(links) == 2 * half and all(mirrors):
        return Operator("@", [Part(_with_solves(steps[half:]), 1, "a")] * 2)
    return _with_solves(steps)


def _with_solves(pending: list[tuple[Piece, bool]]) -> Form:
    """Each link comes with whether it is transposed."""
    forms, is_vector = list[Form](), len(pending[-1][0].indices) == 1
    while pending:
        link, is_turned = pending.pop()
        atom, inverted = link.atom, link.atom and link.atom.inverted
        if not (atom and inverted and forms and is_vector):
            forms.insert(0, Part(transposed(link.part), 2) if is_turned else link.part)
            continue
        factor, rest = atom.factor, _times(forms)
        if inverted.is_lower and not is_turned and pending and pending[-1][1]:
            factor = inverted if pending[-1][0].atom is atom and pending.pop() else None
        matrix = transposed(inverted.part) if is_turned else inverted.part
        form = (
            Call("cho_solve", [(factor.part, True), rest])
            if factor
            else Call("solve", [matrix, rest])
        )
        forms = [Part(form, 1)]
    return _times(forms)


def _times(forms: Sequence[Form]) -> Form:
    return functools.reduce(lambda left, right: Operator("@", [left, right]), forms)


def _stacked_product(operands: Sequence[Piece], summed: Indices, ends: Indices) -> Form:
    if len(operands) != 2 or len(summed) != 1 or len(ends) < 2:
        return None
    *batch, row, column = ends
    left, right = sorted(operands, key=lambda piece: row not in piece.axes)
    forms = []
    for piece, own in ((left, (row, *summed)), (right, (*summed, column))):
        if piece.axes not in ({*own}, {*batch, *own}):
            return None
        forms.append(aligned(piece, own if len(piece.axes) == 2 else (*batch, *own)))
    return Operator("@", forms)


def _einsum(operands: Sequence[Piece], ends: Indices) -> Form:
    indices = dict.fromkeys(index for piece in operands for index in piece.indices)
    letters = dict(zip(indices, string.ascii_lowercase[8:] + string.ascii_uppercase, strict=False))
    *given, result = (
        "".join(map(letters.__getitem__, x)) for x in (*(x.indices for x in operands), ends)
    )
    return Call("einsum", [f"{','.join(given)}->{result}", *(piece.part for piece in operands)])
