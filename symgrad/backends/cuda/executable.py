"""A schedule as the steps that the host takes: launches, library calls, checks and jumps."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TypeAlias

from symgrad.backends.cuda.codegen import (
    ERRORS,
    Generated,
    KernelGenerator,
    Report,
    generated_routine,
)
from symgrad.backends.cuda.devices import Device
from symgrad.backends.cuda.mapping import has_few_long_rows, mapped, nest_by_nest
from symgrad.backends.cuda.size_functions import as_function
from symgrad.backends.cuda.strips import WORK_OF_A_STRIP, StripGenerator, work_in_one_block
from symgrad.backends.description import Described, byte_text, op_names
from symgrad.core import sizes
from symgrad.core.sizes import Polynomial
from symgrad.core.variable import Apply
from symgrad.ir import statements
from symgrad.ir.expressions import Buffer
from symgrad.ir.statements import End, Loop, Product, Program, RoutineCall, When
from symgrad.schedule.fusion import Kernel, Step
from symgrad.schedule.memory import planned
from symgrad.schedule.small_loops import Strip, with_strips


class Launch:
    """`dtypes` has that of each argument that is an array, and None for each integer."""

    def __init__(self, generated: Generated, first_error: int, nodes: list[Apply]) -> None:
        self.source, self.blocks, self.arguments, self.reports = generated
        self.first_error, self.nodes = first_error, nodes
        self.dtypes = tuple(
            item.dtype if isinstance(item, Buffer) else "int64" if item == ERRORS else None
            for item in self.arguments
        )


HostStep: TypeAlias = Launch | Product | statements.Barrier


def _buffers(step: HostStep) -> list[Buffer]:
    if isinstance(step, Launch):
        return [item for item in step.arguments if isinstance(item, Buffer)]
    return [item.buffer.base or item.buffer for item in statements.accesses(step)]


class Executable:
    """`reports` are numbered from 1, as kernels know them. `partners` joins a block's ends."""

    def __init__(self, program: Program[Step], device: Device) -> None:
        self.program, self.device = program, device
        self.reports: list[Report] = []
        self.steps: list[HostStep] = list(program.prelude)
        measure = functools.partial(work_in_one_block, threads=device.threads)
        steps = with_strips(program.statements, measure, WORK_OF_A_STRIP)
        inside = [item for step in steps if isinstance(step, Strip) for item in step.body]
        kernels = [step for step in program.statements if isinstance(step, Kernel)]
        self._may_fail = any(item.can_fail for kernel in kernels for item in kernel.statements)
        self._may_fail |= any(isinstance(step, statements.Check) for step in inside)
        for step in steps:
            if isinstance(step, Strip):
                self.steps += self._of_strip(step)
            else:
                self.steps += self._of_kernel(step) if isinstance(step, Kernel) else [step]
        self.blocks = planned(self.steps, _buffers)
        self.partners: dict[int, int] = {}
        indices = {step: index for index, step in enumerate(self.steps)}
        for index, end in enumerate(self.steps):
            if isinstance(end, End):
                self.partners |= {index: indices[end.begin], indices[end.begin]: index}
        used = dict.fromkeys(buffer for step in self.steps for buffer in _buffers(step))
        self.constants = {x: device.upload(x.data.reshape(-1)) for x in used if x.data is not None}
        self.function_for = functools.cache(as_function)

    def _launch(self, generated: Generated, nodes: list[Apply]) -> Launch:
        launch = Launch(generated, len(self.reports) + 1, nodes)
        self.reports += generated.reports
        return launch

    def _of_strip(self, strip: Strip) -> Iterator[HostStep]:
        generator = StripGenerator(strip, self.device.threads, self._may_fail)
        nodes = (node for step in strip.body if isinstance(step, Kernel) for node in step.nodes)
        yield self._launch(generator.generated(), [*dict.fromkeys(nodes)])
        if strip.end.stop != 0:
            assert isinstance(strip.loop.limit, Polynomial)
            yield statements.Read(strip.loop.limit, generator.limit)

    def _of_kernel(self, kernel: Kernel) -> Iterator[HostStep]:
        first, threads = kernel.nests[0][0], self.device.threads
        if isinstance(first, Product):
            yield first
        elif isinstance(first, RoutineCall):
            yield self._launch(generated_routine(first, threads), kernel.nodes)
        else:
            yield from self._by_shape(kernel, threads)

    def _by_shape(self, kernel: Kernel, threads: int) -> Iterator[HostStep]:
        """If the lengths are not declared, the call chooses. Only what it launches is compiled."""
        usual = mapped(kernel, threads)
        is_few = 0 if usual[-1].is_flat else has_few_long_rows(kernel, threads)
        for condition in (sizes.equal(is_few, 0), is_few):
            if condition != 0:
                branch = [] if condition == 1 else [When(condition)]
                yield from branch
                for mapping in usual or nest_by_nest(kernel, threads):
                    generator = KernelGenerator(mapping, threads, self._may_fail)
                    yield self._launch(generator.generated(), kernel.nodes)
                yield from map(End, branch)
            usual = []

    def described(self) -> Iterator[Described]:
        count = 0
        for step in self.steps[len(self.program.prelude) :]:
            if isinstance(step, Launch):
                is_known = isinstance(step.blocks, int)
                blocks = step.blocks if is_known else "as many as the sizes need"
                scratch = sum(x.size * x.item_bytes for x in _buffers(step) if x in self.blocks)
                details = (
                    f"blocks of {self.device.threads} threads: {blocks}",
                    f"memory: workspace {byte_text(scratch)}",
                )
                yield Described(f"kernel_{count}: {op_names(step.nodes)}", step.nodes, details)
                count += 1
            elif isinstance(step, Product):
                yield Described(f"CuPy: matmul, for {step.nodes[-1].op}", step.nodes)
            elif isinstance(step, statements.LibraryStep):
                title = f"CuPy: {step.node.op}, with waits for errors"
                yield Described(title, [step.node])
            elif isinstance(step, statements.Read):
                yield Described("wait, and transfer one integer to the host")
            elif isinstance(step, statements.PythonStep):
                title = f"wait, transfer to the host and back, for Python: {step.node.op}"
                yield Described(title, [step.node])
            elif isinstance(step, Loop | When | End):
                yield Described(str(step))
