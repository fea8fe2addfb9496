"""symgrad, in its default mode."""

from collections.abc import Callable
from typing import Any

import symgrad.tensor
from benchmarks import rehearsal
from benchmarks.programs.symbolic import build_function
from benchmarks.workload import Workload


def build(
    workload: Workload, declare_shapes: bool = True, on_gpu: bool = False
) -> Callable[..., Any]:
    if on_gpu:
        gpu()  # A rehearsal's device must be in place first.
        return waiting(build_function(symgrad, workload, declare_shapes, device="cuda"))
    return build_function(symgrad, workload, declare_shapes)


def waiting(function: Callable[..., Any]) -> Callable[..., Any]:
    synchronize = gpu().xp.cuda.runtime.deviceSynchronize
    return lambda *arguments: (function(*arguments), synchronize())[0]


def gpu() -> Any:
    from symgrad.backends.cuda import devices  # A start on the CPU must still pay for its imports.

    if rehearsal.is_on():
        rehearsal.install_device()
    return devices.current()


def upload(array: Any) -> Any:
    return gpu().upload(array)


def download(array: Any) -> Any:
    return gpu().download(array)
