"""Running without compiling: the FAST_COMPILE mode, and `Variable.eval`."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from symgrad.backends.description import Described
from symgrad.backends.runner import Convert, Runner
from symgrad.compile.closure import closed
from symgrad.core.conversion import conform
from symgrad.core.critical_sections import in_own_context
from symgrad.core.evaluator import Evaluator, watching
from symgrad.core.traversal import ancestors
from symgrad.core.variable import Apply, Variable
from symgrad.pipeline import prepared


class EvaluatorRunner(Runner):
    def __init__(self, evaluator: Evaluator, convert: Convert, is_timed: bool = False) -> None:
        self.evaluator, self.convert = evaluator, convert
        self._times = dict.fromkeys(evaluator.nodes if is_timed else (), (0, 0.0))  # Runs, seconds.

    @in_own_context
    def run(self, *values: object) -> list[np.ndarray]:
        return [np.array(result, order="C") for result in self.compute(self.arrays(values))]

    def compute(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        if not self._times:
            return self.evaluator(arrays)
        last = time.perf_counter()

        def clock(node: Apply, _: object, results: list[np.ndarray]) -> list[np.ndarray]:
            nonlocal last
            if totals := self._times.get(node):  # Those inside a loop count towards the loop.
                earlier, last = last, time.perf_counter()
                self._times[node] = totals[0] + 1, totals[1] + last - earlier
            return results

        with watching(clock):
            return self.evaluator(arrays)

    def steps(self) -> Sequence[Described]:
        return [
            Described(f"NumPy: {node.op}", [node], (), *self._times.get(node, (0, 0.0)))
            for node in self.evaluator.nodes
        ]


def _named(output: Variable, name: Variable | str) -> Variable:
    if isinstance(name, Variable):
        return name
    matches = [item for item in ancestors([output]) if item.name == name]
    if len(matches) != 1:
        raise ValueError(f"{len(matches)} variables of the graph are named {name!r}")
    return matches[0]


def evaluate_variable(output: Variable, values: Mapping[Any, object]) -> np.ndarray:
    inputs = [_named(output, key) for key in values]
    arrays = [
        conform(value, variable.type, f"the value of {variable}")
        for variable, value in zip(inputs, values.values(), strict=True)
    ]
    roots = [variable.type(variable.name) for variable in inputs]
    closure = closed(roots, [output], None, zip(inputs, roots, strict=True), True, "ignore")
    evaluator = Evaluator([*roots, *closure.shared], prepared(closure.results)[0])
    arrays += [variable.get_value(borrow=True) for variable in closure.shared]
    return np.array(evaluator(arrays)[0], order="C")
