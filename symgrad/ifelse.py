"""A choice that computes only the side that it takes."""

from __future__ import annotations

from typing import Any

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable
from symgrad.ops.arithmetic import where
from symgrad.ops.choice import IfElse, Truth
from symgrad.ops.elementwise import cast

__all__ = ["ifelse"]


def ifelse(
    condition: TensorLike, then_branch: TensorLike, else_branch: TensorLike, name: str | None = None
) -> Any:
    """One of two arrays, or of two lists of them, by a scalar condition.

    The side that is not taken is not computed, in the value or in a derivative, so it costs nothing
    and raises nothing. The sides have one rank, and their shapes may differ.
    """
    condition = as_tensor_variable(condition)
    if condition.ndim:
        raise TypeError(
            f"the condition of ifelse must be a scalar, but {condition} is {condition.type}: "
            "use where to choose item by item"
        )
    truth = Truth()(cast(condition, "bool"))
    lists = [side for side in (then_branch, else_branch) if isinstance(side, list | tuple)]
    if not lists:
        result = _choice(truth, then_branch, else_branch)
        result.name = name
        return result
    if len(lists) == 1 or len(lists[0]) != len(lists[1]):
        raise ValueError("the sides of ifelse must be two variables, or two lists of one length")
    results = [_choice(truth, *pair) for pair in zip(*lists, strict=True)]
    return tuple(results) if isinstance(then_branch, tuple) else results


def _choice(truth: Variable, *sides: TensorLike) -> Variable:
    variables = [as_tensor_variable(side) for side in sides]
    if variables[0].ndim != variables[1].ndim:
        raise TypeError(
            f"the sides of ifelse must have one rank, but they are {variables[0].type} and "
            f"{variables[1].type}"
        )
    samples = [
        side if type(side) in (int, float) or x.weak else TensorType(x.dtype, ())()
        for side, x in zip(sides, variables, strict=True)
    ]
    dtype = where(truth, *samples).dtype
    return IfElse()(truth, *(cast(side, dtype) for side in sides))
