"""A schedule as the steps that the host takes: launches, library calls, checks and jumps."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TypeAlias

from symgrad.backends.cuda.codegen import Generated, KernelGenerator, generated_routine
from symgrad.backends.cuda.devices import Device
from symgrad.backends.cuda.mapping import mapped
from symgrad.backends.cuda.size_functions import as_function
from symgrad.backends.description import Described, byte_text, op_names
from symgrad.core.shapes import Failure
from symgrad.core.variable import Apply
from symgrad.ir import statements
from symgrad.ir.expressions import Buffer
from symgrad.ir.statements import End, Loop, Product, Program, RoutineCall, When
from symgrad.schedule.fusion import Kernel, Step
from symgrad.schedule.memory import planned


class Launch:
    def __init__(self, generated: Generated, first_error: int, nodes: list[Apply]) -> None:
        self.source, self.blocks, self.arguments, self.failures = generated
        self.first_error, self.nodes = first_error, nodes


HostStep: TypeAlias = Launch | Product | statements.Barrier


def _buffers(step: HostStep) -> list[Buffer]:
    if isinstance(step, Launch):
        return [item for item in step.arguments if isinstance(item, Buffer)]
    return [item.buffer.base or item.buffer for item in statements.accesses(step)]


class Executable:
    """`failures` are numbered from 1, as kernels report them. `partners` joins a block's ends."""

    def __init__(self, program: Program[Step], device: Device) -> None:
        self.program, self.device = program, device
        self.failures: list[Failure] = []
        self.steps: list[HostStep] = list(program.prelude)
        kernels = [step for step in program.statements if isinstance(step, Kernel)]
        may_fail = any(item.can_fail for kernel in kernels for item in kernel.statements)
        for step in program.statements:
            self.steps += self._launches(step, may_fail) if isinstance(step, Kernel) else [step]
        self.blocks = planned(self.steps, _buffers)
        self.partners: dict[int, int] = {}
        indices = {step: index for index, step in enumerate(self.steps)}
        for index, end in enumerate(self.steps):
            if isinstance(end, End):
                self.partners |= {index: indices[end.begin], indices[end.begin]: index}
        used = dict.fromkeys(buffer for step in self.steps for buffer in _buffers(step))
        self.constants = {x: device.upload(x.data.reshape(-1)) for x in used if x.data is not None}
        self.function_for = functools.cache(as_function)

    def _launches(self, kernel: Kernel, may_fail: bool) -> Iterator[HostStep]:
        first, threads = kernel.nests[0][0], self.device.threads
        if isinstance(first, Product):
            yield first
            return
        if isinstance(first, RoutineCall):
            parts = [generated_routine(first, threads)]
        else:
            mappings = mapped(kernel, threads)
            parts = [KernelGenerator(item, threads, may_fail).generated() for item in mappings]
        for generated in parts:
            yield Launch(generated, len(self.failures) + 1, kernel.nodes)
            self.failures += generated.failures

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
                title = f"CuPy: {step.node.op}, with waits for errors and any integers it needs"
                yield Described(title, [step.node])
            elif isinstance(step, statements.Read):
                yield Described("wait, and transfer one integer to the host")
            elif isinstance(step, statements.PythonStep):
                title = f"wait, transfer to the host and back, for Python: {step.node.op}"
                yield Described(title, [step.node])
            elif isinstance(step, Loop | When | End):
                yield Described(str(step))
