"""What a formula is made of, apart from any one way of drawing it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import EllipsisType
from typing import TypeAlias

import numpy as np

from symgrad.core.records import value_record
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops.elementwise import applied
from symgrad.ops.linalg.inverses import Solve
from symgrad.ops.views import DimShuffle
from symgrad.printing.omissions import shown


@value_record
class Operator:
    """One of Python's, before one operand or between two."""

    symbol: str
    operands: Sequence[Form]


@dataclass(frozen=True)
class Call:
    """`function` is a name, or an `Attribute` for a method."""

    function: str | Attribute
    arguments: Sequence[Form]
    keywords: Mapping[str, Form] = field(default_factory=dict)


@value_record
class Attribute:
    target: Form
    name: str


@value_record
class Subscript:
    target: Form
    key: Sequence[Form]


_Literal: TypeAlias = float | np.generic | str | slice | EllipsisType | None
# A sequence is a tuple or a list, and is written as one.
Form: TypeAlias = (
    Variable | Apply | Operator | Call | Attribute | Subscript | _Literal | Sequence["Form"]
)


def mentions(form: Form | Mapping[str, Form]) -> Iterator[Variable | Apply]:
    if isinstance(form, Variable | Apply):
        yield form
    elif isinstance(form, Operator | Call | Attribute | Subscript):
        yield from mentions(vars(form))
    elif isinstance(form, slice):
        yield from mentions((form.start, form.stop, form.step))
    elif isinstance(form, list | tuple | dict):
        for part in form.values() if isinstance(form, dict) else form:
            yield from mentions(part)


def number_of(variable: Variable) -> np.generic | None:
    """The value of an unnamed scalar constant, or None."""
    if isinstance(variable, Constant) and not variable.ndim and variable.name is None:
        return variable.data.flat[0]
    return None


def is_number(variable: Variable, value: int) -> bool:
    return bool(number_of(variable) == value)


def as_written(variable: Variable) -> Form:
    """Beside a float array, one writes 2 rather than 2.0."""
    text = "" if number_of(variable) is None else repr(variable)
    return int(text[:-2]) if text.endswith(".0") and text != "-0.0" else variable


def solution(op: Solve, a: Variable, b: Variable) -> Call:
    return Call("solve", [Attribute(a, "T" if a.ndim == 2 else "mT") if op.transposed else a, b])


def vector_of(column: Variable) -> Form:
    """The form of v, if `column` is v[:, None] or the solution for such a column."""
    column = shown(column)
    solved = applied(column, Solve) if column.ndim == 2 else None
    node = applied(solved.inputs[1] if solved else column, DimShuffle)
    if not node or node.op != DimShuffle((0, "x")) or node.inputs[0].ndim != 1:
        return None
    if solved and isinstance(solved.op, Solve):
        return solution(solved.op, solved.inputs[0], node.inputs[0])
    return node.inputs[0]
