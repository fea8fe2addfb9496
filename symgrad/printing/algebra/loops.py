"""Writes a loop as a `for` statement that fills arrays, with a row for each step."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence

from symgrad.core.sizes import Shape
from symgrad.core.traversal import ancestors
from symgrad.core.variable import Variable, Variables
from symgrad.loops.builder import MASK
from symgrad.printing.algebra.monomials import Atom, Factor, Kind, Polynomial, total
from symgrad.printing.algebra.polynomials import ONE, whole
from symgrad.printing.algebra.translation import Translator
from symgrad.printing.forms import (
    After,
    Assignment,
    Call,
    Form,
    Loop,
    Operator,
    Part,
    Subscript,
    Symbol,
)
from symgrad.printing.recurrences import Backward, Forward

_STATES = "hcuvqr"
_PLAIN = Kind.PLAIN, Kind.MASK
_LEVELS = 2  # Of brackets, that a step's index is moved into.


def _identity(detail: Forward | Backward) -> Hashable:
    return detail.op if isinstance(detail, Forward) else id(detail)


def note_uses(at: Translator, outputs: Variables) -> None:
    """Copies of a loop count as one, so that it is written once."""
    for y in ancestors(outputs):
        if y.owner and isinstance(
            detail := getattr(y.owner.op, "detail", None), Forward | Backward
        ):
            at.used.add((_identity(detail), y.index))


class _Statement:
    """One loop while it is written. Its body's variables have values only meanwhile."""

    def __init__(self, at: Translator, forward: Forward, operands: Sequence[Variable]) -> None:
        self.at, self.forward, op = at, forward, forward.op
        self._around, at.values = at.values, at.values.new_child()
        self.count, self.counter = at.size(operands[0]), Part(Symbol("t", len(self._around.maps)))
        self.outer = dict(zip(op.inner_inputs, operands[1:], strict=False))
        self.made, self.starts, self.body = (list[Assignment]() for _ in range(3))
        self.next = Operator("+", [self.counter, 1])
        self._rows: dict[tuple[object, object], Atom] = {}
        for inner, outer in self.outer.items():
            shape = at.lengths.shape(outer)[inner in {*op.items} :]
            for own, length in zip(at.lengths.shape(inner), shape, strict=True):
                at.lengths.same(own, length, "")
        at.values.update({inner: at.values[self.outer[inner]] for inner in op.constants})
        at.values.update({inner: self.row_of(self.outer[inner]) for inner in op.items})

    def row(self, array: Form, step: Form, shape: Shape, kind: Kind = Kind.PLAIN) -> Atom:
        match getattr(array, "form", None):
            case After(loop, Subscript(state, [slice(start=1)])):  # A history, after its start.
                array, step = Part(After(loop, state), len(shape) + 1), self.next
        key = getattr(getattr(array, "form", None), "form", array), step
        return self._rows.setdefault(
            key, Atom(Part(Subscript(array, [step]), len(shape)), shape, kind)
        )

    def row_of(self, rows: Variable) -> Polynomial:
        at, shape = self.at, self.at.lengths.shape(rows)[1:]
        if (row := self._item_by_item(at.values[rows], _LEVELS)) is None:
            return whole(self.row(at.part(rows), self.counter, shape, _kind(rows)))
        return at.algebra.renamed(row, {axis + 1: axis for axis in range(len(shape))})

    def _item_by_item(self, value: Polynomial, levels: int) -> Polynomial | None:
        """With each array that has the index 0 read at this step. The other indices stay."""
        algebra, terms = self.at.algebra, []
        for monomial, number in value.items():
            ((closed, number),) = algebra.with_sums_closed({monomial: number}).items()
            term = algebra.term(number, [x for x in closed if 0 not in x.indices])
            for atom, indices, power in (x for x in closed if 0 in x.indices):
                if 0 in indices[1:] or atom.kind not in _PLAIN:
                    return None
                inner, own = None, atom.definition or {}
                is_summed = any(min(x.indices, default=0) < 0 for y in own for x in y)
                if own and levels and not is_summed and not atom.part.name:
                    own = algebra.renamed(own, dict(enumerate(indices)))
                    inner = self._item_by_item(own, levels - 1)
                if inner is None:
                    item = self.row(atom.part, self.counter, atom.shape[1:], atom.kind)
                    inner = {(Factor(item, indices[1:]),): 1}
                term = algebra.expanded_product(term, algebra.power(algebra.grouped(inner), power))
            terms.append(term)
        return total(*terms)

    def bind(self, inner: Variable, array: Form, step: Form) -> None:
        self.at.values[inner] = whole(
            self.row(array, step, self.at.lengths.shape(inner), _kind(inner))
        )

    def array(self, letters: str, shape: Shape, dtype: str = "float64") -> Part:
        keywords = {} if dtype[0] == "f" else {"dtype": dtype}
        made = Call("zeros", [self.at.shape_form(shape)], keywords) if shape else 0
        self.made.append(Assignment(array := Part(Symbol(letters), len(shape)), made))
        return array

    def start(self, array: Part, step: int, value: Variable) -> None:
        if self.at.values[value]:
            self.starts.append(Assignment(Subscript(array, [step]), self.at.part(value)))

    def prepare(self, results: Variables) -> None:
        """Before they are assigned."""
        note_uses(self.at, results)
        for original, copy in self.forward.named:
            if copy not in {*self.forward.updated}:
                self.at.name(copy, original, is_as_written=False)

    def assign(self, target: Form, value: Variable, sign: str = "=") -> None:
        self.at.translated(value)
        self.body.append(Assignment(target, self.at.part(value), sign))

    def finished(self, is_backward: bool) -> Part:
        self.at.values, count = self._around, self.at.algebra.size_form(self.count)
        return Part(Loop(self.counter, count, is_backward, self.made, self.starts, self.body))


