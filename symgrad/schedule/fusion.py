"""Statements become kernels, which share their first axis, made of nests, which share them all."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import TypeAlias

from symgrad.core import sizes
from symgrad.core.sizes import Atom, Size
from symgrad.core.variable import Apply
from symgrad.ir.expressions import AXES, Buffer, Load, Storage, both
from symgrad.ir.statements import (
    Barrier,
    Computation,
    End,
    Loop,
    Product,
    Program,
    RowProduct,
    Stage,
    Statement,
    When,
    accesses,
    enclosing,
)
from symgrad.schedule.clustering import Access, clusters
from symgrad.schedule.collapsing import written_a_row
from symgrad.schedule.dead_code import without_copies, without_dead_code
from symgrad.schedule.inlining import inlined
from symgrad.schedule.interchange import in_memory_order
from symgrad.schedule.repeats import Forms, Repeats
from symgrad.schedule.tall_products import by_rows, saves_a_pass, with_own_buffers

# In nodes of the graph. LLVM's time grows faster than a function does, and so do spills.
_LARGEST_KERNEL, _LARGEST_NEST = 400, 200
_LARGEST_TWIN = 150  # Of a program in which some statements may be compiled twice.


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


class _Fusion:
    """`early` symbols are known before any step. A target that `has_tiles` fuses tall products."""

    def __init__(
        self, statements: Sequence[Statement], runs_alone: _Test, early: Set[Atom], has_tiles: bool
    ) -> None:
        self.statements, self.runs_alone = statements, runs_alone
        self.early, self.has_tiles = early, has_tiles
        self.blocks = enclosing(statements, Loop, When)

    def steps(self) -> Iterator[Step]:
        """Kernels, and the barriers between them."""
        run: list[Computation] = []  # Since the last barrier.
        for statement in self.statements:
            if isinstance(statement, Barrier):
                yield from (*self._of_run(run), statement)
                run = []
            else:
                run.append(statement)
        yield from self._of_run(run)

    def _groups(self, run: Sequence[Computation], forms: Forms) -> list[list[Computation]]:
        def key(statement: Computation) -> Hashable:
            return statement if self.runs_alone(statement) else _rows_of(statement)

        return clusters(run, key, _same_row, _weight, _LARGEST_KERNEL, forms)

    def _of_run(self, run: list[Computation]) -> Iterator[Step]:
        blocks = self.blocks[run[0]] if run else ()
        repeats = Repeats(run, is_hot=any(isinstance(block, Loop) for block in blocks))
        if forms := repeats.forms:
            groups = self._groups(run, forms)
            if repeats.are_shared(groups, _LARGEST_KERNEL):
                yield from (_kernel(group, forms) for group in groups)
                return
        rowed = [(self.has_tiles and by_rows(x)) or x for x in run]
        originals = dict(zip(rowed, run, strict=True))
        groups = self._groups(rowed, {}) if rowed != run else []
        chosen = [group for group in groups if self._may_fuse(group, bool(blocks))]
        plain = [] if chosen else run
        for group in groups if chosen else ():
            if group not in chosen:
                plain += map(originals.__getitem__, group)
                continue
            yield from map(_kernel, self._groups(plain, {}))
            yield from self._tall_or_not(group, [originals[item] for item in group])
            plain = []
        yield from map(_kernel, self._groups(plain, {}))

    def _may_fuse(self, group: Sequence[Computation], is_in_block: bool) -> bool:
        """Unless the lengths are declared, the group is compiled twice, so it must be small."""
        if not saves_a_pass(group) or _is_tall(group) == 1:
            return saves_a_pass(group)
        lengths = tuple(item.buffer.shape for statement in group for item in accesses(statement))
        is_early = sizes.symbols_in(lengths) <= self.early and not is_in_block
        return is_early and sum(len(item.nodes) for item in self._computations) <= _LARGEST_TWIN

    @cached_property
    def _computations(self) -> list[Computation]:
        return [item for item in self.statements if not isinstance(item, Barrier)]

    def _tall_or_not(self, group: list[Computation], plain: list[Computation]) -> Iterator[Step]:
        if (is_tall := _is_tall(group)) == 1:
            yield _kernel(group)
            return
        counts, everywhere = _accesses(plain), _accesses(self.statements)
        own = [buffer for buffer in counts if counts[buffer] == everywhere[buffer]]
        otherwise, when = When(sizes.equal(is_tall, 0)), When(is_tall)
        yield otherwise
        yield from map(_kernel, self._groups(plain, {}))
        yield End(otherwise)
        yield when
        yield _kernel(with_own_buffers(group, own))
        yield End(when)


def _is_tall(group: Sequence[Computation]) -> Size:
    return functools.reduce(both, (x.is_tall for x in group if isinstance(x, RowProduct)))


def _kernel(group: list[Computation], forms: Forms = MappingProxyType({})) -> Kernel:
    nests = clusters(group, _nest_key, _same_item, _weight, _LARGEST_NEST)
    return Kernel(_rows_of(group[0]), nests, any(item in forms for item in group))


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


def scheduled(program: Program[Statement], runs_alone: _Test | None = None) -> Program[Step]:
    """A target that says what `runs_alone` hands its products to a library."""
    statements = without_dead_code(inlined(without_dead_code(program.statements)))
    statements = [
        x if isinstance(x, Barrier) else in_memory_order(x) for x in without_copies(statements)
    ]
    early = sizes.symbols_in(tuple(buffer.shape for buffer in program.arguments))
    steps = [*_Fusion(statements, runs_alone or _is_lone_product, early, not runs_alone).steps()]
    _mark_confined(steps)
    return Program(program.arguments, program.prelude, steps, program.results)
