"""The form that each op is written in."""

from __future__ import annotations

import dataclasses
import functools
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.ops import arithmetic, gathering, ranges, slicing, sorting, views
from symgrad.ops.diagonals import Eye, Tri
from symgrad.ops.elementwise import Cast, Elementwise, applied
from symgrad.ops.linalg.inverses import Solve
from symgrad.ops.primitive import Primitive
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import ArgExtreme, Reduce
from symgrad.ops.searching import Nonzero
from symgrad.ops.softmax import LogSoftmax, LogSumExp, Softmax
from symgrad.ops.windows import Images2Neibs, Windows
from symgrad.printing.elementwise import elementwise_form
from symgrad.printing.forms import (
    Attribute,
    Call,
    Form,
    Operator,
    Subscript,
    as_written,
    is_number,
    mentions,
    solution,
    vector_of,
)
from symgrad.printing.omissions import (
    diagonal_offset,
    diagonal_scale,
    identity_scale,
    is_derived,
    shown,
)
from symgrad.transforms.custom import Custom

# These are part of an op's name, or do not bear on its value.
_UNSAID = ("subject", "count", "combine", "checked")
_Indexing: TypeAlias = slicing.Slice | slicing.UpdateSlice | gathering.Gather | gathering.Scatter


def forms_and_uses(outputs: list[Variable]) -> tuple[dict[Variable | Apply, Form], Counter[object]]:
    """The form of each item that is shown, operands first, and how often each is mentioned."""
    uses: Counter[object] = Counter(outputs)
    forms: dict[Variable | Apply, Form] = {}
    for node in reversed(toposort(outputs)):
        items: list[Variable | Apply] = [*node.outputs, node]
        for item in items:
            if uses[item]:
                forms[item] = _form_of(item)
                uses.update(mentions(forms[item]))
    return dict(reversed(forms.items())), uses


def _form_of(item: Variable | Apply) -> Form:
    """The form of a computed variable. It may hold a node of several outputs, which has one too."""
    if isinstance(item, Apply):
        return _form(item.op, item.inputs)
    node = item.owner
    assert node is not None
    if (plain := shown(item)) is not item:
        return plain
    if isinstance(node.op, Elementwise) and not isinstance(node.op, Cast):
        return elementwise_form(node.op, node)
    if eye := _eye(item):
        return eye
    if isinstance(node.op, sorting.TopK):
        return Call(("topk", "argtopk")[item.index], node.inputs)
    return _form_of(node) if len(node.outputs) == 1 else Subscript(node, [item.index])


def has_settings(op: object) -> bool:
    """The fields of a loop are its inner graph, and a user's op describes itself."""
    return type(op).__module__.startswith("symgrad.ops.")


@functools.singledispatch
def _form(op: object, inputs: list[Variable]) -> Form:
    fields = dataclasses.fields(op) if has_settings(op) and dataclasses.is_dataclass(op) else ()
    settings = {
        item.name: value
        for item in fields
        if item.name not in _UNSAID
        and isinstance(value := getattr(op, item.name), int | float | str | tuple)
        and value != item.default
    }
    name = str(op).replace(" ", "_") if isinstance(op, Primitive) else str(op)
    return Call(name, inputs, settings)


@_form.register(Cast)
def _cast(op: Cast, inputs: list[Variable]) -> Form:
    # A weak scalar is converted without anyone writing so.
    is_weak = inputs[0].weak or (is_float(op.dtype) and applied(shown(inputs[0]), views.Length))
    return inputs[0] if is_weak else Call("cast", [inputs[0], op.dtype])


def _untransposed(variable: Variable) -> Variable | None:
    node = applied(variable, views.DimShuffle)
    return node.inputs[0] if node and node.op == views.DimShuffle((1, 0)) else None


@_form.register(MatMul)
def _matmul(op: MatMul, inputs: list[Variable]) -> Form:
    left, right = inputs
    for one, other in ((left, right), (right, left)):
        if (scale := identity_scale(one)) is not None:
            return Operator("*", [as_written(scale), other])
        is_ones = one.ndim == 1 and is_derived(one) and views.fill_value(one) == 1
        if is_ones and other.ndim == 2:
            axis = int(one is right)
            if (matrix := _untransposed(other)) is not None:
                axis, other = 1 - axis, matrix
            return _over_axes("sum", other, (axis,))
    if (column := _untransposed(right)) is not None:
        vectors = [vector_of(left), vector_of(column)]
        if None not in vectors:
            return Call("outer", vectors)
    return Operator("@", inputs)


