"""Translates the ops that move, sum or pick items. Most only rename indices."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from symgrad.core.sizes import Shape, Size
from symgrad.core.types import is_float
from symgrad.core.variable import Variable
from symgrad.ops import views
from symgrad.ops.checks import Checked
from symgrad.ops.choice import ForwardIsCheaper, IfElse, Truth
from symgrad.ops.diagonals import Eye, Tri
from symgrad.ops.elementwise import applied
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.gradient_control import GradientMark
from symgrad.ops.products import MatMul
from symgrad.ops.ranges import Arange
from symgrad.ops.reductions import Reduce
from symgrad.ops.slicing import Slice, UpdateSlice, key_of
from symgrad.ops.softmax import Softmax
from symgrad.printing.algebra import reshaping
from symgrad.printing.algebra.elementwise import triangle
from symgrad.printing.algebra.monomials import UNIT, Factor, Kind, Polynomial, free_lengths, total
from symgrad.printing.algebra.polynomials import lone_factor, renumbered, whole
from symgrad.printing.algebra.translation import Translator, translates
from symgrad.printing.forms import Attribute, Call, Form, Operator, Part, subscript
from symgrad.printing.matrix_rules import Half
from symgrad.printing.notation import op_form


def inputs_of(y: Variable) -> list[Variable]:
    assert y.owner
    return y.owner.inputs


@translates(Checked, GradientMark, Truth, views.SpecifyShape, views.BroadcastTo)
def _unchanged(at: Translator, op: object, y: Variable) -> Variable:
    return inputs_of(y)[0]


@translates(IfElse)
def _branch(at: Translator, op: IfElse, y: Variable) -> Variable | None:
    condition, *sides = inputs_of(y)
    if applied(condition, ForwardIsCheaper):
        return sides[1]
    truth = at.size(condition)
    return sides[not truth] if isinstance(truth, int) else None


@translates(views.DimShuffle)
def _shuffled(at: Translator, op: views.DimShuffle, y: Variable) -> Polynomial:
    names = {old: new for new, old in enumerate(op.pattern) if isinstance(old, int)}
    return at.algebra.renamed(at.operands(inputs_of(y))[0], names)


def summed(at: Translator, value: Polynomial, lengths: dict[int, Size]) -> Polynomial:
    """The indices that are left keep their numbers."""
    value, lengths = reshaping.unmerged(at, value, lengths)
    return at.algebra.shortest(at.algebra.summed(value, lengths))


def _sum(
    at: Translator, x: Variable, axes: Sequence[int], kept: Sequence[int | None]
) -> Polynomial:
    """`kept` gives each axis of the result its axis of x. A derivative's terms are summed apart."""
    (value,), shape = at.operands([x]), at.lengths.shape(x)
    if not (x.owner and x.owner.source.in_gradient):
        value = at.algebra.grouped(value)
    value = summed(at, value, {axis: shape[axis] for axis in axes}) if axes else value
    return at.algebra.renamed(value, {old: new for new, old in enumerate(kept) if old is not None})


@translates(Reduce)
def _reduced(at: Translator, op: Reduce, y: Variable) -> Polynomial | None:
    (x,) = inputs_of(y)
    if op.combine != "add" or y.dtype == "bool":
        return None
    return _sum(at, x, op.axes, [axis for axis in range(x.ndim) if axis not in op.axes])


@translates(views.SumTo)
def _summed_to(at: Translator, op: views.SumTo, y: Variable) -> Polynomial:
    x, shape = inputs_of(y)[0], at.lengths.shape(y)
    first = x.ndim - y.ndim
    kept = [None if length == 1 else axis for axis, length in enumerate(shape, first)]
    long = [axis for axis, length in enumerate(at.lengths.shape(x)) if length != 1]
    return _sum(at, x, [axis for axis in long if axis not in kept], kept)


def contracted(
    at: Translator, left: Polynomial, right: Polynomial, index: int, length: Size
) -> Polynomial:
    sides = map(at.algebra.grouped, (left, right))
    return summed(at, at.algebra.expanded_product(*sides), {index: length})


@translates(MatMul)
def _matrix_product(at: Translator, op: MatMul, y: Variable) -> Polynomial:
    a, b = inputs_of(y)
    left, right = at.operands([a, b])
    inner, batch = y.ndim + 1, y.ndim - (a.ndim > 1) - (b.ndim > 1)
    rows = [*range(batch + 2 - a.ndim, batch + 1), inner] if a.ndim > 1 else [inner]
    columns = [*range(batch + 2 - b.ndim, batch), inner, y.ndim - 1] if b.ndim > 1 else [inner]
    left = at.algebra.renamed(left, dict(enumerate(rows)))
    right = at.algebra.renamed(right, dict(enumerate(columns)))
    return contracted(at, left, right, inner, at.lengths.shape(a)[-1])


