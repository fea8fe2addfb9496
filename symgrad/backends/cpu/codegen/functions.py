"""Generates `kernel(arguments, task, thread)`, which returns 0 or the number of a failure.

After all its tasks, a kernel with partial results is called once more, with task -1. One that
runs a strip of a loop leaves the loop's limit in the first argument.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from symgrad.backends.codegen import dtype_text, indented
from symgrad.backends.cpu.codegen.kernels import KernelGenerator, window_address, window_lines
from symgrad.backends.cpu.codegen.mapping import Mapping
from symgrad.backends.cpu.codegen.names import KernelArgument, Names
from symgrad.backends.cpu.codegen.values import Values
from symgrad.core import sizes
from symgrad.core.shapes import Failure
from symgrad.core.sizes import Size, Symbol
from symgrad.ir.statements import Barrier, Check, End, Let, Loop, Read, When


class Generated(NamedTuple):
    source: str
    arguments: list[KernelArgument]
    failures: list[Failure]
    reported: dict[Failure, list[Symbol]]  # The kernel's own symbols, left in its arguments.


def generated(parts: Sequence[Mapping | Barrier]) -> Generated:
    """One function for a mapped kernel, for several that have one task each, or for a loop."""
    names = Names()
    reported: dict[Failure, list[Symbol]] = {}
    generator, first, last = _StepGenerator(names, reported), parts[0], parts[-1]
    if isinstance(first, Loop) and isinstance(last, End):
        body = generator.loop(first, parts[1:-1], last.stop)
    else:
        body = [line for part in parts for line in generator.step(part)]
    lines = ["def kernel(arguments, task, thread):", *indented([*names.header, *body, "return 0"])]
    return Generated("\n".join(lines) + "\n", list(names.arguments), names.failures, reported)


class _StepGenerator:
    def __init__(self, names: Names, reported: dict[Failure, list[Symbol]]) -> None:
        self.names, self.reported = names, reported
        self.own: list[Symbol] = []

    def _with(self, size: Size, *templates: str) -> list[str]:
        values = Values(self.names)
        text = values.integer(size)
        return [*values.lines[0], *(template.format(text) for template in templates)]

    def loop(self, loop: Loop, body: Sequence[Mapping | Barrier], stop: Size) -> list[str]:
        names, before, after = self.names, self._with(loop.limit, "arguments[0] = {}"), []
        last = sizes.minimum(loop.counter + loop.step, loop.limit)
        start, end = map(Values(names).size, (loop.counter, last))
        # A scalar carry stays in a register, or each iteration would wait for a store and a load.
        scalars = [pair for pair in loop.carried if pair[0].size == 1]
        firsts = [window_address(names, old)[1] for old, _ in scalars]
        names.symbols[loop.counter.atom] = "iteration"
        for (old, new), first in zip(scalars, firsts, strict=True):
            lines, address = window_address(names, new)
            this, following = names.new("cell"), names.new("cell")
            names.cells[old], names.cells[new] = this, following
            before += [f"{x} = on_stack({dtype_text(old.dtype)}, 1)" for x in (this, following)]
            before.append(f"{this}[0] = ({first})[0]")
            after += [*lines, f"({address})[0] = {this}[0] = {following}[0]"]
        blocks: list[list[str]] = [[]]
        for step in body:
            if isinstance(step, End):
                inner = blocks.pop()
                blocks[-1] += indented(inner)
            else:
                blocks[-1] += self.step(step)
                if isinstance(step, When):
                    blocks.append([])
        if stop != 0:
            leave = "    arguments[0] = iteration + 1", "    return 0"
            after += self._with(stop, "if {} != 0:", *leave)
        return [*before, f"for iteration in range({start}, {end}):", *indented(blocks[0] + after)]

    def _define(self, symbol: Symbol) -> str:
        self.names.symbols[symbol] = name = self.names.new("k")
        self.names.header.append(f"{name} = int64(0)")
        self.own.append(symbol)
        return name

    def step(self, step: Mapping | Barrier) -> list[str]:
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
            name = self._define(step.symbol.atom)
            return [*lines, f"{name} = maximum({value}, int64({-sizes.LIMIT}))"]
        assert isinstance(step, Check) and step.failure
        names.failures.append(step.failure)
        shapes = tuple(shape for _, shape in step.failure.operands)
        shown = sizes.symbols_in((step.failure.details, shapes))
        self.reported[step.failure] = symbols = [symbol for symbol in self.own if symbol in shown]
        report = [f"arguments[{at}] = {names.symbols[x]}" for at, x in enumerate(symbols)]
        report.append(f"return {len(names.failures)}")
        return self._with(step.condition, "if {} == 0:", *indented(report))
