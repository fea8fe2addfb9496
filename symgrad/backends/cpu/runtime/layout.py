"""The numbers that Python and the native runtime agree on. Offsets are in 64-bit words."""

import platform
import sys

IS_X86_ELF = sys.platform == "linux" and platform.machine() == "x86_64"

# The C functions at the end of the `System` table, in its order.
PYTHON_FUNCTIONS = """PyList_New Py_IncRef Py_DecRef PyObject_Vectorcall PyErr_CheckSignals
PyEval_SaveThread PyEval_RestoreThread PyThread_acquire_lock PyThread_release_lock
sched_yield clock_gettime""".split()

# A kernel has more tasks than this only if it is very long. Signals are seen between rounds.
TASKS_A_ROUND = 64
LONE_TASK_WORK = 2**30  # Of longer tasks, a round has only one for each thread.

ONE_OF_MANY = "# Optimise lightly.\n"  # Ends each kernel of a program with very much code.

# CPython's objects, and NumPy's C ABI.
HEAD = object.__basicsize__ // 8
TYPE, TUPLE_ITEMS, LIST_ITEMS = HEAD - 1, tuple.__basicsize__ // 8, HEAD + 1
DATA, RANK, SHAPE, DTYPE, FLAGS = HEAD, HEAD + 1, HEAD + 2, HEAD + 5, HEAD + 6
DTYPE_IDENTITY = HEAD + 1  # In a dtype, the word with its kind, its byte order and its number.
CONTIGUOUS_AND_ALIGNED = 0x101
NEW_FROM_DESCR = 94  # In NumPy's table of functions.


class System:  # The table of this process's addresses.
    ARRAY_TYPE, FLOAT_TYPE, FLOAT64_TYPE, NONE, NEW_ARRAY, POOL = range(6)
    NEW_LIST, INCREF, DECREF, CALL, CHECK_SIGNALS = range(6, 11)
    SAVE, RESTORE, ACQUIRE, RELEASE, YIELD, GET_TIME = range(11, 17)


class Pool:  # Words that different threads write are on cache lines of their own.
    SERVE, SYSTEM, THREADS, OWNED = 0, 1, 2, 8
    JOB, JOB_ARGUMENTS, UNFINISHED, FAILED, QUEUES = 16, 17, 24, 25, 32


class Queue:  # One thread's work queue.
    TASKS, ASLEEP, LOCK, WORDS = 0, 1, 2, 16


class State:  # The tuple that an entry is bound to: the registers, three callables and a flag.
    REGISTERS, SERVICE, MISFIT, OCCUPIED, UNWRAP = range(TUPLE_ITEMS, TUPLE_ITEMS + 5)


class Native:  # The state of a C function. The last three before the slots are from the C library.
    INTERPRETER, INPUTS, REGISTERS, REGISTER_BYTES, OUTBOX_BYTES, ALLOCATE, FREE, COPY = range(8)
    SLOTS = 16


class Slot:  # The frame of one call of it at a time.
    BUSY, FRAME, WORDS, COUNT = 0, 1, 16, 256


class Status:  # What it returns.
    DONE, FAILED, NO_MEMORY = range(3)
