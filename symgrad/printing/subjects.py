"""What every view needs: the variables to show, and names that tell the inputs apart."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from symgrad.core.traversal import graph_inputs
from symgrad.core.variable import Apply, Constant, Variable


def outputs_of(subject: Any) -> list[Variable]:
    """The variables of a variable, a node, a list, a dict or a compiled function."""
    found = subject.outputs if isinstance(subject, Apply) else subject
    found = getattr(found, "_graph_outputs", found)
    found = list(found.values()) if isinstance(found, Mapping) else found
    variables = list(found) if isinstance(found, list | tuple) else [found]
    for variable in variables:
        if not isinstance(variable, Variable):
            raise TypeError(
                f"only variables and compiled functions can be printed, not {variable!r:.80}"
            )
    return variables


def input_names(outputs: Sequence[Variable]) -> dict[Variable, str]:
    """Different inputs that would look alike are numbered from the second on."""
    names: dict[Variable, str] = {}
    seen: Counter[str] = Counter()
    for variable in graph_inputs(outputs):
        text = repr(variable)
        seen[text] += 1
        shows_value = isinstance(variable, Constant) and variable.name is None and text[0] != "<"
        names[variable] = text if shows_value or seen[text] == 1 else f"{text}#{seen[text]}"
    return names
