"""Writes a schedule as instructions for the VM.

Whatever follows from the arguments' lengths alone goes in a prelude, which the VM skips while
those stay as they were at the last call.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from symgrad.backends.cpu.codegen.launches import Launch, launches
from symgrad.backends.cpu.codegen.names import Callee
from symgrad.backends.cpu.codegen.partitioning import THREADS
from symgrad.backends.cpu.runtime import layout
from symgrad.backends.cpu.vm import executable
from symgrad.core import sizes
from symgrad.core.shapes import clamped
from symgrad.core.sizes import Operation, Polynomial, Size, Symbol
from symgrad.core.types import MAX_RANK
from symgrad.core.variable import Variable
from symgrad.ir.expressions import Buffer
from symgrad.ir.routines import External
from symgrad.ir.statements import Check, End, Grow, Let, Loop, Program, PythonStep, Read, When
from symgrad.schedule.fusion import scheduled
from symgrad.schedule.in_place import reuses
from symgrad.schedule.lowering import lower
from symgrad.schedule.memory import Block, planned

Instruction = tuple[list[Any], Any]  # Its words, and what Python needs if the VM asks.


def _buffers(step: Any) -> list[Buffer]:
    if isinstance(step, Launch):
        return [item for item in step.arguments if isinstance(item, Buffer)]
    return [item.buffer.base or item.buffer for item in step.reads]


def _length(section: list[Instruction]) -> int:
    return sum(len(words) for words, _ in section)


class Compilation:
    """The `executable` is all that a call needs. The rest words errors and explanations."""

    def __init__(self, program: Program, constants: Sequence[np.ndarray], is_timed: bool) -> None:
        self.program, self.steps = program, launches(program.statements)
        self._constants = {id(data): index for index, data in enumerate(constants)}
        self.registers: list[Any] = [0] * layout.FIRST_REGISTER
        self.symbols: dict[Symbol, int] = {THREADS.atom: layout.THREAD_COUNT}
        self.addresses: dict[Any, int] = {}
        self._known: dict[Any, int] = {}
        self._late: set[int] = set()  # Registers that depend on data.
        # The sections, in the order that they run.
        self._entry: list[Instruction] = []  # Takes the arguments.
        self._prelude: list[Instruction] = []
        self._fresh: list[Instruction] = []  # Makes the results whose shapes are known by then.
        self._body: list[Instruction] = []
        self._results = {
            buffer: (index, shape) for index, (buffer, shape) in enumerate(program.results)
        }
        self._blocks = planned(self.steps, _buffers, reuses(program.statements))
        self._held: dict[Any, int] = {}  # For each block, the register of its present size.
        self._reserved: set[Block] = set()  # By the prelude.
        self._open: list[tuple[Any, int, int]] = []  # Each block, with its start and its jump.
        for index, buffer in enumerate(program.arguments):
            self._argument(index, buffer)
        for step in program.prelude:
            self._step(step, self._entry if isinstance(step, Read) else self._prelude)
        self.timers: dict[Any, int] = {}  # The first of two registers: nanoseconds, and runs.
        for step in self.steps:
            self._step(step, self._body)
            if is_timed and isinstance(step, Launch | PythonStep):
                self._time(step)
        self.subjects: list[Any] = []
        self.executable = self._joined()

    def _time(self, step: Launch | PythonStep) -> None:
        """Reads the clock on both sides of the step's own instruction, the last of its kind."""
        index = max(
            at
            for at, (words, _) in enumerate(self._body)
            if words[0] in (layout.KERNEL, layout.PYTHON)
        )
        between, _, self.timers[step], _ = (self._new() for _ in range(4))
        before, after = (([layout.CLOCK, 3, timer], None) for timer in (between, self.timers[step]))
        self._body[index : index + 1] = before, self._body[index], after

    def _joined(self) -> executable.Executable:
        self._emit(self._prelude, layout.ADD, layout.STALE, self.register(0), self.register(0))
        self._emit(self._entry, layout.JUMP_UNLESS, layout.STALE, _length(self._prelude))
        self._emit(self._body, layout.END)
        code: list[Any] = []
        reservations, subjects = {}, {}
        for words, subject in (*self._entry, *self._prelude, *self._fresh, *self._body):
            if words[0] == layout.RESERVE:
                reservations[len(code)] = subject
            elif subject:
                subjects[len(code)] = len(self.subjects)
                self.subjects.append(subject)
            code += words
        counts = len(self.program.arguments), len(self.program.results)
        longest = max(len(words) for words, _ in (*self._fresh, *self._body)) + 4 * MAX_RANK
        symbols = list(self.symbols.values())
        return executable.Executable(
            code, self.registers, reservations, subjects, symbols, counts, longest
        )

    def _emit(
        self, section: list[Instruction], kind: int, *operands: Any, subject: Any = None
    ) -> None:
        section.append(([kind, len(operands) + 2, *operands], subject))

    def _new(self, value: Any = 0, is_late: bool = False) -> int:
        self.registers.append(value)
        if is_late:
            self._late.add(len(self.registers) - 1)
        return len(self.registers) - 1

    def _section(self, *registers: int) -> list[Instruction]:
        return self._prelude if self._late.isdisjoint(registers) else self._body

    def _computed(self, kind: int, left: int, right: int) -> int:
        if (key := (kind, left, right)) not in self._known:
            section = self._section(left, right)
            self._known[key] = self._new(is_late=section is self._body)
            self._emit(section, kind, self._known[key], left, right)
        return self._known[key]

    def register(self, size: Size) -> int:
        if size not in self._known:
            self._known[size] = (
                self._new(clamped(size)) if isinstance(size, int) else self._sum(size)
            )
        return self._known[size]

    def _sum(self, size: Polynomial) -> int:
        terms = []
        for monomial, coefficient in sizes.ordered_terms(size):
            factors = [*map(self._atom, monomial)]
            factors += [self.register(coefficient)] * (coefficient != 1 or not monomial)
            terms.append(
                functools.reduce(functools.partial(self._computed, layout.MULTIPLY), factors)
            )
        return functools.reduce(functools.partial(self._computed, layout.ADD), terms)

    def _atom(self, atom: Any) -> int:
        if not isinstance(atom, Operation):
            return self.symbols[atom]
        name, left, right = atom.operands
        return self._computed(
            getattr(layout, name.upper()), self.register(left), self.register(right)
        )

    def _define(self, length: Size, is_late: bool) -> int:
        if isinstance(length, int):
            return self.register(length)
        self.symbols[length.atom] = self._new(is_late=is_late)
        return self.symbols[length.atom]

    def _argument(self, index: int, buffer: Buffer) -> None:
        self.addresses[buffer] = address = self._new()
        pairs = [
            item for n in buffer.shape for item in (self._define(n, False), isinstance(n, int))
        ]
        takes_float = buffer.dtype == "float64" and not buffer.shape
        operands = index, (executable.DTYPE, buffer.dtype), address, len(buffer.shape), takes_float
        self._emit(self._entry, layout.ARGUMENT, *operands, *pairs)

    def address(self, buffer: Buffer) -> int:
        """The register that points to the buffer, which exists from here on."""
        if buffer.base:
            offset = self.register(buffer.offset * buffer.item_bytes)
            self._emit(
                self._body, layout.ADD, window := self._new(), self.address(buffer.base), offset
            )
            return window
        owner: Any = self._blocks.get(buffer, buffer)
        if owner not in self.addresses:
            first = (
                0
                if buffer.data is None
                else (executable.CONSTANT, self._constants[id(buffer.data)])
            )
            self.addresses[owner] = self._new(first)
            if owner in self._results:
                self._make_result(owner)
        if isinstance(owner, Block) and owner not in self._reserved:
            self._reserve_block(owner)
        return self.addresses[owner]

    def _make_result(self, buffer: Buffer) -> None:
        index, shape = self._results[buffer]
        lengths = [self.register(length) for length in shape]
        section = self._fresh if self._late.isdisjoint(lengths) else self._body
        operands = index, (executable.DTYPE, buffer.dtype), self.addresses[buffer]
        self._emit(section, layout.RESULT, *operands, *lengths)

    def _reserve_block(self, block: Block) -> None:
        """In the prelude, unless its size depends on data, or it is large and may not be needed."""
        wanted = self.register(block.byte_count)
        is_small = isinstance(block.byte_count, int) and block.byte_count < 2**20
        is_certain = is_small or not any(isinstance(item[0], When) for item in self._open)
        if is_certain and wanted not in self._late:
            self._reserve(block, wanted, self._prelude)
            self._reserved.add(block)
        else:
            self._reserve(block, wanted, self._body)

    def _reserve(self, owner: Block | Buffer, wanted: int, section: list[Instruction]) -> None:
        if owner not in self._held:
            self._held[owner] = self._new(-1)
        subject = isinstance(owner, Buffer), wanted, self._held[owner], self.addresses[owner]
        self._emit(section, layout.RESERVE, wanted, self._held[owner], subject=subject)

    def _forget(self) -> None:
        """Sizes that depend on data are worked out anew after a jump, or a symbol's change."""
        self._known = {key: item for key, item in self._known.items() if item not in self._late}

    def _let(self, symbol: Any, size: Size, section: list[Instruction]) -> None:
        value = self.register(size)
        if symbol.atom not in self.symbols:
            self._define(symbol, section is self._body)
        else:
            self._forget()
        self._emit(section, layout.ADD, self.symbols[symbol.atom], value, self.register(0))

    def _begin(self, step: When | Loop) -> None:
        if isinstance(step, Loop):
            self._let(step.counter, 0, self._body)
            self._forget()
        start = len(self._body)
        goes_on = step.condition if isinstance(step, When) else sizes.less(step.counter, step.limit)
        self._emit(self._body, layout.JUMP_UNLESS, self.register(goes_on), 0)
        self._open.append((step, start, len(self._body)))

    def _end(self, stop: Size) -> None:
        step, start, inside = self._open.pop()
        if isinstance(step, Loop):
            if stop != 0:
                self._let(step.limit, sizes.choose(stop, step.counter + 1, step.limit), self._body)
            self._let(step.counter, step.counter + step.step, self._body)
            self._emit(self._body, layout.REPEAT, _length(self._body[start:]) + 3)
        self._body[inside - 1][0][-1] = _length(self._body[inside:])
        self._forget()

    def _kernel(self, step: Launch) -> Any:
        return executable.KERNEL, step.source

    def _word(self, item: Any) -> int:
        if isinstance(item, Callee):
            return self._new((executable.ROUTINE, *item))
        if isinstance(item, External):
            return self._new((executable.EXTERNAL, item.name))
        return self.address(item) if isinstance(item, Buffer) else self.register(item)

    def _step(self, step: Any, section: list[Instruction]) -> None:
        subject = step, len(self.symbols)
        if isinstance(step, Launch):
            counts = self.register(step.tasks), self.register(step.work), step.has_partials
            operands = self._kernel(step), *counts, *map(self._word, step.arguments)
            self._emit(section, layout.KERNEL, *operands, subject=subject)
            if step.loop and step.parts[-1].stop != 0:
                self._emit(
                    section, layout.READ, self.register(step.loop.limit), layout.OUTBOX, 8, False
                )
        elif isinstance(step, When | Loop):
            self._begin(step)
        elif isinstance(step, End):
            self._end(step.stop)
        elif isinstance(step, Grow):
            self.address(step.buffer)
            self._reserve(step.buffer, self.register(step.count * step.buffer.item_bytes), section)
        elif isinstance(step, Check):
            kind = layout.CHECK if step.failure else layout.GUESS
            self._emit(section, kind, self.register(step.condition), subject=subject)
        elif isinstance(step, Let):
            self._let(step.symbol, step.size, section)
        elif isinstance(step, Read):
            source, is_late = self.address(step.buffer), section is self._body
            target = self._define(step.symbol, is_late)
            self._emit(section, layout.READ, target, source, step.buffer.item_bytes, not is_late)
        else:
            self._python_step(step)

    def _python_step(self, step: PythonStep) -> None:
        inputs = [
            [self.address(buffer), *map(self.register, shape)] for buffer, shape in step.inputs
        ]
        outputs = [
            [self.address(buffer), *(self._define(length, True) for length in buffer.shape)]
            for buffer in step.outputs
        ]
        self._emit(self._body, layout.PYTHON, 0, subject=(step, inputs, outputs))


def compiled(
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    example: Sequence[np.ndarray] | None,
    guesses: bool,
    constants: Sequence[np.ndarray],
    is_timed: bool,
) -> Compilation:
    return Compilation(scheduled(lower(inputs, outputs, example, guesses)), constants, is_timed)
