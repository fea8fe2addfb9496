"""Makes each body in a kernel one intrinsic, so that Numba compiles only the loops around them.

A *body* is a run of plain statements and nests of loops. Numba reads, types and lowers every
operation by itself, which would be most of a compile. Run as Python on `Value` objects, the same
statements write the same instructions several times sooner. Numba lowers in the order of the
source, so a body finds the variables of those before it.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from symgrad.dialect.memory import Pointer, range_state
from symgrad.dialect.primitives import convert
from symgrad.dialect.tracing import Step, Tracer, Variables
from symgrad.dialect.value import Value

# What a body gives to Numba: a loop's range, a branch's condition, the kernel's status or nothing.
Ending: TypeAlias = Literal["range", "bool", "int64"] | None


class Body:
    """An intrinsic that assigns its arguments to `names`, and gives the result of its last step."""

    def __init__(
        self, steps: Sequence[Step], names: Sequence[str], ending: Ending, variables: Variables
    ) -> None:
        self.steps, self.names, self.ending, self.variables = steps, names, ending, variables

    def __call__(self, *arguments: Value | Pointer) -> Value | Pointer | None:
        for name, argument in zip(self.names, arguments, strict=True):
            self.variables[name] = argument
        result: Any = [step() for step in self.steps][-1]
        if self.ending == "range":
            return range_state(*result)
        return None if self.ending is None else convert(result, self.ending)


def _is_traced(statement: ast.stmt) -> bool:
    """Whether it holds no `return`, and no loop around several nests."""
    if isinstance(statement, ast.For | ast.If):
        inner = [*statement.body, *statement.orelse]
        nests = sum(isinstance(item, ast.For) for item in inner)
        return (isinstance(statement, ast.If) or nests < 2) and all(map(_is_traced, inner))
    return not isinstance(statement, ast.Return)


class _Splitter(Tracer):
    """Writes the source of a kernel's outer control flow, in which `bodies` stand for the rest."""

    def __init__(self, scope: dict[str, Any]) -> None:
        super().__init__(scope)
        self.bodies: dict[str, Body] = {}

    def _call(self, steps: Sequence[Step], names: Sequence[str], ending: Ending) -> str:
        self.bodies[name := f"body{len(self.bodies)}"] = Body(steps, names, ending, self.variables)
        return f"{name}({', '.join(names)})"

    def lines(self, block: list[ast.stmt], names: Sequence[str] = ()) -> list[str]:
        self.enter(names)
        lines: list[str] = []
        steps: list[Step] = []
        for statement in block:
            match statement:
                case _ if _is_traced(statement):
                    steps.append(self.statement(statement))
                    continue
                case ast.For(ast.Name(counter), bounds, inner):
                    call = self._call([*steps, self.expression(bounds)], names, "range")
                    lines += [f"for {counter} in {call}:", *self.lines(inner, [counter])]
                case ast.If(test, if_true, if_false):
                    call = self._call([*steps, self.expression(test)], names, "bool")
                    lines += [f"if {call}:", *self.lines(if_true)]
                    lines += ["else:", *self.lines(if_false)] if if_false else []
                case ast.Return(ast.expr() as status):
                    lines.append(
                        f"return {self._call([*steps, self.expression(status)], names, 'int64')}"
                    )
            steps, names = [], ()
        lines += [self._call(steps, names, None)] if steps else []
        self.leave()
        return [f" {line}" for line in lines]


def with_traced_bodies(source: str, scope: dict[str, object]) -> Callable[..., object]:
    """The function that `source` defines in that scope. It can be compiled once."""
    (kernel,) = ast.parse(source).body
    assert isinstance(kernel, ast.FunctionDef)
    splitter, names = _Splitter(scope), [item.arg for item in kernel.args.args]
    lines = [f"def kernel({', '.join(names)}):", *splitter.lines(kernel.body, names)]
    defined: dict[str, Any] = {"__name__": "generated", **splitter.bodies}
    exec("\n".join(lines), defined)
    return defined["kernel"]
