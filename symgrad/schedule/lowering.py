"""From a graph to statements, one node at a time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symgrad.core import sizes
from symgrad.core.laziness import is_lazy, sequenced
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Apply, Variable
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.expressions import Buffer, Storage
from symgrad.ir.routines import LibraryCall
from symgrad.ir.statements import Barrier, LibraryStep, Program, PythonStep, Read, Statement
from symgrad.loops.scan import Scan
from symgrad.ops.primitive import Primitive, as_list
from symgrad.schedule.blocking import blocked
from symgrad.schedule.emitting import GraphEmitter, author
from symgrad.schedule.loops import LoopLowering
from symgrad.schedule.specialisation import FIRST_LEVEL, Specialisation, taken


class Lowering(GraphEmitter):
    def __init__(self, specialisation: Specialisation, has_library: bool) -> None:
        super().__init__(specialisation)
        self.has_library = has_library
        self._unowned: set[Buffer] = set()  # Those first written where that may never happen.

    def lower(self, node: Apply, guard: Size) -> None:
        if (side := self.specialisation.settled.get(node.outputs[0])) is not None:
            self.arrays[node.outputs[0]] = self.array(side)
            return
        op, inputs = node.op, [self.array(variable) for variable in node.inputs]
        if isinstance(op, Scan):
            results = LoopLowering(self, node, op).results
            self._unowned.update(array.buffer for array in results if array.buffer)
        elif is_lazy(node):
            results = [self._choice(guard, *inputs[1:])]
        elif self.has_library and isinstance(op, Primitive) and (call := op.library_call(node)):
            outputs = [(item.dtype, self.shape_of(item)) for item in node.outputs]
            integers = [self.value_of(item) for item in node.inputs if not item.ndim]
            results = self.call_library(call, [x for x in inputs if x.rank], outputs, integers)
        elif isinstance(op, Primitive) and op.is_native:
            results = as_list(op.lower(self, *inputs))
        else:
            stored = tuple((self.buffer(array), array.shape) for array in inputs)
            self.statements.append(PythonStep(node, stored, tuple(map(self.given, node.outputs))))
            return
        self.arrays.update(zip(node.outputs, results, strict=True))

    def call_library(
        self,
        call: LibraryCall,
        inputs: Sequence[Array],
        outputs: Sequence[tuple[str, Shape]],
        integers: Sequence[Size] = (),
    ) -> list[Array]:
        stored = tuple((self.buffer(array), array.shape) for array in inputs)
        buffers = tuple(Buffer(dtype, shape) for dtype, shape in outputs)
        self.statements.append(LibraryStep(self.node, stored, buffers, call, tuple(integers)))
        return list(map(Array.of, buffers))

    def _choice(self, guard: Size, *sides: Array) -> Array:
        # Not the simplest shape, which is true only once the checks after this node have passed.
        buffer = Buffer(self.dtype, self.specialisation.known[self.node.outputs[0]])
        self.statements += self.specialisation.late_lengths.get(self.node.outputs[0], ())
        for side, is_first in zip(sides, (True, False), strict=True):
            self.only_if(guard * taken(self.value(0), is_first))
            target = ir.load(buffer, axes_of(side.shape), side.shape)
            self.stage(side.shape, target, side.element, fresh=False)
        self.only_if(guard)
        self._unowned.add(buffer)
        return Array.of(buffer, self.shape)

    def result(self, output: Variable) -> tuple[Buffer, Shape]:
        """A buffer that nothing else owns."""
        array = self.array(output)
        self.node = author(output)
        own, count = array.buffer, sizes.product(array.shape)
        is_free = own and own.storage is Storage.TEMPORARY and own.size == count
        # A result with a late length is made at its first write, which must not be skipped.
        is_late = own in self._unowned and self.specialisation.level(array.shape)
        if not is_free or is_late:
            array = self.copy(array)
        buffer = self.buffer(array)
        buffer.storage = Storage.RESULT
        return buffer, array.shape


def lower(
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    example: Sequence[np.ndarray] | None = None,
    guesses: bool = True,
    has_library: bool = False,
) -> Program[Statement]:
    """The program for arguments that broadcast as the `example` ones do.

    For a target that `has_library`, an op that has a library call is not lowered.
    """
    specialisation = Specialisation(inputs, example, guesses)
    nodes, outputs = sequenced(outputs, {item: item for item in inputs})
    steps = specialisation.learn(nodes)
    lowering = Lowering(specialisation, has_library)
    arguments = {variable: lowering.given(variable) for variable in inputs}
    lowering.run(steps, FIRST_LEVEL, lowering.lower)
    results = [lowering.result(output) for output in outputs]
    statements = blocked(lowering.statements, specialisation.settles)
    reads = [Read(symbol, arguments[variable]) for variable, symbol in specialisation.reads[0]]
    prelude: list[Barrier] = [*reads, *specialisation.checks[0]]
    return Program(list(arguments.values()), prelude, statements, results)
