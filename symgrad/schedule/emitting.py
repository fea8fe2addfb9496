"""Emits the statements of a graph in order, each under the condition of its branch."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, MutableMapping, Sequence

from symgrad.core import sizes
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter, Sizes
from symgrad.ir.expressions import Buffer, Storage
from symgrad.ir.statements import End, Read, When
from symgrad.ops.arithmetic import identity
from symgrad.schedule.cost import THRESHOLDS
from symgrad.schedule.specialisation import GuardedNode, Specialisation


class GraphEmitter(Emitter):
    """`arrays` holds what each variable has been lowered to."""

    thresholds = THRESHOLDS

    def __init__(self, specialisation: Specialisation) -> None:
        super().__init__()
        self.specialisation = specialisation
        self.arrays: dict[Variable, Array] = {}
        self._block: When | None = None
        self._memories: dict[Size, MutableMapping[Hashable, Array]] = {1: self._stored}

    def simplest(self, item: Sizes) -> Sizes:
        return self.specialisation.simplest(item)

    def shape_of(self, variable: Variable) -> Shape:
        return self.specialisation.of(variable)

    def value_of(self, variable: Variable) -> Size:
        return self.specialisation.value(variable)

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
        buffer = Buffer(variable.dtype, self.specialisation.known[variable], Storage.GIVEN)
        self.arrays[variable] = Array.of(buffer, self.shape_of(variable))
        return buffer

    def buffer(self, array: Array) -> Buffer:
        """A buffer that holds the array from its first item on."""
        buffer = self.store(array).buffer
        assert buffer is not None
        return buffer

    def run(
        self, steps: Sequence[GuardedNode], first_level: int, lower: Callable[[Apply, Size], None]
    ) -> None:
        """Lowers each node of a graph, or of a loop's body, by `lower(node, guard)`."""
        around = self._block, self._memories, self._stored
        self._block, self._memories = None, {1: ChainMap({}, self._stored)}
        self.only_if(1)
        self._reach(first_level)
        for self.node, guard, level in steps:
            self.only_if(guard)
            lower(self.node, guard)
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

    def forget(self) -> None:
        """Nothing stored so far is used again, as it may come from a carry that has changed."""
        self._memories = {1: {}}
        self.only_if(self._block.condition if self._block else 1)

    def _reach(self, level: int) -> None:
        for variable, symbol in self.specialisation.reads.get(level, ()):
            self.node, element = author(variable), self.array(variable).element
            if variable.dtype == "uint64":
                element = ir.call("minimum", element, ir.literal(sizes.LIMIT, "uint64"))
            self.statements.append(Read(symbol, self.buffer(Array((), ir.cast(element, "int64")))))
        self.statements += self.specialisation.checks.get(level, ())

    def lower(self, node: Apply, guard: Size) -> None:
        raise NotImplementedError


def author(variable: Variable) -> Apply:
    """The node that a copy of the variable is credited to."""
    return variable.owner or identity.make_node(variable)
