"""What is known of a graph's variables before it runs: shapes, constant values and zeros."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np

from symgrad.core.evaluator import run_node
from symgrad.core.types import is_integer
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.ops import arithmetic
from symgrad.ops.links import MOST_LINKS
from symgrad.ops.primitive import Primitive
from symgrad.ops.views import DimShuffle
from symgrad.rewrites.facts import Facts

PRODUCTS = arithmetic.multiply, arithmetic.masked_multiply, arithmetic.selected
_SCALINGS = arithmetic.negative, arithmetic.identity, arithmetic.divide
_DEEPEST = 6  # How many ops deep the search for zeros goes.


class Knowledge:
    """`values` may give those of some inputs."""

    def __init__(self, values: dict[Variable, np.ndarray | None] | None = None) -> None:
        self.facts, self.values = Facts(trusting=True), values or {}

    def shape(self, x: Variable) -> tuple[int, ...] | None:
        shape: Any = x.type.shape if None not in x.type.shape else self.facts.shape(x)
        return shape if all(isinstance(length, int) for length in shape) else None

    def value(self, x: Variable) -> np.ndarray | None:
        for node in toposort([x], self.values):
            self.values.update(zip(node.outputs, self._results(node), strict=True))
        return x.data if isinstance(x, Constant) else self.values.get(x)

    def _results(self, node: Apply) -> list[Any]:
        y = node.outputs[0]
        is_count = len(node.outputs) == 1 and not y.ndim and is_integer(y.dtype)
        if is_count and isinstance(number := self.facts.integer(y), int):
            return [np.array(number).astype(y.dtype)]
        inputs = [x.data if isinstance(x, Constant) else self.values.get(x) for x in node.inputs]
        if isinstance(node.op, Primitive) and node.op.folds and all(x is not None for x in inputs):
            with suppress(ValueError, IndexError):  # The error belongs to the call.
                if math.prod(self.shape(y) or ()) <= MOST_LINKS:
                    return run_node(node, inputs)  # type: ignore[arg-type]
        return [None] * len(node.outputs)

    def support(self, x: Variable, depth: int = _DEEPEST) -> np.ndarray:
        """False where x is 0 because of constants. It broadcasts to x."""
        if (value := self.value(x)) is not None:
            return value != 0
        if not depth or x.owner is None:
            return np.array(True)
        op, inputs = x.owner.op, x.owner.inputs
        parts = (self.support(item, depth - 1) for item in inputs)
        if op in PRODUCTS:
            return next(parts) & next(parts)
        if op in (arithmetic.add, arithmetic.subtract):
            return next(parts) | next(parts)
        if op is arithmetic.where:
            _, first, second = parts
            return (
                first | second
                if (truth := self.value(inputs[0])) is None
                else np.where(truth, first, second)
            )
        if isinstance(op, DimShuffle):
            own = next(parts)
            return op.compute(np.expand_dims(own, tuple(range(inputs[0].ndim - own.ndim))))
        is_kept = op in _SCALINGS or getattr(op, "passes_items", None) == "kept"
        return next(parts) if is_kept else np.array(True)
