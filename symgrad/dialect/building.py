"""The LLVM function that traced code is writing to, and its raw types and calls."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from symgrad.core.critical_sections import LazyModule
from symgrad.core.types import is_float

if TYPE_CHECKING:
    from llvmlite import ir
else:  # Ops import their kernels, and a process that finds them in the cache never traces one.
    ir = LazyModule("llvmlite.ir")

# Compilation holds a process-wide lock, so one stack serves every thread.
_builders: list[tuple[ir.IRBuilder, bool]] = []


def builder() -> ir.IRBuilder:
    return _builders[-1][0]


def is_on_gpu() -> bool:
    return _builders[-1][1]


@contextmanager
def writing_to(target: ir.IRBuilder, on_gpu: bool = False) -> Iterator[None]:
    _builders.append((target, on_gpu))
    try:
        yield
    finally:
        _builders.pop()


@functools.cache
def llvm_type(dtype: str, lanes: int = 0) -> ir.Type:
    """The register type of a scalar, or of a vector if `lanes` is not 0."""
    if dtype == "bool":
        item = ir.IntType(1)
    elif is_float(dtype):
        item = ir.FloatType() if dtype == "float32" else ir.DoubleType()
    else:
        item = ir.IntType(8 * np.dtype(dtype).itemsize)
    return ir.VectorType(item, lanes) if lanes else item


def type_suffix(kind: ir.Type) -> str:
    """How the name of an overloaded LLVM intrinsic spells a type."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{type_suffix(kind.element)}"
    return "p0" if isinstance(kind, ir.PointerType) else kind.intrinsic_name


def call_symbol(name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic or a C function on raw LLVM values."""
    module = builder().module
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = module.globals.get(name) or ir.Function(module, kind, name)
    return builder().call(function, arguments)
