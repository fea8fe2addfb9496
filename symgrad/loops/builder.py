"""Puts a loop together from variables, and finds for itself what is constant in it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from symgrad.core.replacement import replaced
from symgrad.core.traversal import ancestors
from symgrad.core.types import TensorType
from symgrad.core.variable import Constant, Variable
from symgrad.loops.scan import Scan

DERIVATIVE = "a derivative"  # The label of the carries that differentiation adds.
MASK = "the mask of a derivative"


class Results(NamedTuple):
    """A loop's outputs: `finals` by carry, and `histories` by the body's variable they record."""

    iterations: Variable
    finals: dict[Variable, Variable]
    histories: dict[Variable, Variable]

    @classmethod
    def of(cls, op: Scan, outputs: Sequence[Variable]) -> Results:
        finals = dict(zip(op.carries, outputs[1:], strict=False))
        histories = dict(zip(op.stacked, outputs[1 + len(finals) :], strict=True))
        return cls(outputs[0], finals, histories)


def with_histories(op: Scan, inputs: Sequence[Variable], stacked: Sequence[Variable]) -> Results:
    """The loop with these histories. Loops that differ only in that are merged before they run."""
    op = replace(op, stacked=tuple(dict.fromkeys(stacked)))
    return Results.of(op, op.make_node(*inputs).outputs)


@dataclass
class LoopBuilder:
    """`initials`, `sequences` and `constants` map inner variables to the outer ones behind them."""

    count: Variable
    name: str = "scan"
    truncation: int | None = None
    stop: Variable | None = None
    initials: dict[Variable, Variable] = field(default_factory=dict)
    sequences: dict[Variable, Variable] = field(default_factory=dict)
    constants: dict[Variable, Variable] = field(default_factory=dict)
    updated: dict[Variable, Variable] = field(default_factory=dict)
    labels: dict[Variable, str] = field(default_factory=dict)
    tails: dict[Variable, int] = field(default_factory=dict)
    kind: type[Scan] = Scan

    @classmethod
    def of(cls, op: Scan, inputs: Sequence[Variable]) -> LoopBuilder:
        pairs = zip((op.carries, op.items, op.constants), op.split(inputs[1:]), strict=True)
        builder = cls(inputs[0], op.name, op.truncation, op.stop, kind=type(op))
        builder.initials, builder.sequences, builder.constants = (
            dict(zip(*pair, strict=True)) for pair in pairs
        )
        builder.updated = dict(zip(op.carries, op.updated, strict=True))
        builder.labels = dict(zip(op.carries, op.labels, strict=True))
        return builder

    def carry(self, initial: Variable, label: str = DERIVATIVE) -> Variable:
        inner = TensorType(initial.dtype, initial.type.shape)()
        self.initials[inner], self.labels[inner] = initial, label
        return inner

    def item(self, sequence: Variable) -> Variable:
        inner = TensorType(sequence.dtype, sequence.type.shape[1:])()
        self.sequences[inner] = sequence
        return inner

    def constant(self, outer: Variable) -> Variable:
        if isinstance(outer, Constant):
            return outer
        inner = TensorType(outer.dtype, outer.type.shape)(outer.name)
        self.constants[inner] = outer
        return inner

    def built(
        self,
        stacked: Sequence[Variable] = (),
        swaps: Mapping[Variable, Variable] | None = None,
        is_prepared: bool = False,
    ) -> Results:
        """The loop, after `swaps` in its graph, without the inputs that it ignores."""
        wanted = list(dict.fromkeys(stacked))
        outputs = [*map(self.updated.__getitem__, self.initials), *wanted]
        outputs += [] if self.stop is None else [self.stop]
        outputs = replaced(outputs, swaps) if swaps else outputs
        used = dict.fromkeys(ancestors(outputs))
        own = {*self.initials, *self.sequences, *self.constants}
        # A user's derivative rule may have closed over variables from around the loop.
        free = [x for x in used if not (x.owner or x in own or isinstance(x, Constant))]
        if outer := [x for x in free if isinstance(x.type, TensorType)]:
            outputs = replaced(outputs, {x: self.constant(x) for x in outer})
            used = dict.fromkeys(ancestors(outputs))
        sequences, constants = (
            {inner: outer for inner, outer in group.items() if inner in used}
            for group in (self.sequences, self.constants)
        )
        count = len(self.initials)
        rows = dict(zip(wanted, outputs[count:], strict=False))
        op = self.kind(
            carries=tuple(self.initials),
            items=tuple(sequences),
            constants=tuple(constants),
            updated=tuple(outputs[:count]),
            stacked=tuple(dict.fromkeys(rows.values())),
            labels=tuple(map(self.labels.__getitem__, self.initials)),
            stop=None if self.stop is None else outputs[-1],
            name=self.name,
            truncation=self.truncation,
            is_prepared=is_prepared,
            kept_rows=tuple((rows[x], tail) for x, tail in self.tails.items()),
        )
        node = op.make_node(
            self.count, *self.initials.values(), *sequences.values(), *constants.values()
        )
        iterations, finals, histories = Results.of(op, node.outputs)
        return Results(iterations, finals, {old: histories[new] for old, new in rows.items()})


def frontier(outputs: Sequence[Variable], is_inside: Callable[[Variable], bool]) -> list[Variable]:
    """The variables that are not inside, and that the outputs or those inside read directly."""
    found: dict[Variable, None] = {}
    stack, seen = list(outputs)[::-1], set()
    while stack:
        if (variable := stack.pop()) in seen:
            continue
        seen.add(variable)
        if not is_inside(variable):
            found[variable] = None
        elif variable.owner:
            stack += variable.owner.inputs[::-1]
    return list(found)
