"""The forms of elementwise results, matrix products and sums."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from symgrad.autodiff.spectral.closing import closed
from symgrad.autodiff.spectral.forms import (
    SPECTRAL,
    Form,
    Known,
    Term,
    aligned,
    hidden_label,
    joint_parameters,
    labelled,
    multiplied,
)
from symgrad.core.nulls import is_null
from symgrad.core.op import Op
from symgrad.core.types import TensorType, is_differentiable
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops.arithmetic import (
    absolute,
    add,
    divide,
    identity,
    multiply,
    negative,
    power,
    reciprocal,
    sqrt,
    square,
    subtract,
    where,
)
from symgrad.ops.diagonals import Eye
from symgrad.ops.elementwise import Cast, Elementwise, applied, cast
from symgrad.ops.gathering import Scatter
from symgrad.ops.labelled import Labelled
from symgrad.ops.linalg.inverses import Inv
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import Reduce
from symgrad.ops.views import BroadcastTo, fill_value, length, lengths


@functools.singledispatch
def followed(op: Op, node: Apply, known: Known) -> Form | Variable | None:
    """The form of the result, or its replacement if the spectral axis has been summed away."""
    return None


def _as_weight(x: Variable, item: Labelled, like: Form, known: Known) -> Form | None:
    """An array with no form of its own, as a parameter of f."""
    batch, selection = like.terms[0].batch, like.selection
    if like.axis in item.labels:
        # Numbers that go by position are no function of the values, unless they hold still.
        others = [label for label in item.labels if label != like.axis]
        if x in known.moving or selection.may_repeat or not set(others) <= set(batch):
            return None
        array = item.arranged([*others, like.axis])
        counts = length(array, -1), length(selection.indices(), 0)
        if known.facts.integer(counts[0]) != known.facts.integer(counts[1]):
            # A single value or vector could be broadcast against them.
            like = replace(like, guards=(*like.guards, counts[0] <= counts[1]))
        shape = *lengths(array)[:-1], selection.total
        blank = BroadcastTo()(np.zeros((), array.dtype), *shape)
        array = Scatter(len(others), adds=False)(blank, array, selection.indices())
        item = Labelled(array, [*others, SPECTRAL])
    if isinstance(item.array, Constant) and not item.labels:
        return replace(like, terms=(Term(item.array, batch, {}),))
    stand_in = TensorType(x.dtype, ())()
    return replace(like, terms=(Term(stand_in, batch, {stand_in: item}),))


def _weight_of(x: Variable, like: Form, known: Known) -> Form | None:
    form = known.forms.get(x)
    if form is None or form.source is not like.source:
        return _as_weight(x, labelled(x), like, known)
    return form if form.is_weight else None


def _composed(node: Apply, lead: Form, known: Known) -> Form | None:
    """Any elementwise function of weights is a weight."""
    terms: list[Term] = []
    for x in node.inputs:
        form = _weight_of(x, lead, known)
        if form is None or (joint := aligned(lead, form)) is None:
            return None
        lead = joint
        terms += form.terms
    inner = node.op.make_node(*(term.weight for term in terms))
    partials = inner.op.L_op(inner.inputs, inner.outputs, inner.outputs)
    pairs = zip(node.inputs, partials, strict=True)
    if any(isinstance(g, Variable) and is_null(g) and x in known.moving for x, g in pairs):
        return None
    if (parameters := joint_parameters(terms)) is None:
        return None
    return replace(lead, terms=(Term(inner.outputs[0], terms[0].batch, parameters),))


def _reweighted(form: Form, change: Callable[[Variable], Variable]) -> Form:
    return form.mapped(lambda term: replace(term, weight=change(term.weight)))


def _selected(form: Form, condition: Form, index: int) -> Form | None:
    """where(condition, form, 0), or with the form as operand 2, where(condition, 0, form)."""
    result, flag = multiplied(form, condition), condition.terms[0].weight
    if result is None:
        return None
    sides = [(term.weight, 0) if index == 1 else (0, term.weight) for term in form.terms]
    pairs = zip(result.terms, sides, strict=True)
    return replace(result, terms=tuple(replace(t, weight=where(flag, *s)) for t, s in pairs))


def _times(
    form: Form, x: Variable, labels: Sequence[int], node: Apply, known: Known
) -> Form | None:
    """The form times x, whose axes have these labels."""
    dtype, is_matrix_product = node.outputs[0].dtype, isinstance(node.op, MatMul)
    other, inverts = known.forms.get(x), node.op is divide
    if other is not None and other.source is form.source:
        if other.twin is not None or (other.is_padded and not is_matrix_product):
            return None
        other = other.relabelled(dict(zip(range(-x.ndim, 0), labels, strict=True)))
    elif form.axis in (item := labelled(x, labels)).labels:
        other = _as_weight(x, item, form, known)
    else:
        array = cast(item.array, dtype)
        return form.times(Labelled(1 / array if inverts else array, item.labels))
    if other is None or (inverts and not other.is_weight):
        return None
    other = _reweighted(other, lambda f: 1 / cast(f, dtype) if inverts else cast(f, dtype))
    return multiplied(form, other, is_matrix_product)


def _linear(node: Apply, index: int, form: Form, known: Known) -> Form | None:
    """Vectors only go through ops that are linear in them, or into a product of two."""
    op, inputs = node.op, node.inputs
    if not is_differentiable(node.outputs[0].dtype):
        return None
    if op is identity or isinstance(op, Cast):
        return form
    if op is negative:
        return _reweighted(form, negative)
    is_second_power = op is power and not inputs[1].ndim and fill_value(inputs[1]) == 2
    if op is square or is_second_power:
        return multiplied(form, form)
    if op is multiply or (op is divide and not index):
        other = inputs[1 - index]
        return _times(form, other, range(-other.ndim, 0), node, known)
    if op is where and index and not inputs[3 - index].ndim and fill_value(inputs[3 - index]) == 0:
        condition = _weight_of(inputs[0], form, known)
        return condition and _selected(form, condition, index)
    second = known.forms.get(inputs[-1])
    if op in (add, subtract) and not index and second and second.is_regular:
        result = aligned(form, second)
        terms = second.terms if op is add else _reweighted(second, negative).terms
        return result and replace(result, terms=(*form.terms, *terms))
    return None


def _times_identity(weights: Variable, x: Variable, known: Known) -> Form | None:
    """eye(n) * f(w) is a diagonal matrix."""
    form = known.forms[weights]
    eye, twin = applied(x, Eye), -3 - form.axis
    if not eye or known.facts.integer(eye.inputs[2]) != 0 or twin >= 0:
        return None
    count = known.facts.shape(weights)[form.axis]
    return None if twin in form.terms[0].labels() else form.on_diagonal(twin, count, x, known.facts)


def _on_diagonal(node: Apply, index: int, form: Form, known: Known) -> Form | None:
    """Such as sqrt(diag(w)) or diag(w) / t, which leave the zeros around the diagonal."""
    op, others = node.op, [x for at, x in enumerate(node.inputs) if at != index]
    is_power = op is power and not index and (fill_value(others[0]) or 0) > 0
    is_scaling = op is multiply or (op is divide and not index)
    keeps_zeros = is_power or is_scaling or op in (sqrt, square, absolute, negative)
    if not keeps_zeros or any(x.ndim for x in others):
        return None
    weights = replace(form, twin=None, is_padded=False)
    result = _composed(node, weights, replace(known, forms={node.inputs[index]: weights}))
    return result and replace(result, twin=form.twin, is_padded=form.is_padded)


@followed.register(Elementwise)
def _elementwise(op: Elementwise, node: Apply, known: Known) -> Form | None:
    for index, x in enumerate(node.inputs):
        if (form := known.forms.get(x)) is None:
            continue
        if not form.is_regular:
            return None if form.twin is None else _on_diagonal(node, index, form, known)
        result = None
        if form.is_weight and op is multiply:
            result = _times_identity(x, node.inputs[1 - index], known)
        if form.is_weight:
            result = result or _composed(node, form, known)
        if result := result or _linear(node, index, form, known):
            return result
    return None


def ones_along(label: int, count: Variable, dtype: str) -> Labelled:
    return Labelled(BroadcastTo()(np.ones((), dtype), count), [label])


def _summed(
    form: Form, counts: dict[int, Variable], kept: Sequence[int], y: Variable, known: Known
) -> Form | Variable | None:
    """The form summed over the labels of `counts`. The `kept` ones are the axes of y."""
    for label, count in counts.items():
        if len(form.terms) > 1 and label != form.axis:  # A term may have been broadcast there.
            form = form.times(ones_along(label, count, y.dtype))
    new = {label: hidden_label() for label in counts}
    form = form.relabelled(new | dict(zip(kept, range(-y.ndim, 0), strict=True)))
    return form if form.axis < SPECTRAL else closed(form, y, known)


@followed.register(Reduce)
def _sum(op: Reduce, node: Apply, known: Known) -> Form | Variable | None:
    (x,), (y,) = node.inputs, node.outputs
    if op.combine != "add" or not is_differentiable(y.dtype) or not known.forms[x].is_regular:
        return None
    counts = {axis - x.ndim: length(x, axis) for axis in op.axes}
    return _summed(
        known.forms[x], counts, [n for n in range(-x.ndim, 0) if n not in counts], y, known
    )


def _through_diagonal(form: Form, diagonal: Form) -> Form | None:
    """Their product over the label -1. The diagonal's other axis becomes the spectral one."""
    if form.twin is not None or form.axis != -1 or -1 not in (diagonal.axis, diagonal.twin):
        return None
    onward = diagonal.twin if diagonal.axis == -1 and diagonal.twin is not None else diagonal.axis
    result = multiplied(form, replace(diagonal, axis=-1, twin=None), is_matrix_product=True)
    return result and replace(result, axis=onward, is_padded=diagonal.is_padded)


