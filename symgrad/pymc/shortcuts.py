"""Drops the tests in a log density that the data or a transform has already settled.

These take the exponential of a parameter to be positive, as its transform intends.
"""

from __future__ import annotations

import functools

import symgrad.tensor as st
from symgrad.core.replacement import rebuilt
from symgrad.core.variable import Apply, Variable, Variables, toposort
from symgrad.ops import arithmetic, transcendental, views
from symgrad.ops.elementwise import applied
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import Reduce
from symgrad.ops.slicing import Concatenate, Slice
from symgrad.ops.views import fill_value

_MOVES = views.DimShuffle, views.BroadcastTo, views.Reshape, Slice


def _spread(x: Variable, y: Variable) -> Variable | None:
    """x in place of y, if y's shape is known without it."""
    x = st.cast(x, y.dtype)
    if None in y.type.shape:
        return None
    return x if x.type.shape == y.type.shape else st.broadcast_to(x, [n or 0 for n in y.type.shape])


class _Shortcuts:
    def __init__(self) -> None:
        self.positive: set[Variable] = set()

    def _is_positive(self, node: Apply) -> bool:
        flags = [x in self.positive or (fill_value(x) or 0) > 0 for x in node.inputs]
        if isinstance(node.op, _MOVES) or node.op in (arithmetic.power, arithmetic.sqrt):
            return flags[0]
        joins = node.op in (arithmetic.multiply, arithmetic.divide, arithmetic.add)
        return node.op is transcendental.exp or (joins and all(flags))

    def result(self, node: Apply) -> Variables:
        outputs = node.outputs
        if len(outputs) == 1 and (shorter := self._shorter(node, outputs[0])) is not None:
            outputs = [shorter]
        if self._is_positive(node):
            self.positive.update(outputs)
        return outputs

    def _shorter(self, node: Apply, y: Variable) -> Variable | None:
        op, inputs, fills = node.op, node.inputs, [*map(fill_value, node.inputs)]
        if op is arithmetic.where and fills[0] is not None:
            return _spread(inputs[1 if fills[0] else 2], y)
        if op in (arithmetic.bitwise_and, arithmetic.bitwise_or) and y.dtype == "bool":
            for fill, own, other in zip(fills, inputs, inputs[::-1], strict=True):
                if fill is not None:
                    return _spread(
                        other if bool(fill) == (op is arithmetic.bitwise_and) else own, y
                    )
        if inputs[:1] and inputs[0] in self.positive:
            if op is arithmetic.sign:
                return _spread(st.constant(1), y)
            if op is arithmetic.greater_equal and fills[1] == 0:
                return _spread(st.constant(True), y)
        if isinstance(op, Reduce) and y.dtype == "bool":
            return _of_truths(op, inputs[0], y)
        return _of_vectors(*inputs) if isinstance(op, MatMul) else None


def _of_truths(op: Reduce, x: Variable, y: Variable) -> Variable | None:
    """Scalars need not be stacked to be joined."""
    if (fill := fill_value(x)) is not None and all(x.type.shape):
        return _spread(st.constant(bool(fill)), y)
    parts = node.inputs if (node := applied(x, Concatenate)) else [x]
    if y.ndim or any({*part.type.shape} != {1} for part in parts):
        return None
    join = st.bitwise_and if op.combine in ("multiply", "minimum") else st.bitwise_or
    return functools.reduce(join, map(st.squeeze, parts))


def _of_vectors(a: Variable, b: Variable) -> Variable | None:
    """PyTensor makes a matrix of each vector in a product."""
    units = [at for at, n in enumerate((a.type.shape[0], b.type.shape[-1])) if n == 1]
    if a.ndim != 2 or b.ndim != 2 or not units:
        return None
    a, b = st.squeeze(a, 0) if 0 in units else a, st.squeeze(b, 1) if 1 in units else b
    return st.expand_dims(a @ b, units)


def with_shortcuts(cost: Variable) -> Variable:
    shortcuts, made = _Shortcuts(), dict[Variable, Variable]()
    for node in toposort([cost]):
        results = shortcuts.result(rebuilt(node, [made.get(x, x) for x in node.inputs]))
        made.update(zip(node.outputs, results, strict=True))
    return made.get(cost, cost)
