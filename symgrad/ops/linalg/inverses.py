"""Solutions, inverses and determinants. All come from one LU factorisation."""

from __future__ import annotations

from dataclasses import replace

from symgrad.core.nulls import is_disconnected
from symgrad.core.op import Terms
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ops.arithmetic import absolute, equal, isfinite, log, not_equal, sign, where
from symgrad.ops.elementwise import cast
from symgrad.ops.linalg.matrices import (
    Composite,
    Pivots,
    as_column,
    as_factor,
    as_row,
    flip,
    grid,
    nan_if_singular,
    unless_singular,
)
from symgrad.ops.linalg.orthogonal import SVD
from symgrad.ops.linalg.triangular import LU, PermuteRows, SolveTriangular
from symgrad.ops.operands import MATRICES
from symgrad.ops.reductions import Reduce, backwards, product_of_earlier, product_of_others, total
from symgrad.ops.transcendental import exp
from symgrad.ops.views import sum_like

_BY_L, _BY_U = SolveTriangular(True, unit_diagonal=True), SolveTriangular(False)


@value_record
class Solve(Composite):
    """x, where a @ x is b, or where a.mT @ x is."""

    transposed: bool = False
    core_ranks = (2, 2)
    stored_name = "solve"
    operands = MATRICES, MATRICES

    def checks_data(self, node: Apply) -> bool:
        return not self.gives_nan

    def shapes(self, shapes: Shapes, a: Variable, *others: Variable) -> Shape:
        return self.solved(shapes, a, *others)

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        (a, b), (x,), (g,) = inputs, outputs, output_grads
        by_b = replace(self, transposed=not self.transposed)(a, g)
        by_a = -(x @ flip(by_b) if self.transposed else by_b @ flip(x))
        return [sum_like(by_a, a), sum_like(by_b, b)]

    def parts(self, a: Variable, b: Variable) -> Variable:
        factors, sources, targets, _ = LU()(a)
        if self.gives_nan:
            b = nan_if_singular(b, factors)
        else:
            factors = unless_singular(factors, factors, str(self))
        if not self.transposed:
            return _BY_U(factors, _BY_L(factors, PermuteRows()(b, sources)))
        half = SolveTriangular(True)(flip(factors), b)
        return PermuteRows()(SolveTriangular(False, True)(flip(factors), half), targets)


class SolveOrNan(Solve):
    stored_name, printed_name, gives_nan = "solve_or_nan", "solve", True


def _times_inverse(factors: Variable, sources: Variable) -> Variable:
    """U @ inv(a), which exists even where a is singular."""
    return _BY_L(factors, cast(equal(as_column(sources), grid(factors)[1]), factors.dtype))


@value_record
class Inv(Composite):
    """Unless it is `checked`, a singular matrix gives infinities or NaN."""

    checked: bool = True
    stored_name = "inv"

    def checks_data(self, node: Apply) -> bool:
        return self.checked and not self.gives_nan

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        return [-(flip(outputs[0]) @ output_grads[0] @ flip(outputs[0]))]

    def parts(self, a: Variable) -> Variable:
        factors, sources, _, _ = LU()(a)
        inverse = _BY_U(factors, _times_inverse(factors, sources))
        if self.gives_nan:
            return nan_if_singular(inverse, factors)
        return unless_singular(inverse, factors, str(self)) if self.checked else inverse


class InvOrNan(Inv):
    stored_name, printed_name, gives_nan = "inv_or_nan", "inv", True


def _product(x: Variable) -> Variable:
    return Reduce("multiply", (x.ndim - 1,))(x)


def sign_and_logarithm(pivots: Variable, parity: Variable | int = 1) -> list[Variable]:
    # Adding 0 turns the sign of a singular matrix from -0 to 0.
    return [parity * _product(sign(pivots)) + 0, total(log(absolute(pivots)), [pivots.ndim - 1])]


