"""From a graph to statements, one node at a time."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

import numpy as np

from symgrad.control.loop import Scan
from symgrad.core import sizes
from symgrad.core.laziness import is_lazy
from symgrad.core.primitive import Primitive, as_list
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ir.expressions import Buffer, Storage
from symgrad.ir.statements import End, LibraryStep, Program, PythonStep, Read, When
from symgrad.ops.arithmetic import identity
from symgrad.schedule.assumptions import FIRST_LEVEL, Assumptions, Step, taken
from symgrad.schedule.loops import LoopLowering


class Lowering(Emitter):
    def __init__(self, assumptions: Assumptions, is_for_library: Callable[[Apply], bool]) -> None:
        super().__init__()
        self.assumptions, self.is_for_library = assumptions, is_for_library
        self.arrays: dict[Variable, Array] = {}
        self._block: When | None = None
        self._memories: dict[Size, MutableMapping[Any, Array]] = {1: self._stored}
        self._unowned: set[Buffer] = set()  # Those first written where that may never happen.

    def simplest(self, item: Any) -> Any:
        return self.assumptions.simplest(item)

    def shape_of(self, variable: Variable) -> Shape:
        return self.assumptions.of(variable)

    def value_of(self, variable: Variable) -> Size:
        return self.assumptions.value(variable)

    def array(self, variable: Variable) -> Array:
        if variable not in self.arrays:
            assert isinstance(variable, Constant)
            data = variable.data
            self.arrays[variable] = (
                Array(data.shape, ir.literal(data.reshape(()), variable.dtype))
                if data.size == 1
                else Array.of(Buffer(variable.dtype, data.shape, Storage.CONSTANT, data))
            )
        return self.arrays[variable]

    def given(self, variable: Variable) -> Buffer:
        buffer = Buffer(variable.dtype, self.assumptions.known[variable], Storage.GIVEN)
        self.arrays[variable] = Array.of(buffer, self.shape_of(variable))
        return buffer

    def buffer(self, array: Array) -> Buffer:
        """A buffer that holds the array from its first item on."""
        buffer = self.store(array).buffer
        assert buffer is not None
        return buffer

    def run(self, steps: Sequence[Step], first_level: int) -> None:
        """Lower a graph, or the body of a loop."""
        around = self._block, self._memories, self._stored
        self._block, self._memories = None, {1: ChainMap({}, self._stored)}
        self.only_if(1)
        self._reach(first_level)
        for self.node, guard, level in steps:
            self.only_if(guard)
            self._lower(self.node, guard)
            self._reach(level)
        self.only_if(1)
        self._block, self._memories, self._stored = around

    def only_if(self, condition: Size) -> None:
        """Make the statements that follow depend on the condition, in place of the last one."""
        if self._block and self._block.condition != condition:
            self.statements.append(End(self._block))
            self._block = None
        if not self._block and condition != 1:
            self._block = When(condition)
            self.statements.append(self._block)
        self._stored = self._memories.setdefault(condition, ChainMap({}, self._memories[1]))

    def _reach(self, level: int) -> None:
        for variable, symbol in self.assumptions.reads.get(level, ()):
            self.node, element = _author(variable), self.array(variable).element
            if variable.dtype == "uint64":
                element = ir.call("minimum", element, ir.literal(sizes.LIMIT, "uint64"))
            self.statements.append(Read(symbol, self.buffer(Array((), ir.cast(element, "int64")))))
        self.statements += self.assumptions.checks.get(level, ())

    def _lower(self, node: Apply, guard: Size) -> None:
        if (side := self.assumptions.settled.get(node.outputs[0])) is not None:
            self.arrays[node.outputs[0]] = self.array(side)
            return
        inputs = [self.array(variable) for variable in node.inputs]
        if isinstance(node.op, Scan):
            results = LoopLowering(self, node, node.op).results
            self._unowned.update(array.buffer for array in results if array.buffer)
        elif is_lazy(node):
            results = [self._choice(guard, *inputs[1:])]
        elif self.is_for_library(node):
            stored = tuple((self.buffer(array), array.shape) for array in inputs)
            outputs = tuple(Buffer(item.dtype, self.shape_of(item)) for item in node.outputs)
            self.statements.append(LibraryStep(node, stored, outputs))
            results = list(map(Array.of, outputs))
        elif isinstance(node.op, Primitive) and node.op.is_native:
            results = as_list(node.op.lower(self, *inputs))
        else:
            stored = tuple((self.buffer(array), array.shape) for array in inputs)
            self.statements.append(PythonStep(node, stored, tuple(map(self.given, node.outputs))))
            return
        self.arrays.update(zip(node.outputs, results, strict=True))

    def _choice(self, guard: Size, *sides: Array) -> Array:
        # Not the simplest shape, which is true only once the checks after this node have passed.
        buffer = Buffer(self.dtype, self.assumptions.known[self.node.outputs[0]])
        self.statements += self.assumptions.late_lengths.get(self.node.outputs[0], ())
        for side, is_first in zip(sides, (True, False), strict=True):
            self.only_if(guard * taken(self.value(0), is_first))
            self.stage(
                side.shape,
                ir.load(buffer, axes_of(side.shape), side.shape),
                side.element,
                fresh=False,
            )
        self.only_if(guard)
        self._unowned.add(buffer)
        return Array.of(buffer, self.shape)

    def result(self, output: Variable) -> tuple[Buffer, Shape]:
        """A buffer that nothing else owns."""
        array = self.array(output)
        self.node = _author(output)
        own = array.buffer
        is_free = (
            own and own.storage is Storage.TEMPORARY and own.size == sizes.product(array.shape)
        )
        # A result with a late length is made at its first write, which must not be skipped.
        is_late = own in self._unowned and self.assumptions.level(array.shape)
        if not is_free or is_late:
            array = self.copy(array)
        buffer = self.buffer(array)
        buffer.storage = Storage.RESULT
        return buffer, array.shape


def _author(variable: Variable) -> Apply:
    """The node that a copy of the variable is credited to."""
    return variable.owner or identity.make_node(variable)


def lower(
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    example: Sequence[np.ndarray] | None = None,
    guesses: bool = True,
    is_for_library: Callable[[Apply], bool] = lambda node: False,
) -> Program:
    """The program for arguments that broadcast as the `example` ones do.

    The nodes that `is_for_library` picks are not lowered, but left to the target.
    """
    assumptions = Assumptions(inputs, example, guesses)
    steps, outputs = assumptions.learn(outputs, {item: item for item in inputs})
    lowering = Lowering(assumptions, is_for_library)
    arguments = {variable: lowering.given(variable) for variable in inputs}
    lowering.run(steps, FIRST_LEVEL)
    results = [lowering.result(output) for output in outputs]
    reads = [Read(symbol, arguments[variable]) for variable, symbol in assumptions.reads[0]]
    prelude = [*reads, *assumptions.checks[0]]
    return Program(list(arguments.values()), prelude, lowering.statements, results)
