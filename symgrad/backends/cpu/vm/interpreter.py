"""The native code of a call, which is the same for every graph: it interprets the bytecode.

It is a CPython built-in function. It calls back into Python only to word an error, to grow the
workspace, to start the threads, or for an op that has no kernel.
"""

import time
from typing import Any

from symgrad.backends.cpu.runtime import layout
from symgrad.backends.cpu.runtime.layout import Pool, State, System
from symgrad.backends.cpu.vm import bytecode
from symgrad.backends.cpu.vm.bytecode import Argument, Arithmetic, Opcode, Read, Register, Result
from symgrad.core.sizes import LIMIT
from symgrad.dialect.maths.arithmetic import absolute, floor_divide, maximum, minimum, remainder
from symgrad.dialect.memory import Pointer, address_of, atomic_read, call, on_stack, pointer, words
from symgrad.dialect.primitives import float64, int8, int16, int32, int64, where
from symgrad.dialect.runtime_functions import runtime_function, runtime_subroutine
from symgrad.dialect.value import Integer, Value

_RUNNING, _DONE, _RAISED, _UNFIT = range(4)
# Taking the GIL back from a busy thread costs 5 ms, so a short call keeps it.
_WORK_WITH_GIL = 2**22
_WORK_BETWEEN_SIGNALS = 2**28
_INSTRUCTION_WORK = 256
_KEPT_BYTES = 2**20


def _saturated(size: Value) -> Value:
    """Sizes stop at the limit, so that an absurd one cannot wrap to a plausible one."""
    return maximum(minimum(size, int64(LIMIT)), int64(-LIMIT))


def _arithmetic(opcode: Value, left: Value, right: Value) -> Value:
    """For the cheap opcodes, with no branch."""
    is_huge = absolute(float64(left) * float64(right)) > float(LIMIT)
    result = where(is_huge, where((left ^ right) < 0, -LIMIT, LIMIT), left * right)
    result = where(opcode == Opcode.ADD, _saturated(left + right), result)
    result = where(opcode == Opcode.MAXIMUM, maximum(left, right), result)
    result = where(opcode == Opcode.MINIMUM, minimum(left, right), result)
    result = where(opcode == Opcode.LESS, int64(left < right), result)
    return where(opcode == Opcode.EQUAL, int64(left == right), result)


def fails(instruction: Pointer, registers: Pointer) -> Value:
    return registers[instruction[bytecode.Test.CONDITION]] == 0


@runtime_subroutine
def _hold_gil(registers: Pointer, system: Pointer) -> int:
    if registers[Register.SAVED_THREAD] != 0:
        call(system[System.RESTORE], registers[Register.SAVED_THREAD])
        registers[Register.SAVED_THREAD] = 0
    return 0


@runtime_subroutine
def _ask_python(state: Pointer, registers: Pointer, system: Pointer) -> int:
    _hold_gil(registers, system)
    answer = call(system[System.CALL], state[State.SERVICE], 0, 0, 0)
    call(system[System.DECREF], answer)
    return where(answer == 0, _RAISED, _RUNNING)


@runtime_function
def _heed_signals(registers: Pointer, system: Pointer) -> int:
    if registers[Register.WORK] <= _WORK_BETWEEN_SIGNALS:
        return _RUNNING
    registers[Register.WORK] = 0
    _hold_gil(registers, system)
    return where(int32(call(system[System.CHECK_SIGNALS])) != 0, _RAISED, _RUNNING)


def _clock(timer: Pointer, registers: Pointer, system: Pointer) -> None:
    """Adds to a timer's two words the nanoseconds since the last reading, and 1."""
    now = on_stack(int64, 2)
    call(system[System.GET_TIME], time.CLOCK_MONOTONIC, now)
    nanoseconds = now[0] * 10**9 + now[1]
    timer[0], timer[1] = timer[0] + nanoseconds - registers[Register.TIME], timer[1] + 1
    registers[Register.TIME] = nanoseconds


def _assign(registers: Pointer, register: Value, value: Value, matters: Integer) -> None:
    """The prelude is skipped while the lengths and integers that it read stay the same."""
    registers[Register.STALE] |= matters & int64(registers[register] != value)
    registers[register] = value


