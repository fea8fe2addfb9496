"""Interprets the bytecode for a caller in C: on its thread alone, and with nothing of Python."""

from typing import Any

from symgrad.backends.cpu.runtime.layout import Native, Slot, Status
from symgrad.backends.cpu.vm import bytecode
from symgrad.backends.cpu.vm.bytecode import Argument, Kernel, Opcode, Register, Reserve, Result
from symgrad.backends.cpu.vm.interpreter import calculate, fails, post, read
from symgrad.dialect.maths.arithmetic import maximum
from symgrad.dialect.memory import Pointer, address_of, atomic_swap, call, on_stack, words
from symgrad.dialect.primitives import int32, int64, where
from symgrad.dialect.runtime_functions import runtime_function, runtime_subroutine

_RUNNING = -1
_GOLDEN = 0x9E3779B1  # Multiplying by it mixes the bits of an address.


@runtime_subroutine
def _allocated(state: Pointer, count: int, earlier: int, kept: int) -> int:
    """So many bytes, which start with the `kept` ones from `earlier`. It gives 0 if it cannot."""
    made = on_stack(int64, 1)
    if int32(call(state[Native.ALLOCATE], made, 64, maximum(int64(count), int64(1)))) != 0:
        return 0
    call(state[Native.COPY], made[0], earlier, kept)
    return made[0]


@runtime_subroutine
def _reserve(instruction: Pointer, registers: Pointer, state: Pointer) -> int:
    held, address = instruction[Reserve.HELD], instruction[Reserve.ADDRESS]
    count = registers[instruction[Reserve.WANTED]] * (1 + instruction[Reserve.GROWS])
    kept = maximum(registers[held], int64(0)) * instruction[Reserve.GROWS]
    memory = _allocated(state, count, registers[address], kept)
    if memory == 0:
        return Status.NO_MEMORY
    call(state[Native.FREE], registers[address])
    registers[address], registers[held] = memory, count
    return _RUNNING


@runtime_function
def _launch(instruction: Pointer, registers: Pointer) -> int:
    kernel, tasks = instruction[Kernel.ADDRESS], registers[instruction[Kernel.TASKS]]
    arguments = post(instruction, Kernel.ARGUMENTS, registers)
    for task in range(tasks):
        if call(kernel, arguments, task, 0) != 0:
            return Status.FAILED
    if (instruction[Kernel.HAS_PARTIALS] != 0) & (tasks > 1):
        call(kernel, arguments, -1, 0)
    return _RUNNING


@runtime_function
def _run(state: Pointer, pointers: Pointer, registers: Pointer) -> int:
    code, program_counter, status = words(registers[Register.CODE]), 0, int64(_RUNNING)
    while status == _RUNNING:
        instruction = code + program_counter
        opcode = instruction[bytecode.OPCODE]
        program_counter += instruction[bytecode.LENGTH]
        if opcode == Opcode.KERNEL:
            status = _launch(instruction, registers)
        elif opcode == Opcode.ARGUMENT:
            if instruction[Argument.INDEX] < state[Native.INPUTS]:  # The others are shared.
                registers[instruction[Argument.ADDRESS]] = pointers[instruction[Argument.INDEX]]
        elif opcode == Opcode.RESULT:
            place = state[Native.INPUTS] + instruction[Result.INDEX]
            registers[instruction[Result.ADDRESS]] = pointers[place]
        elif opcode < Opcode.KERNEL:
            calculate(instruction, registers)
        elif opcode == Opcode.JUMP_UNLESS:
            distance = instruction[bytecode.Test.DISTANCE]
            program_counter += where(fails(instruction, registers), distance, 0)
        elif opcode == Opcode.REPEAT:
            program_counter -= instruction[bytecode.Repeat.DISTANCE]
        elif opcode == Opcode.READ:
            read(instruction, registers)
        elif opcode == Opcode.RESERVE:
            if registers[instruction[Reserve.WANTED]] > registers[instruction[Reserve.HELD]]:
                status = _reserve(instruction, registers, state)
        elif opcode == Opcode.END:
            status = int64(Status.DONE)
        elif fails(instruction, registers):
            status = int64(Status.FAILED)
    return status


@runtime_function
def interpret(state: Pointer, pointers: Pointer) -> int:
    """A thread's stack picks its slot, so it finds its workspace in its own cache."""
    number: Any = (address_of(pointers) >> 18) * _GOLDEN >> 24 & (Slot.COUNT - 1)
    while not atomic_swap(state, Native.SLOTS + Slot.WORDS * number + Slot.BUSY, 0, 1):
        number = (number + 1) & (Slot.COUNT - 1)
    slot, status = state + (Native.SLOTS + Slot.WORDS * number), int64(Status.NO_MEMORY)
    if slot[Slot.FRAME] == 0:
        size = state[Native.REGISTER_BYTES]
        frame = _allocated(state, size + state[Native.OUTBOX_BYTES], state[Native.REGISTERS], size)
        slot[Slot.FRAME] = frame
        if frame != 0:
            words(frame)[Register.OUTBOX] = frame + size
    if slot[Slot.FRAME] != 0:
        status = _run(state, pointers, words(slot[Slot.FRAME]))
    atomic_swap(slot, Slot.BUSY, 1, 0)
    return status
