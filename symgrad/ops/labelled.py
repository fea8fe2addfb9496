"""Arrays whose axes have labels, as in `einsum`, and their products as matrix products."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from symgrad.core.variable import Variable
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import total
from symgrad.ops.views import BroadcastLength, BroadcastTo, Reshape, length, lengths, shuffle

_Label = TypeVar("_Label", bound=Hashable)


class Labelled(NamedTuple, Generic[_Label]):
    array: Variable
    labels: list[_Label]

    def length(self, label: _Label) -> Variable:
        return length(self.array, self.labels.index(label))

    def arranged(self, labels: Iterable[Hashable]) -> Variable:
        """The array with its axes in this order, and one of length 1 for a label that it lacks."""
        indices: dict[Hashable, int] = {label: axis for axis, label in enumerate(self.labels)}
        return shuffle(self.array, [indices.get(label, "x") for label in labels])

    def merged(self, groups: Sequence[Sequence[_Label]]) -> Variable:
        """The array with one axis for each group of labels."""
        if all(len(group) <= 1 for group in groups):
            return self.arranged([group[0] if group else "" for group in groups])
        shape = [math.prod(map(self.length, group)) for group in groups]
        return Reshape()(self.arranged([label for group in groups for label in group]), *shape)

    def summed(self, needed: Collection[Hashable]) -> Labelled:
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        kept = [label for label in self.labels if label in needed]
        return Labelled(total(self.array, axes), kept)

    def stretched(self, counts: Mapping[_Label, Variable]) -> Labelled:
        shape = map(counts.get, self.labels, lengths(self.array))
        return Labelled(BroadcastTo()(self.array, *shape), self.labels)


def product(left: Labelled, right: Labelled, inner: Sequence[Hashable]) -> Labelled:
    """Sums over the `inner` labels, whose lengths are equal. Other shared ones broadcast."""
    batch = [label for label in left.labels if label in right.labels and label not in inner]
    rows = [label for label in left.labels if label not in right.labels]
    columns = [label for label in right.labels if label not in left.labels]
    labels = [*batch, *rows, *columns]
    if not inner:
        return Labelled(left.arranged(labels) * right.arranged(labels), labels)
    outer = [[label] for label in batch]
    result = MatMul()(left.merged([*outer, rows, inner]), right.merged([*outer, inner, columns]))
    shape = [*lengths(result)[:-2], *map(left.length, rows), *map(right.length, columns)]
    return Labelled(result if len(rows) == len(columns) == 1 else Reshape()(result, *shape), labels)


def contracted(left: Labelled, right: Labelled, needed: Collection[Hashable]) -> Labelled:
    left, right = left.summed({*needed, *right.labels}), right.summed({*needed, *left.labels})
    inner = [label for label in left.labels if label in right.labels and label not in needed]
    if inner:  # A matrix product does not broadcast these axes, but einsum does.
        counts = {item: BroadcastLength()(left.length(item), right.length(item)) for item in inner}
        left, right = left.stretched(counts), right.stretched(counts)
    return product(left, right, inner)
