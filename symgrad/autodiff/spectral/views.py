"""The forms of transposes, slices, diagonal matrices and other rearrangements."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

from symgrad.autodiff.spectral.arithmetic import ones_along
from symgrad.autodiff.spectral.forms import Form, Known, Selection, hidden_label
from symgrad.core import sizes
from symgrad.core.op import Op
from symgrad.core.types import is_differentiable
from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import add, equal
from symgrad.ops.checks import AtMost
from symgrad.ops.elementwise import applied, cast
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.labelled import Labelled
from symgrad.ops.ranges import Arange, positions
from symgrad.ops.slicing import Concatenate, Slice, UpdateSlice, key_of, sliced
from symgrad.ops.views import (
    BroadcastTo,
    DimShuffle,
    Reshape,
    SpecifyShape,
    fill_value,
    length,
    with_axes,
)
from symgrad.rewrites.facts import Facts


@functools.singledispatch
def followed(op: Op, node: Apply, known: Known) -> Form | None:
    return None


@followed.register(SpecifyShape | AtMost)
def _checked(op: SpecifyShape | AtMost, node: Apply, known: Known) -> Form | None:
    return known.forms.get(node.inputs[0])


def _moved(node: Apply, indices: dict[int, int], known: Known) -> Form | None:
    """`indices` maps axes of the input to those of the result. The others have length 1."""
    x, y = node.inputs[0], node.outputs[0]
    if (form := known.forms.get(x)) is None:
        return None
    new = {
        n - x.ndim: indices[n] - y.ndim if n in indices else hidden_label() for n in range(x.ndim)
    }
    form = form.relabelled(new)
    return form if form.axis < 0 and (form.twin or -1) < 0 else None


@followed.register(DimShuffle)
def _shuffled(op: DimShuffle, node: Apply, known: Known) -> Form | None:
    indices = {axis: index for index, axis in enumerate(op.pattern) if isinstance(axis, int)}
    return _moved(node, indices, known)


@followed.register(Reshape)
def _reshaped(op: Reshape, node: Apply, known: Known) -> Form | None:
    """Only if it adds or drops axes of length 1, as `einsum` does."""
    before, after = (
        {axis: count for axis, count in enumerate(known.facts.shape(x)) if count != 1}
        for x in (node.inputs[0], node.outputs[0])
    )
    if list(before.values()) != list(after.values()):
        return None
    return _moved(node, dict(zip(before, after, strict=True)), known)


@followed.register(BroadcastTo)
def _broadcast(op: BroadcastTo, node: Apply, known: Known) -> Form | None:
    x, (y,) = node.inputs[0], node.outputs
    form = known.forms.get(x)
    if form is None or not form.is_regular or not is_differentiable(y.dtype):
        return None
    before, after = (1,) * (y.ndim - x.ndim) + known.facts.shape(x), known.facts.shape(y)
    for axis in range(-y.ndim, 0):
        if before[axis] == after[axis]:
            continue
        if axis == form.axis:
            form = replace(form, guards=(*form.guards, equal(length(x, axis), length(y, axis))))
        else:
            form = form.times(ones_along(axis, length(y, axis), y.dtype))
    return form


def _narrowed(selection: Selection, entry: slice, facts: Facts) -> Selection | None:
    """None for one item, whose axis may then broadcast. The factorisation's rule suits that."""
    bounds = entry.start, entry.stop, entry.step
    numbers: list[Any] = [None if x is None else facts.integer(x) for x in bounds]
    start, _, step = numbers
    is_known = all(n is None or isinstance(n, int) for n in numbers)
    if step == 0 or (is_known and len(range(sizes.LIMIT // 2)[slice(*numbers)]) <= 1):
        return None
    return replace(
        selection,
        picked=sliced(selection.indices(), [entry]),
        steps=(*selection.steps, tuple(numbers)),
        is_prefix=selection.is_prefix and start in (None, 0) and step in (None, 1),
    )


def _picked(form: Form, x: Variable, label: int, entry: slice | Variable) -> Form | None:
    """Rows of the vectors, as a product with rows of the identity, if that is no larger than x."""
    is_small = form.source.kind == "eigh" or not isinstance(entry, slice)
    if not is_small or not all(label in [leg.label for leg in term.legs] for term in form.terms):
        return None
    every, hidden = positions(length(x, label)), hidden_label()
    rows = sliced(every, [entry])
    units = cast(equal(with_axes(rows, [rows.ndim]), every), x.dtype)
    return form.relabelled({label: hidden}).times(Labelled(units, [label, hidden][-units.ndim :]))


@followed.register(Slice)
def _sliced(op: Slice, node: Apply, known: Known) -> Form | None:
    x, *bounds = node.inputs
    form: Form | None = known.forms.get(x)
    kept = list(range(-x.ndim, 0))
    for label, entry in enumerate(key_of(op.layout, bounds), -x.ndim):
        if form is None or not form.is_regular:
            return None
        if not isinstance(entry, slice):
            kept.remove(label)
        elif all(bound is None for bound in (entry.start, entry.stop, entry.step)):
            continue
        if label != form.axis:
            form = _picked(form, x, label, entry)
        else:
            selection = label in kept and _narrowed(form.selection, entry, known.facts)
            form = replace(form, selection=selection) if selection else None
    return form and form.relabelled(dict(zip(kept, range(-len(kept), 0), strict=True)))


@followed.register(Gather)
def _gathered(op: Gather, node: Apply, known: Known) -> Form | None:
    """Such as V[:, argsort(-w)], or V[:, w > 0]."""
    x, index, *others = node.inputs
    form = known.forms.get(x)
    if not form or not form.is_regular or op.axis - x.ndim != form.axis:
        return None
    if others or index.ndim != 1:
        return None
    old = form.selection
    indices = Gather(0)(old.indices(), index)
    steps = (*old.steps, id(index))
    return replace(form, selection=Selection(old.total, indices, steps, False, may_repeat=True))


def _counts_up(index: Variable, facts: Facts) -> bool:
    """Whether it is 0, 1, 2 and so on."""
    if (node := applied(index, add)) and not node.inputs[1].ndim:
        index = node.inputs[0] if facts.integer(node.inputs[1]) == 0 else index
    node = applied(index, Arange)
    return node is not None and [facts.integer(x) for x in node.inputs[::2]] == [0, 1]


@followed.register(Scatter)
def _diagonal(op: Scatter, node: Apply, known: Known) -> Form | None:
    blank, x, *indices = node.inputs
    form = known.forms.get(x)
    if not form or not form.is_weight or form.axis != -1:
        return None
    is_matrix = len(indices) == 2 and op.axis == blank.ndim - 2 and is_differentiable(blank.dtype)
    if not is_matrix or fill_value(blank) != 0 or x.ndim != blank.ndim - 1:
        return None
    if not all(_counts_up(index, known.facts) for index in indices):
        return None
    form = form.relabelled({label: label - 1 for label in range(-x.ndim, 0)})
    return form.on_diagonal(-1, known.facts.shape(x)[-1], blank, known.facts)


def _padded(x: Variable, zeros: list[Variable], known: Known) -> Form | None:
    form = known.forms.get(x)
    if not form or {form.axis, form.twin} != {-2, -1} or x.ndim != 2:
        return None
    return replace(form, is_padded=True) if all(fill_value(item) == 0 for item in zeros) else None


@followed.register(UpdateSlice)
def _in_a_corner(op: UpdateSlice, node: Apply, known: Known) -> Form | None:
    blank, x = node.inputs[:2]
    is_corner = all(entry and not (entry[0] or entry[2]) for entry in op.layout)
    return _padded(x, [blank], known) if is_corner and blank.ndim == x.ndim else None


@followed.register(Concatenate)
def _beside_zeros(op: Concatenate, node: Apply, known: Known) -> Form | None:
    return _padded(node.inputs[0], node.inputs[1:], known)