@runtime_function
def _take_argument(instruction: Pointer, item: Pointer, registers: Pointer, system: Pointer) -> int:
    if item[layout.TYPE] != system[System.ARRAY_TYPE]:
        kind = item[layout.TYPE]
        fits = (kind == system[System.FLOAT_TYPE]) | (kind == system[System.FLOAT64_TYPE])
        registers[instruction[Argument.ADDRESS]] = address_of(item + layout.HEAD)
        return where(fits & (instruction[Argument.TAKES_FLOAT] != 0), _RUNNING, _UNFIT)
    is_plain = (item[layout.FLAGS] & layout.CONTIGUOUS_AND_ALIGNED) == layout.CONTIGUOUS_AND_ALIGNED
    # Not by address, since an unpickled array has a dtype object of its own.
    dtype, wanted = words(item[layout.DTYPE]), words(instruction[Argument.DTYPE])
    is_alike = dtype[layout.DTYPE_IDENTITY] == wanted[layout.DTYPE_IDENTITY]
    if ~(is_plain & is_alike) | (int64(int32(item[layout.RANK])) != instruction[Argument.RANK]):
        return _UNFIT
    registers[instruction[Argument.ADDRESS]] = item[layout.DATA]
    for number in range(instruction[Argument.RANK]):
        axis = instruction + (Argument.AXES + bytecode.Axis.WORDS * number)
        register, length = axis[bytecode.Axis.LENGTH], words(item[layout.SHAPE])[number]
        if (axis[bytecode.Axis.IS_DECLARED] != 0) & (registers[register] != length):
            return _UNFIT
        _assign(registers, register, length, 1)
    return _RUNNING


@runtime_function
def _integer_at(address: int, width: int) -> Value:
    if width == 8:
        return _saturated(words(address)[0])
    if width == 4:
        return int64(pointer(address, int32)[0])
    if width == 2:
        return int64(pointer(address, int16)[0])
    return int64(pointer(address, int8)[0])


def read(instruction: Pointer, registers: Pointer) -> None:
    value = _integer_at(registers[instruction[Read.ADDRESS]], instruction[Read.WIDTH])
    _assign(registers, instruction[Read.TARGET], value, instruction[Read.IS_FOR_PRELUDE])


@runtime_function
def calculate(instruction: Pointer, registers: Pointer) -> int:
    opcode, target = instruction[bytecode.OPCODE], instruction[Arithmetic.TARGET]
    left, right = registers[instruction[Arithmetic.LEFT]], registers[instruction[Arithmetic.RIGHT]]
    if opcode == Opcode.FLOOR_DIVIDE:
        registers[target] = floor_divide(left, right)
    elif opcode == Opcode.REMAINDER:
        registers[target] = remainder(left, right)
    else:
        registers[target] = _arithmetic(opcode, left, right)
    return 0


@runtime_function
def post(instruction: Pointer, first: int, registers: Pointer) -> int:
    """Copy the registers that the last operands name to the outbox, after its first word."""
    outbox = words(registers[Register.OUTBOX])
    for index in range(first, instruction[bytecode.LENGTH]):
        outbox[index - first + 1] = registers[instruction[index]]
    return registers[Register.OUTBOX]


@runtime_function
def _make_result(
    instruction: Pointer, results: Pointer, registers: Pointer, system: Pointer
) -> int:
    _hold_gil(registers, system)
    shape = words(post(instruction, Result.LENGTHS, registers)) + 1
    call(system[System.INCREF], instruction[Result.DTYPE])
    dtype, rank = instruction[Result.DTYPE], instruction[bytecode.LENGTH] - Result.LENGTHS
    kind = system[System.ARRAY_TYPE]
    array = call(system[System.NEW_ARRAY], kind, dtype, rank, shape, 0, 0, 0, 0)
    if array == 0:
        return _RAISED
    results[instruction[Result.INDEX]] = array
    registers[instruction[Result.ADDRESS]] = words(array)[layout.DATA]
    return _RUNNING


@runtime_function
def _launch(instruction: Pointer, state: Pointer, registers: Pointer, system: Pointer) -> int:
    kernel = instruction[bytecode.Kernel.ADDRESS]
    tasks = registers[instruction[bytecode.Kernel.TASKS]]
    is_shared = (tasks > 1) & (registers[Register.THREAD_COUNT] > 1)
    if is_shared & (atomic_read(system, System.POOL) == 0):
        registers[Register.STATUS] = 0
        if _ask_python(state, registers, system) == _RAISED:
            return _RAISED
    arguments = post(instruction, bytecode.Kernel.ARGUMENTS, registers)
    work = registers[instruction[bytecode.Kernel.WORK]]
    are_long = work > tasks * layout.LONE_TASK_WORK
    at_once = where(are_long, registers[Register.THREAD_COUNT], layout.TASKS_A_ROUND)
    phase_tasks = registers[instruction[bytecode.Kernel.PHASE_TASKS]]
    at_once = where(phase_tasks > 0, phase_tasks, at_once)
    if tasks > at_once:
        work = work // tasks * at_once
    for first in range(0, tasks, at_once):
        registers[Register.WORK] += work + _INSTRUCTION_WORK
        if (registers[Register.WORK] > _WORK_WITH_GIL) & (registers[Register.SAVED_THREAD] == 0):
            registers[Register.SAVED_THREAD] = call(system[System.SAVE])
        last: Any = minimum(tasks, int64(first + at_once))
        # If the pool is in use, or a task fails, tasks run in order, to find the first failure.
        # `schedule.reruns` sees to it that a second run fails as the first did.
        pool = system[System.POOL]
        if not is_shared or call(words(pool)[Pool.SERVE], pool, 0, kernel, arguments, first, last):
            for task in range(first, last):
                registers[Register.STATUS] = call(kernel, arguments, task, 0)
                if registers[Register.STATUS] != 0:
                    return _ask_python(state, registers, system)
        if _heed_signals(registers, system) == _RAISED:
            return _RAISED
    if (instruction[bytecode.Kernel.HAS_PARTIALS] != 0) & (tasks > 1):
        call(kernel, arguments, -1, 0)
    return _RUNNING


