"""The normal form of an array with a spectral axis, and its algebra.

At index i of that axis, the array is a sum of terms like `einsum`'s: a weight f(w[i]), times at
most two of the i-th vectors, times other arrays. Axes are known by labels. An axis of the array
has its negative number, so that labels broadcast as axes do. One that has been summed over has a
positive number of its own.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from symgrad.core.records import record
from symgrad.core.sizes import Size
from symgrad.core.variable import Variable
from symgrad.ops.arithmetic import equal, minimum
from symgrad.ops.checks import if_equal
from symgrad.ops.labelled import Labelled
from symgrad.ops.ranges import positions
from symgrad.ops.views import length, shuffle
from symgrad.rewrites.facts import Facts

SPECTRAL = 0  # The label of a parameter's axis that has an item for every eigenvalue.
_hidden_labels = itertools.count(1)


def hidden_label() -> int:
    return next(_hidden_labels)


def labelled(x: Variable, labels: Sequence[int] | None = None) -> Labelled:
    """x without the axes that are declared to have length 1."""
    labels = range(-x.ndim, 0) if labels is None else labels
    axes = [axis for axis, count in enumerate(x.type.shape) if count != 1]
    return Labelled(shuffle(x, axes), [labels[axis] for axis in axes])


@record
class Source:
    """A factorised matrix. `kind` is "eigh", "svd" or "qr", and `x` stands for any one value."""

    kind: str
    matrix: Variable
    x: Variable
    values: Variable | None
    count: Variable  # The lesser of the two lengths.
    sides: Mapping[str, Variable]  # The length of "u", the rows, and of "v", the columns.
    complete: Variable | None  # The left vectors, if they are completed to a square.


@record
class Selection:
    """Which of `total` values or vectors lie along the axis. Equal `steps` select alike."""

    total: Variable
    picked: Variable | None = None  # None is all of them.
    steps: tuple[Hashable, ...] = ()
    is_prefix: bool = True
    may_repeat: bool = False

    def indices(self) -> Variable:
        return positions(self.total) if self.picked is None else self.picked


class Leg(NamedTuple):
    """A vector of one side, whose items lie along the axis `label`."""

    side: str
    label: int


@record
class Term:
    """`weight` is a scalar graph of the source's x, and of stand-ins for the `parameters`."""

    weight: Variable
    batch: tuple[int, ...]  # The labels of the matrix's leading axes.
    parameters: Mapping[Variable, Labelled]
    legs: tuple[Leg, ...] = ()
    operands: tuple[Labelled, ...] = ()

    def labels(self) -> set[int]:
        arrays = [*self.parameters.values(), *self.operands]
        legs = [leg.label for leg in self.legs]
        return {*self.batch, *legs, *(label for item in arrays for label in item.labels)}

    def relabelled(self, new: Mapping[int, int]) -> Term:
        def moved(item: Labelled) -> Labelled:
            return Labelled(item.array, [new.get(label, label) for label in item.labels])

        return Term(
            self.weight,
            tuple(new.get(label, label) for label in self.batch),
            {stand_in: moved(item) for stand_in, item in self.parameters.items()},
            tuple(Leg(side, new.get(label, label)) for side, label in self.legs),
            tuple(map(moved, self.operands)),
        )


@record
class Form:
    """It holds if all the `guards` are true at the call.

    A diagonal matrix has the spectral axis twice: at `axis` and at `twin`. Either may be
    `is_padded` with zeros past the selection.
    """

    source: Source
    selection: Selection
    axis: int
    terms: tuple[Term, ...]
    guards: tuple[Variable, ...] = ()
    twin: int | None = None
    is_padded: bool = False

    @property
    def is_regular(self) -> bool:
        """Otherwise only transposes and matrix products can follow it."""
        return self.twin is None and not self.is_padded

    @property
    def is_weight(self) -> bool:
        """Whether it is f(w) alone, so that any elementwise function of it is one too."""
        first = self.terms[0]
        is_bare = len(self.terms) == 1 and not (first.legs or first.operands)
        return self.is_regular and is_bare and all(label <= SPECTRAL for label in first.labels())

    def mapped(self, change: Callable[[Term], Term]) -> Form:
        return replace(self, terms=tuple(map(change, self.terms)))

    def relabelled(self, new: Mapping[int, int]) -> Form:
        twin = None if self.twin is None else new.get(self.twin, self.twin)
        form = self.mapped(lambda term: term.relabelled(new))
        return replace(form, axis=new.get(self.axis, self.axis), twin=twin)

    def on_diagonal(self, twin: int, count: Size, matrix: Variable, facts: Facts) -> Form:
        """The form of a matrix that has these `count` weights on its diagonal."""
        return replace(self, twin=twin, is_padded=facts.shape(matrix)[-2:] != (count, count))

    def times(self, operand: Labelled) -> Form:
        return self.mapped(lambda term: replace(term, operands=(*term.operands, operand)))


def aligned(first: Form, second: Form, is_matrix_product: bool = False) -> Form | None:
    """`first`, with a selection that serves both, if their spectral axes go together."""
    batches = {term.batch for term in (*first.terms, *second.terms)}
    if first.source is not second.source or first.axis != second.axis or len(batches) > 1:
        return None
    one, other = first.selection, second.selection
    guards = tuple(dict.fromkeys([*first.guards, *second.guards]))
    if other.total is first.source.count:  # Then no extra column is among them.
        one, other = other, one
    if one.steps == other.steps and one.total is other.total:
        selection = one
    elif one.is_prefix and other.is_prefix:  # Such as U[:, :2] and s.
        counts = [length(item.indices(), 0) for item in (one, other)]
        indices = positions(minimum(*counts))
        if not is_matrix_product:
            template = "the gradient cannot broadcast {} eigenvalues or vectors against {}"
            indices = if_equal(indices, counts[0], counts[1], first.source.kind, template)
        selection = Selection(one.total, indices, (object(),))
    elif one.steps == other.steps:  # Such as U[:, ::-1] and s[::-1], where U is complete.
        selection, guards = one, (*guards, equal(one.total, other.total))
    else:
        return None
    return replace(first, selection=selection, guards=guards)


def joint_parameters(terms: Sequence[Term]) -> dict[Variable, Labelled] | None:
    """None if one parameter lies along different axes in two of the terms."""
    found: dict[Variable, Labelled] = {}
    for term in terms:
        for stand_in, item in term.parameters.items():
            if found.setdefault(stand_in, item).labels != item.labels:
                return None
    return found


def _term_product(first: Term, second: Term) -> Term | None:
    # A square has one term twice, and each copy sums over its hidden axes by itself.
    second = second.relabelled({n: hidden_label() for n in second.labels() if n > SPECTRAL})
    if (parameters := joint_parameters([first, second])) is None or first.batch != second.batch:
        return None
    return Term(
        first.weight * second.weight,
        first.batch,
        parameters,
        (*first.legs, *second.legs),
        (*first.operands, *second.operands),
    )


def multiplied(first: Form, second: Form, is_matrix_product: bool = False) -> Form | None:
    form = aligned(first, second, is_matrix_product)
    terms = [_term_product(*pair) for pair in itertools.product(first.terms, second.terms)]
    if form is None or any(term is None or len(term.legs) > 2 for term in terms):
        return None
    return replace(form, terms=tuple(filter(None, terms)))


@record
class Known:
    """The forms found so far, and how many `steps` each is from its factorisation.

    The variables that are `moving` depend on those that the derivative is taken for.
    """

    forms: dict[Variable, Form]
    steps: dict[Variable, int]
    moving: set[Variable]
    facts: Facts
