"""Generates a nest of loops, with the innermost in vectors."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from symgrad.backends.codegen import indented, literal_text
from symgrad.backends.cpu.codegen.names import Names
from symgrad.backends.cpu.codegen.values import Values
from symgrad.core import sizes
from symgrad.core.sizes import Atom, Operation, Polynomial, Size
from symgrad.core.types import is_float
from symgrad.dialect.machine import has_masks, vector_bytes
from symgrad.ir import expressions as ir
from symgrad.ir.expressions import Buffer, Expression, Load
from symgrad.ir.statements import Guard, Stage, identity_of
from symgrad.schedule.collapsing import Nest, in_bands, transposed
from symgrad.schedule.cost import cost, varies
from symgrad.schedule.fusion import Kernel

_REGISTERS_AN_ITERATION = 2  # Two chains of dependent instructions hide each other's latency.
_THIN = 8  # Along rows so short, vectors do better to run down the columns.
_LIGHT = 10
_HEAVY = 100  # In a body this costly, testing a mask at each access goes unnoticed.


def _expressions(nest: Nest) -> tuple[tuple[Expression, Load], ...]:
    return tuple((stage.value, stage.target) for stage in nest.stages)


def _lanes(nest: Nest) -> int:
    if not nest.loops:
        return 0
    atoms = sizes.all_atoms(_expressions(nest))
    names = {atom.dtype for atom in atoms if isinstance(atom, Expression) and varies(atom)}
    widths = {name: np.dtype(name).itemsize for name in names or ["int64"]}
    floats = [width for name, width in widths.items() if is_float(name)]
    width = min(floats) if floats else max(2, *widths.values())
    lanes = _REGISTERS_AN_ITERATION * vector_bytes() // width
    _, start, stop = nest.loops[-1]
    # A short row gets a vector of just its length. A masked store would stall the next row's load.
    return min(max(count, 2), lanes) if isinstance(count := stop - start, int) else lanes


def _interior(nest: Nest) -> dict[Atom, tuple[Polynomial, Size, Size]]:
    """The conditions on indices that probably hold except at the edges.

    Each maps to (axis, 1, low) or to (axis, -1, high), for low <= axis < high.
    """
    found: dict[Atom, tuple[Polynomial, Size, Size]] = {}
    for atom in sizes.all_atoms(_expressions(nest)):
        axes = [axis for axis, _, _ in nest.loops if axis.atom in atom.symbols]
        if isinstance(atom, Operation) and atom.operands[0] == "less" and axes:
            step, rest = ir.linear_part(atom.operands[2] - atom.operands[1], axes[-1]) or (0, 0)
            if isinstance(step, int) and step and not ir.loads_in(rest):
                size = abs(step)
                low, high = sizes.floor_divide(-rest, size) + 1, sizes.ceiling_divide(rest, size)
                found[atom] = (axes[-1], 1, low) if step > 0 else (axes[-1], -1, high)
    empty = {
        axis
        for axis, side, low in found.values()
        for other, other_side, high in found.values()
        if (axis, side, other_side) == (other, 1, -1) and sizes.never_negative(low - high)
    }
    return {atom: bound for atom, bound in found.items() if bound[0] not in empty}


def _inside(
    nest: Nest, interior: dict[Atom, tuple[Polynomial, Size, Size]]
) -> dict[Atom, Size | Load]:
    """What to substitute where the interior conditions hold.

    A load that the last axis does not move is hoisted above the test of those conditions, so it
    keeps the ones on outer axes.
    """
    last = nest.loops[-1][0]
    true: dict[Atom, Size | Load] = dict.fromkeys(interior, 1)
    by_lane: dict[Atom, int] = {atom: 1 for atom, (axis, _, _) in interior.items() if axis == last}
    return true | {
        load: sizes.substitute(load, by_lane)
        for stage in nest.stages
        for load in stage.reads
        if last.atom not in sizes.symbols_in(sizes.substitute(load.indices, true))
    }


def _exact_widths(nest: Nest) -> list[int]:
    """The commonest widths, if the work is so light that a loop over a row would be most of it."""
    axis, *bounds = nest.loops[-1]
    accesses = [x for stage in nest.stages for x in (*stage.reads, stage.target)]
    steps = [ir.linear_part(item.offset, axis) for item in accesses]
    is_plain = all(parts and parts[0] in (0, 1) for parts in steps)
    is_mapped = all(axis.atom in stage.target.symbols for stage in nest.stages)
    is_whole = ir.AXIS_SYMBOLS.isdisjoint(sizes.symbols_in(tuple(bounds)))
    return [3, 4] if is_plain and is_mapped and is_whole and _is_light(nest) else []


def _is_light(nest: Nest) -> bool:
    return cost(_expressions(nest)) <= _LIGHT


def _thinnest_reduction(nest: Nest) -> int:
    """A row's extreme is slow to take across the lanes, since it must look for NaN at each step."""
    axis = nest.loops[-1][0].atom
    totals = {stage.combine for stage in nest.stages if axis not in stage.target.symbols}
    return 3 * _THIN if totals & {"maximum", "minimum"} and _is_light(nest) else _THIN


