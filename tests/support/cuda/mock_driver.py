"""Runs the real compiler, loader and launcher over `mock_driver.c`, with NumPy as CuPy."""

import ctypes
import os
import struct
import subprocess
import sys
import types
from pathlib import Path

import numpy as np


def environment(folder, capability=90):
    """Builds the driver there, and gives the environment of a process that finds it."""
    source, library = Path(__file__).with_suffix(".c"), Path(folder) / "libcuda.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    own = {"LD_LIBRARY_PATH": str(folder), "MOCK_CAPABILITY": str(capability)}
    return os.environ | own | {"SYMGRAD_CACHE_DIR": str(folder), "NUMBA_ENABLE_CUDASIM": "0"}


class Array(np.ndarray):
    downloads = 0

    @property
    def __cuda_array_interface__(self):
        return self.__array_interface__

    def get(self):
        Array.downloads += 1
        return np.array(self)


class Driver:
    """Stands in for CuPy from now on. Each of `launches` is a grid, a block, a stream and words."""

    def __init__(self):
        self.library, self.launches, self.words = ctypes.CDLL("libcuda.so.1"), [], 0
        self.stream = types.SimpleNamespace(ptr=0)
        self.cupy = sys.modules["cupy"] = types.ModuleType("cupy")
        for name in ("array", "asarray", "empty", "zeros"):
            setattr(self.cupy, name, self._on_device(getattr(np, name)))
        runtime = types.SimpleNamespace(getDeviceCount=lambda: 1)
        cuda = types.SimpleNamespace(runtime=runtime, get_current_stream=lambda: self.stream)
        vars(self.cupy).update(ndarray=Array, cuda=cuda)

    @staticmethod
    def _on_device(function):
        return lambda *arguments, **keywords: function(*arguments, **keywords).view(Array)

    def count(self, name):
        return ctypes.c_long.in_dll(self.library, name).value

    def record(self):
        """From now on, with as many parameters as `words` says."""

        @ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(ctypes.POINTER(ctypes.c_int64)))
        def hook(config, parameters):
            *sizes, _, stream = struct.unpack("7I4xQ", ctypes.string_at(config, 40))
            words = [parameters[at][0] for at in range(self.words)]
            self.launches.append((tuple(sizes[:3]), tuple(sizes[3:]), stream, words))

        self._hook = hook
        address = ctypes.cast(hook, ctypes.c_void_p).value
        ctypes.c_void_p.in_dll(self.library, "on_launch").value = address
