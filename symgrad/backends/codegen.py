"""Generates expressions, each once, in the outermost loop that it can be computed in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

from symgrad.core import sizes
from symgrad.core.shapes import Failure
from symgrad.core.sizes import Atom, Monomial, Operation, Polynomial, Size, Symbol
from symgrad.ir.expressions import Call, Expression, Literal, Load, Position

INFIX = {
    **{"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
    **{"equal": "==", "not_equal": "!=", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"},
}
NUMERIC_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}


def dtype_text(dtype: str) -> str:
    return "boolean" if dtype == "bool" else dtype


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines or ["pass"]]


def literal_text(item: Literal) -> str:
    if item.dtype == "uint64" and item.value >= 2**63:
        return f"uint64({item.value - 2**64})"
    return f"{dtype_text(item.dtype)}({item.value + 0 if item.dtype == 'bool' else item.value!r})"


_Argument = TypeVar("_Argument")
_Names = TypeVar("_Names", bound="KernelNames")


class KernelNames(Generic[_Argument]):
    """What one kernel's source has named so far. It defines its `own` symbols itself."""

    def __init__(self, own: Sequence[Polynomial]) -> None:
        self.symbols: dict[Atom, str] = {item.atom: str(item) for item in own}
        self.arguments: dict[_Argument | Size, str] = {}
        self.header: list[str] = []
        self.failures: list[Failure] = []
        self._counts: Counter[str] = Counter()

    def argument(self, item: _Argument | Size) -> str:
        """The name of something that the kernel is passed."""
        raise NotImplementedError

    def new(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix] - 1}"


class Scalars(Generic[_Names]):
    """`lines[k]` holds what is computed inside k loops."""

    def __init__(self, names: _Names, axes: Sequence[Polynomial] = ()) -> None:
        self.names, self.axes = names, axes
        self.depths = {axis.atom: depth for depth, axis in enumerate(axes, 1)}
        self.lines: list[list[str]] = [[] for _ in range(len(axes) + 1)]
        self.known: dict[Hashable, str] = {}

    def level(self, item: object) -> int:
        return max((self.depths.get(symbol, 0) for symbol in sizes.symbols_in(item)), default=0)

    def _named(self, key: Hashable, text: str) -> str:
        if isinstance(key, Call | Position) and text.isidentifier():
            return text  # A condition or an index, which has its name already.
        self.known[key] = name = self.names.new("v")
        self.lines[self.level(key)].append(f"{name} = {text}")
        return name

    def number(self, value: int) -> str:
        return str(value)

    def size(self, size: Size) -> str:
        parts: list[str] = []
        for monomial, coefficient in self._terms(size):
            factors = [*map(self._atom, monomial)]
            if isinstance(coefficient, Polynomial):
                factors, coefficient = [self.names.argument(coefficient), *factors], 1
            elif abs(coefficient) != 1 or not monomial:
                factors.insert(0, self.number(abs(coefficient)))
            parts += "-" if coefficient < 0 else "+", " * ".join(factors)
        return " ".join(parts[1:]) if parts[0] == "+" else "-" + " ".join(parts[1:])

    def _terms(self, size: Size) -> list[tuple[Monomial, Size]]:
        """All that is known before the kernel starts goes into the coefficients.

        So the text stays short, however long a formula a length has.
        """
        terms: dict[Monomial, dict[Monomial, int]] = {}
        for monomial, coefficient in sizes.ordered_terms(size):
            early = tuple(filter(self._is_passed, monomial))
            late = tuple(atom for atom in monomial if atom not in early) if early else monomial
            terms.setdefault(late, {})[early] = coefficient
        ordered = sorted(terms, key=lambda late: (not late, [atom.serial for atom in late]))
        return [(late, sizes.from_terms(terms[late])) for late in ordered]

    def integer(self, size: Size) -> str:
        """As an operand of a function, which must have a dtype."""
        return f"int64({self.size(size)})" if isinstance(size, int) else self.size(size)

    def _is_passed(self, atom: Atom) -> bool:
        """Whether it is worked out before the kernel starts."""
        if any(symbol in self.depths or symbol in self.names.symbols for symbol in atom.symbols):
            return False
        return not atom.reads_data

    def _atom(self, atom: Atom) -> str:
        if atom in self.known:
            return self.known[atom]
        if isinstance(atom, Expression):
            return self.value(atom)
        if isinstance(atom, Symbol):
            return self.symbol(atom)
        name, left, right = atom.operands
        if name in INFIX:
            return self._named(atom, f"int64({self.condition(sizes.from_atom(atom))})")
        # A divisor stays a literal, so that LLVM can multiply instead.
        is_divisor = name in ("floor_divide", "remainder") and isinstance(right, int)
        second = f"int64({right})" if is_divisor else self.integer(right)
        return self._named(atom, f"{name}({self.integer(left)}, {second})")

    def condition(self, size: Size) -> str:
        """A size that is 0 or 1, as a bool."""
        if (key := ("holds", size)) in self.known:
            return self.known[key]
        (monomial, coefficient), *others = sizes.terms_of(size).items()
        atom = size.atom if isinstance(size, Polynomial) else None
        if isinstance(atom, Operation) and atom.operands[0] in INFIX and not self._is_passed(atom):
            return self._named(key, self.comparison(*atom.operands))
        if others or coefficient != 1 or len(monomial) == 1:
            return self._named(key, f"{self.size(size)} != 0")
        return self._named(key, " & ".join(self.condition(sizes.from_atom(x)) for x in monomial))

    def comparison(self, name: str, left: Size, right: Size) -> str:
        return f"{self.size(left)} {INFIX[name]} {self.size(right)}"

    def literal(self, item: Literal, user: Call | None) -> str:
        return literal_text(item)

    def value(self, item: Expression, user: Call | None = None) -> str:
        if item in self.known:
            return self.known[item]
        if isinstance(item, Literal):
            return self.literal(item, user)
        if isinstance(item, Position):
            return self._named(item, self.size(item.size))
        assert isinstance(item, Call | Load)
        return self._named(item, self.call(item) if isinstance(item, Call) else self.load(item))

    def call(self, item: Call) -> str:
        first = item.arguments[0]
        if item.name == "cast" and item.dtype == "bool" and isinstance(first, Position):
            return self.condition(first.size)
        arguments = [self.value(argument, item) for argument in item.arguments]
        if item.name in INFIX or (item.name in NUMERIC_INFIX and item.dtype != "bool"):
            return f" {(INFIX | NUMERIC_INFIX)[item.name]} ".join(arguments)
        if item.name == "invert":
            return f"~{arguments[0]}"
        name = dtype_text(item.dtype) if item.name == "cast" else item.name
        return f"{name}({', '.join(arguments)})"

    def symbol(self, atom: Symbol) -> str:
        return self.names.symbols.get(atom, atom.name)

    def load(self, item: Load) -> str:
        raise NotImplementedError
