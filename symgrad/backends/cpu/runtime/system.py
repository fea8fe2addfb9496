"""What native code needs of this process: addresses in CPython and NumPy, and the threads."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from symgrad.backends.cpu.runtime import layout
from symgrad.backends.cpu.runtime.layout import Pool, Queue, System
from symgrad.backends.cpu.runtime.linking import Piece, address_of
from symgrad.backends.cpu.runtime.quotas import thread_count
from symgrad.core.critical_sections import critical_section

_WORD, _OBJECT = ctypes.c_void_p, ctypes.py_object
_FAST_CALL_WITH_KEYWORDS = 0x82
# Native code that any graph may need.
INTERPRETER = Piece(
    "symgrad.backends.cpu.vm.interpreter.interpret", ("int64*",) * 2 + ("int64",) * 2
)
THREAD_POOL = Piece(f"{__package__}.thread_pool.serve", ("int64*", *["int64"] * 5))
_Item = TypeVar("_Item")


def _python_function(name: str, result: type | None, *parameters: type) -> Callable[..., Any]:
    # Those in ctypes.pythonapi are shared with other libraries, which may change their prototypes.
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def _forever(item: _Item) -> _Item:
    """Workers may still use it while the interpreter shuts down."""
    _python_function("Py_IncRef", None, _OBJECT)(item)
    return item


def aligned(count: int, dtype: str) -> np.ndarray:
    """Items that start a cache line. They are not initialised."""
    memory = np.empty(count * np.dtype(dtype).itemsize + 64, "uint8")
    start = -memory.ctypes.data % 64
    return memory[start : start + memory.size - 64].view(dtype)


def _addresses() -> np.ndarray:
    capsule_pointer = _python_function("PyCapsule_GetPointer", _WORD, _OBJECT, ctypes.c_char_p)
    numpy_table = capsule_pointer(_multiarray_umath._ARRAY_API, None)
    new_array = _WORD.from_address(numpy_table + 8 * layout.NEW_FROM_DESCR).value
    objects = map(id, (np.ndarray, float, np.float64, None))
    functions = (ctypes.cast(ctypes.pythonapi[x], _WORD).value for x in layout.PYTHON_FUNCTIONS)
    return np.array([*objects, new_array, 0, *functions], "int64")


TABLE = _forever(_addresses())


def start_pool() -> None:
    address = address_of(THREAD_POOL)
    serve = _forever(ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 6)(address))
    with critical_section():
        if TABLE[System.POOL]:
            return
        pool = _forever(aligned(Pool.QUEUES + Queue.WORDS * thread_count(), "int64"))
        pool[:] = 0
        pool[[Pool.SERVE, Pool.SYSTEM, Pool.THREADS]] = address, TABLE.ctypes.data, thread_count()
        for thread in range(1, thread_count()):
            lock = _python_function("PyThread_allocate_lock", _WORD)()
            _python_function("PyThread_acquire_lock", ctypes.c_int, _WORD, ctypes.c_int)(lock, 1)
            pool[Pool.QUEUES + Queue.WORDS * thread + Queue.LOCK] = lock
            # Where a thread is refused, as at exit, the others take the tasks of its queue.
            with contextlib.suppress(RuntimeError):
                _thread.start_new_thread(serve, (pool.ctypes.data, thread, 0, 0, 0, 0))
        TABLE[System.POOL] = pool.ctypes.data


def _forget_pool() -> None:
    TABLE[System.POOL] = 0


os.register_at_fork(after_in_child=_forget_pool)


@functools.cache
def _method_definition() -> ctypes.Array[ctypes.c_int64]:
    name = _forever(ctypes.create_string_buffer(b"compiled"))
    address = address_of(INTERPRETER)
    fields = ctypes.addressof(name), address, _FAST_CALL_WITH_KEYWORDS, 0  # Of a PyMethodDef.
    return _forever((ctypes.c_int64 * 4)(*fields))


def built_in(state: tuple[object, ...]) -> Callable[..., Any]:
    """A CPython built-in function that runs the interpreter, bound to `state`."""
    make = _python_function("PyCFunction_NewEx", _OBJECT, _WORD, _OBJECT, _WORD)
    return make(ctypes.addressof(_method_definition()), state, None)
