"""Sums of products over any axes, as matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType

from symgrad.core.conversion import Axes, TensorLike, as_tensor_variable
from symgrad.core.origins import printed
from symgrad.core.types import DTypeLike, is_several
from symgrad.core.variable import Variable
from symgrad.ops.arguments import as_arrays, fixed_integer, some_axes
from symgrad.ops.checks import if_equal
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.labelled import Labelled, contracted, product
from symgrad.ops.views import length
from symgrad.tensor._subscripts import Labels, parse
from symgrad.tensor.diagonals import diagonal

__all__ = ["batched_dot", "einsum", "tensordot"]

# What a length that is not declared counts as, when the order of contractions is chosen.
_USUAL_LENGTH = 100


def _without_repeats(x: Variable, labels: Labels) -> Labelled:
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, second = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        template = "a subscript is repeated on axes of lengths {} and {}"
        x = if_equal(x, length(x, first), length(x, second), "einsum", template)
        x = diagonal(x, 0, first, second)
        labels = [*labels[:first], *labels[first + 1 : second], *labels[second + 1 :], repeated[0]]
    return Labelled(x, labels)


def _order(terms: Sequence[Labelled], output: Labels) -> list[tuple[int, ...]]:
    """The positions of the terms to combine at each step. Each result goes to the list's end."""
    if len(terms) <= 2:
        return [tuple(range(len(terms)))]
    import opt_einsum

    counts: dict[str | int, int] = {}
    for term in terms:
        for label, declared in zip(term.labels, term.array.type.shape, strict=True):
            if declared and declared > 1:
                counts[label] = declared
            else:
                counts.setdefault(label, _USUAL_LENGTH)
    symbols = {label: opt_einsum.get_symbol(index) for index, label in enumerate(counts)}
    *given, wanted = (
        "".join(symbols[label] for label in labels)
        for labels in (*(term.labels for term in terms), output)
    )
    shapes = [tuple(counts[label] for label in term.labels) for term in terms]
    return list(opt_einsum.contract_path(f"{','.join(given)}->{wanted}", *shapes, shapes=True)[0])


@printed()
def einsum(
    *arguments: TensorLike | Sequence[int | EllipsisType],
    dtype: DTypeLike = None,
    optimize: object = True,
) -> Variable:
    """The sum of products that Einstein's notation describes, as in `einsum("ij,jk->ik", a, b)`.

    It takes ellipses, repeated and implicit subscripts, and NumPy's lists of integers. Whatever
    `optimize` is, operands are contracted in pairs, in the order that is cheapest for their
    declared lengths. A length that is not declared counts as 100.
    """
    operands, inputs, output = parse(arguments)
    dtype = common_dtype([x.dtype for x in operands]) if dtype is None else dtype
    terms = list(map(_without_repeats, (cast(x, dtype) for x in operands), inputs))
    for indices in _order(terms, output):
        result, *others = (terms.pop(index) for index in sorted(indices, reverse=True))
        while others:
            other = others.pop()
            needed = {*output, *(label for term in (*terms, *others) for label in term.labels)}
            result = contracted(other, result, needed)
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
    return product(Labelled(a, list(range(a.ndim))), Labelled(b, labels), summed).array


@printed()
def tensordot(a: TensorLike, b: TensorLike, axes: int | Sequence[Axes] = 2) -> Variable:
    """The sum of products over a's last `axes` axes and b's first, or over two lists of axes."""
    a, b = as_arrays(a, b)
    if is_several(axes):
        of_a, of_b = axes
    else:
        count = fixed_integer(axes, "axes")
        if not 0 <= count <= min(a.ndim, b.ndim):
            raise ValueError(f"cannot sum over {count} axes of ranks {a.ndim} and {b.ndim}")
        of_a, of_b = range(-count, 0), range(count)
    left, right = some_axes(of_a, a.ndim), some_axes(of_b, b.ndim)
    if len(left) != len(right):
        raise ValueError(f"the two lists of axes differ in length: {axes}")
    return _paired("tensordot", a, b, list(zip(left, right, strict=True)), list(left))


@printed()
def batched_dot(a: TensorLike, b: TensorLike) -> Variable:
    """`dot(a[i], b[i])` for each i. The first axes must be of one length."""
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    if not a.ndim or not b.ndim:
        raise TypeError("batched_dot needs operands with at least one axis")
    if a.ndim == 1 or b.ndim == 1:
        return _paired("batched_dot", a, b, [(0, 0)], [])
    return _paired("batched_dot", a, b, [(0, 0), (a.ndim - 1, max(b.ndim - 2, 1))], [a.ndim - 1])
