"""The addresses of SciPy's BLAS and LAPACK routines. They are data, so cached code holds none."""

from __future__ import annotations

import ctypes
import functools
import importlib.machinery
import importlib.util
import os
import re
import sys
import threading
from pathlib import Path
from types import ModuleType

from symgrad.core.critical_sections import critical_section
from symgrad.routines._lapack import GET_COUNT, LOCKED, SET_COUNT, THREADS, USERS, USUAL_COUNT

_threads = (ctypes.c_int64 * 5)()  # These words are never freed.
ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))(_threads)


def _forget_users() -> None:
    if _threads[USERS]:
        ctypes.CFUNCTYPE(None, ctypes.c_int)(_threads[SET_COUNT])(_threads[USUAL_COUNT])
    _threads[LOCKED] = _threads[USERS] = 0


os.register_at_fork(after_in_child=_forget_users)


@functools.cache
@critical_section()
def _module(name: str) -> ModuleType:
    """One of scipy.linalg's extensions, without the slow import of that package."""
    import scipy

    full = f"scipy.linalg.{name}"
    # Only the usual way takes the lock that keeps two threads from loading it at once.
    if full in sys.modules or threading.active_count() > 1:
        return importlib.import_module(full)
    spec = importlib.machinery.PathFinder.find_spec(full, [str(Path(scipy.__path__[0], "linalg"))])
    if spec is None or spec.loader is None:
        return importlib.import_module(full)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    if "scipy.linalg" not in sys.modules:
        sys.modules.pop(full, None)  # Or a later import would not bind it in its package.
    return module


def _thread_words() -> int:
    library = ctypes.CDLL(_module("cython_blas").__file__)
    for prefix in ("scipy_openblas", "openblas"):
        for word, verb in ((GET_COUNT, "get"), (SET_COUNT, "set")):
            if function := getattr(library, f"{prefix}_{verb}_num_threads", None):
                _threads[word] = ctypes.cast(function, ctypes.c_void_p).value or 0
    return ctypes.addressof(_threads)


@functools.cache
def external_address(name: str) -> int:
    """`name` is like "blas.dgemm" or "lapack.sgetrf", or is "blas.threads"."""
    if name == THREADS.name:
        return _thread_words()
    library, function = name.split(".")
    capsule = _module(f"cython_{library}").__pyx_capi__[function]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    label = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    if not re.search(rb"[( ]int \*", label):
        raise RuntimeError(
            "symgrad cannot call a SciPy whose BLAS and LAPACK count in 64 bits. Install its usual "
            'build, or set symgrad.config.mode = "FAST_COMPILE" to run on NumPy'
        )
    return pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, label)
