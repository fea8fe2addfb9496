"""Conditions of the user's own, which are checked at each call."""

from __future__ import annotations

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.origins import printed
from symgrad.core.shapes import escaped
from symgrad.core.variable import Variable
from symgrad.ops.checks import Check
from symgrad.ops.elementwise import cast

__all__ = ["check"]


@printed(meaning=lambda value, condition, message: as_tensor_variable(value))
def check(value: TensorLike, condition: TensorLike, message: str) -> Variable:
    """The value, or at the call a ValueError with the message, unless all of `condition` is true.

    The condition may have any shape. A derivative passes through, and makes the check too.
    """
    if not isinstance(message, str):
        raise TypeError(f"the message of check must be a str, not {type(message).__name__}")
    return Check("check", escaped(message))(value, cast(condition, "bool"))
