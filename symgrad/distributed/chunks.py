"""The data, as one Dask task for each chunk of rows, which holds that chunk of every array."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

import dask
import dask.array
import dask.threaded
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import TaskRef

from symgrad.core.conversion import Outline, conform
from symgrad.core.foreign import to_numpy
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable
from symgrad.distributed.pickling import pickled

if TYPE_CHECKING:
    from dask.distributed import Client


def _packed(*arrays: np.ndarray) -> list[np.ndarray]:
    return list(map(np.ascontiguousarray, arrays))


def _as_declared(block: object, dtype: str, subject: str, block_info: Any) -> np.ndarray:
    """Dask takes its shapes on trust, and a wrong count of rows would spoil every mean."""
    declared = block_info[None]
    kind, index = TensorType(dtype, declared["chunk-shape"]), declared["chunk-location"][0]
    return conform(block, kind, f"chunk {index} of {subject}")


def _is_in_memory(given: object) -> bool:
    """Dask would drop the masks and missing items of these. What is on disk it reads in chunks."""
    is_pandas = hasattr(given, "__pandas_priority__")
    return is_pandas or isinstance(given, np.ma.MaskedArray | list | tuple)


def _checked(variable: Variable, given: object, get: Callable[..., object]) -> dask.array.Array:
    subject = f"the data for {variable}"
    if isinstance(given, Delayed):
        raise TypeError(f"{subject} has no shape: make an array of it with dask.array.from_delayed")
    array = dask.array.asarray(to_numpy(given, subject) if _is_in_memory(given) else given)
    if isinstance(array._meta, np.ma.MaskedArray):
        raise TypeError(
            f"{subject} is a masked array, and its hidden items would count as data: fill them "
            "first, as in dask.array.ma.filled(array, 0)"
        )
    if np.isnan(array.shape).any():
        with dask.config.set(scheduler=get):
            array = array.copy().compute_chunk_sizes()
    conform(Outline(array.shape, array.dtype), variable.type, subject)
    if not array.ndim:
        raise ValueError(f"{subject} has no rows, since it has no axes")
    empty = np.empty((0,) * array.ndim, variable.dtype)
    return array.map_blocks(_as_declared, variable.dtype, subject, dtype=empty.dtype, meta=empty)


class Chunks:
    """`by_start` refers to each chunk by its first row. `get` runs `graph` with more tasks."""

    def __init__(self, data: Mapping[Variable, object], client: Client | None) -> None:
        if client is not None and not hasattr(client, "run"):
            raise TypeError(f"client must be a dask.distributed.Client, not {client!r:.80}")
        self.client, self.get = client, client.get if client else dask.threaded.get
        self._arrays = {x: _checked(x, array, self.get) for x, array in data.items()}
        self.shapes = {x: array.shape for x, array in self._arrays.items()}
        if not data:
            raise ValueError("data must map at least one variable to a Dask array")
        if len({shape[0] for shape in self.shapes.values()}) > 1:
            counts = ", ".join(f"{x} has {shape[0]}" for x, shape in self.shapes.items())
            raise ValueError(f"the data must all have one number of rows, but {counts}")
        self.graph: dict[Hashable, object] = {}
        self.by_start: dict[int, Any] = {}

    def load(self) -> None:
        """A cluster starts to compute the chunks, and keeps them."""
        # Cut wherever any array is, so that one long chunk does not make the others long.
        ends = [itertools.accumulate(array.chunks[0]) for array in self._arrays.values()]
        edges = sorted({0, *itertools.chain(*ends)})
        counts = tuple(stop - start for start, stop in itertools.pairwise(edges)) or (0,)
        blocks = [
            array.rechunk((counts, *array.shape[1:])).to_delayed().ravel()
            for array in self._arrays.values()
        ]
        tasks = list(map(dask.delayed(_packed), *blocks))
        if self.client:
            references = self.client.compute(tasks)
        else:
            together = dask.delayed(tasks)
            self.graph, references = dict(together.dask), [TaskRef(task.key) for task in tasks]
            del self.graph[together.key]  # It would lead Dask to run the chunks in a poor order.
        self.by_start = dict(zip(edges, references, strict=False))

    def retry(self) -> None:
        """A chunk that failed to load gets another chance, or its error would be final."""
        if self.client and (failed := [x for x in self.by_start.values() if x.status == "error"]):
            # Once it has restarted the tasks, Dask looks for a future of each one's dependencies.
            with contextlib.suppress(KeyError):
                self.client.retry(failed)

    def kept(self, value: object) -> object:
        """What stands for the value in a task, so that a cluster is sent it only once."""
        return self.client.submit(bytes, pickled(value)) if self.client else value
