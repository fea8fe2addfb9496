"""The functions of the runtime: the VM and the thread pool, which launch kernels.

Every first compilation waits for them. They are traced whole, and need nothing of Numba, so LLVM
compiles them while Numba is still being imported.
"""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from symgrad.dialect.building import builder, ir, llvm_type, writing_to
from symgrad.dialect.memory import Pointer
from symgrad.dialect.source import Parameters
from symgrad.dialect.tracing import Tracer
from symgrad.dialect.value import Integer, Value, as_value

_Function = TypeVar("_Function", bound=Callable[..., object])


@functools.cache
def _definitions(path: str) -> dict[str, ast.FunctionDef]:
    with open(path, "rb") as file:
        return {x.name: x for x in ast.parse(file.read()).body if isinstance(x, ast.FunctionDef)}


class RuntimeFunction:
    """It takes words and pointers to words, and returns a word."""

    def __init__(self, function: Callable[..., object], may_inline: bool) -> None:
        self.function, self.may_inline = function, may_inline

    def _define(self, module: ir.Module, name: str, are_pointers: Sequence[bool]) -> ir.Function:
        word, source = llvm_type("int64"), inspect.getfile(self.function)
        kinds = [word.as_pointer() if is_pointer else word for is_pointer in are_pointers]
        made = ir.Function(module, ir.FunctionType(word, kinds), name)
        definition = _definitions(source)[self.function.__name__]
        tracer, names = Tracer(self.function.__globals__), [x.arg for x in definition.args.args]
        body = tracer.block(definition.body, names)
        with writing_to(ir.IRBuilder(made.append_basic_block())):
            for key, raw, is_pointer in zip(names, made.args, are_pointers, strict=True):
                tracer.variables[key] = (Pointer if is_pointer else Value)(raw, "int64")
            body()
            builder().unreachable()
        return made

    def __call__(self, *arguments: Integer | Pointer) -> Value:
        module, name = builder().module, self.function.__name__
        values = [item if isinstance(item, Pointer) else as_value(item) for item in arguments]
        if name not in module.globals:
            made = self._define(module, name, [isinstance(item, Pointer) for item in values])
            made.linkage = "internal"
            if not self.may_inline:
                made.attributes.add("noinline")
        return Value(builder().call(module.globals[name], [item.raw for item in values]), "int64")

    def to_llvm(self, parameters: Parameters) -> str:
        """LLVM source, in which this is `entry`."""
        self._define(module := ir.Module(), "entry", [item == "int64*" for item in parameters])
        return str(module)


def runtime_function(function: _Function) -> _Function:
    made: Any = RuntimeFunction(function, may_inline=True)
    return made


def runtime_subroutine(function: _Function) -> _Function:
    """One that is kept out of its callers."""
    made: Any = RuntimeFunction(function, may_inline=False)
    return made
