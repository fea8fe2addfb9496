"""The scalar functions that kernels call. They are the CPU's own, traced for one item at a time."""

from __future__ import annotations

import ctypes
import functools
import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numpy.typing import ArrayLike

from symgrad.dialect import primitives
from symgrad.dialect.building import llvm_type, writing_to
from symgrad.dialect.primitives import Dtype
from symgrad.dialect.source import SCALAR_FUNCTIONS
from symgrad.dialect.value import Value

_Traced: TypeAlias = Callable[..., Value]
_FUNCTIONS: dict[str, _Traced] = {
    **SCALAR_FUNCTIONS,
    **{name: item for name, item in vars(primitives).items() if isinstance(item, Dtype)},
    "where": primitives.where,
    "widened": primitives.widened,
}
_CONSTANTS = {"inf": math.inf, "nan": math.nan, "numpy": np}
# Numba reads an intrinsic's parameters from its signature, which cannot be open-ended.
_WITH_ARITY: dict[int, Callable[[Any], Any]] = {
    1: lambda rule: lambda _, a: rule(a),
    2: lambda rule: lambda _, a, b: rule(a, b),
    3: lambda rule: lambda _, a, b, c: rule(a, b, c),
    4: lambda rule: lambda _, a, b, c, d: rule(a, b, c, d),
    5: lambda rule: lambda _, a, b, c, d, e: rule(a, b, c, d, e),
    6: lambda rule: lambda _, a, b, c, d, e, f: rule(a, b, c, d, e, f),
}


def _arity(function: _Traced) -> int:
    return getattr(function, "arity", None) or len(inspect.signature(function).parameters)


def _traced(function: _Traced, dtypes: tuple[str, ...]) -> tuple[ir.IRBuilder, Value]:
    """The function's instructions in a module of their own, on operands given by address."""
    parameters = [llvm_type(dtype).as_pointer() for dtype in dtypes] + [ir.IntType(8).as_pointer()]
    entry = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), parameters), "entry")
    with writing_to(builder := ir.IRBuilder(entry.append_basic_block())):
        pairs = zip(entry.args, dtypes, strict=False)
        return builder, function(*(Value(builder.load(at), dtype) for at, dtype in pairs))


def for_numba(
    intrinsic: Callable[..., object], types: ModuleType, on_gpu: bool
) -> dict[str, object]:
    """The vocabulary as intrinsics of one of Numba's targets."""

    def as_intrinsic(name: str, function: _Traced) -> object:
        def rule(*kinds: Any) -> Any:
            kinds = tuple(map(types.unliteral, kinds))
            dtypes = tuple(kind.name for kind in kinds)
            result = _traced(function, dtypes)[1].dtype

            def emit(
                _: object, builder: ir.IRBuilder, __: object, raws: Sequence[ir.Value]
            ) -> ir.Value:
                with writing_to(builder, on_gpu):
                    return function(*map(Value, raws, dtypes)).raw

            return getattr(types, result.replace("bool", "boolean"))(*kinds), emit

        typer = _WITH_ARITY[_arity(function)](rule)
        typer.__name__ = typer.__qualname__ = name
        return intrinsic(typer)

    return _CONSTANTS | {name: as_intrinsic(name, item) for name, item in _FUNCTIONS.items()}


@functools.cache
def _native(name: str, dtypes: tuple[np.dtype, ...]) -> tuple[Callable[..., None], str]:
    from symgrad.backends.cpu.runtime import loader, machine_code

    builder, result = _traced(_FUNCTIONS[name], tuple(dtype.name for dtype in dtypes))
    raw = builder.zext(result.raw, ir.IntType(8)) if result.dtype == "bool" else result.raw
    builder.store(raw, builder.bitcast(builder.function.args[-1], raw.type.as_pointer()))
    builder.ret_void()
    address = loader.load(machine_code.object_code(str(builder.module)))
    return ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * (len(dtypes) + 1))(address), result.dtype


def for_simulator(lock: AbstractContextManager[object]) -> dict[str, object]:
    """The vocabulary as functions of NumPy scalars, which run the same instructions on the CPU."""

    def call(name: str, *operands: ArrayLike) -> np.generic:
        items = [item if isinstance(item, np.generic) else np.array(item)[()] for item in operands]
        with lock:
            function, dtype = _native(name, tuple(item.dtype for item in items))
        function(*[item.tobytes() for item in items], result := (ctypes.c_int64 * 1)())
        return np.frombuffer(bytes(result), dtype)[0]

    return _CONSTANTS | {name: functools.partial(call, name) for name in _FUNCTIONS}
