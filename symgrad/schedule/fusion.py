"""Statements become kernels, which share their first axis, made of nests, which share them all."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from symgrad.core.sizes import Size
from symgrad.core.variable import Apply
from symgrad.ir.expressions import AXES, Buffer, Load, Storage
from symgrad.ir.statements import Barrier, Product, Program, Stage, Statement
from symgrad.schedule.clustering import Access, clusters
from symgrad.schedule.dead_code import without_copies, without_dead_code
from symgrad.schedule.inlining import inlined
from symgrad.schedule.interchange import in_memory_order

# In nodes of the graph. LLVM's time grows faster than a function does, and so do spills.
_LARGEST_KERNEL, _LARGEST_NEST = 400, 200


@dataclass(eq=False)
class Kernel:
    """Its nests may run one row, or any range of rows, at a time. A routine is a nest of its own.

    Buffers in `private` are used nowhere else, so only the rows under way need room. Those in
    `forwarded` never leave one nest, and need none.
    """

    rows: Size
    nests: list[list[Statement]]
    private: Sequence[Buffer] = ()
    forwarded: Sequence[Buffer] = ()

    @property
    def statements(self) -> Iterator[Statement]:
        return itertools.chain.from_iterable(self.nests)

    @cached_property
    def nodes(self) -> list[Apply]:
        return list(dict.fromkeys(node for item in self.statements for node in item.nodes))


def _rows_of(statement: Statement) -> Size:
    return statement.extents[0] if statement.extents else 1


def in_own_row(load: Load, statement: Statement) -> bool:
    if not statement.extents:
        return True
    return load.indices[:1] == AXES[:1] and load.shape[0] == statement.extents[0]


def _same_row(*accesses: Access) -> bool:
    return all(in_own_row(access.load, access.statement) for access in accesses)


def _same_item(earlier: Access, later: Access) -> bool:
    """A guarded value goes through memory, so that no use of it can be hoisted above its guard."""
    writer = earlier.statement
    is_plain = isinstance(writer, Stage) and writer.is_map and not writer.guard
    return is_plain and earlier.writes and not later.writes and earlier.load is later.load


def _is_lone_product(statement: Statement) -> bool:
    return isinstance(statement, Product) and not statement.extents


def _nest_key(statement: Statement) -> Any:
    return statement.extents if isinstance(statement, Stage) else statement


def _weight(statement: Statement) -> int:
    return len(statement.nodes)


def _accesses(statements: Any) -> Counter[Buffer]:
    return Counter(item.buffer for part in statements for item in (*part.reads, *part.writes))


def _fused(statements: Sequence[Statement], runs_alone: Callable[[Statement], bool]) -> list[Any]:
    """Kernels, and the barriers between them."""

    def kernel_key(statement: Statement) -> Any:
        return statement if runs_alone(statement) else _rows_of(statement)

    statements = without_copies(without_dead_code(inlined(without_dead_code(statements))))
    steps: list[Any] = []
    for is_barrier, run in itertools.groupby(statements, lambda item: isinstance(item, Barrier)):
        if is_barrier:
            steps += run
            continue
        ordered = list(map(in_memory_order, run))
        for group in clusters(ordered, kernel_key, _same_row, _weight, _LARGEST_KERNEL):
            nests = clusters(group, _nest_key, _same_item, _weight, _LARGEST_NEST)
            steps.append(Kernel(_rows_of(group[0]), nests))
    _mark_confined(steps)
    return steps


def _mark_confined(steps: Sequence[Any]) -> None:
    """Tells each kernel which buffers never leave it, and which never leave one of its nests."""
    everywhere = _accesses(
        part for step in steps for part in (step.statements if isinstance(step, Kernel) else [step])
    )

    def confined(parts: Sequence[Statement]) -> list[Buffer]:
        written = {
            item.buffer: None
            for part in parts
            for item in part.writes
            if item.buffer.storage is Storage.TEMPORARY and in_own_row(item, part)
        }
        counts = _accesses(parts)
        return [buffer for buffer in written if counts[buffer] == everywhere[buffer]]

    for step in steps:
        if isinstance(step, Kernel):
            stages = [nest for nest in step.nests if isinstance(nest[0], Stage)]
            step.forwarded = [buffer for nest in stages for buffer in confined(nest)]
            step.private = [
                item for item in confined([*step.statements]) if item not in step.forwarded
            ]


def scheduled(
    program: Program, runs_alone: Callable[[Statement], bool] = _is_lone_product
) -> Program:
    return replace(program, statements=_fused(program.statements, runs_alone))
