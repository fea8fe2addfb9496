"""Makes large squares a block of rows at a time, so that none is ever whole in memory.

The statements that read a family of squares go into a loop over blocks. Those that must wait for
the end of that loop, as a gradient's do, go into another, which makes the squares again.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from symgrad.core import sizes
from symgrad.core.sizes import Atom, Size
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.expressions import AXES, Buffer, Load
from symgrad.ir.statements import (
    Barrier,
    Computation,
    End,
    Loop,
    Product,
    Stage,
    Statement,
    accumulator_of,
    identity_of,
)  # fmt: skip
from symgrad.schedule import squares
from symgrad.schedule.clustering import dependences
from symgrad.schedule.dead_code import without_dead_code
from symgrad.schedule.squares import Family

_FEWEST_ROWS, _BLOCK_ITEMS = 96, 2**18  # Fewer rows would not repay packing a product's operand.
_BLOCK = sizes.symbol("block")  # One for all loops, so that their buffers have equal sizes.


def _with(items: tuple[Size, ...], position: int, item: Size) -> tuple[Size, ...]:
    return (*items[:position], item, *items[position + 1 :])


class _BlockLoop:
    """One loop over the rows of a family. All that its body writes has a buffer for one block."""

    def __init__(self, family: Family, axes: dict[Computation, int]) -> None:
        self.family, self.axes, rows = family, axes, family.rows
        wanted = sizes.floor_divide(family.seed.named.result.buffer.size, _BLOCK_ITEMS)
        blocks = sizes.maximum(sizes.minimum(wanted, sizes.floor_divide(rows, _FEWEST_ROWS)), 1)
        self.loop = Loop(_BLOCK, blocks)
        self.start, stop = (
            sizes.floor_divide(rows * (self.loop.counter + k), blocks) for k in (0, 1)
        )
        self.count = sizes.maximum(stop - self.start, 0)
        self.local: dict[Buffer, tuple[Buffer, int]] = {}  # With the position of the rows' axis.
        self.before: list[Statement] = []
        self.body: list[Statement] = []
        self.after: list[Statement] = []

    def statements(self) -> list[Statement]:
        return [*self.before, self.loop, *self.body, End(self.loop), *self.after]

    def add(self, statement: Computation) -> None:
        pending, needed = [statement], dict[Computation, None]()
        while pending:
            needed[item := pending.pop()] = None
            wanted = (x.buffer for x in item.reads if x.buffer not in self.local)
            makers = map(self.family.makers.get, wanted)
            pending += [maker for maker in makers if maker and maker not in needed]
        for item in [*(x for x in self.family.makers.values() if x in needed), statement]:
            if isinstance(item, Product):
                self._product(item)
            elif isinstance(item, Stage):
                self._stage(item)

    def _localised(self, item: Atom, shift: Size) -> Atom:
        if not isinstance(item, Load) or item.buffer not in self.local:
            return item
        buffer, position = self.local[item.buffer]
        indices = _with(item.indices, position, item.indices[position] - shift)
        return Load(item.dtype, buffer, buffer.shape, indices, item.mask)

    def _own_buffer(self, target: Load, position: int) -> None:
        shape = _with(target.shape, position, self.count)
        self.local[target.buffer] = Buffer(target.dtype, shape), position

    def _stage(self, stage: Stage) -> None:
        axis, target = self.axes[stage], stage.target
        if (position := squares.position_of(target, axis)) is not None:
            self._own_buffer(target, position)
        moved = stage.changed(lambda x: ir.at(x, (*AXES[:axis], AXES[axis] + self.start)))
        moved = moved.changed(
            lambda x: sizes.transform(x, lambda y: self._localised(y, self.start), {})
        )
        moved = replace(moved, extents=_with(stage.extents, axis, self.count))
        if position is None:
            moved = replace(moved, target=self._partial(stage, stage.combine))
        self._append(moved, stage)

    def _product(self, product: Product) -> None:
        named, role = product.named, squares.role_of_rows(product, self.family.makers)

        def shifted(item: Load, step: Size) -> Atom:
            if item.buffer in self.family.makers:
                return self._localised(item, 0)
            return ir.load(item.buffer, (item.offset + self.start * step,), (item.buffer.size,))

        changes: dict[str, Any]
        if role == "inner":
            changes = {"inner": self.count, "result": self._partial(product, "add")}
            changes["left"] = shifted(named.left, named.left_inner_step)
            changes["right"] = shifted(named.right, named.right_inner_step)
        else:
            self._own_buffer(named.result, len(named.result.shape) - 2)
            changes = {"rows": self.count, "result": self._localised(named.result, 0)}
            changes["left"] = shifted(named.left, named.left_row_step)
        arguments = tuple((named._asdict() | changes).values())
        work = sizes.floor_divide(product.work, self.family.rows) * self.count
        self._append(replace(product, arguments=arguments, work=work), product)

    def _partial(self, statement: Computation, combine: str | None) -> Load:
        """Where one block's share of a total over the rows goes."""
        assert combine is not None
        target, nodes = statement.writes[0], statement.nodes
        shape, wide = target.shape, accumulator_of(combine, target.dtype)
        share, total = Array.of(Buffer(target.dtype, shape)), Array.of(Buffer(wide, shape))
        item, whole = total.address(*axes_of(shape)), ir.load(target.buffer, axes_of(shape), shape)
        self.before.append(Stage(shape, item, identity_of(combine, wide), nodes, fresh=False))
        self._joining = Stage(shape, item, share.astype(wide).element, nodes, combine, fresh=False)
        self.after.append(Stage(shape, whole, ir.cast(item, target.dtype), nodes))
        return share.address(*target.indices)

    def _append(self, moved: Computation, original: Computation) -> None:
        """With what passes its result on. Dead-code elimination drops a copy that nothing reads."""
        self.body.append(moved)
        if (target := original.writes[0]).buffer not in self.local:
            self.body.append(self._joining)
        elif target.buffer not in self.family.makers:
            buffer, position = self.local[target.buffer]
            indices = _with(axes_of(buffer.shape), position, AXES[position] + self.start)
            rows = ir.load(target.buffer, indices, target.shape)
            self.body.append(
                Stage(buffer.shape, rows, Array.of(buffer).element, moved.nodes, fresh=False)
            )


