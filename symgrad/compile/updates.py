"""Stores a call's new values in the shared variables, all of them or none."""

from __future__ import annotations

from collections import deque
from itertools import repeat

import numpy as np

from symgrad.compile.closure import Closure
from symgrad.compile.row_updates import changes_of
from symgrad.core.critical_sections import imported
from symgrad.core.shared import SharedVariable
from symgrad.core.variable import Variable
from symgrad.pipeline import prepared


class Updates:
    """A variable is either replaced whole, or is a table that gets some new runs of items.

    What they need comes after the first `count` outputs.
    """

    def __init__(self, closure: Closure) -> None:
        self.count = closure.output_count
        self._shared, self._replaced = closure.shared, closure.updated
        self._tables: dict[SharedVariable, int] = {}  # With their indices among the shared.
        self._targets: list[int] = []  # For each change, the index of its table.

    def with_rows(self, outputs: list[Variable]) -> list[Variable]:
        """The starts and values of each change go last, in place of its whole new value."""
        news = dict(zip(self._replaced, outputs[self.count :], strict=True))
        changes = {table: parts for table, new in news.items() if (parts := changes_of(table, new))}
        if not changes:
            return outputs
        self._replaced = [x for x in news if x not in changes]
        self._tables = {table: self._shared.index(table) for table in changes}
        wholes = [*outputs[: self.count], *map(news.__getitem__, self._replaced)]
        self._targets = [at for at, own in enumerate(changes.values()) for _ in own]
        arrays = [x for own in changes.values() for runs in own for x in runs]
        return prepared([*wholes, *arrays])[0]

    def store(self, old: list[object], results: list[np.ndarray]) -> list[np.ndarray]:
        """Returns the other results. `old` has the value that the call read of each shared."""
        news = results[self.count :]
        # No bytecode runs between these stores, so Ctrl-C cannot come between them.
        stores = map(setattr, self._replaced, repeat("storage"), news)
        if self._tables:
            # In place, as a second list would count as another holder of the tables.
            old[:] = [old[index] for index in self._tables.values()]
            imported("symgrad.backends.cpu.runtime.row_updates").store_rows(
                self._tables, old, self._targets, news[len(self._replaced) :], stores
            )
        deque(stores, 0)
        return results[: self.count]
