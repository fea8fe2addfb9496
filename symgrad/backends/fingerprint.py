"""A text that two graphs share only if they compile to the same program."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Sequence

import numpy as np

from symgrad.core.types import is_float
from symgrad.core.variable import Constant, Variable, toposort
from symgrad.loops.scan import Scan
from symgrad.ops.primitive import Primitive


def _is_ours(op: Primitive) -> bool:
    return type(op).__module__.startswith("symgrad.")


class Fingerprint:
    """Names and source lines are left out, and so is the data of float arrays, which no code holds.

    `text` is None if an op runs in Python or is a user's, whose code the cache's keys do not cover.
    `constants` come in the same order for equal texts.
    """

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.constants: list[np.ndarray] = []
        self._numbers: dict[Variable, int] = {}
        self._parts: list[object] = []
        self._is_storable = True
        self._graph(inputs, outputs)
        self.text = repr(self._parts) if self._is_storable else None

    def _number(self, variable: Variable) -> int:
        if variable not in self._numbers:
            self._numbers[variable] = len(self._numbers)
            self._parts.append((variable.dtype, variable.type.shape))
            if isinstance(variable, Constant):
                self.constants.append(data := variable.data)
                is_free = data.size > 1 and is_float(variable.dtype)
                digest = None if is_free else hashlib.sha256(data.tobytes()).digest()
                self._parts.append([data.shape, digest])
        return self._numbers[variable]

    def _graph(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._parts.append(["from", *map(self._number, inputs)])
        for node in toposort(outputs):
            if isinstance(op := node.op, Scan):
                self._graph(op.inner_inputs, op.inner_outputs)
                self._parts.append((len(op.carries), len(op.items), op.stop is None))
                self._parts.append([*map(op.tails.get, op.stacked)])
            elif isinstance(op, Primitive) and op.is_native and _is_ours(op):
                self._parts.append(pickle.dumps(op))
            else:
                self._is_storable = False
            self._parts += [[*map(self._number, group)] for group in (node.inputs, node.outputs)]
        self._parts.append(["to", *map(self._number, outputs)])
