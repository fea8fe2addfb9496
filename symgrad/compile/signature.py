"""A function's parameters, the arrays that a call's arguments become, and its results' layout."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from symgrad.core import trees
from symgrad.core.conversion import TensorLike, as_tensor_variable, conform
from symgrad.core.shared import SharedVariable
from symgrad.core.types import TensorType
from symgrad.core.variable import Constant, Variable

Outputs: TypeAlias = TensorLike | Mapping[Any, TensorLike] | None
# How results are returned: one array, a list, or in other containers.
Layout: TypeAlias = type[Variable] | type[list] | trees.Structure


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
    """The results of a flat tuple come in a list, as Theano's do."""
    tree = [] if outputs is None else outputs
    leaves, structure = trees.flatten(tree, lambda x: x is not tree and trees.is_numbers(x))
    is_flat = structure.kind in (list, tuple) and not any(x.kind for x in structure.children)
    layout: Layout = list if is_flat else structure if structure.kind else Variable
    return layout, [as_tensor_variable(x) for x in leaves]


def arranged(layout: Layout, results: list[Any]) -> Any:
    if layout is Variable:
        return results[0]
    return trees.unflatten(layout, results) if isinstance(layout, trees.Structure) else results
