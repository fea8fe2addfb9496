"""Gives the user's arithmetic on lengths and Python numbers the meaning that it has in Python."""

from __future__ import annotations

import math
import operator
from typing import Any

from symgrad.core.conversion import as_tensor_variable
from symgrad.core.origins import printed
from symgrad.core.variable import Constant, Variable
from symgrad.ops.arithmetic import where
from symgrad.ops.elementwise import cast

_RING: dict[str, Any] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "power": operator.pow
}  # fmt: skip
_LENGTH_BITS, _ARGUMENT_BITS, _SAFE_BITS = 28, 40, 62


def _is_integer(x: object) -> bool:
    return type(x) is int or (isinstance(x, Variable) and x.weak and x.dtype == "int64")


def _is_truth(x: Any) -> bool:
    """Whether it is a comparison of Python numbers."""
    operands = x.owner.inputs if isinstance(x, Variable) and x.dtype == "bool" and x.owner else []
    are_numbers = all(y.weak or (isinstance(y, Constant) and not y.ndim) for y in operands)
    return are_numbers and any(y.weak for y in operands)


def _weak(x: Variable, dtype: str) -> Variable:
    (result := cast(x, dtype).copy()).weak = True
    return result


def _bits(x: Any) -> float:
    """About how large it may be."""
    if type(x) is int:
        return math.log2(abs(x) + 1)
    return x.bits or (_LENGTH_BITS if x.owner else _ARGUMENT_BITS)


@printed(meaning=lambda wrapped, rounded: wrapped)
def _unwrapped(wrapped: Variable, rounded: Variable) -> Variable:
    """Sums and products that wrap on the way are exact, if the result is in range."""
    return where(abs(rounded) < 2.0**_SAFE_BITS, cast(wrapped, "float64"), rounded)


def as_in_python(name: str, left: Any, right: Any, result: Variable) -> Variable:
    """The result of an operator. An integer that may overflow gets its value as a float too."""
    if name == "add" and _is_truth(left) and _is_truth(right):
        return _weak(left, "int64") + _weak(right, "int64")
    if name not in _RING or not (_is_integer(left) and _is_integer(right)):
        return result
    first, second = _bits(left), _bits(right)
    is_open = name == "power" and not (type(right) is int and right >= 0)
    if name == "power":
        result.bits = math.inf if is_open else first * right
    else:
        result.bits = first + second if name == "multiply" else max(first, second) + 0.1
    if result.bits <= _SAFE_BITS:
        return result
    floats = (
        cast(as_tensor_variable(float(x) if type(x) is int else x), "float64")
        for x in (left, right)
    )
    rounded = _RING[name](*floats)
    is_fraction = is_open or any(getattr(x, "bits", 0) == math.inf for x in (left, right))
    result.as_float = _weak(rounded if is_fraction else _unwrapped(result, rounded), "float64")
    return result.as_float if is_open and type(right) is int else result
