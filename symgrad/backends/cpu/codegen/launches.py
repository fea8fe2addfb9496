"""Maps and generates a schedule's kernels. What is certainly small goes into one function.

That holds for a whole loop too, so that a scalar recurrence runs as a plain loop would.
"""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from symgrad.backends.cpu.codegen import numbers
from symgrad.backends.cpu.codegen.functions import generated
from symgrad.backends.cpu.codegen.mapping import Mapping
from symgrad.backends.cpu.runtime.layout import ONE_OF_MANY
from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.core.variable import Apply
from symgrad.ir.statements import Barrier, End, Grow, Let, Loop, PythonStep, Read
from symgrad.schedule.fusion import Kernel, Step
from symgrad.schedule.outlines import Outline

_MOST_PARTS, _MOST_NODES = 16, 400
_MOST_LINES = 2400  # LLVM takes some two seconds to optimise so many in full.
_WORK_OF_A_STRIP = 2**20  # Between strips of a loop, signals are seen and histories grow.


class Launch:
    """`parts` are mapped kernels, or a whole loop, of which it runs a strip.

    `shared_source` is what is compiled: `source`, with some of its numbers among the `arguments`.
    """

    shared_source: str

    def __init__(self, parts: Sequence[Mapping | Barrier]) -> None:
        mappings = [part for part in parts if isinstance(part, Mapping)]
        self.mappings, self.kernels = mappings, [part.kernel for part in mappings]
        self.loop = parts[0] if isinstance(parts[0], Loop) else None
        self.stop = parts[-1].stop if isinstance(parts[-1], End) else 0
        self.marked, self.arguments, self.failures, self.reported = generated(parts)
        self.tasks: Size = 1 if self.loop else mappings[0].tasks
        self.work: Size = sum(part.work for part in mappings)
        if self.loop:
            self.work *= sizes.minimum(self.loop.step, self.loop.limit)
        phases = mappings[0].phases
        self.phase_tasks = phases.is_on * phases.parts if phases else 0  # Or 0, with no phases.
        self.has_partials = self.tasks != 1 and bool(mappings[0].partials)

    @property
    def source(self) -> str:
        return numbers.unmarked(self.marked)

    @property
    def nodes(self) -> list[Apply]:
        return list(dict.fromkeys(node for kernel in self.kernels for node in kernel.nodes))


class _Models:
    """Generates a launch once for all kernels that differ only in their buffers and failures."""

    def __init__(self) -> None:
        self._made: dict[Hashable, tuple[Launch, Outline]] = {}

    def launch(self, kernel: Kernel) -> Launch:
        outline = Outline(kernel)
        if outline.key not in self._made:
            self._made[outline.key] = Launch([Mapping(kernel)]), outline
            return self._made[outline.key][0]
        model, original = self._made[outline.key]
        counterparts: dict[object, Any] = dict(zip(original.buffers, outline.buffers, strict=True))
        counterparts.update(zip(original.failures, outline.failures, strict=True))
        (mapping,), launch = model.mappings, copy.copy(model)
        counterparts.update((item, replace(item)) for item in mapping.scratch.values())
        launch.kernels, launch.mappings = [kernel], [copy.copy(mapping)]
        launch.mappings[0].scratch = {key: counterparts[x] for key, x in mapping.scratch.items()}
        launch.arguments = [counterparts.get(item, item) for item in model.arguments]
        launch.failures = [counterparts[item] for item in model.failures]
        return launch


CpuStep: TypeAlias = Launch | Barrier
_Mapped: TypeAlias = Mapping | CpuStep


def _fits_after(parts: list[Mapping], mapping: Mapping) -> bool:
    nodes = sum(len(part.kernel.nodes) for part in (*parts, mapping))
    is_short = len(parts) < _MOST_PARTS and nodes <= _MOST_NODES
    return is_short and parts[0].tasks == mapping.tasks == 1


def _is_small(body: Sequence[_Mapped]) -> bool:
    """Whether a loop's body needs no threads, no Python, and no memory that it sizes itself."""
    kernels = [step for step in body if isinstance(step, Mapping)]
    if any(isinstance(step, PythonStep | Loop | Launch) for step in body):
        return False
    if any(step.tasks != 1 for step in kernels) or len(kernels) > 2 * _MOST_PARTS:
        return False
    local = {step.symbol.atom for step in body if isinstance(step, Read | Let)}
    amounts = [step.count for step in body if isinstance(step, Grow)]
    for step in kernels:
        amounts += [step.work, *(item.buffer.size for item, _ in step.kernel.accesses())]
    return local.isdisjoint(sizes.symbols_in(tuple(amounts)))


def _strip_mined(loop: Loop, body: Sequence[_Mapped], end: End) -> list[_Mapped]:
    work = sum(step.work for step in body if isinstance(step, Mapping))
    strip = max(_WORK_OF_A_STRIP // (work + 1), 1) if isinstance(work, int) else 256
    outer = replace(loop, step=strip)
    last = {loop.counter.atom: sizes.minimum(loop.counter + outer.step, loop.limit) - 1}
    growth = [Grow(x.buffer, sizes.substitute(x.count, last)) for x in body if isinstance(x, Grow)]
    inside = [step for step in body if not isinstance(step, Grow | Launch)]
    return [outer, *growth, Launch([outer, *inside, end]), End(outer)]


def launches(steps: Sequence[Step]) -> list[CpuStep]:
    """The steps, with launches in place of kernels."""
    mapped: list[_Mapped] = []
    models = _Models()
    for step in steps:
        if isinstance(step, Kernel):
            mapped.append(models.launch(step) if step.is_repeated else Mapping(step))
        else:
            mapped.append(step)
        if isinstance(step, End) and isinstance(step.begin, Loop):
            start = mapped.index(step.begin)
            if _is_small(body := mapped[start + 1 : -1]):
                mapped[start:] = _strip_mined(step.begin, body, step)
    groups: list[list[Mapping] | CpuStep] = []
    for item in mapped:
        last = groups[-1] if groups else None
        if isinstance(item, Mapping) and isinstance(last, list) and _fits_after(last, item):
            last.append(item)
        else:
            groups.append([item] if isinstance(item, Mapping) else item)
    result = [Launch(group) if isinstance(group, list) else group for group in groups]
    made = [step for step in result if isinstance(step, Launch)]
    sources = numbers.shared([(step.marked, len(step.arguments)) for step in made])
    lines = sum(source.count("\n") for source in {source for source, _ in sources})
    ending = ONE_OF_MANY if lines > _MOST_LINES else ""
    for launch, (source, passed) in zip(made, sources, strict=True):
        launch.shared_source, launch.arguments = source + ending, [*launch.arguments, *passed]
    return result
