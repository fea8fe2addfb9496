"""Loops with bounds, as a target runs them, joined or split to suit the order of memory."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from symgrad.core import sizes
from symgrad.core.sizes import Operation, Polynomial, Size
from symgrad.ir import expressions as ir
from symgrad.ir.expressions import AXES, Load, Position
from symgrad.ir.statements import Computation, Stage, accesses, identity_of, stages_in

Bounds = tuple[Polynomial, Size, Size]  # A loop's axis, start and stop.
_BAND, _BLOCK = 64, 256


@dataclass
class Nest:
    loops: Sequence[Bounds]
    statements: Sequence[Computation]  # Stages, or one call of a routine.
    ahead: Sequence[Load] = ()  # What the next tile will need, to be fetched meanwhile.
    whole: Sequence[Bounds] = ()  # The loops as they were before they were cut into parts.

    @property
    def stages(self) -> list[Stage]:
        return stages_in(self.statements)


def loops_of(statement: Computation) -> list[Bounds]:
    return [(axis, 0, length) for axis, length in zip(AXES, statement.extents, strict=False)]


def row_items(load: Load) -> Size:
    return sizes.product(load.shape[1:])


def written_a_row(target: Load, statement: Computation) -> Size:
    """The items that each row writes. A statement without loops is a single row."""
    return row_items(target) if statement.extents else target.buffer.size


def collapsed(nest: Nest) -> Nest:
    """Two loops become one where every access runs straight on from one row to the next."""
    loops, stages = list(nest.loops), nest.stages
    for index in reversed(range(len(loops) - 1) if stages else ()):
        (outer, start, stop), (inner, _, width) = loops[index : index + 2]
        if all(_runs_on(item, outer, inner, width) for item in stages):
            at_zero = functools.partial(sizes.substitute, values={outer.atom: 0})
            stages = [item.changed(at_zero) for item in stages]
            loops[index : index + 2] = [(inner, start * width, stop * width)]
    return Nest(loops, stages or nest.statements)


def _runs_on(stage: Stage, outer: Polynomial, inner: Polynomial, width: Size) -> bool:
    axes = {outer.atom, inner.atom}
    for atom in sizes.all_atoms((stage.value, stage.target, stage.guarded)):
        if isinstance(atom, Operation) and axes & atom.symbols:
            return False
        if isinstance(atom, Load | Position):
            terms = sizes.terms_of(atom.offset if isinstance(atom, Load) else atom.size)
            plain = {key: item for key, item in terms.items() if axes & set(key)}
            steps = [ir.linear_part(sizes.from_terms(plain), axis) for axis in (outer, inner)]
            if not steps[0] or not steps[1] or steps[0][0] != steps[1][0] * width:
                return False
    return True


def in_bands(nest: Nest) -> Nest:
    """A transposed matrix is read a few columns at a time, so that its lines stay in the cache."""
    if len(nest.loops) < 2 or not all(map(_takes_any_order, nest.statements)):
        return nest
    *others, rows, (inner, start, stop) = nest.loops
    loads = (item for stage in nest.statements for item in accesses(stage))
    steps = ([ir.linear_part(x.offset, axis) for axis in (rows[0], inner)] for x in loads)
    is_transposed = any(
        down and across and down[0] == 1 and sizes.less(across[0], 16) != 1
        for down, across in steps
    )
    if not is_transposed or sizes.at_most(stop - start, 4 * _BAND) == 1:
        return nest
    band = AXES[len(nest.statements[0].extents)]
    columns = inner, start + band * _BAND, sizes.minimum(start + (band + 1) * _BAND, stop)
    loops = [*others, (band, 0, sizes.ceiling_divide(stop - start, _BAND)), rows, columns]
    return Nest(loops, nest.statements, nest.ahead)


def transposed(nest: Nest, passed: int = 1) -> list[Nest]:
    """With a loop moved inside the last `passed` ones, a block of its rows at a time.

    A row's total can no longer stay in a register, so a first nest sets such totals. There are no
    nests if the loop cannot be moved.
    """
    (*others, (row, start, stop)), columns = nest.loops[:-passed], nest.loops[-passed:]
    stages, fills = [], []
    for stage in nest.stages:
        axes = stage.target.symbols
        if stage.guard or not (stage.combine or stage.distinct) or (stage.combine and passed > 1):
            return []
        if stage.combine and stage.fresh and row.atom in axes and columns[0][0].atom not in axes:
            identity = identity_of(stage.combine, stage.target.dtype)
            fills.append(replace(stage, value=identity, combine=None))
            stage = replace(stage, fresh=False)
        stages.append(stage)
    block = AXES[len(stages[0].extents) + 2]
    rows = row, start + block * _BLOCK, sizes.minimum(start + (block + 1) * _BLOCK, stop)
    loops = [*others, (block, 0, sizes.ceiling_divide(stop - start, _BLOCK)), *columns, rows]
    return [*([Nest(nest.loops[:-1], fills)] if fills else []), Nest(loops, stages)]


def _takes_any_order(statement: Computation) -> bool:
    if not isinstance(statement, Stage) or statement.guard:
        return False
    return not statement.fresh if statement.combine else statement.distinct
