"""Native code reads CPython's and NumPy's objects directly, so other builds are refused."""

import ctypes
import os
import sys

import numpy as np

from symgrad.backends.cpu.runtime import layout


def _has_known_arrays() -> bool:
    probe = np.empty((2, 3))
    words = (ctypes.c_int64 * (layout.FLAGS + 1)).from_address(id(probe))
    found = [words[index] for index in (layout.TYPE, layout.DATA, layout.DTYPE)]
    identity = ctypes.string_at(id(probe.dtype) + 8 * layout.DTYPE_IDENTITY, 3)
    return found == [id(np.ndarray), probe.ctypes.data, id(probe.dtype)] and identity == b"fd="


def _obstacle() -> str | None:
    if sys.implementation.name != "cpython":
        return sys.implementation.name
    if sys.maxsize < 2**32 or sys.byteorder != "little":
        return "a 32-bit or big-endian build of Python"
    # The GIL is what keeps two calls out of one frame.
    if "t" in getattr(sys, "abiflags", ""):
        return "a free-threaded build of Python"
    if os.name != "posix":
        return sys.platform
    return None if _has_known_arrays() else f"the arrays of NumPy {np.__version__}"


def refuse_other_builds() -> None:
    if obstacle := _obstacle():
        raise RuntimeError(
            f"symgrad cannot compile for {obstacle}. To run on NumPy, set "
            'symgrad.config.mode = "FAST_COMPILE"'
        )
