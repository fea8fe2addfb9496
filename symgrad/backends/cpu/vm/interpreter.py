"""The native code of a call, which is the same for every graph: it runs a table of instructions.

It is a CPython built-in function. It calls back into Python only to word an error, to grow the
workspace, to start the threads, or for an op that has no kernel.
"""

import time
from typing import Any

from symgrad.backends.cpu.runtime.layout import (
    ADD,
    ARGUMENT,
    ARGUMENT_COUNT,
    ARRAY_TYPE,
    BUSY,
    CALL,
    CHECK_SIGNALS,
    CLOCK,
    CODE,
    CONTIGUOUS_AND_ALIGNED,
    COUNTER,
    DATA,
    DECREF,
    DTYPE,
    END,
    EQUAL,
    FLAGS,
    FLOAT64_TYPE,
    FLOAT_TYPE,
    FLOOR_DIVIDE,
    GET_TIME,
    GUESS,
    HEAD,
    INCREF,
    JUMP_UNLESS,
    KERNEL,
    LESS,
    LIST_ITEMS,
    LONE_TASK_WORK,
    MAXIMUM,
    MINIMUM,
    MISFIT,
    NEW_ARRAY,
    NEW_LIST,
    NONE,
    OCCUPIED,
    OUTBOX,
    POOL,
    PYTHON,
    RANK,
    READ,
    REMAINDER,
    REPEAT,
    RESERVE,
    RESTORE,
    RESULT,
    RESULT_COUNT,
    SAVE,
    SAVED_THREAD,
    SERVE,
    SERVICE,
    SHAPE,
    STALE,
    STATUS,
    SYSTEM,
    TASKS_A_ROUND,
    THREAD_COUNT,
    TIME,
    TUPLE_ITEMS,
    TYPE,
    UNWRAP,
    WORK,
)
from symgrad.core.sizes import LIMIT
from symgrad.dialect.maths.arithmetic import absolute, floor_divide, maximum, minimum, remainder
from symgrad.dialect.memory import address_of, atomic_read, call, on_stack, pointer, words
from symgrad.dialect.primitives import float64, int8, int16, int32, int64, where
from symgrad.dialect.source import numba_function, numba_subroutine

_RUNNING, _DONE, _RAISED, _UNFIT = range(4)
# Taking the GIL back from a busy thread costs 5 ms, so a short call keeps it.
_WORK_WITH_GIL = 2**22
_WORK_BETWEEN_SIGNALS = 2**28
_WORK_OF_A_STEP = 256
_KEPT_BYTES = 2**20


def _arithmetic(kind: Any, left: Any, right: Any) -> Any:
    """For the cheap kinds. Sizes saturate, so that an absurd one cannot wrap to a plausible one."""
    is_huge = absolute(float64(left) * float64(right)) > float(LIMIT)
    result = where(is_huge, where((left ^ right) < 0, -LIMIT, LIMIT), left * right)
    result = where(kind == ADD, maximum(minimum(left + right, int64(LIMIT)), int64(-LIMIT)), result)
    result = where(kind == MAXIMUM, maximum(left, right), result)
    result = where(kind == MINIMUM, minimum(left, right), result)
    result = where(kind == LESS, int64(left < right), result)
    return where(kind == EQUAL, int64(left == right), result)


@numba_subroutine
def _hold_gil(registers: Any, system: Any) -> int:
    if registers[SAVED_THREAD] != 0:
        call(system[RESTORE], registers[SAVED_THREAD])
        registers[SAVED_THREAD] = 0
    return 0


@numba_subroutine
def _ask_python(state: Any, registers: Any, system: Any) -> int:
    _hold_gil(registers, system)
    answer = call(system[CALL], state[SERVICE], 0, 0, 0)
    call(system[DECREF], answer)
    return where(answer == 0, _RAISED, _RUNNING)


@numba_function
def _heed_signals(registers: Any, system: Any) -> int:
    if registers[WORK] <= _WORK_BETWEEN_SIGNALS:
        return _RUNNING
    registers[WORK] = 0
    _hold_gil(registers, system)
    return where(int32(call(system[CHECK_SIGNALS])) != 0, _RAISED, _RUNNING)


