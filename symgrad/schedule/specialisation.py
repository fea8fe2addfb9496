"""Shape specialisation: the shapes that code is compiled for, and the guards that check them.

Lengths that meet in a broadcast are guessed to be equal. If a call proves that wrong, the graph is
lowered again, and guesses what that call showed. Lengths that depend on data are never guessed.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgrad.core import sizes
from symgrad.core.laziness import Path, is_lazy, sequenced
from symgrad.core.shapes import CANNOT_BROADCAST, Shapes, clamped
from symgrad.core.sizes import Atom, Polynomial, Shape, Size
from symgrad.core.types import is_signed_integer
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ir.arrays import either
from symgrad.ir.emitter import Sizes
from symgrad.ir.statements import Barrier, Check, Let
from symgrad.loops.scan import Scan
from symgrad.loops.versions import is_small
from symgrad.ops.primitive import Primitive
from symgrad.schedule.overwrites import Overwrites

_DEEPEST_SIZE = 16
FIRST_LEVEL = 1  # That of the arguments' items.


class Undecided(Exception):
    """The guesses contradict each other, so only a call can tell what to compile."""


def taken(truth: Size, side: bool) -> Size:
    """One factor for either side: a product of many `1 - truth` would have too many terms."""
    return truth if side else sizes.equal(truth, 0)


class GuardedNode(NamedTuple):
    """A node that runs if `guard` is 1. What it computes becomes known at `level`."""

    node: Apply
    guard: Size
    level: int


class Body(NamedTuple):
    """A copy of a loop's graph. Its carries and items become known at `level`."""

    inputs: list[Variable]
    steps: list[GuardedNode]
    outputs: list[Variable]
    level: int
    overwrites: Overwrites


