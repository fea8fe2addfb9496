"""Generates mapped kernels, and calls of routines, as source for `numba.cuda`.

A failed check leaves its number in `errors[0]`, and its culprit in the item of that number. From
then on no kernel follows an index that comes from data.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

from symgrad.backends import codegen
from symgrad.backends.codegen import INFIX, dtype_text, indented, literal_text
from symgrad.backends.cuda import routines
from symgrad.backends.cuda.mapping import BLOCK, FIRST, LAST, Mapping, Phase
from symgrad.core import sizes
from symgrad.core.shapes import Failure
from symgrad.core.sizes import Atom, Size
from symgrad.core.types import is_integer
from symgrad.ir import expressions as ir
from symgrad.ir.expressions import Buffer, Call, Load, Storage
from symgrad.ir.routines import External
from symgrad.ir.statements import RoutineCall, Stage, identity_of
from symgrad.schedule.collapsing import Bounds, loops_of

ERRORS, FIRST_ERROR = "errors", "first_error"
BARRIER = "cuda.syncthreads()"
_MOST_ROUTINE_BLOCKS = 64


KernelArgument: TypeAlias = Buffer | Size | str  # A string is ERRORS or FIRST_ERROR.
# What an item of `errors` is for. A failure is followed by the kernel's own symbols that it shows.
Report: TypeAlias = Failure | Atom


class Generated(NamedTuple):
    source: str
    blocks: Size
    arguments: list[KernelArgument]
    reports: list[Report]


class Names(codegen.KernelNames[KernelArgument]):
    def __init__(self, locations: dict[Buffer, tuple[Buffer, Size]]) -> None:
        super().__init__((BLOCK, FIRST, LAST))
        self.locations = locations
        self.shared: dict[Hashable, str] = {}
        self.reports: list[Report] = []
        self.local: list[Atom] = []  # The symbols that the host does not know.
        self.header.append("thread, block = int64(cuda.threadIdx.x), int64(cuda.blockIdx.x)")

    def argument(self, item: KernelArgument) -> str:
        if item not in self.arguments:
            prefix = "array" if isinstance(item, Buffer) else "n"
            self.arguments[item] = item if isinstance(item, str) else self.new(prefix)
        return self.arguments[item]

    def in_shared_memory(self, key: Hashable, dtype: str, count: Size) -> str:
        if key not in self.shared:
            self.shared[key] = name = self.new("shared")
            kind, count = dtype.replace("bool", "bool_"), sizes.maximum(count, 1)
            self.header.append(f"{name} = cuda.shared.array({count}, numpy.{kind})")
        return self.shared[key]

    def located(self, item: Load) -> tuple[str, Size]:
        """The array and the offset of an item."""
        buffer = item.buffer
        array, start = self.locations.get(buffer) or (buffer.base or buffer, buffer.offset)
        return self.shared.get(array) or self.argument(array), start + item.offset

    def reporting(self, failure: Failure, culprit: str = "0") -> list[str]:
        shown = sizes.symbols_in((failure.details, tuple(shape for _, shape in failure.operands)))
        own, start = [x for x in self.local if x in shown], len(self.reports)
        self.reports += [failure, *own]
        first, errors = self.argument(FIRST_ERROR), self.argument(ERRORS)
        values = enumerate([culprit, *map(self.symbols.__getitem__, own)], start)
        lines = [f"{errors}[{first} + {at}] = {value}" for at, value in values]
        return [*lines, f"{errors}[0] = {first} + {start}"]

    def generated(self, body: list[str], blocks: Size, before: str = "") -> Generated:
        lines = [f"def kernel({', '.join(self.arguments.values())}):"]
        source = before + "\n".join(lines + indented(self.header + body)) + "\n"
        return Generated(source, blocks, list(self.arguments), self.reports)


class Values(codegen.Scalars[Names]):
    """Nothing is hoisted, as a thread's loops are flat. All goes to `lines[0]`, in order."""

    def level(self, item: object) -> int:
        return 0

    def item(self, load: Load) -> str:
        array, offset = self.names.located(load)
        return f"{array}[{self.size(offset)}]"

    def load(self, item: Load) -> str:
        if item.mask == 1:
            return self.item(item)
        return f"{self.item(item)} if {self.condition(item.mask)} else {dtype_text(item.dtype)}(0)"

    def call(self, item: Call) -> str:
        """Numba's own operators widen integers, assume no overflow, and fuse products with sums."""
        if item.name == "multiply" or (is_integer(item.dtype) and item.name in ("add", "subtract")):
            return f"{item.name}({', '.join(map(self.value, item.arguments))})"
        if item.name == "invert" and item.dtype == "bool":
            return f"not {self.value(item.arguments[0])}"
        text, may_widen = super().call(item), item.name in (*INFIX, "invert")
        return f"{item.dtype}({text})" if may_widen and item.dtype != "bool" else text


