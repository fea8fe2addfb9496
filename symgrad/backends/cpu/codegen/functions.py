"""Generates `kernel(arguments, task, thread)`, which returns 0 or the number of a failure.

After all its tasks, a kernel with partial results is called once more, with task -1. One that
runs a strip of a loop leaves the loop's limit in the first argument.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from symgrad.backends.codegen import dtype_text, indented
from symgrad.backends.cpu.codegen.kernels import KernelGenerator, window_address, window_lines
from symgrad.backends.cpu.codegen.mapping import Mapping
from symgrad.backends.cpu.codegen.names import Names
from symgrad.backends.cpu.codegen.values import Values
from symgrad.core import sizes
from symgrad.core.shapes import Failure
from symgrad.core.sizes import Size, Symbol
from symgrad.ir.statements import Check, End, Let, Loop, Read, When


class Generated(NamedTuple):
    source: str
    arguments: list[Any]
    failures: list[Failure]
    reported: dict[Failure, list[Symbol]]  # The kernel's own symbols, left in its arguments.


def generated(parts: Sequence[Any]) -> Generated:
    """One function for a mapped kernel, for several that have one task each, or for a loop."""
    names = Names()
    reported: dict[Failure, list[Symbol]] = {}
    if isinstance(parts[0], Loop):
        body = _LoopGenerator(names, reported).lines(parts[0], parts[1:-1], parts[-1].stop)
    else:
        body = [line for part in parts for line in KernelGenerator(names, part).lines()]
    lines = ["def kernel(arguments, task, thread):", *indented([*names.header, *body, "return 0"])]
    return Generated("\n".join(lines) + "\n", list(names.arguments), names.failures, reported)


class _LoopGenerator:
    def __init__(self, names: Names, reported: dict[Failure, list[Symbol]]) -> None:
        self.names, self.reported = names, reported
        self.own: list[Symbol] = []

    def _with(self, size: Size, *templates: str) -> list[str]:
        values = Values(self.names)
        text = values.integer(size)
        return [*values.lines[0], *(template.format(text) for template in templates)]

    def lines(self, loop: Loop, body: Sequence[Any], stop: Size) -> list[str]:
        names, before, after = self.names, self._with(loop.limit, "arguments[0] = {}"), []
        start, end = map(
            Values(names).size, (loop.counter, sizes.minimum(loop.counter + loop.step, loop.limit))
        )
        # A scalar carry stays in a register, or each iteration would wait for a store and a load.
        scalars = [pair for pair in loop.carried if pair[0].size == 1]
        firsts = [window_address(names, old)[1] for old, _ in scalars]
        names.symbols[loop.counter.atom] = "iteration"
        for (old, new), first in zip(scalars, firsts, strict=True):
            lines, index = window_address(names, new)
            this, following = names.new("cell"), names.new("cell")
            names.cells[old], names.cells[new] = this, following
            before += [
                f"{cell} = on_stack({dtype_text(old.dtype)}, 1)" for cell in (this, following)
            ]
            before.append(f"{this}[0] = ({first})[0]")
            after += [*lines, f"({index})[0] = {this}[0] = {following}[0]"]
        blocks: list[list[str]] = [[]]
        for step in body:
            if isinstance(step, End):
                inner = blocks.pop()
                blocks[-1] += indented(inner)
            else:
                blocks[-1] += self._step(step)
                blocks += [[]] * isinstance(step, When)
        if stop != 0:
            after += self._with(
                stop, "if {} != 0:", "    arguments[0] = iteration + 1", "    return 0"
            )
        return [*before, f"for iteration in range({start}, {end}):", *indented(blocks[0] + after)]

    def _define(self, symbol: Symbol) -> str:
        self.names.symbols[symbol] = name = self.names.new("k")
        self.names.header.append(f"{name} = int64(0)")
        self.own.append(symbol)
        return name

    def _step(self, step: Any) -> list[str]:
        names = self.names
        if isinstance(step, Mapping):
            return KernelGenerator(names, step).lines()
        if isinstance(step, When):
            return self._with(step.condition, "if {} != 0:")
        if isinstance(step, Let):
            return self._with(step.size, f"{self._define(step.symbol.atom)} = {{}}")
        if isinstance(step, Read):
            lines = window_lines(names, [step.buffer])
            value = f"minimum({names.pointer(step.buffer)}[0], int64({sizes.LIMIT}))"
            return [
                *lines,
                f"{self._define(step.symbol.atom)} = maximum({value}, int64({-sizes.LIMIT}))",
            ]
        assert isinstance(step, Check) and step.failure
        names.failures.append(step.failure)
        shown = sizes.symbols_in(
            (step.failure.details, tuple(shape for _, shape in step.failure.operands))
        )
        self.reported[step.failure] = symbols = [symbol for symbol in self.own if symbol in shown]
        report = [
            f"    arguments[{at}] = {names.symbols[symbol]}" for at, symbol in enumerate(symbols)
        ]
        return self._with(
            step.condition, "if {} == 0:", *report, f"    return {len(names.failures)}"
        )
