"""Functions of a matrix, such as V f(w) Vᵀ, and their derivatives. Only `grad` makes this op.

The singular values of A, their negatives and some zeros are the eigenvalues of the symmetric matrix
[[0, A], [Aᵀ, 0]] of Jordan and Wielandt. An odd function of that holds U f(s) Vᵀ, and an even one
holds U f(s) Uᵀ and V f(s) Vᵀ. So the formulas for eigenvalues serve singular values too.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symgrad.core.op import GradientTerm, Terms
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.variable import Constant, Variable, Variables
from symgrad.ops.arithmetic import identity, logical_and, where
from symgrad.ops.elementwise import cast
from symgrad.ops.linalg import divided_differences
from symgrad.ops.linalg.divided_differences import Jet
from symgrad.ops.linalg.matrices import Composite, as_column, as_factor, as_row, flip, folded
from symgrad.ops.linalg.orthogonal import QR, SVD, Eigh
from symgrad.ops.linalg.scalar_programs import (
    Program,
    derivative,
    evaluated,
    is_valid,
    rounding_errors,
)
from symgrad.ops.linalg.ties import any_of, end_of
from symgrad.ops.operands import ARRAY, MATRICES
from symgrad.ops.primitive import always
from symgrad.ops.reductions import total
from symgrad.ops.slicing import Concatenate, along, sliced
from symgrad.ops.views import BroadcastTo, broadcast_length, length, lengths, sum_like

HIGHEST_ORDER = 2


def _stretched(x: Variable, count: Variable | int) -> Variable:
    return BroadcastTo()(x, *lengths(x)[:-1], count)


def _joined(parts: Sequence[Variable]) -> Variable:
    """The parts along their last axis. The other axes broadcast."""
    rank = max(part.ndim for part in parts)
    leading = [broadcast_length(parts, axis) for axis in range(-rank, -1)]
    return Concatenate(rank - 1)(*(BroadcastTo()(x, *leading, length(x, -1)) for x in parts))


def _zeros(dtype: str, *shape: Variable) -> Variable:
    return BroadcastTo()(np.zeros((), dtype), *shape)


@value_record
class MatrixFunction(Composite):
    """Takes a, a direction for each slot after the first, and the parameters of f.

    f is the `program`, differentiated by its arguments at the positions `by`. Its first argument is
    an eigenvalue of a `symmetric` a, or else a singular value. The parameter of rank 0 in `ranks`
    is one number for each matrix, and that of rank 1 is one for each eigenvalue.

    A slot names the sides of a matrix's rows and columns: "u" for a's rows, "v" for its columns.
    With one slot, such as "uv", the result is U f(s) Vᵀ, and with none it is the sum of f.
    Each derivative adds a slot like a's. The trace of a direction times a derivative is symmetric
    in all the slots, so the adjoint for a direction is the same op with two slots swapped.
    """

    symmetric: bool
    slots: tuple[str, ...]
    program: Program
    ranks: tuple[int, ...]
    by: tuple[int, ...] = ()
    stored_name = "matrix_function"
    operands = MATRICES, ARRAY, ...
    checks_data = always

    @property
    def order(self) -> int:
        """The number of directions."""
        return max(len(self.slots) - 1, 0)

    @property
    def own_slot(self) -> str:
        return "vv" if self.symmetric else "uv"

    @property
    def function_slot(self) -> str:
        """The sides of the function itself, wherever its slot has moved to."""
        return next((slot for slot in self.slots if slot != self.own_slot), self.own_slot)

    @property
    def core_ranks(self) -> tuple[int, ...]:  # type: ignore[override]
        return (2,) * (1 + self.order) + self.ranks

    def __str__(self) -> str:
        return "matrix_function" + ("_derivative" if self.order else "")

    def accepts(self, a: Variable, *others: Variable) -> bool:
        operands, odd = (a, *others), [slot for slot in self.slots if slot != self.own_slot]
        return (
            self.order <= HIGHEST_ORDER
            and {*self.slots} <= {"uu", "uv", "vv"}
            and {*self.ranks} <= {0, 1}
            and len(odd) <= (not self.symmetric)
            and len(operands) == len(self.core_ranks)
            and all(x.ndim >= rank for x, rank in zip(operands, self.core_ranks, strict=True))
            and all(e.dtype == a.dtype for e in others[: self.order])
            and all(index <= len(self.ranks) for index in self.by)
            and is_valid(self.program, 1 + len(self.ranks))
        )

    def shapes(self, shapes: Shapes, a: Variable, *others: Variable) -> Shape:
        shape = self.square(shapes, a) if self.symmetric else shapes.of(a)
        pairs = zip((a, *others), self.core_ranks, strict=True)
        batch = shapes.broadcast(*(shapes.of(x)[: x.ndim - rank] for x, rank in pairs))
        return (*batch, *(shape[-2 if side == "u" else -1] for side in "".join(self.slots[:1])))

    def grad(self, inputs: Variables, output_grads: Variables) -> Terms:
        """Past `HIGHEST_ORDER`, and for parameters of rank 1, the driver has a rule of its own."""
        (a, *others), (g,) = inputs, output_grads
        directions, parameters = others[: self.order], others[self.order :]
        by_a: GradientTerm = 0
        if not self.slots:
            slope = replace(self, slots=(self.own_slot,), by=(*self.by, 0))
            by_a = as_factor(g) * slope(*inputs)
        elif self.order < HIGHEST_ORDER:
            by_a = replace(self, slots=(self.own_slot, *self.slots))(a, g, *others)
        terms: list[GradientTerm] = [
            folded(by_a) if self.symmetric and isinstance(by_a, Variable) else by_a
        ]
        for index in range(1, self.order + 1):
            slots, swapped = list(self.slots), list(directions)
            slots[0], slots[index], swapped[index - 1] = slots[index], slots[0], g
            terms.append(replace(self, slots=tuple(slots))(a, *swapped, *parameters))
        for index, rank in enumerate(self.ranks, 1):
            products = g * replace(self, by=(*self.by, index))(*inputs)
            axes = [g.ndim - 2, g.ndim - 1] if self.slots else []
            terms.append(0 if rank else total(products, axes))
        pairs = zip(terms, inputs, strict=True)
        return [sum_like(term, x) if isinstance(term, Variable) else term for term, x in pairs]

    def factors(self, a: Variable) -> tuple[Variable, dict[str, Variable]]:
        """The values, and the vectors of each side."""
        if self.symmetric:
            values, vectors = Eigh()(a)
            return values, {"v": vectors}
        u, values, vh = SVD()(a)
        return values, {"u": u, "v": flip(vh)}

    def _function(
        self, x: Variable, parameters: Sequence[Variable]
    ) -> tuple[Variable, list[Variable]]:
        """f(x), and its arguments."""
        pairs = zip(parameters, self.ranks, strict=True)
        arguments = [x, *(p if rank or not p.ndim else as_column(p) for p, rank in pairs)]
        for index in set(self.by) - {0}:  # Two parameters may be one variable.
            arguments[index] = identity.make_node(arguments[index]).outputs[0]
        result = evaluated(self.program, arguments)
        for index in self.by:
            result = derivative(result, arguments[index], arguments)
        return result, arguments

    def as_written(self, a: Variable, parameters: Sequence[Variable]) -> Variable:
        """The function itself, from the factors."""
        if not self.slots:
            values = (Eigh if self.symmetric else SVD)(vectors=False)(a)
            weights = _stretched(self._function(values, parameters)[0], length(values, -1))
            return cast(total(weights, [weights.ndim - 1]), a.dtype)
        values, bases = self.factors(a)
        weights = cast(self._function(values, parameters)[0], a.dtype)
        left, right = (bases[side] for side in self.function_slot)
        return left * (as_row(weights) if weights.ndim else weights) @ flip(right)

    def _jet(self, values: Variable, parameters: Sequence[Variable]) -> Jet:
        """In float64, since tables of differences are cheap and lose digits."""
        x = cast(values, "float64")
        value, arguments = self._function(x, parameters)
        derivatives = [cast(value, "float64")]
        for _ in range(self.order + 1):
            derivatives.append(derivative(derivatives[-1], x, arguments))
        errors = rounding_errors(derivatives[:-1], x, arguments)
        count = length(x, -1)
        return Jet(x, *([_stretched(y, count) for y in ys] for ys in (derivatives, errors)))

    def _reflected(self, jet: Jet, extra: dict[str, Variable]) -> Jet:
        """The jet at s, at -s, and at a zero for each extra vector of either side."""
        left, right = tuple(self.function_slot)
        count = sum(extra.values())

        def extended(item: Variable, sign: int, at_zero: Variable) -> Variable:
            zeros = [_stretched(at_zero, count)] if extra else []
            return _joined([item, item if sign > 0 else -item, *zeros])

        # At 0, f is continued from the least value. If that is far off, the guesses go unused.
        least = [end_of(item, last=True) for item in (jet.points, *jet.derivatives)]
        zero, derivatives = Constant.of(np.zeros(1)), []
        for order, item in enumerate(jet.derivatives):
            is_even = (left == right) == (order % 2 == 0)
            at_zero = least[1 + order] if is_even else zero
            if is_even and not order and extra:
                # U f(s) Uᵀ is 0 outside U. No value outside V can change it.
                at_zero = where(extra[left] > 0, 0, at_zero - least[0] * least[2] / 2)
            derivatives.append(extended(item, 1 if is_even else -1, at_zero))
        errors = [extended(item, 1, end_of(item, last=True)) for item in jet.errors]
        return Jet(extended(jet.points, -1, zero), derivatives, errors)

    def _reached(
        self, bases: dict[str, Variable], directions: Sequence[Variable]
    ) -> dict[str, Variable]:
        """For each side, more orthonormal columns, which span all that the directions reach.

        They stand for the whole complement of the singular vectors, which may be far larger.
        """
        spans = {side: [basis] for side, basis in bases.items()}
        pairs = sorted(zip(self.slots[1:], directions, strict=True), key=lambda x: x[0] != "uv")
        for slot, e in pairs:
            if slot == "uv":
                spans["u"].append(e @ bases["v"])
                spans["v"].append(flip(e) @ bases["u"])
            else:
                spans[slot[0]] += [(e + flip(e)) @ item for item in spans[slot[0]]]
        rest = slice(length(bases["u"], -1), None)
        whole = {side: QR()(_joined(parts))[0] for side, parts in spans.items()}
        return {side: sliced(q, along(q.ndim - 1, rest)) for side, q in whole.items()}

    def _symmetric_problem(
        self, jet: Jet, bases: dict[str, Variable], directions: Sequence[Variable]
    ) -> tuple[Jet, dict[str, Variable]]:
        """The jet and the eigenvectors of [[0, A], [Aᵀ, 0]], with the rows of each side apart."""
        rest = self._reached(bases, directions)
        extra = {side: length(item, -1) for side, item in rest.items()}
        u, v = (bases[side] * math.sqrt(0.5) for side in "uv")
        return self._reflected(jet, extra), {
            "u": _joined([u, u, rest["u"], _zeros(u.dtype, length(u, -2), extra["v"])]),
            "v": _joined([v, -v, _zeros(u.dtype, length(v, -2), extra["u"]), rest["v"]]),
        }

    def parts(self, a: Variable, *others: Variable) -> Variable:
        directions, parameters = others[: self.order], others[self.order :]
        if self.slots and (self.order or 0 in self.by):
            result = self._derivative(a, directions, parameters)
        else:
            result = self.as_written(a, parameters)
        # The derivative by one parameter may not depend on the others, or have their batch.
        pairs = zip((a, *others), self.core_ranks, strict=True)
        batches = [_zeros("bool", *lengths(x)[: x.ndim - rank]) for x, rank in pairs]
        batch = [broadcast_length(batches, -n) for n in range(max(x.ndim for x in batches), 0, -1)]
        return BroadcastTo()(result, *batch, *(lengths(result)[-2:] if self.slots else []))

    def _derivative(
        self, a: Variable, directions: Sequence[Variable], parameters: Sequence[Variable]
    ) -> Variable:
        """With no direction, this is the gradient of a sum, which a tie can also spoil."""
        values, bases = self.factors(a)
        jet = self._jet(values, parameters)
        if not directions:
            jet = jet if self.symmetric else self._reflected(jet, {})
            result = self.as_written(a, parameters)
        else:
            if not self.symmetric:
                jet, bases = self._symmetric_problem(jet, bases, directions)
            rotated = []
            for slot, e in zip(self.slots[1:], directions, strict=True):
                e = flip(bases[slot[0]]) @ e @ bases[slot[1]]
                rotated.append((e + flip(e)) / 2 if self.symmetric else e + flip(e))
            formulas = divided_differences.first_derivative, divided_differences.second_derivative
            left, right = (bases[side] for side in self.slots[0])
            result = left @ formulas[self.order - 1](jet, *rotated) @ flip(right)
        # A direction of 0 belongs to a matrix of a batch that the cost does not read.
        is_split = divided_differences.splits_a_tie(jet, values, self.order)
        is_lost = functools.reduce(logical_and, (any_of(e, -2, -1) for e in directions), is_split)
        return where(as_factor(is_lost), np.nan, result)
