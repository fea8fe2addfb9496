"""The shapes of a graph for ordinary inputs: lengths that meet are equal, and none is short."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from symgrad.core import sizes
from symgrad.core.shapes import Lenient
from symgrad.core.sizes import Atom, Operation, Polynomial, Shape, Size
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.ops.arithmetic import add
from symgrad.ops.elementwise import applied
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.primitive import Primitive
from symgrad.ops.ranges import Arange

_DEEPEST, _MOST_TERMS = 6, 8


class Lengths(Lenient):
    """`owners` tells of each symbol the variable and axis that it is the length of.

    The axis is None for the value of an integer.
    """

    def __init__(self, inputs: Iterable[Variable]) -> None:
        super().__init__()
        self.inputs_of_graph = {*inputs}
        self.owners: dict[Atom, tuple[Variable, int | None]] = {}
        self._equal: dict[Atom, Size] = {}
        self._simplest: dict[Any, Any] = {}

    def shape(self, variable: Variable) -> Shape:
        for node in () if variable in self.known else toposort([variable], self.known):
            self._learn(node)
        return self.of(variable)

    def integer(self, variable: Variable) -> Size:
        self.shape(variable)
        return self.value(variable)

    def _learn(self, node: Apply) -> None:
        if isinstance(node.op, Gather | Scatter):
            self._assume_square(node)
        if isinstance(node.op, Primitive):
            shapes = self.apply(node.op, node.inputs, node.source)
            for output, shape in zip(node.outputs, self.simplest(tuple(shapes)), strict=True):
                self.known[output] = tuple(self.unknown() if _is_long(n) else n for n in shape)
        for output in node.outputs:
            self.of(output)

    def _assume_square(self, node: Apply) -> None:
        """If it reads or writes along a diagonal."""
        sums = [applied(item, add) for item in node.inputs[-2:]]
        steps = {item.inputs[0] if item else None for item in sums}
        if len(steps) == 1 and (step := steps.pop()) is not None and applied(step, Arange):
            self.meet(*self.of(node.inputs[0])[-2:])

    def of(self, variable: Variable) -> Shape:
        for axis, length in enumerate(shape := self.simplest(super().of(variable))):
            if isinstance(length, Polynomial) and isinstance(length.atom, sizes.Symbol):
                self.owners.setdefault(length.atom, (variable, axis))
        return shape

    def value(self, variable: Variable) -> Size:
        return self.simplest(super().value(variable))

    def _derived_value(self, variable: Variable) -> Size | None:
        value = super()._derived_value(variable)
        return None if value is None or _is_long(value) else value

    def body(self, count: Size) -> Lengths:
        return self

    def read(self, variable: Variable) -> Size:
        symbol = sizes.symbol("k", signed=True)
        self.owners[symbol.atom] = variable, None
        return symbol

    def simplest(self, item: Any) -> Any:
        return sizes.transform(item, self._ordinary, self._simplest)

    def _ordinary(self, atom: Atom) -> Atom | Size:
        if atom in self._equal:
            return self.simplest(self._equal[atom])
        if not isinstance(atom, Operation) or atom.operands[0] not in _CHOICES:
            return atom
        name, left, right = atom.operands
        is_less = _is_large(right - left) or (False if _is_large(left - right) else None)
        if is_less is None and name == "maximum" and right == 0 and not _is_signed(left):
            return left  # A length that would be negative is not ordinary.
        return atom if is_less is None else _CHOICES[name](left, right)[is_less]

    def same(self, left: Size, right: Size, template: str, *details: object) -> Size:
        kept, dropped = sorted(self.simplest((left, right)), key=self._plainness)
        atom = getattr(dropped, "atom", None)
        if not isinstance(atom, sizes.Symbol) or atom.signed:
            return kept
        if atom not in sizes.symbols_in(kept) and not _is_signed(kept):
            self._equal[atom] = kept
            self._simplest.clear()
        return kept

    def _plainness(self, size: Size) -> tuple[int, ...]:
        """A number is the plainest, and then the length of an input that has few axes."""
        if isinstance(size, int):
            return (0,)
        variable, axis = self.owners.get(size.atom, (None, None))
        if variable is None or axis is None:
            return (1,) if not _is_signed(size) and size.atom is None else (4,)
        return (2 if variable in self.inputs_of_graph else 3, variable.ndim, axis, size.atom.serial)

    def meet(self, left: Size, right: Size) -> Size:
        return self.same(left, right, "")

    def stretch(self, length: Size, target: Size, template: str, *details: object) -> None:
        self.same(length, target, template)

    def suppose(self, left: Size, right: Size) -> None:
        if all(isinstance(getattr(size, "atom", None), sizes.Symbol) for size in (left, right)):
            self.same(left, right, "")


# The result if the left operand is the greater, and if it is the less.
_CHOICES = {
    "maximum": lambda left, right: (left, right),
    "minimum": lambda left, right: (right, left),
    "less": lambda left, right: (0, 1),
    "equal": lambda left, right: (0, 0),
}


def _is_signed(size: Size) -> bool:
    return any(symbol.signed for symbol in sizes.symbols_in(size))


def _is_large(size: Size) -> bool:
    """Whether it is positive once lengths are long, though none is near the limit of sizes."""
    terms = dict(sizes.terms_of(size))
    if abs(constant := terms.pop((), 0)) > 2**40 or not terms:
        return constant > 0
    return min(terms.values()) > 0 and all(x.never_negative for key in terms for x in key)


def _is_long(size: Size) -> bool:
    atoms = sizes.atoms_in(size)
    return len(atoms) > _MOST_TERMS or any(atom.depth > _DEEPEST for atom in atoms)
