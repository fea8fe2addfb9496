"""From a graph to statements, one node at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from symgrad.core import sizes
from symgrad.core.primitive import as_list
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ir.expressions import Buffer, Storage
from symgrad.ir.statements import Program, PythonStep, Read
from symgrad.ops.arithmetic import identity
from symgrad.schedule.assumptions import Assumptions


class Lowering(Emitter):
    def __init__(self, assumptions: Assumptions) -> None:
        super().__init__()
        self.assumptions = assumptions
        self.arrays: dict[Variable, Array] = {}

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

    def lower(self, node: Apply) -> None:
        self.node = node
        for variable, symbol, level in self.assumptions.reads.get(node, ()):
            element = self.array(variable).element
            if variable.dtype == "uint64":
                element = ir.call("minimum", element, ir.literal(sizes.LIMIT, "uint64"))
            self.statements.append(Read(symbol, self.buffer(Array((), ir.cast(element, "int64")))))
            self.statements += self.assumptions.checks[level]
        inputs = [self.array(variable) for variable in node.inputs]
        if node in self.assumptions.levels:
            stored = tuple((self.buffer(array), array.shape) for array in inputs)
            self.statements.append(PythonStep(node, stored, tuple(map(self.given, node.outputs))))
            self.statements += self.assumptions.checks[self.assumptions.levels[node]]
        else:
            results = as_list(node.op.lower(self, *inputs))  # type: ignore[attr-defined]
            self.arrays.update(zip(node.outputs, results, strict=True))

    def result(self, output: Variable) -> tuple[Buffer, Shape]:
        """A buffer that nothing else owns."""
        array = self.array(output)
        self.node = output.owner or identity.make_node(output)
        own = array.buffer
        if (
            not own
            or own.storage is not Storage.TEMPORARY
            or own.size != sizes.product(array.shape)
        ):
            array = self.copy(array)
        buffer = self.buffer(array)
        buffer.storage = Storage.RESULT
        return buffer, array.shape


def lower(
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    example: Sequence[np.ndarray] | None = None,
    guesses: bool = True,
) -> Program:
    """The program for arguments that broadcast as the `example` ones do."""
    nodes = toposort(outputs)
    assumptions = Assumptions(inputs, example, guesses)
    for node in nodes:
        assumptions.learn(node)
    lowering = Lowering(assumptions)
    arguments = {variable: lowering.given(variable) for variable in inputs}
    for node in nodes:
        lowering.lower(node)
    results = [lowering.result(output) for output in outputs]
    reads = [Read(symbol, arguments[variable]) for variable, symbol, _ in assumptions.reads[None]]
    prelude = [*reads, *assumptions.checks[0]]
    return Program(list(arguments.values()), prelude, lowering.statements, results)
