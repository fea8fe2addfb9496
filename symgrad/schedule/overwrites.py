"""Finds the carries that a loop can update in place, and orders its body so that it can.

All the versions of such a carry are one buffer, so each must be read before the next is written.
"""

from __future__ import annotations

import bisect
import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from symgrad.core.laziness import Path, onward
from symgrad.core.variable import Apply, Variable
from symgrad.ir.expressions import Buffer
from symgrad.ir.statements import End, Loop, Statement, enclosing
from symgrad.loops.versions import base_indices, bases, is_write, versions
from symgrad.ops.gathering import Gather
from symgrad.ops.views import Length

_Needs: TypeAlias = dict[Apply, set[Apply]]  # For each node, those that must run before it.


class Overwrites:
    """`carries` gives the carry of each version that is in place, and `nodes` are in order."""

    def __init__(
        self,
        nodes: Sequence[tuple[Apply, Path]],
        outputs: Sequence[Variable],
        updated: Mapping[Variable, Variable],
    ) -> None:
        self.carries: dict[Variable, Variable] = {}
        self._paths = dict(nodes)
        self._readers: dict[Variable, list[tuple[Apply, int]]] = defaultdict(list)
        needs: _Needs = {}
        for node, path in nodes:
            sources = (x.owner for x in (*node.inputs, *(condition for condition, _ in path)))
            needs[node] = {source for source in sources if source and source in self._paths}
            for index, x in enumerate(() if isinstance(node.op, Length) else node.inputs):
                self._readers[x].append((node, index))
        order = list(needs)
        for carry, last in updated.items():
            own = versions(carry, last)
            if own and set(own[:-1]).isdisjoint(outputs) and self._are_bases_only(own):
                wider = needs | {x: needs[x] | early for x, early in self._hazards(own).items()}
                if len(found := _in_order(wider)) == len(order):
                    needs, order = wider, found
                    self.carries |= dict.fromkeys(own, carry)
        self.nodes = [(node, self._paths[node]) for node in order]
        self._outputs, self._positions = set(outputs), {x: at for at, x in enumerate(order)}

    def _are_bases_only(self, own: Sequence[Variable]) -> bool:
        """A write cannot take its values or its indices from the whole of what it overwrites."""
        links = {(x.owner, index) for x in own for index in base_indices(x)}
        makers = {x.owner for x in own}
        return all(use in links for x in own for use in self._readers[x] if use[0] in makers)

    def _reads(self, version: Variable, own: set[Variable]) -> list[tuple[Apply, Path]]:
        """Views are followed, so that `b.T[t]` is taken before a write, and not all of `b.T`."""
        found = list(self._readers[version])
        for node, _ in found:
            if getattr(node.op, "is_view", False) and node.outputs[0] not in own:
                found += [
                    (reader, index)
                    for reader, index in self._readers[node.outputs[0]]
                    if getattr(reader.op, "is_view", False) or isinstance(reader.op, Gather)
                    if not index
                ]
        return [(node, onward(self._paths[node], node, index)) for node, index in found]

    def _hazards(self, own: Sequence[Variable]) -> _Needs:
        """A write waits for the readers of each version that lacks it, if both may run."""
        holds: dict[Variable, set[Variable]] = {own[0]: set()}
        for x in own[1:]:
            holds[x] = {x}.union(*(holds[base] for base in bases(x)))
        reads = {x: self._reads(x, set(own)) for x in own}
        return {
            node: {
                reader
                for x in own
                for reader, path in (() if write in holds[x] else reads[x])
                if reader is not node and not _are_exclusive(path, self._paths[node])
            }
            for write in own
            if (node := write.owner) and is_write(write)
        }

    def outlives(self, x: Variable, carry: Variable) -> bool:
        """Whether the carry is written while x is still to be read."""
        at = self._positions
        ends = [len(at)] if x in self._outputs else [at[node] for node, _ in self._readers[x]]
        return any(
            y.owner and x.owner and at[x.owner] < at[y.owner] <= max(ends, default=0)
            for y, owner in self.carries.items()
            if owner is carry and is_write(y)
        )


def _are_exclusive(first: Path, second: Path) -> bool:
    return any((condition, not side) in second for condition, side in first)


def _in_order(needs: _Needs) -> list[Apply]:
    """As near to their present order as may be. Those that wait on a cycle are left out."""
    nodes, order = list(needs), []
    waiting = [len(sources) for sources in needs.values()]
    followers: dict[Apply, list[int]] = defaultdict(list)
    for at, sources in enumerate(needs.values()):
        for source in sources:
            followers[source].append(at)
    ready = [at for at, count in enumerate(waiting) if not count]
    while ready:
        order.append(nodes[heapq.heappop(ready)])
        for at in followers[order[-1]]:
            waiting[at] -= 1
            if not waiting[at]:
                heapq.heappush(ready, at)
    return order


class Writes:
    """Where a program writes to each window."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self._positions = {item: at for at, item in enumerate(statements)}
        self._loops = list(enclosing(statements, Loop).values())
        self._ends = {x.begin: at for at, x in enumerate(statements) if isinstance(x, End)}
        self._writes: dict[Buffer, list[int]] = defaultdict(list)
        for at, statement in enumerate(statements):
            for item in statement.writes:
                if item.buffer.base:
                    self._writes[item.buffer].append(at)

    def spoil(self, at: int, producer: Statement, readers: Iterable[Statement]) -> bool:
        """Whether what the producer at that position reads is written before its readers end.

        A reader in a further loop ends with that loop.
        """
        writes = [self._writes[x.buffer] for x in producer.reads if x.buffer in self._writes]
        end = at
        for position in map(self._positions.__getitem__, readers if writes else ()):
            entered = self._loops[position][len(self._loops[at]) :]
            end = max(end, self._ends[entered[0]] if entered else position)
        return any(bisect.bisect(own, at) < bisect.bisect(own, end) for own in writes)
