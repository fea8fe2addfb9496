"""Finds which items of its inputs each item of a graph's outputs may depend on.

A variable's *pattern* is a sparse matrix of bools, with a row for each of its items and a column
for each item of the inputs. A variable whose shape is not known has one row for all its items.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.loops.scan import Scan
from symgrad.ops.arithmetic import where
from symgrad.ops.elementwise import Elementwise
from symgrad.ops.labels import Labels
from symgrad.ops.links import Links
from symgrad.ops.primitive import Primitive
from symgrad.sparse.knowledge import PRODUCTS, Knowledge
from symgrad.transforms.custom import Custom

Marks: TypeAlias = sparse.csr_array
MOST_ENTRIES = 100_000_000
_MOST_UNROLLED = 100_000  # Nodes of a loop's body times its steps.


class TooDenseError(ValueError):
    """A pattern would have more than `MOST_ENTRIES` entries."""


class _UnknownError(Exception):
    """An op's own rule needs a value or a shape that is not known."""


def _marks(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Marks:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def _numbered(shape: Sequence[int], first: int = 0) -> np.ndarray:
    return np.arange(first, first + math.prod(shape)).reshape(shape)


def _stacked(parts: Sequence[Marks]) -> Marks:
    return parts[0] if len(parts) == 1 else sparse.vstack(parts, "csr")


def _joined(parts: Sequence[Marks]) -> Marks | None:
    distinct = {id(part): part for part in parts}.values()
    return functools.reduce(operator.add, distinct) if parts else None


def _refuse_dense(marks: Marks, rows: np.ndarray) -> None:
    if (count := np.diff(marks.indptr)[rows].sum()) > MOST_ENTRIES:
        raise TooDenseError(f"{count:,} entries")


def _rows(marks: Marks, rows: np.ndarray) -> Marks:
    _refuse_dense(marks, rows)
    return marks[rows]


def _product(reads: Marks, marks: Marks) -> Marks:
    _refuse_dense(marks, reads.indices)
    return reads @ marks


def _by_axes(
    marks: Marks, shape: Sequence[int], result: Sequence[int], pairs: Sequence[tuple[int, int]]
) -> Marks:
    """Each item of the result reads all those whose indices match along the pairs of axes."""
    pairs = [(own, other) for own, other in pairs if shape[own] == result[other] != 1]
    count = math.prod(shape[own] for own, _ in pairs)

    def groups(lengths: Sequence[int], axes: list[int]) -> np.ndarray:
        numbers = _numbered([*(lengths[at] for at in axes), *[1] * (len(lengths) - len(axes))])
        return np.broadcast_to(np.moveaxis(numbers, range(len(axes)), axes), lengths).ravel()

    read, written = groups(shape, [at for at, _ in pairs]), groups(result, [at for _, at in pairs])
    if len(read) == len(written) == count and np.array_equal(read, written):
        return marks
    if len(read) != count or (np.diff(read) != 1).any():
        marks = _marks(read, np.arange(len(read)), (count, len(read))) @ marks
    return _rows(marks, written)


class _Items:
    """The `Items` of a node. The numbers start at 1, and run through the operands with patterns."""

    def __init__(self, search: Search, node: Apply) -> None:
        self._search, self._node = search, node

    def _shape(self, x: Variable) -> tuple[int, ...]:
        if (shape := self._search.known.shape(x)) is None:
            raise _UnknownError
        return shape

    @functools.cached_property
    def result(self) -> np.ndarray:
        return _numbered(self._shape(self._node.outputs[0]), 1)

    @functools.cached_property
    def operands(self) -> list[np.ndarray]:
        found, first = [], 1
        for at, x in enumerate(self._node.inputs):
            limit = self._node.op.differentiable_inputs  # type: ignore[attr-defined]
            if x in self._search.patterns:
                found.append(_numbered(self._shape(x), first))
                first += found[-1].size
            elif limit is None or at < limit:
                found.append(np.broadcast_to(0, self._shape(x)))
            elif (value := self._search.known.value(x)) is None:
                raise _UnknownError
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
            x: _marks(np.arange(stop - start), np.arange(start, stop), (stop - start, self.width))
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
        op, y = node.op, node.outputs[0]
        if isinstance(op, Custom):
            return [*map(self.patterns.get, node.inputs[-op.count :])]
        if isinstance(op, Elementwise) or getattr(op, "passes_items", None) == "kept":
            return [self._elementwise(node)]
        try:
            if isinstance(op, Scan):
                return _Loop(self, op, node).patterns()
            if isinstance(op, Primitive) and (links := op.links(_Items(self, node))) is not None:
                return [self._linked(node, links)]
        except _UnknownError:
            pass
        labels = op.axis_labels(node) if isinstance(op, Primitive) else Labels()
        return [_joined([*self._labelled(node, labels, y)]) for y in node.outputs]

    def _labelled(self, node: Apply, labels: Labels, y: Variable) -> Iterator[Marks]:
        result = self.known.shape(y) or ()
        theirs = [*labels.outputs[y.index]][: len(result)] if y.index < len(labels.outputs) else []
        for at, x in enumerate(node.inputs):
            if x in self.patterns:
                shape = self.known.shape(x) or ()
                own = labels.inputs[at][: len(shape)] if at < len(labels.inputs) else ()
                shared = [label for label in own if label is not None and label in theirs]
                pairs = [(own.index(label), theirs.index(label)) for label in shared]
                yield _by_axes(self.patterns[x], shape, result, pairs)

    def _elementwise(self, node: Apply) -> Marks | None:
        result, parts = self.known.shape(node.outputs[0]), []
        for at, x in enumerate(
            node.inputs if isinstance(node.op, Elementwise) else node.inputs[:1]
        ):
            if (marks := self.patterns.get(x)) is None:
                continue
            shape, live = self.known.shape(x) or (), self._live(node, at)
            if result is None:
                marks = _by_axes(marks, shape, (), [])
            elif not live.all():
                places = np.flatnonzero(np.broadcast_to(live, result))
                read = np.broadcast_to(_numbered(shape), result).ravel()[places]
                marks = _product(_marks(places, read, (math.prod(result), math.prod(shape))), marks)
            elif shape != result:
                marks = _rows(marks, np.broadcast_to(_numbered(shape), result).ravel())
            parts.append(marks)
        return _joined(parts)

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
        source = _stacked([self.patterns[x] for x in node.inputs if x in self.patterns])
        kept, count = (
            (rows >= 0) & (read >= 0) & (read < source.shape[0]),
            self.size(node.outputs[0]),
        )
        if len(rows) == count and kept.all() and np.array_equal(rows, np.arange(count)):
            return _rows(source, read)
        return _product(_marks(rows[kept], read[kept], (count, source.shape[0])), source)


class _Loop:
    """The body is searched once, or at each step if constant integers pass through it."""

    def __init__(self, outer: Search, op: Scan, node: Apply) -> None:
        self.outer, self.op, known = outer, op, outer.known
        self.given = dict(zip(op.inner_inputs, node.inputs[1:], strict=True))
        count = known.value(node.inputs[0])
        if count is None or count < 1 or op.stop is not None:
            raise _UnknownError
        self.count, self.values = int(count), {x: known.value(y) for x, y in self.given.items()}
        self.carries = [x for x in op.carries if is_float(x.dtype)]
        self.others = [x for x in (*op.items, *op.constants) if self.given[x] in outer.patterns]
        self.shapes = {
            x: shape[x in op.items :]
            for x, y in self.given.items()
            if (shape := known.shape(y)) is not None
        }
        if not self.shapes.keys() >= {*self.carries, *self.others}:
            raise _UnknownError
        integers = [x for x in (*op.carries, *op.items) if not is_float(x.dtype)]
        self.counters = [x for x in integers if x.dtype != "bool" and self.values[x] is not None]
        if self.count * op.size > _MOST_UNROLLED:
            self.counters = []

    def _body(self, step: int) -> tuple[Marks, np.ndarray]:
        """How the next carries and the stacked rows read the body's inputs, and their sizes."""
        op, values = self.op, {x: self.values[x] for x in (*self.op.constants, *self.counters)}
        values |= {x: y[step, ...] for x, y in values.items() if x in op.items and y is not None}
        known, updated = Knowledge(values), dict(zip(op.carries, op.updated, strict=True))
        known.facts.known.update(self.shapes)
        known.facts.values.update(
            {
                x: int(y)
                for x, y in values.items()
                if y is not None and not y.ndim and not is_float(x.dtype)
            }
        )
        outputs = [*map(updated.__getitem__, self.carries), *op.stacked]
        if None in map(known.shape, outputs):
            raise _UnknownError
        parts = Search([*self.carries, *self.others], known).run(outputs)
        self.values |= {x: known.value(updated[x]) for x in self.counters if x in updated}
        return _stacked(parts), np.cumsum([0, *(part.shape[0] for part in parts)])

    def _inputs(self, steps: np.ndarray) -> Marks:
        """The patterns of the body's other inputs, for one step after another."""
        rows, first = [np.zeros((len(steps), 0), "int64")], 0
        for x in self.others:
            size, is_item = math.prod(self.shapes[x]), x in self.op.items
            rows.append(first + steps[:, None] * size * is_item + np.arange(size))
            first += self.outer.size(self.given[x])
        return _rows(self._sources, np.hstack(rows).ravel())

    @functools.cached_property
    def _sources(self) -> Marks:
        none = sparse.csr_array((0, self.outer.width), dtype=bool)
        return _stacked([none, *(self.outer.of(self.given[x]) for x in self.others)])

    def patterns(self) -> list[Marks | None]:
        reads, ends = self._body(0)
        held, states = ends[len(self.carries)], [self.outer.of(self.given[x]) for x in self.carries]
        if self.carries or self.counters:
            steps: list[Any] = []
            for step in range(self.count):
                reads = self._body(step)[0] if step and self.counters else reads
                last = _product(reads, _stacked([*states, self._inputs(np.array([step]))]))
                steps.append(last if self.op.stacked else last[:0])
                states, total = [last[:held]], (total if step else 0) + steps[-1].nnz
                if total > MOST_ENTRIES:
                    raise TooDenseError(f"over {total:,} entries")
            history = _stacked(steps)
        else:
            each = sparse.kron(sparse.eye_array(self.count, dtype=bool), reads, "csr")
            history = _product(each, self._inputs(np.arange(self.count)))
        spans = [np.arange(*pair) for pair in zip(ends, ends[1:], strict=False)]
        finals = {x: states[0][rows] for x, rows in zip(self.carries, spans, strict=False)}
        firsts = np.arange(self.count)[:, None] * ends[-1]
        stacked = [history[(firsts + rows).ravel()] for rows in spans[len(finals) :]]
        return [None, *map(finals.get, self.op.carries), *stacked]


def dependence(
    outputs: Sequence[Variable], inputs: Sequence[Variable], sizes: Sequence[int]
) -> Marks:
    """The outputs, which have those sizes, lie one after another, and so do the inputs."""
    parts = Search(inputs, Knowledge()).run(outputs)
    pairs = zip(parts, sizes, strict=True)
    marks = _stacked(
        [x if x.shape[0] == size else _rows(x, np.zeros(size, int)) for x, size in pairs]
    )
    return marks.sorted_indices()
