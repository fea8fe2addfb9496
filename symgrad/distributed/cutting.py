"""Cuts a graph at each reduction over rows, into work on one chunk and work on what is combined.

A value that has the rows along an axis gets a *local* form, which is its part for one chunk. Any
other value stays whole, and is sliced where it meets a local one.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgrad.core import sizes
from symgrad.core.conversion import as_tensor_variable
from symgrad.core.replacement import rebuilt, replaced
from symgrad.core.source_line import inheriting
from symgrad.core.types import TensorType
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.distributed.axes import Axes, axes_of
from symgrad.ops.arithmetic import equal, not_equal, where
from symgrad.ops.checks import Asserted, if_equal
from symgrad.ops.elementwise import applied, cast, named
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.random import Draw
from symgrad.ops.reductions import ArgExtreme, Reduce, total
from symgrad.ops.slicing import Concatenate, UpdateSlice, along, sliced, split_key
from symgrad.ops.softmax import LogSoftmax, LogSumExp, Softmax
from symgrad.ops.transcendental import exp
from symgrad.ops.views import (
    Arange,
    BroadcastTo,
    DimShuffle,
    Length,
    Reshape,
    SpecifyShape,
    SumTo,
    fill_value,
    filled_like,
    length,
    lengths,
    positions,
    with_axes,
)
from symgrad.rewrites.engine import Rewriter, Rules
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.pipelines import prepared

_rules = Rules()


@_rules.rule(Reduce)
def reduce_before_joining(node: Apply, facts: Facts) -> Any:
    """Rows that are joined to something, as in `bincount`, could not be cut."""
    op: Any = node.op
    joined: Any = facts.node(node.inputs[0], Concatenate)
    if not joined or joined.op.axis not in op.axes:
        return None
    parts = [cast(part, node.outputs[0].dtype) for part in joined.inputs]
    is_filled = all(part.type.shape[joined.op.axis] for part in parts)
    return functools.reduce(named(op.combine), map(op, parts)) if is_filled else None


class Local(NamedTuple):
    """`axis` has `repeats` items for each row, which is more than 1 after a reshape."""

    variable: Variable
    axis: int
    repeats: Any = 1


class Cut(NamedTuple):
    """`whole` stands for each chunk's `partial`, joined by a ufunc or else along an axis."""

    whole: Variable
    partial: Variable
    combine: str | int


