"""Sums of products over any axes, as matrix products."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from symgrad.core.conversion import as_tensor_variable
from symgrad.core.types import is_several
from symgrad.core.variable import Variable
from symgrad.ops.arguments import fixed_integer, some_axes
from symgrad.ops.checks import if_equal
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import total
from symgrad.ops.views import BroadcastLength, BroadcastTo, Reshape, length, lengths, shuffle
from symgrad.tensor._subscripts import Labels, parse
from symgrad.tensor.diagonals import diagonal
from symgrad.tensor.shapes import size

__all__ = ["batched_dot", "einsum", "tensordot"]

# What a length that is not declared counts as, when the order of contractions is chosen.
_USUAL_LENGTH = 100


class _Term(NamedTuple):
    array: Variable
    labels: Labels

    def length(self, label: Any) -> Variable:
        return length(self.array, self.labels.index(label))

    def arranged(self, labels: Labels) -> Variable:
        """The array with its axes in this order, and one of length 1 for a label that it lacks."""
        places = {label: axis for axis, label in enumerate(self.labels)}
        return shuffle(self.array, [places.get(label, "x") for label in labels])

    def merged(self, groups: Sequence[Labels]) -> Variable:
        """The array with one axis for each group of labels."""
        if all(len(group) <= 1 for group in groups):
            return self.arranged([group[0] if group else "" for group in groups])
        shape = [size(self.array, [*map(self.labels.index, group)]) for group in groups]
        return Reshape()(self.arranged([label for group in groups for label in group]), *shape)

    def summed(self, needed: Collection[Any]) -> _Term:
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        return _Term(total(self.array, axes), [label for label in self.labels if label in needed])

    def stretched(self, counts: dict[Any, Variable]) -> _Term:
        shape = map(counts.get, self.labels, lengths(self.array))
        return _Term(BroadcastTo()(self.array, *shape), self.labels)


def _product(left: _Term, right: _Term, inner: Labels) -> _Term:
    """Sums over the `inner` labels, whose lengths are equal. Other shared ones broadcast."""
    batch = [label for label in left.labels if label in right.labels and label not in inner]
    rows = [label for label in left.labels if label not in right.labels]
    columns = [label for label in right.labels if label not in left.labels]
    labels = [*batch, *rows, *columns]
    if not inner:
        return _Term(left.arranged(labels) * right.arranged(labels), labels)
    outer = [[label] for label in batch]
    result = MatMul()(left.merged([*outer, rows, inner]), right.merged([*outer, inner, columns]))
    shape = [*lengths(result)[:-2], *map(left.length, rows), *map(right.length, columns)]
    return _Term(result if len(rows) == len(columns) == 1 else Reshape()(result, *shape), labels)


def _without_repeats(x: Variable, labels: Labels) -> _Term:
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, second = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        template = "a subscript is repeated on axes of lengths {} and {}"
        x = if_equal(x, length(x, first), length(x, second), "einsum", template)
        x = diagonal(x, 0, first, second)
        labels = [*labels[:first], *labels[first + 1 : second], *labels[second + 1 :], repeated[0]]
    return _Term(x, labels)


def _order(terms: Sequence[_Term], output: Labels) -> list[tuple[int, ...]]:
    """The places of the terms to combine at each step. Each result goes to the end of the list."""
    if len(terms) <= 2:
        return [tuple(range(len(terms)))]
    import opt_einsum

    counts: dict[Any, int] = {}
    for term in terms:
        for label, declared in zip(term.labels, term.array.type.shape, strict=True):
            if declared and declared > 1:
                counts[label] = declared
            else:
                counts.setdefault(label, _USUAL_LENGTH)
    symbols = {label: opt_einsum.get_symbol(place) for place, label in enumerate(counts)}
    *given, wanted = (
        "".join(symbols[label] for label in labels)
        for labels in (*(term.labels for term in terms), output)
    )
    shapes = [tuple(counts[label] for label in term.labels) for term in terms]
    return list(opt_einsum.contract_path(f"{','.join(given)}->{wanted}", *shapes, shapes=True)[0])


def _contracted(left: _Term, right: _Term, needed: set[Any]) -> _Term:
    left, right = left.summed({*needed, *right.labels}), right.summed({*needed, *left.labels})
    inner = [label for label in left.labels if label in right.labels and label not in needed]
    if inner:  # A matrix product does not broadcast these axes, but einsum does.
        counts = {item: BroadcastLength()(left.length(item), right.length(item)) for item in inner}
        left, right = left.stretched(counts), right.stretched(counts)
    return _product(left, right, inner)


def einsum(*arguments: Any, dtype: Any = None, optimize: Any = True) -> Variable:
    """The sum of products that Einstein's notation describes, as in `einsum("ij,jk->ik", a, b)`.

    It takes ellipses, repeated and implicit subscripts, and NumPy's lists of integers. Whatever
    `optimize` is, operands are contracted in pairs, in the order that is cheapest for their
    declared lengths. A length that is not declared counts as 100.
    """
    operands, inputs, output = parse(arguments)
    dtype = common_dtype([x.dtype for x in operands]) if dtype is None else dtype
    terms = list(map(_without_repeats, (cast(x, dtype) for x in operands), inputs))
    for places in _order(terms, output):
        result, *others = (terms.pop(place) for place in sorted(places, reverse=True))
        while others:
            other = others.pop()
            needed = {*output, *(label for term in (*terms, *others) for label in term.labels)}
            result = _contracted(other, result, needed)
        terms.append(result)
    return terms[0].summed(output).arranged(output)


def _paired(
    subject: str, a: Variable, b: Variable, pairs: Sequence[tuple[int, int]], summed: Labels
) -> Variable:
    """Pairs of axes of a and b must be of one length. Those at `summed` in a are summed over."""
    labels: Labels = list(range(a.ndim, a.ndim + b.ndim))
    for first, second in pairs:
        template = f"axis {first} of a has length {{}}, but axis {second} of b has {{}}"
        a = if_equal(a, length(a, first), length(b, second), subject, template)
        labels[second] = first
    return _product(_Term(a, list(range(a.ndim))), _Term(b, labels), summed).array


def tensordot(a: Any, b: Any, axes: Any = 2) -> Variable:
    """The sum of products over a's last `axes` axes and b's first, or over two lists of axes."""
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    if not is_several(axes):
        count = fixed_integer(axes, "axes")
        if not 0 <= count <= min(a.ndim, b.ndim):
            raise ValueError(f"cannot sum over {count} axes of ranks {a.ndim} and {b.ndim}")
        axes = range(-count, 0), range(count)
    of_a, of_b = axes
    left, right = some_axes(of_a, a.ndim), some_axes(of_b, b.ndim)
    if len(left) != len(right):
        raise ValueError(f"the two lists of axes differ in length: {axes}")
    return _paired("tensordot", a, b, list(zip(left, right, strict=True)), list(left))


def batched_dot(a: Any, b: Any) -> Variable:
    """`dot(a[i], b[i])` for each i. The first axes must be of one length."""
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    if not a.ndim or not b.ndim:
        raise TypeError("batched_dot needs operands with at least one axis")
    if a.ndim == 1 or b.ndim == 1:
        return _paired("batched_dot", a, b, [(0, 0)], [])
    return _paired("batched_dot", a, b, [(0, 0), (a.ndim - 1, max(b.ndim - 2, 1))], [a.ndim - 1])
