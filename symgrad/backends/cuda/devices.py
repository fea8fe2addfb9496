"""Where kernels run: a GPU, or Numba's simulator with NumPy in CuPy's place."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import re
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

import numpy as np

from symgrad.backends.cuda import vocabulary
from symgrad.core.critical_sections import critical_section
from symgrad.ir.routines import DeviceArray
from symgrad.ops.linalg.triangular import SolveTriangular

Launcher = Callable[..., None]  # Takes the count of blocks, and then the kernel's arguments.


def defined(source: str, scope: dict[str, Any]) -> dict[str, Any]:
    scope = {"__name__": "generated", **scope}
    exec(source, scope)
    return scope


class Device:
    """`xp` is the module of the device's arrays. A block has `threads` threads, a power of 2."""

    xp: ModuleType
    threads = 256

    def __init__(self) -> None:
        self.launcher = functools.cache(self.compile)

    def compile(self, source: str) -> Launcher:
        raise NotImplementedError

    def holds(self, value: object) -> bool:
        """Whether it is an array of some library that is on the device already."""
        return hasattr(value, "__cuda_array_interface__")

    def upload(self, array: np.ndarray) -> DeviceArray:
        return self.xp.array(array)

    def download(self, array: DeviceArray) -> np.ndarray:
        return np.array(array)

    def handle(self, flat: DeviceArray) -> object:
        """What a launch takes for a flat array."""
        return flat

    def raising_linalg_errors(self) -> AbstractContextManager[object]:
        return contextlib.nullcontext()

    def lu_factor(self, a: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        """The factors of one matrix, and the row that each row was swapped with."""
        from scipy.linalg import lu_factor

        factors, swaps = lu_factor(self.download(a), check_finite=False)
        return self.upload(factors), self.upload(swaps)

    def solve_triangular(
        self, a: DeviceArray, b: DeviceArray, lower: bool, unit_diagonal: bool
    ) -> DeviceArray:
        """Of two matrices, or two equal stacks. Unlike SciPy's, it divides by a zero pivot."""
        op = SolveTriangular(lower, unit_diagonal)
        return self.upload(op.compute(self.download(a), self.download(b)))


def gpu_scope() -> dict[str, Any]:
    """The names of kernel source, for Numba's CUDA target. This needs no driver."""
    # numba-cuda 0.30 looks this name up, which NumPy 2.5 has dropped.
    vars(np).setdefault("row_stack", np.vstack)
    from numba import cuda
    from numba.cuda import types
    from numba.cuda.extending import intrinsic

    names = vocabulary.for_numba(intrinsic, types, on_gpu=True)
    return names | {"cuda": cuda, "device_function": cuda.jit(device=True, inline="always")}


class Gpu(Device):
    def __init__(self) -> None:
        super().__init__()
        try:
            self.xp = importlib.import_module("cupy")
            importlib.import_module("numba_cuda")
        except ImportError as error:
            raise RuntimeError(
                f'device="cuda" needs a GPU and the cuda extra, but {error.name} is not installed: '
                "run pip install '.[cuda]' in symgrad's folder"
            ) from error
        try:
            self.xp.cuda.runtime.getDeviceCount()
        except RuntimeError as error:
            raise RuntimeError(
                f'device="cuda" found no GPU with a working CUDA driver: {error}'
            ) from None
        self.scope = gpu_scope()
        self.cuda = self.scope["cuda"]
        self.cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False  # Small arrays take few blocks.
        self.stream_at = functools.lru_cache(16)(self.cuda.external_stream)

    def compile(self, source: str) -> Launcher:
        # Numba must leave registers for a whole block. Its default of link-time optimisation has
        # nothing to link here, and would bypass the PTX that the tests check.
        jit = self.cuda.jit(launch_bounds=self.threads, lto=False)
        kernel = jit(defined(source, self.scope)["kernel"])

        def launch(blocks: int, *arguments: object) -> None:
            # Kernels must queue with CuPy's work, on whichever stream the caller has chosen.
            address = self.xp.cuda.get_current_stream().ptr
            kernel[blocks, self.threads, address and self.stream_at(address)](*arguments)

        return launch

    def download(self, array: DeviceArray) -> np.ndarray:
        return array.get()  # type: ignore[attr-defined]

    def raising_linalg_errors(self) -> AbstractContextManager[object]:
        import cupyx

        return cupyx.errstate(linalg="raise")

    def lu_factor(self, a: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        from cupyx.scipy.linalg import lu_factor

        return lu_factor(a, check_finite=False)

    def solve_triangular(
        self, a: DeviceArray, b: DeviceArray, lower: bool, unit_diagonal: bool
    ) -> DeviceArray:
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(a, b, lower=lower, unit_diagonal=unit_diagonal)

    def handle(self, flat: DeviceArray) -> object:
        # All work is on one stream, so nothing has to be waited for.
        return self.cuda.as_cuda_array(
            flat if flat.size else self.xp.empty(1, flat.dtype), sync=False
        )


_QUIETLY = """
def quietly(*arguments):
    with numpy.errstate(all="ignore"):
        kernel(*arguments)
"""


class Simulator(Device):
    xp = np
    threads = 4  # Each is a Python thread.

    def __init__(self) -> None:
        super().__init__()
        from numba import cuda

        self.cuda, self.lock = cuda, threading.RLock()
        lock = threading.Lock()
        names = {"cuda": cuda, "device_function": lambda function: function, "lock": lock}
        self.scope = vocabulary.for_simulator(lock) | names

    def compile(self, source: str) -> Launcher:
        # The simulator's threads race to make a shared array, and may each get their own.
        source = re.sub(r"\w+ = cuda\.shared\.array", r"with lock: \g<0>", source)
        kernel = self.cuda.jit(defined(source + _QUIETLY, self.scope)["quietly"])

        def launch(blocks: int, *arguments: object) -> None:
            with self.lock:  # The simulator keeps its state in globals.
                kernel[blocks, self.threads](*arguments)

        return launch


@functools.cache
@critical_section()
def current() -> Device:
    return Simulator() if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1" else Gpu()
