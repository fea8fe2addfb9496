"""The shapes that code is compiled for, and the checks that make them true.

Lengths that meet in a broadcast are guessed to be equal. If a call proves that wrong, the graph is
lowered again, and guesses what that call showed. Lengths that depend on data are never guessed.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from symgrad.core import sizes
from symgrad.core.primitive import Primitive
from symgrad.core.shapes import CANNOT_BROADCAST, Shapes, clamped
from symgrad.core.sizes import Atom, Polynomial, Shape, Size
from symgrad.core.variable import Apply, Variable
from symgrad.ir.arrays import either
from symgrad.ir.statements import Check, Let, Statement

_DEEPEST_SIZE = 16


class Undecided(Exception):
    """The guesses contradict each other, so only a call can tell what to compile."""


class Assumptions(Shapes):
    """Each symbol has a level: 0 if the arguments fix it, and higher the later it becomes known.

    `checks` holds, for each level, what must run as soon as its symbols have their values.
    """

    def __init__(
        self, inputs: Sequence[Variable], example: Sequence[np.ndarray] | None, guesses: bool
    ) -> None:
        super().__init__()
        self.checks: dict[int, list[Statement]] = defaultdict(list)
        self.reads: dict[Apply | None, list[tuple[Variable, Polynomial, int]]] = defaultdict(list)
        self.levels: dict[Any, int] = {}  # Of symbols, and of the nodes that run in Python.
        self.guesses, self._latest = guesses, 0
        self._equal: dict[Any, Size] = {}
        self._simplest: dict[Any, Any] = {}
        self._weights: Counter[Any] = Counter()
        self._arguments: dict[Variable, Any] = dict(zip_longest(inputs, example or ()))
        self._observed: dict[Atom, int] | None = None if example is None else {}
        self.node: Apply
        for variable, array in self._arguments.items():
            for axis, length in enumerate(self.of(variable)):
                if isinstance(length, Polynomial) and self._observed is not None:
                    self._observed[length.atom] = array.shape[axis]

    def learn(self, node: Apply) -> None:
        self.node = node
        if isinstance(node.op, Primitive) and node.op.is_native:
            shapes = self.apply(node.op, node.inputs, node.source)
            self.known.update(zip(node.outputs, map(self._shallow, shapes), strict=True))
            return
        self.levels[node] = self.next_level()
        for output in node.outputs:
            self.levels.update(dict.fromkeys(sizes.symbols_in(self.of(output)), self._latest))

    def next_level(self) -> int:
        self._latest += 1
        return self._latest

    def level(self, item: Any) -> int:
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

    def _replaced(self, item: Any) -> Any:
        return self.simplest(self._equal[item]) if item in self._equal else item

    def _seen(self, item: Any) -> Any:
        return sizes.substitute(item, self._observed or {})

    def of(self, variable: Variable) -> Shape:
        return self.simplest(super().of(variable))

    def value(self, variable: Variable) -> Size:
        return self.simplest(super().value(variable))

    def read(self, variable: Variable) -> Size:
        symbol = sizes.symbol("k", signed=variable.dtype[0] == "i")
        is_early = variable in self._arguments and variable.dtype[0] == "i"
        self.levels[symbol.atom] = level = 0 if is_early else self.next_level()
        self.reads[None if is_early else self.node].append((variable, symbol, level))
        if is_early and self._observed is not None:
            self._observed[symbol.atom] = clamped(self._arguments[variable])
        return symbol

    def require(
        self, condition: Size, template: str, *details: Any, error: type[Exception] = ValueError
    ) -> None:
        if (condition := self.simplest(condition)) == 1:
            return
        failure = self.failure(error, template, *details)
        if self._seen(condition) == 0:
            raise Undecided if self._observed is None else failure.exception(self._seen)
        self.checks[self.level(condition)].append(Check(condition, failure))

    def same(self, left: Size, right: Size, template: str, *details: Any) -> Size:
        result = super().same(left, right, template, *details)
        self._unify(left, right)
        return result

    def _unify(self, *pair: Size) -> None:
        """Write one of two equal sizes as the other from now on, if that is known as early."""
        if len(set(pair := self.simplest(pair))) == 1:
            return

        def eagerness(size: Any) -> tuple[Any, ...]:
            if isinstance(size, int):
                return (-1,)
            doubts = not sizes.never_negative(size), len(sizes.all_atoms(size)), size.atom is None
            return self.level(size), *doubts, -self._weights[size.atom or size]

        kept, dropped = sorted(pair, key=eagerness)
        if isinstance(dropped, Polynomial) and dropped.atom not in sizes.all_atoms(kept):
            self._equal[dropped.atom or dropped] = kept
            self._weights[getattr(kept, "atom", None) or kept] += 1 + self._weights[dropped.atom]
            self._simplest.clear()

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

    def meet(self, left: Size, right: Size) -> Size:
        options = (left, right), (left, 1), (right, 1)
        if not self._guess(*options):
            fits = sizes.less(0, sum(sizes.equal(*option) for option in options))
            self.require(fits, CANNOT_BROADCAST, left, right)
        return either(*self.simplest((left, right)))

    def stretch(self, length: Size, target: Size, template: str, *details: Any) -> None:
        if not self._guess((length, target), (length, 1)):
            super().stretch(length, target, template, *details)

    def suppose(self, left: Size, right: Size) -> None:
        self._guess((left, right))
