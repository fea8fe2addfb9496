"""Gradients that do not exist."""

from __future__ import annotations

from collections.abc import Iterable

from symgrad.core.binding import functions
from symgrad.core.configuration import config
from symgrad.core.errors import GradNotImplementedError, GradUndefinedError, NullTypeGradError
from symgrad.core.types import DisconnectedType, NullType, is_differentiable
from symgrad.core.variable import Variable

_DEPTH_SHOWN, _MOST_OPERANDS_SHOWN = 4, 4
_OMITTED = "_omitted_"


def gradient_dtype(variable: Variable) -> str:
    return variable.dtype if is_differentiable(variable.dtype) else config.floatX


def null_like(variable: Variable, why: str, error: type[NullTypeGradError]) -> Variable:
    return NullType(why, error, gradient_dtype(variable), variable.type.shape)()


def _outline(x: Variable, depth: int) -> Variable:
    """x down to the named variables, or to that depth, so a large graph costs no more to print."""
    node = x.owner
    if node is None:
        return x
    if x.name or not depth or len(node.inputs) > _MOST_OPERANDS_SHOWN:
        return x.type(x.name or _OMITTED)
    return node.copied([_outline(item, depth - 1) for item in node.inputs]).outputs[x.index]


def _spelled(x: Variable) -> str:
    """Its name, or else the expression that the user wrote for it."""
    if x.name or x.owner is None:
        return str(x)
    text = functions.pprint(_outline(x, _DEPTH_SHOWN))
    return str(x) if "\n" in text else text.replace(_OMITTED, "...")


def _reason(op: object, position: int, x: Variable, verdict: str, comment: str) -> str:
    why = f"the gradient of {op} with respect to its input {position} ({_spelled(x)}) is {verdict}"
    return f"{why}: {comment}" if comment else why


def grad_undefined(op: object, x_pos: int, x: Variable, comment: str = "") -> Variable:
    """The term that a gradient rule returns for an input whose gradient has no meaning."""
    return null_like(x, _reason(op, x_pos, x, "undefined", comment), GradUndefinedError)


def grad_not_implemented(op: object, x_pos: int, x: Variable, comment: str = "") -> Variable:
    """The term that a gradient rule returns for an input whose gradient nobody has written."""
    return null_like(x, _reason(op, x_pos, x, "not implemented", comment), GradNotImplementedError)


def is_null(variable: Variable) -> bool:
    return isinstance(variable.type, NullType)


def is_disconnected(variable: Variable) -> bool:
    return isinstance(variable.type, DisconnectedType)


def refuse_nulls(variables: Iterable[Variable]) -> None:
    for variable in variables:
        if isinstance(variable.type, NullType):
            raise variable.type.error(variable.type.why_null)
        if is_disconnected(variable):
            raise TypeError(
                "a disconnected gradient has no value to compute: "
                'pass return_disconnected="zero" to grad to get zeros instead'
            )