@runtime_function
def _run(
    state: Pointer, arguments: Pointer, results: Pointer, registers: Pointer, system: Pointer
) -> int:
    code, program_counter, outcome = words(registers[Register.CODE]), 0, int64(_RUNNING)
    while outcome == _RUNNING:
        instruction = code + program_counter
        opcode, registers[Register.PROGRAM_COUNTER] = instruction[bytecode.OPCODE], program_counter
        program_counter += instruction[bytecode.LENGTH]
        if opcode == Opcode.KERNEL:
            outcome = _launch(instruction, state, registers, system)
        elif opcode == Opcode.ARGUMENT:
            item = words(arguments[instruction[Argument.INDEX]])
            outcome = _take_argument(instruction, item, registers, system)
        elif opcode == Opcode.RESULT:
            outcome = _make_result(instruction, results, registers, system)
        elif opcode < Opcode.KERNEL:
            calculate(instruction, registers)
        elif opcode == Opcode.JUMP_UNLESS:
            distance = instruction[bytecode.Test.DISTANCE]
            program_counter += where(fails(instruction, registers), distance, 0)
        elif opcode == Opcode.REPEAT:
            program_counter -= instruction[bytecode.Repeat.DISTANCE]
            registers[Register.WORK] += _INSTRUCTION_WORK
            outcome = _heed_signals(registers, system)
        elif opcode == Opcode.READ:
            read(instruction, registers)
        elif opcode == Opcode.GUESS:
            outcome = where(fails(instruction, registers), _UNFIT, _RUNNING)
        elif opcode == Opcode.CLOCK:
            _clock(registers + instruction[bytecode.Clock.TIMER], registers, system)
        elif opcode == Opcode.END:
            outcome = int64(_DONE)
        elif _needs_python(instruction, registers):
            outcome = _ask_python(state, registers, system)
    return outcome


@runtime_function
def _needs_python(instruction: Pointer, registers: Pointer) -> Integer:
    if instruction[bytecode.OPCODE] == Opcode.RESERVE:
        wanted = registers[instruction[bytecode.Reserve.WANTED]]
        held = registers[instruction[bytecode.Reserve.HELD]]
        return (wanted > held) | (held // 4 > wanted + _KEPT_BYTES)
    if instruction[bytecode.OPCODE] == Opcode.PYTHON:
        return True
    return fails(instruction, registers)


@runtime_function
def interpret(state: Pointer, arguments: Pointer, count: int, keywords: int) -> int:
    """Returns the results, or whatever the callable that it hands the arguments to returns."""
    registers = words(words(state[State.REGISTERS])[layout.DATA])
    system = words(registers[Register.SYSTEM])
    if (count != registers[Register.ARGUMENT_COUNT]) | (keywords != 0):
        return call(system[System.CALL], state[State.MISFIT], arguments, count, keywords)
    if registers[Register.BUSY] != 0:
        return call(system[System.CALL], state[State.OCCUPIED], arguments, count, keywords)
    registers[Register.BUSY], registers[Register.WORK] = 1, 0
    results = call(system[System.NEW_LIST], registers[Register.RESULT_COUNT])
    outcome = int64(_RAISED)
    if results != 0:
        items = words(words(results)[layout.LIST_ITEMS])
        outcome = _run(state, arguments, items, registers, system)
    _hold_gil(registers, system)
    registers[Register.BUSY] = 0
    if (outcome == _DONE) & (state[State.UNWRAP] == system[System.NONE]):
        return results
    answer = 0
    if outcome == _DONE:
        answer = words(words(results)[layout.LIST_ITEMS])[0]
        call(system[System.INCREF], answer)
    call(system[System.DECREF], results)
    if outcome == _UNFIT:
        return call(system[System.CALL], state[State.MISFIT], arguments, count, keywords)
    return answer