@followed.register(Inv)
def _inverse(op: Inv, node: Apply, known: Known) -> Form | None:
    form = known.forms[node.inputs[0]]
    is_diagonal = {form.axis, form.twin} == {-2, -1} and not form.is_padded
    return _reweighted(form, reciprocal) if is_diagonal else None


@followed.register(MatMul)
def _matrix_product(op: MatMul, node: Apply, known: Known) -> Form | Variable | None:
    """An elementwise product with the inner axis last, and then a sum."""
    (a, b), (y,) = node.inputs, node.outputs
    kept = list(range(-y.ndim - 1, -1))
    batch = kept[: y.ndim - (a.ndim > 1) - (b.ndim > 1)]
    left = [*batch, *kept[len(batch) :][:1], -1][-a.ndim :]
    right = [*batch, -1, kept[-1]][-b.ndim :] if b.ndim > 1 else [-1]
    sides = [(a, left), (b, right)]
    forms = [
        form and form.relabelled(dict(zip(range(-x.ndim, 0), labels, strict=True)))
        for x, labels in sides
        for form in [known.forms.get(x)]
    ]
    for index, form in enumerate(forms if is_differentiable(y.dtype) else ()):
        if form is None or form.twin is not None:
            continue
        if (other := forms[1 - index]) and other.twin is not None:
            result = _through_diagonal(form, other)
        else:
            result = _times(form, *sides[1 - index], node, known)
        if result:
            return _summed(result, {-1: length(a, -1)}, kept, y, known)
    return None
