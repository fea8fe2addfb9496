"""Maps and prints a schedule's kernels. Neighbours that are certainly small become one function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from symgrad.backends.cpu.mapping import Mapping
from symgrad.backends.cpu.printing.kernels import printed
from symgrad.core.sizes import Size
from symgrad.core.variable import Apply
from symgrad.schedule.fusion import Kernel

_MOST_PARTS, _MOST_NODES = 16, 400


class Launch:
    def __init__(self, parts: Sequence[Mapping]) -> None:
        self.parts = parts
        self.source, self.arguments, self.failures = printed(parts)
        self.chunks: Size = parts[0].chunks
        self.work: Size = sum(part.work for part in parts)
        self.has_partials = bool(parts[0].partials)

    @property
    def nodes(self) -> list[Apply]:
        return list(dict.fromkeys(node for part in self.parts for node in part.kernel.nodes))


def _fits_after(parts: Any, mapping: Mapping) -> bool:
    if not isinstance(parts, list) or len(parts) == _MOST_PARTS:
        return False
    nodes = sum(len(part.kernel.nodes) for part in (*parts, mapping))
    return parts[0].chunks == mapping.chunks == 1 and nodes <= _MOST_NODES


def launches(steps: Sequence[Any]) -> list[Any]:
    """The steps, with launches in place of kernels."""
    groups: list[Any] = []
    for step in steps:
        mapping = Mapping(step) if isinstance(step, Kernel) else None
        if mapping and groups and _fits_after(groups[-1], mapping):
            groups[-1].append(mapping)
        else:
            groups.append([mapping] if mapping else step)
    return [Launch(group) if isinstance(group, list) else group for group in groups]
