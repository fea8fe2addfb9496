"""Maps and generates a schedule's kernels. What is certainly small goes into one function.

That holds for a whole loop too, so that a scalar recurrence runs as a plain loop would.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from symgrad.backends.cpu.codegen.functions import generated
from symgrad.backends.cpu.codegen.mapping import Mapping
from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.core.variable import Apply
from symgrad.ir.statements import End, Grow, Let, Loop, PythonStep, Read
from symgrad.schedule.fusion import Kernel

_MOST_PARTS, _MOST_NODES = 16, 400
_WORK_OF_A_STRIP = 2**20  # Between strips of a loop, signals are seen and histories grow.


class Launch:
    """`parts` are mapped kernels, or a whole loop, of which it runs a strip."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts = parts
        self.kernels: list[Mapping] = [part for part in parts if isinstance(part, Mapping)]
        self.loop: Loop | None = parts[0] if isinstance(parts[0], Loop) else None
        self.source, self.arguments, self.failures, self.reported = generated(parts)
        self.tasks: Size = 1 if self.loop else parts[0].tasks
        self.work: Size = sum(part.work for part in self.kernels)
        if self.loop:
            self.work *= sizes.minimum(self.loop.step, self.loop.limit)
        self.has_partials = self.tasks != 1 and bool(parts[0].partials)

    @property
    def nodes(self) -> list[Apply]:
        return list(dict.fromkeys(node for part in self.kernels for node in part.kernel.nodes))


def _fits_after(parts: Any, mapping: Mapping) -> bool:
    if not isinstance(parts, list) or len(parts) == _MOST_PARTS:
        return False
    nodes = sum(len(part.kernel.nodes) for part in (*parts, mapping))
    return parts[0].tasks == mapping.tasks == 1 and nodes <= _MOST_NODES


def _is_small(body: Sequence[Any]) -> bool:
    """Whether a loop's body needs no threads, no Python, and no memory that depends on the iteration."""
    kernels = [step for step in body if isinstance(step, Mapping)]
    if any(isinstance(step, PythonStep | Loop | Launch) for step in body):
        return False
    if any(step.tasks != 1 for step in kernels) or len(kernels) > 2 * _MOST_PARTS:
        return False
    local = {step.symbol.atom for step in body if isinstance(step, Read | Let)}
    amounts = [step.count for step in body if isinstance(step, Grow)]
    for step in kernels:
        accesses = (item for part in step.kernel.statements for item in (*part.reads, *part.writes))
        amounts += [step.work, *(item.buffer.size for item in accesses)]
    return local.isdisjoint(sizes.symbols_in(tuple(amounts)))


def _strip_mined(loop: Loop, body: Sequence[Any], end: End) -> list[Any]:
    work = sum(step.work for step in body if isinstance(step, Mapping))
    outer = replace(
        loop, step=max(_WORK_OF_A_STRIP // (work + 1), 1) if isinstance(work, int) else 256
    )
    last = {loop.counter.atom: sizes.minimum(loop.counter + outer.step, loop.limit) - 1}
    growth = [
        Grow(step.buffer, sizes.substitute(step.count, last))
        for step in body
        if isinstance(step, Grow)
    ]
    inside = [step for step in body if not isinstance(step, Grow)]
    return [outer, *growth, Launch([outer, *inside, end]), End(outer)]


def launches(steps: Sequence[Any]) -> list[Any]:
    """The steps, with launches in place of kernels."""
    mapped: list[Any] = []
    for step in steps:
        mapped.append(Mapping(step) if isinstance(step, Kernel) else step)
        if isinstance(step, End) and isinstance(step.begin, Loop):
            start = mapped.index(step.begin)
            if _is_small(body := mapped[start + 1 : -1]):
                mapped[start:] = _strip_mined(step.begin, body, step)
    groups: list[Any] = []
    for step in mapped:
        if isinstance(step, Mapping) and groups and _fits_after(groups[-1], step):
            groups[-1].append(step)
        else:
            groups.append([step] if isinstance(step, Mapping) else step)
    return [Launch(group) if isinstance(group, list) else group for group in groups]
