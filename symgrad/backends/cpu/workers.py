"""The native code of the thread pool.

Each thread has a seat, with a range of chunks in one word. It takes from the front of its own
range, so that it meets the same data at every call, and then from the back of the others'. A thread
that has taken a chunk knows that the job is still on, and only then reads which job it is.
"""

from typing import Any

from symgrad.backends.cpu.layout import (
    ACQUIRE,
    ASLEEP,
    CHUNKS,
    FAILED,
    FIRST_SEAT,
    JOB,
    JOB_ARGUMENTS,
    LOCK,
    OWNED,
    POOL_SYSTEM,
    POOL_THREADS,
    RELEASE,
    SEAT_WORDS,
    UNFINISHED,
    YIELD,
)
from symgrad.backends.dialect.maths import minimum
from symgrad.backends.dialect.memory import atomic_add, atomic_read, atomic_swap, call, pointer
from symgrad.backends.dialect.primitives import int64, where
from symgrad.backends.dialect.source import numba_function, numba_subroutine

_LOOKS_BETWEEN_YIELDS = 4096
_YIELDS_BEFORE_SLEEP = 200  # Some 0.3 ms, which spans the Python between two calls.
_FRONT = 1 << 32


def _seat(pool: Any, thread: Any) -> Any:
    return pool + (FIRST_SEAT + SEAT_WORDS * thread)


def _holds_chunks(word: Any) -> Any:
    return word >> 32 < word & (_FRONT - 1)


@numba_subroutine
def _drain(pool: Any, thread: int) -> int:
    done = 0
    for turn in range(pool[POOL_THREADS]):
        seat = _seat(pool, (thread + turn) % pool[POOL_THREADS])
        word = atomic_read(seat, CHUNKS)
        while _holds_chunks(word):
            if atomic_swap(seat, CHUNKS, word, where(turn == 0, word + _FRONT, word - 1)):
                chunk = where(turn == 0, word >> 32, (word & (_FRONT - 1)) - 1)
                if call(pool[JOB], pool[JOB_ARGUMENTS], chunk, thread) != 0:
                    atomic_add(pool, FAILED, 1)
                done += 1
            word = atomic_read(seat, CHUNKS)
    if done > 0:
        atomic_add(pool, UNFINISHED, -done)
    return 0


@numba_function
def _work(pool: Any, thread: int, system: Any) -> int:
    seat, looks = _seat(pool, thread), 0
    while thread > 0:
        looks += 1
        if _holds_chunks(atomic_read(seat, CHUNKS)):
            looks = _drain(pool, thread)
        elif looks == _LOOKS_BETWEEN_YIELDS * _YIELDS_BEFORE_SLEEP:
            atomic_swap(seat, ASLEEP, 0, 1)
            if not (_holds_chunks(atomic_read(seat, CHUNKS)) and atomic_swap(seat, ASLEEP, 1, 0)):
                call(system[ACQUIRE], seat[LOCK], 1)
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
    chunks: Any = last - first
    pool[JOB], pool[JOB_ARGUMENTS], pool[UNFINISHED], pool[FAILED] = kernel, arguments, chunks, 0
    threads: Any = minimum(pool[POOL_THREADS], chunks)
    for other in range(threads):
        seat = _seat(pool, other)
        word = (
            (first + chunks * other // threads) * _FRONT + first + chunks * (other + 1) // threads
        )
        atomic_swap(seat, CHUNKS, atomic_read(seat, CHUNKS), word)
        if atomic_read(seat, ASLEEP) != 0 and atomic_swap(seat, ASLEEP, 1, 0):
            call(system[RELEASE], seat[LOCK])
    looks = _drain(pool, 0)
    while atomic_read(pool, UNFINISHED) != 0:
        looks += 1
        if looks % _LOOKS_BETWEEN_YIELDS == 0:
            call(system[YIELD])
    failed = atomic_read(pool, FAILED)
    atomic_swap(pool, OWNED, 1, 0)
    return failed
