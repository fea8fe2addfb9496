"""Arithmetic on polynomials, and the atoms that it needs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from symgrad.core import sizes
from symgrad.core.sizes import Shape, Size
from symgrad.printing.algebra.monomials import (
    UNIT,
    Atom,
    Factor,
    Kind,
    Monomial,
    Number,
    Polynomial,
    Reduction,
    canonical,
    components,
    free_lengths,
    index_lengths,
    is_whole,
    scaled,
    total,
)
from symgrad.printing.algebra.numbers import bounded
from symgrad.printing.algebra.writing import Writer
from symgrad.printing.forms import Call, Form, Operator, Part

ONE: Polynomial = {(): 1}
_MOST_FACTORS = 12  # A longer product becomes an atom, so that no step takes long.
_SIGNS = {"floor_divide": "//", "remainder": "%", "less": "<"}
_IDENTITY_WIDTH = 30  # So that diag(x) is not split into x and an identity.
_CALL_WIDTH = 20
_LENGTH_WIDTH = 5  # A length reads as one word, however it is spelled.


def key_of(polynomial: Polynomial) -> Hashable:
    return frozenset(polynomial.items())


def whole(atom: Atom) -> Polynomial:
    """An atom along its own axes."""
    indices = tuple(UNIT if n == 1 else axis for axis, n in enumerate(atom.shape))
    return {(Factor(atom, indices),): 1}


def lone_factor(polynomial: Polynomial) -> Factor | None:
    """The atom with its indices, if the polynomial is nothing more."""
    if len(polynomial) != 1:
        return None
    ((monomial, number),) = polynomial.items()
    is_lone = number == 1 and len(monomial) == 1 and monomial[0].power == 1
    return monomial[0] if is_lone and min(monomial[0].indices, default=0) >= 0 else None


def _shifted(monomial: Monomial, count: int) -> list[Factor]:
    """With its summed indices after so many others."""
    names = {index: index - count for index in index_lengths(monomial) if index < 0}
    return [factor.renamed(names) for factor in monomial] if names and count else [*monomial]


def _summed_count(factors: Sequence[Factor]) -> int:
    return -min(0, *(min(factor.indices, default=0) for factor in factors), 0)


class Algebra:
    """Makes each atom once. `symbol_form` writes a symbol of a size."""

    def __init__(self, symbol_form: Callable[[sizes.Atom], Form]) -> None:
        self.symbol_form, self.writer = symbol_form, Writer()
        self.atoms: dict[object, Atom] = {}
        self.budget = 0  # The terms that a search may still work out.

    def atom(self, key: object, form: Callable[[], Form], shape: Shape, **traits: Any) -> Atom:
        if key not in self.atoms:
            made = form()
            part = made if isinstance(made, Part) else Part(made, len(shape))
            if part is not made and isinstance(made, Call):  # If it is long, it will have a name.
                part.width = min(part.width, _CALL_WIDTH)
            self.atoms[key] = Atom(part, shape, **traits)
        return self.atoms[key]

    def length(self, size: Size) -> Polynomial:
        """A single term."""
        terms = [self._of_term(*term) for term in sizes.ordered_terms(size)]
        if len(terms) < 2:
            return total(*terms)
        both = total(*terms)
        atom = self.atom(size, lambda: self.writer.polynomial(both, ()), (), kind=Kind.LENGTH)
        atom.size, atom.definition = size, both
        return whole(atom)

    def _of_term(self, symbols: sizes.Monomial, number: int) -> Polynomial:
        def form(symbol: sizes.Atom) -> Form:
            if not isinstance(symbol, sizes.Operation):
                part = Part(self.symbol_form(symbol))
                part.width = min(part.width, _LENGTH_WIDTH)
                return part
            name, *operands = symbol.operands
            forms = [*map(self.size_form, operands)]
            return Operator(_SIGNS[name], forms) if name in _SIGNS else Call(name, forms)

        atoms = (
            self.atom(x, functools.partial(form, x), (), kind=Kind.LENGTH, size=sizes.from_atom(x))
            for x in symbols
        )
        return self.term(number, [*map(Factor, atoms)])

    def size_form(self, size: Size) -> Form:
        return size if isinstance(size, int) else self.writer.polynomial(self.length(size), ())

    def delta(self, size: Size, first: int, second: int) -> Polynomial:
        def form() -> Form:
            return Call("eye", [self.size_form(size)])

        atom = self.atom((Kind.DELTA, size), form, (size, size), kind=Kind.DELTA, symmetry=1)
        atom.part.width = _IDENTITY_WIDTH
        return {(Factor(atom, (first, second)),): 1}

    def term(
        self, number: Number, factors: Sequence[Factor], summed: Mapping[int, Size] | None = None
    ) -> Polynomial:
        """A product, simplified. A sum that leaves a scalar becomes an atom."""
        self.budget -= 1
        reduced = Reduction(factors, summed or {})
        number, factors = number * reduced.number, reduced.factors
        if not number:
            return {}
        if reduced.deltas:
            deltas = [x for item in reduced.deltas for x in next(iter(self.delta(*item)))]
            return self.term(number, [*factors, *deltas], reduced.summed)
        kept: list[Factor] = []
        for group in components(factors):
            indices = index_lengths(group)
            if indices and max(indices) < 0:
                sign, factor = self._closed(group)
                number, group = number * sign, [factor]
            kept += group
        for count in reduced.counts:
            for monomial, own in self.length(count).items() or [((), 0)]:
                number, kept = number * own, [*kept, *monomial]
        sign, monomial = canonical(kept)
        return {monomial: bounded(sign * number)} if number else {}

    def _closed(self, factors: Sequence[Factor]) -> tuple[Number, Factor]:
        sign, monomial = canonical(factors)
        (((factor,), number),) = self.as_atom({monomial: 1}).items()
        return sign * number, factor

    def as_atom(self, polynomial: Polynomial) -> Polynomial:
        """In brackets. The atom may be one that is known, with another sign or transposed."""
        if lone_factor(polynomial):
            return polynomial
        lengths = free_lengths(polynomial)
        orders = [(*lengths,)]
        orders += [(*orders[0][:-2], *orders[0][:-3:-1])] if len(lengths) > 1 else []
        options = [renumbered(polynomial, order) for order in orders]
        for order, own in zip(orders, options, strict=True):
            for sign in (1, -1):
                if atom := self.atoms.get(key_of(scaled(own, sign))):
                    return self.term(sign, [Factor(atom, order)])
        axes = tuple(range(len(lengths)))
        parts = [self.writer.polynomial(own, axes) for own in options]
        parts = [x if isinstance(x, Part) else Part(x, len(axes)) for x in parts]
        best = min(range(len(parts)), key=lambda at: parts[at].width + 2 * at)  # type: ignore[union-attr]
        shape = tuple(map(lengths.__getitem__, orders[best]))
        symmetry = next((s for s in (1, -1) if options[1:] == [scaled(options[0], s)]), 0)
        traits = {"definition": options[best], "symmetry": symmetry}
        atom = self.atom(key_of(options[best]), lambda: parts[best], shape, **traits)
        return {(Factor(atom, orders[best]),): 1}

    def renamed(self, polynomial: Polynomial, names: Mapping[int, int]) -> Polynomial:
        if all(old == new for old, new in names.items()):
            return polynomial
        terms = polynomial.items()
        return total(*(self.term(n, [x.renamed(names) for x in monomial]) for monomial, n in terms))

    def expanded_product(self, left: Polynomial, right: Polynomial) -> Polynomial:
        return total(
            *(
                self.term(a * b, [*first, *_shifted(second, _summed_count(first))])
                for first, a in left.items()
                for second, b in right.items()
            )
        )

    def summed(self, polynomial: Polynomial, lengths: Mapping[int, Size]) -> Polynomial:
        names = {index: ~place for place, index in enumerate(lengths)}
        summed = {names[index]: length for index, length in lengths.items()}
        terms = ((_shifted(monomial, len(names)), n) for monomial, n in polynomial.items())
        return total(*(self.term(n, [x.renamed(names) for x in own], summed) for own, n in terms))

    def with_sums_closed(self, term: Polynomial, touching: set[int] | None = None) -> Polynomial:
        """A term in which each sum is an atom, or each that has one of those indices."""
        for monomial, number in term.items():
            kept: list[Factor] = []
            for group in components(monomial):
                indices = index_lengths(group)
                if min(indices, default=0) < 0 and (touching is None or touching & {*indices}):
                    sign, factor = self._closed(group)
                    number, group = number * sign, [factor]
                kept += group
            term = self.term(number, kept)
        return self.as_atom(term) if any(len(x) > _MOST_FACTORS for x in term) else term

    def power(self, term: Polynomial, exponent: int | Fraction) -> Polynomial:
        if exponent in (0, 1) or (not term and exponent > 0):
            return term if exponent else ONE
        monomial, number = next(iter(self.with_sums_closed(term).items()), ((), 0))
        if is_whole(exponent) and number and not (exponent < 0 and _has_mask(monomial)):
            value = (number if isinstance(number, float) else Fraction(number)) ** int(exponent)
            return self.term(
                bounded(value), [x._replace(power=x.power * exponent) for x in monomial]
            )
        if not monomial and number > 0:
            return {(): float(number) ** float(exponent)}
        # A root of a product or of a square is not the product of the roots.
        is_plain = number == 1 and len(monomial) == 1 and monomial[0].power % 2
        if not is_plain or _has_mask(monomial):
            monomial = (self._fresh_atom(term),)
        return self.term(1, [x._replace(power=x.power * exponent) for x in monomial])

    def _fresh_atom(self, term: Polynomial) -> Factor:
        """One that is the term itself, and never its negative."""
        lengths = free_lengths(term)
        own, axes = renumbered(term, (*lengths,)), tuple(range(len(lengths)))
        key, shape = ("exactly", key_of(own)), (*lengths.values(),)
        atom = self.atom(key, lambda: self.writer.polynomial(own, axes), shape, definition=own)
        return Factor(atom, (*lengths,))


def _has_mask(monomial: Monomial) -> bool:
    return any(x.atom.kind in (Kind.DELTA, Kind.MASK, Kind.TRIANGLE) for x in monomial)


def renumbered(polynomial: Polynomial, order: Sequence[int]) -> Polynomial:
    """With those indices as 0, 1 and so on, and nothing simplified."""
    names = {old: new for new, old in enumerate(order)}
    terms = ((canonical([x.renamed(names) for x in own]), n) for own, n in polynomial.items())
    return {monomial: sign * number for (sign, monomial), number in terms}
