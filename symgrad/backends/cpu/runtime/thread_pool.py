"""The native code of the thread pool.

Each thread has a queue, with a range of tasks in one word. It takes from the front of its own
range, so that it meets the same data at every call, and then from the back of the others'. A thread
that has taken a task knows that the job is still on, and only then reads which job it is.
"""

from typing import Any

from symgrad.backends.cpu.runtime.layout import Pool, Queue, System
from symgrad.dialect.maths.arithmetic import minimum
from symgrad.dialect.memory import Pointer, atomic_add, atomic_read, atomic_swap, call, pointer
from symgrad.dialect.primitives import int64, where
from symgrad.dialect.runtime_functions import runtime_function, runtime_subroutine
from symgrad.dialect.value import Integer, Value

_LOOKS_BETWEEN_YIELDS = 4096
_YIELDS_BEFORE_SLEEP = 200  # Some 0.3 ms, which spans the Python between two calls.
_FRONT = 1 << 32


def _queue(pool: Pointer, thread: Integer) -> Pointer:
    return pool + (Pool.QUEUES + Queue.WORDS * thread)


def _holds_tasks(word: Value) -> Value:
    return word >> 32 < word & (_FRONT - 1)


@runtime_subroutine
def _drain(pool: Pointer, thread: int) -> int:
    done = 0
    for offset in range(pool[Pool.THREADS]):
        queue = _queue(pool, (thread + offset) % pool[Pool.THREADS])
        word = atomic_read(queue, Queue.TASKS)
        while _holds_tasks(word):
            if atomic_swap(queue, Queue.TASKS, word, where(offset == 0, word + _FRONT, word - 1)):
                task = where(offset == 0, word >> 32, (word & (_FRONT - 1)) - 1)
                if call(pool[Pool.JOB], pool[Pool.JOB_ARGUMENTS], task, thread) != 0:
                    atomic_add(pool, Pool.FAILED, 1)
                done += 1
            word = atomic_read(queue, Queue.TASKS)
    if done > 0:
        atomic_add(pool, Pool.UNFINISHED, -done)
    return 0


@runtime_function
def _work(pool: Pointer, thread: int, system: Pointer) -> int:
    queue, looks = _queue(pool, thread), 0
    while thread > 0:
        looks += 1
        if _holds_tasks(atomic_read(queue, Queue.TASKS)):
            looks = _drain(pool, thread)
        elif looks == _LOOKS_BETWEEN_YIELDS * _YIELDS_BEFORE_SLEEP:
            atomic_swap(queue, Queue.ASLEEP, 0, 1)
            has_tasks = _holds_tasks(atomic_read(queue, Queue.TASKS))
            if not (has_tasks and atomic_swap(queue, Queue.ASLEEP, 1, 0)):
                call(system[System.ACQUIRE], queue[Queue.LOCK], 1)
            looks = 0
        elif looks % _LOOKS_BETWEEN_YIELDS == 0:
            call(system[System.YIELD])
    return 0


@runtime_function
def serve(pool: Pointer, thread: int, kernel: int, arguments: int, first: int, last: int) -> int:
    """Thread 0 runs a job, and returns 0 if it was done and nothing failed. Others never return."""
    system = pointer(pool[Pool.SYSTEM], int64)
    if thread > 0:
        return _work(pool, thread, system)
    if not atomic_swap(pool, Pool.OWNED, 0, 1):
        return 1
    tasks: Any = last - first
    pool[Pool.JOB], pool[Pool.JOB_ARGUMENTS] = kernel, arguments
    pool[Pool.UNFINISHED], pool[Pool.FAILED] = tasks, 0
    threads: Any = minimum(pool[Pool.THREADS], tasks)
    for other in range(threads):
        queue = _queue(pool, other)
        word = (first + tasks * other // threads) * _FRONT + first + tasks * (other + 1) // threads
        atomic_swap(queue, Queue.TASKS, atomic_read(queue, Queue.TASKS), word)
        if atomic_read(queue, Queue.ASLEEP) != 0 and atomic_swap(queue, Queue.ASLEEP, 1, 0):
            call(system[System.RELEASE], queue[Queue.LOCK])
    looks = _drain(pool, 0)
    while atomic_read(pool, Pool.UNFINISHED) != 0:
        looks += 1
        if looks % _LOOKS_BETWEEN_YIELDS == 0:
            call(system[System.YIELD])
    failed = atomic_read(pool, Pool.FAILED)
    atomic_swap(pool, Pool.OWNED, 1, 0)
    return failed
