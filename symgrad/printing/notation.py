"""The form that each op is written in, as the user would have called it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops import arithmetic, gathering, ranges, slicing, sorting, views
from symgrad.ops.checks import Checked
from symgrad.ops.diagonals import Eye, Tri
from symgrad.ops.elementwise import Cast, Elementwise, applied
from symgrad.ops.linalg.inverses import InvOrNan, Solve
from symgrad.ops.linalg.orthogonal import Pinv
from symgrad.ops.primitive import Primitive
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import ArgExtreme, Reduce
from symgrad.ops.searching import Nonzero
from symgrad.ops.softmax import LogSoftmax, LogSumExp, Softmax
from symgrad.printing.forms import Attribute, Call, Form, Operator, Subscript, subscript
from symgrad.transforms.custom import Custom

# These are part of an op's name, or do not bear on its value.
_UNSAID = ("subject", "count", "combine", "checked")
_Indexing: TypeAlias = slicing.Slice | slicing.UpdateSlice | gathering.Gather | gathering.Scatter
_MOST_STEPS = 8  # No more are looked through at once, so that printing stays linear.


def op_form(item: Variable | Apply) -> Form:
    """The form of a computed variable. It may hold a node of several outputs, which has one too."""
    if isinstance(item, Apply):
        return _form(item.op, item.inputs)
    node = item.owner
    assert node is not None
    if _is_silent(node):
        return node.inputs[0]
    if isinstance(node.op, sorting.TopK):
        return Call(("topk", "argtopk")[item.index], node.inputs)
    return op_form(node) if len(node.outputs) == 1 else Subscript(node, [item.index])


def _is_silent(node: Apply) -> bool:
    return node.op is arithmetic.identity or isinstance(node.op, Checked | views.BroadcastLength)


def _shown(variable: Variable) -> Variable:
    for _ in range(_MOST_STEPS):
        if variable.owner and _is_silent(variable.owner) and not variable.name:
            variable = variable.owner.inputs[0]
    return variable


def _number_of(variable: Variable) -> np.generic | None:
    is_number = isinstance(variable, Constant) and not variable.ndim and variable.name is None
    return variable.data.flat[0] if is_number else None  # type: ignore[attr-defined]


def _is_number(variable: Variable, value: float) -> bool:
    return bool(_number_of(variable) == value)


def _beside_floats(variable: Variable) -> Form:
    """One writes 2 rather than 2.0."""
    text = "" if _number_of(variable) is None else repr(variable)
    return int(text[:-2]) if text.endswith(".0") and text != "-0.0" else variable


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
    is_weak = inputs[0].weak or (is_float(op.dtype) and applied(_shown(inputs[0]), views.Length))
    return inputs[0] if is_weak else Call("cast", [inputs[0], op.dtype])


@_form.register(Elementwise)
def _elementwise(op: Elementwise, inputs: list[Variable]) -> Form:
    operands: Sequence[Form] = inputs
    if any(is_float(x.dtype) and _number_of(x) is None for x in inputs):
        operands = [_beside_floats(item) for item in inputs]
    return (
        Call(op.notation, operands)
        if op.notation.isidentifier()
        else Operator(op.notation, operands)
    )


@_form.register(MatMul)
def _matmul(op: MatMul, inputs: list[Variable]) -> Form:
    return Operator("@", inputs)


@_form.register(Solve)
def _solve(op: Solve, inputs: list[Variable]) -> Form:
    a, b = inputs
    return Call("solve", [Attribute(a, "T" if a.ndim == 2 else "mT") if op.transposed else a, b])


@_form.register(InvOrNan)
def _inv_or_nan(op: InvOrNan, inputs: list[Variable]) -> Form:
    return Call("inv", inputs, {"on_error": "nan"})


@_form.register(Pinv)
def _pinv(op: Pinv, inputs: list[Variable]) -> Form:
    return Call("pinv", inputs[:1] if repr(inputs[1]) == "1e-15" else inputs)


def _over_axes(name: str, x: Variable, axes: tuple[int, ...]) -> Call:
    return Call(name, [x], {"axis": axes[0] if len(axes) == 1 else axes})


@_form.register(Reduce | ArgExtreme | LogSumExp)
def _reduction(op: Reduce | ArgExtreme | LogSumExp, inputs: list[Variable]) -> Form:
    (x,), name = inputs, str(op)
    if x.dtype == "bool":
        name = {"sum": "any", "prod": "all"}.get(name, name)
    if name == "sum" and (counted := applied(x, Cast)) and counted.inputs[0].dtype == "bool":
        x = counted.inputs[0] if x.dtype in ("int64", "float32", "float64") else x
    return Call(name, [x]) if len(op.axes) == x.ndim else _over_axes(name, x, op.axes)


@_form.register(Softmax | LogSoftmax)
def _softmax(op: Softmax | LogSoftmax, inputs: list[Variable]) -> Form:
    return Call(str(op), inputs) if inputs[0].ndim < 2 else _over_axes(str(op), inputs[0], op.axes)


@_form.register(sorting.Sort | sorting.ArgSort)
def _sort(op: sorting.Sort | sorting.ArgSort, inputs: list[Variable]) -> Form:
    return Call(str(op), inputs[:1], {} if _is_number(inputs[1], -1) else {"axis": inputs[1]})


@_form.register(sorting.Permute)
def _permute(op: sorting.Permute, inputs: list[Variable]) -> Form:
    return Call("unpermute" if op.inverse else "permute", inputs[:2], {"axis": inputs[2]})


@_form.register(views.Length)
def _length(op: views.Length, inputs: list[Variable]) -> Form:
    return Subscript(Attribute(inputs[0], "shape"), [op.axis])


def _shape(lengths: Sequence[Variable]) -> Form:
    """`x.shape`, if these are all the lengths of some x."""
    lengths = [_shown(item) for item in lengths]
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
    if _is_number(x, 0) or _is_number(x, 1):
        return Call("zeros" if _is_number(x, 0) else "ones", [shape])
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
    if not _is_number(step, 1):
        return Call("arange", inputs)
    return Call("arange", [stop] if _is_number(start, 0) else [start, stop])


def _subscript(x: Variable, key: Sequence[Form]) -> Form:
    return Subscript(x, [...]) if (form := subscript(x, key)) is x else form


def _key(op: _Indexing, indices: Sequence[Variable]) -> Sequence[Form]:
    if isinstance(op, slicing.Slice | slicing.UpdateSlice):
        return slicing.key_of(op.layout, indices)
    return [*[slice(None)] * op.axis, *indices]


@_form.register(slicing.Slice | gathering.Gather)
def _read(op: slicing.Slice | gathering.Gather, inputs: list[Variable]) -> Form:
    x, *indices = inputs
    return _subscript(x, _key(op, indices))


@_form.register(Eye | Tri)
def _pattern(op: Eye | Tri, inputs: list[Variable]) -> Form:
    rows, columns, offset = inputs
    keywords: dict[str, Form] = {} if _is_number(offset, 0) else {"k": offset}
    keywords |= {} if op.dtype == "float64" else {"dtype": op.dtype}
    return Call(str(op), [rows] if rows is columns else [rows, columns], keywords)


@_form.register(Custom)
def _custom(op: Custom, inputs: list[Variable]) -> Form:
    return Call(str(op).replace(" ", "_"), op.arguments(inputs))


@_form.register(slicing.UpdateSlice | gathering.Scatter)
def _write(op: slicing.UpdateSlice | gathering.Scatter, inputs: list[Variable]) -> Form:
    x, y, *indices = inputs
    method = Attribute(_subscript(x, _key(op, indices)), "inc" if op.adds else "set")
    return Call(method, [_beside_floats(y)])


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
