"""How each op is written, apart from any one way of drawing it.

A form holds variables, nodes, other forms, and plain values: numbers, strings, None, slices, and
tuples and lists of all these.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symgrad.core.primitive import Primitive
from symgrad.core.records import value_record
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
    windows,
)
from symgrad.ops.elementwise import Cast, Elementwise, applied
from symgrad.ops.linalg.inverses import Solve
from symgrad.ops.searching import Nonzero
from symgrad.printing.omissions import (
    beside,
    diagonal_offset,
    diagonal_scale,
    identity_scale,
    is_derived,
    shown,
)


@value_record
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


@value_record
class Attribute:
    target: Any
    name: str


@value_record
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
# These are part of an op's name, or do not bear on its value.
_UNSAID = ("subject", "count", "combine", "checked")
# A leading number joins a product of at most so many factors, so that forms stay small.
_MOST_FACTORS = 4


def form_of(item: Variable | Apply) -> Any:
    """The form of a computed variable. It may hold a node of several outputs, which has one too."""
    if isinstance(item, Apply):
        return _form(item.op, item.inputs)
    node = item.owner
    assert node is not None
    if (plain := shown(item)) is not item:
        return plain
    if isinstance(node.op, Elementwise) and not isinstance(node.op, Cast):
        return _with_leading_number(item) or _elementwise(node)
    if eye := _eye(item):
        return eye
    if isinstance(node.op, sorting.TopK):
        return Call(("topk", "argtopk")[item.index], node.inputs)
    return form_of(node) if len(node.outputs) == 1 else Subscript(node, [item.index])


def _has_settings(op: Any) -> bool:
    """The fields of a loop are its inner graph, and a user's op describes itself."""
    return type(op).__module__.startswith("symgrad.ops.")


@functools.singledispatch
def _form(op: Any, inputs: list[Variable]) -> Any:
    has_settings = _has_settings(op) and dataclasses.is_dataclass(op)
    settings = {
        item.name: value
        for item in (dataclasses.fields(op) if has_settings else ())
        if item.name not in _UNSAID
        and isinstance(value := getattr(op, item.name), int | float | str | tuple)
        and value != item.default
    }
    name = str(op).replace(" ", "_") if isinstance(op, Primitive) else str(op)
    return Call(name, inputs, settings)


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


def _elementwise(node: Apply) -> Any:
    op: Any = node.op
    inputs, (out,) = beside(node), node.outputs
    is_real, derived = is_float(out.dtype), is_derived(out)
    operands: list[Any] = inputs
    if (is_real and derived) or any(is_float(x.dtype) and _number(x) is x for x in inputs):
        operands = [_as_written(item) for item in inputs]
    symbol = _SYMBOLS.get(op.name)
    if symbol == "*" and (product := _product(node, inputs)) is not None:
        return product
    if symbol == "/" and derived and is_real:
        inner = applied(inputs[0], op)
        if inner and inner.inputs[1] is node.inputs[1] and inputs[0].name is None:
            above = _as_written(beside(inner)[0])
            return Operator("/", [above, Operator("**", [operands[1], 2])])
    if symbol == ">" and derived and _is(inputs[1], 0):
        rectified = applied(inputs[0], arithmetic.relu)
        operands = [rectified.inputs[0], 0] if rectified else operands
    if op.name == "sigmoid_minus":
        return Operator("-", [Call("sigmoid", inputs[:1]), inputs[1]])
    return Operator(symbol, operands) if symbol else Call(_NAMES.get(op.name, op.name), operands)


def _product(node: Apply, inputs: list[Variable]) -> Any:
    """The form of a product that is not written with a star, or None."""
    left, right = inputs
    share = applied(left, arithmetic.divide) or applied(left, arithmetic.masked_divide)
    if share and not left.ndim and _is(beside(share)[0], 1):
        return Operator("/", [right, share.inputs[1]])
    if not is_derived(node.outputs[0]):
        return None
    if _is(left, 1) or _is(right, 1):
        return right if _is(left, 1) else left
    column = _vector(left) if right.ndim == 1 else None
    return None if column is None else Call("outer", [column, right])


def _fraction(number: Any) -> tuple[int, int] | None:
    """(2, 23) for 0.0869565..., but nothing for a number with few digits."""
    size, precision = abs(float(number)), float(np.finfo(number.dtype).eps)
    if not 1e-9 < size < 1 or number == number.dtype.type(f"{number:.4g}"):
        return None
    for above in range(1, 10):
        below = round(above / size)
        if abs(above / below - size) <= precision * size:
            return (above if number > 0 else -above), below
    return None


