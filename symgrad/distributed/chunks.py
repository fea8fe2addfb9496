"""The data, as one Dask task for each chunk of rows, which holds that chunk of every array."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import dask
import dask.array
import dask.threaded
import numpy as np
from dask.task_spec import TaskRef

from symgrad.core.conversion import Outline, conform
from symgrad.core.variable import Variable


def _conformed(dtypes: list[str], *arrays: Any) -> list[np.ndarray]:
    return list(map(np.ascontiguousarray, arrays, dtypes))


def _checked(variable: Variable, array: Any, get: Callable[..., Any]) -> Any:
    array, subject = dask.array.asarray(array), f"the data for {variable}"
    if np.isnan(array.shape).any():
        with dask.config.set(scheduler=get):
            array = array.copy().compute_chunk_sizes()
    conform(Outline(array.shape, array.dtype), variable.type, subject)
    if not array.ndim:
        raise ValueError(f"{subject} has no rows, since it has no axes")
    return array


class Chunks:
    """`by_start` refers to each chunk by its first row. `get` runs `graph` with more tasks."""

    def __init__(self, data: Mapping[Variable, Any], client: Any) -> None:
        self.client, self.get = client, client.get if client else dask.threaded.get
        self._arrays = {x: _checked(x, array, self.get) for x, array in data.items()}
        self.shapes = {x: array.shape for x, array in self._arrays.items()}
        if not data:
            raise ValueError("data must map at least one variable to a Dask array")
        if len({shape[0] for shape in self.shapes.values()}) > 1:
            counts = ", ".join(f"{x} has {shape[0]}" for x, shape in self.shapes.items())
            raise ValueError(f"the data must all have one number of rows, but {counts}")
        self.graph: dict[Any, Any] = {}
        self.by_start: dict[int, Any] = {}

    def load(self) -> None:
        """A cluster starts to compute the chunks, and keeps them."""
        counts = next(iter(self._arrays.values())).chunks[0]
        blocks = [
            array.rechunk((counts, *array.shape[1:])).to_delayed().ravel()
            for array in self._arrays.values()
        ]
        pack = dask.delayed(functools.partial(_conformed, [x.dtype for x in self._arrays]))
        # An empty chunk would have no maximum.
        used = [place for place, count in enumerate(counts) if count] or [0]
        tasks = [pack(*(row[place] for row in blocks)) for place in used]
        if self.client:
            references = self.client.compute(tasks)
        else:
            self.graph = dict(dask.delayed(tasks).dask)
            references = [TaskRef(task.key) for task in tasks]
        starts = [0, *itertools.accumulate(counts)]
        self.by_start = {starts[at]: item for at, item in zip(used, references, strict=True)}

    def kept(self, value: bytes) -> Any:
        """What stands for the value in a task, so that a cluster is sent it only once."""
        return self.client.submit(bytes, value) if self.client else value
