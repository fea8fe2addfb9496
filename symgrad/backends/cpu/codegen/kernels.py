"""Generates a mapped kernel: its task, its tiles, and its nests and routines."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from symgrad.backends.codegen import dtype_text, indented
from symgrad.backends.cpu.codegen.mapping import FIRST, Mapping
from symgrad.backends.cpu.codegen.names import Callee, Names
from symgrad.backends.cpu.codegen.nests import nest_lines
from symgrad.backends.cpu.codegen.partitioning import THREAD
from symgrad.backends.cpu.codegen.phases import PART
from symgrad.backends.cpu.codegen.values import Values
from symgrad.backends.cpu.runtime.linking import path_of
from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.ir.expressions import AXES, Buffer, Load, load
from symgrad.ir.routines import External
from symgrad.ir.statements import Argument, Product, RoutineCall, RowProduct, Stage
from symgrad.schedule.collapsing import Nest


def window_address(names: Names, buffer: Buffer) -> tuple[list[str], str]:
    """Lines to run, and then the text of the window's address."""
    assert buffer.base is not None
    values = Values(names)
    address = values.address(names.argument(buffer.base), buffer.offset)
    return values.lines[0], address


def window_lines(names: Names, buffers: Iterable[Buffer]) -> list[str]:
    """Gives a pointer to each window among the buffers that is not kept in a register."""
    lines = []
    for buffer in dict.fromkeys(buffers):
        if buffer.base and buffer not in names.cells:
            needed, address = window_address(names, buffer)
            names.pointers[buffer] = name = names.new("window")
            lines += [*needed, f"{name} = {address}"]
    return lines


class KernelGenerator:
    def __init__(self, names: Names, mapping: Mapping) -> None:
        self.names, self.mapping = names, mapping

    def _size(self, size: Size) -> str:
        return Values(self.names).size(size)

    def lines(self) -> list[str]:
        mapping, size = self.mapping, self._size
        buffers = (item.buffer for item, _ in mapping.kernel.accesses())
        lines = window_lines(self.names, buffers) + self._partials()
        tests: Iterator[str] = itertools.repeat("")
        if phases := mapping.phases:
            values, tests = Values(self.names), phases.tests()
            named = [f"{name} = {values.size(x)}" for name, x in phases.definitions().items()]
            lines += values.lines[0] + named
        for fill, test in zip(mapping.fills, tests, strict=False):
            if fill.stages[0].fresh:
                once = phases and f"({test}) & ((phase < 0) | (task < {size(phases.a_tile)}))"
                lines += self._only_if(once or "", fill)
            elif mapping.partials:
                lines += self._only_if("(task > 0) & (phase < 0)" if phases else "task > 0", fill)
        body = self._tiles()
        for nest, test in zip(mapping.nests, tests, strict=False):
            body += self._only_if(test, nest)
        if mapping.is_whole or mapping.is_lone_product:
            return lines + body
        start, stop = "0", size(mapping.rows)
        if mapping.tasks != 1:
            start, stop = ("first", "last") if mapping.tile is None else ("start", "stop")
            values = Values(self.names)
            first, count = values.size(mapping.start), values.size(mapping.task_rows)
            lines += *values.lines[0], f"{start} = {first}"
            lines.append(f"{stop} = minimum({start} + {count}, {values.integer(mapping.rows)})")
        if mapping.tile is None:
            return lines + body
        lines.append(f"for first in range({start}, {stop}, {size(mapping.tile)}):")
        last = f"last = minimum(first + {size(mapping.tile)}, int64({stop}))"
        return lines + indented([last, *body])

    def _only_if(self, test: str, nest: Nest) -> list[str]:
        return [f"if {test}:", *indented(self._nest(nest))] if test else self._nest(nest)

    def _partials(self) -> list[str]:
        mapping, names = self.mapping, self.names
        finish, lines = [], []
        for buffer, combine in mapping.partials.items():
            scratch = mapping.scratch[buffer]
            target = Load(buffer.dtype, buffer, (buffer.size,), AXES[1:2], 1)
            value = Load(buffer.dtype, scratch, scratch.shape, AXES[:2], 1)
            loops = [(AXES[0], 0, scratch.shape[0]), (AXES[1], 0, buffer.size)]
            finish += self._nest(Nest(loops, [Stage((), target, value, (), combine, fresh=False)]))
            values = Values(names)
            own = values.address(names.pointer(scratch), (mapping.group - 1) * scratch.shape[1])
            sides = f"address_of({names.pointer(buffer)}), address_of({own})"
            address = f"where({values.size(mapping.group)} == 0, {sides})"
            lines += values.lines[0]
            names.pointers[buffer] = name = names.new("partial")
            lines.append(f"{name} = pointer({address}, {dtype_text(buffer.dtype)})")
        return ["if task < 0:", *indented([*finish, "return 0"]), *lines] if lines else []

    def _tiles(self) -> list[str]:
        """Pointers that put the tile's first row at the start of this thread's scratch."""
        mapping, names, lines = self.mapping, self.names, []
        for buffer in dict.fromkeys([*mapping.tiles, *mapping.scratch]):
            if buffer in mapping.partials:
                continue
            offset = 0 if mapping.is_whole else -FIRST * mapping.tiles.get(buffer, 0)
            if scratch := mapping.scratch.get(buffer):
                copy = THREAD * (mapping.owns_tiles if buffer in mapping.tiles else 1)
                base, offset = names.pointer(scratch), offset + copy * scratch.shape[1]
            else:
                count = sizes.maximum(mapping.tile_items(buffer), 1)
                base = f"on_stack({dtype_text(buffer.dtype)}, {count})"
            names.pointers[buffer] = name = names.new("tile")
            lines.append(f"{name} = {Values(names).address(base, offset)}")
        return lines

    def _nest(self, nest: Nest) -> list[str]:
        if isinstance(nest.statements[0], RoutineCall):
            return self._routine(nest, nest.statements[0])
        return nest_lines(self.names, nest, self.mapping.kernel)

    def _routine(self, nest: Nest, routine: RoutineCall) -> list[str]:
        names, arguments = self.names, routine.arguments
        loops, partition, phases = nest.loops, self.mapping.partition, self.mapping.phases
        if isinstance(routine, RowProduct):
            arguments, loops = (*routine.over(*loops[0][1:]), int(routine.adds), 0, 1), []
        elif isinstance(routine, Product):
            share = (PART, phases.parts) if phases else (0, 1)
            arguments = partition.arguments() if partition else (*arguments, 0, *share)
        if isinstance(routine, Product):
            arguments += (load(self.mapping.packing[routine.writes[0].dtype], (0,)),)
        values = Values(names, [axis for axis, _, _ in loops])

        def text(item: Argument) -> str:
            if isinstance(item, Load):
                return values.address(names.pointer(item.buffer), item.offset)
            return names.argument(item) if isinstance(item, External) else values.size(item)

        texts = ", ".join(map(text, arguments))
        parameters = tuple(f"{x.dtype}*" if isinstance(x, Load) else "int64" for x in arguments)
        call = f"call({names.argument(Callee(path_of(routine.routine), parameters))}, {texts})"
        lines = [f"status = {call}" if routine.failures else call]
        if routine.failures:
            lines += "if status != 0:", f"    return status + {len(names.failures)}"
            names.failures += routine.failures
        for depth, (axis, start, stop) in reversed(list(enumerate(loops))):
            head = f"for {axis} in range({values.size(start)}, {values.size(stop)}):"
            lines = [head, *indented(values.lines[depth + 1] + lines)]
        return values.lines[0] + lines
