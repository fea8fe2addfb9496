"""Translates solves and factorisations. A solve is a product with an inverse."""

from __future__ import annotations

from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Variable
from symgrad.ops.linalg.inverses import Cofactors, Det, Inv, Solve
from symgrad.ops.linalg.matrices import as_factor, flip
from symgrad.ops.linalg.triangular import CholeskySlope, SolveTriangular
from symgrad.printing.algebra.arrays import contracted, inputs_of
from symgrad.printing.algebra.elementwise import triangle
from symgrad.printing.algebra.monomials import (
    Atom,
    Factor,
    Kind,
    Polynomial,
    product_is,
    total,
)
from symgrad.printing.algebra.polynomials import lone_factor, whole
from symgrad.printing.algebra.translation import Translator, translates
from symgrad.printing.forms import Call

_LEVELS = 4


def _inverse_atom(at: Translator, matrix: Atom) -> Atom:
    if matrix.inverted:
        return matrix.inverted
    traits = {"symmetry": matrix.symmetry, "inverted": matrix, "is_lower": matrix.is_lower}
    atom = at.algebra.atom(
        (Inv, matrix), lambda: Call("inv", [matrix.part]), matrix.shape, **traits
    )
    product_is(matrix, -1, atom, -2, None)
    product_is(atom, -1, matrix, -2, None)
    return atom


def _as_matrix(at: Translator, value: Polynomial, shape: Shape) -> Factor:
    """One atom that has the last two axes as its own."""
    ends = {len(shape) - 2, len(shape) - 1}
    factor = lone_factor(value := at.algebra.finished(value)) or lone_factor(
        at.algebra.as_atom(value)
    )
    if factor and set(factor.indices[-2:]) == ends:
        return factor
    part = at.written(value, shape)
    return Factor(at.algebra.atom((Inv, "of", part), lambda: part, shape), tuple(range(len(shape))))


def _inverse(at: Translator, value: Polynomial, shape: Shape) -> Polynomial:
    value, scale = at.algebra.grouped(value), dict[tuple[Factor, ...], object]()
    for monomial, number in value.items():  # Scalars come out.
        scale = {tuple(x for x in monomial if not x.indices): number}
        value = {tuple(x for x in monomial if x.indices): 1}
    factor = _as_matrix(at, value, shape)
    inverse = at.algebra.term(1, [Factor(_inverse_atom(at, factor.atom), factor.indices)])
    return at.algebra.expanded_product(inverse, at.algebra.power(scale, -1))  # type: ignore[arg-type]


@translates(Inv)
def _inverted(at: Translator, op: Inv, y: Variable) -> Polynomial | None:
    shape = at.lengths.shape(y)
    return None if shape[-1] == 1 else _inverse(at, at.operands(inputs_of(y))[0], shape)


def _times(at: Translator, left: Polynomial, right: Polynomial, shape: Shape) -> Polynomial:
    """The product of matrices, whose indices are those of the shape."""
    inner = len(shape)
    left, right = (
        at.algebra.renamed(left, {inner - 1: inner}),
        at.algebra.renamed(right, {inner - 2: inner}),
    )
    return contracted(at, left, right, inner, shape[-2])


def _flipped(at: Translator, value: Polynomial, rank: int) -> Polynomial:
    return at.algebra.renamed(value, {rank - 1: rank - 2, rank - 2: rank - 1})


@translates(Solve, SolveTriangular)
def _solved(at: Translator, op: Solve | SolveTriangular, y: Variable) -> Polynomial | None:
    (a, b), rank = inputs_of(y), y.ndim
    (matrix,), shape = at.operands([a]), at.lengths.shape(a)
    (right,), last = at.operands([b], rank), a.ndim - 1
    if (order := shape[-1]) == 1:
        return None
    is_flipped = op.transposed if isinstance(op, Solve) else not op.lower_triangle
    if isinstance(op, SolveTriangular):
        matrix = _flipped(at, matrix, a.ndim) if is_flipped else matrix
        matrix = at.product(matrix, triangle(at, order, order, -op.unit_diagonal, (last - 1, last)))
        if op.unit_diagonal:
            matrix = total(matrix, at.algebra.delta(order, last - 1, last))
        factor = _as_matrix(at, matrix, shape)
        factor.atom.is_lower |= factor.indices[-1] == last
        matrix = {(factor,): 1}
    inverse = _inverse(at, matrix, shape)
    inverse = at.algebra.renamed(inverse, {axis: axis + rank - a.ndim for axis in range(a.ndim)})
    inverse = _flipped(at, inverse, rank) if is_flipped else inverse
    return _times(at, inverse, right, at.lengths.shape(y))


