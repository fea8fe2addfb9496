"""Runs a cut graph on Dask: a round is one pass over the chunks, and then their combining."""

from __future__ import annotations

import itertools
import os
import uuid
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.task_spec import DataNode, Task

from symgrad.compile.closure import closed
from symgrad.compile.function import function
from symgrad.compile.signature import Signature, arranged, flattened
from symgrad.core.configuration import config
from symgrad.core.locks import locked
from symgrad.core.replacement import Pairs, as_pairs, replaced
from symgrad.core.shared import storage_of
from symgrad.core.traversal import graph_inputs
from symgrad.core.variable import Constant, Variable
from symgrad.distributed.chunks import Chunks
from symgrad.distributed.cutting import Cut
from symgrad.distributed.loops import LoopCutter
from symgrad.distributed.workers import (
    Partial,
    Program,
    Request,
    Share,
    combined,
    on_chunk,
    on_held_chunks,
)

if TYPE_CHECKING:
    from dask.distributed import Client

_FAN_IN = 4  # Partial results wait in memory until so many can be combined.


def _finished(cut: Cut, total: Partial) -> np.ndarray:
    if isinstance(total, dict):
        return np.concatenate([total[start] for start in sorted(total)], int(cut.combine))
    with np.errstate(over="ignore"):
        return np.asarray(total, cut.whole.dtype)


class _Round:
    """`needs` are the arguments, shared variables and earlier cuts that go to the workers."""

    def __init__(self, cuts: list[Cut], own: list[Variable], chunks: Chunks) -> None:
        self.cuts, self.chunks = cuts, chunks
        partials = [cut.partial for cut in cuts]
        roots, given = graph_inputs(partials), set(own)
        self.needs = [x for x in roots if x not in given and type(x) is not Constant]
        plain = {x: x.type(x.name) for x in self.needs}  # So that no shared value is pickled.
        graph = [*plain.values(), *own], replaced(partials, plain)
        self.program = chunks.kept(Program(*graph, config.mode, os.getpid()))
        self.name = uuid.uuid4().hex

    def run(self, known: dict[Variable, np.ndarray]) -> dict[Variable, np.ndarray]:
        combines = [cut.combine for cut in self.cuts]
        request = Request(self.name, [known[x] for x in self.needs], combines)
        pending, partials = dict(self.chunks.by_start), []
        for starts, partial in self._from_holders(request):
            if pending.keys() >= set(starts):  # Two workers may hold one chunk.
                partials.append(partial)
                for start in starts:
                    del pending[start]
        partials += self._by_tasks(request, pending) if pending else []
        totals = combined(combines, *partials)
        return {cut.whole: _finished(cut, x) for cut, x in zip(self.cuts, totals, strict=True)}

    def _from_holders(self, request: Request) -> list[Share]:
        """Scheduling takes ten milliseconds, so workers are first asked directly for their chunks.

        Whatever fails here is left to tasks, which raise its error or recompute a lost chunk.
        """
        if not (client := self.chunks.client):
            return []
        keys = {start: chunk.key for start, chunk in self.chunks.by_start.items()}
        replies = client.run(on_held_chunks, request, keys, on_error="ignore")
        return sorted(itertools.chain(*replies.values()), key=lambda share: share[0])

    def _by_tasks(self, request: Request, chunks: dict[int, object]) -> Sequence[list[Partial]]:
        given = DataNode(f"symgrad-values-{uuid.uuid4().hex}", request)
        level = [_task(on_chunk, self.program, given.ref(), *chunk) for chunk in chunks.items()]
        tasks = [given, *level]
        while len(level) > _FAN_IN:
            groups = (level[at : at + _FAN_IN] for at in range(0, len(level), _FAN_IN))
            level = [_task(combined, request.combines, *map(Task.ref, group)) for group in groups]
            tasks += level
        graph = self.chunks.graph | {task.key: task for task in tasks}
        return self.chunks.get(graph, [task.key for task in level])


def _task(work: Callable[..., list[Partial]], *arguments: object) -> Task:
    return Task(f"symgrad-{work.__name__}-{uuid.uuid4().hex}", work, *arguments)


def _by_round(cuts: Sequence[Cut], results: Sequence[Variable]) -> list[list[Cut]]:
    """Each cut that the results need, in the first round that can make it."""
    reads = {cut.whole: set(graph_inputs([cut.partial])) for cut in cuts}
    needed, rounds = set(graph_inputs(results)) & reads.keys(), []
    while more := set().union(*map(reads.__getitem__, needed)) & reads.keys() - needed:
        needed |= more
    while needed:
        rounds.append([x for x in cuts if x.whole in needed and needed.isdisjoint(reads[x.whole])])
        needed -= {cut.whole for cut in rounds[-1]}
    return rounds


class DistributedFunction:
    def __init__(
        self, inputs: Any, outputs: Any, data: Pairs, updates: Pairs | None, client: Client | None
    ) -> None:
        pairs = as_pairs(data, "data")
        self._signature = Signature(inputs, "the function", None)
        everything = Signature([*inputs, *(x for x, _ in pairs)], "the function", None).variables
        self._layout, variables = flattened(outputs)
        self._closure = closure = closed(everything, variables, updates, None, False, None)
        arguments, held = closure.inputs[: len(inputs)], closure.inputs[len(inputs) :]
        chunks = Chunks(dict(zip(held, (array for _, array in pairs), strict=True)), client)
        cutter = LoopCutter(chunks.shapes)
        results, own = cutter.wholes(closure.results), [cutter.rows.start, *cutter.chunks]
        chunks.load()
        results = [*cutter.checks, *results]
        self._check_count, count = len(cutter.checks), len(cutter.checks) + len(variables)
        self._rounds = [_Round(cuts, own, chunks) for cuts in _by_round(cutter.cuts, results)]
        self._no_rows = {x: np.zeros([n or 0 for n in x.type.shape], x.dtype) for x in own}
        wholes = [cut.whole for item in self._rounds for cut in item.cuts]
        # Every round must see one value of a shared variable, though another thread may update it.
        plain: dict[Variable, Variable] = {x: x.type(x.name) for x in closure.shared}
        results, self._chunks, self._arguments = replaced(results, plain), chunks, arguments
        self._last_inputs = [*arguments, *wholes, *own, *plain]
        self._last = function(
            [plain.get(x, x) for x in self._last_inputs],
            results[:count],
            updates=zip(closure.updated, results[count:], strict=True),
            no_default_updates=True,
            on_unused_input="ignore",
        )
        self._run = locked(self._all_rounds, [x.lock for x in closure.updated])

    def _all_rounds(self, values: Sequence[object]) -> list[np.ndarray]:
        """The updates are made by the last function, so a failure before it changes nothing."""
        shared = self._closure.shared
        stored = [*map(storage_of, shared)]
        known = self._no_rows | dict(zip(shared, map(np.asarray, stored), strict=True))
        self._chunks.retry()
        for index, value in enumerate(values):
            known[self._arguments[index]] = self._signature.converted(index, value)
        for item in self._rounds:
            known |= item.run(known)
        return self._last(*(known[x] for x in self._last_inputs))[self._check_count :]

    def __call__(self, /, *arguments: object, **keywords: object) -> Any:
        return arranged(self._layout, self._run(self._signature.bind(arguments, keywords)))
