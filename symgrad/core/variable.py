"""Variables and the nodes that join them. A graph never changes once it is built."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np

from symgrad.core import pickling
from symgrad.core.binding import functions
from symgrad.core.foreign import to_numpy
from symgrad.core.methods import ArrayMethods, is_traced_by_user, refuse, trace
from symgrad.core.source_line import SourceLine, current_line
from symgrad.core.types import TensorType, Type, dtype_name

if TYPE_CHECKING:
    from symgrad.core.op import Op

# Nodes are numbered as they are made, which tells a loop's own from those around it.
serials = itertools.count()


class Variable(ArrayMethods):
    """An array that is not known yet: an input, or output `index` of the node `owner`."""

    owner: Apply | None = None
    index: int = 0
    # A weak scalar takes the dtype of the array it meets, as a Python number does.
    weak: bool = False
    # For a weak integer: about how many bits it may need, and its value where int64 would wrap.
    bits: float = 0
    as_float: Variable | None = None
    # For `x[key]`, x with the key, which `set_subtensor` needs.
    selection: Any = None
    # The `Origin` of a public function's result, which only the printers read.
    origin: Any = None
    # For a derivative, the inputs of what was differentiated: `function` counts them as used.
    recalled: frozenset[Variable] = frozenset()

    def __init__(self, type: Type, *, name: str | None = None) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"a variable's name is a string, not {name!r}")
        self.type, self.name = type, name
        self.source: SourceLine = current_line()

    def __repr__(self) -> str:
        if self.name is not None:
            return self.name
        return f"<{self.owner.op} {self.type}>" if self.owner else f"<{self.type}>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        if self.owner is None:
            return super().__reduce_ex__(protocol)
        ancestors = pickling.preceded(lambda met: toposort([self], met))
        return _output_of, (ancestors, self.owner, self.index)


class TracedNumber(Variable):
    """A length or a Python number in a traced function, whose sets and dicts would miss it."""

    def __hash__(self) -> int:
        if is_traced_by_user():
            refuse(
                "a set or a dict needs a number, but this one is symbolic: look it up in a tuple"
            )
        return object.__hash__(self)


Variables: TypeAlias = list[Variable]


def _output_of(ancestors: object, node: Apply, index: int) -> Variable:
    return node.outputs[index]


class Constant(Variable):
    """A variable whose value, `data`, is fixed."""

    def __init__(self, type: Type, data: object, name: str | None = None) -> None:
        super().__init__(type, name=name)
        self.data: np.ndarray = np.array(to_numpy(data, "the constant", type.dtype), order="C")
        if not type.admits(self.data.shape):
            raise ValueError(
                f"a constant of the type {type} cannot have the shape {self.data.shape}"
            )
        self.data.flags.writeable = False

    @classmethod
    def of(cls, data: object) -> Constant:
        data = to_numpy(data, "the constant")
        return cls(TensorType(dtype_name(data.dtype), data.shape), data)

    @property
    def value(self) -> np.ndarray:
        return self.data

    def __repr__(self) -> str:
        if self.name is None and self.data.size <= 8 and self.ndim < 2:
            return str(self.data[()] if not self.ndim else self.data.tolist())
        return self.name if self.name is not None else f"<constant {self.type}>"


class Apply:
    """One use of an op, on `inputs`. It becomes the owner of `outputs`."""

    def __init__(self, op: Op, inputs: Iterable[Variable], outputs: Iterable[Variable]) -> None:
        self.op, self.inputs, self.outputs = op, list(inputs), list(outputs)
        for variable in self.inputs + self.outputs:
            if not isinstance(variable, Variable):
                raise TypeError(
                    f"the inputs and outputs of {op} must be variables, but one is {variable!r}: "
                    "convert it with as_tensor_variable"
                )
        self.serial = next(serials)
        self.source = self.outputs[0].source if self.outputs else current_line()
        for index, output in enumerate(self.outputs):
            if output.owner is not None or any(output is x for x in self.inputs):
                raise ValueError(f"the outputs of {op} must be new variables, such as x.type()")
            output.owner, output.index = self, index
        if current := trace.get():
            current.note(self)

    def with_inputs(self, inputs: Sequence[Variable]) -> Apply:
        """A copy of this node, on inputs of the same dtypes and shapes."""
        return self if are_same(inputs, self.inputs) else self.copied(inputs)

    def copied(self, inputs: Sequence[Variable], op: Op | None = None) -> Apply:
        return Apply(op or self.op, inputs, [_restored(_own_state(y)) for y in self.outputs])

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.inputs))})"

    def __reduce__(self) -> tuple[object, ...]:
        pickling.met(self.outputs)
        inputs = [(item.owner, item.index) if item.owner else item for item in self.inputs]
        return _restore_node, (self.op, inputs, [_own_state(output) for output in self.outputs])


def are_same(first: Sequence[object], second: Sequence[object]) -> bool:
    """Whether two sequences hold the very same variables. `==` would build comparisons."""
    return len(first) == len(second) and all(map(operator.is_, first, second))


_OWN_STATE = ("type", "name", "source", "weak", "recalled")


def _own_state(output: Variable) -> dict[str, object]:
    return {key: item for key, item in vars(output).items() if key in _OWN_STATE}


def _restored(state: dict[str, object]) -> Variable:
    variable = Variable.__new__(Variable)
    variable.__dict__ = dict(state)
    return variable


def _restore_node(
    op: Op, inputs: Sequence[Variable | tuple[Apply, int]], states: list[dict[str, object]]
) -> Apply:
    variables = [item[0].outputs[item[1]] if isinstance(item, tuple) else item for item in inputs]
    return Apply(op, variables, map(_restored, states))


def toposort(outputs: Iterable[Variable], blockers: Container[Variable] = ()) -> list[Apply]:
    """The nodes that `outputs` need, each after those it reads. It stops at `blockers`."""
    order: list[Apply] = []
    seen: set[Apply] = set()
    stack: list[tuple[Apply | None, Iterator[Variable]]] = [(None, iter(outputs))]
    while stack:
        node, pending = stack[-1]
        for variable in pending:
            owner = variable.owner
            if owner is not None and owner not in seen and variable not in blockers:
                seen.add(owner)
                stack.append((owner, iter(owner.inputs)))
                break
        else:
            stack.pop()
            if node is not None:
                order.append(node)
    return order


functions.Variable, functions.TracedNumber = Variable, TracedNumber
