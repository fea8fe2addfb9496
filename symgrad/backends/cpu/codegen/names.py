"""The names in one kernel's source, and the words that it is passed."""

from __future__ import annotations

from typing import Any, NamedTuple

from symgrad.backends.codegen import KernelNames, dtype_text
from symgrad.backends.cpu.codegen.mapping import FIRST, LAST
from symgrad.backends.cpu.codegen.partitioning import TASK, THREAD
from symgrad.backends.cpu.runtime.linking import path_of
from symgrad.ir.expressions import Buffer
from symgrad.ir.routines import External, Routine


class Callee(NamedTuple):
    """A routine by its module and name, for the dtypes that it is called with."""

    name: str
    parameters: tuple[str, ...]

    @classmethod
    def of(cls, routine: Routine, parameters: tuple[str, ...]) -> Callee:
        return cls(path_of(routine), parameters)


class Names(KernelNames):
    """`arguments` are buffers, sizes, callees and externals, from word 1 on.

    Word 0 is for the value that a failed check shows.
    """

    def __init__(self) -> None:
        super().__init__((TASK, THREAD, FIRST, LAST))
        self.pointers: dict[Buffer, str] = {}  # Buffers that the source itself places.
        self.cells: dict[Buffer, str] = {}  # Windows that are kept in registers.

    def argument(self, item: Any) -> str:
        if item not in self.arguments:
            word = f"arguments[{len(self.arguments) + 1}]"
            if isinstance(item, Buffer):
                name, word = self.new("array"), f"pointer({word}, {dtype_text(item.dtype)})"
            else:
                is_named = isinstance(item, Callee | External)
                name = self.new(item.name.rpartition(".")[2] if is_named else "n")
            self.arguments[item] = name
            self.header.append(f"{name} = {word}")
        return self.arguments[item]

    def pointer(self, buffer: Buffer) -> str:
        return self.cells.get(buffer) or self.pointers.get(buffer) or self.argument(buffer)
