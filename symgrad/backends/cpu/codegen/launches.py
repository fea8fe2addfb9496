"""Maps and generates a schedule's kernels. What is certainly small goes into one function."""

from __future__ import annotations

import copy
import functools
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
from symgrad.ir.statements import Barrier, End, Loop
from symgrad.schedule.fusion import Kernel, Step
from symgrad.schedule.outlines import Outline
from symgrad.schedule.small_loops import Strip, with_strips

_MOST_PARTS, _MOST_NODES = 16, 400
_MOST_LINES = 2400  # LLVM takes some two seconds to optimise so many in full.
_WORK_OF_A_STRIP = 2**20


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


def _fits_after(parts: list[Mapping], mapping: Mapping) -> bool:
    nodes = sum(len(part.kernel.nodes) for part in (*parts, mapping))
    is_short = len(parts) < _MOST_PARTS and nodes <= _MOST_NODES
    return is_short and parts[0].tasks == mapping.tasks == 1


def launches(steps: Sequence[Step]) -> list[CpuStep]:
    """The steps, with launches in place of kernels."""
    mapping_of, models = functools.cache(Mapping), _Models()

    def work(kernel: Kernel) -> Size | None:
        is_one_task = not kernel.is_repeated and mapping_of(kernel).tasks == 1
        return mapping_of(kernel).work if is_one_task else None

    mapped: list[Mapping | CpuStep] = []
    for step in with_strips(steps, work, _WORK_OF_A_STRIP):
        if isinstance(step, Strip):
            body = (mapping_of(item) if isinstance(item, Kernel) else item for item in step.body)
            mapped.append(Launch([step.loop, *body, step.end]))
        elif isinstance(step, Kernel):
            mapped.append(models.launch(step) if step.is_repeated else mapping_of(step))
        else:
            mapped.append(step)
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