def determinant(pivots: Variable, parity: Variable | int = 1) -> Variable:
    product, (signs, logarithm) = parity * _product(pivots), sign_and_logarithm(pivots, parity)
    # The product is the more accurate, unless it left the range of floats on the way.
    return where(isfinite(product) & not_equal(product, 0), product, signs * exp(logarithm))


@value_record
class Slogdet(Composite):
    stored_name = "slogdet"

    def dtypes(self, a: Variable) -> list[str]:
        return [a.dtype] * 2

    def shapes(self, shapes: Shapes, a: Variable, *_: Variable) -> list[Shape]:
        return [self.square(shapes, a)[:-2]] * 2

    def grad(self, inputs: Variables, output_grads: Variables) -> Terms:
        g = output_grads[1]
        return [0 if is_disconnected(g) else as_factor(g) * flip(Inv(checked=False)(inputs[0]))]

    def parts(self, a: Variable) -> list[Variable]:
        factors, _, _, parity = LU()(a)
        return sign_and_logarithm(Pivots()(factors), parity)


@value_record
class Det(Composite):
    stored_name = "det"

    def shapes(self, shapes: Shapes, a: Variable, *_: Variable) -> Shape:
        return self.square(shapes, a)[:-2]

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        return [as_factor(output_grads[0]) * Cofactors()(inputs[0])]

    def parts(self, a: Variable) -> Variable:
        factors, _, _, parity = LU()(a)
        return determinant(Pivots()(factors), parity)


@value_record
class Cofactors(Composite):
    """det(a) * inv(a).mT, with no division, so that a may be singular."""

    stored_name = "cofactors"

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        return [CofactorSlope()(inputs[0], output_grads[0])]

    def parts(self, a: Variable) -> Variable:
        """Back substitution, with each row scaled by the product of its pivot and later ones."""
        factors, sources, _, parity = LU()(a)
        pivots, (row, column) = Pivots()(factors), grid(factors)
        later = backwards(product_of_earlier(backwards(pivots)))
        between = product_of_earlier(where(column > row, as_row(pivots), 1))
        given = as_column(later) * _times_inverse(factors, sources)
        scaled = SolveTriangular(False, unit_diagonal=True)(factors * between, given)
        return flip(as_factor(parity) * as_column(product_of_earlier(pivots)) * scaled)


def _trace(a: Variable) -> Variable:
    return total(where(equal(*grid(a)), a, 0), [a.ndim - 2, a.ndim - 1], keepdims=True)


@value_record
class CofactorSlope(Composite):
    """How fast the cofactors of a change along g. Here too, a may be singular."""

    core_ranks = (2, 2)
    stored_name = "cofactor_slope"
    operands = MATRICES, MATRICES

    def shapes(self, shapes: Shapes, a: Variable, *others: Variable) -> Shape:
        return self.solved(shapes, a, *others)

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        (a, g), (h,) = inputs, output_grads
        p, q = (Inv(checked=False)(a) @ direction for direction in (g, h))
        rotated = flip(p @ q + q @ p - _trace(p) * q - _trace(q) * p)
        cofactors = Cofactors()(a)
        by_a = (_trace(p) * _trace(q) - _trace(p @ q)) * cofactors + cofactors @ rotated
        return [sum_like(by_a, a), sum_like(self(a, h), g)]

    def parts(self, a: Variable, g: Variable) -> Variable:
        """Between the singular vectors a is diagonal, and its minors are plain products."""
        left, values, right = SVD()(a)
        rotated, is_diagonal = flip(left) @ g @ flip(right), equal(*grid(a))
        others = product_of_others(where(is_diagonal, 1, as_row(values)), (a.ndim - 1,))
        minors = where(is_diagonal, 0, others)
        sums = minors @ as_column(Pivots()(rotated))
        slope = where(is_diagonal, sums, -minors * flip(rotated))
        return as_factor(Slogdet()(left @ right)[0]) * (left @ slope @ right)