class _Order:
    """Gives each statement of a run a time: odd in a loop over blocks, and even between loops."""

    def __init__(self, run: Sequence[Computation], family_of: dict[Statement, Family]) -> None:
        self.family_of, self.times = dict(family_of), dict.fromkeys(run, 0)
        self.axes: dict[Computation, int] = {}  # For each stage in a loop, the axis of the rows.
        sources = defaultdict(list)
        for earlier, later in dependences(run):
            sources[later.statement].append((earlier, later))
        for statement in run:
            family = self.family_of.get(statement)
            if family and isinstance(statement, Stage):
                self.axes[statement] = squares.square_axis(statement, family.makers) or 0
            for earlier, later in sources[statement]:
                time = self.times[earlier.statement]
                stays = earlier.writes and self._follows(earlier.statement, statement, later.load)
                self.times[statement] = max(self.times[statement], time + (time % 2 and not stays))
            is_in_loop = statement in self.family_of
            self.times[statement] += self.times[statement] % 2 != is_in_loop

    def _follows(self, writer: Computation, reader: Computation, load: Load) -> bool:
        """Whether the reader needs only the block just written. If so, it joins the family."""
        if (family := self.family_of.get(writer)) is None:
            return False
        if load.buffer in family.makers:
            return True
        if not (isinstance(writer, Stage) and isinstance(reader, Stage)):
            return False
        position = squares.position_of(writer.target, self.axes[writer])
        if position is None or load.shape != writer.target.shape or load is reader.target:
            return False
        axis = squares.rows_axis(reader, load, position)
        if reader not in self.family_of and axis is not None and self._is_small_map(reader, load):
            self.family_of[reader], self.axes[reader] = family, axis
        return self.family_of.get(reader) is family and self.axes[reader] == axis

    def _is_small_map(self, stage: Stage, load: Load) -> bool:
        is_plain = stage.is_map and not stage.guard
        return is_plain and stage.target.operands[2:] == load.operands[2:]


def _blocked_run(run: list[Computation], family_of: dict[Statement, Family]) -> Iterator[Statement]:
    present = [*dict.fromkeys(family_of[item] for item in run if item in family_of)]
    own = set(run)
    # What the makers from other runs read is complete by now, or else this run does not need them.
    others = [x for family in present for x in family.makers.values() if x not in own]
    order = _Order([*others, *run], family_of)
    loops: dict[tuple[int, Family | None], list[Computation]] = defaultdict(list)
    for item in run:
        family = order.family_of.get(item)
        if not (family and item.writes[0].buffer in family.makers):
            loops[order.times[item], family].append(item)
    for (_, family), items in sorted(loops.items(), key=lambda pair: pair[0][0]):
        if family is None:
            yield from items
            continue
        loop = _BlockLoop(family, order.axes)
        for item in items:
            loop.add(item)
        yield from loop.statements()


def blocked(statements: list[Statement], holds: Callable[[Size], bool]) -> list[Statement]:
    """`holds` tells whether code may count on a condition on the lengths."""
    if sum(isinstance(item, Product) for item in statements) < 2:
        return statements
    statements = without_dead_code(statements)
    family_of = {
        item: family
        for family in squares.families(statements)
        if holds(family.is_large)
        for item in (*family.makers.values(), *family.readers)
    }
    result: list[Statement] = []
    for _, items in itertools.groupby(statements, key=lambda item: isinstance(item, Barrier)):
        run = list(items)
        computations = [item for item in run if not isinstance(item, Barrier)]
        result += _blocked_run(computations, family_of) if family_of.keys() & run else run
    return result
