"""Where one chunk's rows lie in a whole array, and how to get from either to the other."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, repeat
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from symgrad.core.conversion import as_tensor_variable
from symgrad.core.types import TensorType
from symgrad.core.variable import Apply, Variable
from symgrad.loops.scan import Scan
from symgrad.ops.arithmetic import minimum, where
from symgrad.ops.checks import if_equal
from symgrad.ops.elementwise import applied
from symgrad.ops.labels import Labels
from symgrad.ops.primitive import Primitive
from symgrad.ops.random import Draw
from symgrad.ops.slicing import UpdateSlice, along, sliced, split_key
from symgrad.ops.views import (
    BroadcastLength,
    BroadcastTo,
    SpecifyShape,
    length,
    lengths,
    merge_axes,
    split_axis,
)

_Item = TypeVar("_Item")
_DEEPEST = 64  # Slicing recurses over an expression, so its depth is bounded.


class Local(NamedTuple):
    """One chunk's part of an array, whose rows lie along `axis`.

    A reshape may merge other axes into that one. It then holds `blocks` runs of all the rows, each
    with `repeats` items for a row.
    """

    variable: Variable
    axis: int
    repeats: int | Variable = 1
    blocks: int = 1

    def like(self, variable: Variable, axis: int) -> Local:
        return self._replace(variable=variable, axis=axis)


# What stands for a variable once the graph is cut: one chunk's part of it, or all of it.
Value: TypeAlias = Local | Variable


class Rows:
    """A chunk has `count` of the `total` rows, from number `start` on."""

    def __init__(self, total: int, chunk: Variable) -> None:
        self.total, self.count = total, length(chunk, 0)
        self.start = TensorType("int64", ())("start")
        self._slices: dict[tuple[Variable, int, int | Variable], Variable] = {}

    def held(self, x: Local) -> Variable:
        """The length of the chunk's part."""
        return self.count * (x.repeats * x.blocks)

    def lengths(self, x: Local) -> list[Variable]:
        """Those of the whole array."""
        whole = as_tensor_variable(self.total * x.repeats * x.blocks)
        return with_item(lengths(x.variable), x.axis, whole)

    def part(self, x: Variable, axis: int, model: Local, broadcasts: bool = False) -> Variable:
        """The chunk's part of a whole array, whose axis goes with the model's rows."""
        if broadcasts and x.type.shape[axis] == 1:
            return x
        wanted, given = self.lengths(model)[model.axis], length(x, axis)
        if model.blocks == 1:
            part = self._sliced(x, axis, model.repeats, _DEEPEST)
        else:
            runs = apart(_stretched(x, axis, wanted), axis, model.blocks)
            part = merge_axes(self._sliced(runs, axis + 1, model.repeats, 0), axis)
        given = BroadcastLength()(given, wanted) if broadcasts else given
        template = "an axis of length {} does not go with the {} of the rows"
        part = if_equal(part, given, wanted, "distributed.function", template)
        return _stretched(part, axis, self.held(model))

    def _sliced(self, x: Variable, axis: int, repeats: int | Variable, depth: int) -> Variable:
        """Operands are sliced where they can be, so that no chunk does the work of all the rows."""
        if x.type.shape[axis] == 1:
            return x
        if (key := (x, axis, repeats)) in self._slices:
            return self._slices[key]
        node = x.owner if depth and x.owner and len(x.owner.outputs) == 1 else None
        inputs, outputs, *_ = labels_of(node) if node else Labels()
        if node and outputs and (label := dict(enumerate(outputs[0])).get(axis)) is not None:
            parts = (
                self._sliced(item, at.index(label), repeats, depth - 1) if label in at else item
                for item, at in zip(node.inputs, chain(inputs, repeat(())), strict=False)
            )
            result = node.op.make_node(*parts).outputs[0]
        else:
            first, last = self._bounds(repeats)
            if x.type.shape[axis] is None:  # An axis of length 1 is kept, and broadcasts.
                first = minimum(first, length(x, axis) - 1)
            result = sliced(x, along(axis, slice(first, last)))
            if applied(x, Draw):
                # Kernels draw only the items that are read, as long as just one op reads them.
                result = where(self.start < 0, np.zeros((), x.dtype), result)
        self._slices[key] = result
        return result

    def _bounds(self, repeats: int | Variable) -> tuple[Variable, Variable]:
        return self.start * repeats, (self.start + self.count) * repeats

    def placed(self, x: Local, filling: int) -> Variable:
        """The chunk's part, at its position in a whole array."""
        whole = BroadcastTo()(np.array(filling, x.variable.dtype), *self.lengths(x))
        layout, bounds = split_key(along(x.axis + (x.blocks > 1), slice(*self._bounds(x.repeats))))
        if x.blocks == 1:
            return UpdateSlice(layout, adds=False)(whole, x.variable, *bounds)
        runs = (apart(item, x.axis, x.blocks) for item in (whole, x.variable))
        return merge_axes(UpdateSlice(layout, adds=False)(*runs, *bounds), x.axis)

    def alike(self, x: Local, model: Local) -> Variable:
        """x, once a call has shown that it has as many items for a row as the model."""
        if x.repeats is model.repeats:
            return x.variable
        return SpecifyShape((x.axis,))(x.variable, self.held(model))


def apart(x: Variable, axis: int, blocks: int) -> Variable:
    """x with an axis for the blocks before this one."""
    return split_axis(x, axis, blocks, length(x, axis) // blocks)


def labels_of(node: Apply) -> Labels:
    return node.op.axis_labels(node) if isinstance(node.op, Primitive) else Labels()


def _stretched(x: Variable, axis: int, count: Variable) -> Variable:
    return BroadcastTo()(x, *with_item(lengths(x), axis, count))


def with_item(items: Sequence[_Item], index: int, item: _Item) -> list[_Item]:
    return [*items[:index], item, *items[index + 1 :]]


def local_or_whole(x: Value) -> Variable:
    return x.variable if isinstance(x, Local) else x


def refusal(node: Apply) -> ValueError:
    reason = (
        "a step must not wait for a result of other rows. If the steps are independent, batch "
        "them with vectorize"
        if isinstance(node.op, Scan)
        else "rows may meet only in a sum, a product, an extreme, a log-sum-exp, a matrix product "
        "or an increment. They cannot enter a Python op. Choose rows with where, and an item of "
        "each with x[arange(x.shape[0]), labels]"
    )
    return ValueError(
        f"{node.op} cannot run on one chunk of rows at a time: {reason}\n  at {node.source}"
    )
