"""The patterns of a loop's outputs, from that of its body."""

from __future__ import annotations

import functools
import itertools
import math
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from symgrad.core.types import is_float
from symgrad.core.variable import Apply
from symgrad.loops.scan import Scan
from symgrad.sparse.knowledge import Knowledge
from symgrad.sparse.marks import (
    MOST_ENTRIES,
    Marks,
    TooDenseError,
    UnknownError,
    product,
    rows_of,
    stacked,
)

if TYPE_CHECKING:
    from symgrad.sparse.dependence import Search

_MOST_UNROLLED = 100_000  # Nodes of a loop's body times its steps.


class LoopSearch:
    """The body is searched once, or at each step if constant integers pass through it."""

    def __init__(self, outer: Search, op: Scan, node: Apply) -> None:
        self.outer, self.op, known = outer, op, outer.known
        self.given = dict(zip(op.inner_inputs, node.inputs[1:], strict=True))
        count = known.value(node.inputs[0])
        if count is None or count < 1 or op.stop is not None:
            raise UnknownError
        self.count, self.values = int(count), {x: known.value(y) for x, y in self.given.items()}
        self.carries = [x for x in op.carries if is_float(x.dtype)]
        self.others = [x for x in (*op.items, *op.constants) if self.given[x] in outer.patterns]
        self.shapes = {
            x: shape[x in op.items :]
            for x, y in self.given.items()
            if (shape := known.shape(y)) is not None
        }
        if not self.shapes.keys() >= {*self.carries, *self.others}:
            raise UnknownError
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
            raise UnknownError
        parts = type(self.outer)([*self.carries, *self.others], known).run(outputs)
        self.values |= {x: known.value(updated[x]) for x in self.counters if x in updated}
        return stacked(parts), np.cumsum([0, *(part.shape[0] for part in parts)])

    def _inputs(self, steps: np.ndarray) -> Marks:
        """The patterns of the body's other inputs, for one step after another."""
        rows, first = [np.zeros((len(steps), 0), "int64")], 0
        for x in self.others:
            size, is_item = math.prod(self.shapes[x]), x in self.op.items
            rows.append(first + steps[:, None] * size * is_item + np.arange(size))
            first += self.outer.size(self.given[x])
        return rows_of(self._sources, np.hstack(rows).ravel())

    @functools.cached_property
    def _sources(self) -> Marks:
        none = sparse.csr_array((0, self.outer.width), dtype=bool)
        return stacked([none, *(self.outer.of(self.given[x]) for x in self.others)])

    def patterns(self) -> list[Marks | None]:
        reads, ends = self._body(0)
        held, states = ends[len(self.carries)], [self.outer.of(self.given[x]) for x in self.carries]
        if self.carries or self.counters:
            steps, total = [], 0
            for step in range(self.count):
                reads = self._body(step)[0] if step and self.counters else reads
                steps.append(product(reads, stacked([*states, self._inputs(np.array([step]))])))
                states, total = [steps[-1][:held]], total + steps[-1].nnz
                if total > MOST_ENTRIES:
                    raise TooDenseError(f"over {total:,} entries")
            history = stacked(steps)
        else:
            each = sparse.kron(sparse.eye_array(self.count, dtype=bool), reads, "csr")
            history = product(each, self._inputs(np.arange(self.count)))
        spans = [np.arange(*pair) for pair in itertools.pairwise(ends)]
        finals = {x: states[0][rows] for x, rows in zip(self.carries, spans, strict=False)}
        firsts = np.arange(self.count)[:, None] * ends[-1]
        rows_by_step = [history[(firsts + rows).ravel()] for rows in spans[len(finals) :]]
        return [None, *map(finals.get, self.op.carries), *rows_by_step]
