"""A function's parameters, the arrays that a call's arguments become, and its results' layout."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from symgrad.core.conversion import TensorLike, as_tensor_variable, conform
from symgrad.core.shared import SharedVariable
from symgrad.core.types import TensorType
from symgrad.core.variable import Constant, Variable

Outputs: TypeAlias = TensorLike | Mapping[Any, TensorLike] | None
# How results are returned: one array, a list, or a dict with these keys.
Layout: TypeAlias = type[Variable] | type[list] | dict[Hashable, None]


@dataclass(frozen=True, eq=False)
class In:
    """An input with a keyword `name`, which is by default the variable's, or a default `value`."""

    variable: Variable
    name: str | None = None
    value: ArrayLike | None = None


class Signature:
    """`allow_downcast` is None where the user has no such option, so that no error advises it."""

    def __init__(
        self, inputs: Sequence[Variable | In], title: str, allow_downcast: bool | None
    ) -> None:
        if not isinstance(inputs, list | tuple):
            raise TypeError(f"inputs must be a list of variables, such as [x], not {inputs!r:.80}")
        parameters = [item if isinstance(item, In) else In(item) for item in inputs]
        self.variables = [_checked_input(parameter.variable) for parameter in parameters]
        for variable, count in Counter(self.variables).items():
            if count > 1:
                raise ValueError(f"{variable} is among the inputs {count} times")
        self.title, self.allow_downcast = title, allow_downcast
        self.names = [parameter.name or parameter.variable.name for parameter in parameters]
        self.subjects = [
            f"argument {index} of {title} ({name or variable}, made at {variable.source})"
            for index, (name, variable) in enumerate(zip(self.names, self.variables, strict=True))
        ]
        self.defaults = {
            index: self.converted(index, parameter.value).copy()
            for index, parameter in enumerate(parameters)
            if parameter.value is not None
        }

    def converted(self, index: int, value: object) -> np.ndarray:
        return conform(value, self.variables[index].type, self.subjects[index], self.allow_downcast)

    def bind(self, arguments: Sequence[object], keywords: Mapping[str, object]) -> Sequence[object]:
        """One value for each input, in order."""
        count = len(self.variables)
        if len(arguments) == count and not keywords:
            return arguments
        if len(arguments) > count:
            raise TypeError(f"{self.title} takes {count} arguments, but got {len(arguments)}")
        values = dict(enumerate(arguments))
        for name, value in keywords.items():
            if self.names.count(name) != 1:
                problem = "several inputs" if name in self.names else "no input"
                raise TypeError(f"{self.title} has {problem} named {name!r}")
            if (index := self.names.index(name)) in values:
                raise TypeError(f"{self.title} got two values for {name!r}")
            values[index] = value
        values = self.defaults | values
        for index in range(count):
            if index not in values:
                raise TypeError(f"missing {self.subjects[index]}")
        return [values[index] for index in range(count)]


def _checked_input(variable: object) -> Variable:
    if isinstance(variable, SharedVariable):
        raise TypeError(
            f"the shared variable {variable} cannot be an input: the function reads its value "
            "by itself. To pass another value, put an input in its place with graph_replace"
        )
    if isinstance(variable, Constant):
        raise TypeError(f"the constant {variable} cannot be an input")
    if not isinstance(variable, Variable) or not isinstance(variable.type, TensorType):
        raise TypeError(f"an input must be a variable or an In, not {variable!r:.80}")
    return variable


def flattened(outputs: Outputs) -> tuple[Layout, list[Variable]]:
    if isinstance(outputs, Mapping):
        return dict.fromkeys(outputs), [as_tensor_variable(x) for x in outputs.values()]
    if isinstance(outputs, list | tuple) or outputs is None:
        return list, [as_tensor_variable(x) for x in outputs or []]
    return Variable, [as_tensor_variable(outputs)]


def arranged(layout: Layout, results: list[Any]) -> Any:
    """It runs after the updates are stored, so it calls no function that Ctrl-C could stop at."""
    if layout is Variable:
        return results[0]
    return results if layout is list else dict(zip(layout, results, strict=True))  # type: ignore[arg-type]
