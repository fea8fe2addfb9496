"""Runs Python statements on `Value` objects, so that their loops and branches are written too."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any, TypeAlias

from symgrad.dialect.building import builder
from symgrad.dialect.memory import Pointer
from symgrad.dialect.primitives import branch, convert, loop_while, where
from symgrad.dialect.value import Value, as_value

Step: TypeAlias = Callable[[], Any]  # Writes a statement, or writes an expression and gives it.


class Variables(dict[str, object]):
    """A function's variables. One that several assignments can reach is kept on the stack."""

    def __init__(self) -> None:
        super().__init__()
        self.on_stack: set[str] = set()

    def __getitem__(self, name: str) -> object:
        item = super().__getitem__(name)
        if name not in self.on_stack:
            return item
        assert isinstance(item, Value | Pointer)
        return item.like(builder().load(item.raw))

    def __setitem__(self, name: str, item: Any) -> None:
        if name in self.on_stack:
            value = item if isinstance(item, Pointer) else as_value(item)
            if isinstance(earlier := self.get(name), Value | Pointer):
                address = earlier.raw
            else:
                with builder().goto_entry_block():
                    address = builder().alloca(value.raw.type)
            builder().store(value.raw, address)
            item = value.like(address)
        super().__setitem__(name, item)


class Tracer:
    """Turns one function's statements into steps. None may run until all have been made.

    Loops have no `break`. `and`, `or` and `not` stand only in conditions.
    """

    def __init__(self, scope: dict[str, Any]) -> None:
        self.scope, self.variables = {**scope, "range": _bounds}, Variables()
        self._assigned: set[str] = set()
        self._visible: list[set[str]] = []  # What is assigned in each block around this point.

    def enter(self, names: Sequence[str]) -> None:
        """Starts a block, in which these names have values."""
        self._visible.append(set())
        self._assign(names)

    def leave(self) -> None:
        self._visible.pop()

    def _assign(self, names: Sequence[str]) -> None:
        for block in self._visible[:-1]:
            self.variables.on_stack.update(block.intersection(names))
        self._visible[-1].update(names)
        self._assigned.update(names)

    def _step(self, code: CodeType) -> Step:
        for name in self._assigned.intersection(code.co_names):
            if not any(name in block for block in self._visible):
                self.variables.on_stack.add(name)
        return functools.partial(eval, code, self.scope, self.variables)

    def expression(self, node: ast.expr) -> Step:
        return self._step(compile(ast.Expression(node), "<kernel>", "eval"))

    def _condition(self, node: ast.expr) -> Step:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                inner = self._condition(operand)
                return lambda: ~inner()
            case ast.BoolOp(op, operands):
                joined = functools.partial(_short_circuit, isinstance(op, ast.And))
                return functools.reduce(joined, map(self._condition, operands))
        value = self.expression(node)
        return lambda: convert(value(), "bool")

    def statement(self, node: ast.stmt) -> Step:
        match node:
            case ast.For(ast.Name(counter), bounds, inner):
                parts = self.expression(bounds), self.block(inner, [counter])
                return functools.partial(self._for, counter, *parts)
            case ast.While(test, inner):
                holds, body = self._condition(test), self.block(inner)
                return lambda: loop_while(holds, lambda: body() or [], [])
            case ast.If(test, if_true, if_false):
                holds, sides = self._condition(test), (self.block(if_true), self.block(if_false))
                return lambda: branch(holds(), *sides)
            case ast.Return(ast.expr() as result):
                return functools.partial(_return, self.expression(result))
            case ast.AugAssign(target) | ast.AnnAssign(target):
                self._assign(_names([target]))
            case ast.Assign(targets):
                self._assign(_names(targets))
        return self._step(compile(ast.Module([node], []), "<kernel>", "exec"))

    def block(self, statements: Sequence[ast.stmt], names: Sequence[str] = ()) -> Step:
        self.enter(names)
        steps = list(map(self.statement, statements))
        self.leave()
        return functools.partial(_run, steps)

    def _for(self, counter: str, bounds: Step, body: Step) -> None:
        start, stop, stride = bounds()

        def advanced(index: Value) -> list[Value]:
            self.variables[counter] = index
            body()
            return [index + stride]

        def goes_on(index: Value) -> Value:
            if isinstance(stride, int):
                return index < stop if stride > 0 else index > stop
            return where(stride > 0, index < stop, index > stop)

        loop_while(goes_on, advanced, [as_value(start)])


def _bounds(*given: object) -> tuple[object, ...]:
    return (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]


def _names(targets: Sequence[ast.expr]) -> list[str]:
    parts = (part for item in targets for part in getattr(item, "elts", [item]))
    return [part.id for part in parts if isinstance(part, ast.Name)]


def _run(steps: Sequence[Step]) -> None:
    for step in steps:
        step()


def _short_circuit(is_and: bool, first: Step, second: Step) -> Step:
    sides = second, lambda: as_value(not is_and)
    return lambda: branch(first(), *(sides if is_and else sides[::-1]))


def _return(result: Step) -> None:
    """Of a word. What follows it goes into a block that nothing reaches."""
    builder().ret(convert(result(), "int64").raw)
    builder().position_at_end(builder().append_basic_block())