def _with_leading_number(variable: Variable) -> Any:
    """2 * (x * y) as 2 * x * y, -(x / y) as -x / y, and 0.0869565... * x as 2 * x / 23."""
    node: Any = variable.owner
    if not is_float(variable.dtype) or not is_derived(variable):
        return None
    if node.op is arithmetic.negative:
        number, rest, fraction = -1, shown(node.inputs[0]), None
    elif node.op is arithmetic.multiply and isinstance(_number(node.inputs[0]), np.floating):
        fraction, rest = _fraction(_number(node.inputs[0])), shown(node.inputs[1])
        number = fraction[0] if fraction else _as_written(node.inputs[0])
    else:
        return None
    first: Any = rest
    later: list[tuple[str, Any]] = [("/", fraction[1])] if fraction else []
    while len(later) < _MOST_FACTORS:
        form = first
        if isinstance(first, Variable) and first.name is None and applied(first, Elementwise):
            form = None if applied(first, Cast) else _elementwise(first.owner)  # type: ignore[arg-type]
        if not isinstance(form, Operator) or form.symbol not in ("*", "/"):
            break
        first = form.operands[0]
        later.insert(0, (form.symbol, form.operands[1]))
    if isinstance(first, int) and first == 1:
        first = number
    elif not isinstance(number, int) or abs(number) != 1:
        first = Operator("*", [number, first])
    elif number == -1:
        first = Operator("-", [first])
    for symbol, operand in later:
        first = Operator(symbol, [first, operand])
    return first


@_form.register(Cast)
def _cast(op: Cast, inputs: list[Variable]) -> Any:
    # A weak scalar is converted without anyone writing so.
    is_weak = inputs[0].weak or (is_float(op.dtype) and applied(shown(inputs[0]), views.Length))
    return inputs[0] if is_weak else Call("cast", [inputs[0], op.dtype])


@_form.register(products.MatMul)
def _matmul(op: products.MatMul, inputs: list[Variable]) -> Any:
    left, right = inputs
    for one, other in ((left, right), (right, left)):
        if (scale := identity_scale(one)) is not None:
            return Operator("*", [_as_written(scale), other])
        is_ones = one.ndim == 1 and is_derived(one) and views.fill_value(one) == 1
        if is_ones and other.ndim == 2:
            axis, turned = int(one is right), applied(other, views.DimShuffle)
            if turned and turned.op == views.DimShuffle((1, 0)):
                axis, other = 1 - axis, turned.inputs[0]
            return _over_axes("sum", other, (axis,))
    flipped = applied(right, views.DimShuffle)
    if flipped and flipped.op == views.DimShuffle((1, 0)):
        vectors = [_vector(left), _vector(flipped.inputs[0])]
        if None not in vectors:
            return Call("outer", vectors)
    return Operator("@", inputs)


def _vector(column: Variable) -> Any:
    """The form of v, if `column` is v[:, None] or the solution for such a column."""
    column = shown(column)
    solved = applied(column, Solve) if column.ndim == 2 else None
    node = applied(solved.inputs[1] if solved else column, views.DimShuffle)
    if not node or node.op != views.DimShuffle((0, "x")) or node.inputs[0].ndim != 1:
        return None
    return _form(solved.op, [solved.inputs[0], *node.inputs]) if solved else node.inputs[0]


@_form.register(Solve)
def _solve(op: Solve, inputs: list[Variable]) -> Any:
    a, b = inputs
    return Call("solve", [Attribute(a, "T" if a.ndim == 2 else "mT") if op.transposed else a, b])


@_form.register(windows.Images2Neibs)
def _patches(op: windows.Images2Neibs, inputs: list[Variable]) -> Any:
    arguments = [inputs[0], tuple(inputs[1:3]), tuple(inputs[3:])]
    return Call(str(op), arguments, {} if op.mode == "valid" else {"mode": op.mode})


def _pooling(name: str, x: Variable) -> Call | None:
    """For a reduction over the last two axes of x."""
    node = applied(x, windows.Windows)
    edge = "lowest" if name == "max" else "zero"
    if not node or name not in ("max", "sum") or node.op.edge not in ("none", edge):  # type: ignore[attr-defined]
        return None
    ignores_border = bool(applied(node.inputs[1], arithmetic.maximum))
    if not is_derived(x) and (ignores_border or applied(node.inputs[1], arithmetic.minimum)):
        window, steps, pads = (tuple(node.inputs[at : at + 2]) for at in (3, 5, 7))
        keywords = {
            "ignore_border": ignores_border,
            "stride": steps != window and steps,
            "pad": not all(_is(pad, 0) for pad in pads) and pads,
            "mode": name != "max" and name,
        }
        return Call("pool_2d", [node.inputs[0], window], {k: v for k, v in keywords.items() if v})
    return None


def _over_axes(name: str, x: Variable, axes: tuple[int, ...]) -> Call:
    return Call(name, [x], {"axis": axes[0] if len(axes) == 1 else axes})


