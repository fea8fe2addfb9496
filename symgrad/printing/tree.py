"""A graph as an indented tree, with each node once and exactly as it is."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Literal, TextIO

from symgrad.core.variable import Apply, Variable
from symgrad.loops.scan import Scan
from symgrad.printing.subjects import Subject, input_names, one_line, op_label, outputs_of

# A deeper branch goes on at the margin, or indentation would grow as the square of the depth.
_DEEPEST = 24


def _quoted_name(variable: Variable) -> str:
    return "" if variable.name is None else f" {variable.name!r}"


class _Tree:
    """Ids run on from a graph to the inner graphs of its loops."""

    def __init__(self, depth: int, print_type: bool) -> None:
        self.depth, self.print_type = depth, print_type
        self.numbers: dict[Apply, int] = {}
        self.loops: list[tuple[Scan, int]] = []

    def lines(self, outputs: list[Variable]) -> Iterator[str]:
        yield from self._graph([("", output) for output in outputs], input_names(outputs))
        first: dict[Scan, int] = {}
        for loop, number in self.loops:  # It grows, where loops are nested.
            yield ""
            if loop in first:
                yield f"Each step of [id {number}] is like that of [id {first[loop]}]."
            else:
                first[loop] = number
                yield f"Each step of {one_line(str(loop))} [id {number}]:"
                yield from self._step(loop)

    def _step(self, loop: Scan) -> Iterator[str]:
        """An inner input is numbered by the loop's operand that it comes from."""
        names = input_names(loop.inner_outputs)
        groups = {"carry": loop.carries, "item": loop.items, "constant": loop.constants}
        roles = [role for role, group in groups.items() for _ in group]
        for index, (role, x) in enumerate(zip(roles, loop.inner_inputs, strict=True), 1):
            names[x] = f"{role} {index}" + _quoted_name(x)
        titles = [f"next carry {index}: " for index, _ in enumerate(loop.updated, 1)]
        titles += [f"row of output {at}: " for at, _ in enumerate(loop.stacked, len(titles) + 1)]
        titles += [] if loop.stop is None else ["until: "]
        return self._graph(list(zip(titles, loop.inner_outputs, strict=True)), names)

    def _heading(self, variable: Variable, names: dict[Variable, str]) -> str:
        text = names.get(variable, "")
        if node := variable.owner:
            text = op_label(node) + (f".{variable.index}" if len(node.outputs) > 1 else "")
            text += f" [id {self.numbers.setdefault(node, len(self.numbers) + 1)}]"
            text += _quoted_name(variable)
        return f"{text} <{variable.type}>" if self.print_type else text

    def _graph(
        self, outputs: list[tuple[str, Variable]], names: dict[Variable, str]
    ) -> Iterator[str]:
        opened: set[Apply] = set()
        roots = deque((output, 1, title) for title, output in outputs)
        while roots:
            root, top, title = roots.popleft()
            stack = [(root, top, title, "")]
            while stack:
                variable, level, branch, indent = stack.pop()
                node, line = variable.owner, branch + self._heading(variable, names)
                if node is None:
                    yield line
                elif node in opened or level == self.depth:
                    yield f"{line} ..."
                elif level - top == _DEEPEST:
                    roots.append((variable, level, ""))
                    yield f"{line} ... (see below)"
                else:
                    opened.add(node)
                    if isinstance(node.op, Scan):
                        self.loops.append((node.op, self.numbers[node]))
                    yield line
                    for index, operand in enumerate(reversed(node.inputs)):
                        joint, below = (" ├─ ", " │  ") if index else (" └─ ", "    ")
                        stack.append((operand, level + 1, indent + joint, indent + below))


def debugprint(
    obj: Subject,
    depth: int = -1,
    print_type: bool = False,
    *,
    file: TextIO | Literal["str"] | None = None,
) -> str | None:
    """Print the graph of a variable, a list of them or a compiled function, as a tree.

    `depth` limits the levels shown. "..." marks a node whose operands are shown elsewhere under the
    same id, or are cut off. With `file="str"` the text is returned instead. The step of
    each loop follows, as a tree of its own.
    """
    if isinstance(file, str) and file != "str":
        raise ValueError(f'file must be an open file, "str" or None, not {file!r}')
    lines = _Tree(depth, print_type).lines(outputs_of(obj)) if depth else ()
    text = "".join(f"{line}\n" for line in lines)
    if isinstance(file, str):
        return text
    print(text, end="", file=file)
    return None
