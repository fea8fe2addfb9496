"""What an op's shape rule talks to.

Each op has one rule. Run on declared shapes it gives the output types; on the shapes of real arrays
it checks the evaluator's operands; on symbols it serves the rewrites and the compiler. So every
mode refuses the same operands, in the same words.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, SupportsInt

import numpy as np

from symgrad.core import sizes
from symgrad.core.records import record
from symgrad.core.sizes import Polynomial, Shape, Size
from symgrad.core.source_line import SourceLine
from symgrad.core.types import is_float
from symgrad.core.variable import Constant, Variable

_LONGEST_INTEGER_EXPRESSION = 12
CANNOT_BROADCAST = "lengths {} and {} cannot be broadcast together"


@record
class Failure:
    """An error that an op may raise. `details`, which are sizes or shapes, fill the template."""

    error: type[Exception]
    template: str
    details: tuple[object, ...]
    op: object
    operands: Sequence[tuple[Variable, Shape]]
    source: SourceLine

    def exception(
        self, known: Callable[[Any], Any] = lambda item: item, culprit: int = 0
    ) -> Exception:
        """`known` puts in the values that sizes have by now. A kernel may report a `culprit`."""
        word = np.int64(culprit)
        named = {
            "culprit": word,
            "unsigned_culprit": word.view("uint64"),
            "float_culprit": word.view("float64"),
        }
        details = (_show(known(detail)) for detail in self.details)
        lines = [f"{self.op}: {self.template.format(*details, **named)}"]
        arrays = [f"{x} with shape {_show(known(shape))}" for x, shape in self.operands if shape]
        if arrays:
            lines.append(f"  operands: {', '.join(arrays[:8])}{', ...' if len(arrays) > 8 else ''}")
        return self.error("\n".join([*lines, f"  at {self.source}"]))


def escaped(text: str) -> str:
    """Text as a part of an error's template."""
    return text.replace("{", "{{").replace("}", "}}")


def _show(item: object) -> str:
    if isinstance(item, tuple):
        return f"({', '.join(map(_show, item))}{',' if len(item) == 1 else ''})"
    return "?" if isinstance(item, Polynomial) else str(item)


