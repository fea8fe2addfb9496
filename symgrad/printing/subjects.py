"""What every view needs: the variables to show, and names that tell the inputs apart."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from symgrad.compile.function import Function
from symgrad.core.traversal import graph_inputs
from symgrad.core.trees import flatten
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops.display import Print
from symgrad.ops.slicing import Slice, UpdateSlice
from symgrad.printing.notation import has_settings

Subject: TypeAlias = Variable | Apply | Sequence[Variable] | Mapping[str, Variable] | Function


def outputs_of(subject: Subject) -> list[Variable]:
    """The variables of a variable, a node, a list, a dict or a compiled function."""
    found: Any = subject.outputs if isinstance(subject, Apply) else subject
    found = getattr(found, "_graph_outputs", found)
    variables, _ = flatten(found)
    for variable in variables:
        if not isinstance(variable, Variable):
            raise TypeError(
                f"only variables and compiled functions can be printed, not {variable!r:.80}"
            )
    return variables


def one_line(text: str) -> str:
    """Newlines and other control characters are spelled as Python spells them."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def as_name(name: str) -> str:
    """Quoted, if it could be taken for a number, an expression or a part of the view."""
    return name if re.fullmatch(r"(?!\d)\w[\w.]*", name) else repr(name)


def _slice_entry(given: tuple[bool, bool, bool] | None) -> str:
    if given is None:
        return "index"
    start, stop, step = given
    return f"{'start' if start else ''}:{'stop' if stop else ''}{':step' if step else ''}"


def op_label(node: Apply) -> str:
    """The op with its settings, for a view that shows the operands elsewhere."""
    op, label = node.op, one_line(str(node.op))
    if isinstance(op, Print):
        return f"print({op.message!r})"
    if isinstance(op, Slice | UpdateSlice):
        return f"{label}[{', '.join(map(_slice_entry, op.layout))}]"
    fields = vars(op) if has_settings(op) else {}
    names = [name for name in ("axis", "axes", "pattern", "inverse") if name in fields]
    settings = ", ".join(f"{name}={fields[name]}" for name in names)
    return f"{label}({settings})" if settings else label


def input_names(outputs: Sequence[Variable]) -> dict[Variable, str]:
    """Different inputs that would look alike are numbered from the second on."""
    names: dict[Variable, str] = {}
    seen: Counter[str] = Counter()
    for variable in graph_inputs(outputs):
        text = repr(variable) if variable.name is None else as_name(variable.name)
        seen[text] += 1
        shows_value = isinstance(variable, Constant) and variable.name is None and text[0] != "<"
        names[variable] = text if shows_value or seen[text] == 1 else f"{text}#{seen[text]}"
    return names
