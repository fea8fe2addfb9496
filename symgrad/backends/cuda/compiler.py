"""From a kernel's source to a cubin. All that relies on Numba's way of passing arguments is here.

A kernel takes a pointer for each array and an int64 for each integer, so every parameter is one
word. Numba's own arrays would take seven.
"""

from __future__ import annotations

import functools
import importlib.metadata
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from symgrad.backends.cuda import vocabulary
from symgrad.core.critical_sections import critical_section
from symgrad.core.disk_cache import cached

Dtypes: TypeAlias = Sequence[str | None]  # Of a kernel's arguments. None is an integer.
Capability: TypeAlias = tuple[int, int]

MOST_PARAMETERS = 32764 // 8  # CUDA's limit, in words.
_ANY_LENGTH = 2**58  # No index is checked against it, but a slice is cut off there.


class Cubin(NamedTuple):
    entry: str
    code: bytes


def defined(source: str, scope: dict[str, Any]) -> dict[str, Any]:
    scope = {"__name__": "generated", **scope}
    exec(source, scope)
    return scope


def _as_array(_: object, pointer: Any) -> Any:
    """Atomic operations and slices need an array."""
    from numba.cuda import types

    kind = types.Array(pointer.dtype, 1, "C")

    def emit(context: Any, builder: Any, _: object, operands: Sequence[object]) -> object:
        array, word = context.make_array(kind)(context, builder), context.get_value_type(types.intp)
        step = word(context.get_abi_sizeof(context.get_data_type(pointer.dtype)))
        layout = {"shape": [word(_ANY_LENGTH)], "strides": [step], "itemsize": step}
        context.populate_array(array, data=operands[0], meminfo=None, **layout)
        return array._getvalue()

    return kind(pointer), emit


@functools.cache
def _scope() -> dict[str, Any]:
    """The names of kernel source, for Numba's CUDA target. This needs no driver."""
    # numba-cuda 0.30 looks this name up, which NumPy 2.5 has dropped.
    vars(np).setdefault("row_stack", np.vstack)
    from numba import cuda
    from numba.cuda import types
    from numba.cuda.extending import intrinsic

    names = vocabulary.for_numba(intrinsic, types, on_gpu=True)
    names |= {"cuda": cuda, "device_function": cuda.jit(device=True, inline="always")}
    return names | {"types": types, "as_array": intrinsic(_as_array)}


def _from_pointers(source: str, dtypes: Dtypes) -> str:
    head = re.search(r"def kernel\((.*)\):\n", source)
    assert head
    names = (name for name, dtype in zip(head[1].split(", "), dtypes, strict=False) if dtype)
    views = "".join(f"    {name} = as_array({name})\n" for name in names)
    return source[: head.end()] + views + source[head.end() :]


@critical_section()
def ptx(source: str, dtypes: Dtypes, capability: Capability, threads: int) -> str:
    scope = _scope()
    types, kernel = scope["types"], defined(_from_pointers(source, dtypes), scope)["kernel"]
    kinds = (
        types.CPointer(getattr(types, dtype.replace("bool", "boolean"))) if dtype else types.int64
        for dtype in dtypes
    )
    # The bound makes the assembler leave registers for a whole block.
    options = {"cc": capability, "launch_bounds": threads}
    return scope["cuda"].compile_ptx(kernel, types.void(*kinds), **options)[0]


def assembled(text: str, capability: Capability) -> tuple[Cubin, str]:
    """With the assembler's report. A driver may be too old for the PTX, but not for the cubin."""
    from cuda.bindings import nvjitlink

    options = ["-arch=sm_{}{}".format(*capability), "-Xptxas=-v", "-no-cache"]
    linker, data = nvjitlink.create(len(options), options), text.encode()
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, data, len(data), "kernel")
        nvjitlink.complete(linker)
        nvjitlink.get_info_log(linker, log := bytearray(nvjitlink.get_info_log_size(linker)))
        code = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, code)
    finally:
        nvjitlink.destroy(linker)
    (entry,) = re.findall(r"\.entry (\S+?)\(", text)
    return Cubin(entry, bytes(code)), log.decode()


@functools.cache
def _versions() -> object:
    from cuda.bindings import nvjitlink, nvvm

    return importlib.metadata.version("numba-cuda"), nvvm.version(), nvjitlink.version()


def cubin(source: str, dtypes: Dtypes, capability: Capability, threads: int) -> Cubin:
    if len(dtypes) > MOST_PARAMETERS:
        raise ValueError(
            f"a kernel needs {len(dtypes)} arguments, and CUDA takes {MOST_PARAMETERS}"
        )

    def build() -> bytes:
        (entry, code), _ = assembled(ptx(source, dtypes, capability, threads), capability)
        return f"{entry} ".encode() + code

    stored = cached(repr((source, dtypes, capability, threads, _versions())), build)
    entry, _, code = stored.partition(b" ")
    return Cubin(entry.decode(), code)
