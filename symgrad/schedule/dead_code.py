"""Dead-code elimination: drops unread statements, and copies of buffers that are finished with."""

from __future__ import annotations

from collections.abc import Sequence

from symgrad.core import sizes
from symgrad.core.sizes import Atom
from symgrad.ir.arrays import Array
from symgrad.ir.expressions import Buffer, Load, Storage
from symgrad.ir.statements import (
    Barrier,
    End,
    Loop,
    Stage,
    Statement,
    When,
    accesses,
    enclosing,
    stages_in,
)
from symgrad.schedule.cost import is_gather


def without_dead_code(statements: Sequence[Statement]) -> list[Statement]:
    """A statement that can fail stays, so that its error is not lost."""
    read: set[Buffer] = set()
    kept = []
    for statement in reversed(statements):
        buffers = [item.buffer for item in statement.writes]
        is_seen = any(x.storage not in (Storage.TEMPORARY, Storage.SCRATCH) for x in buffers)
        if statement.can_fail or is_seen or not read.isdisjoint(buffers):
            read.update(item.buffer for item in statement.reads)
            kept.append(statement)
    return _without_idle_blocks(_without_unread_fills(kept[::-1]))


def _without_unread_fills(statements: Sequence[Statement]) -> list[Statement]:
    """`x[i].set(y)[i]` reads nothing of x, so the buffer that y is written to need not hold x."""
    stages = [x for x in stages_in(statements) if not x.fresh and not x.combine]
    scatters = {x.target.buffer: x for x in stages if is_gather(x.target) and x.target.mask == 1}
    fills: dict[Buffer, Statement] = {}
    is_written: set[Buffer] = set()
    for statement in statements if scatters else ():
        for load in accesses(statement):
            if (scatter := scatters.get(buffer := load.buffer)) is None:
                continue
            if not isinstance(statement, Stage) or buffer.storage is not Storage.TEMPORARY:
                del scatters[buffer]
            elif statement is scatter and load is scatter.target:
                is_written.add(buffer)
            elif statement.is_map and not statement.guard and load is statement.target:
                fills[buffer] = statement
            elif (load, statement.extents) != (scatter.target, scatter.extents) or (
                buffer not in is_written
            ):
                del scatters[buffer]
    unread = {fill for buffer, fill in fills.items() if buffer in scatters}
    return [statement for statement in statements if statement not in unread]


def _without_idle_blocks(statements: Sequence[Statement]) -> list[Statement]:
    """Empty blocks go, and neighbours with one condition join, so that their work can fuse."""
    kept: list[Statement] = []
    replacements: dict[When | Loop, When | Loop] = {}
    for statement in statements:
        last = kept[-1] if kept else None
        if isinstance(statement, End) and isinstance(statement.begin, When):
            if last is statement.begin:
                kept.pop()
            else:
                kept.append(End(replacements.get(statement.begin, statement.begin)))
        elif (
            isinstance(statement, When)
            and isinstance(last, End)
            and getattr(last.begin, "condition", None) == statement.condition
        ):
            replacements[statement] = last.begin
            kept.pop()
        else:
            kept.append(statement)
    return kept


def without_copies(statements: Sequence[Statement]) -> list[Statement]:
    """An update works in place on a buffer that has no later reader."""
    last_use: dict[Buffer, Statement] = {}
    pinned: set[Buffer] = set()
    for statement in statements:
        buffers = [item.buffer for item in accesses(statement)]
        last_use.update(dict.fromkeys(buffers, statement))
        pinned.update(buffers if isinstance(statement, Barrier) else ())
    blocks = enclosing(statements, Loop, When)
    written = {item.buffer: blocks[part] for part in statements for item in part.writes}
    replacements: dict[Buffer, Buffer] = {}
    kept: list[Statement] = []
    for statement in reversed(statements):
        if (
            isinstance(statement, Stage)
            and (source := _copied(statement))
            and written.get(source) == blocks[statement]
            and source not in pinned
            and last_use[source] is statement
        ):
            target = statement.target.buffer
            replacements[source] = replacements.get(target, target)
        else:
            kept.append(statement)

    def rename(atom: Atom) -> Atom:
        if isinstance(atom, Load) and atom.buffer in replacements:
            return Load(atom.dtype, replacements[atom.buffer], *atom.operands[2:])
        return atom

    return [
        statement.changed(lambda item: sizes.transform(item, rename, {}))
        if not isinstance(statement, Barrier)
        and any(item.buffer in replacements for item in accesses(statement))
        else statement
        for statement in reversed(kept)
    ]


def _copied(stage: Stage) -> Buffer | None:
    """The temporary that the stage copies whole, if it does nothing else."""
    source = Array(stage.extents, stage.value).buffer if stage.is_map and not stage.guard else None
    is_temporary = source is not None and source.storage is Storage.TEMPORARY
    return source if source and is_temporary and source.size == stage.target.buffer.size else None
