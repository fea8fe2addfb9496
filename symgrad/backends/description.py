"""What a runner tells about one step of a call."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from symgrad.core.variable import Apply


class Described(NamedTuple):
    """`runs` and `seconds` are totals so far, and are counted only in a profile.

    `work` estimates each node's part in a step that has several.
    """

    title: str
    nodes: Sequence[Apply] = ()
    details: Sequence[str] = ()
    runs: int = 0
    seconds: float = 0.0
    work: Mapping[Apply, float] | None = None


def op_names(nodes: Iterable[Apply]) -> str:
    return ", ".join(dict.fromkeys(str(node.op) for node in nodes))


def byte_text(count: object) -> str:
    if not isinstance(count, int):
        return "as the sizes need"
    unit = min(max(len(str(count)) - 1, 0) // 3, 3)
    return f"{count / 1000**unit:.3g} {('bytes', 'kB', 'MB', 'GB')[unit]}"
