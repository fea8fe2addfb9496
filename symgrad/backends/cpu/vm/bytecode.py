"""The VM's instruction set and registers, by which the compiler and the interpreter agree.

An instruction is a run of 64-bit words: its opcode, its length, and then its operands. A class
below gives the offset of each operand, which names a register unless its comment says otherwise.
"""

from collections.abc import Mapping
from typing import TypeAlias

from symgrad.dialect.source import Parameters

# A word that differs between processes: a kind from `executable`, and what it names.
Link: TypeAlias = tuple[int, str | int] | tuple[int, str, Parameters]
Word: TypeAlias = int | Link
Operands: TypeAlias = Mapping[int, Word | list[int]]  # By offset. Only the last may be a list.

OPCODE, LENGTH, FIRST_OPERAND = range(3)


class Opcode:
    ADD, MULTIPLY, MAXIMUM, MINIMUM, FLOOR_DIVIDE, REMAINDER, LESS, EQUAL = range(8)
    KERNEL, ARGUMENT, RESULT, JUMP_UNLESS, READ, RESERVE = range(8, 14)
    CHECK, GUESS, PYTHON, REPEAT, CLOCK, END = range(14, 20)


class Register:
    """The registers that every frame starts with. `STALE` is 1 if the prelude must run."""

    CODE, SYSTEM, OUTBOX, ARGUMENT_COUNT, RESULT_COUNT, THREAD_COUNT = range(6)
    BUSY, STALE, PROGRAM_COUNTER, STATUS, SAVED_THREAD, WORK, TIME, FIRST_FREE = range(6, 14)


class Arithmetic:  # For every opcode below KERNEL.
    TARGET, LEFT, RIGHT = range(2, 5)


class Kernel:  # ADDRESS and HAS_PARTIALS are values.
    ADDRESS, TASKS, PHASE_TASKS, WORK, HAS_PARTIALS, ARGUMENTS = range(2, 8)


class Argument:  # Only ADDRESS is a register. AXES is an `Axis` for each axis.
    INDEX, DTYPE, ADDRESS, RANK, TAKES_FLOAT, AXES = range(2, 8)


class Axis:  # The register of its length, and whether the type declares that length.
    LENGTH, IS_DECLARED, WORDS = range(3)


class Result:  # INDEX and DTYPE are values.
    INDEX, DTYPE, ADDRESS, LENGTHS = range(2, 6)


class Test:  # For CHECK, GUESS and JUMP_UNLESS. Only the last has DISTANCE, a count of words.
    CONDITION, DISTANCE = range(2, 4)


class Repeat:  # Jumps back so many words from its own end.
    DISTANCE = 2


class Read:  # Loads an integer of WIDTH bytes. WIDTH and IS_FOR_PRELUDE are values.
    TARGET, ADDRESS, WIDTH, IS_FOR_PRELUDE = range(2, 6)


class Reserve:  # The first two count bytes. GROWS is a value: whether the items are kept.
    WANTED, HELD, ADDRESS, GROWS = range(2, 6)


class Clock:  # TIMER is the first of two registers: nanoseconds, and runs.
    TIMER = 2


def encoded(opcode: int, operands: Operands) -> list[Word]:
    words: list[Word] = []
    for offset in range(FIRST_OPERAND, FIRST_OPERAND + len(operands)):
        words += operand if isinstance(operand := operands[offset], list) else [operand]
    return [opcode, FIRST_OPERAND + len(words), *words]
