"""The statements of the loop language, in the order that they run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from symgrad.core.records import record
from symgrad.core.shapes import Failure
from symgrad.core.sizes import Polynomial, Shape, Size
from symgrad.core.types import dtype_name, is_float
from symgrad.core.variable import Apply
from symgrad.ir.expressions import Buffer, Expression, Literal, Load, at, literal, loads_in
from symgrad.ir.routines import External, LibraryCall, Routine

# A size, an External, or a Load that stands for the address of its item.
Argument: TypeAlias = Size | External | Load
Change: TypeAlias = Callable[[Any], Any]  # Maps nested tuples of expressions to others like them.
_Step = TypeVar("_Step")
_Block = TypeVar("_Block", bound="Barrier")


@record
class Guard:
    """A check on data. The failure's template may show the int64 `culprit` as {culprit}, or its
    bits as {unsigned_culprit} or {float_culprit}."""

    condition: Expression
    culprit: Expression
    failure: Failure


@record
class Stage:
    """For every index below `extents`: `target = value`, or `target = combine(target, value)`.

    That one form is a map, a reduction and a scatter. A `fresh` target starts at the identity of
    `combine`; any other holds what earlier stages wrote. `distinct` promises that no two
    iterations write one item, or else that their order does not matter: any of the integers that
    an `exchanges` stage writes may stay, and a write whose target has mask 0 repeats another one,
    so it may be skipped. `nodes` are the graph's nodes that the stage covers.
    """

    extents: Shape
    target: Load
    value: Expression
    nodes: tuple[Apply, ...]
    combine: str | None = None
    fresh: bool = True
    distinct: bool = True
    guard: Guard | None = None
    exchanges: bool = False

    @property
    def guarded(self) -> tuple[Expression, ...]:
        return (self.guard.condition, self.guard.culprit) if self.guard else ()

    @cached_property
    def reads(self) -> list[Load]:
        return loads_in((self.value, self.target.indices, self.target.mask, self.guarded))

    @property
    def writes(self) -> list[Load]:
        return [self.target]

    @property
    def can_fail(self) -> bool:
        return self.guard is not None

    @property
    def is_map(self) -> bool:
        """Whether it defines each item of its buffer, once."""
        return self.fresh and self.combine is None

    def changed(self, change: Change) -> Self:
        """With `change` applied to a tuple of all its expressions."""
        target, value, guarded = change((self.target, self.value, self.guarded))
        guard = self.guard and Guard(guarded[0], guarded[1], self.guard.failure)
        return replace(self, target=target, value=value, guard=guard)


@record
class RoutineCall:
    """For every index below `extents`, a call of the routine.

    It writes the arguments whose indices are in `outputs`. `work` is that of one call.
    """

    extents: Shape
    routine: Routine
    arguments: tuple[Argument, ...]
    outputs: tuple[int, ...]
    work: Size
    nodes: tuple[Apply, ...]
    failures: tuple[Failure, ...] = ()

    @cached_property
    def reads(self) -> list[Load]:
        written = self.writes
        return [item for item in loads_in(self.arguments) if item not in written]

    @property
    def writes(self) -> list[Load]:
        return [item for k in self.outputs if isinstance(item := self.arguments[k], Load)]

    @property
    def can_fail(self) -> bool:
        return bool(self.failures)

    def changed(self, change: Change) -> Self:
        return replace(self, arguments=change(self.arguments))


class ProductArguments(NamedTuple):
    """The result is contiguous. A step counts the items between neighbours along an axis."""

    left: Load
    right: Load
    result: Load
    rows: Size
    columns: Size
    inner: Size
    left_row_step: Size
    left_inner_step: Size
    right_inner_step: Size
    right_column_step: Size


@record
class Product(RoutineCall):
    """Matrix products, which a target may share among threads or hand to a library."""

    @property
    def named(self) -> ProductArguments:
        return ProductArguments._make(self.arguments)


@record
class RowProduct(Product):
    """One row of a product for each index, or if it `adds`, one term of a sum that starts at 0.

    A range of indices is one call. That is quick only if the product `is_tall`.
    """

    adds: bool = False
    is_tall: Size = 1

    def over(self, first: Size, last: Size) -> ProductArguments:
        named = ProductArguments._make(at(self.arguments, (first,)))
        return (
            named._replace(inner=last - first) if self.adds else named._replace(rows=last - first)
        )


class Barrier:
    """A statement that no kernel spans. It counts as able to fail, so it is never dropped."""

    can_fail = True

    @property
    def reads(self) -> list[Load]:
        return []

    @property
    def writes(self) -> list[Load]:
        return []


def whole(buffer: Buffer) -> Load:
    """An access that may touch any item."""
    return Load(buffer.dtype, buffer, (), (), 1)


@record
class Check(Barrier):
    """Raises `failure` if the condition is 0.

    With no failure, it is a guess that the code was specialised on, and other code must run.
    """

    condition: Size
    failure: Failure | None


@record
class Let(Barrier):
    """Gives a symbol the value that a size has now."""

    symbol: Polynomial
    size: Size


@record
class Read(Barrier):
    """Gives a symbol the value of a buffer's one signed integer."""

    symbol: Polynomial
    buffer: Buffer

    @property
    def reads(self) -> list[Load]:
        return [whole(self.buffer)]