@translates(views.Reshape)
def _reshaped(at: Translator, op: views.Reshape, y: Variable) -> Polynomial:
    x = inputs_of(y)[0]
    (value,), before, after = at.operands([x]), at.lengths.shape(x), at.lengths.shape(y)
    if (result := reshaping.reshaped(at, value, before, after)) is not None:
        return result
    return at.as_word(y, Call("reshape", [x, at.shape_form(after)]), ("reshape", after))


@translates(Softmax)
def _softmax(at: Translator, op: Softmax, y: Variable) -> Polynomial:
    result = at.as_word(y, op_form(y))
    if factor := lone_factor(result):
        factor.atom.normalised = op.axes
    return result


@translates(Arange)
def _range(at: Translator, op: Arange, y: Variable) -> Polynomial | None:
    (start, _, step), (count,) = map(at.size, inputs_of(y)), at.lengths.shape(y)
    if (start, step) != (0, 1):
        return None

    def form() -> Form:
        return Call("arange", [at.algebra.size_form(count)])

    atom = at.algebra.atom((Kind.POSITION, count), form, (count,), kind=Kind.POSITION)
    return {(Factor(atom, (0,)),): 1} if count != 1 else {}


@translates(Eye, Tri)
def _pattern(at: Translator, op: Eye | Tri, y: Variable) -> Polynomial | None:
    (rows, columns), offset = at.lengths.shape(y), at.size(inputs_of(y)[2])
    if isinstance(op, Half):
        eye = next(iter(at.algebra.delta(rows, 0, 1)))[0].atom.part
        lower = next(iter(triangle(at, rows, rows, 0, (0, 1))))[0].atom.part
        form = Operator("-", [lower, Operator("/", [eye, 2])])
        atom = at.algebra.atom((Kind.HALF, rows), lambda: form, (rows, rows), kind=Kind.HALF)
        return {(Factor(atom, (0, 1)),): 1}
    if not isinstance(offset, int) or 1 in (rows, columns):
        return None
    if isinstance(op, Tri):
        return triangle(at, rows, columns, offset, (0, 1))
    return at.algebra.delta(rows, 0, 1) if rows == columns and not offset else None


def _hits(at: Translator, index: Polynomial, axis: int, length: Size) -> Polynomial:
    """1 where that axis has the value of the index array."""
    factor = lone_factor(index)
    if factor and factor.atom.kind is Kind.POSITION and factor.atom.shape == (length,):
        return at.algebra.delta(length, factor.indices[0], axis)
    lengths = free_lengths(index)
    own, axes = renumbered(index, (*lengths,)), tuple(range(len(lengths)))

    def form() -> Form:
        if factor and factor.atom.kind is Kind.POSITION:
            return Call("eye", [*map(at.algebra.size_form, (*factor.atom.shape, length))])
        return Call("one_hot", [Part(at.form(own, axes), len(axes)), at.algebra.size_form(length)])

    key, shape = ("one_hot", frozenset(own.items()), length), (*lengths.values(), length)
    atom = at.algebra.atom(key, form, shape, normalised=(len(axes),))
    return {(Factor(atom, (*lengths, axis)),): 1}


def _selection(
    at: Translator, axis: int, x: Variable, indices: Sequence[Variable], rank: int
) -> tuple[Polynomial, list[int]] | None:
    """If some index arrays only count along an axis, the 1s that pair x's items with those picked.

    Those picked have the indices below `rank`. The list has the indices of x's axes.
    """
    picked = max(index.ndim for index in indices)
    values, shape = at.operands(indices, axis + picked), at.lengths.shape(x)
    own = [*range(axis), *range(rank, rank + len(indices)), *range(axis + picked, rank)]
    places = range(axis, axis + len(indices))
    hits = [
        _hits(at, value, own[place], shape[place])
        for place, value in zip(places, values, strict=True)
    ]
    others = sum(next(iter(item))[0].atom.kind is not Kind.DELTA for item in hits)
    if others > 1 or others == len(hits) or 1 in shape[axis : axis + len(indices)]:
        return None
    return {tuple(itertools.chain.from_iterable(itertools.chain.from_iterable(hits))): 1}, own


@translates(Gather)
def _gathered(at: Translator, op: Gather, y: Variable) -> Polynomial | None:
    x, *indices = inputs_of(y)
    (value,), shape = at.operands([x]), at.lengths.shape(x)
    if not is_float(y.dtype) or not (found := _selection(at, op.axis, x, indices, y.ndim)):
        return None
    hits, own = found
    value = at.algebra.grouped(at.algebra.renamed(value, dict(enumerate(own))))
    lengths = {index: length for index, length in zip(own, shape, strict=True) if index >= y.ndim}
    return summed(at, _sparse_product(at, value, hits, lengths), {})


