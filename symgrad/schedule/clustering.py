"""Groups statements, where their dependences allow a group to run as one."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

from symgrad.ir.expressions import Buffer, Load
from symgrad.ir.statements import Computation
from symgrad.schedule.cost import typical_size

_SIBLINGS_TRIED = 8
_WINDOW = 512  # So many statements are grouped at a time, since that takes quadratic time.


class Access(NamedTuple):
    position: int
    statement: Computation
    load: Load
    writes: bool


def dependences(statements: Sequence[Computation]) -> Iterator[tuple[Access, Access]]:
    """Pairs of accesses to one buffer that must keep their order."""
    written: dict[Buffer, Access] = {}
    readers: dict[Buffer, list[Access]] = defaultdict(list)
    for index, statement in enumerate(statements):
        for loads, writes in ((statement.reads, False), (statement.writes, True)):
            for load in loads:
                access, buffer = Access(index, statement, load, writes), load.buffer
                earlier = [written[buffer]] if buffer in written else []
                if writes:
                    earlier += readers.pop(buffer, [])
                    written[buffer] = access
                else:
                    readers[buffer].append(access)
                yield from ((item, access) for item in earlier if item.position != index)


def _saving(edge: tuple[Access, Access]) -> tuple[bool, int]:
    """An op's own temporaries come first, and then the largest buffers."""
    earlier, later = edge
    is_own = earlier.statement.nodes[-1] is later.statement.nodes[-1]
    return is_own, typical_size(earlier.load.buffer.shape)


@dataclass(eq=False)
class _Group:
    """The integers are sets of statements, with a bit for each."""

    key: Hashable
    weight: int
    positions: list[int]
    members: int
    forms: int  # Of its repeated statements, with a bit for each form.
    above: int = 0  # All that must run first.
    apart: int = 0  # Those of them that cannot share a group with this one.
    needs: set[int] = field(default_factory=set)


def clusters(
    statements: Sequence[Computation],
    key: Callable[[Computation], Hashable],
    may_join: Callable[[Access, Access], bool],
    weight: Callable[[Computation], int],
    heaviest: int,
    repeated: Mapping[Computation, int] = MappingProxyType({}),
) -> list[list[Computation]]:
    """Groups of statements with one key, in an order that they can run in.

    No group has two of one form among the `repeated` statements.
    """
    if len(statements) == 1:
        return [[*statements]]
    if len(statements) > _WINDOW:
        windows = (statements[at : at + _WINDOW] for at in range(0, len(statements), _WINDOW))
        return [x for w in windows for x in clusters(w, key, may_join, weight, heaviest, repeated)]
    groups = [
        _Group(
            key(item), weight(item), [at], 1 << at, 1 << repeated[item] if item in repeated else 0
        )
        for at, item in enumerate(statements)
    ]
    edges = list(dependences(statements))
    for earlier, later in edges:
        source, group = groups[earlier.position], groups[later.position]
        group.needs.add(earlier.position)
        group.above |= source.above | source.members
        group.apart |= 0 if may_join(earlier, later) else source.members
    live = dict.fromkeys(groups)

    def join(first: _Group, second: _Group) -> bool:
        if first is second or first.key != second.key or first.weight + second.weight > heaviest:
            return False
        if first.forms & second.forms:
            return False
        for one, other in ((first, second), (second, first)):
            between = (groups[at] for at in one.needs if groups[at] is not other)
            if one.apart & other.members or any(item.above & other.members for item in between):
                return False
        first.weight, first.forms = first.weight + second.weight, first.forms | second.forms
        first.positions += second.positions
        first.members, first.apart = first.members | second.members, first.apart | second.apart
        first.above = (first.above | second.above) & ~first.members
        first.needs = (first.needs | second.needs).difference(first.positions)
        del live[second]
        for at in second.positions:
            groups[at] = first
        for other in live:
            if other.above & first.members:
                other.above |= first.above | first.members
        return True

    # Producers first, since joining one saves memory traffic, and joining a sibling may forbid it.
    # Like edges come together, so that every layer makes the same choices.
    edges.sort(key=lambda edge: [repeated.get(item.statement, -1) for item in edge[::-1]])
    for earlier, later in sorted(edges, key=_saving, reverse=True):
        join(groups[earlier.position], groups[later.position])
    siblings: dict[Hashable, list[_Group]] = defaultdict(list)
    for group in [group for group in live if not group.forms]:
        if not any(join(other, group) for other in siblings[group.key][-_SIBLINGS_TRIED:]):
            siblings[group.key].append(group)
    ordered = _in_order(list(live), groups)
    return [[statements[at] for at in sorted(group.positions)] for group in ordered]


def _in_order(live: list[_Group], groups: list[_Group]) -> Iterator[_Group]:
    waiting = {group: {groups[at] for at in group.needs} for group in live}
    followers: dict[_Group, list[_Group]] = defaultdict(list)
    for group, sources in waiting.items():
        for source in sources:
            followers[source].append(group)
    ready = sorted(max(group.positions) for group in live if not waiting[group])
    while ready:
        yield (group := groups[heapq.heappop(ready)])
        for follower in followers[group]:
            waiting[follower].remove(group)
            if not waiting[follower]:
                heapq.heappush(ready, max(follower.positions))