class Specialisation(Shapes):
    """Each symbol has a level: 0 if the arguments fix it, and higher the later it becomes known.

    `reads` and `checks` hold, for each level, what must run as soon as it is reached.
    """

    def __init__(
        self, inputs: Sequence[Variable], example: Sequence[np.ndarray] | None, guesses: bool
    ) -> None:
        super().__init__()
        self.checks: dict[int, list[Barrier]] = defaultdict(list)
        self.reads: dict[int, list[tuple[Variable, Polynomial]]] = defaultdict(list)
        self.levels: dict[Atom | Variable, int] = dict.fromkeys(inputs, FIRST_LEVEL)
        self.bodies: dict[Apply, Body] = {}
        self.late_lengths: dict[Variable, list[Let]] = defaultdict(list)
        self.settled: dict[Variable, Variable] = {}  # The side that a choice is known to take.
        self.guesses, self._latest = guesses, FIRST_LEVEL
        self._guard: Size = 1
        self._equal: dict[Atom | Size, Size] = {}
        self._read: set[Atom] = set()  # Unlike lengths, these may have saturated.
        self._simplest: dict[Any, Any] = {}
        self._weights: Counter[Hashable] = Counter()
        self._arguments: dict[Variable, Any] = dict(itertools.zip_longest(inputs, example or ()))
        self._observed: dict[Atom, int] | None = None if example is None else {}
        for variable, array in self._arguments.items():
            for axis, length in enumerate(self.of(variable)):
                if isinstance(length, Polynomial) and self._observed is not None:
                    self._observed[length.atom] = array.shape[axis]

    def learn(self, nodes: Sequence[tuple[Apply, Path]]) -> list[GuardedNode]:
        steps, around = [], self._guard
        guards: dict[tuple[Size, Variable, bool], Size] = {}
        for node, path in nodes:
            guard: Size = 1
            for condition, side in path:
                if (key := (guard, condition, side)) not in guards:
                    guards[key] = 0 if guard == 0 else guard * taken(self.value(condition), side)
                guard = guards[key]
            self._guard = around * guard
            if guard != 0:
                steps.append(GuardedNode(node, guard, self._learn_node(node)))
        self._guard = around
        return steps

    def _learn_node(self, node: Apply) -> int:
        first = self._latest + 1
        if isinstance(node.op, Scan):
            shapes = self._learn_loop(node, node.op)
        elif is_lazy(node) and isinstance(truth := self.value(node.inputs[0]), int):
            side = node.inputs[1 if truth else 2]
            self.settled[node.outputs[0]] = self.settled.get(side, side)
            shapes = [self.of(side)]
        elif isinstance(node.op, Primitive) and node.op.is_native:
            shapes = self.apply(node.op, node.inputs, node.source)
        else:
            shapes = [self.of(output) for output in node.outputs]
            self.levels.update(dict.fromkeys(sizes.symbols_in(tuple(shapes)), first))
        self._latest += 1
        for output, shape in zip(node.outputs, shapes, strict=True):
            if isinstance(node.op, Scan):
                is_inner = [first <= self.level(length) < self._latest for length in shape]
                shape = self._renamed(output, shape, is_inner)
            elif is_lazy(node) and output not in self.settled:
                sides = zip(*map(self.of, node.inputs[1:]), strict=True)
                shape = self._renamed(output, shape, [first != second for first, second in sides])
            self.known[output], self.levels[output] = self._shallow(shape), self._latest
        return self._latest

    def _renamed(self, output: Variable, shape: Shape, which: Sequence[bool]) -> Shape:
        """A length that is learnt inside a branch or a loop gets a symbol of its own after it."""
        result = list(shape)
        for axis in itertools.compress(range(len(shape)), which):
            result[axis] = name = sizes.symbol("n")
            self.levels[name.atom] = self._latest
            self.late_lengths[output].append(Let(name, shape[axis]))
        return tuple(result)

    def _learn_loop(self, node: Apply, op: Scan) -> list[Shape]:
        self.op, self.inputs, self.source = op, node.inputs, node.source
        count, (initials, sequences, constants) = op.count(self), op.split(node.inputs[1:])
        self._latest = level = self._latest + 1
        inputs = [item.type(item.name) for item in (*op.carries, *op.items)]
        shapes = [*map(self.of, initials), *(self.of(item)[1:] for item in sequences)]
        self.known.update(zip(inputs, shapes, strict=True))
        self.levels.update(dict.fromkeys(inputs, level))
        around, self._guard = self._guard, self._guard * sizes.less(0, count)
        given = dict(zip(op.inner_inputs, [*inputs, *constants], strict=True))
        nodes, outputs = sequenced(op.inner_outputs, given)
        stacked = {*outputs[len(initials) :]}
        candidates = {
            old: new
            for old, new in zip(inputs[: len(initials)], outputs, strict=False)
            if new not in stacked and not is_small(sizes.product(self.of(old)))
        }
        overwrites = Overwrites(nodes, outputs, candidates)
        self.bodies[node] = Body(inputs, self.learn(overwrites.nodes), outputs, level, overwrites)
        self.op, self.inputs, self.source = op, [], node.source
        for label, initial, updated in zip(op.labels, initials, outputs, strict=False):
            op.require_steady(self, label, self.of(initial), self.of(updated))
        self._guard = around
        if op.stop is not None:
            self.value(outputs[-1])
            count = sizes.symbol("iterations")
            self.levels[count.atom] = self._latest + 1
        self.values[node.outputs[0]] = count
        rows = [self.of(item) for item in outputs[len(initials) :]]
        return op.output_shapes(count, [*map(self.of, initials)], rows)

    def level(self, item: object) -> int:
        return max((self.levels.get(symbol, 0) for symbol in sizes.symbols_in(item)), default=0)

    def _shallow(self, shape: Shape) -> Shape:
        result = list(self.simplest(shape))
        for axis, length in enumerate(result):
            if any(atom.depth > _DEEPEST_SIZE for atom in sizes.atoms_in(length)):
                result[axis] = name = sizes.symbol("n")
                self.levels[name.atom] = level = self.level(length)
                self.checks[level].append(Let(name, length))
                if self._observed is not None and not level:
                    self._observed[name.atom] = self._seen(length)
        return tuple(result)

    def simplest(self, item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(self.simplest, item))
        item = sizes.transform(item, self._replaced, self._simplest) if self._equal else item
        return self._replaced(item)

    def _replaced(self, item: Atom | Size) -> Atom | Size:
        return self.simplest(self._equal[item]) if item in self._equal else item

    def _seen(self, item: Sizes) -> Sizes:
        return sizes.substitute(item, self._observed or {})

    def of(self, variable: Variable) -> Shape:
        if isinstance(variable, Constant):  # Its type may leave lengths open.
            return variable.data.shape
        return self.simplest(super().of(variable))

    def value(self, variable: Variable) -> Size:
        size = self.simplest(super().value(self.settled.get(variable, variable)))
        if isinstance(size, int):  # Code may rely on it, and a later equality could hide it again.
            self.values[variable] = size
        return size

    def _read_terms(self, size: Size) -> list[Size]:
        terms = (sizes.from_terms({key: n}) for key, n in sizes.terms_of(size).items())
        return [term for term in terms if not self._read.isdisjoint(sizes.symbols_in(term))]

    def is_exact(self, result: Size, operands: Shape, divides: bool) -> bool:
        """A saturated term leaves a size out of range, unless another or a division undoes it."""
        if not super().is_exact(result, operands, divides):
            return False
        terms = [term for operand in operands for term in self._read_terms(operand)]
        if len(terms) < 2 and not divides:
            return True
        terms += self._read_terms(result)
        bounded = (sizes.less(sizes.maximum(n, -n), sizes.LARGEST_EXACT_TERM) for n in terms)
        return all(self._guess((condition, 1)) for condition in bounded)

    def read(self, variable: Variable) -> Size:
        symbol = sizes.symbol("k", signed=is_signed_integer(variable.dtype))
        is_early = variable in self._arguments and is_signed_integer(variable.dtype)
        self.levels[symbol.atom] = level = 0 if is_early else self.levels[variable]
        self.reads[level].append((variable, symbol))
        self._read.add(symbol.atom)
        if is_early and self._observed is not None:
            self._observed[symbol.atom] = clamped(self._arguments[variable])
        return symbol

    def require(
        self, condition: Size, template: str, *details: object, error: type[Exception] = ValueError
    ) -> None:
        if (condition := self.simplest(condition)) == 1:
            return
        if self._guard != 1:
            condition = sizes.at_most(self._guard, condition)
        condition = self.simplest(condition)
        failure = self.failure(error, template, *details)
        if self._seen(condition) == 0:
            raise Undecided if self._observed is None else failure.exception(self._seen)
        self.checks[self.level(condition)].append(Check(condition, failure))

    def same(self, left: Size, right: Size, template: str, *details: object) -> Size:
        # In code that may not run, the lengths need not be equal.
        if self._guard == 1 or not self._guess((left, right)):
            super().same(left, right, template, *details)
        if self._guard == 1:
            self._unify(left, right)
        return right if isinstance(right, int) else left

    def _unify(self, *pair: Size) -> None:
        """Write one of two equal sizes as the other from now on, if that is known as early."""
        if len(set(pair := self.simplest(pair))) == 1:
            return

        def eagerness(size: Size) -> tuple[int, ...]:
            if isinstance(size, int):
                return (-1,)
            doubts = not sizes.never_negative(size), len(sizes.all_atoms(size)), size.atom is None
            return self.level(size), *doubts, -self._weights[size.atom or size]

        kept, dropped = sorted(pair, key=eagerness)
        if isinstance(dropped, Polynomial) and dropped.atom not in sizes.all_atoms(kept):
            # What was written in terms of the dropped size could now lead back to itself.
            stale = [
                (key if isinstance(key, Polynomial) else sizes.from_atom(key), key)
                for key, size in self._equal.items()
                if isinstance(key, Polynomial | sizes.Operation)
                and dropped.atom in sizes.all_atoms(self.simplest(size))
            ]
            again = [(size, self._equal.pop(key)) for size, key in stale]
            self._equal[dropped.atom or dropped] = kept
            self._weights[getattr(kept, "atom", None) or kept] += 1 + self._weights[dropped.atom]
            self._simplest.clear()
            for earlier in again:
                self._unify(*earlier)

    def _guess(self, *options: tuple[Size, Size]) -> bool:
        """Assume the first of the equalities that is plausible."""
        if not self.guesses or self.level(options):
            return False
        for left, right in self.simplest(options):
            if self._seen(condition := sizes.equal(left, right)) != 0:
                if condition != 1:
                    self.checks[0].append(Check(condition, None))
                self._unify(left, right)
                return True
        return False

    def settles(self, condition: Size) -> bool:
        """Whether it holds. If the call decides, it is guessed as the example has it, or not to."""
        if isinstance(condition := self.simplest(condition), int):
            return bool(condition)
        truth = int(self._seen(condition) == 1)
        if is_guessed := self.guesses and not self.level(condition):
            self.checks[0].append(Check(sizes.equal(condition, truth), None))
        return is_guessed and bool(truth)

    def meet(self, left: Size, right: Size) -> Size:
        options = (left, right), (left, 1), (right, 1)
        if not self._guess(*options):
            fits = sizes.less(0, sum(sizes.equal(*option) for option in options))
            self.require(fits, CANNOT_BROADCAST, left, right)
        return either(*self.simplest((left, right)))

    def stretch(self, length: Size, target: Size, template: str, *details: object) -> None:
        if not self._guess((length, target), (length, 1)):
            super().stretch(length, target, template, *details)

    def suppose(self, left: Size, right: Size) -> None:
        self._guess((left, right))
