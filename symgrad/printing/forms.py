"""What a formula is made of, apart from any one way of drawing it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from symgrad.core.records import record
from symgrad.core.variable import Apply, Variable

_WIDEST = 400  # Widths are no more exact than this, or they would grow with a graph's paths.


@record
class Operator:
    """One of Python's, before one operand or between two.

    If it `scales`, its last operand is a product that needs no brackets, as in `2 * A @ x`.
    """

    symbol: str
    operands: Sequence[Form]
    scales: bool = False


@dataclass(frozen=True)
class Call:
    """`function` is a name, or an `Attribute` for a method."""

    function: str | Attribute
    arguments: Sequence[Form]
    keywords: Mapping[str, Form] = field(default_factory=dict)


@record
class Attribute:
    target: Form
    name: str


@record
class Subscript:
    target: Form
    key: Sequence[Form]


@record
class Symbol:
    """A letter that the formula brings in, such as a loop's counter, unless that is taken."""

    letters: str
    depth: int = 0  # For a counter, how many loops it is in.


@record
class Word:
    """A constant of `symgrad.tensor`, such as `pi`."""

    name: str


class Assignment(NamedTuple):
    target: Form
    value: Form
    sign: str = "="


@record
class Loop:
    """A `for` statement. The arrays that it fills are `made` and given their `starts` before it."""

    counter: Part
    count: Form
    is_backward: bool
    made: Sequence[Assignment]
    starts: Sequence[Assignment]
    body: Sequence[Assignment]


@record
class After:
    """A form, once a loop has run."""

    loop: Part
    form: Form


class Part:
    """A piece of a formula, which gets a name if it is long and used twice.

    It always does if it has a `name`, which is the user's, or a `hint`, which is ours.
    """

    def __init__(self, form: Form, ndim: int = 0, hint: str = "") -> None:
        self.form, self.ndim, self.hint = form, ndim, hint
        self.width, self.name = min(width(form), _WIDEST), ""


Item: TypeAlias = Variable | Apply | Part
_Literal: TypeAlias = float | np.generic | str | slice | EllipsisType | Symbol | Word | None
_Compound: TypeAlias = Operator | Call | Attribute | Subscript | Loop | After
# A sequence is a tuple or a list, and is written as one.
Form: TypeAlias = Item | _Compound | _Literal | Sequence["Form"]


def subscript(target: Form, key: Sequence[Form]) -> Form:
    """Without the colons that the key ends in."""
    entries = list(key)
    while (
        entries and isinstance(entries[-1], slice) and all(x is None for x in _pieces(entries[-1]))
    ):
        entries.pop()
    return Subscript(target, entries) if entries else target


def changed(form: Any, change: Callable[[Any], Form]) -> Any:
    """With each variable and node that it mentions changed."""
    if isinstance(form, Variable | Apply):
        return change(form)
    if isinstance(form, dict):
        return {key: changed(piece, change) for key, piece in form.items()}
    if isinstance(form, list | tuple):
        return type(form)(changed(piece, change) for piece in form)
    pieces = [changed(piece, change) for piece in _pieces(form)]
    return type(form)(*pieces) if pieces else form


def _pieces(form: object) -> Sequence[object]:
    if isinstance(form, Operator | Call | Attribute | Subscript | Loop | After):
        return [*vars(form).values()]
    if isinstance(form, slice):
        return form.start, form.stop, form.step
    if isinstance(form, dict):
        return [*form.values()]
    return form if isinstance(form, list | tuple) else ()


def mentions(form: object) -> Iterator[Item]:
    if isinstance(form, Variable | Apply | Part):
        yield form
    else:
        for piece in _pieces(form):
            yield from mentions(piece)


def rank(form: Form) -> int:
    match form:
        case Variable() | Part():
            return form.ndim
        case Operator("@", [left, right]):
            ranks = rank(left), rank(right)
            return max(ranks) - ranks.count(1)
        case Operator(_, operands):
            return max(map(rank, operands))
        case Attribute(_, "shape") | Subscript(Attribute(_, "shape"), _):
            return 0
    return max((getattr(item, "ndim", 0) for item in mentions(form)), default=0)


def _is_loose(form: Form, symbols: Sequence[str]) -> bool:
    while isinstance(form, Part) and not form.name:
        form = form.form
    return isinstance(form, Operator) and len(form.operands) > 1 and form.symbol not in symbols


def width(form: Form) -> int:
    """The effort of reading it, in about as many letters as it takes in Python."""
    match form:
        case Part():
            return form.width
        case Variable():
            return len(form.name or "tt")
        case Operator("+" | "-", [left, right]):
            return width(left) + 3 + width(right) + 2 * _is_loose(right, ("*", "/", "@", "**"))
        case Operator(symbol, [*first, last]):
            tight = ("**",) if symbol == "**" else ("*", "/", "@", "**")
            brackets = sum(_is_loose(x, tight) for x in first)
            brackets += _is_loose(last, tight if form.scales else ("**",))
            return sum(map(width, form.operands)) + len(symbol) + 2 * (len(first) + brackets)
        case Call(function, arguments, keywords):
            own = len(function) if isinstance(function, str) else width(function)
            return own + width([*arguments, *keywords.values()]) + sum(map(len, keywords))
        case Attribute(target):
            return width(target) + 5 + 4 * _is_loose(target, ())
        case Subscript(target, key):
            return width(target) + (1 if any(x is None for x in key) else width(key))
        case list() | tuple():
            return sum(map(width, form)) + 2 * len(form)
        case slice() | Symbol() | Word() | Loop() | Apply():
            return 2
        case After():
            return width(form.form)
    return len(str(form))
