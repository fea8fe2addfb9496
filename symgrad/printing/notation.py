"""How each op is written, apart from any one way of drawing it.

A form holds variables, nodes, other forms, and plain values: numbers, strings, None, slices, and
tuples and lists of all these.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops import (
    arithmetic,
    gathering,
    products,
    reductions,
    slicing,
    softmax,
    sorting,
    views,
)
from symgrad.ops.checks import Checked
from symgrad.ops.elementwise import Cast, Elementwise, applied
from symgrad.ops.searching import Nonzero


@dataclass(frozen=True)
class Operator:
    """One of Python's, before one operand or between two."""

    symbol: str
    operands: Sequence[Any]


@dataclass(frozen=True)
class Call:
    """`function` is a name, or an `Attribute` for a method."""

    function: str | Attribute
    arguments: Sequence[Any]
    keywords: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Attribute:
    target: Any
    name: str


@dataclass(frozen=True)
class Subscript:
    target: Any
    key: Sequence[Any]


_SYMBOLS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//",
    "remainder": "%", "power": "**", "negative": "-", "masked_multiply": "*", "masked_divide": "/",
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "invert": "~",
    "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "left_shift": "<<",
    "right_shift": ">>",
}  # fmt: skip
_NAMES = {"absolute": "abs", "equal": "eq", "not_equal": "neq", "rint": "round"}


def form_of(item: Variable | Apply) -> Any:
    """The form of a computed variable. It may hold a node of several outputs, which has one too."""
    if isinstance(item, Apply):
        return _form(item.op, item.inputs)
    node = item.owner
    assert node is not None
    if isinstance(node.op, sorting.TopK):
        return Call(("topk", "argtopk")[item.index], node.inputs)
    return form_of(node) if len(node.outputs) == 1 else Subscript(node, [item.index])


@functools.singledispatch
def _form(op: Any, inputs: list[Variable]) -> Any:
    return Call(str(op), inputs)


def _number(variable: Variable) -> Any:
    """The value of an unnamed scalar constant, or else the variable."""
    is_number = isinstance(variable, Constant) and not variable.ndim and variable.name is None
    return variable.data[()] if is_number and isinstance(variable, Constant) else variable


def _is(variable: Variable, value: int) -> bool:
    return bool(_number(variable) == value) if isinstance(variable, Constant) else False


def _as_written(variable: Variable) -> Any:
    """Beside a float array, one writes 2 rather than 2.0."""
    text = repr(variable) if _number(variable) is not variable else ""
    return int(text[:-2]) if text.endswith(".0") and text != "-0.0" else variable


@_form.register
def _elementwise(op: Elementwise, inputs: list[Variable]) -> Any:
    operands = inputs
    if any(is_float(item.dtype) and _number(item) is item for item in inputs):
        operands = [_as_written(item) for item in inputs]
    share = applied(inputs[0], arithmetic.divide) if op is arithmetic.multiply else None
    if share and _is(share.inputs[0], 1) and not inputs[0].ndim:
        return Operator("/", [inputs[1], share.inputs[1]])
    if op.name == "sigmoid_minus":
        return Operator("-", [Call("sigmoid", inputs[:1]), inputs[1]])
    if op.name in _SYMBOLS:
        return Operator(_SYMBOLS[op.name], operands)
    return Call(_NAMES.get(op.name, op.name), operands)


@_form.register
def _cast(op: Cast, inputs: list[Variable]) -> Any:
    # A weak scalar is converted without anyone writing so.
    return inputs[0] if inputs[0].weak else Call("cast", [inputs[0], op.dtype])


@_form.register
def _matmul(op: products.MatMul, inputs: list[Variable]) -> Any:
    return Operator("@", inputs)


def _over_axes(name: str, x: Variable, axes: tuple[int, ...]) -> Call:
    return Call(name, [x], {"axis": axes[0] if len(axes) == 1 else axes})


@_form.register
def _reduction(
    op: reductions.Reduce | reductions.ArgExtreme | softmax.LogSumExp, inputs: list[Variable]
) -> Any:
    (x,), name = inputs, str(op)
    if x.dtype == "bool":
        name = {"sum": "any", "prod": "all"}.get(name, name)
    return Call(name, [x]) if len(op.axes) == x.ndim else _over_axes(name, x, op.axes)


@_form.register
def _softmax(op: softmax.Softmax | softmax.LogSoftmax, inputs: list[Variable]) -> Any:
    return Call(str(op), inputs) if inputs[0].ndim < 2 else _over_axes(str(op), inputs[0], op.axes)


@_form.register
def _sort(op: sorting.Sort | sorting.ArgSort, inputs: list[Variable]) -> Any:
    return Call(str(op), inputs[:1], {} if _is(inputs[1], -1) else {"axis": inputs[1]})


@_form.register
def _permute(op: sorting.Permute, inputs: list[Variable]) -> Any:
    return Call("unpermute" if op.inverse else "permute", inputs[:2], {"axis": inputs[2]})


@_form.register
def _length(op: views.Length, inputs: list[Variable]) -> Any:
    return Subscript(Attribute(inputs[0], "shape"), [op.axis])


