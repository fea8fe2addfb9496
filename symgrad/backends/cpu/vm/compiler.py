"""Writes a schedule as instructions for the VM.

Whatever follows from the arguments' lengths alone goes in a prelude, which the VM skips while
those stay as they were at the last call.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from symgrad.backends.cpu.codegen.launches import CpuStep, Launch, launches
from symgrad.backends.cpu.codegen.names import Callee, KernelArgument
from symgrad.backends.cpu.codegen.numbers import Bits
from symgrad.backends.cpu.codegen.partitioning import THREADS
from symgrad.backends.cpu.vm import bytecode, executable
from symgrad.backends.cpu.vm.bytecode import Argument, Kernel, Opcode, Register, Result, Test, Word
from symgrad.core import sizes
from symgrad.core.gc_pause import with_gc_paused
from symgrad.core.shapes import clamped
from symgrad.core.sizes import Atom, Operation, Polynomial, Size
from symgrad.core.types import MAX_RANK
from symgrad.core.variable import Variable
from symgrad.ir.expressions import Buffer
from symgrad.ir.routines import External
from symgrad.ir.statements import Check, End, Grow, Let, Loop, Program, PythonStep, Read, When
from symgrad.schedule.fusion import Step, scheduled
from symgrad.schedule.in_place import reuses
from symgrad.schedule.lowering import lower
from symgrad.schedule.memory import Block, planned


class Subject(NamedTuple):
    """What Python needs to word a step's error, or to run it."""

    step: Launch | Check | PythonStep
    known_symbols: int  # So many have values when the step runs.
    inputs: Sequence[list[int]] = ()  # For each array, the registers of its address and lengths.
    outputs: Sequence[list[int]] = ()


_Request: TypeAlias = Subject | executable.Reservation | None  # For when the VM calls Python.


class Instruction(NamedTuple):
    words: list[Word]
    request: _Request = None


Section: TypeAlias = list[Instruction]


def _buffers(step: CpuStep) -> list[Buffer]:
    if isinstance(step, Launch):
        return [item for item in step.arguments if isinstance(item, Buffer)]
    return [item.buffer.base or item.buffer for item in step.reads]


def _length(section: Section) -> int:
    return sum(len(words) for words, _ in section)


