"""The registers and workspace of one call at a time, and the services that the VM asks for."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from symgrad.backends.cpu.runtime import layout, system
from symgrad.backends.cpu.vm.executable import Executable
from symgrad.core import sizes
from symgrad.core.evaluator import run_node
from symgrad.core.shapes import Failure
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
        registers[: layout.BUSY] = *addresses, *executable.counts, system.thread_count()
        registers[layout.STALE] = 1
        self.held: dict[Any, Any] = {}  # The arrays that registers point into.

    def entry(
        self, misfit: Callable[..., Any], occupied: Callable[..., Any], unwrap: bool = False
    ) -> Callable[..., Any]:
        """A built-in function from arrays to a list of results, or with `unwrap` to the first.

        It passes its arguments on to `misfit` if it was not compiled for them, and to `occupied`
        while the frame is in use.
        """
        state = self.registers, self._serve, misfit, occupied, unwrap or None
        return system.built_in(f"{__package__}.interpreter.interpret", state)

    def symbols(self, count: int | None = None) -> dict[Any, int]:
        """The values of the first so many."""
        values = self.registers[self.executable.symbols[:count]].tolist()
        return dict(zip(self.compilation().symbols, values, strict=False))

    def _serve(self) -> None:
        index, status = self.registers[[layout.COUNTER, layout.STATUS]].tolist()
        if index in self.executable.reservations:
            return self._reserve(*self.executable.reservations[index])
        if self.executable.code[index] == layout.KERNEL and not status:
            return system.start_pool()
        step, *details = self.compilation().subjects[self.executable.subjects[index]]
        if isinstance(step, PythonStep):
            return self._run_python(step, *details)
        if isinstance(step, Check):
            raise self._exception(step.failure, *details)
        failure = step.failures[status - 1]
        raise self._exception(failure, details[0], step.reported.get(failure, ()))

    def _exception(self, failure: Any, known_symbols: int, reported: Any = ()) -> Exception:
        assert isinstance(failure, Failure)
        values = self.symbols(known_symbols)
        values.update(zip(reported, self.outbox.tolist(), strict=False))
        return failure.exception(
            lambda item: sizes.substitute(item, values),
            culprit=self.outbox[0],
            unsigned_culprit=self.outbox.view("uint64")[0],
        )

    def _reserve(self, grows: bool, wanted: int, held: int, address: int) -> None:
        """A block's items are dropped. A buffer that grows keeps them, and takes room for more."""
        registers = self.registers
        registers[held] = -1  # First, since Ctrl-C may come as soon as the memory is let go.
        earlier, count = self.held.pop(address, None), int(registers[wanted])
        if not grows or earlier is None:
            earlier = None
            scratch = system.aligned(count, "uint8")
        else:
            scratch = system.aligned(2 * count, "uint8")
            scratch[: min(count, earlier.size)] = earlier[:count]
        self.held[address], registers[address] = scratch, scratch.ctypes.data
        registers[held] = scratch.size

    def _run_python(
        self, step: PythonStep, inputs: list[list[int]], outputs: list[list[int]]
    ) -> None:
        arrays = []
        for indices, (buffer, _) in zip(inputs, step.inputs, strict=True):
            address, *shape = self.registers[indices].tolist()
            # A copy, since the op may keep it, and the workspace is used again.
            arrays.append(array := np.empty(shape, buffer.dtype))
            ctypes.memmove(array.ctypes.data, address, math.prod(shape) * buffer.item_bytes)
        self.held[step] = results = [
            np.array(item, order="C") for item in run_node(step.node, arrays)
        ]
        for indices, result in zip(outputs, results, strict=True):
            self.registers[indices] = result.ctypes.data, *result.shape