@_form.register(Solve)
def _solve(op: Solve, inputs: list[Variable]) -> Form:
    return solution(op, *inputs)


@_form.register(Images2Neibs)
def _patches(op: Images2Neibs, inputs: list[Variable]) -> Form:
    arguments: list[Form] = [inputs[0], tuple(inputs[1:3]), tuple(inputs[3:])]
    return Call(str(op), arguments, {} if op.mode == "valid" else {"mode": op.mode})


def _pooling(name: str, x: Variable) -> Call | None:
    """For a max or a sum over the last two axes of x."""
    node, edge = x.owner, "lowest" if name == "max" else "zero"
    if not node or not isinstance(node.op, Windows) or node.op.edge not in ("none", edge):
        return None
    ignores_border = bool(applied(node.inputs[1], arithmetic.maximum))
    if not is_derived(x) and (ignores_border or applied(node.inputs[1], arithmetic.minimum)):
        window, steps, pads = (tuple(node.inputs[at : at + 2]) for at in (3, 5, 7))
        keywords = {
            "ignore_border": ignores_border,
            "stride": steps != window and steps,
            "pad": not all(is_number(pad, 0) for pad in pads) and pads,
            "mode": name != "max" and name,
        }
        return Call("pool_2d", [node.inputs[0], window], {k: v for k, v in keywords.items() if v})
    return None


def _over_axes(name: str, x: Variable, axes: tuple[int, ...]) -> Call:
    return Call(name, [x], {"axis": axes[0] if len(axes) == 1 else axes})


@_form.register(Reduce | ArgExtreme | LogSumExp)
def _reduction(op: Reduce | ArgExtreme | LogSumExp, inputs: list[Variable]) -> Form:
    (x,), name = inputs, str(op)
    if x.dtype == "bool":
        name = {"sum": "any", "prod": "all"}.get(name, name)
    may_pool = name in ("max", "sum") and op.axes == (x.ndim - 2, x.ndim - 1)
    if may_pool and (pooled := _pooling(name, x)):
        return pooled
    taken = applied(x, gathering.Gather) if name == "sum" and x.ndim == 1 else None
    if taken and taken.inputs[0].ndim == 2 and diagonal_offset(taken.inputs[1:]) == 0:
        return Call("trace", taken.inputs[:1])
    if name == "sum" and (counted := applied(x, Cast)) and counted.inputs[0].dtype == "bool":
        x = counted.inputs[0] if x.dtype in ("int64", "float32", "float64") else x
    return Call(name, [x]) if len(op.axes) == x.ndim else _over_axes(name, x, op.axes)


@_form.register(Softmax | LogSoftmax)
def _softmax(op: Softmax | LogSoftmax, inputs: list[Variable]) -> Form:
    return Call(str(op), inputs) if inputs[0].ndim < 2 else _over_axes(str(op), inputs[0], op.axes)


@_form.register(sorting.Sort | sorting.ArgSort)
def _sort(op: sorting.Sort | sorting.ArgSort, inputs: list[Variable]) -> Form:
    return Call(str(op), inputs[:1], {} if is_number(inputs[1], -1) else {"axis": inputs[1]})


@_form.register(sorting.Permute)
def _permute(op: sorting.Permute, inputs: list[Variable]) -> Form:
    return Call("unpermute" if op.inverse else "permute", inputs[:2], {"axis": inputs[2]})


@_form.register(views.Length)
def _length(op: views.Length, inputs: list[Variable]) -> Form:
    return Subscript(Attribute(inputs[0], "shape"), [op.axis])


def _shape(lengths: Sequence[Variable]) -> Form:
    """`x.shape`, if these are all the lengths of some x."""
    lengths = [shown(item) for item in lengths]
    first = applied(lengths[0], views.Length) if lengths else None
    if first is None or first.inputs[0].ndim != len(lengths):
        return tuple(lengths)
    for axis, item in enumerate(lengths):
        node = item.owner
        if not node or node.op != views.Length(axis) or node.inputs[0] is not first.inputs[0]:
            return tuple(lengths)
    return Attribute(first.inputs[0], "shape")


@_form.register(views.Reshape | views.SumTo)
def _reshaping(op: views.Reshape | views.SumTo, inputs: list[Variable]) -> Form:
    return Call(str(op), [inputs[0], _shape(inputs[1:])])


