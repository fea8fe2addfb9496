"""Finds the *squares* of a program: arrays far larger than all that they are made from.

A square is the result of a product of two thin matrices, as attention's scores are, or a map of
squares. Each of its rows can be made again, by itself, for less than it costs to keep.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.ir.expressions import AXES, Buffer, Call, Load, Storage
from symgrad.ir.statements import Computation, Loop, Product, Stage, Statement, When, enclosing

_LARGE, _THIN = 2**22, 4  # The items of a square, and its sides over the product's inner length.


@dataclass(eq=False)
class Family:
    """Squares that meet. `makers` write them, and `readers` make other things from them."""

    seed: Product
    makers: dict[Buffer, Computation] = field(default_factory=dict)
    readers: list[Statement] = field(default_factory=list)

    @property
    def rows(self) -> Size:
        return self.seed.named.rows

    @property
    def is_large(self) -> Size:
        named = self.seed.named
        is_thin = sizes.at_most(_THIN * named.inner, sizes.minimum(named.rows, named.columns))
        return sizes.at_most(_LARGE, named.result.buffer.size) * is_thin


def position_of(load: Load, axis: int) -> int | None:
    """Which of its indices is that axis, if nothing else in them depends on it."""
    using = [at for at, x in enumerate(load.indices) if AXES[axis].atom in sizes.symbols_in(x)]
    return using[0] if len(using) == 1 and load.indices[using[0]] == AXES[axis] else None


def rows_axis(stage: Stage, load: Load, position: int) -> int | None:
    """The stage's axis that runs through all of that axis of the load."""
    index = load.indices[position]
    axis = AXES.index(index) if index in AXES[: len(stage.extents)] else None
    is_whole = axis is not None and stage.extents[axis] == load.shape[position]
    return axis if is_whole and axis is not None and position_of(load, axis) is not None else None


def square_axis(stage: Stage, makers: dict[Buffer, Computation]) -> int | None:
    """The axis on which the stage reads the rows of squares, if it has one for them all."""
    axes = {
        rows_axis(stage, x, -2) if x.shape == makers[x.buffer].writes[0].shape else None
        for x in stage.reads
        if x.buffer in makers
    }
    return axes.pop() if len(axes) == 1 else None


def role_of_rows(product: Product, makers: dict[Buffer, Computation]) -> str | None:
    """The product's length that goes through the rows of its one square: "rows" or "inner"."""
    named = product.named
    sides = [x for x in (named.left, named.right) if x.buffer in makers]
    if len(sides) != 1 or sides[0].shape != makers[sides[0].buffer].writes[0].shape:
        return None
    square = sides[0]
    whole = *square.shape[-2:], square.shape[-1], 1
    layouts = {"inner": (named.inner, named.columns, *named[-2:])}
    if square is named.left:
        layouts = {
            "rows": (named.rows, named.inner, named.left_row_step, named.left_inner_step),
            "inner": (named.inner, named.rows, named.left_inner_step, named.left_row_step),
        }
    fitting = [role for role, layout in layouts.items() if layout == whole]
    return fitting[0] if fitting and square.indices[-2:] == (0, 0) else None


def _can_read_by_blocks(statement: Statement, makers: dict[Buffer, Computation]) -> bool:
    if isinstance(statement, Product):
        return role_of_rows(statement, makers) is not None
    if not isinstance(statement, Stage) or statement.guard or not statement.fresh:
        return False
    axis, target = square_axis(statement, makers), statement.target
    if axis is None or AXES[axis].atom not in target.symbols:
        return axis is not None
    position = position_of(target, axis)
    return position is not None and target.shape[position] == statement.extents[axis]


def _makes_square(statement: Statement, makers: dict[Buffer, Computation]) -> bool:
    if not (isinstance(statement, Stage) and statement.is_map):
        return False
    axis, target = square_axis(statement, makers), statement.target
    sides = next(x.shape[-2:] for x in statement.reads if x.buffer in makers)
    is_alike = target.shape[-2:] == sides and axis == rows_axis(statement, target, -2)
    return is_alike and _can_read_by_blocks(statement, makers)


def _grown(statements: Sequence[Statement], may_remake: set[Statement]) -> list[Family]:
    """As if every product made a square."""
    makers: dict[Buffer, Computation] = {}
    family_of: dict[Buffer, Family] = {}
    for statement in statements:
        met = [*dict.fromkeys(family_of[x.buffer] for x in statement.reads if x.buffer in makers)]
        if isinstance(statement, Stage) and met:
            family, *others = sorted(met, key=lambda item: -len(item.makers))
            for other in others:
                family.makers |= other.makers
                family.readers += other.readers
                family_of |= dict.fromkeys(other.makers, family)
            if statement not in may_remake or not _makes_square(statement, makers):
                family.readers.append(statement)
                continue
        else:
            for family in met:
                family.readers.append(statement)
            if not isinstance(statement, Product) or statement not in may_remake:
                continue
            if 1 in (statement.named.rows, statement.named.columns):
                continue
            family = Family(statement)
        buffer = statement.writes[0].buffer
        makers[buffer], family.makers[buffer], family_of[buffer] = statement, statement, family
    return [*dict.fromkeys(family_of.values())]


def _has_exponential(family: Family) -> bool:
    values = tuple(item.value for item in family.makers.values() if isinstance(item, Stage))
    return any(isinstance(x, Call) and "exp" in x.name for x in sizes.all_atoms(values))


def families(statements: Sequence[Statement]) -> Iterator[Family]:
    """Those that a product reads, after an exponential, and that can all be read by blocks of rows.

    Without the exponential, every hidden layer of a network would be one, if its sizes were right.
    """
    writers = Counter(x.buffer for statement in statements for x in statement.writes)
    last = {x.buffer: at for at, statement in enumerate(statements) for x in statement.writes}
    may_remake = {
        statement
        for at, statement in enumerate(statements)
        if all(writers[x.buffer] == 1 for x in statement.writes)
        and all(x.buffer.storage is Storage.TEMPORARY for x in statement.writes)
        and all(last.get(x.buffer, -1) < at for x in statement.reads)
    }
    blocks = enclosing(statements, Loop, When)
    taken: set[Statement] = set()
    for family in _grown(statements, may_remake):
        members = [*family.makers.values(), *family.readers]
        if (
            any(isinstance(item, Product) for item in family.readers)
            and len({blocks[item] for item in members}) == 1
            and len(set(members) - taken) == len(members)
            and _has_exponential(family)
            and all(_can_read_by_blocks(item, family.makers) for item in family.readers)
            and all(writers[item.writes[0].buffer] == 1 for item in family.readers)
            and all(x.writes[0].shape[-2] == family.rows for x in family.makers.values())
        ):
            taken.update(members)
            yield family
