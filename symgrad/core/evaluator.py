"""Runs a graph with each op's `perform`. It is the reference for every back end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TypeAlias

import numpy as np

from symgrad.core.critical_sections import setting
from symgrad.core.foreign import to_numpy
from symgrad.core.laziness import Path, is_lazy, sequenced
from symgrad.core.traversal import graph_inputs
from symgrad.core.variable import Apply, Constant, Variable, toposort

Watcher: TypeAlias = Callable[[Apply, list[np.ndarray], list[np.ndarray]], list[np.ndarray]]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def watching(watcher: Watcher | None) -> AbstractContextManager[object]:
    """Each node's operands and results pass through the watcher, also inside loops."""
    return setting(_watcher, watcher)


def run_node(node: Apply, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    storage: list[list] = [[None] for _ in node.outputs]
    if node.op._words_its_errors:
        node.op.perform(node, list(inputs), storage)
        return [cell[0] for cell in storage]
    try:
        node.op.perform(node, [_read_only(array) for array in inputs], storage)
    except Exception as error:
        error.add_note(f"in the perform method of {node.op}, used at {node.source}")
        raise
    return [_checked(node, y, cell[0]) for y, cell in zip(node.outputs, storage, strict=True)]


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def _checked(node: Apply, output: Variable, result: object) -> np.ndarray:
    """Kernels trust types, so a user's op is held to the ones that it declared."""
    array = result if type(result) is np.ndarray else to_numpy(result, f"a result of {node.op}")
    if not (
        np.can_cast(array.dtype, output.dtype, "same_kind") and output.type.admits(array.shape)
    ):
        gave = "nothing" if result is None else f"{array.dtype} with shape {array.shape}"
        raise TypeError(
            f"{node.op} declares output {output.index} as {output.type}, but its perform method "
            f"gave {gave}\n  at {node.source}"
        )
    return array.astype(output.dtype, copy=False)


class Evaluator:
    """A graph as a function from a list of arrays to a list, which may hold views of them."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.inputs = list(inputs)
        given = {item: item for item in inputs}
        self.steps: list[tuple[Apply, Path]] = [(node, ()) for node in toposort(outputs, given)]
        self.outputs = list(outputs)
        if any(is_lazy(node) for node, _ in self.steps):
            self.steps, self.outputs = sequenced(outputs, given)
        self.nodes = [node for node, _ in self.steps]
        roots = graph_inputs(outputs, set(inputs))
        self.constants = {root: root.data for root in roots if isinstance(root, Constant)}
        last_use = {variable: node for node in self.nodes for variable in node.inputs}
        self.released: dict[Apply, list[Variable]] = {node: [] for node in self.nodes}
        for variable in last_use.keys() - set(self.outputs):
            self.released[last_use[variable]].append(variable)

    def __call__(self, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
        values = self.constants | dict(zip(self.inputs, arguments, strict=True))
        watch = _watcher.get()
        for node, path in self.steps:
            if not path or all(values[condition] == side for condition, side in path):
                if is_lazy(node):
                    results = [values[node.inputs[1 if values[node.inputs[0]] else 2]]]
                else:
                    operands = [values[variable] for variable in node.inputs]
                    results = run_node(node, operands)
                    results = watch(node, operands, results) if watch else results
                values.update(zip(node.outputs, results, strict=True))
            for variable in self.released[node]:
                values.pop(variable, None)
        return [values[output] for output in self.outputs]
