"""Turns the variables of a graph into polynomials, whose free indices are their axes."""

from __future__ import annotations

import functools
from collections import ChainMap, Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from symgrad.core import sizes
from symgrad.core.sizes import Shape, Size
from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.printing.algebra.lengths import Lengths
from symgrad.printing.algebra.monomials import Atom, Kind, Polynomial, free_lengths
from symgrad.printing.algebra.numbers import exact
from symgrad.printing.algebra.polynomials import key_of, lone_factor, whole
from symgrad.printing.algebra.shortening import Shortener
from symgrad.printing.forms import (
    Attribute,
    Call,
    Form,
    Operator,
    Part,
    Subscript,
    changed,
    mentions,
)
from symgrad.printing.notation import op_form

Handler: TypeAlias = Callable[["Translator", Any, Variable], "Polynomial | Variable | None"]
_HANDLERS: dict[type, Handler] = {}
# In terms, of which some 10,000 take a second. Each node adds to a reserve, so time stays linear.
_FIRST_RESERVE, _MOST_FOR_A_NODE = 12000, 2500
_EARNED_BY_A_NODE, _EARNED_BY_AN_OUTPUT = 6, 100
_LARGE, _WIDEST_OPEN = 100, 20  # In computed floats, and in letters.


def translates(*kinds: type) -> Callable[[Handler], Handler]:
    """For a function of the translator, an op of those classes, and its result.

    It gives a polynomial, or a variable that broadcasts to the same values, or None if the op is
    just a word. It must ask for its operands before it does anything else.
    """

    def register(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


class _Wanted(Exception):
    """Names variables that must be translated first, so that no depth overflows the stack."""


class Translator:
    def __init__(self, inputs: Sequence[Variable]) -> None:
        self.inputs, self.lengths = inputs, Lengths(inputs)
        self.algebra = Shortener(self._symbol_form)
        self.values = ChainMap[Variable, Polynomial]()  # Each loop under way has a map.
        self.symmetric: set[Variable] = set()
        self.used: set[Hashable] = set()  # Of a loop's results, only these are written.
        self.words: set[str] = set()
        self.uses = Counter[Variable]()
        self._reserve = _FIRST_RESERVE
        self.notes: dict[object, Any] = {}  # What handlers keep from one variable to another.
        self._aliases: dict[Variable, Variable] = {}
        self._parts: dict[object, Form] = {}

    def translated(self, variable: Variable) -> Polynomial:
        stack = [variable]
        while stack:
            if (item := stack[-1]) in self.values:
                stack.pop()
                continue
            self.algebra.budget = allowed = min(self._reserve, _MOST_FOR_A_NODE)
            try:
                value = self._of(item)
                value = self._as_symmetric(value) if item in self.symmetric else value
                self.values[item] = self._sealed(value) if self.uses[item] > 1 else value
                spent = allowed - self.algebra.budget
                self._reserve = max(self._reserve - spent, 0) + _EARNED_BY_A_NODE
            except _Wanted as wanted:
                stack += wanted.args[::-1]
        return self.values[variable]

    def operands(self, variables: Sequence[Variable], rank: int | None = None) -> list[Polynomial]:
        """With a rank, their axes are the last of so many."""
        if missing := [item for item in variables if item not in self.values]:
            raise _Wanted(*missing)
        shifts = (0 if rank is None else rank - item.ndim for item in variables)
        return [
            self.algebra.renamed(self.values[item], {at: at + shift for at in range(item.ndim)})
            for item, shift in zip(variables, shifts, strict=True)
        ]

    def _of(self, variable: Variable) -> Polynomial:
        node = variable.owner
        if isinstance(variable, Constant) and variable.data.size == 1 and variable.name is None:
            return {(): number} if (number := exact(variable.data.flat[0])) else {}
        if node is None:
            return whole(self.word(variable, variable, variable))
        if not variable.ndim and variable.dtype == "int64":
            size = self.lengths.integer(variable)
            if self.lengths.owners.get(getattr(size, "atom", None)) != (variable, None):  # type: ignore[arg-type]
                return self.algebra.length(size)
        kinds = (kind for kind in type(node.op).__mro__ if kind in _HANDLERS)
        handler = _HANDLERS.get(next(kinds, object))
        result = self._aliases.get(variable)
        found = result if result is not None else handler and handler(self, node.op, variable)
        if isinstance(found, Variable):
            self._aliases[variable] = found
            return self.operands([found], variable.ndim)[0]
        return self.as_word(variable, op_form(variable)) if found is None else found

    def _sealed(self, value: Polynomial) -> Polynomial:
        """In a large graph, or once searches have cost much, little more would cancel."""
        algebra = self.algebra
        if len(self.uses) <= _LARGE and 2 * self._reserve > _FIRST_RESERVE:
            return value
        if algebra.width(best := algebra.finished(value)) <= _WIDEST_OPEN:
            return value
        for monomial in (value := algebra.as_atom(best)):
            for factor in monomial:
                factor.atom.is_sealed = True
        return value

    def _as_symmetric(self, value: Polynomial) -> Polynomial:
        value = self.algebra.grouped(value)
        if len(free_lengths(value)) == 2:
            value = self.algebra.with_sums_closed(value)
            matrices = [
                x for own in value for x in own if len(x.indices) > 1 and not x.atom.symmetry
            ]
            if len(matrices) == 1 and matrices[0].power == 1:
                matrices[0].atom.symmetry = 1
        return value

    def word(self, key: object, form: Form, variable: Variable, **traits: Any) -> Atom:
        kind = Kind.MASK if variable.dtype == "bool" else Kind.PLAIN
        return self.algebra.atom(
            key, lambda: form, self.lengths.shape(variable), kind=kind, **traits
        )

    def as_word(self, variable: Variable, form: Form, key: object = None) -> Polynomial:
        """An atom that is written as that form, with each variable in it written out."""
        assert variable.owner
        op, items = variable.owner.op, [*mentions(form)]
        inner = [x for item in items if isinstance(item, Apply) for x in mentions(op_form(item))]
        self.operands([x for x in (*items, *inner) if isinstance(x, Variable)])
        parts = tuple(self.part(x) for x in (*items, *inner) if isinstance(x, Variable))
        key = op if key is None else key, parts

        def written(item: Variable | Apply) -> Form:
            if isinstance(item, Variable):
                return self.part(item)
            return self._parts.setdefault(key, Part(changed(op_form(item), written)))

        return whole(self.word((key, variable.index), changed(form, written), variable))

    def part(self, variable: Variable) -> Form:
        """A variable that has been translated, in its whole shape."""
        value, shape = self.operands([variable])[0], self.lengths.shape(variable)
        is_truth = variable.dtype == "bool"
        if (key := (key_of(value), shape, is_truth)) not in self._parts:
            self._parts[key] = self.written(value, shape, is_truth)
        return self._parts[key]

    def result(self, variable: Variable) -> Form:
        """An output, which gets a last search of its own."""
        self.translated(variable)
        self.algebra.budget = allowed = min(self._reserve + _EARNED_BY_AN_OUTPUT, _MOST_FOR_A_NODE)
        form = self.part(variable)
        self._reserve = max(self._reserve - allowed + self.algebra.budget, 0)
        return form

    def written(self, value: Polynomial, shape: Shape, is_truth: bool = False) -> Form:
        value, axes = self.algebra.finished(value), tuple(range(len(shape)))
        used, form = free_lengths(value), self.form(value, axes, is_truth)
        if any(length != 1 and axis not in used for axis, length in enumerate(shape)):
            filled = Part(Call("ones" if value else "zeros", [self.shape_form(shape)]), len(shape))
            if is_truth:
                return Part(Operator("&", [form, Operator(">", [filled, 0])]), len(shape))
            ones = self.algebra.atom(("ones", shape), lambda: filled, shape) if value else None
            form = (
                self.form(
                    self.algebra.expanded_product(self.algebra.grouped(value), whole(ones)), axes
                )
                if ones
                else filled
            )
        elif (missing := min(used, default=len(shape))) > _rank_of_units(value, len(shape)):
            form = (
                Subscript(form, [None] * missing)
                if used
                else Call("full", [(1,) * len(shape), form])
            )
        return form if isinstance(form, Part | int | float) else Part(form, len(shape))

    def form(self, value: Polynomial, axes: tuple[int, ...], is_truth: bool = False) -> Form:
        """To broadcast against an array that has those indices."""
        writer = self.algebra.writer
        return writer.truth(value, axes) if is_truth else writer.polynomial(value, axes)

    def shape_form(self, shape: Shape) -> Form:
        """`x.shape`, if some input has it."""
        shapes = self.notes.setdefault("shapes", {})
        if not shapes:
            shapes.update((self.lengths.shape(x), x) for x in self.inputs[::-1] if x.name)
        if shape in shapes and not all(isinstance(length, int) for length in shape):
            return Attribute(shapes[shape], "shape")
        forms = tuple(map(self.algebra.size_form, shape))
        return forms[0] if len(forms) == 1 else forms

    def _symbol_form(self, symbol: sizes.Atom) -> Form:
        variable, axis = self.lengths.owners.get(symbol, (None, None))
        if variable is None:
            return Call("length", [])
        budget = self.algebra.budget
        value = self.translated(variable)
        self.algebra.budget, factor = budget, lone_factor(value)
        part = factor.atom.part if factor else self.part(variable)
        return part if axis is None else Subscript(Attribute(part, "shape"), [axis])

    def size(self, variable: Variable) -> Size:
        return self.lengths.integer(variable)

    def closed(self, value: Polynomial) -> Polynomial:
        """As one term, whose sums are atoms."""
        return self.algebra.with_sums_closed(self.algebra.grouped(value))

    def product(self, *factors: Polynomial) -> Polynomial:
        """Item by item. A sum is closed if its result meets another factor."""

        def times(left: Polynomial, right: Polynomial) -> Polynomial:
            shared = {*free_lengths(left)} & {*free_lengths(right)}
            sides = (self.algebra.with_sums_closed(side, shared) for side in (left, right))
            return self.algebra.expanded_product(*sides)

        return functools.reduce(times, map(self.algebra.grouped, factors))

    def name(self, variable: Variable, original: Variable, is_as_written: bool) -> None:
        """Gives the value of a variable the name of the original that it is a copy of."""
        assert original.name
        algebra, value = self.algebra, self.translated(variable)
        shape = self.lengths.shape(variable)
        own = algebra.grouped(value)
        factor = lone_factor(own)
        is_fresh = factor and whole(factor.atom) == own and factor.atom.shape == shape
        if (
            factor
            and is_fresh
            and not factor.atom.part.name
            and not isinstance(factor.atom.part.form, Variable)
        ):
            atom = factor.atom
        elif is_float(variable.dtype) and len(free_lengths(own)) == sum(n != 1 for n in shape):
            atom = Atom(Part(self.part(variable), len(shape)), shape, definition=own)
            for monomial, number in own.items():
                if number == 1:
                    algebra.writer.parts[1, monomial] = atom.part
        else:
            return
        atom.part.name, atom.part.width = original.name, len(original.name)
        if is_as_written:
            atom.part.form = original
        self.values[variable] = whole(atom)


def _rank_of_units(value: Polynomial, rank: int) -> int:
    """The first axis that an atom reaches with a leading length of 1, or else 0."""
    reach = (len(x.indices) for own in value for x in own if min(x.indices, default=-1) >= 0)
    return rank if any(count == rank for count in reach) else 0
