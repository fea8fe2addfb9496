"""Products of indexed atoms, in a canonical form, and the identities that shorten them."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from fractions import Fraction
from typing import NamedTuple, TypeAlias, TypeVar

from symgrad.core.sizes import Shape, Size
from symgrad.printing.forms import Part

Number: TypeAlias = int | Fraction | float
# A free index is the number of an axis, and a negative one is summed over.
Indices: TypeAlias = tuple[int, ...]
_Signed = TypeVar("_Signed", bound=Number)
UNIT = 999  # The index of an axis of length 1.
_MOST_NUMBERINGS = 24


class Kind(Enum):
    PLAIN = auto()
    LENGTH = auto()  # A scalar, whose value is the atom's `size`.
    POSITION = auto()  # Its index itself.
    DELTA = auto()  # The identity matrix.
    MASK = auto()  # 1 where a condition holds, and otherwise 0.
    TRIANGLE = auto()  # 1 up to the diagonal whose offset is the atom's `size`.
    HALF = auto()  # 1 below the diagonal, and a half on it.


@dataclass(eq=False)
class Atom:
    """An array that is written as one `part`. A matrix is its last two axes."""

    part: Part
    shape: Shape
    kind: Kind = Kind.PLAIN
    definition: Polynomial | None = None
    symmetry: int = 0  # The sign that transposing it gives, if that is all it does.
    is_lower: bool = False
    is_sealed: bool = False  # Whether its definition stays in its brackets.
    size: Size = 0
    normalised: Indices = ()  # The axes over which its sum is 1.
    opposite: Atom | None = None  # A mask's complement. The first of the two is the one written.
    inverted: Atom | None = None  # What it is the inverse of.
    factor: Atom | None = None  # Of that, the Cholesky factor, if the user solved with it.
    # What summing over one of its axes and one of another matrix gives. None is the identity.
    products: dict[tuple[int, Atom, int], Atom | None] = field(default_factory=dict)
    serial: int = field(default_factory=itertools.count().__next__)

    def __lt__(self, other: Atom) -> bool:
        return self.serial < other.serial


class Factor(NamedTuple):
    atom: Atom
    indices: Indices = ()
    power: int | Fraction = 1

    def renamed(self, names: Mapping[int, int]) -> Factor:
        return Factor(self.atom, tuple([names.get(at, at) for at in self.indices]), self.power)


Monomial: TypeAlias = tuple[Factor, ...]
Polynomial: TypeAlias = dict[Monomial, Number]


def index_lengths(factors: Iterable[Factor]) -> dict[int, Size]:
    pairs = (pair for x in factors for pair in zip(x.indices, x.atom.shape, strict=True))
    return {index: length for index, length in pairs if index != UNIT}


def free_lengths(polynomial: Polynomial) -> dict[int, Size]:
    found = index_lengths(itertools.chain.from_iterable(polynomial))
    return {index: found[index] for index in sorted(found) if index >= 0}


def total(*polynomials: Polynomial) -> Polynomial:
    result: Polynomial = {}
    for polynomial in polynomials:
        for monomial, number in polynomial.items():
            value = result[monomial] = result.get(monomial, 0) + number
            if not value or (type(value) is float and number and abs(value / number) < 1e-14):
                del result[monomial]
    return result


def scaled(polynomial: Polynomial, number: Number) -> Polynomial:
    return {monomial: own * number for monomial, own in polynomial.items() if number}


def _merged(factors: Iterable[Factor]) -> tuple[int, Monomial]:
    """A sign, and the factors in order, each once."""
    sign, powers = 1, dict[tuple[Atom, Indices], int | Fraction]()
    for atom, indices, power in factors:
        if atom.symmetry and indices[-2] > indices[-1] and (atom.symmetry > 0 or not power % 1):
            sign *= atom.symmetry if power % 2 else 1
            indices = (*indices[:-2], indices[-1], indices[-2])
        is_idempotent = atom.kind in (Kind.DELTA, Kind.MASK, Kind.TRIANGLE)
        powers[atom, indices] = 1 if is_idempotent else powers.get((atom, indices), 0) + power
    return sign, tuple(sorted(Factor(*key, power) for key, power in powers.items() if power))


def canonical(factors: Sequence[Factor]) -> tuple[int, Monomial]:
    """A sign and a monomial, whose summed indices are numbered as in any other that equals it."""
    uses = defaultdict(list)
    for atom, indices, power in factors:
        for place, index in enumerate(indices):
            if index < 0:
                free = sorted(max(item, -1) for item in indices)
                uses[index].append((atom.serial, 0 if atom.symmetry else place, power, free))
    ranked = sorted((sorted(signature), index) for index, signature in uses.items())
    ties = [[at for _, at in group] for _, group in itertools.groupby(ranked, lambda pair: pair[0])]
    orders = itertools.islice(
        itertools.product(*map(itertools.permutations, ties)), _MOST_NUMBERINGS
    )
    namings = ({old: ~new for new, old in enumerate(itertools.chain(*x))} for x in orders)
    return min(
        (_merged(x.renamed(names) for x in factors) for names in namings), key=lambda x: x[1]
    )


def components(factors: Iterable[Factor]) -> list[list[Factor]]:
    """The groups of factors that summed indices tie together."""
    groups: list[tuple[set[int], list[Factor]]] = []
    for factor in factors:
        summed, members = {index for index in factor.indices if index < 0}, [factor]
        for other in [group for group in groups if group[0] & summed]:
            groups = [group for group in groups if group is not other]
            summed, members = summed | other[0], other[1] + members
        groups.append((summed, members))
    return [members for _, members in groups]


class Reduction:
    """Applies the identities to a product. `summed` has the length of each index to sum over."""

    def __init__(self, factors: Sequence[Factor], summed: Mapping[int, Size]) -> None:
        own = {index: length for index, length in index_lengths(factors).items() if index < 0}
        self.number: Number = 1
        self.factors, self.summed = [*factors], {**summed, **own}
        self.deltas: list[tuple[Size, int, int]] = []  # Identity matrices that are still wanted.
        while self.number:
            sign, merged = _merged(self.factors)
            self.number, self.factors = self.number * sign, [*merged]
            if not (self._of_masks() or self._of_sums() or self._of_halves()):
                break

    @property
    def counts(self) -> Iterator[Size]:
        """The lengths of the sums whose terms are all alike."""
        used = {*index_lengths(self.factors), *(at for _, *ends in self.deltas for at in ends)}
        return (length for index, length in self.summed.items() if index not in used)

    def _without(self, *dropped: Factor) -> list[Factor]:
        return [factor for factor in self.factors if factor not in dropped]

    def _of_masks(self) -> bool:
        for factor in self.factors:
            atom, indices, _ = factor
            if atom.kind is Kind.DELTA and self._of_delta(factor):
                return True
            if atom.kind in (Kind.TRIANGLE, Kind.HALF) and indices[0] == indices[1]:
                self.number *= Fraction(1, 2) if atom.kind is Kind.HALF else int(atom.size >= 0)  # type: ignore[operator]
            elif atom.opposite and Factor(atom.opposite, indices) in self.factors:
                self.number = 0
            elif not (atom.kind is Kind.TRIANGLE and atom.size == 0 and self._is_lower(indices)):
                continue
            self.factors = self._without(factor)
            return True
        return False

    def _is_lower(self, indices: Indices) -> bool:
        return any(x.atom.is_lower and x.indices[-2:] == indices for x in self.factors)

    def _of_delta(self, delta: Factor) -> bool:
        (first, second), others = delta.indices, self._without(delta)
        if first == second:
            self.factors = others
        elif first < 0:
            self.factors = [factor.renamed({first: second}) for factor in others]
            del self.summed[first]
        elif any(second in factor.indices for factor in others):
            self.factors = [delta, *(factor.renamed({second: first}) for factor in others)]
        else:
            return False
        return True

    def _of_sums(self) -> bool:
        users = defaultdict(list)
        for factor in self.factors:
            for axis, index in enumerate(factor.indices):
                if index < 0:
                    users[index].append((factor, axis))
        for index, ((factor, axis), *others) in users.items():
            atom, indices, power = factor
            over = [indices[at] for at in atom.normalised]
            if power == 1 and over and all(at < 0 and len(users[at]) == 1 for at in over):
                self.factors = self._without(factor)
                self.summed = {at: n for at, n in self.summed.items() if at not in over}
                return True
            if len(others) == 1 and self._multiplied(factor, axis, *others[0]):
                del self.summed[index]
                return True
        return False

    def _multiplied(self, left: Factor, axis: int, right: Factor, other_axis: int) -> bool:
        axis, other_axis = axis - len(left.indices), other_axis - len(right.indices)
        is_plain = left is not right and left.power == right.power == 1 and not self.deltas
        key = axis, right.atom, other_axis
        if not is_plain or key not in left.atom.products or left.indices[:-2] != right.indices[:-2]:
            return False
        ends = left.indices[-3 - axis], right.indices[-3 - other_axis]
        self.factors = self._without(left, right)
        if (product := left.atom.products[key]) is None:
            self.deltas.append((left.atom.shape[-3 - axis], *ends))
        else:
            self.factors.append(Factor(product, (*left.indices[:-2], *ends)))
        return True

    def _of_halves(self) -> bool:
        """Half of the terms of a symmetric sum."""
        for factor in self.factors:
            if factor.atom.kind is Kind.HALF and factor.power == 1 and max(factor.indices) < 0:
                others = self._without(factor)
                turned = [*others, factor._replace(indices=factor.indices[::-1])]
                if canonical(turned) == canonical(self.factors):
                    self.number, self.factors = self.number * Fraction(1, 2), others
                    return True
        return False


def product_is(left: Atom, axis: int, right: Atom, other_axis: int, result: Atom | None) -> None:
    """Notes what summing over these negative axes gives, which must be symmetric."""
    axes = ((-1, -2) if x.symmetry > 0 else (at,) for x, at in ((left, axis), (right, other_axis)))
    for first, second in itertools.product(*axes):
        left.products[first, right, second] = right.products[second, left, first] = result


def size_of(number: _Signed) -> _Signed:
    """`abs`, whose own signature loses a union's type."""
    return -number if number < 0 else number  # type: ignore[return-value]


def is_whole(number: Number) -> bool:
    return math.isfinite(number) and number == int(number)
