"""The numbers that Python and the native runtime agree on. Each is a place among 64-bit words."""

import platform
import sys

IS_X86_ELF = sys.platform == "linux" and platform.machine() == "x86_64"

# An instruction is its kind, its length and its operands, which are mostly registers.
ADD, MULTIPLY, MAXIMUM, MINIMUM, FLOOR_DIVIDE, REMAINDER, LESS, EQUAL = range(8)
KERNEL, ARGUMENT, RESULT, JUMP_UNLESS, READ, RESERVE = range(8, 14)
CHECK, GUESS, PYTHON, REPEAT, CLOCK, END = range(14, 20)

# A frame's first registers.
CODE, SYSTEM, OUTBOX, ARGUMENT_COUNT, RESULT_COUNT, THREAD_COUNT = range(6)
BUSY, STALE, COUNTER, STATUS, SAVED_THREAD, WORK, TIME, FIRST_REGISTER = range(6, 14)

# The table of this process's addresses.
ARRAY_TYPE, FLOAT_TYPE, FLOAT64_TYPE, NONE, NEW_ARRAY, POOL = range(6)
PYTHON_FUNCTIONS = """PyList_New Py_IncRef Py_DecRef PyObject_Vectorcall PyErr_CheckSignals
PyEval_SaveThread PyEval_RestoreThread PyThread_acquire_lock PyThread_release_lock
sched_yield clock_gettime""".split()
NEW_LIST, INCREF, DECREF, CALL, CHECK_SIGNALS = range(6, 11)
SAVE, RESTORE, ACQUIRE, RELEASE, YIELD, GET_TIME = range(11, 17)

# The pool. Words that different threads write are on cache lines of their own.
SERVE, POOL_SYSTEM, POOL_THREADS, OWNED = 0, 1, 2, 8
JOB, JOB_ARGUMENTS, UNFINISHED, FAILED = 16, 17, 24, 25
FIRST_QUEUE, QUEUE_WORDS = 32, 16
TASKS, ASLEEP, LOCK = range(3)

# A kernel has more tasks than this only if it is very long. Signals are seen between rounds.
TASKS_A_ROUND = 64
LONE_TASK_WORK = 2**30  # Of longer tasks, a round has only one for each thread.

# CPython's objects, and NumPy's C ABI.
HEAD = object.__basicsize__ // 8
TYPE, TUPLE_ITEMS, LIST_ITEMS = HEAD - 1, tuple.__basicsize__ // 8, HEAD + 1
DATA, RANK, SHAPE, DTYPE, FLAGS = HEAD, HEAD + 1, HEAD + 2, HEAD + 5, HEAD + 6
CONTIGUOUS_AND_ALIGNED = 0x101
NEW_FROM_DESCR = 94  # In NumPy's table of functions.

# What an entry is bound to: a tuple of the registers, three callables, and a flag.
SERVICE, MISFIT, OCCUPIED, UNWRAP = range(TUPLE_ITEMS + 1, TUPLE_ITEMS + 5)
