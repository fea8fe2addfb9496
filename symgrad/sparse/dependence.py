"""Finds which items of its inputs each item of a graph's outputs may depend on.

A variable's *pattern* is a sparse matrix of bools, with a row for each of its items and a column
for each item of the inputs. A variable whose shape is not known has one row for all its items.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.loops.scan import Scan
from symgrad.ops.arithmetic import where
from symgrad.ops.elementwise import Elementwise
from symgrad.ops.labels import Labels
from symgrad.ops.links import Links
from symgrad.ops.operands import INDICES, INTEGER, kinds_of
from symgrad.ops.primitive import Primitive
from symgrad.sparse.knowledge import PRODUCTS, Knowledge
from symgrad.sparse.loop_dependence import LoopSearch
from symgrad.sparse.marks import (
    Marks,
    TooDenseError,
    UnknownError,
    by_axes,
    joined,
    marks_at,
    numbered,
    product,
    rows_of,
    stacked,
)
from symgrad.transforms.custom import Custom


class _Items:
    """The `Items` of a node. The numbers start at 1, and run through the operands with patterns."""

    def __init__(self, search: Search, op: Primitive, node: Apply) -> None:
        self._search, self._op, self._node = search, op, node

    def _shape(self, x: Variable) -> tuple[int, ...]:
        if (shape := self._search.known.shape(x)) is None:
            raise UnknownError
        return shape

    @functools.cached_property
    def result(self) -> np.ndarray:
        return numbered(self._shape(self._node.outputs[0]), 1)

    @functools.cached_property
    def operands(self) -> list[np.ndarray]:
        found, first, inputs = [], 1, self._node.inputs
        for x, kind in zip(inputs, kinds_of(self._op.operands, len(inputs)), strict=True):
            if x in self._search.patterns:
                found.append(numbered(self._shape(x), first))
                first += found[-1].size
            elif kind not in (INTEGER, INDICES):
                found.append(np.broadcast_to(0, self._shape(x)))
            elif (value := self._search.known.value(x)) is None:
                raise UnknownError
            else:
                found.append(value)
        return found

    def support(self, place: int) -> np.ndarray:
        x = self._node.inputs[place]
        return np.broadcast_to(self._search.known.support(x), self._shape(x))


class Search:
    def __init__(self, inputs: Sequence[Variable], known: Knowledge) -> None:
        self.known = known
        ends = np.cumsum([0, *map(self.size, inputs)])
        self.width = int(ends[-1])
        self.patterns: dict[Variable, Marks] = {
            x: marks_at(np.arange(stop - start), np.arange(start, stop), (stop - start, self.width))
            for x, start, stop in zip(inputs, ends, ends[1:], strict=False)
        }

    def size(self, x: Variable) -> int:
        return math.prod(self.known.shape(x) or ())

    def of(self, x: Variable) -> Marks:
        empty = x not in self.patterns
        return (
            sparse.csr_array((self.size(x), self.width), dtype=bool) if empty else self.patterns[x]
        )

    def run(self, outputs: Sequence[Variable]) -> list[Marks]:
        nodes = toposort(outputs)
        last_uses = {x: node for node in nodes for x in node.inputs} | dict.fromkeys(outputs)
        for node in nodes:
            if any(x in self.patterns for x in node.inputs) and any(
                is_float(y.dtype) for y in node.outputs
            ):
                try:
                    found = self._step(node)
                except TooDenseError as error:
                    raise TooDenseError(
                        f"the derivative is not sparse: at {node.op} its pattern has {error}. An "
                        f"index must be a constant for its pattern to be seen\n  at {node.source}"
                    ) from None
                for y, marks in zip(node.outputs, found, strict=True):
                    if marks is not None and is_float(y.dtype):
                        self.patterns[y] = marks
            for x in node.inputs:
                if last_uses[x] is node:
                    self.patterns.pop(x, None)
        return [*map(self.of, outputs)]

    def _step(self, node: Apply) -> Sequence[Marks | None]:
        op = node.op
        if isinstance(op, Custom):
            return [*map(self.patterns.get, node.inputs[-op.count :])]
        if isinstance(op, Elementwise) or getattr(op, "passes_items", None) == "kept":
            return [self._elementwise(node)]
        try:
            if isinstance(op, Scan):
                return LoopSearch(self, op, node).patterns()
            if (
                isinstance(op, Primitive)
                and (links := op.links(_Items(self, op, node))) is not None
            ):
                return [self._linked(node, links)]
        except UnknownError:
            pass
        labels = op.axis_labels(node) if isinstance(op, Primitive) else Labels()
        return [joined([*self._labelled(node, labels, y)]) for y in node.outputs]

    def _labelled(self, node: Apply, labels: Labels, y: Variable) -> Iterator[Marks]:
        result = self.known.shape(y) or ()
        theirs = [*labels.outputs[y.index]][: len(result)] if y.index < len(labels.outputs) else []
        for at, x in enumerate(node.inputs):
            if x in self.patterns:
                shape = self.known.shape(x) or ()
                own = labels.inputs[at][: len(shape)] if at < len(labels.inputs) else ()
                shared = [label for label in own if label is not None and label in theirs]
                pairs = [(own.index(label), theirs.index(label)) for label in shared]
                yield by_axes(self.patterns[x], shape, result, pairs)

    def _elementwise(self, node: Apply) -> Marks | None:
        result, parts = self.known.shape(node.outputs[0]), []
        for at, x in enumerate(
            node.inputs if isinstance(node.op, Elementwise) else node.inputs[:1]
        ):
            if (marks := self.patterns.get(x)) is None:
                continue
            shape, live = self.known.shape(x) or (), self._live(node, at)
            if result is None:
                marks = by_axes(marks, shape, (), [])
            elif not live.all():
                places = np.flatnonzero(np.broadcast_to(live, result))
                read = np.broadcast_to(numbered(shape), result).ravel()[places]
                marks = product(
                    marks_at(places, read, (math.prod(result), math.prod(shape))), marks
                )
            elif shape != result:
                marks = rows_of(marks, np.broadcast_to(numbered(shape), result).ravel())
            parts.append(marks)
        return joined(parts)

    def _live(self, node: Apply, at: int) -> np.ndarray:
        """Where an elementwise op reads that operand."""
        if node.op in PRODUCTS:
            return self.known.support(node.inputs[1 - at])
        if node.op is where and at and (truth := self.known.value(node.inputs[0])) is not None:
            return (truth != 0) == (at == 1)
        return np.array(True)

    def _linked(self, node: Apply, links: Links) -> Marks:
        pairs = [np.broadcast_arrays(*pair) for pair in links]
        rows, read = (np.concatenate([pair[side].ravel() for pair in pairs]) - 1 for side in (0, 1))
        source = stacked([self.patterns[x] for x in node.inputs if x in self.patterns])
        kept, count = (
            (rows >= 0) & (read >= 0) & (read < source.shape[0]),
            self.size(node.outputs[0]),
        )
        if len(rows) == count and kept.all() and np.array_equal(rows, np.arange(count)):
            return rows_of(source, read)
        return product(marks_at(rows[kept], read[kept], (count, source.shape[0])), source)


def dependence(
    outputs: Sequence[Variable], inputs: Sequence[Variable], sizes: Sequence[int]
) -> Marks:
    """The outputs, which have those sizes, lie one after another, and so do the inputs."""
    parts = Search(inputs, Knowledge()).run(outputs)
    pairs = zip(parts, sizes, strict=True)
    marks = stacked(
        [x if x.shape[0] == size else rows_of(x, np.zeros(size, int)) for x, size in pairs]
    )
    return marks.sorted_indices()
