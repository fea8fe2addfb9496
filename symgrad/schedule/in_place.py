"""In-place reuse: finds the maps that can write their result over a dead operand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symgrad.ir.expressions import Buffer, Load, Storage
from symgrad.ir.statements import Barrier, Loop, Stage, Statement, When, accesses, enclosing
from symgrad.schedule.fusion import Kernel, Step, in_own_row, nests_of
from symgrad.schedule.reruns import steering


class _Use(NamedTuple):
    step: Step
    nest: Sequence[Statement]
    statement: Statement
    load: Load


def _uses(steps: Sequence[Step]) -> Iterator[_Use]:
    for step in steps:
        for nest in nests_of(step):
            for statement in nest:
                for load in accesses(statement):
                    yield _Use(step, nest, statement, load)


def _is_out_of_the_way(use: _Use, write: _Use) -> bool:
    """Whether the use is over with any item by the time that the write comes to it."""
    if use.nest is write.nest:
        return use.load.operands[2:4] == write.load.operands[2:4]
    return use.step is not write.step or all(
        not isinstance(item.statement, Barrier) and in_own_row(item.load, item.statement)
        for item in (use, write)
    )


def _may_take_over(write: _Use, is_in_block: bool) -> bool:
    """A result cannot be made in a loop or a branch, which may not run."""
    stage, storage = write.statement, write.load.buffer.storage
    is_plain = isinstance(stage, Stage) and stage.is_map and not stage.guard
    is_free = storage is Storage.TEMPORARY or (storage is Storage.RESULT and not is_in_block)
    return is_plain and is_free


def reuses(steps: Sequence[Step]) -> dict[Buffer, Buffer]:
    """For some temporaries, the last of the buffers that take over their memory."""
    uses: dict[Buffer, list[_Use]] = defaultdict(list)
    for use in _uses(steps):
        uses[use.load.buffer].append(use)
    blocks = enclosing(steps, Loop, When)
    kernels = [step for step in steps if isinstance(step, Kernel)]
    steered_by: dict[Step, set[Buffer]] = {kernel: steering(kernel) for kernel in kernels}
    taken = {item for kernel in kernels for item in (*kernel.private, *kernel.forwarded)}
    taken |= {buffer.base for buffer in uses if buffer.base}  # Its windows' uses are its own too.

    def is_finished_with(source: Buffer, write: _Use) -> bool:
        first, last = uses[source][0], uses[source][-1]
        if first.step is not write.step and source in steered_by[write.step]:
            return False
        return last.statement is write.statement and all(
            blocks[use.step] == blocks[write.step] and _is_out_of_the_way(use, write)
            for use in uses[source]
        )

    found: dict[Buffer, Buffer] = {}
    for target, (write, *_) in reversed(uses.items()):
        if target in taken or not _may_take_over(write, bool(blocks[write.step])):
            continue
        for source in (item.buffer for item in write.statement.reads):
            if (
                source.storage is Storage.TEMPORARY
                and source not in taken
                and source not in found
                and (source.size, source.dtype) == (target.size, target.dtype)
                and source.size not in (0, 1)
                and is_finished_with(source, write)
            ):
                found[source] = found.get(target, target)
                break
    return found
