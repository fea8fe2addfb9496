"""Buffers that are never needed at the same time share a block of the workspace."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TypeVar

from symgrad.core.sizes import Size
from symgrad.ir.expressions import Buffer, Storage
from symgrad.ir.statements import End, Loop

_Step = TypeVar("_Step")


@dataclass(eq=False)
class Block:
    byte_count: Size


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
) -> dict[Buffer, Block | Buffer]:
    """A block for each temporary, or the result that is among its `reuses`.

    Only buffers of one size share, so none ever moves.
    """
    homes = ([reuses.get(buffer, buffer) for buffer in used_by(step)] for step in program)
    steps = [{x: None for x in buffers if x.storage is Storage.TEMPORARY} for buffers in homes]
    _lasting(program, steps)
    last_use = {buffer: index for index, buffers in enumerate(steps) for buffer in buffers}
    free: dict[Size, list[Block]] = defaultdict(list)
    blocks: dict[Buffer, Block] = {}
    for index, buffers in enumerate(steps):
        for buffer in buffers:
            if buffer not in blocks:
                count = buffer.size * buffer.item_bytes
                blocks[buffer] = free[count].pop() if free[count] else Block(count)
        for buffer in buffers:
            if last_use[buffer] == index:
                free[blocks[buffer].byte_count].append(blocks[buffer])
    shared = {buffer: blocks.get(reuser, reuser) for buffer, reuser in reuses.items()}
    return {**blocks, **shared}
