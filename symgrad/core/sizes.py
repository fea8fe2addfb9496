"""Symbolic integers: lengths, positions and the conditions on them.

A size is an int, or a polynomial over atoms, which keeps it in one canonical form.
"""

from __future__ import annotations

import itertools
import operator
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeAlias

# Sizes saturate here, so that no sum or product of them wraps around.
LIMIT = 2**61
# A sum of terms that are less than this stays clear of the limit.
LARGEST_EXACT_TERM = 2**56

_serials = itertools.count()
_NO_SYMBOLS: frozenset[Symbol] = frozenset()
_interned: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()


class Atom:
    """A term that is made once for its operands, so that equal atoms are one object."""

    __slots__ = ("__weakref__", "depth", "inner", "operands", "reads_data", "serial", "symbols")
    operands: tuple[Any, ...]
    inner: tuple[Atom, ...]  # The outermost atoms of the operands.
    symbols: frozenset[Symbol]
    serial: int
    depth: int
    reads_data: bool  # Whether it holds anything but symbols and operations on them.

    def __new__(cls, *operands: Any) -> Any:
        atom = _interned.get((cls, operands))
        if atom is None:
            atom = super().__new__(cls)
            atom.operands, atom.serial = operands, next(_serials)
            atom.inner = atoms_in(operands)
            symbols, depth, reads_data = _NO_SYMBOLS, 0, cls is not Operation
            for item in atom.inner:
                symbols = item.symbols if symbols <= item.symbols else symbols | item.symbols
                depth, reads_data = max(depth, item.depth), reads_data or item.reads_data
            atom.symbols, atom.depth, atom.reads_data = symbols, depth + 1, reads_data
            atom = _interned.setdefault((cls, operands), atom)
        return atom

    def rebuilt(self, operands: tuple[Any, ...]) -> Any:
        return type(self)(*operands)

    @property
    def never_negative(self) -> bool:
        return True


class Symbol(Atom):
    """An integer that is unknown until the function runs."""

    __slots__ = ("name", "signed")
    name: str
    signed: bool

    def __new__(cls, name: str, signed: bool) -> Self:
        atom = object.__new__(cls)
        atom.name, atom.signed, atom.reads_data = name, signed, False
        atom.operands = atom.inner = ()
        atom.serial, atom.depth, atom.symbols = next(_serials), 0, frozenset([atom])
        return atom

    @property
    def never_negative(self) -> bool:
        return not self.signed

    def __repr__(self) -> str:
        return self.name


class Operation(Atom):
    """One of `OPERATIONS`, by name, on two sizes."""

    __slots__ = ("_never_negative",)
    _never_negative: bool

    def rebuilt(self, operands: tuple[Any, ...]) -> Any:
        return OPERATIONS[operands[0]](*operands[1:])

    @property
    def never_negative(self) -> bool:
        return self._never_negative

    def __repr__(self) -> str:
        return f"{self.operands[0]}({self.operands[1]}, {self.operands[2]})"


Monomial: TypeAlias = tuple[Atom, ...]


