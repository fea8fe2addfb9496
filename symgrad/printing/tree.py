"""A graph as an indented tree, with each node once and exactly as it is."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any, Literal, TextIO

from symgrad.core.variable import Apply, Variable
from symgrad.printing.notation import label_of
from symgrad.printing.subjects import input_names, outputs_of

# A deeper branch goes on at the margin, or indentation would grow as the square of the depth.
_DEEPEST = 24


def _lines(outputs: list[Variable], depth: int, print_type: bool) -> Iterator[str]:
    names = input_names(outputs)
    numbers: dict[Apply, int] = {}
    opened: set[Apply] = set()

    def heading(variable: Variable) -> str:
        text = names.get(variable, "")
        if node := variable.owner:
            text = label_of(node) + f".{variable.index}" * (len(node.outputs) > 1)
            text += f" [id {numbers.setdefault(node, len(numbers) + 1)}]"
            text += f" {variable.name!r}" * (variable.name is not None)
        return f"{text} <{variable.type}>" if print_type else text

    roots = deque((output, 1) for output in outputs)
    while roots:
        root, top = roots.popleft()
        stack = [(root, top, "", "")]
        while stack:
            variable, level, branch, indent = stack.pop()
            node, line = variable.owner, branch + heading(variable)
            if node is None:
                yield line
            elif node in opened or level == depth:
                yield f"{line} ..."
            elif level - top == _DEEPEST:
                roots.append((variable, level))
                yield f"{line} ... (see below)"
            else:
                opened.add(node)
                yield line
                for place, operand in enumerate(reversed(node.inputs)):
                    joint, below = (" ├─ ", " │  ") if place else (" └─ ", "    ")
                    stack.append((operand, level + 1, indent + joint, indent + below))


def debugprint(
    obj: Any,
    depth: int = -1,
    print_type: bool = False,
    *,
    file: TextIO | Literal["str"] | None = None,
) -> str | None:
    """Print the graph of a variable, a list of them or a compiled function, as a tree.

    `depth` limits the levels shown. "..." marks a node whose operands are shown elsewhere under the
    same id, or are cut off. With `file="str"` the text is returned instead.
    """
    if isinstance(file, str) and file != "str":
        raise ValueError(f'file must be an open file, "str" or None, not {file!r}')
    lines = _lines(outputs_of(obj), depth, print_type) if depth else ()
    text = "".join(f"{line}\n" for line in lines)
    if isinstance(file, str):
        return text
    print(text, end="", file=file)
    return None
