"""Buffers that are never needed at the same time share a block of the workspace."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from symgrad.core.sizes import Size
from symgrad.ir.expressions import Buffer


@dataclass(eq=False)
class Block:
    byte_count: Size


def planned(uses: Sequence[Iterable[Buffer]]) -> dict[Buffer, Block]:
    """`uses` lists the buffers of each step. Only buffers of one size share, so none ever moves."""
    steps = [list(dict.fromkeys(buffers)) for buffers in uses]
    last_use = {buffer: place for place, buffers in enumerate(steps) for buffer in buffers}
    free: dict[Size, list[Block]] = defaultdict(list)
    blocks: dict[Buffer, Block] = {}
    for place, buffers in enumerate(steps):
        for buffer in buffers:
            if buffer not in blocks:
                count = buffer.size * buffer.item_bytes
                blocks[buffer] = free[count].pop() if free[count] else Block(count)
        for buffer in buffers:
            if last_use[buffer] == place:
                free[blocks[buffer].byte_count].append(blocks[buffer])
    return blocks
