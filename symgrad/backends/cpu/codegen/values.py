"""Generates expressions, with those that the innermost loop moves in vectors."""

from __future__ import annotations

from collections.abc import Sequence

from symgrad.backends.codegen import Scalars, dtype_text
from symgrad.backends.cpu.codegen import numbers
from symgrad.backends.cpu.codegen.names import Names
from symgrad.core import sizes
from symgrad.core.sizes import Polynomial, Size, Symbol
from symgrad.ir import expressions as ir
from symgrad.ir.expressions import Expression, Load


class Values(Scalars[Names]):
    """`live` names the mask of the lanes in use, or is None if they all are."""

    def __init__(self, names: Names, axes: Sequence[Polynomial] = (), lanes: int = 0) -> None:
        super().__init__(names, axes)
        self.lanes = lanes
        self.live: str | None = None
        self.access = ""  # The prefix of the functions that load and store.

    def number(self, value: int) -> str:
        return numbers.marked(value) if value else "0"

    def literal(self, item: ir.Literal, user: ir.Call | None) -> str:
        if numbers.may_be_passed(item, user):
            return f"{item.dtype}({numbers.marked(item.value)})"
        return super().literal(item, user)

    def is_vector(self, item: object) -> bool:
        return bool(self.lanes) and self.level(item) == len(self.axes)

    def take_body(self) -> list[str]:
        """The innermost lines, after which that loop's values must be computed anew."""
        body, self.lines[-1] = self.lines[-1], []
        self.known = {key: name for key, name in self.known.items() if not self.is_vector(key)}
        return body

    def vector(self, item: Expression | Size) -> str:
        text = self.value(item) if isinstance(item, Expression) else self.integer(item)
        return text if self.is_vector(item) or not self.lanes else f"splat({text}, {self.lanes})"

    def symbol(self, atom: Symbol) -> str:
        name = super().symbol(atom)
        is_vector = self.is_vector(atom)
        return self._named(atom, f"lane_numbers({self.lanes}) + {name}") if is_vector else name

    def comparison(self, name: str, left: Size, right: Size) -> str:
        """One that changes once along the lanes is settled on scalars, which is much cheaper."""
        is_ramp = name == "less" and self.is_vector((left, right))
        step, rest = (is_ramp and ir.linear_part(right - left, self.axes[-1])) or (0, 0)
        if not (isinstance(step, int) and step):
            return super().comparison(name, left, right)
        change = sizes.ceiling_divide(rest if step < 0 else 1 - rest, abs(step))
        count = f"maximum({self.integer(change)} - {self.axes[-1]}, int64(0))"
        return f"{'~' * (step > 0)}first_lanes({count}, {self.lanes})"

    def address(self, pointer: str, offset: Size) -> str:
        return pointer if offset == 0 else f"{pointer} + ({self.size(offset)})"

    def start_and_step(self, item: Load) -> tuple[str, Size | None]:
        """The offset in the first lane and the step to the next, if the steps are equal."""
        parts = ir.linear_part(item.offset, self.axes[-1])
        if parts is None or parts[0] not in (-1, 1, 2, 3, 4):
            return "", None
        index, rest = self.axes[-1].atom.name, self.size(parts[1])
        if parts[0] != -1:
            index = index if parts[0] == 1 else f"{parts[0]} * {index}"
            return index if rest == "0" else f"{rest} + {index}", parts[0]
        return f"{rest} - {index} - {self.lanes - 1}", -1

    def stride(self, item: Load) -> str | None:
        """The offset in the first lane and any step to the next, as two arguments."""
        if (parts := ir.linear_part(item.offset, self.axes[-1])) is None:
            return None
        step, rest = map(self.size, parts)
        return f"{rest} + ({step}) * {self.axes[-1]}, {step}"

    def load(self, item: Load) -> str:
        items = self.names.pointer(item.buffer)
        mask = None if item.mask == 1 else self.condition(item.mask)
        if not self.is_vector(item):
            offset = self.size(item.offset)
            return f"load({items}, {offset}, {mask})" if mask else f"{items}[{offset}]"
        access = self.access
        if mask and not self.is_vector(item.mask):
            mask = f"splat({mask}, {self.lanes})"
        if mask:
            access = "masked_"
        live = " & ".join(filter(None, (self.live, mask)))
        start, step = self.start_and_step(item)
        if step == 1:
            return f"{access}load({items}, {start}, {live or self.lanes})"
        if step == -1:
            mirrored = f"reverse({live})" if live else self.lanes
            return f"reverse({access}load({items}, {start}, {mirrored}))"
        if mask and not self.is_vector(item.offset):  # Only the mask differs among the lanes.
            first = f"load({items}, {self.size(item.offset)}, any_lane({live}))"
            return f"where({live}, {first}, {dtype_text(item.dtype)}(0))"
        if step is not None:
            return f"spaced_load({items}, {start}, {step}, {live or self.lanes})"
        if not self.is_vector(item.mask) and (stride := self.stride(item)):
            condition = f", {self.condition(item.mask)}" if mask else ""
            return f"strided_load({items}, {stride}, {self.live or self.lanes}{condition})"
        return f"gather({items}, {self.vector(item.offset)}, {live or self.lanes})"
