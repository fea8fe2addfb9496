"""The registers and workspace of one call at a time, and the services that the walker asks for."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from symgrad.backends.cpu import layout, system
from symgrad.backends.cpu.assembly import Assembly
from symgrad.backends.cpu.launches import Launch
from symgrad.core import sizes
from symgrad.core.evaluator import run_node
from symgrad.core.shapes import Failure
from symgrad.ir.expressions import Buffer
from symgrad.ir.statements import Check, PythonStep
from symgrad.schedule.memory import Block


class Frame:
    def __init__(self, assembly: Assembly) -> None:
        self.assembly, program = assembly, assembly.program
        self.outbox = system.aligned(assembly.longest, "int64")
        self.registers = registers = np.array(assembly.registers, "int64")
        addresses = [array.ctypes.data for array in (assembly.code, system.TABLE, self.outbox)]
        counts = len(program.arguments), len(program.results), system.thread_count()
        registers[: layout.BUSY] = *addresses, *counts
        registers[layout.STALE] = 1
        self.held: dict[Any, Any] = {}  # The arrays that registers point into.

    def entry(
        self, misfit: Callable[..., Any], occupied: Callable[..., Any], unwrap: bool = False
    ) -> Callable[..., Any]:
        """A built-in function from arrays to a list of results, or with `unwrap` to the first.

        It passes its arguments on to `misfit` if it was not compiled for them, and to `occupied`
        while the frame is in use.
        """
        return system.built_in_walker(
            (self.registers, self._serve, misfit, occupied, unwrap or None)
        )

    def _serve(self) -> None:
        step, *details = self.assembly.subjects[self.registers[layout.PLACE]]
        if isinstance(step, Block | Buffer):
            self._reserve(step, *details)
        elif isinstance(step, PythonStep):
            self._run_python(step, *details)
        elif isinstance(step, Check):
            raise self._exception(step.failure, *details)
        elif isinstance(step, Launch) and (status := self.registers[layout.STATUS]):
            failure = step.failures[status - 1]
            raise self._exception(failure, details[0], step.reported.get(failure, ()))
        else:
            system.start_pool()

    def _exception(self, failure: Any, known_symbols: int, reported: Any = ()) -> Exception:
        assert isinstance(failure, Failure)
        symbols = list(self.assembly.symbols.items())[:known_symbols]
        values: Any = {symbol: int(self.registers[register]) for symbol, register in symbols}
        values.update(zip(reported, self.outbox.tolist(), strict=False))
        return failure.exception(
            lambda item: sizes.substitute(item, values),
            culprit=self.outbox[0],
            unsigned_culprit=self.outbox.view("uint64")[0],
        )

    def _reserve(self, owner: Block | Buffer, wanted: int, held: int, address: int) -> None:
        """A block's items are dropped. A buffer that grows keeps them, and takes room for more."""
        registers = self.registers
        registers[held] = -1  # First, since Ctrl-C may come as soon as the memory is let go.
        earlier, count = self.held.pop(owner, None), int(registers[wanted])
        if isinstance(owner, Block) or earlier is None:
            earlier = None
            room = system.aligned(count, "uint8")
        else:
            room = system.aligned(2 * count, "uint8")
            room[: min(count, earlier.size)] = earlier[:count]
        self.held[owner], registers[address] = room, room.ctypes.data
        registers[held] = room.size

    def _run_python(
        self, step: PythonStep, inputs: list[list[int]], outputs: list[list[int]]
    ) -> None:
        arrays = []
        for places, (buffer, _) in zip(inputs, step.inputs, strict=True):
            address, *shape = self.registers[places].tolist()
            # A copy, since the op may keep it, and the workspace is used again.
            arrays.append(array := np.empty(shape, buffer.dtype))
            ctypes.memmove(array.ctypes.data, address, math.prod(shape) * buffer.item_bytes)
        self.held[step] = results = [
            np.array(item, order="C") for item in run_node(step.node, arrays)
        ]
        for places, result in zip(outputs, results, strict=True):
            self.registers[places] = result.ctypes.data, *result.shape
