"""Checks on the arguments that many functions share: axes, integer scalars and options."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.shapes import known_integer
from symgrad.core.types import is_integer, is_several
from symgrad.core.variable import Variable
from symgrad.ops.elementwise import cast, common_dtype

OnError: TypeAlias = Literal["raise", "nan"]
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def option(value: _Key, options: Mapping[_Key, _Value], subject: str) -> _Value:
    if value not in options:
        raise ValueError(f"{subject} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return options[value]


def wants_nan(on_error: str) -> bool:
    return option(on_error, {"raise": False, "nan": True}, "on_error")


def items_of(value: TensorLike) -> list[TensorLike]:
    """The items of an argument that is one scalar or several."""
    return list(value) if is_several(value) else [value]


def integer_scalar(value: TensorLike, subject: str) -> Variable:
    variable = as_tensor_variable(value)
    if variable.ndim or not is_integer(variable.dtype):
        raise TypeError(f"{subject} must be an integer scalar, but {variable} is {variable.type}")
    return variable


def as_arrays(*operands: TensorLike) -> list[Variable]:
    """The operands of a function that makes arrays of them, so that none is weak.

    A Python float is floatX, unless the result is wider: it must not be rounded on its way there.
    """
    arrays = [as_tensor_variable(item) for item in operands]
    common = common_dtype([x.dtype for x in arrays])
    return [
        cast(item, common) if type(item) is float else cast(x, x.dtype)
        for item, x in zip(operands, arrays, strict=True)
    ]


def check_array(x: Variable, subject: str, axes: str, of_integers: bool = False) -> None:
    """`axes` names those that x must have, with commas between."""
    if x.ndim != len(axes.split(",")) or (of_integers and not is_integer(x.dtype)):
        kind = "integers" if of_integers else "an array"
        raise TypeError(f"{subject} must be {kind} of shape ({axes}), but {x} is {x.type}")


def signed_scalar(value: TensorLike, subject: str) -> Variable:
    """An integer scalar as int64, so that arithmetic on it does not wrap."""
    return cast(integer_scalar(value, subject), "int64")


def fixed_integer(value: TensorLike, subject: str) -> int:
    """An integer that must be known when the graph is built."""
    number = value if type(value) is int else known_integer(integer_scalar(value, subject))
    if number is None:
        raise TypeError(f"{subject} must be a fixed integer, not the symbolic {value!s}")
    return number


def one_axis(axis: TensorLike, rank: int) -> int:
    number = fixed_integer(axis, "an axis")
    if not -rank <= number < rank:
        raise np.exceptions.AxisError(number, rank)
    return number % rank


def some_axes(axis: TensorLike | None, rank: int) -> tuple[int, ...]:
    """None, an axis or a sequence of them, as a tuple in the order given."""
    if axis is None:
        return tuple(range(rank))
    axes = tuple(one_axis(item, rank) for item in items_of(axis))
    if len(set(axes)) < len(axes):
        raise ValueError(f"an axis is repeated in {axis!s}")
    return axes