def _decoding(values: Values, flat: str, loops: Sequence[Bounds]) -> list[str]:
    """Lines that give each axis its value, from a count through all the loops."""
    lines = []
    for position, (axis, start, stop) in reversed(list(enumerate(loops))):
        extent = f"({values.size(stop - start)})"
        index = f"{flat} % {extent}" if position else flat
        lines.append(f"{axis} = {index}" + ("" if start == 0 else f" + {values.size(start)}"))
        if position:
            lines.append(f"rest = {flat} // {extent}")
            flat = "rest"
    return lines


def _count(loops: Sequence[Bounds]) -> Size:
    return sizes.product(stop - start for _, start, stop in loops)


def halting(flag: str) -> list[str]:
    """All of a block's threads leave together, or the rest would wait at a barrier for ever."""
    return [BARRIER, f"halt = {flag}", BARRIER, "if halt != 0:", "    return"]


class KernelGenerator:
    def __init__(
        self, mapping: Mapping, threads: int, heeds_errors: bool, names: Names | None = None
    ) -> None:
        self.mapping, self.threads, self.names = mapping, threads, names or Names({})
        self.names.locations = mapping.locations
        for scratch in mapping.shared:
            self.names.in_shared_memory(scratch, scratch.dtype, scratch.size)
        self.outer = Values(self.names)
        stages = [item for phase in mapping.phases for item in (*phase.stages, *phase.totals)]
        self.is_cautious = heeds_errors and any(
            item.guard or any(ir.loads_in(load.indices) for load in (*item.reads, item.target))
            for item in stages
        )

    def generated(self) -> Generated:
        lines = self.lines()
        if self.is_cautious and self.mapping.is_flat:
            lines[:0] = [f"if {self.names.argument(ERRORS)}[0] != 0:", "    return"]
        return self.names.generated(lines, self.mapping.blocks)

    def lines(self) -> list[str]:
        mapping, size = self.mapping, self.outer.size
        body = []
        for phase in mapping.phases:
            body += self._reduction(phase) if phase.totals else self._map(phase)
            if any(item.guard for item in phase.stored) and not mapping.is_flat:
                body += halting(f"{self._flag}[0]")
            elif mapping.tile is not None or phase is not mapping.phases[-1]:
                body.append(BARRIER)
        lines = [f"start = {size(BLOCK * mapping.span)}"]
        lines.append(f"stop = min(start + {size(mapping.span)}, {size(mapping.rows)})")
        if mapping.tile is None:
            lines += ["first, last = start, stop", *body]
        else:  # With no rows there is still one tile, which gives totals their identity.
            lines.append(f"for first in range(start, max(stop, start + 1), {size(mapping.tile)}):")
            lines += indented([f"last = min(first + {size(mapping.tile)}, stop)", *body])
        if self.is_cautious and not mapping.is_flat:
            flag = f"    {self._flag}[0] = {self.names.argument(ERRORS)}[0]"
            lines[:0] = ["if thread == 0:", flag, *halting(f"{self._flag}[0]")]
        return lines

    @property
    def _flag(self) -> str:
        return self.names.in_shared_memory("halt", "int64", 1)

    def _values(self, phase: Phase) -> Values:
        return Values(self.names, [axis for axis, _, _ in phase.loops])

    def _stages(self, phase: Phase, values: Values) -> None:
        needed = {item.buffer for stage in phase.totals for item in stage.reads}
        for stage in reversed(phase.stages):
            if stage.target.buffer in needed:
                needed.update(item.buffer for item in stage.reads)
        for stage in phase.stages:
            if stage in phase.stored and stage.guard:
                condition, culprit = map(values.value, stage.guarded)
                report = self.names.reporting(stage.guard.failure, culprit)
                report += [] if self.mapping.is_flat else [f"{self._flag}[0] = 1"]
                values.lines[0] += [f"if not {condition}:", *indented(report)]
            if stage in phase.stored or (stage.is_map and stage.target.buffer in needed):
                value = values.value(stage.value)
                if stage in phase.stored and stage.target.buffer not in self.mapping.forwarded:
                    line = self._writing(stage, value, values, stage in phase.atomic)
                    values.lines[0].append(line)
                if stage.is_map:
                    values.known[stage.target] = value

    def _writing(self, stage: Stage, value: str, values: Values, is_atomic: bool) -> str:
        if is_atomic or stage.exchanges:
            array, offset = self.names.located(stage.target)
            name = "exch" if stage.exchanges else "add"
            return f"cuda.atomic.{name}({array}, {values.size(offset)}, {value})"
        item = values.item(stage.target)
        if stage.combine and not stage.fresh:
            value = f"{stage.combine}({item}, {value})"
        if stage.target.mask != 1:
            return f"if {values.condition(stage.target.mask)}: {item} = {value}"
        return f"{item} = {value}"

    def _map(self, phase: Phase) -> list[str]:
        values = self._values(phase)
        self._stages(phase, values)
        start = "first" if self.mapping.is_flat else "0"
        stop = "last" if self.mapping.is_flat else values.size(_count(phase.loops))
        body = indented(_decoding(values, "item", phase.loops) + values.lines[0])
        if phase.is_serial:
            return ["if thread == 0:", *indented([f"for item in range({start}, {stop}):", *body])]
        start = "thread" if start == "0" else f"{start} + thread"
        return [f"for item in range({start}, {stop}, {self.threads}):", *body]

    def _reduction(self, phase: Phase) -> list[str]:
        """The threads form a grid of kept items by shares of the reduction, which a tree joins."""
        names, values, ending = self.names, self._values(phase), self._values(phase)
        kept = [loop for loop in phase.loops if loop[0] in phase.kept]
        reduced = [loop for loop in phase.loops if loop[0] not in phase.kept]
        kept_count, reduced_count = values.size(_count(kept)), values.size(_count(reduced))
        self._stages(phase, values)
        starts, saves, joins, writes = [], [], [], []
        for index, stage in enumerate(phase.totals):
            assert stage.combine is not None
            dtype, total = stage.target.dtype, names.new("total")
            cells = names.in_shared_memory((dtype, index), dtype, self.threads)
            starts.append(f"{total} = {literal_text(identity_of(stage.combine, dtype))}")
            value = values.value(stage.value)
            values.lines[0].append(f"{total} = {stage.combine}({total}, {value})")
            saves.append(f"{cells}[thread] = {total}")
            joins.append(f"{cells}[thread] = {stage.combine}({cells}[thread], {cells}[other])")
            item, result = ending.item(stage.target), f"{cells}[thread]"
            combined = f"{stage.combine}({item}, {result})"
            if stage.fresh and phase.carries_over and self.mapping.tile is not None:
                combined = f"{result} if first == start else {combined}"
            elif stage.fresh:
                combined = result
            writes.append(f"{item} = {combined}")
        near, far = ("keep", "share") if phase.kept_are_near else ("share", "keep")
        inner = [f"for item in range(share, {reduced_count}, shares):"]
        inner += indented(_decoding(values, "item", reduced) + values.lines[0])
        decoding = _decoding(values, "(base + keep)", kept)
        is_live = f"base + keep < {kept_count}"
        iteration = [
            *starts,
            f"if {is_live}:",
            *indented(decoding + inner),
            *saves,
            BARRIER,
            "half = shares // 2",
            "while half > 0:",
            "    if share < half:",
            f"        other = thread + half{' * keeps' if phase.kept_are_near else ''}",
            *indented(indented(joins)),
            f"    {BARRIER}",
            "    half //= 2",
            f"if share == 0 and {is_live}:",
            *indented(decoding + ending.lines[0] + writes),
        ]
        near_count = kept_count if phase.kept_are_near else reduced_count
        return [
            f"{near}s = 1",
            f"while {near}s < min({near_count}, {self.threads}):",
            f"    {near}s *= 2",
            f"{far}s = {self.threads} // {near}s",
            f"{far}, {near} = thread // {near}s, thread % {near}s",
            f"for base in range(0, {kept_count}, keeps):",
            *indented(iteration),
        ]