class Shapes:
    """This base class knows only what types declare, and raises for what is certainly wrong."""

    op: Any
    inputs: Sequence[Variable]
    source: SourceLine

    def __init__(self) -> None:
        self.known: dict[Variable, Shape] = {}
        self.values: dict[Variable, Size] = {}
        self._depth = 0

    def apply(self, op: Any, inputs: Sequence[Variable], source: SourceLine) -> list[Shape]:
        """The shapes of the op's outputs."""
        self.op, self.inputs, self.source = op, inputs, source
        result = op.shapes(self, *inputs)
        return result if isinstance(result, list) else [result]

    def of(self, variable: Variable) -> Shape:
        if variable not in self.known:
            self.known[variable] = tuple(
                self.unknown() if length is None else length for length in variable.type.shape
            )
        return self.known[variable]

    def value(self, variable: Variable) -> Size:
        """The value of an integer scalar."""
        if variable not in self.values:
            value = self._derived_value(variable)
            self.values[variable] = self.read(variable) if value is None else value
        return self.values[variable]

    def _derived_value(self, variable: Variable) -> Size | None:
        if isinstance(variable, Constant):
            return clamped(variable.data)
        if variable.owner is None or self._depth > _LONGEST_INTEGER_EXPRESSION:
            return None
        self._depth += 1
        try:
            return variable.owner.op._integer_value(self, *variable.owner.inputs)
        finally:
            self._depth -= 1

    def is_exact(self, result: Size, operands: Shape, divides: bool) -> bool:
        """Whether saturation cannot spoil a step of a user's arithmetic. If not, it is read."""
        numbers = (n for size in (result, *operands) for n in sizes.terms_of(size).values())
        return all(abs(number) < sizes.LARGEST_EXACT_TERM for number in numbers)

    def read(self, variable: Variable) -> Size:
        """A symbol for the value of an integer scalar that is no function of lengths."""
        return sizes.symbol("k", signed=True)

    def number(self, variable: Variable) -> Any:
        """The value of any scalar, or None if it is not known yet."""
        return variable.data[()] if isinstance(variable, Constant) else None

    def unknown(self) -> Size:
        """A length that depends on data."""
        return sizes.symbol("n")

    def body(self, count: Size) -> Shapes:
        """What the shape rules in a loop of that many steps talk to."""
        return Lenient()

    def failure(self, error: type[Exception], template: str, *details: object) -> Failure:
        operands = [(variable, self.of(variable)) for variable in self.inputs]
        return Failure(error, template, details, self.op, operands, self.source)

    def require(
        self, condition: Size, template: str, *details: object, error: type[Exception] = ValueError
    ) -> None:
        if condition == 0:
            raise self.failure(error, template, *details).exception()

    def same(self, left: Size, right: Size, template: str, *details: object) -> Size:
        """A length that is given twice. Without details, the two fill the template."""
        self.require(sizes.equal(left, right), template, *(details or (left, right)))
        return right if isinstance(right, int) else left

    def meet(self, left: Size, right: Size) -> Size:
        """Broadcast two lengths, which are not known to be equal or to be 1."""
        if isinstance(left, int) and isinstance(right, int):
            self.require(0, CANNOT_BROADCAST, left, right)
        if isinstance(left, int):
            return left
        return right if isinstance(right, int) else self.unknown()

    def stretch(self, length: Size, target: Size, template: str, *details: object) -> None:
        """Require `length` to be `target` or 1."""
        fits = sizes.maximum(sizes.equal(length, target), sizes.equal(length, 1))
        self.require(fits, template, *details)

    def suppose(self, left: Size, right: Size) -> None:
        """Say that two lengths are probably equal, and that faster code follows if they are."""

    def broadcast(self, *shapes: Shape) -> Shape:
        if shapes and shapes.count(shapes[0]) == len(shapes):
            return shapes[0]
        result: list[Size] = [1] * max(map(len, shapes), default=0)
        for shape in shapes:
            for axis, length in enumerate(shape, len(result) - len(shape)):
                if length != 1 and length != result[axis]:
                    result[axis] = length if result[axis] == 1 else self.meet(result[axis], length)
        return tuple(result)

    def broadcast_to(self, shape: Shape, target: Shape) -> Shape:
        template = "shape {} cannot be broadcast to {}"
        self.require(int(len(shape) <= len(target)), template, shape, target)
        for length, wanted in zip(shape[::-1], target[::-1], strict=False):
            if length != 1 and length != wanted:
                self.stretch(length, wanted, template, shape, target)
        return target

    def lengths(self, variables: Sequence[Variable]) -> Shape:
        """A shape that is given as integer scalars."""
        shape = tuple(map(self.value, variables))
        for length in shape:
            self.require(sizes.less(-1, length), "a length is negative in the shape {}", shape)
        return tuple(sizes.maximum(length, 0) for length in shape)


class Lenient(Shapes):
    """For code that may not run, and then raises nothing."""

    def require(self, *_: object, **__: object) -> None:
        pass


def clamped(number: SupportsInt) -> int:
    return max(-sizes.LIMIT, min(int(number), sizes.LIMIT))


class ActualShapes(Shapes):
    """For operands whose values are at hand."""

    def __init__(self, inputs: Sequence[Variable], arrays: Sequence[np.ndarray]) -> None:
        super().__init__()
        self.arrays = dict(zip(inputs, arrays, strict=True))

    def of(self, variable: Variable) -> Shape:
        return self.arrays[variable].shape

    def value(self, variable: Variable) -> Size:
        return clamped(self.arrays[variable])

    def number(self, variable: Variable) -> Any:
        return self.arrays[variable][()]


def known_integer(variable: Variable) -> int | None:
    """The value of an integer scalar, if constants and declared shapes fix it."""
    value = None if variable.ndim or is_float(variable.dtype) else Shapes().value(variable)
    return value if isinstance(value, int) else None
