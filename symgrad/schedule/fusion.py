"""Statements become kernels, which share their first axis, made of nests, which share them all."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from symgrad.core.sizes import Size
from symgrad.core.variable import Apply
from symgrad.ir.expressions import AXES, Buffer, Load, Storage
from symgrad.ir.statements import (
    Barrier,
    Computation,
    Loop,
    Product,
    Program,
    Stage,
    Statement,
    accesses,
    enclosing,
)
from symgrad.schedule.clustering import Access, clusters
from symgrad.schedule.collapsing import written_a_row
from symgrad.schedule.dead_code import without_copies, without_dead_code
from symgrad.schedule.inlining import inlined
from symgrad.schedule.interchange import in_memory_order
from symgrad.schedule.repeats import Forms, Repeats

# In nodes of the graph. LLVM's time grows faster than a function does, and so do spills.
_LARGEST_KERNEL, _LARGEST_NEST = 400, 200


@dataclass(eq=False)
class Kernel:
    """Its nests may run one row, or any range of rows, at a time. A routine is a nest of its own.

    Buffers in `private` are used nowhere else, so only the rows under way need memory. Those in
    `forwarded` never leave one nest, and need none.
    """

    rows: Size
    nests: list[list[Computation]]
    is_repeated: bool = False  # Whether others in the program are likely to have the same code.
    private: Sequence[Buffer] = ()
    forwarded: Sequence[Buffer] = ()

    @property
    def statements(self) -> Iterator[Computation]:
        return itertools.chain.from_iterable(self.nests)

    def accesses(self) -> Iterator[tuple[Load, Computation]]:
        return ((item, part) for part in self.statements for item in accesses(part))

    @cached_property
    def nodes(self) -> list[Apply]:
        return list(dict.fromkeys(node for item in self.statements for node in item.nodes))


Step: TypeAlias = Kernel | Barrier  # A scheduled program is a list of these.
_Test: TypeAlias = Callable[[Computation], bool]


def nests_of(step: Step) -> Sequence[Sequence[Statement]]:
    return step.nests if isinstance(step, Kernel) else [[step]]


def _rows_of(statement: Computation) -> Size:
    return statement.extents[0] if statement.extents else 1


def in_own_row(load: Load, statement: Computation) -> bool:
    if not statement.extents:
        return True
    return load.indices[:1] == AXES[:1] and load.shape[0] == statement.extents[0]


def private_widths(kernel: Kernel) -> dict[Buffer, Size]:
    """For each of its private buffers, the items that a row writes."""
    writes = ((item, part) for part in kernel.statements for item in part.writes)
    return {x.buffer: written_a_row(x, part) for x, part in writes if x.buffer in kernel.private}


def _same_row(*accesses: Access) -> bool:
    return all(in_own_row(access.load, access.statement) for access in accesses)


def _same_item(earlier: Access, later: Access) -> bool:
    """A guarded value goes through memory, so that no use of it can be hoisted above its guard."""
    writer = earlier.statement
    is_plain = isinstance(writer, Stage) and writer.is_map and not writer.guard
    return is_plain and earlier.writes and not later.writes and earlier.load is later.load


def _is_lone_product(statement: Computation) -> bool:
    return isinstance(statement, Product) and not statement.extents


def _nest_key(statement: Computation) -> Hashable:
    return statement.extents if isinstance(statement, Stage) else statement


def _weight(statement: Computation) -> int:
    """A deep nest of loops is as much code as several nodes are."""
    return len(statement.nodes) + (8 if len(statement.extents) > 2 else 0)


def _accesses(statements: Iterable[Statement]) -> Counter[Buffer]:
    return Counter(item.buffer for part in statements for item in accesses(part))


def _fused(statements: Sequence[Statement], runs_alone: _Test) -> list[Step]:
    """Kernels, and the barriers between them."""

    def kernel_key(statement: Computation) -> Hashable:
        return statement if runs_alone(statement) else _rows_of(statement)

    def groups_of(run: list[Computation], forms: Forms) -> list[list[Computation]]:
        return clusters(run, kernel_key, _same_row, _weight, _LARGEST_KERNEL, forms)

    def kernels(run: list[Computation]) -> Iterator[Kernel]:
        repeats = Repeats(run, is_hot=bool(run and loops[run[0]]))
        groups = groups_of(run, forms := repeats.forms)
        if forms and not repeats.are_shared(groups, _LARGEST_KERNEL):
            groups = groups_of(run, forms := {})
        for group in groups:
            nests = clusters(group, _nest_key, _same_item, _weight, _LARGEST_NEST)
            yield Kernel(_rows_of(group[0]), nests, any(item in forms for item in group))

    statements = without_copies(without_dead_code(inlined(without_dead_code(statements))))
    statements = [x if isinstance(x, Barrier) else in_memory_order(x) for x in statements]
    loops = enclosing(statements, Loop)
    steps: list[Step] = []
    run: list[Computation] = []  # Since the last barrier.
    for statement in statements:
        if isinstance(statement, Barrier):
            steps += [*kernels(run), statement]
            run = []
        else:
            run.append(statement)
    steps += kernels(run)
    _mark_confined(steps)
    return steps


def _mark_confined(steps: Sequence[Step]) -> None:
    """Tells each kernel which buffers never leave it, and which never leave one of its nests."""
    everywhere = _accesses(part for step in steps for nest in nests_of(step) for part in nest)

    def confined(parts: Sequence[Computation]) -> list[Buffer]:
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
            step.private = [x for x in confined([*step.statements]) if x not in step.forwarded]


def scheduled(program: Program[Statement], runs_alone: _Test = _is_lone_product) -> Program[Step]:
    steps = _fused(program.statements, runs_alone)
    return Program(program.arguments, program.prelude, steps, program.results)