@record
class _NodeStep(Barrier):
    node: Apply
    inputs: tuple[tuple[Buffer, Shape], ...]
    outputs: tuple[Buffer, ...]

    @property
    def reads(self) -> list[Load]:
        return [whole(buffer) for buffer, _ in self.inputs]


@record
class PythonStep(_NodeStep):
    """Runs a node's `perform`, and gives the symbols in the outputs' shapes their values."""


@record
class LibraryStep(_NodeStep):
    """Hands a node's whole arrays to a target's array library, which fills the outputs.

    The call gets the `integers` after the arrays, as Python's own.
    """

    call: LibraryCall
    integers: tuple[Size, ...]

    @property
    def writes(self) -> list[Load]:
        return [whole(buffer) for buffer in self.outputs]


@record
class Grow(Barrier):
    """Enlarges the buffer to `count` items, and keeps those that are there."""

    buffer: Buffer
    count: Size


@record
class When(Barrier):
    """The statements up to the matching `End` run only if the condition is 1."""

    condition: Size

    def __str__(self) -> str:
        return "start of a branch"


@record
class Loop(Barrier):
    """The statements up to the matching `End` run for each `counter` below `limit`.

    `carried` pairs each window that an iteration reads with the one that it writes for the next.
    """

    counter: Polynomial
    limit: Size
    carried: tuple[tuple[Buffer, Buffer], ...] = ()
    step: int = 1

    def __str__(self) -> str:
        return "start of a loop"


@record
class End(Barrier):
    """If `stop` is 1, the loop ends, and its limit, a symbol, becomes the count of iterations."""

    begin: When | Loop
    stop: Size = 0

    def __str__(self) -> str:
        return str(self.begin).replace("start of a", "end of the")


Computation: TypeAlias = Stage | RoutineCall  # What kernels are made of.
Statement: TypeAlias = Computation | Barrier


def accesses(statement: Statement) -> list[Load]:
    return statement.reads + statement.writes


def stages_in(statements: Iterable[Statement]) -> list[Stage]:
    return [item for item in statements if isinstance(item, Stage)]


def enclosing(steps: Iterable[_Step], *kinds: type[_Block]) -> dict[_Step, tuple[_Block, ...]]:
    """For each step, the blocks of those kinds that it is in, outermost first."""
    blocks: tuple[_Block, ...] = ()
    found = {}
    for step in steps:
        if isinstance(step, End) and isinstance(step.begin, kinds):
            blocks = blocks[:-1]
        found[step] = blocks
        if isinstance(step, kinds):
            blocks += (step,)
    return found


@dataclass
class Program(Generic[_Step]):
    """The symbols in the shapes of `arguments` take their values from the arrays passed."""

    arguments: list[Buffer]
    prelude: list[Barrier]  # What depends on lengths and integer arguments alone.
    statements: list[_Step]  # Statements, and after scheduling, kernels and barriers.
    results: list[tuple[Buffer, Shape]] = field(default_factory=list)


def accumulator_of(combine: str, dtype: str) -> str:
    """The dtype to combine items in, so that long float32 sums stay accurate along any axis."""
    return "float64" if (combine, dtype) == ("add", "float32") else dtype


def as_accumulator(array: np.ndarray) -> np.ndarray:
    """A copy in the dtype that its sums are accumulated in."""
    return array.astype(accumulator_of("add", dtype_name(array.dtype)))


def identity_of(combine: str, dtype: str) -> Literal:
    if combine in ("add", "multiply") or dtype == "bool":
        return literal(combine in ("multiply", "minimum"), dtype)
    if is_float(dtype):
        return literal(-np.inf if combine == "maximum" else np.inf, dtype)
    limits = np.iinfo(dtype)
    return literal(limits.min if combine == "maximum" else limits.max, dtype)
