"""The sum of a form over its spectral axis, in terms of `MatrixFunction`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from symgrad.autodiff.spectral.forms import SPECTRAL, Form, Known, Leg, Source, Term, hidden_label
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable
from symgrad.ops.arithmetic import absolute, add, equal, logical_and, not_equal, where
from symgrad.ops.choice import IfElse, Truth
from symgrad.ops.diagonals import Eye
from symgrad.ops.elementwise import cast
from symgrad.ops.gathering import Scatter
from symgrad.ops.labelled import Labelled, contracted
from symgrad.ops.linalg.functions import MatrixFunction
from symgrad.ops.linalg.matrices import as_factor, as_row, flip, grid, split_columns
from symgrad.ops.linalg.scalar_programs import derivative, encoded, evaluated
from symgrad.ops.linalg.ties import end_of, gaps, resolution
from symgrad.ops.reductions import Reduce
from symgrad.ops.slicing import along, sliced
from symgrad.ops.views import BroadcastTo, lengths, shuffle

# Gaps of this many times the rounding of the values leave the factorisation's own rule accurate.
_NEAR_TIE = {"float32": 1e2, "float64": 1e8}


def everywhere(x: Variable) -> Variable:
    return Reduce("multiply", tuple(range(x.ndim)))(x) if x.ndim else x


def guarded(
    guards: Sequence[Variable], result: Variable, original: Variable, known: Known
) -> Variable:
    """The result if all the guards hold, and otherwise the graph as it was written.

    That side gets nodes of its own. Shared ones would be differentiated on both sides, with
    cotangents of 0 that the next derivative would multiply by NaN.
    """
    if not guards:
        return result
    between = [original]
    for y in between:
        inputs = y.owner.inputs if y.owner else []
        between += {x for x in inputs if known.steps.get(x)} - set(between)
    copies: dict[Variable, Variable] = {}
    for node in sorted((y.owner for y in between if y.owner), key=lambda node: node.serial):
        copies[node.outputs[0]] = node.copied([copies.get(x, x) for x in node.inputs]).outputs[0]
    return IfElse()(Truth()(functools.reduce(logical_and, guards)), result, copies[original])


def _has_near_tie(values: Variable) -> Variable:
    differences, least = gaps(values), _NEAR_TIE[values.dtype] * as_row(resolution(values))
    return ~everywhere((absolute(differences) > least) | equal(*grid(differences)))


def _contraction(operands: Sequence[Labelled], output: list[int], legs: set[int]) -> Variable:
    """Takes the smallest product first. The vectors may be long, so their axes go soonest."""
    pending = list(operands)
    while len(pending) > 1:
        choices = []
        for pair in itertools.combinations(range(len(pending)), 2):
            others = [item for index, item in enumerate(pending) if index not in pair]
            needed = {*output, *(label for item in others for label in item.labels)}
            left, right = (set(pending[index].labels) for index in pair)
            kept = (left | right) & needed
            choices.append(((not left & right, len(kept), len(kept & legs)), pair, others, needed))
        _, (first, second), others, needed = min(choices, key=lambda choice: choice[0])
        pending = [*others, contracted(pending[first], pending[second], needed)]
    return pending[0].summed(output).arranged(output)


class _Closing:
    """One term's sum. `batch` labels the leading axes of its matrix function."""

    def __init__(self, form: Form, term: Term, output: list[int]) -> None:
        self.source: Source = form.source
        self.selection, self.term, self.output = form.selection, term, output
        self.guards: list[Variable] = []
        self.parameters, self.weight = dict(term.parameters), cast(term.weight, self._dtype())
        if (indices := form.selection.picked) is not None:
            blank = BroadcastTo()(np.zeros((), "int64"), form.selection.total)
            counts = Scatter(0, adds=True)(blank, np.ones((), "int64"), indices)
            count = self._stand_in(Labelled(counts, [SPECTRAL]))
            weight = self.weight
            repeated = cast(count, weight.dtype) * weight if form.selection.may_repeat else weight
            self.weight = where(not_equal(count, 0), repeated, 0)
        labels = {label for item in self.parameters.values() for label in item.labels}
        self.batch = [*sorted(labels - {SPECTRAL, *term.batch}), *term.batch]
        if len(self.batch) > len(term.batch) and self.source.values is not None:
            # A matrix for each value of a parameter costs far more than the graph as written.
            self.guards.append(_has_near_tie(self.source.values))

    def _dtype(self) -> str:
        return np.result_type(self.term.weight.dtype, self.source.matrix.dtype).name

    def _stand_in(self, item: Labelled) -> Variable:
        stand_in = TensorType(item.array.dtype, ())()
        self.parameters[stand_in] = item
        return stand_in

    def _function(self, slots: tuple[str, ...], weight: Variable) -> Variable:
        program, roots = encoded(weight, self.source.x)
        arrays, ranks = [], []
        for root in roots:
            array, labels = item = self.parameters.get(root, Labelled(root, []))
            ranks.append(int(SPECTRAL in labels))
            if SPECTRAL in labels:
                array = item.arranged([*self.batch, SPECTRAL])
                array = sliced(array, along(len(self.batch), slice(self.source.count)))
            elif labels:
                array = item.arranged(self.batch)
            arrays.append(array)
        op = MatrixFunction(self.source.kind == "eigh", slots, program, tuple(ranks))
        return op(self.source.matrix, *arrays)

    def _with_extra_columns(self, side: str) -> Variable:
        """If those all have the weight c, it is c I plus the function f - c of the others."""
        source, (program, roots) = self.source, encoded(self.weight, self.source.x)
        items = [self.parameters.get(root, Labelled(root, [])) for root in roots]
        arrays = [item.arranged([*self.batch, SPECTRAL]) for item in items]
        weights = evaluated(program, [source.x, *arrays])
        weights = BroadcastTo()(weights, *lengths(weights)[:-1], self.selection.total)
        (first, rest), last = split_columns(weights, source.count), end_of(weights, last=True)
        self.guards.append(everywhere(equal(rest, last)))
        level = shuffle(last, range(last.ndim - 1))
        if source.kind == "qr" and source.complete is not None:
            q = split_columns(source.complete, source.count)[0]
            thin = q * as_row(first - last) @ flip(q)
        else:
            less = self.weight - self._stand_in(Labelled(level, self.batch))
            thin = self._function((side * 2,), less)
        return thin + as_factor(level) * self._identity(side)

    def _identity(self, side: str) -> Variable:
        count = self.source.sides[side]
        return Eye(self.source.matrix.dtype)(count, count, 0)

    def _labelled(self, x: Variable, *labels: int) -> Labelled:
        every = [*self.batch, *labels]
        return Labelled(x, every[len(every) - x.ndim :])

    def _contracted(self, matrices: list[Labelled], legs: Sequence[Leg]) -> Variable:
        operands = [*matrices, *self.term.operands]
        return _contraction(operands, self.output, {leg.label for leg in legs})

    def _through_other_side(self, left: Leg, right: Leg) -> Variable:
        """U f(s) Uᵀ is U (f(s) / s) Vᵀ times Aᵀ, which needs no square of the longer side."""
        x, weight, inner = self.source.x, self.weight, hidden_label()
        slope = derivative(weight, x, [x])
        # An even function that is 0 at 0 starts as a square, and there this is f(x) / x.
        quotient = where(equal(x, 0) & equal(weight, 0), slope / 2, weight / x)
        matrices = self._function(("uv",), quotient), self.source.matrix
        step = 1 if left.side == "u" else -1
        pairs = zip(matrices, (left, right), strict=True)
        halves = [self._labelled(item, *[leg.label, inner][::step]) for item, leg in pairs]
        return self._contracted(halves, [left, right])

    def result(self) -> Variable | None:
        source = self.source
        if not self.term.legs:
            return self._contracted([self._labelled(self._function((), self.weight))], [])
        left, right = legs = sorted(self.term.legs)
        if {left.label, right.label} & set(self.batch):
            return None
        has_extras = left.side == right.side and self.selection.total is not source.count
        if has_extras:
            matrix = self._with_extra_columns(left.side)
        else:
            matrix = self._function((left.side + right.side,), self.weight)
        column = hidden_label() if left.label == right.label else right.label
        matrices = [self._labelled(matrix, left.label, column)]
        if column != right.label:  # Only the diagonal is read.
            matrices.append(Labelled(self._identity(left.side), [left.label, column]))
        result = self._contracted(matrices, legs)
        is_dense = left.label != right.label and max(left.label, right.label) < SPECTRAL
        has_square = is_dense or has_extras or source.complete is not None
        if source.kind != "svd" or left.side != right.side or has_square:
            return result
        is_short = source.sides[left.side] <= source.count
        return IfElse()(Truth()(is_short), result, self._through_other_side(left, right))


def closed(form: Form, original: Variable, known: Known) -> Variable | None:
    """What `original` is, whose axes are the form's labels that are not summed."""
    if any(len(term.legs) == 1 for term in form.terms):
        return None
    closings = [_Closing(form, term, list(range(-original.ndim, 0))) for term in form.terms]
    results = [item for closing in closings if (item := closing.result()) is not None]
    if len(results) < len(closings):
        return None
    result = cast(functools.reduce(add, results), original.dtype)
    guards = [*form.guards, *(guard for closing in closings for guard in closing.guards)]
    return guarded(guards, result, original, known)