@translates(Cofactors)
def _cofactors(at: Translator, op: Cofactors, y: Variable) -> Variable:
    (a,) = inputs_of(y)
    return as_factor(Det()(a)) * flip(Inv()(a))


def note_cholesky(at: Translator, factor: Atom, a: Variable) -> None:
    """L @ L.T is the matrix, and inv(L).T @ inv(L) is its inverse."""
    if factor.is_lower or len(factor.shape) != 2 or factor.shape[0] == 1:
        factor.is_lower = True
        return
    factor.is_lower = True
    matrix = _as_matrix(at, at.operands([a])[0], factor.shape).atom
    inverse, of_factor = _inverse_atom(at, matrix), _inverse_atom(at, factor)
    inverse.symmetry, inverse.factor = 1, factor if "cho_solve" in at.words else None
    product_is(factor, -1, factor, -1, matrix)
    product_is(of_factor, -2, of_factor, -2, inverse)


def _has_matrices(atom: Atom) -> bool:
    """Whether opening it may bring factors together."""
    factors = (factor for monomial in atom.definition or () for factor in monomial)
    return any(len(x.indices) > 1 and (x.atom.inverted or len(atom.shape) > 1) for x in factors)


def _term_by_term(at: Translator, left: Polynomial, right: Polynomial, order: Size) -> Polynomial:
    sides = at.algebra.renamed(left, {1: 2}), at.algebra.renamed(right, {0: 2})
    return at.algebra.summed(at.algebra.expanded_product(*sides), {2: order})


def _through_factor(at: Translator, value: Polynomial, factor: Atom) -> Polynomial:
    """A matrix with the same lower triangle. For diag(1 / diag(L)) that is inv(L).T."""
    algebra, inverse, terms = at.algebra, _inverse_atom(at, factor), []
    lower, pivots = {Factor(factor, (0, 0), -1)}, Factor(inverse, (1, 0))
    for monomial, number in value.items():
        factors = [
            x
            for x in monomial
            if (x.atom.kind, x.indices, x.atom.size) != (Kind.TRIANGLE, (0, 1), 0)
        ]
        others = [x for x in factors if x.indices]
        if (
            len(others) == 2
            and lower < {*others}
            and any(x.atom.kind is Kind.DELTA for x in others)
        ):
            factors = [*(x for x in factors if not x.indices), pivots]
        terms.append(algebra.term(number, factors))
    return total(*terms)


@translates(CholeskySlope)
def _cholesky_slope(at: Translator, op: CholeskySlope, y: Variable) -> Polynomial | Variable:
    """If g @ inv(L) is symmetric, as it is for a function of the matrix, then it is the slope."""
    (a, g), algebra, shape = inputs_of(y), at.algebra, at.lengths.shape(y)
    own, value = at.operands([a, g])
    factor, last = lone_factor(own), y.ndim - 1
    if factor and factor.indices == (0, 1) and whole(factor.atom) == own:
        for _ in range(_LEVELS):
            value = algebra.opened(value, _has_matrices)
            value = _through_factor(at, value, factor.atom)
            slope = _term_by_term(at, value, _inverse(at, own, shape), shape[0])
            if slope == _flipped(at, slope, 2):
                return algebra.shortest(slope)
        value = at.operands([g])[0]
    order, inverse = shape[-1], _inverse(at, own, shape)
    inner = at.closed(_times(at, _flipped(at, own, y.ndim), value, shape))
    lower, strictly = (triangle(at, order, order, k, (last - 1, last)) for k in (0, -1))
    mirrored = total(at.product(inner, lower), _flipped(at, at.product(inner, strictly), y.ndim))
    return _times(at, _times(at, _flipped(at, inverse, y.ndim), mirrored, shape), inverse, shape)
