"""The steps of a CPU program in words, with the sizes of its last call where there has been one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from symgrad.backends.cpu.codegen.launches import Launch
from symgrad.backends.cpu.codegen.names import Callee
from symgrad.backends.cpu.codegen.partitioning import THREADS
from symgrad.backends.cpu.runtime.quotas import thread_count
from symgrad.backends.cpu.vm.attribution import work_by_node
from symgrad.backends.cpu.vm.bytecode import Register
from symgrad.backends.cpu.vm.frame import Frame
from symgrad.backends.description import Described, byte_text, op_names
from symgrad.core import sizes
from symgrad.core.sizes import Atom
from symgrad.ir.expressions import Buffer, Storage
from symgrad.ir.routines import External
from symgrad.ir.statements import End, Loop, PythonStep, When

_HOMES = {
    "arguments and constants": (Storage.GIVEN, Storage.CONSTANT),
    "results": (Storage.RESULT,),
    "workspace": (Storage.TEMPORARY, Storage.GROWING),
}


def _short(path: str) -> str:
    return ".".join(path.split(".")[-2:])


def _details(step: Launch, values: dict[Atom, int]) -> Iterator[str]:
    tasks, threads = sizes.substitute(step.tasks, values), thread_count()
    if not isinstance(tasks, int):
        yield f"threads: up to {threads}, as the sizes allow"
    else:
        yield f"threads: {min(tasks, threads)}" + (f", on {tasks} tasks" if tasks > 1 else "")
    buffers = [item for item in step.arguments if isinstance(item, Buffer)]
    held = (sum(x.size * x.item_bytes for x in buffers if x.storage in y) for y in _HOMES.values())
    amounts = dict(zip(_HOMES, sizes.substitute(tuple(held), values), strict=True))
    if parts := [f"{home} {byte_text(count)}" for home, count in amounts.items() if count != 0]:
        yield f"memory: {', '.join(parts)}"
    if calls := [_short(x.name) for x in step.arguments if isinstance(x, Callee | External)]:
        yield f"calls: {', '.join(dict.fromkeys(calls))}"


def described(frames: Sequence[Frame]) -> Iterator[Described]:
    compilation, registers = frames[0].compilation(), frames[0].registers
    values = {THREADS.atom: thread_count()}
    if not registers[Register.STALE]:
        values |= frames[0].symbols()
    count = 0
    for step in compilation.steps:
        timer = compilation.timers.get(step)
        nanoseconds, runs = (
            sum(int(x.registers[timer + at]) for x in frames) if timer else 0 for at in (0, 1)
        )
        if isinstance(step, PythonStep):
            yield Described(f"Python: {step.node.op}", [step.node], (), runs, nanoseconds / 1e9)
        elif isinstance(step, Launch):
            title = f"kernel_{count}: {op_names(step.nodes)}"
            details, work = [*_details(step, values)], work_by_node(step, values) if runs else None
            yield Described(title, step.nodes, details, runs, nanoseconds / 1e9, work)
            count += 1
        elif isinstance(step, Loop | When | End):
            yield Described(str(step))
