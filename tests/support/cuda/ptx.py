"""Compiles a function's kernels as a GPU would have them, with no driver."""

import functools
import re

from symgrad.backends.cuda import devices
from symgrad.backends.cuda.executable import Launch
from symgrad.ir.expressions import Buffer

_scope = functools.cache(devices.gpu_scope)


def launches(function):
    return [step for step in function._runner.current.executable.steps if isinstance(step, Launch)]


def assembled(launch):
    """The PTX for sm_90, which must assemble with no spills."""
    from cuda.bindings import nvjitlink

    scope = _scope()
    from numba.cuda import types

    def kind(item):
        if isinstance(item, Buffer):
            return getattr(types, item.dtype.replace("bool", "boolean"))[::1]
        return types.int64[::1] if item == "errors" else types.int64

    ptx, _ = scope["cuda"].compile_ptx(
        devices.defined(launch.source, scope)["kernel"],
        types.void(*map(kind, launch.arguments)),
        cc=(9, 0),
        launch_bounds=devices.Device.threads,
    )
    linker = nvjitlink.create(3, ["-arch=sm_90", "-Xptxas=-v", "-no-cache"])
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx.encode(), len(ptx), "kernel")
        nvjitlink.complete(linker)
        nvjitlink.get_info_log(linker, log := bytearray(nvjitlink.get_info_log_size(linker)))
    finally:
        nvjitlink.destroy(linker)
    assert set(re.findall(r"(\d+) bytes spill", log.decode())) == {"0"}, log.decode()
    return ptx
