"""The native code that checked kernels call, and its table of extents.

The top bits of a pointer hold a tag: its buffer's row in the table. Arithmetic keeps the tag, so an
access is held to the buffer that its pointer came from, whatever other buffer it may land in.
There is one table, so the threads run their tasks in turn.
"""

import ctypes
import functools
import mmap
from pathlib import Path

import numpy as np

from symgrad.backends.cpu.runtime import loader, machine_code
from symgrad.core.disk_cache import cached
from symgrad.dialect.frontend import to_llvm
from symgrad.dialect.maths.arithmetic import maximum, minimum
from symgrad.dialect.memory import address_of, call, pointer
from symgrad.dialect.primitives import int64, where
from symgrad.dialect.source import numba_function

# Places among the monitor's words. A fault is its kernel, tag, first and last byte, and extent.
CHECK, CHECK_LANES, TAG, LAUNCH, LOCK, UNLOCK, KERNEL, FAULTS, FAULT = range(9)
_MUTEX, ADDRESSES, MASK, _SINK, TABLE, _WORDS = 16, 1024, 2048, 4096, 8192, 8192 + 2 * 2**16
# A kernel's arguments are tagged by position. Pointers without a tag have the empty extent 0.
OUTBOX_TAG, KERNEL_STACK_TAGS, ROUTINE_STACK_TAGS = 2**13, 2**13 + 1, 2**14
_UNTAGGED = 2**48 - 1
EXTENT_WORDS = 4

_library = ctypes.CDLL(None)
_map = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)(("mmap", _library))
# Code holds this address, so it is found in the cache as long as the system grants the same one.
BASE = _map(
    2**45, 8 * _WORDS, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, 0
)
words = np.ctypeslib.as_array((ctypes.c_int64 * _WORDS).from_address(BASE))
_SOURCES = [Path(__file__).with_name(name).read_text() for name in ("monitor.py", "rewriting.py")]


@numba_function
def _tag(address, tag, start, stop):
    """Lets the pointer reach the bytes from `start` to `stop`, counted from where it points."""
    extent, plain = pointer(BASE, int64) + (TABLE + 2 * tag), address & _UNTAGGED
    extent[0], extent[1] = plain + start, plain + stop
    return plain | (tag << 48)


@numba_function
def _check(address, start, stop):
    """The address without its tag, or a harmless one if those bytes from it are out of bounds."""
    state, tag, plain = pointer(BASE, int64), (address >> 48) & 0xFFFF, address & _UNTAGGED
    low, high = state[TABLE + 2 * tag], state[TABLE + 2 * tag + 1]
    if (start > stop) | ((plain + start >= low) & (plain + stop <= high)):
        return plain
    if state[FAULTS] == 0:
        state[FAULT], state[FAULT + 1], state[FAULT + 4] = state[KERNEL], tag, high - low
        state[FAULT + 2], state[FAULT + 3] = plain + start - low, plain + stop - low
    state[FAULTS] += 1
    return address_of(state + _SINK)


@numba_function
def _check_lanes(lanes, item_bytes):
    state = pointer(BASE, int64)
    for lane in range(lanes):
        stop = where(state[MASK + lane] != 0, item_bytes, -1)
        state[ADDRESSES + lane] = _check(state[ADDRESSES + lane], int64(0), stop)
    return 0


@numba_function
def _launch(kernel, count, arguments, task, thread):
    """After the `count` arguments come the extent of each, and the kernel's number."""
    state, given = pointer(BASE, int64), pointer(arguments, int64)
    call(state[LOCK], state + _MUTEX)
    state[KERNEL] = given[1 + count + EXTENT_WORDS * count]
    for position in range(1, count + 1):
        extent = given + (1 + count + EXTENT_WORDS * (position - 1))
        whole, own, by_thread, by_chunk = extent[0], extent[1], extent[2], extent[3]
        if whole >= 0:
            # The last call, with task -1, joins the partial results of all the tasks.
            start = where(task < 0, int64(0), thread * by_thread + (task - 1) * by_chunk)
            stop = where(task < 0, whole, minimum(start + own, whole))
            given[position] = _tag(given[position], position, maximum(start, int64(0)), stop)
    outbox = _tag(arguments, int64(OUTBOX_TAG), int64(0), 8 * (1 + count + EXTENT_WORDS * count))
    status = call(kernel, outbox, task, thread)
    call(state[UNLOCK], state + _MUTEX)
    return status


def loaded(description, llvm_source):
    """The address of code that the cache keeps apart from the product's."""
    key = repr((description, BASE, _SOURCES))
    return loader.load(cached(key, lambda: machine_code.object_code(llvm_source())))


@functools.cache
def start():
    functions = {CHECK: _check, CHECK_LANES: _check_lanes, TAG: _tag, LAUNCH: _launch}
    for position, function in functions.items():
        parameters = ("int64",) * function.function.__code__.co_argcount
        words[position] = loaded(position, functools.partial(to_llvm, function, parameters))
    for position, name in {LOCK: "pthread_mutex_lock", UNLOCK: "pthread_mutex_unlock"}.items():
        words[position] = ctypes.cast(_library[name], ctypes.c_void_p).value