def _brief(names: Names, parts: list[Nest], kernel: Kernel) -> list[str]:
    made = (_NestGenerator(names, x, kernel.forwarded, max(_lanes(x) // 2, 2)) for x in parts)
    return [line for generator in made for line in generator.lines(is_brief=True)]


def nest_lines(names: Names, nest: Nest, kernel: Kernel) -> list[str]:
    """Rows of unknown length get further versions, for when they would leave vectors empty."""
    lanes, forwarded, loops = _lanes(nest), kernel.forwarded, nest.whole or nest.loops
    is_slight = len(loops) > 1 and not nest.stages[0].nodes  # As the sum of partial results is.
    lines = _NestGenerator(names, in_bands(nest), forwarded, lanes).lines(is_brief=is_slight)
    # In a deeper nest, which works on images, they would cost more to compile than they save.
    if (
        is_slight
        or not 2 <= len(loops) <= 3
        or isinstance(width := loops[-1][2] - loops[-1][1], int)
    ):
        return lines
    height, narrow = loops[-2][2] - loops[-2][1], max(lanes // 4, 2)
    has_edges = any(axis == loops[-1][0] for axis, _, _ in _interior(nest).values())
    # A model's layers are not worth the time to compile more versions.
    exact = [] if kernel.is_repeated or has_edges else _exact_widths(nest)
    short = _NestGenerator(names, nest, forwarded, narrow).lines(has_edges or bool(exact))
    versions = [(sizes.at_most(width, lanes // 2), short)]
    if not kernel.is_repeated and (parts := transposed(nest)):
        if any(stage.combine for stage in nest.stages):
            is_thin = sizes.at_most(width, _thinnest_reduction(nest))
        else:  # Unless whole narrow vectors fill the rows.
            is_thin = sizes.less(width, _THIN) * sizes.less(0, sizes.remainder(width, narrow))
        versions.append((is_thin * sizes.at_most(_THIN, height), _brief(names, parts, kernel)))
        if len(loops) == 3 and not exact and _is_light(nest) and (parts := transposed(nest, 2)):
            are_tiny = sizes.less(width, _THIN) * sizes.less(height, _THIN)
            versions.append((are_tiny, _brief(names, parts, kernel)))
    *outer, (axis, start, stop) = nest.loops
    for count in exact:
        fixed = Nest([*outer, (axis, 0, count)], nest.statements)
        fits = sizes.equal(start, 0) * sizes.equal(stop, count)
        versions.append((fits, _NestGenerator(names, fixed, forwarded, count).lines()))
    values = Values(names)
    for condition, version in versions:
        if condition != 0:
            test = values.condition(condition) if condition != 1 else "True"
            lines = [f"if {test}:", *indented(version), "else:", *indented(lines)]
    return values.lines[0] + lines


class _NestGenerator:
    def __init__(self, names: Names, nest: Nest, forwarded: Collection[Buffer], lanes: int) -> None:
        self.names, self.nest, self.forwarded, self.lanes = names, nest, forwarded, lanes
        self.values = Values(names, [axis for axis, _, _ in nest.loops], self.lanes)
        self.after: list[list[str]] = [[] for _ in self.values.lines]
        self.totals: dict[int, str] = {}

    def lines(self, is_brief: bool = False) -> list[str]:
        """If it `is_brief`, there is just one body."""
        if not self.nest.loops:
            self._statements(self.nest.stages)
            return self.values.lines[0]
        size, lines = self.values.size, self._innermost(is_brief)
        for depth, (axis, start, _) in reversed(list(enumerate(self.nest.loops))):
            step = f", {self.lanes}" if depth == len(self.nest.loops) - 1 else ""
            head = f"for {axis} in range({size(start)}, {self._stop(depth)}{step}):"
            lines = [*self.values.lines[depth], head, *indented(lines), *self.after[depth]]
        return lines

    def _stop(self, depth: int) -> str:
        """The end of a loop of one vector stays a literal, so that LLVM can drop the loop."""
        _, start, stop = self.nest.loops[depth]
        is_innermost = depth in (-1, len(self.nest.loops) - 1)
        is_single = is_innermost and start == 0 and sizes.at_most(stop, self.lanes) == 1
        return str(stop) if is_single and isinstance(stop, int) else self.values.size(stop)

    def _innermost(self, is_brief: bool) -> list[str]:
        """A body for whole vectors away from the edges, a body with masks, or a choice of them."""
        axis, start, stop = self.nest.loops[-1]
        count, interior = stop - start, _interior(self.nest)
        is_even = sizes.remainder(count, self.lanes) == 0
        if is_even and not interior:
            return self._body(self.nest.stages, masked=False)
        is_short = isinstance(count, int) and count < self.lanes
        if is_brief and not is_short:
            return self._body(self.nest.stages, masked=True)
        if is_short or (not interior and (has_masks() or cost(_expressions(self.nest)) >= _HEAVY)):
            return self._body(self.nest.stages, masked=True, is_edge=is_short)
        tests: dict[str, None] = {}
        for index, side, bound in [*interior.values(), *([] if is_even else [(axis, -1, stop)])]:
            below = f"+ {self.lanes} <=" if index == axis else "<"
            tests[f"({index} {'>=' if side == 1 else below} {self.values.size(bound)})"] = None
        true = _inside(self.nest, interior)
        inner = [x.changed(lambda part: sizes.substitute(part, true)) for x in self.nest.stages]
        return [
            f"if {' & '.join(tests)}:",
            *indented(self._body(inner, masked=False)),
            "else:",
            *indented(self._body(self.nest.stages, masked=not is_even, is_edge=True)),
        ]

    def _body(self, statements: list[Stage], masked: bool, is_edge: bool = False) -> list[str]:
        values, axis = self.values, self.nest.loops[-1][0]
        values.live = f"live{self.lanes}" if masked else None
        values.access = "masked_" if masked and is_edge else ""
        self.count = f"{self._stop(-1)} - {axis}"
        if masked:
            values.lines[-1].append(f"{values.live} = first_lanes({self.count}, {self.lanes})")
        for item in self.nest.ahead:
            start = f"{self.names.pointer(item.buffer)}, {values.start_and_step(item)[0]}"
            values.lines[-1].append(f"prefetch({start}, {self.lanes})")
        self._statements(statements)
        return values.take_body()

    def _statements(self, statements: list[Stage]) -> None:
        for index, stage in enumerate(statements):
            if stage.guard:
                self._guard(stage.guard)
            if stage.combine and self.lanes and not self.values.is_vector(stage.target):
                self._accumulate(index, stage)
                continue
            if stage.combine and (level := self._steady_level(stage)) is not None:
                self._accumulate_row(index, stage, level)
                continue
            value = self.values.vector(stage.value)
            if stage.target.buffer not in self.forwarded:
                self._write(stage, value)
            if stage.is_map:
                self.values.known[stage.target] = value

    def _guard(self, guard: Guard) -> None:
        values, bad = self.values, self.names.new("bad")
        self.names.failures.append(guard.failure)
        condition, culprit = values.vector(guard.condition), values.value(guard.culprit)
        values.lines[-1] += [
            f"{bad} = ~{condition}{f' & {values.live}' if values.live else ''}",
            f"if any_lane({bad}):",
            f"    arguments[0] = first_where({bad}, {culprit})",
            f"    return {len(self.names.failures)}",
        ]

    def _accumulate(self, index: int, stage: Stage) -> None:
        """Keeps the target in registers for as long as it stays the same item."""
        assert stage.combine is not None
        values, target = self.values, stage.target
        identity = literal_text(identity_of(stage.combine, target.dtype))
        if index not in self.totals:
            self.totals[index] = total = self.names.new("total")
            item = f"{self.names.pointer(target.buffer)}[{values.size(target.offset)}]"
            result = f"across_lanes({stage.combine}, {total})"
            level = values.level(target)
            values.lines[level].append(f"{total} = splat({identity}, {self.lanes})")
            result = result if stage.fresh else f"{stage.combine}({item}, {result})"
            self.after[level].append(f"{item} = {result}")
        total, value = self.totals[index], values.vector(stage.value)
        value = f"where({values.live}, {value}, {identity})" if values.live else value
        values.lines[-1].append(f"{total} = {stage.combine}({total}, {value})")

    def _steady_level(self, stage: Stage) -> int | None:
        """If the target is one vector that an outer loop comes back to, the level that fixes it."""
        if len(self.nest.loops) < 2 or self.nest.loops[-1][1:] != (0, self.lanes):
            return None
        step, rest = ir.linear_part(stage.target.offset, self.nest.loops[-1][0]) or (0, 0)
        level = self.values.level(rest)
        return level if step == 1 and level < len(self.nest.loops) - 1 else None

    def _accumulate_row(self, index: int, stage: Stage, level: int) -> None:
        assert stage.combine is not None
        values, target = self.values, stage.target
        if index not in self.totals:
            self.totals[index] = total = self.names.new("total")
            start = values.size(sizes.substitute(target.offset, {self.nest.loops[-1][0].atom: 0}))
            row = f"{self.names.pointer(target.buffer)}, {start}, {self.lanes}"
            identity = literal_text(identity_of(stage.combine, target.dtype))
            values.lines[level].append(f"{total} = splat({identity}, {self.lanes})")
            self.after[level].append(f"store({row}, {stage.combine}(load({row}), {total}))")
        total, value = self.totals[index], values.vector(stage.value)
        values.lines[-1].append(f"{total} = {stage.combine}({total}, {value})")

    def _write(self, stage: Stage, value: str) -> None:
        values, target = self.values, stage.target
        items, combine = self.names.pointer(target.buffer), None if stage.fresh else stage.combine
        start, step = values.start_and_step(target) if self.lanes else ("", None)
        if self.lanes and step != 1 and (stride := values.stride(target)):
            operands = [items, stride, str(values.live or self.lanes), value, combine]
            values.lines[-1].append(f"strided_store({', '.join(filter(None, operands))})")
            return
        if self.lanes and step != 1:
            count = f"minimum({self.count}, int64({self.lanes}))" if values.live else self.lanes
            operands = [items, values.vector(target.offset), str(count), value, combine]
            values.lines[-1].append(f"scatter({', '.join(filter(None, operands))})")
            return
        value = f"{combine}({values.load(target)}, {value})" if combine else value
        if self.lanes:
            line = f"store({items}, {start}, {values.live or self.lanes}, {value})"
        else:
            line = f"{items}[{values.size(target.offset)}] = {value}"
        values.lines[-1].append(line)
