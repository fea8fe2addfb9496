"""How each kind of op takes a leading batch axis.

A rule gets the op, its inputs, which of them have the axis, and its length. It returns the outputs,
or None if only a loop will do, as when lengths or slice bounds differ from row to row.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

from symgrad.core.primitive import Primitive
from symgrad.core.variable import Variable
from symgrad.ops.arithmetic import maximum, minimum, where
from symgrad.ops.checks import Asserted, AtMost, Precaution
from symgrad.ops.choice import IfElse, Truth
from symgrad.ops.convolution import FILTERS, MAPS, Convolution
from symgrad.ops.diagonals import FillDiagonalOffset
from symgrad.ops.display import Print
from symgrad.ops.elementwise import Elementwise
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.gradient_control import GradientMark
from symgrad.ops.products import MatMul
from symgrad.ops.random import Draw, Drawn
from symgrad.ops.reductions import ArgExtreme, Reduce, total
from symgrad.ops.searching import SearchSorted
from symgrad.ops.slicing import WHOLE, Concatenate, Slice, UpdateSlice
from symgrad.ops.softmax import LogSoftmax, LogSumExp, Softmax
from symgrad.ops.sorting import ArgSort, Permute, Sort
from symgrad.ops.views import (
    BroadcastTo,
    DimShuffle,
    Reshape,
    SpecifyShape,
    SumTo,
    lengths,
    move_axis,
    positions,
    shuffle,
    with_axes,
)
from symgrad.ops.windows import Images2Neibs

Inputs = list[Variable]
Flags = list[bool]


def spread(x: Variable, flag: bool, size: Variable) -> Variable:
    return x if flag else BroadcastTo()(x, size, *lengths(x))


def _lined_up(x: Variable, flag: bool, rank: int) -> Variable:
    """x, ready to broadcast against a batch of arrays of that rank."""
    return with_axes(x, range(1, rank + 2 - x.ndim)) if flag else x


def _shifted(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis + 1 for axis in axes)


@functools.singledispatch
def batch_rule(op: Any, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    """The default serves ops that map over leading axes, whose scalar inputs are settings."""
    if not isinstance(op, Primitive) or not op.maps_leading_axes:
        return None
    pairs = list(zip(inputs, flags, strict=True))
    if op.core_ranks:  # An operand that the rows share stays one, and is factorised once.
        triples = list(zip(inputs, flags, op.core_ranks, strict=True))
        leading = max(x.ndim - flag - core for x, flag, core in triples)
        operands = [_lined_up(x, flag, leading + core) for x, flag, core in triples]
    elif any(flag and x.ndim == 1 for x, flag in pairs):
        return None
    else:
        operands = [spread(x, flag, size) if x.ndim else x for x, flag in pairs]
    return op.make_node(*operands).outputs


@batch_rule.register(Elementwise | GradientMark | Print | Truth)
def _elementwise(
    op: Elementwise | GradientMark | Print | Truth, inputs: Inputs, flags: Flags, size: Variable
) -> Any:
    if isinstance(op, Truth):
        return inputs[0]
    rank = max(x.ndim - flag for x, flag in zip(inputs, flags, strict=True))
    operands = [_lined_up(x, flag, rank) for x, flag in zip(inputs, flags, strict=True)]
    if isinstance(op, GradientMark):
        operands[0] = spread(operands[0], flags[0], size)
    return op.make_node(*operands).outputs


@batch_rule.register(IfElse)
def _choice(op: IfElse, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    sides = [spread(x, flag, size) for x, flag in zip(inputs[1:], flags[1:], strict=True)]
    if flags[0]:
        return where(_lined_up(inputs[0], True, sides[0].ndim - 1), *sides)
    return op(inputs[0], *sides)


@batch_rule.register(AtMost | Asserted | Drawn)
def _check(op: AtMost | Asserted | Drawn, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    if isinstance(op, Precaution) and not op.template and not any(flags[1:3]):
        # It only waits for the checks that its last operand has passed.
        return [(op(*inputs[:3], inputs[3].sum()), flags[0])]
    return None if isinstance(op, AtMost) and any(flags[1:]) else [(op(*inputs), flags[0])]


@batch_rule.register(Reduce | ArgExtreme | LogSumExp | Softmax | LogSoftmax | SpecifyShape)
def _over_axes(
    op: Reduce | ArgExtreme | LogSumExp | Softmax | LogSoftmax | SpecifyShape,
    inputs: Inputs, flags: Flags, size: Variable,
) -> Any:  # fmt: skip
    return None if any(flags[1:]) else replace(op, axes=_shifted(op.axes))(*inputs)


@batch_rule.register(DimShuffle)
def _shuffle(op: DimShuffle, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    return shuffle(
        inputs[0], [0, *(axis + 1 if isinstance(axis, int) else axis for axis in op.pattern)]
    )


@batch_rule.register(Reshape | BroadcastTo | SumTo)
def _to_shape(
    op: Reshape | BroadcastTo | SumTo, inputs: Inputs, flags: Flags, size: Variable
) -> Any:
    x, *shape = inputs
    if any(flags[1:]):
        return None
    if isinstance(op, BroadcastTo):
        x = _lined_up(x, True, len(shape))
    elif isinstance(op, SumTo):
        x = total(x, range(1, x.ndim - len(shape)))
    return op(x, size, *shape)


@batch_rule.register(Concatenate)
def _concatenate(op: Concatenate, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    return Concatenate(op.axis + 1)(
        *(spread(*pair, size) for pair in zip(inputs, flags, strict=True))
    )


@batch_rule.register(Slice)
def _slice(op: Slice, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    if not any(flags[1:]):
        return Slice((WHOLE, *op.layout))(*inputs)
    axis = _first_integer(op.layout)
    return None if axis is None else _gather(Gather(axis), inputs, flags, size)


@batch_rule.register(UpdateSlice)
def _update_slice(op: UpdateSlice, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    x, y, *bounds = inputs
    if any(flags[2:]):
        axis = _first_integer(op.layout)
        return None if axis is None else _scatter(Scatter(axis, op.adds), inputs, flags, size)
    x = spread(x, flags[0], size)
    y = _lined_up(y, flags[1], x.ndim - 1 - op.layout.count(None))
    return UpdateSlice((WHOLE, *op.layout), op.adds)(x, y, *bounds)


def _first_integer(layout: tuple[Any, ...]) -> int | None:
    """Where the integers start, if the key is whole axes and then integers."""
    axis = layout.count(WHOLE)
    return axis if layout == (WHOLE,) * axis + (None,) * (len(layout) - axis) else None


def _row_by_row(indices: Inputs, flags: Flags, size: Variable) -> tuple[Inputs, int]:
    """Index arrays that pick from each row its own items, and the rank that they had."""
    rank = max(x.ndim - flag for x, flag in zip(indices, flags, strict=True))
    pairs = zip([positions(size), *indices], [True, *flags], strict=True)
    return [_lined_up(x, flag, rank) for x, flag in pairs], rank


@batch_rule.register(Gather)
def _gather(op: Gather, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    x, *indices = inputs
    if not any(flags[1:]):
        return Gather(op.axis + 1)(*inputs)
    indices, _ = _row_by_row(indices, flags[1:], size)
    picked = op(move_axis(x, 0, op.axis), *indices) if flags[0] else op(x, *indices[1:])
    return move_axis(picked, op.axis, 0)


@batch_rule.register(Scatter)
def _scatter(op: Scatter, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    x, (indices, rank) = spread(inputs[0], flags[0], size), _row_by_row(inputs[2:], flags[2:], size)
    rank += x.ndim - len(indices)
    y = _lined_up(inputs[1], flags[1], rank)
    if not any(flags[2:]):
        return Scatter(op.axis + 1, op.adds)(x, y, *inputs[2:])
    y = move_axis(with_axes(y, range(rank + 1 - y.ndim)), 0, op.axis)
    return move_axis(op(move_axis(x, 0, op.axis), y, *indices), op.axis, 0)


@batch_rule.register(MatMul)
def _product(op: MatMul, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    (a, b), ranks = inputs, [x.ndim - flag for x, flag in zip(inputs, flags, strict=True)]
    if flags == [True, False] and ranks[1] <= 2:
        return a @ b
    if flags == [False, True] and ranks[1] == 1 and ranks[0] <= 2:
        return b @ a.T
    a = with_axes(a, [a.ndim - 1]) if ranks[0] == 1 else a
    b = with_axes(b, [b.ndim]) if ranks[1] == 1 else b
    rank = max(2, *ranks)
    result = _lined_up(a, flags[0], rank) @ _lined_up(b, flags[1], rank)
    added = [axis for axis, own in zip((rank - 1, rank), ranks, strict=True) if own == 1]
    return shuffle(result, [axis for axis in range(rank + 1) if axis not in added])


@batch_rule.register(Sort | ArgSort | Permute)
def _sort(op: Sort | ArgSort | Permute, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    *arrays, axis = inputs
    if flags[-1]:
        return None
    arrays = [spread(x, flag, size) for x, flag in zip(arrays, flags, strict=False)]
    rank = arrays[0].ndim - 1
    axis = AtMost(str(op), "axis {} is out of bounds")(axis, -rank, axis, axis)
    # A negative axis counts from the end, and stays.
    return op(*arrays, axis + minimum(maximum(axis + 1, 0), 1))


@batch_rule.register(Convolution)
def _convolution(op: Convolution, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    """Under one set of filters, a batch of batches is one batch."""
    place = 0 if op.wanted == MAPS else 1
    if op.wanted == FILTERS or sum(flags) > 1 or not flags[place]:
        return None
    _, count, *rest = lengths(inputs[place])
    result = op(
        *inputs[:place], Reshape()(inputs[place], size * count, *rest), *inputs[place + 1 :]
    )
    return Reshape()(result, size, count, *lengths(result)[1:])


@batch_rule.register(Images2Neibs)
def _patches(op: Images2Neibs, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    if any(flags[1:]):
        return None
    _, count, *rest = lengths(inputs[0])
    of_one_row = op(BroadcastTo()(0, count, *rest), *inputs[1:])
    patches = op(Reshape()(inputs[0], size * count, *rest), *inputs[1:])
    return Reshape()(patches, size, *lengths(of_one_row))


@batch_rule.register(SearchSorted)
def _search(op: SearchSorted, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    ordered, values = inputs
    if ordered.ndim == 1:
        return op(ordered, values)
    return op(spread(ordered, flags[0], size), spread(values, flags[1], size))


@batch_rule.register(FillDiagonalOffset)
def _fill_diagonal(op: FillDiagonalOffset, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    if flags[2]:
        return None
    a = spread(inputs[0], flags[0], size)
    return op(a, _lined_up(inputs[1], flags[1], a.ndim - 3), inputs[2])


@batch_rule.register(Draw)
def _draw(op: Draw, inputs: Inputs, flags: Flags, size: Variable) -> Any:
    """A row gets the draw that it would get alone, so the rows share their random bits."""
    state, *rest = inputs
    pairs, shape = list(zip(rest[: op.count], flags[1:], strict=False)), rest[op.count :]
    if flags[0] or any(flags[1 + op.count :]):
        return None
    rank = len(shape) if op.sized else max(x.ndim - flag for x, flag in pairs)
    parameters = [_lined_up(x, flag, rank) for x, flag in pairs]
    wide = replace(op, batch_rank=op.batch_rank + 1)
    return wide(state, *parameters, *([size, *shape] if op.sized else []))
