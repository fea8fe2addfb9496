"""What rules may know about variables, worked out when one of them asks."""

from __future__ import annotations

from collections.abc import Container, Hashable
from typing import Any, Generic, TypeVar, overload

import numpy as np

from symgrad.core import sizes
from symgrad.core.op import Op
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Atom, Polynomial, Shape, Size
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.ops.arithmetic import multiply
from symgrad.ops.elementwise import Cast, applied
from symgrad.ops.primitive import Primitive
from symgrad.ops.views import BroadcastLength, Length, fill_value

OpT = TypeVar("OpT", bound=Op, covariant=True)


class ApplyOf(Apply, Generic[OpT]):
    """For annotations only: a node whose op is known to be of some class."""

    op: OpT


class _Broadcast(Atom):
    """The length that its operands broadcast to."""

    __slots__ = ()


def members_of(length: Size) -> frozenset[Size]:
    """The lengths that were broadcast to this one, or else itself."""
    atom = length.atom if isinstance(length, Polynomial) else None
    return atom.operands[0] if isinstance(atom, _Broadcast) else frozenset([length])


def _is_long(size: Size | None) -> bool:
    """Such as the length of thousands of arrays joined, which would slow each rule that met it."""
    return isinstance(size, Polynomial) and len(size.terms) > 16


class Facts(Shapes):
    """Rules cannot see into `opaque` variables.

    With `trusting`, they may drop an operand along with the checks that computing it would make.
    That suits the nodes that `grad` adds, and never a user's.
    """

    def __init__(self, opaque: Container[Variable] = (), trusting: bool = False) -> None:
        super().__init__()
        self.opaque, self.trusting = opaque, trusting
        self.views: dict[Variable, np.ndarray] = {}  # The values of views of constants.
        self.present: dict[Hashable, Apply] = {}  # The graph's nodes, by op and inputs.
        self.scaled: dict[Hashable, Any] = {}  # The memo of `stability.scaling`.
        self._checking: set[Apply] = set()
        self._fallible: set[Variable] = set()
        self._node: Apply  # The one whose shape rule is running.

    def shape(self, variable: Variable) -> Shape:
        if variable in self.known:
            return self.known[variable]
        for node in toposort([variable], self.known):
            self._learn(node)
        return self.of(variable)

    def _learn(self, node: Apply) -> None:
        self._node = node
        if isinstance(node.op, Primitive):
            shapes = self.apply(node.op, node.inputs, node.source)
            for output, shape in zip(node.outputs, shapes, strict=True):
                self.known[output] = tuple([self.unknown() if _is_long(n) else n for n in shape])
        if not isinstance(node.op, Primitive) or node.op.checks_data(node):
            self._checking.add(node)
        if node in self._checking or not self._fallible.isdisjoint(node.inputs):
            self._fallible.update(node.outputs)
        for output in node.outputs:
            self.of(output)

    def _derived_value(self, variable: Variable) -> Size | None:
        value = super()._derived_value(variable)
        return None if _is_long(value) else value

    def integer(self, variable: Variable) -> Size:
        self.shape(variable)
        return self.value(variable)

    def may_drop(self, *variables: Variable) -> bool:
        """Whether no error is lost if these are never computed."""
        for variable in () if self.trusting else variables:
            self.shape(variable)
        return self.trusting or self._fallible.isdisjoint(variables)

    def may_skip(self, node: Apply) -> bool:
        """Whether the node itself raises nothing that matters."""
        self.shape(node.outputs[0])
        return self.trusting or node not in self._checking

    @overload
    def node(self, variable: Variable, op: type[OpT]) -> ApplyOf[OpT] | None: ...
    @overload
    def node(self, variable: Variable, op: Op) -> Apply | None: ...
    def node(self, variable: Variable, op: Op | type[Op]) -> Apply | None:
        node = applied(variable, op)
        return node if node and variable not in self.opaque else None

    def operands(self, variable: Variable, op: Op | type[Op]) -> list[Variable]:
        """The inputs of the op that computes `variable`, or nothing if it is another op."""
        node = applied(variable, op)
        return node.inputs if node and variable not in self.opaque else []

    def fill(self, variable: Variable) -> float | None:
        """The number that can stand for all of `variable`, or None."""
        if isinstance(variable, Constant):
            return fill_value(variable) if variable.name is None else None
        number = None if variable in self.opaque else fill_value(variable)
        return number if number is not None and self.may_drop(variable) else None

    def is_count(self, variable: Variable) -> bool:
        """Whether it is a positive number, or made of lengths, as the divisor of a mean is."""
        pending = [variable]
        for item in pending:
            node = item.owner
            if len(pending) > 64 or item.ndim:
                return False
            if node and (node.op is multiply or isinstance(node.op, Cast)):
                pending += node.inputs
            elif not (
                applied(item, Length)
                or applied(item, BroadcastLength)
                or (fill_value(item) or 0) > 0
            ):
                return False
        return True

    def broadcast_shape(self, *variables: Variable) -> Shape:
        shapes = [self.shape(variable) for variable in variables]
        self._node = None  # type: ignore[assignment]
        return self.broadcast(*shapes)

    def require(
        self, condition: Size, template: str, *details: object, error: type[Exception] = ValueError
    ) -> None:
        if condition != 1:
            self._checking.add(self._node)

    def meet(self, left: Size, right: Size) -> Size:
        members = members_of(left) | members_of(right)
        self.require(int(members in (members_of(left), members_of(right))), "")
        # Otherwise a rule could drop the other operand, and its check, and seem to keep the shape.
        if self.trusting and (isinstance(left, int) or isinstance(right, int)):
            return left if isinstance(left, int) else right
        return sizes.from_atom(_Broadcast(members)) if len(members) <= 16 else self.unknown()

    def stretch(self, length: Size, target: Size, template: str, *details: object) -> None:
        self.require(int(members_of(length) <= members_of(target)), "")
