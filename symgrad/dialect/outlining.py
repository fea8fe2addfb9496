"""Traces a long function once for a whole kernel, which then calls it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from symgrad.dialect.building import builder, ir, writing_to
from symgrad.dialect.value import Value

_SHORT = 24  # In instructions.


def _defined(function: Callable[..., Value], operands: tuple[Value, ...]) -> Callable[..., Value]:
    module, kinds = builder().module, [item.raw.type for item in operands]
    made = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), kinds), "trial")

    def traced(target: ir.Function) -> Value:
        with writing_to(ir.IRBuilder(target.append_basic_block())):
            result = function(*map(Value.like, operands, target.args))
            builder().ret(result.raw)
        return result

    model = traced(made)
    if sum(len(block.instructions) for block in made.blocks) < _SHORT:
        return function
    made = ir.Function(module, ir.FunctionType(model.raw.type, kinds), module.get_unique_name("f"))
    made.linkage = "internal"
    made.attributes.add("noinline")
    traced(made)
    return lambda *items: model.like(builder().call(made, [item.raw for item in items]))


def outlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """The result serves one module. A call with a constant is inlined, since that may simplify."""
    versions: dict[object, Callable[..., Value]] = {}

    def call(*operands: Any) -> Any:
        if not all(isinstance(x, Value) and not isinstance(x.raw, ir.Constant) for x in operands):
            return function(*operands)
        if (key := tuple((item.dtype, item.lanes) for item in operands)) not in versions:
            versions[key] = _defined(function, operands)
        return versions[key](*operands)

    return call
