"""What runs where the chunks are, and how its partial results are combined."""

from __future__ import annotations

import asyncio
import functools
import os
import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from symgrad.compile.function import Function, function
from symgrad.core.configuration import config
from symgrad.core.critical_sections import critical_section
from symgrad.core.variable import Variable

if TYPE_CHECKING:
    from dask.distributed import Worker
    from dask.typing import Key

Chunk: TypeAlias = Sequence[np.ndarray]  # The same rows of each array.
# A cut's result for some chunks. Parts that keep their rows wait in a dict, by their first row.
Partial: TypeAlias = np.ndarray | dict[int, np.ndarray]
# The first rows of the chunks that one thread took, and each cut's result for them.
Share: TypeAlias = tuple[list[int], list[Partial]]

_KEPT_FUNCTIONS = 64
functions: dict[str, Function] = {}


@dataclass(frozen=True)
class Program:
    """A round's graph. `caller` is the id of the process that made it."""

    inputs: list[Variable]
    outputs: list[Variable]
    mode: str
    caller: int


class Request(NamedTuple):
    """`name` is that of a round's function. `combines` are those of its cuts."""

    name: str
    values: list[np.ndarray]
    combines: list[str | int]


def _joined(combine: str | int, parts: Sequence[Any]) -> Partial:
    if isinstance(combine, int):
        return {start: x for part in parts for start, x in part.items()}
    wide = "float64" if parts[0].dtype.kind == "f" else parts[0].dtype
    with np.errstate(all="ignore"):
        return functools.reduce(functools.partial(getattr(np, combine), dtype=wide), parts)


def combined(combines: Sequence[str | int], *partials: list[Partial]) -> list[Partial]:
    return list(map(_joined, combines, zip(*partials, strict=True)))


def _total(
    compiled: Function, request: Request, chunks: Iterable[tuple[int, Chunk]]
) -> list[Partial]:
    total: list[Partial] = []
    for start, chunk in chunks:
        results = zip(compiled(*request.values, start, *chunk), request.combines, strict=True)
        partial = [{start: x} if isinstance(combine, int) else x for x, combine in results]
        total = combined(request.combines, total, partial) if total else partial
    return total


def on_chunk(given: Program | bytes, request: Request, start: int, chunk: Chunk) -> list[Partial]:
    with critical_section():  # Or each of a worker's threads would compile it.
        if (compiled := functions.get(request.name)) is None:
            program = pickle.loads(given) if isinstance(given, bytes) else given
            if os.getpid() != program.caller:  # Each of a worker's threads has chunks of its own.
                os.environ.setdefault("SYMGRAD_NUM_THREADS", "1")
            with config.change_flags(mode=program.mode):
                compiled = function(program.inputs, program.outputs, on_unused_input="ignore")
            functions[request.name] = compiled
            if len(functions) > _KEPT_FUNCTIONS:
                del functions[next(iter(functions))]
    return _total(compiled, request, [(start, chunk)])


async def on_held_chunks(
    request: Request, keys: Mapping[int, Key], dask_worker: Worker
) -> list[Share]:
    compiled, data = functions.get(request.name), dask_worker.data
    in_memory = getattr(data, "fast", data)  # Tasks fetch what was spilled, one chunk at a time.
    held: list[tuple[int, Any]] = [
        (start, data[key]) for start, key in keys.items() if key in in_memory
    ]
    if compiled is None:
        return []
    count = min(dask_worker.state.nthreads, len(held))
    run = asyncio.get_running_loop().run_in_executor
    shares = [held[first::count] for first in range(count)]
    totals = [run(dask_worker.executor, _total, compiled, request, share) for share in shares]
    starts = ([start for start, _ in share] for share in shares)
    return list(zip(starts, await asyncio.gather(*totals), strict=True))
