"""Running without compiling: the FAST_COMPILE mode, and `Variable.eval`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from symgrad.compile.closure import closed
from symgrad.control.preparation import prepared
from symgrad.core.conversion import conform
from symgrad.core.evaluator import Evaluator
from symgrad.core.traversal import ancestors
from symgrad.core.variable import Variable


class Interpreter:
    """A runner, as the back ends have: `run` takes the inputs' values and returns new arrays."""

    source = ""

    def __init__(self, evaluator: Evaluator, convert: Callable[[int, Any], np.ndarray]) -> None:
        self.evaluator, self.convert = evaluator, convert

    def run(self, *values: Any) -> list[np.ndarray]:
        arrays = [self.convert(place, value) for place, value in enumerate(values)]
        return [np.array(result, order="C") for result in self.evaluator(arrays)]

    def steps(self) -> Sequence[str]:
        return [f"NumPy: {node.op}, at {node.source}" for node in self.evaluator.nodes]


def _named(output: Variable, name: Any) -> Variable:
    if isinstance(name, Variable):
        return name
    matches = [item for item in ancestors([output]) if item.name == name]
    if len(matches) != 1:
        raise ValueError(f"{len(matches)} variables of the graph are named {name!r}")
    return matches[0]


def evaluate_variable(output: Variable, values: Mapping[Any, Any]) -> np.ndarray:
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
