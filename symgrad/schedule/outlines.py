"""Tells which kernels are the same but for their buffers, so that their code is generated once."""

from __future__ import annotations

from collections.abc import Hashable

from symgrad.core import sizes
from symgrad.core.shapes import Failure
from symgrad.core.sizes import Atom, Polynomial
from symgrad.ir.expressions import Buffer
from symgrad.ir.statements import Computation, Stage
from symgrad.schedule.fusion import Kernel


class Outline:
    """Where keys are equal, so is all that code depends on, and the `buffers` and `failures` of
    one kernel play the parts of the other's, in order."""

    def __init__(self, kernel: Kernel) -> None:
        self.buffers: list[Buffer] = []
        self.failures: list[Failure] = []
        self._numbers: dict[Atom | Buffer | Failure, tuple[None, int]] = {}
        self._parts: list[Hashable] = []
        nests = tuple(tuple(map(self._statement, nest)) for nest in kernel.nests)
        confined = self._of((tuple(kernel.private), tuple(kernel.forwarded)))
        self.key = kernel.rows, nests, confined, tuple(self._parts)

    def _statement(self, item: Computation) -> Hashable:
        parts: tuple[object, ...]
        if isinstance(item, Stage):
            parts = item.target, item.value, item.guarded, item.guard and item.guard.failure
            parts += item.combine, item.fresh, item.distinct, item.exchanges
        else:
            parts = item.routine, item.arguments, item.outputs, item.work, item.failures
        return type(item).__name__, item.extents, self._of(parts)

    def _of(self, item: object) -> Hashable:
        if type(item) is tuple:
            return tuple(map(self._of, item))
        if isinstance(item, Polynomial) and any(atom.reads_data for atom in item.inner):
            return Polynomial, self._of(tuple(sizes.ordered_terms(item)))
        if isinstance(item, Buffer | Failure) or (isinstance(item, Atom) and item.reads_data):
            if item not in self._numbers:
                self._parts.append(self._described(item))
                self._numbers[item] = None, len(self._parts)
            return self._numbers[item]
        return item

    def _described(self, item: Atom | Buffer | Failure) -> Hashable:
        if isinstance(item, Atom):
            return type(item).__name__, self._of(item.operands)
        if isinstance(item, Failure):
            self.failures.append(item)
            return Failure
        self.buffers.append(item)
        return item.dtype, item.shape, item.storage, self._of(item.base), item.offset
