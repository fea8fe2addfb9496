"""Numba, set up to compile the kernel dialect to LLVM. Every use of its private API is here.

Numba reads the bytecode, infers the types and lowers the control flow. The contexts below are ours,
as those of `numba.cuda` are its own, for two reasons: its usual arithmetic widens int8 and float32
and has no vectors, and loading its NumPy support takes longer than compiling most graphs.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir
from numba.core import base, bytecode, callconv, funcdesc, interpreter, lowering, postproc, types
from numba.core import ir as numba_ir
from numba.core.compiler import Flags
from numba.core.compiler_lock import global_compiler_lock
from numba.core.datamodel import models, register_default
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import type_inference_stage
from numba.core.typing import Signature, signature
from numba.core.typing import context as typing_context

from symgrad.dialect.bodies import Body
from symgrad.dialect.building import builder, llvm_type, writing_to
from symgrad.dialect.memory import Pointer, range_state
from symgrad.dialect.primitives import convert, where
from symgrad.dialect.source import Compiled, Parameters
from symgrad.dialect.value import Value, as_value


class _Step(NamedTuple):
    """What the next iteration of a `for` loop is, and whether there is one."""

    item: Value
    exists: Value


def _advance(state: Pointer) -> _Step:
    item, stop, step = state[0], state[1], state[2]
    state[0] = item + step
    return _Step(item, where(step > 0, item < stop, item > stop))


_Callee: TypeAlias = Compiled | Callable[..., object]
_BINARY = "add sub mul truediv floordiv mod and or xor lshift rshift".split()
_PLAIN = "lt le gt ge eq ne neg invert getitem setitem".split()
# What Python's own syntax means, by the key that Numba knows it by.
_SYNTAX: dict[object, Callable[..., Any]] = {
    **{vars(operator)[f"__{name}__"]: vars(operator)[f"__{name}__"] for name in _BINARY + _PLAIN},
    **{vars(operator)[f"__i{name}__"]: vars(operator)[f"__{name}__"] for name in _BINARY},
    bool: lambda value: convert(value, "bool"),
    operator.not_: lambda value: ~convert(value, "bool"),
    range: range_state,
    "getiter": lambda state: state,
    "iternext": _advance,
    "static_getitem": operator.getitem,
}


_ENDINGS = {
    "range": types.CPointer(types.int64),
    "bool": types.boolean,
    "int64": types.int64,
    None: types.none,
}


class _Vector(types.Type):
    def __init__(self, dtype: str, lanes: int) -> None:
        self.item, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


class _Static(types.Dummy):
    """A function or a dtype: known at compile time, and nothing at run time."""

    def __init__(self, content: Any) -> None:
        self.content = content
        super().__init__(getattr(content, "__name__", repr(content)))

    @property
    def key(self) -> object:
        return self.content

    def get_call_type(self, _: object, arguments: Sequence[types.Type], __: object) -> Signature:
        return _signature(self.content, tuple(arguments))


@register_default(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, kind: _Vector) -> None:
        super().__init__(manager, kind, llvm_type(kind.item, kind.lanes))


register_default(_Static)(models.OpaqueModel)


def _scalar_type(dtype: str) -> types.Type:
    return types.boolean if dtype == "bool" else getattr(types, dtype)


def _type_of(result: object) -> types.Type:
    if result is None:
        return types.none
    if isinstance(result, _Step):
        return types.Pair(types.int64, types.boolean)
    if isinstance(result, tuple | list):
        return types.BaseTuple.from_types([_type_of(item) for item in result])
    if isinstance(result, Pointer):
        return types.CPointer(_scalar_type(result.dtype))
    if isinstance(result, Value):
        return _Vector(result.dtype, result.lanes) if result.lanes else _scalar_type(result.dtype)
    if isinstance(result, bool | int):
        return types.literal(result)
    return types.float64 if isinstance(result, float) else _Static(result)


def _wrap(kind: types.Type, raw: ir.Value) -> Any:
    """What a traced function receives for a Numba value."""
    if isinstance(kind, _Static):
        return kind.content
    if isinstance(kind, types.Literal):
        return kind.literal_value
    if isinstance(kind, types.BaseTuple):
        return tuple(_wrap(item, builder().extract_value(raw, at)) for at, item in enumerate(kind))
    if isinstance(kind, types.CPointer):
        return Pointer(raw, kind.dtype.name)
    if isinstance(kind, _Vector):
        return Value(raw, kind.item, kind.lanes)
    return None if kind is types.none else Value(raw, kind.name)


def _unwrap(result: object) -> ir.Value:
    if isinstance(result, _Step):
        pair = _target.make_helper(builder(), _type_of(result))
        pair.first, pair.second = result.item.raw, result.exists.raw
        return pair._getvalue()
    if isinstance(result, tuple | list):
        return _target.make_tuple(builder(), _type_of(result), [_unwrap(item) for item in result])
    if isinstance(result, Value | Pointer):
        return result.raw
    return as_value(result).raw if isinstance(result, int | float) else _target.get_dummy_value()


def _trace(callee: _Callee, kinds: Sequence[types.Type], raws: Sequence[ir.Value]) -> object:
    if isinstance(callee, Compiled):
        return _call_compiled(callee, kinds, raws)
    return callee(*map(_wrap, kinds, raws))


@functools.cache
def _signature(callee: _Callee, kinds: tuple[types.Type, ...]) -> Signature:
    if isinstance(callee, Compiled):
        return signature(_infer(callee, kinds)[2], *kinds)
    if isinstance(callee, Body):
        return signature(_ENDINGS[callee.ending], *kinds)
    if getattr(callee, "__annotations__", {}).get("return", ...) in (None, "None"):
        return signature(types.none, *kinds)
    # The type of a traced function's result is found by tracing it into a module that is dropped.
    shape = ir.FunctionType(ir.VoidType(), [_target.get_value_type(kind) for kind in kinds])
    function = ir.Function(ir.Module(), shape, "trial")
    with writing_to(ir.IRBuilder(function.append_basic_block())):
        return signature(_type_of(_trace(callee, kinds, function.args)), *kinds)


class _Typing(typing_context.BaseContext):
    def refresh(self) -> None:
        """There are no registries to load."""

    def resolve_value_type(self, value: object) -> types.Type:
        if callable(value) or isinstance(value, Compiled | ModuleType):
            return _Static(_SYNTAX.get(value, value))
        return super().resolve_value_type(value)

    def resolve_function_type(
        self, function: object, arguments: Sequence[types.Type], _: object
    ) -> Signature:
        return _signature(_callee(function), tuple(arguments))

    def resolve_static_getitem(self, value: types.Type, index: int) -> Signature:
        return _signature(operator.getitem, (value, types.literal(index)))


def _callee(function: object) -> _Callee:
    return function.content if isinstance(function, _Static) else _SYNTAX[function]


class _Target(base.BaseContext):
    enable_nrt = False
    module: ir.Module
    defined: dict[tuple[Compiled, tuple[types.Type, ...]], ir.Function]

    @functools.cached_property
    def call_conv(self) -> callconv.MinimalCallConv:
        return callconv.MinimalCallConv(self)

    def get_abi_sizeof(self, _: object) -> int:
        """Only debug information asks, and there is none."""
        return 0

    def codegen(self) -> None:
        """Machine code is made elsewhere."""

    def create_module(self, name: str) -> ir.Module:
        return self.module

    def get_function(
        self, function: object, called: Signature, _firstcall: bool = True
    ) -> Callable[..., ir.Value]:
        callee = _callee(function)

        def emit(
            target: ir.IRBuilder, raws: Sequence[ir.Value], *_: object, **__: object
        ) -> ir.Value:
            with writing_to(target):
                return _unwrap(_trace(callee, called.args, raws))

        return emit

    def get_constant_generic(self, target: ir.IRBuilder, kind: types.Type, value: Any) -> ir.Value:
        if isinstance(kind, types.Number | types.Boolean):
            return ir.Constant(self.get_value_type(kind), value)
        if isinstance(kind, types.BaseTuple):
            items = map(functools.partial(self.get_constant_generic, target), kind, value)
            return self.make_tuple(target, kind, list(items))
        return self.get_dummy_value()

    def cast(
        self, target: ir.IRBuilder, raw: ir.Value, source: types.Type, result: types.Type
    ) -> ir.Value:
        if types.unliteral(source) == types.unliteral(result):
            return raw
        if isinstance(source, types.BaseTuple):
            items = [
                self.cast(target, target.extract_value(raw, index), *kinds)
                for index, kinds in enumerate(zip(source, result, strict=True))
            ]
            return self.make_tuple(target, result, items)
        if result != types.boolean:
            raise TypeError(f"a name holds both a {source} and a {result}")
        with writing_to(target):
            return convert(_wrap(source, raw), "bool").raw


class _Lower(lowering.Lower):
    def incref(self, *_: object) -> None:
        """Nothing in the dialect is counted."""

    decref = incref


_typing = _Typing()
_target = _Target(_typing, "cpu")


def _fold_attributes(body: numba_ir.FunctionIR) -> None:
    """An attribute of a global class or module, such as `Letter.UPPER`, becomes a global itself."""
    for block in body.blocks.values():
        known: dict[str, object] = {}
        for statement in block.find_insts(numba_ir.Assign):
            value = statement.value
            if getattr(value, "op", None) == "getattr" and value.value.name in known:
                item = getattr(known[value.value.name], value.attr)
                statement.value = value = numba_ir.Global(value.attr, item, value.loc)
            if isinstance(value, numba_ir.Global) and statement.target.is_temp:
                known[statement.target.name] = value.value


@functools.lru_cache(maxsize=64)
def _infer(
    callee: Compiled, kinds: tuple[types.Type, ...]
) -> tuple[numba_ir.FunctionIR, dict[str, types.Type], types.Type, dict[object, Signature]]:
    identity = bytecode.FunctionIdentity.from_function(callee.function)
    body = interpreter.Interpreter(identity).interpret(bytecode.ByteCode(identity))
    _fold_attributes(body)
    postproc.PostProcessor(body).run()
    typemap, result, calls, _ = type_inference_stage(_typing, _target, body, kinds, None)
    return body, typemap, result, calls


def _part_name(*_: object, **__: object) -> str:
    return f"part{len(_target.defined)}"


def _call_compiled(callee: Compiled, kinds: Sequence[types.Type], raws: Sequence[ir.Value]) -> Any:
    body, typemap, result, calls = _infer(callee, tuple(kinds))
    key = callee, tuple(kinds)
    if key not in _target.defined:
        description = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            body, typemap, result, calls, _part_name, inline=False, noalias=False, abi_tags=()
        )
        lower = _Lower(_target, _Library(), description, body)
        _target.defined[key] = _target.declare_function(_target.module, description)
        lower.lower_normal_function(description)
        lower.function.linkage = "internal"
        if not callee.may_inline:
            lower.function.attributes.add("noinline")
    _, raw = _target.call_conv.call_function(builder(), _target.defined[key], result, kinds, raws)
    return _wrap(result, raw)


class _Library:
    def create_ir_module(self, _: str) -> ir.Module:
        return _target.module


def _parameter_type(name: str | int) -> types.Type:
    if isinstance(name, int):
        return types.literal(name)
    return types.CPointer(_scalar_type(name[:-1])) if name.endswith("*") else _scalar_type(name)


def to_llvm(entry: Compiled, parameters: Parameters) -> str:
    """LLVM source of a C function, `entry`, that takes words and returns one."""
    kinds = list(map(_parameter_type, parameters))
    with global_compiler_lock, ConfigStack().enter(Flags()):
        _target.module, _target.defined = ir.Module(), {}
        shape = ir.FunctionType(ir.IntType(64), [_target.get_value_type(kind) for kind in kinds])
        function = ir.Function(_target.module, shape, "entry")
        with writing_to(ir.IRBuilder(function.append_basic_block())):
            builder().ret(as_value(_call_compiled(entry, kinds, function.args)).raw)
        return str(_target.module)