class Compilation:
    """The `executable` is all that a call needs. The rest words errors and explanations."""

    def __init__(
        self, program: Program[Step], constants: Sequence[np.ndarray], is_timed: bool
    ) -> None:
        self.program, self.steps = program, launches(program.statements)
        self._constants = {id(data): index for index, data in enumerate(constants)}
        self.registers: list[Word] = [0] * Register.FIRST_FREE
        self.symbols: dict[Atom, int] = {THREADS.atom: Register.THREAD_COUNT}
        self.addresses: dict[Block | Buffer, int] = {}
        self._known: dict[Size | tuple[int, int, int], int] = {}
        self._late: set[int] = set()  # Registers that depend on data.
        # The sections, in the order that they run.
        self._entry: Section = []  # Takes the arguments.
        self._prelude: Section = []
        self._fresh: Section = []  # Makes the results whose shapes are known by then.
        self._body: Section = []
        self._results = {x: (index, shape) for index, (x, shape) in enumerate(program.results)}
        self._blocks: dict[Buffer, Block | Buffer] = {}
        self._held: dict[Block | Buffer, int] = {}  # For each, the register of its present size.
        self._reserved: set[Block] = set()  # By the prelude.
        self._open: list[tuple[When | Loop, int, int]] = []  # With its start and its jump.
        for index, buffer in enumerate(program.arguments):
            self._argument(index, buffer)
        for early in program.prelude:
            self._step(early, self._entry if isinstance(early, Read) else self._prelude)
        known = frozenset(self.symbols)
        self._blocks = planned(
            self.steps, _buffers, reuses(program.statements), lambda n: sizes.symbols_in(n) <= known
        )
        self.timers: dict[CpuStep, int] = {}  # The register of each step's `Clock`.
        for step in self.steps:
            self._step(step, self._body)
            if is_timed and isinstance(step, Launch | PythonStep):
                self._time(step)
        self.subjects: list[Subject] = []
        self.executable = self._joined()

    def _time(self, step: Launch | PythonStep) -> None:
        """Reads the clock on both sides of the step's own instruction, the last of its kind."""
        timed = Opcode.KERNEL, Opcode.PYTHON
        index = max(at for at, x in enumerate(self._body) if x.words[bytecode.OPCODE] in timed)
        between, _, self.timers[step], _ = (self._new() for _ in range(4))
        for at, timer in ((index + 1, self.timers[step]), (index, between)):
            words = bytecode.encoded(Opcode.CLOCK, {bytecode.Clock.TIMER: timer})
            self._body.insert(at, Instruction(words))

    def _joined(self) -> executable.Executable:
        self._arithmetic(self._prelude, Opcode.ADD, Register.STALE, zero := self.register(0), zero)
        skip = {Test.CONDITION: Register.STALE, Test.DISTANCE: _length(self._prelude)}
        self._emit(self._entry, Opcode.JUMP_UNLESS, skip)
        self._emit(self._body, Opcode.END, {})
        code: list[Word] = []
        reservations, subjects = {}, {}
        for words, request in (*self._entry, *self._prelude, *self._fresh, *self._body):
            if isinstance(request, Subject):
                subjects[len(code)] = len(self.subjects)
                self.subjects.append(request)
            elif request:
                reservations[len(code)] = request
            code += words
        counts = len(self.program.arguments), len(self.program.results)
        longest = max(len(words) for words, _ in (*self._fresh, *self._body)) + 4 * MAX_RANK
        symbols = list(self.symbols.values())
        has_tasks = any(isinstance(step, Launch) and step.tasks != 1 for step in self.steps)
        return executable.Executable(
            code, self.registers, reservations, subjects, symbols, counts, longest, has_tasks
        )

    def _emit(
        self, section: Section, opcode: int, operands: bytecode.Operands, request: _Request = None
    ) -> None:
        section.append(Instruction(bytecode.encoded(opcode, operands), request))

    def _arithmetic(self, section: Section, opcode: int, to: int, left: int, right: int) -> None:
        fields = bytecode.Arithmetic
        self._emit(section, opcode, {fields.TARGET: to, fields.LEFT: left, fields.RIGHT: right})

    def _new(self, value: Word = 0, is_late: bool = False) -> int:
        self.registers.append(value)
        if is_late:
            self._late.add(len(self.registers) - 1)
        return len(self.registers) - 1

    def _computed(self, opcode: int, left: int, right: int) -> int:
        if (key := (opcode, left, right)) not in self._known:
            section = self._prelude if self._late.isdisjoint((left, right)) else self._body
            self._known[key] = self._new(is_late=section is self._body)
            self._arithmetic(section, opcode, self._known[key], left, right)
        return self._known[key]

    def register(self, size: Size) -> int:
        if size not in self._known:
            self._known[size] = (
                self._new(clamped(size)) if isinstance(size, int) else self._sum(size)
            )
        return self._known[size]

    def _sum(self, size: Polynomial) -> int:
        terms, multiply = [], functools.partial(self._computed, Opcode.MULTIPLY)
        for monomial, coefficient in sizes.ordered_terms(size):
            factors = [*map(self._atom, monomial)]
            if coefficient != 1 or not monomial:
                factors.append(self.register(coefficient))
            terms.append(functools.reduce(multiply, factors))
        return functools.reduce(functools.partial(self._computed, Opcode.ADD), terms)

    def _atom(self, atom: Atom) -> int:
        if not isinstance(atom, Operation):
            return self.symbols[atom]
        name, left, right = atom.operands
        opcode = getattr(Opcode, name.upper())
        return self._computed(opcode, self.register(left), self.register(right))

    def _define(self, length: Size, is_late: bool) -> int:
        if isinstance(length, int):
            return self.register(length)
        self.symbols[length.atom] = self._new(is_late=is_late)
        return self.symbols[length.atom]

    def _argument(self, index: int, buffer: Buffer) -> None:
        self.addresses[buffer] = address = self._new()
        axes = [(self._define(length, False), isinstance(length, int)) for length in buffer.shape]
        operands: bytecode.Operands = {
            Argument.INDEX: index,
            Argument.DTYPE: (executable.DTYPE, buffer.dtype),
            Argument.ADDRESS: address,
            Argument.RANK: len(buffer.shape),
            Argument.TAKES_FLOAT: buffer.dtype == "float64" and not buffer.shape,
            Argument.AXES: [word for axis in axes for word in axis],
        }
        self._emit(self._entry, Opcode.ARGUMENT, operands)

    def address(self, buffer: Buffer) -> int:
        """The register that points to the buffer, which exists from here on."""
        if buffer.base:
            offset, window = self.register(buffer.offset * buffer.item_bytes), self._new()
            self._arithmetic(self._body, Opcode.ADD, window, self.address(buffer.base), offset)
            return window
        owner = self._blocks.get(buffer, buffer)
        if owner not in self.addresses:
            self.addresses[owner] = address = self._new()
            if buffer.data is not None:
                self.registers[address] = executable.CONSTANT, self._constants[id(buffer.data)]
            if isinstance(owner, Buffer) and owner in self._results:
                self._make_result(owner)
        if isinstance(owner, Block) and owner not in self._reserved:
            self._reserve_block(owner)
        return self.addresses[owner]

    def _make_result(self, buffer: Buffer) -> None:
        index, shape = self._results[buffer]
        lengths = [self.register(length) for length in shape]
        section = self._fresh if self._late.isdisjoint(lengths) else self._body
        operands: bytecode.Operands = {
            Result.INDEX: index,
            Result.DTYPE: (executable.DTYPE, buffer.dtype),
            Result.ADDRESS: self.addresses[buffer],
            Result.LENGTHS: lengths,
        }
        self._emit(section, Opcode.RESULT, operands)

    def _reserve_block(self, block: Block) -> None:
        """In the prelude, unless its size depends on data, or it is large and may not be needed."""
        counts = map(self.register, (block.byte_count, *block.others))
        wanted = functools.reduce(functools.partial(self._computed, Opcode.MAXIMUM), counts)
        is_small = isinstance(block.byte_count, int) and block.byte_count < 2**20
        is_certain = is_small or not any(isinstance(item[0], When) for item in self._open)
        if is_certain and wanted not in self._late:
            self._reserve(block, wanted, self._prelude)
            self._reserved.add(block)
        else:
            self._reserve(block, wanted, self._body)

    def _reserve(self, owner: Block | Buffer, wanted: int, section: Section) -> None:
        if owner not in self._held:
            self._held[owner] = self._new(-1)
        reservation = isinstance(owner, Buffer), wanted, self._held[owner], self.addresses[owner]
        fields = bytecode.Reserve
        offsets = fields.GROWS, fields.WANTED, fields.HELD, fields.ADDRESS
        operands = dict(zip(offsets, reservation, strict=True))
        self._emit(section, Opcode.RESERVE, operands, reservation)

    def _forget(self) -> None:
        """Sizes that depend on data are worked out anew after a jump, or a symbol's change."""
        self._known = {key: item for key, item in self._known.items() if item not in self._late}

    def _let(self, symbol: Polynomial, size: Size, section: Section) -> None:
        value = self.register(size)
        if symbol.atom not in self.symbols:
            self._define(symbol, section is self._body)
        else:
            self._forget()
        self._arithmetic(section, Opcode.ADD, self.symbols[symbol.atom], value, self.register(0))

    def _begin(self, step: When | Loop) -> None:
        if isinstance(step, Loop):
            self._let(step.counter, 0, self._body)
            self._forget()
        start = len(self._body)
        goes_on = step.condition if isinstance(step, When) else sizes.less(step.counter, step.limit)
        jump = {Test.CONDITION: self.register(goes_on), Test.DISTANCE: 0}  # `_end` sets that.
        self._emit(self._body, Opcode.JUMP_UNLESS, jump)
        self._open.append((step, start, len(self._body)))

    def _end(self, stop: Size) -> None:
        step, start, inside = self._open.pop()
        if isinstance(step, Loop):
            if stop != 0:
                assert isinstance(step.limit, Polynomial)
                self._let(step.limit, sizes.choose(stop, step.counter + 1, step.limit), self._body)
            self._let(step.counter, step.counter + step.step, self._body)
            self._emit(self._body, Opcode.REPEAT, {bytecode.Repeat.DISTANCE: 0})
            self._body[-1].words[bytecode.Repeat.DISTANCE] = _length(self._body[start:])
        self._body[inside - 1].words[Test.DISTANCE] = _length(self._body[inside:])
        self._forget()

    def _kernel(self, step: Launch) -> Word:
        return executable.CODE, step.shared_source

    def _word(self, item: KernelArgument) -> int:
        if isinstance(item, Callee):
            return self._new((executable.CODE, item.name, item.parameters))
        if isinstance(item, Bits):
            return self._new(item.word)
        if isinstance(item, External):
            return self._new((executable.EXTERNAL, item.name))
        return self.address(item) if isinstance(item, Buffer) else self.register(item)

    def _step(self, step: CpuStep, section: Section) -> None:
        if isinstance(step, Launch):
            self._launch(step, section)
        elif isinstance(step, When | Loop):
            self._begin(step)
        elif isinstance(step, End):
            self._end(step.stop)
        elif isinstance(step, Grow):
            self.address(step.buffer)
            self._reserve(step.buffer, self.register(step.count * step.buffer.item_bytes), section)
        elif isinstance(step, Check):
            opcode = Opcode.CHECK if step.failure else Opcode.GUESS
            test = {Test.CONDITION: self.register(step.condition)}
            self._emit(section, opcode, test, Subject(step, len(self.symbols)))
        elif isinstance(step, Let):
            self._let(step.symbol, step.size, section)
        elif isinstance(step, Read):
            source = self.address(step.buffer)
            target = self._define(step.symbol, is_late=section is self._body)
            self._read(section, target, source, step.buffer.item_bytes)
        else:
            assert isinstance(step, PythonStep)
            self._python_step(step)

    def _launch(self, step: Launch, section: Section) -> None:
        operands: bytecode.Operands = {
            Kernel.ADDRESS: self._kernel(step),
            Kernel.TASKS: self.register(step.tasks),
            Kernel.PHASE_TASKS: self.register(step.phase_tasks),
            Kernel.WORK: self.register(step.work),
            Kernel.HAS_PARTIALS: step.has_partials,
            Kernel.ARGUMENTS: [*map(self._word, step.arguments)],
        }
        self._emit(section, Opcode.KERNEL, operands, Subject(step, len(self.symbols)))
        if step.loop and step.stop != 0:
            self._read(section, self.register(step.loop.limit), Register.OUTBOX, 8)

    def _read(self, section: Section, target: int, address: int, width: int) -> None:
        read, is_early = bytecode.Read, section is not self._body
        operands = {read.TARGET: target, read.ADDRESS: address, read.WIDTH: width}
        self._emit(section, Opcode.READ, operands | {read.IS_FOR_PRELUDE: is_early})

    def _python_step(self, step: PythonStep) -> None:
        inputs = [[self.address(x), *map(self.register, shape)] for x, shape in step.inputs]
        outputs = [
            [self.address(buffer), *(self._define(length, True) for length in buffer.shape)]
            for buffer in step.outputs
        ]
        self._emit(self._body, Opcode.PYTHON, {}, Subject(step, 0, inputs, outputs))


@with_gc_paused
def compiled(
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    example: Sequence[np.ndarray] | None,
    guesses: bool,
    constants: Sequence[np.ndarray],
    is_timed: bool,
) -> Compilation:
    return Compilation(scheduled(lower(inputs, outputs, example, guesses)), constants, is_timed)