class Cutter:
    """`chunks` stand for one chunk of each array, and `start` for the number of its first row."""

    def __init__(self, shapes: Mapping[Variable, tuple[int, ...]]) -> None:
        self.cuts: list[Cut] = []
        self._data = {x: TensorType(x.dtype, shape)(x.name) for x, shape in shapes.items()}
        self.chunks = [TensorType(x.dtype, (None, *at[1:]))(x.name) for x, at in shapes.items()]
        self.start = TensorType("int64", ())("start")
        self._rows, self._count = next(iter(shapes.values()))[0], length(self.chunks[0], 0)
        self._facts = Facts(trusting=True)
        self._found: dict[Variable, Any] = {
            x: Local(chunk, 0) for x, chunk in zip(self._data.values(), self.chunks, strict=True)
        }

    def wholes(self, outputs: Sequence[Variable]) -> list[Variable]:
        """The outputs, from the cuts. They read `chunks` only for the lengths of other axes."""
        results = self._converted(Rewriter(_rules)(prepared(replaced(outputs, self._data))[0]))
        return [
            self._cut(item.variable, item.axis) if isinstance(item, Local) else item
            for item in results
        ]

    def _converted(self, outputs: Sequence[Variable]) -> list[Any]:
        for node in toposort(outputs, self._found):
            operands = [self._found.get(item, item) for item in node.inputs]
            with inheriting(node.source):
                if any(isinstance(item, Local) for item in operands):
                    results = self._on_rows(node, operands)
                else:
                    results = rebuilt(node, operands).outputs
            self._found.update(zip(node.outputs, results, strict=True))
        return [self._found.get(item, item) for item in outputs]

    def _cut(self, partial: Variable, combine: str | int) -> Variable:
        shape = [None if axis == combine else n for axis, n in enumerate(partial.type.shape)]
        self.cuts.append(Cut(whole := TensorType(partial.dtype, shape)(), partial, combine))
        return whole

    def _on_rows(self, node: Apply, operands: list[Any]) -> list[Any]:
        op: Any = node.op
        x, *rest = operands
        if isinstance(op, Length):
            return [self._lengths(x)[op.axis]]
        if isinstance(op, Softmax | LogSoftmax | ArgExtreme) and x.axis in op.axes:
            return self._converted([_from_reductions(op, node.inputs[0])])
        if isinstance(op, Asserted):
            if isinstance(x, Local):
                return [x._replace(variable=op(*map(_local_or_whole, operands)))]
            failures = cast(equal(node.inputs[1], 0), "int64")
            holds = equal(total(failures, range(failures.ndim)), 0)
            return self._converted([op(node.inputs[0], holds)])
        if isinstance(op, BroadcastTo | SpecifyShape):
            return [self._with_lengths(op, x, rest)]
        if isinstance(op, Reshape):
            return [self._reshaped(node, x, rest)]
        if isinstance(op, SumTo):
            return [self._summed(node, x, rest)]
        if isinstance(op, Draw):
            return [self._drawn(node, operands)]
        return self._by_labels(node, operands, axes_of(op, node))

    def _by_labels(self, node: Apply, operands: list[Any], axes: Axes) -> list[Any]:
        own = self._own_rows(node, axes)
        labels = [*axes.inputs, *([None] * x.ndim for x in node.inputs[len(axes.inputs) :])]
        cut = {
            at[x.axis]: x for x, at in zip(operands, labels, strict=False) if isinstance(x, Local)
        }
        (label, model), *others = cut.items()
        if label is None or others:
            raise _refusal(node)
        parts = [
            self._part(
                x, at.index(label), model, isinstance(label, int) and (place or not axes.based)
            )
            if label in at
            else x
            for place, (x, at) in enumerate(zip(operands, labels, strict=False))
        ]
        if own is not None and label in labels[own]:
            flat = [axis for axis, at in enumerate(labels[own]) if at != label]
            parts[own] = with_axes(positions(self._count), flat)
        if label in axes.outputs[0]:
            results = zip(node.op.make_node(*parts).outputs, axes.outputs, strict=False)
            return [Local(y, at.index(label), model.repeats) for y, at in results]
        if axes.combine is None:
            raise _refusal(node)
        if not axes.based:
            return [self._cut(node.op(*parts), axes.combine)]
        return [parts[0] + self._cut(node.op(filled_like(0, parts[0]), *parts[1:]), axes.combine)]

    def _own_rows(self, node: Apply, axes: Axes) -> int | None:
        """In x[arange(n), labels] each row reads itself. Relabels x; gives the index's place."""
        op: Any = node.op
        first = op.differentiable_inputs if isinstance(op, Gather | Scatter) else len(node.inputs)
        for place, index in enumerate(node.inputs[first:], first):
            axis, shape = op.axis + place - first, self._facts.shape(index)
            if self._counts_rows(index) and self._facts.shape(node.inputs[0])[axis] == self._rows:
                axes.inputs[0][axis] = axes.inputs[place][shape.index(self._rows)]  # type: ignore[index]
                return place
        return None

    def _counts_rows(self, index: Variable) -> bool:
        shape = self._facts.shape(index)
        if self._rows not in shape or sizes.product(shape) != self._rows:
            return False
        if view := applied(index, DimShuffle):
            index = view.inputs[0]
        if isinstance(index, Constant):
            return np.array_equal(index.data.ravel(), np.arange(self._rows))
        node = applied(index, Arange)
        return node is not None and [*map(fill_value, node.inputs[::2])] == [0, 1]

    def _part(self, x: Any, axis: int, model: Local, broadcasts: Any) -> Variable:
        """The chunk's part of an operand whose axis goes with the model's rows."""
        if isinstance(x, Local):
            if x.repeats is model.repeats:
                return x.variable
            return SpecifyShape((axis,))(x.variable, self._count * model.repeats)
        if broadcasts and x.type.shape[axis] == 1:
            return x
        count = self._lengths(model)[model.axis]
        if broadcasts:
            x = BroadcastTo()(x, *_with(lengths(x), axis, count))
        else:
            x = SpecifyShape((axis,))(x, count)
        return self._sliced(x, axis, model.repeats)

    def _key(self, axis: int, repeats: Any) -> tuple[Any, ...]:
        return along(axis, slice(self.start * repeats, (self.start + self._count) * repeats))

    def _sliced(self, x: Variable, axis: int, repeats: Any) -> Variable:
        return SpecifyShape((axis,))(sliced(x, self._key(axis, repeats)), self._count * repeats)

    def _placed(self, x: Local, filling: int) -> Variable:
        """The chunk's part, in its place in a whole array."""
        whole = BroadcastTo()(np.array(filling, x.variable.dtype), *self._lengths(x))
        layout, bounds = split_key(self._key(x.axis, x.repeats))
        return UpdateSlice(layout, adds=False)(whole, x.variable, *bounds)

    def _lengths(self, x: Local) -> list[Variable]:
        """Those of the whole array."""
        return _with(lengths(x.variable), x.axis, as_tensor_variable(self._rows * x.repeats))

    def _with_lengths(self, op: Any, x: Local, given: list[Variable]) -> Local:
        axis = x.axis + (len(given) - x.variable.ndim if isinstance(op, BroadcastTo) else 0)
        axes, variable = getattr(op, "axes", range(len(given))), x.variable
        if axis in axes:
            place, count = axes.index(axis), self._lengths(x)[x.axis]
            variable = if_equal(variable, count, given[place], str(op), "{} rows cannot be {}")
            given = _with(given, place, length(variable, x.axis))
        return Local(op(variable, *given), axis, x.repeats)

    def _reshaped(self, node: Apply, x: Local, given: list[Variable]) -> Local:
        """The axes before the rows must hold as many items as they did."""
        before, after = map(self._facts.shape, (node.inputs[0], node.outputs[0]))
        fits = [
            axis
            for axis in range(len(after))
            if sizes.product(after[:axis]) == sizes.product(before[: x.axis])
        ]
        if not fits or (isinstance(n := after[fits[-1]], int) and n % max(self._rows, 1)):
            raise _refusal(node)
        shape = lengths(node.op(BroadcastTo()(np.False_, *self._lengths(x)), *given))
        repeats: Any = (n if isinstance(n, int) else shape[fits[-1]]) // max(self._rows, 1)
        local = node.op(x.variable, *_with(shape, fits[-1], self._count * repeats))
        return Local(local, fits[-1], repeats)

    def _summed(self, node: Apply, x: Local, given: list[Variable]) -> Any:
        axis = x.axis + len(given) - x.variable.ndim
        before, after = map(self._facts.shape, (node.inputs[0], node.outputs[0]))
        if axis < 0 or (after[axis] == 1 != before[x.axis]):
            return self._cut(node.op(x.variable, *given), "add")
        kept = node.op(x.variable, *_with(given, axis, length(x.variable, x.axis)))
        if after[axis] == before[x.axis]:
            return Local(kept, axis, x.repeats)
        # Only a call can tell whether the axis is summed or kept.
        return self._cut(node.op(self._placed(Local(kept, axis, x.repeats), 0), *given), "add")

    def _drawn(self, node: Apply, operands: list[Any]) -> Local:
        """An item's random bits follow from its place in the whole array. 1 suits any parameter."""
        cut = {x.axis - x.variable.ndim: x for x in operands if isinstance(x, Local)}
        (axis, model), *others = cut.items()
        if others:
            raise _refusal(node)
        whole = node.op(*(self._placed(x, 1) if isinstance(x, Local) else x for x in operands))
        axis %= whole.ndim
        return Local(self._sliced(whole, axis, model.repeats), axis, model.repeats)


def _from_reductions(op: Any, x: Variable) -> Variable:
    if not isinstance(op, ArgExtreme):
        shifted = x - with_axes(LogSumExp(op.axes)(x), op.axes)
        return exp(shifted) if isinstance(op, Softmax) else shifted
    is_best = equal(x, with_axes(Reduce(op.combine, op.axes)(x), op.axes)) | not_equal(x, x)
    kept = [length(x, axis) if axis in op.axes else 1 for axis in range(x.ndim)]
    places = Reshape()(positions(math.prod(kept)), *kept)  # type: ignore[arg-type]
    return Reduce("minimum", op.axes)(where(is_best, places, sizes.LIMIT))


def _local_or_whole(x: Any) -> Variable:
    return x.variable if isinstance(x, Local) else x


def _with(items: Sequence[Any], place: int, item: Any) -> list[Any]:
    return [*items[:place], item, *items[place + 1 :]]


def _refusal(node: Apply) -> ValueError:
    return ValueError(
        f"{node.op} cannot run on one chunk of rows at a time: rows may meet only in a sum, a "
        "product, an extreme, a log-sum-exp, a matrix product or an increment, and cannot enter "
        f"a loop or a Python op\n  at {node.source}"
    )
