"""The native code of the thread pool.

Each thread has a queue, with a range of tasks in one word. It takes from the front of its own
range, so that it meets the same data at every call, and then from the back of the others'. A thread
that has taken a task knows that the job is still on, and only then reads which job it is.
"""

from typing import Any

from symgrad.backends.cpu.runtime.layout import (
    ACQUIRE,
    ASLEEP,
    FAILED,
    FIRST_QUEUE,
    JOB,
    JOB_ARGUMENTS,
    LOCK,
    OWNED,
    POOL_SYSTEM,
    POOL_THREADS,
    QUEUE_WORDS,
    RELEASE,
    TASKS,
    UNFINISHED,
    YIELD,
)
from symgrad.dialect.maths.arithmetic import minimum
from symgrad.dialect.memory import atomic_add, atomic_read, atomic_swap, call, pointer
from symgrad.dialect.primitives import int64, where
from symgrad.dialect.source import numba_function, numba_subroutine

_LOOKS_BETWEEN_YIELDS = 4096
_YIELDS_BEFORE_SLEEP = 200  # Some 0.3 ms, which spans the Python between two calls.
_FRONT = 1 << 32


def _queue(pool: Any, thread: Any) -> Any:
    return pool + (FIRST_QUEUE + QUEUE_WORDS * thread)


def _holds_tasks(word: Any) -> Any:
    return word >> 32 < word & (_FRONT - 1)


@numba_subroutine
def _drain(pool: Any, thread: int) -> int:
    done = 0
    for offset in range(pool[POOL_THREADS]):
        queue = _queue(pool, (thread + offset) % pool[POOL_THREADS])
        word = atomic_read(queue, TASKS)
        while _holds_tasks(word):
            if atomic_swap(queue, TASKS, word, where(offset == 0, word + _FRONT, word - 1)):
                task = where(offset == 0, word >> 32, (word & (_FRONT - 1)) - 1)
                if call(pool[JOB], pool[JOB_ARGUMENTS], task, thread) != 0:
                    atomic_add(pool, FAILED, 1)
                done += 1
            word = atomic_read(queue, TASKS)
    if done > 0:
        atomic_add(pool, UNFINISHED, -done)
    return 0


@numba_function
def _work(pool: Any, thread: int, system: Any) -> int:
    queue, looks = _queue(pool, thread), 0
    while thread > 0:
        looks += 1
        if _holds_tasks(atomic_read(queue, TASKS)):
            looks = _drain(pool, thread)
        elif looks == _LOOKS_BETWEEN_YIELDS * _YIELDS_BEFORE_SLEEP:
            atomic_swap(queue, ASLEEP, 0, 1)
            if not (_holds_tasks(atomic_read(queue, TASKS)) and atomic_swap(queue, ASLEEP, 1, 0)):
                call(system[ACQUIRE], queue[LOCK], 1)
            looks = 0
        elif looks % _LOOKS_BETWEEN_YIELDS == 0:
            call(system[YIELD])
    return 0


@numba_function
def serve(pool: Any, thread: int, kernel: int, arguments: int, first: int, last: int) -> int:
    """Thread 0 runs a job, and returns 0 if it was done and nothing failed. Others never return."""
    system = pointer(pool[POOL_SYSTEM], int64)
    if thread > 0:
        return _work(pool, thread, system)
    if not atomic_swap(pool, OWNED, 0, 1):
        return 1
    tasks: Any = last - first
    pool[JOB], pool[JOB_ARGUMENTS], pool[UNFINISHED], pool[FAILED] = kernel, arguments, tasks, 0
    threads: Any = minimum(pool[POOL_THREADS], tasks)
    for other in range(threads):
        queue = _queue(pool, other)
        word = (first + tasks * other // threads) * _FRONT + first + tasks * (other + 1) // threads
        atomic_swap(queue, TASKS, atomic_read(queue, TASKS), word)
        if atomic_read(queue, ASLEEP) != 0 and atomic_swap(queue, ASLEEP, 1, 0):
            call(system[RELEASE], queue[LOCK])
    looks = _drain(pool, 0)
    while atomic_read(pool, UNFINISHED) != 0:
        looks += 1
        if looks % _LOOKS_BETWEEN_YIELDS == 0:
            call(system[YIELD])
    failed = atomic_read(pool, FAILED)
    atomic_swap(pool, OWNED, 1, 0)
    return failed