def generated_routine(routine: RoutineCall, threads: int) -> Generated:
    """One thread makes each call. The routine's source goes in as a device function."""
    loops = loops_of(routine)
    count, function = _count(loops), routines.entry_of(routine.routine)
    blocks = sizes.clamp(sizes.ceiling_divide(count, threads), 1, _MOST_ROUTINE_BLOCKS)
    worker = sizes.symbol("worker")
    workers = sizes.minimum(count, blocks * threads)
    own = (item.buffer for item in routine.writes if item.buffer.storage is Storage.SCRATCH)
    scratch = {x: (Buffer(x.dtype, (workers, x.size)), worker * x.size) for x in own}
    names = Names(scratch)
    names.symbols[worker.atom] = "worker"
    values = Values(names, [axis for axis, _, _ in loops])
    texts = []
    for item in routine.arguments[: function.__code__.co_argcount]:
        if isinstance(item, Load):
            array, offset = names.located(item)
            texts.append(f"{array}[{values.size(offset)} :]")
        else:
            texts.append("0" if isinstance(item, External) else values.integer(item))
    body = [*_decoding(values, "item", loops), *values.lines[0]]
    body.append(f"status = {function.__name__}({', '.join(texts)})")
    for number, failure in enumerate(routine.failures, 1):
        body += [f"if status == {number}:", *indented(names.reporting(failure))]
    head = f"for item in range(worker, {values.size(count)}, {values.size(blocks * threads)}):"
    lines = [f"worker = block * {threads} + thread", head, *indented(body)]
    return names.generated(lines, blocks, routines.device_functions(routine.routine))
