"""The registers and workspace of one call at a time, and the services that the VM asks for."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from symgrad.backends.cpu.runtime import system
from symgrad.backends.cpu.runtime.quotas import thread_count
from symgrad.backends.cpu.vm.bytecode import OPCODE, Opcode, Register
from symgrad.backends.cpu.vm.executable import Executable
from symgrad.core import sizes
from symgrad.core.evaluator import run_node
from symgrad.core.shapes import Failure
from symgrad.core.sizes import Atom, Symbol
from symgrad.ir.statements import Check, PythonStep

if TYPE_CHECKING:
    from symgrad.backends.cpu.vm.compiler import Compilation


class Frame:
    """`compilation` may have to make one, so a call asks for it only to raise or to run Python."""

    def __init__(self, executable: Executable, compilation: Callable[[], Compilation]) -> None:
        self.executable, self.compilation = executable, compilation
        self.outbox = system.aligned(executable.outbox_words, "int64")
        self.registers = registers = executable.registers.copy()
        addresses = [array.ctypes.data for array in (executable.code, system.TABLE, self.outbox)]
        registers[: Register.BUSY] = *addresses, *executable.counts, thread_count()
        registers[Register.STALE] = 1
        self.held: dict[int, np.ndarray] = {}  # The workspace, by the register that points to it.
        self.returned: dict[PythonStep, list[np.ndarray]] = {}  # Registers point to these too.

    def entry(
        self, misfit: Callable[..., object], occupied: Callable[..., object], unwrap: bool = False
    ) -> Callable[..., Any]:
        """A built-in function from arrays to a list of results, or with `unwrap` to the first.

        It passes its arguments on to `misfit` if it was not compiled for them, and to `occupied`
        while the frame is in use.
        """
        state = self.registers, self._serve, misfit, occupied, unwrap or None
        return system.built_in(state)

    def symbols(self, count: int | None = None) -> dict[Atom, int]:
        """The values of the first so many."""
        values = self.registers[self.executable.symbols[:count]].tolist()
        return dict(zip(self.compilation().symbols, values, strict=False))

    def _serve(self) -> None:
        counter, status = self.registers[[Register.PROGRAM_COUNTER, Register.STATUS]].tolist()
        if counter in self.executable.reservations:
            return self._reserve(*self.executable.reservations[counter])
        if self.executable.code[counter + OPCODE] == Opcode.KERNEL and not status:
            return system.start_pool()
        step, known, inputs, outputs = self.compilation().subjects[
            self.executable.subjects[counter]
        ]
        if isinstance(step, PythonStep):
            return self._run_python(step, inputs, outputs)
        if isinstance(step, Check):
            assert step.failure
            raise self._exception(step.failure, known)
        failure = step.failures[status - 1]
        raise self._exception(failure, known, step.reported.get(failure, ()))

    def _exception(self, failure: Failure, known: int, shown: Sequence[Symbol] = ()) -> Exception:
        """`known` symbols have values by now. A kernel has put `shown` in the outbox."""
        values = self.symbols(known)
        values.update(zip(shown, self.outbox.tolist(), strict=False))
        return failure.exception(lambda item: sizes.substitute(item, values), self.outbox[0])

    def _reserve(self, grows: bool, wanted: int, held: int, address: int) -> None:
        """A block's items are dropped. A buffer that grows keeps them, and takes room for more."""
        registers = self.registers
        registers[held] = -1  # First, since Ctrl-C may come as soon as the memory is let go.
        earlier, count = self.held.pop(address, None), int(registers[wanted])
        if not grows or earlier is None:
            earlier = None  # Freed before the new block is made.
            memory = system.aligned(count, "uint8")
        else:
            memory = system.aligned(2 * count, "uint8")
            memory[: min(count, earlier.size)] = earlier[:count]
        self.held[address], registers[address] = memory, memory.ctypes.data
        registers[held] = memory.size

    def _run_python(
        self, step: PythonStep, inputs: Sequence[list[int]], outputs: Sequence[list[int]]
    ) -> None:
        arrays = []
        for indices, (buffer, _) in zip(inputs, step.inputs, strict=True):
            address, *shape = self.registers[indices].tolist()
            # A copy, since the op may keep it, and the workspace is used again.
            arrays.append(array := np.empty(shape, buffer.dtype))
            ctypes.memmove(array.ctypes.data, address, math.prod(shape) * buffer.item_bytes)
        self.returned[step] = results = [
            np.array(item, order="C") for item in run_node(step.node, arrays)
        ]
        for indices, result in zip(outputs, results, strict=True):
            self.registers[indices] = result.ctypes.data, *result.shape
