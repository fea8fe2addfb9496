"""Prints expressions, each once, in the outermost loop that it can be computed in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from symgrad.backends.cpu.printing.names import Names, dtype_text
from symgrad.core import sizes
from symgrad.core.sizes import Atom, Operation, Polynomial, Size, Symbol
from symgrad.ir import expressions as ir
from symgrad.ir.expressions import Call, Expression, Literal, Load, Position

_INFIX = {
    **{"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
    **{"equal": "==", "not_equal": "!=", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"},
}
_NUMERIC_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}


def literal_text(item: Literal) -> str:
    if item.dtype == "uint64" and item.value >= 2**63:
        return f"uint64({item.value - 2**64})"
    return f"{dtype_text(item.dtype)}({item.value + 0 if item.dtype == 'bool' else item.value!r})"


class Values:
    """`lines[k]` holds what is computed inside k loops. With `lanes`, the last loop is in vectors.

    `live` names the mask of the lanes in use, or is None if they all are.
    """

    def __init__(self, names: Names, axes: Sequence[Polynomial] = (), lanes: int = 0) -> None:
        self.names, self.axes, self.lanes = names, axes, lanes
        self.depths = {axis.atom: depth for depth, axis in enumerate(axes, 1)}
        self.lines: list[list[str]] = [[] for _ in range(len(axes) + 1)]
        self.known: dict[Any, str] = {}
        self.live: str | None = None
        self.access = ""  # The prefix of the functions that load and store.

    def level(self, item: Any) -> int:
        return max((self.depths.get(symbol, 0) for symbol in sizes.symbols_in(item)), default=0)

    def is_vector(self, item: Any) -> bool:
        return bool(self.lanes) and self.level(item) == len(self.axes)

    def take_body(self) -> list[str]:
        """The innermost lines, after which that loop's values must be computed anew."""
        body, self.lines[-1] = self.lines[-1], []
        self.known = {key: name for key, name in self.known.items() if not self.is_vector(key)}
        return body

    def _named(self, key: Any, text: str) -> str:
        self.known[key] = name = self.names.new("v")
        self.lines[self.level(key)].append(f"{name} = {text}")
        return name

    def size(self, size: Size) -> str:
        parts = []
        for monomial, coefficient in sizes.ordered_terms(size):
            factors = [str(abs(coefficient))] * (abs(coefficient) != 1 or not monomial)
            parts += [
                "-" if coefficient < 0 else "+",
                " * ".join([*factors, *map(self._atom, monomial)]),
            ]
        return " ".join(parts[1:]) if parts[0] == "+" else "-" + " ".join(parts[1:])

    def integer(self, size: Size) -> str:
        """As an operand of a function, which must have a dtype."""
        return f"int64({size})" if isinstance(size, int) else self.size(size)

    def vector(self, item: Any) -> str:
        text = self.value(item) if isinstance(item, Expression) else self.integer(item)
        return text if self.is_vector(item) or not self.lanes else f"splat({text}, {self.lanes})"

    def _is_passed(self, atom: Atom) -> bool:
        """Whether it is worked out before the kernel starts."""
        return not any(
            isinstance(part, Expression) or part in self.depths or part in self.names.symbols
            for part in sizes.all_atoms(atom)
        )

    def _atom(self, atom: Any) -> str:
        if atom in self.known:
            return self.known[atom]
        if isinstance(atom, Expression):
            return self.value(atom)
        if self._is_passed(atom):
            return self.names.argument(sizes.from_atom(atom))
        if isinstance(atom, Symbol):
            name = self.names.symbols.get(atom, atom.name)
            is_vector = self.is_vector(atom)
            return self._named(atom, f"lane_numbers({self.lanes}) + {name}") if is_vector else name
        name, left, right = atom.operands
        if name in _INFIX:
            return self._named(atom, f"int64({self.condition(sizes.from_atom(atom))})")
        return self._named(atom, f"{name}({self.integer(left)}, {self.integer(right)})")

    def condition(self, size: Any) -> str:
        """A size that is 0 or 1, as a bool."""
        if (key := ("holds", size)) in self.known:
            return self.known[key]
        (monomial, coefficient), *others = sizes.terms_of(size).items()
        if (
            isinstance(size.atom, Operation)
            and size.atom.operands[0] in _INFIX
            and not self._is_passed(size.atom)
        ):
            name, left, right = size.atom.operands
            return self._named(key, f"{self.size(left)} {_INFIX[name]} {self.size(right)}")
        if others or coefficient != 1 or len(monomial) == 1:
            return self._named(key, f"{self.size(size)} != 0")
        return self._named(
            key, " & ".join(self.condition(sizes.from_atom(item)) for item in monomial)
        )

    def value(self, item: Any) -> str:
        if item in self.known:
            return self.known[item]
        if isinstance(item, Literal):
            return literal_text(item)
        if isinstance(item, Position):
            return self._named(item, self.size(item.size))
        return self._named(item, self._call(item) if isinstance(item, Call) else self.load(item))

    def _call(self, item: Call) -> str:
        first = item.arguments[0]
        if item.name == "cast" and item.dtype == "bool" and isinstance(first, Position):
            return self.condition(first.size)
        arguments = [self.value(argument) for argument in item.arguments]
        if item.name in _INFIX or (item.name in _NUMERIC_INFIX and item.dtype != "bool"):
            return f" {(_INFIX | _NUMERIC_INFIX)[item.name]} ".join(arguments)
        if item.name == "invert":
            return f"~{arguments[0]}"
        name = dtype_text(item.dtype) if item.name == "cast" else item.name
        return f"{name}({', '.join(arguments)})"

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
        if step is not None:
            return f"spaced_load({items}, {start}, {step}, {live or self.lanes})"
        return f"gather({items}, {self.vector(item.offset)}, {live or self.lanes})"


def item_bytes(dtype: str) -> int:
    return np.dtype(dtype).itemsize
