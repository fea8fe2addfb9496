"""Buffers that are never needed at the same time share a block of the workspace."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TypeVar

from symgrad.core.sizes import Size
from symgrad.ir.expressions import Buffer, Storage
from symgrad.ir.statements import End, Loop, When, enclosing
from symgrad.schedule.cost import typical_size

_Step = TypeVar("_Step")


@dataclass(eq=False)
class Block:
    byte_count: Size
    others: dict[Size, None] = field(default_factory=dict)  # It has the largest of all these.


def _typical_bytes(buffer: Buffer) -> int:
    return typical_size(buffer.shape) * buffer.item_bytes


def _lasting(steps: Sequence[object], uses: list[dict[Buffer, None]]) -> None:
    """What a loop shares with the steps around it is in use from its start to its end."""
    counts = Counter(buffer for buffers in uses for buffer in buffers)
    indices = {step: index for index, step in enumerate(steps)}
    for end, step in enumerate(steps):
        if isinstance(step, End) and isinstance(step.begin, Loop):
            start = indices[step.begin]
            inside = Counter(buffer for buffers in uses[start:end] for buffer in buffers)
            shared = [item for item in inside if inside[item] < counts[item]]
            uses[start] = uses[end] = dict.fromkeys(shared)
            counts.update(shared * 2)


def planned(
    program: Sequence[_Step],
    used_by: Callable[[_Step], list[Buffer]],
    reuses: Mapping[Buffer, Buffer] = MappingProxyType({}),
    is_early: Callable[[Size], bool] = lambda _: False,
) -> dict[Buffer, Block | Buffer]:
    """A block for each temporary, or the result that is among its `reuses`.

    Buffers of one size share. So do those that serve a single step, such as tiles, if their size
    `is_early`: known before the first step. Thus no block ever moves while it is in use.
    """
    homes = ([reuses.get(buffer, buffer) for buffer in used_by(step)] for step in program)
    steps = [{x: None for x in buffers if x.storage is Storage.TEMPORARY} for buffers in homes]
    _lasting(program, steps)
    last_use = {buffer: index for index, buffers in enumerate(steps) for buffer in buffers}
    free: dict[Size, list[Block]] = defaultdict(list)
    blocks: dict[Buffer, Block] = {}
    passing: list[Block] = []
    branches = enclosing(program, When)
    for index, buffers in enumerate(steps):
        brief = [
            x for x in buffers if x not in blocks and last_use[x] == index and is_early(x.size)
        ]
        brief = [] if branches[program[index]] else sorted(brief, key=_typical_bytes, reverse=True)
        passing += [Block(0) for _ in brief[len(passing) :]]
        for buffer, block in zip(brief, passing, strict=False):
            blocks[buffer], block.others[buffer.size * buffer.item_bytes] = block, None
        for buffer in buffers:
            if buffer not in blocks:
                count = buffer.size * buffer.item_bytes
                blocks[buffer] = free[count].pop() if free[count] else Block(count)
        for buffer in buffers:
            if last_use[buffer] == index and not blocks[buffer].others:
                free[blocks[buffer].byte_count].append(blocks[buffer])
    shared = {buffer: blocks.get(reuser, reuser) for buffer, reuser in reuses.items()}
    return {**blocks, **shared}
