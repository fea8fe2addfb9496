"""What a derivative can be, and how two of them add up."""

from __future__ import annotations

from typing import TypeAlias

from symgrad.autodiff.stable import Boundary
from symgrad.core.errors import GradNotImplementedError
from symgrad.core.nulls import gradient_dtype, is_disconnected, null_like
from symgrad.core.records import record
from symgrad.core.source_line import SourceLine, inheriting
from symgrad.core.types import NullType
from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import identity
from symgrad.ops.views import filled_like

_LONGEST_PATH = 12


@record
class Missing:
    """A derivative that does not exist. `node` is the next on the way to the rule that said so."""

    kind: NullType
    node: Apply | None = None
    onward: Missing | None = None

    @property
    def is_undefined(self) -> bool:
        return self.kind.error is not GradNotImplementedError

    def through(self, node: Apply) -> Missing:
        return Missing(self.kind, node, self)

    def path(self) -> list[Apply]:
        nodes = []
        step: Missing | None = self
        while step is not None:
            if step.node and not isinstance(step.node.op, Boundary):
                nodes.append(step.node)
            step = step.onward
        return nodes

    def as_null(self, x: Variable) -> Variable:
        return null_like(x, self.kind.why_null, self.kind.error)

    def as_variable(self, x: Variable, is_forward: bool = False) -> Variable:
        """A null with the whole story. x is the `wrt`, or in forward mode the output."""
        if not (nodes := self.path()):
            return self.as_null(x)
        steps = [str(node.op) for node in nodes]
        if len(steps) > _LONGEST_PATH:
            steps[_LONGEST_PATH // 2 : -_LONGEST_PATH // 2] = ["..."]
        steps = [*steps[::-1], str(x)] if is_forward else [str(x), *steps]
        aim, culprit = (x, "that input") if is_forward else (f"with respect to {x}", x)
        lines = [
            f"cannot differentiate {aim}: {self.kind.why_null}",
            f"  path: {' -> '.join(steps)}",
            f"  at {nodes[-1].source}",
            f"  To go on, leave {culprit} out of wrt, or wrap that argument in disconnected_grad.",
        ]
        return null_like(x, "\n".join(lines), self.kind.error)


# A variable, the number 0, a derivative that does not exist, or None where it is disconnected.
Term: TypeAlias = Variable | int | Missing | None


def as_term(item: Term) -> Term:
    """A rule or a user gives a null variable for a `Missing`, and a disconnected one for None."""
    if not isinstance(item, Variable):
        return item
    if isinstance(item.type, NullType):
        return Missing(item.type)
    return None if is_disconnected(item) else item


def summed(first: Term, second: Term) -> Term:
    """A missing term absorbs the other, and an undefined one does so before all."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, Missing):
        return second if isinstance(second, Missing) and not first.is_undefined else first
    if isinstance(first, int) or isinstance(second, Missing):
        return second
    return first if isinstance(second, int) else first + second


def under_zero(term: Term) -> Term:
    """A rule's term for a seed that is zero. No rule is needed to give zero."""
    return term if term is None or (isinstance(term, Missing) and term.is_undefined) else 0


def zeros_for(variable: Variable) -> Variable:
    return filled_like(0, variable, gradient_dtype(variable))


def placeholder_for(variable: Variable) -> Variable:
    """A cotangent of zeros that is a variable of its own, so that it can be differentiated for."""
    return identity.make_node(zeros_for(variable)).outputs[0]


def in_gradient(line: SourceLine) -> inheriting:
    return inheriting(line._replace(in_gradient=True))