def _kind(variable: Variable) -> Kind:
    return Kind.MASK if variable.dtype == "bool" else Kind.PLAIN


def _forward(
    at: Translator, forward: Forward, operands: Variables, wanted: Sequence[bool]
) -> tuple[list[Form], dict[Variable, Part]]:
    """The form of each result, and each carry's array. `wanted` are the other rows to stack."""
    loop, op, states = _Statement(at, forward, operands), forward.op, dict[Variable, Part]()
    for carry, label in zip(op.carries, op.labels, strict=True):
        if label == MASK:
            at.values[carry] = ONE
            continue
        shape = (loop.count + 1, *at.lengths.shape(carry))
        states[carry] = loop.array(_STATES[len(states) % len(_STATES)], shape, carry.dtype)
        loop.start(states[carry], 0, loop.outer[carry])
        loop.bind(carry, states[carry], loop.counter)
    updated = {x: y for x, y in zip(op.carries, forward.updated, strict=True) if x in states}
    stacked = [*itertools.compress(forward.stacked, wanted)]
    loop.prepare([*updated.values(), *stacked])
    histories: dict[Variable, Form] = {}
    for carry, value in updated.items():
        loop.assign(Subscript(states[carry], [loop.next]), value)
        histories[value] = Subscript(states[carry], [slice(1, None)])
    for value in (y for y in stacked if y not in histories):
        histories[value] = rows = loop.array(
            "y", (loop.count, *at.lengths.shape(value)), value.dtype
        )
        loop.assign(Subscript(rows, [loop.counter]), value)
    done = loop.finished(is_backward=False)
    finals = [Subscript(states[carry], [-1]) if carry in states else True for carry in op.carries]
    results = [None, *finals, *map(histories.get, forward.stacked)]
    return [After(done, x) for x in results], {
        x: Part(After(done, y), y.ndim) for x, y in states.items()
    }


def _backward(
    at: Translator, backward: Backward, operands: Variables, states: dict[Variable, Part],
    wanted: Sequence[bool],
) -> list[Form]:  # fmt: skip
    forward, op = backward.forward, backward.forward.op
    given = dict(zip(backward.seeded, operands[2 + len(op.inner_inputs) :], strict=True))
    loop, results = _Statement(at, forward, operands), dict[Variable, Form]()
    for carry, value in zip(op.carries, forward.updated, strict=True):
        loop.bind(carry, states[carry], loop.counter)
        if value.owner:
            loop.bind(value, states[carry], loop.next)
    for place, row in backward.rows.items():
        at.values[row] = loop.row_of(given[place])
    pairs = zip(backward.terms.items(), wanted, strict=True)
    terms = {x: term for (x, term), is_wanted in pairs if is_wanted or x in backward.later}
    slopes = {}
    for place, carry in enumerate(op.carries):
        if carry in backward.later:
            shape = (loop.count + 1, *at.lengths.shape(carry))
            slopes[carry] = loop.array(f"d{_STATES[place % len(_STATES)]}", shape)
            at.values[backward.later[carry]] = whole(loop.row(slopes[carry], loop.next, shape[1:]))
            if place + 1 in given:
                loop.start(slopes[carry], -1, given[place + 1])
    loop.prepare([*terms.values()])
    for inner, term in terms.items():
        if inner in slopes:
            loop.assign(Subscript(slopes[inner], [loop.counter]), term)
            results[inner] = Subscript(slopes[inner], [0])
            continue
        outer, is_item = loop.outer[inner], inner in {*op.items}
        name = outer.name if outer.name and outer.name.isidentifier() else "x"
        results[inner] = array = loop.array(f"d{name}", at.lengths.shape(outer))
        loop.assign(
            Subscript(array, [loop.counter]) if is_item else array, term, "=" if is_item else "+="
        )
    done = loop.finished(is_backward=True)
    return [After(done, results.get(inner)) for inner in backward.terms]


def result(
    at: Translator, detail: Forward | Backward, operands: Variables, y: Variable
) -> Polynomial:
    forward = detail if isinstance(detail, Forward) else detail.forward
    count = 1 + len(forward.op.inner_inputs)
    if detail is forward and not y.index:
        return at.algebra.length(at.size(operands[0]))
    at.operands(operands)

    at.used.add((_identity(detail), y.index))

    def wanted(loop: Forward | Backward, count: int) -> tuple[bool, ...]:
        return tuple((_identity(loop), place) in at.used for place in range(count))

    flags = wanted(forward, 1 + len(forward.updated) + len(forward.stacked))
    histories = zip(forward.stacked, flags[1 + len(forward.updated) :], strict=True)
    flags = tuple(is_used and row not in {*forward.updated} for row, is_used in histories)
    key: tuple[object, ...] = (forward.op, flags, *map(at.part, operands[:count]))
    if key not in at.notes:
        at.notes[key] = _forward(at, forward, operands[:count], flags)
    forms, states = at.notes[key]
    if isinstance(detail, Backward):
        flags = wanted(detail, len(detail.terms))
        if (key := (id(detail), flags, *map(at.part, operands))) not in at.notes:
            at.notes[key] = _backward(at, detail, operands, states, flags)
        forms = at.notes[key]
    return whole(at.word((key, y.index), forms[y.index], y))