def _clock(timer: Any, registers: Any, system: Any) -> None:
    """Adds to a timer's two words the nanoseconds since the last reading, and 1."""
    now = on_stack(int64, 2)
    call(system[GET_TIME], time.CLOCK_MONOTONIC, now)
    nanoseconds = now[0] * 10**9 + now[1]
    timer[0], timer[1] = timer[0] + nanoseconds - registers[TIME], timer[1] + 1
    registers[TIME] = nanoseconds


def _assign(registers: Any, register: Any, value: Any, matters: Any) -> None:
    """The prelude is skipped while the lengths and integers that it read stay the same."""
    registers[STALE] = registers[STALE] | (matters & int64(registers[register] != value))
    registers[register] = value


@numba_function
def _take_argument(step: Any, item: Any, registers: Any, system: Any) -> int:
    """Operands: place, dtype, address, rank, whether a float fits, and (length, is fixed) pairs."""
    if item[TYPE] != system[ARRAY_TYPE]:
        is_float = (item[TYPE] == system[FLOAT_TYPE]) | (item[TYPE] == system[FLOAT64_TYPE])
        registers[step[4]] = address_of(item + HEAD)
        return where(is_float & (step[6] != 0), _RUNNING, _UNFIT)
    is_plain = (item[FLAGS] & CONTIGUOUS_AND_ALIGNED) == CONTIGUOUS_AND_ALIGNED
    if ~is_plain | (item[DTYPE] != step[3]) | (int64(int32(item[RANK])) != step[5]):
        return _UNFIT
    registers[step[4]] = item[DATA]
    for axis in range(step[5]):
        register, length = step[7 + 2 * axis], words(item[SHAPE])[axis]
        if (step[8 + 2 * axis] != 0) & (registers[register] != length):
            return _UNFIT
        _assign(registers, register, length, 1)
    return _RUNNING


@numba_function
def _integer_at(address: Any, width: Any) -> Any:
    if width == 8:
        return maximum(minimum(words(address)[0], int64(LIMIT)), int64(-LIMIT))
    if width == 4:
        return int64(pointer(address, int32)[0])
    if width == 2:
        return int64(pointer(address, int16)[0])
    return int64(pointer(address, int8)[0])


@numba_function
def _post(step: Any, first: Any, registers: Any) -> Any:
    """Copy the registers that the last operands name to the outbox, after its first word."""
    outbox = words(registers[OUTBOX])
    for index in range(first, step[1]):
        outbox[index - first + 1] = registers[step[index]]
    return outbox


@numba_function
def _make_result(step: Any, results: Any, registers: Any, system: Any) -> int:
    """Operands: place, dtype, address, and the lengths."""
    _hold_gil(registers, system)
    shape = _post(step, 5, registers) + 1
    call(system[INCREF], step[3])
    array = call(system[NEW_ARRAY], system[ARRAY_TYPE], step[3], step[1] - 5, shape, 0, 0, 0, 0)
    if array == 0:
        return _RAISED
    results[step[2]] = array
    registers[step[4]] = words(array)[DATA]
    return _RUNNING


@numba_function
def _launch(step: Any, state: Any, registers: Any, system: Any) -> int:
    """Operands: address, tasks, work, whether it has partial results, and the arguments."""
    kernel, tasks = step[2], registers[step[3]]
    is_shared = (tasks > 1) & (registers[THREAD_COUNT] > 1)
    if is_shared & (atomic_read(system, POOL) == 0):
        registers[STATUS] = 0
        if _ask_python(state, registers, system) == _RAISED:
            return _RAISED
    arguments, work = _post(step, 6, registers), registers[step[4]]
    at_once = where(work > tasks * LONE_TASK_WORK, registers[THREAD_COUNT], TASKS_A_ROUND)
    if tasks > at_once:
        work = work // tasks * at_once
    for first in range(0, tasks, at_once):
        registers[WORK] = registers[WORK] + work + _WORK_OF_A_STEP
        if (registers[WORK] > _WORK_WITH_GIL) & (registers[SAVED_THREAD] == 0):
            registers[SAVED_THREAD] = call(system[SAVE])
        last: Any = minimum(tasks, int64(first + at_once))
        # If the pool is in use, or a task fails, tasks run in order, to find the first failure.
        # `schedule.reruns` sees to it that a second run fails as the first did.
        pool = system[POOL]
        if not is_shared or call(words(pool)[SERVE], pool, 0, kernel, arguments, first, last):
            for task in range(first, last):
                registers[STATUS] = call(kernel, arguments, task, 0)
                if registers[STATUS] != 0:
                    return _ask_python(state, registers, system)
        if _heed_signals(registers, system) == _RAISED:
            return _RAISED
    if (step[5] != 0) & (tasks > 1):
        call(kernel, arguments, -1, 0)
    return _RUNNING


