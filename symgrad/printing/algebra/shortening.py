"""Looks for the shortest way to arrange a polynomial, by opening brackets and taking out factors.

The search is greedy, and ends when its budget is spent.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from fractions import Fraction

from symgrad.core import sizes
from symgrad.printing.algebra.monomials import (
    Atom,
    Factor,
    Kind,
    Monomial,
    Number,
    Polynomial,
    canonical,
    free_lengths,
    index_lengths,
    is_whole,
    scaled,
    size_of,
    total,
)
from symgrad.printing.algebra.polynomials import Algebra, key_of
from symgrad.printing.forms import Form, width

_MOST_TERMS, _LEVELS, _FACTORS_TRIED = 16, 3, 2
_LEAST_GAIN = 3  # For less, the brackets stay as the user or the rule had them.


class Shortener(Algebra):
    def __init__(self, symbol_form: Callable[[sizes.Atom], Form]) -> None:
        super().__init__(symbol_form)
        self._widths: dict[Hashable, int] = {}
        self._shortest: dict[Hashable, Polynomial] = {}

    def width(self, polynomial: Polynomial) -> int:
        if (key := key_of(polynomial)) not in self._widths:
            self.budget -= len(polynomial)
            form = self.writer.polynomial(polynomial, (*free_lengths(polynomial),))
            self._widths[key] = width(form)
        return self._widths[key]

    def grouped(self, polynomial: Polynomial) -> Polynomial:
        """As one term, or none."""
        return self._bracketed(self.shortest(polynomial) if len(polynomial) > 1 else polynomial)

    def _bracketed(self, polynomial: Polynomial) -> Polynomial:
        if len(polynomial) < 2:
            return polynomial
        least: Number = min(map(size_of, polynomial.values()))
        is_common = all(is_whole(number / least) for number in polynomial.values())
        content = least if is_common and 1 not in map(abs, polynomial.values()) else 1
        content *= -1 if all(number < 0 for number in polynomial.values()) else 1
        inner = {x: _quotient(number, content) for x, number in polynomial.items()}
        return scaled(self.as_atom(inner), content)

    def finished(self, polynomial: Polynomial) -> Polynomial:
        best = self.shortest(polynomial)
        return min(self._bracketed(best), best, key=self.width)

    def shortest(self, polynomial: Polynomial) -> Polynomial:
        if (key := key_of(polynomial)) in self._shortest or len(polynomial) > _MOST_TERMS:
            return self._shortest.get(key, polynomial)
        self._shortest[key] = polynomial  # For any search within this one that comes back to it.
        best = self._factored(polynomial)
        while self.budget > 0:
            options = [(self._factored(x), x) for x in self._alternatives(polynomial)]
            found, source = min(options, key=lambda x: self.width(x[0]), default=(best, best))
            if not options or self.width(found) > self.width(best) - _LEAST_GAIN:
                break
            best, polynomial = found, source
        self._shortest[key] = best
        return best

    def _alternatives(self, polynomial: Polynomial) -> Iterator[Polynomial]:
        def opened() -> Iterator[Polynomial]:
            atoms = dict.fromkeys(x.atom for own in polynomial for x in own if _opens(x))
            for atom in atoms if len(atoms) > 1 else ():
                yield self.opened(polynomial, {atom}.__contains__)
            wide = polynomial
            for _ in range(_LEVELS if atoms else 0):
                yield (wide := self.opened(wide, lambda _: True))
            yield polynomial

        seen = {key_of(polynomial)}
        for option in itertools.chain(
            map(self._halves_joined, opened()), self._over_one(polynomial)
        ):
            if self.budget <= 0:
                return
            if key_of(option) not in seen and len(option) <= _MOST_TERMS:
                seen.add(key_of(option))
                yield option

    def opened(self, polynomial: Polynomial, is_chosen: Callable[[Atom], bool]) -> Polynomial:
        """With some atoms replaced by their definitions, unless that makes very many terms."""
        terms: list[Polynomial] = []
        for monomial, number in polynomial.items():
            terms.append(self._opened_term(monomial, number, is_chosen))
            if sum(map(len, terms)) > 4 * _MOST_TERMS:
                return polynomial
        return total(*terms)

    def _opened_term(
        self, monomial: Monomial, number: Number, is_chosen: Callable[[Atom], bool]
    ) -> Polynomial:
        chosen = [factor for factor in monomial if _opens(factor) and is_chosen(factor.atom)]
        if not chosen:
            return {monomial: number}
        lengths = index_lengths(monomial)
        names = {index: _spare(lengths) + ~index for index in lengths if index < 0}
        result = self.term(number, [x.renamed(names) for x in monomial if x not in chosen])
        for atom, indices, power in (factor.renamed(names) for factor in chosen):
            assert atom.definition is not None
            inner = atom.definition
            if not atom.shape and len(inner) == 1 and power == 1:  # A sum, whose terms may cancel.
                inner = self.opened(inner, lambda _: True)
            inner = self.renamed(inner, dict(enumerate(indices)))
            if len(inner) == 1 and power != 1:
                inner, power = self.power(inner, power), 1
            for _ in range(int(power)):
                if len(result) * len(inner) > 4 * _MOST_TERMS:
                    return {monomial: number}
                result = self.expanded_product(result, inner)
        return self.summed(result, {new: lengths[old] for old, new in names.items()})

    def _halves_joined(self, polynomial: Polynomial) -> Polynomial:
        """The terms of a sum over the lower half of a matrix, with those over the upper half."""
        for monomial, number in polynomial.items():
            for half in (x for x in monomial if x.atom.kind is Kind.HALF and x.power == 1):
                others = [factor for factor in monomial if factor is not half]
                sign, twin = canonical([*others, half._replace(indices=half.indices[::-1])])
                if twin != monomial and polynomial.get(twin) == sign * number:
                    summed = {at: n for at, n in index_lengths(monomial).items() if at < 0}
                    rest = {x: n for x, n in polynomial.items() if x not in (monomial, twin)}
                    return self._halves_joined(total(rest, self.term(number, others, summed)))
        return polynomial

    def _over_one(self, polynomial: Polynomial) -> Iterator[Polynomial]:
        """With its fractions joined."""
        lowest: dict[Factor, int | Fraction] = {}
        for factor in itertools.chain.from_iterable(polynomial):
            if factor.power < 0 and _is_free(factor):
                base = factor._replace(power=1)
                lowest[base] = min(lowest.get(base, 0), factor.power)
        masks = (x for own in polynomial for x in own if x.atom.kind is Kind.MASK)
        if lowest and 1 < len(polynomial) <= 4 and not any(masks):
            joined = self._pulled(polynomial, [x._replace(power=n) for x, n in lowest.items()])
            above = (
                y for own in joined for x in own if x.power > 0 for y in x.atom.definition or ()
            )
            # Not if that only repeats the divisors above the bar.
            if lowest.keys().isdisjoint(x._replace(power=1) for own in above for x in own):
                yield joined

    def _pulled(self, polynomial: Polynomial, common: list[Factor]) -> Polynomial:
        masks = [factor for factor in common if factor.atom.kind in _MASKS]  # With no inverse.
        inverse = self.term(1, [x._replace(power=-x.power) for x in common if x not in masks])
        polynomial = {tuple(x for x in own if x not in masks): n for own, n in polynomial.items()}
        inner = self.grouped(self.expanded_product(polynomial, inverse))
        return self.expanded_product(self.term(1, common), inner)

    def _factored(self, polynomial: Polynomial) -> Polynomial:
        best = polynomial
        if len(polynomial) < 2:
            return best
        for (pattern, _), members in _shared(polynomial)[:_FACTORS_TRIED]:
            if self.budget <= 0:
                break
            chosen = {monomial: polynomial[monomial] for monomial in members}
            rest = {x: number for x, number in polynomial.items() if x not in members}
            if _is_free(pattern):
                pulled = self._pulled(chosen, _common(chosen))
            else:
                pulled = self._pulled_from_sums(chosen, pattern, members)
            option = total(pulled, self._factored(rest))
            if self.width(option) < self.width(best) + (not rest):
                best = option
        return best

    def _pulled_from_sums(
        self, polynomial: Polynomial, pattern: Factor, members: dict[Monomial, Factor]
    ) -> Polynomial:
        """As A @ x + A @ y becomes A @ (x + y)."""
        spare = _spare(free_lengths(polynomial))
        outer = pattern.renamed({index: spare + ~index for index in pattern.indices if index < 0})
        terms = []
        for monomial, factor in members.items():
            names = dict(zip(factor.indices, outer.indices, strict=True))
            others = [x.renamed(names) for x in monomial if x is not factor]
            terms.append(self.term(polynomial[monomial], others))
        ranks = (len(factor.indices) for monomial in polynomial for factor in monomial)
        if len(free_lengths(inner := total(*terms))) > max(2, *ranks):
            return polynomial  # An array of more axes is never easier to read.
        product = self.expanded_product({(outer,): 1}, self.grouped(inner))
        return self.summed(
            product, {at: n for at, n in index_lengths([outer]).items() if at >= spare}
        )


_MASKS = (Kind.DELTA, Kind.MASK, Kind.TRIANGLE)


def _quotient(number: Number, divisor: Number) -> Number:
    return number if divisor == 1 else round(number / divisor) if divisor != -1 else -number


def _spare(lengths: dict[int, sizes.Size]) -> int:
    return max(lengths, default=0) + 1 if max(lengths, default=0) >= 0 else 0


def _is_free(factor: Factor) -> bool:
    return min(factor.indices, default=0) >= 0


def _opens(factor: Factor) -> bool:
    definition = factor.atom.definition
    if definition is None or factor.atom.is_sealed or not is_whole(factor.power):
        return False
    is_sum = len(definition) == 1 and any(not _is_free(x) for own in definition for x in own)
    return factor.power == 1 if is_sum else len(definition) < 2 or 0 < factor.power <= 2


def _movable(monomial: Monomial) -> Iterator[Factor]:
    """Beside a mask, only what is never NaN can be taken out."""
    is_masked = any(factor.atom.kind is Kind.MASK for factor in monomial)
    for factor in monomial:
        is_plain = factor.atom.part.width < 5 and factor.power > 0 and is_whole(factor.power)
        if not is_masked or (is_plain and factor.atom.kind is not Kind.MASK):
            yield factor


def _shared(polynomial: Polynomial) -> list[tuple[tuple[Factor, bool], dict[Monomial, Factor]]]:
    """Factors that several terms have, with those terms. Those that save the most come first."""
    found: dict[tuple[Factor, bool], dict[Monomial, Factor]] = defaultdict(dict)
    for monomial in polynomial:
        for factor in _movable(monomial):
            summed = dict.fromkeys(index for index in factor.indices if index < 0)
            pattern = factor.renamed({old: ~new for new, old in enumerate(summed)})
            key = pattern if summed else factor._replace(power=1), factor.power > 0
            found[key].setdefault(monomial, factor)
    best = sorted(found.items(), key=lambda x: (1 - len(x[1])) * (x[0][0].atom.part.width + 3))
    distinct = {(frozenset(x[1]), _is_free(x[0][0])): x for x in reversed(best) if len(x[1]) > 1}
    return [item for item in best if any(item is other for other in distinct.values())]


def _common(polynomial: Polynomial) -> list[Factor]:
    """The free factors of all the terms. Each has the least power that any has."""
    tables = [{x[:2]: x.power for x in _movable(own) if _is_free(x)} for own in polynomial]
    powers = {key: [table.get(key, 0) for table in tables] for key in tables[0]}
    return [
        Factor(*key, min(x, key=size_of)) for key, x in powers.items() if min(x) > 0 or max(x) < 0
    ]
