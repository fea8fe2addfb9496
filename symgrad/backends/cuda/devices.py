"""Where kernels run: a GPU, or Numba's simulator with NumPy in CuPy's place."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from symgrad.backends.cuda import vocabulary
from symgrad.backends.cuda.compiler import Dtypes, cubin, defined
from symgrad.core.critical_sections import critical_section
from symgrad.ir.routines import DeviceArray
from symgrad.ops.linalg.triangular import SolveTriangular

# Takes the count of blocks, the result of `Device.stream`, and the kernel's arguments.
Launcher: TypeAlias = Callable[[int, Any, Sequence[Any]], None]
_LEAST_CAPABILITY = 7, 5  # CUDA 13 compiles for no older card.


class Device:
    """`xp` is the module of the device's arrays. A block has `threads` threads, a power of 2."""

    xp: ModuleType
    threads = 256
    array_type: type | None = None  # Its own, unless the host has the same.

    def __init__(self) -> None:
        self.launcher = functools.cache(self.compile)

    def compile(self, source: str, dtypes: Dtypes) -> Launcher:
        raise NotImplementedError

    def holds(self, value: object) -> bool:
        """Whether it is an array of some library that is on the device already."""
        return hasattr(value, "__cuda_array_interface__")

    def upload(self, array: np.ndarray) -> DeviceArray:
        """Flat, since CuPy fills an array that has no axes, and a fill loses the sign of a zero."""
        return self.xp.array(array.reshape(-1)).reshape(array.shape)

    def download(self, array: DeviceArray) -> np.ndarray:
        return np.array(array)

    def stream(self) -> object:
        """Where this thread's launches go."""
        return None

    def handle(self, array: DeviceArray, dtype: str) -> object:
        """What a launch takes for a contiguous array."""
        return array.reshape(-1).view(dtype)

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


class Gpu(Device):
    def __init__(self) -> None:
        super().__init__()
        try:
            self.xp = importlib.import_module("cupy")
            importlib.import_module("numba_cuda")
            self.core = importlib.import_module("cuda.core")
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
        self.card, self.array_type = self.core.Device(), self.xp.ndarray
        major, minor = self.capability = tuple(self.card.compute_capability)
        if self.capability < _LEAST_CAPABILITY:
            raise RuntimeError(
                f'device="cuda" needs compute capability 7.5 or more, but {self.card.name} has '
                f"{major}.{minor}"
            )
        self._threads = threading.local()
        self._stream_at = functools.lru_cache(16)(self.core.Stream.from_handle)
        self._grid = functools.lru_cache(4096)(
            lambda blocks: self.core.LaunchConfig(grid=blocks, block=self.threads)
        )

    def stream(self) -> object:
        """Kernels must queue with CuPy's work, on whichever stream the caller has chosen."""
        if not hasattr(self._threads, "has_context"):
            self.card.set_current()
            self._threads.has_context = True
        return self._stream_at(self.xp.cuda.get_current_stream().ptr)

    def compile(self, source: str, dtypes: Dtypes) -> Launcher:
        entry, code = cubin(source, dtypes, self.capability, self.threads)
        kernel = self.core.ObjectCode.from_cubin(code).get_kernel(entry)
        launch, grid = self.core.launch, self._grid
        return lambda blocks, stream, words: launch(stream, grid(blocks), kernel, *words)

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

    def handle(self, array: DeviceArray, dtype: str) -> object:
        return array.__cuda_array_interface__["data"][0]  # type: ignore[attr-defined]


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

    def compile(self, source: str, dtypes: Dtypes) -> Launcher:
        # The simulator's threads race to make a shared array, and may each get their own.
        source = re.sub(r"\w+ = cuda\.shared\.array", r"with lock: \g<0>", source)
        kernel = self.cuda.jit(defined(source + _QUIETLY, self.scope)["quietly"])

        def launch(blocks: int, _: object, arguments: Sequence[object]) -> None:
            with self.lock:  # The simulator keeps its state in globals.
                kernel[blocks, self.threads](*arguments)

        return launch


@functools.cache
@critical_section()
def current() -> Device:
    return Simulator() if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1" else Gpu()
