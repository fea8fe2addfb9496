"""`as_op`: a function of NumPy arrays as an op."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from symgrad.core.op import Op
from symgrad.core.types import TensorType, Type
from symgrad.core.variable import Apply, Variable

Types: TypeAlias = Type | Sequence[Type]
Lengths: TypeAlias = tuple[Variable, ...]
OutputShapes: TypeAlias = Sequence[Sequence[Variable | int]]
ShapeRule: TypeAlias = Callable[[Apply, list[Lengths]], OutputShapes | None]


class FromFunction(Op):
    def __init__(
        self,
        function: Callable[..., object],
        itypes: Sequence[Type],
        otypes: Sequence[Type],
        shape_rule: ShapeRule | None,
    ) -> None:
        self.function, self.shape_rule = function, shape_rule
        self.itypes, self.otypes = itypes, otypes
        self.__name__, self.__doc__ = getattr(function, "__name__", "as_op"), function.__doc__

    def __repr__(self) -> str:
        return self.__name__

    def perform(self, node: Apply, inputs: list[np.ndarray], output_storage: list[list]) -> None:
        result = self.function(*inputs)
        several = (tuple, list) if len(output_storage) > 1 else (tuple,)
        results = list(result) if isinstance(result, several) else [result]
        if len(results) != len(output_storage):
            raise ValueError(f"{self} must return {len(output_storage)} arrays, not {len(results)}")
        for cell, item in zip(output_storage, results, strict=True):
            cell[0] = item

    def infer_shape(self, node: Apply, shapes: list[Lengths]) -> OutputShapes | None:
        return self.shape_rule(node, shapes) if self.shape_rule else None

    def __reduce__(self) -> tuple[Callable[..., Op], tuple[object, ...]]:
        # As a decorator, it has taken the function's name, by which pickle would look for that.
        module = sys.modules.get(getattr(self.function, "__module__", ""))
        if getattr(module, self.__name__, None) is self:
            return _in_module, (self.function.__module__, self.__name__)
        return FromFunction, (self.function, self.itypes, self.otypes, self.shape_rule)


def _in_module(module: str, name: str) -> Op:
    return getattr(importlib.import_module(module), name)


def as_op(
    itypes: Types, otypes: Types, infer_shape: ShapeRule | None = None
) -> Callable[[Callable[..., object]], Op]:
    """A decorator that makes a NumPy function an op, which runs in Python and has no gradient."""
    groups = [list(group) if isinstance(group, Sequence) else [group] for group in (itypes, otypes)]
    if not all(isinstance(kind, TensorType) for group in groups for kind in group):
        raise TypeError("itypes and otypes must hold types, such as symgrad.tensor.dvector")
    return lambda function: FromFunction(function, groups[0], groups[1], infer_shape)