@_form.register(views.BroadcastTo)
def _broadcast(op: views.BroadcastTo, inputs: list[Variable]) -> Form:
    x, shape = inputs[0], _shape(inputs[1:])
    if is_number(x, 0) or is_number(x, 1):
        return Call("zeros" if is_number(x, 0) else "ones", [shape])
    return Call("broadcast_to", [x, shape])


@_form.register(views.SpecifyShape)
def _specify_shape(op: views.SpecifyShape, inputs: list[Variable]) -> Form:
    given = dict(zip(op.axes, inputs[1:], strict=True))
    return Call(str(op), [inputs[0], tuple(map(given.get, range(inputs[0].ndim)))])


@_form.register(Nonzero)
def _nonzero(op: Nonzero, inputs: list[Variable]) -> Form:
    return Call("flatnonzero", inputs[:1])


@_form.register(views.DimShuffle)
def _dimshuffle(op: views.DimShuffle, inputs: list[Variable]) -> Form:
    (x,), pattern = inputs, list(op.pattern)
    axes = list(range(x.ndim))
    if pattern == [0] and (vector := vector_of(x)) is not None:
        return vector
    if pattern == axes[::-1]:
        return Attribute(x, "T")
    if pattern == axes[:-2] + axes[-2:][::-1]:
        return Attribute(x, "mT")
    if [axis for axis in pattern if axis != "x"] == axes:
        return _subscript(x, [None if axis == "x" else slice(None) for axis in pattern])
    return Call(Attribute(x, "dimshuffle"), pattern)


@_form.register(ranges.Arange)
def _arange(op: ranges.Arange, inputs: list[Variable]) -> Form:
    start, stop, step = inputs
    if not is_number(step, 1):
        return Call("arange", inputs)
    return Call("arange", [stop] if is_number(start, 0) else [start, stop])


def _subscript(x: Variable, key: Sequence[Form]) -> Subscript:
    entries = list(key)
    while entries and entries[-1] == slice(None):
        entries.pop()
    return Subscript(x, entries or [...])


def _key(op: _Indexing, indices: Sequence[Variable]) -> Sequence[Form]:
    if isinstance(op, slicing.Slice | slicing.UpdateSlice):
        return slicing.key_of(op.layout, indices)
    return [*[slice(None)] * op.axis, *indices]


@_form.register(slicing.Slice | gathering.Gather)
def _read(op: slicing.Slice | gathering.Gather, inputs: list[Variable]) -> Form:
    x, *indices = inputs
    if op == gathering.Gather(0) and x.ndim == 2 and diagonal_offset(indices) == 0:
        return Call("diagonal", [x])
    return _subscript(x, _key(op, indices))


def _eye(variable: Variable) -> Form:
    if (scale := diagonal_scale(variable)) is None:
        return None
    rows, columns = variable.owner.inputs[0].owner.inputs[1:]  # type: ignore[union-attr]
    eye = Call("eye", [rows] if rows is columns else [rows, columns])
    return eye if is_number(scale, 1) else Operator("*", [as_written(scale), eye])


@_form.register(Eye | Tri)
def _pattern(op: Eye | Tri, inputs: list[Variable]) -> Form:
    rows, columns, offset = inputs
    keywords: dict[str, Form] = {} if is_number(offset, 0) else {"k": offset}
    keywords |= {} if op.dtype == "float64" else {"dtype": op.dtype}
    return Call(str(op), [rows] if rows is columns else [rows, columns], keywords)


@_form.register(Custom)
def _custom(op: Custom, inputs: list[Variable]) -> Form:
    return Call(str(op).replace(" ", "_"), inputs[: -op.count])


@_form.register(slicing.UpdateSlice | gathering.Scatter)
def _write(op: slicing.UpdateSlice | gathering.Scatter, inputs: list[Variable]) -> Form:
    x, y, *indices = inputs
    method = Attribute(_subscript(x, _key(op, indices)), "inc" if op.adds else "set")
    return Call(method, [as_written(y)])


@_form.register(slicing.Concatenate)
def _concatenate(op: slicing.Concatenate, inputs: list[Variable]) -> Form:
    keywords = {"axis": op.axis} if op.axis else {}
    rank = inputs[0].ndim - 1
    new_axis = views.DimShuffle((*range(op.axis), "x", *range(op.axis, rank)))
    parts = [item.owner.inputs[0] for item in inputs if item.owner and item.owner.op == new_axis]
    if len(parts) < len(inputs) or any(part.ndim != rank for part in parts):
        return Call("concatenate", [list(inputs)], keywords)
    shape = _shape(parts)
    return shape if isinstance(shape, Attribute) else Call("stack", [parts], keywords)