class Polynomial:
    __slots__ = ("_hash", "atom", "inner", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms, self._hash = terms, hash(frozenset(terms.items()))
        self.inner: Monomial = tuple(itertools.chain.from_iterable(terms))
        # The atom, if this is nothing more.
        is_atom = len(self.inner) == 1 == len(terms) and terms[self.inner] == 1
        self.atom: Any = self.inner[0] if is_atom else None

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __bool__(self) -> bool:
        raise TypeError(f"{self} is unknown until the function runs")

    def __add__(self, other: Size) -> Size:
        if other == 0:
            return self
        terms = dict(self.terms)
        for monomial, coefficient in terms_of(other).items():
            terms[monomial] = terms.get(monomial, 0) + coefficient
        return from_terms(terms)

    def __mul__(self, other: Size) -> Size:
        if other == 1:
            return self
        terms: dict[Monomial, int] = {}
        for left, first in self.terms.items():
            for right, second in terms_of(other).items():
                monomial = tuple(sorted(left + right, key=_serial)) if right else left
                terms[monomial] = terms.get(monomial, 0) + first * second
        return from_terms(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return 0 if self == other else self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __repr__(self) -> str:
        parts = []
        for monomial, coefficient in ordered_terms(self):
            factors = monomial if monomial and coefficient == 1 else (coefficient, *monomial)
            parts.append("*".join(map(str, factors)))
        return " + ".join(parts).replace("+ -", "- ")


Size: TypeAlias = int | Polynomial
Shape: TypeAlias = tuple[Size, ...]
_serial, _symbols = operator.attrgetter("serial"), operator.attrgetter("symbols")


def terms_of(size: Size) -> dict[Monomial, int]:
    return size.terms if isinstance(size, Polynomial) else {(): size}


def ordered_terms(size: Size) -> list[tuple[Monomial, int]]:
    """In an order that is the same in every process, with the constant last."""
    return sorted(terms_of(size).items(), key=lambda term: (not term[0], [*map(_serial, term[0])]))


def from_terms(terms: dict[Monomial, int]) -> Size:
    """The dict becomes the size's own."""
    if not all(terms.values()):
        terms = {monomial: coefficient for monomial, coefficient in terms.items() if coefficient}
    return Polynomial(terms) if any(terms) else terms.get((), 0)


def from_atom(atom: Atom) -> Polynomial:
    return Polynomial({(atom,): 1})


def symbol(name: str, signed: bool = False) -> Polynomial:
    return from_atom(Symbol(name, signed))


def atoms_in(item: Any) -> tuple[Atom, ...]:
    """The outermost atoms of an atom, a size, or nested tuples of them."""
    if not isinstance(item, tuple):
        return (item,) if isinstance(item, Atom) else item.inner if type(item) is Polynomial else ()
    found: list[Atom] = []
    for part in item:
        if type(part) is Polynomial:
            found += part.inner
        elif type(part) is not int:
            found += atoms_in(part)
    return tuple(found)


def symbols_in(item: Any) -> frozenset[Symbol]:
    atoms = atoms_in(item)
    return atoms[0].symbols if len(atoms) == 1 else _NO_SYMBOLS.union(*map(_symbols, atoms))


def all_atoms(item: Any) -> list[Atom]:
    """Every atom under `item`, once, and after those it holds."""
    found: set[Atom] = set()
    stack = list(atoms_in(item))
    while stack:
        if (atom := stack.pop()) not in found:
            found.add(atom)
            stack += atom.inner
    return sorted(found, key=_serial)


def transform(item: Any, change: Callable[[Any], Any], known: dict[Any, Any]) -> Any:
    """Rebuild `item` from the leaves up, passing each atom through `change`.

    `known` remembers the results, and what is in it at the start is not looked into.
    """
    if isinstance(item, tuple):
        return tuple([transform(part, change, known) for part in item])
    if not isinstance(item, Atom | Polynomial):
        return item
    if item not in known:
        if isinstance(item, Polynomial):
            known[item] = _transform_polynomial(item, change, known)
        else:
            operands = transform(item.operands, change, known)
            result = item if operands == item.operands else item.rebuilt(operands)
            known[item] = change(result) if isinstance(result, Atom) else result
    return known[item]


def _transform_polynomial(size: Polynomial, change: Callable[[Any], Any], known: dict) -> Size:
    if all(transform(atom, change, known) is atom for atom in size.inner):
        return size
    total: Size = 0
    for monomial, coefficient in size.terms.items():
        factors = (transform(atom, change, known) for atom in monomial)
        total += coefficient * product(
            from_atom(factor) if isinstance(factor, Atom) else factor for factor in factors
        )
    return total


def substitute(item: Any, values: Mapping[Atom, Any]) -> Any:
    """Replace some atoms, all at once."""
    return transform(item, lambda atom: atom, dict(values))


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def never_negative(size: Size) -> bool:
    """Whether that is certain."""
    if not isinstance(size, Polynomial):
        return size >= 0
    return min(size.terms.values()) >= 0 and all(atom.never_negative for atom in size.inner)


def _operation(name: str, left: Size, right: Size, is_never_negative: bool) -> Size:
    atom = Operation(name, left, right)
    atom._never_negative = is_never_negative
    return from_atom(atom)


def maximum(left: Size, right: Size) -> Size:
    if never_negative(left - right):
        return left
    if never_negative(right - left):
        return right
    return _operation("maximum", left, right, never_negative(left) or never_negative(right))


def minimum(left: Size, right: Size) -> Size:
    if never_negative(left - right):
        return right
    if never_negative(right - left):
        return left
    return _operation("minimum", left, right, never_negative(left) and never_negative(right))


def _exact_quotient(dividend: Size, divisor: Size) -> Size | None:
    if not isinstance(divisor, int) or any(item % divisor for item in terms_of(dividend).values()):
        return None
    return from_terms({key: item // divisor for key, item in terms_of(dividend).items()})


def floor_divide(dividend: Size, divisor: Size) -> Size:
    """Rounds down. Dividing by 0 gives 0, as in NumPy."""
    if divisor == 0 or dividend == 0:
        return 0
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor
    if (exact := _exact_quotient(dividend, divisor)) is not None:
        return exact
    certain = never_negative(dividend) and never_negative(divisor)
    return _operation("floor_divide", dividend, divisor, certain)


def divide_by_nonzero(dividend: Size, divisor: Size) -> Size:
    """`floor_divide`, cancelling common factors, which is right if the divisor is not 0."""
    if isinstance(divisor, int) or len(terms_of(dividend)) != 1 or len(divisor.terms) != 1:
        return floor_divide(dividend, divisor)
    ((above, first),), ((below, second),) = terms_of(dividend).items(), divisor.terms.items()
    common = Counter(above) & Counter(below)
    above, below = (tuple((Counter(atoms) - common).elements()) for atoms in (above, below))
    return floor_divide(from_terms({above: first}), from_terms({below: second}))


def remainder(dividend: Size, divisor: Size) -> Size:
    if divisor == 0 or dividend == 0 or _exact_quotient(dividend, divisor) is not None:
        return 0
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend % divisor
    return _operation("remainder", dividend, divisor, never_negative(divisor))


def ceiling_divide(dividend: Size, divisor: Size) -> Size:
    """For a positive divisor."""
    return floor_divide(dividend + divisor - 1, divisor)


def less(left: Size, right: Size) -> Size:
    """A condition, which is 1 or 0. Multiply conditions for "and"; take `maximum` for "or"."""
    if never_negative(right - left - 1):
        return 1
    return 0 if never_negative(left - right) else _operation("less", left, right, True)


def at_most(left: Size, right: Size) -> Size:
    return less(left, right + 1)


def equal(left: Size, right: Size) -> Size:
    if isinstance(difference := left - right, int):
        return int(difference == 0)
    return _operation("equal", left, right, True)


def choose(condition: Size, if_true: Size, if_false: Size) -> Size:
    return condition * if_true + (1 - condition) * if_false


def clamp(size: Size, low: Size, high: Size) -> Size:
    return maximum(minimum(size, high), low)


OPERATIONS: dict[str, Callable[[Size, Size], Size]] = {
    function.__name__: function
    for function in (maximum, minimum, floor_divide, remainder, less, equal)
}
