"""PyTensor's ops on whole arrays, by the names of their classes.

A function here takes the op and its operands. The translator gives its results their dtypes, and
any leading axes of length 1 that they lack.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import symgrad.tensor as st
from symgrad import gradient
from symgrad.core.variable import Constant, Variable, Variables
from symgrad.ifelse import ifelse
from symgrad.pymc.operands import integer, integers, lengths, unpadded
from symgrad.pymc.scalars import folded
from symgrad.pymc.their_graphs import index_key

# It gives None for settings that it has no translation for.
Rule: TypeAlias = Callable[..., Any]


def _shuffled(op: Any, x: Variable) -> Variable:
    kept = [axis for axis in range(x.ndim) if axis in op.new_order]
    x = st.squeeze(x, tuple({*range(x.ndim)} - {*kept})) if len(kept) < x.ndim else x
    pattern = [axis if axis == "x" else kept.index(axis) for axis in op.new_order]
    return x if pattern == [*range(x.ndim)] else x.dimshuffle(*pattern)


def _reduction(function: Callable[..., Variable]) -> Rule:
    return lambda op, x: function(x, op.axis) if x.ndim and op.axis != () else x


def _extreme(function: Callable[..., Variable]) -> Rule:
    """With `initial`, that of no items is the identity, and not an error."""

    def rule(op: Any, x: Variable) -> Variable:
        axes = range(x.ndim) if op.axis is None else op.axis
        margins = [(0, int(axis in axes and not n)) for axis, n in enumerate(x.type.shape)]
        if op.initial and (0, 1) in margins:
            x = st.pad(x, margins, constant_values=np.array(op.initial_value(x.dtype), x.dtype))
        return _reduction(function)(op, x)

    return rule


def _argmax(op: Any, x: Variable) -> Variable:
    axes = [*range(x.ndim)] if op.axis is None else list(op.axis)
    x = st.moveaxis(x, axes, [*range(-len(axes), 0)])
    return st.argmax(st.flatten(x, x.ndim - len(axes) + 1), -1)


def _key(op: Any, indices: Variables) -> tuple[Any, ...]:
    return index_key(op, [*map(integer, indices)])


def _written(op: Any, x: Variable, y: Variable, *indices: Variable) -> Variable:
    part, y = x[_key(op, [*indices])], st.cast(unpadded(y), x.dtype)
    if op.set_instead_of_inc:
        return part.set(y)
    return part.set(part + y) if getattr(op, "ignore_duplicates", False) else part.inc(y)


def _shape(x: Variable) -> Variable:
    return st.shape(x) if None in x.type.shape else st.constant(np.array(x.type.shape, "int64"))


def _all_hold(conditions: tuple[Variable, ...]) -> Variable:
    return folded(st.logical_and)(*conditions)


def _assertion(op: Any, x: Variable, *conditions: Variable) -> Variable:
    open_ones = tuple(c for c in conditions if not (isinstance(c, Constant) and c.data.all()))
    return st.check(x, _all_hold(open_ones), op.msg) if open_ones else x


def _parameter_check(op: Any, x: Variable, *conditions: Variable) -> Variable:
    """A parameter outside its domain has no probability."""
    if not op.can_be_replaced_by_ninf:
        return _assertion(op, x, *conditions)
    return st.where(_all_hold(conditions), x, np.array(-np.inf, x.dtype))


def _branches(op: Any, condition: Variable, *sides: Variable) -> Variables:
    return list(ifelse(condition, list(sides[: op.n_outs]), list(sides[op.n_outs :])))


def _joined_axes(op: Any, x: Variable) -> Variable:
    start, stop, shape = op.start_axis, op.start_axis + op.n_axes, lengths(x)
    count = math.prod(shape[start:stop])
    return x.reshape((*shape[:start], count, *shape[stop:]))


def _split_axis(op: Any, x: Variable, sizes: Variable) -> Variable:
    shape, parts = lengths(x), integers(sizes, sizes.type.shape[0] or 0)
    return x.reshape((*shape[: op.axis], *parts, *shape[op.axis + 1 :]))


def _within(index: Variable, count: int | Variable, mode: str) -> Variable:
    if mode == "raise":
        return st.check(index, st.all((index >= 0) & (index < count)), "an index is out of range")
    return index % count if mode == "wrap" else st.clip(index, 0, count - 1)


def _chosen(op: Any, index: Variable, choices: Variable) -> Variable:
    grid = [st.arange(n) for n in lengths(choices)[1:]]
    grid = [st.shape_padright(x, len(grid) - 1 - axis) for axis, x in enumerate(grid)]
    return choices[(_within(index, choices.shape[0], op.mode), *grid)]


def _permuted(op: Any, x: Variable, order: Variable) -> Variable:
    return st.take_along_axis(x, st.argsort(order, -1) if op.inverse else order, -1)


def _flat_index(op: Any, *operands: Variable) -> Variable:
    *indices, shape = operands
    pairs = [*zip(indices, integers(shape, len(indices)), strict=True)]
    result: Variable = st.constant(0)
    for index, n in pairs if op.order == "C" else pairs[::-1]:
        result = result * n + _within(st.cast(index, "int64"), n, op.mode)
    return result


def _coordinates(op: Any, index: Variable, shape: Variable) -> Variables | None:
    if (count := shape.type.shape[0]) is None:
        return None
    step, rest, results = -1 if op.order == "C" else 1, _within(index, shape.prod(), "raise"), []
    for n in integers(shape, count)[::step]:
        results.append(rest % n)
        rest = rest // n
    return results[::step]


def _diagonal_matrices(op: Any, rows: Variable) -> Variable:
    return st.where(st.eye(lengths(rows)[1], dtype="bool"), rows[:, None], 0)


def _unchanged(op: Any, x: Variable, *_: Variable) -> Variable:
    return x


ARRAYS: dict[str, Rule] = {
    "DimShuffle": _shuffled,
    "Sum": _reduction(st.sum),
    "Prod": _reduction(st.prod),
    "All": _reduction(st.all),
    "Any": _reduction(st.any),
    "ProdWithoutZeros": _reduction(lambda x, axis: st.prod(st.where(x == 0, 1, x), axis)),
    "Max": _extreme(st.max),
    "Min": _extreme(st.min),
    "Argmax": _argmax,
    "LogSumExp": _reduction(st.logsumexp),
    "Softmax": lambda op, x: st.special.softmax(x, op.axis),
    "LogSoftmax": lambda op, x: st.special.log_softmax(x, op.axis),
    "LogAddExp": lambda op, *xs: folded(st.logaddexp)(*map(unpadded, xs)),
    "XLogY": lambda op, x, y: st.special.xlogy(unpadded(x), unpadded(y)),
    "XLog1PY": lambda op, x, y: st.special.xlog1py(unpadded(x), unpadded(y)),
    "CumOp": lambda op, x: (st.cumsum if op.mode == "add" else st.cumprod)(x, op.axis),
    "Dot": lambda op, a, b: st.dot(a, b),
    "BatchedDot": lambda op, a, b: a @ b,
    "Shape": lambda op, x: _shape(x),
    "Shape_i": lambda op, x: st.as_tensor_variable(lengths(x)[op.i]),
    "Reshape": lambda op, x, shape: x.reshape(integers(shape, op.ndim)),
    "JoinDims": _joined_axes,
    "SplitDims": _split_axis,
    "Join": lambda op, *parts: st.concatenate(parts, op.axis),
    "Split": lambda op, x, sizes: st.split(
        x, integers(sizes, op.len_splits), op.len_splits, op.axis
    ),
    "MakeVector": lambda op, *items: st.stack(items),
    "Alloc": lambda op, x, *shape: st.broadcast_to(unpadded(x), [*map(integer, shape)]),
    "AllocEmpty": lambda op, *shape: st.zeros([*map(integer, shape)], op.dtype),
    "ARange": lambda op, a, b, step: st.arange(integer(a), integer(b), integer(step), op.dtype),
    "Eye": lambda op, n, m, k: st.eye(integer(n), integer(m), integer(k), op.dtype),
    "ExtractDiag": lambda op, x: st.diagonal(x, op.offset, op.axis1, op.axis2),
    "FillDiagonal": lambda op, a, value: st.fill_diagonal(a, value),
    "FillDiagonalOffset": lambda op, *operands: st.fill_diagonal_offset(*operands),
    "Repeat": lambda op, x, counts: st.repeat(x, integer(counts), op.axis),
    "BatchedDiag": _diagonal_matrices,
    "Choose": _chosen,
    "PermuteRowElements": _permuted,
    "RavelMultiIndex": _flat_index,
    "UnravelIndex": _coordinates,
    "Unique": lambda op, x: st.unique(
        x, op.return_index, op.return_inverse, op.return_counts, op.axis
    ),
    "Nonzero": lambda op, x: st.nonzero(x),
    "SortOp": lambda op, x: st.sort(x, op.axis),
    "ArgSortOp": lambda op, x: st.argsort(x, op.axis),
    "SearchsortedOp": lambda op, a, v, *sorter: st.searchsorted(a, v, op.side, *sorter),
    **dict.fromkeys(["Subtensor", "AdvancedSubtensor"], lambda op, x, *at: x[_key(op, [*at])]),
    **dict.fromkeys(["IncSubtensor", "AdvancedIncSubtensor"], _written),
    "IfElse": _branches,
    "CheckAndRaise": _assertion,
    "CheckParameterValue": _parameter_check,
    "SpecifyShape": lambda op, x, *shape: st.specify_shape(
        x, [n if n is None else integer(n) for n in shape]
    ),
    "ZeroGrad": lambda op, x: gradient.zero_grad(x),
    "DisconnectedGrad": lambda op, x: gradient.disconnected_grad(x),
    "UndefinedGrad": lambda op, x: gradient.undefined_grad(x),
    "GradClip": lambda op, x: gradient.grad_clip(x, op.clip_lower_bound, op.clip_upper_bound),
    "GradScale": lambda op, x: gradient.grad_scale(x, op.multiplier),
    **dict.fromkeys(
        ["TypeCastingOp", "DeepCopyOp", "SpecifyAssumptions", "CpuContiguous"], _unchanged
    ),
    **dict.fromkeys(["ScalarFromTensor", "TensorFromScalar"], _unchanged),
}
