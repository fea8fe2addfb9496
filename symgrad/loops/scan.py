"""The one loop op. It has carries, sequences and constants, and its derivatives are loops."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, TypeVar

import numpy as np

from symgrad.core import sizes
from symgrad.core.evaluator import Evaluator
from symgrad.core.laziness import is_lazy
from symgrad.core.records import record
from symgrad.core.shapes import ActualShapes, Lenient, Shapes, escaped
from symgrad.core.sizes import Shape, Size
from symgrad.core.traversal import connections
from symgrad.core.types import is_integer
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.ops.labels import Labels
from symgrad.ops.operands import ARRAY, INTEGER, TRUTH
from symgrad.ops.primitive import InnerGraph, Primitive

# The shape rule of each loop runs those of the loops within, and so does each pass.
MAX_LOOP_DEPTH = 16
_Item = TypeVar("_Item")


@record
class Scan(Primitive):
    """Takes a count, the carries' first values, sequences that are at least so long, and constants.

    It gives the number of iterations made, the carries' last values, and the history of each of
    `stacked`: an array with a row for each iteration. In the body, `carries`, `items` and
    `constants` are one iteration's inputs, `updated` are the next carries, and `stop` ends the loop
    after the iteration. `labels` name the carries in errors.

    A loop is control flow. Its gradient, batched form and native code are those of its body, so
    each of those passes has a case for it, in which it calls itself.
    """

    carries: tuple[Variable, ...]
    items: tuple[Variable, ...]
    constants: tuple[Variable, ...]
    updated: tuple[Variable, ...]
    stacked: tuple[Variable, ...]
    labels: tuple[str, ...]
    stop: Variable | None = None
    name: str = "scan"
    truncation: int | None = None  # The gradient goes back only so many iterations.
    is_prepared: bool = False
    # Some of `stacked`, with how many of their last rows are kept. Only a prepared loop has any.
    kept_rows: tuple[tuple[Variable, int], ...] = ()

    stored_name = "scan"
    operands = INTEGER, ARRAY, ...
    folds = False
    UNSTEADY_OUTPUT: ClassVar[str] = (
        "an output has length {} at one step and {} at another: every step must give one shape"
    )

    def __post_init__(self) -> None:
        if self.depth > MAX_LOOP_DEPTH:
            raise ValueError(f"loops can be nested {MAX_LOOP_DEPTH} deep at most")

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__

    def __getstate__(self) -> dict[str, object]:
        return {name: vars(self)[name] for name in self.__match_args__}

    @property
    def inner_inputs(self) -> list[Variable]:
        return [*self.carries, *self.items, *self.constants]

    @property
    def inner_outputs(self) -> list[Variable]:
        return [*self.updated, *self.stacked, *([] if self.stop is None else [self.stop])]

    @property
    def inner_graph(self) -> InnerGraph:
        return InnerGraph(self.inner_inputs, self.inner_outputs)

    @classmethod
    def stored_fields(cls) -> list[str]:
        return [
            name for name in super().stored_fields() if name not in ("is_prepared", "kept_rows")
        ]

    def accepts(self, count: Variable, *operands: Variable) -> bool:
        """The reader of a file sees to the operands' types, and that the inner graph is closed."""
        return (
            len(self.carries) == len(self.updated) == len(self.labels)
            and len(operands) == len(self.inner_inputs) == len(set(self.inner_inputs))
            and len(self.stacked) == len(set(self.stacked))
            and all(type(x) is Variable and x.owner is None for x in self.inner_inputs)
            and all(
                old.dtype == new.dtype and old.type.admits(new.type.shape)
                for old, new in zip(self.carries, self.updated, strict=True)
            )
            and (self.stop is None or TRUTH(self.stop, count))
            and self.truncation != 0
        )

    @cached_property
    def tails(self) -> dict[Variable, int]:
        return dict(self.kept_rows)

    @cached_property
    def nodes(self) -> list[Apply]:
        return toposort(self.inner_outputs)

    @cached_property
    def depth(self) -> int:
        inner = (node.op.depth for node in self.nodes if isinstance(node.op, Scan))
        return 1 + max(inner, default=0)

    @cached_property
    def size(self) -> int:
        """How many nodes it holds, with those of the loops within."""
        return sum(1 + (node.op.size if isinstance(node.op, Scan) else 0) for node in self.nodes)

    @cached_property
    def selects(self) -> bool:  # type: ignore[override]
        return any(getattr(node.op, "selects", False) or is_lazy(node) for node in self.nodes)

    def split(self, items: Sequence[_Item]) -> tuple[list[_Item], list[_Item], list[_Item]]:
        """What goes with the carries, with the sequences and with the constants."""
        first, second = len(self.carries), len(self.carries) + len(self.items)
        return list(items[:first]), list(items[first:second]), list(items[second:])

    def checks_data(self, node: Apply) -> bool:
        return True

    def dtypes(self, *_: Variable) -> list[str]:
        return ["int64", *(item.dtype for item in (*self.carries, *self.stacked))]

    def count(self, shapes: Shapes) -> Size:
        """The most iterations, once the sequences are known to suffice."""
        count = shapes.value(shapes.inputs[0])
        shapes.require(sizes.less(-1, count), "n_steps cannot be negative, but it is {}", count)
        for sequence in self.split(shapes.inputs[1:])[1]:
            length = shapes.of(sequence)[0]
            shapes.require(
                sizes.at_most(count, length), "{} steps need more than {} items", count, length
            )
        return sizes.maximum(count, 0)

    def require_steady(self, shapes: Shapes, label: str, before: Shape, after: Shape) -> None:
        template = (
            f"{escaped(label)} starts with shape {{}}, but a step gives it shape {{}}: "
            "give the initial value the shape that the step returns"
        )
        for pair in zip(before, after, strict=True):
            shapes.same(*pair, template, before, after)

    def output_shapes(
        self, iterations: Size, carries: list[Shape], stacked: list[Shape]
    ) -> list[Shape]:
        steady = dict(zip([*self.updated, *self.carries], carries * 2, strict=True))
        rows = [steady.get(item, shape) for item, shape in zip(self.stacked, stacked, strict=False)]
        counts = [sizes.minimum(iterations, self.tails.get(x, iterations)) for x in self.stacked]
        return [(), *carries, *((n, *shape) for n, shape in zip(counts, rows, strict=True))]

    def shapes(self, shapes: Shapes, *inputs: Variable) -> list[Shape]:
        count, (initials, sequences, constants) = self.count(shapes), self.split(inputs[1:])
        # A check in a branch may never be made.
        inner = Lenient() if any(map(is_lazy, self.nodes)) else shapes.body(count)
        carries = [shapes.of(item) for item in initials]
        given = [*carries, *(shapes.of(item)[1:] for item in sequences), *map(shapes.of, constants)]
        inner.known.update(zip(self.inner_inputs, given, strict=True))
        for item, constant in zip(self.constants, constants, strict=True):
            if not item.ndim and is_integer(item.dtype):
                inner.values[item] = shapes.value(constant)
        for node in self.nodes:
            if isinstance(node.op, Primitive):
                results = inner.apply(node.op, node.inputs, node.source)
                inner.known.update(zip(node.outputs, results, strict=True))
        iterations = count if self.stop is None else shapes.unknown()
        return self.output_shapes(iterations, carries, [inner.of(item) for item in self.stacked])

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.inner_inputs, self.inner_outputs)

    def perform(self, node: Apply, inputs: list[np.ndarray], output_storage: list[list]) -> None:
        checks = ActualShapes(node.inputs, inputs)
        shapes = checks.apply(self, node.inputs, node.source)[1 + len(self.carries) :]
        checks.inputs, (carries, sequences, constants) = [], self.split(inputs[1:])
        rows: list[deque[np.ndarray]] = [deque(maxlen=self.tails.get(x)) for x in self.stacked]
        iterations = 0
        while iterations < inputs[0]:
            items = [x[iterations, ...] for x in sequences]
            results = self._evaluator([*carries, *items, *constants])
            for label, before, after in zip(self.labels, carries, results, strict=False):
                self.require_steady(checks, label, before.shape, after.shape)
            for earlier, row in zip(rows, results[len(carries) :], strict=False):
                for pair in zip(earlier[0].shape, row.shape, strict=True) if earlier else ():
                    checks.same(*pair, self.UNSTEADY_OUTPUT)
                earlier.append(row)
            carries, iterations = results[: len(carries)], iterations + 1
            if self.stop is not None and results[-1]:
                break
        histories = [
            np.stack([*items])
            if items
            else np.empty([n if isinstance(n, int) else 0 for n in shape], x.dtype)
            for items, shape, x in zip(rows, shapes, self.stacked, strict=True)
        ]
        outputs = [np.array(iterations), *carries, *histories]
        for cell, result in zip(output_storage, outputs, strict=True):
            cell[0] = result

    @cached_property
    def sources(self) -> dict[Variable, set[int]]:
        """For each variable of the body, the indices of the inputs that ever reach it."""
        found: dict[Variable, set[int]] = {item: {at} for at, item in enumerate(self.inner_inputs)}
        while True:
            for node in self.nodes:
                rows = list(zip(node.inputs, connections(node), strict=True))
                for y in node.outputs:
                    linked = (x for x, row in rows if row[y.index])
                    found[y] = set().union(*(found.get(x, ()) for x in linked))
            pairs = list(zip(self.carries, self.updated, strict=True))
            if all(found.get(after, set()) <= found[before] for before, after in pairs):
                return found
            for before, after in pairs:
                found[before] = found[before] | found.get(after, set())

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        """The count, which is the first input and the first output, is connected to nothing."""
        columns = [self.sources.get(item, ()) for item in (*self.carries, *self.stacked)]
        indices = range(-1, len(node.inputs) - 1)
        return [[False, *(index in column for column in columns)] for index in indices]

    def axis_labels(self, node: Apply) -> Labels:
        return Labels()


class CheckpointedScan(Scan):
    """Its gradient keeps the carries at the start of each segment of iterations, and reruns it."""

    stored_name = "checkpointed_scan"