@_form.register
def _broadcast_length(op: views.BroadcastLength, inputs: list[Variable]) -> Any:
    return inputs[0]


def _shape(lengths: Sequence[Variable]) -> Any:
    """`x.shape`, if these are all the lengths of some x."""
    first = applied(lengths[0], views.Length) if lengths else None
    if first is None or first.inputs[0].ndim != len(lengths):
        return tuple(lengths)
    for axis, item in enumerate(lengths):
        node = item.owner
        if not node or node.op != views.Length(axis) or node.inputs[0] is not first.inputs[0]:
            return tuple(lengths)
    return Attribute(first.inputs[0], "shape")


@_form.register
def _reshaping(op: views.Reshape | views.SumTo, inputs: list[Variable]) -> Any:
    # One leaves out what matters only if a length turns out to be 1.
    if isinstance(op, views.SumTo) and inputs[0].ndim == len(inputs) - 1:
        return inputs[0]
    return Call(str(op), [inputs[0], _shape(inputs[1:])])


@_form.register
def _broadcast(op: views.BroadcastTo, inputs: list[Variable]) -> Any:
    x, shape = inputs[0], _shape(inputs[1:])
    if _is(x, 0) or _is(x, 1):
        return Call("zeros" if _is(x, 0) else "ones", [shape])
    return Call("broadcast_to", [x, shape])


@_form.register
def _specify_shape(op: views.SpecifyShape, inputs: list[Variable]) -> Any:
    given = dict(zip(op.axes, inputs[1:], strict=True))
    return Call(str(op), [inputs[0], tuple(map(given.get, range(inputs[0].ndim)))])


@_form.register
def _checked(op: Checked, inputs: list[Variable]) -> Any:
    return inputs[0]


@_form.register
def _nonzero(op: Nonzero, inputs: list[Variable]) -> Any:
    return Call("flatnonzero", inputs[:1])


@_form.register
def _dimshuffle(op: views.DimShuffle, inputs: list[Variable]) -> Any:
    (x,), pattern = inputs, list(op.pattern)
    axes = list(range(x.ndim))
    if pattern == axes[::-1]:
        return Attribute(x, "T")
    if pattern == axes[:-2] + axes[-2:][::-1]:
        return Attribute(x, "mT")
    if [axis for axis in pattern if axis != "x"] == axes:
        return _subscript(x, [None if axis == "x" else slice(None) for axis in pattern])
    return Call(Attribute(x, "dimshuffle"), pattern)


@_form.register
def _arange(op: views.Arange, inputs: list[Variable]) -> Any:
    start, stop, step = inputs
    if not _is(step, 1):
        return Call("arange", inputs)
    return Call("arange", [stop] if _is(start, 0) else [start, stop])


def _subscript(x: Variable, key: Sequence[Any]) -> Subscript:
    entries = list(key)
    while entries and entries[-1] == slice(None):
        entries.pop()
    return Subscript(x, entries or [...])


def _key(op: Any, indices: Sequence[Any]) -> Sequence[Any]:
    if isinstance(op, slicing.Slice | slicing.UpdateSlice):
        return slicing.key_of(op.layout, indices)
    return [*[slice(None)] * op.axis, *indices]


@_form.register
def _read(op: slicing.Slice | gathering.Gather, inputs: list[Variable]) -> Any:
    return _subscript(inputs[0], _key(op, inputs[1:]))


@_form.register
def _write(op: slicing.UpdateSlice | gathering.Scatter, inputs: list[Variable]) -> Any:
    x, y, *indices = inputs
    method = Attribute(_subscript(x, _key(op, indices)), "inc" if op.adds else "set")
    return Call(method, [_as_written(y)])


@_form.register
def _concatenate(op: slicing.Concatenate, inputs: list[Variable]) -> Any:
    keywords = {"axis": op.axis} if op.axis else {}
    pattern: list[int | str] = list(range(inputs[0].ndim - 1))
    pattern.insert(op.axis, "x")
    new_axis = views.DimShuffle(tuple(pattern))
    parts = [item.owner.inputs[0] for item in inputs if item.owner and item.owner.op == new_axis]
    if len(parts) < len(inputs) or any(part.ndim != len(pattern) - 1 for part in parts):
        return Call("concatenate", [list(inputs)], keywords)
    shape = _shape(parts)
    return shape if isinstance(shape, Attribute) else Call("stack", [parts], keywords)


def label_of(node: Apply) -> str:
    """The op with its settings, for a view that shows the operands elsewhere."""
    op = node.op
    if isinstance(op, slicing.Slice | slicing.UpdateSlice):
        entries = (
            "index"
            if given is None
            else f"{'start' * given[0]}:{'stop' * given[1]}{':step' * given[2]}"
            for given in op.layout
        )
        return f"{op}[{', '.join(entries)}]"
    if not type(op).__module__.startswith("symgrad.ops."):
        return str(op)
    names = [name for name in ("axis", "axes", "pattern", "inverse") if name in vars(op)]
    settings = ", ".join(f"{name}={getattr(op, name)}" for name in names)
    return f"{op}({settings})" if settings else str(op)
