"""Call a function of the kernel dialect on NumPy arrays and integers."""

import ctypes
import functools

import numpy as np

from symgrad.backends.cpu.runtime import loader, machine_code
from symgrad.dialect.frontend import to_llvm


@functools.cache
def _build(function, parameters):
    address = loader.load(machine_code.object_code(to_llvm(function, parameters)))
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(parameters))(address)


def run_native(function, *arguments):
    """Arrays are passed as pointers to their first item."""
    arrays = [isinstance(argument, np.ndarray) for argument in arguments]
    pairs = list(zip(arguments, arrays, strict=True))
    parameters = tuple(f"{item.dtype}*" if array else "int64" for item, array in pairs)
    return _build(function, parameters)(
        *(item.ctypes.data if array else item for item, array in pairs)
    )