def _sparse_product(
    at: Translator, value: Polynomial, hits: Polynomial, lengths: dict[int, Size]
) -> Polynomial:
    """Summed at once, so that each identity only renames an index."""
    names = {index: -100 - place for place, index in enumerate(lengths)}
    summed = {names[index]: length for index, length in lengths.items()}
    terms = (([*own, *next(iter(hits))], number) for own, number in value.items())
    return total(*(at.algebra.term(n, [x.renamed(names) for x in own], summed) for own, n in terms))


@translates(Scatter)
def _scattered(at: Translator, op: Scatter, y: Variable) -> Polynomial | None:
    x, given, *indices = inputs_of(y)
    rank = x.ndim - len(indices) + max(index.ndim for index in indices)
    base, value = at.operands([x])[0], at.operands([given], rank)[0]
    if (base and not op.adds) or not (found := _selection(at, op.axis, x, indices, rank)):
        return None
    (hits, own), picked = found, at.lengths.broadcast(*map(at.lengths.shape, indices))
    if not op.adds and any(x.atom.kind is not Kind.DELTA for x in next(iter(hits))):
        return None
    spread = _sparse_product(at, at.closed(value), hits, dict(enumerate(picked, op.axis)))
    return total(base, at.algebra.renamed(spread, {index: axis for axis, index in enumerate(own)}))


def _key(
    at: Translator, op: Slice | UpdateSlice, bounds: Sequence[Variable], shape: Shape
) -> list[Any]:
    """Without the bounds that change nothing."""
    key = [*key_of(op.layout, map(at.size, bounds))]
    for axis, entry in enumerate(key):
        if isinstance(entry, slice) and entry.step in (None, 1):
            is_end = entry.stop is not None and entry.stop == shape[axis]
            key[axis] = slice(
                None if entry.start == 0 else entry.start, None if is_end else entry.stop
            )
    return key


def _key_form(at: Translator, key: list[Any]) -> list[Form]:
    def form(size: Size | None) -> Form:
        return None if size is None else at.algebra.size_form(size)

    return [
        slice(*map(form, (x.start, x.stop, x.step))) if isinstance(x, slice) else form(x)
        for x in key
    ]


def _hashable(key: list[Any]) -> tuple[Any, ...]:
    return tuple((x.start, x.stop, x.step) if isinstance(x, slice) else x for x in key)


@translates(Slice)
def _sliced(at: Translator, op: Slice, y: Variable) -> Polynomial | Variable:
    x, *bounds = inputs_of(y)
    (value,), key = at.operands([x]), _key(at, op, bounds, at.lengths.shape(x))
    used, padded = free_lengths(value), [*key, *[slice(None)] * (x.ndim - len(key))]
    kept = [axis for axis, entry in enumerate(padded) if isinstance(entry, slice)]
    if all(_hashable([padded[axis]]) == ((None,) * 3,) for axis in used):
        return at.algebra.renamed(value, {old: new for new, old in enumerate(kept)})
    # One item is read by its index, so that no axis of length 1 is left to drop.
    lengths = dict(zip(kept, at.lengths.shape(y), strict=True))
    for axis in [axis for axis in kept if lengths[axis] == 1 and axis < len(key)]:
        if key[axis].step is None and at.lengths.shape(x)[axis] != 1:
            key[axis] = (
                key[axis].start or 0 if isinstance(key[axis].start, int | None) else key[axis].start
            )
            lengths.pop(axis)
    part, shape = at.part(x), (*lengths.values(),)
    atom = at.algebra.atom(
        (part, _hashable(key)), lambda: Part(subscript(part, _key_form(at, key)), len(shape)), shape
    )
    indices = tuple(UNIT if n == 1 else kept.index(axis) for axis, n in lengths.items())
    return {(Factor(atom, indices),): 1}


@translates(UpdateSlice)
def _updated(at: Translator, op: UpdateSlice, y: Variable) -> Polynomial | Variable:
    x, given, *bounds = inputs_of(y)
    at.operands([x, given])
    key = _key(at, op, bounds, shape := at.lengths.shape(x))
    if all(entry == (None,) * 3 for entry in _hashable(key)):
        return x + given if op.adds else given
    own = at.algebra.finished(at.operands([given])[0])
    value = Part(at.form(own, tuple(range(given.ndim))), given.ndim)
    target = subscript(at.part(x), _key_form(at, key))
    form = Call(Attribute(target, "inc" if op.adds else "set"), [value])
    identity = op.adds, at.part(x), _hashable(key), frozenset(own.items())
    return whole(at.algebra.atom(identity, lambda: form, shape))
