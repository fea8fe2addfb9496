"""The names in one kernel's source, and the words that it is passed."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from symgrad.backends.codegen import KernelNames, dtype_text
from symgrad.backends.cpu.codegen.mapping import FIRST, LAST
from symgrad.backends.cpu.codegen.numbers import Bits
from symgrad.backends.cpu.codegen.partitioning import TASK, THREAD
from symgrad.backends.cpu.codegen.phases import PART
from symgrad.core.sizes import Size
from symgrad.ir.expressions import Buffer
from symgrad.ir.routines import External


class Callee(NamedTuple):
    """A routine by its module and name, for the dtypes that it is called with."""

    name: str
    parameters: tuple[str, ...]


KernelArgument: TypeAlias = Buffer | Callee | External | Bits | Size


class Names(KernelNames[KernelArgument]):
    """The `arguments` start at word 1. Word 0 is for the value that a failed check shows."""

    def __init__(self) -> None:
        super().__init__((TASK, THREAD, PART, FIRST, LAST))
        self.pointers: dict[Buffer, str] = {}  # Buffers whose address the source works out.
        self.cells: dict[Buffer, str] = {}  # Windows that are kept in registers.

    def argument(self, item: KernelArgument) -> str:
        if item not in self.arguments:
            word = f"arguments[{len(self.arguments) + 1}]"
            if isinstance(item, Buffer):
                name, word = self.new("array"), f"pointer({word}, {dtype_text(item.dtype)})"
            elif isinstance(item, Callee | External):
                name = self.new(item.name.rpartition(".")[2])
            else:
                name = self.new("n")
            self.arguments[item] = name
            self.header.append(f"{name} = {word}")
        return self.arguments[item]

    def pointer(self, buffer: Buffer) -> str:
        return self.cells.get(buffer) or self.pointers.get(buffer) or self.argument(buffer)