@numba_function
def _run(state: Any, arguments: Any, results: Any, registers: Any, system: Any) -> int:
    code, index, outcome = words(registers[CODE]), 0, int64(_RUNNING)
    while outcome == _RUNNING:
        step = code + index
        kind, registers[COUNTER] = step[0], index
        index += step[1]
        if kind == KERNEL:
            outcome = _launch(step, state, registers, system)
        elif kind == ARGUMENT:
            outcome = _take_argument(step, words(arguments[step[2]]), registers, system)
        elif kind == RESULT:
            outcome = _make_result(step, results, registers, system)
        elif kind == FLOOR_DIVIDE:
            registers[step[2]] = floor_divide(registers[step[3]], registers[step[4]])
        elif kind == REMAINDER:
            registers[step[2]] = remainder(registers[step[3]], registers[step[4]])
        elif kind < KERNEL:
            registers[step[2]] = _arithmetic(kind, registers[step[3]], registers[step[4]])
        elif kind == JUMP_UNLESS:
            index += where(registers[step[2]] == 0, step[3], 0)
        elif kind == REPEAT:
            index -= step[2]
            registers[WORK] = registers[WORK] + _WORK_OF_A_STEP
            outcome = _heed_signals(registers, system)
        elif kind == READ:
            _assign(registers, step[2], _integer_at(registers[step[3]], step[4]), step[5])
        elif kind == GUESS:
            outcome = where(registers[step[2]] == 0, _UNFIT, _RUNNING)
        elif kind == CLOCK:
            _clock(registers + step[2], registers, system)
        elif kind == END:
            outcome = int64(_DONE)
        elif _needs_python(step, registers):
            outcome = _ask_python(state, registers, system)
    return outcome


@numba_function
def _needs_python(step: Any, registers: Any) -> Any:
    if step[0] == RESERVE:
        wanted, held = registers[step[2]], registers[step[3]]
        return (wanted > held) | (held // 4 > wanted + _KEPT_BYTES)
    return (step[0] == PYTHON) | (registers[step[2]] == 0)


@numba_function
def interpret(state: Any, arguments: Any, count: int, keywords: int) -> int:
    """Returns the results, or whatever the callable that it hands the arguments to returns."""
    registers = words(words(state[TUPLE_ITEMS])[DATA])
    system = words(registers[SYSTEM])
    if (count != registers[ARGUMENT_COUNT]) | (keywords != 0):
        return call(system[CALL], state[MISFIT], arguments, count, keywords)
    if registers[BUSY] != 0:
        return call(system[CALL], state[OCCUPIED], arguments, count, keywords)
    registers[BUSY], registers[WORK] = 1, 0
    results = call(system[NEW_LIST], registers[RESULT_COUNT])
    outcome = int64(_RAISED)
    if results != 0:
        outcome = _run(state, arguments, words(words(results)[LIST_ITEMS]), registers, system)
    _hold_gil(registers, system)
    registers[BUSY] = 0
    if (outcome == _DONE) & (state[UNWRAP] == system[NONE]):
        return results
    answer = 0
    if outcome == _DONE:
        answer = words(words(results)[LIST_ITEMS])[0]
        call(system[INCREF], answer)
    call(system[DECREF], results)
    if outcome == _UNFIT:
        return call(system[CALL], state[MISFIT], arguments, count, keywords)
    return answer