@_form.register(reductions.Reduce | reductions.ArgExtreme | softmax.LogSumExp)
def _reduction(
    op: reductions.Reduce | reductions.ArgExtreme | softmax.LogSumExp, inputs: list[Variable]
) -> Any:
    (x,), name = inputs, str(op)
    if x.dtype == "bool":
        name = {"sum": "any", "prod": "all"}.get(name, name)
    if op.axes == (x.ndim - 2, x.ndim - 1) and (pooled := _pooling(name, x)):
        return pooled
    taken = applied(x, gathering.Gather) if name == "sum" and x.ndim == 1 else None
    if taken and taken.inputs[0].ndim == 2 and diagonal_offset(taken.inputs[1:]) == 0:
        return Call("trace", taken.inputs[:1])
    if name == "sum" and (counted := applied(x, Cast)) and counted.inputs[0].dtype == "bool":
        x = counted.inputs[0] if x.dtype in ("int64", "float32", "float64") else x
    return Call(name, [x]) if len(op.axes) == x.ndim else _over_axes(name, x, op.axes)


@_form.register(softmax.Softmax | softmax.LogSoftmax)
def _softmax(op: softmax.Softmax | softmax.LogSoftmax, inputs: list[Variable]) -> Any:
    return Call(str(op), inputs) if inputs[0].ndim < 2 else _over_axes(str(op), inputs[0], op.axes)


@_form.register(sorting.Sort | sorting.ArgSort)
def _sort(op: sorting.Sort | sorting.ArgSort, inputs: list[Variable]) -> Any:
    return Call(str(op), inputs[:1], {} if _is(inputs[1], -1) else {"axis": inputs[1]})


@_form.register(sorting.Permute)
def _permute(op: sorting.Permute, inputs: list[Variable]) -> Any:
    return Call("unpermute" if op.inverse else "permute", inputs[:2], {"axis": inputs[2]})


@_form.register(views.Length)
def _length(op: views.Length, inputs: list[Variable]) -> Any:
    return Subscript(Attribute(inputs[0], "shape"), [op.axis])


def _shape(lengths: Sequence[Variable]) -> Any:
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
def _reshaping(op: views.Reshape | views.SumTo, inputs: list[Variable]) -> Any:
    return Call(str(op), [inputs[0], _shape(inputs[1:])])


@_form.register(views.BroadcastTo)
def _broadcast(op: views.BroadcastTo, inputs: list[Variable]) -> Any:
    x, shape = inputs[0], _shape(inputs[1:])
    if _is(x, 0) or _is(x, 1):
        return Call("zeros" if _is(x, 0) else "ones", [shape])
    return Call("broadcast_to", [x, shape])


@_form.register(views.SpecifyShape)
def _specify_shape(op: views.SpecifyShape, inputs: list[Variable]) -> Any:
    given = dict(zip(op.axes, inputs[1:], strict=True))
    return Call(str(op), [inputs[0], tuple(map(given.get, range(inputs[0].ndim)))])


@_form.register(Nonzero)
def _nonzero(op: Nonzero, inputs: list[Variable]) -> Any:
    return Call("flatnonzero", inputs[:1])


@_form.register(views.DimShuffle)
def _dimshuffle(op: views.DimShuffle, inputs: list[Variable]) -> Any:
    (x,), pattern = inputs, list(op.pattern)
    axes = list(range(x.ndim))
    if pattern == [0] and (vector := _vector(x)) is not None:
        return vector
    if pattern == axes[::-1]:
        return Attribute(x, "T")
    if pattern == axes[:-2] + axes[-2:][::-1]:
        return Attribute(x, "mT")
    if [axis for axis in pattern if axis != "x"] == axes:
        return _subscript(x, [None if axis == "x" else slice(None) for axis in pattern])
    return Call(Attribute(x, "dimshuffle"), pattern)


@_form.register(views.Arange)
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


@_form.register(slicing.Slice | gathering.Gather)
def _read(op: slicing.Slice | gathering.Gather, inputs: list[Variable]) -> Any:
    x, *indices = inputs
    if op == gathering.Gather(0) and x.ndim == 2 and diagonal_offset(indices) == 0:
        return Call("diagonal", [x])
    return _subscript(inputs[0], _key(op, inputs[1:]))


def _eye(variable: Variable) -> Any:
    if (scale := diagonal_scale(variable)) is None:
        return None
    rows, columns = variable.owner.inputs[0].owner.inputs[1:]  # type: ignore[union-attr]
    eye = Call("eye", [rows] if rows is columns else [rows, columns])
    return eye if _is(scale, 1) else Operator("*", [_as_written(scale), eye])


@_form.register(slicing.UpdateSlice | gathering.Scatter)
def _write(op: slicing.UpdateSlice | gathering.Scatter, inputs: list[Variable]) -> Any:
    x, y, *indices = inputs
    method = Attribute(_subscript(x, _key(op, indices)), "inc" if op.adds else "set")
    return Call(method, [_as_written(y)])


@_form.register(slicing.Concatenate)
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
    if not _has_settings(op):
        return str(op)
    names = [name for name in ("axis", "axes", "pattern", "inverse") if name in vars(op)]
    settings = ", ".join(f"{name}={getattr(op, name)}" for name in names)
    return f"{op}({settings})" if settings else str(op)
